"""Runs the probes: side by side where they aim only at checks that do not call the agent."""

from collections.abc import Generator, Sequence
from contextlib import closing

from evalkit.proof.commands.copies import Copies
from evalkit.proof.findings import ProbeResult
from evalkit.proof.probes.files import Probe
from evalkit.proof.probes.on_checks import CheckTrials
from evalkit.proof.probes.outcomes import run_probe
from evalkit.proof.sandbox.sandbox import Sandbox
from evalkit.proof.session import ProofSession


def run_probes(session: ProofSession, probes: Sequence[Probe]) -> Generator[ProbeResult]:
    """Results come as they finish."""
    checks = CheckTrials(session)
    # The controls are run here, once, before any thread asks for them.
    apart = [p for p in probes if not (p.claims or p.agent_checks or checks.red_control(p))]
    if len(apart) < 2 or not any(map(checks.runs_a_command, apart)):
        apart = []

    def run(sandbox: Sandbox, probe: Probe) -> ProbeResult:
        return run_probe(session, probe, checks, sandbox)

    if apart:
        with closing(Copies(session, len(apart))) as copies:
            copies.narrow_unless(lambda copy: checks.are_green(copy, apart))
            yield from copies.map(run, apart)
    done = {probe.id for probe in apart}
    yield from (run(session.sandbox, probe) for probe in probes if probe.id not in done)
