"""The gate's own eight checks, and the one way in which any check is run."""

import os
from collections.abc import Callable, Iterable

from evalkit.evidence.checking import NO_CITATIONS
from evalkit.evidence.citation import Checked
from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.gate.findings import of_evidence, of_mutation, of_probing, of_run
from evalkit.gate.screening import screened
from evalkit.model.case import Split
from evalkit.model.check import CheckResult, Finding
from evalkit.model.errors import OutOfCalls, Refused
from evalkit.model.results import Colour
from evalkit.model.trial import Verdict
from evalkit.model.wording import count, listed
from evalkit.proof.findings import Hollow, MutantResult, Unproven
from evalkit.proof.ledger import Ledger
from evalkit.repo_checks.base import unchecked
from evalkit.repo_checks.leak import check_leak
from evalkit.store.baseline import FILE, as_written
from evalkit.store.comparison import changes_between
from evalkit.suite.selection import in_split
from evalkit.system.writing import NotStored

_VERDICTS: dict[Colour, Verdict] = {"green": "pass", "red": "fail", "inconclusive": "error"}


def run_check(gate: GateContext, name: str) -> CheckResult:
    """Whatever goes wrong in one check is its error, and the others still run."""
    try:
        if name in gate.custom:
            result = gate.custom[name].check(gate.project, gate.options.env)
            result = screened(result, gate.suite) if result.output else result
        elif name in _BUILT_IN:
            result = _BUILT_IN[name](gate)
        else:
            raise NothingToCheck(f"there is no check named {name}")
        return gate.ratchet.applied_to(name, result)
    except NothingToCheck as gap:
        gate.idle.add(name)
        return CheckResult("error", f"{gap}, or use [gate.skip]")
    except OutOfCalls as stop:
        return CheckResult("error", str(stop))
    except Refused as refusal:
        return unchecked(refusal.problems)
    except Exception as error:
        if isinstance(error, NotStored) or os.environ.get("EVALKIT_DEBUG"):
            raise
        return CheckResult("error", f"could not check: {type(error).__name__}: {error}")


def _run(gate: GateContext, split: Split) -> CheckResult:
    results = gate.results(split)
    figures = results.splits[split]
    summary = f"{figures.passed:,} of {count(figures.scored, 'case')} passed"
    summary += f", {figures.skipped:,} skipped" * bool(figures.skipped)
    # The figure already says how many failed.
    reasons = [reason for reason in results.reasons if not reason.endswith(" failed")]
    summary = "; ".join([summary, *reasons])
    return CheckResult(_VERDICTS[results.colour], summary, of_run(results))


def _baseline(gate: GateContext) -> CheckResult:
    if gate.baseline is None:
        run = "evalkit run" + " --split all" * bool(in_split(gate.suite, "holdout"))
        raise NothingToCheck(f"there is no baseline; make one with `{run}` and `evalkit baseline`")
    file = gate.project.name_of(gate.project.reports / FILE)
    cases = {case.id: case for case in gate.suite.cases if case.split == "dev"}
    written, findings, unguarded = as_written(gate.suite), [], 0

    def note(name: str, message: str) -> None:
        case = cases.get(name)
        findings.append(Finding(case.file if case else file, case.line if case else None, message))

    for split in ("dev", "holdout"):
        changes = changes_between(gate.baseline.of(split), written.of(split), written.of(split))
        unguarded += len(changes.new)
        again = "`evalkit run`" if split == "dev" else "`evalkit run --split all`"
        advice = f"since the baseline; undo that, or accept it: {again}, then `evalkit baseline`"
        for kind in ("changed", "skipped", "removed"):
            names = getattr(changes, kind)
            for name in names if split == "dev" else ():
                note(name, f"{name} was {kind} {advice}")
            if names and split == "holdout":
                note("", f"{count(len(names), 'holdout case')} {kind} {advice}")
    reasons = ["cases were changed, skipped or removed"] * bool(findings)

    try:
        dev = gate.results("dev")
    except (NothingToCheck, Refused):
        if findings:
            return CheckResult("fail", reasons[0], findings)
        raise
    comparisons = [results.baseline for _, results in gate.runs.values() if results.baseline]
    for comparison in comparisons:
        reasons += comparison.breaches
        for name in (
            comparison.splits["dev"].regressed
            if comparison is dev.baseline and comparison.breaches
            else ()
        ):
            note(name, f"{name} passed in the baseline, and now fails; `evalkit run {name}`")
    notes = list(dict.fromkeys(text for each in comparisons for text in each.notes))
    if reasons:
        return CheckResult("fail", "; ".join(reasons + notes), findings)
    compared = sum(changes.compared for each in comparisons for changes in each.splits.values())
    if dev.colour == "inconclusive" or not compared:
        cause = dev.reasons[0] if dev.reasons else "no case has a verdict in both"
        return CheckResult("error", f"could not compare with the baseline: {cause}")
    notes += [f"{count(unguarded, 'newer case')} not in it yet"] * bool(unguarded)
    return CheckResult("pass", "; ".join([f"its rule holds on {count(compared, 'case')}", *notes]))


def _leak(gate: GateContext) -> CheckResult:
    result = check_leak(gate.project, gate.suite)
    if result.verdict == "error" and not result.findings:
        gate.idle.add("leak")
    return result


def _probes(gate: GateContext) -> CheckResult:
    report = gate.probe_report
    findings = of_probing(report)
    figure = f"{count(len(report.probes), 'probe')} caught"
    figure += f", {count(len(report.tampered), 'assertion')} can fail" * bool(report.tampered)
    figure += _in_ratchet([*report.hollow, *report.unproven])
    return CheckResult(_VERDICTS[report.colour], "; ".join(report.reasons) or figure, findings)


def _mutation(gate: GateContext) -> CheckResult:
    report = gate.mutation_report
    if not report.chosen:
        raise NothingToCheck(f"{report.reasons[0]}; add the agent's Python or prompts")
    if report.colour == "inconclusive" and report.counts["inert"] == report.chosen:
        raise NothingToCheck(
            "no mutant changed the agent's behaviour; see that it loads `sources` from the project"
        )
    findings = of_mutation(report)
    figure = f"score {report.score or 0:.3f} on {count(report.chosen, 'mutant')}"
    figure += f", a sample of {report.available:,}" * (report.chosen < report.available)
    return CheckResult(_VERDICTS[report.colour], "; ".join(report.reasons) or figure, findings)


def _proof(gate: GateContext) -> CheckResult:
    invariants, settings = gate.suite.invariants, gate.project.config.gate
    if not invariants:
        file = f"{gate.project.config.cases}/invariants.yaml"
        raise NothingToCheck(f"there are no invariants; write what must always hold in {file}")
    gate.need_cases()
    is_shared = "probes" not in settings.skip and not gate.session.has_real_effects
    probing = gate.probe_report if is_shared else gate.tamper_and_witness()

    def lacking(mutants: list[MutantResult]) -> dict[str, str]:
        proofs = Ledger(probing.tampered, probing.probes, mutants).of_invariants(invariants)
        return {p.id: p.proof for p in proofs if p.proof not in ("witnessed", settings.proof)}

    short, doubts = lacking([]), list(probing.doubts)
    if short and gate.can_mutate and "mutation" not in settings.skip:
        mutation = gate.mutation_report
        short = lacking([row.result for row in mutation.rows])
        doubts += mutation.reasons * (len(mutation.rows) < mutation.chosen)
    if not short:
        return CheckResult("pass", f"{count(len(invariants), 'invariant')} {settings.proof}")
    if doubts:
        return CheckResult("error", f"could not check: {doubts[0]}")
    advice = {
        "unproven": "nothing made it fail; `evalkit probe` says why",
        "tampered": "only an edited reply made it fail; write a probe that names it in `breaks`, "
        'or, if the agent\'s source is out of reach, set proof = "tampered" under [gate]',
    }
    findings = [
        Finding(each.file, each.line, f"{each.id} is {level}: {advice[level]}")
        for each in invariants
        if (level := short.get(each.id))
    ]
    summary = f"{len(short)} of {count(len(invariants), 'invariant')} not {settings.proof}"
    return CheckResult("fail", f"{summary}: {listed(short, 5)}", findings)


def _evidence(gate: GateContext) -> CheckResult:
    report = gate.evidence_report
    colour, summary = report.verdict()
    if summary == NO_CITATIONS:
        raise NothingToCheck(summary)
    findings = of_evidence(report)
    summary += f", {report.counts['exempt']:,} exempt" * bool(report.counts["exempt"])
    return CheckResult(_VERDICTS[colour], summary + _in_ratchet(report.citations), findings)


def _in_ratchet(found: Iterable[Hollow | Unproven | Checked]) -> str:
    adopted = sum(each.adopted for each in found)
    return f"; {adopted:,} in the ratchet" * bool(adopted)


_BUILT_IN: dict[str, Callable[[GateContext], CheckResult]] = {
    "cases": lambda gate: _run(gate, "dev"),
    "holdout": lambda gate: _run(gate, "holdout"),
    "baseline": _baseline,
    "leak": _leak,
    "probes": _probes,
    "mutation": _mutation,
    "proof": _proof,
    "evidence": _evidence,
}
