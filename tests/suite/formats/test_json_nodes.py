import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(value=VALUES, indent=st.sampled_from([None, 1, "\t"]), escaped=st.booleans())
def test_any_value_is_read_back(read, value, indent, escaped):
    text = json.dumps(value, indent=indent, ensure_ascii=escaped)
    assert json.dumps(read("json", text).data) == json.dumps([value])


def test_numbers_stay_as_typed_and_lines_are_true(read):
    entries = read("json", '\n{"a": 1.10,\n"b":\n"1"}').nodes[0].value
    seen = [(n.value, n.plain, n.key_line, n.line) for n in entries.values()]
    assert seen == [("1.10", True, 2, 2), ("1", False, 3, 4)]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{"a": 1,\n"\\u0061": 2}', 2, "duplicate key"),
        ("[\n-Infinity]", 2, "not a number"),
        ('[\n"\\ud800"]', 2, "surrogate"),
        ("[1,]", 1, "remove the comma"),
        ("input: hello", 1, "not valid JSON"),
        ("```json\n{}\n```", 1, "code fence"),
        ("{}\n{}", 2, ".jsonl"),
        pytest.param("[\n" * 100_000, 101, "100 levels", id="very deep"),
        pytest.param("[" * 101 + "]" * 101, 1, "100 levels", id="just too deep"),
    ],
)
def test_refusals_give_the_line_and_the_cause(read, text, line, words):
    read("json", text).refused((line, words))


def test_a_bad_line_costs_only_itself(read):
    reading = read("jsonl", '{"a": "x\u2028y"}\n\n{oops\n{"a": NaN}\n{"a": 2}\n')
    reading.refused((3, "not valid JSON"), (4, "NaN"))
    assert [node.line for node in reading.nodes[0].value] == [1, 4, 5]


def test_indented_json_named_jsonl_is_one_problem(read):
    read("jsonl", '{\n"a": 1\n}').refused((1, "name an indented file .json"))
