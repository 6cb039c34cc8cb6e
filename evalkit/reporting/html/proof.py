"""Joins what `probe` and `mutate` found into the tables of the proof part."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from evalkit.model.results import InvariantResult
from evalkit.proof.findings import Proof, Witness
from evalkit.proof.ledger import Ledger
from evalkit.proof.mutation.report import Rule, prompt_rules
from evalkit.reporting.contents import ReportContents

_MATRIX_FAULTS = 500


class Fault(Struct, frozen=True):
    """A probe or a mutant, under its name in the ledger. `aims` are what a probe must break."""

    name: str
    outcome: str
    file: str
    line: int
    says: str
    diff: str
    failed: list[str]
    aims: list[str]
    witnesses: list[Witness]


class InvariantLine(Struct, frozen=True):
    """`tally` is missing without a run, and `proof` if no fault was tried."""

    id: str
    tally: InvariantResult | None
    proof: Proof | None
    witness: Fault | None

    @property
    def sighting(self) -> Witness | None:
        """How often the witness broke this invariant."""
        every = self.witness.witnesses if self.witness else ()
        return next((each for each in every if each.assertion.startswith(f"{self.id}:")), None)


class Matrix(Struct, frozen=True):
    """`catches` gives, for each case or invariant, the places in `faults` that turned it red."""

    faults: list[Fault]
    catches: list[tuple[str, list[int]]]


def faults(contents: ReportContents) -> list[Fault]:
    found = [
        Fault(
            f"probe:{p.id}",
            p.outcome,
            p.file,
            p.line,
            p.says,
            p.diff,
            p.failed,
            p.breaks,
            p.witnesses,
        )
        for p in (contents.probes.probes if contents.probes else ())
    ]
    for row in contents.mutation.rows if contents.mutation else ():
        mutant, result = row.mutant, row.result
        place = (mutant.file, mutant.line)
        found.append(
            Fault(
                f"mutant:{mutant.id}",
                result.outcome,
                *place,
                "",
                row.diff,
                result.failed,
                [],
                result.witnesses,
            )
        )
    return found


def invariant_lines(contents: ReportContents) -> list[InvariantLine]:
    """Those that are broken come first, then those that lack a witness."""
    probes, mutation = contents.probes, contents.mutation
    tallies = {t.invariant.id: t for t in (contents.results.invariants if contents.results else ())}
    stored = [proof for report in (probes, mutation) if report for proof in report.invariants]
    if tallies and (probes or mutation):
        ledger = Ledger(
            probes.tampered if probes else (),
            probes.probes if probes else (),
            [row.result for row in mutation.rows] if mutation else (),
        )
        stored = ledger.of_invariants([tally.invariant for tally in tallies.values()])
    proofs: dict[str, Proof] = {}
    for proof in stored:
        if proof.id not in proofs or (proof.by and not proofs[proof.id].by):
            proofs[proof.id] = proof
    by_name = {fault.name: fault for fault in faults(contents)}
    lines = []
    for name in tallies or proofs:
        own = proofs.get(name)
        witnesses = [by_name[each] for each in (own.by if own else ()) if each in by_name]
        aimed = [fault for fault in witnesses if name in fault.aims]
        witness = next(iter(aimed or witnesses), None)
        lines.append(InvariantLine(name, tallies.get(name), own, witness))
    return sorted(lines, key=lambda e: (not (e.tally and e.tally.broken), bool(e.witness)))


def kill_matrix(every: Sequence[Fault]) -> Matrix:
    shown = list(every[:_MATRIX_FAULTS])
    catches = defaultdict(list)
    for place, fault in enumerate(shown):
        for name in fault.failed:
            catches[name].append(place)
    return Matrix(shown, sorted(catches.items(), key=lambda pair: (-len(pair[1]), pair[0])))


def rules_by_file(contents: ReportContents) -> dict[str, list[Rule]]:
    files = defaultdict(list)
    for rule in prompt_rules(contents.mutation.rows if contents.mutation else ()):
        files[rule.file].append(rule)
    return dict(files)
