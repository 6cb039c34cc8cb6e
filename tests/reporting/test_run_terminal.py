import json
import os
import pty
import re
import select
import shlex
import subprocess
from contextlib import suppress

import pytest

from tests.support import EVALKIT

PASSES = "{id: fine, input: a, require_text: a}"


def test_a_failure_shows_the_conversation_up_to_it_and_then_one_summary(project):
    result = project.setup("""
        - id: order
          origin: It forgot the size.
          turns:
            - input: first words
            - input: second words
              require_text: large
            - input: later words
        - {id: fine, input: quiet words, require_text: quiet}
        - {id: parked, input: a, require_text: a, skip: no API yet}
    """).cli("run")
    in_order = [
        "FAIL order",
        "It forgot the size.",
        "1 user +first words",
        "2 agent +second words",
        "cases/dev/cases.yaml:6",
        'expected .*"large"',
        'seen +"second words"',
        "evalkit run order",
        "1 of 2 passed, 1 failed, 1 skipped",
        "parked: no API yet",
        "RED",
    ]
    assert re.search(".*".join(in_order), result.out, re.DOTALL), result
    assert "later words" not in result.out and "quiet words" not in result.out


@pytest.mark.parametrize(
    ("name", "split"), [("it's a $case; 远山", "dev"), ("-k", "dev"), ("held", "holdout")]
)
def test_the_printed_command_reruns_that_case_alone(project, tmp_path, name, split):
    case = {"id": name, "split": split, "input": "a", "require_text": "b"}
    project.setup(f"[{PASSES}, {json.dumps(case)}]")
    first = project.cli("run", "-C", "project", "--split=all", "--reveal", "-k2", cwd=tmp_path)
    [command] = re.findall(r"rerun +evalkit (.*)", first.out)
    shell = f"{shlex.join(EVALKIT)} --json {command}"
    again = subprocess.run(shell, shell=True, cwd=tmp_path, capture_output=True, timeout=120)
    [rerun] = json.loads(again.stdout)["cases"]
    assert (rerun["id"], rerun["trials"]) == (name, ["fail", "fail"])


def test_a_reply_is_shown_as_text_and_never_styles_the_terminal(project):
    result = project.setup(r'{input: "[/bold] \e[2J", require_text: z}').cli("run")
    assert r"[/bold] \x1b[2J" in result.out and "\x1b" not in result.text


def test_many_failures_are_cut_short_but_counted(project):
    project.setup("".join(f"- {{input: a{n}, require_text: z}}\n" for n in range(25)))
    out = project.cli("run").out
    assert out.count("FAIL ") == 20 and "5 more cases" in out


def test_no_color_wins_over_force_color(project):
    project.setup(PASSES)
    assert "\x1b[" in project.cli("run", env={"FORCE_COLOR": "1", "NO_COLOR": ""}).out
    assert "\x1b[" not in project.cli("run", env={"FORCE_COLOR": "1"}).text


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(project):
    assert project.setup(PASSES).cli("run").err == "trials: 1 to run\n"
    ours, theirs = pty.openpty()
    env, drawn = project.environment({"TERM": "xterm"}), b""
    with subprocess.Popen([*EVALKIT, "run"], cwd=project.root, env=env, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux says that a terminal has closed
            while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 4096)):
                drawn += chunk
        process.kill()
    os.close(ours)
    assert b"1/1" in drawn
