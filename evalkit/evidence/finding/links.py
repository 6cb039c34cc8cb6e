"""Reads a link as a citation: its text has the anchor, and its destination is the file."""

import posixpath
import re
from urllib.parse import unquote

from msgspec import structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.forms import read, read_code
from evalkit.evidence.finding.lines import FRAGMENT, without_lines
from evalkit.evidence.finding.places import URL, Place
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.markdown.markup import Link, unescaped
from evalkit.syntax.offsets import spliced

_LINE_ENDING = re.compile(r":[0-9]++(?:[-:][0-9]++)?\Z")
_AFTER_PATH = re.compile(r"[?#]")
_EMPHASIS = re.compile(r"(\*{1,3}+|_(?!_))(.+)\1", re.DOTALL)


def read_link(passage: Piece, link: Link, place: Place) -> list[Citation]:
    """The link's own citation, and those of code spans in its text that are about other files."""
    written = link.destination.text
    if URL.match(written):
        return []
    # Coding agents also write a line as an editor takes it.
    written = _LINE_ENDING.sub("", written)
    path = unquote(unescaped(_AFTER_PATH.split(written, maxsplit=1)[0]))
    name = posixpath.basename(path)
    in_codes = [found for code in link.codes if (found := read_code(passage, code, place, name))]
    if not name:
        return in_codes
    others: list[Citation] = []
    if not in_codes and (whole := read(_bare_text(passage, link), place, name)):
        own = [whole if link.codes else structs.replace(whole, anchor=unescaped(whole.anchor))]
    elif len(in_codes) == 1 and in_codes[0].span == _bare_text(passage, link).span:
        own = in_codes
    else:
        own = [found for found in in_codes if posixpath.basename(found.path) == name]
        others = [found for found in in_codes if posixpath.basename(found.path) != name]
    if not own and FRAGMENT.search(link.destination.text) and place.has_line(path, 1):
        own = [Citation(doc=place.doc, line=0, span=link.span, form="line", path=path)]
    return [*(_leading_to(path, found, passage, link) for found in own), *others]


def _leading_to(path: str, found: Citation, passage: Piece, link: Link) -> Citation:
    _, found = without_lines(link.destination, FRAGMENT, found)
    # A link cannot lead into another repository, so there the text's path holds.
    return structs.replace(
        found,
        span=passage.cut(*link.span).span,
        form="link" if found.form == "anchor" else found.form,
        path=found.path if found.repo else path,
        is_link=not found.repo,
        wrapping="link",
    )


def _bare_text(passage: Piece, link: Link) -> Piece:
    """The text without its backticks or the emphasis around it."""
    start, end = link.inner
    ticks = [run for c in link.codes for run in ((c.span[0], c.inner[0]), (c.inner[1], c.span[1]))]
    blanked = (((a - start, b - start), " " * (b - a)) for a, b in ticks)
    whole = Piece(passage.start + start, spliced(passage.text[start:end], blanked))
    emphasis = _EMPHASIS.fullmatch(whole.text)
    return whole.cut(*emphasis.span(2)) if emphasis else whole.cut(0)
