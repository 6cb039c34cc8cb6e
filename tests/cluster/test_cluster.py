"""`--scheduler`, on a real scheduler and two worker processes."""

import json
import os
import signal
import socket
from contextlib import contextmanager

import pytest

from evalkit.core.errors import Refused
from evalkit.runner.cluster import Checkout
from evalkit.suite.config import load_project
from tests.cluster.shop import REFUND_AGENT, comparable, mixed_suite, refund_rules
from tests.model_servers import ModelServer
from tests.support import PYTHON_ADAPTER, alive, wait_until

distributed = pytest.importorskip("distributed")

LOGGING_AGENT = """
import os, time

def note(text, stalls):
    with open(LOG, "a") as log:
        log.write(f"{text} {os.getpid()} {os.environ.get('TEST_WORKER')}\\n")
    if stalls:
        time.sleep(100)

def reply(text):
    note(text, text.startswith("stall") and f"{text} " not in open(LOG).read())
    return text
"""


@pytest.fixture(scope="module")
def shared_client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Both workers are up, and an agent can tell which of them started it."""
    shared_client.wait_for_workers(2, timeout=60)
    shared_client.run(lambda: os.environ.update(TEST_WORKER=str(os.getpid())))
    return shared_client


@pytest.fixture
def remote(client):
    return ["--scheduler", client.scheduler.address]


class Log:
    def __init__(self, folder):
        self.path = folder / "agent.log"
        self.path.touch()
        self.agent = LOGGING_AGENT.replace("LOG", repr(str(self.path)))
        self.sandbox = f"sandbox = {{ paths = {json.dumps([str(self.path)])} }}"

    def column(self, number):
        return [line.split()[number] for line in self.path.read_text().splitlines()]

    inputs = property(lambda self: self.column(0))
    agents = property(lambda self: self.column(1))
    workers = property(lambda self: self.column(2))

    def kill_worker_at(self, text):
        wait_until(lambda: text in self.inputs, 90)
        os.kill(int(self.workers[self.inputs.index(text)]), signal.SIGKILL)

    def await_no_agent(self):
        wait_until(lambda: not any(map(alive, set(self.agents))))


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def echoes(names):
    return json.dumps([{"id": name, "input": name, "require_text": name} for name in names])


@contextmanager
def started(project, *args):
    with project.start(*args, "--json") as process:
        try:
            yield process
        finally:
            process.kill()


def answer_of(process):
    out, err = process.communicate(timeout=120)
    assert "Traceback" not in err, err
    return json.loads(out)


@pytest.mark.slow
def test_a_run_equals_a_local_one(project, remote):
    local = mixed_suite(project).run("--split", "all")
    spread = project.run("--split", "all", *remote)
    assert (spread.code, comparable(spread)) == (1, comparable(local))


@pytest.mark.slow
def test_holdout_recordings_are_replayed(project, remote):
    adapter = '[adapters.old]\ntype = "replay"\npath = "old.jsonl"'
    project.setup("{id: h, split: holdout, input: a, require_text: b}", adapter=adapter)
    project.write("old.jsonl", '{"case": "h", "input": "a", "text": "b"}')
    assert project.run("--split", "holdout", *remote).json["splits"]["holdout"]["passed"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("idempotent", [False, True])
def test_a_killed_worker_loses_and_repeats_nothing(project, remote, log, idempotent):
    names = ["c0", "stall", *(f"c{n}" for n in range(2, 12))]
    adapter = PYTHON_ADAPTER + "idempotent = true\n" * idempotent
    project.setup(echoes(names), log.agent, adapter=adapter)
    with started(project, "run", "-j", 1, *remote) as process:
        wait_until(lambda: len(set(log.workers)) == 2, 90)
        log.kill_worker_at("stall")
        answer = answer_of(process)
    assert sorted(log.inputs) == sorted(names + ["stall"] * idempotent)
    expected = {name: ["pass" if idempotent or name != "stall" else "error"] for name in names}
    assert {case["id"]: case["trials"] for case in answer["cases"]} == expected
    stored = (project.root / answer["run"] / "trials.jsonl").read_text().splitlines()
    assert len(stored) == 1 + len(names)
    assert process.returncode == (0 if idempotent else 3)
    log.await_no_agent()
    if not idempotent:
        assert "worker died" in answer["cases"][1]["failures"][0]["message"]
        assert project.run("--resume").code == 0
        assert log.inputs[len(names) :] == ["stall"]


@pytest.mark.slow
def test_mutate_equals_a_local_run_though_a_worker_is_killed(project, remote, log):
    stalling = """
    if rules.FEE == 4 and "TEST_WORKER" in os.environ:
        logged_reply("stall")
    note("mutant", False)
    return"""
    agent = log.agent.replace("def reply", "def logged_reply")
    refund_rules(project, agent + REFUND_AGENT.replace("\n    return", stalling), log.sandbox)
    with started(project, "mutate", *remote) as process:
        wait_until(lambda: len(set(log.workers) - {"None"}) == 2, 90)
        log.kill_worker_at("stall")
        answer = answer_of(process)
    assert answer == project.cli("mutate", "--json").json
    assert {m["outcome"] for m in answer["mutants"]} == {"caught", "crashed", "survived", "inert"}
    log.await_no_agent()


@pytest.mark.slow
def test_max_calls_holds_across_workers(project, remote, log):
    project.setup(echoes(f"c{n}" for n in range(20)), log.agent)
    result = project.run("--max-calls", 7, "-j", 2, *remote)
    assert (result.code, len(log.inputs)) == (3, 7), result
    assert list(result.verdicts.values()).count("pass") == 7


@pytest.mark.slow
def test_max_cost_holds_across_workers(project, remote):
    from tests.model_servers import ModelServer

    cases = "".join(f"- {{id: c{n}, input: hi, require_text: Hello}}\n" for n in range(20))
    with ModelServer(lambda request: "Hello") as server:
        project.setup(cases, adapter=server.adapter().replace("scripted", "gpt-4o"))
        result = project.cli("run", "--max-cost", "0.0002", "-j", 1, *remote)
    assert result.code == 3 and "stopped by --max-cost" in result.out, result
    assert len(server.requests) in (5, 6)  # the fifth passes the limit, with one more under way


@pytest.mark.slow
def test_max_calls_holds_for_mutate(project, remote, log):
    agent = log.agent + REFUND_AGENT.replace("\n    return", "\n    note(text, False)\n    return")
    result = refund_rules(project, agent, log.sandbox).cli("mutate", "--max-calls", 6, *remote)
    assert (result.code, len(log.inputs)) == (3, 6) and "--max-calls" in result.out, result
    assert set(log.workers) > {"None"}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_client_stops_the_calls_in_flight(project, client, remote, log, stop):
    project.setup(echoes(f"stall{n}" for n in range(8)), log.agent)
    with started(project, "run", "-j", 1, *remote) as process:
        wait_until(lambda: len(log.inputs) == 2, 90)
        process.send_signal(stop)
        if stop == signal.SIGINT:
            assert (answer_of(process)["ok"], process.returncode) == (False, 130)
    log.await_no_agent()
    wait_until(
        lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())
    )
    assert len(log.inputs) == 2


@pytest.mark.slow
def test_each_run_starts_the_agent_as_it_is_now(project, remote):
    assert project.setup(echoes(["a"])).run(*remote).code == 0
    project.write("agent.py", "def reply(text):\n    return 'bb'\n")
    assert project.run(*remote).verdicts == {"a": "fail"}
    project.write("agent.py", "import no_such_module\n")
    result = project.run(*remote)
    assert result.code == 2 and "cannot start" in result.messages, result
    assert "no_such_module" in result.messages


@pytest.mark.slow
def test_a_worker_with_other_sources_is_refused(project, client, remote, log):
    """The file changes after the client has read it, while the workers are kept busy."""
    project.setup(echoes(["a"]), log.agent)
    go = distributed.Event("go", client)
    busy = [
        client.submit(lambda: distributed.Event("go").wait(90), workers=[worker], pure=False)
        for worker in client.nthreads()
    ]
    with started(project, "run", *remote) as process:
        wait_until(
            lambda: any("serve" in str(k) for k in client.cluster.scheduler.tasks.copy()), 90
        )
        project.write("agent.py", log.agent + "EDITED = True\n")
        go.set()
        client.gather(busy)
        answer = answer_of(process)
    assert process.returncode == 2 and "has other sources" in answer["problems"][0]["message"]
    assert not log.inputs


@pytest.mark.slow
def test_workers_replay_tapes_and_record_none(project, remote):
    with ModelServer(["Hello"]) as model:
        project.setup("{id: a, input: Hi, require_text: Hello}", adapter=model.adapter())
        assert project.run("--tape", "record", *remote).code == 2
        assert project.run("--tape", "record").code == 0
        result = project.run(*remote, "--max-calls", 0)
    assert (result.code, result.json["usage"]["replayed"], len(model.requests)) == (0, 1, 1)


def test_a_worker_without_the_path_uses_the_folder_it_was_started_in(project, monkeypatch):
    sources = Checkout.of(load_project(project.setup(echoes(["a"])).root)).sources
    checkout = Checkout(str(project.root / "absent"), sources)
    monkeypatch.chdir(project.root)
    assert checkout.here().root == project.root
    monkeypatch.chdir(project.root.parent)
    with pytest.raises(Refused, match="start it in its checkout"):
        checkout.here()


@pytest.mark.slow
def test_no_scheduler_and_no_dask_are_refused(project, tmp_path):
    project.setup(echoes(["a"]))
    (tmp_path / "distributed.py").write_text("raise ModuleNotFoundError(name='distributed')")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for given, env, words in [
            (address, {}, f"cannot reach {address}"),
            (f"nonsense://{address}", {}, "cannot reach"),
            (address, {"PYTHONPATH": str(tmp_path)}, "pip install distributed"),
        ]:
            result = project.run("--scheduler", given, env=env)
            assert result.code == 2 and words in result.messages, result
    assert not list(project.root.glob("reports/runs/*"))
