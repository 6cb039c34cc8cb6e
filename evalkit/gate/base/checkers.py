"""The files that do the checking: `python` assertions, hooks, and the scripts of checks."""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence

from evalkit.core.cases import Assertion
from evalkit.core.formats import digest
from evalkit.gate.base.sides import Side, Sides
from evalkit.suite.imports import module_file
from evalkit.syntax.code.references import references

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LONGEST_NAME = 200


class Checkers:
    """The agent's own code is no checker, even where one imports it: it is free to change."""

    def __init__(self, sides: Sides) -> None:
        self._old, self._new = sides.old, sides.new
        tables = self._old.config.adapters.values()
        modules = [str(table["target"]).partition(":")[0] for table in tables if "target" in table]
        self._agent = self._old.sources | {_module_file(self._old, name) for name in modules}

    def files_of(self, function: str) -> list[str]:
        """Returns the base's files behind a `module:function`."""
        file = _module_file(self._old, function.partition(":")[0])
        return list(self._reach([file])) if file else []

    def files_named(self, words: Iterable[str]) -> list[str]:
        """Returns the base's files behind the scripts or modules that these words name."""
        places = [word for word in words if not os.path.isabs(word) and len(word) < _LONGEST_NAME]
        named = {*map(os.path.normpath, places), *(_module_file(self._old, p) for p in places)}
        return list(self._reach(sorted(name for name in named - self._agent if name)))

    def is_renamed(self, old: str, new: str) -> bool:
        """Says whether a `module:function` has only taken a new name in the same module."""
        (module, _, before), (other, _, after) = old.partition(":"), new.partition(":")
        if module != other or not (file := _module_file(self._old, module)):
            return False
        was, now = (_defined(file, side.content(file)) for side in (self._old, self._new))
        return before in was - now and after in now - was

    def weakened(self, files: Iterable[str]) -> dict[str, str]:
        """Returns the files that may check less than they did, with a digest of each change."""
        pairs = {name: (self._old.content(name), self._new.content(name)) for name in files}
        return {
            name: digest([_meaning(name, old), _meaning(name, new)])
            for name, (old, new) in pairs.items()
            if not _keeps(name, old, new)
        }

    def has_moved(self, old: Assertion, today: Sequence[Assertion]) -> bool:
        """Says whether one of today's assertions names the same function in another file."""
        module, _, function = old.spec.partition(":")
        file = _module_file(self._old, module)
        for other_module, _, other in (each.spec.partition(":") for each in today):
            moved = _module_file(self._new, other_module)
            if file and moved and other == function:
                is_kept = _keeps(file, self._old.content(file), self._new.content(moved))
                if is_kept and not self.weakened(self.files_of(old.spec)[1:]):
                    return True
        return False

    def _reach(self, files: list[str]) -> Iterator[str]:
        """Yields the files, the project's modules that they import, and the files they name."""
        for name in files:
            yield name
            for found in self._mentioned(name) if name.endswith(".py") else ():
                if found and found not in files and found not in self._agent:
                    files.append(found)

    def _mentioned(self, name: str) -> Iterator[str | None]:
        folder, text = (
            os.path.dirname(name),
            (self._old.content(name) or b"").decode(errors="replace"),
        )
        found = references(name, text, is_main=True)
        for imported in sorted(found.imports - found.words):
            module = imported.lstrip(".")
            home = os.path.join(folder, *[".."] * (len(imported) - len(module) - 1))
            # The last part may be a module, or only a name in one.
            for each in filter(None, (module.rpartition(".")[0], module)):
                yield _module_file(self._old, each, home)
        for word in sorted(filter(_may_name_data, found.words)):
            places = (os.path.normpath(os.path.join(at, word)) for at in ("", folder))
            yield from (p for p in places if os.path.isfile(self._old.project.root / p))


def _may_name_data(value: object) -> bool:
    suffixes = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".txt", ".toml")
    return isinstance(value, str) and value.endswith(suffixes) and not os.path.isabs(value)


def _module_file(side: Side, module: str, beside: str = "") -> str | None:
    paths = [table.get("path", []) for table in side.config.adapters.values()]
    folders = [
        "",
        beside,
        *(f for path in paths for f in ([path] if isinstance(path, str) else path)),
    ]
    file = module_file(module, (side.project.root / folder for folder in folders))
    return os.path.relpath(file, side.project.root) if file else None


def _keeps(name: str, old: bytes | None, new: bytes | None) -> bool:
    """Says whether a file does all that it did. Python may be reformatted, or gain definitions."""
    if old == new:
        return True
    before, after = _normalised_tree(name, old), _normalised_tree(name, new)
    if not before or not after:
        return False
    waiting = [ast.dump(statement) for statement in before.body]
    taken = {node.id for node in ast.walk(before) if isinstance(node, ast.Name)}
    taken |= {name for statement in before.body for name in _bound(statement) or ()}
    for statement in after.body:
        if waiting and ast.dump(statement) == waiting[0]:
            waiting.pop(0)
        elif (names := _bound(statement)) is None or taken & names:
            return False
    return not waiting


def _bound(statement: ast.stmt) -> set[str] | None:
    """Returns the names that a statement defines, or None if it may do more than that."""
    if isinstance(statement, _DEFINITIONS):
        # pytest calls these by itself.
        is_hook = statement.name.startswith(("pytest_", "setup", "teardown"))
        is_hook |= any("autouse" in ast.dump(each) for each in statement.decorator_list)
        return None if is_hook else {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = {(each.asname or each.name).partition(".")[0] for each in statement.names}
        return None if "*" in names else names
    if isinstance(statement, ast.Assign) and not any(
        isinstance(node, ast.Call) for node in ast.walk(statement)
    ):
        names = {each.id for each in statement.targets if isinstance(each, ast.Name)}
        return names if len(names) == len(statement.targets) else None
    return None


def _defined(name: str, content: bytes | None) -> set[str]:
    tree = _normalised_tree(name, content)
    return {each for statement in (tree.body if tree else ()) for each in _bound(statement) or ()}


def _meaning(name: str, content: bytes | None) -> str | None:
    tree = _normalised_tree(name, content)
    return ast.unparse(tree) if tree else (content and content.decode(errors="replace")) or None


def _normalised_tree(name: str, content: bytes | None) -> ast.Module | None:
    """Parses Python without its docstrings, and with one name to each import."""
    if content is None or not name.endswith(".py"):
        return None
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    tree.body = [single for statement in tree.body for single in _singly(statement)]
    return tree


def _singly(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [n], statement.level) for n in statement.names]
    return [statement]
