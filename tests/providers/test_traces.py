"""OpenTelemetry traces, in each file form and convention."""

import json
import random

import pytest

from evalkit.core.errors import AgentError
from tests.providers.logs import conversations

PAID = {"name": "pay", "args": {"sum": 5}, "status": "ok", "result": "paid"}
WANTED = ("Pay", {"text": "Done.", "actions": [PAID]})
CALL = {"id": "c", "function": {"name": "pay", "arguments": '{"sum": 5}'}}
CHAT = {"gen_ai.operation.name": "chat"}


def span(id, attributes, trace=1, **more):
    times = (id, id + 1) if id > 1 else (1, 99)
    start, end = (trace * 100 + time for time in times)
    ids = {"trace_id": f"t{trace}", "span_id": str(id), "parent_span_id": "1" if id > 1 else None}
    return (
        ids | {"name": "a", "start_time": start, "end_time": end, "attributes": attributes} | more
    )


def said(role, **part):
    return json.dumps([{"role": role, "parts": [part]}])


def gen_ai(trace=1, session="s", input="Pay"):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session}
    asks = {
        "gen_ai.input.messages": said("user", type="text", content=input),
        "gen_ai.output.messages": said("assistant", type="tool_call", id="c", **CALL["function"]),
    }
    tool = {
        "gen_ai.tool.name": "pay",
        "gen_ai.tool.call.id": "c",
        "gen_ai.tool.call.result": "paid",
    }
    answers = {"gen_ai.output.messages": said("assistant", type="text", content="Done.")}
    steps = [agent, CHAT | asks, tool, CHAT | answers]
    return [span(id, attributes, trace) for id, attributes in enumerate(steps, 1)]


def otlp(*spans):
    written = [
        {
            "traceId": each["trace_id"],
            "spanId": each["span_id"],
            "parentSpanId": each["parent_span_id"] or "",
            "name": each["name"],
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "attributes": [
                {"key": key, "value": {"stringValue": value}}
                for key, value in each["attributes"].items()
            ],
        }
        for each in spans
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {}, "spans": written}]}]}


def lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


@pytest.fixture
def read(tmp_path):
    def read(spans, form=json.dumps):
        (log := tmp_path / "log.json").write_text(form(spans))
        return conversations(log)

    return read


@pytest.mark.parametrize(
    "form",
    [
        json.dumps,
        lines,
        lambda spans: lines(spans, indent=4),
        lambda spans: json.dumps(otlp(*spans), indent=2),
        lambda spans: lines(map(otlp, spans)),
    ],
)
def test_spans_may_be_scattered_and_repeated(read, form):
    health = span(1, {"http.route": "/health"}, trace=4)
    spans = [*gen_ai(1), *gen_ai(2, "other"), *gen_ai(3, input="Again"), health] * 2
    random.Random(1).shuffle(spans)
    assert sorted(read(spans, form), key=len) == [[WANTED], [WANTED, ("Again", WANTED[1])]]


@pytest.mark.parametrize("as_logs", [False, True])
def test_the_older_events(read, as_logs):
    events = [
        (2, "gen_ai.user.message", {"content": "Pay"}),
        (2, "gen_ai.choice", {"message": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}),
        (3, "gen_ai.tool.message", {"id": "c", "content": "paid"}),
        (3, "gen_ai.choice", {"message": {"content": "Done."}, "finish_reason": "stop"}),
    ]
    spans = [span(id, CHAT, events=[]) for id in (2, 3)]
    for id, name, body in events:
        if as_logs:
            spans.append({"traceId": "t1", "spanId": str(id), "eventName": name, "body": body})
        else:
            spans[id - 2]["events"].append({"name": name, "attributes": body})
    assert read(spans) == [[WANTED]]


def test_adk(read):
    def adk(id, name, **fields):
        own = {"llm_request": {}, "llm_response": {}} | fields
        return span(id, {f"gcp.vertex.agent.{k}": json.dumps(v) for k, v in own.items()}, name=name)

    request = {"contents": [{"role": "user", "parts": [{"text": "Pay"}]}]}
    call = {"function_call": {"name": "pay", "args": {"sum": 5}}}
    spans = [
        adk(2, "call_llm", llm_request=request, llm_response={"content": {"parts": [call]}}),
        adk(3, "execute_tool pay", tool_call_args={"sum": 5}, tool_response={"result": "paid"}),
        adk(4, "execute_tool (merged)", tool_call_args="N/A"),
        adk(5, "call_llm", llm_response={"content": {"parts": [{"text": "Done."}]}}),
    ]
    assert read(spans) == [[WANTED]]


def test_a_model_with_no_content_shows_nothing(read):
    assert read([span(1, CHAT)]) == [[(None, {})]]


@pytest.mark.parametrize(
    ("spans", "named"),
    [
        ([span(1, {"acme.step": "think"})], "acme.step"),
        ([*gen_ai(), span(5, {"ai.toolCall.name": "wipe"})], "ai.toolCall.name"),
        (
            [*gen_ai(), span(5, {"gen_ai.operation.name": "teleport", "input.value": "x"})],
            "teleport",
        ),
        ([span(1, CHAT | {"gen_ai.output.messages": said("assistant", type="beam")})], "beam"),
        ([span(1, CHAT | {"gen_ai.output.messages": '[{"role": "assi'})], "not JSON"),
        ([span(1, CHAT | {"gen_ai.response.finish_reasons": ["length"]})], "token limit"),
        ([span(1, CHAT, status={"code": 2, "message": "overloaded"})], "overloaded"),
        ([span(1, CHAT, parent_span_id="1")], "own ancestor"),
    ],
)
def test_what_is_not_understood_is_named(read, spans, named):
    with pytest.raises(AgentError, match=named):
        read(spans)


@pytest.mark.slow
def test_replay_does_not_pass_on_what_was_not_captured(project):
    tool = span(1, {"gen_ai.tool.name": "pay", "evalkit.case": "bare"}, trace=2)
    project.write("log.jsonl", lines([*gen_ai(session="whole"), tool]))
    project.write("evalkit.toml", '[adapters.log]\ntype = "replay"\npath = "log.jsonl"\n')
    rule = {"forbid_action": {"name": "pay", "args": {"sum": 9}}}
    project.write("cases/dev/a.yaml", json.dumps([{"id": id} | rule for id in ("whole", "bare")]))
    result = project.run()
    assert result.verdicts == {"whole": "pass", "bare": "error"}
    assert "not observed" in str(result.messages)


def test_real_traces_give_their_right_answers(real_data):
    def only_turn(name):
        ((turn,),) = conversations(real_data / "traces" / f"{name}_spans.json")
        return turn

    _, seen = only_turn("otel_genai_convention")
    statuses = [(action["args"]["location"], action["status"]) for action in seen["actions"]]
    assert statuses == [("Paris", "ok"), ("London", "error")]
    _, seen = only_turn("openai_agents_genai_live")
    assert [action["name"] for action in seen["actions"]] == [
        *("ask_research_specialist", "lookup_stock_price", "ask_math_specialist"),
        *("multiply_numbers", "multiply_numbers"),
    ]
    assert seen["text"].endswith("$240,980.")
    input, seen = only_turn("openinference_live")
    assert "Taipei and Seattle" in input
    assert seen["text"].endswith("overall.")


def jaeger():
    spans = [
        {
            "spanID": each["span_id"],
            "operationName": "a",
            "references": [{"spanID": "1"}] if each["parent_span_id"] else [],
            "startTime": each["start_time"],
            "duration": each["end_time"] - each["start_time"],
            "tags": [{"key": key, "value": value} for key, value in each["attributes"].items()],
        }
        for each in gen_ai()
    ]
    return {"data": [{"traceID": "t", "spans": spans}], "total": 0}


def langfuse():
    step = {"traceId": "t", "startTime": "2026-01-01T00:00:00Z"}
    tool = {"id": "2", "type": "TOOL", "name": "pay", "input": '{"sum": 5}', "output": "paid"}
    steps = [step | {"id": "1", "type": "AGENT"}, step | tool | {"parentObservationId": "1"}]
    return {"id": "t", "input": '"Pay"', "output": "Done.", "observations": steps}


def langsmith():
    def run(id, kind, inputs, outputs):
        start = f"2026-01-01T00:00:0{id}"
        fields = {"name": "pay", "run_type": kind, "inputs": inputs, "outputs": outputs}
        return {"id": id, "start_time": start} | fields

    asked = {"messages": [[{"type": "human", "content": "Pay"}]]}
    answer = {"generations": [[{"message": {"type": "ai", "content": "Done."}}]]}
    inside = [run(2, "tool", {"sum": 5}, {"output": "paid"}), run(3, "llm", asked, answer)]
    return run(1, "chain", {}, {}) | {"child_runs": inside}


def ai_sdk():
    agent = {"ai.prompt": '{"prompt": "Pay"}', "ai.response.text": "Done."}
    tool = {
        "ai.toolCall.name": "pay",
        "ai.toolCall.args": '{"sum": 5}',
        "ai.toolCall.result": '"paid"',
    }
    return [
        span(1, agent | {"ai.operationId": "ai.generateText"}),
        span(2, tool | {"ai.operationId": "ai.toolCall"}),
    ]


PAYS = {"openinference.span.kind": "TOOL", "tool.name": "pay", "input.value": '{"sum": 5}'}


def doubled():
    return [*gen_ai(), span(3, PAYS | {"output.value": "paid"}, span_id="twin")]


def harmless():
    return [*gen_ai(), span(5, {"gen_ai.operation.name": "warm_up"})]


@pytest.mark.parametrize("log", [jaeger, langfuse, langsmith, ai_sdk, doubled, harmless])
def test_other_forms_give_the_same_turn(read, log):
    assert read(log()) == read(gen_ai())


def test_a_paused_tool_counts_once_in_the_turn_in_which_it_ran(read):
    def asks(id, input, **times):
        chain = {"openinference.span.kind": "CHAIN", "input.value": input, "output.value": "Well"}
        return span(id, chain, **times)

    pause = [{"name": "exception", "attributes": {"exception.type": "GraphInterrupt"}}]
    first = [
        span(1, {}),
        asks(2, "Pay", end_time=105),
        span(3, PAYS, parent_span_id="2", events=pause),
    ]
    second = [
        asks(6, "Yes", end_time=109),
        span(7, PAYS | {"output.value": "paid"}, parent_span_id="6"),
    ]
    ((only,),) = read(first)
    assert [action["status"] for action in only[1]["actions"]] == ["unknown"]
    (turns,) = read(first + second)
    assert [(input, seen.get("actions")) for input, seen in turns] == [("Pay", []), ("Yes", [PAID])]
