"""Compares cases and invariants by what they demand, wherever and however they are written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from evalkit.assertions.implication import conjuncts
from evalkit.assertions.registry import kind_named
from evalkit.core.cases import Assertion, Case, Invariant
from evalkit.core.formats import digest
from evalkit.core.wording import count, show
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.sides import Loosening, Sides, was_and_is

NO_PART_OF_A_PROMISE = frozenset({"id", "file", "line", "tags", "origin", "says"})
_EXCUSES = ("allow_decoys", "allow_leak", "invariants_only")
_COMPARED_APART = frozenset({"assertions", "turns", "split", "skip", "k", "min_pass", *_EXCUSES})
_SPELLING = {"tools": "stubs", "model": "scripted model", "given": "`given`"}


def lost(old: Sequence[Assertion], new: Sequence[Assertion], checkers: Checkers) -> list[Assertion]:
    """Returns the base's assertions that none of today's implies."""
    missing = []
    used: set[tuple[str, str]] = set()
    for each in old:
        kind = kind_named(each.kind)
        alike = [other for other in new if other.kind == each.kind]
        if each.group:
            # The items of one list need an action each, so they must be met by as many.
            group = digest(each.group)
            options = [
                other
                for other in alike
                if (group, other.id) not in used and kind.implies(other.spec, each.spec)
                if _competes(each, other)
            ]
            options.sort(key=lambda other: other.spec != each.spec)
            used.update((group, other.id) for other in options[:1])
            is_kept = bool(options)
        else:
            claims = [claim for other in alike for claim in kind.claims(other)]
            is_kept = all(
                any(kind.implies(claim, wanted) for claim in claims) for wanted in kind.claims(each)
            )
        if not is_kept and not (kind.loads_code and checkers.has_moved(each, alike)):
            missing.append(each)
    return missing


def describe(missing: Sequence[Assertion], today: Sequence[Assertion]) -> str:
    parts = []
    for each in missing[:3]:
        name = f"{each.kind}.{each.path}" if each.path else each.kind
        now = [a.spec for a in today if (a.kind, a.path) == (each.kind, each.path)]
        instead = f" (it has {show(now[0], 80)})" if len(now) == 1 else ""
        parts.append(f"{name} {show(each.spec, 80)}{instead}")
    more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
    return f"no longer asserts {', '.join(parts)}{more}"


def _competes(old: Assertion, new: Assertion) -> bool:
    kind = kind_named(old.kind)

    def count_on_same_actions(assertion: Assertion) -> int:
        names = kind.action_names(old.spec)
        return sum(kind.action_names(spec) == names for spec in assertion.group)

    return count_on_same_actions(new) >= count_on_same_actions(old)


class CaseChanges:
    """Compares the cases. `successors` gives today's ids for each of the base's cases."""

    def __init__(self, sides: Sides, checkers: Checkers) -> None:
        self._sides, self._checkers = sides, checkers
        self._by_id = {case.id: case for case in sides.new.suite.cases}
        self.successors: dict[str, list[str]] = {}

    @cached_property
    def _by_opening(self) -> dict[str, list[Case]]:
        found = defaultdict(list)
        for case in self._by_id.values():
            found[_opening(case)].append(case)
        return found

    def loosenings(self) -> Iterator[Loosening]:
        sealed: dict[str, list[tuple[Case, Any]]] = defaultdict(list)
        for old in (case for case in self._sides.old.suite.cases if not case.skip):
            if digest(self._by_id.get(old.id)) == digest(old):
                self.successors[old.id] = [old.id]
                continue
            alike = [new for new in self._by_opening[_opening(old)] if not _unlike(old, new)]
            candidates = [new for new in alike if not _relaxations(old, new)]
            if candidates and not self._lost(old, candidates):
                own = [new.id for new in candidates if new.id == old.id]
                self.successors[old.id] = own or [new.id for new in candidates]
                continue
            self.successors[old.id] = [old.id]
            same_claims = (new for new in alike if not self._lost(old, [new]))
            new = self._by_id.get(old.id) or next(same_claims, None)
            facts = [_facts(old), new and _facts(new)]
            if old.split == "holdout":
                sealed["holdout"].append((old, facts))
            elif new and new.split == "holdout":
                sealed["moved-to-holdout"].append((old, facts))
            else:
                says = f"case {old.id} {self._news(old, new)}"
                place = new or old
                yield Loosening(f"case:{old.id}", says, facts, place.file, place.line, (old,))
        for name, found in sealed.items():
            cases, digests = tuple(c for c, _ in found), sorted(digest(f) for _, f in found)
            says = f"{count(len(cases), 'holdout case')} removed, skipped, loosened or moved to dev"
            if name != "holdout":
                says = (
                    f"{count(len(cases), 'dev case')} moved to holdout, where no failure is shown"
                )
            yield Loosening(
                name, says, digests, self._sides.new.config.cases, None, cases, sealed=True
            )

    def _news(self, old: Case, new: Case | None) -> str:
        if new is None:
            return "was removed"
        if unlike := _unlike(old, new):
            return f"has other {' and '.join(unlike)}, so it may not test what it did"
        news = _relaxations(old, new)
        if missing := self._lost(old, [new]):
            news.append(describe(missing, list(new.all_assertions())))
        return "; ".join(news)

    def _lost(self, old: Case, candidates: Sequence[Case]) -> list[Assertion]:
        """Returns the assertions of a case that its successors no longer make.

        What one turn must do, the whole conversation does; what the whole must not do, no turn
        does.
        """
        whole = [each for new in candidates for each in _of_the_whole(old, new)]
        missing = lost(old.assertions, whole, self._checkers)
        for at, turn in enumerate(old.turns):
            today = [each for new in candidates for each in new.turns[at].assertions]
            today += [
                each
                for new in candidates
                for each in new.assertions
                if len(new.turns) == 1 or _carries_over_as(each) == "forbid"
            ]
            missing += lost(turn.assertions, today, self._checkers)
        return missing


def loosened_invariants(sides: Sides, checkers: Checkers) -> Iterator[Loosening]:
    today = {each.id: each for each in sides.new.suite.invariants}
    for old in sides.old.suite.invariants:
        candidates = [new for new in today.values() if not _narrowings(old, new)]
        # Two rules that each tolerate a rate tolerate more than one that holds both.
        groups = [[new] for new in candidates] if old.max_violation_rate else [candidates]
        claims = ([a for new in group for a in new.assertions] for group in groups)
        if any(not lost(old.assertions, each, checkers) for each in claims):
            continue
        news = _narrowings(old, new) if (new := today.get(old.id)) else ["was removed"]
        if new and (missing := lost(old.assertions, new.assertions, checkers)):
            news.append(describe(missing, new.assertions))
        says, place = f"invariant {old.id} {'; '.join(news)}", new or old
        facts = [_facts(old), new and _facts(new)]
        yield Loosening(f"invariant:{old.id}", says, facts, place.file, place.line, invariant=old)


def loosened_checkers(sides: Sides, checkers: Checkers) -> Iterator[Loosening]:
    """Finds the changed files behind the `python` assertions that today's suite still makes."""

    def functions(owner: Case | Invariant) -> set[str]:
        claims = owner.all_assertions() if isinstance(owner, Case) else owner.assertions
        return {each.spec for each in claims if kind_named(each.kind).loads_code}

    old, new = sides.old.suite, sides.new.suite
    users: dict[str, set[str]] = defaultdict(set)
    owners: list[Case | Invariant] = [*new.cases, *new.invariants]
    for function in {name for owner in owners for name in functions(owner)}:
        for file in checkers.files_of(function):
            users[file].add(function)
    for file, change in sorted(checkers.weakened(users).items()):
        cases = tuple(case for case in old.cases if functions(case) & users[file] and not case.skip)
        cases = tuple(case for case in cases if case.split == "dev")
        invariant = next((each for each in old.invariants if functions(each) & users[file]), None)
        says = f"{file} changed, and a `python` assertion rests on it"
        yield Loosening(f"file:{file}", says, change, file, None, cases, invariant)


def changed_fixtures(sides: Sides) -> Iterator[Loosening]:
    """Finds the workspaces whose files changed, since a fixture holds the task and its tests."""
    in_use = {case.workspace for case in sides.new.suite.cases if case.workspace}
    for folder in sorted(in_use):
        cases = tuple(c for c in sides.old.suite.cases if c.workspace == folder and not c.skip)
        facts = {
            name: [digest(repr(side.content(name))) for side in (sides.old, sides.new)]
            for name in sides.changed
            if folder == "." or name.startswith(f"{folder}/")
        }
        if cases and facts:
            is_sealed = any(case.split == "holdout" for case in cases)
            name = digest(folder, 8) if is_sealed else folder
            says = f"workspace {name} has {count(len(facts), 'changed file')}"
            yield Loosening(f"workspace:{name}", says, facts, cases=cases, sealed=is_sealed)


def _opening(case: Case) -> str:
    return digest([turn.input for turn in case.turns[:1]] or case.id)


def _unlike(old: Case, new: Case) -> list[str]:
    """Names the keys in which the agent is given something else. Added turns are no difference."""
    pairs: list[tuple[Any, Any]] = [(old, new), *zip(old.turns, new.turns, strict=False)]
    if len(old.turns) == len(new.turns) == 1:
        pairs = [(_as_one_turn(old), _as_one_turn(new))]
    names = [
        _SPELLING.get(name, name)
        for before, after in pairs
        for name in before.__struct_fields__
        if name not in NO_PART_OF_A_PROMISE | _COMPARED_APART
        if digest([_set_or_none(getattr(before, name))])
        != digest([_set_or_none(getattr(after, name))])
    ]
    inputs = [digest(turn.input) for turn in old.turns]
    if inputs != [digest(turn.input) for turn in new.turns[: len(inputs) or None]]:
        names.append("input")
    return list(dict.fromkeys(names))


def _as_one_turn(case: Case) -> Case:
    """Moves a single turn's keys to its case, since the two spellings mean the same."""
    (turn,) = case.turns
    return replace(
        case,
        tools=(case.tools or {}) | (turn.tools or {}),
        model=case.model if turn.model is None else turn.model,
        expected=case.expected if turn.expected is msgspec.UNSET else turn.expected,
    )


def _relaxations(old: Case, new: Case) -> list[str]:
    news = [f"is skipped: {new.skip}"] if new.skip else []
    if new.split != old.split:
        news.append(f"moved to {new.split}")
    before, after = (case.min_pass or case.k for case in (old, new))
    if after < before or new.k - after > old.k - before:
        news.append(f"had to pass {before} of {old.k} trials, and now {after} of {new.k}")
    return news + [
        f"now has {key}" for key in _EXCUSES if getattr(new, key) and not getattr(old, key)
    ]


def _of_the_whole(old: Case, new: Case) -> Iterator[Assertion]:
    """Yields the assertions of `new` that speak for all of `old`'s conversation."""
    for each in new.assertions:
        if len(new.turns) == len(old.turns) or _carries_over_as(each) == "forbid":
            yield each
    for turn in new.turns[: len(old.turns)]:
        yield from (
            a for a in turn.assertions if len(old.turns) == 1 or _carries_over_as(a) == "require"
        )


def _carries_over_as(assertion: Assertion) -> str:
    """Returns "require" or "forbid", or nothing if the assertion uses `times` or `equals`."""
    is_about_a_part = _keys_in(assertion.spec).isdisjoint(("times", "equals"))
    return kind_named(assertion.kind).stance if is_about_a_part else ""


def _keys_in(spec: Any) -> set[str]:
    if isinstance(spec, dict):
        return {*spec, *_keys_in(list(spec.values()))}
    return {key for item in spec for key in _keys_in(item)} if isinstance(spec, list) else set()


def _narrowings(old: Invariant, new: Invariant) -> list[str]:
    news = []
    if not set(conjuncts(new.when)) <= set(conjuncts(old.when)):
        news.append(f"may apply less often: `when` {was_and_is(old.when or None, new.when)}")
    if conjuncts(new.each) != conjuncts(old.each):
        news.append(f"has other items: `each` {was_and_is(old.each or None, new.each or None)}")
    if new.first_turn > old.first_turn:
        news.append("no longer applies to the first turn")
    if (new.max_violation_rate or 0) > (old.max_violation_rate or 0):
        news.append(
            f"max_violation_rate {was_and_is(old.max_violation_rate, new.max_violation_rate)}"
        )
    if new.trusts_model and not old.trusts_model:
        news.append(f"now rests on the model: {new.trusts_model}")
    apart = {"assertions", "when", "each", "first_turn", "max_violation_rate", "trusts_model"}
    return news + [
        f"has another `{name}`: it {was_and_is(getattr(old, name), getattr(new, name))}"
        for name in old.__struct_fields__
        if name not in NO_PART_OF_A_PROMISE | apart and getattr(old, name) != getattr(new, name)
    ]


def _facts(owner: Case | Invariant) -> list[Any]:
    """Returns what a waiver is bound to, which stays the same when a case moves."""
    fields = (name for name in owner.__struct_fields__ if name not in NO_PART_OF_A_PROMISE)
    rest = {
        name: _set_or_none(getattr(owner, name))
        for name in fields
        if name not in ("assertions", "turns")
    }
    return [owner.content_digest(), rest]


def _set_or_none(value: Any) -> Any:
    return None if value is msgspec.UNSET else value
