import csv
import io
import json

import openpyxl
import pytest

from evalkit.core.errors import Refused
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite
from evalkit.syntax.typed_lists import names_in, quoted_phrases

FORMATS = ("yaml", "json", "csv", "xlsx")


def problems(project):
    try:
        load_suite(load_project(project.root))
    except Refused as refusal:
        return [problem.message for problem in refusal.problems]
    return []


def typed(project, suffix, key, text):
    project.setup("{id: good, input: hi, require_text: hi}")
    rows = [["input", key], ["hello", text]]
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(saved := io.BytesIO())
    elif suffix == "csv":
        csv.writer(saved := io.StringIO()).writerows(rows)
    else:
        saved = io.StringIO(json.dumps(dict(zip(*rows, strict=True)), ensure_ascii=False))
    project.write(f"cases/typed.{suffix}", saved.getvalue())
    return problems(project)


@pytest.mark.parametrize(
    "gap",
    [*",;，；、،|/\n\t 和", ", ", " / ", " & ", " + ", " and ", " OR ", ", or ", ",\n", " und "],
)
def test_names_are_found_whatever_parts_them(gap):
    assert names_in(f"ASK_ME{gap}PAY_UP") == ["ASK_ME", "PAY_UP"]


@pytest.mark.parametrize("text", ["[a, b]", '["a","b"]', "“a” “b”", "`a`, `b`,", "• a\n• b\n"])
def test_wrapping_is_no_part_of_a_name(text):
    assert names_in(text) == ["a", "b"]


@pytest.mark.parametrize(
    "name",
    ["Search and Replace", "PHONE CALL", "git_hub/new_issue", "a.b-c:d", "查询和预订", "I/O", "-"],
)
def test_one_name_stays_whole(name):
    assert names_in(name) == [name]


def test_known_names_show_that_a_space_parts_them():
    assert names_in("pay ship", {"pay", "ship"}) == ["pay", "ship"]


@pytest.mark.parametrize(
    "text",
    ['"a", "b c"', "'a'; 'b c'", "“a”，“b c”。", "「a」「b c」", "„a“ oder „b c“", '"a" "b c"'],
)
def test_quoted_phrases_are_found(text):
    assert quoted_phrases(text) == ["a", "b c"]


@pytest.mark.parametrize("text", ['"a"', '"a": "b"', 'say "a", "b"', "a, b", "'tis Ann's", '"a","'])
def test_other_text_is_no_list(text):
    assert quoted_phrases(text) == []


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("key", ["forbid_action", "require_action", "action"])
def test_listed_names_are_refused_with_their_spelling(project, suffix, key):
    [message] = typed(project, suffix, key, "A、B")
    assert ('["A", "B"]' if suffix == "json" else "[A, B]") in message


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("text", ["'don't', 'stay'", '["don\'t", "stay"]', "“don't”,\n“stay”"])
def test_listed_phrases_are_refused_with_their_spelling(project, suffix, text):
    [message] = typed(project, suffix, "forbid_prompt", text)
    assert '["don\'t", "stay"]' in message


@pytest.mark.parametrize(
    ("suffix", "key", "text", "is_refused"),
    [
        ("csv", "forbid_text", "[sorry, cannot]", True),
        ("csv", "require_text", '"a", "b"', True),
        ("csv", "require_text", '["a", "b"]', False),
        ("csv", "forbid_text", """{contains: '"a", "b"'}""", False),
        ("csv", "forbid_text", "[draft]\nwell, no\n[end]", False),
        ("yaml", "require_text", '"a", "b"', False),
    ],
)
def test_literal_text_can_still_be_checked(project, suffix, key, text, is_refused):
    assert bool(typed(project, suffix, key, text)) == is_refused


def test_every_place_for_a_name_or_phrase_is_looked_at(project):
    project.setup("""
        defaults: {forbid_action: A; B}
        cases:
          - {id: a, turns: [{input: x, forbid_action: {name: {$in: ["A, B"]}}}]}
        invariants:
          - {id: b, action: {is: [], among: A; B}}
          - {id: c, forbid_action: {name: A; B, status: ok}}
          - {id: d, forbid_text: {any: [x, “a”、“b”]}}
    """)
    assert ["would be read as one" in each for each in problems(project)] == [True] * 5


def test_a_declared_or_stubbed_name_stays(project):
    rule = "invariants: [{id: rule, forbid_action: A; B}]\n"
    project.setup(rule + "cases: [{input: x, action: [], tools: {A; B: {result: 1}}}]")
    assert problems(project) == []
    project.setup(rule + "cases: [{input: x, action: []}]", config='actions = ["A; B"]')
    assert problems(project) == []
    project.setup(rule + "cases: [{input: x, action: []}]", config='actions = ["A", "B"]')
    assert ["[A, B]" in each for each in problems(project)] == [True]


def test_holdout_names_are_not_quoted(project):
    project.setup("{input: x, split: holdout, forbid_action: SECRET; B}")
    project.write("cases/holdout/b.yaml", "invariants: [{id: b, forbid_action: SECRET; B}]")
    assert ["SECRET" in each for each in problems(project)] == [False, False]


def test_a_tilde_is_null_in_data_and_no_reason_to_skip(project):
    project.setup("{input: ~, given: [~, '~', ~5], skip: ~, require_text: ~}")
    [case] = load_suite(load_project(project.root)).cases
    assert (case.given, case.skip) == ([None, "~", "~5"], "")
    assert (case.turns[0].input, case.assertions[0].spec) == ("~", "~")


@pytest.mark.parametrize("text", ["PAY.", "PAY,", " PAY\n", "“PAY”", "ＰＡＹ"])
def test_a_name_with_something_stuck_to_it_is_refused(project, text):
    [message] = typed(project, "json", "forbid_action", text)
    assert "write PAY." in message
