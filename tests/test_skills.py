"""Skills and sub-agents: who acted, skill-creator's files, and the run without skills."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from evalkit.proof.mutants.prompts import prompt_edits
from evalkit.suite.config import find_project
from evalkit.suite.load import read_suite
from tests.model_servers import ModelServer, Say

EXAMPLE = Path(__file__).parent.parent / "examples/coding_agent"
SETTINGS = """
cases = "pdf/evals"
judge = "grader"
[adapters.grader]
type = "openai"
model = "m"
"""


def read(project, **files):
    project.write("evalkit.toml", SETTINGS)
    project.write("pdf/SKILL.md", "Fill forms.")
    project.write("pdf/evals/files/form.json", "{}")
    for name, content in files.items():
        project.write(f"pdf/evals/{name}.json", json.dumps(content))
    return read_suite(find_project(project.root))


def test_evals_and_queries_are_cases(project):
    task = {"id": 1, "prompt": "Fill it.", "files": ["evals/files/form.json"]}
    task |= {"expectations": ["It is filled"], "assertions": [{"text": "It is signed"}]}
    queries = [{"query": "Fill", "should_trigger": True}, {"query": "Hi", "should_trigger": False}]
    suite, problems = read(project, evals={"skill_name": "pdf", "evals": [task]}, queries=queries)
    assert not problems
    first, *others = suite.cases
    assert (first.id, first.workspace) == ("pdf-1", "pdf")
    assert first.workspace_files == ("evals/files/form.json",)
    assert [a.spec["rubric"] for a in first.all_assertions()] == ["It is filled", "It is signed"]
    claims = [(a.kind, a.spec) for case in others for a in case.all_assertions()]
    assert claims == [("require_skill", "pdf"), ("forbid_skill", "pdf")]


def test_a_judge_grades_what_was_done_to_an_evals_files(project):
    task = {"files": ["evals/files/form.json"], "expectations": ["It is signed"]}
    tasks = [task | {"id": word, "prompt": word} for word in ("signed", "blank")]
    read(project, evals={"skill_name": "pdf", "evals": tasks})
    project.write("agent.sh", "cat > evals/files/form.json; find * -type f")
    seen = []

    def judge(request):
        seen.append(data := json.loads(request.input))
        return Say("pass" if "-{}\n+signed" in data["diff"] else "fail")

    with ModelServer(judge) as server:
        top = 'cases = "pdf/evals"\njudge = "model"\nadapter = "a"\n'
        agent = '[adapters.a]\ntype = "command"\nmode = "text"\nrun = ["sh", "agent.sh"]\n'
        project.write("evalkit.toml", top + agent + server.adapter())
        result = project.run()
    assert result.verdicts == {"pdf-signed": "pass", "pdf-blank": "fail"}, result.text
    assert {each["reply"].strip() for each in seen} == {"evals/files/form.json"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"tests": [{"ask": "Hi"}]}, "not a schema"),
        ({"evals": [{"prompt": "Hi", "expectations": ["A"], "files": ["../x"]}]}, "skill's folder"),
    ],
)
def test_other_evals_are_refused(project, content, words):
    [problem] = read(project, evals=content)[1]
    assert words in problem.message


def test_a_ban_on_a_misspelt_skill_is_refused(project):
    adapter = '[adapters.c]\ntype = "cli"\nagent = "codex"\nskills = ["fill-forms"]'
    cases = "- {id: a, input: Hi, forbid_skill: [fill-forms, fill-form, deploy]}"
    project.setup(cases, adapter=adapter)
    [problem] = read_suite(find_project(project.root))[1]
    assert 'installs "fill-form"; write "fill-forms"' in problem.message


def test_only_a_skills_description_is_mutated_in_its_settings():
    text = "---\nname: never-guess\ndescription: Always use it for forms.\n---\n"
    assert {edit.operator for edit in prompt_edits(Path("SKILL.md"), text)} == {
        "prompt.drop",
        "prompt.negate",
    }
    assert not prompt_edits(Path("other.md"), text)


@pytest.mark.slow
def test_the_example_passes_and_its_invariants_can_fail(project):
    ignore = shutil.ignore_patterns("reports")
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=ignore)
    result = project.cli("run", "-k", "2", "--json")
    assert result.code == 0, result
    assert [(each["loaded"], each["trials"]) for each in result.json["triggers"]] == [(2, 2)]
    result = project.cli("probe")
    assert result.code == 0, result
    result = project.cli("run", "--without-skills")
    assert result.code == 2 and "has none" in result.text


STAND_IN = """
import json, os, sys, urllib.request
sys.stdin.read()
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
found = [name for _, _, names in os.walk(os.environ["CODEX_HOME"] + "/skills") for name in names]
item = {"type": "agent_message", "text": f"I have {found}"}
print(json.dumps({"type": "item.completed", "item": item}))
print(json.dumps({"type": "turn.completed"}))
"""


@pytest.mark.slow
def test_only_the_run_with_skills_decides(project):
    cases = """
    - {id: helped, input: Hi, model: [Hi], require_text: SKILL.md, forbid_text: evals.json}
    - {id: idle, input: Hi, model: [Hi], require_text: I have}
    """
    project.setup(cases, adapter='[adapters.c]\ntype = "cli"\nagent = "codex"\nskills = ["pdf"]')
    project.write("pdf/SKILL.md", "Fill forms.")
    project.write("pdf/evals/evals.json", "{}")
    program = project.write("bin/codex", f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    env = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    result = project.run("--without-skills", env=env)
    assert result.code == 0, result.text
    assert [run["ok"] for run in result.json["runs"]] == [False, True]
    assert result.json["comparisons"][0]["fixed"] == ["helped"]
    assert result.json["pass_without_skills"] == ["idle"]
    assert "show no gain: idle" in project.cli("run", "--without-skills", env=env).out


def test_an_actor_that_was_not_observed_is_no_pass(project):
    agent = "def reply(message):\n    return {'text': 'Done', 'actions': ['write']}\n"
    project.setup(
        "- {id: a, input: Hi, forbid_action: {actor: reviewer}}",
        agent=agent,
        adapter='[adapters.a]\ntype = "python"\ntarget = "agent:reply"',
    )
    result = project.run()
    assert result.verdicts == {"a": "error"}
    assert "tap.actors" in result.out
