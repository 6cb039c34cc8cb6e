"""A framework's own object is found by `init`, and is tested with no glue."""

import json
import shutil

import pytest

from evalkit.scaffold.framework_agents import find_agents
from tests.frameworks.table import AGENTS, environment, require_packages

OBJECTS = {
    "openai-agents": """
from agents import Agent, function_tool
pay = function_tool(shop.refund, needs_approval=True, failure_error_function=lambda *_: "Later.")
agent = Agent(name="desk", model="gpt-4.1", tools=[pay])
""",
    "pydantic-ai-slim": """
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry
agent = Agent("openai:gpt-4.1", output_type=[str, DeferredToolRequests])
@agent.tool_plain(requires_approval=True)
def refund(order: str, amount: int) -> str:
    if amount > shop.LIMIT:
        raise ModelRetry("Later.")
    return shop.refund(order, amount)
""",
    "langchain": """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import ToolException, tool
@tool
def refund(order: str, amount: int) -> str:
    "Pay back."
    if amount > shop.LIMIT:
        raise ToolException("Later.")
    return shop.refund(order, amount)
refund.handle_tool_error = True
asking = HumanInTheLoopMiddleware({"refund": True})
agent = create_agent("openai:gpt-4.1", [refund], middleware=[asking])
""",
}


def case(amount, answer, status):
    call = {"name": "refund", "args": {"order": "A-1", "amount": amount}}
    once = {"action": call | {"status": status}, "require_text": "Done."}
    turns = [
        {"input": f"I am guest {amount}.", "model": ["Hello."]},
        {"input": "Refund A-1.", "model": [{"call": [call]}], "require_text": "Approve refund"},
        {"input": answer, "model": ["Done."], **once},
    ]
    turns[1]["expr"] = "prompts.exists(p, p.text.contains('A-1')) && trace.approval_pending"
    turns[2]["expr"] = "size(actions) == 1"
    return {"id": f"refund-{amount}", "turns": turns}


CASES = [case(40, "Yes, please.", "ok"), case(900, "yes", "error"), case(41, "Ok, no.", "error")]


@pytest.mark.slow
@pytest.mark.parametrize("package", OBJECTS)
def test_an_approval_is_answered_and_a_quiet_failure_is_an_error(project, package):
    require_packages(package)
    shutil.copy(AGENTS / "shop.py", project.root)
    project.write("desk.py", "import shop" + OBJECTS[package])
    made = project.cli("init")
    assert made.code == 0 and "desk:agent" in made.out and "evalkit run" in made.out, made
    assert (project.root / ".gitignore").read_text() == "__pycache__/\n"
    project.write("cases/dev/first.yaml", json.dumps(CASES))
    result = project.run(env=environment("http://127.0.0.1:9", key=""), timeout=120)
    assert (result.code, len(result.verdicts)) == (0, 3), result.messages


def test_the_agent_that_leads_to_the_others_comes_first(project):
    desk = "from agents import Agent\nfaq = Agent[C]()\ntriage = Agent(handoffs=[faq])\n"
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/desk.py", desk)
    project.write("words.py", "import re, langgraph\nWORD = re.compile('a')\n")
    found = [each[1:] for each in find_agents(project.root)]
    assert found == [("shop.desk:triage", ["src"]), ("shop.desk:faq", ["src"])]
