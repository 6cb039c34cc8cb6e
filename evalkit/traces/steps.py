"""A trace's spans as steps: each once, in order of time, with its convention and its place."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evalkit.core.wording import show
from evalkit.providers.parts import Message, ToolCall, TrafficError, Unreadable, expecting
from evalkit.providers.status import data_in
from evalkit.traces.conventions import Convention, SpanKind, first_of, read_heard, read_said
from evalkit.traces.genai import Adk, GenAi
from evalkit.traces.openinference import OpenInference
from evalkit.traces.spans import Span
from evalkit.traces.vendors import AiSdk, AnyAgent, Download

_GEN_AI = GenAi()
_CONVENTIONS = (Download(), Adk(), OpenInference(), AiSdk(), AnyAgent(), _GEN_AI)
# Other conventions' signs of a tool, which must not pass for plumbing.
_FOREIGN_TOOLS = ("ai.toolCall.name", "tool.name", "tool_name")
_FOREIGN_KINDS = ("traceloop.span.kind", "langsmith.span.kind", "langfuse.observation.type")
_FOREIGN = ("ai.operationId", "mlflow.spanType", *_FOREIGN_KINDS)
_CALL_SIGNS = re.compile(
    r"tool|function|call|exec|action|command|arg|input|output|message|completion", re.I
)
_MAX_DEPTH = 1000


@dataclass(eq=False)
class TraceStep:
    span: Span
    kind: SpanKind
    convention: Convention
    above: list["TraceStep"] = field(default_factory=list)
    """The steps that hold it, the nearest first."""
    is_resumed: bool = False
    """Whether it is a tool that paused, and whose call a later step took up."""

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
        """Returns what the step said after its last input, as a chain may repeat the whole talk."""
        try:
            messages = read_said(self._outputs)
        except TrafficError as error:
            raise Unreadable(f"the span {show(self.span.name)}: {error}") from None
        inputs = [n for n, each in enumerate(messages, 1) if each.role == "user" and each.texts]
        return messages[max(inputs, default=0) :]

    @property
    def calls(self) -> list[ToolCall]:
        return [
            part for message in self.said for part in message.parts if isinstance(part, ToolCall)
        ]

    @property
    def reasons(self) -> list[str]:
        """Returns the reasons that the model gave for stopping."""
        keys = ("gen_ai.response.finish_reasons", "llm.finish_reason")
        given = data_in(first_of(self.span.attributes, *keys))
        own = [each.get("finish_reason") for each in self._outputs if isinstance(each, dict)]
        found = [*(given if isinstance(given, list) else [given]), *own]
        return [str(reason).lower().rpartition(".")[2] for reason in found if reason]

    @property
    def choices(self) -> int:
        """Counts the whole answers that the model gave."""
        return sum(isinstance(e, dict) and e.get("finish_reason") == "stop" for e in self._outputs)

    def is_during(self, other: "TraceStep") -> bool:
        one, two = self.span, other.span
        return two.start <= one.start and one.end <= two.end and two.start < two.end


def classify(span: Span) -> tuple[SpanKind, Convention] | None:
    """Returns a span's kind and convention, or None if it has nothing to do with an agent."""
    for convention in _CONVENTIONS:
        if kind := convention.kind(span):
            return kind, convention
    given = span.attributes
    if first_of(given, *_FOREIGN_TOOLS) or first_of(given, *_FOREIGN_KINDS) == "tool":
        return "unknown", _GEN_AI
    return ("chain", _GEN_AI) if first_of(given, *_FOREIGN) else None


def is_turn(span: Span) -> bool:
    """Says whether this span makes its trace a turn of the conversation."""
    found = classify(span)
    return found is not None and found[0] != "aside"


def steps_of(spans: Iterable[Span]) -> list[TraceStep]:
    by_id = _merged(spans)
    steps = {id: TraceStep(span, *found) for id, span in by_id.items() if (found := classify(span))}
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
        if step.kind == "unknown" and step not in holders and _may_hold_call(step.span):
            keys = ("gen_ai.operation.name", "openinference.span.kind")
            what = first_of(step.span.attributes, *keys) or list(step.span.attributes)
            raise Unreadable(
                f"the span {show(step.span.name)} may be a call, in a form that evalkit does not "
                f"read: {show(what, 300)}; export it in the GenAI conventions or OpenInference"
            )
    return sorted(steps.values(), key=lambda step: (step.span.start, len(step.above)))


def _may_hold_call(span: Span) -> bool:
    kinds = [
        value for key, value in span.attributes.items() if key.endswith(("kind", "type", "name"))
    ]
    return bool(span.events or _CALL_SIGNS.search(str([span.name, *span.attributes, *kinds])))


def _merged(spans: Iterable[Span]) -> dict[str, Span]:
    """Keeps each span once, since an exporter may write it at its start, or again on a retry."""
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
