"""A request and its response as a tape holds them: readable, with no header or secret."""

import hashlib
import json
import re
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Literal

from msgspec import UNSET, Struct

from evalkit.adapters.keys import is_real_key
from evalkit.adapters.tap.headers import header
from evalkit.adapters.tap.source import Request, Response
from evalkit.model import secrets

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


class Asked(Struct, frozen=True):
    """`to` is the method, the provider and the path. A body that is not JSON is a digest."""

    to: str
    body: Any


class Answered(Struct, frozen=True, omit_defaults=True):
    """The body is in the most readable of three forms that gives back its very bytes."""

    status: int
    type: str
    layout: Layout = "compact"
    ending: str = ""
    json: Any = UNSET
    lines: list[str] | None = None
    base64: bytes | None = None

    def body(self) -> bytes:
        if self.json is not UNSET:
            text = _laid_out(secrets.restore_in(self.json), self.layout) + self.ending
        elif self.lines is not None:
            text = secrets.restore_in("\n".join(self.lines))
        else:
            return self.base64 or b""
        return text.encode(errors="backslashreplace")

    def replayed(self) -> Response:
        body = self.body()

        def chunks() -> Generator[bytes]:
            yield body

        headers = [("Content-Type", self.type)] if self.type else []
        return Response(self.status, [*headers, ("Content-Length", str(len(body)))], chunks(), True)


class Call(Struct, frozen=True):
    request: Asked
    response: Answered


def asked(request: Request) -> Asked:
    path, _, query = request.path.partition("?")
    keys = [header(request.headers, name).rpartition(" ")[2] for name in _KEY_HEADERS]
    for key in keys + _KEY_IN_QUERY.findall(query):
        if is_real_key(key):
            with _REGISTERING:
                secrets.register(f"{request.provider.upper()}_API_KEY", key)
    query = _KEY_IN_QUERY.sub("", query).lstrip("&")
    to = f"{request.method} {request.provider} {path}{'?' if query else ''}{query}"
    return Asked(secrets.hide(to), secrets.hide_in(_body_of(request)))


def answered(status: int, kind: str, body: bytes) -> Answered:
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return Answered(status, kind, base64=body)
    with suppress(ValueError, RecursionError):
        data, bare = json.loads(text), text.rstrip("\n")
        for layout in _LAYOUTS:
            if _laid_out(data, layout) == bare:
                return Answered(status, kind, layout, text[len(bare) :], secrets.hide_in(data))
    return Answered(status, kind, lines=secrets.hide(text).split("\n"))


def _laid_out(data: Any, layout: Layout) -> str:
    return json.dumps(data, ensure_ascii=False, **_LAYOUTS[layout])


def _body_of(request: Request) -> Any:
    body = request.body
    with suppress(ValueError):
        return json.loads(body or b"null")
    if boundary := _BOUNDARY.search(header(request.headers, "content-type")):
        body = body.replace(boundary[1].encode(), b"")  # drawn anew for each upload
    return {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
