"""What a piece of code imports, and the files that it names. Nothing is run."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from evalkit.syntax.code.lexing import PYTHON_SUFFIXES, Regions

UNKNOWN = "\0"
"""Stands in a path for a part that is computed."""

_LONGEST_NAME = 200
_JOINS = {"join", "joinpath", "Path", "PurePath"}
_KEEP_THE_PATH = {"resolve", "absolute", "abspath", "realpath", "normpath", "str", "expanduser"}
_LISTINGS = {"iterdir": "*", "listdir": "*", "scandir": "*", "walk": "**/*"}
_WRITERS = {"write_text", "write_bytes", "touch", "FileHandler", "RotatingFileHandler"}
_DOTTED = re.compile(r"(\w+(?:\.\w+)+)(?::[\w.]+)?")
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*((?:from +[\w.]+ +)?import +(?:\([^()]*\)|.+))")
_QUOTED = re.compile(r"""(["'`])([^"'`\n]{1,200})\1""")
_BEFORE_IMPORT = re.compile(r"\b(?:from|import|require|require_relative)[\s(]*\Z")
_BEFORE_LISTING = re.compile(r"\b(?:readdir|opendir)\w*\([^;\n]*\Z")
_WRITE = re.compile(r"\b(?:(?:write|append)File\w*|createWriteStream)\(((?:[^,()]|\([^()]*\))*)")
_VARIABLE = re.compile(r"(\w+) *=[^=;\n]*\Z")


@dataclass
class References:
    """What a file imports and names.

    `paths` may hold wildcards and UNKNOWN. `words` are all its short strings.
    """

    imports: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)


def references(name: str, text: str, is_main: bool) -> References:
    """Finds what a file imports and names. `is_main` says that it is started as a program."""
    if not name.endswith(PYTHON_SUFFIXES):
        return _by_pattern(name, text)
    if tree := parsed(text):
        with suppress(RecursionError):
            return _Python(tree, is_main).found
    # The agent's Python may be newer than this one.
    found = _by_pattern(name, text)
    for line in _IMPORT_LINE.findall(text):
        if tree := parsed(line):
            found.imports |= _Python(tree, is_main).found.imports
    return found


def parsed(code: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)
    return None


def what_runs(name: str, text: str, is_main: bool) -> str:
    """Blanks comments, docstrings and blocks that never run, and keeps every line where it was."""
    regions = Regions(name, text)
    code = re.sub(r"\w+", lambda m: "" if regions.at(m.start()) == "comment" else m[0], text)
    lines = code.split("\n")
    tree = parsed(text) if name.endswith(PYTHON_SUFFIXES) else None
    for node in ast.walk(tree) if tree else ():
        for idle in _idle(node, is_main):
            for at in range(idle.lineno, (idle.end_lineno or 0) + 1):
                lines[at - 1 : at] = [""]
    return "\n".join(lines)


def _idle(node: ast.AST, is_main: bool) -> list[ast.stmt]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return [node]
    if isinstance(node, ast.If) and isinstance(node.test, ast.Name | ast.Attribute | ast.Compare):
        test = ast.unparse(node.test)
        if test.endswith("TYPE_CHECKING") or (test == "__name__ == '__main__'" and not is_main):
            return node.body
    return []


def running_nodes(tree: ast.AST, is_main: bool = False) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if node not in (idle := _idle(node, is_main)):
            yield node
            waiting += [child for child in ast.iter_child_nodes(node) if child not in idle]


class _Python:
    def __init__(self, tree: ast.Module, is_main: bool) -> None:
        self.found = References()
        nodes = list(running_nodes(tree, is_main))
        self._values = {
            ast.unparse(target): node.value
            for node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        }
        for node in nodes:
            if isinstance(node, ast.Import):
                self.found.imports |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parent = "." * node.level + (f"{node.module}." if node.module else "")
                self.found.imports |= {parent + alias.name.strip("*") for alias in node.names}
            elif isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call):
                self._note(node)

    def _note(self, node: ast.expr) -> None:
        path = self._path(node)
        if len(path) <= _LONGEST_NAME and "\n" not in path:
            # A wildcard outside a call that expands it is more likely a pattern for text.
            if "*" not in path or isinstance(node, ast.Call):
                self.found.paths.add(path)
            if isinstance(node, ast.Constant):
                self.found.words.add(path)
            if dotted := _DOTTED.fullmatch(path):
                self.found.imports.add(dotted[1])
        if not isinstance(node, ast.Call):
            return
        called, subjects = _called(node)
        given = [*subjects, *node.args, *(keyword.value for keyword in node.keywords)]
        if called in ("import_module", "__import__") and node.args:
            self.found.imports.add(self._path(node.args[0]).replace(UNKNOWN, "*"))
        elif called in ("iter_modules", "walk_packages") and node.args:
            self.found.imports.add(ast.unparse(node.args[0]).removesuffix("__path__") + "*")
            self.found.imports |= {".*"} if ast.unparse(node.args[0]) == "__path__" else set()
        elif called in (*_WRITERS, "open", "basicConfig"):
            texts = [self._path(each) for each in given]
            if called != "open" or any(re.fullmatch(r"[wax][bt+]*", text) for text in texts):
                self.found.written |= set(texts[:1] if called.startswith("write") else texts)

    def _path(self, node: ast.expr, depth: int = 0) -> str:
        """Returns the text that an expression gives, as far as reading it can tell."""

        def of(part: ast.expr) -> str:
            return self._path(part, depth + 1) if depth < 8 else UNKNOWN

        match node:
            case ast.Constant(value=str(text)):
                return text[: _LONGEST_NAME + 1]
            case ast.Name() | ast.Attribute() if value := self._values.get(ast.unparse(node)):
                return of(value)
            case ast.JoinedStr(values=parts) if len(parts) < 8:
                return "".join(map(of, parts))
            case ast.FormattedValue(value=value):
                return of(value)
            case ast.BinOp(left=left, op=ast.Div() | ast.Add() as op, right=right):
                return of(left) + ("/" if isinstance(op, ast.Div) else "") + of(right)
            case ast.Call(args=args):
                called, subjects = _called(node)
                if called in (*_JOINS, *_KEEP_THE_PATH, "glob", "iglob"):
                    return "/".join(map(of, [*subjects, *args[:6]]))
                if called == "rglob" and subjects and args:
                    return f"{of(subjects[0])}/**/{of(args[0])}"
                if called in _LISTINGS and (folder := args or subjects):
                    return f"{of(folder[0])}/{_LISTINGS[called]}"
                if called == "format" and subjects:
                    return re.sub(r"\{\w*\}", UNKNOWN, of(subjects[0]))
        return UNKNOWN


def _called(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """Returns the name of the function that is called, and the object whose method it is."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr, [call.func.value]
    return getattr(call.func, "id", ""), []


def _by_pattern(name: str, text: str) -> References:
    found, regions = References(), Regions(name, text)
    targets = {match[1].strip() for match in _WRITE.finditer(text)}
    for quoted in _QUOTED.finditer(text):
        if regions.at(quoted.start()) == "comment":
            continue
        before = text[max(0, quoted.start() - _LONGEST_NAME) : quoted.start()]
        path = re.sub(r"\$\{[^}]*\}", UNKNOWN, quoted[2])
        found.words.add(path)
        variable = _VARIABLE.search(before)
        if _BEFORE_IMPORT.search(before):
            found.imports.add(path.replace(UNKNOWN, "*"))
        elif (variable and variable[1] in targets) or any(quoted[0] in each for each in targets):
            found.written.add(path)
        elif _BEFORE_LISTING.search(before) or (
            variable and re.search(rf"\b(?:readdir|opendir)\w*\({variable[1]}\b", text)
        ):
            found.paths.add(f"{path}/*")
        elif "*" not in path or "glob" in before[-40:].lower():
            found.paths.add(path)
    return found
