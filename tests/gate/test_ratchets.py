"""Adopted debts are known by file and content, and only new ones are red."""

import json

import pytest

from tests.gate.shop import PARCEL, PROMPT, REFUND, append, documents, edit, gate, places, write_all

CASES = "cases/dev/cases.yaml"
PATTERN = """\
[[gate.check]]
name = "writes"
type = "pattern"
files = ["lib/*.py"]
regex = "write_text"
"""
HOLLOW = "- {id: %s, input: hi, forbid_text: %s}\n"
UNPROVEN = "- {id: %s, input: hi, require_text: its way, expr: 'size(text) > %s'}\n"
# The check, its file, how that starts, a debt, a copy of it, and another debt.
KINDS = {
    "citation": ("evidence", "NOTES.md", "", "`agent.py:1`\n", "`agent.py:1`\n", "`agent.py:2`\n"),
    "match": ("writes", "lib/a.py", "", "a.write_text()\n", "a.write_text()\n", "b.write_text()\n"),
    "leak": (
        "leak",
        "prompt.txt",
        PROMPT,
        *["Where has my parcel got to?\n"] * 2,
        "When will I see my refund money?\n",
    ),
    "hollow": (
        "probes",
        CASES,
        REFUND + PARCEL,
        *(HOLLOW % x for x in [("a", "rude"), ("b", "rude"), ("a", "curt")]),
    ),
    "unproven": (
        "probes",
        CASES,
        REFUND + PARCEL,
        *(UNPROVEN % x for x in [("a", -1), ("b", -1), ("a", -2)]),
    ),
}


def ratchet(project, *args):
    result = project.cli("ratchet", "--json", *args)
    assert result.code == 0, result
    return result.json


@pytest.mark.parametrize("kind", KINDS)
def test_the_life_of_a_debt(shop, kind):
    check, file, start, debt, copy, other = KINDS[kind]
    append(shop, "evalkit.toml", PATTERN)
    shop.write("lib/a.py", "pass\n")

    def code(*lines):
        shop.write(file, "".join([start, *lines]).encode())
        return gate(shop, "--only", check).code

    shop.write(file, start + debt)
    assert ratchet(shop, "--adopt")["adopted"] == 1
    assert code("\n# moved down\n\n", debt) == 0
    assert code(debt, "\n", copy) == 1
    assert code(other) == 1, "fixing one debt must not pay for another"
    settled = ratchet(shop)
    assert (settled["paid"], settled["new"], settled["adopted"], settled["debts"]) == (1, 1, 0, {})
    assert code(debt) == 1, "a debt that was paid must not come back"


def test_probe_evidence_and_the_gate_see_the_same_ratchet(shop):
    append(shop, CASES, HOLLOW % ("a", "rude") + UNPROVEN % ("b", -1))
    append(shop, "NOTES.md", "`agent.py:1`\n")
    assert [shop.cli(command).code for command in ("probe", "evidence")] == [1, 1]
    assert ratchet(shop)["new"] == 3
    assert not (shop.root / "reports/ratchets.json").exists()
    assert ratchet(shop, "--adopt")["adopted"] == 3
    # An assertion that is put in front changes the debt's place, but not the debt.
    edit(shop, CASES, "'size(text) > -1'", "['size(text) > 3', 'size(text) > -1']")
    for command in ("probe", "evidence", "gate"):
        result = shop.cli(command)
        assert result.code == 0, result
        assert "ratchet" in result.out


def test_what_cannot_be_adopted_stays_red(shop):
    append(shop, "NOTES.md", "`agent.py · def invented`\n")
    append(shop, "prompt.txt", "Is a refund slow for zebrawood chairs?\n")
    edit(shop, "probes/faults.yaml", "find: 30 days", "find: gone")
    settled = ratchet(shop, "--adopt")
    assert (settled["debts"], settled["unadoptable"]) == ({}, {"evidence": 1, "leak": 1})
    result = gate(shop, "--only", "leak", "probes", "evidence")
    assert set(result.states.values()) == {"fail"}


def test_a_debt_belongs_to_its_file_and_goes_with_its_check(project):
    documents(project, PATTERN)
    write_all(project, {"lib/a.py": "a.write_text()\n", "lib/b.py": "pass\n"})
    ratchet(project, "--adopt")
    write_all(project, {"lib/b.py": "a.write_text()\n", "lib/a.py": "pass\n"})
    assert places(gate(project).checks["writes"]) == [("lib/b.py", 1)]
    documents(project)
    assert ratchet(project)["paid"] == 1


def test_a_debt_that_could_not_be_looked_for_is_not_paid(shop):
    append(shop, "evalkit.toml", PATTERN)
    append(shop, CASES, UNPROVEN % ("a", -1))
    write_all(shop, {"lib/a.py": "a.write_text()\n", "lib/b.py": "b.write_text()\n"})
    before = ratchet(shop, "--adopt")["debts"]
    assert before == {"unproven assertions": 1, "writes": 2}
    edit(shop, "agent.py", "on its way", "lost")
    shop.write("lib/a.py", b"\xff a.write_text()\n")
    assert ratchet(shop)["debts"] == before
    stopped = shop.cli("ratchet", "--json", "--max-calls", 0)
    assert (stopped.code, stopped.json["debts"]) == (3, before)


def test_an_assertion_that_a_probe_breaks_is_no_debt(shop):
    append(shop, CASES, "- {id: a, input: hi, require_text: way, expr: 'size(text) != 2 * 14'}\n")
    assert ratchet(shop, "--adopt")["debts"] == {"unproven assertions": 1}
    append(shop, "probes/faults.yaml", "- {id: odd, env: {SUFFIX: '?!'}, breaks: [a]}\n")
    assert ratchet(shop)["paid"] == 1


def test_citations_can_be_adopted_with_no_settings(project):
    write_all(project, {"a.py": "x = 1\n", "NOTES.md": "`a.py:1`\n"})
    assert ratchet(project, "--adopt")["adopted"] == 1
    assert project.cli("evidence").code == 0


def test_a_damaged_file_is_refused_and_left_alone(shop):
    entry = {"check": "leak", "file": "a", "content": "b", "count": 1}
    damages = {
        "gate": "{",
        "probe": "",
        "evidence": json.dumps({"format": 1, "debts": [entry | {"count": -1}]}),
        "lint": json.dumps({"format": 1, "debts": [], "debt": [entry]}),
        "ratchet": json.dumps({"format": 2, "debts": []}),
        "ratchet --adopt": json.dumps({"format": 1}),
    }
    for command, text in damages.items():
        path = shop.write("reports/ratchets.json", text)
        result = shop.cli(*command.split())
        assert (result.code, path.read_text()) == (2, text), command
        assert "reports/ratchets.json" in result.err
