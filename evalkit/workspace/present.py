"""Says how the project has changed since a result was stored."""

from contextlib import suppress

from evalkit.adapters.base import AdapterSpec
from evalkit.evidence.checking import EvidenceReport, digest_of_files
from evalkit.gate.receipt import Content, Receipt
from evalkit.model.case import Suite
from evalkit.model.errors import Refused
from evalkit.model.run import Fingerprints, RunHeader
from evalkit.proof.fuzzing.keepers import Keepers
from evalkit.store.planning import fingerprints, what_changed
from evalkit.suite.config import Project
from evalkit.suite.files import files_digest, source_files
from evalkit.suite.load import load_suite


class Present:
    """A report must render even if today's cases do not load; then `suite` is None."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.suite: Suite | None
        try:
            self.suite = load_suite(project, needs_cases=False)
        except Refused:
            self.suite = None

    def since_run(self, header: RunHeader) -> str:
        if header.adapter not in self._project.config.adapters:
            return f"it tested {header.adapter}, which is not among the configured adapters"
        return self._since(header.fingerprints, header.split, [header.adapter])

    def since_proof(self, then: Fingerprints) -> str:
        return self._since(then, "dev", list(self._project.config.adapters))

    def since_fuzzing(self, found: Keepers) -> str:
        if found.fingerprints is None:
            return "what it tested was not recorded"
        today = {each.id: each.trusts_model for each in self.suite.invariants} if self.suite else {}
        is_same = today == {each.id: each.reason for each in found.invariants}
        return self.since_proof(found.fingerprints) or (
            "" if is_same else "the invariants have changed since"
        )

    def since_sources(self, then: Fingerprints) -> str:
        with suppress(Refused):
            if then.sources == files_digest(self._project, source_files(self._project)):
                return ""
        return "the sources have changed since"

    def since_gate(self, receipt: Receipt) -> str:
        is_same = receipt.content == Content(self._project).hash
        return "" if is_same else "the project has changed since"

    def since_evidence(self, report: EvidenceReport) -> str:
        is_same = report.digest == digest_of_files(self._project, report.files)
        return "" if is_same else "the documents, or the files that they cite, have changed since"

    def _since(self, then: Fingerprints, split: str, adapters: list[str]) -> str:
        if self.suite is None:
            return "the cases have changed since, and do not load"
        if not self.suite.cases:
            return "the cases have been removed since" if adapters else ""
        changes = []
        for name in adapters:
            table = dict(self._project.config.adapters[name])
            spec = AdapterSpec(name, table.pop("type", ""), table)
            try:
                changes.append(
                    what_changed(then, fingerprints(self._project, self.suite, split, spec))
                )
            except (Refused, KeyError):
                changes.append("the sources")
        fewest = min(changes, key=len, default="the adapter's settings")
        return f"{fewest} have changed since" if fewest else ""
