"""The commands that set a project up."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evalkit.cli.flags import Answer, Flags, at_most_one, one_of, text
from evalkit.core.errors import Refused
from evalkit.reporting.editor_schemas import SCHEMAS, schema_of


def init(
    flags: Flags,
    where: Annotated[str | None, Argument(metavar="DIR", help="default: this folder")] = None,
    python: Annotated[
        str | None, text("MODULE:FUNCTION", "a function, class or agent", "--python", "--target")
    ] = None,
    url: Annotated[str | None, text("URL", "an HTTP endpoint", "--url")] = None,
    model: Annotated[str | None, text("NAME", "a model")] = None,
    command: Annotated[
        str | None, text("WORD...", 'a program; quote it if it has flags: "node agent.js --fast"')
    ] = None,
    tests: Annotated[
        str | None, text("COMMAND", 'no agent, only a gate on your tests: "pytest -q"')
    ] = None,
    provider: Annotated[
        str | None,
        Option(
            help="the API of --model (default: anthropic for claude models, or else openai)",
            **one_of(("openai", "anthropic")),
        ),
    ] = None,
    base_url: Annotated[str | None, text("URL", "another server for --model")] = None,
    stop_hook: Annotated[
        str | None, text("REF", "only add Claude Code's Stop hook, with this base")
    ] = None,
) -> Answer[Any]:
    """Set a project up: for your agent, or else with a starter."""
    from evalkit.commands.init import add_stop_hook
    from evalkit.commands.init import init as set_up
    from evalkit.reporting.notices import initialised_json, print_initialised
    from evalkit.scaffold.settings import Connection

    at_most_one(
        stop_hook=stop_hook, python=python, url=url, model=model, command=command, tests=tests
    )
    if model is None and (provider or base_url is not None):
        raise Refused("--provider and --base-url describe a model; name it with --model")
    settings_for: Callable[[Connection], str] | None = None
    if python is not None:
        settings_for = partial(Connection.to_function, target=python)
    elif url is not None:
        settings_for = partial(Connection.to_url, url=url)
    elif model is not None:
        settings_for = partial(
            Connection.to_model, model=model, provider=provider, base_url=base_url
        )
    elif command is not None:
        settings_for = partial(Connection.to_command, line=command)
    elif tests is not None:
        settings_for = partial(Connection.to_tests, line=tests)
    folder = where or flags.folder
    root = Path(os.path.realpath(folder))
    done = set_up(root, settings_for) if stop_hook is None else add_stop_hook(root, stop_hook)
    show, colour = partial(print_initialised, folder=folder), done.receipt and done.receipt.colour
    return Answer(done, show, initialised_json, colour or "green")


def schema(
    flags: Flags,
    kind: Annotated[str, Argument(help="which kind of file", **one_of(SCHEMAS))] = "cases",
) -> Answer[Any]:
    """Print a JSON Schema of evalkit's files, for editors."""
    about = {"kind": kind, "schema": schema_of(kind)}
    return Answer(about, lambda *_: print(json.dumps(about["schema"], indent=2)))
