"""Gives each invariant and assertion its level of proof."""

from collections.abc import Collection, Iterable, Sequence

from evalkit.core.cases import Case, Invariant
from evalkit.proof.findings import MutantResult, ProbeResult, Proof


class Ledger:
    def __init__(
        self,
        tampered: Collection[str] = (),
        probes: Iterable[ProbeResult] = (),
        mutants: Iterable[MutantResult] = (),
    ) -> None:
        self._tampered = tampered
        self._witnesses: dict[str, list[str]] = {}
        faults = [(f"probe:{probe.id}", probe.caught_by) for probe in probes]
        faults += [(f"mutant:{mutant.id}", mutant.caught_by) for mutant in mutants]
        self._order = {name: place for place, (name, _) in enumerate(faults)}
        for name, assertions in faults:
            for assertion in assertions:
                self._witnesses.setdefault(assertion, []).append(name)

    def is_witnessed(self, assertion: str) -> bool:
        return assertion in self._witnesses

    def of_invariants(self, invariants: Sequence[Invariant]) -> list[Proof]:
        return [self._proof(each.id, [a.id for a in each.assertions]) for each in invariants]

    def of_assertions(self, cases: Sequence[Case], invariants: Sequence[Invariant]) -> list[Proof]:
        assertions = [a for case in cases for a in case.all_assertions()]
        assertions += [a for invariant in invariants for a in invariant.assertions]
        return [self._proof(assertion.id, [assertion.id]) for assertion in assertions]

    def _proof(self, name: str, assertions: Sequence[str]) -> Proof:
        by = {fault for each in assertions for fault in self._witnesses.get(each, ())}
        if by:
            return Proof(name, "witnessed", sorted(by, key=self._order.__getitem__))
        if any(each in self._tampered for each in assertions):
            return Proof(name, "tampered", [])
        return Proof(name, "unproven", [])
