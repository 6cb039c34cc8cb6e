"""Runs the mutants that an earlier, stopped run has not, and stores each result as it comes."""

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import asdict

from evalkit.core.formats import digest
from evalkit.core.results import Fingerprints
from evalkit.proof.findings import Mutant, MutantResult
from evalkit.proof.mutation.against import JudgingChecks
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.mutation.running import run_mutants
from evalkit.proof.session import ProofSession
from evalkit.store.journal import Journal
from evalkit.suite.config import ProofSettings
from evalkit.suite.files import code_files, files_digest

_JOURNALS = "mutating"


class MutationProgress:
    """The results so far, also after an interruption. `resumed` of them are an earlier run's."""

    def __init__(
        self,
        session: ProofSession,
        chosen: Sequence[Mutant],
        fingerprints: Fingerprints,
        depth: Depth,
    ) -> None:
        self._depth = depth
        self._session, self._chosen, self._fingerprints = session, chosen, fingerprints
        self.results: dict[str, MutantResult] = {}
        self.resumed = 0
        self.judges = JudgingChecks(session)
        self._finished: Journal[MutantResult] | None = None

    def finish(self, scheduler: str | None) -> None:
        session, journal = self._session, self._journal()
        journal.start()
        with journal.appending() as append:
            self.results.update((result.id, result) for _, result in journal.records())
            self.resumed = len(self.results)
            waiting = [mutant for mutant in self._chosen if mutant.id not in self.results]
            by_cases, watch = None, session.watch
            if self.judges.has_cases:
                by_cases = run_mutants(session, waiting, scheduler, self._depth)
                watch = session.watch_faults
            running = self.judges.judged(waiting, by_cases)
            with closing(running), watch("mutants", len(waiting)) as progress:
                for result in running:
                    append(result)
                    self.results[result.id] = result
                    progress.advance(bad=result.outcome == "survived")
        self._finished = journal

    def forget_if_finished(self) -> None:
        if self._finished:
            self._finished.discard()

    def _journal(self) -> Journal[MutantResult]:
        """It holds results until its run is whole; a change to what they rest on voids it."""
        project = self._session.project
        control = self._session.control if self.judges.has_cases else None
        basis = [
            self._fingerprints,
            # Code outside `sources`, such as a wrapper or a checker, decides outcomes too.
            files_digest(project, code_files(project)),
            _chosen_settings(project.config.proof),
            project.config.build,
            project.config.timeout,
            [mutant.id for mutant in self._chosen],
            *self.judges.basis,
            *([] if self._depth == "whole" else [self._depth]),
        ]
        name = digest([basis, None if not control or control.is_noisy else control.observed])
        return Journal(project, project.reports / _JOURNALS / f"{name}.jsonl", MutantResult)


def _chosen_settings(settings: ProofSettings) -> dict[str, object]:
    """Less those that are left at their default and that the first journals did not know."""
    usual = asdict(ProofSettings())
    return {k: v for k, v in asdict(settings).items() if k == "confirm" or v != usual[k]}
