"""Keeps the calls that models made in one trial, and finds their results in later requests.

Only a reply makes a call. A request repeats calls as history, or shows them as examples, under
ids that may be reused, missing or the client's own. So a call in a request is known by its place:
a hash of the conversation up to it.
"""

from dataclasses import dataclass

import msgspec

from evalkit.model.observation import Action
from evalkit.model.wording import show
from evalkit.traffic.messages import settle
from evalkit.traffic.parts import Call, Reasoning, Reply, Request, Result, Unreadable


@dataclass(eq=False)
class _Echo:
    """A call in a request, with its result. The call is None if the server keeps the history."""

    call: Call | None
    place: int
    result: Result | None = None
    is_last: bool = False
    """Nothing from the model follows its result."""


@dataclass(eq=False)
class _Made:
    call: Call
    action: Action
    asked: "Asked"
    is_open: bool


@dataclass(frozen=True, eq=False)
class Asked:
    """A request: its number in the trial, a hash of it, and the places of the calls in it."""

    number: int
    key: int
    places: frozenset[int]


class Ledger:
    def __init__(self, error_when: str | None) -> None:
        self._error_when = error_when
        self._made: list[_Made] = []
        self._taken = self._requests = 0
        self._ids: set[str | None] = set()
        self._seen: set[int] = set()
        self._unanswered: set[int] = set()
        self._has_gap = False

    def read_request(self, request: Request, key: int) -> Asked:
        self._requests += 1
        echoes = _echoes(request)
        # A request that is sent again after a failure brings no new result.
        if key not in self._unanswered:
            self._read_results([echo for echo in echoes if echo.result])
        self._seen.update(echo.place for echo in echoes if echo.result)
        self._unanswered.add(key)
        places = frozenset(echo.place for echo in echoes if echo.call)
        return Asked(self._requests, key, places)

    def read_reply(self, reply: Reply, asked: Asked) -> None:
        self._unanswered.discard(asked.key)
        for part in reply.parts:
            if isinstance(part, Call):
                self._add(part, asked)
            elif isinstance(part, Result):  # of a tool that the provider hosts
                self._read_hosted(part)

    def note_gap(self) -> None:
        """A reply broke off. The client may have found calls in it, and will repeat them."""
        self._has_gap = True

    def take(self) -> list[Action]:
        """The calls since last time. A result that comes in a later turn is still filled in."""
        new = self._made[self._taken :]
        self._made[self._taken :] = kept = [made for made in new if not _was_redone(made, new)]
        self._taken, self._has_gap = len(self._made), False
        self._unanswered.clear()
        return [made.action for made in kept]

    def _add(self, call: Call, asked: Asked) -> _Made:
        if call.approved_as:
            earlier = (m for m in self._made[self._taken :] if m.call.id == call.approved_as)
            if request_for_approval := next(earlier, None):
                self._made.remove(request_for_approval)
        action: Action = {"name": call.name, "args": call.args, "status": "unknown", "result": None}
        self._made.append(made := _Made(call, action, asked, is_open=True))
        self._ids.add(call.id)
        return made

    def _read_hosted(self, result: Result) -> None:
        waiting = [m for m in self._made if m.is_open and m.call.id == result.id]
        named = [m for m in waiting if result.id or m.call.name == result.name]
        if named:
            self._answer(named[-1], result)
        elif result.id not in self._ids:
            raise _no_call(result)

    def _read_results(self, echoes: list[_Echo]) -> None:
        for fits in (_same_id_and_call, _same_id, self._same_call, self._same_name):
            waiting = [made for made in reversed(self._made) if made.is_open]
            for echo in reversed(echoes.copy() if waiting else []):
                made = next((m for m in waiting if self._may_be(echo, m) and fits(echo, m)), None)
                if made and echo.result:
                    self._answer(made, echo.result)
                    waiting.remove(made)
                    echoes.remove(echo)
        for echo in echoes:
            result = echo.result
            if not result or not echo.is_last or echo.place in self._seen:
                continue
            if echo.call and self._has_gap:
                asked = Asked(self._requests, 0, frozenset())
                self._answer(self._add(echo.call, asked), result)
            elif echo.call is None and result.id not in self._ids:
                raise _no_call(result)

    def _may_be(self, echo: _Echo, made: _Made) -> bool:
        if echo.place in made.asked.places:  # it was there before the model made this call
            return False
        return echo.is_last or echo.place not in self._seen

    def _same_call(self, echo: _Echo, made: _Made) -> bool:
        return self._is_renamed(echo) and _is_alike(echo.call, made.call)

    def _same_name(self, echo: _Echo, made: _Made) -> bool:
        """Some clients repair arguments before they repeat them."""
        name = echo.call.name if echo.call else echo.result and echo.result.name
        is_new = echo.is_last and echo.place not in self._seen
        return is_new and self._is_renamed(echo) and name == made.call.name

    def _is_renamed(self, echo: _Echo) -> bool:
        return _id_of(echo) is None or _id_of(echo) not in self._ids

    def _answer(self, made: _Made, result: Result) -> None:
        made.is_open = False
        settle(made.action, result, self._error_when)


def _id_of(echo: _Echo) -> str | None:
    part = echo.call or echo.result
    return part.id if part else None


def _same_id(echo: _Echo, made: _Made) -> bool:
    is_same_tool = echo.call is None or echo.call.name == made.call.name
    return made.call.id is not None and _id_of(echo) == made.call.id and is_same_tool


def _same_id_and_call(echo: _Echo, made: _Made) -> bool:
    return _same_id(echo, made) and _is_alike(echo.call, made.call)


def _is_alike(one: Call | None, other: Call) -> bool:
    return one is not None and (one.name, one.args) == (other.name, other.args)


def _was_redone(made: _Made, others: list[_Made]) -> bool:
    """The agent let the reply drop, sent the same request again, and got the same call."""
    return made.is_open and any(
        other.asked.key == made.asked.key
        and other.asked.number > made.asked.number
        and _is_alike(other.call, made.call)
        for other in others
    )


def _no_call(result: Result) -> Unreadable:
    return Unreadable(
        f"the tool result {show(result.id or result.name or result.content)} answers no call "
        "that came through the tap, so a call was not seen"
    )


def _echoes(request: Request) -> list[_Echo]:
    echoes: list[_Echo] = []
    waiting: list[_Echo] = []
    passed: list[_Echo] = []
    latest: list[_Echo] = []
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
            if isinstance(part, Call):
                echoes.append(_Echo(part, place))
                waiting.append(echoes[-1])
            elif isinstance(part, Result):
                if echo := _asker(part, waiting):
                    waiting.remove(echo)
                elif echo := _asker(part, passed):
                    passed.remove(echo)
                else:
                    echoes.append(echo := _Echo(None, place))
                echo.result = part
                latest.append(echo)
    for echo in latest:
        echo.is_last = True
    return echoes


def _asker(result: Result, waiting: list[_Echo]) -> _Echo | None:
    """Among calls with one id, or none, results come in the order of the calls."""
    calls = [(echo, echo.call) for echo in waiting if echo.call]
    same_id = [pair for pair in calls if result.id and pair[1].id == result.id]
    no_id = [pair for pair in calls if not (result.id and pair[1].id)]
    named = (echo for echo, call in same_id or no_id if result.name in (None, call.name))
    return next(named, same_id[0][0] if same_id else None)
