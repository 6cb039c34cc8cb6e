import asyncio
import functools
import json
import os
import re
import subprocess
import sys
import threading

import pytest

import evalkit
from tests.support import REPO

CASES = """
- {id: "0042", input: hello, require_text: hello, tags: [smoke]}
- {id: "7", input: bye, require_text: farewell}
"""
VERDICTS = {"0042": "pass", "7": "fail"}


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return project


def verdicts(result):
    return {case["id"]: case["verdict"] for case in result.cases}


async def waits(text):
    await asyncio.sleep(0)
    return text


class Greeter:
    async def __call__(self, text):
        return text


def test_import_is_lazy_and_the_surface_is_four_names():
    code = "import evalkit, sys; print([m for m in sys.modules if m.startswith('evalkit.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert dir(evalkit) == ["Refused", "Result", "load", "run"] and not hasattr(evalkit, "Job")


@pytest.mark.parametrize(
    "agent",
    [lambda text: text, waits, Greeter, Greeter(), functools.partial(waits), str.strip],
    ids=["lambda", "async", "class", "instance", "partial", "builtin"],
)
def test_any_callable_runs_with_no_configuration_even_inside_an_event_loop(here, agent):
    here.write("my cases/a.yaml", CASES)

    async def cell():
        return evalkit.run(agent, "my cases")

    result = asyncio.run(cell())
    assert verdicts(result) == VERDICTS and not result and result.verdict == "red"
    assert evalkit.load() == result == evalkit.load(result.run)


def test_the_configured_adapter_gives_what_the_command_line_gives(project):
    printed = project.setup(CASES).run("-k", 2).json
    for result in (evalkit.run(project=project.root, k=2), evalkit.load(project=project.root)):
        assert (result.ok, result.splits, result.cases, result.reasons) == tuple(
            printed[key] for key in ("ok", "splits", "cases", "reasons")
        )
    assert evalkit.run(project=project.root, tags="smoke")
    assert evalkit.run(project=project.root, max_calls=0).verdict == "inconclusive"


def test_a_closure_shares_memory_and_folder_with_its_caller(project, tmp_path, monkeypatch):
    project.setup("""
        given: {name: Ada}
        tools: {FIND: {result: 12}}
        turns: [{input: a}, {input: b, require_text: Ada 12 1, require_action: FIND}]
    """)
    monkeypatch.chdir(tmp_path)
    events, path = [], list(sys.path)

    class Agent:
        def __init__(self, conversation):
            self.talk = conversation

        def __call__(self, text):
            events.append(os.getcwd())
            found = self.talk.call_tool("FIND")["result"]
            return f"{self.talk.given['name']} {found} {len(self.talk.history)}"

        async def close(self):
            events.append("closed")

    assert evalkit.run(Agent, project.root / "cases/dev", k=2).ok
    assert events == [str(tmp_path), str(tmp_path), "closed"] * 2
    assert (os.getcwd(), sys.path) == (str(tmp_path), path)


@pytest.mark.slow
def test_a_crash_or_a_hang_costs_one_trial(here):
    names = ["raise", "exit", "cancel", "hang", "sleep", "fine"]
    cases = [{"id": name, "input": name, "require_text": name} for name in names]
    here.setup(json.dumps(cases), config="timeout = 1")
    release, late = threading.Event(), []

    async def cancelled():
        raise asyncio.CancelledError

    def agent(text, conversation):
        if text == "hang":
            release.wait(60)
            late.append(threading.current_thread())
            conversation.call_tool("LATE")
        if text == "fine":
            release.set()
            while not late:
                release.wait()
            late[0].join(30)
        faults = {"raise": lambda: 1 / 0, "exit": sys.exit, "cancel": cancelled}
        return (faults | {"sleep": lambda: asyncio.sleep(60)}).get(text, lambda: text)()

    result = evalkit.run(agent)
    assert verdicts(result) == dict.fromkeys(names[:-1], "error") | {"fine": "pass"}
    messages = [case["failures"][0]["message"] for case in result.cases[:-1]]
    assert "ZeroDivisionError" in messages[0] and "relay.py" not in "".join(messages)
    assert all("no reply within 1 s" in message for message in messages[3:])


def test_a_data_frame_keeps_ids_as_text(here, monkeypatch):
    result = evalkit.run(str.strip, here.setup(CASES).root / "cases")
    frame = result.to_pandas()
    assert dict(zip(frame.id, frame.verdict, strict=True)) == VERDICTS
    assert list(frame.line) == [1, 2] and "farewell" in frame.message[1]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_pandas()


def test_holdout_is_sealed_and_logged(here, capsys):
    here.setup(CASES).write("cases/holdout/a.yaml", "{id: quokka, input: quokka, require_text: z}")

    def shows(result):
        return "quokka" in f"{result} {vars(result)} {result.to_pandas().to_csv()}"

    def chatty(text):
        print(text)
        return text

    sealed = evalkit.run(chatty, split="all")
    assert sealed.splits["holdout"]["failed"] == 1 and verdicts(sealed) == VERDICTS
    assert not shows(sealed) and "quokka" not in capsys.readouterr().out
    assert not any(b"quokka" in file.read_bytes() for file in here.root.glob("reports/runs/*/*"))
    here.write("other/holdout/a.yaml", "{input: quokka, require_text: z}")
    for folder in ("cases/holdout", "cases/holdout/a.yaml", "other/holdout"):
        with pytest.raises(evalkit.Refused, match="holdout"):
            evalkit.run(chatty, folder)
    assert shows(evalkit.run(chatty, split="holdout", reveal=True))
    assert not shows(evalkit.load()) and shows(evalkit.load(reveal=True))
    log = (here.root / "reports/holdout-log.jsonl").read_text().splitlines()
    assert [json.loads(line)["event"] for line in log] == ["run", "reveal", "reveal"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"agent": "agent:reply"}, "must be a function"),
        ({"agent": dict}, "without __call__"),
        ({"agent": str.strip, "adapter": "local"}, "not both"),
        ({"k": 0}, "k must be"),
        ({"max_calls": -1}, "max_calls must be"),
        ({"split": "test"}, "split must be"),
        ({"reveal": True}, "concerns holdout"),
        ({"cases": "absent"}, "does not exist"),
        ({"tags": ["smok"]}, 'did you mean "smoke"'),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_stored(here, arguments, says):
    here.setup(CASES)
    with pytest.raises(evalkit.Refused, match=says):
        evalkit.run(**arguments)
    with pytest.raises(evalkit.Refused, match="no stored run"):
        evalkit.load()


def test_the_example_in_the_manual_runs(here):
    page = (REPO / "docs/python-api.md").read_text()
    cases, code = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("yaml", "python"))
    here.write("cases/refunds.yaml", cases)
    names = {}
    exec(code, names)
    assert names["result"].splits["dev"]["passed"] == 1
