"""Sends HTTP requests to model servers, for the tap, model adapters and judges alike.

It uses http.client, which adds no header of its own and hands over its socket, so that another
thread can end a wait by shutting that socket.
"""

import base64
import functools
import os
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from select import POLLIN, poll
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from evalkit.core.errors import NoAnswer
from evalkit.core.trials import Provider

Headers = list[tuple[str, str]]

TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "HTTPLIB2_CA_CERTS",
)
"""Each names a file of the certificates that some kind of client trusts."""

_OF_ONE_HOP = frozenset(
    ("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding")
)
_COMPRESSIONS = ("gzip", "x-gzip", "deflate")
_STEP_BYTES = 256 * 1024

_CHUNK_BYTES = 64 * 1024
_IDLE_SECONDS = 4.0  # many servers close an idle connection after 5


@dataclass(frozen=True)
class HttpRequest:
    """A request to a model. `path`, with its query, follows the provider's base URL."""

    provider: Provider
    method: str
    path: str
    headers: Headers
    body: bytes


@dataclass(frozen=True)
class HttpResponse:
    """A response whose body arrives as `chunks`, which raise OSError if it breaks off."""

    status: int
    headers: Headers
    chunks: Generator[bytes]
    is_replayed: bool = False
    is_scripted: bool = False
    holds_no_call: bool = False
    """A script knows this of its response, even of one that is broken on purpose."""


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def passed_on(headers: Headers, *also_dropped: str) -> Headers:
    dropped = _OF_ONE_HOP.union(also_dropped)
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def readable_codings(accepted: str) -> str:
    """Returns an Accept-Encoding without the codings that `Decoder` cannot undo."""
    offered = accepted.split(",")
    known = (*_COMPRESSIONS, "identity")
    kept = [each for each in offered if each.partition(";")[0].strip().lower() in known]
    return ",".join(kept).strip() or "identity"


class Decoder:
    """Undoes a body's Content-Encoding, in steps of bounded size. It raises ValueError."""

    def __init__(self, headers: Headers) -> None:
        self._coding = header(headers, "content-encoding").strip().lower() or "identity"
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header

    def decode(self, chunk: bytes) -> Iterator[bytes]:
        if self._coding == "identity":
            yield chunk
            return
        if self._coding not in _COMPRESSIONS:
            raise ValueError(f"it is compressed as {self._coding}, and only gzip can be read")
        try:
            while piece := self._inflater.decompress(chunk, _STEP_BYTES):
                yield piece
                chunk = self._inflater.unconsumed_tail
        except zlib.error as error:
            raise ValueError(f"it cannot be decompressed: {error}") from None


class Unreachable(ConnectionError):
    """No connection to the server could be made."""


class Cancellation:
    """Lets another thread end one request to a model."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def watch(self, held: socket.socket | None) -> None:
        with self._lock:
            self._socket = held
            if self.is_cancelled:
                raise ConnectionAbortedError("the agent no longer waits")

    def cancel(self) -> None:
        with self._lock, suppress(OSError):
            self.is_cancelled = True
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS


class Transport:
    """Sends requests, and keeps connections alive. `environment` has the user's proxy settings."""

    def __init__(self, environment: Mapping[str, str], connect_seconds: float) -> None:
        self._seconds = connect_seconds
        self._proxies = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(environment.items())  # lower case comes last, and wins
            if name.lower().endswith("_proxy") and value
        }
        self._roots = frozenset(filter(None, map(environment.get, TRUST_VARIABLES)))
        self._idle: dict[SplitResult, list[tuple[HTTPConnection, float]]] = {}
        self._lock = threading.Lock()

    def send(
        self, url: SplitResult, target: str, request: HttpRequest, cancellation: Cancellation
    ) -> HttpResponse:
        """Asks the server at `url` for `target`, and raises OSError if no response begins."""
        proxy = self._proxy_for(url)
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
            cancellation.watch(connection.sock)
            connection.putrequest(request.method, target, skip_host=True, skip_accept_encoding=True)
            for name, value in headers:
                connection.putheader(name, value)
            with suppress(BrokenPipeError, ConnectionResetError):  # it may have answered early
                connection.endheaders(request.body)
            reply = connection.getresponse()
        except (OSError, HTTPException) as error:
            connection.close()
            raise ConnectionError(str(error)) from None
        chunks = _body(reply, connection, cancellation, lambda: self._keep(url, connection))
        return HttpResponse(reply.status, passed_on(reply.getheaders()), chunks)

    def tunnel(self, host: str, port: int, *, is_direct: bool) -> socket.socket:
        """Returns a plain connection to a server, through the user's proxy unless `is_direct`."""
        address = host_and_port(host, port)
        proxy = None if is_direct else self._proxy_for(urlsplit(f"https://{address}"))
        first = f"{proxy.hostname}:{proxy.port or 80}" if proxy else address
        connection = HTTPConnection(first, timeout=self._seconds)
        if proxy:
            connection.set_tunnel(address, headers=_proxy_headers(proxy))
        connection.connect()
        opened: socket.socket = connection.sock
        opened.settimeout(None)
        return opened

    def tls(self) -> ssl.SSLContext:
        return _trusting(self._roots, *map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))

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
            raise NoAnswer(f"evalkit can use an http:// proxy only, not {parts.scheme}; {advice}")
        return parts

    def _connect(self, url: SplitResult, proxy: SplitResult | None) -> HTTPConnection:
        address = f"{proxy.hostname}:{proxy.port or 80}" if proxy else _host(url)
        connection: HTTPConnection
        if url.scheme == "http":
            connection = HTTPConnection(address, timeout=self._seconds)
        else:
            connection = HTTPSConnection(address, timeout=self._seconds, context=self.tls())
            if proxy:
                connection.set_tunnel(_host(url), headers=_proxy_headers(proxy))
        try:
            connection.connect()
        except (OSError, HTTPException) as error:
            connection.close()
            raise Unreachable(str(error)) from None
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
    reply: HTTPResponse,
    connection: HTTPConnection,
    cancellation: Cancellation,
    keep: Callable[[], None],
) -> Generator[bytes]:
    is_reusable = False
    try:
        while chunk := reply.read1(_CHUNK_BYTES):
            yield chunk
        cancellation.watch(None)
        if reply.length:
            raise ConnectionError(f"the reply ended {reply.length:,} bytes early")
        is_reusable = not reply.will_close
    except (HTTPException, ValueError):
        raise ConnectionError("the reply broke off") from None
    finally:
        reply.close()
        keep() if is_reusable else connection.close()


@functools.cache
def _trusting(roots: frozenset[str], *certificates: str | None) -> ssl.SSLContext:
    """Returns a TLS context that trusts what the providers' SDKs trust, and the files `roots`."""
    import httpx2

    context = httpx2.create_ssl_context()
    for file in roots:
        with suppress(OSError):
            context.load_verify_locations(file)
    return context


def _host(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _basic(url: SplitResult) -> str:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    return {"Proxy-Authorization": _basic(proxy)} if proxy.username else {}


def host_and_port(host: str, port: int, *usual_ports: int) -> str:
    """Returns an address as a URL spells it, without the port if that is a usual one."""
    name = f"[{host}]" if ":" in host else host
    return name if port in usual_ports else f"{name}:{port}"
