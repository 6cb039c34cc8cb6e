"""Runs a command, prints its answer with holdout hidden, and gives the exit code."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec

from evalkit.cli.app import COMMANDS, complete, parse
from evalkit.cli.flags import Flags
from evalkit.cli.interrupts import INTERRUPTED, Interrupts
from evalkit.core import secrets
from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import count
from evalkit.reporting.screen import Screen, on_github
from evalkit.suite.config import project_or_default
from evalkit.system.files import NotStored

EXIT_CODES = {"green": 0, "red": 1, "inconclusive": 3}
REFUSED = 2
JSON_FORMAT = 1
_SHOWN_PROBLEMS = 200
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def dispatch(argv: list[str], interrupts: Interrupts) -> int:
    if "_EVALKIT_COMPLETE" in os.environ:
        complete()
    name, words = _split_command(argv)
    as_json = "--json" in argv and not {"-h", "--help"} & set(argv)
    out = _claim_stdout() if as_json else sys.stdout
    for stream in (out, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    flags = Flags()
    try:
        with interrupts.raising():
            if (call := parse(name, words)) is None:
                return 0
            flags = call.flags
            answer = call.run()
            code = INTERRUPTED if answer.interrupted else EXIT_CODES[answer.colour]
            with _printing(out):
                if as_json:
                    _print_json(
                        out, name, code == 0, flags.seal().hide_in(answer.as_json(answer.result))
                    )
                else:
                    answer.show(Screen(out, flags.seal().hide), answer.result)
                if name and flags.project and answer.report and on_github():
                    from evalkit.commands.report import Report
                    from evalkit.reporting.github import announce

                    announce(name, Report(flags.project, **answer.report))
        return code
    except Refused as refusal:
        code, problems = REFUSED, refusal.problems
    except KeyboardInterrupt:
        flags, code, problems = Flags(), INTERRUPTED, [Problem(None, None, "interrupted")]
    except Exception as error:
        if os.environ.get("EVALKIT_DEBUG"):
            raise
        code, problems = EXIT_CODES["inconclusive"], [_unexpected(error)]
    with suppress(OSError), _printing(out):
        problems = flags.seal().hide_in(problems)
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
    """Returns the command's name, and all the other words."""
    for place, word in enumerate(argv):
        if not word.startswith("-") and argv[place - 1 : place] != ["-C"]:
            return word, [*argv[:place], *argv[place + 1 :]]
    return None, list(argv)


def _claim_stdout() -> TextIO:
    """Keeps stdout for the JSON, and sends whatever else is printed to stderr."""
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
    from evalkit.reporting.github import annotate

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
