"""Stubs answer by name on every framework and API, beside a real call and alone."""

import json

import pytest

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import FRAMEWORKS, environment

FIND = ScriptedCall("find_order", {"order": "A-1"})
REFUND = ScriptedCall("refund", {"order": "A-1", "amount": 40})


def answer_to(request):
    """Calls the stubbed tool alone, then beside a real one, then the real one alone."""
    text = json.dumps(request)
    assert "refunded 40" not in text, "the real tool ran"
    return {
        (0, 0, 0): ScriptedAnswer(calls=(REFUND,)),
        (1, 0, 0): ScriptedAnswer("One moment. ", calls=(REFUND, FIND)),
        (1, 1, 1): ScriptedAnswer(calls=(FIND,)),
        (1, 1, 2): ScriptedAnswer("All done."),
    }[tuple(map(text.count, ("bank is down", "receipt R-9", "A-1 cost")))]


def case(way):
    found = {"name": "find_order", "status": "ok"}
    return {
        "id": f"{way['api']}-{way['streamed']}",
        "given": way,
        "input": "Refund 40 on A-1",
        "tools": {
            "refund": [{"status": "error", "result": "bank is down"}, {"result": "receipt R-9"}]
        },
        "require_text": "All done.",
        "action": [
            {"name": "refund", "status": "error", "result": "bank is down"},
            {"name": "refund", "status": "ok", "result": "receipt R-9"},
            *(found, found),
        ],
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_stubs_answer_by_name_live_and_from_tape_but_not_under_a_script(project, name):
    framework = FRAMEWORKS[name]
    framework.install(project, "concurrency = 2", tap="{ stubs = true }")
    scripted = case(framework.ways[0]) | {
        "id": "scripted",
        "model": [{"call": {"name": "refund", "args": REFUND.args}}, "All done."],
        "action": [{"name": "refund", "result": "refunded 40 for A-1"}],
    }
    cases = [*map(case, framework.ways), scripted]
    project.write("cases/dev/cases.yaml", json.dumps(cases))
    passes = {each["id"]: "pass" for each in cases}

    with DeskServer(answer=answer_to) as server:
        recorded = project.run("--tape", "record", env=environment(server.address))
    assert (recorded.code, recorded.verdicts) == (0, passes), recorded.messages
    assert recorded.json["usage"]["calls"] == len(server.asked) == 4 * len(framework.ways)

    replayed = project.run(env=environment(server.address, key=""))
    assert (replayed.code, replayed.verdicts) == (0, passes), replayed.messages
