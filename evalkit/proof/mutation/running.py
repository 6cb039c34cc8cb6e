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
from evalkit.cluster.checkout import Checkout, moved
from evalkit.cluster.spreading import spread
from evalkit.model.errors import OutOfCalls, Problem, Refused
from evalkit.proof.findings import Mutant, MutantOutcome, MutantResult
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.experiment import Experimenter
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import Job
from evalkit.suite.config import Project
from evalkit.system import cleanup
from evalkit.system.child import Deadline, Ended, Program
from evalkit.system.pool import Pool
from evalkit.system.threads import map_unordered

_MUTANTS_PER_PROCESS = 8
_LONGEST_MUTANT_SECONDS = 24 * 3600
_EXIT_SECONDS = 30
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from evalkit.proof.mutation.running import serve; serve(sys.argv[2])"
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
        with closing(Sandbox(self.project, self.job, self.editable, budget)) as sandbox:
            yield Experimenter(sandbox, self.control, self.preload)


def run_mutant(experimenter: Experimenter, mutant: Mutant) -> MutantResult:
    text = (experimenter.sandbox.project.root / mutant.file).read_bytes().decode()
    if not text.startswith(mutant.original, mutant.start):
        raise Refused.at(mutant.file, mutant.line, "this file changed during the run; start again")
    patch = Patch({mutant.file: mutant.applied_to(text).encode()})
    effect = experimenter.try_fault(patch, confirms=experimenter.control.is_noisy)
    if effect.caught_by:
        return MutantResult(mutant.id, "caught", effect.caught_by, effect.failed)
    if effect.errors:
        outcome: MutantOutcome = "timeout" if effect.timed_out else "crashed"
        return MutantResult(mutant.id, outcome, message=next(iter(effect.errors.values())))
    changes = experimenter.changes(effect)
    return MutantResult(mutant.id, "survived" if changes else "inert", changes=changes)


def run_mutants(
    session: ProofSession,
    mutants: Sequence[Mutant],
    preload: tuple[str, ...],
    scheduler: str | None,
) -> Generator[MutantResult]:
    if scheduler and mutants:
        setup = Setup(session.project, session.job, session.editable, session.control, preload)
        yield from _on_cluster(scheduler, setup, mutants, session.budget)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    width = min(session.job.concurrency, cores or 1, len(mutants) // _MUTANTS_PER_PROCESS)
    # One budget can be kept to the call only within one process.
    if width <= 1 or session.budget.limit is not None:
        experimenter = Experimenter(session.sandbox, session.control, preload)
        yield from (run_mutant(experimenter, mutant) for mutant in mutants)
        return
    job = replace(session.job, concurrency=session.job.concurrency // width)
    with cleanup.temporary(cleanup.new_folder()) as folder:
        file = Path(folder, "setup")
        file.write_bytes(
            pickle.dumps(Setup(session.project, job, session.editable, session.control, preload))
        )
        command = [sys.executable, "-P", "-c", _BOOT, str(Path(__file__).parents[3]), str(file)]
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
