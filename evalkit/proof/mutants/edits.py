"""Turns edits of a text into mutants, with ids that stay the same when other lines change."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from msgspec import Struct, structs

from evalkit.proof.findings import Mutant
from evalkit.syntax.text_files import Lines


class Edit(Struct, frozen=True):
    """A change to a stretch of text.

    `anchor` tells it from others in its file without using its position.
    """

    operator: str
    start: int
    end: int
    replacement: str
    anchor: str = ""
    rule_start: int = 0
    rule_end: int = 0

    def moved(self, by: int) -> "Edit":
        return structs.replace(
            self,
            start=self.start + by,
            end=self.end + by,
            rule_start=self.rule_start + by,
            rule_end=self.rule_end + by,
        )

    def applied_within(self, text: str, start: int, end: int) -> str:
        return text[start : self.start] + self.replacement + text[self.end : end]


_TOKEN = re.compile(
    r"""\w{0,2}(?:"(?:[^"\\\r\n]|\\.){1,40}"|'(?:[^'\\\r\n]|\\.){1,40}')"""
    r"|\d[\w.]*|\w+|[-+*/%<>=!&|^]+|\s+|.",
    re.DOTALL,
)


def trimmed(operator: str, start: int, old: str, new: str) -> Edit:
    """Returns the edit from `old` to `new`, less the tokens that they share at each end."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    head, tail = _shared(before, after), 0
    if head < min(len(before), len(after)):
        tail = _shared(before[head:][::-1], after[head:][::-1])
    # A bare insertion would show the reader nothing of the place.
    while head + tail == len(before) or "".join(before[head : len(before) - tail]).isspace():
        if tail:
            tail -= 1
        elif head:
            head -= 1
        else:
            break
    start += sum(map(len, before[:head]))
    end = start + sum(map(len, before[head : len(before) - tail]))
    return Edit(operator, start, end, "".join(after[head : len(after) - tail]))


def effect(text: str, edit: Edit) -> tuple[int, int, str] | None:
    """Returns a key shared by edits that give the same text, or None if nothing changes."""
    old, new = text[edit.start : edit.end], edit.replacement
    if old == new:
        return None
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    start, end, new = edit.start + head, edit.end - tail, new[head : len(new) - tail]
    # Within repeated text, an insertion or a deletion has many places: take the last.
    while not new and end < len(text) and text[start] == text[end]:
        start, end = start + 1, end + 1
    while start == end < len(text) and text[start] == new[0]:
        start, end, new = start + 1, end + 1, new[1:] + new[0]
    return start, end, new


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def name_mutants(file: str, text: str, edits: Iterable[Edit], taken: set[str]) -> list[Mutant]:
    """Turns a file's distinct edits into mutants.

    `taken` holds the ids used so far, and gains the new ones.
    """
    distinct: dict[object, Edit] = {}
    for edit in edits:
        if change := effect(text, edit):
            distinct.setdefault(change, edit)
    lines, label = Lines(text), _label(file)
    repeats: Counter[str] = Counter()
    mutants = []
    for edit in sorted(distinct.values(), key=lambda edit: edit.start):
        key = "\0".join((file, edit.operator, *edit.anchor.split()))
        while True:
            repeats[key] += 1
            seed = f"{key}\0{repeats[key]}".encode(errors="backslashreplace")
            if (name := f"{label}-{hashlib.sha256(seed).hexdigest()[:8]}") not in taken:
                break
        taken.add(name)
        rule = text[edit.rule_start : edit.rule_end]
        mutants.append(
            Mutant(
                id=name,
                file=file,
                line=lines.at(edit.start),
                operator=edit.operator,
                start=edit.start,
                original=text[edit.start : edit.end],
                replacement=edit.replacement,
                rule=rule,
                rule_start=edit.rule_start if rule else 0,
            )
        )
    return mutants


def _label(file: str) -> str:
    stem = PurePosixPath(file).stem.lower()
    return re.sub(r"[^a-z0-9]+", "_", stem).strip("_")[:20] or "file"
