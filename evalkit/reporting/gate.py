"""Renders the results of `gate`, `waive` and `ratchet`, on the terminal and as JSON."""

import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from evalkit.commands.gate import Gated, Verified, Waived
from evalkit.core import secrets
from evalkit.core.errors import Problem
from evalkit.core.reasons import as_data
from evalkit.core.results import Waiver
from evalkit.core.wording import count
from evalkit.gate.context import REASON
from evalkit.gate.receipt import CheckOutcome, Receipt
from evalkit.reporting.run import print_splits
from evalkit.reporting.screen import COLOURS, Screen
from evalkit.reporting.summary import exemptions_of
from evalkit.runs.comparison import gap_between

_WIDEST_COLUMN = 50
_FINDINGS_SHOWN = 5
_FINDINGS_SHOWN_ALONE = 200


def print_gate(screen: Screen, gated: Gated) -> None:
    receipt, runs, settings = gated.receipt, gated.runs, gated.project.file.name
    table = "tool.evalkit." if settings == "pyproject.toml" else ""
    most = _FINDINGS_SHOWN if receipt.whole else _FINDINGS_SHOWN_ALONE
    for check in receipt.checks:
        if check.findings and check.verdict != "pass":
            is_base = receipt.base is not None and check.name == "base"
            _print_findings(screen, check, _FINDINGS_SHOWN_ALONE if is_base else most)
            if is_base and check.verdict == "fail":
                screen.line("Mend the change, or ask a reviewer to accept each of these.")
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
    screen.sandbox(receipt.sandbox)
    screen.verdict(receipt.colour, "; ".join(receipt.reasons) or _good_news(receipt))


def _print_findings(screen: Screen, check: CheckOutcome, most: int) -> None:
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
    news += receipt.on_tapes + _on_waivers(receipt)
    return f"{news}: this may be delivered" if receipt.whole else f"{news}; a partial gate"


def _on_waivers(receipt: Receipt) -> str:
    ids = [waiver.id for waiver in receipt.base.waivers] if receipt.base else []
    return f", resting on {count(len(ids), 'waiver')} ({', '.join(ids)})" if ids else ""


def gate_json(gated: Gated) -> dict[str, Any]:
    receipt, runs = gated.receipt, gated.runs
    return {
        **secrets.hide_in(msgspec.to_builtins(receipt)),
        "splits": {name: split for results in runs for name, split in results.splits.items()},
        "gap": gap_between(*runs),
    }


def verified_json(verified: Verified) -> dict[str, Any]:
    reasons = [verified.objection] if verified.objection else []
    why_off = verified.receipt and verified.receipt.sandbox
    found = {"verified": bool(verified.receipt), **as_data(reasons)}
    return found | ({"sandbox": why_off} if why_off else {})


def print_verified(screen: Screen, verified: Verified) -> None:
    receipt, skipped = verified.receipt, verified.skipped
    if receipt is None:
        base = f" --base {shlex.quote(verified.ref)}" if verified.ref else ""
        screen.verdict("red", f"{verified.objection}; run `evalkit gate{base}`")
        return
    news = f"the last gate passed on this content, at {receipt.finished}"
    news += f", with --adapter {receipt.adapter}" if receipt.adapter else ""
    news += receipt.on_tapes + _on_waivers(receipt)
    news += "".join(f"; {name} was skipped: {why}" for name, why in skipped.items())
    print_waivers(screen, receipt.base.waivers if receipt.base else ())
    screen.sandbox(receipt.sandbox)
    screen.verdict("green", news)


def print_waivers(screen: Screen, waivers: Sequence[Waiver]) -> None:
    for waiver in waivers:
        screen.field("waived", waiver.says, "yellow", 0)
        screen.field("", f"because: {waiver.reason}", "", 0)


def print_waived(screen: Screen, waived: Waived) -> None:
    file, added = waived.file, waived.waived
    print_waivers(screen, added)
    news = f"{count(len(added), 'waiver')} written to {file}; commit it"
    screen.verdict("green", news if added else "nothing is left to waive")
