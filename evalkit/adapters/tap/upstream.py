"""Sends a request on to the real model.

It uses http.client, which adds no header of its own and hands over its socket: a wait for the
model is as long as the agent's, and another thread ends it by shutting that socket.
"""

import base64
import functools
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from select import POLLIN, poll
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from evalkit.adapters.tap.headers import header, passed_on, readable_codings
from evalkit.adapters.tap.routes import Route
from evalkit.adapters.tap.source import NoAnswer, Request, Response

_CHUNK_BYTES = 64 * 1024
_IDLE_SECONDS = 4.0  # many servers close an idle connection after 5


class Cord:
    """Lets another thread end one exchange with upstream."""

    def __init__(self) -> None:
        self.is_cut = False
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def hold(self, held: socket.socket | None) -> None:
        with self._lock:
            self._socket = held
            if self.is_cut:
                raise ConnectionAbortedError("the agent no longer waits")

    def cut(self) -> None:
        with self._lock, suppress(OSError):
            self.is_cut = True
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS


class Upstreams:
    """Keeps connections alive between requests. `environment` holds the user's proxy settings."""

    def __init__(self, environment: Mapping[str, str], connect_seconds: float) -> None:
        self._seconds = connect_seconds
        self._proxies = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(environment.items())  # lower case comes last, and wins
            if name.lower().endswith("_proxy") and value
        }
        self._idle: dict[SplitResult, list[tuple[HTTPConnection, float]]] = {}
        self._lock = threading.Lock()

    def send(self, route: Route, request: Request, cord: Cord) -> Response:
        """It raises OSError if no response begins."""
        url = route.upstream
        assert url
        proxy, target = self._proxy_for(url), route.target(request.path)
        headers = [("Host", _host(url))] + [
            (name, readable_codings(value) if name.lower() == "accept-encoding" else value)
            for name, value in passed_on(request.headers, "host", "content-length", "expect")
        ]
        if url.username:
            headers = [*passed_on(headers, "authorization"), ("Authorization", _basic(url))]
        if request.body or header(request.headers, "content-length"):
            headers.append(("Content-Length", str(len(request.body))))
        if proxy and url.scheme == "http":
            target = f"http://{_host(url)}{target}"
            headers += _proxy_headers(proxy).items()
        connection = self._reused(url) or self._connect(url, proxy)
        try:
            cord.hold(connection.sock)
            connection.putrequest(request.method, target, skip_host=True, skip_accept_encoding=True)
            for name, value in headers:
                connection.putheader(name, value)
            with suppress(BrokenPipeError, ConnectionResetError):  # it may have answered early
                connection.endheaders(request.body)
            reply = connection.getresponse()
        except (OSError, HTTPException) as error:
            connection.close()
            raise ConnectionError(str(error)) from None
        chunks = _body(reply, connection, cord, lambda: self._keep(url, connection))
        return Response(reply.status, passed_on(reply.getheaders()), chunks)

    def close(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop()[0].close()

    def _proxy_for(self, url: SplitResult) -> SplitResult | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(_host(url), self._proxies):
            return None
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme != "http":
            advice = f"set {url.scheme.upper()}_PROXY to one, or add {url.hostname} to NO_PROXY"
            raise NoAnswer(f"the tap can use an http:// proxy only, not {parts.scheme}; {advice}")
        return parts

    def _connect(self, url: SplitResult, proxy: SplitResult | None) -> HTTPConnection:
        address = f"{proxy.hostname}:{proxy.port or 80}" if proxy else _host(url)
        connection: HTTPConnection
        if url.scheme == "http":
            connection = HTTPConnection(address, timeout=self._seconds)
        else:
            connection = HTTPSConnection(address, timeout=self._seconds, context=_tls())
            if proxy:
                connection.set_tunnel(_host(url), headers=_proxy_headers(proxy))
        try:
            connection.connect()
        except (OSError, HTTPException) as error:
            connection.close()
            raise ConnectionError(str(error)) from None
        connection.sock.settimeout(None)
        return connection

    def _reused(self, url: SplitResult) -> HTTPConnection | None:
        with self._lock:
            while idle := self._idle.get(url):
                connection, since = idle.pop()
                closed = poll()
                closed.register(connection.sock, POLLIN)
                if time.monotonic() - since < _IDLE_SECONDS and not closed.poll(0):
                    return connection
                connection.close()
        return None

    def _keep(self, url: SplitResult, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.setdefault(url, []).append((connection, time.monotonic()))


def _body(
    reply: HTTPResponse, connection: HTTPConnection, cord: Cord, keep: Callable[[], None]
) -> Generator[bytes]:
    is_reusable = False
    try:
        while chunk := reply.read1(_CHUNK_BYTES):
            yield chunk
        cord.hold(None)
        if reply.length:
            raise ConnectionError(f"the reply ended {reply.length:,} bytes early")
        is_reusable = not reply.will_close
    except (HTTPException, ValueError):
        raise ConnectionError("the reply broke off") from None
    finally:
        reply.close()
        keep() if is_reusable else connection.close()


def _tls() -> ssl.SSLContext:
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _trusting(*certificates: str | None) -> ssl.SSLContext:
    """It trusts what the SDKs trust. httpx2 reads the variables itself."""
    import httpx2

    return httpx2.create_ssl_context()


def _host(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _basic(url: SplitResult) -> str:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    return {"Proxy-Authorization": _basic(proxy)} if proxy.username else {}
