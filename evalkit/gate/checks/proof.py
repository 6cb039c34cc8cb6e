"""The `probes`, `mutation` and `proof` checks: the suite can fail."""

from collections.abc import Iterator

from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.gate.findings import in_ratchet, of_mutation, of_probing
from evalkit.model.check import CheckResult, Finding, verdict_of
from evalkit.model.wording import count, listed
from evalkit.proof.debts import HOLLOW, UNPROVEN, claim_debt, hollow_debts, unproven_debts
from evalkit.proof.findings import MutantResult
from evalkit.proof.ledger import Ledger
from evalkit.repo_checks.base import Check
from evalkit.repo_checks.ratchet import Sighting
from evalkit.suite.selection import in_split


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

    def debts(self, gate: GateContext) -> Iterator[Sighting]:
        if not in_split(gate.suite, "dev") or not gate.project.config.adapters:
            return
        report, suite = gate.tamper_and_witness("decoys"), gate.suite
        doubt = "".join(report.doubts[:1])
        yield Sighting(HOLLOW, hollow_debts(suite, report.hollow), "" if report.judged else doubt)
        red = {each.case for each in report.left_out}
        untried = [
            claim_debt(claim.file, case.id, claim)
            for case in suite.cases
            if case.id in red
            for claim in case.all_assertions()
        ]
        yield Sighting(UNPROVEN, unproven_debts(suite, report.unproven), doubt, untried)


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


class Proof(Check[GateContext]):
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
