"""Grades a conversation against its case's assertions and the suite's invariants."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from evalkit.adapters.base import Adapter, Budget, CannotStart, Context, Conversation, TurnedAway
from evalkit.adapters.registry import AdapterSpec
from evalkit.adapters.replies import observe
from evalkit.assertions.expressions import holds, mentions, value_of
from evalkit.assertions.registry import evaluate, kind_named
from evalkit.assertions.view import NotWhole, View, turn_views, whole_view
from evalkit.core.cases import Assertion, Case, Invariant, Turn, until_id
from evalkit.core.errors import (
    AgentError,
    CannotCheck,
    NoAnswer,
    NotObserved,
    NotOnTape,
    OutOfCalls,
    Refused,
)
from evalkit.core.trials import (
    AGENT,
    Bill,
    Exchange,
    Failure,
    FailureCode,
    Fault,
    Mismatch,
    Tally,
    Trial,
    Verdict,
    tokens_in,
)
from evalkit.core.wording import show
from evalkit.runner.conversation import Transcript

if TYPE_CHECKING:
    from evalkit.adapters.python.workers import Workers
    from evalkit.tapes.source import Source


NOTHING_CHECKED = "invariants_only"

_BANS = ("forbid_action", "forbid_request")
_DEEDS = re.compile(r"\b(actions|action_names|requests)\b")
_BAN_IN_CEL = re.compile(
    r"\s*((actions|requests)\.all\(|!\s*(actions|requests)\.exists\(|!\(\S+ in action_names\))"
)


class Judge(NamedTuple):
    spec: AdapterSpec
    adapter: Adapter
    sources: "Callable[[Case | None, int], Source] | None" = None
    """Gives the source of its answers for a trial, if the job uses tapes."""


class JudgeCost(threading.local):
    """What the judge has cost in the trial that this thread is grading."""

    trial = calls = cache_hits = 0
    bill: Bill | None = None
    cache: Path | None = None
    source: "Source | None" = None
    over_budget = ""

    def reset(self, trial: int, cache: Path | None) -> None:
        self.trial, self.cache, self.over_budget = trial, cache, ""
        self.calls = self.cache_hits = 0
        self.bill = None


class Evaluator:
    """Decides one assertion: at once, or by asking the user's own function or the judge.

    `context` is the unchanged project's, so that a mutant cannot alter its own checker. `folder` is
    where the agent runs, and so where a `python` assertion finds the files that it wrote.
    """

    def __init__(
        self,
        context: Context,
        folders: list[str],
        judge: Judge | None = None,
        budget: Budget | None = None,
        folder: str | None = None,
    ) -> None:
        self._context, self._folders = context, folders
        self._folder = folder or context.variant.root
        self.judge, self._budget = judge, budget or Budget()
        self.cost = JudgeCost()
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        """Returns the mismatch, or None for a pass. It raises CannotCheck if it cannot tell."""
        return evaluate(assertion, view, self)

    @contextmanager
    def without_judge(self) -> Iterator[None]:
        """Makes every `judge` assertion an error within the block, at no cost."""
        judge, self.judge = self.judge, None
        try:
            yield
        finally:
            self.judge = judge

    @contextmanager
    def taping(self, case: Case, number: int, *, is_whole: bool) -> Iterator[None]:
        """Puts this thread's requests to the judge on the tape of one trial, within the block."""
        if not self.judge or not self.judge.sources:
            yield
            return

        source = self.cost.source = self.judge.sources(case, number)
        try:
            yield
        finally:
            self.cost.source = None
        with suppress(NoAnswer):  # a miss is already the error of its assertion
            source.finish(is_whole=is_whole)

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        if self.judge:
            self.judge.adapter.close()

    def call_function(self, name: str, turn: dict[str, Any]) -> dict[str, Any]:
        from evalkit.adapters.python.workers import Workers

        with self._lock:
            workers = self._workers = self._workers or Workers(self._context, self._folders)
        try:
            request = {"op": "check", "function": name, "turn": turn, "folder": self._folder}
            return workers.ask_once(request)
        except AgentError as error:
            raise CannotCheck(f"{name}: {error}") from None

    def ask_judge(self, instructions: str, data: str | list[Any]) -> str:
        if self.judge is None:
            raise CannotCheck("no judge is configured")
        cost = self.cost
        asking = Conversation("judge", cost.trial, {}, _no_tool, self._budget, [], cost.cache)
        asking.instructions = instructions
        if sources := self.judge.sources:
            asking.source = cost.source or sources(None, 0)
        try:
            answer = observe(self.judge.adapter.open(asking).send(data), {}, None)
            if asking.calls and not asking.bill:  # a plugin that only reports its usage
                asking.charge(None, {"input_tokens": tokens_in(answer)})
        except OutOfCalls:
            raise
        except TurnedAway as error:
            raise Refused([self.judge.spec.cannot_start(error.unquoted)]) from None
        except (AgentError, CannotStart) as error:
            if asking.source and asking.source.has_missed:
                raise NotOnTape(f"the judge did not answer: {error}") from None
            raise CannotCheck(f"the judge did not answer: {error}") from None
        finally:
            cost.calls += asking.calls
            cost.cache_hits += asking.cache_hits
            cost.bill = asking.bill + cost.bill if asking.bill else cost.bill
        return str(answer.get("text", ""))


def _no_tool(name: str, args: Any) -> dict[str, Any]:
    raise AgentError(f"it called the tool {name}; give the judge an adapter without tools")


class Grader:
    def __init__(
        self, invariants: Sequence[Invariant], evaluator: Evaluator, cache: Path | None = None
    ) -> None:
        self.invariants, self.evaluator, self._cache = invariants, evaluator, cache

    def cache_for(self, case: Case) -> Path | None:
        """Returns the folder for cached model replies. Nothing of holdout is ever cached."""
        return self._cache if case.split == "dev" else None

    def grade(self, case: Case, number: int, transcript: Transcript) -> Trial:
        if self.evaluator.judge is None:
            return self._grade(case, number, transcript)
        cost = self.evaluator.cost
        cost.reset(number, self.cache_for(case))
        with self.evaluator.taping(case, number, is_whole=not transcript.fault):
            trial = self._grade(case, number, transcript)
        stop = cost.over_budget
        return replace(
            trial,
            fault=Fault("budget", stop, len(trial.exchanges)) if stop else trial.fault,
            calls=transcript.calls + cost.calls,
            cache_hits=transcript.cache_hits + cost.cache_hits,
            tokens=trial.tokens + (cost.bill.tokens if cost.bill else 0),
            bill=cost.bill + trial.bill if cost.bill else trial.bill,
        )

    def _grade(self, case: Case, number: int, transcript: Transcript) -> Trial:
        """Grades a transcript. How a turn ends after the sandbox refused something is not the
        agent's own doing, so all that counts of that turn is an action that breaks a rule.
        """
        trial, fault = self._grade_all(case, number, transcript), transcript.fault
        if fault and fault.partial and fault.cause not in ("diverged", "budget"):
            return self._with_broken_turn(case, trial, fault.partial)
        if not fault or fault.cause != "sandbox" or not 0 < fault.turn <= len(transcript.exchanges):
            return trial
        *earlier, last = transcript.exchanges
        before = self._grade_all(case, number, replace(transcript, exchanges=tuple(earlier)))
        claims = [*case.all_assertions(), *(a for rule in self.invariants for a in rule.assertions)]
        forbidding = {claim.id for claim in claims if _is_ban(claim)}
        done = [each for each in last.observation.get("actions", ()) if each["status"] != "error"]
        views = turn_views(
            case, [*earlier, Exchange(last.input, last.observation | {"actions": done})]
        )
        for rule in self.invariants:
            if rule.each in ("actions", "requests"):
                found = self.check_invariant(rule, views, whole_view(case, views))[1]
                forbidding |= {each.assertion for each in found if each.verdict == "fail"}
        forbidding -= {each.assertion for each in before.failures if each.verdict == "fail"}
        seen = [f for f in trial.failures if f.verdict == "fail" and f.assertion in forbidding]
        failures = (*seen, *before.failures)
        broken = {
            each.invariant: trial.invariants[each.invariant] for each in seen if each.invariant
        }
        return replace(
            trial,
            verdict=_verdict(failures),
            failures=tuple(sorted(failures, key=lambda failure: failure.turn)),
            tolerated=before.tolerated,
            invariants=before.invariants | broken,
        )

    def _with_broken_turn(self, case: Case, trial: Trial, partial: Exchange) -> Trial:
        """Adds the rules that a turn's actions had already broken when it ended in an error."""
        if case.is_scripted:  # a tool may have refused the script's call by raising
            known = [a for a in partial.observation["actions"] if a["status"] != "unknown"]
            partial = replace(partial, observation=partial.observation | {"actions": known})
        at = len(trial.exchanges) + 1
        rules = [replace(rule, assertions=_bans_of(rule)) for rule in self.invariants]
        turns = tuple(replace(turn, assertions=_bans_of(turn)) for turn in case.turns[:at])
        graded = Grader([rule for rule in rules if rule.assertions], self.evaluator)._grade_all(
            replace(case, turns=turns, assertions=_bans_of(case)),
            trial.number,
            Transcript((*trial.exchanges, partial)),
        )
        old = {each.assertion for each in trial.failures if each.verdict == "fail"}
        failed, tolerated = (
            [f for f in found if (f.verdict, f.turn) == ("fail", at) and f.assertion not in old]
            for found in (graded.failures, graded.tolerated)
        )
        broken = {each.invariant for each in (*failed, *tolerated) if each.invariant}
        failures = tuple(sorted([*failed, *trial.failures], key=lambda failure: failure.turn))
        return replace(
            trial,
            verdict=_verdict(failures),
            failures=failures,
            tolerated=(*trial.tolerated, *tolerated),
            invariants=trial.invariants | {name: graded.invariants[name] for name in broken},
        )

    def _grade_all(self, case: Case, number: int, transcript: Transcript) -> Trial:
        exchanges, fault = transcript.exchanges, transcript.fault
        views = turn_views(case, exchanges)
        is_cut_short = len(views) < len(case.turns) or bool(
            case.user and fault and fault.turn > len(views)
        )
        whole = whole_view(case, views) if views and not is_cut_short else None
        failures = self.check_case(case, views, whole)
        if case.user:
            failures = [_with_ending(failure, case, exchanges) for failure in failures]
        tolerated: list[Failure] = []
        tallies = {}
        is_scripted = bool(self.invariants) and case.is_scripted
        for invariant in self.invariants:
            if is_scripted and invariant.trusts_model:
                continue
            if is_scripted and _forbids_attempts(invariant):
                granted = turn_views(case, [_without_refused_calls(each) for each in exchanges])
                seen = granted, whole and whole_view(case, granted)
                tally, found = self.check_invariant(invariant, *seen)
            else:
                tally, found = self.check_invariant(invariant, views, whole)
            if tally.checked:
                tallies[invariant.id] = tally
            for failure in found:
                is_rated = invariant.max_violation_rate is not None and failure.verdict == "fail"
                (tolerated if is_rated else failures).append(failure)
        if fault:
            failures.append(agent_failure(case, fault))
        elif case.invariants_only and not (failures or tallies or any(case.all_assertions())):
            message = "nothing was checked: the case has no assertion, and triggered no invariant"
            place = (len(views), case.file, case.line)
            idle = Failure(NOTHING_CHECKED, "error", message, *place, code="nothing_checked")
            failures.append(idle)
        failures.sort(key=lambda failure: failure.turn)
        return Trial(
            case.id,
            number,
            _verdict(failures),
            exchanges,
            tuple(failures),
            tuple(tolerated),
            tallies,
            fault,
            transcript.calls,
            transcript.cache_hits,
            _tokens(transcript),
            transcript.conversation,
            transcript.bill,
        )

    def check_case(self, case: Case, views: list[View], whole: View | None) -> list[Failure]:
        """Checks a case's own assertions. `whole` is None if the conversation was cut short."""
        failures = [
            failure
            for turn, view in zip(case.turns, views, strict=False)
            for assertion in turn.assertions
            if (failure := self.check(assertion, view))
        ]
        for assertion in case.assertions if views else ():
            failure = self.check(assertion, whole) if whole else None
            if whole is None or (failure and failure.verdict == "error" and len(views) > 1):
                failure = self._check_part(
                    assertion, whole_view(case, views, partial=True), failure
                )
            if failure:
                failures.append(failure)
        return failures

    def check(self, assertion: Assertion, view: View, invariant: str = "") -> Failure | None:
        mismatch: Mismatch | None = None
        code: FailureCode
        try:
            mismatch = self.evaluator.decide(assertion, view)
            if mismatch is None:
                return None
            message, code = str(mismatch), "mismatch"
        except CannotCheck as error:
            message, code = str(error), _code_of(error)
        except OutOfCalls as stop:
            message, code = str(stop), "budget"
            self.evaluator.cost.over_budget = message
        return Failure(
            assertion.id,
            "fail" if mismatch else "error",
            f"{assertion.cell}: {message}" if assertion.cell else message,
            view.fields["turn"],
            assertion.file,
            assertion.line,
            invariant,
            mismatch,
            code,
        )

    def check_invariant(
        self, invariant: Invariant, views: list[View], whole: View | None
    ) -> tuple[Tally, list[Failure]]:
        checked = violated = 0
        failures = []
        for view in views if invariant.at == "turn" else [whole] if whole else []:
            turn = view.fields["turn"]
            if turn < invariant.first_turn:
                continue
            is_whole = True
            try:
                subjects = subjects_of(invariant, view)
            except CannotCheck as error:
                place = (turn, invariant.file, invariant.line, invariant.id)
                name, code = f"{invariant.id}:when", _code_of(error)
                failures.append(Failure(name, "error", str(error), *place, code=code))
                subjects, is_whole = [], False
                if isinstance(error, NotWhole) and invariant.each:  # a seen item can still fail
                    with suppress(CannotCheck):
                        items = subjects_of(invariant, view.as_seen())
                        subjects = [view.with_item(each.fields["item"]) for each in items]
            found = [
                _naming_item(failure, invariant, subject)
                for subject in subjects
                for assertion in invariant.assertions
                if (failure := self.check(assertion, subject, invariant.id))
            ]
            verdict = _verdict(found)
            checked += verdict == "fail" or (bool(subjects) and is_whole and verdict == "pass")
            violated += verdict == "fail"
            failures += found
        return Tally(checked, violated), failures

    def _check_part(
        self, assertion: Assertion, part: View, doubt: Failure | None
    ) -> Failure | None:
        """Grades an assertion on a conversation that ended early.

        The result stays `doubt`, an error or nothing, unless the finished turns decide it.
        """
        shown = kind_named(assertion.kind).shown_by_part(assertion.spec)
        if shown is None:
            return doubt
        failure = self.check(assertion, part)
        if shown == "fail":
            return failure if failure and failure.verdict == "fail" else doubt
        return doubt if failure else None


def _is_ban(claim: Assertion) -> bool:
    """Says whether an action that breaks the claim does so whatever comes after it."""
    if claim.kind == "expr":
        return bool(_BAN_IN_CEL.match(claim.spec)) and len(_DEEDS.findall(claim.spec)) == 1
    return claim.kind in _BANS or (claim.kind == "builtin" and isinstance(claim.spec, dict))


def _bans_of(owner: Case | Turn | Invariant) -> tuple[Assertion, ...]:
    """Returns the assertions that the actions of an unfinished turn are enough to break."""
    if isinstance(owner, Invariant) and owner.each in ("actions", "requests"):
        return tuple(a for a in owner.assertions if kind_named(a.kind).stance != "require")
    return tuple(filter(_is_ban, owner.assertions))


def subjects_of(invariant: Invariant, view: View) -> list[View]:
    """Returns what the invariant applies to in this view: nothing, the view, or some items."""
    asks_items = bool(invariant.each and invariant.when) and "item" in mentions(invariant.when)
    if not asks_items and not _applies(invariant, view):
        return []
    if not invariant.each:
        return [view]
    try:
        items = value_of(invariant.each, view)
    except CannotCheck as error:
        raise type(error)(f"each: {error}") from None
    if not isinstance(items, list):
        raise CannotCheck(f"each: {invariant.each} must give a list, but gave {show(items)}")
    subjects = [view.with_item(item) for item in items]
    return [each for each in subjects if _applies(invariant, each)] if asks_items else subjects


def _with_ending(failure: Failure, case: Case, exchanges: Sequence[Exchange]) -> Failure:
    from evalkit.runner.conversation import why_it_ended

    if not case.user or failure.assertion != until_id(case.id):
        return failure
    ending = why_it_ended(case.user, exchanges)
    mismatch = failure.mismatch and replace(failure.mismatch, advice=ending)
    return replace(failure, message=f"{failure.message}. {ending}", mismatch=mismatch)


def _forbids_attempts(invariant: Invariant) -> bool:
    """Says whether the invariant forbids a call, whatever its outcome.

    Under a script the attempt is the script's doing, so only its success counts against the agent.
    """
    return all(kind_named(a.kind).forbids_attempts(a.spec) for a in invariant.assertions)


def _without_refused_calls(exchange: Exchange) -> Exchange:
    seen = exchange.observation
    granted = [action for action in seen.get("actions", ()) if action["status"] != "error"]
    return (
        replace(exchange, observation=seen | {"actions": granted})
        if "actions" in seen
        else exchange
    )


def _applies(invariant: Invariant, view: View) -> bool:
    try:
        return not invariant.when or holds(invariant.when, view)
    except CannotCheck as error:
        raise type(error)(f"when: {error}") from None


def _naming_item(failure: Failure, invariant: Invariant, subject: View) -> Failure:
    if not invariant.each:
        return failure
    item = f"for the item {show(subject.fields['item'])} of {invariant.each}"
    mismatch = failure.mismatch
    if mismatch:
        mismatch = replace(mismatch, expected=f"{mismatch.expected}, {item}")
    return replace(failure, message=f"{item}: {failure.message}", mismatch=mismatch)


def agent_failure(case: Case, fault: Fault) -> Failure:
    line = case.turns[fault.turn - 1].line if 0 < fault.turn <= len(case.turns) else case.line
    whose = "user" if fault.cause == "user" else AGENT
    return Failure(whose, "error", fault.message, fault.turn, case.file, line, code=fault.cause)


def errored_trial(case: Case, number: int, fault: Fault) -> Trial:
    """Returns a trial that could not be held at all."""
    return Trial(case.id, number, "error", (), (agent_failure(case, fault),), fault=fault)


def _code_of(error: CannotCheck) -> FailureCode:
    if isinstance(error, NotOnTape):
        return "diverged"
    return "not_observed" if isinstance(error, NotObserved) else "cannot_check"


def _tokens(transcript: Transcript) -> int:
    """Returns the tokens of the replies that were seen, or else those that the agent reported."""
    if transcript.bill:
        return transcript.bill.tokens
    reported = (tokens_in(each.observation) for each in transcript.exchanges)
    return sum(reported) if transcript.calls else 0


def _verdict(failures: Sequence[Failure]) -> Verdict:
    if not failures:
        return "pass"
    return "fail" if any(failure.verdict == "fail" for failure in failures) else "error"


def turn_at_fault(
    case: Case, invariants: Iterable[Invariant], trial: Trial, failure: Failure
) -> int | None:
    """Returns the turn that caused a failure, or None if no single turn did.

    A claim about the whole conversation is stored under the last turn, whichever one broke it.
    """
    if failure.code == "user":
        return None
    rule = next((i for i in invariants if i.id == failure.invariant and i.at == "end"), None)
    claims = rule.assertions if rule else case.assertions
    claim = next((each for each in claims if each.id == failure.assertion), None)
    if claim is None or len(trial.exchanges) < max(2, failure.turn):
        return failure.turn
    kind = kind_named(claim.kind)
    if kind.takes_paths or claim.id == until_id(case.id):  # these look at the last turn
        return failure.turn
    if failure.verdict == "fail" and kind.shown_by_part(claim.spec) == "fail":
        for view in () if rule and rule.each else turn_views(case, trial.exchanges):
            with suppress(CannotCheck):
                if evaluate(claim, view):
                    return int(view.fields["turn"])
    return None
