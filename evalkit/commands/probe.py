"""`evalkit probe` shows that each case, assertion and invariant can fail."""

from collections.abc import Sequence
from contextlib import closing

from evalkit.commands import Invocation
from evalkit.core.errors import Refused
from evalkit.core.wording import unknown
from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.proof.probes.report import PARTS, REPORT_FILE, ProbeReport
from evalkit.store.reports import store_report
from evalkit.system.files import require_writable


def probe(call: Invocation, ids: Sequence[str] = (), parts: Sequence[str] = ()) -> ProbeReport:
    """Runs the `parts` that were asked for. A report on only some `ids` is not stored."""
    if ids and parts and "probes" not in parts:
        raise Refused(f"--only {parts[0]} runs no probe; drop it, or the probes' ids")
    project, parts = call.project, parts or (["probes"] if ids else PARTS)
    with closing(GateContext(*call)) as context:
        known = [probe.id for probe in context.probes]
        if missing := [name for name in ids if name not in known]:
            raise Refused("; ".join(unknown("probe", name, known) for name in missing))
        chosen = [probe for probe in context.probes if probe.id in (ids or known)]
        if not ids:
            require_writable(project.reports / REPORT_FILE)
        try:
            report = context.probe(parts, chosen if "probes" in parts else [])
        except NothingToCheck as gap:
            raise Refused([project.file.problem((), str(gap))]) from None
    if not ids:
        store_report(project, REPORT_FILE, report)
    return report
