# Each word of the input is a call, NAME or NAME:KEY. `given.reports` are the actions it reports.
import pytest

CALLER = """
    def reply(text, conversation):
        calls = [word.partition(":") for word in text.split()]
        answers = [conversation.call_tool(name, {"key": key}) for name, _, key in calls]
        return {
            "text": " ".join(f"{each['status']}={each['result']}" for each in answers),
            "actions": conversation.given.get("reports", []),
        }
"""


def test_stubs_answer_calls_and_are_recorded_as_actions(project):
    cases = """
        - id: the-last-repeats-and-each-trial-starts-over
          k: 3
          tools: {A: [{status: error, result: 1}, {result: 2}]}
          input: A A A
          require_text: {equals: error=1 ok=2 ok=2}
        - id: a-list-goes-on-across-turns
          tools: {A: [{result: 1}, {result: 2}]}
          turns: [{input: A, require_text: ok=1}, {input: A, require_text: ok=2}]
        - id: args-choose-the-entry
          tools: {A: [{args: {key: x}, result: 1}, {args: {key: y}, result: 2}, {result: 3}]}
          input: A:y A:x A:z A:x
          require_text: {equals: ok=2 ok=1 ok=3 ok=1}
        - id: a-turn-overrides-the-case
          tools: {A: {result: 1}, B: {result: 2}}
          turns:
            - {input: A B, tools: {A: {result: 9}}, require_text: ok=9 ok=2}
            - {input: A, require_text: ok=1}
        - id: calls-come-before-reports
          tools: {A: {result: 1}}
          given: {reports: [SAY]}
          input: A:x
          action: [{name: A, args: {key: x}, status: ok, result: 1}, SAY]
        - id: a-reported-call-counts-once-in-its-reported-place
          tools: {A: {status: unknown}}
          given: {reports: [SAY, {name: A, status: ok}]}
          input: A
          action: [SAY, {name: A, status: unknown}]
    """
    result = project.setup(cases, CALLER).run()
    assert list(result.verdicts.values()) == ["pass"] * 6, result.messages


def test_a_call_that_no_stub_answers_is_an_error(project):
    cases = """
        - {id: none, input: A, require_action: {name: A, status: error}}
        - {id: other-args, input: "A:y", tools: {A: {args: {key: x}}}, require_action: A}
        - {id: forbidden, input: A, forbid_action: A}
    """
    result = project.setup(cases, CALLER).run()
    assert result.verdicts == {"none": "error", "other-args": "error", "forbidden": "fail"}
    assert "has no stub" in result.messages and "args of no stub" in result.messages


@pytest.mark.slow
def test_args_that_cannot_be_compared_cost_only_that_trial(project):
    cases = """
        - id: odd
          input: A:x
          tools: {A: [{args: {key: {$not: {$gt: 5}}}}, {result: 1}]}
          require_text: "="
        - id: slow
          input: A:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!
          tools: {A: [{args: {key: {$regex: "^(a|aa)+$"}}}, {result: 1}]}
          require_text: "="
        - {id: fine, input: "A:x", tools: {A: {result: 1}}, require_text: ok=1}
    """
    result = project.setup(cases, CALLER).run()
    assert (result.code, "tools.A" in result.messages) == (3, True), result
    assert result.verdicts == {"odd": "error", "slow": "error", "fine": "pass"}


def test_a_reported_call_that_missed_its_stub_is_an_error(project):
    cases = """
        defaults: {tools: {A: {result: 1}, B: {result: 2}}, require_text: ok}
        cases:
          - {id: never, input: B, given: {reports: [A]}}
          - {id: once-of-two, input: A, given: {reports: [A, A]}}
          - {id: not-in-this-turn, turns: [{input: A}, {input: B}], given: {reports: [A]}}
          - {id: turn-stub, turns: [{input: B, tools: {C: {}}}], given: {reports: [C]}}
          - {id: has-no-stub, input: A, given: {reports: [A, C]}}
    """
    result = project.setup(cases, CALLER).run()
    assert list(result.verdicts.values()) == ["error"] * 4 + ["pass"], result
    assert "2 calls to A, but its stub got 1, so the real tool may have run" in result.messages
