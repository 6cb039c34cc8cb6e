"""`builtin: no-placeholders`"""

import json

LEFT_OVER = [
    "Hello, undefined!",
    "总价是NaN元",
    "It costs $NaN.",
    "Order [object Object]",
    "<object at 0x7f3a2c>",
    "<shop.Order object at 0x7F3A2C>",
    "<function Order.<locals>.total at 0x7f3a2c>",
    "<coroutine object fetch at 0x7f3a2c>",
    "Dear {{name}},",
    "Dear {{ user.first_name | title }},",
    "Dear {{ name | default('you') }},",
    "你好，{{姓名}}",
    "{{#if vip}}Welcome",
]
INNOCENT = [
    "NaNoWriMo starts in Nanjing",
    "undefined_names is empty",
    'Answer as {"a": {"b": 1}}',
    "int grid[1][2] = {{1, 2}};",
    "The set {{a, b}, {c}}",
    "<b>at 0x10</b>",
]
AGENT = """
def reply(text, conversation):
    return conversation.given
"""


def test_it_finds_what_a_template_left_and_nothing_else(project):
    rows = [("fail", "hi", {"text": text}) for text in LEFT_OVER]
    rows += [("pass", "hi", {"text": text}) for text in INNOCENT]
    rows += [("pass", text, {"text": text, "prompts": [text]}) for text in LEFT_OVER]
    rows += [
        ("fail", "hi", {"text": "fine", "prompts": ["fine", "You are {{role}}"]}),
        ("fail", "What is NaN?", {"text": "NaN is undefined"}),
        ("fail", "Tell me of NaNoWriMo", {"text": "It has NaN writers"}),
        ("pass", {"code": "x =\nundefined"}, {"text": "x is undefined"}),
        ("error", "hi", {"state": {}}),
    ]
    cases = [
        {"id": f"c{n}", "input": input, "given": reply, "invariants_only": True}
        for n, (_, input, reply) in enumerate(rows)
    ]
    turns = [{"input": "What is NaN?"}, {"input": "Go on"}]
    cases.append({"id": "earlier", "turns": turns, "given": {"text": "NaN"}, "require_text": "NaN"})
    project.setup(json.dumps(cases, ensure_ascii=False), AGENT)
    project.write("cases/invariants.yaml", "invariants:\n  - builtin: no-placeholders\n")
    result = project.run()
    assert [row for n, row in enumerate(rows) if result.verdicts[f"c{n}"] != row[0]] == []
    assert result.verdicts["earlier"] == "pass"
    assert result.json["invariants"][0]["id"] == "no-placeholders"
    assert '"{{role}}" in prompt 2' in result.messages


def test_a_misspelt_name_is_refused(project):
    result = project.setup("- {input: hi, builtin: no-placeholder}").run()
    assert (result.code, 'did you mean "no-placeholders"' in result.messages) == (2, True), result


def test_the_message_says_where(message):
    for fields, place in [
        ({"text": "It is NaN"}, 'the reply: "It is NaN"'),
        ({"prompts": [{"text": "fine"}, {"text": "NaN"}]}, 'prompt 2: "NaN"'),
        ({"text": "a" * 300 + " NaN"}, f'the reply: "…{"a" * 59} NaN"'),
    ]:
        assert message("builtin", "no-placeholders", **fields) == (
            f'expected no placeholder that the input did not hold; saw "NaN" in {place}. '
            "Some value was missing, or was not turned into text."
        )
    assert message("builtin", "no-placeholders", state={}) == (
        "neither `text` nor `prompts` was observed; have the agent report one"
    )


def test_any_part_of_any_input_excuses_a_placeholder(verdict):
    for fields in [
        {"input": "NaN?"},
        {"input": {"NaN": 1}},
        {"input": {"cells": [1, "NaN"]}},
        {"input": "Go on", "history": [{"input": "NaN?"}]},
    ]:
        assert verdict("builtin", "no-placeholders", text="NaN", **fields) == "pass", fields
        assert verdict("builtin", "no-placeholders", text="NaN undefined", **fields) == "fail"
