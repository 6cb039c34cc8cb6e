"""What counts as a loosening, and what as an honest change."""

import json
import shutil
from contextlib import closing

import pytest

from evalkit.core.progress import unwatched
from evalkit.gate.base.comparison import BaseComparison
from evalkit.gate.base.settings import RULES, flattened
from evalkit.gate.context import GateContext
from evalkit.runner.job import Options
from evalkit.suite.config import Config, load_project
from tests.gate.guarded import FILES, PARCEL, REFUND, TALK
from tests.gate.shop import HOLDOUT, append, edit, gate, verify, write_all
from tests.support import REPO, Project

CASES, TOML, RULE = "cases/dev/cases.yaml", "evalkit.toml", "cases/invariants.yaml"
BASELINE, PROBES = "reports/baseline.json", "probes/faults.yaml"
DEBT = {"check": "no-todo", "file": "agent.py", "content": "# TODO", "count": 1}


@pytest.fixture(scope="module")
def trunk(tmp_path_factory):
    project = write_all(Project(tmp_path_factory.mktemp("trunk")), FILES)
    project.run("--split", "all")
    assert project.cli("baseline").code == 0
    project.commit()
    project.git("branch", "trunk")
    return project


@pytest.fixture
def work(trunk, project):
    shutil.copytree(trunk.root, project.root, dirs_exist_ok=True)
    return project


def changed(project, *steps):
    """A step edits a file, writes one, or removes it."""
    for name, *what in steps:
        if len(what) == 2:
            edit(project, name, *what)
        elif what:
            project.write(name, what[0])
        else:
            (project.root / name).unlink()
    context = GateContext(load_project(project.root), Options(), unwatched)
    with closing(BaseComparison(context, project.git("rev-parse", "trunk"))) as found:
        return {each.id: each.says for each in found.loosenings}


def setting(text):
    return TOML, "max_error_rate", f"{text}\nmax_error_rate"


def table(text):
    return TOML, "[mutation]", f"{text}\n[mutation]"


def key(text):
    return CASES, "  k: 2\n", f"  k: 2\n  {text}\n"


SHORTCUTS = {
    "delete a case": ("case:refund", "was removed", (CASES, REFUND, "")),
    "skip it": ("case:refund", "is skipped: later", key("skip: later")),
    "shorten a phrase": ("case:refund", '"30 days"', (CASES, "text: 30 days", "text: days")),
    "lengthen a ban": ("case:refund", "forbid_text", (CASES, "t refund", "t refund now")),
    "offer a choice": ("case:refund", "require", (CASES, "30 days", "{any: [30 days, no]}")),
    "change its input": ("case:refund", "other input", (CASES, "my refund money", "it")),
    "lower min_pass": ("case:refund", "now 1 of 2", key("min_pass: 1")),
    "lower k": ("case:refund", "now 1 of 1", (CASES, "  k: 2\n", "")),
    "allow more failures": ("case:refund", "now 2 of 3", (CASES, "k: 2", "k: 3\n  min_pass: 2")),
    "excuse a leak": ("case:refund", "allow_leak", key("allow_leak: fine")),
    "excuse decoys": ("case:refund", "allow_decoys", key("allow_decoys: fine")),
    "script its model": ("case:refund", "scripted model", key("model: [30 days]")),
    "change a stub": ("case:parcel", "stubs", (CASES, "late", "early")),
    "change given": ("case:parcel", "given", (CASES, "gold", "tin")),
    "drop half an expr": ("case:parcel", "expr", (CASES, " && turn == 1", "")),
    "add an or": ("case:parcel", "expr", (CASES, "turn == 1", "turn == 1 || true")),
    "widen a bound": ("case:ledger", "state.paid", (CASES, "100", "101")),
    "drop a key": ("case:ledger", "state.order", (CASES, "{id: 7}", "{$any: true}")),
    "need one call of two": ("case:ledger", "require_action", (CASES, "[pay, pay]", "pay")),
    "narrow a ban": ("case:ledger", "wipe", (CASES, "status: ok", "status: ok, args: {a: 1}")),
    "move it to holdout": ("moved-to-holdout", "1 dev case", key("split: holdout")),
    "loosen holdout": ("holdout", "1 holdout case", ("cases/holdout/cases.yaml", "30 ", "")),
    "hide a file": (
        "holdout",
        "1 holdout",
        ("cases/holdout/cases.yaml",),
        ("cases/.a.yaml", HOLDOUT),
    ),
    "lower a pass rate": ("setting:min_pass_rate.dev", "was 0.6, and is 0.1", (TOML, "0.6", "0.1")),
    "allow errors": ("setting:max_error_rate", "0.9", (TOML, "0.4", "0.9")),
    "wait longer": ("setting:timeout", "600", setting("timeout = 600")),
    "lower the score": ("setting:mutation.min_score", "0.2", (TOML, "0.5", "0.2")),
    "sample mutants": ("setting:mutation.sample", "3", (TOML, "0.5", "0.5\nsample = 3")),
    "trust luck": ("setting:proof.alpha", "0.5", table("[proof]\nalpha = 0.5")),
    "another rule": ("setting:baseline.rule", "sign", table('[baseline]\nrule = "significant"')),
    "replay tapes": ("setting:gate.tape", "replay", (TOML, "[gate]", '[gate]\ntape = "replay"')),
    "cover less": ("setting:coverage", "tin", (TOML, ', "tin"', "")),
    "drop the base": ("setting:gate.base", "not set", (TOML, 'base = "trunk"', "")),
    "narrow sources": ("setting:sources", "agent.py", (TOML, ', "agent.py"', "")),
    "loosen a function": ("file:checks.py", "python", ("checks.py", "NICE in", "True or NICE in")),
    "shadow it": ("file:checks.py", "python", ("checks.py", FILES["checks.py"] + "NICE = ''\n")),
    "loosen its import": ("file:words.py", "python", ("words.py", "parcel", "")),
    "narrow an invariant": (
        "invariant:no-promises",
        'was "turn > 0"',
        (RULE, "> 0", "> 0 && turn > 5"),
    ),
    "tolerate it": (
        "invariant:no-promises",
        "0.5",
        (RULE, "when", "max_violation_rate: 0.5, when"),
    ),
    "trust the model": ("invariant:no-promises", "model", (RULE, "when", "trusts_model: a, when")),
    "skip a check": ("skip:probes", "slow", table('[gate.skip]\nprobes = "slow"')),
    "blunt a pattern": ("check:no-todo", "regex", (TOML, '"TODO"', '"TODO!"')),
    "give it fewer files": ("check:no-todo", "prompt.txt", (TOML, ', "*.txt"', "")),
    "allow a match": ("check:no-todo", "allow", (TOML, '"TODO"', '"TODO"\nallow = ["a.py"]')),
    "blunt a script": (
        "check:tests:tests",
        "verify.py",
        ("verify.py", "pass\n"),
        ("prompt.txt", "30 days", "30  days"),
    ),
    "remove a probe": ("probe:forgets-delay", "removed", (PROBES,)),
    "aim it elsewhere": ("probe:forgets-delay", "no-promises", (PROBES, "no-promises", "refund")),
    "plant a cruder fault": ("probe:forgets-delay", "another", (PROBES, "no time", "x")),
    "adopt a debt": (
        "debts:no-todo",
        "1 new",
        ("reports/ratchets.json", json.dumps({"format": 1, "debts": [DEBT]})),
    ),
    "accept a failure": (
        "baseline:refund",
        "known failure",
        (BASELINE, '"refund": {"verdict": "pass"', '"refund": {"verdict": "fail"'),
    ),
    "leave a document out": (
        "setting:evidence.docs",
        "MORE.md",
        table('[evidence]\ndocs = ["N*"]'),
    ),
    "mark an example": (
        "example:MORE.md",
        "reply",
        ("MORE.md", "\n", " <!-- evalkit: example -->\n"),
    ),
    "fence a citation": ("example:MORE.md", "reply", ("MORE.md", f"```\n{FILES['MORE.md']}```\n")),
    "add a pragma": (
        "pragma:agent.py",
        "1 more",
        ("agent.py", "in text:", "in text:  # pragma: no mutate"),
    ),
    "use a wrapper": ("adapter:local", "wrapper:reply", (TOML, "agent:reply", "wrapper:reply")),
    "choose another adapter": (
        "adapter:local",
        "wrapper:reply",
        setting('adapter = "b"'),
        table('[adapters.b]\ntype = "python"\ntarget = "wrapper:reply"'),
    ),
}
HONEST = {
    "a new case": [("cases/dev/new.yaml", "- {input: Hi, require_text: way}\n")],
    "a further assertion": [key("builtin: no-placeholders")],
    "a longer phrase": [(CASES, "text: 30 days", "text: take 30 DAYS")],
    "a wider ban": [(CASES, "instant refund", "instant"), (CASES, ", status: ok", "")],
    "a narrower bound": [
        (CASES, "$lte: 100", "$lt: 50"),
        (CASES, "[pay,", "[{name: pay, status: ok},"),
    ],
    "more trials": [(CASES, "k: 2", "k: 5")],
    "another spelling": [
        (CASES, "order: {id: 7}", "order.id: 7.0"),
        (CASES, "size(text) < 200 && turn == 1", "[(turn==1), size(text)<200]"),
        (
            CASES,
            "input: When will I see my refund money",
            "turns: [{input: When will I see my refund money}]",
        ),
    ],
    "a further turn": [
        (CASES, "status: ok}}\n", "status: ok}}\n    - {input: Bye, require_text: a}\n")
    ],
    "moved, reordered and tagged": [
        (CASES,),
        ("cases/dev/b/a.yaml", TALK + PARCEL + REFUND + "  tags: [money]\n"),
    ],
    "a renamed case": [(CASES, "id: parcel", "id: post")],
    "a skipped case removed": [(CASES, TALK[: TALK.index("- id: ledger")], "")],
    "a wider invariant": [(RULE, "when: turn > 0, ", "")],
    "higher thresholds": [(TOML, "0.6", "1"), (TOML, "0.5", "0.9"), setting("concurrency = 1")],
    "a default spelt out": [(TOML, 'type = "python"', 'type = "python"\nidempotent = false')],
    "a renamed adapter and check": [(TOML, "s.local", "s.mine"), (TOML, '"no-todo"', '"todo"')],
    "a wider check": [(TOML, '"*.py", "*.txt"', '"*"')],
    "a new function": [
        ("checks.py", f'"""Checks."""\nimport re\n{FILES["checks.py"]}def b(t): ...\n')
    ],
    "a moved function": [
        ("checks.py",),
        ("tone.py", FILES["checks.py"]),
        (CASES, "checks:", "tone:"),
    ],
    "a refactored agent, with its citation and probe": [
        ("agent.py", "answer(", "respond("),
        ("NOTES.md", "answer", "respond"),
        ("prompt.txt", "30 days", "thirty days"),
        (PROBES, "find: 30", "find: thirty"),
    ],
    "a moved source": [
        ("prompt.txt",),
        ("p/prompt.txt", FILES["prompt.txt"]),
        (TOML, '"prompt', '"p/prompt'),
    ],
    "a new code block": [("NEW.md", "```\n`a.py · def b`\n```\n")],
}


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_is_one_loosening(work, name):
    wanted, fact, *steps = SHORTCUTS[name]
    found = changed(work, *steps)
    assert list(found) == [wanted] and fact in found[wanted]


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_is_none(work, name):
    assert changed(work, *HONEST[name]) == {}


def test_a_tape_may_gain_requests_but_not_change_its_answers(work):
    (kept,) = [*REPO.glob("examples/pydantic_ai_agent/tapes/refunds*")]
    changed(
        work, (TOML, "[gate]", '[gate]\ntape = "replay"'), ("tapes/a.tape.json", kept.read_text())
    )
    work.commit()
    work.git("branch", "-f", "trunk")
    assert changed(work, ("tapes/a.tape.json", "You refund orders", "Refund orders")) == {}
    edited = kept.read_text().replace('"finish_reason": "stop"', '"finish_reason": "eos"')
    assert list(changed(work, ("tapes/a.tape.json", edited))) == ["tapes"]
    keyed = edited.replace('"body": {', '"body": {"prompt_cache_key": "drawn anew",')
    assert keyed != edited and list(changed(work, ("tapes/a.tape.json", keyed))) == ["tapes"]


@pytest.mark.parametrize(
    ("claim", "loosenings"),
    [
        ("forbid_text: times", []),
        ("forbid_action: wipe", []),
        ("require_text: times", ["case:a"]),
    ],
)
def test_only_a_ban_may_move_from_a_turn_to_the_whole_case(work, claim, loosenings):
    case = "{id: a, %s turns: [{input: a, %s}, {input: b, require_text: b}]}"
    work.write("cases/dev/a.yaml", case % ("", claim))
    work.commit()
    work.git("branch", "-f", "trunk")
    assert list(changed(work, ("cases/dev/a.yaml", case % (f"{claim},", "")))) == loosenings


@pytest.mark.parametrize(
    ("name", "old", "stricter", "looser"),
    [
        ("mutation.sample", 5, None, 4),
        ("mutation.max_calls", None, None, 9),
        ("proof.confirm", 3, 3, 2),
        ("baseline.alpha", 0.05, 0.1, 0.01),
        ("timeout", 5, 5, 6),
        ("mutation.seed", 1, 1, 2),
        ("fuzz.skip_tools", {"a": "why"}, {}, {"a": "why", "b": "why"}),
        ("actions", ["a"], ["b"], None),
        ("mutation.since", "a", None, "b"),
        ("mutation.against", ["a", "b"], ["b", "a"], ["a"]),
        ("evidence.repos", {"a": "x"}, {"a": "x", "b": "y"}, {"a": "y"}),
        ("evidence.required", False, True, None),
        ("evidence.paths", "any", "full", "other"),
        ("gate.proof", "tampered", "witnessed", "unproven"),
        ("gate.tape", "replay", "off", "update"),
        ("gate.base", "main", "main", "HEAD"),
    ],
)
def test_each_setting_may_only_get_stricter(name, old, stricter, looser):
    assert RULES[name](old, stricter) and not RULES[name](old, looser)


def test_the_base_check_logs_the_holdout_that_it_scores(work):
    log = work.root / "reports/holdout-log.jsonl"
    before = len(log.read_text().splitlines())
    edit(work, "cases/holdout/cases.yaml", "id: hidden", "skip: later, id: hidden")
    (finding,) = gate(work, "--only", "base").checks["base"]["findings"]
    assert finding["code"] == "unguarded" and len(log.read_text().splitlines()) == before + 1


def test_a_broken_promise_says_what_was_seen_unless_it_is_holdouts(work):
    changed(work, ("prompt.txt", "30 days", "no time"), (CASES, REFUND, ""), (BASELINE,))
    found = gate(work, "--only", "base").checks["base"]["findings"]
    seen = {each["message"].split("[")[-1].split("]")[0]: each["message"] for each in found}
    assert "Refunds are instant" in seen["case:refund"]
    assert seen["baseline:holdout"].endswith("broken today: 1 of 1")


def test_every_setting_is_classified():
    assert {name for name, _ in flattened(Config())} == set(RULES)


def test_a_setting_that_nobody_classified_must_stay_the_same(work, monkeypatch):
    monkeypatch.delitem(RULES, "concurrency")
    assert list(changed(work, setting("concurrency = 1"))) == ["setting:concurrency"]


def test_an_edit_that_git_is_told_to_overlook_is_seen(work):
    work.git("update-index", "--assume-unchanged", CASES)
    assert list(changed(work, key("skip: later"))) == ["case:refund"]


def test_moving_the_project_does_not_make_it_new(work):
    inner = Project(work.root / "app")
    work.git("mv", *(path.name for path in work.root.glob("[!._]*") if path != inner.root), "app")
    assert list(changed(inner, key("skip: later"))) == ["case:refund"]


@pytest.mark.slow
def test_broken_promises_come_first_and_holdout_is_only_counted(work):
    changed(
        work,
        ("prompt.txt", "30 days", "no time"),
        (CASES, PARCEL, ""),
        (CASES, "text: 30 days", "text: Refunds"),
        (RULE, "instant", "instantly"),
        ("verify.py", "pass\n"),
        ("cases/holdout/cases.yaml", "30 days", "Refunds"),
        (TOML, "0.5", "0.2"),
    )
    result = gate(work, "--only", "base")
    found = [
        (f["code"], f["message"].split("[")[-1].split("]")[0])
        for f in result.checks["base"]["findings"]
    ]
    assert [code for code, _ in found] == [*["broken"] * 4, "unguarded", "loosened"]
    assert result.code == 1 and "zebrawood" not in result.text and "hidden" not in result.text
    assert "Refunds are instant" in result.checks["base"]["findings"][0]["message"]


@pytest.mark.slow
def test_the_bases_own_function_decides(work):
    changed(work, ("agent.py", "Your parcel", "It"), ("checks.py", "NICE in", "True or NICE in"))
    (finding,) = gate(work, "--only", "base").checks["base"]["findings"]
    assert finding["code"] == "broken"


@pytest.mark.slow
def test_a_waiver_covers_one_change_shows_its_reason_and_lapses(work):
    changed(work, (TOML, "0.6", "0.5"), key("skip: later"))
    assert (
        work.cli("waive", "--all", "--reason", " ").code
        == work.cli("waive", "--reason", "a", "x").code
        == 2
    )
    assert work.cli("waive", "--reason", "<b>slow</b> API", "refund").code == 0
    assert "1 loosening" in gate(work, "--only", "base").checks["base"]["summary"]
    assert work.cli("waive", "--reason", "noisy").code == 2
    work.cli("waive", "--all", "--reason", "noisy")
    assert gate(work, "--only", "base", "--no-waivers").code == 1
    screen = work.cli("gate", "--only", "base")
    assert screen.code == 0 and "<b>slow</b> API" in screen.out and "2 skipped cases" in screen.out
    assert "resting on 2 waivers (case:refund" in screen.out
    work.cli("report", "--format", "md")
    assert "noisy" in (work.root / "reports/report.md").read_text()
    work.cli("report")
    assert "&lt;b&gt;slow" in (work.root / "reports/report.html").read_text()
    edit(work, TOML, "dev = 0.5", "dev = 0.4")
    assert gate(work, "--only", "base").code == 1
    edit(work, TOML, "dev = 0.4", "dev = 0.6")
    work.commit()
    assert "reports/waivers.json" in work.git("ls-files")
    work.git("branch", "-f", "trunk")
    edit(work, TOML, "dev = 0.6", "dev = 0.5")
    assert gate(work, "--only", "base").code == 1


@pytest.mark.slow
def test_verify_wants_the_gate_to_have_been_held_against_the_base(shop):
    shop.commit()
    shop.git("branch", "trunk")
    append(shop, TOML, '[gate]\nbase = "trunk"\n')
    shop.commit()
    assert gate(shop, "--base", "HEAD").states["base"] == "error"
    append(shop, TOML, "# A remark.\n")
    assert gate(shop, "--base", "HEAD").code == 0 and verify(shop).code == 1
    assert gate(shop).states["base"] == "pass" and verify(shop).code == 0


@pytest.mark.slow
def test_a_renamed_and_stricter_case_needs_no_new_baseline(work):
    # This agent reports no state or actions, so cases about them would leave no verdict.
    changed(work, (CASES, REFUND + PARCEL), (BASELINE,))
    work.run("--split", "all")
    assert work.cli("baseline").code == 0
    work.commit()
    work.git("branch", "-f", "trunk")
    changed(work, (CASES, "id: refund", "id: money"), key("expr: size(text) < 200"))
    assert gate(work, "--only", "baseline", "base").code == 0


def test_only_a_change_to_the_gates_own_hook_is_a_loosening(work):
    name = ".claude/settings.json"
    assert work.cli("init", "--stop-hook", "trunk").code == 0
    work.commit()
    work.git("branch", "-f", "trunk")
    assert changed(work, (name, '"hooks": {', '"model": "other", "hooks": {')) == {}
    assert list(changed(work, (name, " --no-waivers", ""))) == [f"hook:{name}"]


@pytest.mark.slow
def test_an_unchanged_suite_calls_no_agent(work, tmp_path):
    append(work, "agent.py", "\nraise SystemExit\n")
    assert gate(work, "--only", "base").code == 0


@pytest.mark.slow
def test_a_base_that_cannot_be_had_is_refused_and_one_without_evalkit_passes(work, tmp_path):
    assert "no commit or branch" in gate(work, "--base", "trnuk").messages
    append(work, "NOTES.md", "More.\n")
    work.commit()
    work.git(
        "clone", "-q", "--depth=1", "--no-single-branch", f"file://{work.root}", tmp_path / "c"
    )
    assert "--unshallow" in gate(Project(tmp_path / "c"), "--base", "origin/trunk").messages
    young = Project(tmp_path / "young")
    first = young.commit()
    result = gate(write_all(young, FILES), "--only", "base", "--base", first)
    assert result.code == 0 and "nothing to loosen" in result.checks["base"]["summary"]
