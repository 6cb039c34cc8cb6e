"""Stage 4: choose among the allowed actions. The plan can narrow them, never add to them."""

from .actions import QUESTIONS, Action
from .state import State, Status


def plan(state: State, allowed: list[Action]) -> list[Action]:
    """Do all that is allowed, but ask one question at a time, and settle a conflict first."""
    conflicts = {name for name, slot in state.slots.items() if slot.status is Status.CONFLICT}
    questions = [action for action in allowed if action in QUESTIONS]
    questions.sort(key=lambda action: QUESTIONS[action] not in conflicts)
    return [action for action in allowed if action not in QUESTIONS] + questions[:1]
