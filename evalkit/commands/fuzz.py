"""`evalkit fuzz` searches for the shortest conversation that breaks an invariant."""

from contextlib import closing
from pathlib import Path

from msgspec import Struct

from evalkit.commands import Invocation
from evalkit.core.reasons import Reason
from evalkit.proof.findings import FUZZ_FILE
from evalkit.proof.fuzzing.search import Bounds, FuzzReport
from evalkit.proof.fuzzing.search import fuzz as search
from evalkit.proof.session import ProofSession
from evalkit.runner.job import load_job
from evalkit.store.reports import store_report
from evalkit.store.saved_cases import add_cases, saved_so_far


class Fuzzed(Struct, frozen=True):
    """What the search found, and the file to which its findings were `saved`, if they were."""

    report: FuzzReport
    saved: Path | None = None


def fuzz(call: Invocation, bounds: Bounds, file: Path | None = None) -> Fuzzed:
    if file:
        saved_so_far(file, "fuzz")
    suite, job = load_job(call.project, call.options)
    with closing(ProofSession(call.project, suite, job, call.watch)) as session:
        report = search(session, bounds)
    if bounds.plays_model:
        store_report(call.project, FUZZ_FILE, report.summary())
    if not file or not report.findings:
        return Fuzzed(report)
    try:
        add_cases(file, "fuzz", [report.case_of(finding) for finding in report.findings])
    except OSError as error:  # the findings are still worth having
        report.add(Reason.of("findings_unsaved", file=file, cause=error.strerror))
        return Fuzzed(report)
    return Fuzzed(report, file)
