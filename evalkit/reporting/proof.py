"""Renders what `probe` and `mutate` found, on the terminal and as JSON."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from evalkit.commands.mutate import Mutated, Promoted
from evalkit.core.formats import digest
from evalkit.core.secrets import hide
from evalkit.core.wording import clip, count, listed
from evalkit.proof.control import Estimate
from evalkit.proof.findings import Change, Hollow, LeftOut, ProbeResult, Proof, Unproven, Witness
from evalkit.proof.mutation.report import MutantRow, MutationReport, prompt_rules
from evalkit.proof.probes.outcomes import INERT_CAUSES
from evalkit.proof.probes.report import ProbeReport
from evalkit.reporting.screen import Screen
from evalkit.reporting.summary import destination, snippet

_SHOWN = 40
_LEFT_OUT_SHOWN = 5
_WIDTH = 88
_LEVEL_STYLES = {"witnessed": "green", "tampered": "yellow", "unproven": "red"}

_SURVIVORS_SHOWN = 20
_INERT_SHOWN = 15
_RULES_SHOWN = 60
_NAMES_SHOWN = 5
_DIFF_LINES = 8
_RULE_STYLES = {"guarded": "green", "unguarded": "red", "unknown": "yellow"}

_PROBE_KEYS = (
    "hollow",
    "undecided",
    "unproven",
    "blind_spots",
    "probes",
    "invariants",
    "assertions",
)
_MUTATION_KEYS = ("score", "counts", "available", "resumed", "invariants", "against")
_SHARED_KEYS = ("reasons", "reason_codes", "left_out", "noisy", "to_settle", "sandbox")


def print_probe_report(screen: Screen, report: ProbeReport) -> None:
    findings: list[tuple[str, str, Hollow | Unproven]]
    hollow = [each for each in report.hollow if not each.adopted]
    unproven = [each for each in report.unproven if not each.adopted]
    findings = [("HOLLOW", each.case, each) for each in hollow[:_SHOWN]]
    findings += [("UNPROVEN", each.assertion, each) for each in unproven[:_SHOWN]]
    for message, alike in groupby(findings, lambda each: each[2].message):
        for label, name, finding in alike:
            screen.heading(label, "red", name, f"{finding.file}:{finding.line}")
        for row in _wrapped(screen, message).split("\n"):
            screen.line("  ", row)
    if hidden := len(hollow) + len(unproven) - len(findings):
        screen.line((f"and {hidden:,} more; --json lists them all", "dim"))
    if findings:
        screen.line()
    for probe in report.probes:
        if probe.outcome != "caught":
            _print_probe(screen, probe)
    _print_caught(screen, [probe for probe in report.probes if probe.outcome == "caught"])
    _print_witnesses(screen, report)

    if "decoys" in report.parts:
        screen.field(
            "decoys", f"{len(report.hollow):,} of {count(report.judged, 'case')} hollow", "", 0
        )
        for case, reason in report.allowed.items():
            screen.field("", f"{case} is excused: {reason}", "dim", 0)
        _print_cases(screen, "undecided", "an assertion crashed on a decoy", report.undecided)
    if report.tampered or report.unproven:
        rest = f", {len(report.unproven):,} unproven" if report.unproven else ""
        screen.field(
            "tampering", f"{count(len(report.tampered), 'assertion')} can fail{rest}", "", 0
        )
    if adopted := len(report.hollow) + len(report.unproven) - len(hollow) - len(unproven):
        screen.field("ratchet", f"{adopted:,} of these adopted as debts", "dim", 0)
    if report.blind_spots:
        blind = [spot.field for spot in report.blind_spots]
        # An action that nothing notices stands for its arguments too.
        fields = listed(f for f in blind if ".args." not in f or f.split(".args.")[0] not in blind)
        screen.field(
            "blind", _wrapped(screen, f"no assertion notices a change in: {fields}"), "yellow", 0
        )
    if "probes" in report.parts:
        outcomes = Counter(probe.outcome for probe in report.probes)
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
        screen.field(
            "probes", tally or "none ran; a probe shows that a real fault is caught", "", 0
        )
    print_cost_to_settle(screen, report.to_settle)
    print_control(screen, report.left_out, report.noisy)
    screen.sandbox(report.sandbox)
    screen.verdict(report.colour, "; ".join(report.reasons) or "all that was checked can fail")


def print_cost_to_settle(screen: Screen, estimate: Estimate | None) -> None:
    if estimate:
        price = "at an unknown price" if estimate.cost is None else f"or ${estimate.cost:,.2f}"
        news = (
            f"the real model would settle these in about {count(estimate.calls, 'call')}, {price}"
        )
        screen.field("diverged", news, "yellow", 0)
        screen.field("", "allow that with --tape off, and --max-calls or --max-cost", "dim", 0)


def print_control(screen: Screen, left_out: Sequence[LeftOut], noisy: bool) -> None:
    if noisy:
        screen.field(
            "noise", "control runs differ; what varies in them counts as no change", "dim", 0
        )
    _print_cases(screen, "left out", "not green on an unchanged copy", left_out)


def print_changes(screen: Screen, changes: Sequence[Change]) -> None:
    for change in changes:
        screen.field("changed", f"{change.field} in {change.case}, turn {change.turn}")
        screen.field("was", change.control, "green", 4)
        screen.field("now", change.seen, "red", 4)
        if change.suggestion:
            screen.field("add", snippet(change), "cyan", 4)
            screen.field("to", destination(change), "", 4)
        elif change.field.startswith("prompts") and not changes[0].suggestion:
            screen.field("needs", "a case whose reply, actions or state depend on this", "cyan", 4)


def _describe_levels(proofs: Sequence[Proof]) -> str:
    levels = Counter[str](proof.proof for proof in proofs)
    return ", ".join(f"{levels[level]:,} {level}" for level in _LEVEL_STYLES if levels[level])


def _wrapped(screen: Screen, text: str) -> str:
    """Wraps text once it is filtered, since a secret split over two lines would not be found."""
    return "\n".join(
        textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for line in screen.hide(hide(text)).split("\n")
    )


def _print_cases(screen: Screen, label: str, why: str, entries: Sequence[LeftOut]) -> None:
    if entries:
        screen.field(
            label, _wrapped(screen, f"{why}: {listed(e.case for e in entries)}"), "yellow", 0
        )
    for entry in entries[:_LEFT_OUT_SHOWN]:
        screen.field("", f"{entry.file}:{entry.line}: {clip(entry.message, 120)}", "dim", 0)


def _print_probe(screen: Screen, probe: ProbeResult) -> None:
    screen.heading(
        probe.outcome.upper(),
        "yellow" if probe.outcome in ("undecided", "diverged") else "red",
        probe.id,
        f"{probe.file}:{probe.line}",
    )
    if probe.says:
        screen.field("fault", probe.says)
    screen.field("result", _wrapped(screen, probe.message))
    print_changes(screen, probe.changes)
    screen.line()


def _print_caught(screen: Screen, probes: Sequence[ProbeResult]) -> None:
    for probe in probes:
        best = max(probe.witnesses, key=lambda witness: witness.counts.trials_with)
        print_witness(screen, probe.id, best)
    if probes:
        screen.line()


def print_witness(screen: Screen, fault: str, witness: Witness) -> None:
    screen.line((f"{'caught':<10}", "green"), fault, (f"  {witness}", "dim"))


def _print_witnesses(screen: Screen, report: ProbeReport) -> None:
    """Prints, for each invariant, the fault that turns it red, or that none does."""
    # Without tampering, an invariant that no probe broke was not put to the test.
    proofs = [p for p in report.invariants if "tamper" in report.parts or p.proof == "witnessed"]
    if not proofs:
        return
    width = min(40, max(len(proof.id) for proof in proofs))
    aims = {f"probe:{probe.id}": probe.breaks for probe in report.probes}
    for proof in proofs:
        aimed = [fault for fault in proof.by if proof.id in aims.get(fault, ())]
        note = ", ".join((aimed or proof.by)[:2]) or "no probe makes the agent break it"
        screen.line(
            (f"{proof.proof:<10}", _LEVEL_STYLES[proof.proof]),
            f"{proof.id:<{width}}  ",
            (note, "dim"),
        )
    screen.line()
    total = len(report.invariants)
    screen.field("invariant", f"{_describe_levels(proofs)}, of {total:,}", "", 0)


def print_mutated(screen: Screen, mutated: Mutated, *, everything: bool = False) -> None:
    report = mutated.report
    survivors = [row for row in report.rows if row.result.outcome == "survived"]
    # A prompt's survivors show again in its map, so they must not crowd out those of the code.
    survivors.sort(key=lambda row: bool(row.mutant.rule))
    shown = (
        survivors if everything else _one_per_line(_one_per_remedy(survivors))[:_SURVIVORS_SHOWN]
    )
    for row in shown:
        _print_survivor(screen, row)
    _print_rest(screen, len(survivors) - len(shown), "survivor")
    if any(change.suggestion for row in shown for change in row.result.changes[:1]):
        screen.line("To catch a survivor, paste its `add` line where `to` says.")
        screen.line("`evalkit mutate --promote ID` then keeps it as a probe.")
        screen.line()
    inert = [row for row in report.rows if row.result.outcome == "inert"]
    if "cases" in report.against:
        _print_inert(screen, inert, everything)
    else:
        _print_unread(screen, inert)
    _print_prompts(screen, report, everything)
    if report.noisy or everything:
        _print_counts(screen, report.rows, everything)

    if report.rows:
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in report.counts.items())
        screen.field("mutants", tally, "bold", 0)
    _print_crashes(screen, report.rows)
    if report.chosen < report.available:
        screen.field("", f"a sample of {report.chosen:,} from {report.available:,}", "dim", 0)
    if report.score_is_lower_bound:
        screen.field("", "without --quick, a case may catch a mutant that crashed", "dim", 0)
    if report.resumed:
        screen.field("", f"{report.resumed:,} of them from a run that was stopped", "dim", 0)
    if report.rows and report.invariants:
        idle = [proof.id for proof in report.invariants if proof.proof != "witnessed"]
        witnessed = f"{len(report.invariants) - len(idle)} of {len(report.invariants)} witnessed"
        screen.field("invariant", witnessed, "", 0)
        if idle:
            names = listed(idle, len(idle) if everything else _NAMES_SHOWN)
            lead = "no mutant's first catch was by" if report.quick else "no mutant broke"
            screen.field("", f"{lead} {names}", "dim", 0)
    if report.other_code:
        names = listed(report.other_code, _NAMES_SHOWN)
        screen.field(
            "untried",
            f"the logic of {names}: it is not parsed, so write probes",
            "yellow",
            0,
        )
    print_cost_to_settle(screen, report.to_settle)
    if "judge_not_green" in report.reason_codes:
        for check in report.left_out:
            screen.field("control", f"{check.file}:{check.line}: {check.message}", "", 0)
    else:
        print_control(screen, report.left_out, report.noisy)
    if report.score == 0 and not report.counts["survived"] and "cases" in report.against:
        screen.field("hint", f"no mutant changed anything: {INERT_CAUSES}", "yellow", 0)
    if report.rows and report.score is None:
        screen.field("error", report.rows[0].result.message, "yellow", 0)
    screen.sandbox(report.sandbox)
    screen.verdict(report.colour, "; ".join(report.reasons) or _score(report))
    if mutated.shard_folder:
        screen.field("stored", f"{mutated.shard_folder}, for `evalkit merge`", "dim", 0)


def _print_counts(screen: Screen, rows: Sequence[MutantRow], everything: bool) -> None:
    results = [row.result for row in rows if row.result.outcome == "undecided"]
    results += [row.result for row in rows if row.result.witnesses]
    shown = results if everything else results[:_SURVIVORS_SHOWN]
    for result in shown:
        if result.witnesses:
            print_witness(screen, result.id, result.witnesses[0])
        else:
            screen.line(("undecided ", "yellow"), result.id, (f"  {result.message}", "dim"))
    if shown:
        screen.line()
    _print_rest(screen, len(results) - len(shown), "mutant")


def _print_crashes(screen: Screen, rows: Sequence[MutantRow]) -> None:
    messages = (row.result.message for row in rows if row.result.outcome == "crashed")
    causes = Counter(found[0] for text in messages if (found := re.search(r"\w+Error\b", text)))
    if commonest := [f"{number:,} {name}" for name, number in causes.most_common(_NAMES_SHOWN)]:
        screen.field("", f"crashes: {', '.join(commonest)}", "dim", 0)


def _score(report: MutationReport) -> str:
    counts = report.counts
    scored = counts["caught"] + counts["survived"] + counts["inert"]
    aside = "; crashes and time-outs do not count" if counts["crashed"] + counts["timeout"] else ""
    aside += "".join(f"; {counts[o]:,} {o}" for o in ("undecided", "diverged") if counts.get(o))
    bound = "at least " if report.score_is_lower_bound else ""
    return f"score {bound}{report.score:.3f}: {counts['caught']:,} of {scored:,} caught{aside}"


def _one_per_remedy(rows: Sequence[MutantRow]) -> list[MutantRow]:
    """Keeps one of the survivors on a line that all call for the same assertion."""
    firsts: dict[object, MutantRow] = {}
    for row in rows:
        remedies = [(c.case, c.turn, c.suggestion) for c in row.result.changes[:1] if c.suggestion]
        key = (row.mutant.file, row.mutant.line, digest(remedies)) if remedies else row.mutant.id
        firsts.setdefault(key, row)
    return list(firsts.values())


def _one_per_line(rows: Sequence[MutantRow]) -> list[MutantRow]:
    """Keeps one mutant for each line if there are many, since one assertion often catches all."""
    firsts: dict[tuple[str, int], MutantRow] = {}
    for row in rows:
        firsts.setdefault((row.mutant.file, row.mutant.line), row)
    return list(rows) if len(rows) <= _SURVIVORS_SHOWN else list(firsts.values())


def _print_survivor(screen: Screen, row: MutantRow) -> None:
    screen.heading("SURVIVED", "red", row.mutant.id, f"{row.mutant.file}:{row.mutant.line}")
    for line in row.diff.split("\n")[:_DIFF_LINES]:
        screen.line("  ", (line, "red" if line.startswith("-") else "green"))
    print_changes(screen, row.result.changes[:1])
    screen.line()


def _print_unread(screen: Screen, rows: Sequence[MutantRow]) -> None:
    for file, number in Counter(row.mutant.file for row in rows).items():
        screen.heading("INERT", "yellow", file, count(number, "edit"))
    if rows:
        screen.line(f"  {rows[0].result.message}")
        screen.line()


def _print_inert(screen: Screen, rows: Sequence[MutantRow], everything: bool) -> None:
    code = [row for row in rows if not row.mutant.rule]
    if not code:
        return
    screen.heading("INERT", "yellow", count(len(code), "edit"), "changed nothing observable")
    screen.line(
        "  Add a case that reaches the code, or remove it, or mark it `# pragma: no mutate`."
    )
    shown = code if everything else _one_per_line(code)[:_INERT_SHOWN]
    for row in shown:
        mutant = row.mutant
        old, new = (
            clip(" ".join(text.split()), 40) or "(nothing)"
            for text in (mutant.original, mutant.replacement)
        )
        source = clip(row.diff.partition("\n")[0].removeprefix("- "), 60)
        context = "" if source == old or "\n" in mutant.original else f"   in  {source}"
        place = f"  {mutant.file}:{mutant.line}  "
        screen.line(place, (old, "red"), " → ", (new, "green"), (context, "dim"))
    screen.line()
    _print_rest(screen, len(code) - len(shown), "inert edit")


def _print_prompts(screen: Screen, report: MutationReport, everything: bool) -> None:
    rules = prompt_rules(report.rows)
    for file in dict.fromkeys(rule.file for rule in rules):
        own = [rule for rule in rules if rule.file == file]
        guarded = sum(rule.status == "guarded" for rule in own)
        noun = "rule" if len(report.rows) == report.available else "tried rule"
        screen.heading("PROMPT", "cyan", file, f"{guarded} of {count(len(own), noun)} guarded")
        if guarded == len(own) and len(rules) > _RULES_SHOWN and not everything:
            continue
        shown = own if everything else own[:_RULES_SHOWN]
        for rule in shown:
            status = (f"{rule.status:<10}", _RULE_STYLES[rule.status])
            cases = f"  ← {clip(', '.join(rule.guarded_by), 60)}" if rule.guarded_by else ""
            text = clip(" ".join(rule.text.split()), 100)
            screen.line((f"{rule.line:>5} ", "dim"), status, text, (cases, "dim"))
        screen.line()
        _print_rest(screen, len(own) - len(shown), "rule")


def _print_rest(screen: Screen, number: int, noun: str) -> None:
    if number:
        screen.line((f"and {count(number, f'more {noun}')}; --all shows every one", "dim"))
        screen.line()


def probe_json(report: ProbeReport) -> dict[str, Any]:
    return {key: getattr(report, key) for key in (*_PROBE_KEYS, *_SHARED_KEYS)}


def mutated_json(mutated: Mutated) -> dict[str, Any]:
    report, folder = mutated.report, mutated.shard_folder
    return {key: getattr(report, key) for key in (*_MUTATION_KEYS, *_SHARED_KEYS)} | {
        "quick": report.quick,
        "score_is_lower_bound": report.score_is_lower_bound,
        "mutants": [_mutant(row) for row in report.rows],
        "rules": prompt_rules(report.rows),
        **({"run": folder} if folder else {}),
    }


def _mutant(row: MutantRow) -> dict[str, Any]:
    mutant, result = row.mutant, row.result
    return {
        "id": mutant.id,
        "file": mutant.file,
        "line": mutant.line,
        "outcome": result.outcome,
        "caught_by": result.caught_by,
        "witnesses": result.witnesses,
        "operator": mutant.operator,
        "original": mutant.original,
        "replacement": mutant.replacement,
        "diff": row.diff,
        "changes": result.changes,
        "message": result.message,
    }


def print_promoted(screen: Screen, promoted: Promoted) -> None:
    warning = "; `evalkit probe` is red until its case gets an assertion that notices"
    screen.line(f"wrote {promoted.file}{'' if promoted.outcome == 'caught' else warning}")
