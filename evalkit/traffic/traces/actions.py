"""A trace's actions: its tool spans, and the calls of its models that have no span."""

from dataclasses import dataclass

from evalkit.model.observation import Action
from evalkit.traffic.messages import settle
from evalkit.traffic.parts import Call, Result, expecting
from evalkit.traffic.traces.steps import Step


@dataclass(eq=False)
class _Use:
    """A call, as a tool's span or a model's has it."""

    step: Step
    call: Call
    result: Result | None = None
    asked: "_Use | None" = None


def actions_of(steps: list[Step], error_when: str | None) -> list[Action] | None:
    """None if the trace cannot show whether anything was called."""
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

    taken: set[tuple[Step, int]] = set()
    return [_action(use, speakers, taken, error_when) for use in sorted(ran + left, key=order)]


def _shows_no_call(speakers: list[Step]) -> bool:
    reasons = [reason for step in speakers for reason in step.reasons]
    if any("tool" in reason or "function" in reason for reason in reasons):
        return False
    return bool(reasons) or any(step.said for step in speakers)


def _ran(step: Step) -> _Use:
    with expecting("a tool's span", step.span.attributes):
        return _Use(step, *step.convention.tool(step.span))


def _once(uses: list[_Use]) -> list[_Use]:
    """Two layers of instrumentation each write the call, one inside or beside the other."""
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
    is_beside = bool(one.id and two.id) and use.step.span.start < earlier.step.span.end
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
    use: _Use, speakers: list[Step], taken: set[tuple[Step, int]], error_when: str | None
) -> Action:
    call, result, asked = use.call, use.result, use.asked or use
    is_whole = isinstance(call.args, dict) or asked.call.args is None
    args = call.args if is_whole else asked.call.args
    if args is None and result is not None and result.content is not None and use.asked:
        args = {}  # content was captured, and neither span has arguments
    action: Action = {"name": call.name, "args": args, "status": "unknown", "result": None}
    if result is None or result.content is None:
        echo = _echo(asked, speakers, taken)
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


def _echo(use: _Use, speakers: list[Step], taken: set[tuple[Step, int]]) -> Result | None:
    """The result as the next model was told it."""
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
        results = [part for each in messages for part in each.parts if isinstance(part, Result)]
        for result in reversed(results) if call.id else results:
            is_same = result.id == call.id if call.id and result.id else result.name == call.name
            if is_same and (step, id(result)) not in taken:
                taken.add((step, id(result)))
                return result
    return None
