"""Reads one piece of text, such as a code span's, as a citation, if it starts with a path."""

import html
import re

from msgspec import structs

from evalkit.evidence.citation import Citation, Form, Wrapping
from evalkit.evidence.finding.lines import AFTER_ANCHOR, AFTER_PATH, ALONE, without_lines
from evalkit.evidence.finding.places import Place, is_typed
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.markdown.markup import Code

DOT = re.compile("[·・]")
COMMIT = "[0-9a-fA-F]{7,40}"
REPO = re.compile(r"[A-Za-z0-9._-]+")
_COMMIT = re.compile(COMMIT)
_NAME = r"(?!\d)[\w$]++(?:(?:::|\.)[\w$]++)*+"
_SYMBOL = re.compile(rf"({_NAME}(?:\[.*\]|\(\))?)|({_NAME})\(.*\)(?:\s*+->.*)?")
_NO_SYMBOL = re.compile(r"(?i)line(?:s|no|_?number)?|n+|x+|symbol|latest|r[ow]")
_DOT_ENTITY = re.compile(r"&(?:middot|#183|#x[bB]7);")


def read_code(passage: Piece, code: Code, place: Place, linked_name: str = "") -> Citation | None:
    piece = passage.cut(*code.inner)
    if not code.is_html:
        return read(piece, place, linked_name)
    dotted = _DOT_ENTITY.sub(lambda entity: "·".ljust(len(entity[0])), piece.text)
    found = read(Piece(piece.start, dotted), place, linked_name)
    return found and structs.replace(found, anchor=html.unescape(found.anchor))


def wrapping_of(code: Code) -> Wrapping:
    return "html" if code.is_html else "code"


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
    left, found = without_lines(parts[0], AFTER_PATH, found)
    rest = parts[1:]
    if rest and not found.lines and ALONE.match(rest[0].text):
        _, found = without_lines(rest.pop(0), ALONE, found)
    path, symbol, found = _path_and_symbol(left, found, place)
    named = _SYMBOL.fullmatch(symbol)
    if symbol and (rest or not named):
        return None
    anchor = named[1] or named[2] if named else ""
    if rest:
        right = piece.cut(rest[0].start - piece.start, rest[-1].span[1] - piece.start)
        right, found = without_lines(right, AFTER_ANCHOR, found)
        anchor = right.unwrapped
    if not (anchor or found.lines or found.commit):
        return None
    form: Form = (
        "pinned" if found.commit else "symbol" if symbol else "anchor" if anchor else "line"
    )
    found = structs.replace(found, form=form, path=path, anchor=anchor)
    return found if path and (path == linked_name or _is_about_a_file(found, place)) else None


def _path_and_symbol(left: Piece, found: Citation, place: Place) -> tuple[str, str, Citation]:
    """Of `a.py::f`, `a.py:12::f` and `a.py:f`. One colon is also a module's, or an image's."""
    if (at := left.text.find("::")) > 0:
        before, found = without_lines(left.cut(0, at), AFTER_PATH, found)
        return before.unwrapped, left.cut(at + 2).unwrapped, found
    head, _, symbol = left.unwrapped.rpartition(":")
    if _SYMBOL.fullmatch(symbol) and not (_NO_SYMBOL.fullmatch(symbol) or is_typed(symbol)):
        file, lined = without_lines(left.cut(0, left.text.rfind(":")), AFTER_PATH, found)
        if head and place.names_a_file(file.unwrapped):
            return file.unwrapped, symbol, lined
    return left.unwrapped, "", found


def _is_about_a_file(found: Citation, place: Place) -> bool:
    if found.repo and found.lines:
        # Another repository's `Makefile` has no extension, and its folders are not here.
        return len(found.path.split()) == 1
    if not place.looks_like_path(found.path):
        return place.is_spaced_path(found.path, has_dot=found.form in ("anchor", "pinned"))
    return found.form != "line" or not found.lines or place.has_line(found.path, found.lines[0])


def _starts_with_repo(parts: list[Piece], place: Place) -> bool:
    """`next.js · src/a.ts` is a repository and a path; `pay.ts · Bill.settle` is not."""
    if len(parts) < 2 or not REPO.fullmatch(parts[0].text) or place.is_file(parts[0].text):
        return False
    if not place.looks_like_path(parts[0].text) or AFTER_PATH.search(parts[1].text):
        return True
    path = parts[1].unwrapped
    return place.looks_like_path(path) and ("/" in path or len(parts) > 2)


def parts_of(piece: Piece) -> list[Piece]:
    """What stands between its dots."""
    dots = [dot.start() for dot in DOT.finditer(piece.text)]
    return [piece.cut(a + 1, b) for a, b in zip([-1, *dots], [*dots, None], strict=True)]
