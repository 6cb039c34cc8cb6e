"""Each preset drives its real program, with a cleared environment and no network but loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit.adapters.cli import _reply, presets
from evalkit.adapters.replies import pick


@pytest.mark.slow
@pytest.mark.parametrize("agent", presets())
def test_a_preset_passes_a_recorded_a_replayed_and_a_scripted_case(agent, project, tmp_path):
    if not (packages := os.environ.get("EVALKIT_CODING_AGENTS")):
        pytest.skip("EVALKIT_CODING_AGENTS does not name where package.json was installed")
    programs = Path(packages, "node_modules/.bin")
    assert (programs / presets()[agent].program).exists()
    ripgrep = next(each for each in Path(packages).rglob("rg") if each.is_file())  # codex has one
    path = f"{programs}:{ripgrep.parent}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    (home := tmp_path / "home").mkdir()
    unshare = ["unshare", "-rn" if os.geteuid() else "-n"]
    done = subprocess.run(
        [*unshare, sys.executable, Path(__file__).with_name("offline.py"), agent],
        cwd=project.root,
        env={"HOME": str(home), "PATH": path, "NO_COLOR": "1"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.stdout.count("GREEN  1 case passed") == 3, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('agent = "codx"', "codex"),
        ('agent = "codex"\nenv = { PATH = "nowhere" }', "npm install -g @openai/codex"),
        ('agent = "codex"\ntap = false', "through the tap"),
    ],
)
def test_bad_settings_are_refused(project, setting, said):
    adapter = f'[adapters.it]\ntype = "cli"\n{setting}\n'
    result = project.setup("- {id: a, input: hi, require_text: x}", adapter=adapter).run()
    assert result.code == 2
    assert said in result.messages


def test_any_agent_may_report_commands_and_skills(project):
    agent = """
        import json, sys
        commands = ["git  pushd", {"command": "cd x && git   push -f", "exit_code": 1}]
        commands += ["git -C 'a b' -c a=b tag", "git -C x log; echo rebase"]
        commands += ["pip install -q pytest", "bash -lc 'which tox && tox'"]
        actions = [
            {"name": "bash", "args": {"command": "rm -r x"}},
            {"name": "activate_skill", "args": {"name": "deploy"}},
        ]
        reply = {"commands": commands, "skills": ["tidy"], "actions": actions}
        for _ in sys.stdin:
            print(json.dumps(reply), flush=True)
    """
    cases = """
        - {id: ran, input: x, require_command: {command: push -f, status: error}}
        - {id: mentioned, input: x, require_command: pytest}
        - {id: found-and-ran, input: x, require_command: tox}
        - {id: banned, input: x, forbid_command: git push}
        - {id: options, input: x, forbid_command: git tag}
        - {id: apart, input: x, forbid_command: git rebase}
        - {id: unreported, input: x, forbid_command: rm}
        - {id: unreported-skill, input: x, forbid_skill: deploy}
        - {id: part-of-a-word, input: x, forbid_command: git pus}
        - {id: other-code, input: x, require_command: {command: git push, exit_code: 0}}
        - {id: untold, input: x, forbid_command: {command: pushd, status: error}}
        - {id: loaded, input: x, require_skill: tidy, forbid_skill: other}
        - {id: not-loaded, input: x, require_skill: other}
    """
    adapter = f'[adapters.it]\ntype = "command"\nrun = ["{sys.executable}", "agent.py"]\n'
    assert project.setup(cases, agent, adapter=adapter).run().verdicts == {
        "ran": "pass",
        "mentioned": "fail",
        "found-and-ran": "pass",
        "banned": "fail",
        "options": "fail",
        "apart": "pass",
        "unreported": "fail",
        "unreported-skill": "fail",
        "part-of-a-word": "pass",
        "other-code": "fail",
        "untold": "error",
        "loaded": "pass",
        "not-loaded": "fail",
    }


@pytest.mark.parametrize(
    ("code", "output", "skills"),
    [(0, "", ["tidy"]), (1, "No such file", []), (1, "name: tidy\ndescription: x", ["tidy"])],
)
def test_a_failed_command_loads_a_skill_only_if_it_printed_it(code, output, skills):
    command = "cat ~/.codex/skills/tidy/SKILL.md; make"
    item = {"type": "command_execution", "id": "1", "command": command, "exit_code": code}
    preset = presets()["codex"]
    told = pick(preset.read, [{"item": item | {"aggregated_output": output}}])
    assert _reply(told, preset)["skills"] == skills
