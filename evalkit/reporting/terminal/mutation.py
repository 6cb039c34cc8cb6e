"""What `evalkit mutate` found, on the terminal."""

import re
from collections import Counter
from collections.abc import Sequence

from evalkit.model.wording import clip, count, listed
from evalkit.proof.mutation.report import MutationReport, Row, prompt_rules
from evalkit.proof.probes.outcomes import INERT_CAUSES
from evalkit.reporting.terminal.probe import (
    print_changes,
    print_control,
    print_cost_to_settle,
    print_witness,
)
from evalkit.reporting.terminal.screen import Screen

_SURVIVORS_SHOWN = 20
_INERT_SHOWN = 15
_RULES_SHOWN = 60
_NAMES_SHOWN = 5
_DIFF_LINES = 8
_RULE_STYLES = {"guarded": "green", "unguarded": "red", "unknown": "yellow"}


def print_mutation_report(screen: Screen, report: MutationReport, *, everything: bool) -> None:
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
    screen.verdict(report.colour, "; ".join(report.reasons) or _score(report))


def _print_counts(screen: Screen, rows: Sequence[Row], everything: bool) -> None:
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


def _print_crashes(screen: Screen, rows: Sequence[Row]) -> None:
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


def _one_per_remedy(rows: Sequence[Row]) -> list[Row]:
    """Survivors on one line that call for the same assertion are one piece of news."""
    firsts: dict[object, Row] = {}
    for row in rows:
        remedies = [(c.case, c.turn, c.suggestion) for c in row.result.changes[:1] if c.suggestion]
        key = (row.mutant.file, row.mutant.line, repr(remedies)) if remedies else row.mutant.id
        firsts.setdefault(key, row)
    return list(firsts.values())


def _one_per_line(rows: Sequence[Row]) -> list[Row]:
    """One assertion tends to catch all survivors on a line, so show each line before any twice."""
    firsts: dict[tuple[str, int], Row] = {}
    for row in rows:
        firsts.setdefault((row.mutant.file, row.mutant.line), row)
    return list(rows) if len(rows) <= _SURVIVORS_SHOWN else list(firsts.values())


def _print_survivor(screen: Screen, row: Row) -> None:
    screen.heading("SURVIVED", "red", row.mutant.id, f"{row.mutant.file}:{row.mutant.line}")
    for line in row.diff.split("\n")[:_DIFF_LINES]:
        screen.line("  ", (line, "red" if line.startswith("-") else "green"))
    print_changes(screen, row.result.changes[:1])
    screen.line()


def _print_unread(screen: Screen, rows: Sequence[Row]) -> None:
    for file, number in Counter(row.mutant.file for row in rows).items():
        screen.heading("INERT", "yellow", file, count(number, "edit"))
    if rows:
        screen.line(f"  {rows[0].result.message}")
        screen.line()


def _print_inert(screen: Screen, rows: Sequence[Row], everything: bool) -> None:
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
