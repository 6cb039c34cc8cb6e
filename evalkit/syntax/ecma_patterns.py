"""Rewrites an ECMA-262 pattern, as JSON Schema has them, for the `regex` package.

A JavaScript engine would have no time limit. Syntax that ECMA-262 lacks is left as it is.
"""

import re

_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e"
    r"\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
_SETS = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "0-9A-Z_a-z",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    r"\s": _SPACE,
    r"\S": _NOT_SPACE,
}
_OUTSIDE_A_CLASS = {
    **{escape: f"[{members}]" for escape, members in _SETS.items()},
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "[]": "(?!)",
    "[^]": "(?s:.)",
}
_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u\{[0-9a-fA-F]+\}|c[A-Za-z]|k<\w+>|[1-9][0-9]?|.)"
)
_POSIX_CLASS = r"\[:[a-z]+:\]"


def translated(pattern: str) -> str:
    flags = "".join(re.findall(r"(?<!\\)\(\?([a-z]+)[-:)]", pattern))
    known = {
        **_OUTSIDE_A_CLASS,
        "$": "$" if "m" in flags else r"\Z",
        ".": "." if "s" in flags else r"[^\n\r\u2028\u2029]",
    }

    def rewrite(found: re.Match[str]) -> str:
        token = found[0]
        if token in known:
            return known[token]
        if token[0] == "[":
            return _class(token)
        if group := re.fullmatch(r"\\k<(\w+)>|\\([1-9][0-9]?)", token):
            name = group[1] or group[2]
            return rf"(?({name})\g<{name}>)"  # A group that took no part matches nothing.
        return _character(token)

    tokens = rf"{_ESCAPE}|\[(?:\\.|{_POSIX_CLASS}|[^\]\\])*+\]|[$.]"
    return re.sub(tokens, rewrite, pattern, flags=re.DOTALL)


def _class(source: str) -> str:
    parts = re.findall(f"{_ESCAPE}|.", source, re.DOTALL)
    written = []
    for at, part in enumerate(parts):
        is_beside_set = part == "-" and (parts[at - 1] in _SETS or parts[at + 1] in _SETS)
        written.append(r"\-" if is_beside_set else _SETS.get(part) or _character(part))
    return "".join(written)


def _character(token: str) -> str:
    if token.startswith(r"\u{"):
        return rf"\U{int(token[3:-1], 16):08x}"
    if token.startswith(r"\u") and len(token) > 2:
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    if token.startswith(r"\c") and len(token) > 2:
        return rf"\x{ord(token[2]) % 32:02x}"
    return token
