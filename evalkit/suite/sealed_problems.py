"""A problem in a holdout case says where it is, and quotes nothing from it."""

import re

from evalkit.model.errors import Problem

_HARMLESS = re.compile(r"(?:unknown (?:key|column)|duplicate key|the file is|cannot (?:be )?read)")
_CELL = re.compile(r"[^:\"]*[A-Z]+\d+: ")
_QUOTATION = re.compile(r""", but |[:;"'`(\[{\n]""")


def seal_problems(problems: list[Problem], start: int) -> None:
    problems[start:] = [Problem(p.file, p.line, sealed(p.message)) for p in problems[start:]]


def sealed(message: str) -> str:
    cell = found[0] if (found := _CELL.match(message)) else ""
    body = message.removeprefix(cell)
    if _HARMLESS.match(body):
        return message
    opening = _QUOTATION.split(body, maxsplit=1)[0].strip()
    if opening == body:
        return message
    return f"{cell}{opening} (holdout is sealed: `evalkit lint --reveal` shows the rest)"
