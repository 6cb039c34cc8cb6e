"""The `base` check lists loosenings, applies waivers, and runs the base's tests on today's code."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalkit.checks.base import Check, CustomCheck
from evalkit.core.cases import SPLITS, Case, Invariant
from evalkit.core.errors import Problem, Refused
from evalkit.core.formats import FORMAT
from evalkit.core.results import WAIVERS_FILE, BaseCommit, CheckResult, Finding, Tallies, Waiver
from evalkit.core.trials import Failure, Trial, without_secrets
from evalkit.core.wording import clip, count, unknown
from evalkit.gate.base import exemptions, settings
from evalkit.gate.base.cases import (
    CaseChanges,
    changed_fixtures,
    loosened_checkers,
    loosened_invariants,
)
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.retest import Tried, lost_tests
from evalkit.gate.base.settings import loosened_checks, loosened_probes
from evalkit.gate.base.sides import Loosening, Revision, Side, Sides, Standing
from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.gate.receipt import DECIDING_REPORTS
from evalkit.holdout.running import SplitRunner
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import grader_for, trial_counts
from evalkit.runner.job import Job, Options, job_for
from evalkit.runs.scores import case_verdict
from evalkit.store.baseline import as_written, load_baseline
from evalkit.store.migrations import let_git_see_waivers
from evalkit.store.reports import load_report, store_report
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS
from evalkit.system import git
from evalkit.system.files import locked, prepare_reports, writing

PromiseOutcome = tuple[Standing, str]
"""What became of a promise, and what was seen."""

_STANDINGS = {
    "broken": "the old promise is broken today",
    "unchecked": "the old promise could not be checked",
    "unguarded": "the old promise still holds, but is no longer guarded",
}


class _StoredWaivers(Struct, frozen=True, forbid_unknown_fields=True):
    waivers: list[Waiver]
    format: int = FORMAT


def load_waivers(project: Project) -> list[Waiver]:
    stored = load_report(project, WAIVERS_FILE, _StoredWaivers)
    return stored.waivers if stored else []


def in_force(project: Project, found: "BaseComparison") -> dict[str, Waiver]:
    """Returns the waivers that apply, by their loosening's id and in its words."""
    fresh = {
        w.change: w for w in load_waivers(project) if w not in found.landed and w.reason.strip()
    }
    return {
        each.id: Waiver(each.id, each.says, waiver.reason, waiver.change, waiver.base)
        for each in found.loosenings
        if (waiver := fresh.get(each.change))
    }


def add_waivers(
    project: Project, found: "BaseComparison", reason: str, ids: Sequence[str]
) -> list[Waiver]:
    """Adds waivers for the loosenings that `ids` name, or for all, and drops those that lapsed."""
    named = _chosen(found.loosenings, ids)
    prepare_reports(project.reports)
    with writing(project.reports), locked(project.reports):
        kept = in_force(project, found)
        chosen = named or [each for each in found.loosenings if each.id not in kept]
        added = [Waiver(e.id, e.says, reason, e.change, found.commit[:12]) for e in chosen]
        waivers = sorted((kept | {e.id: e for e in added}).values(), key=lambda each: each.id)
        if waivers != load_waivers(project):
            store_report(project, WAIVERS_FILE, _StoredWaivers(waivers))
            let_git_see_waivers(project.reports)
    return added


def _chosen(loosenings: Sequence[Loosening], ids: Sequence[str]) -> list[Loosening]:
    """Finds loosenings by id. `refund` also stands for `case:refund`, and the like."""

    def named(name: str) -> list[Loosening]:
        return [each for each in loosenings if name in (each.id, each.id.partition(":")[2])]

    known = [each.id for each in loosenings]
    if strangers := [name for name in ids if not named(name)]:
        raise Refused(Problem(None, None, unknown("loosening", n, known)) for n in strangers)
    return [each for name in ids for each in named(name)]


class BaseComparison:
    """The loosenings since a commit, and the waivers that had `landed` by then, which lapse.

    `old` is None if nothing differs (`is_same`), or if the base had no evalkit (`is_new`).
    """

    def __init__(self, gate: GateContext, commit: str) -> None:
        self.commit, self.revision = commit, Revision(gate.project, commit)
        self.old: Side | None = None
        self.is_new = self.is_same = False
        self.loosenings: list[Loosening] = []
        self.landed: list[Waiver] = []
        try:
            self._compare(gate)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.revision.close()

    def _compare(self, gate: GateContext) -> None:
        revision, root = self.revision, gate.project.root
        # The gate's own output, such as the holdout log, is no change to compare.
        self.is_same = not any(
            path.name in DECIDING_REPORTS or not path.is_relative_to(gate.project.reports)
            for path in (revision.top / name for name in revision.changed)
            if TOOL_FOLDERS.isdisjoint(path.relative_to(revision.top).parts)
        )
        if self.is_same:
            self.landed = load_waivers(gate.project)
            return
        try:
            if (found := revision.project()) is None:
                self.is_new = True
                return
            self.landed = load_waivers(found[0])
            self.old = _side(GateContext(found[0], Options()), found[1])
        except Refused as refusal:
            problem = refusal.problems[0]
            says = f"the base's suite does not load, so nothing could be compared: {problem}"
            content = [revision.commit, [c.content_digest() for c in gate.suite.cases]]
            self.loosenings = [Loosening("unreadable-base", says, [content, gate.project.config])]
            return
        names = {os.path.relpath(revision.top / name, root) for name in revision.changed}
        sides = Sides(self.old, _side(gate, revision.top), sorted(names))
        self.loosenings = list({each.id: each for each in _loosenings(gate, sides)}.values())
        self.loosenings += exemptions.changed_hooks(sides, revision.changed)
        for name, commit in revision.unread.items():
            says = f"submodule {name} changed, and this clone lacks its commit {commit[:7]}"
            self.loosenings.append(Loosening(f"submodule:{name}", says, commit, name))


def carry_baseline_over(gate: GateContext, commit: str) -> None:
    """Lets each stricter or renamed case take its predecessor's place in this gate's baseline."""
    baseline, written = gate.baseline, as_written(gate.suite)
    if baseline is None or all(
        name in written.of(split) and written.of(split)[name].content == entry.content
        for split in SPLITS
        for name, entry in baseline.of(split).items()
    ):
        return
    with closing(BaseComparison(gate, commit)) as found:
        if found.old is None or (taken := load_baseline(found.old.project)) is None:
            return
        sides = Sides(found.old, _side(gate, found.revision.top), [])
        changes = CaseChanges(sides, Checkers(sides))
        looser = {case.id for each in changes.loosenings() for case in each.cases}
    today = {case.id: case for case in gate.suite.cases}
    for split in SPLITS:
        entries = baseline.of(split)
        old = {case.sealed_name: case for case in sides.old.suite.cases if case.split == split}
        for name in [name for name in entries if entries[name] == taken.of(split).get(name)]:
            if name not in old:  # it had gone by the base, where that was reviewed
                if name not in written.of(split):
                    del entries[name]
            elif old[name].id not in looser and not old[name].skip:
                entry = entries.pop(name)
                for successor in (today[each] for each in changes.successors[old[name].id]):
                    carried = replace(entry, content=successor.content_digest())
                    entries.setdefault(successor.sealed_name, carried)


def _loosenings(gate: GateContext, sides: Sides) -> Iterator[Loosening]:
    checkers = Checkers(sides)
    cases = CaseChanges(sides, checkers)
    yield from cases.loosenings()
    yield from loosened_invariants(sides, checkers)
    yield from settings.loosened_adapters(sides, checkers)
    yield from loosened_checkers(sides, checkers)
    yield from changed_fixtures(sides)
    yield from exemptions.known_failures(sides, cases.successors)
    yield from settings.loosened_settings(sides)
    yield from loosened_checks(sides, checkers)
    yield from lost_tests(gate, sides, checkers)
    yield from loosened_probes(sides, cases.successors)
    yield from exemptions.adopted_debts(sides)
    yield from exemptions.unchecked_documents(sides)
    yield from exemptions.pragmas(sides)
    yield from exemptions.rewritten_tapes(sides)


def _side(gate: GateContext, top: Path) -> Side:
    own = [check for check in gate.checks.values() if isinstance(check, CustomCheck)]
    return Side(gate.project, top, gate.suite, gate.probes, own)


ORDER: tuple[Standing, ...] = ("broken", "unchecked", "unguarded", "loosened")


class Promises:
    """Runs the base's cases, invariants and checks on today's agent."""

    def __init__(self, gate: GateContext, found: BaseComparison, due: Sequence[Loosening]) -> None:
        self._gate, self._found = gate, found
        self._cases = list({case.id: case for each in due for case in each.cases}.values())

    def news_of(self, loosening: Loosening) -> PromiseOutcome:
        if isinstance(loosening, Tried):
            return loosening.standing, loosening.seen
        try:
            news = [self._of_case(case) for case in loosening.cases]
            if loosening.invariant:
                news.append(self._of_invariant(loosening.invariant))
            if loosening.check:
                news.append(self._of_check(loosening.check, loosening.reverted))
        except (Refused, NothingToCheck) as trouble:
            return "unchecked", "" if loosening.sealed else clip(str(trouble), 200)
        standing, seen = min(news, key=lambda e: ORDER.index(e[0]), default=("loosened", ""))
        if loosening.sealed:
            seen = f"{sum(each[0] == standing for each in news)} of {len(news)}"
        return standing, seen

    @cached_property
    def _job(self) -> Job:
        """Returns a job for today's agent, graded by the base's judge, functions and invariants."""
        old, today = self._found.old, self._gate.job
        assert old is not None
        judge = job_for(old.project, today.adapter, old.suite).judge
        return replace(
            today, root=str(old.project.root), judge=judge, invariants=old.suite.invariants
        )

    @cached_property
    def _trials(self) -> dict[str, list[Trial]]:
        gate, old, cases, trials = self._gate, self._found.old, self._cases, defaultdict(list)
        assert old is not None
        counts = zip(cases, trial_counts(self._job, cases), strict=True)
        job = replace(self._job, trials=[(case, n) for case, k in counts for n in range(k)])
        runner = SplitRunner(gate.project, old.suite, cases, git.head_commit(gate.project.root))
        for trial in runner.run(job, gate.budget):
            trials[trial.case].append(trial)
        return trials

    def _of_case(self, case: Case) -> PromiseOutcome:
        trials = self._trials[case.sealed_name]
        failures = [failure for trial in trials for failure in trial.failures]
        verdict = case_verdict(case, [trial.verdict for trial in trials])
        if verdict == "fail" or any(f.invariant and f.verdict == "fail" for f in failures):
            return "broken", _first(failures)
        is_whole = verdict == "pass" and len(trials) >= case.k
        return ("unguarded", "") if is_whole else ("unchecked", _first(failures))

    def _of_invariant(self, invariant: Invariant) -> PromiseOutcome:
        """Checks an invariant on the conversations of the dev run, which the gate has anyway."""
        gate, tallies, failures = self._gate, Tallies(), []
        gate.results("dev")
        run = gate.runs["dev"][0]
        cases = {planned.case.id: _bare(planned.case) for planned in run.plan}
        with grader_for(replace(self._job, invariants=[invariant]), gate.budget) as grader:
            for _, stored in run.trials.records():
                seen = Transcript(stored.exchanges, stored.fault)
                trial = without_secrets(grader.grade(cases[stored.case], stored.number, seen))
                tallies.add(trial.invariants)
                own = (*trial.failures, *trial.tolerated)
                failures += [replace(f, message=f"in {trial.case}, {f.message}") for f in own]
        (result,) = tallies.results([invariant])
        if result.broken:
            return "broken", _first(failures)
        if not result.checked or any(failure.verdict == "error" for failure in failures):
            return "unchecked", _first(failures) or "no dev case triggers it"
        return "unguarded", ""

    def _of_check(self, check: CustomCheck, reverted: Sequence[str]) -> PromiseOutcome:
        gate, revision = self._gate, self._found.revision
        project = gate.project
        if reverted:
            names = [os.path.relpath(project.root / name, revision.top) for name in reverted]
            root = revision.view(names) / project.root.relative_to(revision.top)
            project = Project(root, project.config, project.file)
        result = gate.finished(check.name, check.check(project, gate.env))
        if result.verdict == "pass":
            return "unguarded", ""
        said = [result.summary]
        with suppress(IndexError):
            said.append(result.findings[0].message.partition("\n")[0])
        return "broken" if result.verdict == "fail" else "unchecked", clip(": ".join(said), 200)


def _bare(case: Case) -> Case:
    turns = tuple(replace(turn, assertions=()) for turn in case.turns)
    return replace(case, turns=turns, assertions=(), invariants_only=False)


def _first(failures: Iterable[Failure]) -> str:
    worst = min(failures, key=lambda failure: failure.verdict != "fail", default=None)
    return clip(worst.message.partition("\n")[0], 200) if worst else ""


class HoldsBase(Check[GateContext]):
    name = "base"

    def __init__(self, base: BaseCommit, with_waivers: bool = True) -> None:
        self._base, self._with_waivers = base, with_waivers

    def examine(self, gate: GateContext) -> CheckResult:
        base = self._base
        at = f"{base.ref} ({base.commit[:7]})"
        with closing(BaseComparison(gate, base.commit)) as found:
            if found.is_same:
                advice = "name the commit that this work started from"
                return CheckResult("error", f"nothing was compared: {at} is this content; {advice}")
            waived = in_force(gate.project, found) if self._with_waivers else {}
            due = [each for each in found.loosenings if each.id not in waived]
            promises = Promises(gate, found, due)
            news = [(each, *promises.news_of(each)) for each in due]
        base.waivers = list(waived.values())
        if found.is_new:
            return CheckResult("pass", f"evalkit was not set up at {at}: nothing to loosen")
        aside = f"; {len(waived):,} waived" if waived else ""
        if not due:
            return CheckResult(
                "pass", f"nothing {'else ' if waived else ''}is looser than at {at}{aside}"
            )
        findings = []
        for each, standing, seen in sorted(news, key=lambda each: ORDER.index(each[1])):
            lines = [
                f"{each.says}  [{each.id}]",
                ": ".join(filter(None, (_STANDINGS.get(standing), seen))),
            ]
            findings.append(
                Finding(each.file, each.line, "\n".join(filter(None, lines)), code=standing)
            )
        broken = sum(finding.code == "broken" for finding in findings)
        figure = f"{count(len(due), 'loosening')} since {at}" + (
            f", {broken:,} broken today" if broken else ""
        )
        return CheckResult("fail", figure + aside, findings)
