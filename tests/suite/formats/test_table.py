import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

CASE = {"input": "hi", "require_text": ["3,250 kg"]}


def table(*rows, separator=","):
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffinput,require_text\r\nhi,"3,250 kg"\r\n',
        " INPUT ;Require Text\nhi;3,250 kg",
        "input\trequire-text\nhi\t3,250 kg",
        "sep=|\ninput|require_text\nhi|3,250 kg",
        'input, require_text\nhi, "3,250 kg"',
        "Input\nExported;2031-04-09\n;\ninput;require_text\n\n;\nhi;3,250 kg",
        "Cases, second draft\ninput;require_text\nhi;3,250 kg\ninput;require_text",
        ";#;input;Notes;require_text;;\n;1;hi;x;3,250 kg;;\n;;;a remark",
    ],
)
def test_layout_makes_no_difference(read, text):
    assert read("csv", text).cases == [CASE]


@given(
    inputs=st.lists(st.text(" ,;\t\n\"'{}#=a好0").filter(str.strip), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
)
def test_no_input_is_changed_or_dropped(read, inputs, separator):
    text = table(["input", "forbid_text"], *([i, "x"] for i in inputs), separator=separator)
    assert [case["input"] for case in read("csv", text).cases] == inputs


def test_a_row_has_its_first_physical_line(read):
    cases = read("csv", 'sep=,\ninput,k\n"a\nb",1\n\nc,2').nodes[0].value
    assert [(case.line, case.value["k"].line) for case in cases] == [(3, 3), (6, 6)]


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("id", "12", {"id": "12"}),
        ("allow_leak", "[a]\nb", {"allow_leak": "[a]\nb"}),
        ("State.Phone.OK", "TRUE", {"state": {"Phone.OK": True}}),
        ("trace.a", "0042", {"trace": {"a": "0042"}}),
        ("given.a.B", "None", {"given": {"a": {"B": "None"}}}),
        ("expected.a", '"12"', {"expected": {"a": "12"}}),
        ("state.a", "{$gt: 3}", {"state": {"a": {"$gt": 3}}}),
        ("state.a", "[draft] a: b #1", {"state": {"a": "[draft] a: b #1"}}),
        ("require_text", "a, b\n\n{number: 8}", {"require_text": ["a, b", {"number": 8}]}),
        ("forbid_text", '[x]\n{"name": 1}\nnull', {"forbid_text": ["[x]", '{"name": 1}', "null"]}),
        ("expr", "[1] == a\nb ? c : d", {"expr": ["[1] == a", "b ? c : d"]}),
        ("tags", "a, b\nc", {"tags": ["a, b", "c"]}),
        ("action", "[]", {"action": []}),
        ("action", "a\n{name: b}", {"action": ["a", {"name": "b"}]}),
        ("action", "{is: [a],\n order: any}", {"action": {"is": ["a"], "order": "any"}}),
        ("require_action", "- name: a", {"require_action": [{"name": "a"}]}),
        ("tools", "A:\n  result: 1", {"tools": {"A": {"result": 1}}}),
        ("schema", "schemas/a.json", {"schema": "schemas/a.json"}),
        ("require_text", " ", {}),
    ],
)
def test_the_column_decides_how_a_cell_is_read(read, heading, cell, expected):
    text = table(["input", heading], ["{a: 1}", cell])
    assert read("csv", text).cases == [{"input": "{a: 1}", **expected}]


def test_columns_can_be_mapped(read):
    columns = {"Question": "input", "Owner": "notes", "Is paid": "state.Paid"}
    reading = read("csv", "question,OWNER,Is Paid\nhi,x,true", columns)
    assert reading.cases == [{"input": "hi", "state": {"Paid": True}}]
    read("csv", "input,Q\na,b", {"Q": "inptu"}).refused((1, '[columns] maps "Q"'))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("input,wanted\na,b", 1, 'unknown column "wanted"'),
        ("input,stat.a\na,b", 1, 'did you mean "state.a"'),
        ("input,k,Input\na,1,b", 1, "duplicate column"),
        ("hello,world\na,b", 1, "no header row"),
        ("input|require_text\na|b", 1, "separator cannot be told"),
        ("id,input;require_text\na,b;c", 1, "separator cannot be told"),
        ("input,require_text\na,3,250 kg", 2, "3 cells and the header 2"),
        ("input,require_text,k\na,3,250,\nb,c,", 2, "4 cells and the header 3"),
        ('input,require_text\na,"b\nc,d', 2, "never closed"),
        ("input,,require_text\na,b,c", 2, "no heading"),
        ("apple,pie\ninput,require_text\nzebra,z", 1, "above the header"),
        ("input,wanted\na,b\n\ninput,k\nc,1", 1, "above the header"),
        ("input,require_text\na,b\ninput,forbid_text\nc,d", 3, "different header"),
        ("input,forbid_text\na,{regex: \\d{3}}", 2, "not valid YAML"),
        ("input,given.a,given.a.b\nx,1,2", 2, "clashes"),
        ("id,turn,input\na,1,x\na,3,y", 3, "no turn 2"),
        ("id,turn,input\na,1,x\n,1,y", 3, "already in row 2"),
        ("id,turn,input\na,first,x", 2, "whole number"),
        ("id,turn,input\na,1,x\n,,y", 3, "no turn number"),
        ("id,turn,input,given.a\na,1,x,1\na,2,y,true", 3, "disagree on given.a"),
    ],
)
def test_refusals_give_the_line_and_the_cause(read, text, line, words):
    read("csv", text).refused((line, words))


def test_rows_gather_into_conversations(read):
    rows = ["a,2,y,,2", "b,,z,s,", "a,1,x,p,2", ",,,q,", ",,,r,"]
    assert read("csv", "\n".join(["id,turn,input,forbid_text,k", *rows])).cases == [
        {
            "id": "a",
            "k": 2,
            "turns": [{"input": "x", "forbid_text": ["p"]}, {"input": "y"}],
            "forbid_text": ["q", "r"],
        },
        {"id": "b", "input": "z", "forbid_text": ["s"]},
    ]


def test_without_ids_a_first_turn_starts_a_case(read):
    cases = read("tsv", "turn\tinput\n1\ta\n2\tb\n1\tc").cases
    assert cases == [{"turns": [{"input": "a"}, {"input": "b"}]}, {"turns": [{"input": "c"}]}]


@pytest.mark.parametrize(
    "heading",
    [
        *(
            "Remarks",
            "NOTE:",
            "Comment(s)",
            "QA notes",
            "reviewerComments",
            "Notes.1",
            "Test notes",
        ),
        *(
            "Bemerkungen",
            "Observações",
            "AÇIKLAMA",
            "Примечание",
            "测试备注",
            "備考",
            "비고",
            "Ghi chú",
        ),
    ],
)
def test_a_column_of_notes_is_passed_over(read, heading):
    assert read("csv", f"input,{heading},notes,k\na,b,c,1").cases == [{"input": "a", "k": 1}]


@pytest.mark.parametrize(
    "heading", ["forbid_txt", "forbd_comment", "stat.notes", "Expected note", "禁止说明", "not"]
)
def test_a_column_that_may_be_meant_to_check_is_refused(read, heading):
    read("csv", f"input,{heading},k\na,b,1").refused((1, "unknown column"))


def test_notes_can_be_data_and_a_tilde_is_text(read):
    reading = read("csv", "Comment,state.notes\na,~", {"Comment": "input"})
    assert reading.cases == [{"input": "a", "state": {"notes": "~"}}]
