"""Sends requests from many threads, each under a limit that trickling bytes cannot stretch.

A blocking client limits each read but not their sum, so requests run on an event loop, where
one can be cancelled at any point.
"""

import asyncio
import os
import re
import ssl
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from evalkit.adapters.base import CannotStart
from evalkit.adapters.http.requests import PORT, AgentRequest, HttpSettings
from evalkit.adapters.http.streams import EventStream
from evalkit.adapters.retries import STOPPED, Transient
from evalkit.core.errors import AgentError
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.core.wording import clip, excerpt, show
from evalkit.providers.parts import BrokenReply
from evalkit.providers.streams import EVENTS, JSON_LINES
from evalkit.syntax.json_data import decode

# Python's jar files them under "localhost.local", and sends no Secure cookie over plain HTTP.
_ATTRIBUTES = re.compile(r";\s*(secure|domain\s*=\s*\.?localhost)\s*(?=;|$)", re.IGNORECASE)

_TURNED_AWAY = (429, 503)
_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)


def keep_local(jar: httpx2.Cookies, response: httpx2.Response) -> None:
    """Keeps the cookies of a server on this machine, as a browser would."""
    for cookie in list(jar.jar):
        if cookie.secure or cookie.domain == ".localhost":
            jar.jar.clear(cookie.domain, cookie.path, cookie.name)
    lines = response.headers.get_list("set-cookie")
    headers = [("set-cookie", _ATTRIBUTES.sub("", line)) for line in lines]
    jar.extract_cookies(httpx2.Response(200, headers=headers, request=response.request))


@dataclass(frozen=True)
class AgentResponse:
    """What the agent answered: the events of a stream, or else one whole body."""

    pieces: list[Any]
    is_stream: bool = False


async def read_answer(
    response: httpx2.Response, stream_end: str | None, *, wants_json: bool
) -> AgentResponse:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if response.is_success and kind in (EVENTS, *JSON_LINES):
            return await _read_stream(response, EventStream(stream_end, is_lines=kind != EVENTS))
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
    return AgentResponse([text if may_be_plain and not isinstance(document, dict) else document])


async def _read_stream(response: httpx2.Response, stream: EventStream) -> AgentResponse:
    async for chunk in _chunks(response):
        stream.feed(chunk)
        if stream.has_ended:
            break
    else:
        framing = ("content-length", "transfer-encoding")
        stream.finish(is_framed=any(name in response.headers for name in framing))
    return AgentResponse(stream.pieces, is_stream=True)


async def _chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Yields the decompressed body, up to the limit on a reply's size."""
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
        return Transient.after(message, response.headers)
    return BrokenReply(message) if response.is_server_error else AgentError(message)


def _readable(body: str) -> str:
    with suppress(ValueError, AgentError):
        return show(decode(body), 400)
    return excerpt(body)


_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_CLOSE_SECONDS = 2.0


class Sender:
    def __init__(self, settings: HttpSettings, address: httpx2.URL) -> None:
        self._settings = settings
        self.has_connected = False
        self._uses_proxies = not settings.start and address.host not in _LOCAL_HOSTS
        try:
            # Loading the trusted certificates is slow, and plain HTTP needs none.
            is_secure = address.scheme == "https"
            self._tls = (
                httpx2.create_ssl_context()
                if is_secure
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
            self.new_client()
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise CannotStart(f"check the proxy and certificate variables: {error}") from None
        self._lock, self._is_closed = threading.Lock(), False
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def new_client(self) -> httpx2.AsyncClient:
        """Returns a client that keeps cookies, but no connection.

        When a reused connection fails, nobody can tell whether the request arrived.
        """
        return httpx2.AsyncClient(
            verify=self._tls,
            trust_env=self._uses_proxies,
            timeout=None,
            limits=httpx2.Limits(max_keepalive_connections=0),
            headers={"accept": "application/json, text/event-stream, */*;q=0.1"},
        )

    def send(
        self, client: httpx2.AsyncClient, request: AgentRequest, port: int, limit: float
    ) -> AgentResponse:
        """Sends a request, and raises TimeoutError after `limit` seconds."""
        with self._lock:
            if self._is_closed:
                raise AgentError(STOPPED)
            url = request.url.replace(PORT, str(port))
            future = asyncio.run_coroutine_threadsafe(self._send(client, request, url), self._loop)
        try:
            return future.result(max(0, limit))
        except CancelledError:
            raise AgentError(STOPPED) from None
        finally:
            with self._lock:
                if not self._is_closed:
                    future.cancel()

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._loop.call_soon_threadsafe(self._closing.set)
            self._is_closed = True
        self._thread.join(_CLOSE_SECONDS)

    def _serve(self) -> None:
        # On leaving, the runner cancels the requests that are still open.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("send_request_headers.started"):
            self.has_connected |= details["request"].method != b"CONNECT"

    async def _send(
        self, client: httpx2.AsyncClient, request: AgentRequest, url: str
    ) -> AgentResponse:
        settings = self._settings
        try:
            async with client.stream(
                request.method,
                url,
                headers=[(name.encode(), value) for name, value in request.headers.items()],
                content=request.content,
                extensions={"trace": self._trace},
            ) as response:
                if response.url.host in _LOCAL_HOSTS:
                    keep_local(client.cookies, response)
                wants_json = bool(settings.map)
                return await read_answer(response, settings.stream_end, wants_json=wants_json)
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise Transient(f"cannot connect to {clip(settings.url)}: {_cause(error)}") from None
        except (httpx2.InvalidURL, httpx2.LocalProtocolError) as error:
            raise AgentError(f"the request cannot be sent: {_cause(error)}") from None
        except httpx2.DecodingError as error:
            raise BrokenReply(f"the reply cannot be decompressed: {_cause(error)}") from None
        except (httpx2.HTTPError, OSError) as error:
            raise BrokenReply(
                f"the connection broke before the reply was whole: {_cause(error)}"
            ) from None


def _cause(error: BaseException) -> str:
    """Returns the innermost useful message, since the outer exceptions are often blank."""
    said = ""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ConnectionError) and inner.errno:
            return os.strerror(inner.errno)
        said = said or str(inner)
        members = inner.exceptions if isinstance(inner, BaseExceptionGroup) else ()
        inner = members[0] if members else inner.__cause__ or inner.__context__
    return clip(said or type(error).__name__)
