"""Recognises holdout's ids and text, so that outputs can leave them out.

The seal is for display only. Nothing that is graded, matched or replayed passes through it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.cases import Case, Invariant, Suite
from evalkit.core.formats import HOLDOUT_MARK
from evalkit.core.results import CheckResult
from evalkit.core.wording import as_text
from evalkit.suite.config import Project
from evalkit.suite.selection import in_split

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"  # slow to compile, and only holdout needs it
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")
_ESCAPE = re.compile(r"\\[nrt]")
# Anything shorter turns up by chance: a stretch of a long input, and a whole short one.
_STRETCH_WORDS, _STRETCH_LETTERS, _WHOLE_LETTERS = 4, 22, 12

Words = tuple[str, ...]
Span = tuple[int, int]

_LAST_LINE = 2**31

_WITHHELD = "(a line that quotes a holdout case is left out)"
_SHORTEST = 6  # anything shorter turns up by chance
_OPENING = 40  # programs cut long values short


T = TypeVar("T")


class Seal:
    """Finds holdout's ids, and stretches of its inputs, in any text.

    Whatever a dev case, an invariant or the text of the `settings` also says is no secret.
    `is_partial` says that the suite may have holdout cases that could not be read.
    """

    def __init__(self, suite: Suite, settings: str = "", *, is_partial: bool = False) -> None:
        self._readable = {case.id for case in suite.cases} if is_partial else None
        self._cases: set[str] = set()
        self._names: set[str] = set()
        self._stretches: set[Words] = set()
        self._key_words: set[str] = set()
        self._fragments: set[Words] = set()
        self.lines: dict[str, list[Span]] = {}
        """For each case file, the lines that holdout cases take up."""
        if holdout := in_split(suite, "holdout"):
            self.lines = _holdout_lines([*suite.cases, *suite.invariants])
            self._learn(holdout, in_split(suite, "dev"), suite.invariants, settings)

    def _learn(
        self, holdout: list[Case], dev: list[Case], invariants: Sequence[Invariant], settings: str
    ) -> None:
        # A holdout case that repeats a dev case must not seal that one.
        open_names = {name for case in dev for name in (case.id, case.script_digest())}
        own = [case for case in holdout if case.id not in open_names]
        self._cases = {
            name for case in own for name in (case.id, case.script_digest())
        } - open_names
        shared = "\n".join([settings, *_texts_in(msgspec.to_builtins([dev, invariants]))])
        public = f" {' '.join(_words(shared))} "
        vocabulary = set(public.split())
        self._names = {case.id for case in own if _is_unusual(case.id)} - {*_NAME.findall(shared)}
        self._stretches = {
            stretch
            for text in _texts_in([case.inputs for case in holdout])
            for line in text.splitlines()
            for stretch in _stretches(_words(line))
            if not vocabulary.issuperset(stretch) or f" {' '.join(stretch)} " not in public
        }
        ends = (end for words in self._stretches for end in (words[:3], words[-3:]))
        self._fragments = {end for end in ends if end[2:] and f" {' '.join(end)} " not in public}
        # The rarest word of each is enough to pass over ordinary text quickly.
        self._key_words = {
            max(words, key=lambda word: (word not in vocabulary, len(word)))
            for words in filter(None, (*self._stretches, *map(_words, self._names)))
        }

    def lift(self) -> None:
        """Lets everything through from now on, for `--reveal`. The caller logs that."""
        self._cases, self._readable = set(), None

    @property
    def is_active(self) -> bool:
        return bool(self._cases) or self._readable is not None

    def may_hold_unread(self, case: object) -> bool:
        """Says whether a case's id may belong to a part of holdout that could not be read."""
        return self._readable is not None and isinstance(case, str) and case not in self._readable

    def holds_case(self, *ids_or_script_digests: str) -> bool:
        return not self._cases.isdisjoint(ids_or_script_digests)

    def spans_in(self, text: str) -> list[Span]:
        """Returns where the text quotes holdout, in order and without overlaps."""
        if not self._may_be_in(text):
            return []
        found = list(re.finditer(_WORD, _unescaped(text)))
        words = tuple(each[0].casefold() for each in found)
        spans = [each.span() for each in _NAME.finditer(text) if each[0] in self._names]
        spans += [
            (found[at].start(), found[at + size - 1].end())
            for size in set(map(len, self._stretches))
            for at in range(len(words) - size + 1)
            if words[at : at + size] in self._stretches
        ]
        # A message may be cut short inside a quotation, which leaves less than a whole stretch.
        cuts = [sum(word.end() <= cut.start() for word in found) for cut in re.finditer("…", text)]
        spans += [
            (found[at].start(), found[at + 2].end())
            for cut in cuts
            for at in range(max(0, cut - _STRETCH_LETTERS // 3), cut + _STRETCH_LETTERS // 3)
            if words[at : at + 3] in self._fragments
        ]
        joined: list[Span] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1] + 1:
                start, end = joined[-1][0], max(end, joined.pop()[1])
            joined.append((start, end))
        return joined

    def hide(self, text: str) -> str:
        for start, end in reversed(self.spans_in(text)):
            text = text[:start] + HOLDOUT_MARK + text[end:]
        return text

    def hide_in(self, data: T) -> T:
        """Returns nested data, such as a command's result, with holdout hidden in every text."""
        if not self.is_active:
            return data
        with suppress(TypeError, ValueError, RecursionError):
            if not self._may_be_in(msgspec.json.encode(data, enc_hook=str).decode()):
                return data
        return cast(T, secrets.map_text(data, self.hide))

    def hide_moved_cases(self, data: Any) -> Any:
        """Blanks what a stored report, as JSON data, says of cases that are holdout by now."""
        if isinstance(data, list | tuple):
            return [self.hide_moved_cases(item) for item in data]
        if isinstance(data, dict):
            is_held = any(self.holds_case(str(data.get(key))) for key in ("case", "owner"))
            if is_held or self.may_hold_unread(data.get("case") or None):
                data = {k: HOLDOUT_MARK if isinstance(v, str) else v for k, v in data.items()}
                data |= {"suggestion": None} if "suggestion" in data else {}
            return {self.hide_moved_cases(k): self.hide_moved_cases(v) for k, v in data.items()}
        if isinstance(data, str):
            # An assertion's id begins with its case, and so does a finding.
            owner = re.split("[:@]", data, maxsplit=1)
            return HOLDOUT_MARK if owner[1:] and self.holds_case(owner[0]) else self.hide(data)
        return data

    def _may_be_in(self, text: str) -> bool:
        return self.is_active and ("…" in text or not self._key_words.isdisjoint(_words(text)))


def seal_of(project: Project) -> Seal:
    """Returns the project's seal. If its suite is refused, the cases that could be read count."""
    return project.once(_new_seal)


def _new_seal(project: Project) -> Seal:
    suite, is_partial = Suite((), ()), False
    if (project.root / project.config.cases).exists():
        from evalkit.suite.load import read_suite

        with suppress(OSError):
            suite, problems = project.once(read_suite)
            files = {problem.file for problem in problems if problem.file}
            is_partial = any(_mentions_holdout(project, file) for file in files)
    return Seal(suite, project.file.text, is_partial=is_partial)


def _mentions_holdout(project: Project, file: str) -> bool:
    """Says whether a file may hold holdout cases. One that is too large to search may."""
    path = project.root / file
    return "holdout" in file.lower() or (
        path.is_file() and (path.stat().st_size > 2**24 or b"holdout" in path.read_bytes())
    )


def _is_unusual(name: str) -> bool:
    """Says whether an id is unlikely to turn up in other text by chance."""
    return len(name) >= _WHOLE_LETTERS or (len(name) > 4 and not name.isalpha())


def _stretches(words: Words) -> Iterator[Words]:
    """Yields the runs of an input's words that are too long to turn up by chance."""
    if _letters(words) < _STRETCH_LETTERS or len(words) < _STRETCH_WORDS:
        if _letters(words) >= _WHOLE_LETTERS:
            yield words
        return
    # From each word onward and backward, so that the last words are covered too.
    for run, step in ((words, 1), (words[::-1], -1)):
        for at in range(len(run)):
            ends = range(at + _STRETCH_WORDS, len(run) + 1)
            if end := next((e for e in ends if _letters(run[at:e]) >= _STRETCH_LETTERS), None):
                yield run[at:end][::step]


def _letters(words: Words) -> int:
    """Counts letters in bytes, so that a Chinese character counts for three."""
    return sum(len(word.encode(errors="replace")) for word in words)


def _words(text: str) -> Words:
    return tuple(map(str.casefold, re.findall(_WORD, _unescaped(text))))


def _unescaped(text: str) -> str:
    """Replaces escaped line breaks and tabs by spaces, so that no letter sticks to a word."""
    return _ESCAPE.sub("  ", text) if "\\" in text else text


def _holdout_lines(owners: Sequence[Case | Invariant]) -> dict[str, list[Span]]:
    """Returns the lines of each file that holdout cases take: each runs up to the next entry."""
    starts = defaultdict(list)
    for owner in owners:
        starts[owner.file].append(
            (owner.line, isinstance(owner, Case) and owner.split == "holdout")
        )
    found = {}
    for file, own in starts.items():
        ends = pairwise([*sorted(own), (_LAST_LINE, False)])
        spans = [
            (line, max(line, after - 1)) for (line, is_holdout), (after, _) in ends if is_holdout
        ]
        if spans:
            found[file] = [(1, _LAST_LINE)] if len(spans) == len(own) else spans
    return found


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(item)


def is_sealed(project: Project, file: Path, line: int | None = None) -> bool:
    """Says whether a line of a file is part of a holdout case or, with no line, whether any is."""
    if not (project.root / project.config.cases).exists():
        return False
    cases, real = (project.root / project.config.cases).resolve(), file.resolve()
    if not real.is_relative_to(cases):
        return False
    inside = real.relative_to(cases)
    if "holdout" in map(str.lower, inside.parts[:-1]):
        return True
    name = project.name_of(project.root / project.config.cases / inside)
    spans = seal_of(project).lines.get(name, ())
    return any(line is None or first <= line <= last for first, last in spans)


def screened(result: CheckResult, suite: Suite) -> CheckResult:
    """Removes the lines of a command's output that hold a holdout id, or the start of an input."""
    dev, holdout = (
        {mark for case in in_split(suite, split) for mark in _marks(case)}
        for split in ("dev", "holdout")
    )
    if not (quoted := [mark for mark in holdout - dev if mark in result.output]):
        return result
    is_quoting = re.compile("|".join(map(re.escape, quoted))).search

    def screen(text: str) -> str:
        return "\n".join(_WITHHELD if is_quoting(line) else line for line in text.split("\n"))

    findings = [replace(each, message=screen(each.message)) for each in result.findings]
    return replace(result, findings=findings, output=screen(result.output))


def _marks(case: Case) -> list[str]:
    lines = [line for said in case.inputs for line in as_text(said).splitlines()]
    marks = [case.id, *(line.strip()[:_OPENING] for line in lines)]
    return [mark for mark in marks if len(mark.encode()) >= _SHORTEST]
