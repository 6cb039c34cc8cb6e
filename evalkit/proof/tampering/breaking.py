"""Looks for an edited observation on which an assertion fails."""

from collections.abc import Iterator, Sequence
from itertools import islice

from evalkit.checks.view import View
from evalkit.model.case import Assertion, Invariant
from evalkit.model.errors import CannotCheck
from evalkit.proof.tampering.aimed import aimed_edits
from evalkit.proof.tampering.edits import Edit
from evalkit.proof.tampering.general import Hints, Seen, general_edits, paired_edits
from evalkit.runner.grading import Grader, subjects_of

_OPEN_KINDS = ("expr", "python")
_ROUNDS = ((8, 150), (60, 150), (6, 3000))
"""How many views to try, and how many edits on each: cheap and wide before deep."""
_VIEWS_PAIRED = 2


class Breaker:
    def __init__(self, grader: Grader, seen: Seen) -> None:
        self._grader, self._seen = grader, seen

    def break_it(
        self, assertion: Assertion, views: Sequence[View], invariant: Invariant | None = None
    ) -> str | None:
        """What made it fail. An error is no failure, and an invariant's `when` must still hold."""
        for view, edits in self._attempts(assertion, views, invariant.each if invariant else ""):
            fields = view.fields
            for edit in edits:
                fields = edit.applied_to(fields)
            if self._fails(assertion, View(fields), invariant):
                return ", and ".join(map(str, edits))
        return None

    def _attempts(
        self, assertion: Assertion, views: Sequence[View], each: str
    ) -> Iterator[tuple[View, Sequence[Edit]]]:
        if assertion.kind not in _OPEN_KINDS:
            for view in _spread(views, _ROUNDS[0][0]):
                yield from ((view, [edit]) for edit in aimed_edits(assertion, view.fields))
            return
        tried: dict[int, int] = {}
        for most_views, most_edits in _ROUNDS:
            for view in _spread(views, most_views):
                edits = general_edits(Hints(assertion, each, view.fields), view.fields, self._seen)
                fresh = islice(edits, tried.get(id(view), 0), most_edits)
                yield from ((view, [edit]) for edit in fresh)
                tried[id(view)] = most_edits
        for view in _spread(views, _VIEWS_PAIRED):
            pairs = paired_edits(Hints(assertion, each, view.fields), view.fields, self._seen)
            yield from ((view, pair) for pair in pairs)

    def _fails(self, assertion: Assertion, view: View, invariant: Invariant | None) -> bool:
        try:
            subjects = subjects_of(invariant, view) if invariant else [view]
            return any(self._grader.referee.decide(assertion, each) for each in subjects)
        except CannotCheck:
            return False
        except (KeyError, TypeError, AttributeError):
            return False  # the edit left a shape that no adapter would let through


def _spread(views: Sequence[View], most: int) -> Sequence[View]:
    return views[:: (len(views) - 1) // most + 1]
