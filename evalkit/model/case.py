"""Cases and invariants, as loaded from their files."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from evalkit.model.digest import digest
from evalkit.model.observation import Status
from evalkit.model.script import ModelScript
from evalkit.model.user import User

Split = Literal["dev", "holdout"]
SPLITS: tuple[Split, ...] = ("dev", "holdout")
DecimalMark = Literal[".", ","]


class Assertion(Struct, frozen=True, omit_defaults=True, gc=False):
    """One claim about a turn or a conversation.

    `path` is the dotted path of a `state` or `trace` assertion. The items of a `require_action`
    list compete for actions, so each knows all of them as `rivals`, and its own `rank` there.
    It carries the project's `decimal_mark`, so that it means the same wherever it is graded.
    """

    id: str
    kind: str
    spec: Any
    file: str = ""
    line: int = 0
    path: str = ""
    cell: str = ""
    rivals: tuple[Any, ...] = ()
    rank: int = 0
    decimal_mark: DecimalMark = "."


class Stub(Struct, frozen=True, omit_defaults=True, gc=False):
    status: Status = "ok"
    result: Any = None
    args: Any = None
    optional: bool = False
    """The agent may run this tool itself, and pass the stub by."""


Stubs = dict[str, tuple[Stub, ...]]
ANY_TOOL = "*"
"""Its stubs answer for every tool that has none of its own."""


class Turn(Struct, frozen=True, omit_defaults=True, gc=False):
    input: Any
    assertions: tuple[Assertion, ...] = ()
    tools: Stubs | None = None
    line: int = 0
    expected: Any | UnsetType = UNSET
    model: ModelScript | None = None


class Case(Struct, frozen=True, omit_defaults=True, gc=False):
    """`assertions` see the whole conversation. With no `turns`, a recording supplies them."""

    id: str
    turns: tuple[Turn, ...] = ()
    assertions: tuple[Assertion, ...] = ()
    file: str = ""
    line: int = 0
    split: Split = "dev"
    k: int = 1
    min_pass: int | None = None
    tags: tuple[str, ...] = ()
    given: Any = None
    expected: Any | UnsetType = UNSET
    tools: Stubs | None = None
    origin: str = ""
    skip: str = ""
    invariants_only: bool = False
    allow_decoys: str = ""
    allow_leak: str = ""
    model: ModelScript | None = None
    user: User | None = None
    """Then `turns` holds only the opening."""

    @property
    def inputs(self) -> list[Any]:
        """All that its user may say, or is told to."""
        inputs = [turn.input for turn in self.turns]
        if user := self.user:
            brief = (user.goal if user.has_opening else "", user.persona)
            inputs += [*(cue.say for cue in user.answers), *filter(None, brief)]
        return inputs

    @property
    def is_scripted(self) -> bool:
        return self.model is not None or any(turn.model is not None for turn in self.turns)

    @property
    def starts_from(self) -> Any:
        """`given`, as agents and expressions see it."""
        return {} if self.given is None else self.given

    def all_assertions(self) -> Iterator[Assertion]:
        for turn in self.turns:
            yield from turn.assertions
        yield from self.assertions

    def script_digest(self) -> str:
        """Changes when the agent would be given something else."""
        parts = [[(turn.input, turn.tools) for turn in self.turns], self.given, self.tools]
        if self.is_scripted:
            parts += [self.model, [turn.model for turn in self.turns]]
        return digest([*parts, self.user] if self.user else parts)

    def content_digest(self, script: str = "") -> str:
        """Changes when the case would test something else, but not when it moves."""
        parts: list[Turn | Case] = [*self.turns, self]
        claims = [(_claims(part.assertions), _known(part.expected)) for part in parts]
        return digest([script or self.script_digest(), claims, self.min_pass])


class Invariant(Struct, frozen=True, omit_defaults=True):
    id: str
    assertions: tuple[Assertion, ...] = ()
    file: str = ""
    line: int = 0
    says: str = ""
    when: str = ""
    each: str = ""
    at: Literal["turn", "end"] = "turn"
    max_violation_rate: float | None = None
    first_turn: int = 1
    trusts_model: str = ""
    """Why no code can keep it. Then it is not held against a scripted model."""

    def content_digest(self) -> str:
        scope = [self.when, self.each, self.at, self.max_violation_rate]
        return digest([self.id, scope, _claims(self.assertions)])


class Suite(Struct, frozen=True):
    cases: tuple[Case, ...]
    invariants: tuple[Invariant, ...]


def _claims(assertions: tuple[Assertion, ...]) -> list[tuple[str, str, Any]]:
    return [(a.kind, a.path, a.spec) for a in sorted(assertions, key=lambda a: a.id)]


def _known(value: Any) -> Any:
    return None if value is UNSET else value
