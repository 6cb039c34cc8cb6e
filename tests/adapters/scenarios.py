"""What the adapters' tests share."""

import json
import sys

from tests.support import alive, wait_until


def command_adapter(more="", run=(sys.executable, "agent.py")):
    return f'[adapters.local]\ntype = "command"\nrun = {json.dumps(run)}\n{more}\n'


def cases_for(inputs):
    """One case for each input, named after it, that passes on the reply "fine"."""
    return json.dumps([{"id": text, "input": text, "require_text": "fine"} for text in inputs])


def assert_errors(result, causes, passing=()):
    """These cases errored, each naming its cause, and the others passed."""
    expected = dict.fromkeys(causes, "error") | dict.fromkeys(passing, "pass")
    assert (result.code, result.verdicts) == (3, expected), result
    for case in result.json["cases"]:
        if case["id"] in causes:
            assert causes[case["id"]] in "\n".join(f["message"] for f in case["failures"]), case


def noted_pids(project):
    path = project.root / "pids"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def assert_all_ended(project):
    pids = noted_pids(project)
    assert pids
    wait_until(lambda: not any(map(alive, pids)), seconds=10)
