"""Cases and invariants, as they are loaded from their files."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from evalkit.core.formats import digest
from evalkit.core.trials import Status

MAX_TURNS, USUAL_TURNS = 100, 10

Split = Literal["dev", "holdout"]
SPLITS: tuple[Split, ...] = ("dev", "holdout")
DecimalMark = Literal[".", ","]


class ScriptedCall(Struct, frozen=True, omit_defaults=True):
    """A tool call in a script. `raw` is sent in place of `args`, exactly as written.

    An `unoffered` call names, on purpose, a tool that the request did not offer.
    """

    name: str
    args: Any = {}
    raw: str | None = None
    unoffered: bool = False


class ScriptedAnswer(Struct, frozen=True, omit_defaults=True):
    """A scripted model's answer to one request.

    `json` is structured output, and `raw` replaces the whole body of the response. With `when`,
    a text matcher, it serves only a request that has such a prompt.
    """

    say: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    json: Any | UnsetType = UNSET
    cut: bool = False
    status: int = 200
    raw: str | None = None
    when: Any = None


ModelScript = tuple[ScriptedAnswer, ...]


class UserAnswer(Struct, frozen=True):
    """What a reacting user says when the last reply matches the text matcher `when`.

    An answer with no `when` is given if no other answer fits.
    """

    when: Any
    say: Any


class User(Struct, frozen=True, omit_defaults=True):
    """A user who reacts to replies: by a list of `answers`, or played by a model with a `goal`."""

    answers: tuple[UserAnswer, ...] = ()
    goal: str = ""
    persona: str = ""
    until: str = ""
    max_turns: int = USUAL_TURNS
    has_opening: bool = True


def until_id(case_id: str) -> str:
    return f"{case_id}:until"


class Assertion(Struct, frozen=True, omit_defaults=True, gc=False):
    """One claim about a turn or a conversation.

    `path` is the dotted path of a `state` or `trace` assertion. Each item of a `require_action`
    list needs an action of its own, so it holds the specs of the whole list as `group`, and its own
    `rank` there. It carries the project's `decimal_mark`, so that it means the same wherever it is
    graded.
    """

    id: str
    kind: str
    spec: Any
    file: str = ""
    line: int = 0
    path: str = ""
    cell: str = ""
    group: tuple[Any, ...] = field(default=(), name="rivals")  # its name in stored runs
    rank: int = 0
    decimal_mark: DecimalMark = "."


class Stub(Struct, frozen=True, omit_defaults=True, gc=False):
    """A prepared answer to a tool call. With `args`, it only answers calls that match them."""

    status: Status = "ok"
    result: Any = None
    args: Any = None
    optional: bool = False
    """The agent may run this tool itself, and pass the stub by."""

    def http_answer(self) -> dict[str, Any]:
        """Returns an `http` stub as a case file has it."""
        status = {"ok": 200, "error": 503, "unknown": "unknown"}[self.status]
        return {"status": status, **(self.result or {})}


Stubs = dict[str, tuple[Stub, ...]]
ANY_TOOL = "*"
"""The stubs under this name answer for every tool that has none of its own."""
HTTP = "http: "
"""An `http` stub is kept among the tools' stubs, under this prefix and its method and URL."""


class Turn(Struct, frozen=True, omit_defaults=True, gc=False):
    input: Any
    assertions: tuple[Assertion, ...] = ()
    tools: Stubs | None = None
    line: int = 0
    expected: Any | UnsetType = UNSET
    model: ModelScript | None = None


class Case(Struct, frozen=True, omit_defaults=True, gc=False):
    """One test conversation.

    Its `assertions` see all turns; with no `turns`, a recording has them.
    """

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
    """With a user, `turns` holds only the opening."""
    workspace: str = ""
    """The folder, from the project's root, of which each trial gets a fresh copy to work in."""
    workspace_files: tuple[str, ...] | None = None
    """If this is set, the copy holds only these files and folders."""

    @property
    def inputs(self) -> list[Any]:
        """Returns everything that the case's user may say, or is told to say."""
        inputs = [turn.input for turn in self.turns]
        if user := self.user:
            brief = (user.goal if user.has_opening else "", user.persona)
            inputs += [*(cue.say for cue in user.answers), *filter(None, brief)]
        return inputs

    @property
    def is_scripted(self) -> bool:
        return self.model is not None or any(turn.model is not None for turn in self.turns)

    @property
    def stubs_http(self) -> bool:
        stubs = (self.tools, *(turn.tools for turn in self.turns))
        return any(name.startswith(HTTP) for each in stubs for name in each or ())

    @property
    def starts_from(self) -> Any:
        """Returns `given` as agents and expressions see it: an empty mapping if it is unset."""
        return {} if self.given is None else self.given

    @property
    def sealed_name(self) -> str:
        """Returns the name under which the case is stored while holdout is sealed."""
        return opaque_name(self.id) if self.split == "holdout" else self.id

    def all_assertions(self) -> Iterator[Assertion]:
        for turn in self.turns:
            yield from turn.assertions
        yield from self.assertions

    def script_digest(self) -> str:
        """Returns a hash of all that the agent is given: inputs, stubs, scripts and the user."""
        parts = [[(turn.input, turn.tools) for turn in self.turns], self.given, self.tools]
        if self.is_scripted:
            parts += [self.model, [turn.model for turn in self.turns]]
        if self.workspace:
            parts += [self.workspace, self.workspace_files]
        return digest([*parts, self.user] if self.user else parts)

    def content_digest(self, script: str = "") -> str:
        """Returns a hash of what the case tests, which stays the same when the case moves."""
        parts: list[Turn | Case] = [*self.turns, self]
        claims = [(_claims(part.assertions), _known(part.expected)) for part in parts]
        return digest([script or self.script_digest(), claims, self.min_pass])


class Invariant(Struct, frozen=True, omit_defaults=True):
    """A rule that must hold in every conversation of the suite."""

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
    """The reason why no code can enforce the rule. It is then not checked on scripted cases."""

    def content_digest(self) -> str:
        scope = [self.when, self.each, self.at, self.max_violation_rate]
        return digest([self.id, scope, _claims(self.assertions)])


class Suite(Struct, frozen=True):
    cases: tuple[Case, ...]
    invariants: tuple[Invariant, ...]


def opaque_name(case_id: str) -> str:
    """Returns a name for a holdout case that gives nothing of it away."""
    return digest(["holdout", case_id])


def _claims(assertions: tuple[Assertion, ...]) -> list[tuple[str, str, Any]]:
    return [(a.kind, a.path, a.spec) for a in sorted(assertions, key=lambda a: a.id)]


def _known(value: Any) -> Any:
    return None if value is UNSET else value
