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
# For each file: how it starts, its debts, copies of them, and other debts.
DEBTS = {
    "NOTES.md": ("", "`agent.py:1`\n", "`agent.py:1`\n", "`agent.py:2`\n"),
    "lib/a.py": ("", "a.write_text()\n", "a.write_text()\n", "b.write_text()\n"),
    "prompt.txt": (
        PROMPT,
        *["Where has my parcel got to?\n"] * 2,
        "When will I see my refund money?\n",
    ),
    CASES: (
        REFUND + PARCEL,
        HOLLOW % ("a", "rude") + UNPROVEN % ("b", -1),
        HOLLOW % ("c", "rude") + UNPROVEN % ("d", -1),
        HOLLOW % ("a", "curt") + UNPROVEN % ("b", -2),
    ),
}
OWED, COPY, OTHER = 1, 2, 3


def ratchet(project, *args):
    result = project.cli("ratchet", "--json", *args)
    assert result.code == 0, result
    return result.json


@pytest.mark.slow
def test_the_life_of_each_kind_of_debt(shop):
    append(shop, "evalkit.toml", PATTERN)
    one_of_each = {"leak": 1, "probes": 2, "evidence": 1, "writes": 1}

    def write(*parts, gap=""):
        for file, texts in DEBTS.items():
            shop.write(file, "".join([texts[0], *(gap + texts[part] for part in parts)]).encode())

    def red():
        checks = gate(shop, "--only", *one_of_each).checks
        return {name: len(c["findings"]) for name, c in checks.items() if c["verdict"] != "pass"}

    write(OWED)
    assert ratchet(shop, "--adopt")["adopted"] == 5
    write(OWED, gap="\n# moved down\n\n")
    assert red() == {}
    write(OWED, COPY, gap="\n")
    assert red() == one_of_each
    write(OTHER)
    assert red() == one_of_each, "fixing one debt must not pay for another"
    settled = ratchet(shop)
    assert (settled["paid"], settled["new"], settled["adopted"], settled["debts"]) == (5, 5, 0, {})
    write(OWED)
    assert red() == one_of_each, "a debt that was paid must not come back"


@pytest.mark.slow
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


@pytest.mark.slow
def test_what_cannot_be_adopted_stays_red(shop):
    append(shop, "NOTES.md", "`agent.py · def invented`\n")
    append(shop, "prompt.txt", "Is a refund slow for zebrawood chairs?\n")
    edit(shop, "probes/faults.yaml", "find: 30 days", "find: gone")
    settled = ratchet(shop, "--adopt")
    assert (settled["debts"], settled["unadoptable"]) == ({}, {"evidence": 1, "leak": 1})
    result = gate(shop, "--only", "leak", "probes", "evidence")
    assert set(result.states.values()) == {"fail"}


@pytest.mark.slow
def test_a_debt_belongs_to_its_file_and_goes_with_its_check(project):
    documents(project, PATTERN)
    write_all(project, {"lib/a.py": "a.write_text()\n", "lib/b.py": "pass\n"})
    ratchet(project, "--adopt")
    write_all(project, {"lib/b.py": "a.write_text()\n", "lib/a.py": "pass\n"})
    assert places(gate(project).checks["writes"]) == [("lib/b.py", 1)]
    documents(project)
    assert ratchet(project)["paid"] == 1


def test_adopted_matches_beside_an_unreadable_file_are_an_error(project):
    write_all(documents(project, PATTERN), {"lib/a.py": "a.write_text()\n"})
    ratchet(project, "--adopt")
    project.write("lib/b.py", b"\xff\n")
    result = gate(project)
    assert (result.code, places(result.checks["writes"])[0][0]) == (3, "lib/b.py")


@pytest.mark.slow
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


@pytest.mark.slow
def test_an_assertion_that_a_probe_breaks_is_no_debt(shop):
    append(shop, CASES, "- {id: a, input: hi, require_text: way, expr: 'size(text) != 2 * 14'}\n")
    assert ratchet(shop, "--adopt")["debts"] == {"unproven assertions": 1}
    append(shop, "probes/faults.yaml", "- {id: odd, env: {SUFFIX: '?!'}, breaks: [a]}\n")
    assert ratchet(shop)["paid"] == 1


@pytest.mark.slow
def test_citations_can_be_adopted_with_no_settings(project):
    write_all(project, {"a.py": "x = 1\n", "NOTES.md": "`a.py:1`\n"})
    assert ratchet(project, "--adopt")["adopted"] == 1
    assert project.cli("evidence").code == 0


@pytest.mark.slow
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
