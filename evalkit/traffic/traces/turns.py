"""A conversation's spans as turns: one for each trace, with the outermost agent's answer."""

from collections.abc import Iterable
from itertools import zip_longest

from evalkit.model.errors import AgentError
from evalkit.model.observation import Observation
from evalkit.model.wording import show
from evalkit.traffic import endings
from evalkit.traffic.parts import Call, Elsewhere, Message, Reasoning, Unreadable
from evalkit.traffic.traces.actions import actions_of
from evalkit.traffic.traces.convention import first_of
from evalkit.traffic.traces.spans import Span
from evalkit.traffic.traces.steps import Step, steps_of

_TOKENS = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
}


def read_traces(
    spans: Iterable[Span], error_when: str | None
) -> list[tuple[str | None, Observation]]:
    """Each input, with what the agent said and did in answer. What was not captured is left out."""
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace, []).append(span)
    turns = [steps for steps in map(steps_of, traces.values()) if _is_turn(steps)]
    if not turns:
        every = [span for trace in traces.values() for span in trace]
        names = sorted({span.name or "a log record" for span in every})
        keys = sorted({key for span in every for key in span.attributes})
        raise Unreadable(
            "no span is an agent's, a model's or a tool's in the GenAI conventions, OpenInference "
            f"or Google ADK's; there are {show(names, 200)}, with the attributes {show(keys, 300)}"
        )
    turns.sort(key=lambda steps: (steps[0].span.start, steps[0].span.trace))
    return [_turn(steps, error_when) for steps in turns]


def _is_turn(steps: list[Step]) -> bool:
    return any(
        s.kind in ("agent", "model", "tool") or (s.kind == "chain" and s.said) for s in steps
    )


def _turn(steps: list[Step], error_when: str | None) -> tuple[str | None, Observation]:
    outer = _outer(steps)
    model = _last_model(outer)
    seen: Observation = {}
    if (text := _answer(outer, model)) is not None:
        seen["text"] = text
    if (actions := actions_of(steps, error_when)) is not None:
        seen["actions"] = actions
    parts = [p for step in outer if step.kind == "model" for m in step.said for p in m.parts]
    if thoughts := dict.fromkeys(p.text for p in parts if isinstance(p, Reasoning) and p.text):
        seen["trace"] = {"reasoning": "\n".join(thoughts)}
    if usage := _usage(steps):
        seen["usage"] = usage
    return _input(outer), seen


def _outer(steps: list[Step]) -> list[Step]:
    """Less what ran for a tool. An agent called as a tool may be hung beside its caller."""
    tools = [step for step in steps if step.kind == "tool"]
    inner = {step for step in steps if step.kind in ("tool", "aside")}
    for agent in (step for step in steps if step.kind == "agent"):
        if any(agent.is_during(tool) and agent not in tool.above for tool in tools):
            inner.add(agent)
    return [step for step in steps if step not in inner and inner.isdisjoint(step.above)]


def _last_model(outer: list[Step]) -> Step | None:
    """The outermost agent's, unless that ended by handing the conversation on."""
    last: dict[int, Step] = {}
    for step in outer:
        if step.kind == "model":
            depth = sum(holder.kind == "agent" for holder in step.above)
            is_echo = depth in last and last[depth] in step.above and last[depth].said
            last[depth] = last[depth] if is_echo else step
    # A model that no agent holds, beside agents, does a chore such as naming the chat.
    ranked = [last[depth] for depth in sorted(last, key=lambda depth: (not depth, depth))]
    for step, deeper in zip_longest(ranked, ranked[1:]):
        if deeper is None or not step.calls or deeper.span.start < step.span.start:
            return step
    return None


def _answer(outer: list[Step], model: Step | None) -> str | None:
    holders = [step for step in outer if step.kind != "model" and _may_answer(step, model)]
    holders.sort(key=lambda step: (len(step.above), -step.span.end))
    speakers = [*holders, *([model] if model else [])]
    if speakers and (error := speakers[0].span.error) is not None:
        raise AgentError(f"the span {show(speakers[0].span.name)} failed: {show(error, 300)}")
    text = next((t for step in speakers if (t := _final_text(step.said)) is not None), None)
    if model:
        if text is None and model.span.error is not None:
            raise AgentError(f"the model's last call failed: {show(model.span.error, 300)}")
        if model.choices > 1:
            raise Unreadable(f"the span {show(model.span.name)} has several choices; ask for one")
        for reason in model.reasons:
            endings.require_complete(reason, text)
    return text


def _may_answer(step: Step, model: Step | None) -> bool:
    if model is None:
        return not step.above or step.kind == "agent"
    is_outermost = step.kind == "agent" and all(each.kind != "agent" for each in step.above)
    return step in model.above or (is_outermost and step.span.end >= model.span.end)


def _final_text(messages: list[Message]) -> str | None:
    """What is said on the way to a call is no answer."""
    if not messages or messages[-1].role != "assistant":
        return None
    parts = messages[-1].parts
    if not parts or isinstance(parts[-1], Call) or any(isinstance(p, Elsewhere) for p in parts):
        return None
    return "".join(messages[-1].texts)


def _input(outer: list[Step]) -> str | None:
    first = next((step for step in outer if step.kind == "model"), None)
    for step in outer:
        if first is None or step is first or step in first.above or first in step.above:
            asked = [m for m in step.heard if m.role == "user" and _is_input(m)]
            if asked and asked[-1].texts:
                return "".join(asked[-1].texts)
    return None


def _is_input(message: Message) -> bool:
    """Tools' results come as the user's messages too."""
    return bool(message.texts) or any(isinstance(part, Elsewhere) for part in message.parts)


def _usage(steps: list[Step]) -> dict[str, int]:
    """An agent's span repeats the sum of its models', and a model's span may wrap another."""
    usage = {}
    for name, keys in _TOKENS.items():
        given = {step: str(first_of(step.span.attributes, *keys)) for step in steps}
        counts = {step: int(text) for step, text in given.items() if text.isdecimal()}
        wrappers = {
            holder
            for step in counts
            for place, holder in enumerate(step.above)
            if holder.kind != "model" or (place == 0 and step.kind == "model")
        }
        if counts:
            usage[name] = sum(number for step, number in counts.items() if step not in wrappers)
    return usage
