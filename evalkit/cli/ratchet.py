"""`evalkit ratchet`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import asdict

from evalkit.cli.common import Answer, add_agent_flags
from evalkit.cli.context import context_of
from evalkit.gate.debts import settle
from evalkit.model.results import Colour
from evalkit.model.wording import count
from evalkit.reporting.terminal.screen import Screen
from evalkit.suite.config import project_or_default


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--adopt", action="store_true", help="record today's debts as accepted")
    add_agent_flags(parser)


def run(args: Namespace) -> Answer:
    project = project_or_default(Path(args.folder))
    with context_of(project, args) as context:
        settled = settle(context, adopt=args.adopt)
    file = project.name_of(context.ratchet.path)
    colour: Colour = "inconclusive" if settled.doubts else "green"

    def show(screen: Screen) -> None:
        for kind, number in settled.debts.items():
            screen.field("owed", f"{kind}: {count(number, 'debt')}", indent=0)
        for kind, number in settled.unadoptable.items():
            news = f"{kind}: {count(number, 'finding')} that cannot be adopted; see `evalkit gate`"
            screen.field("red", news, "yellow", 0)
        for doubt in settled.doubts:
            screen.field("unknown", doubt, "yellow", 0)
        if settled.new:
            news = f"{count(settled.new, 'debt')} not in the ratchet, and so red in the gate"
            screen.field("new", news, "yellow", 0)
        left = sum(settled.debts.values())
        screen.verdict(
            colour, f"{settled.adopted:,} adopted, {settled.paid:,} paid, {left:,} in {file}"
        )

    return Answer(colour, lambda: {"file": file, **asdict(settled)}, show)
