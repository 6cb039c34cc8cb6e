"""A loaded project, and all that can be done with it. It returns values, and prints nothing.

Each method imports what it needs, so that a command pays only for its own work.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evalkit.model import seal
from evalkit.model.check import WAIVERS_FILE, Waiver
from evalkit.model.errors import Refused
from evalkit.model.reasons import Reason
from evalkit.model.taping import TapeMode
from evalkit.model.watch import Watch, unwatched
from evalkit.store.files import store_report
from evalkit.suite.config import Project
from evalkit.workspace.values import (
    AgentOptions,
    Compared,
    FinishedRun,
    Inventory,
    Mutated,
    NewBaseline,
    ProjectResults,
    RunMode,
    Shown,
)

if TYPE_CHECKING:
    from evalkit.evidence.checking import EvidenceReport
    from evalkit.gate.context import GateContext
    from evalkit.gate.debts import Settlement
    from evalkit.gate.receipt import Receipt
    from evalkit.proof.findings import MutantResult
    from evalkit.proof.from_logs.saving import Saved
    from evalkit.proof.fuzzing.search import FuzzReport
    from evalkit.proof.probes.report import ProbeReport
    from evalkit.store.audit import Audit
    from evalkit.suite.selection import Selection


@dataclass(frozen=True)
class Workspace:
    project: Project
    options: AgentOptions = field(default_factory=AgentOptions)
    watch: Watch = unwatched

    def __post_init__(self) -> None:
        seal.reset()

    def run(
        self, selection: Selection, mode: RunMode = "new", agent: Callable[..., Any] | None = None
    ) -> FinishedRun:
        """`agent` takes the place of the configured adapter."""
        from evalkit.workspace.runs import run

        return run(self.project, self.options, self.watch, selection, mode, agent)

    def run_each(self, adapters: Sequence[str], selection: Selection) -> list[FinishedRun]:
        """The same cases on each adapter, under one limit on calls and cost."""
        from evalkit.workspace.runs import run_each

        return run_each(self.project, self.options, self.watch, selection, adapters)

    def show(self, case: str, run: str | None, trial: int | None, reveal: bool) -> Shown:
        from evalkit.workspace.showing import show

        return show(self.project, case, run, trial, reveal)

    def merge(self, names: Sequence[str], reveal: bool, needs_cases: bool) -> FinishedRun | Mutated:
        """Join the shards of a run or, unless the caller `needs_cases`, those of `mutate`."""
        from evalkit.workspace.merging import merge

        return merge(self.project, names, reveal, needs_cases)

    def audit(self, files: Sequence[str], file: Path | None = None) -> tuple[Audit, Saved | None]:
        """The findings and, with a `file` to save them to as cases, what became of each."""
        from evalkit.store.audit import audit, log_adapter
        from evalkit.suite.load import load_suite
        from evalkit.workspace.loading import job_with

        project = self.project
        suite = load_suite(project, needs_cases=False)
        if not suite.invariants:
            message = f"there are no invariants to check; add some under {project.config.cases}/"
            raise Refused([project.file.problem(("cases",), message)])
        adapter = log_adapter(project, self.options.adapter, files)
        if self.options.tape not in (None, "off"):
            raise Refused("tapes belong to cases, and an audit has none; use --cache for its judge")
        job = job_with(project, replace(self.options, tape="off"), adapter, suite)
        if not file:
            return audit(project, suite, job, self.watch), None
        from evalkit.proof.from_logs.saving import prepare, save

        prepare(project, file)
        found = audit(project, suite, job, self.watch)
        try:
            return found, save(project, suite, job, found, file)
        except OSError as error:  # the findings are still worth having
            unsaved = Reason.of("findings_unsaved", file=file, cause=error.strerror)
            return replace(found, reasons=[*found.reasons, unsaved]), None

    def baseline(self) -> NewBaseline:
        from evalkit.store.baseline import FILE, take_baseline, write_baseline

        if self.project.config.baseline.rule == "confirmed":
            from evalkit.workspace.runs import retry_failures

            retry_failures(self.project, self.options)
        baseline, source, notes = take_baseline(self.project)
        write_baseline(self.project, baseline)
        file = self.project.name_of(self.project.reports / FILE)
        sizes = {split: len(baseline.of(split)) for split in ("dev", "holdout")}
        return NewBaseline(file, source.name, sizes, notes)

    def compare(self, before: str, after: str) -> Compared:
        from evalkit.workspace.comparing import compare_runs

        return compare_runs(self.project, before, after)

    def compare_rivals(self) -> list[Compared]:
        """If the latest command ran several adapters, each further one against the first."""
        from evalkit.store.rivals import latest_rivals

        folders = [str(run.folder) for run in latest_rivals(self.project)]
        return [self.compare(folders[0], folder) for folder in folders[1:]]

    def probe(self, ids: Sequence[str] = (), parts: Sequence[str] = ()) -> ProbeReport:
        from evalkit.workspace.checking import probe

        with self.gate_context(self.options.tape) as context:
            return probe(context, ids, parts)

    def mutate(
        self,
        shard: tuple[int, int] | None = None,
        *,
        quick: bool = False,
        **settings: str | int | None,
    ) -> Mutated:
        """`settings` that are not None override those of [mutation]."""
        from evalkit.workspace.mutating import mutate

        return mutate(
            self.project, self.options, self.watch, shard, settings, "quick" if quick else "whole"
        )

    def promote(self, mutant: str) -> tuple[str, MutantResult]:
        """The file of the new probe, and what the mutant does today."""
        from evalkit.proof.mutation.promotion import promote
        from evalkit.workspace.mutating import mutation_session

        with mutation_session(self.project, self.options, self.watch) as session:
            return promote(session, mutant)

    def fuzz(
        self,
        examples: int,
        max_turns: int,
        seed: int | None = None,
        file: Path | None = None,
        *,
        plays_model: bool = False,
    ) -> tuple[FuzzReport, Path | None]:
        """The findings, and `file` if they were saved to it."""
        from evalkit.proof.fuzzing.keepers import REPORT_FILE
        from evalkit.proof.fuzzing.search import Bounds, fuzz
        from evalkit.proof.session import ProofSession
        from evalkit.store.found_cases import add_cases, saved_so_far
        from evalkit.workspace.loading import suite_and_job

        if file:
            saved_so_far(file, "fuzz")
        suite, job = suite_and_job(self.project, self.options)
        seed = int.from_bytes(os.urandom(3)) if seed is None else seed
        with closing(ProofSession(self.project, suite, job, self.watch)) as session:
            report = fuzz(session, Bounds(examples, max_turns, seed, plays_model))
        if plays_model:
            store_report(self.project, REPORT_FILE, report.keepers())
        if not file or not report.findings:
            return report, None
        try:
            add_cases(file, "fuzz", [report.case_of(finding) for finding in report.findings])
        except OSError as error:  # the findings are still worth having
            report.add(Reason.of("findings_unsaved", file=file, cause=error.strerror))
            return report, None
        return report, file

    def evidence(
        self, paths: Sequence[str] = (), fix: bool = False, upgrade: bool = False
    ) -> EvidenceReport:
        from evalkit.evidence.checking import (
            REPORT_FILE,
            check_documents,
            for_storing,
            upgrade_documents,
        )
        from evalkit.evidence.documents import configured_documents, named_documents
        from evalkit.evidence.tree import Tree
        from evalkit.repo_checks.ratchet import Ratchet
        from evalkit.suite.sealed_files import ensure_seal

        project = self.project
        ensure_seal(project)
        tree, ratchet = Tree(project.root), Ratchet(project)
        documents = named_documents(tree, paths) if paths else configured_documents(project, tree)
        upgraded = upgrade_documents(project, tree, documents) if upgrade else None
        report = check_documents(project, tree, documents, fix=fix)
        report = replace(ratchet.applied_to_citations(report), named=bool(paths))
        # A repository that uses evalkit for nothing else gets no folder of reports.
        if not paths and project.file.text and os.access(project.reports, os.W_OK):
            store_report(project, REPORT_FILE, for_storing(project, report))
        return replace(report, upgrade=upgraded)

    def gate(self, only: Sequence[str] = (), ref: str | None = None) -> tuple[Receipt, GateContext]:
        """The receipt, and the finished context, which holds the runs and reports behind it."""
        from evalkit.gate.receipt import Content, receipt_voided

        with ExitStack() as stack:
            # Before the slow imports, so that a gate killed at once leaves no old green behind.
            with receipt_voided(self.project):
                content = Content(self.project)
                from evalkit.gate.base.revision import base_of
                from evalkit.gate.delivery import checks_to_run, run_gate

                base = base_of(self.project, ref)
                context = stack.enter_context(self.gate_context(self._gate_tape()))
                names = checks_to_run(context, only, base)
            return run_gate(context, content, names, base), context

    def verify(self, ref: str | None = None) -> tuple[Receipt | None, Reason | None]:
        """The receipt that vouches for the project as it is now, or else why there is none."""
        from evalkit.gate.base.revision import base_of
        from evalkit.gate.receipt import load_receipt, objection

        reason = objection(self.project, base_of(self.project, ref))
        return None if reason else load_receipt(self.project), reason

    def waive(self, ref: str | None, reason: str, ids: Sequence[str]) -> tuple[str, list[Waiver]]:
        """The waivers' file, and those that were added to it."""
        from evalkit.gate.base.comparison import Comparison
        from evalkit.gate.base.revision import base_of
        from evalkit.gate.base.waivers import waive
        from evalkit.gate.context import REASON

        if reason.strip() in ("", REASON):
            raise Refused("a waiver needs a reason that a reviewer can judge: --reason TEXT")
        if (base := base_of(self.project, ref)) is None:
            raise Refused("there is no base to compare with: add --base REF, or base under [gate]")
        with (
            self.gate_context("off") as context,
            closing(Comparison(context, base.commit)) as found,
        ):
            added = waive(self.project, found, reason.strip(), ids)
        return self.project.name_of(self.project.reports / WAIVERS_FILE), added

    def ratchet(self, adopt: bool = False) -> tuple[str, Settlement]:
        """The ratchet's file, and what it now holds."""
        from evalkit.gate.debts import settle

        with self.gate_context(self._gate_tape()) as context:
            return self.project.name_of(context.ratchet.path), settle(context, adopt=adopt)

    def clean(self, keep: int = 0) -> tuple[list[str], int]:
        """The stored runs that were removed, and how many stay."""
        from evalkit.store.pruning import clean

        return clean(self.project, keep)

    def lint(self, reveal: bool = False) -> Inventory:
        from evalkit.workspace.checking import lint

        return lint(self.project, self.options.adapter, reveal)

    def results(self, run: str | None = None, reveal: bool = False) -> ProjectResults:
        """A named run stands alone. Otherwise the latest of each kind of result is taken."""
        from evalkit.workspace.gathering import gather

        return gather(self.project, run, reveal=reveal)

    def gate_context(self, tape: TapeMode | None) -> closing[GateContext]:
        from evalkit.gate.context import GateContext, Options

        given = self.options
        cache = given.cache_folder(self.project)
        options = Options(
            given.adapter, given.concurrency, given.max_calls, given.env, cache, given.max_cost
        )
        return closing(GateContext(self.project, replace(options, tape=tape), self.watch))

    def _gate_tape(self) -> TapeMode:
        """Only the settings, which are reviewed, can let a gate pass on recordings."""
        allowed, asked = self.project.config.gate.tape, self.options.tape
        if asked == "record":
            raise Refused("the gate never changes tapes; use `evalkit run --tape record`")
        if asked not in (None, "off") and allowed == "off":
            raise Refused(f'the gate is live; for --tape {asked}, set tape = "replay" under [gate]')
        return asked or allowed
