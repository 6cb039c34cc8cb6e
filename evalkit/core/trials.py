"""A trial: one conversation with the agent, what was observed in it, and how it was graded."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.wording import show

Status = Literal["ok", "error", "unknown"]
STATUSES = ("ok", "error", "unknown")
FIELDS = ("text", "state", "actions", "prompts", "trace", "usage", "commands", "skills")

Observation = dict[str, Any]
"""JSON data under the keys of FIELDS. A field that was not observed has no key.

`unseen` maps each field that may lack something to the reason. `asides` holds what the model wrote
besides its reply to the user, without the names of the tools that it was offered.
"""

Verdict = Literal["pass", "fail", "error", "skip"]
Cause = Literal["crash", "timeout", "budget", "unstubbed", "user", "diverged", "untaped", "sandbox"]
FailureCode = Literal["mismatch", "not_observed", "cannot_check", "nothing_checked", Cause]

AGENT = "agent"
"""Stands as the assertion id of an error that is the agent's, not any assertion's."""


Provider = Literal["openai", "anthropic", "gemini"]


class Action(TypedDict):
    name: str
    args: Any
    status: Status | None
    result: Any
    server: NotRequired[str]
    actor: NotRequired[str]
    not_captured: NotRequired[list[str]]
    """Which of `args`, `result` and `status` were not observed. They are None or `unknown`."""
    waited: NotRequired[bool]
    """The call waited for approval, and a later turn has it again with its outcome."""


def outcome_of(action: Mapping[str, Any], length: int = 80) -> str:
    """Describes an action's status, with the start of its result."""
    status = "not observed" if "status" in action.get("not_captured", ()) else action["status"]
    result = action.get("result")
    return str(status) if result is None else f"{status}: {show(result, length)}"


class ErrorWhen(Struct, frozen=True):
    """An adapter's patterns for the results of tools that failed, and for the exceptions."""

    matches: str | None = None
    unless: str | None = None


class Prompt(TypedDict):
    text: str
    to: str | None
    kind: str | None
    actor: NotRequired[str]


def mark_unseen(observation: Observation, why: str, *fields: str) -> None:
    """Notes that these fields may lack something, so that no verdict rests on what they lack."""
    observation["unseen"] = dict.fromkeys(fields, why) | observation.get("unseen", {})


_TOKEN_COUNTS = (
    ("total_tokens",),
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
    ("tokens",),
)


def tokens_in(observation: Observation) -> int:
    """Returns the tokens that `usage` reports, under any of the usual names."""
    usage = observation.get("usage")
    for names in _TOKEN_COUNTS if isinstance(usage, dict) else ():
        if found := [observation["usage"][n] for n in names if n in observation["usage"]]:
            return sum(number for number in found if type(number) is int)
    return 0


TAP_BYPASSED = (
    "no request came through the tap, so the agent may have gone round it. A client ignores "
    "OPENAI_BASE_URL and the like if its code gives it a base_url, if a .env file overrides "
    "them, or if it reads another variable, which tap.env can name"
)


class Mismatch(Struct, frozen=True):
    expected: str
    seen: str
    advice: str = ""

    def __str__(self) -> str:
        return f"expected {self.expected}; saw {self.seen}" + (
            f". {self.advice}" if self.advice else ""
        )


class Failure(Struct, frozen=True, omit_defaults=True, gc=False):
    """An assertion that failed, or that could not be checked.

    `turn` counts from 1, and is the last turn for a claim about the whole conversation. `code` says
    why it failed, for logic to decide on.
    """

    assertion: str
    verdict: Literal["fail", "error"]
    message: str
    turn: int = 0
    file: str = ""
    line: int = 0
    invariant: str = ""
    mismatch: Mismatch | None = None
    code: FailureCode | None = None


class Step(Struct, omit_defaults=True, gc=False):
    """One request to a model, its answer, and the HTTP requests that the agent sent next.

    `sent` holds only the texts that were new. Steps are there to be read, and are never graded.
    A turn's first step has nothing but `requests` if those came before any request to a model.
    """

    model: str = ""
    sent: list[Prompt] = []
    tools: list[str] = []
    answer: str = ""
    calls: list[dict[str, Any]] = []
    error: str = ""
    requests: list[dict[str, Any]] = []


class Exchange(Struct, frozen=True, omit_defaults=True, gc=False):
    """One turn: what the agent was told, what was observed, and how long that took."""

    input: Any
    observation: Observation
    seconds: float = 0.0
    steps: tuple[Step, ...] = ()


class Fault(Struct, frozen=True, omit_defaults=True):
    """Why a conversation went wrong, at which turn, and the input that was being answered.

    If it `diverged` from its recording, `seen` is what the tap had seen of that turn. Only a crash
    or time-out of the agent's own has a `place`: its line of code if known, or else the cause.
    """

    cause: Cause
    message: str
    turn: int = 0
    input: Any = None
    seen: Observation | None = None
    place: str = ""
    partial: Exchange | None = None
    """What the tap and the stubs saw of a turn that got no reply."""


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """How often an invariant applied, and how often it was violated."""

    checked: int = 0
    violated: int = 0


class Bill(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the models' replies in a trial cost, in tokens and in US dollars.

    `cost` leaves out replies from tape. `unpriced` says why the cost of some reply is not known.
    """

    replayed: int = 0
    tokens: int = 0
    cost: float = 0.0
    unpriced: str = ""

    def __add__(self, other: "Bill | None") -> "Bill":
        if other is None:
            return self
        counts = self.replayed + other.replayed, self.tokens + other.tokens
        return Bill(*counts, round(self.cost + other.cost, 12), self.unpriced or other.unpriced)


class Trial(Struct, frozen=True, omit_defaults=True, gc=False):
    """One conversation and its verdict.

    `tolerated` holds violations of invariants that set `max_violation_rate`. The counts include the
    judge's calls. `conversation` is the id that the agent was given, kept if prompts may hold it.
    `bill` is None if no model's reply was seen, while `tokens` also counts what an agent reported.
    """

    case: str
    number: int
    verdict: Verdict
    exchanges: tuple[Exchange, ...] = ()
    failures: tuple[Failure, ...] = ()
    tolerated: tuple[Failure, ...] = ()
    invariants: dict[str, Tally] = {}
    fault: Fault | None = None
    calls: int = 0
    cache_hits: int = 0
    tokens: int = 0
    conversation: str = ""
    bill: Bill | None = None
    tapped: tuple[str, ...] = ()
    """The fields that the tap filled in."""
    is_untapped: bool = False
    """There was a tap, and by this trial's grading no request of the run had come through it."""

    @property
    def awaits_traffic(self) -> bool:
        """Says whether the trial could be checked once another shows that the tap is used."""
        return self.is_untapped and any(each.code == "not_observed" for each in self.failures)

    @property
    def is_finished(self) -> bool:
        """Says whether the trial ran without being stopped by a limit on calls or cost."""
        return self.fault is None or self.fault.cause != "budget"


def without_secrets(trial: Trial) -> Trial:
    """Returns the trial with each secret replaced by its `${NAME}`. Ids and verdicts stay."""
    if not secrets.are_known():
        return trial
    fault = trial.fault
    return replace(
        trial,
        exchanges=tuple(map(_hidden_exchange, trial.exchanges)),
        failures=tuple(map(_hidden_failure, trial.failures)),
        tolerated=tuple(map(_hidden_failure, trial.tolerated)),
        fault=fault and replace(secrets.hide_in(fault), cause=fault.cause),
    )


def _hidden_exchange(exchange: Exchange) -> Exchange:
    observation = {name: secrets.hide_in(value) for name, value in exchange.observation.items()}
    steps = secrets.hide_in(exchange.steps)
    return Exchange(secrets.hide_in(exchange.input), observation, exchange.seconds, steps)


def _hidden_failure(failure: Failure) -> Failure:
    texts = ("assertion", "message", "mismatch")
    return replace(failure, **{name: secrets.hide_in(getattr(failure, name)) for name in texts})
