"""The `pattern` check: text that files must not hold, or must."""

import re
from collections.abc import Iterator
from pathlib import Path

from evalkit.checks import patterns
from evalkit.model.check import CheckResult, Finding
from evalkit.model.digest import digest
from evalkit.model.errors import CannotCheck, Problem, Refusals, Refused
from evalkit.model.wording import count, show
from evalkit.rules.base import CustomCheck, Globs, concluded, is_sealed
from evalkit.suite.config import Project, Text
from evalkit.suite.formats import read_text
from evalkit.suite.settings import Key

# Without one of these, a pattern that matches empty text matches at the start of any text.
_LOOKS_FURTHER = re.compile(r"\$|\\[ZzB]|\(\?<?[!=]")


class PatternCheck(CustomCheck, frozen=True, kw_only=True):
    files: Globs
    regex: Text
    allow: tuple[Text, ...] = ()
    require: bool = False

    def faults(self) -> list[tuple[Key, str]]:
        return regex_faults("regex", self.regex)

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        files = self._searched(project)
        findings: list[Finding] = []
        troubles: list[Problem] = []
        for file in files:
            try:
                findings += self._search(project, file)
            except CannotCheck as error:
                troubles.append(Problem(project.name_of(file), None, str(error)))
            except Refused as refusal:
                troubles += [
                    Problem(each.file, each.line, f"{each.message}, or list it in `allow`")
                    for each in refusal.problems
                ]
        searched = count(len(files), "file")
        if self.require:
            summary = f"a match in {len(files) - len(findings) - len(troubles):,} of {searched}"
        else:
            summary = f"{count(len(findings), 'match', 'matches')} in {searched} searched"
        return concluded(summary, findings, troubles)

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

    def _search(self, project: Project, file: Path) -> list[Finding]:
        name, regex = project.name_of(file), show(self.regex)
        text = read_text(file, name)
        if self.require:
            if patterns.search(by_line(self.regex), text):
                return []
            advice = "add what is missing, or list the file in `allow`"
            return [Finding(name, None, f"nothing in the file matches {regex}; {advice}")]
        sealed = is_sealed(project, file)
        advice = "change it, or list the file in `allow`"
        return [
            Finding(name, line, f"a holdout line matches {regex}; {advice}", digest(content))
            if sealed
            else Finding(name, line, f"{show(content)} matches {regex}; {advice}", content)
            for line, content in _matching_lines(self.regex, text)
        ]


def by_line(regex: str) -> str:
    """The pattern with ^ and $ at each line, as grep has them."""
    return f"(?m){regex}"


def regex_faults(setting: str, regex: str) -> list[tuple[Key, str]]:
    found = patterns.faults(regex)
    if not found and not _LOOKS_FURTHER.search(regex) and patterns.search(regex, ""):
        found = [f"{show(regex)} matches any text, so it checks nothing; look for a stray | * or ?"]
    return [((setting,), f"{setting}: {fault}") for fault in found]


def _matching_lines(regex: str, text: str) -> Iterator[tuple[int, str]]:
    """For each match, its first line's number and the lines that it touches, less indentation."""
    number, counted = 1, 0
    for start, end in sorted(patterns.spans(by_line(regex), text)):
        if start == len(text) and text.endswith("\n"):
            continue  # No line follows the last line break.
        # A pattern such as ^\s*import also takes in the blank lines above.
        if core := text[start:end].strip():
            start = text.index(core, start)
            end = start + len(core)
        number += text.count("\n", counted, start)
        counted = start
        stop = text.find("\n", max(start, end - 1))
        lines = text[text.rfind("\n", 0, start) + 1 : stop if stop >= 0 else None].split("\n")
        yield number, " ".join(map(str.strip, lines)).strip() or "(a blank line)"
