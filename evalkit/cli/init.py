"""`evalkit init`"""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from evalkit.cli.common import Answer
from evalkit.model.errors import Refused
from evalkit.reporting.terminal.init import Step, print_setup
from evalkit.reporting.terminal.screen import Screen
from evalkit.scaffold.connecting import FIRST_CASE, Connection

_AFTER_STARTER = [
    ("evalkit run", "check the agent against the dev cases; then change agent.py, and run again"),
    ("evalkit probe", "plant a fault, and see the cases catch it"),
    ("evalkit gate", "run every check"),
    ("evalkit report", "write the results as one page"),
]
_AFTER_CONNECTING = [
    ("evalkit run", f"see whether the agent answers; then edit {FIRST_CASE}"),
    ("evalkit probe", "see whether your cases can fail"),
    ("evalkit gate", "see what each check still needs"),
]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dir", nargs="?", metavar="DIR", help="the project's folder (default: this one)")
    about = "With none of these, a starter agent and its suite are written."
    group = parser.add_argument_group("an agent that exists", about)
    one_of = group.add_mutually_exclusive_group().add_argument
    one_of("--python", "--target", metavar="MODULE:FUNCTION", help="a function or class")
    one_of("--url", help="an HTTP endpoint")
    one_of("--model", metavar="NAME", help="a model")
    about = 'a program; quote it if it has flags, as in "node agent.js --fast"'
    one_of("--command", dest="program", nargs="+", metavar="WORD", help=about)
    about = "the API of --model (default: anthropic for claude models, or else openai)"
    group.add_argument("--provider", choices=("openai", "anthropic"), help=about)
    group.add_argument("--base-url", metavar="URL", help="another server for --model")


def run(args: Namespace) -> Answer:
    if args.model is None and (args.provider or args.base_url is not None):
        raise Refused("--provider and --base-url describe a model; name it with --model")
    folder = args.dir or args.folder
    root = Path(os.path.realpath(folder))
    connection = Connection(root)
    if settings := _settings(connection, args):
        files, receipt, steps = connection.write(settings), None, _AFTER_CONNECTING
    else:
        from evalkit.scaffold.starter import write_starter

        (files, receipt), steps = write_starter(root), _AFTER_STARTER
    move: list[Step] = [(f"cd {shlex.quote(str(root) if folder[:1] == '-' else folder)}", "")]
    steps = steps if root == Path.cwd() else [*move, *steps]

    def show(screen: Screen) -> None:
        print_setup(screen, files, connection.notes, receipt, steps)

    about = {
        "root": os.fsencode(root).decode(errors="backslashreplace"),
        "files": files,
        "notes": connection.notes,
        "gate": receipt.colour if receipt else None,
        "reasons": receipt.reasons if receipt else [],
    }
    return Answer(receipt.colour if receipt else "green", lambda: about, show)


def _settings(connection: Connection, args: Namespace) -> str | None:
    if args.python is not None:
        return connection.to_function(args.python)
    if args.url is not None:
        return connection.to_url(args.url)
    if args.model is not None:
        return connection.to_model(args.model, args.provider, args.base_url)
    return connection.to_command(args.program) if args.program else None
