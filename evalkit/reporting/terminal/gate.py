"""The gate's one screen."""

import shlex
from collections.abc import Sequence

from evalkit.gate.context import REASON
from evalkit.gate.receipt import Outcome, Receipt
from evalkit.model.errors import Problem
from evalkit.model.results import Results
from evalkit.model.wording import count
from evalkit.reporting.summary import exemptions_of, print_splits
from evalkit.reporting.terminal.notices import print_waivers
from evalkit.reporting.terminal.screen import COLOURS, Screen

_WIDEST_COLUMN = 50
_FINDINGS_SHOWN = 5
_FINDINGS_SHOWN_ALONE = 200


def print_gate(screen: Screen, receipt: Receipt, runs: Sequence[Results], settings: str) -> None:
    """`settings` names the project's settings file."""
    table = "tool.evalkit." if settings == "pyproject.toml" else ""
    most = _FINDINGS_SHOWN if receipt.whole else _FINDINGS_SHOWN_ALONE
    for check in receipt.checks:
        if check.findings and check.verdict != "pass":
            is_base = receipt.base is not None and check.name == "base"
            _print_findings(screen, check, _FINDINGS_SHOWN_ALONE if is_base else most)
            if receipt.base and is_base and check.verdict == "fail":
                command = (
                    f"evalkit waive --base {shlex.quote(receipt.base.ref)} --reason TEXT [ID ...]"
                )
                screen.line("Undo each of these, or answer for it with ", (command, "cyan"))
                screen.line()
    if idle := [check.name for check in receipt.checks if check.idle]:
        screen.line("Some checks have nothing to work on. Set them up, as their lines below say.")
        screen.line(f"For those that do not apply here, put the reason in {settings}:")
        screen.line()
        for row in (f"[{table}gate.skip]", *(f'{name} = "{REASON}"' for name in idle)):
            screen.line("  ", (row, "cyan"))
        screen.line()
    if runs:
        print_splits(screen, *runs)
        screen.line()
    exemptions = exemptions_of(receipt)
    screen.field("exempt", ", ".join(exemptions) or "nothing", "yellow" if exemptions else "dim", 0)
    print_waivers(screen, receipt.base.waivers if receipt.base else ())
    screen.line()
    width = max(len(check.name) for check in receipt.checks)
    lengths = (len(check.summary) for check in receipt.checks)
    column = max((length for length in lengths if length <= _WIDEST_COLUMN), default=0)
    for check in receipt.checks:
        verdict = (f"{check.verdict.upper():<6}", f"bold {COLOURS[check.verdict]}")
        more = (f"  → {check.command}" if check.command and not check.idle else "", "dim")
        screen.line(verdict, f"{check.name:<{width}}  ", check.summary.ljust(column), more)
    screen.line()
    if receipt.on_tapes and receipt.reasons:
        screen.field("tape", f"the gate ran{receipt.on_tapes}", "yellow", 0)
    screen.verdict(receipt.colour, "; ".join(receipt.reasons) or _good_news(receipt))


def _print_findings(screen: Screen, check: Outcome, most: int) -> None:
    screen.heading(check.verdict.upper(), COLOURS[check.verdict], check.name, "")
    for finding in check.findings[:most]:
        first, *rest = str(Problem(finding.file, finding.line, finding.message)).split("\n")
        screen.line("  ", first)
        for row in rest:
            screen.line("    ", (row, "dim"))
    if hidden := len(check.findings[most:]):
        screen.line((f"  and {hidden:,} more; --json lists them all", "dim"))
    screen.line()


def _good_news(receipt: Receipt) -> str:
    skipped = sum(check.verdict == "skip" for check in receipt.checks)
    news = f"{count(len(receipt.checks) - skipped, 'check')} passed"
    if skipped:
        news += f", {skipped} skipped on the record"
    if receipt.adapter:
        news += f", with --adapter {receipt.adapter}"
    news += receipt.on_tapes
    return f"{news}: this may be delivered" if receipt.whole else f"{news}; a partial gate"
