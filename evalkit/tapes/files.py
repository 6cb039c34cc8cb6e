"""Reads and writes tapes: a file for each case, with a readable recording of each trial.

A tape holds no header and no secret.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from evalkit.core import secrets
from evalkit.core.errors import NoAnswer, Refused
from evalkit.core.formats import HOLDOUT_MARK, check_version, digest
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.providers.transport import HttpRequest, HttpResponse, header
from evalkit.system.files import locked, write_whole, writing
from evalkit.tapes import sharing
from evalkit.tapes.modes import FOLDER, PLACEHOLDER_KEY, SUFFIX, is_real_key, tapes_in

Layout = Literal["compact", "spaced", "indented"]

_LAYOUTS: dict[Layout, dict[str, Any]] = {
    "compact": {"separators": (",", ":")},
    "spaced": {},
    "indented": {"indent": 2},
}
_KEY_IN_QUERY = re.compile(r"(?:^|&)(?:api[-_]?)?key=([^&]*)", re.IGNORECASE)
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_REGISTERING = threading.Lock()  # no thread may go on before the key is hidden
_BOUNDARY = re.compile(r'boundary="?([^";]+)')

_VARIABLE = re.compile(r"\$\{(\w+)\}")

FORMAT = 2
OUTSIDE_TRIALS = ""
"""In place of a case's id, for the requests that an agent makes as it starts."""


class TapedRequest(Struct, frozen=True, omit_defaults=True):
    """A request on tape.

    `to` is the method, provider and path. An upload is hashed. `made` lists the values that the
    trial itself had made, with their kinds, and `variables` has a digest of each `${NAME}`.
    `keys` names the secrets in a tool's headers and query, which a replay must stand in for.
    """

    to: str
    body: Any
    made: list[tuple[str, str]] = []
    variables: dict[str, str] = {}
    keys: list[str] = []


class TapedResponse(Struct, frozen=True, omit_defaults=True):
    """A response on tape, in the most readable of three forms that gives back its very bytes."""

    status: int
    type: str
    layout: Layout = "compact"
    ending: str = ""
    json: Any = UNSET
    lines: list[str] | None = None
    base64: bytes | None = None
    location: str = ""

    def body(self) -> bytes:
        if self.json is not UNSET:
            text = _laid_out(secrets.restore_in(self.json), self.layout) + self.ending
        elif self.lines is not None:
            text = secrets.restore_in("\n".join(self.lines))
        else:
            return self.base64 or b""
        return text.encode(errors="backslashreplace")

    def replayed(self, swapped: bytes | None = None) -> HttpResponse:
        body = self.body() if swapped is None else swapped

        def chunks() -> Generator[bytes]:
            yield body

        headers = [("Content-Type", self.type)] if self.type else []
        headers += [("Location", secrets.restore_in(self.location))] if self.location else []
        return HttpResponse(
            self.status, [*headers, ("Content-Length", str(len(body)))], chunks(), True
        )


class TapedCall(Struct, frozen=True, omit_defaults=True):
    """A request and its response. `verbatim` says that a `[holdout]` in it was really said."""

    request: TapedRequest
    response: TapedResponse
    verbatim: bool = False

    @classmethod
    def of(cls, request: TapedRequest, response: TapedResponse) -> "TapedCall":
        return cls(request, response, HOLDOUT_MARK.encode() in response.body())

    @property
    def was_filtered(self) -> bool:
        """Says whether an older release replaced some of the response by `[holdout]`."""
        return not self.verbatim and HOLDOUT_MARK.encode() in self.response.body()


def is_for_tool(request: HttpRequest) -> bool:
    return request.path.startswith(("http://", "https://"))


def hidden(data: Any, public: str) -> Any:
    """Returns a request's data without secrets. Tokens that `public` holds are none."""
    text = json.dumps(secrets.hide_in(data))
    return json.loads(secrets.without_tokens(text, public))


def taped_request(request: HttpRequest, public: str = "") -> TapedRequest:
    path, _, query = request.path.partition("?")
    keys = [header(request.headers, name).rpartition(" ")[2] for name in _KEY_HEADERS]
    for key in keys + _KEY_IN_QUERY.findall(query):
        if is_real_key(key) and not is_for_tool(request):
            with _REGISTERING:
                secrets.register(f"{request.provider.upper()}_API_KEY", key)

    def without_key(found: re.Match[str]) -> str:
        # A tool's `key` may as well name a record.
        is_data = is_for_tool(request) and "api" not in found[0].lower() and len(found[1]) < 30
        return found[0] if is_data else ""

    query = _KEY_IN_QUERY.sub(without_key, query).lstrip("&")
    to = f"{request.method} {request.provider} {path}{'?' if query else ''}{query}"
    to, body = hidden([to, _body_of(request)], public)
    variables = secrets.digests(_VARIABLE.findall(json.dumps([to, body])))
    sent = secrets.hide(f"{request.headers} {request.path}") if is_for_tool(request) else ""
    named = sorted({found[0] for found in _VARIABLE.finditer(sent)})
    return TapedRequest(to, body, [], variables, named)


def missing_keys(root: Path) -> dict[str, str]:
    """Returns a placeholder for each secret that the tapes name and the environment lacks."""
    names: set[str] = set()
    for path in tapes_in(root):
        with suppress(OSError):
            names.update(_VARIABLE.findall(path.read_text("utf-8", "replace")))
    missing = (name for name in names if secrets.is_secret(name) and not os.environ.get(name))
    keys = {name: f"{PLACEHOLDER_KEY}-{name}" for name in missing}
    for name, key in keys.items():
        secrets.register(name, key)
    return keys


def taped_response(status: int, kind: str, body: bytes, public: str = "") -> TapedResponse:
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return TapedResponse(status, kind, base64=body)
    if (plain := secrets.hide(text)) != (masked := secrets.without_tokens(plain, public)):
        text = masked
    with suppress(ValueError, RecursionError):
        data, bare = json.loads(text), text.rstrip("\n")
        for layout in _LAYOUTS:
            if _laid_out(data, layout) == bare:
                return TapedResponse(status, kind, layout, text[len(bare) :], secrets.hide_in(data))
    return TapedResponse(status, kind, lines=secrets.hide(text).split("\n"))


def _laid_out(data: Any, layout: Layout) -> str:
    return json.dumps(data, ensure_ascii=False, **_LAYOUTS[layout])


def _body_of(request: HttpRequest) -> Any:
    body = request.body
    with suppress(ValueError):
        return json.loads(body or b"null")
    if boundary := _BOUNDARY.search(header(request.headers, "content-type")):
        body = body.replace(boundary[1].encode(), b"")  # drawn anew for each upload
    if is_for_tool(request):
        with suppress(UnicodeDecodeError):
            return body.decode()
    return {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}


_LONGEST_NAME = 80
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # git cannot check these out on Windows
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.MsgspecError)
_TOO_LARGE = f"over the limit of {MAX_FILE_BYTES // 2**20} MB"


class TapedTrial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the agent, or else its judge, asked in one trial. `trial` counts from 1."""

    adapter: str
    trial: int
    judge: bool = False
    calls: list[TapedCall]

    @property
    def place(self) -> tuple[str, int, bool]:
        return self.adapter, self.trial, self.judge


class _Tape(Struct, frozen=True):
    format: int
    case: str
    recordings: list[TapedTrial]


def file_name(case: str) -> str:
    """Returns the name of a case's tape. No two ids share one, even where capitals are ignored."""
    if case == OUTSIDE_TRIALS:
        return f"+start{SUFFIX}"
    plain = re.sub(r"[^a-z0-9_-]+", "-", case.lower()).strip("-")[:_LONGEST_NAME]
    if plain == case and not _DEVICE.fullmatch(plain):
        return plain + SUFFIX
    return f"{plain or 'case'}+{digest(['tape', case])}{SUFFIX}"


def read_tape(path: Path) -> list[TapedTrial]:
    name = f"{FOLDER}/{path.name}"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refused.at(name, 1, f"this tape is {_TOO_LARGE}; remove it")
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and type(data.get("format")) is int:
            check_version(data["format"], name, newest=FORMAT)
            if data["format"] == FORMAT:
                sharing.unpack(data)
        return msgspec.convert(data, _Tape).recordings
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Refused.at(name, 1, f"this tape cannot be read: {error.strerror}") from None
    except _DAMAGE as error:
        message = f"this tape is damaged ({error}); restore it, or remove it and record it again"
        raise Refused.at(name, getattr(error, "lineno", 1), message) from None


def change_tape(
    folder: Path, case: str, change: Callable[[list[TapedTrial]], list[TapedTrial]]
) -> None:
    """Applies a change to a tape, under a lock. If nothing changes, nothing is written."""
    path = folder / file_name(case)
    with writing(path), locked(folder):
        before = read_tape(path)
        after = sorted(change(before), key=lambda recording: recording.place)
        if after == sorted(before, key=lambda recording: recording.place):
            return
        if not after:
            path.unlink()
            return
        data: Any = msgspec.to_builtins(_Tape(FORMAT, case, after))
        sharing.pack(data)
        # Half a character, which JSON can hold and UTF-8 cannot, becomes its JSON escape.
        content = json.dumps(data, ensure_ascii=False, indent=2).encode(errors="backslashreplace")
        if len(content) >= MAX_FILE_BYTES:
            raise NoAnswer(f"{FOLDER}/{path.name} would be {_TOO_LARGE}; lower the case's k")
        write_whole(path, content + b"\n")
