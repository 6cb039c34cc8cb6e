"""One word is planted in every part of the holdout, and must turn up nowhere until --reveal."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

from tests.model_servers import ModelServer, failure
from tests.support import PYTHON_ADAPTER

WORD = "quokkazephyr"
AGENT = """
import json, os, sys
earlier = []

def reply(text, conversation=None):
    earlier.append(text)
    print("heard", text, earlier, file=sys.stderr, flush=True)
    if conversation:
        print("heard", text, flush=True)
        if "tool" in text:
            text += str(conversation.call_tool("LOOK", {"for": text}))
    if "raise" in text:
        raise ValueError(text)
    if "die" in text:
        os._exit(7)
    return {"text": text, "state": {"said": text}, "prompts": [text], "actions": []}

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(reply(json.loads(line)["input"])), flush=True)
"""
ADAPTERS = {
    "python": PYTHON_ADAPTER,
    "command": f"[adapters.a]\ntype = 'command'\nrun = {[sys.executable, 'agent.py']}\n",
    "replay": "[adapters.a]\ntype = 'replay'\npath = 'recordings.jsonl'\n",
}
DEV = """
cases: [{id: greets, input: hello, require_text: hello}]
invariants: [{id: polite, forbid_text: rude}]
"""
EVERY_VERDICT = {"cases": 7, "passed": 2, "failed": 2, "errored": 2, "skipped": 1}
# Each line is run in turn. FIRST stands for the first stored run.
USES = {
    "lint": [""],
    "run": [
        "--split all --junit out/junit.xml --corpus out/corpus --cache",
        "--split all --resume",
        "--split holdout --failed",
        "--split holdout --regrade",
        "--split all greets",
        "--split all --shard 1/1",
    ],
    "show": ["greets"],
    "merge": ["LAST --junit out/merged.xml"],
    "gate": ["--base HEAD"],
    "waive": ["--base HEAD --all --reason checked"],
    "baseline": [""],
    "compare": ["FIRST FIRST"],
    "probe": [""],
    "mutate": ["--all"],
    "fuzz": ["--examples 20 --seed 1 --save out/found.yaml"],
    "ratchet": ["--adopt"],
    "evidence": ["", "--upgrade"],
    "audit": ["recordings.jsonl"],
    "report": [
        "",
        "--format md",
        "--format csv",
        "FIRST --format junit",
        "FIRST",
        "FIRST --format csv",
    ],
    "init": ["fresh --python agent:reply"],
    "schema": [""],
    "clean": ["--keep 99"],
}


def holdout_cases():
    def case(name, says, wants=WORD, **more):
        return {
            "id": f"{name}-{WORD}",
            "input": f"{says} {WORD} and no more",
            "require_text": wants,
            "tags": [WORD],
            "origin": WORD,
            "given": {WORD: WORD},
            "expected": WORD,
            "tools": {"LOOK": {"result": WORD}, WORD: {"result": WORD}},
            **more,
        }

    return [
        case("passes", "say"),
        case("calls", "tool"),
        case("fails", "mumble", f"not {WORD}"),
        case("violates", "rude"),
        case("raises", "raise"),
        case("dies", "die"),
        case("skipped", "skip", skip=f"waiting for {WORD}"),
    ]


def plant(project, adapter="python"):
    config = 'sources = ["agent.py"]\nconcurrency = 2\n[mutation]\nsample = 1'
    project.setup(DEV, AGENT, config, ADAPTERS[adapter])
    cases = holdout_cases()
    project.write(f"cases/holdout/{WORD}.json", json.dumps(cases))
    recordings = [{"case": "greets", "input": "hello", "text": "hello"}]
    for case in cases:
        turn = {"input": case["input"], "text": case["input"]}
        if case["id"].startswith("dies"):
            turn["input"] = f"another {WORD}"
        turns = WORD if case["id"].startswith("raises") else [turn]
        recordings.append({"case": case["id"], "turns": turns})
    project.write("recordings.jsonl", "\n".join(map(json.dumps, recordings)))
    return project


def spread(project):
    """Copies holdout to where people do: a prompt, a citation, and beside a dev case."""
    quoted, moved = f"Is {WORD} not due in 3 days? Tell me now.", f"Where is my {WORD} parcel today"
    settings = (
        (project.root / "evalkit.toml")
        .read_text()
        .replace('"agent.py"]\nconc', '"prompt.md"]\nconc')
    )
    check = 'name = "plain"\ntype = "pattern"\nfiles = ["cases/dev", "*.md"]\nregex = "qu.k"'
    project.write(
        "evalkit.toml", f"{settings}\n[[gate.check]]\n{check}\n".replace("sample = 1", "")
    )
    project.write(
        "prompt.md", f'- Never be rude.\n- If asked "{quoted}", say no. Do not wait 5 days.\n'
    )
    project.write(
        "agent.py", AGENT.replace('"prompts": [text]', '"prompts": [open("prompt.md").read()]')
    )
    project.write(
        "NOTES.md",
        "See `cases/dev/mixed.yaml · require_text: quokka` and `cases/dev/mixed.yaml:4`.\n",
    )
    old = f"- id: old\n  input: {moved}\n  require_text: never {WORD}\n"
    project.write("cases/dev/mixed.yaml", old)
    if "replay" not in settings:
        project.cli("gate", "--only", "cases", "probes")
    more = f"- {{id: q, split: holdout, input: '{quoted}', require_text: a}}\n"
    project.write(
        "cases/dev/mixed.yaml", f"{old}  split: holdout\n{more}- {{input: hi, require_text: hi}}\n"
    )
    project.commit()
    return project


def stored(path):
    """A dev trial is stored whole, with the leaking prompt that its agent reported."""
    if path.name != "trials.jsonl":
        return path.read_bytes()
    return path.read_bytes().replace(
        f'Is {WORD} not due in 3 days? Tell me now.\\", say'.encode(), b""
    )


def files_with_the_word(project):
    return {
        str(path.relative_to(project.root))
        for path in project.root.rglob("*")
        if ".git" not in path.parts
        if path.is_file() and WORD.encode() in bytes(path) + stored(path).lower()
    }


def test_every_command_is_tried_here(project):
    listing = project.cli("--help").out.split("Commands:\n")[1].split("\n\n")[0]
    assert set(re.findall(r"^  (\S+)", listing, re.MULTILINE)) == set(USES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapter", "form", "commands"),
    [
        ("python", [], USES),
        ("python", ["--json"], USES),
        ("command", ["--json"], ["run", "gate"]),
        ("replay", ["--json"], ["lint", "run", "gate", "probe"]),
    ],
    ids=["python-terminal", "python-json", "command", "replay"],
)
def test_the_word_is_nowhere_until_it_is_revealed(project, adapter, form, commands):
    planted = files_with_the_word(spread(plant(project, adapter)))
    if adapter != "replay":
        project.cli("report", "-o", "out/before.html")
        project.cli("report", "-o", "out/before.md")
    for command in commands:
        for line in USES[command]:
            runs = sorted(project.root.glob("reports/runs/*")) or [""]
            words = [{"FIRST": runs[0], "LAST": runs[-1]}.get(word, word) for word in line.split()]
            result = project.cli(command, *words, *form)
            assert WORD not in result.text.lower(), (command, line, result)
            assert "a fault in evalkit" not in result.text, (command, line, result)
            # A refusal would show nothing, and so prove nothing.
            assert (result.code == 2) == ("--regrade" in words), (command, line, result)
            assert files_with_the_word(project) <= planted, (command, line)
            planted = files_with_the_word(project)  # an old report may have been replaced
            if form and "--junit" in words:
                totals = result.json["splits"]["holdout"]
                assert all(totals[key] >= least for key, least in EVERY_VERDICT.items())
                assert totals["cases"] == EVERY_VERDICT["cases"] + 2
                assert result.json["invariants"][0]["violated"] == 1

    suite = ElementTree.parse(project.root / "out/junit.xml").find("*[@name='holdout']")
    counts = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
    assert counts == list("9241" if adapter == "replay" else "9321")
    revealed = project.cli("run", "--split", "holdout", "--reveal", *form)
    assert f"fails-{WORD}" in revealed.out
    assert files_with_the_word(project) > planted


@pytest.mark.parametrize("adapter", ["python", "command"])
def test_a_dev_crash_does_not_quote_what_the_agent_kept_from_holdout(project, adapter):
    cases = f"""
        - {{id: h, split: holdout, input: {WORD}, require_text: {WORD}}}
        - {{id: d, input: die, require_text: die}}
    """
    result = project.setup(cases, AGENT, "", ADAPTERS[adapter]).run("--split", "all", "-j", 1)
    assert "heard die" in result.messages and WORD not in result.text, result


def test_a_missing_recording_suggests_no_holdout_id(project):
    plant(project, "replay")
    project.write("cases/dev/near.yaml", f"{{id: fails-{WORD[:-2]}, require_text: a}}")
    result = project.run()
    assert "no recording" in result.messages and WORD not in result.text, result


def test_a_probe_that_names_no_case_suggests_no_holdout_id(project):
    plant(project)
    project.write("probes/p.yaml", f"{{id: p, env: {{A: b}}, breaks: [fails-{WORD[:-2]}]}}")
    result = project.cli("lint")
    assert result.code == 2 and WORD not in result.text, result


@pytest.mark.slow
def test_a_selection_neither_picks_nor_suggests_sealed_cases(project):
    plant(project)
    for words in (f"fails-{WORD}", f"--tag {WORD}"):
        result = project.run("--split", "holdout", *words.split())
        assert result.code == 2 and "--reveal" in result.messages, result
    for words in (f"fails-{WORD[:-2]}", f"--tag {WORD[:-2]}"):
        result = project.run("--split", "all", *words.split())
        assert result.code == 2 and WORD not in result.text, result
    assert project.run("--split", "all", "--in-process").code == 2
    chosen = project.run("--split", "holdout", "--reveal", f"fails-{WORD}")
    assert chosen.verdicts == {f"fails-{WORD}": "fail"}


INVALID = {
    "comma.yaml": "{input: Hello, WORD, require_text: a}",
    "twice.yaml": "{input: a, require_text: a, given: {WORD: 1, WORD: 2}}",
    "syntax.yaml": "input: WORD: WORD: b",
    "alias.yaml": "input: *WORD",
    "tag.yaml": "{input: !WORD a, require_text: a}",
    "list.yaml": "{input: [WORD], require_text: a}",
    "both.yaml": "{input: a, require_text: WORD, forbid_text: WORD}",
    "regex.yaml": "{input: a, require_text: {regex: '(WORD'}}",
    "expr.yaml": "{input: a, expr: 'WORD == 1 +'}",
    "name.yaml": "{input: a, expr: 'WORD == 1'}",
    "stub.yaml": "{input: a, require_text: a, tools: {WORD: []}}",
    "state.yaml": "{input: a, state: {a: {$WORD: 1}}}",
    "schema.yaml": "{input: a, schema: {properties: {WORD: {type: WORD}}}}",
    "scalar.yaml": "WORD",
    "broken.json": '{"input": WORD}',
    "headless.csv": "WORD,WORD please\nb,c\n",
    "stray.csv": "input,require_text,\na,b,WORD\n",
    "cell.csv": "input,require_text,state.WORD\na,b,{$WORD: 1}\n",
}


@pytest.mark.slow
def test_an_invalid_holdout_file_says_where_and_quotes_nothing(project):
    project.setup(f"- {{input: a, split: holdout, require_text: a, k: {WORD}}}")
    for name, text in INVALID.items():
        project.write(f"cases/holdout/{name}", text.replace("WORD", WORD))
    project.write("cases/holdout/ids.yaml", f"- {{id: {WORD}, input: a, require_text: a}}\n" * 2)
    project.write("cases/holdout/slip.yaml", "{input: a, requier_text: a}")
    project.write("cases/holdout/bare.yaml", "{input: a}")
    for command in ("run", "gate", "lint"):
        result = project.cli(command, "--json")
        assert result.code == 2 and WORD not in result.text, result
    problems = {p["file"].split("/")[-1]: p for p in result.json["problems"] if p["line"]}
    assert set(problems) == {*INVALID, "cases.yaml", "ids.yaml", "slip.yaml", "bare.yaml"}
    assert "lint --reveal" in problems["comma.yaml"]["message"]
    assert problems["cases.yaml"]["message"].startswith("k must be a whole number")
    assert '"requier_text"; did you mean "require_text"' in problems["slip.yaml"]["message"]
    assert "no assertion" in problems["bare.yaml"]["message"]
    log = project.root / "reports/holdout-log.jsonl"
    assert not log.exists()
    assert WORD in project.cli("lint", "--reveal").text
    assert json.loads(log.read_text())["event"] == "reveal"


@pytest.mark.slow
def test_a_refusal_does_not_repeat_what_a_model_server_quotes(project):
    with ModelServer(lambda request: failure(403, f"flagged: {request.input}")) as server:
        project.setup("{input: walrus, require_text: a}", adapter=server.adapter())
        project.write("cases/holdout/h.yaml", f"{{input: {WORD}, require_text: a}}")
        dev, holdout = project.run(), project.run("--split", "holdout")
    assert (dev.code, holdout.code) == (2, 2)
    assert "flagged: walrus" in dev.messages
    assert "HTTP 403" in holdout.messages and WORD not in holdout.text
