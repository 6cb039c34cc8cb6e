"""An agent in an environment of its own, what workers may share, and who gets the conversation."""

import ast
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import os
import pathlib
import subprocess
import sys
import uuid
import venv

import msgspec
import pytest

from evalkit.adapters.python.target import Agent, AgentConversation, Target, encode
from tests.adapters.scenarios import cases_for
from tests.support import PYTHON_ADAPTER

APART = PYTHON_ADAPTER + 'python = ".venv/bin/python"\n'
AGENT = """
    import asyncio, importlib.util, sys
    LIMIT = 100
    async def reply(text, conversation):
        await asyncio.sleep(0)
        assert not importlib.util.find_spec("msgspec") and sys.prefix.endswith(".venv")
        return f"{conversation.call_tool('look')['result']} {LIMIT}"
    async def observe(conversation):
        return {"prefix": sys.prefix[-5:]}
    def is_apart(turn):
        return sys.prefix.endswith(".venv")
"""
CASE = """
    - id: a
      input: hi
      tools: {look: {result: é}}
      require_text: é 100
      state: {prefix: .venv}
      python: agent:is_apart
"""


@pytest.mark.slow
def test_an_agent_runs_and_is_probed_in_an_environment_without_evalkit(project):
    project.setup(CASE, AGENT, 'sources = ["agent.py"]', APART + 'observe = "agent:observe"\n')
    missing = project.run()
    assert missing.code == 2 and "create that environment" in missing.messages
    venv.create(project.root / ".venv", symlinks=True)
    assert project.run().verdicts == {"a": "pass"}
    assert "--in-process cannot use" in project.run("--in-process").messages
    edit = "{file: agent.py, find: LIMIT = 100, replace: LIMIT = 7}"
    project.write("probes/a.yaml", f"- {{id: low, edits: [{edit}], breaks: [a]}}\n")
    assert project.cli("probe", "low", "--json").json["probes"][0]["outcome"] == "caught"


def test_a_worker_needs_only_the_standard_library_and_the_syntax_of_python_3_8():
    script = (
        "import sys, evalkit.adapters.python.host\n"
        "print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('evalkit')), sep='\\n')"
    )
    home = pathlib.Path(__file__).parents[2]
    files = subprocess.check_output([sys.executable, "-ES", "-c", script], cwd=home, text=True)
    assert "channel.py" in files
    for file in files.splitlines():
        ast.parse(pathlib.Path(file).read_bytes(), feature_version=(3, 8))


def test_replies_become_the_json_that_msgspec_would_write():
    stage = enum.Enum("Stage", {"OPEN": "open"}, type=str).OPEN
    values = [
        *("é\n", 2**70, 1.5, float("nan"), None, True, b"ab", (1,), {2}, {1: 2, stage: stage}),
        *(dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, tzinfo=dt.UTC), dt.time(1, 2, 3, 4)),
        *(dt.timedelta(seconds=1.5), decimal.Decimal("1.50")),
        *(uuid.UUID(int=7), pathlib.Path("a"), collections.deque([1]), collections.Counter("aa")),
        dataclasses.make_dataclass("Order", ["stage"])(stage),
    ]
    other = {pathlib.PosixPath: str, collections.deque: list}
    assert encode(values) == msgspec.json.encode(values, enc_hook=lambda v: other[type(v)](v))
    with pytest.raises(TypeError, match="cannot become JSON"):
        encode([object()])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opening", "imports"),
    [
        ("kept = open('agent.py')", 2),
        ("import socket; kept = socket.socketpair()", 2),
        ("import asyncio; kept = asyncio.new_event_loop()", 2),
        ("import sqlite3; kept = sqlite3.connect('db'); kept.execute('pragma user_version')", 2),
        ("import mmap; kept = mmap.mmap(-1, 8)", 2 if os.path.isdir("/proc/self") else 1),
        ("lost = [open('agent.py')]; lost.append(lost); del lost", 1),
    ],
)
def test_each_worker_imports_for_itself_if_the_import_leaves_anything_open(
    project, opening, imports
):
    agent = f"""
        import os, time
        {opening}
        open(f"import-{{os.getpid()}}", "w").close()
        def reply(text):
            open(text, "w").close()
            while not (os.path.exists("a") and os.path.exists("b")):
                time.sleep(0.01)
            return "fine"
    """
    assert project.setup(cases_for("ab"), agent).run("-j", 2).code == 0
    assert len(list(project.root.glob("import-*"))) == imports


def receivers(parameters):
    names = {}
    exec(f"def reply(text, {parameters}):\n    return locals()", names)
    conversation = AgentConversation("c", {}, None)
    given = Agent(Target(names["reply"]), conversation).answer("hi")
    return [name for name, value in given.items() if value is conversation]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("ctx", ["ctx"]),
        ("conv=None, /", ["conv"]),
        ("_conversation=None", ["_conversation"]),
        ("convert=False, conversation=None", ["conversation"]),
        ("*args, conversation", ["conversation"]),
        ("convert=None", []),
        ("conversation_id=None, conversation_history=None", []),
        ("conversation=()", []),
        ("conversation: list[dict] | None = None", []),
        ("conversation: 'Optional[List[str]]' = None", []),
        ("*conversation", []),
        ("**conversation", []),
    ],
)
def test_only_the_conversation_s_parameter_gets_it(parameters, expected):
    assert receivers(parameters) == expected


@pytest.mark.parametrize("parameter", ["conversation_id", "history", "model: str"])
def test_a_required_parameter_for_something_else_is_refused(parameter):
    with pytest.raises(TypeError, match=f"requires `{parameter}`"):
        receivers(parameter)
