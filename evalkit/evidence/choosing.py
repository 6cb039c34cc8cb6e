"""Chooses the anchor that stands for some lines of a file."""

import re
from collections.abc import Collection

from evalkit.core import secrets
from evalkit.evidence.citation import Citation
from evalkit.evidence.matching import Range, match
from evalkit.evidence.offers import anchors_on
from evalkit.evidence.source import Source
from evalkit.syntax.code.languages import DEFINITION, KEYWORDS
from evalkit.syntax.words import words_of

_LINES_READ = 60
_CHARACTERS_BESIDE = 500
_NAME_IN_CODE = re.compile(r"`(?:\w+\.)*(\w{4,})(?:\([^`]*\))?`")
_REMARK = re.compile(r"\s+(?:#|//)\s.*")
_LOCAL = re.compile(r"\s+(?:var|let|const|val)\b")


def anchor_of(source: Source, lines: Range, named: Collection[str] = ()) -> str | None:
    """Text that is on these lines, and nowhere else in the file.

    Code comes before comments. Then comes what the document `named`, a definition, the first line.
    """
    first = max(min(lines), 1)
    last = min(max(lines), first + _LINES_READ, len(source.lines))
    ranked = []
    for line in range(first, last + 1):
        # A definition late in a range is likelier to be what follows the cited code.
        may_head = line <= (first + last) // 2 and not _LOCAL.match(source.lines[line - 1])
        for offer in anchors_on(source, [line]):
            for text in (_REMARK.sub("", offer), offer):
                names = {w for w in words_of(text) if w not in KEYWORDS and not w.isdecimal()}
                if names and len(hits := source.hits(text)) == 1:
                    is_comment = source.regions.at(hits[0][0]) == "comment"
                    heads = may_head and bool(DEFINITION.match(text))
                    ranked.append(((is_comment, names.isdisjoint(named), not heads), text))
    ranked.sort(key=lambda each: each[0])
    return next((text for _, text in ranked if _is_fit_to_quote(text, source)), None)


def _is_fit_to_quote(text: str, source: Source) -> bool:
    return secrets.hide(text) == text and all(found.places for found in match(text, source))


def names_beside(citation: Citation, document: str) -> set[str]:
    """The names in code spans on the citation's line."""
    start, end = citation.span
    before = document[max(start - _CHARACTERS_BESIDE, 0) : start].rpartition("\n")[2]
    after = document[end : end + _CHARACTERS_BESIDE].partition("\n")[0]
    return {*_NAME_IN_CODE.findall(before), *_NAME_IN_CODE.findall(after)}
