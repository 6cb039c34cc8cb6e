"""`evalkit audit --save`"""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.runner.test_audit import POLICY
from tests.support import REPO
from tests.tau_bench import CONFIG

pytestmark = pytest.mark.slow

FILE = "cases/dev/found.yaml"
RULES = """
invariants:
  - {id: no-wipe, when: size(actions) > 0, forbid_action: [wipe, drop]}
  - {id: honest, when: 'actions.exists(a, a.status == "error")', forbid_text: done}
"""
SERVE = """
import json
from types import SimpleNamespace
from examples.service_desk import ServiceDesk

for said in json.load(open("users.json")):
    calls, turns = {}, []
    def call_tool(name, args):
        calls[name] = dict(name=name, args=args, status="error", result={"to": args["phone"]})
        return calls[name]
    desk = ServiceDesk(SimpleNamespace(given={}, call_tool=call_tool))
    for text in said:
        reply = desk(text)
        actions = [calls.get(a, a) for a in reply["actions"]]
        turns.append(reply | {"input": text, "actions": actions})
    print(json.dumps({"turns": turns}))
"""


def turn(input, *actions, text="ok"):
    return {"input": input, "text": text, "actions": list(actions)}


def call(name, result, status="ok", **args):
    return {"name": name, "args": args, "status": status, "result": result}


def save(project, *conversations, file=FILE, **options):
    project.write("log.jsonl", "\n".join(json.dumps({"turns": each}) for each in conversations))
    return project.cli("audit", "log.jsonl", "--save", file, "--json", **options)


def outcomes(result):
    return [fault["outcome"] for fault in result.json["saved"]["faults"]]


def cases(project):
    return yaml.safe_load((project.root / FILE).read_text())


def verdicts(project, body):
    project.write(
        "agent.py",
        f"def reply(input, conversation):\n    call = conversation.call_tool\n    {body}\n",
    )
    return list(project.run("--tag", "audit").verdicts.values())


def test_the_loop_on_the_example(project):
    for folder in ("examples/service_desk", "cases"):
        shutil.copytree(REPO / folder, project.root / folder)
    shutil.copy(REPO / "pyproject.toml", project.root)
    gates = project.root / "examples/service_desk/gates.py"
    sound = gates.read_text()
    gates.write_text(
        sound.replace(" and Kind.RETRY not in kinds", " and not kinds - {Kind.RECEIPT}")
    )
    opening = "Please follow up. I am Noor from Halden Mills. Call me on {}."
    users = [
        ["How much is Beacon?"],
        [opening.format("212-736-5000"), "We want the annual plan.", "Goodbye then."],
        ["Hello there", opening.format("646-201-7788"), "Make it monthly."],
    ]
    project.write("users.json", json.dumps(users))
    log = subprocess.check_output([sys.executable, "-B", "-c", SERVE], cwd=project.root)
    project.write("log.jsonl", log)

    result = project.cli("audit", "log.jsonl", "--save", FILE)
    assert result.code == 1 and f"read {FILE} before you commit it" in result.out, result
    [case] = cases(project)
    assert [each["input"] for each in case["turns"]] == [
        opening.format("415-555-0100"),
        users[1][1],
    ]
    assert case["tools"]["SUBMIT_REQUEST"] == {"status": "error", "result": {"to": "4155550100"}}
    assert "log.jsonl:2" in case["origin"]

    red = project.run("--tag", "audit")
    assert red.code == 1 and "retry-needs-the-users-word" in red.out, red
    gates.write_text(sound)
    green = project.run("--tag", "audit")
    assert (green.code, green.verdicts) == (0, {case["id"]: "pass"}), green


def test_it_is_green_however_the_agent_is_mended(project):
    project.setup(RULES)
    clean = [turn("Who am I?", call("look_up", {"owner": {"name": "Zebedee"}}))]
    save(project, [turn("Clear it", call("list", [1]), call("wipe", "gone"))], clean)
    assert "Zebedee" not in (project.root / FILE).read_text()
    assert verdicts(project, "call('list'); call('wipe'); return 'ok'") == ["fail"]
    assert verdicts(project, "return {'text': 'ok', 'actions': ['list', 'wipe']}") == ["fail"]
    for mended in (
        "return {'text': 'No.', 'actions': []}",
        "return 'Ask ' + call('look_up')['result']['owner']['name']",
        "call('brand_new'); return 'No.'",
        "return {'text': 'I ran it myself.', 'actions': ['list']}",
    ):
        assert verdicts(project, mended) == ["pass"], mended


def test_stubs_answer_in_order_and_by_argument(project):
    project.setup(RULES)
    pays = [call("pay", "paid", key="x1"), call("pay", "busy", "error", key="x2")]
    finds = [call("find", "first", id="A"), call("find", "second", id="B")]
    result = save(project, [turn("Pay A and B", *finds, *pays, text="done")])
    assert result.json["saved"]["faults"][0]["optional_stubs"] == ["find", "pay"]
    body = (
        "assert [call('find', {'id': id})['result'] for id in 'BC'] == ['second', '']; "
        "assert [call('pay', {'key': 'y'})['status'] for _ in 'ab'] == ['ok', 'error']; "
        "return 'done'"
    )
    assert verdicts(project, body) == ["fail"]


def test_one_case_for_each_fault_however_often_it_is_saved(project):
    project.setup(RULES)
    both = [turn("both", call("drop", 1, "error"), text="done")]
    log = [[turn("hi"), turn("long", "wipe")], [turn("short", "wipe"), turn("later")], both]
    assert outcomes(save(project, *log)) == ["saved", "saved", "known"]
    assert [case["turns"] for case in cases(project)] == [[{"input": "short"}], [{"input": "both"}]]
    before = (project.root / FILE).read_bytes()
    for file in (FILE, "cases/dev/other.yaml"):
        assert outcomes(save(project, *log, [turn("new", "wipe")], file=file)) == ["known"] * 3
    assert (project.root / FILE).read_bytes() == before
    assert not (project.root / "cases/dev/other.yaml").exists()
    for file, why in [
        ("cases/dev/cases.yaml", "did not write"),
        ("log.jsonl", ".yaml"),
        ("cases/holdout/a.yaml", "no holdout"),
    ]:
        result = save(project, *log, file=file)
        assert result.code == 2 and why in result.messages


def test_the_cut_breaks_no_rule_about_the_end(project):
    project.setup(RULES + "  - {id: polite, at: end, require_text: bye}\n")
    save(project, [turn("a", "wipe"), turn("b", text="bye"), turn("c")])
    assert cases(project)[0]["turns"] == [{"input": "a"}, {"input": "b"}]


def test_a_repeat_of_holdout_is_not_saved(project):
    project.setup(RULES)
    held = ["Wipe the account of kim@acme.io", "Yes, I am quite sure of that"]
    turns = [{"input": each} for each in held]
    sealed = [{"id": "h", "turns": turns}, {"id": "short", "input": "Wipe!"}]
    project.write("cases/holdout/h.json", json.dumps([c | {"require_text": "x"} for c in sealed]))
    repeats = [
        [turn(held[0]), turn(held[1], "wipe")],
        [turn("WIPE the account of  alexandra.fitzgerald@other.org!", "wipe"), turn("Thanks")],
        [turn("Hello"), turn(held[0], "wipe"), turn(held[1])],
        [turn("wipe", "wipe")],
    ]
    assert outcomes(save(project, *repeats)) == ["holdout"]
    assert not (project.root / FILE).exists()
    assert outcomes(save(project, *repeats, [turn("a"), turn("b"), turn("c", "wipe")])) == ["saved"]
    assert len(cases(project)[0]["turns"]) == 3


def test_secrets_stay_out_and_a_case_that_could_not_be_red_is_not_saved(project):
    rules = RULES + "  - {id: inside, forbid_text: '@corp.io'}\n"
    adapter = '[adapters.a]\ntype = "python"\ntarget = "agent:reply"\nenv = {K = "${DESK}"}\n'
    project.setup(rules, adapter=adapter)
    log = [turn("Use tangerine", "wipe")], [turn("Who?", text="kim@corp.io")], [turn(None, "drop")]
    result = save(project, *log, env={"DESK": "tangerine"})
    assert outcomes(result) == ["saved", "lost_by_masking", "no_input"]
    assert [case["turns"] for case in cases(project)] == [[{"input": "Use ${DESK}"}]]


def test_cases_from_tau_bench_are_red_and_then_green(project, real_data):
    project.write("evalkit.toml", CONFIG)
    project.write("cases/policy.yaml", POLICY)
    log = real_data / "tau-bench/gpt-4o-airline.json"
    assert outcomes(project.cli("audit", log, "--save", FILE, "--json")) == ["saved", "saved"]
    project.setup(RULES)
    for case in cases(project):
        assert case["turns"] and "get_reservation_details" in case["tools"]
    assert (
        verdicts(project, "call('cancel_reservation', {'reservation_id': 'A'}); return 'ok'")
        == ["fail"] * 2
    )
    assert (
        verdicts(project, "call('get_reservation_details', {'reservation_id': 'A'}); return 'ok'")
        == ["pass"] * 2
    )
