"""Reads one code span, link or stretch of text as a citation."""

import html
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec import Struct, structs

from evalkit.evidence.citation import Citation, Form, Wrapping
from evalkit.evidence.tree import FileTree
from evalkit.syntax.markdown import CodeSpan, Link, Piece, unescaped
from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import spliced

LONGEST_PATH = 1024
PLACEHOLDER = re.compile(r"<[^<>]+>")
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*+:|//")
_EXTENSION = re.compile(r"\.[A-Za-z][\w+-]*+$")
_NOT_IN_A_PATH = re.compile(r"""[\s"`*=|;]|://|::|\]\(|\[[^][]*+$|\([^()]*+$""")
# Only by its type can a file that has gone be told from `example.com` or `package.module`.
CODE_TYPES = (
    "py|pyi|go|rs|js|jsx|mjs|cjs|ts|tsx|mts|vue|svelte|astro|java|kt|kts|scala|groovy|cs|fs|c|h|cc|"
    "cpp|cxx|hpp|mm|swift|rb|erb|php|pl|lua|dart|ex|exs|erl|hs|ml|clj|jl|zig|sol|sh|bash|zsh|ps1|"
    "sql|tf|proto|graphql|prisma|nix|css|scss"
)
TYPES = (
    f"{CODE_TYPES}|json|jsonl|jsonc|yaml|yml|toml|ini|cfg|conf|xml|properties|gradle|hcl|tfvars|"
    "md|mdx|rst|txt|html|csv|tpl|tmpl|j2|ftl|ipynb"
)
FILE = rf"(?<![\w./@-])[\w./@-]{{1,200}}\.(?:{TYPES})\b"
_CODE = re.compile(rf"[^\s/.]\.(?:{CODE_TYPES})\Z")
_TYPED = re.compile(rf"[^\s/.]\.(?:{TYPES})\Z")
_PRODUCT = re.compile(r"(?i)(?:node|next|nuxt|nest|vue|react|express|three|d3|chart)\.js")
_HOST = re.compile(r"[\w.-]+\.(?:com|org|net|io|dev|in)(?:/|\Z)")
_STAND_IN = re.compile(r"(?:^|/)(?:path/to/|\.\.\./|(?:file|filename|foo)\.\w+\Z)|[…{}$]")
_WEB_PORTS = (80, 443, 3000, 8000, 8080, 8443)

_NUMBER = r"[0-9]{1,9}+"
_TO = r"\s*+[-–—~～]\s*+L?"
RANGE = rf"(?P<first>{_NUMBER})(?:C[0-9]+)?(?:{_TO}(?P<last>{_NUMBER})(?:C[0-9]+)?)?"
# In "a.py:3, 12 of them", the second number counts something.
_NEXT = (
    rf"(?:[,，、]L?{_NUMBER}(?:{_TO}{_NUMBER})?+"
    rf"|(?:,|,? and| &)\sL?{_NUMBER}(?:{_TO}{_NUMBER}|(?!\s*+(?!and\b)[A-Za-z%])))(?!\.?[0-9])"
)
RANGES = rf"{RANGE}(?P<more>(?:{_NEXT}){{1,200}})?"
LINES_LABEL = r"(?:[Ll]ines?:?\s{1,9}+[~L]?|L(?=[0-9]))"
AFTER_PATH = re.compile(
    rf"(?:[\s#:]L|:~?|,?\s[Ll]ines?\s~?|(?P<open>\s?\(){LINES_LABEL}){RANGES}(?::[0-9]+)?(?(open)\))\Z"
)
ALONE = re.compile(rf"\A(?:L|@\s*+[L:~]?){RANGES}\Z")
# With no space on either side, as in `react@18`, the sign is part of the anchor.
AFTER_ANCHOR = re.compile(
    rf"(?:\s@|@(?=\s))\s*+[~≈]?(?:{LINES_LABEL}|:)?{RANGES}\+?(?:\s*+[(（][^()（）]*+[)）])?\Z"
)
FRAGMENT = re.compile(rf"(?:#L|:){RANGE}(?::[0-9]++)?\Z")
_LISTED = re.compile(rf"({_NUMBER})(?:{_TO}({_NUMBER}))?")

DOT = re.compile("[·・]")
COMMIT = "[0-9a-fA-F]{7,40}"
REPO = re.compile(r"[A-Za-z0-9._-]+")
_COMMIT = re.compile(COMMIT)
_NAME = r"(?!\d)[\w$]++(?:(?:::|\.)[\w$]++)*+"
_SYMBOL = re.compile(rf"({_NAME}(?:\[.*\]|\(\))?)|({_NAME})\(.*\)(?:\s*+->.*)?")
_NO_SYMBOL = re.compile(r"(?i)line(?:s|no|_?number)?|n+|x+|symbol|latest|r[ow]")
_DOT_ENTITY = re.compile(r"&(?:middot|#183|#x[bB]7);")

_LINE_ENDING = re.compile(r":[0-9]++(?:[-:][0-9]++)?\Z")
_AFTER_PATH = re.compile(r"[?#]")
_EMPHASIS = re.compile(r"(\*{1,3}+|_(?!_))(.+)\1", re.DOTALL)

BARRIER = "\0"
"""Stands in for text that a citation may not cross."""


class PathContext(Struct, frozen=True):
    """Tells what may be a path, as seen from one document."""

    doc: str
    tree: FileTree

    def is_file(self, path: str) -> bool:
        return len(path) <= LONGEST_PATH and self.tree.is_file(path, self.doc)

    def has_file(self, path: str) -> bool:
        """Says whether the path is a file, or the bare name of one in any folder."""
        return self.is_file(path) or bool(self.tree.named(path))

    def looks_like_path(self, path: str) -> bool:
        if self.is_file(path):
            return True
        filled = PLACEHOLDER.sub("x", path)
        if len(path) > LONGEST_PATH or _NOT_IN_A_PATH.search(filled):
            return False
        return bool(_EXTENSION.search(filled)) or self._starts_with_folder(filled)

    def is_spaced_path(self, path: str, *, has_dot: bool) -> bool:
        """Tells a path such as `my docs/plan b.py` from a command such as `pytest a.py`."""
        *before, last = path.split(" ")
        if not before or not self.names_a_file("_".join([*before, last])):
            return False
        if _PRODUCT.fullmatch(last) or any(w[:1] == "-" != w or _TYPED.search(w) for w in before):
            return False
        is_command = self.is_file(last) or self._starts_with_folder(last)
        return self._starts_with_folder(path) or (has_dot and not is_command)

    def names_a_file(self, path: str) -> bool:
        """Tells a file's name from a host, an image or a module, which can look the same."""
        if self.has_file(path):
            return True
        is_elsewhere = path.startswith(("/", "~")) or ":" in path or _HOST.match(path)
        if is_elsewhere or _PRODUCT.fullmatch(path) or _STAND_IN.search(path):
            return False
        return bool(_TYPED.search(path)) and self.looks_like_path(path)

    def has_line(self, path: str, line: int) -> bool:
        """Tells a file and a line from a host and a port, such as `docs.rs:443`."""
        if "/" in path or self.has_file(path):
            return True
        return line not in _WEB_PORTS and self.names_a_file(path)

    def _starts_with_folder(self, path: str) -> bool:
        folder, slash, _ = posixpath.normpath(path).partition("/")
        return bool(folder and slash and self.tree.is_folder(folder, self.doc))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_typed(path: str) -> bool:
    return bool(_TYPED.search(path))


def without_lines(piece: Piece, ending: re.Pattern[str], found: Citation) -> tuple[Piece, Citation]:
    """Moves the lines that end a piece into the citation."""
    stated = ending.search(piece.text)
    if not stated:
        return piece, found
    return piece.cut(0, stated.start()), with_lines(found, stated, piece.start)


def with_lines(found: Citation, stated: re.Match[str], offset: int) -> Citation:
    """Adds stated lines to a citation. Lines that are read later replace earlier ones."""

    def digits(end: str) -> tuple[Span, ...]:
        start, stop = stated.span(end)
        return ((offset + start, offset + stop),) if stated[end] else ()

    first = int(stated["first"])
    if more := stated.groupdict().get("more"):
        ends = [(stated["first"], stated["last"]), *_LISTED.findall(more)]
        listed = tuple((int(start), int(end or start)) for start, end in ends)
        reach = (min(map(min, listed)), max(map(max, listed)))
        # An anchor far from all of them is at one place, which then stands for the whole list.
        whole = (offset + stated.start("first"), offset + stated.end("more"))
        return structs.replace(found, lines=reach, listed=listed, first_at=(*found.first_at, whole))
    same_start = found.lines if found.lines and found.lines[0] == first else (first, first)
    return structs.replace(
        found,
        lines=(first, int(stated["last"])) if stated["last"] else same_start,
        first_at=found.first_at + digits("first"),
        last_at=found.last_at + digits("last"),
    )


def read_code(
    passage: Piece, code: CodeSpan, place: PathContext, linked_name: str = ""
) -> Citation | None:
    piece = passage.cut(*code.inner)
    if not code.is_html:
        return read(piece, place, linked_name)
    dotted = _DOT_ENTITY.sub(lambda entity: "·".ljust(len(entity[0])), piece.text)
    found = read(Piece(piece.start, dotted), place, linked_name)
    return found and structs.replace(found, anchor=html.unescape(found.anchor))


def wrapping_of(code: CodeSpan) -> Wrapping:
    return "html" if code.is_html else "code"


def read(piece: Piece, place: PathContext, linked_name: str = "") -> Citation | None:
    """Reads a piece of text as a citation, if it starts with a path. The caller sets `line`.

    A link's text may name its file by `linked_name` alone.
    """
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


def _path_and_symbol(left: Piece, found: Citation, place: PathContext) -> tuple[str, str, Citation]:
    """Splits `a.py::f`, `a.py:12::f` and `a.py:f`. One colon counts only after a file's name."""
    if (at := left.text.find("::")) > 0:
        before, found = without_lines(left.cut(0, at), AFTER_PATH, found)
        return before.unwrapped, left.cut(at + 2).unwrapped, found
    head, _, symbol = left.unwrapped.rpartition(":")
    if _SYMBOL.fullmatch(symbol) and not (_NO_SYMBOL.fullmatch(symbol) or is_typed(symbol)):
        file, lined = without_lines(left.cut(0, left.text.rfind(":")), AFTER_PATH, found)
        if head and place.names_a_file(file.unwrapped):
            return file.unwrapped, symbol, lined
    return left.unwrapped, "", found


def _is_about_a_file(found: Citation, place: PathContext) -> bool:
    if found.repo and found.lines:
        # Another repository's `Makefile` has no extension, and its folders are not here.
        return len(found.path.split()) == 1
    if not place.looks_like_path(found.path):
        return place.is_spaced_path(found.path, has_dot=found.form in ("anchor", "pinned"))
    return found.form != "line" or not found.lines or place.has_line(found.path, found.lines[0])


def _starts_with_repo(parts: list[Piece], place: PathContext) -> bool:
    """Tells `next.js · src/a.ts`, a repository and a path, from `pay.ts · Bill.settle`."""
    if len(parts) < 2 or not REPO.fullmatch(parts[0].text) or place.is_file(parts[0].text):
        return False
    if not place.looks_like_path(parts[0].text) or AFTER_PATH.search(parts[1].text):
        return True
    path = parts[1].unwrapped
    return place.looks_like_path(path) and ("/" in path or len(parts) > 2)


def parts_of(piece: Piece) -> list[Piece]:
    """Splits a piece at its middle dots."""
    dots = [dot.start() for dot in DOT.finditer(piece.text)]
    return [piece.cut(a + 1, b) for a, b in zip([-1, *dots], [*dots, None], strict=True)]


def read_link(passage: Piece, link: Link, place: PathContext) -> list[Citation]:
    """Returns a link's own citation, and those of code spans in it that name other files."""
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
    """Returns a link's text without its backticks or the emphasis around it."""
    start, end = link.inner
    ticks = [run for c in link.codes for run in ((c.span[0], c.inner[0]), (c.inner[1], c.span[1]))]
    blanked = (((a - start, b - start), " " * (b - a)) for a, b in ticks)
    whole = Piece(passage.start + start, spliced(passage.text[start:end], blanked))
    emphasis = _EMPHASIS.fullmatch(whole.text)
    return whole.cut(*emphasis.span(2)) if emphasis else whole.cut(0)


_ENDING = re.compile(
    rf"[·・]\s*+({COMMIT})(?![-._/]*+[A-Za-z0-9])(?!\s*+[·・]\s*+{COMMIT}(?![A-Za-z0-9]))(_*)"
)
# Matched on reversed text, since a search for a pattern's end takes quadratic time.
_PATH_BACKWARDS = re.compile(r"(?:[\w./@+~\\-]|>[^<>]++<|\][\w.]++\[|(?<=/)\)[\w.]++\()*+")
_TAG = re.compile(r".*</?(?:br|p|td|th|li|b|i|em|strong|code|sub|sup|small|span|div) ?/?>")
_CHINESE_LEAD = re.compile(r"[^\x00-\x7f]++(?=[A-Za-z_])")
_PARTS_AFTER_PATH = (1, 0, 2, 3)


def pinned_in(prose: Piece, place: PathContext) -> Iterator[Citation]:
    at = 0
    for ending in _ENDING.finditer(prose.text):
        at = max(at, prose.text.rfind(BARRIER, at, ending.start()) + 1)
        for start in _starts(parts_of(prose.cut(at, ending.start())), place):
            if ending[2] and prose.text.startswith(ending[2], start - prose.start):
                start += len(ending[2])
            if found := read(prose.cut(start - prose.start, ending.end(1)), place):
                path, anchor = unescaped(found.path), unescaped(found.anchor)
                yield structs.replace(found, path=path, anchor=anchor, wrapping="plain")
                break
        at = ending.end()


def _starts(parts: list[Piece], place: PathContext) -> Iterator[int]:
    """Yields where a citation that ends with these parts may start, the likeliest first."""
    for index in (len(parts) - 1 - after for after in _PARTS_AFTER_PATH if after < len(parts)):
        part = parts[index]
        lines = AFTER_PATH.search(part.text)
        before_lines = part.cut(0, lines.start()).text if lines else part.text
        path = path_ending(before_lines, place)
        if not path or not (lines or place.looks_like_path(path)):
            continue
        if index and path == before_lines and (repo := REPO.match(parts[index - 1].text[::-1])):
            yield parts[index - 1].span[1] - repo.end()
        yield part.start + len(before_lines) - len(path)


def path_ending(text: str, place: PathContext) -> str:
    if place.is_file(text):
        return text
    found = _PATH_BACKWARDS.match(text[-LONGEST_PATH:][::-1])
    word = found[0][::-1] if found else ""
    if tag := _TAG.match(word):
        word = word[tag.end() :]
    if word.startswith("//"):
        return ""
    # Chinese prose runs into a path with no space between.
    starts = [0, *(at + 1 for at, letter in enumerate(word) if not letter.isascii())]
    for start in starts:
        if place.is_file(word[start:]):
            return word[start:]
    lead = _CHINESE_LEAD.match(word)
    return word[lead.end() :] if lead else word
