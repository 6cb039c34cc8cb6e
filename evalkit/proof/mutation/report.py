"""Chooses and scores mutants for `evalkit mutate`, joins shards, and saves a mutant as a probe."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from evalkit.core.cases import Invariant, Suite
from evalkit.core.errors import OutOfCalls, Refused
from evalkit.core.formats import FORMAT, digest
from evalkit.core.reasons import Concluded, Reason
from evalkit.core.results import Fingerprints, Shard
from evalkit.core.wording import clip, listed, unknown
from evalkit.holdout.seal import seal_of
from evalkit.proof.control import Estimate, control_runs
from evalkit.proof.experiment import Experimenter
from evalkit.proof.findings import (
    GATE_PREFIX,
    Ledger,
    LeftOut,
    Mutant,
    MutantOutcome,
    MutantResult,
    Proof,
    edit_diff,
)
from evalkit.proof.mutants.find import find_mutants, untried_code
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.mutation.runner import MutationChecks, MutationProgress, run_mutant
from evalkit.proof.session import ProofSession
from evalkit.runs.plans import fingerprints, sandbox_note
from evalkit.runs.shards import describe_shard, is_in_shard, refuse_misfits
from evalkit.store.runs import new_run_folder
from evalkit.suite.config import MutationSettings, Project
from evalkit.suite.selection import sample
from evalkit.syntax.yaml_nodes import yaml_block
from evalkit.system.files import read_json, require_writable, write_json, write_whole

REPORT_FILE = "mutation.json"

_CASES_NAMED = 3

_READS_PROMPT = re.compile(r":((require|forbid)_prompt\[|expr\[!?prompts\b)")


class MutantRow(Struct, frozen=True):
    """One line of the kill matrix. `diff` is the changed lines, before and after.

    `rule_is_open` says that other mutants of the same prompt rule were not run. `place` is its
    place among all mutants.
    """

    mutant: Mutant
    result: MutantResult
    diff: str
    rule_is_open: bool = False
    place: int = 0


class MutationReport(Concluded, Struct, kw_only=True):
    """The result of `evalkit mutate`.

    `available` mutants could be made, and `chosen` of them were to be run.

    `other_code` names the sources, or their lines, whose logic could not be parsed.
    """

    fingerprints: Fingerprints
    available: int
    chosen: int
    other_code: list[str] = []
    resumed: int = 0
    score: float | None = None
    counts: dict[str, int] = {}
    rows: list[MutantRow] = []
    left_out: list[LeftOut] = []
    noisy: bool = False
    invariants: list[Proof] = []
    interrupted: bool = False
    shard: Shard | None = None
    reuses_replies: bool = False
    to_settle: Estimate | None = None
    """What the mutants that diverged would cost with the real model."""
    against: list[str] = field(default_factory=lambda: ["cases"])
    checks: str = ""
    """A digest of the settings of the checks that judged."""
    quick: bool = False
    """A row may lack assertions that would have caught its mutant too."""
    stops_at_crashes: bool = False

    @property
    def score_is_lower_bound(self) -> bool:
        return self.stops_at_crashes and any(map(self.counts.get, ("crashed", "timeout")))


def available_mutants(session: ProofSession, since: str | None) -> list[Mutant]:
    project, adapter = session.project, session.job.adapter
    if not project.config.sources:
        advice = 'name the agent\'s code and prompts, as in sources = ["agent"]'
        raise Refused([project.file.problem(("sources",), f"there is nothing to mutate; {advice}")])
    if not project.config.mutation.has_cases:
        return find_mutants(project, since)
    if not adapter.kind.is_live:
        message = "recordings do not change when the sources do; mutate through a live adapter"
        raise Refused([adapter.problem(message)])
    session.refuse_real_effects("mutants")
    return find_mutants(project, since)


def mutate_suite(
    session: ProofSession,
    settings: MutationSettings,
    store: Callable[[MutationReport], None],
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    depth: Depth = "whole",
) -> MutationReport:
    """Chooses, runs and scores the mutants.

    The journal is removed only once `store` has the report.
    """
    available = available_mutants(session, settings.since)
    require_writable(session.project.reports / REPORT_FILE)
    if scheduler and not settings.has_cases:
        raise Refused("checks judge mutants on this machine; to spread them, use --shard")
    chosen = sample(available, settings.sample, settings.seed) if settings.sample else available
    planned = chosen
    if shard:
        chosen = [mutant for mutant in planned if is_in_shard(mutant.id, shard)]
    report = MutationReport(
        shard=shard
        and describe_shard(shard, [mutant.id for mutant in planned], planned is available),
        fingerprints=fingerprints(session.project, session.suite, "dev", session.job.adapter),
        sandbox=sandbox_note(session.project, session.job),
        available=len(available),
        chosen=len(chosen),
        quick=depth != "whole",
        stops_at_crashes=depth == "quick",
        other_code=untried_code(session.project),
    )
    progress = MutationProgress(session, chosen, report.fingerprints, depth)
    results, doubts = progress.results, []
    report.against = settings.against
    report.checks = digest(progress.judges.basis) if progress.judges.checks else ""
    try:
        if not chosen:
            where = f"the lines changed since {settings.since}" if settings.since else "sources"
            doubts.append(Reason.of("no_mutants", where="this shard" if planned else where))
        elif red := progress.judges.left_out():
            report.left_out = red
            doubts.append(Reason.of("judge_not_green", names=listed([each.case for each in red])))
        elif not settings.has_cases:
            progress.finish(scheduler)
        elif not session.control.cases:
            report.left_out = session.control.left_out
            doubts.append(Reason.of("no_control"))
        else:
            report.left_out, report.noisy = session.control.left_out, session.control.is_noisy
            report.reuses_replies = session.control.replies is not None
            progress.finish(scheduler)
            diverged = sum(result.outcome == "diverged" for result in results.values())
            report.to_settle = session.cost_to_settle(diverged)
    except (OutOfCalls, KeyboardInterrupt) as stop:
        report.interrupted = isinstance(stop, KeyboardInterrupt)
        cause = "interrupted" if report.interrupted else str(stop)
        left = len(chosen) - len(results)
        if not report.interrupted and len(results) == progress.resumed:
            needed = (control_runs(session.copy) + 1) * len(session.cases)
            doubts.append(Reason.of("mutation_unaffordable", cause=cause, left=left, needed=needed))
        else:
            doubts.append(Reason.of("mutation_stopped", cause=cause, left=left))

    report.resumed = progress.resumed
    elsewhere = {mutant.id for mutant in planned} - {mutant.id for mutant in chosen}
    report.rows = _rows(session, available, results, elsewhere)
    score_report(report, session.suite.invariants, settings.min_score, doubts)
    store(report)
    progress.forget_if_finished()
    return report


def score_report(
    report: MutationReport, invariants: Sequence[Invariant], min_score: float, doubts: list[Reason]
) -> None:
    results = [row.result for row in report.rows]
    counts = Counter(result.outcome for result in results)
    report.counts = {outcome: counts[outcome] for outcome in get_args(MutantOutcome)}
    if not counts["undecided"]:
        del report.counts["undecided"]
    if not (counts["diverged"] or report.reuses_replies):
        del report.counts["diverged"]
    scored = counts["caught"] + counts["survived"] + counts["inert"]
    report.score = counts["caught"] / scored if scored else None
    if "cases" in report.against:
        report.invariants = Ledger(mutants=results).of_invariants(invariants)
    # Unfinished work is red only if no result of the remaining mutants could save it.
    unrun = report.chosen - len(results) + counts["undecided"]
    is_low = scored > 0 and (counts["caught"] + unrun) / (scored + unrun) < min_score
    red = [Reason.of("score_low", score=report.score, needed=min_score)] if is_low else []
    if (n := counts["undecided"]) and not is_low and counts["caught"] < min_score * (scored + n):
        doubts = [*doubts, Reason.of("mutants_undecided", n=n)]
    none = Reason.of("none_caught" if "cases" in report.against else "none_caught_by_checks")
    idle = [none] if results and not counts["caught"] else []
    report.conclude([*red, *doubts, *idle])


def _rows(
    session: ProofSession,
    mutants: Sequence[Mutant],
    results: dict[str, MutantResult],
    elsewhere: set[str],
) -> list[MutantRow]:
    """Builds the kill matrix.

    Other shards run the mutants `elsewhere`, so those leave no rule open.
    """
    places = {mutant.id: place for place, mutant in enumerate(mutants)}
    finished = [mutant for mutant in mutants if mutant.id in results]
    unrun = [m for m in mutants if m.id not in results and m.id not in elsewhere]
    open_rules = {(m.file, m.rule_start) for m in unrun if m.rule}
    files = {mutant.file for mutant in finished}
    texts = {file: (session.project.root / file).read_bytes().decode() for file in files}
    return [
        MutantRow(
            mutant,
            results[mutant.id],
            edit_diff(
                session.project,
                texts[mutant.file],
                mutant.start,
                mutant.original,
                mutant.replacement,
            ),
            rule_is_open=bool(mutant.rule) and (mutant.file, mutant.rule_start) in open_rules,
            place=places[mutant.id],
        )
        for mutant in finished
    ]


class PromptRule(Struct, frozen=True):
    """One sentence of a prompt, and the cases that notice when it changes.

    It is `unknown` if none does so far, but its mutants crashed or were not all decided.
    """

    file: str
    line: int
    text: str
    status: Literal["guarded", "unguarded", "unknown"]
    guarded_by: list[str]


def prompt_rules(rows: Sequence[MutantRow]) -> list[PromptRule]:
    groups: dict[tuple[str, int], list[MutantRow]] = {}
    for row in rows:
        if row.mutant.rule:
            groups.setdefault((row.mutant.file, row.mutant.rule_start), []).append(row)
    return [_rule(groups[place]) for place in sorted(groups)]


def _guards(result: MutantResult) -> list[str]:
    """Returns what caught a mutant, unless it only looked at the words of the prompt."""
    is_wording = result.caught_by and all(map(_READS_PROMPT.search, result.caught_by))
    return [] if is_wording else result.failed


def _rule(rows: Sequence[MutantRow]) -> PromptRule:
    mutant = min((row.mutant for row in rows), key=lambda each: each.line)
    guards = list(dict.fromkeys(name for row in rows for name in _guards(row.result)))
    has_run = any(row.result.outcome in ("survived", "inert", "caught") for row in rows)
    status: Literal["guarded", "unguarded", "unknown"]
    is_open = rows[0].rule_is_open or any(
        row.result.outcome in ("undecided", "diverged") for row in rows
    )
    is_settled = has_run and not is_open
    status = "guarded" if guards else "unguarded" if is_settled else "unknown"
    return PromptRule(mutant.file, mutant.line, mutant.rule, status, guards)


def store_shard(project: Project, report: MutationReport) -> str:
    folder = new_run_folder(project, datetime.now(UTC).isoformat(timespec="microseconds"))
    write_json(folder / REPORT_FILE, seal_of(project).hide_in(report))
    return project.name_of(folder)


def merge_mutations(project: Project, suite: Suite, folders: Sequence[Path]) -> MutationReport:
    names = [project.name_of(folder) for folder in folders]
    parts = [
        read_json(folder / REPORT_FILE, MutationReport, f"{name}/{REPORT_FILE}")
        for folder, name in zip(folders, names, strict=True)
    ]
    refuse_misfits(
        [
            (name, part.shard, {"fingerprints": part.fingerprints, "judges": part.checks})
            for name, part in zip(names, parts, strict=True)
        ]
    )
    merged = replace(
        parts[0],
        shard=None,
        chosen=sum(part.chosen for part in parts),
        resumed=0,
        rows=sorted((row for part in parts for row in part.rows), key=lambda row: row.place),
        left_out=list({entry.case: entry for part in parts for entry in part.left_out}.values()),
        noisy=any(part.noisy for part in parts),
        sandbox=max(part.sandbox for part in parts),
        interrupted=False,
        quick=any(part.quick for part in parts),
        stops_at_crashes=any(part.stops_at_crashes for part in parts),
    )
    doubts = [] if merged.chosen else [Reason.of("empty_shards")]
    if unrun := merged.chosen - len(merged.rows):
        doubts.append(Reason.of("shards_unfinished", n=unrun))
    score_report(merged, suite.invariants, project.config.mutation.min_score, doubts)
    return merged


def promote(session: ProofSession, name: str) -> tuple[str, MutantResult]:
    """Saves a mutant as a probe. Returns the new file's name, and what the mutant does today."""
    mutants = {mutant.id: mutant for mutant in available_mutants(session, None)}
    mutant = mutants.get(name.removeprefix("mutant:"))
    if mutant is None:
        raise Refused(f"{unknown('mutant', name, mutants)} (`evalkit mutate` lists them)")
    path = session.project.root / session.project.config.probes / f"{mutant.id}.yaml"
    if path.exists():
        raise Refused.at(session.project.name_of(path), 1, "this mutant is a probe already")
    judges = MutationChecks(session)
    if red := judges.left_out():
        raise Refused.at(red[0].file, red[0].line, red[0].message)
    if judges.has_cases and not session.control.cases:
        raise Refused(str(Reason.of("no_control")))
    by_cases = (run_mutant(Experimenter(session.copy, session.control), m) for m in [mutant])
    [result] = judges.judged([mutant], by_cases if judges.has_cases else None)
    invariants = [each.id for each in session.suite.invariants if each.id in result.failed]
    # A survivor names the case in which it shows: that probe is red until the case notices.
    cases = [each for each in result.failed if not each.startswith(GATE_PREFIX)]
    breaks = (invariants or cases[:_CASES_NAMED]) + judges.aims_of(result)
    breaks = breaks or [change.case for change in result.changes[:1]]
    if not breaks:
        message = f"{mutant.id} is {result.outcome}, so no case or invariant could catch it"
        raise Refused.at(mutant.file, mutant.line, message)
    find, replacement = _unique_edit(
        mutant, (session.project.root / mutant.file).read_bytes().decode()
    )
    change = f"{mutant.original.strip()!r} becomes {mutant.replacement.strip()!r}"
    probe = {
        "id": mutant.id,
        "says": clip(f"In {mutant.file}, {change}."),
        "edits": [{"file": mutant.file, "find": find, "replace": replacement}],
        "breaks": breaks,
    }
    text = yaml_block([probe])
    write_whole(path, f"# format: {FORMAT}\n{text}".encode())
    return session.project.name_of(path), result


def _unique_edit(mutant: Mutant, text: str) -> tuple[str, str]:
    """Returns a probe's `find` and `replace`, with enough lines to occur only once."""
    after = mutant.start + len(mutant.original)
    start, end = mutant.start, after
    while True:
        start = text.rfind("\n", 0, start) + 1
        end = found if (found := text.find("\n", end)) >= 0 else len(text)
        find = text[start:end]
        if find and text.find(find) == text.rfind(find):
            return find, text[start : mutant.start] + mutant.replacement + text[after:end]
        start, end = max(start - 1, 0), end + 1
