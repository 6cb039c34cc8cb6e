"""The part of a probe that aims at a command check which can tell a failure from a crash."""

from msgspec.structs import replace

from evalkit.checks.base import custom_checks
from evalkit.checks.command import CommandCheck
from evalkit.proof.commands.judge import Judge
from evalkit.proof.probes.files import Probe
from evalkit.proof.session import ProofSession


class Judges:
    """One for each command that probes run, so that they share its control."""

    def __init__(self, session: ProofSession) -> None:
        self._session = session
        self._checks = {check.name: check for check in custom_checks(session.project)}
        self._known: dict[str, tuple[Judge, str]] = {}

    def is_command(self, name: str) -> bool:
        return isinstance(self._checks.get(name), CommandCheck)

    def of(self, probe: Probe, name: str) -> tuple[Judge, str] | None:
        """The judge, and why its control is red. None for any other kind of check."""
        check = self._checks.get(name)
        if not isinstance(check, CommandCheck) or not (check.knows_failures or probe.run):
            return None
        if probe.run:
            # Another command prints other things, and need not write the report.
            junit = None if probe.output or check.failure else check.junit
            check = replace(check, run=probe.run, output=None, junit=junit)
        if (key := repr(check)) not in self._known:
            judge = Judge(self._session, check)
            self._known[key] = judge, judge.control(self._session.sandbox)
        return self._known[key]
