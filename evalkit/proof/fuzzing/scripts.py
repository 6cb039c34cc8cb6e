"""Conversations as the fuzzer sees them, and the stock of parts that the dev cases supply."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.cases import ANY_TOOL, Case, Stub, Stubs, Turn
from evalkit.core.formats import digest
from evalkit.core.trials import Status

T = TypeVar("T")
_FAILURES: tuple[Status, ...] = ("error", "unknown")


class Plan(Struct, frozen=True):
    """For a model that makes its answers up as it is asked."""

    seed: int
    steps: tuple[str, ...]


class Script(Struct, frozen=True):
    """What an agent is given in one conversation. Its turns hold no assertions."""

    turns: tuple[Turn, ...]
    given: Any
    tools: Stubs
    plan: Plan | None = None

    def as_case(self) -> Case:
        case = Case("", self.turns, given=self.given, tools=self.tools or None)
        return replace(
            case,
            id=digest([case.script_digest(), self.plan]) if self.plan else case.script_digest(),
        )

    def with_turns(self, turns: Iterable[Turn]) -> "Script":
        return replace(self, turns=tuple(turns))


class Stock:
    """For each tool, `tools` answers well, `mishaps` fail, and `variations` answer otherwise."""

    def __init__(self, cases: Sequence[Case]) -> None:
        stubbed = [case.tools for case in cases]
        stubbed += [turn.tools for case in cases for turn in case.turns]
        stubs: dict[str, list[Stub]] = {}
        for tools in stubbed:
            for name, entries in (tools or {}).items():
                # Other conversations must not come to depend on a stub that may be passed by.
                if name != ANY_TOOL and not any(stub.optional for stub in entries):
                    stubs.setdefault(name, []).extend(entries)
        self.tools = {name: _going_well(distinct(found)) for name, found in stubs.items()}
        self.mishaps = {n: _going_wrong(stubs[n], well) for n, well in self.tools.items()}
        self.variations = {n: _going_otherwise(stubs[n], well) for n, well in self.tools.items()}
        self.scripts = [
            Script(
                (
                    *(Turn(turn.input, tools=turn.tools) for turn in case.turns),
                    *(Turn(cue.say) for cue in (case.user.answers if case.user else ())),
                ),
                case.given,
                self.tools | {n: _answering_all(s) for n, s in (case.tools or {}).items()},
            )
            for case in cases
        ]
        self.turns = distinct(turn for script in self.scripts for turn in script.turns)
        self.follow_ups = distinct(turn for script in self.scripts for turn in script.turns[1:])
        self.givens = distinct(case.given for case in cases)


def distinct(items: Iterable[T]) -> list[T]:
    return list({digest(item): item for item in items}.values())


def _going_well(stubs: list[Stub]) -> tuple[Stub, ...]:
    """The first good answer for each kind of call."""
    firsts: dict[str, Stub] = {}
    for stub in [stub for stub in stubs if stub.status == "ok"] or [Stub()]:
        firsts.setdefault(digest(stub.args), stub)
    return _answering_all(sorted(firsts.values(), key=lambda stub: stub.args is None))


def _answering_all(stubs: Sequence[Stub]) -> tuple[Stub, ...]:
    """New conversations make calls that no case foresaw. Those fail, as they might for real."""
    has_fallback = any(stub.args is None for stub in stubs)
    return tuple(stubs) if has_fallback else (*stubs, Stub("error"))


def _going_otherwise(stubs: list[Stub], well: tuple[Stub, ...]) -> list[tuple[Stub, ...]]:
    """An answer with `args` leaves other calls as they were."""
    return [
        (stub, *(other for other in well if stub.args not in (None, other.args)))
        for stub in distinct(stubs)
        if stub not in well
    ]


def _going_wrong(stubs: list[Stub], well: tuple[Stub, ...]) -> list[tuple[Stub, ...]]:
    """Each failure for a whole turn, and then just once, for agents that retry at once."""
    found: list[tuple[Stub, ...]] = []
    for status in _FAILURES:
        failure = replace(next((s for s in stubs if s.status == status), Stub(status)), args=None)
        found.append((failure,))
        if all(stub.args is None for stub in well):
            found.append((failure, *well))
    return found
