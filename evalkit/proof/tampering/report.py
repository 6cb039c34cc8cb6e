"""Edits the control's observations to make each assertion fail, and lists what none reads."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from evalkit.assertions.kinds.judge import examples
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering import Tamper, places, unlike
from evalkit.assertions.values import MISSING, compare, lookup
from evalkit.assertions.view import OBSERVED, View, turn_views, whole_view
from evalkit.core.cases import Assertion, Case, Invariant
from evalkit.core.errors import CannotCheck
from evalkit.core.formats import digest
from evalkit.core.trials import Exchange, Observation
from evalkit.core.wording import as_text, clip, nearest, show
from evalkit.proof.control import FieldPath, dotted
from evalkit.proof.findings import BlindSpot, Tampering, Unproven
from evalkit.proof.tampering.search import EditSearch, SeenValues
from evalkit.runner.conversation import Transcript
from evalkit.runner.grading import Evaluator, Grader, subjects_of
from evalkit.suite.config import Project

Sample = tuple[Case, Sequence[Exchange]]
Site = tuple[Case, Sequence[Exchange], int, FieldPath, Any]

_APPROVES_ALL = (
    "the judge passed every bad reply that it was shown, an empty one too; sharpen the rubric, "
    "give it a reply that must fail under `rejects`, or use a stronger model"
)

_NEVER_TRIGGERED = (
    "it was never triggered: in no passing dev case did its `when` hold, or `each` give an item; "
    "add a case that gets there"
)
_UNBREAKABLE = (
    "no change to the observations makes this fail, so it may accept anything; "
    "tighten it, or write a probe that breaks it"
)
"""A conversation, the index of a turn, a path in its observation, and the value there."""
MOST_FIELDS = 500
_SITES_TRIED = 300


def find_blind_spots(
    grader: Grader, samples: Sequence[Sample], seen: SeenValues, is_settled: Callable[[str], bool]
) -> list[BlindSpot]:
    sites: dict[str, list[Site]] = {}
    for case, exchanges in samples:
        for turn, exchange in enumerate(exchanges):
            for field, path, value in _produced(exchange.observation):
                if (field in sites or len(sites) < MOST_FIELDS) and not is_settled(dotted(path)):
                    sites.setdefault(field, []).append((case, exchanges, turn, path, value))
    claims = {
        case.id: as_text([(a.path, a.spec) for a in case.all_assertions()]) for case, _ in samples
    }
    found = []
    for field, where in sorted(sites.items()):
        words = field.split(".")[1:]
        where.sort(key=lambda site: -sum(word in claims[site[0].id] for word in words))
        if not any(_is_noticed(grader, site, seen) for site in islice(where, _SITES_TRIED)):
            found.append(BlindSpot(field, _blind_spot_advice(field, where[0])))
    return found


def _produced(observation: Observation) -> Iterator[tuple[str, FieldPath, Any]]:
    for path, value in places(observation.get("state"), ("state",)):
        if len(path) > 1 and not (value and isinstance(value, dict | list)):
            yield dotted(path), path, value
    for index, action in enumerate(observation.get("actions", ())):
        field = f"actions.{action['name']}"
        yield field, ("actions", index), action
        for key, value in action["args"].items() if isinstance(action["args"], dict) else ():
            yield f"{field}.args.{key}", ("actions", index, "args", key), value


def _is_noticed(grader: Grader, site: Site, seen: SeenValues) -> bool:
    case, exchanges, turn, path, value = site
    is_action = path[0] == "actions" and len(path) == 2
    others = [MISSING] if is_action else [*unlike(value), *seen.at(path)[:2]]
    for other in others:
        edited = list(exchanges)
        observation = Tamper(path, other).applied_to(edited[turn].observation)
        edited[turn] = replace(edited[turn], observation=observation)
        trial = grader.grade(case, 0, Transcript(tuple(edited)))
        if trial.verdict == "fail":
            return True
        # An invariant with a max_violation_rate notices without failing the case.
        if trial.tolerated and len(trial.tolerated) > len(
            grader.grade(case, 0, Transcript(tuple(exchanges))).tolerated
        ):
            return True
    return False


def _blind_spot_advice(field: str, site: Site) -> str:
    case, _, turn, path, _ = site
    verb = "drop" if path[0] == "actions" and len(path) == 2 else "change"
    place = f"turn {turn + 1} of {case.id} ({case.file}:{case.line})"
    return f"the agent could {verb} this unnoticed; assert it, say in {place}"


class RubricResult(Struct, frozen=True):
    """What testing a rubric showed.

    `broken_by` is an edit that it failed, and `doubt` says why it cannot be trusted.
    """

    broken_by: str | None
    doubt: str
    misjudged: bool = False


class RubricTester:
    """Tries a rubric on its examples and on an empty reply.

    Each try is a paid call, so a shared rubric is tried once.
    """

    def __init__(self, evaluator: Evaluator, seen: SeenValues) -> None:
        self._evaluator, self._seen = evaluator, seen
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
        def fails(edit: Tamper) -> bool:
            return self._evaluator.decide(claim, View(edit.applied_to(view.fields))) is not None

        failed, wrong = [], []
        for reply, must_pass in examples(claim.spec):
            edit = Tamper(("text",), reply)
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

    def _general(self, spec: dict[str, Any], view: View) -> Iterator[Tamper]:
        yield Tamper(("text",), "", "blank the reply")
        for name in ("text", *spec.get("sees", ())):
            if name in OBSERVED and name in view.fields:
                own = view.fields[name]
                if name != "text":
                    yield Tamper((name,), type(own)())
                others = [value for value in self._seen.at((name,)) if value != own]
                yield from (
                    Tamper((name,), v, f"take {name} from another case") for v in others[:1]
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
    """Tries to make every assertion fail on the `samples`, which passed the control.

    The stubs of all `cases` count as known actions. Python checks are imported from `folders`, and
    from the root.
    """
    conversations = [(case, turn_views(case, exchanges)) for case, exchanges in samples]
    turns = [view for _, views in conversations for view in views]
    wholes = [whole_view(case, views) for case, views in conversations]
    seen = SeenValues([view.fields for view in turns])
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
    """Yields the values under `[coverage]` that no turn reached.

    Each item of a list counts as reached.
    """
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
    """Yields the values at a dotted path, which goes on in each item of a list that it meets."""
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
    """Says why a `forbid_action` is in doubt, if it names an action that nothing else knows."""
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
