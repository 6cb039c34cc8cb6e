"""Runs one probe, and names its outcome."""

from collections.abc import Sequence

from msgspec.structs import replace

from evalkit.core.wording import clip
from evalkit.proof.findings import Change, ProbeOutcome, ProbeResult, Witness
from evalkit.proof.probes import on_checks
from evalkit.proof.probes.files import Probe
from evalkit.proof.probes.planting import Stale, diff_of, patch_of
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.experiment import Effect
from evalkit.proof.sandbox.sandbox import Sandbox
from evalkit.proof.session import ProofSession

INERT_CAUSES = (
    "the edit does nothing, no dev case reaches it, or the agent loads the original and not the "
    "scratch copy (through an absolute path, say, or a missing `build` or `start`)"
)
_DIVERGED = (
    "it changes what the model is asked before anything fails, so recorded replies say nothing; "
    "assert on the prompt or the tool's result, script the model, or give it a budget"
)


def run_probe(
    session: ProofSession, probe: Probe, checks: on_checks.CheckTrials, sandbox: Sandbox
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
    if short := checks.shortfall(sandbox, probe, patch, of_checks):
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
        return result("undecided", f"{effect.undecided[0]}; {on_checks.UNDECIDED_ADVICE}")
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
