"""Tells where code and data files define a name: an assignment, a declaration or a key."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import PurePosixPath

from evalkit.syntax.code.languages import PYTHON_SUFFIXES
from evalkit.syntax.code.lexing import Regions
from evalkit.syntax.folding import is_unspaced
from evalkit.syntax.offsets import Lines
from evalkit.syntax.words import occurrences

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


def defined_in_code(name: str, text: str, facts: list[str]) -> Iterator[tuple[int, str]]:
    found = list(occurrences(text, facts))
    code = Code(name, text, found[-1][1] if found else 0, Regions(name, text))
    lines = Lines(text if found else "")
    for fact, start, end in found:
        # A Chinese name stands for the whole word that holds it.
        while is_unspaced(fact[0]) and re.match(r"\w", text[start - 1 : start]):
            start -= 1
        while is_unspaced(fact[-1]) and re.match(r"[\w（）]", text[end : end + 1]):
            end += 1
        if code.defines(start, end):
            yield lines.at(start), fact


class Code:
    """Can be asked about the text before `last`."""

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
