"""Rewrites the line numbers that citations state."""

from collections.abc import Sequence

from evalkit.evidence.citation import Citation
from evalkit.syntax.nodes import Span
from evalkit.syntax.offsets import spliced


def with_fixes(text: str, fixes: Sequence[tuple[Citation, tuple[int, int]]]) -> str:
    """Only digits change, so a single line stays a single line and a range stays a range."""
    numbers: dict[Span, int] = {}
    for citation, (first, last) in fixes:
        numbers.update(dict.fromkeys(citation.first_at, first))
        numbers.update(dict.fromkeys(citation.last_at, last))
    return spliced(text, ((span, str(number)) for span, number in sorted(numbers.items())))
