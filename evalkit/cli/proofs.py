"""The commands that show that the tests can fail."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evalkit.cli.flags import (
    AgentFlags,
    Answer,
    CacheFlags,
    ScaleFlags,
    Seed,
    number,
    one_of,
    path,
    switch,
    text,
)
from evalkit.commands.mutate import Mutated, promote_mutant, run_mutants
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.probes.report import PARTS
from evalkit.reporting.proof import (
    mutated_json,
    print_mutated,
    print_probe_report,
    print_promoted,
    probe_json,
)


def probe(
    flags: CacheFlags,
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="only these probes")] = None,
    only: Annotated[list[str] | None, Option(help="run one kind of check", **one_of(PARTS))] = None,
) -> Answer[Any]:
    """Show that each case, assertion and invariant can fail."""
    from evalkit.commands import probe as command

    report = command.probe(flags.invocation(), ids or (), only or ())
    return Answer(report, print_probe_report, probe_json, report.colour, report={"probes": report})


def mutate(
    flags: ScaleFlags,
    since: Annotated[str | None, text("REF", "only the lines changed since this commit")] = None,
    sample: Annotated[int | None, number("run a random sample of the mutants")] = None,
    seed: Seed = None,
    resume: Annotated[bool, switch("--resume", "go on with a stopped run (the default)")] = False,
    promote: Annotated[str | None, text("ID", "write this mutant out as a probe")] = None,
    everything: Annotated[bool, switch("--all", "print every survivor, edit and rule")] = False,
    quick: Annotated[bool, switch("--quick", "stop at each mutant's first catch or crash")] = False,
) -> Answer[Any]:
    """Make faults by machine, and see which the cases catch."""
    call = flags.invocation()
    if promote:
        return Answer(promote_mutant(call, promote), print_promoted)
    depth: Depth = "quick" if quick else "whole"
    mutated = run_mutants(call, flags.shard, depth, since=since, sample=sample, seed=seed)
    return mutation_answer(mutated, everything)


def mutation_answer(mutated: Mutated, everything: bool = False) -> Answer[Any]:
    show, report = partial(print_mutated, everything=everything), mutated.report
    parts = {"mutation": report}
    return Answer(mutated, show, mutated_json, report.colour, report.interrupted, parts)


def fuzz(
    flags: AgentFlags,
    model: Annotated[bool, switch("--model", "keep the inputs, and play the model")] = False,
    examples: Annotated[
        int | None, number("conversations to try (1,500; 1,000 with --model)")
    ] = None,
    max_turns: Annotated[int, number("the longest conversation", most=100)] = 8,
    seed: Seed = None,
    save: Annotated[Path | None, path("FILE", "write the findings as cases, in YAML")] = None,
) -> Answer[Any]:
    """Search for the shortest conversation that breaks an invariant."""
    from evalkit.commands import fuzz as command
    from evalkit.proof.fuzzing.search import Bounds
    from evalkit.reporting.fuzz import fuzz_json, print_fuzz

    seed = int.from_bytes(os.urandom(3)) if seed is None else seed
    bounds = Bounds(examples or (1000 if model else 1500), max_turns, seed, model)
    fuzzed = command.fuzz(flags.invocation(), bounds, save)
    return Answer(fuzzed, print_fuzz, fuzz_json, fuzzed.report.colour, fuzzed.report.interrupted)
