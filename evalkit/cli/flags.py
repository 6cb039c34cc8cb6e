"""The flags that commands share, the kinds of value that a flag takes, and a command's answer."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from typer import BadParameter, Option

from evalkit.commands import Invocation
from evalkit.core.cases import Suite
from evalkit.core.errors import Refused
from evalkit.core.reasons import Colour
from evalkit.core.results import TAPE_MODES
from evalkit.holdout.seal import Seal, seal_of
from evalkit.reporting.screen import Progress, Screen
from evalkit.runner.job import Options
from evalkit.suite.config import Project, load_project, project_or_default

R = TypeVar("R")


@dataclass
class Answer(Generic[R]):
    """A command's result, with the functions that render it on the terminal and as JSON.

    `report` holds the fields of a `Report` that GitHub Actions is told of.
    """

    result: R
    show: Callable[[Screen, R], None]
    as_json: Callable[[R], dict[str, Any]] = msgspec.to_builtins
    colour: Colour = "green"
    interrupted: bool = False
    report: dict[str, Any] | None = None


def switch(name: str, about: str) -> Any:
    return Option(name, help=about)


def text(metavar: str, about: str, *names: str) -> Any:
    """Returns an option for text. A `metavar` that ends in "..." lets it take several words."""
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
    """Returns the settings of an option or argument that takes only these words."""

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
    """The flags of every command. One whose first parameter has this class gains its fields.

    A field that `Options` also has is passed on to the command.
    """

    folder: Folder = "."
    json: Json = False
    project: Project | None = dataclasses.field(default=None, init=False)

    def load(self, *, needs_settings: bool = True) -> Project:
        self.project = (load_project if needs_settings else project_or_default)(Path(self.folder))
        return self.project

    def invocation(self, *, needs_settings: bool = True, **more: Any) -> Invocation:
        shared = {k: v for k, v in vars(self).items() if k in Options.__struct_fields__}
        options = Options(**shared | more)
        watch = partial(Progress, plain=options.in_process)
        return Invocation(self.load(needs_settings=needs_settings), options, watch)

    def seal(self) -> Seal:
        """Returns the filter for all that this command prints."""
        return seal_of(self.project) if self.project else Seal(Suite((), ()))

    def command_line(self, command: str, *words: str) -> str:
        """Returns a command for the user to paste, on the same project and adapter as this."""
        flags = ["-C", self.folder] if self.folder != "." else []
        if adapter := getattr(self, "adapter", None):
            flags += ["--adapter", adapter if isinstance(adapter, str) else adapter[0]]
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
