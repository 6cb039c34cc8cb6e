"""Settles one assertion: at once, or by asking the user's own function or the judge."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
from evalkit.assertions.registry import evaluate
from evalkit.assertions.view import View
from evalkit.model.case import Assertion, Case
from evalkit.model.errors import AgentError, CannotCheck, NotOnTape, OutOfCalls, Refused
from evalkit.model.observation import tokens_in
from evalkit.model.trial import Bill, Mismatch

if TYPE_CHECKING:
    from evalkit.adapters.python.workers import Workers
    from evalkit.adapters.tap.source import Source


class Judge(NamedTuple):
    spec: AdapterSpec
    adapter: Adapter
    sources: "Callable[[Case | None, int], Source] | None" = None
    """With tapes: what answers it in a trial, or else outside any."""


class JudgeCost(threading.local):
    """The trial that this thread is grading, and what its judge has cost."""

    trial = calls = cache_hits = 0
    bill: Bill | None = None
    cache: Path | None = None
    source: "Source | None" = None
    over_budget = ""

    def reset(self, trial: int, cache: Path | None) -> None:
        self.trial, self.cache, self.over_budget = trial, cache, ""
        self.calls = self.cache_hits = 0
        self.bill = None


class Decider:
    """`context` is the unchanged project's, so that a mutant cannot alter its own checker.

    `folder` is where the agent runs, and so where a `python` assertion finds the files it wrote.
    """

    def __init__(
        self,
        context: Context,
        folders: list[str],
        judge: Judge | None = None,
        budget: Budget | None = None,
        folder: str | None = None,
    ) -> None:
        self._context, self._folders = context, folders
        self._folder = folder or context.variant.root
        self.judge, self._budget = judge, budget or Budget()
        self.cost = JudgeCost()
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        """None is a pass. Raises CannotCheck, OutOfCalls, or Refused if the judge is set wrong."""
        return evaluate(assertion, view, self)

    @contextmanager
    def without_judge(self) -> Iterator[None]:
        """Meanwhile a `judge` assertion is an error, and costs nothing."""
        judge, self.judge = self.judge, None
        try:
            yield
        finally:
            self.judge = judge

    @contextmanager
    def taping(self, case: Case, number: int, *, is_whole: bool) -> Iterator[None]:
        """Meanwhile this thread's requests to the judge are those of one trial."""
        if not self.judge or not self.judge.sources:
            yield
            return
        from evalkit.adapters.tap.source import NoAnswer

        source = self.cost.source = self.judge.sources(case, number)
        try:
            yield
        finally:
            self.cost.source = None
        with suppress(NoAnswer):  # a miss is already the error of its assertion
            source.finish(is_whole=is_whole)

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        if self.judge:
            self.judge.adapter.close()

    def call_function(self, name: str, turn: dict[str, Any]) -> dict[str, Any]:
        from evalkit.adapters.python.workers import Workers

        with self._lock:
            workers = self._workers = self._workers or Workers(self._context, self._folders)
        try:
            request = {"op": "check", "function": name, "turn": turn, "folder": self._folder}
            return workers.ask_once(request)
        except AgentError as error:
            raise CannotCheck(f"{name}: {error}") from None

    def ask_judge(self, instructions: str, data: str | list[Any]) -> str:
        if self.judge is None:
            raise CannotCheck("no judge is configured")
        cost = self.cost
        asking = Conversation("judge", cost.trial, {}, _no_tool, self._budget, [], cost.cache)
        asking.instructions = instructions
        if sources := self.judge.sources:
            asking.source = cost.source or sources(None, 0)
        try:
            answer = observe(self.judge.adapter.open(asking).send(data), {}, None)
            if asking.calls and not asking.bill:  # a plugin that only reports its usage
                asking.charge(None, {"input_tokens": tokens_in(answer)})
        except OutOfCalls:
            raise
        except TurnedAway as error:
            raise Refused([self.judge.spec.cannot_start(error.unquoted)]) from None
        except (AgentError, CannotStart) as error:
            if asking.source and asking.source.has_missed:
                raise NotOnTape(f"the judge did not answer: {error}") from None
            raise CannotCheck(f"the judge did not answer: {error}") from None
        finally:
            cost.calls += asking.calls
            cost.cache_hits += asking.cache_hits
            cost.bill = asking.bill + cost.bill if asking.bill else cost.bill
        return str(answer.get("text", ""))


def _no_tool(name: str, args: Any) -> dict[str, Any]:
    raise AgentError(f"it called the tool {name}; give the judge an adapter without tools")
