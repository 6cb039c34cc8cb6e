"""A trace's spans as steps: each once, in order of time, with its convention and its place."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evalkit.model.wording import show
from evalkit.traffic import endings
from evalkit.traffic.parts import Call, Message, TrafficError, Unreadable, expecting
from evalkit.traffic.traces.adk import Adk
from evalkit.traffic.traces.convention import Convention, Kind, first_of
from evalkit.traffic.traces.genai import GenAi
from evalkit.traffic.traces.openinference import OpenInference
from evalkit.traffic.traces.said import read_heard, read_said
from evalkit.traffic.traces.spans import Span

_GEN_AI = GenAi()
_CONVENTIONS = (Adk(), OpenInference(), _GEN_AI)
# Other conventions' signs of a tool, which must not pass for plumbing.
_FOREIGN_TOOLS = ("ai.toolCall.name", "tool.name", "tool_name")
_FOREIGN_KINDS = ("traceloop.span.kind", "langsmith.span.kind", "langfuse.observation.type")
_FOREIGN = ("ai.operationId", "mlflow.spanType", *_FOREIGN_KINDS)
_MAX_DEPTH = 1000


@dataclass(eq=False)
class Step:
    span: Span
    kind: Kind
    convention: Convention
    above: list["Step"] = field(default_factory=list)
    """The steps that hold it, the nearest first."""

    @cached_property
    def heard(self) -> list[Message]:
        try:
            with expecting("its convention", self.span.attributes):
                return read_heard(self.convention.inputs(self.span))
        except TrafficError:  # a long history is the first thing that a limit cuts
            return []

    @cached_property
    def _outputs(self) -> list[Any]:
        with expecting("its convention", self.span.attributes):
            return self.convention.outputs(self.span)

    @cached_property
    def said(self) -> list[Message]:
        """A chain may give back the whole conversation; this is what follows the last input."""
        try:
            messages = read_said(self._outputs)
        except TrafficError as error:
            raise Unreadable(f"the span {show(self.span.name)}: {error}") from None
        inputs = [n for n, each in enumerate(messages, 1) if each.role == "user" and each.texts]
        return messages[max(inputs, default=0) :]

    @property
    def calls(self) -> list[Call]:
        return [part for message in self.said for part in message.parts if isinstance(part, Call)]

    @property
    def reasons(self) -> list[str]:
        """Why the model stopped."""
        keys = ("gen_ai.response.finish_reasons", "llm.finish_reason")
        given = endings.data_in(first_of(self.span.attributes, *keys))
        own = [each.get("finish_reason") for each in self._outputs if isinstance(each, dict)]
        found = [*(given if isinstance(given, list) else [given]), *own]
        return [str(reason).lower().rpartition(".")[2] for reason in found if reason]

    @property
    def choices(self) -> int:
        """How many whole answers the model gave."""
        return sum(isinstance(e, dict) and e.get("finish_reason") == "stop" for e in self._outputs)

    def is_during(self, other: "Step") -> bool:
        one, two = self.span, other.span
        return two.start <= one.start and one.end <= two.end and two.start < two.end


def classify(span: Span) -> tuple[Kind, Convention] | None:
    """None for a span that has nothing to do with an agent, such as a query's."""
    for convention in _CONVENTIONS:
        if kind := convention.kind(span):
            return kind, convention
    given = span.attributes
    if first_of(given, *_FOREIGN_TOOLS) or first_of(given, *_FOREIGN_KINDS) == "tool":
        return "unknown", _GEN_AI
    return ("chain", _GEN_AI) if first_of(given, *_FOREIGN) else None


def is_turn(span: Span) -> bool:
    """Whether this span makes its trace a turn."""
    found = classify(span)
    return found is not None and found[0] != "aside"


def steps_of(spans: Iterable[Span]) -> list[Step]:
    by_id = _merged(spans)
    steps = {id: Step(span, *found) for id, span in by_id.items() if (found := classify(span))}
    for step in steps.values():
        span, depth = step.span, 0
        while span.parent in by_id:
            span, depth = by_id[span.parent], depth + 1
            if depth > _MAX_DEPTH:
                raise Unreadable(f"the span {show(span.name)} is its own ancestor, or too deep")
            if span.id in steps:
                step.above.append(steps[span.id])
    holders = {holder for step in steps.values() for holder in step.above}
    for step in steps.values():
        if step.kind == "unknown" and step not in holders:
            keys = ("gen_ai.operation.name", "openinference.span.kind")
            what = first_of(step.span.attributes, *keys) or list(step.span.attributes)
            raise Unreadable(
                f"the span {show(step.span.name)} may be a call, in a form that evalkit does not "
                f"read: {show(what, 300)}; export it in the GenAI conventions or OpenInference"
            )
    return sorted(steps.values(), key=lambda step: (step.span.start, len(step.above)))


def _merged(spans: Iterable[Span]) -> dict[str, Span]:
    """An exporter that retries writes a span twice, and some also write it when it starts."""
    by_id: dict[str, Span] = {}
    logs: dict[tuple[str, int, str], Span] = {}
    for span in spans:
        old = by_id.get(span.id)
        if span.name is None:
            logs[span.id, span.start, repr(span.events)] = span
        elif old is None or (span.end, len(span.attributes)) > (old.end, len(old.attributes)):
            by_id[span.id] = span
    for log in sorted(logs.values(), key=lambda log: log.start):
        if log.id in by_id:
            by_id[log.id].events += log.events
    return by_id
