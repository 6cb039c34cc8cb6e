"""The part of a probe that aims at checks of the gate."""

from collections.abc import Mapping, Sequence
from functools import partial

from evalkit.checks.pattern import by_line
from evalkit.core.confirmation import FailureCounts, ShowsSymptom, Suspect
from evalkit.core.errors import CannotCheck
from evalkit.core.results import CheckResult
from evalkit.core.wording import clip, show
from evalkit.proof.commands.judge import UNREAD, Judge
from evalkit.proof.findings import GATE_PREFIX, ProbeOutcome, Witness
from evalkit.proof.probes.files import Probe
from evalkit.proof.probes.on_tests import Judges
from evalkit.proof.sandbox.control import control_runs
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import NotStarted
from evalkit.syntax import patterns

_TAIL = 600
UNDECIDED_ADVICE = "make it steadier without the fault, or set thorough = true under [proof]"


Shortfall = tuple[ProbeOutcome, str]


class CheckTrials:
    """`sandbox` is always the copy that the calling thread may use."""

    def __init__(self, session: ProofSession) -> None:
        self._session, self._judges = session, Judges(session)

    def runs_a_command(self, probe: Probe) -> bool:
        return any(map(self._judges.is_command, probe.checks))

    def red_control(self, probe: Probe) -> str:
        return next(filter(None, (self._red_control(probe, name) for name in probe.checks)), "")

    def _red_control(self, probe: Probe, name: str) -> str:
        session, label = self._session, GATE_PREFIX + name
        if name in session.project.config.gate.skip:
            return f"{label} is under [gate.skip], so it cannot go red; name another"
        if judged := self._judges.of(probe, name):
            return judged[1]
        if name not in session.check_controls:
            runs = control_runs(session.sandbox) if _may_vary(session, probe, name) else 1
            session.check_controls[name] = _runs(session, session.sandbox, name, Patch(), runs)
        results = session.check_controls[name]
        red = [result for result in results if result.verdict != "pass"]
        if len(red) * 2 <= len(results):
            return ""
        advice = f"mend that first: `evalkit gate --only {name}`"
        return f"{label} is not green without the fault ({_said(red[0])}); {advice}"

    def are_green(self, sandbox: Sandbox, probes: Sequence[Probe]) -> bool:
        """Whether the commands of these probes pass without a fault."""
        aims = [(self._judges.of(p, name), name) for p in probes for name in p.checks]
        judges = dict.fromkeys(judged[0] for judged, _ in aims if judged)
        others = dict.fromkeys(n for judged, n in aims if not judged and self._judges.is_command(n))
        return all(judge.is_green(sandbox) for judge in judges) and all(
            _runs(self._session, sandbox, name, Patch(), 1)[0].verdict == "pass" for name in others
        )

    def shortfall(
        self, sandbox: Sandbox, probe: Probe, patch: Patch, witnesses: list[Witness]
    ) -> Shortfall | None:
        """None if every check failed, and for the stated reason. It adds to `witnesses`."""
        for name in probe.checks:
            if judged := self._judges.of(probe, name):
                short = _of_tests(judged[0], sandbox, probe, patch, witnesses)
            else:
                short = self._of_check(name, sandbox, probe, patch, witnesses)
            if short and short[0] == "missed" and _changes_nothing(sandbox, patch):
                return "inert", "the edits change no file"
            if short:
                return short
        return None

    def _of_check(
        self, name: str, sandbox: Sandbox, probe: Probe, patch: Patch, witnesses: list[Witness]
    ) -> Shortfall | None:
        label = GATE_PREFIX + name
        try:
            result, suspect = _confirmed(self._session, sandbox, probe, name, patch)
        except NotStarted as refusal:
            return "crashed", f"{label} did not run: {refusal.problems[0].message}"
        if result.verdict == "error":
            return "crashed", f"{label} could not check, which proves nothing: {_said(result)}"
        if suspect.answer == "undecided":
            return "undecided", f"{label} {suspect.counts}; {UNDECIDED_ADVICE}"
        if result.verdict == "pass":
            return "missed", f"{label} stayed green ({result.summary}); tighten the check"
        if mismatch := _mismatch(self._session, probe, name, result):
            return "crashed", f"{label} is red for another reason: {mismatch}"
        witnesses.append(Witness(label, "", suspect.counts))
        return None


def _of_tests(
    judge: Judge, sandbox: Sandbox, probe: Probe, patch: Patch, witnesses: list[Witness]
) -> Shortfall | None:
    ruling = judge.rule_on(sandbox, patch, probe.output)
    witnesses += ruling.witnesses
    if ruling.outcome == "failed":
        return None
    if ruling.outcome == "undecided":
        return "undecided", f"{ruling.message}; {UNDECIDED_ADVICE}"
    if ruling.outcome != "green":
        return (
            "crashed",
            f"a crash proves nothing, so plant a fault that still runs\n{ruling.message}",
        )
    if patch.files and not patch.env and not any(judge.reads(sandbox, f) for f in patch.files):
        return "inert", UNREAD
    chance = f" ({ruling.message})" if ruling.message else ""
    return "missed", f"{judge.label} stayed green{chance}; add a test that notices"


def _changes_nothing(sandbox: Sandbox, patch: Patch) -> bool:
    root = sandbox.project.root
    return not patch.env and all((root / f).read_bytes() == c for f, c in patch.files.items())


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


def _confirmed(
    session: ProofSession, sandbox: Sandbox, probe: Probe, name: str, patch: Patch
) -> tuple[CheckResult, Suspect[None]]:
    """A check that calls the agent may fail by chance. To the rule, each run of it is a trial."""
    results = _runs(session, sandbox, name, patch, 1)
    if results[0].verdict != "fail" or not _may_vary(session, probe, name):
        return results[0], Suspect(name, None, FailureCounts(1, 1, 0, 1))

    def draw(with_fault: bool, sizes: Mapping[str, int]) -> list[tuple[str, ShowsSymptom]]:
        drawn = _runs(session, sandbox, name, patch if with_fault else Patch(), sizes[name])
        results.extend(drawn if with_fault else ())
        return [(name, partial(_has_failed, result)) for result in drawn]

    suspect = Suspect(name, None)
    is_steady = all(result.verdict == "pass" for result in session.check_controls[name])
    session.project.config.proof.rule.confirm([suspect], draw, is_steady=is_steady)
    shown = "pass" if suspect.answer == "chance" else "fail"
    return next(result for result in results if result.verdict == shown), suspect


def _may_vary(session: ProofSession, probe: Probe, name: str) -> bool:
    return name in probe.agent_checks and session.job.adapter.kind.is_live


def _runs(
    session: ProofSession, sandbox: Sandbox, name: str, patch: Patch, times: int
) -> list[CheckResult]:
    with sandbox.planted(patch) as variant:
        return [session.check_in_copy(name, variant) for _ in range(times)]


def _has_failed(result: CheckResult, _: None) -> bool | None:
    return None if result.verdict == "error" else result.verdict == "fail"


def _said(result: CheckResult) -> str:
    details = [f.message for f in result.findings[:1] if f.message not in result.summary]
    return clip(": ".join([result.summary, *details]), _TAIL)
