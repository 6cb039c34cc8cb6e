import pytest


@pytest.mark.slow
def test_coverage_reaches_into_lists_of_mappings(project):
    config = '[coverage]\n"prompts.kind" = ["plan", "review"]\n"state.a.b.c" = [1]\n'
    project.setup("{input: hi, require_text: fine}", config=config)
    prompts = [{"text": "a", "kind": "ask"}, {"text": "b"}, {"text": "c", "kind": "plan"}]
    reply = {"text": "fine", "prompts": prompts, "state": {"a": [{"b": [{"c": [2, 1]}]}]}}
    project.write("agent.py", f"def reply(text):\n    return {reply}\n")
    unproven = project.cli("probe", "--json").json["unproven"]
    assert [each["assertion"] for each in unproven] == ['coverage:prompts.kind="review"']
