"""Runs the mutants that an earlier, stopped run has not, and stores each result as it comes."""

from collections.abc import Sequence
from contextlib import closing

from evalkit.model.digest import digest
from evalkit.model.run import Fingerprints
from evalkit.proof.bench import Plant
from evalkit.proof.experiment import Experimenter
from evalkit.proof.findings import Mutant, MutantResult
from evalkit.proof.imports import outside_imports
from evalkit.proof.lab import Lab
from evalkit.proof.mutant_runs import run_mutants
from evalkit.runner.checkout import code_files
from evalkit.runner.journal import Journal
from evalkit.suite.files import files_digest, source_files, walk

_JOURNALS = "mutating"
_WORTH_PRELOADING = 10


class MutationProgress:
    """The results so far, also after an interruption. `resumed` of them are an earlier run's."""

    def __init__(self, lab: Lab, chosen: Sequence[Mutant], fingerprints: Fingerprints) -> None:
        self._lab, self._chosen, self._fingerprints = lab, chosen, fingerprints
        self.results: dict[str, MutantResult] = {}
        self.resumed = 0
        self._finished: Journal[MutantResult] | None = None

    def finish(self, scheduler: str | None) -> None:
        lab, journal = self._lab, self._journal()
        journal.start()
        with journal.appending() as append:
            self.results.update((result.id, result) for _, result in journal.records())
            self.resumed = len(self.results)
            waiting = [mutant for mutant in self._chosen if mutant.id not in self.results]
            running = run_mutants(lab, waiting, _preload(lab, len(waiting)), scheduler)
            with closing(running), lab.watch("mutants", len(waiting)) as progress:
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
        project, control = self._lab.project, self._lab.control
        basis = [
            self._fingerprints,
            # Code outside `sources`, such as a wrapper or a checker, decides outcomes too.
            files_digest(project, code_files(project)),
            project.config.proof,
            project.config.build,
            project.config.timeout,
            [mutant.id for mutant in self._chosen],
        ]
        name = digest([basis, None if control.is_noisy else control.observed])
        return Journal(project, project.reports / _JOURNALS / f"{name}.jsonl", MutantResult)


def _preload(lab: Lab, mutants: int) -> tuple[str, ...]:
    """The agent's dependencies, to import once for all mutants, if that changes nothing."""
    if lab.job.adapter.type != "python" or lab.control.is_noisy or mutants < _WORTH_PRELOADING:
        return ()
    root = lab.project.root
    own = (path.relative_to(root) for path in walk(root))
    modules = outside_imports(source_files(lab.project), own)
    experimenter = Experimenter(lab.bench, lab.control, modules)
    effect = experimenter.try_fault(Plant(), confirms=False)
    return () if effect.errors or effect.failed or experimenter.changes(effect) else modules
