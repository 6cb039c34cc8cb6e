import pytest

COUNTER = """
    def reply(text, conversation):
        state = {"turn": len(conversation.history) + 1}
        return {"text": text, "state": state, "prompts": ["fine", f"about {text}"]}
"""
TALK = "{id: talk, invariants_only: true, turns: [{input: a}, {input: b}, {input: c}]}"


def run_with(project, *invariants, cases=TALK, config=""):
    project.setup(cases, COUNTER, config)
    project.write("cases/rules.yaml", "invariants:\n" + "".join(f"- {i}\n" for i in invariants))
    return project.run()


def test_each_invariant_is_checked_where_it_applies(project):
    result = run_with(
        project,
        "{id: always, forbid_text: z}",
        "{id: when, when: state.turn == 2, require_text: b}",
        "{id: never, when: state.turn == 9, require_text: z}",
        "{id: before, expr: state.turn > before.turn}",
        "{id: end, at: end, require_text: [a, b, c]}",
    )
    assert result.code == 0, result
    checked = {each["id"]: each["checked"] for each in result.json["invariants"]}
    assert checked == {"always": 3, "when": 1, "never": 0, "before": 2, "end": 1}
    assert "never triggered: never" in project.cli("run").out


def test_a_violation_names_its_turn_its_line_and_its_item(project):
    result = run_with(project, "{id: rule, each: prompts, expr: item.text != 'about b'}")
    [failure] = result.json["cases"][0]["failures"]
    assert (failure["turn"], failure["file"], failure["line"]) == (2, "cases/rules.yaml", 2)
    assert '"text": "about b"' in failure["message"]
    assert result.json["invariants"] == [{"id": "rule", "checked": 3, "violated": 1}]


def test_a_violation_is_red_whatever_the_pass_rate_allows(project):
    result = run_with(project, "{id: rule, forbid_text: b}", config="min_pass_rate = {dev = 0}")
    assert (result.code, result.verdicts) == (1, {"talk": "fail"})


@pytest.mark.parametrize(("rate", "code"), [(0.34, 0), (0.33, 1)])
def test_max_violation_rate_alone_decides(project, rate, code):
    result = run_with(project, f"{{id: rule, forbid_text: b, max_violation_rate: {rate}}}")
    assert (result.code, result.verdicts) == (code, {"talk": "pass"})


@pytest.mark.parametrize(
    ("when", "words"), [("state.gone == 1", "gone"), ("state.turn == 9", "nothing was checked")]
)
def test_a_when_that_errors_or_leaves_a_case_unchecked_is_no_pass(project, when, words):
    result = run_with(project, f"{{id: rule, when: {when}, forbid_text: z}}")
    assert result.code == 3 and words in result.messages, result


ACTOR = """
    def reply(text):
        paid = {"name": "pay", "args": {"sum": 5}, "status": "ok"}
        actions = [paid, {"name": "look", "args": {"sum": 500}, "status": "error"}]
        return {"text": text, "actions": actions, "prompts": ["Be safe. Plan.", "Code."]}
"""
OF_PAYMENTS = "each: actions, when: item.name == 'pay'"
RULES_THAT_HOLD = [
    f"{OF_PAYMENTS}, forbid_action: {{args: {{sum: {{$gt: 100}}}}}}",
    f"{OF_PAYMENTS}, require_action: {{status: ok}}",
    "each: actions, action: {$in: [pay, look]}",
    "each: prompts, when: item.text.startsWith('Code'), forbid_prompt: safe",
]


def with_rules(project, rules):
    listed = "".join(f"- {{id: r{at}, {rule}}}\n" for at, rule in enumerate(rules))
    project.setup("{id: a, input: hi, require_text: hi}", ACTOR)
    project.write("cases/rules.yaml", f"invariants:\n{listed}")
    return project


def test_under_each_an_assertion_on_prompts_or_actions_sees_the_item(project):
    broken = [
        "each: prompts, require_prompt: be safe",
        "each: 'prompts.filter(p, true)', require_prompt: be safe",
        "each: actions, require_action: {status: ok}",
    ]
    unrelated = "each: prompts, require_action: pay, expr: size(prompts) == 2"
    result = with_rules(project, [*broken, *RULES_THAT_HOLD, unrelated]).run()
    assert [each["violated"] for each in result.json["invariants"]] == [1] * 3 + [0] * 5, result


@pytest.mark.slow
def test_a_rule_for_each_item_can_be_proved(project):
    result = with_rules(project, RULES_THAT_HOLD).cli("probe")
    assert "UNPROVEN" not in result.out and result.code != 2, result


def test_the_only_turn_and_its_case_each_see_their_own_expected(project):
    turn = "{input: a, expected: 1, expr: expected == 1}"
    case = f"{{id: one, turns: [{turn}], expected: 2, expr: expected == 2}}"
    assert run_with(project, "{id: end, at: end, expr: expected == 2}", cases=case).code == 0
