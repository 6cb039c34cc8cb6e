"""Knows holdout's text when it sees it, wherever that was copied to.

Loading a suite registers its holdout. `secrets.hide`, which all that is printed or stored passes
through, then takes out holdout's ids and any stretch of its inputs that dev does not share.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

MARK = "[holdout]"

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"  # slow to compile, and only holdout needs it
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")
_ESCAPE = re.compile(r"\\[nrt]")
# Anything shorter turns up by chance: a stretch of a long input, and a whole short one.
_STRETCH_WORDS, _STRETCH_LETTERS, _WHOLE_LETTERS = 4, 22, 12

Words = tuple[str, ...]
Span = tuple[int, int]


class _Register:
    def __init__(self) -> None:
        self.is_lifted = False
        self.cases: set[str] = set()
        """The ids and script digests of holdout cases."""
        self.names: set[str] = set()
        self.stretches: set[Words] = set()
        self.sizes: set[int] = set()
        self.telltales: set[str] = set()
        """One word of each name and stretch, to pass over other text quickly."""
        self.files: dict[str, dict[str, list[Span]]] = {}
        """For each project and case file, the lines that holdout cases take."""


_known = _Register()


def reset() -> None:
    global _known
    _known = _Register()


def lift() -> None:
    """For --reveal."""
    _known.is_lifted = True


def is_active() -> bool:
    return bool(_known.cases) and not _known.is_lifted


def register(
    root: str,
    files: dict[str, list[Span]],
    cases: dict[str, str],
    inputs: Iterable[str],
    open_texts: Iterable[str],
) -> None:
    """`cases` maps ids to script digests. What `open_texts` hold is no secret."""
    _known.files[root] = files
    if not cases:
        return
    shared = "\n".join(open_texts)
    public, names = f" {' '.join(_words(shared))} ", set(_NAME.findall(shared))
    vocabulary = set(public.split())
    _known.cases |= {*cases, *cases.values()}
    odd = {n for n in cases if len(n) >= _WHOLE_LETTERS or (len(n) > 4 and not n.isalpha())}
    _known.names |= odd - names
    stretches = {
        stretch
        for text in inputs
        for line in text.splitlines()
        for stretch in _stretches(_words(line))
        if not vocabulary.issuperset(stretch) or f" {' '.join(stretch)} " not in public
    }
    _known.stretches |= stretches
    _known.sizes |= set(map(len, stretches))
    for words in filter(None, (*stretches, *map(_words, odd - names))):
        _known.telltales.add(max(words, key=lambda word: (word not in vocabulary, len(word))))


def lines_in(root: str) -> dict[str, list[Span]] | None:
    """None if that project's suite was not loaded yet."""
    return _known.files.get(root)


def holds_case(*ids_or_digests: str) -> bool:
    return is_active() and not _known.cases.isdisjoint(ids_or_digests)


def may_hold(text: str) -> bool:
    return is_active() and not _known.telltales.isdisjoint(_words(text))


def spans_in(text: str) -> list[Span]:
    if not may_hold(text):
        return []
    found = list(re.finditer(_WORD, _unescaped(text)))
    words = tuple(each[0].casefold() for each in found)
    spans = [each.span() for each in _NAME.finditer(text) if each[0] in _known.names]
    spans += [
        (found[at].start(), found[at + size - 1].end())
        for size in _known.sizes
        for at in range(len(words) - size + 1)
        if words[at : at + size] in _known.stretches
    ]
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + 1:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def hide(text: str) -> str:
    for start, end in reversed(spans_in(text)):
        text = text[:start] + MARK + text[end:]
    return text


def without_moved_cases(data: Any) -> Any:
    """A stored report may tell of a case that was dev then, and is holdout now."""
    if isinstance(data, list | tuple):
        return [without_moved_cases(item) for item in data]
    if isinstance(data, dict):
        if any(holds_case(str(data.get(key))) for key in ("case", "owner")):
            data = {key: MARK if isinstance(item, str) else item for key, item in data.items()}
            data |= {"suggestion": None} if "suggestion" in data else {}
        return {without_moved_cases(key): without_moved_cases(item) for key, item in data.items()}
    if isinstance(data, str):
        # Messages and assertions' ids begin with their case.
        owner = re.split("[:@]", data, maxsplit=1)
        return MARK if len(owner) > 1 and holds_case(owner[0]) else hide(data)
    return data


def _stretches(words: Words) -> Iterator[Words]:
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
    """In bytes, so that a Chinese character counts for three."""
    return sum(len(word.encode(errors="replace")) for word in words)


def _words(text: str) -> Words:
    return tuple(map(str.casefold, re.findall(_WORD, _unescaped(text))))


def _unescaped(text: str) -> str:
    """Of the same length, with no `n` of a `\\n` stuck to the next word."""
    return _ESCAPE.sub("  ", text) if "\\" in text else text
