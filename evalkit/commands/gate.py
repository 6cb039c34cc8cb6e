"""`evalkit gate` runs every check; `--verify` says whether its last green still holds.

The checks are imported late, so that `--verify` is quick.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from msgspec import Struct

from evalkit.commands import Invocation
from evalkit.core.errors import Refused
from evalkit.core.reasons import Reason
from evalkit.core.results import WAIVERS_FILE, Results, Waiver
from evalkit.gate.receipt import (
    Content,
    Receipt,
    base_of,
    load_receipt,
    objection,
    open_checks,
    receipt_voided,
)
from evalkit.runner.job import Options
from evalkit.suite.config import Project


class Gated(Struct, frozen=True):
    """The gate's receipt, with the runs and the other reports that its checks made."""

    project: Project
    receipt: Receipt
    runs: list[Results]
    reports: dict[str, Any]


class Verified(Struct, frozen=True):
    """The receipt that vouches for the project as it is now, or else the reason why none does."""

    receipt: Receipt | None
    objection: Reason | None
    skipped: dict[str, str]
    ref: str | None = None


class Waived(Struct, frozen=True):
    """The waivers that were added to `file`."""

    file: str
    waived: list[Waiver]


def gate(
    call: Invocation, only: Sequence[str] = (), ref: str | None = None, with_waivers: bool = True
) -> Gated:
    project = call.project
    last_content, still_open = open_checks(project) if only else ("", {})
    with ExitStack() as stack:
        # Before the slow imports, so that a gate killed at once leaves no old green behind.
        with receipt_voided(project):
            content = Content(project)
            from evalkit.gate.context import GateContext, gate_options
            from evalkit.gate.delivery import checks_to_run, run_gate

            base = base_of(project, ref)
            context = GateContext(project, gate_options(project, call.options), call.watch)
            stack.callback(context.close)
            names = checks_to_run(context, only, base, with_waivers)
        still_open = still_open if last_content == content.hash else {}
        receipt = run_gate(context, content, names, base, still_open)
    runs = [results for _, results in context.runs.values()]
    return Gated(project, receipt, runs, context.reports())


def verify(project: Project, ref: str | None = None, with_waivers: bool = True) -> Verified:
    reason = objection(project, base_of(project, ref), with_waivers)
    return Verified(
        None if reason else load_receipt(project), reason, project.config.gate.skip, ref
    )


def waive(project: Project, ref: str | None, reason: str, ids: Sequence[str]) -> Waived:
    """Puts a reason on record for the loosenings that `ids` name, or else for all."""
    from evalkit.gate.base.comparison import BaseComparison, add_waivers
    from evalkit.gate.context import REASON, GateContext

    if reason.strip() in ("", REASON):
        raise Refused("a waiver needs a reason that a reviewer can judge: --reason TEXT")
    if (base := base_of(project, ref)) is None:
        raise Refused("there is no base to compare with: add --base REF, or base under [gate]")
    with (
        closing(GateContext(project, Options(tape="off"))) as context,
        closing(BaseComparison(context, base.commit)) as found,
    ):
        added = add_waivers(project, found, reason.strip(), ids)
    return Waived(project.name_of(project.reports / WAIVERS_FILE), added)
