"""The work of `evalkit probe`: runs decoys, tampering and probes, and gives their joint verdict."""

from bisect import insort
from collections.abc import Collection, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from evalkit.checks.ratchet import Ratchet
from evalkit.core.errors import OutOfCalls
from evalkit.core.reasons import Concluded, Reason
from evalkit.core.results import Fingerprints
from evalkit.proof.control import Estimate
from evalkit.proof.findings import (
    HOLLOW,
    UNPROVEN,
    BlindSpot,
    Hollow,
    Ledger,
    LeftOut,
    ProbeResult,
    Proof,
    Unproven,
    hollow_debts,
    unproven_debts,
)
from evalkit.proof.probes.decoys import judged_cases, try_decoys
from evalkit.proof.probes.files import Probe
from evalkit.proof.probes.outcomes import run_probes
from evalkit.proof.session import ProofSession
from evalkit.proof.tampering.report import tamper
from evalkit.runner.execute import grader_for
from evalkit.runs.plans import fingerprints, sandbox_note

PARTS = ("decoys", "tamper", "probes")
REPORT_FILE = "probe.json"


class ProbeReport(Concluded, Struct, kw_only=True):
    """The result of `evalkit probe`.

    `judged` counts the cases that decoys passed or failed, and so not the `undecided`.
    """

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
    to_settle: Estimate | None = None


def probe_suite(
    session: ProofSession, probes: Sequence[Probe], parts: Collection[str], ratchet: Ratchet
) -> ProbeReport:
    converses = any(p.claims or p.agent_checks for p in probes)
    if converses and "probes" in parts:
        session.refuse_real_effects("probes")
    if not session.suite.cases and "probes" in parts:
        parts = ["probes"]
    report = ProbeReport(
        parts=[part for part in PARTS if part in parts],
        fingerprints=fingerprints(session.project, session.suite, "dev", session.job.adapter),
        sandbox=sandbox_note(session.project, session.job),
    )
    doubts: list[Reason] = []
    try:
        _run_parts(session, probes, report, doubts)
    except OutOfCalls as stop:
        doubts.append(Reason.of("probing_stopped", cause=str(stop)))

    ledger = Ledger(report.tampered, report.probes)
    report.unproven = [u for u in report.unproven if not ledger.is_witnessed(u.assertion)]
    old = ratchet.excuses(HOLLOW, hollow_debts(session.suite, report.hollow))
    report.hollow = [replace(h, adopted=x) for h, x in zip(report.hollow, old, strict=True)]
    old = ratchet.excuses(UNPROVEN, unproven_debts(session.suite, report.unproven))
    report.unproven = [replace(u, adopted=x) for u, x in zip(report.unproven, old, strict=True)]
    report.invariants = ledger.of_invariants(session.suite.invariants)
    report.assertions = ledger.of_assertions(session.cases, session.suite.invariants)
    # With no control at all, a probe of cases was not put to the test.
    has_control = all(doubt.code != "no_control" for doubt in doubts)
    excused = {"caught", "undecided", "diverged"} | (set() if has_control else {"control_red"})
    red = {
        "hollow": sum(not each.adopted for each in report.hollow),
        "unproven": sum(not each.adopted for each in report.unproven),
        "not_caught": sum(probe.outcome not in excused for probe in report.probes),
    }
    if undecided := sum(probe.outcome == "undecided" for probe in report.probes):
        doubts.append(Reason.of("probes_undecided", n=undecided))
    if diverged := sum(probe.outcome == "diverged" for probe in report.probes):
        doubts.append(Reason.of("probes_diverged", n=diverged))
        report.to_settle = session.cost_to_settle(diverged)
    report.doubts = [*map(str, doubts)]
    report.conclude([*(Reason.of(code, n=n) for code, n in red.items() if n), *doubts])
    return report


def _run_parts(
    session: ProofSession, probes: Sequence[Probe], report: ProbeReport, doubts: list[Reason]
) -> None:
    if "decoys" in report.parts:
        report.allowed = {case.id: case.allow_decoys for case in session.cases if case.allow_decoys}
        report.hollow, report.undecided = try_decoys(session)
        report.judged = len(judged_cases(session.cases)) - len(report.undecided)
    if report.parts == ["decoys"]:
        if not report.judged:
            doubts.append(Reason.of("decoys_crash" if report.undecided else "decoys_idle"))
        return
    if report.parts == ["probes"] and not probes:
        doubts.append(Reason.of("no_probes", folder=session.project.config.probes))
        return

    if "tamper" in report.parts or any(probe.claims for probe in probes):
        control = session.control
        report.left_out, report.noisy = control.left_out, control.is_noisy
        if not control.cases:
            doubts.append(Reason.of("no_control"))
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
                session.job.adapter.settings.folders,
            )
        report.tampered, report.unproven = found.broken, found.unproven
        report.blind_spots = found.blind_spots
    if "probes" in report.parts:
        watch = session.watch_faults if any(probe.claims for probe in probes) else session.watch
        places = {probe.id: place for place, probe in enumerate(probes)}
        with watch("probes", len(probes)) as progress, closing(run_probes(session, probes)) as done:
            for result in done:
                insort(report.probes, result, key=lambda each: places[each.id])
                progress.advance(bad=result.outcome != "caught")
