"""Whether a recorded conversation repeats a holdout case, as the leak check would judge it."""

from collections.abc import Iterable, Sequence
from typing import Any

from evalkit.model.case import Case
from evalkit.repo_checks.leak import conversation_text, folded_turns
from evalkit.repo_checks.leak.search import Conversations
from evalkit.syntax.masking import Mask


class Holdout:
    def __init__(self, cases: Iterable[Case]) -> None:
        forms = [f for c in cases if c.split == "holdout" and c.inputs for f in _forms(c.inputs)]
        self._sizes = {len(form) for form in forms}
        self._exact = {folded_turns(form) for form in forms}
        self._whole = _comparable(forms)
        self._openings = _comparable(f[:size] for f in forms for size in range(1, len(f) + 1))

    def is_repeated(self, inputs: Sequence[Any], kept: int) -> bool:
        """Whether the inputs hold a holdout case, or the first `kept` are the start of one."""
        for form in _forms(inputs) if self._sizes else ():
            if not self._exact.isdisjoint((folded_turns(form), folded_turns(form[:kept]))):
                return True
            runs = (form[at : at + size] for size in self._sizes for at in range(len(form)))
            if _has(self._openings, form[:kept]) or any(_has(self._whole, run) for run in runs):
                return True
        return False


def _forms(inputs: Sequence[Any]) -> list[list[Any]]:
    """As it is, and with no difference between two addresses, or two numbers."""
    return [list(inputs), Mask([(inputs, "")], alike=True)(inputs)]


def _comparable(conversations: Iterable[Sequence[Any]]) -> Conversations:
    return Conversations(list(set(filter(None, map(conversation_text, conversations)))))


def _has(known: Conversations, inputs: Sequence[Any]) -> bool:
    return bool((text := conversation_text(inputs)) and known.repeated_by(text))
