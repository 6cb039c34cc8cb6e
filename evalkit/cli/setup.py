"""The commands that set a project up."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalkit.cli.answer import Answer
from evalkit.cli.flags import Flags, at_most_one, one_of, text
from evalkit.model.errors import Refused
from evalkit.reporting.editor_schemas import KINDS, schema_of


def init(
    flags: Flags,
    where: Annotated[str | None, Argument(metavar="DIR", help="default: this folder")] = None,
    python: Annotated[
        str | None, text("MODULE:FUNCTION", "a function or class", "--python", "--target")
    ] = None,
    url: Annotated[str | None, text("URL", "an HTTP endpoint", "--url")] = None,
    model: Annotated[str | None, text("NAME", "a model")] = None,
    command: Annotated[
        str | None, text("WORD...", 'a program; quote it if it has flags: "node agent.js --fast"')
    ] = None,
    provider: Annotated[
        str | None,
        Option(
            help="the API of --model (default: anthropic for claude models, or else openai)",
            **one_of(("openai", "anthropic")),
        ),
    ] = None,
    base_url: Annotated[str | None, text("URL", "another server for --model")] = None,
) -> Answer:
    """Set a project up: for your agent, or else with a starter."""
    from evalkit.reporting.terminal.init import print_setup
    from evalkit.scaffold.connecting import Connection
    from evalkit.scaffold.workflow import WORKFLOW

    at_most_one(python=python, url=url, model=model, command=command)
    if model is None and (provider or base_url is not None):
        raise Refused("--provider and --base-url describe a model; name it with --model")
    folder = where or flags.folder
    root = Path(os.path.realpath(folder))
    connection, receipt = Connection(root), None
    if python is not None:
        files = connection.write(connection.to_function(python))
    elif url is not None:
        files = connection.write(connection.to_url(url))
    elif model is not None:
        files = connection.write(connection.to_model(model, provider, base_url))
    elif command is not None:
        files = connection.write(connection.to_command(command))
    else:
        from evalkit.scaffold.starter import write_starter

        files, receipt = write_starter(root)
        connection.mention_tap("name it as an adapter's `target` or `run`, with `tap = true`")
    if workflow := next((name for name in files if name.endswith(WORKFLOW)), None):
        connection.notes.append(f"in {workflow}, set EVALKIT_SOURCE to evalkit's git URL or path")
    move_to = None if root == Path.cwd() else str(root) if folder.startswith("-") else folder
    about = {
        "root": os.fsencode(root).decode(errors="backslashreplace"),
        "files": files,
        "notes": connection.notes,
        "gate": receipt.colour if receipt else None,
        "reasons": receipt.reasons if receipt else [],
        "reason_codes": receipt.reason_codes if receipt else [],
    }
    return Answer(
        receipt.colour if receipt else "green",
        lambda: about,
        lambda screen: print_setup(screen, files, connection.notes, receipt, move_to),
    )


def schema(
    flags: Flags,
    kind: Annotated[str, Argument(help="which kind of file", **one_of(KINDS))] = "cases",
) -> Answer:
    """Print a JSON Schema of evalkit's files, for editors."""
    about = {"kind": kind, "schema": schema_of(kind)}
    return Answer("green", lambda: about, lambda _: print(json.dumps(about["schema"], indent=2)))
