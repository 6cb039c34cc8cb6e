"""What the agent remembers between turns."""

from dataclasses import dataclass, field
from enum import StrEnum

FIELDS = ("unit", "contact", "phone", "alt_channel", "product_option")
# The field that holds each channel's address.
ADDRESS = {"PHONE_CALL": "phone", "IM": "alt_channel"}


class Status(StrEnum):
    UNKNOWN = "UNKNOWN"
    VALID = "VALID"
    INVALID = "INVALID"
    DECLINED = "DECLINED"
    CONFLICT = "CONFLICT"
    STALE = "STALE"
    CLEARED = "CLEARED"


class Permission(StrEnum):
    UNKNOWN = "UNKNOWN"
    GRANTED = "GRANTED"
    DENIED = "DENIED"


class Request(StrEnum):
    NOT_STARTED = "NOT_STARTED"
    PENDING_CONFIRMATION = "PENDING_CONFIRMATION"
    SUBMITTED = "SUBMITTED"
    FAILED = "FAILED"


@dataclass
class Slot:
    status: Status = Status.UNKNOWN
    value: str | None = None


@dataclass
class Execution:
    """The latest attempt to submit."""

    attempts: int = 0
    action_id: str | None = None
    idempotency_key: str | None = None
    attempt_status: str | None = None
    last_observation: str | None = None


@dataclass
class State:
    followup_intent: bool
    slots: dict[str, Slot] = field(default_factory=lambda: {name: Slot() for name in FIELDS})
    permissions: dict[str, Permission] = field(
        default_factory=lambda: dict.fromkeys(ADDRESS, Permission.UNKNOWN)
    )
    product: str | None = None
    request: Request = Request.NOT_STARTED
    execution: Execution = field(default_factory=Execution)
    last_given: str | None = None  # the field that "I meant ..." corrects
    version: int = 0

    def has(self, name: str) -> bool:
        return self.slots[name].status is Status.VALID

    def facts(self) -> dict[str, str | None]:
        """The only values that may be said or sent."""
        return {name: slot.value for name, slot in self.slots.items() if self.has(name)}

    def phase(self) -> str:
        if self.request is not Request.NOT_STARTED:
            return "SUMMARIZED"
        return "COLLECTING" if self.followup_intent else "ANSWERING"

    def to_json(self) -> dict[str, object]:
        return {
            **{name: vars(slot).copy() for name, slot in self.slots.items()},
            "channel_permission": self.permissions.copy(),
            "product": self.product,
            "followup_intent": self.followup_intent,
            "service_request": {"status": self.request},
            "execution": vars(self.execution).copy(),
            "phase": self.phase(),
            "version": self.version,
        }
