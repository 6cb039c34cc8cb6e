"""Tells where prose defines a name: a heading, a table's first cell, or a term before a colon."""

import re
from collections.abc import Iterator

from evalkit.syntax.folding import fold, is_unspaced
from evalkit.syntax.markdown.rendered import cells, plain, prose_lines
from evalkit.syntax.words import occurrences

_UNDERLINE = re.compile(r"^([~^*+])\1{2,}$", re.MULTILINE)
_MARKERS = re.compile(r"[\s>]*(?:(?:[-*+•]|\d+[.)])\s+|\d+、|\[[ xX]\]\s+)*")
_HEADING = re.compile(r"\s*(?:=+\s|<h[1-6]\b|#+[^\0-\x7f])")
_ASIDE = re.compile(r"\([^()]*\)")
_COLON = re.compile(r"(?<!:):(?!//|:)|(?<=:):$")
_SENTENCE_END = re.compile(r"[.!?;]\s|[。!?;]")
_POINTS_ELSEWHERE = re.compile(
    r",|\b(?:see|per|about|of|in|to|for|from|with|by|on|use|uses|check|read|after|under)\b"
    r"|见|关于|参考|参照|根据|按照|请|超过",
    re.IGNORECASE,
)
_MOST_OTHER_WORDS = 2


def defined_in_prose(name: str, text: str, facts: list[str]) -> Iterator[tuple[int, str]]:
    exact = {fold(fact, case_sensitive=True): fact for fact in facts if is_code_name(fact)}
    loose = {fold(fact): fact for fact in facts if not is_code_name(fact)}
    folded = fold(re.sub(r"[\\*`]", "", text))
    if not any(fold(fact) in folded for fact in facts):
        return
    if name.endswith((".rst", ".txt")):
        text = _UNDERLINE.sub("===", text)
    for number, line, kind in prose_lines(text):
        if kind == "heading" or _HEADING.match(line):
            labels = [plain(line)]
        elif kind == "row":
            labels = [plain(cell) for cell in cells(line)[:1]]
        else:
            labels = _terms(line)
        for label in labels:
            for names, case_sensitive in ((exact, True), (loose, False)):
                wording = fold(label, case_sensitive)
                for found, start, end in occurrences(wording, list(names)):
                    others = f"{wording[:start]} {wording[end:]}"
                    if kind != "text" or _HEADING.match(line) or _only_qualify(others):
                        yield number, names[found]


def is_code_name(fact: str) -> bool:
    """Such as MAX_ROUNDS or maxRounds, whose letter case matters."""
    return bool(re.fullmatch(r"[\w.]+", fact, re.ASCII) and re.search(r"_|.[A-Z]", fact))


def _terms(line: str) -> list[str]:
    if ":" not in line and "\uff1a" not in line:
        return []
    text = _ASIDE.sub(" ", fold(plain(_MARKERS.sub("", line, count=1)), case_sensitive=True))
    return [_SENTENCE_END.split(part)[-1] for part in _COLON.split(text)[:-1]]


def _only_qualify(others: str) -> bool:
    """Whether the words beside a name leave it a term ("Default X:"), and not a sentence."""
    spaced = re.findall(r"\w+", "".join(" " if is_unspaced(each) else each for each in others))
    size = len(spaced) + sum(map(is_unspaced, others)) / 3
    return size <= _MOST_OTHER_WORDS and not _POINTS_ELSEWHERE.search(others)
