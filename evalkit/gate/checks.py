"""The gate's built-in checks, but for the comparison with a base."""

from collections.abc import Iterator

from evalkit.checks.base import Check
from evalkit.checks.leak import check_leak
from evalkit.checks.ratchet import DebtSurvey, citation_debts
from evalkit.core.cases import SPLITS, Split
from evalkit.core.errors import Refused
from evalkit.core.results import CheckResult, Finding, verdict_of
from evalkit.core.wording import count, listed
from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.gate.findings import in_ratchet, of_evidence, of_mutation, of_probing, of_run
from evalkit.proof.findings import (
    HOLLOW,
    UNPROVEN,
    Ledger,
    MutantResult,
    claim_debt,
    hollow_debts,
    unproven_debts,
)
from evalkit.runs.comparison import changes_between
from evalkit.store.baseline import FILE, Baseline, as_written
from evalkit.suite.selection import in_split


class Cases(Check[GateContext]):
    name, command = "cases", "run"
    needs_agent = True
    split: Split = "dev"

    def examine(self, gate: GateContext) -> CheckResult:
        results = gate.results(self.split)
        figures = results.splits[self.split]
        summary = f"{figures.passed:,} of {count(figures.scored, 'case')} passed"
        if figures.skipped:
            summary += f", {figures.skipped:,} skipped"
        # The figure already says how many failed.
        reasons = [reason for reason in results.reasons if reason.code != "cases_failed"]
        summary = "; ".join([summary, *reasons])
        return CheckResult(verdict_of(results.colour), summary, of_run(results))


class Holdout(Cases):
    name, command = "holdout", "run --split holdout"
    unbreakable = "proof uses the dev split only"
    split = "holdout"


class HoldsBaseline(Check[GateContext]):
    name, command = "baseline", "run"
    needs_agent = True

    def examine(self, gate: GateContext) -> CheckResult:
        if gate.baseline is None:
            run = "evalkit run --split all" if in_split(gate.suite, "holdout") else "evalkit run"
            advice = f"make one with `{run}` and `evalkit baseline`"
            raise NothingToCheck(f"there is no baseline; {advice}")
        findings, unguarded = _edits_since(gate.baseline, gate)
        reasons = ["cases were changed, skipped or removed"] if findings else []

        try:
            dev = gate.results("dev")
        except (NothingToCheck, Refused):
            if findings:
                return CheckResult("fail", reasons[0], findings)
            raise
        comparisons = [results.baseline for _, results in gate.runs.values() if results.baseline]
        for comparison in comparisons:
            reasons += comparison.breaches
            if comparison is dev.baseline and comparison.breaches:
                advice = "passed in the baseline, and now fails; `evalkit run {}`"
                regressed = comparison.splits["dev"].regressed
                findings += _case_findings(
                    gate, "regressed", {n: advice.format(n) for n in regressed}
                )
        notes = list(dict.fromkeys(text for each in comparisons for text in each.notes))
        if reasons:
            return CheckResult("fail", "; ".join(reasons + notes), findings)
        if doubts := [doubt for each in comparisons for doubt in each.doubts]:
            return CheckResult("error", "; ".join(doubts))
        compared = sum(changes.compared for each in comparisons for changes in each.splits.values())
        if dev.colour == "inconclusive" or not compared:
            cause = dev.reasons[0] if dev.reasons else "no case has a verdict in both"
            return CheckResult("error", f"could not compare with the baseline: {cause}")
        if unguarded:
            notes.append(f"{count(unguarded, 'newer case')} not in it yet")
        return CheckResult(
            "pass", "; ".join([f"its rule holds on {count(compared, 'case')}", *notes])
        )


def _edits_since(baseline: Baseline, gate: GateContext) -> tuple[list[Finding], int]:
    """Returns the cases that no longer test what they did, and the number of new ones."""
    written, findings, new = as_written(gate.suite), [], 0
    for split in SPLITS:
        changes = changes_between(baseline.of(split), written.of(split), written.of(split))
        new += len(changes.new)
        again = "`evalkit run`" if split == "dev" else "`evalkit run --split all`"
        advice = f"since the baseline; undo that, or accept it: {again}, then `evalkit baseline`"
        for kind in ("changed", "skipped", "removed"):
            names = getattr(changes, kind)
            if split == "dev":
                findings += _case_findings(gate, kind, dict.fromkeys(names, f"was {kind} {advice}"))
            elif names:
                news = f"{count(len(names), 'holdout case')} {kind} {advice}"
                findings.append(Finding(_baseline_file(gate), None, news, code=kind))
    return findings, new


def _case_findings(gate: GateContext, code: str, news: dict[str, str]) -> list[Finding]:
    """Returns findings at each dev case, or at the baseline for a case that is gone."""
    places = {c.id: (c.file, c.line) for c in in_split(gate.suite, "dev") if c.id in news}
    return [
        Finding(file, line, f"{name} {text}", code=code)
        for name, text in news.items()
        for file, line in [places.get(name) or (_baseline_file(gate), None)]
    ]


def _baseline_file(gate: GateContext) -> str:
    return gate.project.name_of(gate.project.reports / FILE)


class Leak(Check[GateContext]):
    name = "leak"
    adopts_findings = True

    def examine(self, gate: GateContext) -> CheckResult:
        result = check_leak(gate.project, gate.suite, gate.options.adapter)
        if result.verdict == "error" and not result.findings:
            gate.idle.add(self.name)
        return result


class Probes(Check[GateContext]):
    name, command = "probes", "probe"
    needs_agent = True
    unbreakable = "it would run the probes again"

    def examine(self, gate: GateContext) -> CheckResult:
        report = gate.probe_report
        findings = of_probing(report)
        figure = f"{count(len(report.probes), 'probe')} caught"
        if report.tampered:
            figure += f", {count(len(report.tampered), 'assertion')} can fail"
        figure += in_ratchet([*report.hollow, *report.unproven])
        return CheckResult(verdict_of(report.colour), "; ".join(report.reasons) or figure, findings)

    def debts(self, gate: GateContext) -> Iterator[DebtSurvey]:
        if not in_split(gate.suite, "dev") or not gate.project.config.adapters:
            return
        report, suite = gate.tamper_and_witness("decoys"), gate.suite
        doubt = "".join(report.doubts[:1])
        yield DebtSurvey(HOLLOW, hollow_debts(suite, report.hollow), "" if report.judged else doubt)
        red = {each.case for each in report.left_out}
        untried = [
            claim_debt(claim.file, case.id, claim)
            for case in suite.cases
            if case.id in red
            for claim in case.all_assertions()
        ]
        yield DebtSurvey(UNPROVEN, unproven_debts(suite, report.unproven), doubt, untried)


class Mutation(Check[GateContext]):
    name, command = "mutation", "mutate"
    needs_agent = True
    unbreakable = "it is a proof itself"

    def examine(self, gate: GateContext) -> CheckResult:
        report = gate.mutation_report
        if not report.chosen:
            raise NothingToCheck(f"{report.reasons[0]}; add the agent's Python or prompts")
        if report.colour == "inconclusive" and report.counts["inert"] == report.chosen:
            raise NothingToCheck(
                "no mutant changed the agent's behaviour; "
                "see that it loads `sources` from the project"
                if "cases" in report.against
                else report.rows[0].result.message
            )
        findings = of_mutation(report)
        if "judge_not_green" in report.reason_codes:
            findings = [
                Finding(e.file, e.line, e.message, code="unchecked") for e in report.left_out
            ]
        figure = f"score {report.score or 0:.3f} on {count(report.chosen, 'mutant')}"
        if report.chosen < report.available:
            figure += f", a sample of {report.available:,}"
        return CheckResult(verdict_of(report.colour), "; ".join(report.reasons) or figure, findings)


class InvariantProofs(Check[GateContext]):
    name, command = "proof", "probe"
    needs_agent = True
    unbreakable = "it is a proof itself"

    def examine(self, gate: GateContext) -> CheckResult:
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
            if lacking([row.result for row in mutation.rows]):
                mutation = gate.whole_mutation_report()
            short = lacking([row.result for row in mutation.rows])
            if len(mutation.rows) < mutation.chosen:
                doubts += mutation.reasons
        if not short:
            return CheckResult("pass", f"{count(len(invariants), 'invariant')} {settings.proof}")
        if doubts:
            return CheckResult("error", f"could not check: {doubts[0]}")
        advice = {
            "unproven": "nothing made it fail; `evalkit probe` says why",
            "tampered": "only an edited reply made it fail; "
            "write a probe that names it in `breaks`, "
            'or, if the agent\'s source is out of reach, set proof = "tampered" under [gate]',
        }
        findings = [
            Finding(each.file, each.line, f"{each.id} is {level}: {advice[level]}", code=level)
            for each in invariants
            if (level := short.get(each.id))
        ]
        summary = f"{len(short)} of {count(len(invariants), 'invariant')} not {settings.proof}"
        return CheckResult("fail", f"{summary}: {listed(short, 5)}", findings)


class Evidence(Check[GateContext]):
    name = command = "evidence"

    def examine(self, gate: GateContext) -> CheckResult:
        report = gate.evidence_report
        colour, summary = report.verdict()
        if colour == "inconclusive" and not report.has_citations:
            if not gate.project.config.evidence.required:
                return CheckResult("skip", "no document cites code yet, and none is required to")
            raise NothingToCheck(summary)
        findings = of_evidence(report)
        if report.counts["exempt"]:
            summary += f", {report.counts['exempt']:,} exempt"
        return CheckResult(verdict_of(colour), summary + in_ratchet(report.citations), findings)

    def debts(self, gate: GateContext) -> Iterator[DebtSurvey]:
        yield citation_debts(self.name, gate.evidence_report)
