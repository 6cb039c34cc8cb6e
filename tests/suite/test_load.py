import re
import sys

import pytest

from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite


def loaded(project):
    return {case.id: case for case in load_suite(load_project(project.root)).cases}


def test_every_shape_and_format_is_run(project):
    project.setup("{id: one, input: hi, require_text: hi}")
    project.write("cases/b.yml", "cases: [{id: mapped, input: hi, require_text: hi}]")
    project.write("cases/c.json", '[{"id": "json", "input": "hi", "require_text": "hi"}]')
    project.write("cases/d.jsonl", '{"id": "jsonl", "input": "hi", "require_text": "hi"}\n')
    project.write("cases/e.csv", b"\xef\xbb\xbfid,input,require_text\r\ncsv,hi,hi\r\n")
    project.write("cases/f.tsv", "id\tinput\trequire_text\ntsv\thi\thi\n")
    for ignored in ("README.md", ".draft.yaml", "~$open.xlsx"):
        project.write(f"cases/{ignored}", "not: [a case")
    names = ["one", "mapped", "json", "jsonl", "csv", "tsv"]
    assert project.run().verdicts == dict.fromkeys(names, "pass")


def test_own_keys_override_defaults_but_assertions_add_up(project):
    result = project.setup("""
        defaults: {k: 2, forbid_text: rude}
        cases:
          - {id: inherits, input: kind}
          - {id: adds, k: 1, input: rude and loud, forbid_text: loud}
    """).run()
    inherits, adds = result.json["cases"]
    assert (inherits["trials"], adds["trials"]) == (["pass", "pass"], ["fail"])
    assert [failure["line"] for failure in adds["failures"]] == [1, 4]


def test_the_folder_sets_the_split_unless_the_case_does(project):
    project.setup("{id: a, split: holdout, input: a, require_text: a}")
    project.write("cases/holdout/deep/b.yaml", "{id: b, input: a, require_text: a}")
    project.write("cases/holdout/c.yaml", "{id: c, split: dev, input: a, require_text: a}")
    project.write("cases/holdout.yaml", "{id: d, input: a, require_text: a}")
    splits = {name: case.split for name, case in loaded(project).items()}
    assert splits == {"a": "holdout", "b": "holdout", "c": "dev", "d": "dev"}


def test_a_derived_id_follows_the_script_and_not_the_assertions(project):
    [first] = loaded(project.setup("{input: a, require_text: a}"))
    assert re.fullmatch("cases-[0-9a-f]{8}", first)
    assert first in loaded(project.setup("# moved\n{input: a, forbid_text: b}"))
    for change in ("input: b", "input: a, given: 1", "input: a, tools: {T: {result: 1}}"):
        assert first not in loaded(project.setup(f"{{{change}, require_text: a}}"))


def test_scalars_stay_as_typed_where_text_is_expected(project):
    project.setup("""
        id: 007
        input: 1.10
        require_text: [no, 00420, 2031-04-09]
        given: {a: no, b: 00420, c: TRUE, d: 1.5, e: Null, f: "1"}
    """)
    case = loaded(project)["007"]
    assert case.turns[0].input == "1.10"
    assert [claim.spec for claim in case.assertions] == ["no", "00420", "2031-04-09"]
    assert case.given == {"a": "no", "b": "00420", "c": True, "d": 1.5, "e": None, "f": "1"}


def test_content_parts_are_the_one_list_that_is_an_input(project):
    project.setup("{id: parts, input: [{type: text, text: hi}], require_text: hi}")
    project.write("agent.py", "def reply(parts):\n    return parts[0]['text']")
    assert project.run().code == 0
    project.write("cases/dev/cases.yaml", "{input: [{input: hi}], require_text: hi}")
    assert "input must be text" in project.run().messages


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_name_that_is_not_utf8_is_refused(project):
    project.setup("{input: a, require_text: a}")
    project.write("cases/caf\udce9.yaml", "{input: b, require_text: b}")
    result = project.run()
    assert (result.code, result.json["problems"][0]["file"]) == (2, "cases/caf?.yaml"), result
