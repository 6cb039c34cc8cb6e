"""What several formats refuse in the same words."""

from collections.abc import Collection

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_DEPTH
from evalkit.core.wording import nearest, show, unknown
from evalkit.syntax.nodes import Node

TOO_DEEP = f"the nesting is deeper than the limit of {MAX_DEPTH} levels"
_SLIPS = 2


def too_deep(file: str, line: int) -> Refused:
    return Refused.at(file, line, TOO_DEEP, safe=True)


def malformed(file: str, line: int | None, syntax: str, details: str) -> Problem:
    opening = f"not valid {syntax}"
    return Problem(file, line, opening + details, safe=opening)


def duplicate_key(file: str, line: int, key: str, first: Node) -> Problem:
    message = (
        f"duplicate key {show(key)}, first on line {first.key_line}; keep one, or join the two"
    )
    return Problem(file, line, message, safe="duplicate key")


def safe_unknown(noun: str, word: str, known: Collection[str]) -> str:
    """A key may be a piece of an input, as in `{input: Hi, I am late}`. A slip of ours is not."""
    from rapidfuzz.distance import OSA

    guess = nearest(word, known) or ""
    are_words = all(each.replace("_", "").isalnum() for each in (word, guess))
    is_slip = are_words and OSA.distance(word, guess) <= _SLIPS
    return unknown(noun, word, known) if is_slip else f"unknown {noun}"
