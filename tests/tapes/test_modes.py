"""Tapes as a user meets them: a tapped agent, a bare model and a judge."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from tests.formats.kept import unpack
from tests.model_servers import APIS, STALL, ModelServer, failure
from tests.support import PYTHON_ADAPTER, wait_until

pytestmark = pytest.mark.slow

AGENT = """\
import json, os, urllib.request

KEY = os.environ["OPENAI_API_KEY"]
RULE = "Refund in 30 days."

def reply(text):
    messages = [{"role": "system", "content": RULE}, {"role": "user", "content": text}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "m", "messages": messages}).encode(),
        {"Authorization": f"Bearer {KEY}"},
    )
    try:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    except OSError:
        return "Said nothing"
"""
CASES = "- {id: a, input: one, require_text: Said}\n- {id: b, input: two, require_text: Said}\n"
HOLDOUT = "{id: hidden, input: zebrawood, require_text: Said}\n"
KEY = {"OPENAI_API_KEY": "sk-0123456789abcdef"}


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer(lambda request: f"Said {request.input}") as running:
        yield running


def tapped(project, server, config=""):
    adapter = f'{PYTHON_ADAPTER}tap = {{openai = "{server.url()}"}}\n'
    return project.setup(CASES, AGENT, config, adapter)


def tapes(project):
    files = project.root.glob("tapes/*")
    return {f.name.partition(".")[0]: (f.read_text(), f.stat().st_mtime_ns) for f in files}


def spent(result):
    return result.code, result.json["usage"]["calls"], result.json["usage"]["replayed"]


def test_record_replay_miss_and_update(project, server):
    tapped(project, server)
    assert spent(project.run("--tape", "record", "-k", 2, env=KEY)) == (0, 4, 0)
    first = tapes(project)
    assert sorted(first) == ["a", "b"] and "sk-" not in str(first)
    assert spent(project.run("-k", 2, "--max-calls", 0)) == (0, 0, 4)
    too_few = project.run("-k", 3)
    assert too_few.code == 3 and "(trial 3), which holds none" in too_few.messages
    assert spent(project.run("--tape", "update", "-k", 2, env=KEY)) == (0, 0, 4)
    assert tapes(project) == first

    project.write("agent.py", AGENT.replace("30", "31"))
    project.write("cases/dev/cases.yaml", CASES.splitlines()[0])
    swallowed = project.run()
    assert swallowed.verdicts == {"a": "error"} and len(server.requests) == 4
    assert 'recorded "Refund in 30 days.", sent "Refund in 31 days."' in swallowed.messages
    assert spent(project.run("a", "--tape", "update", env=KEY)) == (0, 1, 0)
    assert tapes(project)["b"] == first["b"]
    assert spent(project.run("--tape", "update", env=KEY)) == (0, 0, 1)
    assert list(tapes(project)) == ["a"] and "30 days" not in tapes(project)["a"][0]


def test_a_request_without_a_reply_and_a_kill_leave_no_half_recording(project, server):
    tapped(project, server)
    server.script = lambda request: "Said" if request.input == "one" else failure(429)
    result = project.run("--tape", "record", env=KEY)
    assert result.code == 3 and "1 case not recorded (b)" in result.json["tape"]["notes"][-1]
    before = tapes(project)
    server.script = [STALL]
    with project.start("run", "--tape", "record", env=KEY) as process:
        wait_until(lambda: len(server.requests) == 4)
        process.kill()
    assert tapes(project) == before and list(before) == ["a"]


def test_holdout_runs_live_unless_replay_is_named(project, server):
    tapped(project, server).write("cases/holdout/cases.yaml", HOLDOUT)
    log = project.root / "reports/holdout-log.jsonl"
    assert project.run("--split", "all", "--tape", "record", env=KEY).code == 0
    assert sorted(tapes(project)) == ["a", "b"] and "zebrawood" not in str(tapes(project))
    default = project.cli("run", "--split", "all", env=KEY)
    assert default.code == 0 and "holdout ran live" in default.out and len(server.requests) == 4
    uses = log.read_text()
    named = project.run("--split", "all", "--tape", "replay")
    assert named.code == 3 and "holdout_untaped" in named.json["reason_codes"]
    assert len(server.requests) == 4 and log.read_text() == uses


def test_a_flip_under_replay_is_real(project, server):
    tapped(project, server, '[baseline]\nrule = "confirmed"\n')
    assert project.run("--tape", "record", env=KEY).code == project.cli("baseline").code == 0
    before = tapes(project)
    project.write("agent.py", AGENT.replace('["content"]\n', '["role"]\n'))
    result = project.run()
    assert spent(result) == (1, 0, 2) and "regressed" in result.json["reason_codes"]
    updating = project.run("--tape", "update", env=KEY)
    assert "confirmed_drop" in updating.json["reason_codes"] and tapes(project) == before


def test_the_gate_replays_only_if_its_settings_say_so(project, server):
    from evalkit.gate.registry import BUILT_IN

    skips = "[gate.skip]\n" + "".join(f'{n} = "not here"\n' for n in BUILT_IN if n != "cases")
    tapped(project, server, skips).write(".gitignore", "tapes/\n__pycache__/\n")
    project.commit()
    project.run("--tape", "record", env=KEY)
    assert project.cli("gate", "--json", env=KEY).json["tape"] == "off"
    assert project.cli("gate", "--tape", "replay").code == 2
    tapped(project, server, f'[gate]\ntape = "replay"\n{skips}')
    for words in (["gate"], ["gate", "--verify"], ["report", "--format", "md", "-o", "-"]):
        result = project.cli(*words)
        assert result.code == 0 and "model replayed from tapes/" in result.out, result
    assert len(server.requests) == 4
    project.write("tapes/a.tape.json", tapes(project)["a"][0].replace("Said one", "Said so"))
    assert project.cli("gate", "--verify", "--json").json["reason_codes"] == ["receipt_outdated"]


@pytest.mark.parametrize("api", APIS)
def test_a_bare_model_and_its_judge_replay_with_no_key(project, server, api, monkeypatch):
    verdict = json.dumps({"verdict": "pass", "quote": "Said one", "reason": "It says so."})
    server.script = lambda request: "Said one" if request.input == "one" else verdict
    adapters = (server.adapter(api, name, 'api_key = "${THE_KEY}"') for name in ("model", "judge"))
    case = "{id: a, input: one, judge: It says one}"
    project.setup(case, config='judge = "judge"', adapter="".join(adapters))
    project.write("tapes/song.mp3", "not ours")
    monkeypatch.setenv("THE_KEY", "sk-0123456789abcdef")
    for tape in (None, "record"):
        assert evalkit.run(project=project.root, tape=tape).ok
    monkeypatch.delenv("THE_KEY")
    assert evalkit.run(project=project.root, max_calls=0).ok
    project.write("cases/dev/cases.yaml", case.replace("says one", "says two"))
    assert not evalkit.run(project=project.root).ok
    assert len(server.requests) == 4 and sorted(tapes(project)) == ["a", "song"]


def test_shards_and_pytest_record_their_own_cases_and_drop_nothing(project, server):
    tapped(project, server)
    words = [sys.executable, "-m", "pytest", "--evalkit", "--evalkit-tape", "record"]
    done = subprocess.run(
        words, cwd=project.root, env=project.environment(KEY), capture_output=True
    )
    assert done.returncode == 0, done.stdout
    before = tapes(project)
    project.write("cases/dev/cases.yaml", CASES.splitlines()[0])
    assert spent(project.run("--tape", "update", "--shard", "1/1", env=KEY)) == (0, 0, 1)
    assert tapes(project) == before and len(before) == 2


def test_mutate_reads_tapes_and_writes_none(project, server):
    tapped(project, server, 'sources = ["agent.py"]').write("agent.py", AGENT + "reply('start')\n")
    project.run("--tape", "update", env=KEY)
    before, calls = tapes(project), len(server.requests)
    result = project.cli("mutate", "--sample", 1, "--json")
    assert len(result.json["mutants"]) == 1 and "no_control" not in result.json["reason_codes"]
    assert sorted(before) == ["+start", "a", "b"]
    assert (tapes(project), len(server.requests)) == (before, calls)


def test_an_agent_without_a_tap_has_no_tape(project):
    project.setup("{id: a, input: one, require_text: one}").write("tapes/a.tape.json", "?")
    assert evalkit.run(project=project.root).ok
    with pytest.raises(evalkit.Refused, match="set tap = true"):
        evalkit.run(project=project.root, tape="replay")


def test_a_tape_of_format_1_still_replays(tmp_path, server):
    project = unpack(Path(__file__).parents[1] / "formats/tapes-1", tmp_path)
    project.write("evalkit.toml", f'{PYTHON_ADAPTER}tap = {{openai = "{server.url()}"}}')
    assert spent(project.run()) == (0, 0, 2) and not server.requests
