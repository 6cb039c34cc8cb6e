"""The commands that show that the tests can fail."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalkit.cli.answer import Answer
from evalkit.cli.flags import (
    AgentFlags,
    CacheFlags,
    ScaleFlags,
    Seed,
    number,
    one_of,
    path,
    switch,
    text,
)
from evalkit.model.errors import Refused
from evalkit.proof.probes.report import PARTS
from evalkit.reporting.terminal.notices import print_promotion
from evalkit.reporting.terminal.screen import Screen
from evalkit.suite.config import Project
from evalkit.workspace.values import Mutated, ProjectResults


def probe(
    flags: CacheFlags,
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="only these probes")] = None,
    only: Annotated[list[str] | None, Option(help="run one kind of check", **one_of(PARTS))] = None,
) -> Answer:
    """Show that each case, assertion and invariant can fail."""
    from evalkit.reporting.json.proof import probe_json
    from evalkit.reporting.terminal.probe import print_probe_report

    workspace = flags.workspace()
    if ids and only and "probes" not in only:
        raise Refused(f"--only {only[0]} runs no probe; drop it, or the probes' ids")
    report = workspace.probe(ids or (), only or ())
    return Answer(
        report.colour,
        lambda: probe_json(report),
        lambda screen: print_probe_report(screen, report),
        results=ProjectResults(workspace.project, probes=report),
    )


def mutate(
    flags: ScaleFlags,
    since: Annotated[str | None, text("REF", "only the lines changed since this commit")] = None,
    sample: Annotated[int | None, number("run a random sample of the mutants")] = None,
    seed: Seed = None,
    resume: Annotated[bool, switch("--resume", "go on with a stopped run (the default)")] = False,
    promote: Annotated[str | None, text("ID", "write this mutant out as a probe")] = None,
    everything: Annotated[bool, switch("--all", "print every survivor, edit and rule")] = False,
    quick: Annotated[bool, switch("--quick", "stop at each mutant's first catch or crash")] = False,
) -> Answer:
    """Make faults by machine, and see which the cases catch."""
    workspace = flags.workspace()
    if promote:
        file, result = workspace.promote(promote)
        about = {"promoted": result.id, "file": file, "outcome": result.outcome}
        return Answer(
            "green", lambda: about, lambda out: print_promotion(out, file, result.outcome)
        )
    mutated = workspace.mutate(flags.shard, quick=quick, since=since, sample=sample, seed=seed)
    return mutation_answer(workspace.project, mutated, everything)


def mutation_answer(project: Project, mutated: Mutated, everything: bool = False) -> Answer:
    from evalkit.reporting.json.proof import mutation_json
    from evalkit.reporting.terminal.mutation import print_mutation_report

    report, folder = mutated.report, mutated.shard_folder

    def show(screen: Screen) -> None:
        print_mutation_report(screen, report, everything=everything)
        if folder:
            screen.field("stored", f"{folder}, for `evalkit merge`", "dim", 0)

    return Answer(
        report.colour,
        lambda: mutation_json(report) | ({"run": folder} if folder else {}),
        show,
        report.interrupted,
        ProjectResults(project, mutation=report),
    )


def fuzz(
    flags: AgentFlags,
    model: Annotated[bool, switch("--model", "keep the inputs, and play the model")] = False,
    examples: Annotated[
        int | None, number("conversations to try (1,500; 1,000 with --model)")
    ] = None,
    max_turns: Annotated[int, number("the longest conversation", most=100)] = 8,
    seed: Seed = None,
    save: Annotated[Path | None, path("FILE", "write the findings as cases, in YAML")] = None,
) -> Answer:
    """Search for the shortest conversation that breaks an invariant."""
    from evalkit.reporting.json.fuzz import fuzz_json
    from evalkit.reporting.terminal.fuzz import print_fuzz

    examples = examples or (1000 if model else 1500)
    report, saved = flags.workspace().fuzz(examples, max_turns, seed, save, plays_model=model)
    return Answer(
        report.colour,
        lambda: fuzz_json(report),
        lambda screen: print_fuzz(screen, report, saved),
        report.interrupted,
    )
