"""Reads one request that passes the tap, and its reply as it arrives. Nothing here raises at the
time, since the agent must get its reply whatever is in it.
"""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from evalkit.model.errors import AgentError
from evalkit.model.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.model.wording import show
from evalkit.syntax.json_data import decode
from evalkit.traffic.framing import ArrayFramer, Event, Framer
from evalkit.traffic.metering import Meter
from evalkit.traffic.parts import Broken, Reply, Request, Unreadable
from evalkit.traffic.registry import api_of_path
from evalkit.traffic.wire import StreamedReply, read_reply, read_request

_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):")
# These are sent a conversation or a model's name, and no model answers.
_UNBILLED = re.compile(r"(/count_tokens|/input_tokens|:countTokens|/moderations|/cachedContents)$")
_CONVERSATION_KEYS = ("messages", "contents", "tools")


class Reading:
    """After `finish`, `model` and `usage` are what `Conversation.charge` takes."""

    def __init__(self, path: str, request_body: bytes) -> None:
        self.path = unquote(path.partition("?")[0]).rstrip("/")
        self.api = api_of_path(self.path) if request_body else None
        self.body = request_body
        self.model: str | None = None
        self.usage: dict[str, int] | None = None
        self.reply: Reply | None = None
        self.error: AgentError | None = None
        self.is_accepted = False
        """Whether the server took the request, and began to answer it."""
        self.holds_no_call = False
        """If that is known, a reply that cannot be read hides none."""
        self.finished = threading.Event()
        self._meter = Meter()
        self._stream = StreamedReply(self.api)
        self._framer: Framer | ArrayFramer | None = None
        self._whole = bytearray()
        self._is_sniffed = self._is_over = False

    def feed(self, chunk: bytes) -> None:
        """The next bytes of the reply, decompressed."""
        if self._is_over:
            return
        with self._framing():
            if not self._is_sniffed:
                chunk = self._sniff(chunk)
            if self._framer:
                self._take(self._framer.feed(chunk))
            elif len(self._whole) + len(chunk) > MAX_REPLY_BYTES:
                raise Unreadable(TOO_LARGE)
            else:
                self._whole += chunk

    def finish(self, status: int | None, content_type: str | None = None) -> None:
        """`status` is None or 0 if no reply came. The body itself shows what form it has."""
        if self.finished.is_set():
            return
        try:
            self.is_accepted = 200 <= (status or 0) < 300
            if self.is_accepted:
                with self._framing():
                    self._read_rest()
                self._settle_bill()
        finally:
            self._is_over, self._whole = True, bytearray()
            self.finished.set()

    def request(self) -> Request | None:
        """None for a path that holds no conversation. Raises what was not understood."""
        sent = self._sent()
        if self.api is None:
            is_talk = isinstance(sent, dict) and any(key in sent for key in _CONVERSATION_KEYS)
            if is_talk and not _UNBILLED.search(self.path):
                raise Unreadable("it holds a conversation, in an API that evalkit does not read")
            return None
        if sent is None:
            raise Unreadable(f"the request is not JSON: {show(self.body[:200].decode('latin-1'))}")
        request = read_request(self.api, sent)
        return replace(request, model=self._asked_for(sent))

    def _sent(self) -> Any:
        with suppress(ValueError, AgentError):
            return decode(self.body)
        return None

    def _asked_for(self, sent: Any) -> str | None:
        if isinstance(sent, dict) and isinstance(sent.get("model"), str):
            return str(sent["model"])
        return found[1] if (found := _MODEL_IN_PATH.search(self.path)) else None

    def _sniff(self, chunk: bytes) -> bytes:
        chunk = (bytes(self._whole) + chunk).lstrip()
        first = chunk.lstrip(b"\xef\xbb\xbf")[:1]
        self._whole.clear()
        self._is_sniffed = bool(first)
        if first and first != b"{":
            self._framer = ArrayFramer() if first == b"[" else Framer()
        return chunk.removeprefix(b"\xef\xbb\xbf")

    def _take(self, events: Iterable[Event]) -> None:
        for event in events:
            self._meter.add(event.record)
            if self.api and self.error is None:
                try:
                    self._stream.take([event])
                except AgentError as error:  # the usage may be still to come
                    self.error = error

    def _read_rest(self) -> None:
        if self._is_over:
            return
        if self._framer:
            self._take(self._framer.finish())
            if self.api and self.error is None:
                self.reply = self._stream.finish()
            return
        try:
            body = decode(bytes(self._whole))
        except ValueError:
            raise Broken("the reply was cut short, or is not JSON") from None
        self._meter.add(body)
        if isinstance(body, dict) and body.get("error"):
            raise Broken(f"the reply reported an error: {show(body['error'], 400)}")
        if self.api:
            self.reply = read_reply(self.api, body)

    def _settle_bill(self) -> None:
        usage = self._meter.usage
        self.model = self._meter.model or self._asked_for(self._sent())
        if self.api:
            is_free = isinstance(self.error, Broken) and not usage
        else:
            is_upload = b'name="model"' in self.body  # such as audio, in a form
            is_free = not self.body or not (self.model or is_upload)
        self.usage = None if is_free or _UNBILLED.search(self.path) else usage

    @contextmanager
    def _framing(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            self._give_up(Unreadable(f"the reply cannot be read as text: {error}"))
        except AgentError as error:
            self._give_up(error)

    def _give_up(self, error: AgentError) -> None:
        self.error, self._is_over = self.error or error, True
