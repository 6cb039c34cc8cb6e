"""All that a turn asks of a convention."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from evalkit.traffic.parts import Call, Json, Result
from evalkit.traffic.traces.spans import Span

Kind = Literal["agent", "chain", "model", "tool", "aside", "unknown"]
"""A chain holds other steps. An aside, such as an embedding, neither acts nor answers."""


class Convention(ABC):
    """Its methods may index freely, since callers use `expecting`."""

    @abstractmethod
    def kind(self, span: Span) -> Kind | None:
        """None if the span is not this convention's."""

    @abstractmethod
    def inputs(self, span: Span) -> list[Any]:
        """The messages that the step was given, for `read_heard`."""

    @abstractmethod
    def outputs(self, span: Span) -> list[Any]:
        """The messages that it gave back, for `read_said`."""

    @abstractmethod
    def tool(self, span: Span) -> tuple[Call, Result]:
        """Arguments or a result that were not captured are None."""


def first_of(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def saying(role: str, text: Any) -> list[Json]:
    return [] if text is None else [{"role": role, "parts": [{"type": "text", "content": text}]}]
