"""Looks through an existing agent's code for the SDK that it uses, and for its `sources`."""

import ast
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.core.errors import Refused
from evalkit.suite.files import expand, walk
from evalkit.suite.imports import CODE_SUFFIXES, PROMPT_SUFFIXES, AgentFiles
from evalkit.syntax.code.references import parsed, references, running_nodes
from evalkit.syntax.text_files import read_text

_MODULES = {
    "agents": "openai-agents",
    "anthropic": "anthropic",
    "deepagents": "deepagents",
    "google.adk": "google-adk",
    "google.genai": "google-genai",
    "langchain": "langchain",
    "langchain_anthropic": "langchain-anthropic",
    "langchain_openai": "langchain-openai",
    "langgraph": "langgraph",
    "openai": "openai",
    "pydantic_ai": "pydantic-ai",
}
_PYTHON_PACKAGES = {*_MODULES.values(), "pydantic-ai-slim"}
_NODE_PACKAGES = {
    "@ai-sdk/anthropic",
    "@ai-sdk/openai",
    "@anthropic-ai/sdk",
    "@google/genai",
    "@langchain/anthropic",
    "@langchain/openai",
    "@openai/agents",
    "ai",
    "openai",
}
_NODE_SUFFIXES = {".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"}
_MOST_FILES = 2000
_MOST_BYTES = 2**18  # a larger file is a bundle or data

_NODE_IMPORT = re.compile(r"""\b(?:from|import|require)[ (]*['"]((?:@[\w-]+/)?[\w-]+)['"/]""")

_GLUE_NAME = re.compile(r"(?:^|[_/])(?:glue|adapter|evals?|evalkit|harness|wrapper|shim)[_./]")
_PROMPT_KEY = re.compile(r"""(?i)(?:prompt|instruction|template|system|backstory)\w*["']? *[:=]""")
_WORDS_OF_A_SENTENCE = 4


class Sdk(NamedTuple):
    name: str
    file: str


def find_sdk(root: Path, sources: Iterable[str] = (), *, only_python: bool = False) -> Sdk | None:
    """Finds an SDK that the tap can see: in `sources` first, then in all else but tests."""
    named = (file for source in sources for file in expand(root, source))
    for file in chain(islice(named, _MOST_FILES), own_files(root)):
        # What cannot be read is for the agent's own tools to report.
        with suppress(Refused, OSError, ValueError, TypeError, AttributeError, RecursionError):
            if file.stat().st_size > _MOST_BYTES:
                continue
            own = (root, root / "src", file.parent)
            found = _in_python(file, own) or (set() if only_python else _in_node(file))
            if found:
                return Sdk(min(found), file.relative_to(root).as_posix())
    return None


def own_files(root: Path) -> list[Path]:
    """Returns the project's files, without its tests and hidden files."""
    files = islice(walk(root, is_wary=True), _MOST_FILES)
    return [file for file in files if not _is_aside(file, root)]


def _is_aside(file: Path, root: Path) -> bool:
    parts = file.relative_to(root).parts
    return any(part in ("test", "tests") or part.startswith((".", "test_")) for part in parts)


def _in_python(file: Path, import_folders: Iterable[Path]) -> set[str]:
    if file.suffix != ".py":
        names = (re.match(r"\s*([\w.-]*)", line) for line in _requirements(file))
        return {re.sub(r"[_.]", "-", name[1].lower()) for name in names if name} & _PYTHON_PACKAGES
    imported = [f"{name}." for name in references(file.name, _text(file), is_main=True).imports]
    return {
        package
        for module, package in _MODULES.items()
        if any(name.startswith(f"{module}.") for name in imported)
        # Many projects have an `agents` of their own.
        and not any(
            (at / f"{module}{end}").exists() for at in import_folders for end in ("", ".py")
        )
    }


def _requirements(file: Path) -> list[str]:
    if file.match("requirements*.txt") or file.match("requirements*.in"):
        return _text(file).splitlines()
    if file.name == "Pipfile":
        return [*tomllib.loads(_text(file)).get("packages", ())]
    if file.name == "pyproject.toml":
        data = tomllib.loads(_text(file))
        tables = (data.get("project", {}), data.get("tool", {}).get("poetry", {}))
        return [name for table in tables for name in table.get("dependencies", ())]
    return []


def _in_node(file: Path) -> set[str]:
    if file.name == "package.json":
        return set(json.loads(_text(file)).get("dependencies", ())) & _NODE_PACKAGES
    if file.suffix in _NODE_SUFFIXES:
        return set(_NODE_IMPORT.findall(_text(file))) & _NODE_PACKAGES
    return set()


def _text(file: Path) -> str:
    return read_text(file, file.name)


def sources_of(root: Path, adapter: Mapping[str, Any]) -> list[str]:
    agent = AgentFiles(root, adapter)
    loaded = agent.loaded(agent.entries)
    files = {file for file, text in loaded.items() if _is_code_or_prompt(file, root, text)}
    if agent.entries and (entry := agent.entries[-1]) in files:
        others = [f for f in files - {*agent.entries} if f.suffix == ".py" and loaded[f].strip()]
        if others and _is_glue(entry, root, others):
            files -= {f for f in agent.entries if f == entry or not loaded.get(f, "").strip()}
    return sorted({_widest(file, root, files).relative_to(root).as_posix() for file in files})


def _is_code_or_prompt(file: Path, root: Path, text: str) -> bool:
    if file.suffix in (*CODE_SUFFIXES, *PROMPT_SUFFIXES):
        return True
    return "prompt" in file.relative_to(root).as_posix().lower() or bool(_PROMPT_KEY.search(text))


def _is_glue(file: Path, root: Path, others: list[Path]) -> bool:
    """Says whether the entry file only leads to the agent: by its name, or as it has no logic."""
    if _GLUE_NAME.search(file.relative_to(root).as_posix()):
        return True
    if file.parent != root and any(other.is_relative_to(file.parent) for other in others):
        return False
    tree = parsed(file.read_text(encoding="utf-8-sig"))
    return tree is not None and not any(
        isinstance(node, ast.Compare | ast.If | ast.Match)
        or (isinstance(node, ast.Constant) and len(str(node.value).split()) >= _WORDS_OF_A_SENTENCE)
        for node in running_nodes(tree)
    )


def _widest(file: Path, root: Path, files: set[Path]) -> Path:
    """Returns the widest folder that holds only the agent's files, so that new ones count too."""
    widest = file
    for folder in file.parents:
        if folder in (root, root / "src") or not all(map(files.__contains__, walk(folder))):
            break
        widest = folder
    return widest
