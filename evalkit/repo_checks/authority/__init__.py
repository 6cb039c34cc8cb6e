"""The `authority` check: each fact is defined in one file, and only mentioned in the others."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import field

from evalkit.model.check import CheckResult, Finding
from evalkit.model.errors import Refused
from evalkit.model.wording import count, listed, show
from evalkit.repo_checks.authority.table import Row, clashes, read_table
from evalkit.repo_checks.base import CustomCheck, concluded
from evalkit.repo_checks.readable import PROSE_SUFFIXES, read_texts
from evalkit.suite.config import Project, Text
from evalkit.suite.files import expand
from evalkit.suite.sealed_files import is_sealed
from evalkit.suite.settings import Key
from evalkit.syntax.code.definitions import defined_in_code
from evalkit.syntax.folding import fold, is_unspaced
from evalkit.syntax.markdown.rendered import cells, plain, prose_lines
from evalkit.syntax.text_files import read_text
from evalkit.syntax.words import occurrences

_PROSE_NAME = re.compile(r"[A-Z_]+")  # such as README
_FORMS = (
    "an assignment, declaration or key in code; "
    "a heading, a table's first cell or a term before a colon in prose"
)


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
            Row(fact.strip(), home, project.root, "", place.file, place.line)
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

    def _table_rows(self, project: Project) -> tuple[list[Row], list[Finding]]:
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
        """Each file, line and fact, less the places that only say where a fact lives."""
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


def _is_described(row: Row, homes: set[str], texts: dict[str, str]) -> bool:
    """A fact that is described in words is defined by the heading or key that its row names."""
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
    """Such as MAX_ROUNDS or maxRounds, whose letter case matters."""
    return bool(re.fullmatch(r"[\w.]+", fact, re.ASCII) and re.search(r"_|.[A-Z]", fact))


def _terms(line: str) -> list[str]:
    if ":" not in line and "\uff1a" not in line:
        return []
    text = _ASIDE.sub(" ", fold(plain(_MARKERS.sub("", line, count=1)), case_sensitive=True))
    return [_SENTENCE_END.split(part)[-1] for part in _COLON.split(text)[:-1]]


def _only_qualify(others: str) -> bool:
    """Whether the words beside a name leave it a term ("Default X:"), and not a sentence."""
    spaced = re.findall(r"\w+", "".join(" " if is_unspaced(each) else each for each in others))
    size = len(spaced) + sum(map(is_unspaced, others)) / 3
    return size <= _MOST_OTHER_WORDS and not _POINTS_ELSEWHERE.search(others)
