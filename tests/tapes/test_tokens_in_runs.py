"""Tokens known only by their shape or field are graded as they came, and then hidden."""

import json

AGENT = """
def reply(text):
    key, token = "ghp_" + "a1" * 18, "q7" * 9
    action = {"name": "login", "args": {}, "status": "ok", "result": {"access_token": token}}
    return {"text": f"{key} {token} {text}", "actions": [action]}
"""


def test_tokens_are_hidden_after_grading_unless_the_case_states_them(project):
    cases = [
        {"id": "a", "input": "token=stated1234567", "require_text": "a1a1a1"},
        {"id": "b", "input": "hello", "require_text": "absent"},
    ]
    project.setup(json.dumps(cases), AGENT)
    result = project.run()
    assert result.verdicts == {"a": "pass", "b": "fail"}
    files = [path for path in (project.root / "reports").rglob("*") if path.is_file()]
    kept = json.dumps(result.json) + "".join(path.read_text(errors="replace") for path in files)
    assert "a1" * 6 not in kept and "q7" * 6 not in kept
    assert "ghp_HIDDEN" in kept and "0 token=stated1234567" in kept
