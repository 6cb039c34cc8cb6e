"""What `evalkit mutate` found, on the terminal."""

from collections.abc import Sequence

from evalkit.model.wording import clip, count, listed
from evalkit.proof.mutation import MutationReport, Row
from evalkit.proof.probes import INERT_CAUSES
from evalkit.proof.prompt_map import prompt_rules
from evalkit.reporting.proof_terminal import print_changes, print_control
from evalkit.reporting.screen import Screen

_SURVIVORS_SHOWN = 20
_INERT_SHOWN = 15
_RULES_SHOWN = 60
_DIFF_LINES = 8
_RULE_STYLES = {"guarded": "green", "unguarded": "red", "unknown": "yellow"}


def print_mutation_report(screen: Screen, report: MutationReport, *, everything: bool) -> None:
    survivors = [row for row in report.rows if row.result.outcome == "survived"]
    shown = survivors if everything else _one_per_line(survivors)[:_SURVIVORS_SHOWN]
    for row in shown:
        _print_survivor(screen, row)
    _print_rest(screen, len(survivors) - len(shown), "survivor")
    _print_inert(screen, [row for row in report.rows if row.result.outcome == "inert"], everything)
    _print_prompts(screen, report, everything)

    if report.rows:
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in report.counts.items())
        screen.field("mutants", tally, "bold", 0)
    if report.chosen < report.available:
        screen.field("", f"a sample of {report.chosen:,} from {report.available:,}", "dim", 0)
    if report.resumed:
        screen.field("", f"{report.resumed:,} of them from a run that was stopped", "dim", 0)
    if report.rows and report.invariants:
        idle = [proof.id for proof in report.invariants if proof.proof != "witnessed"]
        witnessed = f"{len(report.invariants) - len(idle)} of {len(report.invariants)} witnessed"
        screen.field("invariant", witnessed + (f"; not {listed(idle)}" if idle else ""), "", 0)
    print_control(screen, report.left_out, report.noisy)
    if report.score == 0 and not report.counts["survived"]:
        screen.field("hint", f"no mutant changed anything: {INERT_CAUSES}", "yellow", 0)
    if report.rows and report.score is None:
        screen.field("error", report.rows[0].result.message, "yellow", 0)
    score = f"score {report.score or 0:.3f}: caught ÷ (caught + survived + inert)"
    screen.verdict(report.colour, "; ".join(report.reasons) or score)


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
            clip(" ".join(text.split()), 50) for text in (mutant.original, mutant.replacement)
        )
        place = f"{mutant.file}:{mutant.line}"
        screen.line(
            f"  {place}  ", (old or "(nothing)", "red"), " → ", (new or "(nothing)", "green")
        )
    screen.line()
    _print_rest(screen, len(code) - len(shown), "inert edit")


def _print_prompts(screen: Screen, report: MutationReport, everything: bool) -> None:
    rules = prompt_rules(report.rows)
    for file in dict.fromkeys(rule.file for rule in rules):
        own = [rule for rule in rules if rule.file == file]
        guarded = sum(rule.status == "guarded" for rule in own)
        screen.heading("PROMPT", "cyan", file, f"{guarded} of {count(len(own), 'rule')} guarded")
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
