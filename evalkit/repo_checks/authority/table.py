"""Reads the Markdown table that gives each fact its file, writer and allowed use."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from evalkit.model.check import Finding
from evalkit.model.errors import Refused
from evalkit.model.wording import show
from evalkit.syntax.folding import fold
from evalkit.syntax.markdown.rendered import cells, link_target, plain, prose_lines

_COLUMNS = ("fact", "file", "writer", "allowed use")
# In the order in which they claim a header: "Who writes the file" is the writer's.
_HEADERS = {
    "allowed use": r"\buse|usage|allow|用|允许",
    "writer": r"writ|owner|maintain|写|寫|维护|負責|负责",
    "file": r"file|home|source|path|where|文件|文档|檔案|来源|位置|路径",
    "fact": r"fact|name|what|事实|事實|信息|内容|名称|事项",
}
_RULE = re.compile(r":?-+:?")
_SECTION = re.compile(r"[\s,(\uff08\uff0c]*§.*|#.*")
_SEVERAL = re.compile(r",|、|\sand\s")

_Line = tuple[int, list[str]]


class Row(NamedTuple):
    """`home` is as it was written, from `folder`. `file` and `line` say where that was."""

    fact: str
    home: str
    folder: Path
    writer: str
    file: str | None
    line: int | None
    section: str = ""

    @property
    def path(self) -> Path:
        return Path(os.path.normpath(self.folder / self.home))

    def finding(self, message: str, code: str) -> Finding:
        return Finding(self.file, self.line, message, code=code)


def read_table(text: str, name: str, folder: Path) -> tuple[list[Row], list[Finding]]:
    """The rows that name a fact and a file, and a finding for each row with an empty cell."""
    rows, findings = [], []
    for line, row in _records(text):
        values = {column: plain(cell) for column, cell in row.items()}
        values["file"] = _home(row["file"])
        if empty := [column for column in _COLUMNS if not values[column]]:
            message = f"this row has an empty cell: {', '.join(empty)}; fill it in"
            findings.append(Finding(name, line, message, code="empty_cell"))
        if values["fact"] and values["file"]:
            section = plain(row["file"]).partition("§")[2].strip(" )\uff09")
            fact, home, writer = values["fact"], values["file"], values["writer"]
            rows.append(Row(fact, home, folder, writer, name, line, section))
    if not rows and not findings:
        message = f"no table with rows was found; write one with the columns {', '.join(_COLUMNS)}"
        raise Refused.at(name, None, message)
    return rows, findings


def clashes(rows: list[Row]) -> Iterator[Finding]:
    homes: dict[str, Row] = {}
    writers: dict[Path, tuple[str, Row]] = {}
    for row in rows:
        first = homes.setdefault(fold(row.fact), row)
        if first.path != row.path:
            yield row.finding(
                f"{show(row.fact)} has two homes: {row.home}, and {first.home} "
                f"({first.file}:{first.line}); keep one",
                code="two_homes",
            )
        named = _SEVERAL.split(re.sub(r"\(.*?\)", "", fold(row.writer)))
        for writer in filter(None, map(str.strip, named)):
            known, first = writers.setdefault(row.path, (writer, row))
            if known != writer:
                yield row.finding(
                    f"{row.home} has two writers: {show(writer)}, and {show(known)} "
                    f"(line {first.line}); keep one",
                    code="two_writers",
                )


def _home(cell: str) -> str:
    target = unquote(link_target(cell))
    # Read as Markdown, a bare pkg/__init__.py would lose its underscores.
    written = plain(cell if "`" in cell else re.sub(r"(?<!\\)_", r"\\_", cell))
    return _SECTION.sub("", target if target and "://" not in target else written).strip()


def _records(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """If some tables have known headers, the others are about something else."""
    wide = [(_order(head), body) for head, body in _tables(text) if len(head) >= len(_COLUMNS)]
    for order, body in [table for table in wide if table[0]] or wide:
        places = order or {column: at for at, column in enumerate(_COLUMNS)}
        for line, row in body:
            yield line, {column: "".join(row[at : at + 1]) for column, at in places.items()}


def _tables(text: str) -> list[tuple[list[str], list[_Line]]]:
    """Each header with its rows, which go on past blank lines until the next header."""
    rows = [
        (number, cells(line))
        for number, line, kind in prose_lines(text)
        if kind == "row" or line.count("|") >= len(_COLUMNS) - 1
    ]
    rules = {number for number, row in rows if all(map(_RULE.fullmatch, row))}
    tables: list[tuple[list[str], list[_Line]]] = []
    for number, row in rows:
        if number in rules or not any(map(plain, row)):
            continue
        is_in_body = tables and any(line == number - 1 for line, _ in tables[-1][1][-1:])
        if (number + 1 in rules and not is_in_body) or (not tables and _order(row)):
            tables.append((row, []))
        elif tables:
            tables[-1][1].append((number, row))
    return tables


def _order(header: list[str]) -> dict[str, int]:
    """Each column's place, if the header names at least three of them."""
    free = {at: fold(plain(cell)) for at, cell in enumerate(header)}
    order = {}
    for column, words in _HEADERS.items():
        if places := [at for at, title in free.items() if re.search(words, title)]:
            order[column] = places[-1] if column == "allowed use" else places[0]
            del free[order[column]]
    missing = [column for column in _COLUMNS if column not in order]
    spare = [at for at, title in free.items() if title not in ("", "#", "no.", "序号", "编号")]
    if len(missing) > min(1, len(spare)):
        return {}
    return order | dict(zip(missing, spare, strict=False))
