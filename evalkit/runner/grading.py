"""From a conversation to a trial's verdict."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from evalkit.assertions.expressions import holds, mentions, value_of
from evalkit.assertions.registry import kind_named
from evalkit.assertions.view import View
from evalkit.model.case import Assertion, Case, Invariant
from evalkit.model.errors import CannotCheck, NotObserved, NotOnTape, OutOfCalls
from evalkit.model.observation import tokens_in
from evalkit.model.trial import (
    AGENT,
    Exchange,
    Failure,
    FailureCode,
    Fault,
    Mismatch,
    Tally,
    Trial,
    Verdict,
)
from evalkit.model.user import until_id
from evalkit.model.wording import show
from evalkit.runner.conversation import Transcript
from evalkit.runner.deciding import Decider
from evalkit.runner.views import turn_views, whole_view

NOTHING_CHECKED = "invariants_only"


class Grader:
    def __init__(
        self, invariants: Sequence[Invariant], decider: Decider, cache: Path | None = None
    ) -> None:
        self.invariants, self.decider, self._cache = invariants, decider, cache

    def cache_for(self, case: Case) -> Path | None:
        """Nothing of a holdout case is ever cached."""
        return self._cache if case.split == "dev" else None

    def grade(self, case: Case, number: int, transcript: Transcript) -> Trial:
        if self.decider.judge is None:
            return self._grade(case, number, transcript)
        cost = self.decider.cost
        cost.reset(number, self.cache_for(case))
        with self.decider.taping(case, number, is_whole=not transcript.fault):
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
        """`whole` is None if the conversation was cut short."""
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
            mismatch = self.decider.decide(assertion, view)
            if mismatch is None:
                return None
            message, code = str(mismatch), "mismatch"
        except CannotCheck as error:
            message, code = str(error), _code_of(error)
        except OutOfCalls as stop:
            message, code = str(stop), "budget"
            self.decider.cost.over_budget = message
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
            try:
                subjects = subjects_of(invariant, view)
            except CannotCheck as error:
                place = (turn, invariant.file, invariant.line, invariant.id)
                name, code = f"{invariant.id}:when", _code_of(error)
                failures.append(Failure(name, "error", str(error), *place, code=code))
                continue
            found = [
                _naming_item(failure, invariant, subject)
                for subject in subjects
                for assertion in invariant.assertions
                if (failure := self.check(assertion, subject, invariant.id))
            ]
            verdict = _verdict(found)
            checked += bool(subjects) and verdict != "error"
            violated += verdict == "fail"
            failures += found
        return Tally(checked, violated), failures

    def _check_part(
        self, assertion: Assertion, part: View, doubt: Failure | None
    ) -> Failure | None:
        """The doubt stands, unless what there is of the conversation settles it."""
        shown = kind_named(assertion.kind).shown_by_part(assertion.spec)
        if shown is None:
            return doubt
        failure = self.check(assertion, part)
        if shown == "fail":
            return failure if failure and failure.verdict == "fail" else doubt
        return doubt if failure else None


def subjects_of(invariant: Invariant, view: View) -> list[View]:
    """What the invariant applies to in this view: nothing, the view, or each of its items."""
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
    from evalkit.runner.users import why_it_ended

    if not case.user or failure.assertion != until_id(case.id):
        return failure
    ending = why_it_ended(case.user, exchanges)
    mismatch = failure.mismatch and replace(failure.mismatch, advice=ending)
    return replace(failure, message=f"{failure.message}. {ending}", mismatch=mismatch)


def _forbids_attempts(invariant: Invariant) -> bool:
    """Under a script the attempt is the script's doing, and only its success is the agent's."""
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


def _code_of(error: CannotCheck) -> FailureCode:
    if isinstance(error, NotOnTape):
        return "diverged"
    return "not_observed" if isinstance(error, NotObserved) else "cannot_check"


def _tokens(transcript: Transcript) -> int:
    """Those of the replies that were seen, or else those that the agent reported."""
    if transcript.bill:
        return transcript.bill.tokens
    reported = (tokens_in(each.observation) for each in transcript.exchanges)
    return sum(reported) if transcript.calls else 0


def _verdict(failures: Sequence[Failure]) -> Verdict:
    if not failures:
        return "pass"
    return "fail" if any(failure.verdict == "fail" for failure in failures) else "error"
