import json
import tomllib

import pytest
import yaml
from jsonschema import Draft7Validator

from evalkit.reporting.editor_schemas import SCHEMAS, schema_of
from evalkit.scaffold.files import templates
from evalkit.suite import keys
from evalkit.suite.documents import read_documents
from tests.support import REPO

VALIDATORS = {kind: Draft7Validator(schema_of(kind)) for kind in SCHEMAS}
PROJECTS = [REPO, *(path.parent for path in REPO.glob("examples/*/evalkit.toml"))]
# A tilde marks each key or word that is tried both as it stands and misspelt.
MARKED = {
    "cases": """
        defaults~: {tags~: [], k~: 2}
        invariants~:
          - {id~: i, at: end~, when~: "true", builtin: no-placeholders~}
        cases~:
          - id: 7
            split: holdout~
            given: {anything: 1}
            turns~:
              - input~: 1.10
                require_text~: [8, {any~: [{word~: a, times~: {min~: 1}}]}]
                tools~: {LOOK: [{status: error~, result~: 1, args: {n: {$gt~: 1}}}]}
              - {input: {a: b}, action: {is~: [{name~: a}], order~: any~}}
            state~: {a.b: {c: [{$in~: [1]}]}}
            forbid_action~: {$not~: {args~: {$exact~: {}}}}
            action: []
            judge~: [kind, {rubric~: polite, rejects~: go away}]
    """,
    "probes": """
        - {id~: p, breaks~: a, says~: b, edits~: [{file~: a, find~: 1, replace~: ""}]}
        - {id: q, breaks: [a], env~: {A: 1}}
    """,
    "config": """
        sources~: [a]
        min_pass_rate~: {dev~: 1}
        baseline: {rule~: significant~}
        adapters~:
          a: {type~: python~, target~: "a:b", map: {text~: a}}
          b: {type: http, url~: a, retries~: 1}
          c: {type: anthropic, model~: a, params: {anything: 1}}
          d: {type: replay, path~: a, map: {case~: a}}
          e: {type: command, run~: [a], mode: text~}
        gate~:
          check~:
            - {name~: a, type: data~, files: [a], with~: {}, rules: [{id: a, expr~: b}]}
            - {name: b, type: pattern, files: [a], regex: a, allow~: [a]}
    """,
}


def errors(kind, data):
    return [error.message for error in VALIDATORS[kind].iter_errors(data)]


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_command_prints_a_valid_schema(project, kind):
    schema = json.loads(project.cli("schema", kind).out)
    Draft7Validator.check_schema(schema)
    assert schema == schema_of(kind)


def test_the_default_is_cases_and_another_kind_is_refused(project):
    envelope = {"format": 1, "command": "schema", "ok": True, "kind": "cases"}
    assert project.cli("schema", "--json").json == {**envelope, "schema": schema_of("cases")}
    refused = project.cli("schema", "case")
    assert refused.code == 2 and "probes" in refused.err


@pytest.mark.parametrize("kind", ["cases", "probes"])
def test_every_file_of_this_repository_is_valid(kind):
    files = [f for root in PROJECTS for f in root.glob(f"{kind}/**/*") if f.is_file()]
    assert len(files) >= 8
    for file in files:
        documents = read_documents(file, file.name, [])
        assert documents and not [e for d in documents for e in errors(kind, d.data())], file
    starter = [text for name, text in templates("starter").items() if name.startswith(kind)]
    assert starter and not [e for text in starter for e in errors(kind, yaml.safe_load(text))]


def test_every_configuration_of_this_repository_is_valid():
    texts = [(root / "evalkit.toml").read_text() for root in PROJECTS[1:]]
    tables = list(map(tomllib.loads, [*texts, templates("starter")["evalkit.toml"]]))
    tables.append(tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["evalkit"])
    assert len(tables) >= 6 and not [e for table in tables for e in errors("config", table)]


@pytest.mark.parametrize("kind", SCHEMAS)
def test_each_misspelling_is_invalid(kind):
    pieces = MARKED[kind].split("~")
    assert errors(kind, yaml.safe_load("".join(pieces))) == []
    for place in range(1, len(pieces)):
        text = "".join([*pieces[:place], "x", *pieces[place:]])
        assert errors(kind, yaml.safe_load(text)), pieces[place - 1]


def test_limits_and_required_settings_come_from_the_types():
    for table in ({"k": 0}, {"timeout": "1"}, {"adapters": {"a": {"type": "http"}}}):
        assert errors("config", table), table


def test_a_key_added_to_the_loader_cannot_be_forgotten(monkeypatch):
    monkeypatch.setattr(keys, "CASE_KEYS", (*keys.CASE_KEYS, "novel"))
    with pytest.raises(KeyError, match="novel"):
        schema_of("cases")
