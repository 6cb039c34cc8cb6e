"""Reads the requests and replies that pass the tap into a turn's prompts, actions and usage."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.errors import AgentError
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.core.trials import ErrorWhen, Observation, Prompt, Step, mark_unseen
from evalkit.core.wording import as_text, clip, show
from evalkit.providers.parts import (
    BrokenReply,
    ModelRequest,
    Reply,
    TextPart,
    ToolCall,
    ToolResult,
    Unfinished,
    Unreadable,
)
from evalkit.providers.prices import Meter
from evalkit.providers.registry import api_of_path
from evalkit.providers.streams import (
    ArrayFramer,
    Framer,
    StreamedReply,
    StreamEvent,
    read_reply,
    read_request,
)
from evalkit.syntax.json_data import decode
from evalkit.tap.calls import CallTracker
from evalkit.traces.messages import actions_and_answer

_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):")
# These are sent a conversation or a model's name, and no model answers.
_UNBILLED = re.compile(r"(/count_tokens|/input_tokens|:countTokens|/moderations|/cachedContents)$")
_NO_CONVERSATION = re.compile(
    r"(?i)embed|rerank|count_?tokens|/(input_tokens|tokenize|moderations|audio|images|files|uploads"
    r"|vector_stores|traces|api/show|api/tags)(/|$)|/(models(/[^:]*)?|conversations)$"
)
_STORED_ITEMS = re.compile(r"/conversations/conv_[^/]+(/items)?$")
_POLLED = re.compile(r"/responses/([^/]+)$")
_CONVERSATION_KEYS = ("messages", "contents", "tools")


# A client that has seen a stream's last event may be done before the tap is.
_STRAGGLER_SECONDS = 2.0
_REASON_BYTES = 1000


def may_hold_conversation(path: str) -> bool:
    """Says whether a request to a model's server is not known to be for something else."""
    path = unquote(path.partition("?")[0]).rstrip("/")
    return bool(api_of_path(path)) or not _NO_CONVERSATION.search(path)


class TappedRequest:
    """Reads one request that passes the tap, and its reply as it arrives.

    Nothing raises at the time, since the agent must get its reply whatever is in it. After
    `finish`, `model` and `usage` say what is to be charged.
    """

    def __init__(self, path: str, request_body: bytes) -> None:
        self.path = unquote(path.partition("?")[0]).rstrip("/")
        self.api = api_of_path(self.path) if request_body else None
        self.body = request_body
        polled = None if request_body else _POLLED.search(self.path)
        self.polls = polled[1] if polled else None
        """The id of the background response that it asks after."""
        self.pending: str | None = None
        """The id of its own response, if that goes on in the background."""
        self.model: str | None = None
        self.usage: dict[str, int] | None = None
        self.reply: Reply | None = None
        self.error: AgentError | None = None
        self.is_accepted = False
        """Whether the server took the request, and began to answer it."""
        self.holds_no_call = False
        """If that is known, a reply that cannot be read hides none."""
        self.finished = threading.Event()
        self.step = Step()
        self._start = b""
        self._meter = Meter()
        self._stream = StreamedReply(self.api)
        self._framer: Framer | ArrayFramer | None = None
        self._whole = bytearray()
        self._is_sniffed = self._is_over = False

    def feed(self, chunk: bytes) -> None:
        """Takes the next bytes of the reply, decompressed."""
        if len(self._start) < 2 * _REASON_BYTES:
            self._start += chunk[: 2 * _REASON_BYTES]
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
        """Ends the reply. `status` is None or 0 if none came."""
        if self.finished.is_set():
            return
        try:
            self.is_accepted = 200 <= (status or 0) < 300
            if self.is_accepted:
                with self._framing():
                    self._read_rest()
                self._settle_bill()
                self.step.error = str(self.error or "")
            else:
                reason = " ".join(secrets.hide(self._start.decode(errors="replace")).split())
                said = f"HTTP {status}: {clip(reason, _REASON_BYTES)}"
                self.step.error = said if status else "no answer came"
        finally:
            self._is_over, self._whole = True, bytearray()
            self.finished.set()

    def request(self) -> ModelRequest | None:
        """Reads the request, or returns None for a path that holds no conversation."""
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

    def _take(self, events: Iterable[StreamEvent]) -> None:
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
            raise BrokenReply("the reply was cut short, or is not JSON") from None
        self._meter.add(body)
        if isinstance(body, dict) and body.get("error"):
            raise BrokenReply(f"the reply reported an error: {show(body['error'], 400)}")
        is_response = isinstance(body, dict) and body.get("object") == "response"
        if is_response and body.get("status") in ("queued", "in_progress"):
            self.pending = body.get("id")
            raise BrokenReply("its reply was still being made in the background")
        if api := self.api or (is_response and self.polls and api_of_path("/responses")):
            self.api, self.reply = api, read_reply(api, body)

    def _settle_bill(self) -> None:
        usage = self._meter.usage
        self.model = self._meter.model or self._asked_for(self._sent())
        if self.api:
            is_free = isinstance(self.error, BrokenReply) and not usage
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


class TrialTraffic:
    """All requests of one trial. Any thread may `begin` one, and must then finish it."""

    def __init__(
        self, error_when: ErrorWhen | None = None, actors: Mapping[str, str] | None = None
    ) -> None:
        self._actors = actors
        self._offered: set[str] = set()
        self._written: list[str] = []
        self._is_answered = False
        self.unanswered = ""
        """The path of a request to a model, as long as no such request has been answered."""
        self._readings: list[TappedRequest] = []
        self._steps = [Step()]
        self._calls = CallTracker(error_when)
        self._prompts = _Prompts()
        self._lock, self._taking = threading.Lock(), threading.Lock()

    def begin(self, path: str, request_body: bytes) -> TappedRequest:
        reading = TappedRequest(path, request_body)
        with self._lock:
            self._readings.append(reading)
            self._steps += [reading.step] if reading.api else []
        return reading

    def note_request(self, seen: dict[str, Any]) -> None:
        """Files a request that is not to a model under the latest one that was."""
        with self._lock:
            self._steps[-1].requests.append(seen)

    def take_steps(self) -> tuple[Step, ...]:
        with self._lock:
            steps, self._steps = self._steps, [Step()]
        return tuple(step for step in steps if step != Step())

    def take_turn(self) -> Observation:
        """Returns the fields for the requests since the last call, empty if there were none.

        Raises AgentError for what was not understood. `usage` is left out if a reply had none. An
        action is updated in place if its result is sent in a later turn.
        """
        with self._taking:
            with self._lock:
                readings, self._readings = self._readings, []
            deadline = time.monotonic() + _STRAGGLER_SECONDS
            for reading in readings:
                reading.finished.wait(max(0, deadline - time.monotonic()))
            self._written = []
            self._read_all(_with_polled_replies(readings))
            fields = {"prompts": self._prompts.take(), **actions_and_answer(self._calls.take())}
            for each in readings:
                if each.body and _STORED_ITEMS.search(each.path):
                    # No model answers these, so they hide no call, but the next one reads them.
                    why = f"the agent stored items at {each.path}, which evalkit does not read"
                    mark_unseen(fields, f"{why}; have the agent report its prompts", "prompts")
                elif each.body and may_hold_conversation(each.path):
                    self._is_answered |= each.is_accepted
                    self.unanswered = "" if self._is_answered else each.path
                    if each.is_accepted and not each.api:
                        note_unread_api(fields, each.path)
            return fields | _usage(readings)

    def asides(self, reply: str) -> str:
        """Returns what the model wrote in the last turn besides the reply, less offered tools."""
        told = "".join(reply.split())
        lines = "\n".join(self._written).replace(reply.strip() or "\0", "").splitlines()
        aside = "\n".join(line for line in lines if "".join(line.split()) not in told)
        return re.sub(r"[\w-]+", lambda word: "…" if word[0] in self._offered else word[0], aside)

    def _read_all(self, readings: list[TappedRequest]) -> None:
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
            raise BrokenReply(f"{lost}. No whole reply followed, so the tool calls are not known")

    def _read(self, reading: TappedRequest) -> ModelRequest | None:
        try:
            request = reading.request()
        except AgentError:
            if reading.is_accepted:
                raise
            return None  # the server made nothing of it either
        if request is None:
            return None
        actor = _actor_of(request, self._actors) if self._actors else None
        step = reading.step
        step.model, step.sent = request.model or "the model", self._prompts.read(request, actor)
        step.tools = [name for name in dict.fromkeys(_tool_names(request.tools)) if name != "None"]
        self._offered.update(_tool_names(request.tools))
        if reading.reply:
            calls = (part for part in reading.reply.parts if isinstance(part, ToolCall))
            step.calls = [{"name": call.name, "args": call.args} for call in calls]
            step.answer, step.error = reading.reply.text, ""
        asked = self._calls.read_request(request, hash((reading.path, reading.body)), actor)
        if reading.reply:
            self._calls.read_reply(reading.reply, asked)
            self._prompts.note_said(reading.reply.text)
            self._written += [reading.reply.text, *_code_in(reading.reply)]
        elif reading.is_accepted and reading.error and not reading.holds_no_call:
            if not isinstance(reading.error, BrokenReply | Unfinished):
                raise reading.error
            self._calls.note_gap()
        return request


def note_unread_api(fields: Observation, address: str) -> None:
    why = f"the agent asked {address}, an API that evalkit does not read; have the agent report it"
    mark_unseen(fields, why, "actions", "prompts", "usage")


def _actor_of(request: ModelRequest, actors: Mapping[str, str]) -> str:
    """Returns the actor whose phrase comes first in the request's instructions, or else "main".

    Without system text, the first message holds the instructions. Later ones may quote anyone.
    """
    messages = [each for each in request.messages if each.role == "system"] or request.messages[:1]
    text = " ".join(word for each in messages for part in each.texts for word in part.split())
    phrases = {name: " ".join(phrase.split()) for name, phrase in actors.items()}
    found = [(text.find(each), -len(each), name) for name, each in phrases.items() if each in text]
    return min(found)[2] if found else "main"


def _with_polled_replies(readings: list[TappedRequest]) -> list[TappedRequest]:
    """Gives each request in background mode the reply that was fetched for it later."""
    replies = {each.polls: each.reply for each in readings if each.polls and each.reply}
    for each in readings:
        if each.pending in replies:
            each.reply, each.error = replies[each.pending], None
    return [each for each in readings if not each.polls]


def _tool_names(declared: Any) -> Iterator[str]:
    for each in declared if isinstance(declared, list) else [declared]:
        if isinstance(each, dict):
            yield str(each.get("name"))
            for key in ("function", "custom", "tools", "functionDeclarations"):
                yield from _tool_names(each.get(key) or each.get(key.replace("D", "_d")))


def _code_in(reply: Reply) -> Iterator[str]:
    """Yields the programs that a reply hands to tools, since these may call other tools."""
    for part in reply.parts:
        if isinstance(part, ToolCall) and part.is_free_text:
            yield as_text(part.args)
        elif isinstance(part, ToolCall) and isinstance(part.args, dict):
            yield str(part.args.get("code", ""))


def _usage(readings: list[TappedRequest]) -> Observation:
    billed = [each.usage for each in readings if each.api and each.usage is not None]
    if not all(billed):
        return {}
    names = ("input_tokens", "output_tokens")
    usage = {name: sum(each.get(name, 0) for each in billed) for name in names}
    return {"usage": usage | {"total_tokens": sum(usage.values())}}


class _Prompts:
    """Collects prompts.

    A message counts when it is first sent, and system text once in each turn.
    """

    def __init__(self) -> None:
        self._prompts: list[Prompt] = []
        self._earlier: set[int] = set()
        self._in_turn: set[int] = set()
        self._said: set[int] = set()

    def note_said(self, text: str) -> None:
        self._said.add(_gist(text))

    def read(self, request: ModelRequest, actor: str | None) -> list[Prompt]:
        """Collects a request's prompts, and returns those that are new to a reader."""
        new = []
        times: Counter[tuple[str, str | None, str]] = Counter()
        for kind, id, text, is_history in _sent(request):
            if not text or (kind == "assistant" and _gist(text) in self._said):
                continue
            times[kind, id, text] += 1
            key = hash((request.model, actor, kind, id, text, times[kind, id, text]))
            if key not in self._in_turn and not (is_history and key in self._earlier):
                self._in_turn.add(key)
                self._prompts.append({"text": text, "to": request.model, "kind": kind})
                if actor:
                    self._prompts[-1]["actor"] = actor
                if kind != "tools" and not (kind == "system" and key in self._earlier):
                    new.append(self._prompts[-1])
        return new

    def take(self) -> list[Prompt]:
        self._earlier |= self._in_turn
        taken, self._prompts, self._in_turn = self._prompts, [], set()
        return taken


def _gist(text: str) -> int:
    """Hashes a reply's letters and digits, since clients change its spacing."""
    return hash("".join(filter(str.isalnum, text)))


def _sent(request: ModelRequest) -> Iterator[tuple[str, str | None, str, bool]]:
    """Yields each text with its kind, its call's id, and whether the model has spoken since."""
    roles = [message.role for message in request.messages]
    spoke = max((at for at, role in enumerate(roles) if role == "assistant"), default=-1)
    tools = json.dumps(request.tools, ensure_ascii=False, indent=2) if request.tools else ""
    for at, message in enumerate(request.messages):
        if tools and message.role != "system":
            yield "tools", None, tools, False
            tools = ""
        is_history = at <= spoke and message.role != "system"
        if message.role == "assistant":
            yield "assistant", None, "\n".join(filter(None, message.texts)), is_history
            continue
        for part in message.parts:
            if isinstance(part, TextPart):
                yield message.role, None, part.text, is_history
            elif isinstance(part, ToolResult) and part.content is not None:
                yield "tool", part.id, as_text(part.content), is_history
