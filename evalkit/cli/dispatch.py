"""Picks a command, and turns its answer into output and an exit code."""

import argparse
import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, TextIO

import msgspec

from evalkit.cli.common import Answer
from evalkit.cli.interrupts import INTERRUPTED, Interrupts
from evalkit.model import secrets
from evalkit.model.errors import Problem, Refused
from evalkit.model.wording import count, unknown
from evalkit.reporting.terminal.screen import Screen, on_github
from evalkit.suite.config import project_or_default
from evalkit.system.writing import NotStored

# Each is a module here, imported only when it is the one asked for.
COMMANDS = {
    "run": "check the agent against the cases",
    "probe": "show that each case, assertion and invariant can fail",
    "mutate": "make faults by machine, and see which the cases catch",
    "fuzz": "search for the shortest conversation that breaks an invariant",
    "evidence": "check the citations of code in Markdown files",
    "gate": "run every check, and say whether this may be delivered",
    "baseline": "record the latest run's verdicts, to hold later runs against",
    "compare": "show which cases flipped between two runs",
    "ratchet": "drop the debts that were paid, or adopt today's",
    "audit": "check the invariants on recordings that have no cases",
    "merge": "join the shards of a run, or of mutate, into one",
    "report": "render stored results as HTML, Markdown, CSV or JUnit",
    "init": "set a project up, with a suite that is green at once",
    "schema": "print a JSON Schema of evalkit's files, for editors",
    "lint": "load and validate everything, and run nothing",
}
_PURPOSE = "Test an LLM agent, and prove that the tests can fail."
EXIT_CODES = {"green": 0, "red": 1, "inconclusive": 3}
REFUSED = 2
JSON_FORMAT = 1
_SHOWN_PROBLEMS = 200
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}; see `{self.prog} --help`")


def dispatch(argv: list[str], interrupts: Interrupts) -> int:
    name, words = _split_command(argv)
    as_json = "--json" in argv and not {"-h", "--help"} & set(argv)
    out = _claim_stdout() if as_json else sys.stdout
    for stream in (out, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with interrupts.raising():
            args = _parse(name, words)
            answer: Answer = import_module(f"evalkit.cli.{name}").run(args)
            code = INTERRUPTED if answer.interrupted else EXIT_CODES[answer.colour]
            with _printing(out):
                if as_json:
                    _print_json(out, name, code == 0, answer.data())
                else:
                    answer.show(Screen(out))
                if answer.made and on_github():
                    from evalkit.cli.github import announce

                    announce(args.command, answer.made)
        return code
    except Refused as refusal:
        code, problems = REFUSED, refusal.problems
    except KeyboardInterrupt:
        code, problems = INTERRUPTED, [Problem(None, None, "interrupted")]
    except Exception as error:
        if os.environ.get("EVALKIT_DEBUG"):
            raise
        code, problems = EXIT_CODES["inconclusive"], [_unexpected(error)]
    with suppress(OSError), _printing(out):
        _complain(out if as_json else None, name, problems, code)
        if code == REFUSED and on_github():
            _annotate_refusal(name, words, problems)
    return code


@contextmanager
def _printing(out: TextIO) -> Iterator[None]:
    try:
        yield
        out.flush()
    except OSError as error:
        if error.filename:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())  # or Python tries again at exit
        if not isinstance(error, BrokenPipeError):  # the reader, such as `head`, has seen enough
            raise NotStored(error.errno, error.strerror, "the output") from None


def _split_command(argv: list[str]) -> tuple[str | None, list[str]]:
    """The command's name, and all the other words."""
    for place, word in enumerate(argv):
        if not word.startswith("-") and argv[place - 1 : place] != ["-C"]:
            return word, [*argv[:place], *argv[place + 1 :]]
    return None, list(argv)


def _parse(name: str | None, words: list[str]) -> argparse.Namespace:
    if name is None:
        overview = _overview()
        overview.parse_args(words)
        overview.error(f"name a command: {', '.join(COMMANDS)}")
    if name not in COMMANDS:
        raise Refused(unknown("command", name, COMMANDS))
    summary = f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}."
    parser = _Parser(prog=f"evalkit {name}", description=summary, allow_abbrev=False)
    import_module(f"evalkit.cli.{name}").configure(parser)
    _add_shared_flags(parser)
    parser.set_defaults(command=name)
    return parser.parse_args(words) if "--" in words else parser.parse_intermixed_args(words)


def _overview() -> _Parser:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="evalkit",
        usage="evalkit [-C DIR] COMMAND [--help] ...",
        description=f"{_PURPOSE}\n\ncommands:\n{commands}",
        epilog="exit codes: 0 green, 1 red, 2 refused, 3 inconclusive, 130 interrupted",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    _add_shared_flags(parser)
    return parser


def _add_shared_flags(parser: argparse.ArgumentParser) -> None:
    about_folder = "look for the project from this folder upward"
    parser.add_argument("-C", dest="folder", metavar="DIR", default=".", help=about_folder)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *ignored: Any) -> None:
        from importlib.metadata import version

        print(f"evalkit {version('evalkit')}")
        parser.exit()


def _claim_stdout() -> TextIO:
    """From here on, whatever else is printed goes to stderr."""
    ours = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return ours


def _print_json(out: TextIO, command: str | None, ok: bool, data: dict[str, Any]) -> None:
    whole = {"format": JSON_FORMAT, "command": command, "ok": ok, **data}
    # GitHub's runner would read ##[ as the start of a command, even inside JSON.
    out.write(msgspec.json.encode(whole).decode().replace("##[", "#\\u0023[") + "\n")


def _complain(
    json_out: TextIO | None, name: str | None, problems: list[Problem], code: int
) -> None:
    if json_out:
        listed = [Problem(p.file and _safe(p.file), p.line, _safe(p.message)) for p in problems]
        _print_json(json_out, name if name in COMMANDS else None, False, {"problems": listed})
        return
    screen = Screen(sys.stderr)
    for problem in problems[:_SHOWN_PROBLEMS]:
        for line in str(problem).split("\n"):
            screen.line(line)
    if code == REFUSED:
        more = " (--json lists them all)" if len(problems) > _SHOWN_PROBLEMS else ""
        screen.line(("REFUSED", "bold red"), f"  {count(len(problems), 'problem')}{more}")


def _annotate_refusal(name: str | None, words: list[str], problems: list[Problem]) -> None:
    from evalkit.reporting.ci.github import annotate

    root = Path(words[words.index("-C") + 1] if "-C" in words[:-1] else ".").resolve()
    with suppress(Refused):
        root = project_or_default(root).root
    annotate(root, name or "", problems)


def _safe(text: str) -> str:
    return secrets.hide(text).encode(errors="backslashreplace").decode()


def _unexpected(error: Exception) -> Problem:
    if isinstance(error, NotStored):
        advice = "free some space" if error.errno in _NO_ROOM else "make it writable"
        message = f"cannot be written: {error.strerror}; {advice}. What was stored before is kept"
        return Problem(error.filename, None, message)
    if isinstance(error, MemoryError):
        return Problem(None, None, "out of memory; what was stored before is kept")
    if isinstance(error, OSError):
        place = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else None
        return Problem(place, None, f"{error.strerror or error}; finished work is kept")
    advice = "this is a fault in evalkit; EVALKIT_DEBUG=1 shows where"
    return Problem(None, None, f"{type(error).__name__}: {error} ({advice})")
