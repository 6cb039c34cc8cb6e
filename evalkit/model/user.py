"""A user who reacts to what the agent says."""

from typing import Any

from msgspec import Struct

MAX_TURNS, USUAL_TURNS = 100, 10


class Cue(Struct, frozen=True):
    """`when` is a text matcher on the last reply. With none, it answers what no other does."""

    when: Any
    say: Any


class User(Struct, frozen=True, omit_defaults=True):
    """With a `goal`, a model plays the user, and may have to make up the opening too."""

    answers: tuple[Cue, ...] = ()
    goal: str = ""
    persona: str = ""
    until: str = ""
    max_turns: int = USUAL_TURNS
    has_opening: bool = True


def until_id(case_id: str) -> str:
    return f"{case_id}:until"
