"""Keeps the values behind ${NAME} settings out of all that is stored or shown.

The whole process shares the register, so that a message can hide a value before it is clipped: half
a key is still a leak.
"""

import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")

SHORTEST = 4
"""Hiding a value such as "1" would garble every report, and protect nothing."""
_BACKSLASH = r"\\{1,8}"  # Each time that escaped text is escaped again, they double.
_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(?:^|_)(?:PASS|PAT|PIN|AUTH|COOKIE))(?:_?\d+)?$",
    re.IGNORECASE,
)
_SHORTEST_TOKEN = 12
_URL_PASSWORD = re.compile(r"://[^\s/:@\"]*:([^\s/@\"\\]+)@")
_NAMED_TOKEN = re.compile(
    r"(?:(?:(?:access|refresh|id|auth|api|session)[_-]?token|(?<![\w-])token|api[_-]?key|secret"
    r"|password)(?:\\*\": ?\\*\"|=)|\bBearer )(?=[\w.~+/%-]*\d)([\w.~+/%-]{12,})",
    re.IGNORECASE,
)
_JWT_SIGNATURE = re.compile(r"\beyJ[\w-]+\.eyJ[\w-]+\.([\w-]+)")
_TOKEN_PREFIX = re.compile(r"eyJ[\w-]+\.[\w-]+\.|A[KS]IA|[a-z]{2,5}[_-](?:live_|test_|proj-)?|")
_DETECTORS = ("aws", "github_token", "gitlab_token", "openai", "sendgrid", "slack", "stripe")
_HINT = re.compile(
    r"token|api[_-]?key|secret|password|bearer |eyj|://[^/ ]*@"
    r"|akia|asia|gh[pousr]_|gl[a-z]{2,5}-|sk-|sg\.|xox|k_live"
)
"""Lower-case text without any of these is not worth loading the detectors for."""
_HINT_STARTS = (
    *("token", "api", "secret", "password", "bearer ", "eyj", "@", "akia", "asia", "gh", "gl"),
    *("sk-", "sg.", "xox", "k_live"),
)
STAND_IN = re.compile("HIDDEN0*")

_values: dict[str, str] = {}
_placeholders: dict[str, str] = {}
_pattern: re.Pattern[str] | None = None


def register(name: str, value: str) -> None:
    global _pattern
    if len(value.strip()) < SHORTEST or value in _placeholders:
        return
    placeholder = f"${{{name}}}"
    _values[placeholder] = value
    # Placeholders stand for themselves, so that hiding twice is the same as hiding once.
    _placeholders.update(dict.fromkeys((value, value.strip(), placeholder), placeholder))
    longest_first = sorted(enumerate(_placeholders), key=lambda each: -len(each[1]))
    spelt = (f"{''.join(map(_spellings, form))}(?P<n{index}>)" for index, form in longest_first)
    # Looking ahead at the first character passes over ordinary text several times faster.
    starts = re.escape("\\%&+" + "".join(form[0] for form in _placeholders))
    _pattern = re.compile(f"(?=[{starts}])(?:{'|'.join(spelt)})")


@functools.cache
def _spellings(character: str) -> str:
    """Returns a pattern for a character as it is, and as JSON, Python, HTML or a URL escape it."""
    code = ord(character)
    if character.isascii() and character.isalnum():  # Seldom escaped, and quick to compile.
        return rf"(?:{character}|&#{code};|(?i:\\u{code:04x}))"
    from html.entities import html5

    utf8 = character.encode(errors="surrogateescape")
    utf16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    numbered = (
        "".join(f"{_BACKSLASH}u{unit}" for unit in utf16),
        "".join(f"(?:%(?:25)?|{_BACKSLASH}x){byte:02x}" for byte in utf8),
        f"{_BACKSLASH}[xu]0*{code:x}",
        f"&#(?:0*{code}|x0*{code:x});",
    )
    forms = [
        f"(?i:{'|'.join(numbered)})",
        *(f"&{name}" for name, text in html5.items() if text == character and ";" in name),
        _BACKSLASH + _LETTER_ESCAPES.get(character, re.escape(character)),
        "[ +]" if character == " " else re.escape(character),
    ]
    return f"(?:{'|'.join(forms)})"


def register_environment() -> None:
    """Registers the variables that are named as secrets, since an agent inherits them all."""
    for name, value in os.environ.items():
        is_token = len(value) >= _SHORTEST_TOKEN and not value.startswith(("/", "evalkit-"))
        if is_token and _SECRET_NAME.search(name):
            register(name, value)
        elif (found := _URL_PASSWORD.search(value)) and len(found[1]) >= _SHORTEST_TOKEN:
            register(f"{name}_PASSWORD", found[1])


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def digests(names: Iterable[str]) -> dict[str, str]:
    """Returns a digest of each of these variables that is a setting, and not a secret."""
    values = {name: os.environ.get(name) for name in sorted(names) if not is_secret(name)}
    return {
        name: hashlib.sha256(os.fsencode(without_tokens(value))).hexdigest()[:8]
        for name, value in values.items()
        if value is not None
    }


def without_tokens(text: str, public: str = "", seen: dict[str, str] | None = None) -> str:
    """Replaces what looks like a credential, unless `public` holds it too.

    The stand-in keeps the prefix and length, so that a check for a leaked key still fails on it.
    Each token is put into `seen` with its stand-in.
    """

    def stand_in(found: re.Match[str]) -> str:
        start, end = (at - found.start() for at in found.span(found.re.groups and 1))
        token = found[0][start:end]
        if token in public or token.startswith("${") or STAND_IN.search(token):
            return found[0]
        prefix = "" if found.re is _URL_PASSWORD else _TOKEN_PREFIX.findall(token)[0]
        hidden = f"{prefix}HIDDEN".ljust(len(token), "0")
        if seen is not None:
            seen[token] = hidden
        return found[0][:start] + hidden + found[0][end:]

    def whole(found: re.Match[str]) -> str:
        is_inside = found.string[found.start() - 1 : found.start()].isalnum()  # as in base64
        is_inside = is_inside and found.string[found.start() - 2] != "\\"
        return found[0] if is_inside else re.sub(r".+", stand_in, found[0])

    for pattern in (_URL_PASSWORD, _JWT_SIGNATURE, _NAMED_TOKEN):
        text = pattern.sub(stand_in, text)
    if re.search(r"[\w-]{20}", text):
        for pattern in _token_patterns():
            text = pattern.sub(whole, text)
    return text


def without_tokens_in(data: T, public: object) -> T:
    """Replaces the tokens in nested data, also where one is repeated away from its field."""
    whole = json.dumps(msgspec.to_builtins(data, enc_hook=str))
    lowered = whole.lower()
    # Looking for plain words is far quicker than the pattern, and most trials have none.
    if not any(map(lowered.__contains__, _HINT_STARTS)) or not _HINT.search(lowered):
        return data
    stated = repr(public)
    seen: dict[str, str] = {}
    without_tokens(whole, stated, seen)

    def change(text: str) -> str:
        for token, hidden in seen.items():
            text = text.replace(token, hidden) if len(token) >= _SHORTEST_TOKEN else text
        return without_tokens(text, stated)

    return map_text(data, change) if seen else data


@functools.cache
def _token_patterns() -> list[re.Pattern[str]]:
    from importlib import import_module

    modules = (import_module(f"detect_secrets.plugins.{name}") for name in _DETECTORS)
    return [
        kind.denylist[0]
        for module in modules
        for name, kind in vars(module).items()
        if name.endswith("Detector") and kind.__module__ == module.__name__
    ]


def are_known() -> bool:
    return _pattern is not None


def hide(text: str) -> str:
    return _pattern.sub(_placeholder_of, text) if _pattern else text


def hide_in(data: Any) -> Any:
    return map_text(data, hide) if _pattern else data


def restore_in(data: Any) -> Any:
    """Undoes `hide_in`, so that stored observations are graded as the agent gave them."""
    return map_text(data, _restore) if _pattern else data


def _placeholder_of(found: re.Match[str]) -> str:
    return list(_placeholders.values())[int(str(found.lastgroup).removeprefix("n"))]


def _restore(text: str) -> str:
    for placeholder, value in _values.items():
        text = text.replace(placeholder, value)
    return text


def map_text(data: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy of nested data in which every text, keys included, has been changed."""
    if isinstance(data, str):
        return data if (changed := change(data)) == data else changed
    if isinstance(data, list | tuple):
        return type(data)(map_text(item, change) for item in data)
    if isinstance(data, dict):
        return {map_text(key, change): map_text(item, change) for key, item in data.items()}
    if isinstance(data, Struct):
        fields = msgspec.structs.asdict(data)
        return replace(data, **{name: map_text(item, change) for name, item in fields.items()})
    return data
