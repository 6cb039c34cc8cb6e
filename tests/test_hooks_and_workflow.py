"""Real git and real pre-commit run the hooks, and bash runs the workflow's steps."""

import json
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import REPO, Project, Result, needs
from tests.walkthrough import ON_PATH

pytestmark = needs("git")
SKIPS = ("baseline", "leak", "probes", "mutation", "proof")


@pytest.fixture
def shell(project, tmp_path):
    """Runs a script in a small project whose gate is green, and whose holdout log is committed."""
    config = "[gate.skip]\n" + "".join(f'{name} = "not needed here"\n' for name in SKIPS)
    project.setup("{id: greets, input: hello, require_text: hello}", config=config)
    project.write("cases/holdout/a.yaml", "{input: goodbye, require_text: goodbye}")
    project.write("NOTES.md", "See `agent.py · def reply`.\n")
    project.write(".gitignore", "__pycache__/\n")
    assert project.run("--split", "holdout").code == 0
    project.commit()
    project.git("config", "user.name", "test")
    project.git("config", "user.email", "test@example.invalid")

    def run(script, **more):
        env = project.environment({**ON_PATH, "PRE_COMMIT_HOME": str(tmp_path / "cache"), **more})
        options = {"cwd": project.root, "env": env, "capture_output": True, "text": True}
        return Result(subprocess.run(["bash", "-ec", script], timeout=120, **options))

    return run


def outcomes(result):
    return dict(re.findall(r"^evalkit (\w+)\.+.*?(Passed|Failed|Skipped)$", result.text, re.M))


@pytest.mark.slow
def test_pre_commit_installs_the_hooks_from_a_git_url_and_runs_them(project, shell, tmp_path):
    hooks = Project(tmp_path / "hooks")
    hooks.write(".pre-commit-hooks.yaml", (REPO / ".pre-commit-hooks.yaml").read_bytes())
    config = re.search(r"```yaml\n(.*?)```", (REPO / "docs/ci.md").read_text(), re.S)[1]
    config = config.replace("REVISION", f'"{hooks.commit()}"').replace("URL", hooks.root.as_uri())
    project.write(".pre-commit-config.yaml", config)
    project.git("init", "-q", "--bare", str(tmp_path / "remote"))
    push = "git push ../remote HEAD:refs/heads/main"

    project.write("NOTES.md", "Read `agent.py · def reply`.\n")
    green = shell("pre-commit install; git add -A; git commit -m green")
    assert (green.code, outcomes(green)) == (0, {"run": "Passed", "evidence": "Passed"}), green
    pushed = shell(push)
    assert (pushed.code, outcomes(pushed)) == (0, {"gate": "Passed"}), pushed
    assert project.git("status", "--porcelain") == ""

    project.write("agent.py", "def reply(text):\n    return 'no'\n")
    project.write("NOTES.md", "Read `agent.py · def invented`.\n")
    red = shell("git commit -am red")
    assert (red.code, outcomes(red)) == (1, {"run": "Failed", "evidence": "Failed"}), red
    assert "FAIL greets" in red.text and "NOTES.md:1: broken" in red.text
    stopped = shell(f"git commit -qam red --no-verify; {push}")
    assert (stopped.code, outcomes(stopped)) == (1, {"gate": "Failed"}), stopped

    # Neither of the two pushes is lost to the holdout's log.
    assert "scored 4 times" in project.cli("run", "--split", "holdout").out
    assert len((project.root / "reports/holdout-log.jsonl").read_text().splitlines()) == 4


@pytest.mark.slow
def test_the_workflow_annotates_a_red_gate_and_still_reports(project, shell, tmp_path):
    workflow = yaml.safe_load((REPO / "examples/github-workflow.yml").read_text())
    steps = {step.get("name", "Upload"): step for step in workflow["jobs"]["gate"]["steps"]}
    unset = shell(steps["Install"]["run"], EVALKIT_SOURCE="")
    assert unset.code and "set this repository variable" in unset.err

    project.write("agent.py", "def reply(text):\n    return 'no'\n")
    summary = tmp_path / "summary.md"
    gate = shell(steps["Gate"]["run"], GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary))
    assert gate.code == 1 and "::error file=cases/dev/cases.yaml,line=1" in gate.out, gate
    assert "greets" in summary.read_text()

    assert steps["Report"]["if"] == steps["Upload"]["if"] == "${{ !cancelled() }}"
    report = shell(steps["Report"]["run"])
    assert report.code == 0, report
    kept = {path.suffix: path for path in project.root.glob(steps["Upload"]["with"]["path"])}
    assert set(kept) == {".html", ".md", ".xml"}
    assert ElementTree.parse(kept[".xml"]).find(".//failure") is not None


@pytest.mark.slow
def test_the_workflow_holds_a_pull_request_to_its_base(project, shell):
    steps = yaml.safe_load((REPO / "examples/github-workflow.yml").read_text())["jobs"]["gate"]
    (step,) = (step for step in steps["steps"] if step.get("name") == "Gate")
    assert step["env"] == {"BASE": "${{ github.base_ref }}"}
    branch = "a;$(false)"
    project.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    project.write("cases/dev/cases.yaml", "{id: greets, input: hello, require_text: h}")
    gate = shell(step["run"], BASE=branch)
    assert gate.code == 1 and "FAIL base" in gate.out, gate


@pytest.mark.slow
def test_the_stop_hook_holds_a_coding_agent_until_the_gate_is_green(project, shell):
    page = (REPO / "docs/ci.md").read_text()
    (hook,) = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])["hooks"]["Stop"][0][
        "hooks"
    ]

    def stop():
        script = f"cd /; echo '{{}}' | sh -c {shlex.quote(hook['command'])}"
        return shell(script, CLAUDE_PROJECT_DIR=str(project.root))

    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.write("NOTES.md", "Read `agent.py · def reply`.\n")
    early = stop()
    assert (early.code, early.out) == (2, "") and "evalkit gate" in early.err, early
    assert project.cli("gate", "--base", "origin/main").code == 0
    assert stop().code == 0
    project.write("agent.py", "def reply(text):\n    return 'no'\n")
    late = stop()
    assert late.code == 2 and "evalkit gate" in late.err, late


@pytest.mark.slow
def test_a_hook_follows_links_into_a_project_in_a_folder(tmp_path):
    repo = Project(tmp_path / "repo")
    evals = Project(repo.root / "evals").setup("{input: hello, require_text: goodbye}")
    repo.write("docs/a.md", "[agent.py · def reply](../evals/agent.py)")
    repo.write("README.md", "`evals/agent.py · def reply`")
    evals.write("NOTES.md", "[agent.py · def reply](/evals/agent.py)")
    repo.commit()
    hook = {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GITHUB_ACTIONS": "true"}
    files = ("docs/a.md", "README.md", "evals/NOTES.md")
    result = repo.cli("evidence", "-C", "evals", *files, env=hook)
    assert result.code == 0 and "3 verified" in result.out, result
    assert (
        "::error file=evals/cases/dev/cases.yaml," in repo.cli("run", "-C", "evals", env=hook).out
    )
