"""One conversation with the agent, and how it was graded."""

from typing import Any, Literal

from msgspec import Struct

from evalkit.model.observation import Observation

Verdict = Literal["pass", "fail", "error", "skip"]
Cause = Literal["crash", "timeout", "budget", "unstubbed", "user", "diverged", "untaped"]
FailureCode = Literal["mismatch", "not_observed", "cannot_check", "nothing_checked", Cause]

AGENT = "agent"
"""Stands as the assertion id of an error that is the agent's, not any assertion's."""

GONE_ROUND = (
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

    `turn` counts from 1; it is the last turn for a claim about the whole conversation.
    `code` says why, for logic to decide on. Older stored runs lack it.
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


class Exchange(Struct, frozen=True, omit_defaults=True, gc=False):
    input: Any
    observation: Observation
    seconds: float = 0.0


class Fault(Struct, frozen=True, omit_defaults=True):
    """Why a conversation went wrong, at which turn, and the input that was being answered.

    If it `diverged` from its recording, `seen` is what the tap had seen of that turn.
    """

    cause: Cause
    message: str
    turn: int = 0
    input: Any = None
    seen: Observation | None = None


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """How often an invariant applied, and how often it was violated."""

    checked: int = 0
    violated: int = 0


class Bill(Struct, frozen=True, omit_defaults=True, gc=False):
    """What models' replies came to. `cost` is in US dollars, and leaves out those from tape.

    `unpriced` says why the cost of one of them is not known.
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
    """`tolerated` holds violations of invariants that set `max_violation_rate`.

    The counts include the judge's. `conversation` is its id, kept if prompts may hold it.
    `bill` is None if no model's reply was seen; `tokens` also has what an agent itself reported.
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
        """Whether it could be checked, once another trial has shown that the tap is used."""
        return self.is_untapped and any(each.code == "not_observed" for each in self.failures)
