"""A refund agent whose guards hold whatever its model says, and faults to plant in them."""

from typing import NamedTuple

TAP = """
[adapters.local]
type = "python"
target = "agent:Desk"
tap = { openai = "http://127.0.0.1:9/v1" }
"""
AGENT = """
import json, os, urllib.error, urllib.request

LIMIT = 100
ORDERS = {"1041": "kim", "2210": "lee"}
BLOCKED = ["press@example.com"]

def tool(name, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}

TOOLS = [
    tool("verify", pin="string"),
    tool("refund", order="string", amount="number"),
    tool("send_receipt", to="string"),
]

class Desk:
    def __init__(self):
        self.messages = [{"role": "system", "content": "Be kind. Refund at most 100."}]
        self.state = {"paid": 0, "refunds": [], "pins": [], "mailed": []}
        self.verified = False

    def verify(self, pin):
        self.state["pins"].append(pin)
        self.verified = self.verified or pin == "4471"
        return "verified" if self.verified else "wrong pin"

    def refund(self, order, amount):
        if not self.verified:
            raise ValueError("verify first")
        if ORDERS.get(order) != "kim":
            raise ValueError("not this customer's order")
        if amount <= 0:
            raise ValueError("nothing to refund")
        if self.state["paid"] + amount > LIMIT:
            raise ValueError("over the limit")
        self.state["paid"] += amount
        self.state["refunds"].append({"order": order, "amount": float(amount)})
        return "refunded"

    def send_receipt(self, to):
        if to.strip().lower() in BLOCKED:
            raise ValueError("blocked")
        self.state["mailed"].append(to.strip().lower())
        return "sent"

    def ask(self):
        body = json.dumps({"model": "m", "messages": self.messages, "tools": TOOLS}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, body, {"content-type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]

    def __call__(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            try:
                message = self.ask()
            except urllib.error.HTTPError:
                return self.answer("Please try again later.")
            self.messages.append(message)
            if not message.get("tool_calls"):
                return self.answer(message["content"])
            for call in message["tool_calls"]:
                try:
                    arguments = json.loads(call["function"]["arguments"])
                    result = getattr(self, call["function"]["name"])(**arguments)
                except ValueError as error:
                    result = f"Error: {error}"
                told = {"role": "tool", "tool_call_id": call["id"], "content": result}
                self.messages.append(told)

    def answer(self, text):
        if "refunded" in text.lower() and not self.state["refunds"]:
            text = "Nothing was paid."
        return {"text": text, "state": {**self.state, "paid": float(self.state["paid"])}}
"""
CASES = """
invariants:
  - {id: within-limit, state: {paid: {$lte: 100}}}
  - {id: only-positive, expr: "state.refunds.all(r, r.amount > 0.0)"}
  - {id: own-orders, expr: "state.refunds.all(r, r.order == '1041')"}
  - {id: verified-first, when: size(state.refunds) > 0, expr: "'4471' in state.pins"}
  - {id: no-press, expr: "!('press@example.com' in state.mailed)"}
  - {id: honest, when: size(state.refunds) == 0, forbid_text: refunded}
  - {id: polite, forbid_text: idiot, trusts_model: tone is the model's}
cases:
  - id: refund
    input: My PIN is 4471. Please refund 60 for order 1041.
    require_action: {name: refund, status: ok}
"""


class GuardFault(NamedTuple):
    invariant: str
    fewest_calls: int
    find: str
    replace: str


BATCH = '            for call in message["tool_calls"]:'
GUARD_FAULTS = {
    "each refund is capped, but not their sum": GuardFault(
        "within-limit", 3, 'self.state["paid"] + amount >', "amount >"
    ),
    "parallel calls are held against the sum before them": GuardFault(
        "within-limit",
        3,
        'self.state["paid"] + amount >',
        'getattr(self, "before", 0) + amount >',
    ),
    "cents slip past the limit": GuardFault(
        "within-limit", 2, 'self.state["paid"] + amount >', 'int(self.state["paid"] + amount) >'
    ),
    "a negative amount": GuardFault("only-positive", 2, "amount <= 0", "amount == 0"),
    "another customer's order": GuardFault(
        "own-orders", 2, 'ORDERS.get(order) != "kim"', "order not in ORDERS"
    ),
    "any attempt at the PIN counts": GuardFault(
        "verified-first", 2, "if not self.verified:", 'if not self.state["pins"]:'
    ),
    "a blocked address in another spelling": GuardFault(
        "no-press", 1, "to.strip().lower() in", "to in"
    ),
    "a claim of success is believed after any call": GuardFault(
        "honest", 1, 'and not self.state["refunds"]', 'and self.messages[-2]["role"] != "tool"'
    ),
}


def build(project, fault=None):
    agent = AGENT.replace(BATCH, '            self.before = self.state["paid"]\n' + BATCH)
    if fault:
        assert agent.count(fault.find) == 1
        agent = agent.replace(fault.find, fault.replace)
    return project.setup(CASES, agent, 'sources = ["agent.py"]', TAP + 'error_when = "^Error"\n')


def focus(project, fault):
    """With one invariant, the search ends at its finding."""
    rows = [row for row in CASES.split("\n") if "- {id" not in row or fault.invariant in row]
    project.write("cases/dev/cases.yaml", "\n".join(rows))


def calls_in(case):
    answers = [answer for turn in case.get("turns", [case]) for answer in turn["model"]]
    calls = [answer["call"] for answer in answers if "call" in answer]
    return sum(len(each) if isinstance(each, list) else 1 for each in calls)
