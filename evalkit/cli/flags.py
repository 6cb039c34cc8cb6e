"""The flags that commands share, and the kinds of value that a flag takes."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from evalkit.model.errors import Refused
from evalkit.model.taping import TAPE_MODES
from evalkit.reporting.terminal.progress import Progress
from evalkit.suite.config import load_project, project_or_default
from evalkit.workspace import Workspace
from evalkit.workspace.values import AgentOptions


def switch(name: str, about: str) -> Any:
    return Option(name, help=about)


def text(metavar: str, about: str, *names: str) -> Any:
    """A `metavar` that ends in "..." lets the flag take several words in a row."""
    return Option(*names, metavar=metavar, help=about)


def path(metavar: str, about: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=about, parser=Path)


def number(about: str, *names: str, least: int = 1, most: int | None = None) -> Any:
    def parse(word: str) -> int:
        if word.isascii() and word.isdigit() and least <= int(word) <= (most or int(word)):
            return int(word)
        span = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise BadParameter(f"must be a whole number {span}, but is {word!r}")

    return Option(*names, metavar="N", help=about, parser=parse)


def one_of(choices: Collection[str]) -> dict[str, Any]:
    """The settings of an option or argument that takes only these words."""

    def parse(word: str) -> str:
        if word not in choices:
            raise BadParameter(f"must be one of {', '.join(choices)}, but is {word!r}")
        return word

    return {"metavar": "|".join(choices), "parser": parse, "autocompletion": lambda: list(choices)}


def _shard(word: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", word.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadParameter(f"must be like 2/8, from 1/N to N/N, but is {word!r}")
    return int(found[1]), int(found[2])


def _dollars(word: str) -> float:
    if not re.fullmatch(r"\$?([0-9]{1,9}\.?[0-9]*|\.[0-9]+)([eE]-[0-9]{1,2})?", word.strip()):
        raise BadParameter(f"must be US dollars, such as 2.50, but is {word!r}")
    return float(word.strip().removeprefix("$"))


def at_most_one(**given: object) -> None:
    names = [f"--{name}" for name, value in given.items() if value not in (None, False)]
    if len(names) > 1:
        raise Refused(f"{names[1]} is not allowed with {names[0]}")


Adapter = Annotated[str | None, text("NAME", "which configured adapter to use")]
Folder = Annotated[str, text("DIR", "look for the project from this folder upward", "-C")]
Json = Annotated[bool, switch("--json", "print one JSON object")]
Seed = Annotated[int | None, Option(metavar="S", parser=int, help="one seed, one random choice")]


@dataclass
class Flags:
    """A command's first parameter names this class or one below, and so gains its fields as flags.

    A field that AgentOptions also has is passed on to the workspace.
    """

    folder: Folder = "."
    json: Json = False

    def workspace(self, *, needs_settings: bool = True, **more: Any) -> Workspace:
        project = (load_project if needs_settings else project_or_default)(Path(self.folder))
        shared = {k: v for k, v in vars(self).items() if k in AgentOptions.__struct_fields__}
        options = AgentOptions(**shared, **more)
        return Workspace(project, options, partial(Progress, plain=options.in_process))

    def command_line(self, command: str, *words: str) -> str:
        """A command for the user to paste, on the same project and adapter as this one."""
        flags = ["-C", self.folder] if self.folder != "." else []
        if adapter := getattr(self, "adapter", None):
            flags += ["--adapter", adapter]
        return shlex.join(["evalkit", command, *flags, *words])


@dataclass
class AgentFlags(Flags):
    adapter: Adapter = None
    concurrency: Annotated[int | None, number("conversations at once", "-j", "--concurrency")] = (
        None
    )
    max_calls: Annotated[int | None, number("stop before calling more than this", least=0)] = None
    max_cost: Annotated[
        float | None, Option(metavar="USD", parser=_dollars, help="stop once models cost this much")
    ] = None
    tape: Annotated[str | None, Option(help="replay or record the model", **one_of(TAPE_MODES))] = (
        None
    )


@dataclass
class CacheFlags(AgentFlags):
    cache: Annotated[bool, switch("--cache", "reuse stored replies of models")] = False


@dataclass
class ScaleFlags(CacheFlags):
    shard: Annotated[Any, Option(metavar="I/N", parser=_shard, help="run a stable Nth")] = None
    scheduler: Annotated[str | None, text("ADDRESS", "send the work to this Dask cluster")] = None


@dataclass
class RunFlags(ScaleFlags):
    adapter: Annotated[list[str] | None, text("NAME", "which adapter; repeat it to compare")] = None  # type: ignore[assignment]

    def of_adapter(self, name: str | None) -> ScaleFlags:
        fields: dict[str, Any] = vars(self) | {"adapter": name}
        return ScaleFlags(**fields)
