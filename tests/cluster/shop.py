"""Projects whose results must not depend on where they are run."""

import json

from tests.support import PYTHON_ADAPTER

MIXED_AGENT = """
def reply(text):
    if text == "raise":
        raise ValueError("no")
    return "mumble" if text == "say 3" else text
"""
REFUND_AGENT = """
import rules

def reply(text):
    return {"text": "paid" if int(text) <= rules.LIMIT else "refused", "state": {"fee": rules.FEE}}
"""


def mixed_suite(project):
    def cases(prefix, numbers):
        return [
            {"id": f"{prefix}{n}", "input": f"say {n}", "require_text": f"say {n}", "k": 1 + n % 3}
            for n in numbers
        ]

    odd = [
        {"id": "raises", "input": "raise", "require_text": "a", "tags": ["t"]},
        {"id": "skipped", "input": "a", "require_text": "a", "skip": "later"},
    ]
    dev = cases("c", reversed(range(9))) + odd
    project.setup(json.dumps(dev), MIXED_AGENT, 'sources = ["agent.py"]\nconcurrency = 2')
    project.write("cases/holdout/more.json", json.dumps(cases("hidden", range(2, 6))))
    project.write("cases/rules.yaml", "invariants: [{id: clear, forbid_text: mumble}]")
    return project


def refund_rules(project, agent=REFUND_AGENT, settings=""):
    cases = "{id: large, input: '51', require_text: refused}"
    project.setup(cases, agent, 'sources = ["rules.py"]', PYTHON_ADAPTER + settings)
    project.write("rules.py", "LIMIT = 50\nFEE = 3\nUNUSED = 7\n")
    return project


def comparable(result):
    """The JSON, less the command, its folder, its times, and how often holdout has been scored."""
    kept = {k: v for k, v in result.json.items() if k not in ("command", "run", "holdout_use")}
    if "usage" in kept:
        kept["usage"] = {k: v for k, v in kept["usage"].items() if not k.startswith("latency")}
    return kept
