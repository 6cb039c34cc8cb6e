"""`evalkit schema`"""

import json
import sys
from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer
from evalkit.reporting.editor_schemas import KINDS, schema_of
from evalkit.reporting.terminal.screen import Screen


def configure(parser: ArgumentParser) -> None:
    about = "which kind of file (default: cases)"
    parser.add_argument("kind", nargs="?", choices=KINDS, default="cases", help=about)


def run(args: Namespace) -> Answer:
    schema = schema_of(args.kind)

    def show(screen: Screen) -> None:
        sys.stdout.write(json.dumps(schema, indent=2) + "\n")

    return Answer("green", lambda: {"kind": args.kind, "schema": schema}, show)
