"""The commands that hold conversations, or grade them."""

import sys
import time
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from evalkit.cli.answer import Answer
from evalkit.cli.flags import (
    CacheFlags,
    Flags,
    RunFlags,
    Seed,
    at_most_one,
    number,
    one_of,
    path,
    switch,
    text,
)
from evalkit.model.case import SPLITS, Case
from evalkit.model.errors import Refused
from evalkit.model.limits import MAX_K
from evalkit.model.reasons import Reason, colour_of
from evalkit.model.wording import count
from evalkit.reporting.json.run import run_json
from evalkit.reporting.rerunning import rerun_words
from evalkit.reporting.terminal.run import print_run
from evalkit.suite.selection import Selection
from evalkit.system.writing import write_whole
from evalkit.workspace import Workspace
from evalkit.workspace.values import FinishedRun, Mutated, ProjectResults, RunMode

Junit = Annotated[Path | None, path("FILE", "also write JUnit XML")]
Corpus = Annotated[Path | None, path("DIR", "also write every prompt of the dev cases")]
Reveal = Annotated[bool, switch("--reveal", "show and store holdout cases; this is logged")]


def run(
    flags: RunFlags,
    targets: Annotated[
        list[str] | None,
        Argument(metavar="PATH|ID", help="case files, folders or ids (default: all)"),
    ] = None,
    split: Annotated[str, Option(help="which cases", **one_of((*SPLITS, "all")))] = "dev",
    reveal: Reveal = False,
    tag: Annotated[list[str] | None, text("T", "cases with this tag; repeatable")] = None,
    k: Annotated[int | None, number("trials for every case", "-k", most=MAX_K)] = None,
    sample: Annotated[int | None, number("run a random sample of the cases")] = None,
    seed: Seed = 0,
    resume: Annotated[bool, switch("--resume", "run the missing and errored trials")] = False,
    failed: Annotated[bool, switch("--failed", "run what the latest run did not pass")] = False,
    regrade: Annotated[bool, switch("--regrade", "check the latest run's replies again")] = False,
    in_process: Annotated[bool, switch("--in-process", "call the agent here, to debug")] = False,
    junit: Junit = None,
    corpus: Corpus = None,
) -> Answer:
    """Check the agent against the cases."""
    started = time.monotonic()
    at_most_one(resume=resume, failed=failed, regrade=regrade)
    _refuse_bad_outputs(junit, corpus)
    if corpus and split == "holdout":
        raise Refused("--corpus holds the prompts of dev cases only, and this run has none")
    chosen, tags = tuple(targets or ()), tuple(tag or ())
    selection = Selection(split, chosen, tags, sample, seed or 0, k, reveal, flags.shard)
    mode: RunMode = "resume" if resume else "failed" if failed else "regrade" if regrade else "new"
    adapters = list(dict.fromkeys(flags.adapter or ()))
    if len(adapters) > 1:
        if mode != "new" or junit or corpus or flags.shard:
            raise Refused(
                "--resume, --failed, --regrade, --shard, --junit and --corpus take one adapter"
            )
        return _rivals(flags.of_adapter(None).workspace(in_process=in_process), adapters, selection)
    own = flags.of_adapter(next(iter(adapters), None))
    finished = own.workspace(in_process=in_process).run(selection, mode)
    stop = "interrupted" if finished.interrupt else finished.stop
    return _answer(own, finished, stop, junit, corpus, started)


def _rivals(workspace: Workspace, adapters: list[str], selection: Selection) -> Answer:
    from evalkit.reporting.json.compare import rivals_json
    from evalkit.reporting.terminal.compare import print_rivals

    first, *others = runs = workspace.run_each(adapters, selection)
    pairs = [workspace.compare(str(first.stored.folder), str(r.stored.folder)) for r in others]
    colour = colour_of(reason for run in runs for reason in run.results.reasons)
    return Answer(
        colour,
        lambda: rivals_json(runs, pairs),
        lambda screen: print_rivals(screen, runs, pairs, colour),
        runs[-1].interrupt is not None,
    )


def show(
    flags: Flags,
    case: Annotated[str, Argument(metavar="CASE", help="its id")],
    run: Annotated[str | None, text("RUN", "a run's folder or id (default: the newest)")] = None,
    trial: Annotated[int | None, number("which trial, from 1", most=MAX_K)] = None,
    reveal: Annotated[bool, switch("--reveal", "show a holdout case; this is logged")] = False,
) -> Answer:
    """Print a stored conversation, with its calls and verdicts."""
    from evalkit.reporting.json.compare import shown_json
    from evalkit.reporting.terminal.show import print_shown

    shown = flags.workspace().show(case, run, trial, reveal)
    return Answer("green", lambda: shown_json(shown), lambda screen: print_shown(screen, shown))


def merge(
    flags: Flags,
    runs: Annotated[list[str], Argument(metavar="RUN", help="the folder or id of each shard")],
    reveal: Reveal = False,
    junit: Junit = None,
    corpus: Corpus = None,
) -> Answer:
    """Join the shards of a run, or of mutate, into one."""
    started = time.monotonic()
    _refuse_bad_outputs(junit, corpus)
    workspace = flags.workspace()
    merged = workspace.merge(runs, reveal, needs_cases=bool(junit or corpus))
    if isinstance(merged, Mutated):
        from evalkit.cli.proofs import mutation_answer

        return mutation_answer(workspace.project, merged)
    return _answer(flags, merged, "a shard did not finish", junit, corpus, started)


def audit(
    flags: CacheFlags,
    files: Annotated[list[str], Argument(metavar="FILE", help="recordings, as JSON or JSONL")],
    save: Annotated[Path | None, path("FILE", "write a case for each fault, in YAML")] = None,
) -> Answer:
    """Check the invariants on recordings that have no cases."""
    from evalkit.reporting.json.audit import audit_json
    from evalkit.reporting.terminal.audit import print_audit

    found, saved = flags.workspace().audit(files, save)
    return Answer(
        found.colour, lambda: audit_json(found, saved), lambda out: print_audit(out, found, saved)
    )


def clean(
    flags: Flags, keep: Annotated[int, number("keep the newest so many", least=0)] = 0
) -> Answer:
    """Remove the stored runs, also those that are never pruned."""
    removed, left = flags.workspace().clean(keep)
    news = f"{count(len(removed), 'stored run')} removed; {left:,} left"
    about = {"removed": removed, "kept": left}
    return Answer("green", lambda: about, lambda screen: screen.verdict("green", news))


def _refuse_bad_outputs(junit: Path | None, corpus: Path | None) -> None:
    if junit and junit.is_dir():
        raise Refused(f"--junit takes a file, and {junit} is a folder")
    if corpus and corpus.exists() and not corpus.is_dir():
        raise Refused(f"--corpus takes a folder, and {corpus} is a file")


def _answer(
    flags: Flags, run: FinishedRun, stop: str, junit: Path | None, corpus: Path | None, start: float
) -> Answer:
    """Also writes the files that were asked for. `stop` says why, if trials are missing."""
    stored, results, header = run.stored, run.results, run.stored.header
    if results.unfinished:
        words = ["--split", header.split] if header.split != "dev" else []
        words += ["--reveal"] if header.revealed else []
        command = flags.command_line("run", "--resume", *words)
        advice = Reason.of("resumable", cause=stop, command=command)
        results = replace(results, reasons=[*results.reasons, advice])
    if junit:
        from evalkit.reporting.ci.junit import junit as as_junit

        write_whole(junit, as_junit(results))
    if corpus and not results.unfinished:
        from evalkit.reporting.corpus import write_corpus

        if not write_corpus(corpus, run.project.root, stored, results):
            print("corpus: it is empty, since the agent reported no `prompts`", file=sys.stderr)

    def rerun(case: Case) -> str:
        is_off = getattr(flags, "tape", None) == "off"
        return flags.command_line("run", *rerun_words(case, header, avoids_tapes=is_off))

    return Answer(
        results.colour,
        lambda: run_json(stored, results),
        lambda screen: print_run(screen, stored, results, rerun, time.monotonic() - start),
        run.interrupt is not None,
        ProjectResults(run.project, results=results),
    )
