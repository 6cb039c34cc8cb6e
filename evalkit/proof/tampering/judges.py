"""Holds a rubric against its examples and an empty reply. Each try is a paid call, so few."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit.assertions.kinds.judge import examples
from evalkit.assertions.tampering.edits import Edit
from evalkit.assertions.view import OBSERVED, View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck
from evalkit.core.formats import digest
from evalkit.core.wording import show
from evalkit.proof.tampering.general import Seen
from evalkit.runner.grading import Evaluator

_APPROVES_ALL = (
    "the judge passed every bad reply that it was shown, an empty one too; sharpen the rubric, "
    "give it a reply that must fail under `rejects`, or use a stronger model"
)


class RubricResult(Struct, frozen=True):
    """`broken_by` is an edit that it failed, and `doubt` says why it cannot be trusted."""

    broken_by: str | None
    doubt: str
    misjudged: bool = False


class RubricTester:
    """A rubric that many cases share is tested once."""

    def __init__(self, evaluator: Evaluator, seen: Seen) -> None:
        self._decider, self._seen = evaluator, seen
        self._results: dict[str, RubricResult] = {}

    def test(self, claim: Assertion, view: View) -> RubricResult:
        key = digest(claim.spec)
        if key not in self._results:
            try:
                self._results[key] = self._test(claim, view)
            except CannotCheck as error:
                self._results[key] = RubricResult(None, f"on an edited reply, {error}")
        return self._results[key]

    def _test(self, claim: Assertion, view: View) -> RubricResult:
        def fails(edit: Edit) -> bool:
            return self._decider.decide(claim, View(edit.applied_to(view.fields))) is not None

        failed, wrong = [], []
        for reply, must_pass in examples(claim.spec):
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
            return RubricResult(str(broken_by) if broken_by else None, doubt, misjudged=True)
        return RubricResult(str(broken_by), "") if broken_by else RubricResult(None, _APPROVES_ALL)

    def _general(self, spec: dict[str, Any], view: View) -> Iterator[Edit]:
        yield Edit(("text",), "", "blank the reply")
        for name in ("text", *spec.get("sees", ())):
            if name in OBSERVED and name in view.fields:
                own = view.fields[name]
                if name != "text":
                    yield Edit((name,), type(own)())
                others = [value for value in self._seen.at((name,)) if value != own]
                yield from (Edit((name,), v, f"take {name} from another case") for v in others[:1])
