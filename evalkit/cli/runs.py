"""The commands that hold conversations, or grade them."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace
from typer import Argument, Option

from evalkit.cli.flags import (
    Answer,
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
from evalkit.commands.run import FinishedRun, RunMode
from evalkit.commands.run import run as run_cases
from evalkit.core.cases import SPLITS, Case
from evalkit.core.errors import Refused
from evalkit.core.limits import MAX_K
from evalkit.core.reasons import Reason
from evalkit.reporting.run import print_run, run_json
from evalkit.reporting.summary import rerun_words
from evalkit.suite.selection import Selection
from evalkit.system.files import write_whole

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
    without_skills: Annotated[
        bool, switch("--without-skills", "also run without the adapter's skills, and compare")
    ] = False,
    junit: Junit = None,
    corpus: Corpus = None,
) -> Answer[Any]:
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
    call = flags.invocation(adapter=next(iter(adapters), None), in_process=in_process)
    if without_skills and len(adapters) > 1:
        raise Refused("--without-skills takes one adapter")
    if len(adapters) > 1 or without_skills:
        if mode != "new" or junit or corpus or flags.shard:
            raise Refused(
                "--resume, --failed, --regrade, --shard, --junit and --corpus take one adapter"
                + (", and no --without-skills" if without_skills else "")
            )
        from evalkit.commands.compare import run_side_by_side, run_without_skills
        from evalkit.reporting.stored_runs import print_side_by_side, side_by_side_json

        if without_skills:
            made = run_without_skills(call, selection)
        else:
            made = run_side_by_side(call, selection, adapters)
        is_cut = made.runs[-1].interrupt is not None
        return Answer(made, print_side_by_side, side_by_side_json, made.colour, is_cut)
    return _answer(flags, run_cases(call, selection, mode), junit, corpus, started)


def show(
    flags: Flags,
    case: Annotated[str, Argument(metavar="CASE", help="its id")],
    run: Annotated[str | None, text("RUN", "a run's folder or id (default: the newest)")] = None,
    trial: Annotated[int | None, number("which trial, from 1", most=MAX_K)] = None,
    reveal: Annotated[bool, switch("--reveal", "show a holdout case; this is logged")] = False,
) -> Answer[Any]:
    """Print a stored conversation, with its calls and verdicts."""
    from evalkit.commands import show as command
    from evalkit.reporting.stored_runs import print_shown, shown_json

    return Answer(command.show(flags.load(), case, run, trial, reveal), print_shown, shown_json)


def merge(
    flags: Flags,
    runs: Annotated[list[str], Argument(metavar="RUN", help="the folder or id of each shard")],
    reveal: Reveal = False,
    junit: Junit = None,
    corpus: Corpus = None,
) -> Answer[Any]:
    """Join the shards of a run, or of mutate, into one."""
    from evalkit.commands import merge as command

    started = time.monotonic()
    _refuse_bad_outputs(junit, corpus)
    merged = command.merge(flags.load(), runs, reveal, needs_cases=bool(junit or corpus))
    if isinstance(merged, FinishedRun):
        return _answer(flags, merged, junit, corpus, started)
    from evalkit.cli.proofs import mutation_answer

    return mutation_answer(merged)


def audit(
    flags: CacheFlags,
    files: Annotated[list[str], Argument(metavar="FILE", help="recordings, as JSON or JSONL")],
    save: Annotated[Path | None, path("FILE", "write a case for each fault, in YAML")] = None,
) -> Answer[Any]:
    """Check the invariants on recordings that have no cases."""
    from evalkit.commands import audit as command
    from evalkit.reporting.audit import audit_json, print_audit

    audited = command.audit(flags.invocation(), files, save)
    return Answer(audited, print_audit, audit_json, audited.found.colour)


def clean(
    flags: Flags, keep: Annotated[int, number("keep the newest so many", least=0)] = 0
) -> Answer[Any]:
    """Remove the stored runs, also those that are never pruned."""
    from evalkit.commands import clean as command
    from evalkit.reporting.notices import print_cleaned

    return Answer(command.clean(flags.load(), keep), print_cleaned)


def _refuse_bad_outputs(junit: Path | None, corpus: Path | None) -> None:
    if junit and junit.is_dir():
        raise Refused(f"--junit takes a file, and {junit} is a folder")
    if corpus and corpus.exists() and not corpus.is_dir():
        raise Refused(f"--corpus takes a folder, and {corpus} is a file")


def _answer(
    flags: Flags, run: FinishedRun, junit: Path | None, corpus: Path | None, start: float
) -> Answer[Any]:
    """Writes the files that were asked for, and says how to finish a run that is unfinished."""
    results, header = run.results, run.stored.header
    if results.unfinished:
        words = ["--split", header.split] if header.split != "dev" else []
        words += ["--reveal"] if header.revealed else []
        command = flags.command_line("run", "--resume", *words)
        advice = Reason.of("resumable", cause=run.stop, command=command)
        results = replace(results, reasons=[*results.reasons, advice])
    if junit:
        from evalkit.reporting.tables import junit as as_junit

        write_whole(junit, as_junit(flags.seal().hide_in(results)))
    if corpus and not results.unfinished:
        from evalkit.reporting.corpus import write_corpus

        if not write_corpus(corpus, run):
            print("corpus: it is empty, since the agent reported no `prompts`", file=sys.stderr)

    def rerun(case: Case) -> str:
        is_off = getattr(flags, "tape", None) == "off"
        return flags.command_line("run", *rerun_words(case, header, avoids_tapes=is_off))

    return Answer(
        replace(run, results=results),
        partial(print_run, rerun=rerun, seconds=time.monotonic() - start),
        run_json,
        results.colour,
        run.interrupt is not None,
        {"results": results},
    )
