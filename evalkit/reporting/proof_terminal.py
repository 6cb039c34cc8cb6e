"""What `evalkit probe` found, on the terminal."""

from collections import Counter
from collections.abc import Sequence

from evalkit.model.wording import count, listed
from evalkit.proof.findings import Change, Hollow, LeftOut, ProbeResult, Proof, Unproven
from evalkit.proof.probing import ProbeReport
from evalkit.reporting.screen import Screen
from evalkit.reporting.snippets import yaml_line

_SHOWN = 40
_LEFT_OUT_SHOWN = 5


def print_probe_report(screen: Screen, report: ProbeReport) -> None:
    findings: list[tuple[str, str, Hollow | Unproven]]
    findings = [("HOLLOW", each.case, each) for each in report.hollow[:_SHOWN]]
    findings += [("UNPROVEN", each.assertion, each) for each in report.unproven[:_SHOWN]]
    for label, name, finding in findings:
        screen.heading(label, "red", name, f"{finding.file}:{finding.line}")
        screen.line("  ", finding.message)
    if hidden := len(report.hollow) + len(report.unproven) - len(findings):
        screen.line((f"and {hidden:,} more; --json lists them all", "dim"))
    if findings:
        screen.line()
    for probe in report.probes:
        if probe.outcome != "caught":
            _print_probe(screen, probe)
    _print_witnesses(screen, report)

    if "decoys" in report.parts:
        screen.field(
            "decoys", f"{len(report.hollow):,} of {count(report.judged, 'case')} hollow", "", 0
        )
        for case, reason in report.allowed.items():
            screen.field("", f"{case} is excused: {reason}", "dim", 0)
    if report.tampered or report.unproven:
        unproven = f", {len(report.unproven):,} unproven" if report.unproven else ""
        screen.field(
            "tampering", f"{count(len(report.tampered), 'assertion')} can fail{unproven}", "", 0
        )
    if report.blind_spots:
        fields = listed(spot.field for spot in report.blind_spots)
        screen.field("blind", f"no assertion notices a change in: {fields}", "yellow", 0)
    if "probes" in report.parts:
        outcomes = Counter(probe.outcome for probe in report.probes)
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
        screen.field("probes", tally or "none ran", "", 0)
    print_control(screen, report.left_out, report.noisy)
    screen.verdict(report.colour, "; ".join(report.reasons) or "all that was checked can fail")


def print_control(screen: Screen, left_out: Sequence[LeftOut], noisy: bool) -> None:
    if noisy:
        screen.field(
            "noise", "control runs differ, so a failure counts only if it recurs", "dim", 0
        )
    if left_out:
        names = listed(entry.case for entry in left_out)
        screen.field("left out", f"not green on an unchanged copy: {names}", "yellow", 0)
    for entry in left_out[:_LEFT_OUT_SHOWN]:
        screen.field("", f"{entry.file}:{entry.line}: {entry.message}", "dim", 0)


def print_changes(screen: Screen, changes: Sequence[Change]) -> None:
    for change in changes:
        screen.field("changed", f"{change.field} in {change.case}, turn {change.turn}")
        screen.field("was", change.control, "green", 4)
        screen.field("now", change.seen, "red", 4)
        if change.suggestion:
            screen.field("add", yaml_line(change.suggestion), "cyan", 4)


def describe_levels(proofs: Sequence[Proof]) -> str:
    levels = Counter(proof.proof for proof in proofs)
    return ", ".join(
        f"{number:,} {level}" for level, number in sorted(levels.items(), reverse=True)
    )


def _print_probe(screen: Screen, probe: ProbeResult) -> None:
    screen.heading(probe.outcome.upper(), "red", probe.id, f"{probe.file}:{probe.line}")
    if probe.says:
        screen.field("fault", probe.says)
    screen.field("result", probe.message)
    print_changes(screen, probe.changes)
    screen.line()


def _print_witnesses(screen: Screen, report: ProbeReport) -> None:
    """For each invariant, the fault that turns it red, or the news that none does."""
    if not report.invariants or report.parts == ["decoys"]:
        return
    width = min(40, max(len(proof.id) for proof in report.invariants))
    styles = {"witnessed": "green", "tampered": "yellow", "unproven": "red"}
    aims = {f"probe:{probe.id}": probe.breaks for probe in report.probes}
    for proof in report.invariants:
        aimed = [fault for fault in proof.by if proof.id in aims.get(fault, ())]
        note = ", ".join((aimed or proof.by)[:2]) or "no probe makes the agent break it"
        screen.line(
            (f"{proof.proof:<10}", styles[proof.proof]), f"{proof.id:<{width}}  ", (note, "dim")
        )
    screen.line()
    screen.field("invariant", describe_levels(report.invariants), "", 0)
