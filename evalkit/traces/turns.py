"""Turns a conversation's spans into turns: each with its answer and its actions."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

from evalkit.core.errors import AgentError
from evalkit.core.trials import Action, ErrorWhen, Observation
from evalkit.core.wording import show
from evalkit.providers.parts import (
    Elsewhere,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    Unreadable,
    expecting,
)
from evalkit.providers.status import require_complete
from evalkit.traces.conventions import first_of
from evalkit.traces.messages import settle
from evalkit.traces.spans import Span
from evalkit.traces.steps import TraceStep, steps_of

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


@dataclass(eq=False)
class _Use:
    """A call, as a tool's span or a model's has it."""

    step: TraceStep
    call: ToolCall
    result: ToolResult | None = None
    asked: "_Use | None" = None


def actions_of(steps: list[TraceStep], error_when: ErrorWhen | None) -> list[Action] | None:
    """Returns the tool spans, and the models' calls that have none, or None if it cannot tell."""
    models = [step for step in steps if step.kind == "model"]
    speakers = models or [step for step in steps if not step.above and step.kind != "tool"]
    ran = _once([_ran(step) for step in steps if step.kind == "tool"])
    asked = _once([_Use(step, call) for step in speakers for call in step.calls])
    if not ran and not asked:
        return [] if _shows_no_call(speakers) else None
    left = _pair(ran, asked)
    places = {use: number for number, use in enumerate(asked)}

    def order(use: _Use) -> tuple[int, int, int]:
        began = use.step.span.start if use.result else use.step.span.end
        return began, len(use.step.above), places.get(use.asked or use, 0)

    uses = sorted((use for use in ran + left if not use.step.is_resumed), key=order)
    taken: set[tuple[TraceStep, int]] = set()
    return [_action(use, speakers, taken, error_when) for use in uses]


def _shows_no_call(speakers: list[TraceStep]) -> bool:
    reasons = [reason for step in speakers for reason in step.reasons]
    if any("tool" in reason or "function" in reason for reason in reasons):
        return False
    return bool(reasons) or any(step.said for step in speakers)


def _ran(step: TraceStep) -> _Use:
    with expecting("a tool's span", step.span.attributes):
        return _Use(step, *step.convention.tool(step.span))


def _once(uses: list[_Use]) -> list[_Use]:
    """Keeps each call once, although two layers of instrumentation may each write it."""
    kept: list[_Use] = []
    for use in uses:
        twin = next((each for each in kept if _is_twin(use, each)), None)
        if twin is None:
            kept.append(use)
        elif twin.call.args is None:
            twin.call, twin.result = use.call, use.result
    return kept


def _is_twin(use: _Use, earlier: _Use) -> bool:
    one, two = use.call, earlier.call
    if one.name != two.name or use.step is earlier.step or (one.id and two.id and one.id != two.id):
        return False
    if None not in (one.args, two.args) and one.args != two.args:
        return False
    writers = {
        (u.step.convention, "openinference.span.kind" in u.step.span.attributes)
        for u in (use, earlier)
    }
    is_same = bool(one.id and two.id) or len(writers) > 1
    is_beside = is_same and use.step.span.start < earlier.step.span.end
    return is_beside or earlier.step in use.step.above[:1]


def _pair(ran: list[_Use], asked: list[_Use]) -> list[_Use]:
    """Gives each tool's span the call that it carried out. Returns the calls that are left."""
    left = asked.copy()
    ids = {use.call.id for use in asked} - {None}
    for way in ("id", "args", "name"):
        for use in (each for each in ran if each.asked is None):
            same = (each for each in left if each.call.name == use.call.name)
            if way == "id":
                same = (each for each in same if use.call.id and each.call.id == use.call.id)
            elif use.call.id in ids:
                continue
            elif way == "args":
                same = (each for each in same if each.call.args == use.call.args)
            else:
                same = (each for each in same if each.step.span.start <= use.step.span.start)
            if found := next(same, None):
                use.asked = found
                left.remove(found)
    return left


def _action(
    use: _Use,
    speakers: list[TraceStep],
    taken: set[tuple[TraceStep, int]],
    error_when: ErrorWhen | None,
) -> Action:
    call, result, asked = use.call, use.result, use.asked or use
    is_whole = isinstance(call.args, dict) or asked.call.args is None
    args = call.args if is_whole else asked.call.args
    if args is None and result is not None and result.content is not None and use.asked:
        args = {}  # content was captured, and neither span has arguments
    action: Action = {"name": call.name, "args": args, "status": "unknown", "result": None}
    if use.result and use.step.span.is_paused:
        result = None
    elif result is None or result.content is None:
        echo = _reported_result(asked, speakers, taken)
        result = echo if echo and (result is None or result.status == "ok") else result
    if result is not None:
        settle(action, result, error_when)
    if use.result and (error := use.step.span.error) is not None:
        action["status"] = "error"
        if action["result"] is None:
            action["result"] = error or None
    lacking = ["args"] if args is None else []
    if action["status"] == "ok" and result is not None and result.content is None:
        lacking.append("result")
    if lacking:
        action["not_captured"] = lacking
    return action


def _reported_result(
    use: _Use, speakers: list[TraceStep], taken: set[tuple[TraceStep, int]]
) -> ToolResult | None:
    """Returns a call's result as the next model was told it."""
    call = use.call
    for step in speakers:
        if step is use.step:
            messages = step.said
        elif step.span.start >= use.step.span.start:
            # Without an id, only what follows the model's last message can be this call's.
            last = max((n for n, m in enumerate(step.heard) if m.role == "assistant"), default=0)
            messages = step.heard if call.id else step.heard[last:]
        else:
            continue
        results = [part for each in messages for part in each.parts if isinstance(part, ToolResult)]
        for result in reversed(results) if call.id else results:
            is_same = result.id == call.id if call.id and result.id else result.name == call.name
            if is_same and (step, id(result)) not in taken:
                taken.add((step, id(result)))
                return result
    return None


def read_traces(
    spans: Iterable[Span], error_when: ErrorWhen | None
) -> list[tuple[str | None, Observation]]:
    """Returns each input with the agent's answer. What was not captured is left out."""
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
    _mark_resumed([step for steps in turns for step in steps if step.kind == "tool"])
    return [_turn(part, error_when) for steps in turns for part in _split(steps)]


def _mark_resumed(tools: list[TraceStep]) -> None:
    tools = sorted(tools, key=lambda step: (step.span.start, not step.span.is_paused))
    for place, step in enumerate(tools, 1):
        if step.span.is_paused:
            one = _ran(step).call
            step.is_resumed = any(
                one.id == two.id
                if one.id and two.id
                else (one.name, one.args) == (two.name, two.args)
                for two in (_ran(later).call for later in tools[place:])
            )


def _split(steps: list[TraceStep]) -> list[list[TraceStep]]:
    """Splits a trace wherever an answer is followed by another input."""
    # A chain with no input or output of its own only holds the turns.
    chains = [step for step in steps if step.kind in ("chain", "unknown")]
    frames = {s for s in chains if _input([s]) is None and "output.value" not in s.span.attributes}
    heads: dict[TraceStep, list[TraceStep]] = {}
    for step in steps:
        if path := [each for each in (step, *step.above) if each not in frames]:
            heads.setdefault(path[-1], []).append(step)
    has_agents = any(head.kind == "agent" for head in heads)
    turns: list[list[TraceStep]] = [[]]
    for head, held in heads.items():
        is_chore = head.kind == "model" and has_agents
        if not is_chore and _is_new_input(_outer(held), _outer(turns[-1])):
            turns.append([])
        turns[-1] += held
    placed = {step for turn in turns[:-1] for step in turn}
    return [*turns[:-1], [step for step in steps if step not in placed]]


def _is_new_input(steps: list[TraceStep], before: list[TraceStep]) -> bool:
    if not before or _input(before) is None or (asked := _input(steps)) is None:
        return False
    if steps[0].span.start < max(step.span.end for step in before):
        return False
    is_repeat = asked == _input(before) and not steps[0].kind == before[0].kind == "agent"
    is_relay = asked == _input(before) and steps[0].span.name != before[0].span.name
    return not (is_repeat or is_relay) and any(_final_text(step.said) for step in before)


def _is_turn(steps: list[TraceStep]) -> bool:
    return any(
        s.kind in ("agent", "model", "tool") or (s.kind == "chain" and s.said) for s in steps
    )


def _turn(steps: list[TraceStep], error_when: ErrorWhen | None) -> tuple[str | None, Observation]:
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


def _outer(steps: list[TraceStep]) -> list[TraceStep]:
    """Leaves out the steps that ran for a tool, such as an agent that was called as one."""
    tools = [step for step in steps if step.kind == "tool"]
    inner = {step for step in steps if step.kind in ("tool", "aside")}
    for agent in (step for step in steps if step.kind == "agent"):
        if any(agent.is_during(tool) and agent not in tool.above for tool in tools):
            inner.add(agent)
    return [step for step in steps if step not in inner and inner.isdisjoint(step.above)]


def _last_model(outer: list[TraceStep]) -> TraceStep | None:
    """Returns the outermost agent's last model step, unless it handed the conversation on."""
    last: dict[int, TraceStep] = {}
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


def _answer(outer: list[TraceStep], model: TraceStep | None) -> str | None:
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
            require_complete(reason, text)
    return text


def _may_answer(step: TraceStep, model: TraceStep | None) -> bool:
    if model is None:
        return not step.above or step.kind == "agent"
    is_outermost = step.kind == "agent" and all(each.kind != "agent" for each in step.above)
    return step in model.above or (is_outermost and step.span.end >= model.span.end)


def _final_text(messages: list[Message]) -> str | None:
    """Returns the last message's text, unless that was only said on the way to a call."""
    if not messages or messages[-1].role != "assistant":
        return None
    parts = messages[-1].parts
    if not parts or isinstance(parts[-1], ToolCall) or any(isinstance(p, Elsewhere) for p in parts):
        return None
    return "".join(messages[-1].texts)


def _input(outer: list[TraceStep]) -> str | None:
    first = next((step for step in outer if step.kind == "model"), None)
    for step in outer:
        if first is None or step is first or step in first.above or first in step.above:
            asked = [m for m in step.heard if m.role == "user" and _is_input(m)]
            if asked and asked[-1].texts:
                return "".join(asked[-1].texts)
    return None


def _is_input(message: Message) -> bool:
    """Says whether a user's message is an input, since tools' results have that role too."""
    return bool(message.texts) or any(isinstance(part, Elsewhere) for part in message.parts)


def _usage(steps: list[TraceStep]) -> dict[str, int]:
    """Adds up the tokens, without the spans that only repeat the sum of those inside them."""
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
