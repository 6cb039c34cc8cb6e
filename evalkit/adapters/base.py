"""What every adapter is given, and what it must offer."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, Self

from msgspec import Meta, Struct

from evalkit.core.errors import OutOfCalls
from evalkit.core.trials import Bill, ErrorWhen, Exchange
from evalkit.system.sandbox import Sandbox, SandboxSettings

if TYPE_CHECKING:
    from evalkit.tapes.source import Source


SHORTEST_START_SECONDS = 20.0

_COUNTING = threading.Lock()  # a tapped agent may have several requests under way

HOOKS = ("setup", "observe", "teardown")
FunctionName = Annotated[str, Meta(pattern=r"^[^:/\s]+:[^:\s]+$")]


class Variant(Struct, frozen=True):
    """The folder that the agent runs from, and what is added to its environment.

    `trace` names a file in which a Python agent's workers note the lines that run, and the folder
    to watch. A variant that `is_serial` holds one conversation at a time, so it needs no forks.
    """

    root: str
    env: dict[str, str] = {}
    trace: tuple[str, str] | None = None
    is_serial: bool = False


class Settings(Struct, frozen=True, kw_only=True):
    """The settings that every type of adapter has."""

    map: dict[str, str] = {}
    error_when: str | None = None
    ok_when: str | None = None
    path: list[str] | str = []
    idempotent: bool = False
    real_effects: bool = False
    sandbox: bool | SandboxSettings = True
    setup: FunctionName | None = None
    observe: FunctionName | None = None
    teardown: FunctionName | None = None

    def faults(self) -> list[tuple[str, str]]:
        """Lists what is wrong although the types are right, as (setting, message) pairs."""
        return []

    @property
    def failures(self) -> ErrorWhen:
        return ErrorWhen(self.error_when, unless=self.ok_when)

    @property
    def folders(self) -> list[str]:
        """Returns the folders that Python code is imported from, beside the project's root."""
        return [self.path] if isinstance(self.path, str) else self.path


class Budget:
    """Counts calls and dollars across threads, and refuses the call that would be too many.

    A call's cost is known only afterwards, so those under way may take it past `max_cost`.
    """

    def __init__(self, limit: int | None = None, max_cost: float | None = None) -> None:
        self.limit, self.spent = limit, 0
        self.max_cost, self.bill = max_cost, Bill()
        self.saw_tap_traffic = False
        """A request came through a tap, in any of the jobs that share this budget."""
        self._lock = threading.Lock()

    @property
    def is_limited(self) -> bool:
        return self.limit is not None or self.max_cost is not None

    @property
    def stop(self) -> str:
        """Says why no further call may be made, or is empty if one may."""
        if self.limit is not None and self.spent >= self.limit:
            return "stopped by --max-calls"
        if self.max_cost is None:
            return ""
        if self.bill.unpriced:
            return f"stopped by --max-cost, which cannot be kept: {self.bill.unpriced}"
        return "stopped by --max-cost" if self.bill.cost >= self.max_cost else ""

    @property
    def exhausted(self) -> bool:
        return bool(self.stop)

    @contextmanager
    def narrowed(self, calls: int | None) -> Iterator[None]:
        """Allows at most this many further calls within the block."""
        wider = self.limit
        if calls is not None:
            self.limit = self.spent + calls if wider is None else min(wider, self.spent + calls)
        try:
            yield
        finally:
            self.limit = wider

    def refusal(self) -> OutOfCalls:
        """Returns the error for work that a limit left undone."""
        return OutOfCalls(self.stop or "stopped by --max-calls")

    def spend(self) -> None:
        with self._lock:
            if stop := self.stop:
                raise OutOfCalls(stop)
            self.spent += 1

    def pay(self, bill: Bill) -> None:
        with self._lock:
            self.bill += bill


@dataclass(frozen=True)
class Context:
    """What an adapter is started with."""

    variant: Variant
    timeout: float
    in_process: bool = False
    start_limit: float | None = None
    python: str | None = None
    """The interpreter for users' Python code, as configured, if it is not evalkit's own."""
    tap: "TapListeners | None" = None
    """With a tap, a call is a request to the model, and the tap counts it."""
    sandbox: Sandbox | None = None
    proxy: "Listeners | None" = None
    """A sandbox's proxy. Its ports also lead to the tap."""
    workspace: Path | None = None
    """The working folder, if the adapter is started for one trial that has its own."""

    def listen(self) -> "TapListener | None":
        """Opens a port for one of the agent's processes, if there is a proxy or a tap."""
        listeners = self.proxy or self.tap
        return listeners.listen() if listeners else None

    def count_turn(self, conversation: "Conversation") -> None:
        if self.tap is None:
            conversation.count_call()

    @property
    def root(self) -> Path:
        return Path(self.variant.root)

    @property
    def start_timeout(self) -> float:
        """Returns the time to start in. A tight limit on turns must not fail a slow import."""
        return self.start_limit or max(self.timeout, SHORTEST_START_SECONDS)


@dataclass(slots=True)
class Conversation:
    """One trial, as far as an adapter may know it: no case id, and no assertions.

    `cache` is the folder in which a model's replies may be kept, if they may. `instructions`
    are a judge's, which a model adapter sends as system text.
    """

    id: str
    trial: int
    given: Any
    call_tool: Callable[[str, Any], dict[str, Any]]
    budget: Budget
    history: list[dict[str, Any]] = field(default_factory=list)
    cache: Path | None = None
    instructions: str = ""
    source: "Source | None" = field(default=None, kw_only=True)
    """Where a model adapter gets its replies, if not straight from the model."""
    workspace: Path | None = field(default=None, kw_only=True)
    """The trial's own working folder, if its case has one."""
    calls: int = 0
    cache_hits: int = 0
    bill: Bill | None = None

    def count_call(self) -> None:
        """Call this before each attempt to reach the agent."""
        self.budget.spend()
        with _COUNTING:
            self.calls += 1

    def charge(
        self,
        model: str | None,
        usage: Mapping[str, int] | None,
        is_replayed: bool = False,
        url: str = "",
    ) -> None:
        """Call this after each reply of a model, with its `input_tokens` and `output_tokens`.

        `usage` is None if nothing is billed, and empty if the server did not say how much.
        `url` is the server's: providers ask different prices for one model.
        """
        from evalkit.providers.prices import bill_for

        bill = bill_for(model, usage, url, is_replayed=is_replayed)
        with _COUNTING:
            self.bill = bill + self.bill
        self.budget.pay(bill)


class CannotStart(Exception):
    """The agent can serve no trial at all, so the command is refused once."""


class TurnedAway(CannotStart):
    """A server will not serve this key or model. `unquoted` leaves out the server's own words,
    which may repeat the input.
    """

    def __init__(self, what: str, said: str, advice: str) -> None:
        super().__init__(f"{what}: {said}; {advice}")
        self.unquoted = f"{what}; {advice}"


class Session(ABC):
    """One conversation. Its methods raise AgentError, which costs that trial only."""

    @abstractmethod
    def send(self, input: Any) -> Any:
        """Return the reply as JSON data."""

    def run_hook(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Runs a hook in the agent's own process, or returns None if that is not possible."""
        return None

    def close(self) -> None:  # noqa: B027 - most sessions hold nothing
        """End the conversation. It is called after an error too."""


class Adapter(ABC):
    """A way to reach an agent. `open` is called from several threads at once."""

    settings_type: ClassVar[type[Settings]] = Settings
    mappable: ClassVar[tuple[str, ...]] = ()
    """What `map` may pick, beyond the fields of a reply."""
    is_free: ClassVar[bool] = False
    """True if it calls no agent, so that --max-calls does not concern it."""
    is_model: ClassVar[bool] = False
    """True if it talks to a bare model, and so can be a judge."""
    is_live: ClassVar[bool] = True
    """False if it plays back the files that `path` names, and so can answer no new input. Only
    then is it told of cases, through `play_back`, `count_recorded` and `withhold`.
    """

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context

    @abstractmethod
    def open(self, conversation: Conversation) -> Session: ...

    def close(self) -> None:  # noqa: B027 - most adapters hold nothing
        """Stop all that was started, even in the middle of a turn."""

    def play_back(self, case: str, trial: int) -> list[Exchange]:
        raise NotImplementedError

    def count_recorded(self, case: str) -> int:
        raise NotImplementedError

    def withhold(self, cases: Iterable[str]) -> None:
        """Forget these cases, so that no message can name one."""
        raise NotImplementedError


class TapListener(Protocol):
    """The port on which one process reaches the tap, so that its requests need no telling apart."""

    host: str
    port: int
    conversation: str | None
    """The id of the conversation that the process is holding."""
    is_starting: Callable[[], bool]
    """True while the process has yet to take up that conversation."""

    def add_fork(self, pid: int, listener: Self) -> None:
        """Notes a fork that has its own port, but inherited clients that use this one."""

    def close(self) -> None: ...


class Listeners(Protocol):
    """All that an adapter knows of the sandbox's proxy."""

    def listen(self) -> TapListener:
        """Opens a port for a process. The caller closes it when the process has ended."""

    def variables(self, port: int) -> dict[str, str]:
        """Returns the variables that lead a process to its port."""


class TapListeners(Listeners, Protocol):
    """All that an adapter knows of the tap."""

    def own_listener(self) -> TapListener:
        """Returns the port for an agent in this process, whose clients outlive the run."""
