"""Where a file defines a symbol, such as `Server.refund`, without parsing its language.

In doubt a name counts as defined: what is ruled out is text, imports and plain uses.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from evalkit.syntax.code.definitions import Code
from evalkit.syntax.code.languages import PYTHON_SUFFIXES, SCRIPT_SUFFIXES
from evalkit.syntax.code.lexing import Regions
from evalkit.syntax.nodes import Span
from evalkit.syntax.words import words_of

_REACH = 400
_SHELL = (".sh", ".bash", ".zsh", ".ksh")
_YAML = (".yaml", ".yml")
_DATA = (*_YAML, ".json", ".jsonc", ".toml", ".ini", ".cfg", ".properties")
_TYPE_FIRST = (".java", ".cs", ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".dart", ".groovy")
_NAME_FIRST = (".go", ".rs", ".kt", ".kts", ".swift", ".scala", ".rb", ".php", ".lua", ".tf")
_KNOWN = (*PYTHON_SUFFIXES, *SCRIPT_SUFFIXES, *_SHELL, *_DATA, *_TYPE_FIRST, *_NAME_FIRST)

# These are matched against the text of the line before the name.
_INTRODUCED = re.compile(
    r"(?:\b(?:class|module|namespace|package|object|protocol|extension|record|actor|typealias"
    r"|mod|union|impl|alias|given|case class|macro_rules!|attr_\w+|function\s*[*&]?)\s+:?"
    r"|\b(?:def|fun|function|func)\s+(?:<[^()]*>\s*)?(?:[\w<>?, ]+[.:])?"
    r"|\bimpl\b[^{]*[\s>]|\bfunc\s*\([^()]*\)\s*|\bfunc\s*\(\s*(?:\w+\s+)?\*?)$"
)
_TYPE = re.compile(
    r"(?:^|[{;])\s*(?:@\w+(?:\([^()]*\))?\s+|\[[^][]*\]\s*)*"
    r"(?!\s|(?:return|new|throw|else|await|yield|case|goto|delete|import|using|assert)\b)"
    r"[\w<][\w\s<>\[\],.?*&:]*(?<![,:\s])(?:\s+[*&]*|[*&])(?:\w+(?:<[^<>]*>)?::)*~?$"
    r"|^\}\s*$|\btypedef\b"
)
_MEMBER = re.compile(
    r"(?:^|[{;,])\s*(?:@\w+(?:\([^()]*\))?\s+)*(?:(?:public|private|protected|internal|static|async"
    r"|abstract|override|readonly|declare|get|set|pub(?:\([\w ]+\))?)\s+)*[*#]?\s*(?:\w+::)*~?$"
)
_RE_EXPORT = re.compile(r"\s*(?:export\s+(?:type\s*)?[{*]|pub(?:\([\w ]+\))?\s+use\b)")
_TITLE = re.compile(r"""\b(?:it|test|describe|context|Run|task)(?:\.\w+)*[(\s]\s*["'`]$""")
_LABEL = re.compile(r'\s*(?:resource|data|module|variable|output|provider)\s+(?:"[\w-]+"\s+)?"$')
_NAMING_KEY = re.compile(
    r"""(?:^|[\s{,"'])(?:name|id|key|alert|record)["']?\s*[:=]\s*["']?$|\s&$"""
)
_SHELL_VARIABLE = re.compile(r"\b(?:local|export|declare|readonly|typeset|read|for)\s[^$;]*$")
# These against what follows it. A signature has parameters, and then a body or a type.
_AFTER_TYPED = re.compile(r"\s*(?:[(;=,{\[]|<[\w, ]+>\()")
_SIGNATURE = re.compile(
    r"\??\s*(?:<[^()]*>)?\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*+\)\s*(?:\{|:|throws\b|const\b)"
)
_LISTS_MEMBERS = re.compile(r"\b(?:enum|struct|interface|union)\b[^=;]*$|\b(?:const|var|type) \($")
_NO_HEADER = re.compile(r"\s*(?:$|[{})\]>#/*]|where\b|(?:public|private|protected):)")


class Symbols:
    def __init__(self, name: str, text: str, regions: Regions) -> None:
        self._name, self._text, self._regions = name, text, regions
        self._suffix = posixpath.splitext(name)[1].lower()
        self._code = Code(name, text, len(text), regions)

    def defines(self, span: Span) -> bool:
        start, end = span
        region = self._regions.at(start)
        if region == "comment":
            return False
        if self._suffix not in _KNOWN:
            # Rules for one language would deny another's definitions, such as SQL's "quoted" names.
            return region != "string" or bool(re.search(r'(?i)\bcreate\s.*"$', self._before(start)))
        before, after = self._before(start), self._text[end : end + _REACH * 5]
        if self._suffix in _DATA:
            is_whole = re.match(r"""(?m)["']?\s*(?:$|[,}#])""", after) or before.endswith("&")
            return self._code.defines(start, end) or bool(is_whole and _NAMING_KEY.search(before))
        if before.endswith(tuple("\"'`")) and after.startswith(before[-1]):
            is_named = _TITLE.search(before) or (self._suffix == ".tf" and _LABEL.match(before))
            return bool(is_named) or self._code.defines(start, end)
        if region == "string":
            return False
        return self._code.defines(start, end) or self._declares(start, before, after)

    def is_within(self, offset: int, owners: Sequence[str]) -> bool:
        """Whether each owner is named by the file's path, by this line or by a block around it."""
        around = [self._line(offset), *self._headers(offset)]
        around += re.findall(r"(?m)^(?:package|namespace)\s.*", self._text)
        names = set(words_of(" ".join([self._name, *around])))
        return all(names.issuperset(words_of(o)) or self._inherits(o, around) for o in owners)

    def _inherits(self, owner: str, around: list[str]) -> bool:
        """From a type of this file, or as an object that is made from one."""
        types = re.findall(r"\b(?:class|interface|trait|module)\s+(\w+)", " ".join(around))
        lines = re.findall(rf"(?m)^.*\b{re.escape(owner)}\b.*", self._text) if types else []
        return any(not set(types).isdisjoint(words_of(line)) for line in lines)

    def _declares(self, start: int, before: str, after: str) -> bool:
        if self._suffix in PYTHON_SUFFIXES:
            lines = (self._line(start), next(self._headers(start), ""))
            is_import = any(re.match(r"\s*(?:from\s+\S+\s+)?import\b", line) for line in lines)
            return is_import and posixpath.basename(self._name).startswith("__init__.")
        if self._suffix in _SHELL:
            return bool(re.match(r"\s*\(\s*\)|\+?=", after) or _SHELL_VARIABLE.search(before))
        header = next(self._headers(start), "")
        if _INTRODUCED.search(before) or _RE_EXPORT.match(before) or _RE_EXPORT.match(header):
            return True
        if self._suffix in _TYPE_FIRST and _AFTER_TYPED.match(after) and _TYPE.search(before):
            return True
        if self._suffix in SCRIPT_SUFFIXES and re.match(r"\s*export\s+const\s*[{\[][^=]*$", before):
            return True
        if self._suffix == ".swift" and re.match(r"\s*case\s[\w\s,]*$", before):
            return True
        if not _MEMBER.search(before):
            return False
        block = before.rpartition("{")[0] or header
        is_field = self._suffix in (*SCRIPT_SUFFIXES, ".rs") and re.match(r"[?!]?:(?!:)", after)
        return bool(is_field or _SIGNATURE.match(after) or _LISTS_MEMBERS.search(block))

    def _before(self, offset: int) -> str:
        return self._text[max(0, offset - _REACH) : offset].rpartition("\n")[2]

    def _line(self, offset: int) -> str:
        return self._before(offset) + self._text[offset : offset + _REACH].partition("\n")[0]

    def _headers(self, offset: int) -> Iterator[str]:
        """The lines that open the blocks around an offset, innermost first, going by indents."""
        depth, end = _indent(self._before(offset)), self._text.rfind("\n", 0, offset)
        while depth and end > 0:
            start = self._text.rfind("\n", 0, end)
            line, end = self._text[start + 1 : end][:_REACH], start
            if _indent(line) >= depth or _NO_HEADER.match(line):
                continue
            if self._regions.at(start + 1 + _indent(line)) != "string" or line.endswith("{"):
                depth = _indent(line)
                yield line


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
