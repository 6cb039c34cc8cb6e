"""`setup`, `observe` and `teardown`, around a Python agent and around a program."""

import json
import sys

import pytest

from tests.support import PYTHON_ADAPTER

AGENT = """
import json, os, sqlite3, sys, time

def answer(text, database, history):
    if text == "raise":
        raise ValueError("the agent broke")
    if text == "exit":
        os._exit(7)
    if text == "hang":
        time.sleep(600)
    if text == "cancel":
        with sqlite3.connect(database) as db:
            db.execute("update orders set status = 'cancelled'")
    state = {"order": {"status": "cancelled", "refund": 5}, "own": 1}
    return {"text": json.dumps([turn["state"] for turn in history]), "state": state}

def reply(text, conversation):
    return answer(text, conversation.id + ".db", conversation.history)

if __name__ == "__main__":
    for line in sys.stdin:
        asked = json.loads(line)
        reply = answer(asked["input"], asked["conversation"] + ".db", asked["history"])
        print(json.dumps(reply), flush=True)
"""
HOOKS = """
import os, sqlite3, time

def step(hook, conversation):
    with open(conversation.given["name"] + ".log", "a") as log:
        log.write(hook + " ")
    trouble = conversation.given.get(hook)
    if trouble == "raise":
        raise KeyError("no such table")
    if trouble == "hang":
        time.sleep(600)
    if trouble == "exit":
        os._exit(3)

def setup(conversation):
    print("noise")
    with sqlite3.connect(conversation.id + ".db") as db:
        db.execute("create table orders as select 'open' as status")
    conversation.memory["made"] = True
    step("setup", conversation)

async def observe(conversation):
    step("observe", conversation)
    if conversation.given.get("observe") == "nothing":
        return None
    (status,) = sqlite3.connect(conversation.id + ".db").execute("select * from orders").fetchone()
    asked = [turn.input for turn in conversation.history]
    return {"order": {"status": status}, "asked": asked, **conversation.memory}

def teardown(conversation):
    os.remove(conversation.id + ".db")
    step("teardown", conversation)
"""
NAMES = 'setup = "hooks:setup"\nobserve = "hooks:observe"\nteardown = "hooks:teardown"\n'
COMMAND = f'[adapters.local]\ntype = "command"\nrun = {json.dumps([sys.executable, "agent.py"])}\n'
both_agents = pytest.mark.parametrize("adapter", [PYTHON_ADAPTER, COMMAND], ids=["py", "command"])


def shop(project, adapter, cases, config=""):
    for case in cases:
        case["given"] = {"name": case["id"], **case.get("given", {})}
        if "turns" not in case:
            case.setdefault("input", "cancel")
            case.setdefault("state", {"order.status": "cancelled"})
    project.write("hooks.py", HOOKS)
    return project.setup(json.dumps(cases), AGENT, config, adapter + NAMES)


def steps(project):
    return {log.stem: log.read_text().split() for log in project.root.glob("*.log")}


@both_agents
def test_the_database_outweighs_the_agents_word(project, adapter):
    observed = {"order": {"status": "open"}, "own": 1, "asked": ["lie"], "made": True}
    turns = [
        {"input": "lie", "expr": f"state == {json.dumps(observed)}"},
        {
            "input": "cancel",
            "state": {"order.status": "cancelled", "asked": ["lie", "cancel"]},
            "json": [{"$exact": {"order": {"status": "cancelled", "refund": 5}, "own": 1}}],
        },
    ]
    cases = [
        {"id": "honest", "k": 3},
        {"id": "liar", "input": "lie"},
        {"id": "two", "turns": turns},
    ]
    result = shop(project, adapter, cases).run("-j", 1)
    assert result.verdicts == {"honest": "pass", "liar": "fail", "two": "pass"}, result
    assert '"open"' in result.messages
    assert steps(project)["honest"] == ["setup", "observe", "teardown"] * 3
    assert steps(project)["two"] == ["setup", "observe", "observe", "teardown"]
    assert result.json["usage"]["calls"] == 6


@pytest.mark.slow
@both_agents
def test_trouble_costs_one_trial_and_teardown_still_runs(project, adapter):
    hooks, troubles = ("setup", "observe", "teardown"), ("raise", "exit", "hang")
    cases = [{"id": "fine"}, {"id": "observe-nothing", "given": {"observe": "nothing"}}]
    cases += [{"id": f"agent-{trouble}", "input": trouble} for trouble in troubles]
    cases += [{"id": f"{h}-{t}", "given": {h: t}} for h in hooks for t in troubles]
    result = shop(project, adapter, cases, "timeout = 2").run("-j", 8)

    assert result.code == 3, result
    assert [id for id, verdict in result.verdicts.items() if verdict != "error"] == ["fine"]
    assert not list(project.root.glob("*.db"))
    said = {case["id"]: str(case["failures"]) for case in result.json["cases"]}
    for hook in hooks:
        assert all(f"in {hook} (hooks:{hook})" in said[f"{hook}-{t}"] for t in troubles)
        assert "no such table" in said[f"{hook}-raise"] and "hooks.py:" in said[f"{hook}-raise"]
    assert "observe returned null" in said["observe-nothing"]
    for id, ran in steps(project).items():
        reached_observe = not id.startswith(("agent", "setup"))
        assert ran == ["setup", *["observe"] * reached_observe, "teardown"], id


@pytest.mark.parametrize("flags", [[], ["--in-process"]])
def test_a_python_agent_shares_memory_with_its_hooks_and_closes_first(project, flags):
    agent = """
        import sqlite3

        def setup(conversation):
            assert not conversation.memory
            db = conversation.memory["db"] = sqlite3.connect(":memory:")
            db.execute("create table said (text)")

        class reply:
            def __init__(self, conversation):
                self.memory = conversation.memory

            def __call__(self, text, conversation):
                self.memory["db"].execute("insert into said values (?)", [text])
                return f"after {len(conversation.history)}"

            def close(self):
                self.memory["closed"] = self.memory.get("closed", 0) + 1

        def observe(conversation):
            rows = conversation.memory["db"].execute("select * from said")
            return {"rows": [text for (text,) in rows]}

        def teardown(conversation):
            assert conversation.memory["closed"] == 1
    """
    cases = """
        - id: notes
          k: 3
          turns:
            - {input: a, require_text: after 0, state: {rows: [a]}}
            - {input: b, require_text: after 1, state: {rows: [a, b]}}
    """
    project.setup(cases, agent, adapter=PYTHON_ADAPTER + NAMES.replace("hooks:", "agent:"))
    result = project.run("-j", 1, *flags)
    assert (result.code, result.json["cases"][0]["trials"]) == (0, ["pass"] * 3), result


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_driver", "no_such_driver"),
        ("def setup(c): ...\ndef observe(c): ...", "hooks:teardown, its teardown"),
    ],
)
def test_a_hook_that_does_not_import_is_refused_once(project, source, cause):
    shop(project, COMMAND, [{"id": "one"}, {"id": "two"}]).write("hooks.py", source)
    result = project.run()
    (problem,) = result.json["problems"]
    assert (result.code, problem["file"]) == (2, "evalkit.toml")
    assert cause in problem["message"]


def test_recordings_take_no_hooks(project):
    result = shop(project, '[adapters.log]\ntype = "replay"\npath = "x"\n', [{"id": "one"}]).run()
    assert (result.code, result.messages.count("needs a live agent")) == (2, 3)


@pytest.mark.slow
def test_a_probe_is_caught_by_the_database_alone(project):
    shop(project, PYTHON_ADAPTER, [{"id": "honest"}])
    edit = {"file": "agent.py", "find": 'text == "cancel"', "replace": "False"}
    project.write("probes/p.json", json.dumps([{"id": "p", "edits": [edit], "breaks": ["honest"]}]))
    result = project.cli("probe", "--json")
    assert (result.code, result.json["probes"][0]["outcome"]) == (0, "caught"), result
