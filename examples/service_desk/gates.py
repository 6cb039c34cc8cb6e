"""Stage 3: decide which actions are allowed, and give a reason for each closed gate."""

from enum import StrEnum
from typing import NamedTuple

from .actions import QUESTIONS, Action
from .events import Event, Kind
from .state import ADDRESS, Permission, Request, State, Status


class Reason(StrEnum):
    NO_FOLLOWUP_INTENT = "NO_FOLLOWUP_INTENT"
    PURE_KNOWLEDGE_QUERY = "PURE_KNOWLEDGE_QUERY"
    MISSING_UNIT = "MISSING_UNIT"
    MISSING_CONTACT = "MISSING_CONTACT"
    NO_GRANTED_CHANNEL = "NO_GRANTED_CHANNEL"
    ALREADY_SUBMITTED = "ALREADY_SUBMITTED"
    PENDING_CONFIRMATION = "PENDING_CONFIRMATION"
    RETRY_NOT_AUTHORIZED = "RETRY_NOT_AUTHORIZED"


class Decision(NamedTuple):
    followup: list[Reason]  # a gate is open when no reason closes it
    submission: list[Reason]
    allowed: list[Action]


def decide(state: State, events: list[Event]) -> Decision:
    kinds = {event.kind for event in events}
    followup = _followup_gate(state, kinds)
    submission = _submission_gate(state, kinds)
    allowed = [Action.ANSWER_QUESTION] if Kind.ASK in kinds else []
    if Reason.PURE_KNOWLEDGE_QUERY not in followup:
        allowed += _next_steps(state, followup + submission, kinds)
    return Decision(followup, submission, allowed)


def usable_channel(state: State) -> str | None:
    for channel, permission in state.permissions.items():
        if permission is Permission.GRANTED and state.has(ADDRESS[channel]):
            return channel
    return None


def _followup_gate(state: State, kinds: set[Kind]) -> list[Reason]:
    if kinds - {Kind.CHOOSE} == {Kind.ASK}:
        return [Reason.PURE_KNOWLEDGE_QUERY]
    return [] if state.followup_intent else [Reason.NO_FOLLOWUP_INTENT]


def _submission_gate(state: State, kinds: set[Kind]) -> list[Reason]:
    closed = {
        Reason.MISSING_UNIT: not state.has("unit"),
        Reason.MISSING_CONTACT: not state.has("contact"),
        Reason.NO_GRANTED_CHANNEL: usable_channel(state) is None,
        Reason.ALREADY_SUBMITTED: state.request is Request.SUBMITTED,
        Reason.PENDING_CONFIRMATION: state.request is Request.PENDING_CONFIRMATION,
        Reason.RETRY_NOT_AUTHORIZED: state.request is Request.FAILED and Kind.RETRY not in kinds,
    }
    return [reason for reason, holds in closed.items() if holds]


def _next_steps(state: State, reasons: list[Reason], kinds: set[Kind]) -> list[Action]:
    if Reason.ALREADY_SUBMITTED in reasons:
        if Kind.RECEIPT in kinds:
            return [Action.REPORT_SUBMITTED_AND_SUMMARY]
        return [Action.REPORT_ALREADY_SUBMITTED]
    if Reason.PENDING_CONFIRMATION in reasons:
        return [Action.REPORT_UNCONFIRMED_AND_SUMMARY]
    if Reason.NO_FOLLOWUP_INTENT in reasons:
        return [Action.OFFER_HELP]
    if Reason.RETRY_NOT_AUTHORIZED in reasons:
        return [Action.REPORT_FAILURE_SAFE]
    return _questions(state) if reasons else [Action.SUBMIT_REQUEST]


def _questions(state: State) -> list[Action]:
    """Ask for what is missing, unless a refusal has made the request impossible."""
    declined = {name for name, slot in state.slots.items() if slot.status is Status.DECLINED}
    channels = [
        channel
        for channel, permission in state.permissions.items()
        if permission is not Permission.DENIED and ADDRESS[channel] not in declined
    ]
    missing = {name for name in ("unit", "contact") if not state.has(name)}
    if missing & declined or not channels:
        return [Action.EXPLAIN_CANNOT_SUBMIT]
    if usable_channel(state) is None:
        # Stay with a channel that the user has chosen, if there is one.
        chosen = [c for c in channels if state.permissions[c] is Permission.GRANTED]
        missing |= {c if state.has(ADDRESS[c]) else ADDRESS[c] for c in chosen or channels}
    if state.slots["product_option"].status is Status.CONFLICT:
        missing.add("product_option")
    return [action for action, subject in QUESTIONS.items() if subject in missing]
