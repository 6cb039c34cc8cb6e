"""The `replay` adapter: recorded conversations stand in for the agent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.adapters.base import (
    HOOKS,
    Adapter,
    CannotStart,
    Context,
    Conversation,
    Session,
    Settings,
)
from evalkit.adapters.logs import LogIndex
from evalkit.adapters.replies import REPLY_KEYS, observe, pick
from evalkit.core.errors import AgentError, Problem, Refused
from evalkit.core.trials import FIELDS, Exchange
from evalkit.core.wording import as_text, count, nearest, show
from evalkit.providers.parts import key_with_calls
from evalkit.providers.status import refuse_if_cut, require_finished
from evalkit.suite.files import expand
from evalkit.syntax.json_data import DuplicateKey, decode
from evalkit.traces.downloads import reader_for
from evalkit.traces.messages import overlay, read_conversation
from evalkit.traces.spans import ENVELOPES, Span, is_span, spans_in
from evalkit.traces.turns import read_traces

_CASE = "evalkit.case"
_FINAL_FIELDS = ("state", "trace", "usage")


class ReplaySettings(Settings, frozen=True, kw_only=True):
    """Here `path` names the recordings. It may be left out if only `audit` uses the adapter."""

    def faults(self) -> list[tuple[str, str]]:
        used = [hook for hook in HOOKS if getattr(self, hook)]
        return [(hook, f"{hook} needs a live agent, and a replay has none") for hook in used]


@dataclass(frozen=True, slots=True)
class Recording:
    """One conversation. It is read when needed, so that logs need not fit in memory."""

    index: LogIndex
    number: int

    @property
    def path(self) -> Path:
        return self.index.place(self.number)[0]

    @property
    def name(self) -> str:
        return self.index.place(self.number)[1]

    @property
    def line(self) -> int:
        return self.index.place(self.number)[2]

    def fields(self, settings: Settings) -> dict[str, Any]:
        try:
            records = [decode(raw) for raw in self.index.read(self.number)]
        except ValueError as error:
            raise AgentError(f"not one conversation as JSON: {error}") from None
        if not self.index.is_traced(self.number):
            return _mapped(records[0], settings)
        traced = {"case": _case_in(list(spans_in(records))), "spans": records}
        # The map may be meant for other files, and find nothing here.
        return traced | {k: v for k, v in pick(settings.map, traced).items() if v is not None}

    def exchanges(self, settings: Settings) -> list[Exchange]:
        try:
            return _exchanges(self.fields(settings), settings)
        except AgentError as error:
            raise AgentError(f"{self.name}:{self.line}: {error}") from None


class ReplayAdapter(Adapter):
    settings_type = ReplaySettings
    mappable = ("case", "turns", "input")
    is_free = True
    is_live = False

    def __init__(self, settings: ReplaySettings, context: Context) -> None:
        super().__init__(settings, context)
        if not settings.path:
            raise CannotStart('it has no recordings; add path = "recordings.jsonl"')
        problems, files = [], []
        for pattern in settings.folders:
            paths = expand(context.root, pattern)
            if not paths:
                problems.append(Problem(None, None, f"path {show(pattern)} matches no recording"))
            for path in paths:
                inside = path.is_relative_to(context.root)
                files.append((path, str(path.relative_to(context.root) if inside else path)))
        index = LogIndex(files)
        self.recordings = self._by_case(index, problems)
        if problems := problems + index.problems:
            raise Refused(problems)

    def open(self, conversation: Conversation) -> Session:
        raise AgentError("recordings cannot answer a new input")

    def count_recorded(self, case: str) -> int:
        return len(self.recordings.get(case, ()))

    def withhold(self, cases: Iterable[str]) -> None:
        withheld = set(cases)
        if any(case in self.recordings for case in withheld):
            self.recordings = {k: v for k, v in self.recordings.items() if k not in withheld}

    def play_back(self, case: str, trial: int) -> list[Exchange]:
        recordings = self.recordings.get(case, [])
        if trial < len(recordings):
            return recordings[trial].exchanges(self.settings)
        if recordings:
            found = count(len(recordings), "recording")
            raise AgentError(f"trial {trial + 1} is wanted, but the case has {found}; lower k")
        guess = nearest(case, self.recordings)
        hint = f"; the nearest is {show(guess)}" if guess else ""
        raise AgentError(f"no recording has this case's id as its `case`{hint}")

    def _by_case(self, index: LogIndex, problems: list[Problem]) -> Mapping[str, list[Recording]]:
        found: dict[str, list[Recording]] = {}
        for recording in (Recording(index, number) for number in range(len(index))):
            try:
                found.setdefault(self._case_of(recording), []).append(recording)
            except AgentError as error:
                problems.append(Problem(recording.name, recording.line, str(error)))
        return found

    def _case_of(self, recording: Recording) -> str:
        try:
            case = recording.fields(self.settings).get("case")
        except DuplicateKey as error:  # it costs only its own trial, if the case is not in doubt
            if (case := _mapped(error.rest, self.settings).get("case")) is None:
                raise
        if type(case) not in (str, int):
            raise AgentError('this recording has no `case`; add one, or map = { case = "..." }')
        return str(case)


class LogAdapter(ReplayAdapter):
    """Plays back recordings that have no cases, each under its number."""

    def case_named_in(self, recording: Recording) -> str | None:
        try:
            return self._case_of(recording)
        except AgentError:
            return None

    def _by_case(self, index: LogIndex, problems: list[Problem]) -> Mapping[str, list[Recording]]:
        return _Numbered(index)


class _Numbered(Mapping[str, list[Recording]]):
    """Makes each recording when it is asked for, since a log may hold millions."""

    def __init__(self, index: LogIndex) -> None:
        self._index = index

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[str]:
        return map(str, range(len(self)))

    def __getitem__(self, name: str) -> list[Recording]:
        if not name.isdecimal() or int(name) >= len(self):
            raise KeyError(name)
        return [Recording(self._index, int(name))]


def _case_in(spans: list[Span]) -> Any:
    spans.sort(key=lambda span: (span.start, -span.end))
    named = [span.attributes[_CASE] for span in spans if _CASE in span.attributes]
    return [*named, *(id for span in spans for id in span.sessions), spans[0].trace][0]


def _messages_in(record: dict[str, Any]) -> Any:
    """Finds a record's messages, also under the keys that Gemini and LangGraph use."""
    if record.get("messages") is not None or "input" in record or "text" in record:
        return record.get("messages")
    states = (record.get(key) for key in ("values", "channel_values"))
    inner = [state.get("messages") for state in states if isinstance(state, dict)]
    found = (record.get("contents"), record.get("history"), *inner)
    return next((each for each in found if isinstance(each, list)), None)


def _mapped(record: Any, settings: Settings) -> dict[str, Any]:
    own = record if isinstance(record, dict) else {"messages": record}
    return own | pick(settings.map, record) if settings.map else own


def _exchanges(record: dict[str, Any], settings: Settings) -> list[Exchange]:
    refuse_if_cut(record)
    if record.get("incomplete_details"):
        require_finished(record, record)
    messages = _messages_in(record)
    is_download = "text" not in record and reader_for(record) is not None
    if record.get("actions") and (record.get("turns") or messages or record.get("spans")):
        advice = 'put each in its turn, or drop them with map = { actions = "`null`" }'
        raise AgentError(f"the actions beside its turns or messages would go unseen; {advice}")
    if record.get("turns") is not None:
        turns = record["turns"]
        if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
            raise AgentError(f"turns must be a list of mappings, but is {show(turns)}")
        pairs = [
            (turn.get("input"), observe(_without(turn, "input"), {}, settings.failures))
            for turn in turns
        ]
    elif messages is not None:
        pairs = read_conversation(messages, settings.failures)
    elif ("input" in record or "text" in record) and not is_download:
        reply = {key: record[key] for key in FIELDS if key in record}
        pairs = [(record.get("input"), observe(reply, {}, settings.failures))]
    elif is_download or is_span(record) or any(key in record for key in ENVELOPES):
        pairs = read_traces(spans_in(record), settings.failures)
        if record.get("final_output") is not None:  # any-agent keeps the answer beside its spans
            pairs[-1][1].setdefault("text", as_text(record["final_output"]))
    else:
        keys = ", ".join(key for key in record if key not in REPLY_KEYS)
        advice = 'try map = { messages = "..." } in a replay adapter'
        raise AgentError(f"no turns or messages among {keys}; {advice}")
    if not pairs:
        raise AgentError("the agent never answers in this recording")
    key = None if "actions" in record else key_with_calls(record)
    if key and all(seen.get("actions") == [] for _, seen in pairs):
        raise AgentError(f"the calls under {show(key)} would go unseen; put each in its turn")
    final = {key: record[key] for key in _FINAL_FIELDS if record.get(key) is not None}
    input, last = pairs[-1]
    pairs[-1] = input, overlay(last, final) if _has_only_reasoning(last) else last | final
    return [Exchange(input, observation) for input, observation in pairs]


def _has_only_reasoning(observation: dict[str, Any]) -> bool:
    trace = observation.get("trace")
    return isinstance(trace, dict) and trace.keys() == {"reasoning"}


def _without(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}
