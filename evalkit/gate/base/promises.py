"""Holds today's agent to the base's cases, invariants and checks."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from evalkit.gate.base.comparison import Comparison
from evalkit.gate.base.loosening import Loosening, Standing
from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.model.case import SPLITS, Case, Invariant
from evalkit.model.errors import Refused
from evalkit.model.hiding import without_secrets
from evalkit.model.results import Tallies
from evalkit.model.trial import Failure, Trial
from evalkit.model.wording import clip
from evalkit.repo_checks.base import CustomCheck
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import Job, execute, grader_for, job_for, trial_counts
from evalkit.store.scoreboard import case_verdict
from evalkit.suite.config import Project

News = tuple[Standing, str]
"""What became of a promise, and what was seen."""

ORDER: tuple[Standing, ...] = ("broken", "unchecked", "unguarded", "loosened")


class Promises:
    def __init__(self, gate: GateContext, found: Comparison, due: Sequence[Loosening]) -> None:
        self._gate, self._found = gate, found
        self._cases = list({case.id: case for each in due for case in each.cases}.values())

    def news_of(self, loosening: Loosening) -> News:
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
        """Today's agent, graded by the base's judge, functions and invariants."""
        old, today = self._found.old, self._gate.job
        assert old is not None
        judge = job_for(old.project, today.adapter, old.suite).judge
        return replace(
            today, root=str(old.project.root), judge=judge, invariants=old.suite.invariants
        )

    @cached_property
    def _trials(self) -> dict[str, list[Trial]]:
        trials = defaultdict(list)
        for split in SPLITS:
            cases = [case for case in self._cases if case.split == split]
            counts = zip(cases, trial_counts(self._job, cases), strict=True)
            job = replace(self._job, trials=[(case, n) for case, k in counts for n in range(k)])
            for trial in execute(job, self._gate.budget):
                trials[trial.case].append(trial)
        return trials

    def _of_case(self, case: Case) -> News:
        trials = self._trials[case.id]
        failures = [failure for trial in trials for failure in trial.failures]
        verdict = case_verdict(case, [trial.verdict for trial in trials])
        if verdict == "fail" or any(f.invariant and f.verdict == "fail" for f in failures):
            return "broken", _first(failures)
        is_whole = verdict == "pass" and len(trials) >= case.k
        return ("unguarded", "") if is_whole else ("unchecked", _first(failures))

    def _of_invariant(self, invariant: Invariant) -> News:
        """On the conversations of the dev run, which the gate holds anyway."""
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

    def _of_check(self, check: CustomCheck, reverted: Sequence[str]) -> News:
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
