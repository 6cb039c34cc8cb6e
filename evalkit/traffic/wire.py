"""Reads one exchange with a model API: the request, and the reply, whole or streamed."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from evalkit.model.wording import show
from evalkit.syntax.json_data import mend
from evalkit.traffic.format import Api, Assembler
from evalkit.traffic.framing import DONE, Event, Framer
from evalkit.traffic.parts import Broken, Json, Reply, Request, Unreadable, expecting
from evalkit.traffic.registry import MESSAGES, api_of_event


def read_request(api: Api, body: Any) -> Request:
    with expecting(f"a request to {api.name} API", body):
        return api.request(body)


def read_reply(api: Api, body: Any) -> Reply:
    with expecting(f"a reply of {api.name} API", body):
        return api.reply(body)


class StreamedReply:
    """Takes a stream's bytes through `feed`, or its events through `add`. It keeps only what the
    reply is made of. Without an `api`, the first event that one owns decides.
    """

    def __init__(self, api: Api | None = None) -> None:
        self.api = api
        self._assembler: Assembler | None = None
        self._framer = Framer()
        self._earlier: list[Reply] = []
        self._saw_done = self._was_opened = False

    def feed(self, chunk: bytes) -> None:
        self.take(self._framer.feed(chunk))

    def finish(self) -> Reply:
        """The bytes are over."""
        self.take(self._framer.finish())
        return self.reply(has_ended=self._saw_done)

    def add(self, record: Json) -> bool:
        """Whether the event is the API's. If not, it is the caller's to read or refuse."""
        api = self.api = self.api or api_of_event(record)
        # Agents end streams of their own with this, so it does not show which API is speaking.
        is_stop = api is MESSAGES and record.get("type") == "message_stop"
        if api is None or not (is_stop or api.owns_event(record)):
            return False
        if api.assembler.opening and record.get("type") == api.assembler.opening:
            if self._assembler:  # an agent that relays its model has a reply for each round
                self._earlier.append(self._latest(has_ended=False))
            self._assembler, self._was_opened = None, True
        self._assembler = self._assembler or api.assembler()
        with expecting(f"an event of {api.name} API", record):
            self._assembler.add(record)
        return True

    def reply(self, *, has_ended: bool = False) -> Reply:
        """`has_ended` if a marker that is not the API's own showed that nothing is missing."""
        last = self._latest(has_ended=has_ended and not self._was_opened)
        if not self._earlier:
            return last
        replies = [*self._earlier, last]
        tokens: Counter[str] = Counter()
        for reply in replies:
            tokens.update(reply.tokens)
        messages = [message for reply in replies for message in reply.messages]
        return Reply(last.model, messages, dict(tokens), dict(tokens), last.is_paused)

    def _latest(self, *, has_ended: bool) -> Reply:
        if self.api is None or self._assembler is None:
            raise Unreadable("the stream holds no reply")
        if not (self._assembler.is_whole or has_ended):
            raise Broken("the stream was cut short before the end of the reply")
        with expecting(f"a stream of {self.api.name} API", "what the events add up to"):
            body = mend(self._assembler.body())
        return read_reply(self.api, body)

    def take(self, events: Iterable[Event]) -> None:
        try:
            for event in events:
                if event.data.strip() == DONE:
                    self._saw_done = True
                elif event.data and not (event.record and self.add(event.record)):
                    raise Unreadable(f"the event {show(event.data)} is not one that evalkit reads")
        except UnicodeError as error:
            raise Unreadable(f"the stream cannot be read as text: {error}") from None
