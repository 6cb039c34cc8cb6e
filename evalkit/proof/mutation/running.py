"""Runs mutants: here, or in processes or cluster workers that each have a scratch copy."""

import gc
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core.errors import Refused
from evalkit.core.wording import listed
from evalkit.proof.findings import Mutant, MutantOutcome, MutantResult
from evalkit.proof.mutation.quick import Depth, MutantTrier, Shortcut, plan_shortcut
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.experiment import Experimenter
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.runner.batches import in_processes
from evalkit.runner.cluster import Checkout, in_checkout, spread
from evalkit.runner.job import Job
from evalkit.suite.config import Project

_MUTANTS_PER_PROCESS = 8


class Setup(Struct, frozen=True):
    """All that another process needs to run mutants as this one would."""

    project: Project
    job: Job
    editable: list[str]
    control: Control
    shortcut: Shortcut


def run_mutant(
    experimenter: Experimenter, mutant: Mutant, trier: MutantTrier | None = None
) -> MutantResult:
    text = (experimenter.sandbox.project.root / mutant.file).read_bytes().decode()
    if not text.startswith(mutant.original, mutant.start):
        raise Refused.at(mutant.file, mutant.line, "this file changed during the run; start again")
    patch = Patch({mutant.file: mutant.applied_to(text).encode()})
    effect = trier.effect_of(mutant, patch) if trier else experimenter.try_fault(patch)
    if effect.caught_by:
        return MutantResult(
            mutant.id, "caught", effect.caught_by, effect.failed, witnesses=effect.witnesses
        )
    if effect.errors:
        outcome: MutantOutcome = "timeout" if effect.timed_out else "crashed"
        return MutantResult(mutant.id, outcome, message=next(iter(effect.errors.values())))
    if effect.undecided:
        return MutantResult(mutant.id, "undecided", message=str(effect.undecided[0]))
    if effect.diverged:
        message = f"it changes what the model is asked in {listed(effect.diverged, 3)}"
        return MutantResult(mutant.id, "diverged", message=message)
    changes = experimenter.changes(effect)
    return MutantResult(mutant.id, "survived" if changes else "inert", changes=changes)


def run_mutants(
    session: ProofSession,
    mutants: Sequence[Mutant],
    scheduler: str | None,
    depth: Depth,
) -> Generator[MutantResult]:
    shortcut = plan_shortcut(session, depth, len(mutants))
    if scheduler and mutants:
        setup = Setup(session.project, session.job, session.editable, session.control, shortcut)
        yield from _on_cluster(scheduler, setup, mutants, session.budget)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    width = min(session.job.concurrency, cores or 1, len(mutants) // _MUTANTS_PER_PROCESS)
    # One budget can be kept to the call only within one process.
    if width <= 1 or session.budget.is_limited:
        experimenter = session.experimenter()
        with closing(MutantTrier(experimenter, shortcut)) as trier:
            yield from (run_mutant(experimenter, mutant, trier) for mutant in mutants)
        return
    job = replace(session.job, concurrency=session.job.concurrency // width)
    setup = Setup(session.project, job, session.editable, session.control, shortcut)
    yield from in_processes(partial(_work, None, setup), mutants, width)


def _on_cluster(
    address: str, setup: Setup, mutants: Sequence[Mutant], budget: Budget
) -> Generator[MutantResult]:
    """A mutant has no real effects, so one that was lost with its worker is run again."""
    checkout, left = Checkout.of(setup.project, setup.job.tape.reads), len(mutants)
    work = partial(_work, checkout, setup)
    with closing(spread(address, checkout.check, work, mutants, budget, repeatable=True)) as done:
        for mutant, result in done:
            left -= 1
            yield result or MutantResult(mutant.id, "crashed", message="its workers kept dying")
    if left:
        raise budget.refusal()


def _work(
    checkout: Checkout | None, setup: Setup, mutants: Iterator[tuple[int, Mutant]], budget: Budget
) -> Generator[tuple[int, MutantResult]]:
    project = checkout.here() if checkout else setup.project
    job = in_checkout(setup.job, project) if checkout else setup.job
    with closing(Sandbox(project, job, setup.editable, budget)) as sandbox:
        sandbox.preloader.plan = setup.control.imports
        experimenter = Experimenter(sandbox, setup.control)
        with closing(MutantTrier(experimenter, setup.shortcut)) as trier:
            gc.freeze()
            yield from ((at, run_mutant(experimenter, mutant, trier)) for at, mutant in mutants)
