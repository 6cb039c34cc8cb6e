"""The forms that a Python agent and its replies may take."""

import json
import os
import time

import pytest

from tests.adapters.scenarios import assert_errors, cases_for
from tests.support import PYTHON_ADAPTER

BOTH_WAYS = pytest.mark.parametrize("flags", [[], ["--in-process"]], ids=["workers", "in-process"])
COUNTING = """
    - id: count
      k: 3
      turns:
        - {input: a, require_text: {equals: a1}}
        - {input: b, require_text: {equals: b2}}
"""
FORMS = {
    "memory": """
        def reply(text, conversation):
            conversation.memory["n"] = conversation.memory.get("n", 0) + 1
            return f"{text}{conversation.memory['n']}"
    """,
    "async": """
        import asyncio
        async def reply(text, conversation):
            await asyncio.sleep(0)
            return f"{text}{len(conversation.history) + 1}"
    """,
    "class": """
        class reply:
            n = 0
            def __call__(self, text):
                self.n += 1
                return f"{text}{self.n}"
    """,
    "async-class-with-conversation": """
        class reply:
            def __init__(self, conversation):
                self.history = conversation.history
            async def __call__(self, text):
                return f"{text}{len(self.history) + 1}"
    """,
}


@BOTH_WAYS
@pytest.mark.parametrize("form", FORMS)
def test_each_trial_is_a_fresh_conversation(project, form, flags):
    result = project.setup(COUNTING, FORMS[form]).run("-j", 1, *flags)
    assert result.json["cases"][0]["trials"] == ["pass"] * 3, result


@BOTH_WAYS
def test_the_conversation_offers_given_history_and_tools(project, flags):
    agent = """
        def reply(input, conversation):
            print("noise")
            answer = conversation.call_tool("look", {"for": input})
            seen = {"given": conversation.given, "history": conversation.history}
            return {"text": answer["result"], "state": seen, "trace": {"id": conversation.id}}
    """
    cases = """
        - id: hidden-name
          given: {tier: gold}
          tools: {look: [{result: first}, {status: error, result: second}]}
          expr: '!trace.id.contains("hidden-name")'
          turns:
            - input: one
              state: {given.tier: gold, history: []}
            - input: {order: 7}
              state: {history: [{input: one, text: first}]}
              action: [{name: look, args: {for: {order: 7}}, status: error, result: second}]
    """
    result = project.setup(cases, agent).run(*flags)
    assert result.verdicts == {"hidden-name": "pass"}, result


@BOTH_WAYS
def test_close_is_called_once_for_each_trial_even_after_an_error(project, flags):
    agent = """
        class reply:
            def __call__(self, text):
                self.text = text
                assert text != "raises", "in the turn"
                return "fine"
            def close(self):
                with open("closed", "a") as closed:
                    closed.write(self.text + "\\n")
                assert self.text != "bad-close", "in close"
    """
    inputs = ["bad-close", "ok", "raises"]
    result = project.setup(cases_for(inputs), agent).run(*flags)
    assert_errors(result, {"raises": "in the turn", "bad-close": "in close"}, ["ok"])
    assert sorted((project.root / "closed").read_text().split()) == inputs


@BOTH_WAYS
def test_objects_become_json_and_are_copied_at_once(project, flags):
    agent = """
        import dataclasses, enum, pydantic
        class Stage(enum.Enum):
            OPEN = "open"
        class Order(pydantic.BaseModel):
            stage: Stage
        @dataclasses.dataclass
        class Reply:
            text: str
            state: dict
        class reply:
            def __init__(self):
                self.state = {"said": [], "stage": Stage.OPEN, "order": Order(stage=Stage.OPEN)}
            def __call__(self, text):
                self.state["said"].append(text)
                return Reply(text, self.state)
    """
    cases = """
        - id: a
          turns:
            - {input: one, state: {said: [one], stage: open, order.stage: open}}
            - {input: two, state: {said: [one, two]}, expr: 'before.said == ["one"]'}
    """
    result = project.setup(cases, agent).run(*flags)
    assert result.verdicts == {"a": "pass"}, result


def test_a_map_reads_another_shape_and_is_suggested_without_one(project):
    agent = "def reply(text):\n    return {'answer': text, 'data': {'slots': {'n': 1}}}\n"
    cases = "- {id: a, input: hi, require_text: hi, state: {n: 1}}\n"
    assert_errors(project.setup(cases, agent).run(), {"a": "map"})
    mapped = PYTHON_ADAPTER + 'map = { text = "answer", state = "data.slots" }\n'
    assert project.setup(cases, agent, adapter=mapped).run().verdicts == {"a": "pass"}


def test_a_bad_reply_is_an_error_that_says_why(project):
    agent = """
        loop, deep = {}, []
        loop["self"] = loop
        for _ in range(150):
            deep = [deep]
        REPLIES = {
            "none": None, "number": 7, "bytes": b"fine", "object": {"state": object()},
            "misspelt": {"txet": "fine"}, "actions": {"text": "fine", "actions": "ping"},
            "status": {"text": "fine", "actions": [{"name": "a", "status": "done"}]},
            "loop": {"text": "fine", "state": loop}, "deep": {"text": "fine", "state": deep},
            "surrogate": "fine\\ud800",
        }
        def reply(text):
            sizes = {"huge": 17, "large": 15}
            return "fine" + "." * sizes[text] * 2**20 if text in sizes else REPLIES[text]
    """
    causes = {
        "none": "must be text",
        "number": "must be text",
        "bytes": "bytes",
        "object": "JSON",
        "misspelt": "txet",
        "actions": "list",
        "status": "done",
        "loop": "holds itself",
        "deep": "100",
        "surrogate": "surrogate",
        "huge": "16 MB",
    }
    result = project.setup(cases_for([*causes, "large"]), agent).run("-j", 2)
    assert_errors(result, causes, ["large"])


def test_path_adds_folders_to_import_from(project):
    project.setup(cases_for(["a"]), "from words import reply\n")
    project.write("src/words.py", "def reply(text):\n    return 'fine'\n")
    assert project.run().code == 2
    project.write("evalkit.toml", PYTHON_ADAPTER + 'path = ["src"]\n')
    assert project.run(cwd=project.root / "cases").verdicts == {"a": "pass"}


def test_in_process_runs_the_agent_in_the_command_itself(project):
    agent = "import os\ndef reply(text):\n    open('pids', 'w').write(str(os.getpid()))\n"
    project.setup(cases_for(["a"]), agent + "    os.write(1, b'noise')\n    return 'fine'\n")
    process = project.start("run", "--json", "--in-process")
    out, _ = process.communicate(timeout=60)
    assert json.loads(out)["ok"]
    assert (project.root / "pids").read_text() == str(process.pid)


def test_an_edit_of_the_same_size_in_the_same_second_is_what_runs(project):
    project.setup("{id: a, input: hi, require_text: hi}")
    agent, env = project.root / "agent.py", {"PYTHONDONTWRITEBYTECODE": ""}
    second = int(time.time()) - 60
    os.utime(agent, (second, second + 0.1))
    assert project.run(env=env).code == 0
    [bytecode] = project.root.glob("__pycache__/agent.*.pyc")
    os.utime(bytecode, (second, second + 0.2))
    agent.write_text(agent.read_text().replace("return text", "return 'no'"))
    os.utime(agent, (second, second + 0.3))
    assert project.run(env=env).verdicts == {"a": "fail"}
