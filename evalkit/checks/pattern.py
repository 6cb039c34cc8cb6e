"""The `pattern` check: text that files must not hold, or must."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from evalkit.checks.base import CustomCheck, Globs, concluded, read_texts
from evalkit.core.errors import CannotCheck, Problem, Refusals, Refused
from evalkit.core.formats import digest
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import clip, count, show
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project, Text
from evalkit.syntax import patterns
from evalkit.syntax.text_files import Lines
from evalkit.syntax.toml import Key

# Without one of these, a pattern that matches empty text matches at the start of any text.
_LOOKS_FURTHER = re.compile(r"\$|\\[ZzB]|\(\?<?[!=]")


class PatternCheck(CustomCheck, frozen=True, kw_only=True):
    files: Globs
    regex: Text
    allow: tuple[Text, ...] = ()
    require: bool = False
    adopts_findings = True

    def faults(self) -> list[tuple[Key, str]]:
        return regex_faults("regex", self.regex)

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        texts, troubles = self._texts(project)
        total = len(texts) + len(troubles)
        findings: list[Finding] = []
        for name, text in texts.items():
            try:
                findings += self._search(
                    name, text, partial(is_sealed, project, project.root / name)
                )
            except CannotCheck as error:
                troubles.append(Problem(name, None, str(error)))
        searched = count(total, "file")
        if self.require:
            summary = f"a match in {total - len(findings) - len(troubles):,} of {searched}"
        else:
            summary = f"{count(len(findings), 'match', 'matches')} in {searched}"
        return concluded(summary, findings, troubles)

    def _texts(self, project: Project) -> tuple[dict[str, str], list[Problem]]:
        """Reads the files. An image in a folder is passed over, unless a glob asks for its kind."""
        files = self._searched(project)
        texts, unread = read_texts(project, files)
        known = {*texts, *(problem.file for problem in unread)}
        unread += [
            Problem(name, None, "cannot be read as UTF-8 text; save it so, or list it in `allow`")
            for file in files
            if (name := project.name_of(file)) not in known
            and (not texts or any(glob.endswith(file.suffix or file.name) for glob in self.files))
        ]
        return texts, unread

    def _searched(self, project: Project) -> list[Path]:
        with Refusals() as refusals:
            with refusals.collect():
                files = self.matching(project, self.files)
            with refusals.collect():
                allowed = set(self.matching(project, self.allow, "allow"))
        if searched := [file for file in files if file not in allowed]:
            return searched
        message = "allow: it covers all of `files`, so nothing is searched; narrow it"
        raise Refused([self.problem(project, "allow", message)])

    def _search(self, name: str, text: str, is_holdout: Callable[[int], bool]) -> list[Finding]:
        regex = f"`{clip(self.regex)}`"
        if self.require:
            if patterns.search(by_line(self.regex), text):
                return []
            advice = "add what is missing, or list the file in `allow`"
            return [
                Finding(
                    name, None, f"nothing in the file matches {regex}; {advice}", code="no_match"
                )
            ]
        advice = "change it, or list the file in `allow`"
        return [
            Finding(
                name,
                line,
                f"a holdout line matches {regex}; {advice}",
                digest(content),
                code="forbidden_match",
            )
            if is_holdout(line)
            else Finding(
                name,
                line,
                f"`{clip(content)}` matches {regex}; {advice}",
                content,
                code="forbidden_match",
            )
            for line, content in _matching_lines(self.regex, text)
        ]


def by_line(regex: str) -> str:
    """Makes ^ and $ match at each line, as they do in grep."""
    return f"(?m){regex}"


def regex_faults(setting: str, regex: str) -> list[tuple[Key, str]]:
    found = patterns.faults(regex)
    if not found and not _LOOKS_FURTHER.search(regex) and patterns.search(regex, ""):
        found = [f"{show(regex)} matches any text, so it checks nothing; look for a stray | * or ?"]
    return [((setting,), f"{setting}: {fault}") for fault in found]


def _matching_lines(regex: str, text: str) -> Iterator[tuple[int, str]]:
    """Yields each match's first line number, and the lines that it touches."""
    spans = sorted(patterns.spans(by_line(regex), text))
    numbers = Lines(text if spans else "")
    for start, end in spans:
        if start == len(text) and text.endswith("\n"):
            continue  # No line follows the last line break.
        # A pattern such as ^\s*import also takes in the blank lines above.
        if core := text[start:end].strip():
            start = text.index(core, start)
            end = start + len(core)
        stop = text.find("\n", max(start, end - 1))
        lines = text[text.rfind("\n", 0, start) + 1 : stop if stop >= 0 else None].split("\n")
        yield numbers.at(start), " ".join(map(str.strip, lines)).strip() or "(a blank line)"
