"""Holds a rubric against its examples and an empty reply. Each try is a paid call, so few."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit.assertions import rubrics
from evalkit.assertions.view import OBSERVED, View
from evalkit.model.case import Assertion
from evalkit.model.digest import digest
from evalkit.model.errors import CannotCheck
from evalkit.model.wording import show
from evalkit.proof.tampering.edits import Edit
from evalkit.proof.tampering.general import Seen
from evalkit.runner.deciding import Decider

_APPROVES_ALL = (
    "the judge passed every bad reply that it was shown, an empty one too; sharpen the rubric, "
    "give it a reply that must fail under `rejects`, or use a stronger model"
)


class Hearing(Struct, frozen=True):
    """`broken_by` is an edit that it failed, and `doubt` says why it cannot be trusted."""

    broken_by: str | None
    doubt: str
    misjudged: bool = False


class Examiner:
    """A rubric that many cases share is heard once."""

    def __init__(self, decider: Decider, seen: Seen) -> None:
        self._referee, self._seen = decider, seen
        self._heard: dict[str, Hearing] = {}

    def hear(self, claim: Assertion, view: View) -> Hearing:
        key = digest(claim.spec)
        if key not in self._heard:
            try:
                self._heard[key] = self._hear(claim, view)
            except CannotCheck as error:
                self._heard[key] = Hearing(None, f"on an edited reply, {error}")
        return self._heard[key]

    def _hear(self, claim: Assertion, view: View) -> Hearing:
        def fails(edit: Edit) -> bool:
            return self._referee.decide(claim, View(edit.applied_to(view.fields))) is not None

        failed, wrong = [], []
        for reply, must_pass in rubrics.examples(claim.spec):
            edit = Edit(("text",), reply)
            if has_failed := fails(edit):
                failed.append(edit)
            if has_failed == must_pass:
                key, verb = ("accepts", "fails") if must_pass else ("rejects", "passes")
                wrong.append(f"the judge {verb} {show(reply)}, which is under `{key}`")
        blank, *others = self._general(claim.spec, view)
        failed += [blank] if fails(blank) else []
        broken_by = next(iter(failed), None) or next(filter(fails, others), None)
        if wrong:
            doubt = "; ".join([*wrong, "sharpen the rubric, or use a stronger model"])
            return Hearing(str(broken_by) if broken_by else None, doubt, misjudged=True)
        return Hearing(str(broken_by), "") if broken_by else Hearing(None, _APPROVES_ALL)

    def _general(self, spec: dict[str, Any], view: View) -> Iterator[Edit]:
        yield Edit(("text",), "", "blank the reply")
        for name in ("text", *spec.get("sees", ())):
            if name in OBSERVED and name in view.fields:
                own = view.fields[name]
                yield from [Edit((name,), type(own)())] * (name != "text")
                others = [value for value in self._seen.at((name,)) if value != own]
                yield from (Edit((name,), v, f"take {name} from another case") for v in others[:1])
