"""Chooses `sources`: the agent's own code and prompts, without the glue that leads to them."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalkit.suite.agent_files import CODE_SUFFIXES, PROMPT_SUFFIXES, AgentFiles
from evalkit.suite.files import walk
from evalkit.syntax.code.references import parsed, running_nodes

_GLUE_NAME = re.compile(r"(?:^|[_/])(?:glue|adapter|evals?|evalkit|harness|wrapper|shim)[_./]")
_PROMPT_KEY = re.compile(r"""(?i)(?:prompt|instruction|template|system|backstory)\w*["']? *[:=]""")
_WORDS_OF_A_SENTENCE = 4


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
    """By its name, or since it lies outside the agent's packages and has no rule or sentence."""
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
    """A folder that holds nothing else stands for its files, and so for those added later."""
    widest = file
    for folder in file.parents:
        if folder in (root, root / "src") or not all(map(files.__contains__, walk(folder))):
            break
        widest = folder
    return widest
