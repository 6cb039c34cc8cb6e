"""Stage 7: veto a draft that says too much. The validator never rewrites one."""

import re

from .gates import Reason
from .state import Permission, Request, State

CLAIM = re.compile(r"(?i)\bsubmitted\b|已经?提交")
PROMISE = re.compile(r"(?i)\bwill (?:call|message|contact)\b|联系您")
CALL = re.compile(r"(?i)\bwill call\b|电话联系您")


def veto(draft: str, state: State) -> str | None:
    """Return why the draft must not be sent, or None if it may be."""
    if any(reason in draft for reason in Reason):
        return "INTERNAL_CODE"
    if state.request is not Request.SUBMITTED and (CLAIM.search(draft) or PROMISE.search(draft)):
        return "UNBACKED_CLAIM"
    if state.permissions["PHONE_CALL"] is not Permission.GRANTED and CALL.search(draft):
        return "UNWANTED_CALL"
    return None
