"""Answers one trial's requests from a recording, and records those that go live."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.adapters.tap.matching import Leaves, Matcher, describe_difference, differing
from evalkit.adapters.tap.source import Miss, NoAnswer, Request, Response, Source, Upstream
from evalkit.adapters.tap.tape_calls import Asked, Call, asked
from evalkit.model.errors import CannotCheck

if TYPE_CHECKING:
    from evalkit.adapters.tap.tape_take import Take

_ADVICE = "If the change is meant, run with `--tape update`; if it varies, add it to tap.ignore"
_REMEMBERED = (("previous_response_id",), ("conversation",), ("conversation", "id"))


@dataclass
class _Live:
    request: Asked
    leaves: Leaves
    take: "Take | None" = None


class Replayer(Source):
    """It never goes upstream. `name` says in a miss where the recording is from. If it
    `repeats`, a recorded request may be sent any number of times.
    """

    def __init__(
        self,
        recorded: Sequence[Call],
        ignore: Sequence[str] = (),
        name: str = "the recording",
        *,
        advice: str = "record it with `--tape update`",
        repeats: bool = False,
    ) -> None:
        self.recorded, self._name = recorded, name
        self._advice, self._repeats = advice, repeats
        self._matcher = Matcher(ignore)
        self._leaves: dict[int, Leaves] = {}
        self._unused = list(range(len(recorded)))
        self._miss: Miss | None = None
        self._lock = threading.Lock()

    def answer(self, request: Request, upstream: Upstream) -> Response:
        sent, leaves = self._read(request)
        with self._lock:
            if call := self._use(sent.to, leaves):
                return call.response.replayed()
            miss = Miss(self._explain(sent.to, leaves))
            self._miss, self.has_missed = self._miss or miss, True
            raise miss

    def finish(self, *, is_whole: bool) -> None:
        if self._miss:
            raise self._miss

    def _read(self, request: Request) -> tuple[Asked, Leaves]:
        try:
            sent = asked(request)
        except RecursionError:
            raise NoAnswer("a request is nested too deep for a tape") from None
        return sent, self._leaves_in(sent)

    def _leaves_in(self, request: Asked) -> Leaves:
        try:
            return self._matcher.leaves(request.body)
        except (CannotCheck, RecursionError) as error:
            raise NoAnswer(f"a request cannot be held against its tape: {error}") from None

    def _leaves_of(self, index: int) -> Leaves:
        if index not in self._leaves:
            self._leaves[index] = self._leaves_in(self.recorded[index].request)
        return self._leaves[index]

    def _use(self, to: str, leaves: Leaves) -> Call | None:
        for index in range(len(self.recorded)) if self._repeats else self._unused:
            if self.recorded[index].request.to == to and self._leaves_of(index) == leaves:
                self._unused = [each for each in self._unused if each != index]
                return self.recorded[index]
        return None

    def _explain(self, to: str, leaves: Leaves) -> str:
        def distance(index: int) -> tuple[bool, bool, int]:
            apart = len(differing(self._leaves_of(index), leaves))
            is_spent = index not in self._unused and apart > 0
            return self.recorded[index].request.to != to, is_spent, apart

        number = len(self.recorded) - len(self._unused) + 1
        missed = f"request {number} to the model is not in {self._name}"
        if not self.recorded:
            return f"{missed}, which holds none; {self._advice}"
        index = min(range(len(self.recorded)), key=distance)
        rows = describe_difference(self._leaves_of(index), leaves)
        if (then := self.recorded[index].request.to) != to:
            rows.insert(0, f"the address: recorded {then}, sent {to}")
        rows = rows or ["nothing: it is sent more often than it was recorded"]
        nearest = f"{missed}. It differs from the nearest, request {index + 1}, in"
        return "\n".join([nearest, *(f"  {row}" for row in rows), _ADVICE])


class Recorder(Replayer):
    """Replays what `recorded` has, and sends the rest upstream. `keep` is given the trial's
    calls, and the recorded ones that it did not use, unless some request has no whole response.
    """

    def __init__(
        self,
        keep: Callable[[list[Call], list[Call]], object],
        recorded: Sequence[Call] = (),
        ignore: Sequence[str] = (),
        *,
        repeats: bool = False,
    ) -> None:
        super().__init__(recorded, ignore, repeats=repeats)
        self._keep = keep
        self._made: list[Call | _Live] = []
        self._went_live = False

    def answer(self, request: Request, upstream: Upstream) -> Response:
        sent, leaves = self._read(request)
        with self._lock:
            # Such a request leaves out its history, which is no longer the recorded one.
            has_parted = self._went_live and any(
                leaves.get(p, "null") != "null" for p in _REMEMBERED
            )
            if call := None if has_parted else self._use(sent.to, leaves):
                self._made.append(call)
                return call.response.replayed()
            self._went_live, live = True, _Live(sent, leaves)
            self._made.append(live)
        from evalkit.adapters.tap.tape_take import Take

        live.take = Take(upstream(request))
        return live.take.passing()

    def finish(self, *, is_whole: bool) -> None:
        if not is_whole:
            return
        with self._lock:
            made, unused = list(self._made), [self.recorded[index] for index in self._unused]
        if not self._went_live:  # in the recorded order, since parallel requests come in any
            made = [call for n, call in enumerate(self.recorded) if n not in self._unused]
        calls: list[Call] = []
        unanswered: list[Leaves] = []
        for each in made:
            if isinstance(each, Call):
                calls.append(each)
            elif response := each.take and each.take.kept():
                calls.append(Call(each.request, response))
                unanswered = [leaves for leaves in unanswered if leaves != each.leaves]
            else:
                unanswered.append(each.leaves)
        if self._repeats:
            requests = [call.request for call in calls]
            calls = [call for n, call in enumerate(calls) if call.request not in requests[:n]]
        if not unanswered:
            self._keep(calls, unused)
