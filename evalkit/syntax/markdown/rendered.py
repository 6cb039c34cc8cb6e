"""Markdown as its reader sees it, by markdown-it: the kind of each line, and text less markup."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from evalkit.syntax.markdown.blocks import PIPE

_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("code")
_FRONT_MATTER = re.compile(r"\A---(\n.*?\n)---$", re.DOTALL | re.MULTILINE)


def prose_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Each line outside fenced code and comments, as a "heading", a table's "row" or "text"."""
    text = _FRONT_MATTER.sub(r"\1", text)
    kinds: dict[int, str] = {}
    for token in _MARKDOWN.parse(text):
        lines = range(*token.map) if token.map else range(0)
        if token.type == "fence" or (token.type == "html_block" and token.content[:4] == "<!--"):
            kinds.update(dict.fromkeys(lines, "hidden"))
        elif token.type == "table_open":
            kinds.update(dict.fromkeys(lines, "table"))
        elif token.type == "heading_open":
            kinds[lines[-2:][0]] = "heading"
    for index, line in enumerate(text.split("\n")):
        kind, bare = kinds.get(index, "text"), line.lstrip("> \t")
        if kind != "hidden":
            is_row = bare.startswith("|") or (kind == "table" and "|" in line)
            yield index + 1, bare, "row" if is_row else "text" if kind == "table" else kind


def cells(row: str) -> list[str]:
    inside = re.sub(r"^\||(?<!\\)\|$", "", row.strip())
    return [cell.strip() for cell in PIPE.split(inside)]


def plain(markdown: str) -> str:
    """The text that a reader sees."""
    tokens = _MARKDOWN.parseInline(markdown)[0].children or []
    shown = "".join(token.content for token in tokens if token.type in ("text", "code_inline"))
    return shown.replace("**", "").strip()


def link_target(markdown: str) -> str:
    tokens = _MARKDOWN.parseInline(markdown)[0].children or []
    return next((str(token.attrs["href"]) for token in tokens if token.type == "link_open"), "")
