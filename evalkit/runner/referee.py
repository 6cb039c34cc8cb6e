"""Settles one assertion: at once, or by asking the user's own function."""

import threading
from typing import TYPE_CHECKING

from evalkit.adapters.base import Context
from evalkit.checks.evaluate import evaluate
from evalkit.checks.view import View
from evalkit.model.case import Assertion
from evalkit.model.errors import AgentError, CannotCheck
from evalkit.model.trial import Mismatch

if TYPE_CHECKING:
    from evalkit.adapters.python.workers import Workers


class Referee:
    """`context` is the unchanged project's, so that a mutant cannot alter its own checker."""

    def __init__(self, context: Context, folders: list[str]) -> None:
        self._context, self._folders = context, folders
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        """None is a pass. Raises CannotCheck."""
        if assertion.kind == "python":
            return self._ask_function(assertion.spec, view)
        return evaluate(assertion, view)

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _ask_function(self, name: str, view: View) -> Mismatch | None:
        from evalkit.adapters.python.workers import Workers

        with self._lock:
            workers = self._workers = self._workers or Workers(self._context, self._folders)
        try:
            answer = workers.ask_once({"op": "check", "function": name, "turn": view.all_fields()})
        except AgentError as error:
            raise CannotCheck(f"{name}: {error}") from None
        return None if answer["passed"] else Mismatch(f"{name} to return True", answer["detail"])
