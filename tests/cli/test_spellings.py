"""Each way to write a command line that the first release took, and the shell's completion."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from evalkit.cli.app import COMMANDS, parse
from evalkit.core.errors import Refused
from tests.support import needs

CASES = """
    - {id: a, input: hi, require_text: hi, tags: [x]}
    - {id: b, input: hi, require_text: hi, tags: [y]}
    - {id: -c, input: hi, require_text: hi}
    - {id: "-1", input: hi, require_text: hi}
"""
RUNS = {
    "-C sub --json run a": {"a": 1},
    "--json -Csub run a": {"a": 1},
    "run a -C=sub --split=all -k3 --json": {"a": 3},
    "run a -j 4 b -C sub --json -k=2": {"a": 2, "b": 2},
    "run -Csub --tag x --tag=y --seed -1 --json": {"a": 1, "b": 1},
    "run -Csub --json -- -c a": {"a": 1, "-c": 1},
    "run -1 -Csub --json": {"-1": 1},
}
REFUSALS = {
    "": "name a command",
    "--bogus": "--bogus",
    "run --tag": "--tag",
    "run --tag --cache": "--tag",
    "run --seed x": "whole number",
    "run --shard 3/2": "like 2/8",
    "run --cache=yes": "--cache",
    "run --regr": "--regr",
    "run --failed --regrade": "not allowed",
    "gate --only": "--only",
    "gate --only=leak tests": "tests",
    "gate --cache": "--cache",
    "probe --only all": "decoys",
    "compare latest": "AFTER",
    "audit": "FILE",
    "schema nothing": "cases",
    "init --target a:b --command c": "not allowed",
}


@pytest.mark.parametrize("line", RUNS)
def test_spellings_of_run(project, line):
    type(project)(project.root / "sub").setup(CASES)
    result = project.cli(*line.split())
    assert {case["id"]: len(case["trials"]) for case in result.json["cases"]} == RUNS[line]
    assert result.code == 0


@pytest.mark.parametrize("line", REFUSALS)
def test_bad_spellings_are_refused(project, monkeypatch, line):
    monkeypatch.chdir(project.setup(CASES).root)
    words = line.split()
    name = words.pop(0) if words and words[0] in COMMANDS else None
    with pytest.raises(Refused, match=REFUSALS[line]):
        parse(name, words).run()


@pytest.mark.parametrize("words", ["--only evidence cases", "--only=evidence --only cases"])
def test_only_takes_several_checks(project, words):
    result = project.setup(CASES).cli("gate", *words.split(), "--json")
    assert {check["name"] for check in result.json["checks"]} == {"cases", "evidence"}


@pytest.mark.parametrize(
    "words",
    [
        "--command node 'my agent.js' -C .",
        """--command 'node "my agent.js"'""",
        """--command=other --command='node "my agent.js"'""",
    ],
)
def test_a_command_is_words_or_one_line(project, monkeypatch, words):
    monkeypatch.chdir(project.root)
    parse("init", shlex.split(words)).run()
    [adapter] = tomllib.loads(Path("evalkit.toml").read_text())["adapters"].values()
    assert adapter["run"] == ["node", "my agent.js"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(capsys, name):
    assert parse(name, ["-h"]) is None
    out = capsys.readouterr().out
    assert f"evalkit {name}" in out and "--json" in out and "-C DIR" in out


@needs("bash")
@pytest.mark.slow
def test_installed_completion_completes_commands_flags_and_choices(project):
    script = """
        evalkit --install-completion >/dev/null && source ~/.bashrc
        ask() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _evalkit_completion evalkit; }
        ask evalkit -C . ra; echo "${COMPREPLY[@]}"
        ask evalkit run a --max; echo "${COMPREPLY[@]}"
        ask evalkit run --split h; echo "${COMPREPLY[@]}"
    """
    env = project.environment({"HOME": str(project.root)})
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["ratchet", "--max-calls --max-cost", "holdout"], done.stderr
