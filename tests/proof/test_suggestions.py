"""A suggestion, pasted where it says, loads, passes on the control and fails on the fault."""

import pytest

from evalkit.assertions.registry import evaluate
from evalkit.assertions.view import turn_views
from evalkit.core.trials import Exchange
from evalkit.proof.changes import suggest
from evalkit.proof.control import divergences
from evalkit.proof.findings import Change, Mutant, MutantResult
from evalkit.proof.mutation.report import MutantRow, prompt_rules
from evalkit.reporting.summary import snippet
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite

PAY = {"name": "pay", "args": {"n": 1}, "status": "ok", "result": None}
GOOD = {
    "text": 'It\'s "done", thanks',
    "state": {"a": 1, "in": "x", "b.c": [1], "gone": None},
    "actions": [PAY],
    "prompts": [{"text": "Be brief. Be kind.", "to": "model", "kind": "system"}],
}
FAULTS = [
    {"text": "It's"},
    {"text": GOOD["text"] + " a lot"},
    *({"state": GOOD["state"] | c} for c in ({"a": 2}, {"in": "y"}, {"b.c": []}, {"new": 1})),
    {"state": {key: GOOD["state"][key] for key in ("a", "in", "b.c")}},
    {"actions": []},
    {"actions": [PAY | {"args": {"n": 2}}]},
]
TAKEN = [
    *("require_text: It", "forbid_text: zz", "state: {zz: {$absent: true}}"),
    *("action: {is: [], among: zz}", "require_action: pay", "forbid_prompt: zz"),
    "require_prompt: brief",
]


def in_case(keys):
    return "- id: c\n  input: hi\n" + "".join(f"  {key}\n" for key in keys)


def in_turn(keys):
    start = "- id: c\n  turns:\n  - {input: a, require_text: It}\n  - input: b\n"
    return start + "".join(f"    {key}\n" for key in keys)


def loaded(project, name, text):
    project.write(f"cases/dev/{name}", text)
    [case] = load_suite(load_project(project.root)).cases
    return case


def exchanges(case, last):
    observed = [GOOD] * (len(case.turns) - 1) + [last]
    return [Exchange(input="hi", observation=each, seconds=0.0) for each in observed]


def change_for(case, fault):
    [(_, path, _, _)] = divergences([GOOD], [GOOD | fault])
    turn = len(case.turns)
    remedy = suggest(case, turn, path, exchanges(case, GOOD), exchanges(case, GOOD | fault))
    return Change("c", turn, "", "", "", *remedy)


def test_the_words_of_a_prompt_are_never_suggested(project):
    case = loaded(project.setup(""), "cases.yaml", in_case(TAKEN[:1]))
    fault = {"prompts": [GOOD["prompts"][0] | {"text": "Be brief."}]}
    assert change_for(case, fault).suggestion is None


def assert_catches(before, after, fault):
    new = [a for a in after.all_assertions() if a.id not in {b.id for b in before.all_assertions()}]
    good, bad = (turn_views(after, exchanges(after, o))[-1] for o in (GOOD, GOOD | fault))
    assert not any(evaluate(each, good) for each in after.all_assertions())
    assert any(evaluate(each, bad) for each in new)


@pytest.mark.parametrize("layout", [in_case, in_turn])
@pytest.mark.parametrize("keys", [TAKEN[:1], TAKEN, [*TAKEN, "expr: turn > 0"]])
def test_a_suggestion_fits_whatever_keys_are_taken(project, layout, keys):
    project.setup("")
    case = loaded(project, "cases.yaml", layout(keys))
    for fault in FAULTS:
        change = change_for(case, fault)
        assert change.paste.in_turn == (layout is in_turn)
        assert change.paste.replaces == (len(keys) > len(TAKEN))
        kept = keys[:-1] if change.paste.replaces else keys
        after = loaded(project, "cases.yaml", layout([*kept, snippet(change)]))
        assert len([*after.all_assertions()]) == len([*case.all_assertions()]) + 1
        assert_catches(case, after, fault)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "c.json",
            '[{"id": "c", "input": "a", "require_text": "It"}]',
            lambda t, s: f"{t[:-2]}, {s}}}]",
        ),
        ("c.tsv", "id\tinput\trequire_text\texpr\nc\ta\tIt\t", lambda t, s: t + s),
    ],
)
def test_a_suggestion_is_in_the_syntax_of_its_file(project, name, before, after):
    (project.setup("").root / "cases/dev/cases.yaml").unlink()
    case = loaded(project, name, before)
    for fault in FAULTS:
        text = after(before, snippet(change_for(case, fault)))
        assert_catches(case, loaded(project, name, text), fault)


@pytest.mark.parametrize(
    ("kinds", "status"),
    [(["require_prompt[Be kind]"], "unguarded"), (["forbid_prompt[a]", "state.a"], "guarded")],
)
def test_a_rule_is_guarded_only_by_behaviour(kinds, status):
    mutant = Mutant("m", "prompt.md", 1, "drop", 0, "Be kind.", "", "Be kind.")
    result = MutantResult("m", "caught", [f"c:{kind}" for kind in kinds], ["c"])
    assert [rule.status for rule in prompt_rules([MutantRow(mutant, result, "")])] == [status]
