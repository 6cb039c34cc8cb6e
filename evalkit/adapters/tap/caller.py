"""HTTP/1.1 with the agent, on one connection."""

import socket
from contextlib import suppress
from http import HTTPStatus

import h11
import msgspec

from evalkit.adapters.tap.headers import header, passed_on
from evalkit.adapters.tap.source import Headers, NoAnswer, Response
from evalkit.model.limits import MAX_REQUEST_BYTES

_CHUNK_BYTES = 64 * 1024
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class TooLarge(NoAnswer):
    def __init__(self) -> None:
        limit = f"{MAX_REQUEST_BYTES // 2**20} MB"
        super().__init__(f"a request to the model is over the tap's limit of {limit}")


class Caller:
    """Reading raises OSError once the agent has left. Writing then only sets `is_gone`."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self.is_gone = connection, False
        self._http = h11.Connection(h11.SERVER)
        self._waiting: list[h11.Event] = []
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read_head(self) -> tuple[str, str, Headers]:
        """The next request's method, target and headers."""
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

    def begin(self, response: Response, *, waits: bool = False) -> None:
        """If it `waits`, the head goes out with the body: each write wakes the agent."""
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
        """An error that every SDK can read, and that none tries again."""
        error = {"type": "invalid_request_error", "code": status, "message": f"evalkit: {message}"}
        body = msgspec.json.encode({"type": "error", "error": error})
        headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
        headers.append(("x-should-retry", "false"))
        self._send(h11.Response(status_code=status, headers=headers, reason=_PHRASES[status]))
        self.end(body)
        # Most clients read no answer until they have sent all, so the rest is let run out.
        with suppress(OSError):
            while self._http.their_state is h11.SEND_BODY:
                self._next()

    def stays(self) -> bool:
        """Whether the connection can carry another request."""
        if self.is_gone or not self._http.our_state is self._http.their_state is h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    def has_left(self) -> bool:
        """For any thread."""
        try:
            return not self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def hang_up(self) -> None:
        """For any thread."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(self.socket.recv(_CHUNK_BYTES))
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
