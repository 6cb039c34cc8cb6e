"""Looks for an edited observation on which an assertion fails."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering.edits import Edit, Fields
from evalkit.assertions.values import MISSING
from evalkit.assertions.view import View
from evalkit.model.case import Assertion, Invariant
from evalkit.model.errors import CannotCheck
from evalkit.model.observation import STATUSES, Action, Prompt
from evalkit.proof.sandbox.behaviour import dotted
from evalkit.proof.tampering.general import Seen, general_edits
from evalkit.proof.tampering.hints import Hints
from evalkit.proof.tampering.mixing import mixed_edits, paired_edits
from evalkit.runner.grading import Grader, subjects_of

_ROUNDS = ((8, 150), (60, 150), (6, 3000))
"""How many views to try, and how many edits on each: cheap and wide before deep."""


class EditSearch:
    """`folders` hold the Python checks. `noticed` gathers the paths whose new value broke one."""

    def __init__(self, grader: Grader, seen: Seen, folders: Sequence[Path]) -> None:
        self._grader, self._seen, self._folders = grader, seen, folders
        self.noticed: set[str] = set()

    def failing_edit(
        self, assertion: Assertion, views: Sequence[View], invariant: Invariant | None = None
    ) -> str | None:
        """What made it fail. An error is no failure, and an invariant's `when` must still hold."""
        for view, edits in self._attempts(assertion, views, invariant.each if invariant else ""):
            if self._fails(assertion, view, edits, invariant):
                for edit in edits if len(edits) > 1 else ():
                    fewer = [other for other in edits if other is not edit]
                    edits = fewer if self._fails(assertion, view, fewer, invariant) else edits
                self.noticed.update(dotted(e.path) for e in edits if e.value not in (MISSING, None))
                return ", and ".join(map(str, edits))
        return None

    def _attempts(
        self, assertion: Assertion, views: Sequence[View], each: str
    ) -> Iterator[tuple[View, Sequence[Edit]]]:
        kind = kind_named(assertion.kind)
        if not kind.is_open:
            for view in _spread(views, _ROUNDS[0][0]):
                yield from ((view, [edit]) for edit in kind.edits(assertion, view.fields))
            return
        hints = Hints(assertion, each, self._folders)
        tried: dict[int, int] = {}
        for most_views, most_edits in _ROUNDS:
            for view in _spread(views, most_views):
                edits = general_edits(hints, view.fields, self._seen)
                fresh = islice(edits, tried.get(id(view), 0), most_edits)
                yield from ((view, [edit]) for edit in fresh)
                tried[id(view)] = most_edits
        longest = max(reversed(views), key=lambda view: len(view.fields.get("history", ())))
        for view in dict.fromkeys((views[0], longest)):
            ways = (way(hints, view.fields, self._seen) for way in (mixed_edits, paired_edits))
            yield from ((view, several) for several in chain(*ways))

    def _fails(
        self, assertion: Assertion, view: View, edits: Sequence[Edit], invariant: Invariant | None
    ) -> bool:
        for edit in edits:
            view = View(edit.applied_to(view.fields))
        if not _could_be_observed(view.fields):
            return False
        try:
            subjects = subjects_of(invariant, view) if invariant else [view]
            return any(self._grader.decider.decide(assertion, each) for each in subjects)
        except CannotCheck:
            return False
        except (KeyError, TypeError, AttributeError):
            return False  # the edit left a shape that no adapter would let through


def _could_be_observed(fields: Fields) -> bool:
    """A status or key that no action can have would prove a misspelt assertion."""
    shapes = {"actions": Action.__required_keys__, "prompts": Prompt.__required_keys__}
    return isinstance(fields.get("text", ""), str) and all(
        isinstance(item, dict) and item.keys() <= keys and item.get("status") in (*STATUSES, None)
        for name, keys in shapes.items()
        for items in [fields.get(name, [])]
        for item in (items if isinstance(items, list) else [None])
    )


def _spread(views: Sequence[View], most: int) -> Sequence[View]:
    return views[:: (len(views) - 1) // most + 1]
