"""Finds where each conversation lies in a set of log files, without holding them in memory.

A conversation is one record, or the spans of the traces that share a session, wherever they are.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalkit.core.errors import AgentError, Problem, Refused
from evalkit.syntax.json_data import decode
from evalkit.traces.downloads import lists_in_page, reader_for
from evalkit.traces.spans import ENVELOPES, LEVELS, Span, is_span, read_span, spans_in
from evalkit.traces.steps import is_turn

_BOM = b"\xef\xbb\xbf"
# Only a message has one of these sets of keys.
_MESSAGE_KEYS = (
    *({"role", key} for key in ("content", "parts")),
    *({"type", key} for key in ("content", "data", "kwargs")),
)

_ALONE = -1
_SIGNS = (b'"traceId"', b'"trace_id"', b'"traceID"', b'"resource', b'"run_type"')
_WRAPPER_KEYS = {*ENVELOPES, "trace_id", "traceId", "resourceMetrics"}


class LogRecord(NamedTuple):
    line: int
    start: int
    data: bytes

    def within(self, items: Iterable[msgspec.Raw]) -> Iterator["LogRecord"]:
        """Yields where each of these pieces lies in the record. They must come in order."""
        line, counted, end = self.line, 0, 0
        for item in map(bytes, items):
            start = self.data.index(item, end)
            line += self.data.count(b"\n", counted, start)
            counted, end = start, start + len(item)
            yield LogRecord(line, self.start + start, item)


def records_in(path: Path, name: str) -> Iterator[LogRecord]:
    """Yields a file's records: JSON lines, indented objects in a row, a JSON list, or just one."""
    opening = list(islice((line.data for line in _lines(path, name) if line.data.strip()), 2))
    if not opening:
        return
    is_list = opening[0].lstrip().startswith(b"[")
    if opening[0].rstrip() == b"{" and opening[-1].startswith((b" ", b"\t")):
        yield from _indented(_lines(path, name))
    elif path.suffix.lower() in (".jsonl", ".ndjson") or (
        _is_json(opening[0]) and (len(opening) > 1 or not is_list)
    ):
        yield from (line for line in _lines(path, name) if line.data.strip())
    else:
        yield from _in_document(_joined(list(_lines(path, name))))


def _lines(path: Path, name: str) -> Iterator[LogRecord]:
    """Yields each line as it lies on disk, with its ending, so that sizes add up to offsets."""
    with path.open("rb") as raw:
        start = len(_BOM) if raw.read(len(_BOM)) == _BOM else 0
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(stream, 1):
            try:
                data = line.encode()
            except UnicodeEncodeError:
                message = "this is not UTF-8; save the file as UTF-8"
                raise Refused([Problem(name, number, message)]) from None
            yield LogRecord(number, start, data)
            start += len(data)


def _joined(lines: list[LogRecord]) -> LogRecord:
    return lines[0]._replace(data=b"".join(line.data for line in lines))


def _indented(lines: Iterable[LogRecord]) -> Iterator[LogRecord]:
    """Yields objects as a console exporter writes them, each opening with a line `{`."""
    held: list[LogRecord] = []
    for line in lines:
        if held and line.data.rstrip() == b"{":
            yield _placed(_joined(held))
            held = []
        if held or line.data.strip():
            held.append(line)
    yield _placed(_joined(held))


def _is_json(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _in_document(whole: LogRecord) -> Iterator[LogRecord]:
    try:
        items = msgspec.json.decode(whole.data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        yield _placed(whole)  # one conversation, or damage that reading it will name
        return
    yield from [whole] if items and _is_message(items[0]) else whole.within(items)


def _is_message(item: msgspec.Raw) -> bool:
    try:
        keys = msgspec.json.decode(item, type=dict[str, msgspec.Raw]).keys()
    except msgspec.DecodeError:  # perhaps LangChain's pair of a role and a text
        return bytes(item).lstrip(b"[ \t\r\n").startswith(b'"') and bytes(item).startswith(b"[")
    return keys.isdisjoint(("case", "messages", "turns")) and any(keys >= s for s in _MESSAGE_KEYS)


def _placed(record: LogRecord) -> LogRecord:
    """Gives a damaged record the line of its damage."""
    if _is_json(record.data):
        return record
    import json  # unlike msgspec, it says on which line it stopped

    try:
        json.loads(record.data)
    except (ValueError, RecursionError) as error:
        return record._replace(line=record.line + getattr(error, "lineno", 1) - 1)
    return record


class LogIndex:
    """Knows where each conversation lies, in a few numbers for each record."""

    def __init__(self, files: Sequence[tuple[Path, str]]) -> None:
        """Indexes the files, each of which comes with the name that messages give it."""
        self.files = files
        self.problems: list[Problem] = []
        self._places = array("q")  # the file, line, start and size of each record
        self._groups = array("i")  # of each record
        self._firsts = array("i")  # the first record of each conversation
        self._next = array("i")  # for each record, the next of its conversation, or 0
        groups = _Groups()
        for number, (path, name) in enumerate(files):
            try:
                for record in records_in(path, name):
                    for piece, span in _pieces(record):
                        self._places.extend((number, piece.line, piece.start, len(piece.data)))
                        self._groups.append(groups.add(span) if span else _ALONE)
            except Refused as refusal:
                self.problems += refusal.problems
            except OSError as error:
                self.problems.append(Problem(name, None, f"cannot be read: {error.strerror}"))
        self._link(groups)

    def __len__(self) -> int:
        return len(self._firsts)

    def place(self, conversation: int) -> tuple[Path, str, int]:
        """Returns the file of a conversation's first record, that file's name, and the line."""
        file, line, _, _ = self._place(self._firsts[conversation])
        return *self.files[file], line

    def is_traced(self, conversation: int) -> bool:
        return self._groups[self._firsts[conversation]] != _ALONE

    def read(self, conversation: int) -> Iterator[bytes]:
        records = [self._firsts[conversation]]
        while following := self._next[records[-1]]:
            records.append(following)
        for file, places in groupby(map(self._place, records), lambda place: place[0]):
            with self.files[file][0].open("rb") as stream:
                for _, _, start, size in places:
                    stream.seek(start)
                    yield stream.read(size)

    def _place(self, record: int) -> Sequence[int]:
        return self._places[4 * record : 4 * record + 4]

    def _link(self, groups: "_Groups") -> None:
        """Chains each conversation's records, and passes over the traces that are no turns.

        If there are only such traces, one from each file is kept, so that reading it can say so.
        """
        self._next = array("i", [0]) * len(self._groups)
        lasts = array("i", [-1]) * len(groups.parents)
        turns = {groups.root(group) for group, is_one in enumerate(groups.is_turn) if is_one}
        unread: dict[int, int] = {}
        for record, group in enumerate(self._groups):
            file = self._places[4 * record]
            root = group if group == _ALONE else groups.root(group)
            is_other = root != _ALONE and root not in turns
            if is_other and (turns or unread.setdefault(file, root) != root):
                continue
            if root == _ALONE or lasts[root] < 0:
                self._firsts.append(record)
            else:
                self._next[lasts[root]] = record
            if root != _ALONE:
                lasts[root] = record


class _Groups:
    """Joins traces that share a session. An id is kept only as its hash."""

    def __init__(self) -> None:
        self.parents = array("i")
        self.is_turn = bytearray()
        self._numbers: dict[int, int] = {}

    def add(self, span: Span) -> int:
        trace = self._number("trace", span.trace)
        self.is_turn[trace] = self.is_turn[trace] or is_turn(span)
        for session in span.sessions:
            self.parents[self.root(trace)] = self.root(self._number("session", session))
        return trace

    def root(self, group: int) -> int:
        while (parent := self.parents[group]) != group:
            self.parents[group] = self.parents[parent]
            group = parent
        return group

    def _number(self, kind: str, id: str) -> int:
        number = self._numbers.setdefault(hash((kind, id)), len(self.parents))
        if number == len(self.parents):
            self.parents.append(number)
            self.is_turn.append(False)
        return number


def _pieces(record: LogRecord) -> Sequence[tuple[LogRecord, Span | None]]:
    """Returns the spans in a record, or else the record itself."""
    if any(sign in record.data for sign in _SIGNS):
        with suppress(ValueError, RecursionError, AgentError):
            found = list(_leaves(msgspec.Raw(record.data.strip()), None, is_top=True))
            pieces = record.within(raw for raw, _ in found)
            return [(piece, span) for piece, (_, span) in zip(pieces, found, strict=True)]
    return [(record, None)]


def _leaves(raw: msgspec.Raw, resource: Any, *, is_top: bool) -> Iterator[tuple[msgspec.Raw, Span]]:
    """Yields each span apart, to be read alone later. It raises ValueError for anything else."""
    level = msgspec.json.decode(raw, type=dict[str, msgspec.Raw] | list[msgspec.Raw] | None)
    if not isinstance(level, dict):
        for item in level or ():
            yield from _leaves(item, resource, is_top=is_top)
    elif reader_for(level) and "case" not in level:  # it stays whole, and one span stands for it
        yield raw, max(spans_in(decode(bytes(raw))), key=lambda s: (is_turn(s), len(s.sessions)))
    elif lists := lists_in_page(level):
        yield from _leaves(level[lists[0]], resource, is_top=is_top)
    elif not level.keys().isdisjoint(LEVELS) or "resourceMetrics" in level:
        if is_top and not level.keys() <= _WRAPPER_KEYS:
            raise ValueError("a recording that holds its spans")
        resource = decode(bytes(level["resource"])) if "resource" in level else resource
        for key in (key for key in level if key in LEVELS):
            yield from _leaves(level[key], resource, is_top=False)
    elif is_span(fields := decode(bytes(raw))):
        yield raw, read_span(fields, resource)
    elif is_top or "name" in level:  # what is left is an empty scope, or a log with no trace
        raise ValueError("no span")
