"""Runs mutants: here, or in processes or cluster workers that each have a scratch copy."""

import os
import pickle
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.processes import janitor
from evalkit.adapters.processes.child import Deadline, Ended, Program
from evalkit.adapters.processes.pool import Pool
from evalkit.model.errors import OutOfCalls, Problem, Refused
from evalkit.proof.bench import Bench, Plant
from evalkit.proof.control import Control
from evalkit.proof.experiment import Experimenter
from evalkit.proof.findings import Mutant, MutantOutcome, MutantResult
from evalkit.proof.lab import Lab
from evalkit.runner.checkout import Checkout, moved
from evalkit.runner.cluster import spread
from evalkit.runner.execute import Job
from evalkit.runner.threads import map_unordered
from evalkit.suite.config import Project

_MUTANTS_PER_PROCESS = 8
_LONGEST_MUTANT_SECONDS = 24 * 3600
_EXIT_SECONDS = 30
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from evalkit.proof.mutant_runs import serve; serve(sys.argv[2])"
)


class Setup(Struct, frozen=True):
    """All that another process needs to run mutants as this one would."""

    project: Project
    job: Job
    editable: list[str]
    control: Control
    preload: tuple[str, ...]

    @contextmanager
    def experimenter(self, budget: Budget) -> Iterator[Experimenter]:
        with closing(Bench(self.project, self.job, self.editable, budget)) as bench:
            yield Experimenter(bench, self.control, self.preload)


def run_mutant(experimenter: Experimenter, mutant: Mutant) -> MutantResult:
    text = (experimenter.bench.project.root / mutant.file).read_bytes().decode()
    if not text.startswith(mutant.original, mutant.start):
        raise Refused.at(mutant.file, mutant.line, "this file changed during the run; start again")
    plant = Plant({mutant.file: mutant.applied_to(text).encode()})
    effect = experimenter.try_fault(plant, confirms=experimenter.control.is_noisy)
    if effect.caught_by:
        return MutantResult(mutant.id, "caught", effect.caught_by, effect.failed)
    if effect.errors:
        outcome: MutantOutcome = "timeout" if effect.timed_out else "crashed"
        return MutantResult(mutant.id, outcome, message=next(iter(effect.errors.values())))
    changes = experimenter.changes(effect)
    return MutantResult(mutant.id, "survived" if changes else "inert", changes=changes)


def run_mutants(
    lab: Lab, mutants: Sequence[Mutant], preload: tuple[str, ...], scheduler: str | None
) -> Generator[MutantResult]:
    if scheduler and mutants:
        setup = Setup(lab.project, lab.job, lab.editable, lab.control, preload)
        yield from _on_cluster(scheduler, setup, mutants, lab.budget)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    width = min(lab.job.concurrency, cores or 1, len(mutants) // _MUTANTS_PER_PROCESS)
    # One budget can be kept to the call only within one process.
    if width <= 1 or lab.budget.limit is not None:
        experimenter = Experimenter(lab.bench, lab.control, preload)
        yield from (run_mutant(experimenter, mutant) for mutant in mutants)
        return
    job = replace(lab.job, concurrency=lab.job.concurrency // width)
    with janitor.temporary(janitor.new_folder()) as folder:
        file = Path(folder, "setup")
        file.write_bytes(pickle.dumps(Setup(lab.project, job, lab.editable, lab.control, preload)))
        command = [sys.executable, "-P", "-c", _BOOT, str(Path(__file__).parents[2]), str(file)]
        with closing(Pool(lambda: Program(command, Path.cwd(), {}))) as pool:
            yield from map_unordered(lambda mutant: _ask(pool, mutant), mutants, width)
            # Left to end by themselves, they clear their copies before this command returns.
            for program in pool.idle:
                program.close_input()
            for program in pool.idle:
                program.await_exit(_EXIT_SECONDS)


def serve(setup_file: str) -> None:
    import gc

    setup: Setup = pickle.loads(Path(setup_file).read_bytes())
    with setup.experimenter(Budget()) as experimenter:
        gc.freeze()
        for line in sys.stdin.buffer:
            answer: tuple[MutantResult | None, list[Problem]]
            try:
                answer = run_mutant(experimenter, msgspec.json.decode(line, type=Mutant)), []
            except Refused as refusal:
                answer = None, refusal.problems
            sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
            sys.stdout.buffer.flush()


def _on_cluster(
    address: str, setup: Setup, mutants: Sequence[Mutant], budget: Budget
) -> Generator[MutantResult]:
    """A mutant has no real effects, so one that was lost with its worker is run again."""
    checkout, left = Checkout.of(setup.project), len(mutants)
    work = partial(_work, checkout, setup)
    with closing(spread(address, checkout.check, work, mutants, budget, repeatable=True)) as done:
        for mutant, result in done:
            left -= 1
            yield result or MutantResult(mutant.id, "crashed", message="its workers kept dying")
    if left:
        raise OutOfCalls("stopped by --max-calls")


def _work(
    checkout: Checkout, setup: Setup, mutants: Iterator[tuple[int, Mutant]], budget: Budget
) -> Generator[tuple[int, MutantResult]]:
    project = checkout.here()
    here = replace(setup, project=project, job=moved(setup.job, project))
    with here.experimenter(budget) as experimenter:
        yield from ((at, run_mutant(experimenter, mutant)) for at, mutant in mutants)


def _ask(pool: Pool[Program], mutant: Mutant) -> MutantResult:
    program, deadline = pool.take(), Deadline(_LONGEST_MUTANT_SECONDS)
    program.send(msgspec.json.encode(mutant) + b"\n", deadline)
    try:
        line = program.read_line(deadline)
    except Ended:
        raise OSError(f"the process that ran {mutant.id} {program.explain_end()}") from None
    pool.give_back(program)
    result, problems = msgspec.json.decode(line, type=tuple[MutantResult | None, list[Problem]])
    if result is None:
        raise Refused(problems)
    return result
