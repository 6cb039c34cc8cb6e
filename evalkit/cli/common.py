"""What the commands share: their answer, and the flags that several of them take."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.model.results import Colour
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.files import prepare_reports
from evalkit.suite.config import Project, load_project


@dataclass(frozen=True)
class Made:
    """What a command made, under the names that a report's contents has for its parts."""

    project: Project
    parts: dict[str, Any]


@dataclass(frozen=True)
class Answer:
    """A command's result. Only the form that was asked for is built."""

    colour: Colour
    data: Callable[[], dict[str, Any]]
    show: Callable[[Screen], None]
    interrupted: bool = False
    made: Made | None = None


def project_of(args: Namespace) -> Project:
    return load_project(Path(args.folder))


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.isascii() and text.isdigit() and least <= int(text) <= (most or int(text)):
            return int(text)
        span = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise ArgumentTypeError(f"must be a whole number {span}, but is {text!r}")

    return parse


def add_agent_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="which configured adapter to use")
    parser.add_argument(
        "-j", "--concurrency", type=whole_number(1), metavar="N", help="conversations at once"
    )
    parser.add_argument(
        "--max-calls", type=whole_number(0), metavar="N", help="stop before calling more than this"
    )


def add_scale_flags(parser: ArgumentParser, noun: str) -> None:
    add = parser.add_argument
    add("--shard", type=_shard, metavar="I/N", help=f"run a stable Nth of the {noun}, to merge")
    add("--scheduler", metavar="ADDRESS", help="send the work to this Dask cluster")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ArgumentTypeError(f"must be like 2/8, from 1/N to N/N, but is {text!r}")
    return int(found[1]), int(found[2])


def add_cache_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", action="store_true", help="reuse stored replies of models")


def cache_of(project: Project, args: Namespace) -> str | None:
    if not getattr(args, "cache", False):
        return None
    prepare_reports(project.reports)
    return str(project.reports / "cache")
