"""Agents on real frameworks are tested through the tap with no glue, and then from tape."""

import json

import pytest

from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import FRAMEWORKS, environment

AT_ONCE = 2


def case(way, order, amount, status):
    found = {"name": "find_order", "args": {"order": order}, "status": "ok"}
    refunded = {"name": "refund", "args": {"order": order, "amount": amount}, "status": status}
    return {
        "id": f"{way['api']}-{'streamed' if way['streamed'] else 'whole'}-{status}",
        "given": way,
        "input": f"Refund {amount} on {order}",
        "require_text": f"I have dealt with {order}.",
        "action": [found, refunded],
        "require_prompt": f"{order} cost",
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_tool_calls_are_seen_and_then_replayed_with_no_server_or_key(project, name):
    framework = FRAMEWORKS[name]
    framework.install(project, f"concurrency = {AT_ONCE}")
    refunds = [("A-1", 40, "ok"), ("B-7", 900, "error")]
    cases = [case(way, *refund) for way in framework.ways for refund in refunds]
    project.write("cases/dev/cases.yaml", json.dumps(cases))
    passes, requests = {each["id"]: "pass" for each in cases}, 3 * len(cases)

    with DeskServer(together=AT_ONCE) as server:
        recorded = project.run("--tape", "record", env=environment(server.address))
    assert (recorded.code, recorded.verdicts) == (0, passes), recorded.messages
    assert recorded.json["usage"]["calls"] == len(server.asked) == requests
    assert len({(type(each), each.is_streamed) for each in server.asked}) == len(framework.ways)

    replayed = project.run(env=environment(server.address, key=""))
    assert (replayed.code, replayed.verdicts) == (0, passes), replayed.messages
    assert (replayed.json["usage"]["calls"], replayed.json["usage"]["replayed"]) == (0, requests)
