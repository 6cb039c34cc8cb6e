"""An adapter type that an installed package adds."""

import os
import re

import pytest

from tests.support import REPO

UNRULY = """
import dataclasses, sqlite3, sys, time
from evalkit.adapters.base import Adapter, Session

@dataclasses.dataclass
class Reply:
    text: str
    state: dict

class Chat(Session):
    def __init__(self):
        self.db, self.seen = sqlite3.connect(":memory:"), []

    def send(self, input):
        print("noise")
        self.db.execute("select 1")
        self.seen.append(input)
        trouble = {"raise": lambda: 1 / 0, "exit": sys.exit, "hang": lambda: time.sleep(600)}
        trouble.get(input, str)()
        return object() if input == "odd" else Reply(input, {"seen": self.seen})

class ShopAdapter(Adapter):
    def open(self, conversation):
        assert not conversation.given
        return Chat()

    def close(self):
        raise OSError("the line is dead")
"""
CASE = "- {id: one, k: 3, input: hi, require_text: 'Dear hi'}"


@pytest.fixture
def install(project):
    def install(source):
        project.write("../site/shop_evalkit.py", source)
        info = "../site/shop_evalkit-1.0.dist-info"
        project.write(f"{info}/METADATA", "Metadata-Version: 2.1\nName: shop-evalkit\nVersion: 1.0")
        entry = "[evalkit.adapters]\nshop = shop_evalkit:ShopAdapter\n"
        project.write(f"{info}/entry_points.txt", entry)
        folders = [str(project.root.parent / "site"), os.environ.get("PYTHONPATH")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}

    return install


@pytest.mark.slow
def test_the_adapter_in_the_manual_works(project, install):
    manual = (REPO / "docs/adapters.md").read_text().partition("## Your own type")[2]
    env = install(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    project.setup(CASE, adapter='[adapters.a]\ntype = "shop"\ngreeting = "Dear"\n')
    result = project.run(env=env)
    assert (result.code, result.json["usage"]["calls"]) == (0, 3), result
    stopped = project.run("--max-calls", 2, env=env)
    assert (stopped.code, stopped.json["usage"]["calls"]) == (3, 2)

    tables = '[adapters.a]\ntype = "shop"\ngreting = "Dear"\n[adapters.b]\ntype = "shopp"\n'
    refused = project.setup(CASE, adapter=tables).run("--adapter", "a", env=env)
    assert refused.code == 2
    assert 'did you mean "greeting"' in refused.messages
    assert 'did you mean "shop"' in refused.messages


@pytest.mark.slow
def test_its_faults_cost_one_trial_each(project, install):
    cases = """
        - id: fine
          turns: [{input: a, state: {seen: [a]}}, {input: b, state: {seen: [a, b]}}]
        - {id: open, input: a, given: {x: 1}, require_text: a}
    """
    for name in ("raise", "exit", "hang", "odd"):
        cases += f"    - {{id: {name}, input: {name}, require_text: {name}}}\n    "
    project.setup(cases, config="timeout = 1", adapter='[adapters.a]\ntype = "shop"\n')
    result = project.run(env=install(UNRULY))
    assert [id for id, verdict in result.verdicts.items() if verdict != "error"] == ["fine"]
    assert (result.code, result.verdicts["fine"], len(result.verdicts)) == (3, "pass", 6)
    for cause in ("ZeroDivisionError", "SystemExit", "within 1 s", "cannot become JSON"):
        assert cause in result.messages
    assert "the line is dead" in result.err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_sdk", "no_such_sdk"),
        ("ShopAdapter = 1", "not a subclass"),
        (UNRULY + "\n    def __init__(self, *_): raise OSError('no licence')", "no licence"),
    ],
    ids=["import", "shape", "start"],
)
def test_one_that_cannot_start_is_refused_once(project, install, source, cause):
    result = project.setup(CASE, adapter='[adapters.a]\ntype = "shop"\n').run(env=install(source))
    assert (result.code, len(result.json["problems"])) == (2, 1), result
    assert cause in result.messages


GREEDY = """
from evalkit.adapters.base import Adapter, Session

class ShopAdapter(Adapter, Session):
    def open(self, conversation):
        self.conversation = conversation
        return self

    def send(self, input):
        stock = self.conversation.call_tool("STOCK", {})["result"]
        return " ".join(each.pop("item") for each in (input, self.conversation.given, stock))
"""


def test_what_it_changes_reaches_no_other_trial(project, install):
    case = """
        {k: 2, input: {item: a}, given: {item: b}, tools: {STOCK: {result: {item: c}}},
         require_text: a b c}
    """
    project.setup(case, adapter='[adapters.a]\ntype = "shop"\n')
    assert project.run("-j", 1, env=install(GREEDY)).code == 0
