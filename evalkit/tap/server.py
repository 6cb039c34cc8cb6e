"""Listens on the loopback address, and speaks HTTP/1.1 with the agent."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import h11
import msgspec

from evalkit.core.errors import NoAnswer
from evalkit.core.limits import MAX_REQUEST_BYTES
from evalkit.providers.transport import Headers, HttpResponse, header, passed_on
from evalkit.tap.routes import HOST

_READ_BYTES = 64 * 1024
_PHRASES = {status.value: status.phrase for status in HTTPStatus}

_RETRY_SECONDS = 0.05


class TooLarge(NoAnswer):
    def __init__(self) -> None:
        limit = f"{MAX_REQUEST_BYTES // 2**20} MB"
        super().__init__(f"a request to the model is over the tap's limit of {limit}")


class Refusal(NoAnswer):
    """The sandbox forbids a request's host. The proxy has already noted that for the trial."""


class AgentConnection:
    """One connection from the agent. Once it has left, reading raises OSError.

    Writing then only sets `is_gone`.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self.is_gone = connection, False
        self.origin = ""
        """The scheme, host and port of the tunnel that its requests come through, if any."""
        self._http = h11.Connection(h11.SERVER)
        self._waiting: list[h11.Event] = []
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read_head(self) -> tuple[str, str, Headers]:
        """Reads the next request's method, target and headers."""
        head = self._next()
        if not isinstance(head, h11.Request):
            raise ConnectionResetError
        headers = [(k.decode(), v.decode("latin-1")) for k, v in head.headers.raw_items()]
        return head.method.decode(), head.target.decode(), headers

    def read_body(self, headers: Headers) -> bytes:
        if int(header(headers, "content-length") or 0) > MAX_REQUEST_BYTES:
            raise TooLarge
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := self._next(), h11.Data):
            body += event.data
            if len(body) > MAX_REQUEST_BYTES:
                raise TooLarge
        return bytes(body)

    def begin(self, response: HttpResponse, *, waits: bool = False) -> None:
        """Begins a response. If it `waits`, the head goes out with the body, in one write."""
        # A recorded body may have been rewritten since its length was stated.
        stale = ("content-length",) if response.is_replayed else ()
        headers = [
            (k.encode(), v.encode("latin-1")) for k, v in passed_on(response.headers, *stale)
        ]
        reason = _PHRASES.get(response.status, "")
        self._waiting = [h11.Response(status_code=response.status, headers=headers, reason=reason)]
        if not waits:
            self._send()

    def write(self, chunk: bytes) -> None:
        if chunk:
            self._send(h11.Data(chunk))

    def end(self, last: bytes) -> None:
        self._send(*([h11.Data(last)] if last else []), h11.EndOfMessage())

    def refuse(self, message: str, status: int = 400) -> None:
        """Answers with an error that every SDK can read, and that none tries again."""
        error = {"type": "invalid_request_error", "code": status, "message": f"evalkit: {message}"}
        body = msgspec.json.encode({"type": "error", "error": error})
        headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
        headers.append(("x-should-retry", "false"))
        self._waiting = [h11.Response(status_code=status, headers=headers, reason=_PHRASES[status])]
        self.end(body)
        # Most clients read no answer until they have sent all, so the rest is let run out.
        with suppress(OSError):
            while self._http.their_state is h11.SEND_BODY:
                self._next()

    def open_tunnel(self) -> bytes:
        """Grants a CONNECT, and returns what the agent has already sent through it."""
        self._send(h11.Response(status_code=200, headers=[], reason="OK"))
        return self._http.trailing_data[0]

    def peek(self, seconds: float) -> bytes:
        """Returns what the agent sends next without taking it, or nothing if it stays silent."""
        waiting = select.poll()
        waiting.register(self.socket, select.POLLIN)
        is_ready = waiting.poll(seconds * 1000)
        return self.socket.recv(_READ_BYTES, socket.MSG_PEEK) if is_ready else b""

    def start_tls(self, context: ssl.SSLContext) -> None:
        self.socket = secure = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        secure.do_handshake()

    def begin_again(self, received: bytes) -> None:
        """Reads what comes through a tunnel as requests to this listener."""
        self._http = h11.Connection(h11.SERVER)
        if received:
            self._http.receive_data(received)

    def stays(self) -> bool:
        """Says whether the connection can carry another request."""
        if self._http.their_state is h11.IDLE:
            return not self.is_gone
        if self.is_gone or not self._http.our_state is self._http.their_state is h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    def has_left(self) -> bool:
        """Says whether the agent has closed the connection. Any thread may ask."""
        try:
            flags = socket.MSG_PEEK | socket.MSG_DONTWAIT
            return not socket.socket.recv(self.socket, 1, flags)  # beneath TLS
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def hang_up(self) -> None:
        """Ends the connection. Any thread may do so."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # beneath TLS

    def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(self.socket.recv(_READ_BYTES))
        except h11.ProtocolError as error:
            raise ConnectionError(str(error)) from None
        return event

    def _send(self, *events: h11.Event) -> None:
        due, self._waiting = [*self._waiting, *events], []
        try:
            if not self.is_gone:
                self.socket.sendall(b"".join(self._http.send(each) or b"" for each in due))
        except (OSError, h11.ProtocolError):
            self.is_gone = True


class Listener:
    """A port on which one of the agent's processes reaches the tap. `serve` answers a request."""

    host = HOST

    def __init__(self, serve: Callable[["Listener", AgentConnection], None], port: int = 0) -> None:
        self.serve = serve
        self.conversation: str | None = None
        self.is_starting: Callable[[], bool] = lambda: False
        self._forks: dict[int, Listener] = {}
        self._listener = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        self.port: int = self._listener.getsockname()[1]
        self._agents: set[AgentConnection] = set()
        self.is_closed = False
        threading.Thread(target=self._accept, name="tap", daemon=True).start()

    def add_fork(self, pid: int, listener: "Listener") -> None:
        for ended in [each for each, known in list(self._forks.items()) if known.is_closed]:
            self._forks.pop(ended, None)
        self._forks[pid] = listener

    def close(self) -> None:
        self.is_closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # on Linux, closing wakes no thread
        self._listener.close()
        for agent in list(self._agents):
            agent.hang_up()

    def _accept(self) -> None:
        while not self.is_closed:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # closed, or out of descriptors for now
                time.sleep(_RETRY_SECONDS)
            else:
                threading.Thread(target=self._attend, args=[connection], daemon=True).start()

    def _attend(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            agent = AgentConnection(connection)
            self._agents.add(agent)
            try:
                listener = self._fork_behind(connection) or self
                self.serve(listener, agent)
                while agent.stays():
                    self.serve(listener, agent)
            finally:
                self._agents.discard(agent)
                agent.socket.close()

    def _fork_behind(self, connection: socket.socket) -> "Listener | None":
        """Finds the fork that opened a connection, for sockets that are not Python's own."""
        if not self._forks:
            return None
        import psutil

        ends = (connection.getpeername()[1], self.port)
        for pid, listener in list(self._forks.items()):
            with suppress(psutil.Error):
                fork = psutil.Process(pid)
                for process in (fork, *fork.children(recursive=True)):
                    with suppress(psutil.Error):
                        held = process.net_connections("tcp")
                        if any(
                            each.raddr and (each.laddr[1], each.raddr[1]) == ends for each in held
                        ):
                            return listener
        return None
