"""Runs each probe against the cases, invariants and checks that it names, and gives its outcome."""

from collections.abc import Generator, Sequence
from contextlib import closing

from msgspec.structs import replace

from evalkit.checks.pattern import by_line
from evalkit.core.confirmation import FailureCounts, Suspect
from evalkit.core.errors import CannotCheck
from evalkit.core.results import CheckResult
from evalkit.core.wording import clip, show
from evalkit.proof.command_checks import UNREAD, CommandJudge, CommandJudges
from evalkit.proof.control import Control, control_runs
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.experiment import Effect
from evalkit.proof.findings import GATE_PREFIX, Change, ProbeOutcome, ProbeResult, Witness
from evalkit.proof.probes.files import Probe, Stale, diff_of, patch_of
from evalkit.proof.session import CopyPool, ProofSession
from evalkit.runner.execute import NotStarted
from evalkit.syntax import patterns

_OUTPUT_SHOWN = 600
UNDECIDED_ADVICE = "make it steadier without the fault, or set thorough = true under [proof]"

Shortfall = tuple[ProbeOutcome, str]

INERT_CAUSES = (
    "the edit does nothing, no dev case reaches it, or the agent loads the original and not the "
    "scratch copy (through an absolute path, say, or a missing `build` or `start`)"
)
_DIVERGED = (
    "it changes what the model is asked before anything fails, so recorded replies say nothing; "
    "assert on the prompt or the tool's result, script the model, or give it a budget"
)


class CheckProbes:
    """Runs the part of each probe that aims at the gate's checks.

    `copy` is the one that the calling thread may use.
    """

    def __init__(self, session: ProofSession) -> None:
        self._session, self._judges = session, CommandJudges(session)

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
            runs = control_runs(session.copy) if _may_vary(session, probe, name) else 1
            session.check_controls[name] = _runs(session, session.copy, name, Patch(), runs)
        results = session.check_controls[name]
        red = [result for result in results if result.verdict != "pass"]
        if len(red) * 2 <= len(results):
            return ""
        advice = f"mend that first: `evalkit gate --only {name}`"
        return f"{label} is not green without the fault ({_said(red[0])}); {advice}"

    def are_green(self, copy: ProjectCopy, probes: Sequence[Probe]) -> bool:
        """Says whether the commands of these probes pass without a fault."""
        aims = [(self._judges.of(p, name), name) for p in probes for name in p.checks]
        judges = dict.fromkeys(judged[0] for judged, _ in aims if judged)
        others = dict.fromkeys(n for judged, n in aims if not judged and self._judges.is_command(n))
        return all(judge.is_green(copy) for judge in judges) and all(
            _runs(self._session, copy, name, Patch(), 1)[0].verdict == "pass" for name in others
        )

    def shortfall(
        self, copy: ProjectCopy, probe: Probe, patch: Patch, witnesses: list[Witness]
    ) -> Shortfall | None:
        """Returns why the checks did not catch the probe, or None if each failed as stated.

        It adds to `witnesses`.
        """
        for name in probe.checks:
            if judged := self._judges.of(probe, name):
                short = _of_tests(judged[0], copy, probe, patch, witnesses)
            else:
                short = self._of_check(name, copy, probe, patch, witnesses)
            if short and short[0] == "missed" and _changes_nothing(copy, patch):
                return "inert", "the edits change no file"
            if short:
                return short
        return None

    def _of_check(
        self, name: str, copy: ProjectCopy, probe: Probe, patch: Patch, witnesses: list[Witness]
    ) -> Shortfall | None:
        label = GATE_PREFIX + name
        try:
            result, suspect = _confirmed(self._session, copy, probe, name, patch)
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
    judge: CommandJudge, copy: ProjectCopy, probe: Probe, patch: Patch, witnesses: list[Witness]
) -> Shortfall | None:
    outcome = judge.try_fault(copy, patch, probe.output)
    witnesses += outcome.witnesses
    if outcome.outcome == "failed":
        return None
    if outcome.outcome == "undecided":
        return "undecided", f"{outcome.message}; {UNDECIDED_ADVICE}"
    if outcome.outcome != "green":
        return (
            "crashed",
            f"a crash proves nothing, so plant a fault that still runs\n{outcome.message}",
        )
    if patch.files and not patch.env and not any(judge.reads(copy, f) for f in patch.files):
        return "inert", UNREAD
    chance = f" ({outcome.message})" if outcome.message else ""
    return "missed", f"{judge.label} stayed green{chance}; add a test that notices"


def _changes_nothing(copy: ProjectCopy, patch: Patch) -> bool:
    root = copy.project.root
    return not patch.env and all((root / f).read_bytes() == c for f, c in patch.files.items())


def _mismatch(session: ProofSession, probe: Probe, name: str, result: CheckResult) -> str:
    """Says how a check's output misses the probe's pattern, or returns "" if it matches."""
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
    seen = told[-_OUTPUT_SHOWN:].strip() or "it printed nothing"
    return f"its output does not match {show(probe.output)}\n{seen}"


def _confirmed(
    session: ProofSession, copy: ProjectCopy, probe: Probe, name: str, patch: Patch
) -> tuple[CheckResult, Suspect[str]]:
    """Runs a check with the fault.

    If the check calls the agent, its failure is confirmed by further runs.
    """
    results = _runs(session, copy, name, patch, 1)
    if results[0].verdict != "fail" or not _may_vary(session, probe, name):
        return results[0], Suspect("", name, FailureCounts(1, 1, 0, 1))

    def failures(with_fault: bool) -> list[str] | None:
        [result] = _runs(session, copy, name, patch if with_fault else Patch(), 1)
        results.extend([result] if with_fault else ())
        return {"pass": [], "fail": [name]}.get(result.verdict)

    is_steady = all(result.verdict == "pass" for result in session.check_controls[name])
    [suspect] = session.project.config.proof.rule.confirm_runs(
        [name], failures, is_steady=is_steady
    )
    shown = "pass" if suspect.answer == "chance" else "fail"
    return next(result for result in results if result.verdict == shown), suspect


def _may_vary(session: ProofSession, probe: Probe, name: str) -> bool:
    return name in probe.agent_checks and session.job.adapter.kind.is_live


def _runs(
    session: ProofSession, copy: ProjectCopy, name: str, patch: Patch, times: int
) -> list[CheckResult]:
    with copy.planted(patch) as variant:
        return [session.check_in_copy(name, variant) for _ in range(times)]


def _said(result: CheckResult) -> str:
    details = [f.message for f in result.findings[:1] if f.message not in result.summary]
    return clip(": ".join([result.summary, *details]), _OUTPUT_SHOWN)


def run_probe(
    session: ProofSession, probe: Probe, checks: CheckProbes, copy: ProjectCopy
) -> ProbeResult:
    def result(
        outcome: ProbeOutcome, message: str, line: int = probe.line, changes: Sequence[Change] = ()
    ) -> ProbeResult:
        about = (probe.id, outcome, probe.file, line, probe.says, probe.breaks, message)
        tests = [each.assertion for each in of_checks if each.assertion not in probe.breaks]
        found = (effect.caught_by + tests, effect.failed + tests, list(changes))
        diff = "" if outcome == "stale" else diff_of(session.project, probe)
        return ProbeResult(*about, *found, [*effect.witnesses, *of_checks], diff)

    effect = Effect()
    of_checks: list[Witness] = []
    try:
        patch = patch_of(session.project, probe)
    except Stale as stale:
        return result("stale", stale.message, stale.edit.line)
    reason = _red_control(session, session.control, probe.claims) if probe.claims else ""
    if reason := reason or checks.red_control(probe):
        return result("control_red", reason)
    if short := checks.shortfall(copy, probe, patch, of_checks):
        is_replayed = short[0] == "crashed" and probe.agent_checks and session.job.tape.reads
        if is_replayed and session.experimenter().try_fault(patch).diverged:
            return result("diverged", _DIVERGED)
        if short[0] != "missed" or probe.checks != ["cases"]:
            return result(*short)
        experimenter = session.experimenter()
        if changes := experimenter.changes(experimenter.try_fault(patch)):
            return result(*short, changes=changes)
        return result("inert", f"nothing observable changed: {INERT_CAUSES}")
    caught = f"{', '.join(probe.breaks)} went red"
    if not probe.claims:
        return result("caught", caught)

    experimenter = session.experimenter(patient=True)
    effect = experimenter.try_fault(patch, probe.claims)
    green = [name for name in probe.claims if name not in effect.failed]
    if not green:
        return result("caught", caught)
    if set(green) <= set(effect.in_doubt) and not set(green) & set(effect.errors):
        return result("undecided", f"{effect.undecided[0]}; {UNDECIDED_ADVICE}")
    invariants = {invariant.id for invariant in session.suite.invariants}
    if effect.diverged and set(green) <= invariants | set(effect.diverged):
        return result("diverged", _DIVERGED)
    changes = experimenter.changes(effect)
    errors = [effect.errors[name] for name in ("", *green) if name in effect.errors]
    if effect.timed_out or not changes or invariants.intersection(green):
        errors += effect.errors.values()
    if errors:
        advice = "a crash proves nothing, so plant a fault that still runs"
        seen = f"{', '.join(green)} did not fail, and there were errors"
        return result("crashed", f"{seen}; {advice}\n{errors[0]}")
    is_blunt = not session.control.is_steady and not session.project.config.proof.thorough
    partial = (
        "\nif it breaks only some trials, set thorough = true under [proof]" if is_blunt else ""
    )
    if not changes and not effect.failed:
        chance = "failures did not recur, so they count as chance; " if effect.by_chance else ""
        return result("inert", f"{chance}nothing observable changed: {INERT_CAUSES}{partial}")
    message = f"behaviour changed, and {', '.join(green)} stayed green"
    if effect.failed:
        message += f" (red: {clip(', '.join(effect.failed))})"
    if effect.by_chance:
        message += " (some failures did not recur, so they count as chance)"
    advice = "tighten it, or add a dev case that reaches the fault"
    if invariants.isdisjoint(green):
        # What changed in other cases is no help in tightening these.
        own = [trial for trial in effect.trials if trial.case in green]
        if own_changes := experimenter.changes(replace(effect, trials=own)):
            advice, changes = "assert what changed", own_changes
        else:
            advice = "the fault changes nothing there, so name a case that reaches it"
            changes = [replace(change, suggestion=None) for change in changes]
    return result("missed", f"{message}\n{advice}{partial}", changes=changes)


def _red_control(session: ProofSession, control: Control, breaks: Sequence[str]) -> str:
    left_out = {entry.case: entry.message for entry in control.left_out}
    skipped = {case.id for case in session.suite.cases if case.skip}
    for name in breaks:
        if name in skipped:
            return f"{name} is skipped, so it cannot go red; name another case"
        if name in left_out or name in control.red_invariants:
            detail = f" ({left_out[name]})" if name in left_out else ""
            return f"{name} is not green without the fault{detail}; mend that first: `evalkit run`"
    return "" if control.cases else "no dev case is green without the fault; see `evalkit run`"


def run_probes(session: ProofSession, probes: Sequence[Probe]) -> Generator[ProbeResult]:
    """Yields each probe's result.

    Probes of commands that do not call the agent run side by side.
    """
    checks = CheckProbes(session)
    # The controls are run here, once, before any thread asks for them.
    apart = [p for p in probes if not (p.claims or p.agent_checks or checks.red_control(p))]
    if len(apart) < 2 or not any(map(checks.runs_a_command, apart)):
        apart = []

    def run(copy: ProjectCopy, probe: Probe) -> ProbeResult:
        return run_probe(session, probe, checks, copy)

    if apart:
        with closing(CopyPool(session, len(apart))) as copies:
            copies.narrow_unless(lambda copy: checks.are_green(copy, apart))
            yield from copies.map(run, apart)
    done = {probe.id for probe in apart}
    yield from (run(session.copy, probe) for probe in probes if probe.id not in done)
