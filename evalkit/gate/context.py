"""Runs the gate's checks, and does the work that they share only once."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget, Variant
from evalkit.adapters.registry import NO_AGENT, choose_adapter
from evalkit.checks.base import Check, custom_checks, unchecked
from evalkit.checks.ratchet import Ratchet
from evalkit.core.cases import Split, Suite
from evalkit.core.errors import OutOfCalls, Refusals, Refused
from evalkit.core.progress import Watch, unwatched
from evalkit.core.results import CheckResult, Results
from evalkit.core.wording import unknown
from evalkit.evidence.documents import configured_documents
from evalkit.evidence.report import EvidenceReport, check_documents, for_storing
from evalkit.evidence.tree import FileTree
from evalkit.gate.registry import BUILT_IN, built_in_checks, check_names
from evalkit.holdout.seal import screened
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.mutation.report import REPORT_FILE, MutationReport, mutate_suite
from evalkit.proof.mutation.runner import judging_checks
from evalkit.proof.probes.files import Probe, edited_files, load_probes
from evalkit.proof.probes.report import PARTS, ProbeReport, probe_suite
from evalkit.proof.session import ProofSession
from evalkit.runner.job import Job, Options, job_with, may_replay
from evalkit.runs import making
from evalkit.runs.comparison import with_baseline
from evalkit.store.baseline import Baseline, load_baseline
from evalkit.store.reports import store_report
from evalkit.store.runs import StoredRun
from evalkit.suite.config import Project, load_project
from evalkit.suite.files import source_files
from evalkit.suite.load import load_suite
from evalkit.suite.selection import Selection, in_split
from evalkit.system.files import NotStored

REASON = "<reason>"
"""Stands for the reason in messages, and is refused if it is pasted as it is."""


class NothingToCheck(Exception):
    """A check has nothing to work on. The message says what is missing, and how to add it."""


def gate_options(project: Project, options: Options) -> Options:
    """Sets the gate's tape mode.

    Only the settings, which are reviewed, can let it pass on tapes.
    """
    allowed, asked = project.config.gate.tape, options.tape
    if asked == "record":
        raise Refused("the gate never changes tapes; use `evalkit run --tape record`")
    if asked not in (None, "off") and allowed == "off":
        raise Refused(f'the gate is live; for --tape {asked}, set tape = "replay" under [gate]')
    return replace(options, tape=asked or allowed)


class GateContext:
    """A loaded project. Loading refuses all that is wrong with its files, before anything runs.

    In a scratch copy, `original` is the project that it is a copy of.
    """

    def __init__(
        self,
        project: Project,
        options: Options,
        watch: Watch = unwatched,
        original: Project | None = None,
    ) -> None:
        self._original = original
        self.project, self.options, self.watch = project, options, watch
        self.budget = Budget(options.max_calls, options.max_cost)
        self.runs: dict[Split, tuple[StoredRun, Results]] = {}
        self.env = options.env
        self.checks: dict[str, Check[GateContext]] = built_in_checks()
        self.idle: set[str] = set()
        with Refusals() as refusals:
            with refusals.collect():
                _check_skips(project)
            with refusals.collect():
                self.checks |= {check.name: check for check in custom_checks(project, BUILT_IN)}
                judging_checks(project)
            with refusals.collect():
                self.suite: Suite = load_suite(project, needs_cases=False)
                self.probes: list[Probe] = load_probes(project, self.suite, self._aims())
            with refusals.collect():
                source_files(project)
            with refusals.collect():
                self.ratchet = Ratchet(project)

    def close(self) -> None:
        if "session" in vars(self):
            self.session.close()

    def run_check(self, name: str) -> CheckResult:
        """Runs one check. Whatever goes wrong in it is its own error, so the others still run."""
        try:
            if name not in self.checks:
                raise NothingToCheck(f"there is no check named {name}")
            return self.finished(name, self.checks[name].examine(self))
        except NothingToCheck as gap:
            self.idle.add(name)
            return CheckResult("error", f"{gap}, or use [gate.skip]")
        except OutOfCalls as stop:
            return CheckResult("error", str(stop))
        except Refused as refusal:
            return unchecked(refusal.problems)
        except Exception as error:
            if isinstance(error, NotStored) or os.environ.get("EVALKIT_DEBUG"):
                raise
            return CheckResult("error", f"could not check: {type(error).__name__}: {error}")

    def finished(self, name: str, result: CheckResult) -> CheckResult:
        """Returns a check's result without holdout's text, and with adopted debts excused."""
        result = screened(result, self.suite) if result.output else result
        return self.ratchet.applied_to(name, result)

    @cached_property
    def baseline(self) -> Baseline | None:
        return load_baseline(self.project)

    @cached_property
    def job(self) -> Job:
        """Returns the job for the agent.

        With no cases there need be none, as probes aim at checks.
        """
        project, options, adapter = self.project, self.options, NO_AGENT
        if self.suite.cases:
            is_keyless = may_replay(self._original or project, options.tape)
            adapter = choose_adapter(project, options.adapter, is_keyless)
        else:
            options = replace(options, tape="off")
        return job_with(project, options, adapter, self.suite, self._original)

    @cached_property
    def session(self) -> ProofSession:
        edited = edited_files(self.probes)
        return ProofSession(
            self.project, self.suite, self.job, self.watch, edited, self.budget, self._check_in_copy
        )

    def reports(self) -> dict[str, Struct]:
        """Returns the reports that some check has needed so far."""
        names = {
            "probes": "probe_report",
            "mutation": "mutation_report",
            "evidence": "evidence_report",
        }
        return {part: getattr(self, name) for part, name in names.items() if name in vars(self)}

    def need_cases(self, split: Split = "dev") -> None:
        if not in_split(self.suite, split):
            folder = f"{self.project.config.cases}/{split}/"
            raise NothingToCheck(f"there are no {split} cases; add some under {folder}")
        if not self.project.config.adapters:
            raise NothingToCheck("no adapter is configured; add one, such as [adapters.local]")

    def results(self, split: Split) -> Results:
        if split not in self.runs:
            self.need_cases(split)
            work = making.begin(self.project, self.suite, self.job, Selection(split), self.budget)
            work.complete(
                f"{split} trials", self.watch, self.baseline, self.project.config.baseline
            )
            run, results = work.board.run, work.board.results()
            self.runs[split] = (
                run,
                with_baseline(self.project, self.suite, run.header, results, self.baseline),
            )
        return self.runs[split][1]

    def probe(self, parts: Collection[str], probes: Sequence[Probe]) -> ProbeReport:
        if not any(probe.checks for probe in probes) or in_split(self.suite, "dev"):
            self.need_cases()
        return probe_suite(self.session, probes, parts, self.ratchet)

    def tamper_and_witness(self, *more_parts: str) -> ProbeReport:
        """Tampers with observations, and runs the probes that aim at assertions."""
        probes = [] if self.session.has_real_effects else [p for p in self.probes if p.claims]
        parts = ["tamper", *more_parts]
        return self.probe([*parts, "probes"] if probes else parts, probes)

    @cached_property
    def probe_report(self) -> ProbeReport:
        return self.probe(PARTS, self.probes)

    @property
    def can_mutate(self) -> bool:
        """Says whether the cases can judge mutants."""
        if not self.project.config.mutation.has_cases:
            return False
        is_safe_and_live = self.job.adapter.kind.is_live and not self.session.has_real_effects
        return bool(self.project.config.sources) and is_safe_and_live

    @cached_property
    def mutation_report(self) -> MutationReport:
        """Runs the mutants. Under a budget it finds every witness now, while it still can."""
        is_limited = self.budget.is_limited or self.project.config.mutation.max_calls is not None
        return self._mutated("whole" if is_limited else "exact")

    def whole_mutation_report(self) -> MutationReport:
        """Returns a report that has every witness of each mutant."""
        if "mutation_report" not in vars(self) or self.mutation_report.quick:
            self.mutation_report = self._mutated("whole")
        return self.mutation_report

    def _mutated(self, depth: Depth) -> MutationReport:
        settings = self.project.config.mutation
        if settings.has_cases:
            self.need_cases()
        if not self.project.config.sources:
            raise NothingToCheck('there is nothing to mutate; set sources = ["<agent folder>"]')
        if settings.has_cases and not self.can_mutate:
            why = "has real_effects" if self.session.has_real_effects else "replays recordings"
            advice = "choose one that runs the sources and reaches nothing real, with --adapter"
            raise NothingToCheck(f"adapter {self.job.adapter.name} {why}; {advice}")
        with self.budget.narrowed(settings.max_calls):
            report = mutate_suite(
                self.session,
                settings,
                partial(store_report, self.project, REPORT_FILE),
                depth=depth,
            )
        if report.interrupted:
            raise KeyboardInterrupt
        return report

    @cached_property
    def evidence_report(self) -> EvidenceReport:
        tree = FileTree(self.project.root)
        report = check_documents(self.project, tree, configured_documents(self.project, tree))
        return for_storing(self.project, self.ratchet.applied_to_citations(report))

    def _aims(self) -> dict[str, Check[Any]]:
        """Returns the checks that a probe may name, also those whose settings are refused."""
        return dict.fromkeys(check_names(self.project), Check()) | self.checks

    def _check_in_copy(self, name: str, variant: Variant) -> CheckResult:
        """Runs a check on a copy, loaded afresh since a probe may edit settings or cases."""
        try:
            options = replace(self.options, env=variant.env)
            copy = GateContext(load_project(Path(variant.root)), options, original=self.project)
        except Refused as refusal:
            return unchecked(refusal.problems)
        copy.budget = self.budget
        result = copy.run_check(name)
        for run, results in copy.runs.values():
            run.remove()
            if results.unfinished:
                raise self.budget.refusal()
        return result


def _check_skips(project: Project) -> None:
    known, problems = check_names(project), []
    for name, reason in project.config.gate.skip.items():
        if name not in known or reason.strip() in ("", REASON):
            needs_reason = f'skipping {name} needs a reason, as in {name} = "the agent is hosted"'
            message = needs_reason if name in known else unknown("check", name, known)
            if name == "base" and name not in known:
                message = "base cannot be skipped; mend each loosening, or ask a reviewer"
            problems.append(project.file.problem(("gate", "skip", name), message))
    if problems:
        raise Refused(problems)
