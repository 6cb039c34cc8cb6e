"""Finds where a source or data file defines a name, without a parser for each language.

In doubt a name counts as defined. What is ruled out is text, imports and plain uses.
"""

import ast
import posixpath
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from evalkit.syntax.code.lexing import PYTHON_SUFFIXES, SCRIPT_SUFFIXES, Regions
from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import Lines
from evalkit.syntax.words import is_unspaced, occurrences, words_of

_REACH = 200
_YAML = (".yaml", ".yml")
_SETTINGS = (".toml", ".ini", ".cfg", ".conf", ".properties")
_MARKUP = (".jsx", ".tsx", ".html", ".vue", ".svelte", ".xml")

# Each of these is matched against the text of the line before the name.
_COMMENTED = re.compile(r"\s*(?:#(?!\s*define\b|\w+\s*=\s.*;)|//)")
_IMPORTING = re.compile(r"\s*(?:import|from|use|using)\s[^;]*$|\s*export\s+(?:type\s*)?\{")
_DECLARING = re.compile(
    r"(?:\b(?:const|let|mut|var|val|def|class|function\*?|func(?: \([^()]*\))?|fn|fun|type|struct"
    r"|enum|interface|trait|ENV|ARG)|#\s*define)\s+(?:[\w$]+\s*,\s*)*$|\bdefine\(\s*[\"']$"
)
_TYPED = re.compile(
    r"\s*(?:\w+\s+)*(?:int|long|short|float|double|bool|boolean|char|[Ss]tring)\s+$"
)
_ITEM_START = re.compile(r"(?:^|[{,;])\s*(?:-\s+)*(?:(?:readonly|static|public|private)\s+)*$")
_NO_TARGET = re.compile(
    r"(?:\b(?:lambda\b[^:]*|(?i:where|and|or|if|when|on)\s+)|--|->\s+|[|?]\s*"
    r"|^(?!\s*(?:if|elif|else|for|while|try|except|finally|with|case|default)\b)[^=;{]*:\s*)"
    r"(?:[\w$]+\.)*$"
)
# These are matched against the rest of the line.
_ASSIGNED = re.compile(r"\s*(?:[-+*/|&?:]|\?\?|\|\||//)?=(?![=>~])")
_UNPACKED = re.compile(r"(?:\s*,\s*\*?[\w$.]*)*\s*[)\]]?\s*:?=(?![=>~])")
_REQUIRED = re.compile(r"[^=;]*=\s*(?:\(?await\s+)?(?:require|import)\s*\(")
_COLON = re.compile(r"\s*\??:(?![:=])")
# And these against the text before the innermost open bracket, with that bracket.
_DECLARATION_BLOCK = re.compile(r"(?:\b(?:const|var|type)\s*\(|\b(?:enum\b[^{;]*|struct\s*)\{)$")
_PATTERN_BLOCK = re.compile(r"\b(?:import|export|const|let|var)(?:\s+type|\s+\w+,)?\s*\{$")

_LINE_REACH = 400
_SHELL = (".sh", ".bash", ".zsh", ".ksh")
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


@dataclass
class Outline:
    """A name in a file, with the names nested in it.

    `bases` are the classes that it inherits from.
    """

    line: int = 0
    children: dict[str, list["Outline"]] = field(default_factory=dict)
    bases: list[str] = field(default_factory=list)

    def add(self, name: str, child: "Outline") -> None:
        self.children.setdefault(name, []).append(child)

    def below(self, steps: Sequence[str]) -> Iterator["Outline"]:
        """Yields what a path of names leads to. A key may itself contain dots."""
        if not steps:
            yield self
        for size in range(1, len(steps) + 1):
            for child in self.children.get(".".join(steps[:size]), ()):
                yield from child.below(steps[size:])


def python_outline(text: str) -> Outline:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    outline = Outline()
    _add_definitions(module, outline, None)
    for scopes in outline.children.values():
        for scope in scopes:
            for base in [each for each in scope.bases if each in outline.children]:
                parent = outline.children[base][0]
                scope.children = parent.children | scope.children
    return outline


def _add_definitions(node: ast.AST, scope: Outline, owner: Outline | None) -> None:
    """Adds the names that a node defines to `scope`.

    `owner` is the class that `self.name = ...` adds to.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
            inner = Outline(child.lineno)
            scope.add(child.name, inner)
            if isinstance(child, ast.ClassDef):
                inner.bases = [ast.unparse(base) for base in child.bases]
            _add_definitions(child, inner, inner if isinstance(child, ast.ClassDef) else owner)
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            scope.add(child.id, Outline(child.lineno))
        elif isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Store):
            if owner and ast.unparse(child.value) in ("self", "cls"):
                owner.add(child.attr, Outline(child.lineno))
        elif isinstance(child, (ast.Tuple, ast.List)) or not isinstance(child, ast.expr):
            _add_definitions(child, scope, owner)


def defined_in_code(name: str, text: str, facts: list[str]) -> Iterator[tuple[int, str]]:
    found = list(occurrences(text, facts))
    code = Definitions(name, text, found[-1][1] if found else 0, Regions(name, text))
    lines = Lines(text if found else "")
    for fact, start, end in found:
        # A Chinese name stands for the whole word that holds it.
        while is_unspaced(fact[0]) and re.match(r"\w", text[start - 1 : start]):
            start -= 1
        while is_unspaced(fact[-1]) and re.match(r"[\w（）]", text[end : end + 1]):
            end += 1
        if code.defines(start, end):
            yield lines.at(start), fact


class Definitions:
    """Tells whether a name before the offset `last` is assigned, declared or used as a key."""

    def __init__(self, name: str, text: str, last: int, regions: Regions) -> None:
        self._text, self._regions = text, regions
        self._suffix = PurePosixPath(name).suffix.lower()
        self._brackets, self._innermost = [-1], [-1]
        opened = [-1]
        for bracket in re.finditer(r"[()\[\]{}]", text[:last]):
            if self._regions.at(bracket.start()) in ("code", "name"):
                if bracket[0] in "([{":
                    opened.append(bracket.start())
                elif opened[1:]:
                    opened.pop()
                self._brackets.append(bracket.start())
                self._innermost.append(opened[-1])

    def defines(self, start: int, end: int) -> bool:
        before = self._line_before(start)
        after = self._text[end : end + _REACH].partition("\n")[0]
        region = self._regions.at(start)
        if region == "comment" or _COMMENTED.match(before):
            return False
        opened = self._innermost[bisect_left(self._brackets, start) - 1]
        block = self._line_before(opened) + self._text[opened] if opened >= 0 else ""
        is_quoted = before[-1:] == after[:1] and after[:1] in ('"', "'")
        if self._suffix in (*_YAML, *_SETTINGS):
            before, after = (before[:-1], after[1:]) if is_quoted else (before, after)
            return self._is_setting(before, after, block)
        if is_quoted:
            return self._is_quoted_key(before, after[1:], block)
        if region == "string" or _IMPORTING.match(before) or _REQUIRED.match(after):
            return False
        if self._suffix in PYTHON_SUFFIXES:
            return self._is_python_definition(before, after, block)
        return self._is_definition(before, after, block)

    def _line_before(self, offset: int) -> str:
        return self._text[max(0, offset - _REACH) : offset].rpartition("\n")[2]

    def _is_setting(self, before: str, after: str, block: str) -> bool:
        start = r"(?:^|[{,])" if block else "^"
        if self._suffix in _YAML:
            is_first = re.search(rf"{start}\s*(?:-\s+)*$", before)
            return bool(is_first and re.match(r"\s*:(?:\s|$)|=(?!=)", after))
        if re.fullmatch(r"\s*\[\[?(?:[\w-]+\.)*", before):
            return bool(re.match(r"(?:\.[\w-]+)*\]\]?\s*(?:#|$)", after))
        is_first = re.search(rf"{start}\s*(?:[\w-]+\.)*$", before)
        return bool(is_first and re.match(r"(?:\.[\w-]+)*\s*[=:]", after))

    def _is_quoted_key(self, before: str, after: str, block: str) -> bool:
        if before[:-1].endswith("[") and after.startswith("]"):
            return bool(_ASSIGNED.match(after[1:]))
        if _ITEM_START.search(before[:-1]) and block:
            is_php_key = after.lstrip().startswith("=>") and self._suffix in (".php", ".rb")
            return is_php_key or (block.endswith("{") and bool(_COLON.match(after)))
        return bool(_DECLARING.search(before))

    def _is_python_definition(self, before: str, after: str, block: str) -> bool:
        if re.search(r"\b(?:def|class)\s+$", before) or after.lstrip().startswith(":="):
            return True
        if block.strip() not in ("", "(", "[") or _NO_TARGET.search(before):
            return False
        if block:
            return bool(re.match(r"[\w\s,*]*[)\]]\s*=(?!=)", after))
        is_annotated = re.fullmatch(r"\s*(?:\w+\.)*", before) and re.match(r"\s*:\s*[^\s#]", after)
        return bool(is_annotated or _ASSIGNED.match(after) or _UNPACKED.match(after))

    def _is_definition(self, before: str, after: str, block: str) -> bool:
        if _PATTERN_BLOCK.search(block) or before.endswith("${"):
            return False
        if _DECLARING.search(before):
            # In C, `const T x` and `struct T x` declare x, and only use T.
            return self._suffix not in (".c", ".h", ".cc", ".cpp", ".hpp", ".cs") or not (
                "define" not in before and re.match(r"[\s*&]+\w", after)
            )
        if _DECLARATION_BLOCK.search(block):
            return bool(_ITEM_START.search(before))
        if block.endswith(("(", "[")):
            return False
        if _ITEM_START.search(before):
            is_method = re.match(r"\([^()]*\)\s*(?::[^={;]+)?\{", after)
            if is_method or (_COLON.match(after) and not re.search(r"\bcase\b", before)):
                return True
        if self._suffix in _MARKUP and re.match(r"""=["'{]""", after):
            return False
        if _TYPED.fullmatch(before) and after.lstrip().startswith((";", "(")):
            return True
        is_target = _ASSIGNED.match(after) or (
            re.fullmatch(r"[\w\s,.$]*", before)
            and re.match(r"(?:\s*,\s*[\w.$]+)+\s*:?=[^=]", after)
        )
        return bool(is_target) and not _NO_TARGET.search(before)


class Symbols:
    """Tells whether a name is defined as a symbol, such as a method, a type or a test."""

    def __init__(self, name: str, text: str, regions: Regions) -> None:
        self._name, self._text, self._regions = name, text, regions
        self._suffix = posixpath.splitext(name)[1].lower()
        self._code = Definitions(name, text, len(text), regions)

    def defines(self, span: Span) -> bool:
        start, end = span
        region = self._regions.at(start)
        if region == "comment":
            return False
        if self._suffix not in _KNOWN:
            # Rules for one language would deny another's definitions, such as SQL's "quoted" names.
            return region != "string" or bool(re.search(r'(?i)\bcreate\s.*"$', self._before(start)))
        before, after = self._before(start), self._text[end : end + _LINE_REACH * 5]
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
        """Says whether each owner is named by the file's path, this line or a block around it."""
        around = [self._line(offset), *self._headers(offset)]
        around += re.findall(r"(?m)^(?:package|namespace)\s.*", self._text)
        names = set(words_of(" ".join([self._name, *around])))
        return all(names.issuperset(words_of(o)) or self._inherits(o, around) for o in owners)

    def _inherits(self, owner: str, around: list[str]) -> bool:
        """Says whether the owner inherits from, or is made from, a type named around the line."""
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
        return self._text[max(0, offset - _LINE_REACH) : offset].rpartition("\n")[2]

    def _line(self, offset: int) -> str:
        return self._before(offset) + self._text[offset : offset + _LINE_REACH].partition("\n")[0]

    def _headers(self, offset: int) -> Iterator[str]:
        """Yields the lines that open the blocks around an offset, innermost first."""
        depth, end = _indent(self._before(offset)), self._text.rfind("\n", 0, offset)
        while depth and end > 0:
            start = self._text.rfind("\n", 0, end)
            line, end = self._text[start + 1 : end][:_LINE_REACH], start
            if _indent(line) >= depth or _NO_HEADER.match(line):
                continue
            if self._regions.at(start + 1 + _indent(line)) != "string" or line.endswith("{"):
                depth = _indent(line)
                yield line


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
