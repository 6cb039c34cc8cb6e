"""`evalkit audit` checks the invariants on recordings, and may save each fault as a case."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from evalkit.audit.recordings import Audit, log_adapter
from evalkit.audit.recordings import audit as check_recordings
from evalkit.commands import Invocation
from evalkit.core.errors import Refused
from evalkit.core.reasons import Reason
from evalkit.runner.job import job_with
from evalkit.suite.load import load_suite

if TYPE_CHECKING:
    from evalkit.audit.saving import Saved


class Audited(NamedTuple):
    """What the audit found and, with `--save`, what became of each fault."""

    found: Audit
    saved: "Saved | None" = None


def audit(call: Invocation, files: Sequence[str], save_to: Path | None = None) -> Audited:
    project, options = call.project, call.options
    suite = load_suite(project, needs_cases=False)
    if not suite.invariants:
        message = f"there are no invariants to check; add some under {project.config.cases}/"
        raise Refused([project.file.problem(("cases",), message)])
    adapter = log_adapter(project, options.adapter, files)
    if options.tape not in (None, "off"):
        raise Refused("tapes belong to cases, and an audit has none; use --cache for its judge")
    job = job_with(project, replace(options, tape="off"), adapter, suite)
    if not save_to:
        return Audited(check_recordings(project, suite, job, call.watch))
    from evalkit.audit.saving import prepare, save

    prepare(project, save_to)
    found = check_recordings(project, suite, job, call.watch)
    try:
        return Audited(found, save(project, suite, job, found, save_to))
    except OSError as error:  # the findings are still worth having
        unsaved = Reason.of("findings_unsaved", file=save_to, cause=error.strerror)
        return Audited(replace(found, reasons=[*found.reasons, unsaved]))
