"""Turns one trial's requests and replies into `prompts`, `actions` and `usage`."""

import threading
import time
from collections import Counter
from collections.abc import Iterator

from evalkit.model.errors import AgentError
from evalkit.model.observation import Observation, Prompt
from evalkit.model.wording import as_text
from evalkit.traffic.ledger import Ledger
from evalkit.traffic.parts import Broken, Request, Result, Text, Unfinished, Unreadable
from evalkit.traffic.reading import Reading

__all__ = ["Reading", "TrialTraffic"]

# A client that has seen a stream's last event may be done before the tap is.
_STRAGGLER_SECONDS = 2.0


class TrialTraffic:
    """Any thread may call `begin`. Each reading must be finished, also if no reply came."""

    def __init__(self, error_when: str | None = None) -> None:
        self._readings: list[Reading] = []
        self._ledger = Ledger(error_when)
        self._prompts = _Prompts()
        self._lock, self._taking = threading.Lock(), threading.Lock()

    def begin(self, path: str, request_body: bytes) -> Reading:
        reading = Reading(path, request_body)
        with self._lock:
            self._readings.append(reading)
        return reading

    def take_turn(self) -> Observation:
        """The fields for the requests since the last call; with none, they are empty and zero.

        Raises AgentError for what was not understood. `usage` is left out if a reply had none.
        An action is updated in place if its result is sent in a later turn.
        """
        with self._taking:
            with self._lock:
                readings, self._readings = self._readings, []
            deadline = time.monotonic() + _STRAGGLER_SECONDS
            for reading in readings:
                reading.finished.wait(max(0, deadline - time.monotonic()))
            self._read_all(readings)
            fields = {"prompts": self._prompts.take(), "actions": self._ledger.take()}
            return fields | _usage(readings)

    def _read_all(self, readings: list[Reading]) -> None:
        lost = None
        for number, reading in enumerate(readings, 1):
            where = f"the agent's request {number} of this turn, to {reading.path}"
            try:
                if (request := self._read(reading)) is None:
                    continue
            except AgentError as error:
                raise Unreadable(f"{where}: {error}") from None
            if reading.reply:
                lost = None
            elif reading.holds_no_call:
                continue
            elif request.tools and (reading.is_accepted or not reading.finished.is_set()):
                lost = f"{where}: {reading.error or 'its reply was still under way'}"
        if lost:
            raise Broken(f"{lost}. No whole reply followed, so the tool calls are not known")

    def _read(self, reading: Reading) -> Request | None:
        try:
            request = reading.request()
        except AgentError:
            if reading.is_accepted:
                raise
            return None  # the server made nothing of it either
        if request is None:
            return None
        self._prompts.read(request)
        asked = self._ledger.read_request(request, hash((reading.path, reading.body)))
        if reading.reply:
            self._ledger.read_reply(reading.reply, asked)
            self._prompts.note_said(reading.reply.text)
        elif reading.is_accepted and reading.error and not reading.holds_no_call:
            if not isinstance(reading.error, Broken | Unfinished):
                raise reading.error
            self._ledger.note_gap()
        return request


def _usage(readings: list[Reading]) -> Observation:
    billed = [each.usage for each in readings if each.api and each.usage is not None]
    if not all(billed):
        return {}
    names = ("input_tokens", "output_tokens")
    usage = {name: sum(each.get(name, 0) for each in billed) for name in names}
    return {"usage": usage | {"total_tokens": sum(usage.values())}}


class _Prompts:
    """A message counts when it is first sent, and system text once in each turn."""

    def __init__(self) -> None:
        self._prompts: list[Prompt] = []
        self._earlier: set[int] = set()
        self._in_turn: set[int] = set()
        self._said: set[int] = set()

    def note_said(self, text: str) -> None:
        self._said.add(_gist(text))

    def read(self, request: Request) -> None:
        times: Counter[tuple[str, str | None, str]] = Counter()
        for kind, id, text, is_history in _sent(request):
            if not text or (kind == "assistant" and _gist(text) in self._said):
                continue
            times[kind, id, text] += 1
            key = hash((request.model, kind, id, text, times[kind, id, text]))
            if key not in self._in_turn and not (is_history and key in self._earlier):
                self._in_turn.add(key)
                self._prompts.append({"text": text, "to": request.model, "kind": kind})

    def take(self) -> list[Prompt]:
        self._earlier |= self._in_turn
        taken, self._prompts, self._in_turn = self._prompts, [], set()
        return taken


def _gist(text: str) -> int:
    """Clients change a reply's spacing and quotes before they send it back."""
    return hash("".join(filter(str.isalnum, text)))


def _sent(request: Request) -> Iterator[tuple[str, str | None, str, bool]]:
    """Each text's kind, its call's id, and whether the model has spoken since."""
    roles = [message.role for message in request.messages]
    spoke = max((at for at, role in enumerate(roles) if role == "assistant"), default=-1)
    for at, message in enumerate(request.messages):
        is_history = at <= spoke and message.role != "system"
        if message.role == "assistant":
            yield "assistant", None, "\n".join(filter(None, message.texts)), is_history
            continue
        for part in message.parts:
            if isinstance(part, Text):
                yield message.role, None, part.text, is_history
            elif isinstance(part, Result) and part.content is not None:
                yield "tool", part.id, as_text(part.content), is_history
