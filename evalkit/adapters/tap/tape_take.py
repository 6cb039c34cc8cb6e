"""Keeps a live response as it passes, and decides whether it is fit for a tape."""

import json
from collections.abc import Generator
from contextlib import closing

import msgspec

from evalkit.adapters.tap.headers import Decoder, header
from evalkit.adapters.tap.source import NoAnswer, Response
from evalkit.adapters.tap.tape_calls import Answered, answered
from evalkit.model import secrets
from evalkit.model.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.traffic.framing import EVENTS, Framer
from evalkit.traffic.parts import Broken, TrafficError, Unfinished
from evalkit.traffic.wire import StreamedReply

_ABOUT_THE_REQUEST = (400, 404, 413, 422)
"""Other failures tell of the key or the moment, and must not be replayed for ever."""


class Take:
    """A client may stop reading at a stream's last event, so the content says if it is whole."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._body = bytearray()
        self._received = 0
        self._has_ended = False
        self._unfit = ""

    def passing(self) -> Response:
        return Response(self._response.status, self._response.headers, self._chunks())

    def kept(self) -> Answered | None:
        """None if it broke off, or was a passing failure. It may raise NoAnswer."""
        status, headers, body = self._response.status, self._response.headers, bytes(self._body)
        if not (200 <= status < 300 or status in _ABOUT_THE_REQUEST):
            return None
        if self._unfit:
            raise NoAnswer(f"a reply of the model cannot be taped: {self._unfit}")
        kind = header(headers, "content-type")
        has_ended = self._has_ended or header(headers, "content-length") == str(self._received)
        if kind.startswith(EVENTS):
            is_whole = _is_whole_stream(body, has_ended)
        else:
            is_whole = _is_json(body) if "json" in kind and body else has_ended
        return answered(status, kind, body) if is_whole else None

    def _chunks(self) -> Generator[bytes]:
        decoder = Decoder(self._response.headers)
        with closing(self._response.chunks) as chunks:
            for chunk in chunks:
                self._keep(decoder, chunk)
                self._received += len(chunk)
                yield chunk
        self._has_ended = True

    def _keep(self, decoder: Decoder, chunk: bytes) -> None:
        try:
            for piece in () if self._unfit else decoder.decode(chunk):
                self._body += piece
                if len(self._body) > MAX_REPLY_BYTES:
                    raise ValueError(TOO_LARGE)
        except ValueError as error:
            self._unfit, self._body = str(error), bytearray()


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return False
    return True


def _is_whole_stream(body: bytes, has_ended: bool) -> bool:
    try:
        list(Framer().feed(body))
    except Broken:
        return True  # it ends in the model's own word that it failed, which an agent may act on
    except ValueError:
        return has_ended
    stream = StreamedReply()
    try:
        stream.feed(secrets.hide(body.decode(errors="replace")).encode())
        said = msgspec.to_builtins(stream.finish().messages)
    except Broken:
        return has_ended and stream.api is None
    except Unfinished:
        return True
    except TrafficError:
        return has_ended
    if secrets.hide_in(said) != said:
        raise NoAnswer(
            "a reply of the model cannot be taped: it streams a secret in pieces, where that "
            "cannot be hidden; keep ${NAME} values out of what the model says, or do not stream"
        )
    return True
