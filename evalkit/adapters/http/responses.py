"""Reads one HTTP response: a JSON document, plain text, a stream of events, or a failure."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from evalkit.adapters.http.events import Broken, EventStream
from evalkit.adapters.retrying import Transient
from evalkit.model.errors import AgentError
from evalkit.model.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.model.wording import clip, excerpt, show
from evalkit.syntax.json_data import decode

_TURNED_AWAY = (429, 503)
_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    """The events of a stream, or else one whole body."""

    pieces: list[Any]
    is_stream: bool = False


async def read_answer(
    response: httpx2.Response, stream_end: str | None, *, wants_json: bool
) -> Answer:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if response.is_success and kind == "text/event-stream":
            return await _read_stream(response, EventStream(stream_end))
        body = b"".join([chunk async for chunk in _chunks(response)])
        if not response.is_success:
            raise _failure(response, body)
        text = body.decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise AgentError(f"the reply cannot be read as text: {error}") from None
    if not text:
        raise AgentError(f"the server answered {response.status_code} with an empty body")
    may_be_plain = kind in ("text/plain", "text/markdown") and not wants_json
    try:
        document = decode(text)
    except ValueError:
        if not may_be_plain or _PAGE.match(text):
            seen = f"{kind or 'a body'} that is not JSON: {excerpt(text)}"
            raise AgentError(f"the server answered with {seen}; check url") from None
        document = text
    return Answer([text if may_be_plain and not isinstance(document, dict) else document])


async def _read_stream(response: httpx2.Response, stream: EventStream) -> Answer:
    async for chunk in _chunks(response):
        stream.feed(chunk)
        if stream.has_ended:
            break
    else:
        framing = ("content-length", "transfer-encoding")
        stream.finish(is_framed=any(name in response.headers for name in framing))
    return Answer(stream.pieces, is_stream=True)


async def _chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    """httpx2 decompresses in bounded steps, so the limit holds for what a body expands to."""
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise AgentError(TOO_LARGE)
        yield chunk


def _failure(response: httpx2.Response, body: bytes) -> Exception:
    status = response.status_code
    message = f"the server answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if response.has_redirect_location:
        target = clip(response.headers["location"])
        return AgentError(f"{message} to {target}; redirects are not followed, so correct url")
    if said := _readable(body.decode(errors="replace")):
        message += f": {said}"
    if status in _TURNED_AWAY:
        return Transient(message, response.headers.get("retry-after"))
    return Broken(message) if response.is_server_error else AgentError(message)


def _readable(body: str) -> str:
    with suppress(ValueError, AgentError):
        return show(decode(body), 400)
    return excerpt(body)
