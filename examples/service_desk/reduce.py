"""Stage 2: fold events into a new state. The old state is left as it was."""

import re
from copy import deepcopy

from .events import Event, Kind
from .state import ADDRESS, Permission, Request, Slot, State, Status

PHONE_NUMBER = re.compile(r"\+?\d{7,15}")
# Any other outcome is unknown, and leaves the request pending.
SETTLED = {"ok": Request.SUBMITTED, "error": Request.FAILED}


def reduce(before: State, events: list[Event]) -> State:
    state = deepcopy(before)
    # The product goes first, so that an option named in the same turn belongs to it.
    for event in sorted(events, key=lambda event: event.kind is not Kind.CHOOSE):
        match event.kind:
            case Kind.PROVIDE | Kind.CORRECT:
                state.slots[event.subject] = _filled(state.slots[event.subject], event)
                state.last_given = event.subject
            case Kind.DECLINE:
                state.slots[event.subject] = Slot(Status.DECLINED)
            case Kind.WITHDRAW:
                _withdraw(state, event.subject)
            case Kind.GRANT:
                state.permissions[event.subject] = Permission.GRANTED
                state.followup_intent = True  # "call me" is a wish as well as a permission
            case Kind.DENY:
                state.permissions[event.subject] = Permission.DENIED
            case Kind.WISH:
                state.followup_intent = True
            case Kind.CANCEL:
                state.followup_intent = False
            case Kind.CHOOSE:
                if state.product not in (None, event.subject) and state.has("product_option"):
                    state.slots["product_option"].status = Status.STALE
                state.product = event.subject
            case Kind.RECEIPT:
                state.request = SETTLED.get(event.subject, state.request)
                state.execution.attempt_status = event.subject
                state.execution.last_observation = event.evidence.quote
    return state


def _filled(slot: Slot, event: Event) -> Slot:
    if event.kind is Kind.PROVIDE and slot.status is Status.VALID and slot.value != event.value:
        return Slot(Status.CONFLICT)
    if event.subject == "phone" and not PHONE_NUMBER.fullmatch(str(event.value)):
        return Slot(Status.INVALID, event.value)
    return Slot(Status.VALID, event.value)


def _withdraw(state: State, name: str) -> None:
    """A grant goes with its address. A refusal stays."""
    if state.slots[name].status is not Status.DECLINED:
        state.slots[name] = Slot(Status.CLEARED)
    for channel, address in ADDRESS.items():
        if address == name and state.permissions[channel] is Permission.GRANTED:
            state.permissions[channel] = Permission.UNKNOWN
