"""The `replay` adapter: recorded conversations stand in for the agent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from evalkit.adapters.base import (
    HOOKS,
    Adapter,
    CannotStart,
    Context,
    Conversation,
    Session,
    Settings,
)
from evalkit.adapters.replies import REPLY_KEYS, observe, pick
from evalkit.model.errors import AgentError, Problem, Refused
from evalkit.model.observation import FIELDS
from evalkit.model.trial import Exchange
from evalkit.model.wording import count, nearest, show
from evalkit.suite.files import expand
from evalkit.syntax.json_data import DuplicateKey, decode
from evalkit.traffic.endings import refuse_if_cut, require_finished
from evalkit.traffic.keys import key_with_calls
from evalkit.traffic.messages import overlay, read_conversation

_BOM = b"\xef\xbb\xbf"
_FINAL_FIELDS = ("state", "trace", "usage")


class ReplaySettings(Settings, frozen=True, kw_only=True):
    """Here `path` names recordings. It may be left out if only `audit` uses the adapter."""

    def faults(self) -> list[tuple[str, str]]:
        used = [hook for hook in HOOKS if getattr(self, hook)]
        return [(hook, f"{hook} needs a live agent, and a replay has none") for hook in used]


@dataclass(frozen=True, slots=True)
class Recording:
    """Where one conversation lies. It is read when needed, so that logs need not fit in memory."""

    path: Path
    name: str
    line: int
    start: int
    size: int

    def fields(self, settings: Settings) -> dict[str, Any]:
        with self.path.open("rb") as stream:
            stream.seek(self.start)
            raw = stream.read(self.size)
        try:
            record = decode(raw)
        except ValueError as error:
            raise AgentError(f"not one conversation as JSON: {error}") from None
        return _mapped(record, settings)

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
        self.recordings: dict[str, list[Recording]] = {}
        if not settings.path:
            raise CannotStart('it has no recordings; add path = "recordings.jsonl"')
        problems = []
        for pattern in settings.folders:
            paths = expand(context.root, pattern)
            if not paths:
                problems.append(Problem(None, None, f"path {show(pattern)} matches no recording"))
            for path in paths:
                inside = path.is_relative_to(context.root)
                name = str(path.relative_to(context.root) if inside else path)
                problems += self._index(path, name)
        if problems:
            raise Refused(problems)

    def open(self, conversation: Conversation) -> Session:
        raise AgentError("recordings cannot answer a new input")

    def count_recorded(self, case: str) -> int:
        return len(self.recordings.get(case, ()))

    def withhold(self, cases: Iterable[str]) -> None:
        for case in cases:
            self.recordings.pop(case, None)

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

    def _index(self, path: Path, name: str) -> list[Problem]:
        problems = []
        try:
            for recording in find_recordings(path, name):
                try:
                    self.recordings.setdefault(self._case_of(recording), []).append(recording)
                except AgentError as error:
                    problems.append(Problem(name, recording.line, str(error)))
        except Refused as refusal:
            problems += refusal.problems
        except OSError as error:
            problems.append(Problem(name, None, f"cannot be read: {error.strerror}"))
        return problems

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
    """Recordings that have no cases. Each goes by its number."""

    def case_named_in(self, recording: Recording) -> str | None:
        try:
            return super()._case_of(recording)
        except AgentError:
            return None

    def _case_of(self, recording: Recording) -> str:
        return str(len(self.recordings))


def find_recordings(path: Path, name: str) -> Iterator[Recording]:
    """One conversation on each line, or a JSON list of them, or just one."""
    with path.open("rb") as stream:
        start = len(_BOM) if stream.read(len(_BOM)) == _BOM else 0
    if path.suffix.lower() != ".jsonl":
        opening = next((line.strip() for line in _lines(path, name) if line.strip()), b"")
        if opening.startswith(b"[") or not _is_json(opening):
            yield from _in_document(path, name, b"".join(_lines(path, name)), start)
            return
    for number, line in enumerate(_lines(path, name), 1):
        if line.strip():
            yield Recording(path, name, number, start, len(line))
        start += len(line)


def _lines(path: Path, name: str) -> Iterator[bytes]:
    """Each line as it lies on disk, with its ending, so that sizes add up to offsets."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(stream, 1):
            try:
                yield line.encode()
            except UnicodeEncodeError:
                message = "this is not UTF-8; save the file as UTF-8"
                raise Refused([Problem(name, number, message)]) from None


def _is_json(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _in_document(path: Path, name: str, data: bytes, offset: int) -> Iterator[Recording]:
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        if data.strip():  # one conversation, or damage that reading it will name
            yield Recording(path, name, _damaged_line(data), offset, len(data))
        return
    line, counted, end = 1, 0, 0
    for item in items:
        start = data.index(bytes(item), end)
        line += data.count(b"\n", counted, start)
        counted, end = start, start + len(item)
        yield Recording(path, name, line, offset + start, len(item))


def _damaged_line(data: bytes) -> int:
    import json  # unlike msgspec, it says on which line it stopped

    try:
        json.loads(data)
    except (ValueError, RecursionError) as error:
        return getattr(error, "lineno", 1)
    return 1


def _mapped(record: Any, settings: Settings) -> dict[str, Any]:
    own = record if isinstance(record, dict) else {"messages": record}
    return own | pick(settings.map, record) if settings.map else own


def _exchanges(record: dict[str, Any], settings: Settings) -> list[Exchange]:
    refuse_if_cut(record)
    if record.get("incomplete_details"):
        require_finished(record, record)
    if record.get("actions") and (record.get("turns") or record.get("messages")):
        advice = 'put each in its turn, or drop them with map = { actions = "`null`" }'
        raise AgentError(f"the actions beside its turns or messages would go unseen; {advice}")
    if record.get("turns") is not None:
        turns = record["turns"]
        if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
            raise AgentError(f"turns must be a list of mappings, but is {show(turns)}")
        pairs = [
            (turn.get("input"), observe(_without(turn, "input"), {}, settings.error_when))
            for turn in turns
        ]
    elif record.get("messages") is not None:
        pairs = read_conversation(record["messages"], settings.error_when)
    elif "input" in record or "text" in record:
        reply = {key: record[key] for key in FIELDS if key in record}
        pairs = [(record.get("input"), observe(reply, {}, settings.error_when))]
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
