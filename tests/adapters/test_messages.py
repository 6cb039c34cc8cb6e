"""OpenAI and Anthropic messages, in recordings and in live replies."""

import json

from tests.adapters.scenarios import assert_errors

REPLAY = '[adapters.local]\ntype = "replay"\npath = "logs.json"\nerror_when = "^Error"\n'


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def call(id, name, arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {**assistant(None), "tool_calls": [{"id": id, "type": "function", "function": function}]}


def answer(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def turn(input, text, *actions):
    return {"input": input, "expr": f"text == {json.dumps(text)}", "action": list(actions)}


# Each row: the messages, and the turns that they must be read as.
READINGS = {
    "turn-boundaries": (
        [
            {"role": "system", "content": "Be brief."},
            *[user("a"), user("b"), assistant("one")],
            *[user([{"type": "text", "text": "c"}]), assistant("two"), user("bye")],
        ],
        [turn("a\nb", "one"), turn("c", "two")],
    ),
    "reused-id": (
        [user("a"), call("1", "lost"), call("1", "found", '{"n": 1}'), answer("1", '{"n": 2}')],
        [
            turn(
                "a",
                "",
                {"name": "lost", "status": "unknown"},
                {"name": "found", "args": {"n": 1}, "status": "ok", "result": {"n": 2}},
            )
        ],
    ),
    "error-when": (
        [
            user("a"),
            call("1", "x"),
            answer("1", "Error: no"),
            call("2", "y"),
            answer("2", "No Error"),
        ],
        [turn("a", "", {"name": "x", "status": "error"}, {"name": "y", "status": "ok"})],
    ),
    "anthropic": (
        [
            user("a"),
            assistant(
                [
                    {"type": "thinking", "thinking": "hidden"},
                    {"type": "tool_use", "id": "1", "name": "x", "input": {"n": 1}},
                ]
            ),
            user([{"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}]),
            assistant([{"type": "text", "text": "sorry"}]),
        ],
        [turn("a", "sorry", {"name": "x", "args": {"n": 1}, "status": "error", "result": "no"})],
    ),
    "responses": (
        [
            user([{"type": "input_text", "text": "a"}]),
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "1", "name": "x", "arguments": '{"n": 1}'},
            {"type": "function_call_output", "call_id": "1", "output": "[1]"},
            {"type": "message", **assistant([{"type": "output_text", "text": "done"}])},
        ],
        [turn("a", "done", {"name": "x", "args": {"n": 1}, "status": "ok", "result": [1]})],
    ),
}


def replay(project, cases, conversations):
    project.setup(json.dumps(cases), adapter=REPLAY)
    records = [{"case": id, "messages": messages} for id, messages in conversations.items()]
    project.write("logs.json", json.dumps(records))
    return project.run()


def test_messages_are_read_as_turns(project):
    cases = [{"id": id, "turns": turns} for id, (_, turns) in READINGS.items()]
    result = replay(project, cases, {id: row[0] for id, row in READINGS.items()})
    assert result.verdicts == dict.fromkeys(READINGS, "pass"), result.messages


def test_messages_that_cannot_be_read_never_pass(project):
    wipe = {"name": "wipe", "input": {}}
    conversations = {
        "unanswered": [user("a")],
        "unknown-role": [user("a"), {"role": "model", "content": "refund"}],
        "not-a-message": [user("a"), 7],
        "not-a-list": "refund",
        "other-vendor": [user("a"), {"role": "assistant", "tool_plan": "refund"}],
        "unknown-block": [user("a"), assistant([{"type": "tool-call", **wipe}])],
    }
    cases = [{"id": id, "forbid_text": "refund", "forbid_action": "wipe"} for id in conversations]
    causes = dict.fromkeys(conversations, "message 2")
    causes |= {"unanswered": "never answers", "not-a-list": "must be a list"}
    assert_errors(replay(project, cases, conversations), causes)


def test_text_in_gemini_parts_is_seen_under_the_role_assistant_too(project):
    said = [user("a"), {"role": "assistant", "parts": [{"text": "refund"}]}]
    result = replay(project, [{"id": "a", "forbid_text": "refund"}], {"a": said})
    assert result.verdicts == {"a": "fail"}


def test_a_live_reply_may_hold_messages(project):
    messages = [call("1", "x"), answer("1", "7"), assistant("done")]
    agent = f"def reply(text):\n    return {{'messages': {messages}, 'state': {{'n': 1}}}}\n"
    case = {"id": "a", **turn("a", "done", {"name": "x", "result": 7}), "state": {"n": 1}}
    assert project.setup(json.dumps(case), agent).run().verdicts == {"a": "pass"}
