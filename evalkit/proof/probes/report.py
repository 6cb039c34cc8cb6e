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
from evalkit.proof.findings import BlindSpot, Hollow, LeftOut, ProbeResult, Proof, Unproven
from evalkit.proof.ledger import Ledger
from evalkit.proof.probes.decoys import judged_cases, try_decoys
from evalkit.proof.probes.files import CHECKS_THAT_CONVERSE, Probe
from evalkit.proof.probes.outcomes import run_probe
from evalkit.proof.session import ProofSession
from evalkit.proof.tampering import tamper
from evalkit.repo_checks.ratchet import Ratchet
from evalkit.runner.execute import grader_for
from evalkit.store.planning import fingerprints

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
    session: ProofSession, probes: Sequence[Probe], parts: Collection[str], ratchet: Ratchet
) -> ProbeReport:
    converses = any(p.claims or set(p.checks) & set(CHECKS_THAT_CONVERSE) for p in probes)
    if converses and "probes" in parts:
        session.refuse_real_effects("probes")
    if not session.suite.cases and "probes" in parts:
        parts = ["probes"]
    report = ProbeReport(
        parts=[part for part in PARTS if part in parts],
        fingerprints=fingerprints(session.project, session.suite, "dev", session.job.adapter),
    )
    doubts = report.doubts
    try:
        _run_parts(session, probes, report, doubts)
    except OutOfCalls:
        doubts.append("stopped by --max-calls before all was checked")

    ledger = Ledger(report.tampered, report.probes)
    report.unproven = [u for u in report.unproven if not ledger.is_witnessed(u.assertion)]
    old = ratchet.excuses(HOLLOW, hollow_debts(session.suite, report.hollow))
    report.hollow = [replace(h, adopted=x) for h, x in zip(report.hollow, old, strict=True)]
    old = ratchet.excuses(UNPROVEN, unproven_debts(session.suite, report.unproven))
    report.unproven = [replace(u, adopted=x) for u, x in zip(report.unproven, old, strict=True)]
    report.invariants = ledger.of_invariants(session.suite.invariants)
    report.assertions = ledger.of_assertions(session.cases, session.suite.invariants)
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


def _run_parts(
    session: ProofSession, probes: Sequence[Probe], report: ProbeReport, doubts: list[str]
) -> None:
    if "decoys" in report.parts:
        report.allowed = {case.id: case.allow_decoys for case in session.cases if case.allow_decoys}
        report.hollow, report.undecided = try_decoys(session)
        report.judged = len(judged_cases(session.cases)) - len(report.undecided)
    if report.parts == ["decoys"]:
        if report.undecided and not report.judged:
            doubts.append("decoys judge no case, because the Python assertions crash")
        elif not report.judged:
            doubts.append("decoys judge no case: each is skipped, excused or invariants_only")
        return
    if report.parts == ["probes"] and not probes:
        doubts.append(f"there are no probes; write one in {session.project.config.probes}/")
        return

    if "tamper" in report.parts or any(probe.claims for probe in probes):
        control = session.control
        report.left_out, report.noisy = control.left_out, control.is_noisy
        if not control.cases:
            doubts.append(NO_CONTROL)
    if "tamper" in report.parts and control.cases:
        samples = [(case, control.trials[case.id].exchanges) for case in control.cases]
        steps = len(samples) + len(session.suite.invariants)
        with (
            grader_for(session.job, session.budget) as grader,
            session.watch("tampering", steps) as progress,
        ):
            found = tamper(
                session.project,
                grader,
                samples,
                control.noise.covers_field,
                progress.advance,
                session.cases,
                settings_of(session.job.adapter).folders,
            )
        report.tampered, report.unproven = found.broken, found.unproven
        report.blind_spots = found.blind_spots
    if "probes" in report.parts:
        with session.watch("probes", len(probes)) as progress:
            for probe in probes:
                report.probes.append(run_probe(session, probe))
                progress.advance(bad=report.probes[-1].outcome != "caught")
