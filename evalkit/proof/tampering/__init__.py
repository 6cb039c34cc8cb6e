"""Edits the control's observations to see each assertion fail. It calls no agent."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import astuple

from evalkit.assertions.difference import MISSING
from evalkit.assertions.registry import kind_named
from evalkit.assertions.values import compare, lookup
from evalkit.assertions.view import View, turn_views, whole_view
from evalkit.core.cases import Assertion, Case, Invariant
from evalkit.core.errors import CannotCheck
from evalkit.core.wording import clip, nearest, show
from evalkit.proof.findings import Tampering, Unproven
from evalkit.proof.tampering.blind_spots import Sample, find_blind_spots
from evalkit.proof.tampering.breaking import EditSearch
from evalkit.proof.tampering.general import Seen
from evalkit.proof.tampering.judges import RubricTester
from evalkit.runner.grading import Grader, subjects_of
from evalkit.suite.config import Project

_NEVER_TRIGGERED = (
    "it was never triggered: in no passing dev case did its `when` hold, or `each` give an item; "
    "add a case that gets there"
)
_UNBREAKABLE = (
    "no change to the observations makes this fail, so it may accept anything; "
    "tighten it, or write a probe that breaks it"
)


def tamper(
    project: Project,
    grader: Grader,
    samples: Sequence[Sample],
    is_noisy: Callable[[str], bool],
    advance: Callable[[], None],
    cases: Sequence[Case],
    folders: Sequence[str],
) -> Tampering:
    """`samples` passed the control. The stubs of all `cases` count as known actions.

    Python checks are imported from `folders`, and from the root.
    """
    conversations = [(case, turn_views(case, exchanges)) for case, exchanges in samples]
    turns = [view for _, views in conversations for view in views]
    wholes = [whole_view(case, views) for case, views in conversations]
    seen = Seen([view.fields for view in turns])
    search = EditSearch(grader, seen, [project.root / name for name in (*folders, ".")])
    known = vocabulary(project, cases, turns)
    rubrics = RubricTester(grader.evaluator, seen)
    found = Tampering({}, [], [])

    def attempt(claim: Assertion, owner: Case | Invariant, views: Sequence[View]) -> None:
        doubt = misspelling(claim, known) if views else _NEVER_TRIGGERED
        invariant = owner if isinstance(owner, Invariant) else None
        edit, misjudged = None, False
        if not doubt and kind_named(claim.kind).needs_judge:
            subject = subjects_of(invariant, views[0])[0] if invariant else views[0]
            edit, doubt, misjudged = astuple(rubrics.test(claim, subject))
        elif not doubt:
            edit = search.failing_edit(claim, views, invariant)
        if edit:
            found.broken[claim.id] = edit
        if doubt or not edit:
            # A probe may yet witness an assertion, but cannot make up for a misjudged example.
            name = f"{claim.id}:examples" if misjudged else claim.id
            place = (claim.file, claim.line)
            found.unproven.append(Unproven(name, owner.id, *place, doubt or _UNBREAKABLE))

    for (case, views), whole in zip(conversations, wholes, strict=True):
        for turn, view in zip(case.turns, views, strict=False):
            for claim in turn.assertions:
                attempt(claim, case, [view])
        for claim in case.assertions:
            attempt(claim, case, [whole])
        advance()
    for invariant in grader.invariants:
        candidates = wholes if invariant.at == "end" else turns
        triggered = [view for view in candidates if _triggers(invariant, view)]
        for claim in invariant.assertions:
            attempt(claim, invariant, triggered)
        advance()
    found.unproven.extend(uncovered(project, turns))
    with grader.evaluator.without_judge():
        found.blind_spots.extend(
            find_blind_spots(grader, samples, seen, lambda f: f in search.noticed or is_noisy(f))
        )
    return found


def _triggers(invariant: Invariant, view: View) -> bool:
    try:
        return view.fields["turn"] >= invariant.first_turn and bool(subjects_of(invariant, view))
    except CannotCheck:
        return False


def uncovered(project: Project, views: Sequence[View]) -> Iterator[Unproven]:
    """Where a path holds a list, each of its items counts as reached."""
    for path, wanted in project.config.coverage.items():
        field = "action_names" if path == "actions" else path
        found = [value for view in views for value in _values_at(view.all_fields(), field)]
        found += [item for value in found if isinstance(value, list) for item in value]
        shown = clip(", ".join(dict.fromkeys(show(value, 40) for value in found)))
        seen = f"it was only {shown}" if found else "no turn has this path"
        for value in wanted:
            if all(compare(value, other) for other in found):
                yield Unproven(
                    f"coverage:{path}={show(value)}",
                    "coverage",
                    project.file.name,
                    project.file.line(("coverage", path)),
                    f"{path} never is {show(value)} in a passing dev case ({seen}); "
                    "add a case that gets there",
                )


def _values_at(data: Any, path: str) -> Iterator[Any]:
    """A path that meets a list goes on in each of its items."""
    if (value := lookup(data, path)) is not MISSING:
        yield value
        return
    steps = path.split(".")
    for end in range(len(steps)):
        if isinstance(items := lookup(data, ".".join(steps[:end])), list | tuple):
            for item in items:
                yield from _values_at(item, ".".join(steps[end:]))
            return


def vocabulary(project: Project, cases: Sequence[Case], views: Sequence[View]) -> set[str]:
    stubbed = [case.tools or {} for case in cases]
    stubbed += [turn.tools or {} for case in cases for turn in case.turns]
    taken = (action["name"] for view in views for action in view.fields.get("actions", ()))
    return {*(project.config.actions or ()), *(name for tools in stubbed for name in tools), *taken}


def misspelling(assertion: Assertion, known: Collection[str]) -> str:
    """Why a `forbid_action` is in doubt, if it names what nothing else knows."""
    kind = kind_named(assertion.kind)
    for name in kind.action_names(assertion.spec) if kind.stance == "forbid" else ():
        if name not in known:
            guess = nearest(name, sorted(known))
            offer = f"did you mean {show(guess)}? " if guess else ""
            return (
                f"{show(name)} is in no vocabulary, stub or observation, so it may be misspelt; "
                f"{offer}If the agent does have this action, list it in the setting `actions`"
            )
    return ""
