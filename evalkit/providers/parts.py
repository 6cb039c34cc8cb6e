"""What every API's messages are read into, and the ways in which reading them fails."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from evalkit.core.errors import AgentError
from evalkit.core.trials import Status
from evalkit.core.wording import show
from evalkit.syntax.json_data import mend

Json = dict[str, Any]

_HARMLESS = re.compile(
    r"""(\w*_)?(u?u?ids?|at|time|timestamp|date|ts|tokens|usage|signature|logprobs|model|version)
    |created|updated|datetime|duration|latency|cost|index|object|type|role|name|author|sender|agent
    |source|provider|channel|phase|lang|language|locale|tags|labels|feedback|rating|caller
    |annotations|citations|sources|cache_control|created_by|service_tier|system_fingerprint
    |obfuscation|stop_sequence|stop_details|container|context_management|diagnostics
    |input_transformations|content_filter_(results?|offsets)|parsed|parsed_(arguments|output)
    |prompt_cache_breakpoint""",
    re.VERBOSE,
)
_BAGS = re.compile(
    r"(\w*_)?(meta|metadata)|additional_kwargs|extra_content|provider_(specific_fields|data|options)"
)
_CALLS = re.compile(
    r"(\w*_)?((tool|function)_?(calls?|uses?|invocations?)|executed_tools|tools_(used|called))"
)
_TEXT_KEYS = ("text", "content", "message", "output_text", "refusal", "transcript")


class TrafficError(AgentError):
    def __init__(self, message: str) -> None:
        super().__init__(mend(message))  # it may quote a chunk that ends in half a character


class Unreadable(TrafficError):
    """Something that may hold a call or visible text was not understood."""


class Misshapen(Unreadable):
    """The data is not in the expected format at all."""


class Unfinished(TrafficError):
    """The model stopped before its reply was whole."""

    def __init__(self, message: str, *, at_token_limit: bool = False) -> None:
        super().__init__(message)
        self.at_token_limit = at_token_limit


class BrokenReply(TrafficError):
    """The request may have reached the other side, and no whole answer came back."""


class expecting(Struct):
    """Lets a reader index and iterate freely, by turning the errors of a wrong shape into
    Misshapen.

    It is entered for each event and message, where a generator would cost several times as much.
    """

    form: str
    value: Any

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, (LookupError, TypeError, AttributeError)):
            raise Misshapen(f"{show(self.value, 400)} is not in the form of {self.form}") from None


class TextPart(Struct, frozen=True):
    text: str


class Reasoning(Struct, frozen=True):
    text: str


class ToolCall(Struct, frozen=True):
    """A model's call to a tool. `args` is text if the tool takes text, or the JSON was invalid."""

    id: str | None
    name: str
    args: Any
    is_hosted: bool = False
    """The provider runs it, so the client owes no result."""
    is_free_text: bool = False
    approved_as: str | None = None
    """The id of the request for approval that this call carries out."""
    server: str | None = None
    """The MCP server or the namespace that the tool belongs to."""


class ToolResult(Struct, frozen=True):
    """A tool's result, as text or as data. `name` finds the call if `id` is None."""

    id: str | None
    content: Any
    status: Status
    name: str | None = None


class Elsewhere(Struct, frozen=True):
    """Stands for something that the provider holds, such as audio without its transcript."""

    what: str


Part = TextPart | Reasoning | ToolCall | ToolResult | Elsewhere
Role = Literal["system", "user", "assistant", "tool"]


class Message(Struct, frozen=True):
    role: Role
    parts: list[Part]

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, TextPart)]


class ModelRequest(Struct, frozen=True):
    """What a model was sent. `tools` are as the API declares them."""

    model: str | None
    messages: list[Message]
    tools: list[Any]
    is_streamed: bool

    @classmethod
    def of(cls, body: Json, messages: list[Message]) -> "ModelRequest":
        return cls(body.get("model"), messages, body.get("tools") or [], bool(body.get("stream")))

    @property
    def results(self) -> list[ToolResult]:
        return [
            part for each in self.messages for part in each.parts if isinstance(part, ToolResult)
        ]


class Reply(Struct, frozen=True):
    """A model's whole answer. `tokens` has `input_tokens` and `output_tokens`, if reported."""

    model: str | None
    messages: list[Message]
    tokens: dict[str, int]
    usage: Json
    """As the provider wrote it."""
    is_paused: bool = False
    """The model goes on if it is sent this reply back."""

    @property
    def parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts]

    @property
    def text(self) -> str:
        return "\n".join(text for message in self.messages for text in message.texts if text)

    @property
    def reasoning(self) -> str:
        return "\n".join(p.text for p in self.parts if isinstance(p, Reasoning) and p.text)

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


@lru_cache(maxsize=1024)
def snake(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", key).lower()


@lru_cache(maxsize=1024)
def is_harmless(key: str) -> bool:
    """Says whether a key that no reader knows is one that holds no call and no visible text."""
    return bool(_HARMLESS.fullmatch(snake(key)) or _BAGS.fullmatch(snake(key)))


@lru_cache(maxsize=1024)
def _is_label(key: str) -> bool:
    """Says whether a key is harmless whatever it holds."""
    return is_harmless(key) and not _BAGS.fullmatch(snake(key))


def check_all(data: Json, read: Container[str], what: str) -> None:
    """Refuses what a model wrote if it has words under a key that is neither read nor harmless."""
    for key, value in data.items():
        if key in read or _is_label(key) or not _has_words(value):
            continue
        if not is_harmless(key):
            raise _unread(key, value, what)
        if not data.get("tool_calls"):
            _check_bag(value, what)


def check_envelope(data: Json, read: Container[str], what: str) -> None:
    """Refuses the data around a reply if an unread key is named like calls or text.

    Each server adds keys of its own there, so the others are passed over.
    """
    for key, value in data.items():
        if key not in read and (key in _TEXT_KEYS or _names_calls(key)) and _has_words(value):
            raise _unread(key, value, what)


def key_with_calls(data: Json) -> str | None:
    return next((k for k, v in data.items() if _names_calls(k) and _has_words(v)), None)


@lru_cache(maxsize=1024)
def _names_calls(key: str) -> bool:
    return bool(_CALLS.fullmatch(snake(key)))


def _check_bag(value: Any, what: str) -> None:
    if isinstance(value, dict) and (key := key_with_calls(value)):
        raise _unread(key, value[key], what)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_bag(item, what)


def _has_words(value: Any) -> bool:
    if isinstance(value, dict):
        return any(isinstance(item, dict) or _has_words(item) for item in value.values())
    if isinstance(value, list):
        return any(map(_has_words, value))
    return isinstance(value, str) and bool(value)


def _unread(key: str, value: Any, what: str) -> Unreadable:
    return Unreadable(
        f"{what} has the key {show(key)}, which evalkit does not read and which may hold a call "
        f"or text: {show(value)}; convert it to the API's own form, or remove it"
    )
