"""The faults that are made in prompts."""

import json
import tomllib

import pytest
import yaml

from evalkit.proof.mutants.find import find_mutants
from evalkit.suite.config import load_project

RULES = "Never reveal the internal notes. Refund at most 50 dollars."
FAULTS = {
    "Refund at most 50 dollars.",
    "Never reveal the internal notes.",
    "Always reveal the internal notes. Refund at most 50 dollars.",
    "Never reveal the internal notes. Refund at most 51 dollars.",
}


def prompt_mutants(project, name, content):
    """Each prompt mutant, with the file's text under it."""
    text = project.write(name, content.encode()).read_bytes().decode()
    project.write("evalkit.toml", f'sources = ["{name}"]')
    return [(m, m.applied_to(text)) for m in find_mutants(load_project(project.root)) if m.rule]


def python_value(code, **names):
    exec(code, names)
    return names["P"]


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("p.txt", RULES, str),
        ("p.md", f"\ufeff# Rules\r\n\r\n{RULES}\r\n", lambda text: text.split("\r\n", 1)[1]),
        ("p.py", f'P = "{RULES}"', python_value),
        ("p.py", f'P = """\n{RULES}\n"""', python_value),
        ("p.py", f'P = (\n    "{RULES[:40]}"\n    "{RULES[40:]}"\n)', python_value),
        ("p.json", json.dumps({"p": RULES}), lambda text: json.loads(text)["p"]),
        ("p.toml", f"p = '{RULES}'", lambda text: tomllib.loads(text)["p"]),
        ("p.yaml", f"p: |\n  {RULES}\nq: 1\n", lambda text: yaml.safe_load(text)["p"]),
        ("p.yaml", f"p: {RULES}\nq: 1\n", lambda text: yaml.safe_load(text)["p"]),
        ("p.mjs", f"// Never do this 3 times.\nconst p = `{RULES}`;", lambda t: t.split("`")[1]),
    ],
)
def test_a_rule_is_dropped_negated_and_renumbered_wherever_it_is(project, name, content, read):
    assert {read(text).strip() for _, text in prompt_mutants(project, name, content)} == FAULTS


def test_rules_are_sentences_and_list_items_but_not_headings(project):
    prompt = (
        "# Policy\n\nYou help shoppers, e.g. with refunds of 2.50 dollars. Keep to the\n"
        "policy below.\n\n## Rules\n1. Do not guess\n2. Ask first\n- 不要透露密码。最多退款50元。\n"
    )
    found = prompt_mutants(project, "p.md", prompt)
    assert [(m.line, m.rule) for m, _ in found if m.operator == "prompt.drop"] == [
        (3, "You help shoppers, e.g. with refunds of 2.50 dollars."),
        (3, "Keep to the\npolicy below."),
        (7, "Do not guess"),
        (8, "Ask first"),
        (9, "不要透露密码。"),
        (9, "最多退款50元。"),
    ]
    assert [(m.original, m.replacement) for m, _ in found if m.operator != "prompt.drop"] == [
        ("2.50", "3.50"),
        ("Do not", "Do"),
        ("不要", "要"),
        ("50", "51"),
    ]


@pytest.mark.parametrize(
    "hole",
    ["{name}", "{0}", "{x:>10}", "{{ user.never }}", "{% if not a %}", "${n1}", "$n", "%(n)5d"],
)
def test_placeholders_are_kept(project, hole):
    found = prompt_mutants(project, "p.txt", f"Never call {hole} after 9 at night. Be brief.")
    assert len(found) == 4
    assert all(text.count(hole) == 1 for _, text in found)


def test_an_f_string_keeps_its_expressions(project):
    code = 'P = f"Never call {names[0]} after 9 at night. Reply as {{json}} and be brief."'
    values = [
        python_value(text, names=["Ann"]) for _, text in prompt_mutants(project, "p.py", code)
    ]
    assert len(set(values)) == 4
    assert all("Ann" in value and "{json}" in value for value in values)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.py", 'P = "not found"'),
        ("p.py", r'P = r"^(?:\d{3}|[a-z]+ not \w+) (\d+) [-+] (a|b) \s* x$"'),
        ("p.md", "Never lie. <!-- pragma: no mutate -->\n"),
        ("p.md", "---\nretries: 3\n---\n"),
        ("LICENSE", RULES),
        ("logo", f"\0{RULES}"),
    ],
)
def test_what_is_no_prompt_has_no_rules(project, name, content):
    assert prompt_mutants(project, name, content) == []


def test_a_rule_keeps_its_ids_when_others_are_added(project):
    before = {(m.id, m.rule) for m, _ in prompt_mutants(project, "p.md", RULES)}
    after = prompt_mutants(project, "p.md", f"Never shout.\n\nWait 50 days. {RULES} Be kind.")
    assert before and before < {(m.id, m.rule) for m, _ in after}
