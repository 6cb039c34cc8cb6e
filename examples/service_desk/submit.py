"""Stage 5: record the attempt, build the tool call, and read its receipt."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .events import Event, Evidence, Kind
from .gates import usable_channel
from .state import ADDRESS, Execution, Request, State


def record_attempt(state: State) -> State:
    """Until a receipt says otherwise, the request may or may not have arrived."""
    attempts = state.execution.attempts + 1
    key = state.execution.idempotency_key or _new_key(state)
    execution = Execution(attempts, f"submit-{attempts}", key)
    return replace(state, request=Request.PENDING_CONFIRMATION, execution=execution)


def arguments(state: State) -> dict[str, object]:
    """An address that the user has not let us use is not passed on."""
    channel = usable_channel(state)
    unused = {address for other, address in ADDRESS.items() if other != channel}
    return {
        **{name: value for name, value in state.facts().items() if name not in unused},
        "channel": channel,
        "product": state.product,
        "idempotency_key": state.execution.idempotency_key,
    }


def read_receipt(answer: Mapping[str, Any]) -> tuple[Event, str | None]:
    """Return the event, and the ticket system's message for the user if it sent one."""
    result = answer["result"] if isinstance(answer.get("result"), dict) else {}
    outcome, reference = answer["status"], result.get("receipt")
    if outcome == "ok" and not reference:
        outcome = "unknown"  # "ok" with no receipt proves nothing
    evidence = Evidence(json.dumps([answer["status"], reference]), None)
    return Event(Kind.RECEIPT, outcome, reference, evidence), result.get("message")


def _new_key(state: State) -> str:
    # Made from the content, so that the same conversation always gives the same output.
    return f"{zlib.crc32(json.dumps(state.facts()).encode()):08x}"
