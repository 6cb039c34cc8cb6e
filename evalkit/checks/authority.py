"""The `authority` check: each fact is defined in one file, and only mentioned in the others."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import field

from evalkit.checks.base import PROSE_SUFFIXES, CustomCheck, concluded, read_texts
from evalkit.core.errors import Refused
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import count, listed, show
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project, Text
from evalkit.suite.files import expand
from evalkit.syntax.code.definitions import defined_in_code
from evalkit.syntax.markdown import cells, link_target, plain, prose_lines
from evalkit.syntax.text_files import read_text
from evalkit.syntax.toml import Key
from evalkit.syntax.words import fold, is_unspaced, occurrences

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

_PROSE_NAME = re.compile(r"[A-Z_]+")  # such as README
_FORMS = (
    "an assignment, declaration or key in code; "
    "a heading, a table's first cell or a term before a colon in prose"
)


class FactRow(NamedTuple):
    """A fact and its home, which is a path from `folder`. `file` and `line` say where it stands."""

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


def read_table(text: str, name: str, folder: Path) -> tuple[list[FactRow], list[Finding]]:
    """Returns the rows that name a fact and a file, and a finding for each with an empty cell."""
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
            rows.append(FactRow(fact, home, folder, writer, name, line, section))
    if not rows and not findings:
        message = f"no table with rows was found; write one with the columns {', '.join(_COLUMNS)}"
        raise Refused.at(name, None, message)
    return rows, findings


def clashes(rows: list[FactRow]) -> Iterator[Finding]:
    homes: dict[str, FactRow] = {}
    writers: dict[Path, tuple[str, FactRow]] = {}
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
    """Yields the rows of the tables with known headers or, failing those, of all wide tables."""
    wide = [(_order(head), body) for head, body in _tables(text) if len(head) >= len(_COLUMNS)]
    for order, body in [table for table in wide if table[0]] or wide:
        places = order or {column: at for at, column in enumerate(_COLUMNS)}
        for line, row in body:
            yield line, {column: "".join(row[at : at + 1]) for column, at in places.items()}


def _tables(text: str) -> list[tuple[list[str], list[_Line]]]:
    """Returns each header with its rows, which go on past blank lines until the next header."""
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
    """Returns each column's place, if the header names at least three of them."""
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


class AuthorityCheck(CustomCheck, frozen=True, kw_only=True):
    files: tuple[Text, ...] = ()
    facts: dict[str, Text] = field(default_factory=dict)
    table: Text | None = None

    def faults(self) -> list[tuple[Key, str]]:
        found: list[tuple[Key, str]] = []
        if not self.facts and not self.table:
            found.append((("facts",), "an authority check needs `facts`, a `table`, or both"))
        if self.facts and not self.files:
            found.append((("files",), "`facts` needs `files`: where to look for other definitions"))
        if any(not fact.strip() for fact in self.facts):
            found.append((("facts",), "facts: a fact's name is empty"))
        return found

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        files = self.matching(project, self.files)
        rows, findings = self._table_rows(project)
        rows += [
            FactRow(fact.strip(), home, project.root, "", place.file, place.line)
            for place in [self.problem(project, "facts", "")]
            for fact, home in self.facts.items()
        ]
        findings += clashes(rows)
        homes: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            if found := expand(row.folder, row.home):
                homes[row.fact].update(map(project.name_of, found))
                files += found
            elif not row.path.is_dir():
                problem = f"{show(row.home)}, the home of {show(row.fact)}, does not exist"
                findings.append(
                    row.finding(f"{problem}; correct the path, or create the file", code="no_home")
                )
        # With no `files`, a table only lists owners, and may describe a fact in its own words.
        sought = {fact: names for fact, names in homes.items() if self.files or is_code_name(fact)}
        texts, unread = read_texts(project, sorted(set(files)) if sought else [])
        defined = set()
        for name, line, fact in self._definitions(texts, sought) if sought else ():
            if name in homes[fact]:
                defined.add(fact)
            else:
                findings.append(_second_definition(project, name, line, fact, homes[fact]))
        findings += [
            row.finding(
                f"{show(row.fact)} is not defined in its home, {row.home}; "
                f"define it there ({_FORMS}), or correct the name or the home"
                + ("" if row.fact in self.facts else ", or name its place, as in `FILE § heading`"),
                code="not_defined",
            )
            for row in rows
            if row.fact not in defined
            and row.fact in sought
            and (row.fact in self.facts or not _is_described(row, homes[row.fact], texts))
            and not any(problem.file in homes[row.fact] for problem in unread)
        ]
        summary = count(len({row.fact for row in rows}), "fact")
        summary += f" in {count(len(texts), 'file')}" if self.files else f" in {self.table}"
        summary += f", {count(len(findings), 'fault')}"
        if unsought := len(homes) - len(sought):
            summary += f"; set `files` to look for the definitions of {unsought:,}"
        return concluded(summary, findings, unread)

    def _table_rows(self, project: Project) -> tuple[list[FactRow], list[Finding]]:
        if not self.table:
            return [], []
        path = Path(os.path.normpath(project.root / self.table))
        if is_sealed(project, path) or not path.is_file():
            cause = "lies among the holdout cases" if path.is_file() else "is not a file"
            message = f"table: {show(self.table)} {cause}; name the Markdown file with the table"
            raise Refused([self.problem(project, "table", message)])
        name = project.name_of(path)
        return read_table(read_text(path, name), name, path.parent)

    def _definitions(
        self, texts: dict[str, str], homes: dict[str, set[str]]
    ) -> Iterator[tuple[str, int, str]]:
        """Yields each definition's file, line and fact, but no mere pointer to a home."""
        for name, text in texts.items():
            path = Path(name)
            is_table = self.table and path == Path(os.path.normpath(self.table))
            is_settings = name in ("evalkit.toml", "pyproject.toml")
            lines = text.split("\n")
            for line, fact in sorted(set(_defined(name, text, list(homes)))):
                if is_table and "|" in lines[line - 1] and name not in homes[fact]:
                    continue
                if is_settings and fact in self.facts and self.facts[fact] in lines[line - 1]:
                    continue
                yield name, line, fact


def _is_prose(name: str) -> bool:
    path = Path(name)
    return path.suffix.lower() in PROSE_SUFFIXES or bool(_PROSE_NAME.fullmatch(path.name))


def _defined(name: str, text: str, facts: list[str]) -> Iterable[tuple[int, str]]:
    return (defined_in_prose if _is_prose(name) else defined_in_code)(name, text, facts)


def _is_described(row: FactRow, homes: set[str], texts: dict[str, str]) -> bool:
    """Says whether a fact that is put in words has the heading or key that its row names."""
    if is_code_name(row.fact):
        return False
    if not row.section:  # Code and data cannot spell out a phrase such as "status of a task".
        is_phrase = " " in row.fact or not row.fact.isascii()
        return is_phrase and not any(map(_is_prose, homes))
    return any(any(_defined(name, texts.get(name, ""), [row.section])) for name in homes)


def _second_definition(
    project: Project, name: str, line: int, fact: str, homes: set[str]
) -> Finding:
    if is_sealed(project, project.root / name):
        return Finding(
            name,
            line,
            "a holdout line defines a fact; leave holdout out of `files`",
            code="second_definition",
        )
    message = f"{show(fact)} is defined here, but its home is {listed(sorted(homes), 3)}"
    return Finding(
        name, line, f"{message}; import it or refer to it instead", code="second_definition"
    )


_UNDERLINE = re.compile(r"^([~^*+])\1{2,}$", re.MULTILINE)
_MARKERS = re.compile(r"[\s>]*(?:(?:[-*+•]|\d+[.)])\s+|\d+、|\[[ xX]\]\s+)*")
_HEADING = re.compile(r"\s*(?:=+\s|<h[1-6]\b|#+[^\0-\x7f])")
_ASIDE = re.compile(r"\([^()]*\)")
_COLON = re.compile(r"(?<!:):(?!//|:)|(?<=:):$")
_SENTENCE_END = re.compile(r"[.!?;]\s|[。!?;]")
_POINTS_ELSEWHERE = re.compile(
    r",|\b(?:see|per|about|of|in|to|for|from|with|by|on|use|uses|check|read|after|under)\b"
    r"|见|关于|参考|参照|根据|按照|请|超过",
    re.IGNORECASE,
)
_MOST_OTHER_WORDS = 2


def defined_in_prose(name: str, text: str, facts: list[str]) -> Iterator[tuple[int, str]]:
    exact = {fold(fact, case_sensitive=True): fact for fact in facts if is_code_name(fact)}
    loose = {fold(fact): fact for fact in facts if not is_code_name(fact)}
    folded = fold(re.sub(r"[\\*`]", "", text))
    if not any(fold(fact) in folded for fact in facts):
        return
    if name.endswith((".rst", ".txt")):
        text = _UNDERLINE.sub("===", text)
    for number, line, kind in prose_lines(text):
        if kind == "heading" or _HEADING.match(line):
            labels = [plain(line)]
        elif kind == "row":
            labels = [plain(cell) for cell in cells(line)[:1]]
        else:
            labels = _terms(line)
        for label in labels:
            for names, case_sensitive in ((exact, True), (loose, False)):
                wording = fold(label, case_sensitive)
                for found, start, end in occurrences(wording, list(names)):
                    others = f"{wording[:start]} {wording[end:]}"
                    if kind != "text" or _HEADING.match(line) or _only_qualify(others):
                        yield number, names[found]


def is_code_name(fact: str) -> bool:
    """Says whether a fact is named as in code, like MAX_ROUNDS, so that letter case matters."""
    return bool(re.fullmatch(r"[\w.]+", fact, re.ASCII) and re.search(r"_|.[A-Z]", fact))


def _terms(line: str) -> list[str]:
    if ":" not in line and "\uff1a" not in line:
        return []
    text = _ASIDE.sub(" ", fold(plain(_MARKERS.sub("", line, count=1)), case_sensitive=True))
    return [_SENTENCE_END.split(part)[-1] for part in _COLON.split(text)[:-1]]


def _only_qualify(others: str) -> bool:
    """Says whether the words beside a name leave it a term ("Default X:"), and no sentence."""
    spaced = re.findall(r"\w+", "".join(" " if is_unspaced(each) else each for each in others))
    size = len(spaced) + sum(map(is_unspaced, others)) / 3
    return size <= _MOST_OTHER_WORDS and not _POINTS_ELSEWHERE.search(others)
