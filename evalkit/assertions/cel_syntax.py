"""Splits a CEL expression into tokens, for the little that evalkit reads of its source."""

import functools
import re

NUL_STAND_IN = "\ufdd0"
"""The runtime cuts text at NUL, so this non-character takes its place in data and literals."""

_TOKEN = r"""(?sx)
    //[^\n]*
  | [bB]?[rR](?: \"\"\".*?\"\"\" | '''.*?''' | "[^"]*" | '[^']*' )
  | [bB]?(?: \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?'''
           | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
  | `[^`]*` | \w+ | \S
"""
_NUL_ESCAPES = ("\0", r"\x00", r"\X00", r"\000", r"\u0000", r"\U00000000")


@functools.lru_cache(maxsize=1024)
def tokens(source: str) -> tuple[str, ...]:
    """Returns the tokens less comments, padded so that every token has two neighbours."""
    return ("", *(one for one in re.findall(_TOKEN, source) if not one.startswith("//")), "")


def is_string(token: str) -> bool:
    return len(token) > 1 and token[-1] in "\"'"


def names(source: str) -> list[int]:
    """Returns the places of the tokens that are variables, and not fields or functions."""
    found = tokens(source)
    return [
        at
        for at, token in enumerate(found)
        if token.isidentifier() and found[at + 1] != "(" and not _is_field(found, at)
    ]


def path_at(source: str, at: int) -> list[str]:
    """Returns the steps of a path such as state.items[0].id that starts at this token."""
    found = (*tokens(source), "", "", "")
    steps = [found[at]]
    while True:
        first, second, third = found[at + 1 : at + 4]
        if first == "." and second == "?":
            at, second, third = at + 1, third, found[at + 4]
        if first == "." and third != "(":
            steps.append(second.strip("`"))
            at += 2
        elif first == "[" and third == "]" and (second.isdigit() or is_string(second)):
            steps.append(second.strip("\"'"))
            at += 3
        else:
            return steps


def guarded(source: str) -> str:
    """Rewrites an expression to keep NUL, and to call evalkit's versions of two functions."""

    def rewrite(found: re.Match[str]) -> str:
        token = found[0]
        if token in ("substring", "matches") and source[found.end() :].lstrip().startswith("("):
            return f"{token}_guarded"
        if is_string(token) and token[0] in "\"'":
            return re.sub(r"(?s)\0|\\(?:[xX]00|000|u0000|U0{8}|.)", _replace_nul, token)
        return token

    return re.sub(_TOKEN, rewrite, source)


def _replace_nul(found: re.Match[str]) -> str:
    return NUL_STAND_IN if found[0] in _NUL_ESCAPES else found[0]


def _is_field(found: tuple[str, ...], at: int) -> bool:
    return found[at - 1] == "." or (found[at - 1] == "?" and found[at - 2] == ".")
