"""Finds the records in a file of recordings, without holding more of it than one of them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from evalkit.model.errors import Problem, Refused

_BOM = b"\xef\xbb\xbf"
# Only a message has one of these sets of keys.
_MESSAGE_KEYS = (
    *({"role", key} for key in ("content", "parts")),
    *({"type", key} for key in ("content", "data", "kwargs")),
)


class Record(NamedTuple):
    line: int
    start: int
    data: bytes

    def within(self, items: Iterable[msgspec.Raw]) -> Iterator["Record"]:
        """Where these pieces of it lie. They come in order."""
        line, counted, end = self.line, 0, 0
        for item in map(bytes, items):
            start = self.data.index(item, end)
            line += self.data.count(b"\n", counted, start)
            counted, end = start, start + len(item)
            yield Record(line, self.start + start, item)


def records_in(path: Path, name: str) -> Iterator[Record]:
    """One on each line, indented objects one after another, a JSON list of them, or just one."""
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


def _lines(path: Path, name: str) -> Iterator[Record]:
    """Each line as it lies on disk, with its ending, so that sizes add up to offsets."""
    with path.open("rb") as raw:
        start = len(_BOM) if raw.read(len(_BOM)) == _BOM else 0
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(stream, 1):
            try:
                data = line.encode()
            except UnicodeEncodeError:
                message = "this is not UTF-8; save the file as UTF-8"
                raise Refused([Problem(name, number, message)]) from None
            yield Record(number, start, data)
            start += len(data)


def _joined(lines: list[Record]) -> Record:
    return lines[0]._replace(data=b"".join(line.data for line in lines))


def _indented(lines: Iterable[Record]) -> Iterator[Record]:
    """As a console exporter writes them: each begins with a line that is only `{`."""
    held: list[Record] = []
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


def _in_document(whole: Record) -> Iterator[Record]:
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


def _placed(record: Record) -> Record:
    """A damaged record goes by the line of the damage."""
    if _is_json(record.data):
        return record
    import json  # unlike msgspec, it says on which line it stopped

    try:
        json.loads(record.data)
    except (ValueError, RecursionError) as error:
        return record._replace(line=record.line + getattr(error, "lineno", 1) - 1)
    return record
