"""Knows where each conversation lies in a set of files, in a few numbers for each record.

A conversation is one record, or the spans of the traces that share a session, wherever they are.
"""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from evalkit.adapters.log_files import Record, records_in
from evalkit.model.errors import AgentError, Problem, Refused
from evalkit.syntax.json_data import decode
from evalkit.traffic.traces.spans import ENVELOPES, LEVELS, Span, is_span, read_span
from evalkit.traffic.traces.steps import is_turn

_ALONE = -1
_SIGNS = (b'"traceId"', b'"trace_id"', b'"traceID"', b'"resource')
_WRAPPER_KEYS = {*ENVELOPES, "trace_id", "traceId", "resourceMetrics"}


class LogIndex:
    def __init__(self, files: Sequence[tuple[Path, str]]) -> None:
        """Each file comes with the name that messages give it."""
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
        """The file of its first record, with its name, and the line."""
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
        """A service's other traces are passed over, unless there are only those: then one
        from each file is kept, to be named when it is read.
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
    """Traces and sessions, joined where a span has both. An id is kept only as its hash."""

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


def _pieces(record: Record) -> Sequence[tuple[Record, Span | None]]:
    """The spans in a record, or else the record, whose faults are named when it is read."""
    if any(sign in record.data for sign in _SIGNS):
        with suppress(ValueError, RecursionError, AgentError):
            found = list(_leaves(msgspec.Raw(record.data.strip()), None, is_top=True))
            pieces = record.within(raw for raw, _ in found)
            return [(piece, span) for piece, (_, span) in zip(pieces, found, strict=True)]
    return [(record, None)]


def _leaves(raw: msgspec.Raw, resource: Any, *, is_top: bool) -> Iterator[tuple[msgspec.Raw, Span]]:
    """Raises ValueError unless it holds only spans. Each is found apart, to be read alone later."""
    level = msgspec.json.decode(raw, type=dict[str, msgspec.Raw] | list[msgspec.Raw] | None)
    if not isinstance(level, dict):
        for item in level or ():
            yield from _leaves(item, resource, is_top=is_top)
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
