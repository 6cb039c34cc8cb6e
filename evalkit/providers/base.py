"""What a module for a model API must offer: reading it, writing it, and calling it as a client."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from evalkit.core.errors import AgentError
from evalkit.core.trials import Provider
from evalkit.core.wording import as_text, show
from evalkit.providers.parts import Json, Message, ModelRequest, Reply

Schemas = dict[str, Any]
"""The JSON Schema of each tool's arguments, by its name."""
Keeps = Callable[[Json], bool]

OUTPUT_TOOL = re.compile(r"final_result(_\w+)?|set_model_response|StructuredOutput|json")
"""The tools that only take the final answer, in pydantic-ai, ADK, Claude Code and the AI SDK."""


class Service(NamedTuple):
    """A company's service: its address, and the variables from which its clients are set up.

    Each group in `key_variables` is read by one kind of client. `hints` are words that show, in
    the name of another variable, that it leads to this service.
    """

    name: Provider
    url: str
    url_variables: tuple[str, ...]
    key_variables: tuple[tuple[str, ...], ...]
    hints: tuple[str, ...] = ()


class Billing(NamedTuple):
    """The keys of a reply's usage that add up to its input and its output, in snake case."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def tokens(self, usage: Json) -> dict[str, int]:
        """Adds up the tokens. A count that the server left out stays out, and is not zero."""
        counts, parts = {}, billed_parts(usage)
        for name, keys in (("input_tokens", self.inputs), ("output_tokens", self.outputs)):
            if found := [p[key] for p in parts for key in keys if type(p.get(key)) is int]:
                counts[name] = sum(found)
        # Some servers count reasoning in the total, but not in the output.
        if len(counts) == 2 and type(total := usage.get("total_tokens")) is int:
            counts["output_tokens"] += max(0, total - sum(counts.values()))
        return counts


def billed_parts(usage: Json) -> list[Json]:
    """Returns a reply's usage, and that of each compaction, which its counts leave out."""
    steps = usage["iterations"] if isinstance(usage.get("iterations"), list) else []
    return [usage, *(s for s in steps if isinstance(s, dict) and s.get("type") == "compaction")]


class Assembler(ABC):
    """Builds, from a stream's events, the body that the API would have sent whole."""

    opening: ClassVar[str | None] = None
    """The type of the event that begins a reply. One that was begun so must also be ended."""
    is_whole = False
    """Whether the API's own sign of the end has come."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...


class CallFormat(ABC):
    """Finds, removes and answers the tool calls in an API's own JSON, and keeps the rest.

    An entry is a member of a request's `history`, and an item is a member of an entry.
    """

    history = "messages"
    items = ""
    """The key under which an entry lists its calls. Without it, each call is an entry."""
    results_role = ""
    """The role of the entry that lists results. Without it, each result is an entry."""

    @abstractmethod
    def said(self, reply: Json) -> list[Json]:
        """Returns the reply's own list of items, among which are its calls."""

    @abstractmethod
    def echo(self, reply: Json, request: Json) -> list[Json]:
        """Returns the entries that repeat a reply in a later request."""

    @abstractmethod
    def name(self, item: Any) -> str | None:
        """Returns the name of the tool that an item calls, if it is a call."""

    @abstractmethod
    def result(self, call: Json, answer: "StubResult") -> Json: ...

    @abstractmethod
    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        """Yields a stream's events with only the items that are kept."""


def renumbered(events: list[Json], index: str, item: str, keeps: Keeps) -> Iterator[Json]:
    """Yields the events of the items that are kept, with the gaps in their numbers closed."""
    gone = {each[index] for each in events if item in each and not keeps(each[item])}
    for event in events:
        if index not in event:
            yield event
        elif event[index] not in gone:
            yield event | {index: event[index] - sum(each < event[index] for each in gone)}


class Api(ABC):
    """A model API. Its methods may index freely, since callers use `expecting`."""

    name: ClassVar[str]
    paths: ClassVar[tuple[str, ...]]
    assembler: ClassVar[type[Assembler]]
    writer: ClassVar[type["Writer"]]
    calls: ClassVar[CallFormat]
    service: ClassVar[Service]
    billing: ClassVar[Billing]

    @abstractmethod
    def owns_reply(self, body: Json) -> bool: ...

    @abstractmethod
    def owns_event(self, event: Json) -> bool: ...

    @abstractmethod
    def request(self, body: Json) -> ModelRequest: ...

    @abstractmethod
    def reply(self, body: Json) -> Reply: ...

    @abstractmethod
    def stored(self, entry: Json) -> list[Message] | None:
        """Reads one stored message, or returns None if it is in another format."""


def grow(pieces: list[Any], piece: Any) -> None:
    """Adds a piece of a stream.

    Short texts are joined, since apart they take many times the memory.
    """
    if isinstance(piece, str) and pieces and isinstance(pieces[-1], str) and len(pieces[-1]) < 2000:
        pieces[-1] += piece
    else:
        pieces.append(piece)


@dataclass(frozen=True)
class RequestedCall:
    id: str
    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class StubResult:
    call_id: str
    text: str
    failed: bool

    @classmethod
    def of(cls, call_id: str, outcome: Json) -> "StubResult":
        """Words a stub's status and result for the model."""
        is_plain = outcome["status"] == "ok" and outcome["result"] is not None
        text = as_text(outcome["result"] if is_plain else outcome)
        return cls(call_id, text, failed=outcome["status"] == "error")


@dataclass(frozen=True)
class ChatStep:
    """A model's reply, and how the conversation goes on from it.

    `echo` is what later requests send back, `calls` need a result, and `carried` are fields for the
    requests that follow.
    """

    reply: Reply
    echo: list[Json]
    calls: list[RequestedCall]
    carried: dict[str, Any] = field(default_factory=dict)


def tool_call(id: str, name: str, args: Any) -> RequestedCall:
    if not isinstance(args, dict):
        raise AgentError(f"the model called {name} with {show(args)}, which is not a JSON object")
    return RequestedCall(id, name, args)


@dataclass(frozen=True)
class ToolSchema:
    """A tool from a `tools` file. Every API takes the keys in `common`, and some take `extra`."""

    common: dict[str, Any]
    schema: dict[str, Any]
    extra: dict[str, Any]


class Writer(ABC):
    """Answers one request in its API's format. `serial` keeps ids apart within a conversation."""

    names_events: ClassVar[bool] = False
    sends_raw: ClassVar[bool] = True
    """Whether it passes on a call whose arguments are not JSON."""
    ending: ClassVar[bytes] = b""

    def __init__(self, path: str, request: Json, serial: int) -> None:
        self.path, self.request, self.serial = path, request, serial
        self.model = request.get("model", "")

    @property
    def is_streamed(self) -> bool:
        return bool(self.request.get("stream"))

    @abstractmethod
    def tools(self) -> Schemas: ...

    @abstractmethod
    def output_schema(self) -> Any:
        """Returns the schema that the text must fit: {} for any JSON, or None if it is free."""

    @abstractmethod
    def forced_tools(self) -> list[str]:
        """Returns the tools of which the request demands a call, if it does."""

    @abstractmethod
    def whole(self, answer: ScriptedAnswer) -> Json: ...

    @abstractmethod
    def events(self, answer: ScriptedAnswer) -> Iterator[Json]: ...

    def error(self, status: int, message: str) -> Json:
        kind = "rate_limit_error" if status == 429 else "api_error"
        return {"type": "error", "error": {"type": kind, "message": message, "code": None}}

    def stream(self, answer: ScriptedAnswer) -> tuple[str, list[bytes]]:
        """Returns the content type and the chunks of a streamed answer."""
        chunks = []
        for event in self.events(answer):
            name = f"event: {event['type']}\n" if self.names_events else ""
            chunks.append(f"{name}data: {json.dumps(event)}\n\n".encode())
        return "text/event-stream", [*chunks, self.ending]

    def call_id(self, prefix: str, place: int) -> str:
        return f"{prefix}_scripted{self.serial:03}{place:03}"


def arguments_of(call: ScriptedCall) -> str:
    return json.dumps(call.args) if call.raw is None else call.raw


def halves(text: str) -> list[str]:
    """Cuts a text in two, to show whether the agent joins the pieces of a stream."""
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


class Written(NamedTuple):
    status: int
    content_type: str
    chunks: list[bytes]
    calls: int = 0


def write(writer: Writer, answer: ScriptedAnswer) -> Written:
    """Renders a scripted answer in the format of the request, whole or streamed."""
    if answer.raw is not None:
        is_stream = writer.is_streamed and answer.status == 200
        kind = "text/event-stream" if is_stream else "application/json"
        return Written(answer.status, kind, [answer.raw.encode()])
    if answer.status != 200:
        body = writer.error(answer.status, answer.say or f"scripted status {answer.status}")
        return Written(answer.status, "application/json", [json.dumps(body).encode()])
    answer = _with_json_placed(writer, answer)
    is_withheld = not writer.sends_raw and any(call.raw is not None for call in answer.calls)
    calls = 0 if is_withheld else len(answer.calls)
    if writer.is_streamed:
        return Written(200, *writer.stream(answer), calls)
    return Written(200, "application/json", [json.dumps(writer.whole(answer)).encode()], calls)


def output_tools(writer: Writer) -> list[str]:
    """Returns the tools that a framework offers only to take the final answer."""
    return [name for name in writer.tools() if OUTPUT_TOOL.fullmatch(name)]


def _with_json_placed(writer: Writer, answer: ScriptedAnswer) -> ScriptedAnswer:
    """Gives structured output as the text or as a call, whichever the request asks for."""
    if answer.json is UNSET:
        return answer
    tools = writer.tools()
    names = output_tools(writer) or writer.forced_tools()
    if writer.output_schema() is not None or not names:
        return replace(answer, say=json.dumps(answer.json, ensure_ascii=False))
    keys = set(answer.json) if isinstance(answer.json, dict) else set()

    def fit(name: str) -> int:
        return -len(keys ^ set(tools.get(name, {}).get("properties", ())))

    # Of tools that fit alike, the last: frameworks list theirs after the user's.
    return replace(
        answer, calls=(*answer.calls, ScriptedCall(max(reversed(names), key=fit), answer.json))
    )


class Client(ABC):
    """Holds a conversation through one API, for model adapters and judges."""

    api: ClassVar[Api]
    path: ClassVar[str]
    limit_params: ClassVar[str]
    """The names of the params that raise the limit on a reply's tokens."""
    token_variable: ClassVar[str] = ""
    """The variable of a bearer token that may be used in place of a key."""

    def __init__(self, params: Json) -> None:
        self.params = params

    @abstractmethod
    def headers(self, key: str, *, is_token: bool) -> dict[str, str]: ...

    @abstractmethod
    def declare(self, function: ToolSchema) -> Json: ...

    @abstractmethod
    def request(self, system: str, messages: list[Json]) -> Json:
        """Returns the request's body, but for the model, the tools and the user's params."""

    @abstractmethod
    def step(self, body: Any, reply: Reply) -> ChatStep:
        """Says how the conversation goes on from a reply, which `body` was read into."""

    @abstractmethod
    def answers(self, results: list[StubResult]) -> list[Json]: ...

    def content(self, parts: list[Json]) -> list[Json]:
        """Returns an input's content parts as this API takes them."""
        return parts
