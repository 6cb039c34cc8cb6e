"""The whole of `evalkit probe`: decoys, tampering and probes, and their joint verdict."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import settings_of
from evalkit.model.errors import OutOfCalls
from evalkit.model.results import Colour
from evalkit.model.run import Fingerprints
from evalkit.model.wording import count
from evalkit.proof.debts import HOLLOW, UNPROVEN, hollow_debts, unproven_debts
from evalkit.proof.decoys import judged_cases, try_decoys
from evalkit.proof.findings import BlindSpot, Hollow, LeftOut, ProbeResult, Proof, Unproven
from evalkit.proof.lab import Lab
from evalkit.proof.ledger import Ledger
from evalkit.proof.probe_files import CHECKS_THAT_CONVERSE, Probe
from evalkit.proof.probes import run_probe
from evalkit.proof.tampering import tamper
from evalkit.rules.ratchet import Ratchet
from evalkit.runner.execute import grader_for
from evalkit.runner.planning import fingerprints

PARTS = ("decoys", "tamper", "probes")
REPORT_FILE = "probe.json"
NO_CONTROL = "no dev case passes on an unchanged copy, so nothing can be proved; see `evalkit run`"


class ProbeReport(Struct, kw_only=True):
    """`judged` counts the cases that decoys passed or failed, and so not the `undecided`."""

    colour: Colour = "inconclusive"
    reasons: list[str] = []
    doubts: list[str] = []
    parts: list[str]
    fingerprints: Fingerprints
    judged: int = 0
    allowed: dict[str, str] = {}
    hollow: list[Hollow] = []
    undecided: list[LeftOut] = []
    tampered: dict[str, str] = {}
    unproven: list[Unproven] = []
    blind_spots: list[BlindSpot] = []
    probes: list[ProbeResult] = []
    left_out: list[LeftOut] = []
    noisy: bool = False
    invariants: list[Proof] = []
    assertions: list[Proof] = []


def probe_suite(
    lab: Lab, probes: Sequence[Probe], parts: Collection[str], ratchet: Ratchet
) -> ProbeReport:
    converses = any(p.claims or set(p.checks) & set(CHECKS_THAT_CONVERSE) for p in probes)
    if converses and "probes" in parts:
        lab.refuse_real_effects("probes")
    if not lab.suite.cases and "probes" in parts:
        parts = ["probes"]
    report = ProbeReport(
        parts=[part for part in PARTS if part in parts],
        fingerprints=fingerprints(lab.project, lab.suite, "dev", lab.job.adapter),
    )
    doubts = report.doubts
    try:
        _run_parts(lab, probes, report, doubts)
    except OutOfCalls:
        doubts.append("stopped by --max-calls before all was checked")

    ledger = Ledger(report.tampered, report.probes)
    report.unproven = [u for u in report.unproven if not ledger.is_witnessed(u.assertion)]
    old = ratchet.excuses(HOLLOW, hollow_debts(lab.suite, report.hollow))
    report.hollow = [replace(h, adopted=x) for h, x in zip(report.hollow, old, strict=True)]
    old = ratchet.excuses(UNPROVEN, unproven_debts(lab.suite, report.unproven))
    report.unproven = [replace(u, adopted=x) for u, x in zip(report.unproven, old, strict=True)]
    report.invariants = ledger.of_invariants(lab.suite.invariants)
    report.assertions = ledger.of_assertions(lab.cases, lab.suite.invariants)
    # With no control at all, a probe of cases was not put to the test.
    excused = ("caught", "control_red") if NO_CONTROL in doubts else ("caught",)
    uncaught = [probe for probe in report.probes if probe.outcome not in excused]
    red = [
        f"{count(len(found), noun)} {verdict}"
        for found, noun, verdict in (
            ([each for each in report.hollow if not each.adopted], "case", "hollow"),
            ([each for each in report.unproven if not each.adopted], "assertion", "unproven"),
            (uncaught, "probe", "not caught"),
        )
        if found
    ]
    report.colour = "red" if red else "inconclusive" if doubts else "green"
    report.reasons = red + doubts
    return report


def _run_parts(lab: Lab, probes: Sequence[Probe], report: ProbeReport, doubts: list[str]) -> None:
    if "decoys" in report.parts:
        report.allowed = {case.id: case.allow_decoys for case in lab.cases if case.allow_decoys}
        report.hollow, report.undecided = try_decoys(lab)
        report.judged = len(judged_cases(lab.cases)) - len(report.undecided)
    if report.parts == ["decoys"]:
        if report.undecided and not report.judged:
            doubts.append("decoys judge no case, because the Python assertions crash")
        elif not report.judged:
            doubts.append("decoys judge no case: each is skipped, excused or invariants_only")
        return
    if report.parts == ["probes"] and not probes:
        doubts.append(f"there are no probes; write one in {lab.project.config.probes}/")
        return

    if "tamper" in report.parts or any(probe.claims for probe in probes):
        control = lab.control
        report.left_out, report.noisy = control.left_out, control.is_noisy
        if not control.cases:
            doubts.append(NO_CONTROL)
    if "tamper" in report.parts and control.cases:
        samples = [(case, control.trials[case.id].exchanges) for case in control.cases]
        steps = len(samples) + len(lab.suite.invariants)
        with grader_for(lab.job, lab.budget) as grader, lab.watch("tampering", steps) as progress:
            found = tamper(
                lab.project,
                grader,
                samples,
                control.noise.covers_field,
                progress.advance,
                lab.cases,
                settings_of(lab.job.adapter).folders,
            )
        report.tampered, report.unproven = found.broken, found.unproven
        report.blind_spots = found.blind_spots
    if "probes" in report.parts:
        with lab.watch("probes", len(probes)) as progress:
            for probe in probes:
                report.probes.append(run_probe(lab, probe))
                progress.advance(bad=report.probes[-1].outcome != "caught")
