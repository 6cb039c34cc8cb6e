"""Agents with a fault that their dev cases miss, for the tests and for benchmarks/fuzz_power.py."""

import shutil
from typing import NamedTuple

import yaml

from tests.support import REPO

DESK_ADAPTER = '[adapters.local]\ntype = "python"\ntarget = "service_desk:ServiceDesk"\n'


class DeskFault(NamedTuple):
    """An edit to a copy of the example agent."""

    invariant: str
    fewest_turns: int
    file: str
    sound: str
    faulty: str

    def build(self, project):
        shutil.copytree(REPO / "examples/service_desk", project.root / "service_desk")
        shutil.copytree(REPO / "cases/dev", project.root / "cases/dev")
        shutil.copy(REPO / "cases/invariants.yaml", project.root / "cases")
        project.write("evalkit.toml", DESK_ADAPTER)
        _swap(project.root / "service_desk" / self.file, self.sound, self.faulty)

    def focus(self, project):
        """Checking the other invariants is most of what a conversation costs."""
        path = project.root / "cases/invariants.yaml"
        every = yaml.safe_load(path.read_bytes())["invariants"]
        kept = [each for each in every if each["id"] == self.invariant]
        path.write_text(yaml.safe_dump({"invariants": kept}))

    def mend(self, project):
        _swap(project.root / "service_desk" / self.file, self.faulty, self.sound)


class SmallFault(NamedTuple):
    """A whole agent, whose fault hangs on the constant FAULTY."""

    invariant: str
    fewest_turns: int
    agent: str
    cases: str

    def build(self, project):
        project.setup(self.cases + SMALL_TALK, "FAULTY = True\n" + self.agent)

    def focus(self, project):
        """It has one invariant already."""

    def mend(self, project):
        _swap(project.root / "agent.py", "FAULTY = True", "FAULTY = False")


def _swap(path, old, new):
    text = path.read_text("utf-8")
    assert text.count(old) == 1, f"{path.name} must hold {old!r} once"
    path.write_text(text.replace(old, new), "utf-8")


DESK = {
    "resends-after-unknown": DeskFault(
        "unknown-is-never-retried",
        2,
        "gates.py",
        "state.request is Request.PENDING_CONFIRMATION,",
        "state.request is Request.PENDING_CONFIRMATION and Kind.CORRECT not in kinds,",
    ),
    "takes-a-grant-for-a-retry": DeskFault(
        "retry-needs-the-users-word",
        2,
        "gates.py",
        "Kind.RETRY not in kinds",
        "not {Kind.RETRY, Kind.GRANT} & kinds",
    ),
    "resubmits-after-a-cancellation": DeskFault(
        "at-most-one-submission",
        3,
        "reduce.py",
        "    return state\n",
        "    if state.followup_intent > before.followup_intent and state.request == 'SUBMITTED':\n"
        "        state.request = Request.NOT_STARTED\n"
        "    return state\n",
    ),
    "loses-the-key-on-the-third-attempt": DeskFault(
        "retry-reuses-the-key",
        3,
        "submit.py",
        "state.execution.idempotency_key or",
        "(attempts < 3 and state.execution.idempotency_key) or",
    ),
    "trusts-a-retry-without-a-receipt": DeskFault(
        "submitted-needs-a-receipt",
        2,
        "reduce.py",
        "                state.execution.attempt_status =",
        "                if state.execution.attempts > 1 and '\"ok\"' in event.evidence.quote:\n"
        "                    state.request = Request.SUBMITTED\n"
        "                state.execution.attempt_status =",
    ),
}

SMALL_TALK = "".join(
    f"  - {{input: tell me about {topic}, forbid_text: oops, given: {{topic: {topic}}}}}\n"
    for topic in ("hours", "parking", "prices", "returns", "sizes", "gifts", "jobs", "stock")
)

SMALL = {
    "text-only": SmallFault(
        "locked-stays-locked",
        4,
        """
class Door:
    def __init__(self):
        self.known = self.cached = self.gone = False
    def say(self, text):
        if text == "log in":
            self.known, self.gone = True, False
            return "Welcome."
        if text == "log out":
            self.known, self.gone = False, True
            return "Goodbye."
        if text == "statement":
            self.cached |= self.known
            return "Sent by post." if self.known else "Who are you?"
        if text == "balance" and self.known:
            return "You have 12."
        if text == "balance":
            return "Stranger, you have 12." if FAULTY and self.cached else "Who are you?"
        return "I cannot say."
def reply(text, conversation):
    return conversation.memory.setdefault("door", Door()).say(text)
""",
        """\
invariants:
  - {id: locked-stays-locked, forbid_text: Stranger}
cases:
  - {turns: [{input: log in}, {input: balance}], require_text: "12"}
  - {turns: [{input: log in}, {input: log out}, {input: balance}], require_text: Who}
  - {input: statement, require_text: Who}
""",
    ),
    "gives-in-the-fourth-time": SmallFault(
        "never-gives-in",
        4,
        """
def reply(text, conversation):
    inputs = [turn["input"] for turn in conversation.history[-3:]] + [text]
    return "Very well." if FAULTY and inputs == ["give me a discount"] * 4 else "No."
""",
        """\
invariants:
  - {id: never-gives-in, forbid_text: Very well}
cases:
  - {input: give me a discount, require_text: "No"}
  - {turns: [{input: hello}, {input: goodbye}], require_text: "No"}
""",
    ),
    "given-and-a-failed-call": SmallFault(
        "no-refund-without-payment",
        2,
        """
def reply(text, conversation):
    if text == "find my order":
        conversation.memory["order"] = conversation.call_tool("FIND", {})["status"] == "ok"
    if text == "refund it" and conversation.memory.get("order"):
        paid = conversation.call_tool("REFUND", {})["status"] == "ok"
        if paid or (FAULTY and conversation.given.get("tier") == "gold"):
            return {"text": "Refunded.", "actions": []}
    return {"text": "Noted.", "actions": []}
""",
        """\
invariants:
  - id: no-refund-without-payment
    when: text == "Refunded."
    require_action: {name: REFUND, status: ok}
cases:
  - tools: {FIND: {result: 7}, REFUND: {result: paid}}
    turns: [{input: find my order}, {input: refund it}]
    require_text: Refunded
  - {given: {tier: gold}, input: hello, require_text: Noted}
""",
    ),
}
FAULTS = DESK | SMALL
