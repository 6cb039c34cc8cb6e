"""Citations that a sentence makes of a file's name and the words beside it.

a.py:12    a.py::settle    `a.py` (lines 12-20)    line 12 of a.py    `settle` in `a.py`
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.forms import wrapping_of
from evalkit.evidence.finding.lines import LABEL, RANGES, with_lines
from evalkit.evidence.finding.places import TYPES, Place, is_code, is_typed
from evalkit.evidence.finding.prose import path_ending
from evalkit.syntax.code.languages import KEYWORDS, MARKDOWN_SUFFIXES
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.markdown.markup import Code, unescaped
from evalkit.syntax.nodes import Span

_REACH = 200
"""How far from a file's name its sentence is read, so that time stays linear."""
_NAME_END = re.compile(
    rf"(?a)(?:\.(?:{TYPES})|\b[A-Z][a-z]++(?<=file))(?![A-Za-z0-9/-]|[._]\w)|\.[A-Za-z]++(?=:[0-9])"
)
_MAY_BE_A_NAME = re.compile(r"[./]|file")
_ENDS = r"(?![0-9A-Za-z%]|\.[0-9]|/[A-Za-z])"
_JOINED = re.compile(rf"(?::[L~]?|#L){RANGES}(?::[0-9]++)?{_ENDS}")
_MEMBER = re.compile(r"(?a)::(?P<name>[A-Za-z_]\w*+(?:(?:::|\.)[A-Za-z_]\w*+)*+)(?:\([^()]*+\))?")
_NEAR = r"(?:(?:at|on|around|near|see)\s)?~?"
_BESIDE = re.compile(
    rf"(?:\s?+(?P<open>[(（])|[,:]?\s(?:[-–—]\s)?){_NEAR}{LABEL}{RANGES}{_ENDS}(?(open)[)）])"
    r"(?!\s(?:in|of)\s\S+\.\w)"
)
_CHINESE = re.compile(rf"\s?+(?P<open>（)?的?第\s?+{RANGES}\s?+行(?(open)）)")
_LINES_BEFORE = re.compile(rf"\b{LABEL}{RANGES}\s(?:in|of)\s\Z")
_KIND = (
    "function|method|class|struct|dataclass|type|interface|enum|trait|constant|variable|field|"
    "property|dict|map|list|table|helper|hook|component|model|handler|validator|decorator|fixture|"
    "test|macro|flow|logic|definition|call|section|block|key|resource|target"
)
_IS_IN = re.compile(
    rf"\**(?P<kind>\s(?:{_KIND})s?)?(?:,?\s\(?(?:is\s)?(?:(?:defined|declared|implemented|lives)\s)?in\s"
    r"|(?P<loosely>\sfrom\s|\s\())\**"
)
_SYMBOL = re.compile(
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
    code: Code | None = None


def mentions_in(text: str, plain: str, codes: Sequence[Code], place: Place) -> list[Mention]:
    """`plain` is the passage's `text` with all but its plain words blanked."""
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
    passage: Piece, mentions: Sequence[Mention], codes: Sequence[Code], place: Place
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
            start, done = _balanced(text, found.span)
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
    """A stack trace's frame, or a compiler's message."""
    rest = text[stated.end() : stated.end() + 40]
    if _DIAGNOSTIC.match(rest) or (stated[0].count(":") == 2 and rest.startswith(":")):
        return True
    ends_line = not rest.partition("\n")[0].strip(") ")
    return ends_line and bool(_FRAME.search(text, max(0, start - _REACH), start))


def _with_symbol(found: Citation, text: str, code: Code, place: Place) -> Citation:
    between = _IS_IN.fullmatch(text, code.span[1], found.span[0])
    symbol = between and _SYMBOL.fullmatch(text, *code.inner)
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


def _is_ours(found: Citation, clause: str, place: Place) -> bool:
    """A manual names keys for its readers to set in files of their own."""
    name = posixpath.basename(found.path)
    if name.endswith(MARKDOWN_SUFFIXES) or _READERS_OWN.fullmatch(name):
        return False
    return place.has_file(name) and not _SETTING.search(clause.rpartition(". ")[2])


def _balanced(text: str, span: Span) -> Span:
    start, end = span
    is_open = text.count("(", start, end) > text.count(")", start, end)
    return (start, end + 1) if is_open and text.startswith(")", end) else span
