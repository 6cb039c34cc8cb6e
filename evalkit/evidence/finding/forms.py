"""Reads one piece of text, such as a code span's, as a citation, if it starts with a path."""

import posixpath
import re

from msgspec import Struct, structs

from evalkit.evidence.citation import Citation, Form
from evalkit.evidence.tree import Tree
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.nodes import Span

LONGEST_PATH = 1024
PLACEHOLDER = re.compile(r"<[^<>]+>")
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:|//")
_EXTENSION = re.compile(r"\.[A-Za-z][\w+-]*+$")
_NOT_IN_A_PATH = re.compile(r"""[\s"`*=|;]|://|::|\]\(|\[[^][]*+$|\([^()]*+$""")
DOT = re.compile("[·・]")
COMMIT = "[0-9a-fA-F]{7,40}"
REPO = re.compile(r"[A-Za-z0-9._-]+")
RANGE = r"(?P<first>[0-9]{1,9})(?:C[0-9]+)?(?:\s*+[-–—~～]\s*+L?(?P<last>[0-9]{1,9})(?:C[0-9]+)?)?"
LINES_AFTER_PATH = re.compile(rf"(?:[\s#:]L|:){RANGE}(?::[0-9]+)?\Z")
_LINES_ALONE = re.compile(rf"\A(?:L|@\s*+L?){RANGE}\Z")
# With no space on either side, as in `react@18`, the sign is part of the anchor.
_LINES_AFTER_ANCHOR = re.compile(rf"(?:\s@|@(?=\s))\s*+L?{RANGE}\Z")
_COMMIT = re.compile(COMMIT)
_SYMBOL = re.compile(r"(?!\d)[\w$]++(?:(?:::|\.)[\w$]++)*+(?:\[.*\]|\(\))?")


class Place(Struct, frozen=True):
    """The project, seen from one document."""

    doc: str
    tree: Tree

    def is_file(self, path: str) -> bool:
        return len(path) <= LONGEST_PATH and self.tree.is_file(path, self.doc)

    def has_file(self, path: str) -> bool:
        """A bare name may be in any folder."""
        return self.is_file(path) or bool(self.tree.named(path))

    def looks_like_path(self, path: str) -> bool:
        if self.is_file(path):
            return True
        filled = PLACEHOLDER.sub("x", path)
        if len(path) > LONGEST_PATH or _NOT_IN_A_PATH.search(filled):
            return False
        folder, slash, _ = posixpath.normpath(filled).partition("/")
        return bool(
            _EXTENSION.search(filled)
            or (folder and slash and self.tree.is_folder(folder, self.doc))
        )

    def counts_without_anchor(self, path: str) -> bool:
        """`example.com:443` has the shape of a file and a line."""
        return "/" in path or self.has_file(path)


def read(piece: Piece, place: Place, linked_name: str = "") -> Citation | None:
    """The caller sets `line`. A link's text may name its file by `linked_name` alone."""
    parts = parts_of(piece)
    if len(parts) > 1 and all(place.has_file(part.unwrapped) for part in parts):
        return None
    found = Citation(doc=place.doc, line=0, span=piece.span, form="anchor", path="")
    if len(parts) > 1 and _COMMIT.fullmatch(parts[-1].text):
        found = structs.replace(found, commit=parts.pop().text)
        if _starts_with_repo(parts, place):
            found = structs.replace(found, repo=parts.pop(0).text)
    left, found = without_lines(parts[0], LINES_AFTER_PATH, found)
    rest = parts[1:]
    if rest and not found.lines and _LINES_ALONE.match(rest[0].text):
        _, found = without_lines(rest.pop(0), _LINES_ALONE, found)
    path, _, symbol = left.unwrapped.partition("::")
    anchor = symbol
    if symbol and (rest or not _SYMBOL.fullmatch(symbol)):
        return None
    if rest:
        right = piece.cut(rest[0].start - piece.start, rest[-1].span[1] - piece.start)
        right, found = without_lines(right, _LINES_AFTER_ANCHOR, found)
        anchor = right.unwrapped
    if not (anchor or found.lines or found.commit):
        return None
    form: Form = (
        "pinned" if found.commit else "symbol" if symbol else "anchor" if anchor else "line"
    )
    found = structs.replace(found, form=form, path=path, anchor=anchor)
    return found if path and (path == linked_name or _is_about_a_file(found, place)) else None


def without_lines(piece: Piece, ending: re.Pattern[str], found: Citation) -> tuple[Piece, Citation]:
    """Moves the lines that end a piece into the citation. The lines read last are its own."""
    stated = ending.search(piece.text)
    if not stated:
        return piece, found

    def digits(end: str) -> tuple[Span, ...]:
        start, stop = stated.span(end)
        return ((piece.start + start, piece.start + stop),) if stated[end] else ()

    first = int(stated["first"])
    same_start = found.lines if found.lines and found.lines[0] == first else (first, first)
    return piece.cut(0, stated.start()), structs.replace(
        found,
        lines=(first, int(stated["last"])) if stated["last"] else same_start,
        first_at=found.first_at + digits("first"),
        last_at=found.last_at + digits("last"),
    )


def _is_about_a_file(found: Citation, place: Place) -> bool:
    if found.repo and found.lines:
        # Another repository's `Makefile` has no extension, and its folders are not here.
        return len(found.path.split()) == 1
    return place.looks_like_path(found.path) and (
        found.form != "line" or place.counts_without_anchor(found.path)
    )


def _starts_with_repo(parts: list[Piece], place: Place) -> bool:
    """`next.js · src/a.ts` is a repository and a path; `pay.ts · Bill.settle` is not."""
    if len(parts) < 2 or not REPO.fullmatch(parts[0].text) or place.is_file(parts[0].text):
        return False
    if not place.looks_like_path(parts[0].text) or LINES_AFTER_PATH.search(parts[1].text):
        return True
    path = parts[1].unwrapped
    return place.looks_like_path(path) and ("/" in path or len(parts) > 2)


def parts_of(piece: Piece) -> list[Piece]:
    """What stands between its dots."""
    dots = [dot.start() for dot in DOT.finditer(piece.text)]
    return [piece.cut(a + 1, b) for a, b in zip([-1, *dots], [*dots, None], strict=True)]
