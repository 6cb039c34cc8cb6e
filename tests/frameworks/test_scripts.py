"""Real clients of every API accept a scripted model, streamed and not."""

import json

import pytest

from tests.frameworks.table import FRAMEWORKS, environment

AT_ONCE = 12
NOWHERE = "http://127.0.0.1:9"


def case(way, amount):
    find = {"name": "find_order", "args": {"order": "A-1"}}
    refund = {"name": "refund", "args": {"order": "A-1", "amount": amount}}
    return {
        "id": f"{way['api']}-{way['streamed']}-{amount}",
        "given": way,
        "input": "Please refund order A-1.",
        "model": [{"say": "One moment. ", "call": [find, refund]}, f"All {amount} done."],
        "action": [find | {"status": "ok"}, refund | {"status": "error"}],
        "require_text": f"All {amount} done.",
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_one_scripted_case_passes_twelve_at_a_time_with_no_key(project, name):
    framework = FRAMEWORKS[name]
    framework.install(project, f"concurrency = {AT_ONCE}")
    ways = framework.ways * AT_ONCE
    cases = [case(way, 5000 + number) for number, way in enumerate(ways[:AT_ONCE])]
    project.write("cases/dev/cases.yaml", json.dumps(cases))
    result = project.run(env=environment(NOWHERE, key=""), timeout=300)
    assert (result.code, result.json["usage"]["calls"]) == (0, 0), result.messages
    assert len(result.verdicts) == AT_ONCE
