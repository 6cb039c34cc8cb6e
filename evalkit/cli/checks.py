"""The gate, and the commands that keep what it holds a project to."""

from functools import partial
from typing import Annotated, Any

from typer import Argument

from evalkit.cli.flags import Adapter, AgentFlags, Answer, Flags, switch, text
from evalkit.core.errors import Refused
from evalkit.core.reasons import Colour
from evalkit.reporting import notices
from evalkit.reporting.gate import print_waived
from evalkit.runs.scores import joined

BaseRef = Annotated[str | None, text("REF", "the branch that this work will be merged into")]


def gate(
    flags: AgentFlags,
    only: Annotated[list[str] | None, text("NAME...", "run these checks")] = None,
    verify: Annotated[bool, switch("--verify", "is the last green for this content?")] = False,
    base: BaseRef = None,
    no_waivers: Annotated[bool, switch("--no-waivers", "count none that the base lacks")] = False,
) -> Answer[Any]:
    """Run every check, and say whether this may be delivered."""
    from evalkit.commands import gate as command
    from evalkit.reporting.gate import gate_json, print_gate, print_verified, verified_json

    if verify:
        if only:
            raise Refused("--verify concerns the whole gate: it takes no --only")
        verified = command.verify(flags.load(), base, not no_waivers)
        colour: Colour = "green" if verified.receipt else "red"
        return Answer(verified, print_verified, verified_json, colour)
    gated = command.gate(flags.invocation(), only or (), base, not no_waivers)
    results = joined(gated.runs) if gated.runs else None
    report = {"results": results, "receipt": gated.receipt, **gated.reports}
    return Answer(gated, print_gate, gate_json, gated.receipt.colour, report=report)


def waive(
    flags: Flags,
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="which loosenings")] = None,
    base: BaseRef = None,
    reason: Annotated[str | None, text("TEXT", "why this is right, for the reviewer")] = None,
    every: Annotated[bool, switch("--all", "waive every loosening")] = False,
) -> Answer[Any]:
    """Answer for the ways in which the suite is looser than at the base."""
    from evalkit.commands import gate as command

    if bool(ids) == every:
        raise Refused("give either the ids of the loosenings, as the gate shows them, or --all")
    return Answer(command.waive(flags.load(), base, reason or "", ids or ()), print_waived)


def evidence(
    flags: Flags,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="Markdown files or folders (default: all)"),
    ] = None,
    fix: Annotated[bool, switch("--fix", "rewrite line numbers that have drifted")] = False,
    passed_over: Annotated[
        bool, switch("--passed-over", "list what looks like a citation, but is not checked")
    ] = False,
    upgrade: Annotated[
        bool, switch("--upgrade", "give each line-only citation an anchor, from git's history")
    ] = False,
) -> Answer[Any]:
    """Check the citations of code in Markdown files."""
    from evalkit.commands.evidence import check_evidence
    from evalkit.reporting.evidence import evidence_json, print_evidence

    project = flags.load(needs_settings=False)
    report = check_evidence(project, paths or (), fix=fix, upgrade=upgrade)
    return Answer(
        report,
        partial(print_evidence, root=project.root, list_passed_over=passed_over),
        partial(evidence_json, list_passed_over=passed_over),
        report.verdict()[0],
        report={"evidence": report},
    )


def ratchet(
    flags: AgentFlags,
    adopt: Annotated[bool, switch("--adopt", "record today's debts as accepted")] = False,
) -> Answer[Any]:
    """Drop the debts that were paid, or adopt today's."""
    from evalkit.commands import ratchet as command

    settled = command.ratchet(flags.invocation(needs_settings=False), adopt=adopt)
    return Answer(settled, notices.print_settlement, colour=settled.colour)


def baseline(flags: Flags) -> Answer[Any]:
    """Record the latest run's verdicts, to hold later runs against."""
    from evalkit.commands.baseline import take_baseline

    return Answer(take_baseline(flags.invocation()), notices.print_baseline)


def compare(
    flags: Flags,
    before: Annotated[str, Argument(metavar="BEFORE", help="the earlier run: its folder or id")],
    after: Annotated[str, Argument(metavar="AFTER", help="the later run, or `latest`")],
) -> Answer[Any]:
    """Show two runs side by side, and the cases that flipped."""
    from evalkit.commands.compare import compare_runs
    from evalkit.reporting.stored_runs import compared_json, print_compared

    found = compare_runs(flags.load(), before, after)
    return Answer(found, print_compared, compared_json, found.colour)


def lint(
    flags: Flags,
    adapter: Adapter = None,
    reveal: Annotated[bool, switch("--reveal", "quote from holdout; this is logged")] = False,
) -> Answer[Any]:
    """Load and validate everything, and run nothing."""
    from evalkit.commands import lint as command

    held = command.lint(flags.load(), adapter, reveal)
    return Answer(held, notices.print_inventory, notices.inventory_json)
