"""Finds the citations in a Markdown document, and the text that only looks like one.

Besides code spans and links, it reads sentences such as "line 12 of a.py" and "`settle` in `a.py`",
and lines that stand under the name of their file.
"""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from evalkit.evidence.citation import Citation, Doubt, PassedOver
from evalkit.evidence.forms import (
    BARRIER,
    DOT,
    FILE,
    LINES_LABEL,
    PLACEHOLDER,
    RANGES,
    TYPES,
    URL,
    PathContext,
    is_code,
    is_typed,
    path_ending,
    pinned_in,
    read_code,
    read_link,
    with_lines,
    wrapping_of,
)
from evalkit.evidence.tree import FileTree
from evalkit.syntax.code.lexing import KEYWORDS, MARKDOWN_SUFFIXES
from evalkit.syntax.markdown import (
    CodeSpan,
    Link,
    MarkdownLine,
    Passage,
    Piece,
    definitions_in,
    fenced_lines,
    lines_of,
    markup_in,
    passages_of,
    unescaped,
)
from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import spliced

_REACH = 200  # How far from a file's name its sentence is read, so that time stays linear.

# Most passages have no sign of a file, a line or a link.
_MAY_CITE = re.compile(r"[·・`\]<]|\.[A-Za-z]|file|\(L|ines? ~?[0-9]")
_ADDRESS = re.compile(r"(?:://|\bwww\.)[!#-'*-;=?-~]++")

# After `", ` it is a frame of a Python traceback.
LINES = re.compile(
    r"(?:\b[Ll](?<!-[Ll])(?<![Cc]ommand l)(?<!\", l)ines?\s~?|(?<=\()L(?=[0-9]{2}|[0-9][-–]))"
    rf"(?>{RANGES})"
    r"(?![0-9A-Za-z%]|\.[0-9]|\s(?:hours|minutes|days|times)\b)(?P<elsewhere>\s(?:of|in)\b)?"
)
_SHORTHAND = re.compile(rf"`[:L]{RANGES}`")
_FILE = re.compile(FILE)
_SECTION = re.compile(r"#{1,6}\s|[-=_*]{3,}\s*+$")
# What stands before the file in a line that makes it the subject of those below.
_SUBJECT_LABEL = re.compile(r"(?:#[^(]*|\*\*[^*]*+(?:\*\*:?\s\(?)?|(?:File|Location|Path|In):?\s)")
_ALONE = re.compile(r"\S++(?:\s\([^()]*+\))?:?\s*+")
_LONGEST_LABEL = 120

Files = list[tuple[str, int]]
Named = dict[int, dict[str, int]]
"""The paths on each line, with the offset at which each is first named."""

_NEAR_MISS = re.compile(
    rf"(?P<no_claim>`[^`\s\0]{{1,80}}+`\**+(?:\s\w++)?\sin\s\**+[\[`]{{0,2}}{FILE}`?)"
    rf"|{FILE}(?:\]\([^\s()]{{1,200}}+\))?(?:[`*\"]{{0,3}}(?:::?[\w~]|\s?[·・]\s?[^\s\0]|\s@\s?[0-9]"
    r"|,?\s\(?(?:lines?\s|L)[0-9])|#L[0-9])[^\s\0`]{0,80}"
    rf"|(?P<file_unclear>{LINES.pattern})"
)

_FOR_EXAMPLE = re.compile(r"(?i)(?:\be\.g\.?|\bfor example|例如)[,:，：]?\s*\Z")
_EXAMPLE = re.compile(r"<!--\s*+evalkit:\s*+example\s*+-->")
_BARE_PATH = re.compile(r"[^\s\0<>:*./]*+[./][^\s\0<>:*]{1,500}+")
# Documents and sentences about the past are right to name a file that has gone.
_RECORD = re.compile(
    r"(?i)(?<![a-z])(?:change[-_]?(?:log|set)s?|changes|history|news|releases|release[-_]?notes"
    r"|archived?|adrs?|decisions|post-?mortems?)(?![a-z])(?![-_][a-z])"
)
_GONE = re.compile(
    r"(?i)\b(?:(?:remov|delet|renam|mov|replac|supersed|deprecat|retir)(?:ed\b|als?\b|ions?\b|e `)"
    r"|(?:dropped|merged|former(?:ly)?|previously|old|was|gone|no longer)\b)|删除|重命名"
)
_NAME_END = re.compile(
    rf"(?a)(?:\.(?:{TYPES})|\b[A-Z][a-z]++(?<=file))(?![A-Za-z0-9/-]|[._]\w)|\.[A-Za-z]++(?=:[0-9])"
)
_MAY_BE_A_NAME = re.compile(r"[./]|file")
_ENDS = r"(?![0-9A-Za-z%]|\.[0-9]|/[A-Za-z])"
_JOINED = re.compile(rf"(?::[L~]?|#L){RANGES}(?::[0-9]++)?{_ENDS}")
_MEMBER = re.compile(r"(?a)::(?P<name>[A-Za-z_]\w*+(?:(?:::|\.)[A-Za-z_]\w*+)*+)(?:\([^()]*+\))?")
_NEAR = r"(?:(?:at|on|around|near|see)\s)?~?"
_BESIDE = re.compile(
    rf"(?:\s?+(?P<open>[(（])|[,:]?\s(?:[-–—]\s)?){_NEAR}{LINES_LABEL}{RANGES}{_ENDS}(?(open)[)）])"
    r"(?!\s(?:in|of)\s\S+\.\w)"
)
_CHINESE = re.compile(rf"\s?+(?P<open>（)?的?第\s?+{RANGES}\s?+行(?(open)）)")
_LINES_BEFORE = re.compile(rf"\b{LINES_LABEL}{RANGES}\s(?:in|of)\s\Z")
_KIND = (
    "function|method|class|struct|dataclass|type|interface|enum|trait|constant|variable|field|"
    "property|dict|map|list|table|helper|hook|component|model|handler|validator|decorator|fixture|"
    "test|macro|flow|logic|definition|call|section|block|key|resource|target"
)
_IS_IN = re.compile(
    rf"\**(?P<kind>\s(?:{_KIND})s?)?(?:,?\s\(?(?:is\s)?(?:(?:defined|declared|implemented|lives)\s)?in\s"
    r"|(?P<loosely>\sfrom\s|\s\())\**"
)
_CODE_NAME = re.compile(
    r"(?a)[@.]?(?P<name>(?:(?:def|class|func|fn|function|type|struct) )?"
    r"[A-Za-z_$][\w$]*+(?:(?:::|[.-])[A-Za-z_$][\w$]*+)*+)(?:\(.*\))?"
)
_CODE_LIKE = re.compile(r"[a-z][A-Z]|[_(.-]")
# A clause with these words says what a file should hold, or held, and not what it holds.
_NO_CLAIM = re.compile(
    r"(?i)\b(?:add|create|define|implement|introduce|put|write|new|no|not|never|without|missing|"
    r"removed|deleted|dropped|renamed|replaced|your|e\.g)\b(?:[^.;:!?,]|\.\w){0,40}\Z"
    r"|\b(?:change|rename|set|switch)\s\S++\s(?:from\s\S++\s)?to\s\Z"
)
_SETTING = re.compile(
    r"(?i)\b(?:set|setting|configur|enabl|disabl|specif|uncomment|add|remov|if\b|your\b)"
)
_READERS_OWN = re.compile(r"(?:config|settings|package|tsconfig|pyproject)\.\w+")
_FRAME = re.compile(r"(?m)^\s*+(?:at\s(?:async\s|new\s)?(?:\S++\s?\(|\S*\()?|--> |from )\Z")
_DIAGNOSTIC = re.compile(r"\s\+0x|:\s?(?:in\s|(?:fatal )?error\b|warning\b|note:|\w+Error\b)")


class Mention(Struct, frozen=True):
    """A file's name, with its span in the passage."""

    span: Span
    path: str
    code: CodeSpan | None = None


def mentions_in(
    text: str, plain: str, codes: Sequence[CodeSpan], place: PathContext
) -> list[Mention]:
    """Finds the names of files in a passage.

    `plain` is its `text` with all but the plain words blanked.
    """
    named = (code for code in codes if _MAY_BE_A_NAME.search(text, *code.inner))
    found = [Mention(code.span, text[slice(*code.inner)].strip(), code) for code in named]
    done = 0
    for ending in _NAME_END.finditer(plain):
        end = ending.end()
        written = path_ending(plain[max(done, end - _REACH) : end], place)
        if written.startswith("_") and "_" in plain[end : end + 20].partition(" ")[0]:
            written = written if place.has_file(written) else written.lstrip("_")
        found.append(Mention((end - len(written), end), unescaped(written)))
        done = end
    # Coding agents write `@/src/a.py` for a path from the root.
    found = [structs.replace(each, path=each.path.removeprefix("@/")) for each in found]
    files = (each for each in found if each.path and place.names_a_file(each.path))
    return sorted(files, key=lambda each: each.span)


def cited_in(
    passage: Piece, mentions: Sequence[Mention], codes: Sequence[CodeSpan], place: PathContext
) -> Iterator[Citation]:
    text, done, index = passage.text, 0, 0
    for mention in mentions:
        start = mention.span[0]
        if start < done:
            continue
        while index < len(codes) and codes[index].span[1] <= start:
            index += 1
        wrapping = wrapping_of(mention.code) if mention.code else "plain"
        found = Citation(
            doc=place.doc,
            line=0,
            span=mention.span,
            form="line",
            path=mention.path,
            wrapping=wrapping,
        )
        found = _with_stated_lines(found, passage, done)
        if not mention.code and (member := _MEMBER.match(text, found.span[1])):
            span = (found.span[0], member.end())
            found = structs.replace(found, form="symbol", anchor=member["name"], span=span)
        elif index and codes[index - 1].span[0] >= done:
            found = _with_symbol(found, text, codes[index - 1], place)
        if text.endswith("](", 0, start):
            continue
        if found.anchor or (found.lines and place.has_line(found.path, found.lines[0])):
            start, done = found.span
            is_open = text.count("(", start, done) > text.count(")", start, done)
            done += is_open and text.startswith(")", done)
            yield structs.replace(found, span=(passage.start + start, passage.start + done))


def _with_stated_lines(found: Citation, passage: Piece, done: int) -> Citation:
    text, (start, end) = passage.text, found.span
    if stated := _JOINED.match(text, end):
        if _is_tool_output(text, start, stated):
            return found
    else:
        stated = _BESIDE.match(text, end) or _CHINESE.match(text, end)
    if stated := stated or _LINES_BEFORE.search(text, max(done, start - _REACH), start):
        span = (min(start, stated.start()), max(end, stated.end()))
        return structs.replace(with_lines(found, stated, passage.start), span=span)
    return found


def _is_tool_output(text: str, start: int, stated: re.Match[str]) -> bool:
    """Says whether a file and line belong to a stack trace or a compiler's message."""
    rest = text[stated.end() : stated.end() + 40]
    if _DIAGNOSTIC.match(rest) or (stated[0].count(":") == 2 and rest.startswith(":")):
        return True
    ends_line = not rest.partition("\n")[0].strip(") ")
    return ends_line and bool(_FRAME.search(text, max(0, start - _REACH), start))


def _with_symbol(found: Citation, text: str, code: CodeSpan, place: PathContext) -> Citation:
    between = _IS_IN.fullmatch(text, code.span[1], found.span[0])
    symbol = between and _CODE_NAME.fullmatch(text, *code.inner)
    if not between or not symbol:
        return found
    name = symbol["name"]
    if name in KEYWORDS or is_typed(name) or place.has_file(name):
        return found
    is_word = not _CODE_LIKE.search(symbol[0])
    if between["loosely"] and (is_word or not is_code(found.path)):
        return found
    if is_word and not (between["kind"] or is_code(found.path)):
        return found
    if between["loosely"] == " (" and not (found.lines or text.startswith(")", found.span[1])):
        return found
    clause = text[max(0, code.span[0] - _REACH) : code.span[0]]
    if _NO_CLAIM.search(clause) or not (is_code(found.path) or _is_ours(found, clause, place)):
        return found
    return structs.replace(found, form="anchor", anchor=name, span=(code.span[0], found.span[1]))


def _is_ours(found: Citation, clause: str, place: PathContext) -> bool:
    """Tells a claim about the project's file from advice on a file of the reader's own."""
    name = posixpath.basename(found.path)
    if name.endswith(MARKDOWN_SUFFIXES) or _READERS_OWN.fullmatch(name):
        return False
    return place.has_file(name) and not _SETTING.search(clause.rpartition(". ")[2])


class ReadPassage(Struct):
    """A passage with what was found in it.

    `rest` has its citations and URLs blanked, and `codes` are its other code spans.
    """

    passage: Passage
    citations: list[Citation]
    rest: str = ""
    codes: list[CodeSpan] = []
    mentions: list[Mention] = []

    def take(self, found: list[Citation]) -> None:
        self.citations += found
        start = self.passage.start
        self.rest = blanked(self.rest, ((c.span[0] - start, c.span[1] - start) for c in found))


def read_passage(
    passage: Passage, definitions: Mapping[str, Piece], place: PathContext, *, is_fenced: bool
) -> ReadPassage:
    text = passage.text
    if not _MAY_CITE.search(text):
        return ReadPassage(passage, [])
    citations: list[Citation] = []
    codes, links, taken = [], [], []
    for markup in markup_in(text, passage.start, definitions):
        if isinstance(markup, Link):
            in_link = read_link(passage, markup, place)
            citations += in_link
            links.append(markup.span)
            if in_link or URL.match(markup.destination.text):
                taken.append(markup.span)
        elif found := read_code(passage, markup, place):
            span = passage.cut(*markup.span).span
            citations.append(structs.replace(found, span=span, wrapping=wrapping_of(markup)))
            taken.append(markup.span)
        else:
            codes.append(markup)
    prose = spliced(blanked(text, {*links, *taken}), ((c.span, _as_prose(text, c)) for c in codes))
    pinned = list(pinned_in(Piece(passage.start, prose), place))
    # In a fence, a path and a line is a program's output, and not even an example.
    if is_fenced:
        return ReadPassage(passage, citations + pinned)
    rest = _ADDRESS.sub(lambda address: BARRIER * len(address[0]), blanked(text, taken))
    reading = ReadPassage(passage, citations, rest)
    reading.take(pinned)
    reading.codes = [code for code in codes if BARRIER not in reading.rest[slice(*code.span)]]
    plain = blanked(reading.rest, [*links, *(code.span for code in codes)])
    reading.mentions = mentions_in(text, plain, reading.codes, place)
    words = Piece(passage.start, reading.rest)
    reading.take(list(cited_in(words, reading.mentions, reading.codes, place)))
    return reading


def blanked(text: str, spans: Iterable[Span]) -> str:
    return spliced(text, (((start, end), BARRIER * (end - start)) for start, end in sorted(spans)))


def _as_prose(text: str, code: CodeSpan) -> str:
    """Returns a code span as plain text, since it may be part of a longer pinned citation."""
    inner = text[slice(*code.inner)]
    width = code.span[1] - code.span[0]
    return BARRIER * width if DOT.search(inner) else inner.center(width)


def take_loose_lines(
    readings: Sequence[ReadPassage],
    lines: Sequence[MarkdownLine],
    line_at: Callable[[int], int],
    place: PathContext,
) -> None:
    """Cites lines that have no file beside them, in the file that their row or section is about."""
    waiting = [(reading, loose) for reading in readings if (loose := list(_stated_in(reading)))]
    if not waiting:
        return
    named = _named(readings, line_at)
    subjects = dict(_subjects(lines, named))
    for reading, all_stated in waiting:
        offset, found = reading.passage.start, []
        for stated in all_stated:
            start, end = offset + stated.start(), offset + stated.end()
            before = [path for path, at in subjects.get(line_at(start), ()) if at < start]
            path = before[0] if len(before) == 1 else ""
            # A function's lines are not in the data file that was named before it.
            has_call = "()" in reading.rest[max(0, stated.start() - 40) : stated.start()]
            if path and (is_code(path) or not has_call):
                bare = Citation(doc=place.doc, line=0, span=(start, end), form="line", path=path)
                wrapped = structs.replace(bare, wrapping="code" if stated[0][0] == "`" else "plain")
                found.append(with_lines(wrapped, stated, offset))
        reading.take(found)


def _stated_in(reading: ReadPassage) -> Iterator[re.Match[str]]:
    if "ine" in reading.rest or "(L" in reading.rest:
        plain = blanked(reading.rest, (code.span for code in reading.codes))
        yield from (stated for stated in LINES.finditer(plain) if not stated["elsewhere"])
    # Only beside a cited line is `:8080` likelier a line than a port.
    if any(found.lines for found in reading.citations):
        shorthands = (_SHORTHAND.fullmatch(reading.rest, *code.span) for code in reading.codes)
        yield from filter(None, shorthands)


def _named(readings: Sequence[ReadPassage], line_at: Callable[[int], int]) -> Named:
    named: Named = {}
    for reading in readings:
        files = [(reading.passage.start + each.span[0], each.path) for each in reading.mentions]
        # A link's path, or a pinned one, would mean another file without its link or commit.
        files += [(c.span[0], "" if c.is_link or c.commit else c.path) for c in reading.citations]
        for start, path in sorted(files):
            named.setdefault(line_at(start), {}).setdefault(path, start)
    return named


def _subjects(lines: Sequence[MarkdownLine], named: Named) -> Iterator[tuple[int, Files]]:
    """Yields the files that each line is about: its own, or that of the label above it."""
    above: Files = []
    for line in lines:
        here = named.get(line.number, {})
        names = {posixpath.basename(path) for path in (*here, *_FILE.findall(line.body))}
        if _SECTION.match(line.body) or names - {posixpath.basename(path) for path, _ in above}:
            above = []
        yield line.number, list(here.items())[:2] or above
        if len(here) != 1 or len(names) != 1:
            continue
        (only,) = here.items()
        is_label = _SUBJECT_LABEL.fullmatch(line.body, 0, only[1] - line.start)
        if (is_label or _ALONE.fullmatch(line.body)) and len(line.body) <= _LONGEST_LABEL:
            above = [only]


def find_citations(doc: str, text: str, tree: FileTree) -> list[Citation]:
    """Returns a document's citations in order. `text` keeps its BOM and line endings."""
    return Document(doc, text, tree).citations


class Document:
    def __init__(self, name: str, text: str, tree: FileTree) -> None:
        self._place, self._text = PathContext(name, tree), text
        self._lines = lines = list(lines_of(text))
        self._starts = [line.start for line in lines]
        self._fenced = fenced = fenced_lines(lines)
        self._examples = {line.number for line in lines if _EXAMPLE.search(line.body)}
        unfenced = [line for line in lines if line.number not in fenced]
        definitions = definitions_in(unfenced)
        self._readings = [
            read_passage(
                passage, definitions, self._place, is_fenced=self._line_at(passage.start) in fenced
            )
            for passage in passages_of(lines, fenced)
        ]
        take_loose_lines(self._readings, unfenced, self._line_at, self._place)
        found = (self._placed(c, reading) for reading in self._readings for c in reading.citations)
        self.citations = _without_shared_digits(sorted(found, key=lambda each: each.span))

    def bare_paths(self) -> Iterator[Citation]:
        """Yields the code spans that hold only a path, unless the text says that it has gone."""
        doc, about_past = self._place.doc, set()
        in_section = in_list = False
        for line in self._lines:
            says_gone = bool(_GONE.search(re.sub("`[^`]*+`", "`", line.body)))
            if line.number not in self._fenced and _SECTION.match(line.body):
                in_section, in_list = says_gone, False
            elif line.after_blank and not line.opens_item:
                in_list = says_gone
            if says_gone or in_section or (in_list and line.opens_item):
                about_past.add(line.number)
        for reading in () if _RECORD.search(doc) else self._readings:
            plain = blanked(reading.rest, (code.inner for code in reading.codes))
            for code in reading.codes:
                if not (path := _BARE_PATH.fullmatch(reading.rest, *code.inner)):
                    continue
                span = reading.passage.cut(*code.span).span
                bare = Citation(doc=doc, line=0, span=span, form="path", path=path[0])
                found = self._placed(bare, reading)
                near = plain[max(0, path.start() - _REACH) : path.end() + _REACH]
                if not (found.exempt or found.line in about_past or _GONE.search(near)):
                    yield found

    def passed_over(self) -> Iterator[PassedOver]:
        # A file's name need not be UTF-8, but JSON must be.
        doc = self._place.doc.encode(errors="backslashreplace").decode()
        for reading in self._readings:
            for near in _NEAR_MISS.finditer(reading.rest):
                piece = reading.passage.cut(*near.span())
                code: Doubt = "file_unclear" if near["file_unclear"] else "unknown_form"
                if (line := self._line_at(piece.start)) not in self._examples:
                    yield PassedOver(
                        doc, line, piece.unwrapped, "no_claim" if near["no_claim"] else code
                    )

    def _line_at(self, offset: int) -> int:
        return self._lines[bisect_right(self._starts, offset) - 1].number

    def _is_made_up(self, found: Citation) -> bool:
        """Says whether a citation follows "e.g." and names a folder that does not exist."""
        start, folder = found.span[0], found.path.split("/")[-2:-1]
        if not _FOR_EXAMPLE.search(self._text[max(0, start - 20) : start]):
            return False
        is_here = not folder or not folder[0].strip(".@") or self._place.is_file(found.path)
        return not (is_here or found.commit or self._place.tree.endings.has_folder(folder[0]))

    def _placed(self, found: Citation, reading: ReadPassage) -> Citation:
        first, last = self._line_at(found.span[0]), self._line_at(found.span[1] - 1)
        if first in self._fenced:
            exempt = "fenced"
        elif first in self._examples or last in self._examples or self._is_made_up(found):
            exempt = "example"
        else:
            exempt = "placeholder" if PLACEHOLDER.search(found.path) else ""
        anchor = found.anchor.replace("\\|", "|") if reading.passage.in_table else found.anchor
        return structs.replace(found, line=first, anchor=anchor, exempt=exempt)


def _without_shared_digits(citations: list[Citation]) -> list[Citation]:
    """Keeps `--fix` from rewriting a link reference that several anchors share."""
    anchors: dict[Span, set[str]] = {}
    for found in citations:
        if found.anchor and not found.exempt:
            for digits in found.first_at:
                anchors.setdefault(digits, set()).add(found.anchor)
    return [
        structs.replace(found, first_at=(), last_at=())
        if any(len(anchors.get(digits, ())) > 1 for digits in found.first_at)
        else found
        for found in citations
    ]
