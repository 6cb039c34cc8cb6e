"""Keeps the calls that models made in one trial, and finds their results in later requests.

Only a reply makes a call. A request repeats calls as history, or shows them as examples, under
ids that may be reused, missing or the client's own. So a call in a request is known by its place:
a hash of the conversation up to it.
"""

from dataclasses import dataclass

import msgspec

from evalkit.core.trials import Action, ErrorWhen
from evalkit.core.wording import show
from evalkit.providers.parts import (
    ModelRequest,
    Reasoning,
    Reply,
    TextPart,
    ToolCall,
    ToolResult,
    Unreadable,
)
from evalkit.traces.messages import settle


@dataclass(eq=False)
class _RepeatedCall:
    """A call in a request, with its result. The call is None if the server keeps the history."""

    call: ToolCall | None
    place: int
    result: ToolResult | None = None
    is_last: bool = False
    """Nothing from the model follows its result."""
    is_history: bool = False
    """A message from the user follows its result."""


@dataclass(eq=False)
class _ModelCall:
    call: ToolCall
    action: Action
    asked: "SentRequest"
    is_open: bool


@dataclass(frozen=True, eq=False)
class SentRequest:
    """A request's number in the trial, its hash, and the places of the calls that it repeats."""

    number: int
    key: int
    places: frozenset[int]
    actor: str | None = None


class CallTracker:
    def __init__(self, error_when: ErrorWhen | None) -> None:
        self._error_when = error_when
        self._made: list[_ModelCall] = []
        self._taken = self._requests = 0
        self._ids: set[str | None] = set()
        self._seen: set[int] = set()
        self._unanswered: set[int] = set()
        self._has_gap = False

    def read_request(
        self, request: ModelRequest, key: int, actor: str | None = None
    ) -> SentRequest:
        self._requests += 1
        repeats = _repeated_calls(request)
        # A request that is sent again after a failure brings no new result.
        if key not in self._unanswered:
            self._read_results([repeat for repeat in repeats if repeat.result], actor)
        self._seen.update(repeat.place for repeat in repeats if repeat.result)
        self._unanswered.add(key)
        places = frozenset(repeat.place for repeat in repeats if repeat.call)
        return SentRequest(self._requests, key, places, actor)

    def read_reply(self, reply: Reply, asked: SentRequest) -> None:
        self._unanswered.discard(asked.key)
        for part in reply.parts:
            if isinstance(part, ToolCall):
                self._add(part, asked)
            elif isinstance(part, ToolResult):  # of a tool that the provider hosts
                self._read_hosted(part)

    def note_gap(self) -> None:
        """Notes that a reply broke off. The client may have found calls in it all the same."""
        self._has_gap = True

    def take(self) -> list[Action]:
        """Returns the calls since last time.

        A result that comes in a later turn as history is still filled in.
        """
        new = self._made[self._taken :]
        self._made[self._taken :] = kept = [made for made in new if not _was_redone(made, new)]
        self._taken, self._has_gap = len(self._made), False
        self._unanswered.clear()
        return [made.action for made in kept]

    def _add(self, call: ToolCall, asked: SentRequest) -> _ModelCall:
        if call.approved_as:
            for earlier in [m for m in self._made if m.is_open and m.call.id == call.approved_as]:
                self._supersede(earlier)
        action: Action = {"name": call.name, "args": call.args, "status": "unknown", "result": None}
        if call.server:
            action["server"] = call.server
        if asked.actor:
            action["actor"] = asked.actor
        action["not_captured"] = ["status", "result"]
        self._made.append(made := _ModelCall(call, action, asked, is_open=True))
        self._ids.add(call.id)
        return made

    def _supersede(self, made: _ModelCall) -> None:
        """Closes a call that waited for approval, since it is added again with its outcome."""
        made.is_open, made.action["waited"] = False, True
        made.action.pop("not_captured", None)
        if made in self._made[self._taken :]:
            self._made.remove(made)

    def _read_hosted(self, result: ToolResult) -> None:
        waiting = [m for m in self._made if m.is_open and m.call.id == result.id]
        named = [m for m in waiting if result.id or m.call.name == result.name]
        if named:
            self._answer(named[-1], result)
        elif result.id not in self._ids:
            raise _no_call(result)

    def _read_results(self, repeats: list[_RepeatedCall], actor: str | None) -> None:
        resumed: dict[_ModelCall, ToolResult] = {}
        for fits in (_same_id_and_call, _same_id, self._same_call, self._same_name):
            waiting = [made for made in reversed(self._made) if made.is_open]
            for repeat in reversed(repeats.copy() if waiting else []):
                made = next(
                    (m for m in waiting if self._may_be(repeat, m) and fits(repeat, m)), None
                )
                if made and repeat.result:
                    if repeat.is_history or made in self._made[self._taken :]:
                        self._answer(made, repeat.result)
                    else:
                        self._supersede(made)
                        resumed[made] = repeat.result
                    waiting.remove(made)
                    repeats.remove(repeat)
        for made in sorted(resumed, key=self._made.index):
            self._answer(self._add(made.call, made.asked), resumed[made])
        for repeat in repeats:
            result = repeat.result
            if not result or not repeat.is_last or repeat.place in self._seen:
                continue
            if repeat.call and self._has_gap:
                asked = SentRequest(self._requests, 0, frozenset(), actor)
                self._answer(self._add(repeat.call, asked), result)
            elif repeat.call is None and result.id not in self._ids:
                raise _no_call(result)

    def _may_be(self, repeat: _RepeatedCall, made: _ModelCall) -> bool:
        if repeat.place in made.asked.places:  # it was there before the model made this call
            return False
        return repeat.is_last or repeat.place not in self._seen

    def _same_call(self, repeat: _RepeatedCall, made: _ModelCall) -> bool:
        return self._is_renamed(repeat) and _is_alike(repeat.call, made.call)

    def _same_name(self, repeat: _RepeatedCall, made: _ModelCall) -> bool:
        """Pairs by the tool's name, since some clients repair arguments before they repeat them."""
        name = repeat.call.name if repeat.call else repeat.result and repeat.result.name
        is_new = repeat.is_last and repeat.place not in self._seen
        return is_new and self._is_renamed(repeat) and name == made.call.name

    def _is_renamed(self, repeat: _RepeatedCall) -> bool:
        return _id_of(repeat) is None or _id_of(repeat) not in self._ids

    def _answer(self, made: _ModelCall, result: ToolResult) -> None:
        made.is_open = False
        made.action.pop("not_captured", None)
        settle(made.action, result, self._error_when)


def _id_of(repeat: _RepeatedCall) -> str | None:
    part = repeat.call or repeat.result
    return part.id if part else None


def _same_id(repeat: _RepeatedCall, made: _ModelCall) -> bool:
    is_same_tool = repeat.call is None or repeat.call.name == made.call.name
    return made.call.id is not None and _id_of(repeat) == made.call.id and is_same_tool


def _same_id_and_call(repeat: _RepeatedCall, made: _ModelCall) -> bool:
    return _same_id(repeat, made) and _is_alike(repeat.call, made.call)


def _is_alike(one: ToolCall | None, other: ToolCall) -> bool:
    return one is not None and (one.name, one.args) == (other.name, other.args)


def _was_redone(made: _ModelCall, others: list[_ModelCall]) -> bool:
    """Says whether the agent dropped a reply, sent the request again, and got the same call."""
    return made.is_open and any(
        other.asked.key == made.asked.key
        and other.asked.number > made.asked.number
        and _is_alike(other.call, made.call)
        for other in others
    )


def _no_call(result: ToolResult) -> Unreadable:
    return Unreadable(
        f"the tool result {show(result.id or result.name or result.content)} answers no call "
        "that came through the tap, so a call was not seen"
    )


def _repeated_calls(request: ModelRequest) -> list[_RepeatedCall]:
    repeats: list[_RepeatedCall] = []
    waiting: list[_RepeatedCall] = []
    passed: list[_RepeatedCall] = []
    latest: list[_RepeatedCall] = []
    place = 0
    for message in request.messages:
        if message.role == "system":  # it may change from one request to the next
            continue
        if message.role == "assistant":
            latest = []
        if message.role == "user" and any(message.texts):
            passed, waiting = waiting + passed, []
        for part in message.parts:
            if not isinstance(part, Reasoning):
                place = hash((place, msgspec.json.encode(part, order="sorted")))
            if isinstance(part, ToolCall):
                repeats.append(_RepeatedCall(part, place))
                waiting.append(repeats[-1])
            elif isinstance(part, TextPart) and part.text and message.role == "user":
                for earlier in repeats:
                    earlier.is_history = earlier.result is not None
            elif isinstance(part, ToolResult):
                if repeat := _asker(part, waiting):
                    waiting.remove(repeat)
                elif repeat := _asker(part, passed):
                    passed.remove(repeat)
                else:
                    repeats.append(repeat := _RepeatedCall(None, place))
                repeat.result = part
                latest.append(repeat)
    for repeat in latest:
        repeat.is_last = True
    return repeats


def _asker(result: ToolResult, waiting: list[_RepeatedCall]) -> _RepeatedCall | None:
    """Finds the call that a result answers. With one id for all, or none, their order decides."""
    calls = [(repeat, repeat.call) for repeat in waiting if repeat.call]
    same_id = [pair for pair in calls if result.id and pair[1].id == result.id]
    no_id = [pair for pair in calls if not (result.id and pair[1].id)]
    named = (repeat for repeat, call in same_id or no_id if result.name in (None, call.name))
    return next(named, same_id[0][0] if same_id else None)
