"""The part of a probe that aims at checks of the gate."""

from evalkit.model.check import CheckResult
from evalkit.model.errors import CannotCheck
from evalkit.model.wording import clip, show
from evalkit.proof.findings import ProbeOutcome
from evalkit.proof.probes.files import GATE_PREFIX, Probe
from evalkit.proof.sandbox.sandbox import Patch
from evalkit.proof.session import ProofSession
from evalkit.repo_checks.pattern import by_line
from evalkit.runner.execute import NotStarted
from evalkit.syntax import patterns

_TAIL = 600


def red_control(session: ProofSession, probe: Probe) -> str:
    for name in probe.checks:
        if name in session.project.config.gate.skip:
            return f"{GATE_PREFIX}{name} is under [gate.skip], so it cannot go red; name another"
        if name not in session.check_controls:
            with session.sandbox.planted(Patch()) as variant:
                session.check_controls[name] = session.check_in_copy(name, variant)
        if (result := session.check_controls[name]).verdict != "pass":
            advice = f"mend that first: `evalkit gate --only {name}`"
            return f"{GATE_PREFIX}{name} is not green without the fault ({_said(result)}); {advice}"
    return ""


def shortfall(session: ProofSession, probe: Probe, patch: Patch) -> tuple[ProbeOutcome, str] | None:
    """None if every check failed, and for the stated reason."""
    for name in probe.checks:
        label = GATE_PREFIX + name
        try:
            result = _confirmed(session, probe, name, patch)
        except NotStarted as refusal:
            return "crashed", f"{label} did not run: {refusal.problems[0].message}"
        if result.verdict == "error":
            return "crashed", f"{label} could not check, which proves nothing: {_said(result)}"
        if result.verdict == "pass":
            root = session.project.root
            if not patch.env and all((root / f).read_bytes() == c for f, c in patch.files.items()):
                return "inert", "the edits change no file"
            return "missed", f"{label} stayed green ({result.summary}); tighten the check"
        if mismatch := _mismatch(session, probe, name, result):
            return "crashed", f"{label} is red for another reason: {mismatch}"
    return None


def _mismatch(session: ProofSession, probe: Probe, name: str, result: CheckResult) -> str:
    """`output` is for the probe's commands; if it has none, for the findings of its checks."""
    tables = session.project.config.gate.check
    commands = {each["name"] for each in tables if each["type"] == "command"} & set(probe.checks)
    if not probe.output or (commands and name not in commands):
        return ""
    # A command's finding quotes the command line, which is not something that it printed.
    told = result.output if commands else "\n".join(each.message for each in result.findings)
    try:
        if patterns.search(by_line(probe.output), told):
            return ""
    except CannotCheck as error:
        return str(error)
    seen = told[-_TAIL:].strip() or "it printed nothing"
    return f"its output does not match {show(probe.output)}\n{seen}"


def _confirmed(session: ProofSession, probe: Probe, name: str, patch: Patch) -> CheckResult:
    """A check that calls the agent may fail by chance, so it must fail most of the time."""
    tries = session.project.config.proof.confirm if name in probe.agent_checks else 1
    with session.sandbox.planted(patch) as variant:
        results = [session.check_in_copy(name, variant) for _ in range(tries)]
    is_red = sum(result.verdict == "fail" for result in results) * 2 > tries
    return next(result for result in results if (result.verdict == "fail") == is_red)


def _said(result: CheckResult) -> str:
    details = [f.message for f in result.findings[:1] if f.message not in result.summary]
    return clip(": ".join([result.summary, *details]), _TAIL)
