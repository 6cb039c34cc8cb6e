"""Case files and cases, as nodes of pytest's tree."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from evalkit.model.case import Case
from evalkit.model.errors import Refused
from evalkit.model.trial import Trial
from evalkit.reporting.terminal.run import print_conversation
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.scoreboard import case_verdict
from evalkit.workspace.running_suite import RunningSuite

_WORST_FIRST = ("fail", "error", "pass")


def written(write: Callable[[Screen], None]) -> str:
    """Text for pytest to print, as safe as on evalkit's own screen."""
    page = io.StringIO()
    write(Screen(page))
    return page.getvalue().rstrip("\n")


def safe(text: str) -> str:
    return "\n".join(map(_one_line, text.split("\n")))


def _one_line(text: str) -> str:
    return written(lambda screen: screen.line(text))


class CaseFile(pytest.File):
    def __init__(self, *, suite: RunningSuite, cases: Sequence[Case], **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._cases = suite, cases

    def collect(self) -> Iterator["CaseItem"]:
        for case in self._cases:
            # pytest splits a node id at each "::".
            name = _one_line(case.id.replace("::", ":\\x3a"))
            yield CaseItem.from_parent(self, name=name, suite=self._suite, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: RunningSuite, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self.case = suite, case
        self.trials: list[Trial] = []
        self.add_marker("evalkit")
        self.extra_keyword_matches.update(case.tags)
        if case.skip:
            self.add_marker(pytest.mark.skip(reason=safe(case.skip)))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, max(self.case.line - 1, 0), self.name

    def runtest(self) -> None:
        selected = (item.case for item in self.session.items if isinstance(item, CaseItem))
        try:
            self.trials = self._suite.run(self.case, selected)
        except Refused as refusal:
            self.session.shouldfail = "evalkit refused to run"
            raise pytest.fail.Exception(safe(str(refusal)), pytrace=False) from None
        verdict = case_verdict(self.case, [trial.verdict for trial in self.trials])
        worst = min(
            self.trials, key=lambda trial: (not _violates(trial), _WORST_FIRST.index(trial.verdict))
        )
        if _violates(worst) or verdict != "pass":
            verdict = "fail" if _violates(worst) else verdict
            pytest.fail(written(lambda screen: self._explain(screen, verdict, worst)), False)

    def _explain(self, screen: Screen, verdict: str, trial: Trial) -> None:
        case, total = self.case, len(self.trials)
        screen.line(f"{verdict.upper()} {case.file}:{case.line}: {case.id}")
        if total > 1:
            passed = sum(each.verdict == "pass" for each in self.trials)
            screen.line(f"{passed} of {total} trials passed; this is trial {trial.number + 1}")
        invariants = {invariant.id: invariant for invariant in self._suite.header.invariants}
        print_conversation(screen, trial, trial.failures, invariants)


def _violates(trial: Trial) -> bool:
    return any(failure.invariant and failure.verdict == "fail" for failure in trial.failures)
