"""Programs as agents, through JSON lines and through plain text."""

import json

import pytest

from tests.adapters.scenarios import assert_errors, cases_for, command_adapter

TEXT = command_adapter('mode = "text"')


def test_requests_tool_calls_and_replies(project):
    agent = """
        import json, os, sys
        for line in sys.stdin:
            request = json.loads(line)
            print(json.dumps({"call": {"name": "look", "args": {"n": 1}}}), flush=True)
            state = {"request": request, "answer": json.loads(input()), "pid": os.getpid()}
            print(json.dumps({"text": os.environ["WORD"], "state": state}), flush=True)
    """
    cases = """
        - id: a
          k: 6
          given: {tier: gold}
          tools: {look: {result: 5}}
          turns:
            - input: "你好\\nthere"
              state:
                request: {turn: 1, input: "你好\\nthere", given: {tier: gold}, history: []}
                answer: {$exact: {status: ok, result: 5}}
              action: [{name: look, args: {n: 1}, status: ok}]
            - input: {order: 7}
              state: {request: {turn: 2, input: {order: 7}, history: [{text: hello}]}}
              expr:
                - state.pid == before.pid
                - state.request.conversation == before.request.conversation
    """
    project.setup(cases, agent, adapter=command_adapter('env = { WORD = "hello" }'))
    result = project.run("-j", 3, cwd=project.root / "cases")
    assert result.verdicts == {"a": "pass"}, result


@pytest.mark.slow
def test_a_bad_line_costs_only_its_own_trial(project):
    agent = """
        import json, os, sys, time
        LINES = {
            "chatter": b'starting up\\n"fine"', "latin": b'"fine \\xe9"', "list": b"[1]",
            "twice": b'"fine"\\n"fine"', "bad-call": b'{"call": "look"}',
            "huge": b'"fine' + b"." * 17 * 2**20 + b'"',
        }
        for line in sys.stdin:
            text = json.loads(line)["input"]
            if text == "die":
                sys.exit("out of credit")
            if text == "hang":
                time.sleep(600)
            if text == "no-stub":
                print('{"call": {"name": "wipe"}}', flush=True)
                input()
            if text == "noisy":
                print("noise" * 400_000, file=sys.stderr)
            os.write(1, LINES.get(text, b'{"text": "fine"}\\r') + b"\\n")
    """
    causes = {
        "chatter": "starting up",
        "latin": "not JSON",
        "list": "must be text",
        "twice": "after its reply",
        "bad-call": "tool call",
        "huge": "16 MB",
        "die": "out of credit",
        "hang": "timed out",
        "no-stub": "wipe",
    }
    inputs = [text for name in [*causes, "noisy"] for text in (name, f"after-{name}")]
    project.setup(cases_for(inputs), agent, "timeout = 3", command_adapter())
    assert_errors(project.run("-j", 2), causes, set(inputs) - set(causes))


def test_a_program_that_leaves_after_one_reply_is_started_again(project):
    project.setup(cases_for("abcdef"), "input()\nprint('\"fine\"')\n", adapter=command_adapter())
    result = project.run("-j", 1)
    assert result.verdicts == dict.fromkeys("abcdef", "pass"), result


def test_a_turn_that_reached_the_program_is_not_sent_again(project):
    agent = """
        import sys
        for line in sys.stdin:
            if '"pay"' in line:
                open("payments", "a").write("paid\\n")
                break
            print('"fine"', flush=True)
    """
    project.setup(cases_for(["a", "pay", "b"]), agent, adapter=command_adapter())
    assert_errors(project.run("-j", 1), {"pay": "before it replied"}, "ab")
    assert (project.root / "payments").read_text() == "paid\n"


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [
        (command_adapter(run=["./no-such-program"]), "no-such-program"),
        (command_adapter('mode = "text"', run=["./no-such-program"]), "no-such-program"),
        (command_adapter(run=["./agent.py"]), "Permission denied"),
        (command_adapter(), "not_installed_anywhere"),
        (command_adapter(run=[]), "run"),
        (command_adapter('mode = "txet"'), "txet"),
    ],
    ids=["missing", "missing-text", "not-executable", "dies-at-start", "empty", "unknown-mode"],
)
def test_a_program_that_cannot_start_is_refused_once(project, adapter, cause):
    result = project.setup(cases_for("abc"), "import not_installed_anywhere\n", "", adapter).run()
    assert (result.code, len(result.json["problems"])) == (2, 1), result
    assert cause in result.messages


def test_text_mode_passes_input_through_unchanged(project):
    texts = {"shell": "$(echo hi); `x` 'y'", "lines": "一\n二", "long": "word " * 100_000 + "end"}
    cases = [{"id": id, "input": text, "expr": "text == input"} for id, text in texts.items()]
    cases.append({"id": "mapping", "input": {"n": 1}, "json": {"n": 1}})
    project.setup(json.dumps(cases), adapter=command_adapter('mode = "text"', run=["cat"]))
    assert project.run().verdicts == dict.fromkeys([*texts, "mapping"], "pass")


@pytest.mark.slow
def test_text_mode_errors_name_their_cause(project):
    agent = """
        import os, sys, time
        text = sys.stdin.read()
        print("fine", flush=True)
        if text == "status":
            sys.exit("out of credit")
        if text == "latin":
            os.write(1, b"\\xe9")
        if text == "hang":
            time.sleep(600)
        while text == "endless":
            print("." * 2**20)
    """
    causes = {"status": "out of credit", "latin": "UTF-8", "hang": "timed out", "endless": "16 MB"}
    result = project.setup(cases_for([*causes, "ok"]), agent, "timeout = 3", TEXT).run()
    assert_errors(result, causes, ["ok"])
