"""Settles one assertion: at once, or by asking the user's own function or the judge."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evalkit.adapters.base import (
    Adapter,
    AdapterSpec,
    Budget,
    CannotStart,
    Context,
    Conversation,
    TurnedAway,
)
from evalkit.adapters.replies import observe
from evalkit.assertions.evaluate import evaluate
from evalkit.assertions.view import View
from evalkit.model.case import Assertion
from evalkit.model.errors import AgentError, CannotCheck, OutOfCalls, Refused
from evalkit.model.observation import tokens_in
from evalkit.model.trial import Mismatch

if TYPE_CHECKING:
    from evalkit.adapters.python.workers import Workers


class Judge(NamedTuple):
    spec: AdapterSpec
    adapter: Adapter


class Tab(threading.local):
    """The trial that this thread is grading, and what its judge has cost."""

    trial = calls = cache_hits = tokens = 0
    cache: Path | None = None
    unpaid = ""

    def open(self, trial: int, cache: Path | None) -> None:
        self.trial, self.cache, self.unpaid = trial, cache, ""
        self.calls = self.cache_hits = self.tokens = 0


class Decider:
    """`context` is the unchanged project's, so that a mutant cannot alter its own checker."""

    def __init__(
        self,
        context: Context,
        folders: list[str],
        judge: Judge | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._context, self._folders = context, folders
        self.judge, self._budget = judge, budget or Budget()
        self.tab = Tab()
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        """None is a pass. Raises CannotCheck, OutOfCalls, or Refused if the judge is set wrong."""
        if assertion.kind == "python":
            return self._ask_function(assertion.spec, view)
        if assertion.kind == "judge":
            return self._ask_judge(assertion.spec, view)
        return evaluate(assertion, view)

    @contextmanager
    def without_judge(self) -> Iterator[None]:
        """Meanwhile a `judge` assertion is an error, and costs nothing."""
        judge, self.judge = self.judge, None
        try:
            yield
        finally:
            self.judge = judge

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        if self.judge:
            self.judge.adapter.close()

    def _ask_function(self, name: str, view: View) -> Mismatch | None:
        from evalkit.adapters.python.workers import Workers

        with self._lock:
            workers = self._workers = self._workers or Workers(self._context, self._folders)
        try:
            answer = workers.ask_once({"op": "check", "function": name, "turn": view.all_fields()})
        except AgentError as error:
            raise CannotCheck(f"{name}: {error}") from None
        return None if answer["passed"] else Mismatch(f"{name} to return True", answer["detail"])

    def _ask_judge(self, spec: dict[str, Any], view: View) -> Mismatch | None:
        from evalkit.assertions import rubrics

        if self.judge is None:
            raise CannotCheck("no judge is configured")
        instructions, data = rubrics.question(spec, view)
        tab = self.tab
        asking = Conversation("judge", tab.trial, {}, _no_tool, self._budget, [], tab.cache)
        asking.instructions = instructions
        try:
            answer = observe(self.judge.adapter.open(asking).send(data), {}, None)
        except OutOfCalls:
            raise
        except TurnedAway as error:
            raise Refused([self.judge.spec.cannot_start(error.unquoted)]) from None
        except (AgentError, CannotStart) as error:
            raise CannotCheck(f"the judge did not answer: {error}") from None
        finally:
            tab.calls += asking.calls
            tab.cache_hits += asking.cache_hits
        tab.tokens += tokens_in(answer)
        return rubrics.read_answer(spec, answer.get("text", ""))


def _no_tool(name: str, args: Any) -> dict[str, Any]:
    raise AgentError(f"it called the tool {name}; give the judge an adapter without tools")
