"""Loads the base's side, and lists the loosenings."""

import os
from collections.abc import Iterator
from pathlib import Path

from evalkit.gate.base import checks, exemptions, settings
from evalkit.gate.base.cases import CaseChanges, loosened_checkers, loosened_invariants
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.loosening import Loosening, Side, Sides
from evalkit.gate.base.revision import Revision
from evalkit.gate.base.waivers import load_waivers
from evalkit.gate.context import GateContext, Options
from evalkit.model.check import Waiver
from evalkit.model.errors import Refused
from evalkit.model.watch import unwatched
from evalkit.repo_checks.base import CustomCheck


class Comparison:
    """`old` is None if nothing differs, or if evalkit was not set up at the base (`is_new`)."""

    def __init__(self, gate: GateContext, commit: str) -> None:
        self.commit, self.revision = commit, Revision(gate.project, commit)
        self.old: Side | None = None
        self.is_new = False
        self.loosenings: list[Loosening] = []
        self.landed: list[Waiver] = []
        try:
            self._compare(gate)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.revision.close()

    def _compare(self, gate: GateContext) -> None:
        revision, root = self.revision, gate.project.root
        if not revision.changed:
            self.landed = load_waivers(gate.project)
            return
        try:
            if (found := revision.project()) is None:
                self.is_new = True
                return
            self.landed = load_waivers(found[0])
            self.old = _side(GateContext(found[0], Options(), unwatched), found[1])
        except Refused as refusal:
            problem = refusal.problems[0]
            says = f"the base's suite does not load, so nothing could be compared: {problem}"
            content = [revision.commit, [c.content_digest() for c in gate.suite.cases]]
            self.loosenings = [Loosening("unreadable-base", says, [content, gate.project.config])]
            return
        names = {os.path.relpath(revision.top / name, root) for name in revision.changed}
        sides = Sides(self.old, _side(gate, revision.top), sorted(names))
        self.loosenings = list({each.id: each for each in _loosenings(sides)}.values())


def _loosenings(sides: Sides) -> Iterator[Loosening]:
    checkers = Checkers(sides)
    cases = CaseChanges(sides, checkers)
    yield from cases.loosenings()
    yield from loosened_invariants(sides, checkers)
    yield from settings.loosened_adapters(sides, checkers)
    yield from loosened_checkers(sides, checkers)
    yield from exemptions.known_failures(sides, cases.successors)
    yield from settings.loosened_settings(sides)
    yield from checks.loosened_checks(sides, checkers)
    yield from checks.loosened_probes(sides, cases.successors)
    yield from exemptions.adopted_debts(sides)
    yield from exemptions.unchecked_documents(sides)
    yield from exemptions.pragmas(sides)
    yield from exemptions.rewritten_tapes(sides)


def _side(gate: GateContext, top: Path) -> Side:
    own = [check for check in gate.checks.values() if isinstance(check, CustomCheck)]
    return Side(gate.project, top, gate.suite, gate.probes, own)
