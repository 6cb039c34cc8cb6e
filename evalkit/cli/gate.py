"""`evalkit gate`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, Made, add_agent_flags, project_of
from evalkit.gate.receipt import Content, load_receipt, objection, void_receipt
from evalkit.model.errors import Refused
from evalkit.suite.config import Project


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="run these checks")
    add("--verify", action="store_true", help="run nothing: is the last green for this content?")
    add_agent_flags(parser)


def run(args: Namespace) -> Answer:
    project = project_of(args)
    if args.verify:
        if args.only:
            raise Refused("--verify concerns the whole gate: it takes no --only")
        return _verify(project)
    # Before the slow imports, so that a gate killed at once leaves no old green behind.
    void_receipt(project)
    content = Content(project)
    from evalkit.cli.context import context_of
    from evalkit.gate.delivery import run_gate
    from evalkit.reporting.contents import joined
    from evalkit.reporting.terminal.gate import gate_json, print_gate

    with context_of(project, args) as context:
        receipt = run_gate(context, content, args.only)
    runs = [results for _, results in context.runs.values()]
    return Answer(
        receipt.colour,
        lambda: gate_json(receipt, runs),
        lambda screen: print_gate(screen, receipt, runs, project.file.name),
        made=Made(
            project,
            {"receipt": receipt, **context.reports(), "results": joined(runs) if runs else None},
        ),
    )


def _verify(project: Project) -> Answer:
    reason = objection(project)
    news = f"{reason}; run `evalkit gate`"
    if not reason and (receipt := load_receipt(project)):
        news = f"the last gate passed on this content, at {receipt.finished}"
        news += f", with --adapter {receipt.adapter}" * bool(receipt.adapter)
        skipped = project.config.gate.skip
        news += "".join(f"; {name} was skipped: {why}" for name, why in skipped.items())
    return Answer(
        "red" if reason else "green",
        lambda: {"verified": not reason, "reasons": [reason] if reason else []},
        lambda screen: screen.verdict("red" if reason else "green", news),
    )
