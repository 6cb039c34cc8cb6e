"""What `evalkit probe` found, on the terminal."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from evalkit.model.secrets import hide
from evalkit.model.wording import clip, count, listed
from evalkit.proof.findings import Change, Hollow, LeftOut, ProbeResult, Proof, Unproven, Witness
from evalkit.proof.probes.report import ProbeReport
from evalkit.proof.sandbox.reusing import Estimate
from evalkit.reporting.snippets import destination, snippet
from evalkit.reporting.terminal.screen import Screen

_SHOWN = 40
_LEFT_OUT_SHOWN = 5
_WIDTH = 88
_LEVEL_STYLES = {"witnessed": "green", "tampered": "yellow", "unproven": "red"}


def print_probe_report(screen: Screen, report: ProbeReport) -> None:
    findings: list[tuple[str, str, Hollow | Unproven]]
    hollow = [each for each in report.hollow if not each.adopted]
    unproven = [each for each in report.unproven if not each.adopted]
    findings = [("HOLLOW", each.case, each) for each in hollow[:_SHOWN]]
    findings += [("UNPROVEN", each.assertion, each) for each in unproven[:_SHOWN]]
    for message, alike in groupby(findings, lambda each: each[2].message):
        for label, name, finding in alike:
            screen.heading(label, "red", name, f"{finding.file}:{finding.line}")
        for row in _wrapped(message).split("\n"):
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
        screen.field("blind", _wrapped(f"no assertion notices a change in: {fields}"), "yellow", 0)
    if "probes" in report.parts:
        outcomes = Counter(probe.outcome for probe in report.probes)
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
        screen.field(
            "probes", tally or "none ran; a probe shows that a real fault is caught", "", 0
        )
    print_cost_to_settle(screen, report.to_settle)
    print_control(screen, report.left_out, report.noisy)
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


def _describe_levels(proofs: Sequence[Proof]) -> str:
    levels = Counter[str](proof.proof for proof in proofs)
    return ", ".join(f"{levels[level]:,} {level}" for level in _LEVEL_STYLES if levels[level])


def _wrapped(text: str) -> str:
    """Secrets go first, since one that is split over two lines would no longer be recognised."""
    return "\n".join(
        textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for line in hide(text).split("\n")
    )


def _print_cases(screen: Screen, label: str, why: str, entries: Sequence[LeftOut]) -> None:
    if entries:
        screen.field(label, _wrapped(f"{why}: {listed(e.case for e in entries)}"), "yellow", 0)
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
    screen.field("result", _wrapped(probe.message))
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
    """For each invariant, the fault that turns it red, or the news that none does."""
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
