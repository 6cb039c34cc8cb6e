"""The `data` check."""

import json

import pytest

from tests.checks.custom_support import checked, places, said

TASKS = {
    "t.json": ('{"tasks": [\n{"id": "a", "ok": true},\n{"id": "b", "ok": false}]}', 3),
    "t.yaml": ("tasks:\n- id: a\n  ok: true\n- id: b\n  ok: false\n", 4),
    "t.toml": ('[[tasks]]\nid = "a"\nok = true\n\n[[tasks]]\nid = "b"\nok = false\n', 5),
}


def ruled(project, files, expr, each=None, more=""):
    rule = f"id = 'r', expr = '{expr}'" + (f", each = '{each}'" if each else "")
    return checked(project, "data", f"files = ['{files}']\nrules = [{{{rule}}}]\n{more}")


def fitted(project, schema, data, file="t.json"):
    project.write("schema.json", json.dumps(schema))
    project.write(file, json.dumps(data, indent=1))
    return checked(project, "data", f"files = ['{file}']\nschema = 'schema.json'")


@pytest.mark.parametrize("each", ["data.tasks", 'data.tasks.filter(t, t.id != "a")'])
@pytest.mark.parametrize("file", TASKS)
def test_a_finding_names_the_rule_the_item_and_its_line(project, file, each):
    text, line = TASKS[file]
    project.write(file, text)
    result = ruled(project, file, "item.ok", each)
    assert (result.verdict, places(result)) == ("fail", [(file, line)])
    assert said(result) == (
        'rule r fails for "b" (data.tasks[1]): expected item.ok; saw item.ok = false'
    )
    assert ruled(project, file, 'item.id != "c"', each).verdict == "pass"


@pytest.mark.parametrize(
    ("file", "text", "expr"),
    [
        ("t.json", '["1", 1, 1.5, null, "", "true"]', 'data == ["1", 1, 1.5, null, "", "true"]'),
        ("t.jsonl", '{"a": 1}\n{"a": 2}\n', "data.map(row, row.a) == [1, 2]"),
        ("t.yaml", "[~, +1, .5, 0x1F, True, '1']", 'data == [null, 1, 0.5, 31, true, "1"]'),
        ("t.yml", "[no, 2031-04-09, 1:30]", 'data == ["no", "2031-04-09", "1:30"]'),
        ("t.toml", "a = [2031-04-09, 1_000, '1']", 'data.a == ["2031-04-09", 1000, "1"]'),
        ("t.toml", "a = 2031-04-09T10:00:00Z", "timestamp(data.a).getHours() == 10"),
    ],
)
def test_values_have_their_formats_types(project, file, text, expr):
    project.write(file, text)
    result = ruled(project, file, expr)
    assert result.verdict == "pass", result


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("t.json", '{"ok": false,\n"ok": true}'),
        ("t.yaml", "ok: false\nok: true\n"),
        ("t.toml", "ok = false\nok = true\n"),
        ("t.json", '{"ok": true,\n"n": NaN}'),
        ("t.json", '{"ok": true\n]'),
        ("t.yaml", "---\nok: false\n---\nok: true\n"),
    ],
)
def test_a_duplicate_key_bad_syntax_or_any_bad_document_fails(project, file, text):
    project.write(file, text)
    result = ruled(project, file, "data.ok")
    assert (result.verdict, places(result)) == ("fail", [(file, 2)])


def test_files_beside_each_one_are_variables(project):
    for team, limit in (("a", 5), ("b", 1)):
        project.write(f"{team}/t.json", '{"n": 3}')
        project.write(f"{team}/s.yaml", f"# limits\nmost: {limit}")
    beside = "with = {state = 's.yaml'}"
    result = ruled(project, "*/t.json", "data.n <= state.most", more=beside)
    assert (result.verdict, places(result)) == ("fail", [("b/t.json", 1)])
    assert "data.n = 3, state.most = 1" in said(result)
    (project.root / "b/s.yaml").unlink()
    result = ruled(project, "*/t.json", "data.n <= state.most", more=beside)
    assert (result.verdict, places(result)) == ("error", [("b/s.yaml", None)])


@pytest.mark.parametrize(
    ("file", "expr", "each", "words"),
    [
        ("*.yaml", "data.ok", None, "matches no file"),
        ("blank.json", "data.ok", None, "empty"),
        ("t.csv", "data.ok", None, "ends in one of"),
        ("t.json", "item.ok", "data.none", "no item in any file"),
        ("t.json", "item.ok", "data.gone", "Key not found"),
        ("t.json", "item.ok", "data.n", "not a list"),
        ("t.json", "data.gone == 1", None, "Key not found"),
        ("t.json", "data.n", None, "not true or false"),
    ],
)
def test_what_cannot_be_checked_is_an_error(project, file, expr, each, words):
    project.write("t.json", '{"none": [], "n": 1}')
    project.write("blank.json", "\n")
    project.write("t.csv", "ok\ntrue\n")
    result = ruled(project, file, expr, each)
    assert result.verdict == "error"
    assert words in said(result)


def test_one_file_may_have_no_items_and_a_failure_wins_over_an_error(project):
    project.write("a.json", "[]")
    project.write("b.json", '[{"ok": true}]')
    assert ruled(project, "*.json", "item.ok", "data").verdict == "pass"
    project.write("c.json", '[{},\n{"ok": false}]')
    result = ruled(project, "*.json", "item.ok", "data")
    assert (result.verdict, places(result)) == ("fail", [("c.json", 2), ("c.json", 1)])


def test_each_breach_of_the_schema_is_found_at_its_line(project):
    schema = {"items": {"type": "integer"}}
    result = fitted(project, schema, [1, "2", 3, True])
    assert (result.verdict, places(result)) == ("fail", [("t.json", 3), ("t.json", 5)])
    assert fitted(project, schema, [1]).verdict == "pass"


@pytest.mark.parametrize(
    "schema",
    [
        {},
        True,
        {"title": "x"},
        {"type": "objct"},
        {"requierd": ["a"]},
        {"$ref": "x"},
        {"$ref": "#"},
    ],
)
def test_a_schema_that_is_broken_or_checks_nothing_is_an_error(project, schema):
    assert fitted(project, schema, {"a": 1}).verdict == "error"


KNOWN = {"properties": {"max_rounds": {}, "id": {}, "status": {}, "created_at": {}, "退款时限": {}}}


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        (["max_round"], "max_rounds"),
        (["max_rounds", "max_ruonds"], "max_rounds"),
        (["maxRounds"], "max_rounds"),
        (["mx_round"], "max_rounds"),
        (["ID"], "id"),
        (["stauts"], "status"),
        (["退款时现"], "退款时限"),
        (["max_rounds", "min_rounds"], None),
        (["created_at", "created_by"], None),
        (["ip", "notes", "max_tokens"], None),
    ],
)
def test_a_key_close_to_a_known_one_fails_where_extra_keys_are_allowed(project, keys, meant):
    result = fitted(project, KNOWN, dict.fromkeys(keys, 1))
    assert result.verdict == ("fail" if meant else "pass")
    assert not meant or f'did you mean "{meant}"' in said(result)


@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        ({"items": {"$ref": "#/$defs/k"}, "$defs": {"k": KNOWN}}, lambda x: [x]),
        ({"prefixItems": [{}, KNOWN]}, lambda x: [{"stauts": 1}, x]),
        ({"additionalProperties": {"anyOf": [{"type": "null"}, KNOWN]}}, lambda x: {"a": x}),
        ({"patternProperties": {"^a": {"allOf": [KNOWN]}}}, lambda x: {"ab": x}),
        ({"allOf": [KNOWN, {"properties": {"max_round": {}}}]}, lambda x: {"max_round": 1, **x}),
    ],
)
def test_misspelt_keys_are_found_wherever_the_schema_leads(project, schema, wrap):
    assert fitted(project, schema, wrap({"status": 1})).verdict == "pass"
    assert len(fitted(project, schema, wrap({"stauts": 1})).findings) == 1


def test_a_schema_is_read_as_specified(project):
    price = {"multipleOf": 0.01, "properties": {"status": {}}}
    schema = {"patternProperties": {r"^\d+$": {"$ref": "#/$defs/p"}}, "$defs": {"p": price}}
    assert fitted(project, schema, {"1": 19.99, "١": {"stauts": 1}, "1\n": 0.001}).verdict == "pass"
    assert len(fitted(project, schema, {"1": 19.999, "2": {"stauts": 1}}).findings) == 2


def test_holdout_is_not_quoted(project):
    file = "cases/holdout/t.json"
    schema = {"items": {"properties": {"zebras": {}}, "additionalProperties": False}}
    results = [
        fitted(project, schema, [{"id": "zebra", "zebra": 1}], file),
        ruled(project, file, 'item.id == ""', "data"),
        ruled(project, file, "item.id", "data"),
    ]
    project.write(file, '{"zebra": 1, "zebra": 2}')
    results.append(ruled(project, file, "data.ok"))
    assert [result.verdict for result in results] == ["fail", "fail", "error", "fail"]
    assert "zebra" not in repr(results)


def test_a_yaml_tag_is_unread_and_not_malformed(project):
    project.write("a.yaml", "name: a\nport: !!js process.env.PORT\n")
    result = checked(project, "data", 'files = ["a.yaml"]\nrules = [{id = "a", expr = "data.a"}]')
    (found,) = result.findings
    assert (result.verdict, found.line) == ("error", 2)
    assert "cannot read the YAML tag !!js" in found.message
