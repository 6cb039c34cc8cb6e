"""Answers a model's calls to stubbed tools in the tap, so that the agent never runs them.

The agent gets replies without those calls. Its later requests get them back, with their results.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evalkit.core.cases import ANY_TOOL, Stubs
from evalkit.core.errors import NoAnswer
from evalkit.providers.base import Api, CallFormat, Keeps, StubResult, Writer, output_tools
from evalkit.providers.parts import Json, Reply, ToolResult
from evalkit.providers.registry import api_of_path
from evalkit.providers.streams import DONE, Framer
from evalkit.providers.transport import Headers, HttpRequest, passed_on
from evalkit.syntax.json_data import mend

_MOST_ROUNDS = 50
_HANDOFFS = ("transfer_to_", "transfer_back_to_")


class WholeResponse(NamedTuple):
    """A response that was read to its end, and decompressed. `reply` is None if it holds none."""

    status: int
    headers: Headers
    body: bytes
    reply: Reply | None


@dataclass
class _Hidden:
    """What was kept from the agent while one of its requests was answered."""

    api: Api
    marks: list[tuple[str, int]]
    """The entries that it follows, the nearest first: each one's text, and how many came before."""
    entries: list[Json] = field(default_factory=list)
    """The replies that called only stubbed tools, with their results."""
    beside: list[tuple[int, Json, Json]] = field(default_factory=list)
    """The stubbed calls of a reply that had others too: each one's place, itself and its result."""
    reply_id: str | None = None
    reply_text: str = ""


class ToolStubs:
    """The stubs of one trial. `in_force` returns those of the present turn."""

    def __init__(self, in_force: Callable[[], Stubs], call: Callable[[str, Any], Json]) -> None:
        self._in_force, self._call = in_force, call
        self._hidden: list[_Hidden] = []
        self._unfinished: dict[bytes, _Hidden] = {}

    def answer(
        self, request: HttpRequest, body: bytes, ask: Callable[[HttpRequest], WholeResponse]
    ) -> HttpRequest | WholeResponse:
        """Returns the agent's response, or the request to pass on if it offers no stubbed tool."""
        api = api_of_path(request.path.partition("?")[0].rstrip("/"))
        if api is None or not (self._hidden or self._in_force()):
            return request
        form = api.calls
        try:
            sent = json.loads(body)
            writer, own = api.writer(request.path, sent, 0), sent[form.history]
            own = [{"role": "user", "content": own}] if isinstance(own, str) else own
            own = [own] if isinstance(own, dict) else own
            names, read = self._stubbed(writer), [_read(api, entry) for entry in own]
        except (ValueError, LookupError, TypeError, AttributeError):
            return request  # the server, and then the tap's reader, say what is wrong with it
        history = self._restored(api, sent, own, read)
        if history != own:
            request = _with_body(request, sent | {form.history: history})
        if not names:
            return request
        # A client's retry goes on from where it failed, so that no stub answers twice.
        hidden = self._unfinished.setdefault(body, _Hidden(api, _marks(read)))
        for _ in range(_MOST_ROUNDS):
            if hidden.entries:
                request = _with_body(request, _continued(writer, form, history, hidden, names))
            response = ask(request)
            if response.reply is None:
                if response.status < 300 and any(name.encode() in response.body for name in names):
                    raise ConnectionError("it is cut or unreadable, and may call a stubbed tool")
                return response
            if shown := self._take_calls(response, response.reply, sent, names, hidden):
                self._unfinished.pop(body, None)
                if hidden.entries or hidden.beside:
                    self._hidden.append(hidden)
                return shown
        raise NoAnswer(
            f"the model called only stubbed tools {_MOST_ROUNDS} times in a row; "
            "check the stubs' results"
        )

    def _stubbed(self, writer: Writer) -> set[str]:
        """Returns the stubbed tools on offer. Those that steer the framework need a firm stub."""
        stubs, offered = self._in_force(), writer.tools()
        steering = {*output_tools(writer), *(n for n in offered if n.startswith(_HANDOFFS))}
        firm = {name for name, each in stubs.items() if not any(s.optional for s in each)}
        return {n for n in offered if n in stubs or ANY_TOOL in stubs} - (steering - firm)

    def _take_calls(
        self, response: WholeResponse, reply: Reply, sent: Json, names: set[str], hidden: _Hidden
    ) -> WholeResponse | None:
        """Answers a reply's stubbed calls. Returns the rest, or None if the agent has no call."""
        form, hidden.reply_text = hidden.api.calls, reply.text
        asked = [call for call in reply.calls if not call.is_hosted]
        stubbed = [call for call in asked if call.name in names]
        if not stubbed:
            return response
        whole, events = _parsed(hidden.api, response.body)
        calls = [item for item in form.said(whole) if form.name(item)]
        places = [place for place, item in enumerate(calls) if form.name(item) in names]
        results = [
            form.result(calls[place], StubResult.of("", self._call(call.name, call.args)))
            for place, call in zip(places, stubbed, strict=True)
        ]
        if len(stubbed) == len(asked):
            hidden.entries += [*form.echo(whole, sent), *_as_entries(form, results)]
            return None
        hidden.beside = [(at, calls[at], each) for at, each in zip(places, results, strict=True)]
        hidden.reply_id = whole.get("id")
        rest = _written(form, response.body, whole, events, lambda i: form.name(i) not in names)
        return response._replace(body=rest)

    def _restored(self, api: Api, sent: Json, own: list[Json], read: list["_Entry"]) -> list[Json]:
        """Returns the agent's history with all that was kept from it."""
        form = api.calls
        found: list[tuple[int, int, _Hidden]] = []
        history = [dict(entry) for entry in own]
        for hidden in (each for each in self._hidden if each.api is api):
            if sent.get("previous_response_id") or sent.get("conversation"):
                # The server has the calls, and waits only for the results of the last.
                is_next = sent.get("previous_response_id", hidden.reply_id) == hidden.reply_id
                if is_next and hidden is self._hidden[-1] and read and read[0].role == "tool":
                    history += [result for _, _, result in hidden.beside]
            elif (at := _place(hidden, read)) is not None:
                found.append((at, len(found), hidden))
        for at, _, hidden in sorted(found, reverse=True):
            answered = next((n for n in range(at, len(read)) if read[n].role != "assistant"), None)
            has_calls = answered is not None and read[answered].role == "tool"
            _put_beside(form, history, at, answered if has_calls else None, hidden.beside)
            history[at:at] = hidden.entries
        return history


class _Entry(NamedTuple):
    role: str
    text: str


def _read(api: Api, entry: Json) -> _Entry:
    """Reads an entry's role and words, which stay the same however a client repeats it."""
    messages = api.request({api.calls.history: [entry]}).messages
    texts = [text for message in messages for text in message.texts]
    texts += [str(p.content) for m in messages for p in m.parts if isinstance(p, ToolResult)]
    return _Entry(messages[0].role if messages else "assistant", "\n".join(texts).strip())


def _marks(read: list[_Entry]) -> list[tuple[str, int]]:
    """Marks the last entry, and the user's last, for an agent that keeps only what was said."""
    told = [entry for entry in read if entry.role in ("user", "tool")]
    last = [*told[-1:], *[entry for entry in told if entry.role == "user"][-1:]]
    return [(entry.text, told.count(entry) - 1) for entry in last]


def _place(hidden: _Hidden, read: list[_Entry]) -> int | None:
    """Finds the reply that the agent got. A request without it is of another conversation."""
    replies = [at for at, entry in enumerate(read) if entry.role == "assistant"]
    for text, earlier in hidden.marks:
        same = [at for at, each in enumerate(read) if each.text == text and at not in replies]
        if len(same) > earlier:
            return next((at for at in replies if at > same[earlier]), None)
    text = hidden.reply_text.strip()
    return next((at for at in replies if text and read[at].text == text), None)


def _put_beside(
    form: CallFormat,
    history: list[Json],
    start: int,
    answered: int | None,
    beside: list[tuple[int, Json, Json]],
) -> None:
    """Puts calls back among those of the reply that runs from `start` to its results."""
    if not beside:
        return
    calls = [call for _, call, _ in beside]
    if not form.items:  # with its id, a call is refused unless its reasoning is repeated too
        calls = [{key: value for key, value in call.items() if key != "id"} for call in calls]
    results = [result for _, _, result in beside]
    if answered is None:  # the agent has dropped its own calls
        role = "model" if form.items == "parts" else "assistant"
        asking = [{"role": role, form.items: calls}] if form.items else calls
        history[start:start] = [*asking, *_as_entries(form, results)]
    elif not form.items:
        history[answered:answered] = [*calls, *results]
    else:
        items = history[answered - 1][form.items] = list(history[answered - 1][form.items])
        first = next((at for at, item in enumerate(items) if form.name(item)), len(items))
        answers, offset = history, answered
        if form.results_role:
            answers, offset = list(history[answered][form.items]), 0
            history[answered][form.items] = answers
        for place, call, result in beside:
            items.insert(first + place, call)
            answers.insert(offset + place, result)


def _as_entries(form: CallFormat, results: list[Json]) -> list[Json]:
    return [{"role": form.results_role, form.items: results}] if form.results_role else results


def _continued(
    writer: Writer, form: CallFormat, history: list[Json], hidden: _Hidden, names: set[str]
) -> Json:
    """Returns the request that gives the model the stubs' results."""
    body = writer.request | {form.history: history + hidden.entries}
    if body.get("conversation"):  # the server has all but the last results
        last = max(at for at, entry in enumerate(hidden.entries) if form.name(entry))
        body[form.history] = [each for each in hidden.entries[last:] if "output" in each]
    if (forced := writer.forced_tools()) and names.issuperset(forced):  # it could never stop
        for key in ("tool_choice", "toolConfig", "tool_config"):
            body.pop(key, None)
    return body


def _with_body(request: HttpRequest, body: Json) -> HttpRequest:
    data = json.dumps(body).encode()
    headers = passed_on(request.headers, "content-length", "content-encoding")
    return replace(request, headers=[*headers, ("content-length", str(len(data)))], body=data)


def _parsed(api: Api, body: bytes) -> tuple[Json, list[Json]]:
    """Returns a reply as one object, and its events if it was streamed."""
    if body.lstrip().startswith((b"{", b"[")):
        events = json.loads(body)
        if isinstance(events, dict):
            return events, []
    else:
        events = [event.record for event in Framer().feed(body) if event.record]
    assembler = api.assembler()
    for event in events:
        assembler.add(event)
    return mend(assembler.body()), events


def _written(form: CallFormat, body: bytes, whole: Json, events: list[Json], keeps: Keeps) -> bytes:
    """Writes a reply as `body` was written, with only the items that are kept."""
    if not events:
        form.said(whole)[:] = filter(keeps, form.said(whole))
        return json.dumps(whole).encode()
    kept = list(form.events(events, whole, keeps))
    if body.lstrip().startswith(b"["):
        return json.dumps(kept).encode()
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in kept)
    lines = [f"{name}data: {json.dumps(each)}\n\n" for name, each in zip(names, kept, strict=True)]
    ending = f"data: {DONE}\n\n" if body.rstrip().endswith(DONE.encode()) else ""
    return "".join([*lines, ending]).encode()
