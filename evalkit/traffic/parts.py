"""What every format is read into, and the ways in which reading fails."""

from typing import Any, Literal

from msgspec import Struct

from evalkit.model.errors import AgentError
from evalkit.model.observation import Status
from evalkit.model.wording import show
from evalkit.syntax.json_data import mend

Json = dict[str, Any]


class TrafficError(AgentError):
    def __init__(self, message: str) -> None:
        super().__init__(mend(message))  # it may quote a chunk that ends in half a character


class Unreadable(TrafficError):
    """Something that may hold a call or visible text was not understood."""


class Misshapen(Unreadable):
    """It is not in the format at all."""


class Unfinished(TrafficError):
    """The model stopped before its reply was whole."""

    def __init__(self, message: str, *, at_token_limit: bool = False) -> None:
        super().__init__(message)
        self.at_token_limit = at_token_limit


class Broken(TrafficError):
    """The request may have reached the other side, and no whole answer came back."""


class expecting(Struct):
    """Lets a reader index and iterate freely: data of another shape is Misshapen.

    It is entered for each event and message, where a generator would cost several times as much.
    """

    form: str
    value: Any

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, (LookupError, TypeError, AttributeError)):
            raise Misshapen(f"{show(self.value, 400)} is not in the form of {self.form}") from None


class Text(Struct, frozen=True):
    text: str


class Reasoning(Struct, frozen=True):
    text: str


class Call(Struct, frozen=True):
    """`args` is text if the tool takes free text, or if the model wrote no valid JSON."""

    id: str | None
    name: str
    args: Any
    is_hosted: bool = False
    """The provider runs it, so the client owes no result."""
    is_free_text: bool = False
    approved_as: str | None = None
    """The id of the request for approval that this call carries out."""


class Result(Struct, frozen=True):
    """`content` is text as it was sent, or data. `name` finds the call if `id` is None."""

    id: str | None
    content: Any
    status: Status
    name: str | None = None


class Elsewhere(Struct, frozen=True):
    """Stands for something that the provider holds, such as audio without its transcript."""

    what: str


Part = Text | Reasoning | Call | Result | Elsewhere
Role = Literal["system", "user", "assistant", "tool"]


class Message(Struct, frozen=True):
    role: Role
    parts: list[Part]

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Text)]


class Request(Struct, frozen=True):
    """What a model was sent. `tools` are as the API declares them."""

    model: str | None
    messages: list[Message]
    tools: list[Any]
    is_streamed: bool

    @classmethod
    def of(cls, body: Json, messages: list[Message]) -> "Request":
        return cls(body.get("model"), messages, body.get("tools") or [], bool(body.get("stream")))

    @property
    def results(self) -> list[Result]:
        return [part for each in self.messages for part in each.parts if isinstance(part, Result)]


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
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]
