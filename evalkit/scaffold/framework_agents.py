"""Finds a framework's agent object in a project, by reading its code and running none of it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalkit.core.errors import Refused
from evalkit.scaffold.detection import own_files
from evalkit.syntax.code.references import parsed
from evalkit.syntax.text_files import read_text

_MAKERS = {
    "agents": ("Agent",),
    "pydantic_ai": ("Agent",),
    "langgraph": ("compile", "create_react_agent"),
    "langchain": ("create_agent",),
    "deepagents": ("create_deep_agent",),
}
_USUAL_NAMES = ("agent", "graph", "app")


class FoundAgent(NamedTuple):
    """An agent's `target`, and the folders to import it from. The lowest `rank` is likeliest."""

    rank: tuple[int, ...]
    target: str
    path: list[str]


def find_agents(root: Path) -> list[FoundAgent]:
    """Returns the agents that modules define at their top level, the likeliest entry first."""
    found: list[FoundAgent] = []
    for file in own_files(root):
        with suppress(Refused, OSError):
            if file.suffix == ".py" and (tree := parsed(read_text(file, file.name))):
                found += _agents_in(tree, file, root)
    return sorted(found)


def _agents_in(tree: ast.Module, file: Path, root: Path) -> Iterator[FoundAgent]:
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    modules = [node.module or "" for node in imports if not node.level]
    modules += [each.name for n in tree.body if isinstance(n, ast.Import) for each in n.names]
    packages = {module.partition(".")[0] for module in modules}
    # Many projects have an `agents` of their own.
    packages -= {own.stem for at in (root, root / "src", file.parent) for own in at.glob("agents*")}
    makers = {maker for package in packages for maker in _MAKERS.get(package, ())}
    made = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
        and (target.id == "root_agent" or _called(node.value) in makers)
    }
    if not made:
        return
    used = {n.id for value in made.values() for n in ast.walk(value) if isinstance(n, ast.Name)}
    folder = file.parent
    if folder != root and any(node.level for node in imports):
        folder = folder.parent
    while folder != root and (folder / "__init__.py").exists():
        folder = folder.parent
    parts = file.relative_to(folder).with_suffix("").parts
    module = ".".join(parts).removesuffix(".__init__")
    path = [] if folder == root else [folder.relative_to(root).as_posix()]
    for name, value in made.items() if all(map(str.isidentifier, parts)) else ():
        doubts = (name != "root_agent", name in used, len(file.parts), name not in _USUAL_NAMES)
        yield FoundAgent((*doubts, -value.lineno), f"{module}:{name}", path)


def _called(value: ast.expr) -> str:
    """Returns the name that an expression calls, such as Agent for `Agent[Context](...)`."""
    if not isinstance(value, ast.Call):
        return ""
    function = value.func.value if isinstance(value.func, ast.Subscript) else value.func
    if not isinstance(function, ast.Attribute):
        return getattr(function, "id", "")
    if function.attr == "with_config":
        return _called(function.value)
    return "" if getattr(function.value, "id", "") in ("re", "regex") else function.attr
