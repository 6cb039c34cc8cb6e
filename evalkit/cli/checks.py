"""The gate, and the commands that keep what it holds a project to."""

from typing import Annotated

from msgspec.structs import asdict
from typer import Argument

from evalkit.cli.answer import Answer
from evalkit.cli.flags import Adapter, AgentFlags, Flags, switch, text
from evalkit.model.errors import Refused
from evalkit.model.reasons import as_data
from evalkit.model.results import Colour
from evalkit.reporting.terminal import notices
from evalkit.workspace.values import ProjectResults

BaseRef = Annotated[str | None, text("REF", "the branch that this work will be merged into")]


def gate(
    flags: AgentFlags,
    only: Annotated[list[str] | None, text("NAME...", "run these checks")] = None,
    verify: Annotated[bool, switch("--verify", "is the last green for this content?")] = False,
    base: BaseRef = None,
) -> Answer:
    """Run every check, and say whether this may be delivered."""
    workspace = flags.workspace()
    project = workspace.project
    if verify:
        if only:
            raise Refused("--verify concerns the whole gate: it takes no --only")
        vouching, reason = workspace.verify(base)
        return Answer(
            "green" if vouching else "red",
            lambda: {"verified": bool(vouching), **as_data([reason] if reason else [])},
            lambda out: notices.print_verification(out, vouching, reason, project.config.gate.skip),
        )
    receipt, context = workspace.gate(only or (), base)
    from evalkit.reporting.json.gate import gate_json
    from evalkit.reporting.terminal.gate import print_gate
    from evalkit.workspace.gathering import joined

    runs = [results for _, results in context.runs.values()]
    results = ProjectResults(project, results=joined(runs) if runs else None, receipt=receipt)
    vars(results).update(context.reports())
    return Answer(
        receipt.colour,
        lambda: gate_json(receipt, runs),
        lambda screen: print_gate(screen, receipt, runs, project.file.name),
        results=results,
    )


def waive(
    flags: Flags,
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="which (default: all)")] = None,
    base: BaseRef = None,
    reason: Annotated[str | None, text("TEXT", "why this is right, for the reviewer")] = None,
) -> Answer:
    """Answer for the ways in which the suite is looser than at the base."""
    file, added = flags.workspace().waive(base, reason or "", ids or ())
    about = {"file": file, "waived": added}
    return Answer("green", lambda: about, lambda out: notices.print_waived(out, file, added))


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
) -> Answer:
    """Check the citations of code in Markdown files."""
    from evalkit.reporting.json.evidence import evidence_json
    from evalkit.reporting.terminal.evidence import print_evidence

    workspace = flags.workspace(needs_settings=False)
    report = workspace.evidence(paths or (), fix, upgrade)
    return Answer(
        report.verdict()[0],
        lambda: evidence_json(report, list_passed_over=passed_over),
        lambda screen: print_evidence(
            screen, report, workspace.project.root, list_passed_over=passed_over
        ),
        results=ProjectResults(workspace.project, evidence=report),
    )


def ratchet(
    flags: AgentFlags,
    adopt: Annotated[bool, switch("--adopt", "record today's debts as accepted")] = False,
) -> Answer:
    """Drop the debts that were paid, or adopt today's."""
    file, settled = flags.workspace(needs_settings=False).ratchet(adopt)
    colour: Colour = "inconclusive" if settled.doubts else "green"
    return Answer(
        colour,
        lambda: {"file": file, **asdict(settled)},
        lambda screen: notices.print_settlement(screen, file, settled, colour),
    )


def baseline(flags: Flags) -> Answer:
    """Record the latest run's verdicts, to hold later runs against."""
    taken = flags.workspace().baseline()
    return Answer("green", lambda: asdict(taken), lambda out: notices.print_baseline(out, taken))


def compare(
    flags: Flags,
    before: Annotated[str, Argument(metavar="BEFORE", help="the earlier run: its folder or id")],
    after: Annotated[str, Argument(metavar="AFTER", help="the later run, or `latest`")],
) -> Answer:
    """Show two runs side by side, and the cases that flipped."""
    from evalkit.reporting.json.compare import compared_json
    from evalkit.reporting.terminal.compare import print_compared

    found = flags.workspace().compare(before, after)
    return Answer(
        found.colour, lambda: compared_json(found), lambda out: print_compared(out, found)
    )


def lint(
    flags: Flags,
    adapter: Adapter = None,
    reveal: Annotated[bool, switch("--reveal", "quote from holdout; this is logged")] = False,
) -> Answer:
    """Load and validate everything, and run nothing."""
    held = flags.workspace(adapter=adapter).lint(reveal)
    about = {**asdict(held), "cases": sum(held.cases.values()), "problems": []}
    return Answer("green", lambda: about, lambda out: notices.print_inventory(out, held))
