"""Answers one trial's requests from a recording, and records those that go live."""

import json
import re
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.errors import CannotCheck, NoAnswer
from evalkit.core.formats import HOLDOUT_MARK
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.providers.parts import BrokenReply, TrafficError, Unfinished
from evalkit.providers.streams import EVENTS, Framer, StreamedReply
from evalkit.providers.transport import Decoder, HttpRequest, HttpResponse, header
from evalkit.tapes.files import (
    TapedCall,
    TapedRequest,
    TapedResponse,
    hidden,
    is_for_tool,
    taped_request,
    taped_response,
)
from evalkit.tapes.matching import Leaves, Matcher, describe_difference, differing
from evalkit.tapes.source import Miss, Source, Upstream
from evalkit.tapes.varying import Varying, any_of, swapped

_ADVICE = "If the change is meant, run with `--tape update`; if it varies, add it to tap.ignore"
_REMEMBERED = (("previous_response_id",), ("conversation",), ("conversation", "id"))

_ABOUT_THE_REQUEST = (400, 404, 413, 422)
"""Other failures tell of the key or the moment, and must not be replayed for ever."""
_OF_THE_MOMENT = re.compile(
    r"\b(?:429|5\d\d)\b|rate.?limit|overloaded|server_error|api_error|unavailable|time.?out"
    r"|timed out|quota|exhausted|too many requests|try again",
    re.IGNORECASE,
)
_STREAMED = ("content", "text", "arguments", "partial_json", "delta")


@dataclass
class _LiveCall:
    request: TapedRequest
    leaves: Leaves
    copy: "_ResponseCopy | None" = None


class Replayer(Source):
    """Answers from a recording, and never asks the model.

    `name` says in a miss where the recording is from. If it `repeats`, a recorded request may be
    sent any number of times.
    """

    def __init__(
        self,
        recorded: Sequence[TapedCall],
        ignore: Sequence[str] = (),
        name: str = "the recording",
        *,
        advice: str = "record it with `--tape update`",
        repeats: bool = False,
        varying: Varying | None = None,
    ) -> None:
        self._varying = varying or Varying()
        self._swaps: dict[str, str] = {}
        self.recorded, self._name = recorded, name
        self._advice, self._repeats = advice, repeats
        self._matcher = Matcher(ignore)
        self._leaves: dict[int, Leaves] = {}
        self._unused = list(range(len(recorded)))
        self._miss: Miss | None = None
        self._lock = threading.Lock()

    def answer(self, request: HttpRequest, upstream: Upstream) -> HttpResponse:
        sent, leaves = self._read(request)
        with self._lock:
            if call := self._use(sent.to, leaves):
                return self._replayed(call)
            miss = Miss(self._explain(sent.to, leaves))
            self._miss, self.has_missed = self._miss or miss, True
            raise miss

    def finish(self, *, is_whole: bool) -> None:
        if self._miss:
            raise self._miss

    def _read(self, request: HttpRequest) -> tuple[TapedRequest, Leaves]:
        try:
            sent = taped_request(request, self._varying.given)
        except RecursionError:
            raise NoAnswer("a request is nested too deep for a tape") from None
        with self._lock:
            self._varying.note_request(json.dumps([sent.to, sent.body], ensure_ascii=False))
            sent = replace(sent, made=list(self._varying.made.items()))
        return sent, self._leaves_in(sent)

    def _replayed(self, call: TapedCall) -> HttpResponse:
        body = call.response.body()
        self._varying.note_answer(body)
        if self._swaps and call.response.base64 is None:
            text = body.decode()
            if call.response.type.startswith(EVENTS):
                text = _unsplit(text, any_of(self._swaps))
            body = swapped(text, self._swaps).encode()
        return call.response.replayed(body)

    def _leaves_in(self, request: TapedRequest) -> Leaves:
        try:
            return self._matcher.leaves(request.body)
        except (CannotCheck, RecursionError) as error:
            raise NoAnswer(f"a request cannot be held against its tape: {error}") from None

    def _leaves_of(self, index: int) -> Leaves:
        if index not in self._leaves:
            # An older tape may hold what is hidden today.
            request = self.recorded[index].request
            body = hidden(request.body, self._varying.given)
            self._leaves[index] = self._leaves_in(replace(request, body=body))
        return self._leaves[index]

    def _matches(self, index: int, to: str, leaves: Leaves) -> bool:
        return self._swaps_for(index, to, leaves) is not None and not self._changed(index)

    def _swaps_for(self, index: int, to: str, leaves: Leaves) -> dict[str, str] | None:
        request, then = self.recorded[index].request, self._leaves_of(index)
        if then.keys() != leaves.keys():
            return None
        texts = [(request.to, to), *((then[path], leaves[path]) for path in then)]
        return self._varying.swaps(dict(request.made), texts)

    def _changed(self, index: int) -> list[str]:
        then = self.recorded[index].request.variables
        return [name for name, now in secrets.digests(then).items() if now != then[name]]

    def _use(self, to: str, leaves: Leaves) -> TapedCall | None:
        for index in range(len(self.recorded)) if self._repeats else self._unused:
            if self._matches(index, to, leaves) and not self.recorded[index].was_filtered:
                self._swaps |= self._swaps_for(index, to, leaves) or {}
                self._unused = [each for each in self._unused if each != index]
                return self.recorded[index]
        return None

    def _explain(self, to: str, leaves: Leaves) -> str:
        def distance(index: int) -> tuple[bool, bool, int]:
            apart = len(differing(self._leaves_of(index), leaves))
            is_spent = index not in self._unused and apart > 0
            return self.recorded[index].request.to != to, is_spent, apart

        number = len(self.recorded) - len(self._unused) + 1
        whom = to.partition(" web ")[2] or "the model"
        missed = f"request {number} to {whom} is not in {self._name}"
        if not self.recorded:
            return f"{missed}, which holds none; {self._advice}"
        index = min(range(len(self.recorded)), key=distance)
        if self._matches(index, to, leaves) and self.recorded[index].was_filtered:
            damage = f"its recorded answer has {HOLDOUT_MARK} in place of what the model said"
            return f"{missed}, as {damage}; record it again with `--tape update`"
        made, rest = dict(self.recorded[index].request.made), dict(self._leaves_of(index))
        for path in rest.keys() & leaves.keys():
            if self._varying.swaps(made, [(rest[path], leaves[path])]):
                rest[path] = leaves[path]
        rows = [f"${{{name}}}: it has another value now" for name in self._changed(index)]
        rows += describe_difference(rest, leaves)
        if (then := self.recorded[index].request.to) != to:
            rows.insert(0, f"the address: recorded {then}, sent {to}")
        rows = rows or ["nothing: it is sent more often than it was recorded"]
        nearest = f"{missed}. It differs from the nearest, request {index + 1}, in"
        return "\n".join([nearest, *(f"  {row}" for row in rows), _ADVICE])


class Recorder(Replayer):
    """Replays what `recorded` has, and sends the rest to the model.

    At the end, `keep` is given the trial's calls and the recorded ones that it did not use, unless
    some request got no whole response.
    """

    def __init__(
        self,
        keep: Callable[[list[TapedCall], list[TapedCall]], object],
        recorded: Sequence[TapedCall] = (),
        ignore: Sequence[str] = (),
        *,
        repeats: bool = False,
        varying: Varying | None = None,
    ) -> None:
        super().__init__(recorded, ignore, repeats=repeats, varying=varying)
        self._keep = keep
        self._made: list[TapedCall | _LiveCall] = []
        self._went_live = False

    def answer(self, request: HttpRequest, upstream: Upstream) -> HttpResponse:
        for each in list(self._made):
            if isinstance(each, _LiveCall) and each.copy:
                self._varying.note_answer(each.copy.unseen())
        sent, leaves = self._read(request)
        with self._lock:
            # Such a request leaves out its history, which is no longer the recorded one.
            has_parted = self._went_live and any(
                leaves.get(p, "null") != "null" for p in _REMEMBERED
            )
            if call := None if has_parted else self._use(sent.to, leaves):
                self._made.append(call)
                return self._replayed(call)
            self._went_live, live = True, _LiveCall(sent, leaves)
            self._made.append(live)

        live.copy = _ResponseCopy(upstream(request), is_for_tool(request), self._varying.given)
        return live.copy.passing()

    def finish(self, *, is_whole: bool) -> None:
        if not is_whole:
            return
        with self._lock:
            made, unused = list(self._made), [self.recorded[index] for index in self._unused]
        if not self._went_live:  # in the recorded order, since parallel requests come in any
            made = [call for n, call in enumerate(self.recorded) if n not in self._unused]
        calls: list[TapedCall] = []
        unanswered: list[Leaves] = []
        for each in made:
            if isinstance(each, TapedCall):
                calls.append(each)
            elif response := each.copy and each.copy.kept():
                calls.append(TapedCall.of(each.request, response))
                unanswered = [leaves for leaves in unanswered if leaves != each.leaves]
            else:
                unanswered.append(each.leaves)
        if self._repeats:
            requests = [call.request for call in calls]
            calls = [call for n, call in enumerate(calls) if call.request not in requests[:n]]
        if not unanswered:
            self._keep(calls, unused)


class _ResponseCopy:
    """Copies a live response as it passes, and decides whether it is fit for a tape.

    A client may stop reading at a stream's last event, so the content says whether it is whole.
    """

    def __init__(self, response: HttpResponse, is_for_tool: bool, public: str) -> None:
        self._is_for_tool, self._public, self._seen = is_for_tool, public, 0
        self._response = response
        self._body = bytearray()
        self._received = 0
        self._has_ended = False
        self._unfit = ""

    def passing(self) -> HttpResponse:
        return HttpResponse(self._response.status, self._response.headers, self._chunks())

    def unseen(self) -> bytes:
        """Returns the body so far, unless it was returned before."""
        seen, self._seen = self._seen, len(self._body)
        return bytes(self._body) if self._seen > seen else b""

    def kept(self) -> TapedResponse | None:
        """Returns the response for the tape, or None if it broke off or failed only for now."""
        status, headers, body = self._response.status, self._response.headers, bytes(self._body)
        is_lasting = 200 <= status < 300 or status in _ABOUT_THE_REQUEST
        if self._is_for_tool:
            is_lasting = status < 500 and status not in (401, 408, 425, 429)
        if not is_lasting or (status < 300 and _failed_for_now(body)):
            return None
        if self._unfit:
            raise NoAnswer(f"a reply of the model cannot be taped: {self._unfit}")
        kind = header(headers, "content-type")
        has_ended = self._has_ended or header(headers, "content-length") == str(self._received)
        if kind.startswith(EVENTS):
            is_whole = _is_whole_stream(body, has_ended)
        else:
            is_whole = _is_json(body) if "json" in kind and body else has_ended
        if not is_whole:
            return None
        location = hidden(header(headers, "location"), self._public)
        return replace(taped_response(status, kind, body, self._public), location=location)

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


def _failed_for_now(body: bytes) -> bool:
    """Says whether a body, or an event in it, reports a failure that a retry may mend."""
    for text in (body, *re.findall(rb"^data:(.*error.*)", body, re.MULTILINE)):
        with suppress(ValueError, RecursionError, AttributeError, LookupError):
            data = json.loads(text)
            data = data[0] if isinstance(data, list) else data
            error = data.get("error") or (data.get("type") == "error" and data)
            if _OF_THE_MOMENT.search(str(error or data["response"]["error"])):
                return True
    return False


def _unsplit(stream: str, values: re.Pattern[str]) -> str:
    """Moves each value that is streamed in pieces into the event in which it begins."""
    lines = stream.split("\n")
    events: dict[int, Any] = {}
    texts: dict[str, list[dict[str, Any]]] = {}

    def collect(part: Any, place: str) -> None:
        if isinstance(part, list):
            for item in part:
                collect(item, place)
        elif isinstance(part, dict):
            place += str(part.get("index", part.get("output_index", "")))
            for key, item in part.items():
                if key in _STREAMED and isinstance(item, str):
                    texts.setdefault(f"{place}.{key}", []).append(part)
                collect(item, f"{place}.{key}")

    for number, line in enumerate(lines):
        with suppress(ValueError):
            events[number] = json.loads(line.removeprefix("data:"))
            collect(events[number], "")
    for place, parts in texts.items():
        key = place.rpartition(".")[2]
        whole, start, end = "".join(part[key] for part in parts), 0, 0
        spans = [found.span() for found in values.finditer(whole)]
        for part in parts:
            end += len(part[key])
            cut = next((last for first, last in spans if first < end < last), end)
            part[key], start = whole[start:cut], cut
    for number, event in events.items():
        lines[number] = f"data: {json.dumps(event, ensure_ascii=False)}"
    return "\n".join(lines)


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return False
    return True


def _is_whole_stream(body: bytes, has_ended: bool) -> bool:
    try:
        list(Framer().feed(body))
    except BrokenReply:
        return True  # it ends in the model's own word that it failed, which an agent may act on
    except ValueError:
        return has_ended
    stream = StreamedReply()
    try:
        stream.feed(secrets.hide(body.decode(errors="replace")).encode())
        said = msgspec.to_builtins(stream.finish().messages)
    except BrokenReply:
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
