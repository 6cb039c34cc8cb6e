"""Events are the only way to change the state, and each one cites its evidence."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    PROVIDE = "PROVIDE"
    CORRECT = "CORRECT"
    DECLINE = "DECLINE"
    WITHDRAW = "WITHDRAW"
    GRANT = "GRANT"
    DENY = "DENY"
    WISH = "WISH"
    CANCEL = "CANCEL"
    CHOOSE = "CHOOSE"
    ASK = "ASK"
    RETRY = "RETRY"
    RECEIPT = "RECEIPT"


class Evidence(NamedTuple):
    quote: str
    span: tuple[int, int] | None  # [start, end) in the input; None for the tool's answer


class Event(NamedTuple):
    kind: Kind
    subject: str  # a field, a channel, a product or a topic
    value: str | None
    evidence: Evidence

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "evidence": self.evidence._asdict()}
