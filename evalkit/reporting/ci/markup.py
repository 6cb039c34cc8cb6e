"""Puts users' text into Markdown so that it stays text: no tag, link, image or mention."""

import re
from collections.abc import Iterable, Sequence

from evalkit.model.wording import clip
from evalkit.reporting.terminal.screen import visible


def code_span(text: str, limit: int = 300) -> str:
    flat = " ".join(visible(clip(text, limit)).split()) or " "
    ticks = "`" * (_longest_backticks(flat) + 1)
    return f"{ticks} {flat} {ticks}" if "`" in flat else f"`{flat}`"


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}text\n{text}\n{fence}"


def prose(text: str, limit: int = 400) -> str:
    """For evalkit's own sentences, which may name a user's case or quote a reason."""
    flat = " ".join(visible(clip(text, limit)).split())
    escaped = re.sub(r"([\\`*_\[\]~$])", r"\\\1", flat.replace("&", "&amp;"))
    escaped = escaped.replace("<", "&lt;").replace(">", "&gt;")
    # A zero-width space keeps GitHub from linking a name, an issue or an address.
    return re.sub(r"(@|#|:(?=//)|www(?=\.))", r"\1&#8203;", escaped)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(markdown: str) -> str:
    return markdown.replace("|", "\\|")


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
