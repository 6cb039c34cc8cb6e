"""Builds small projects on disk and drives the real command line on them."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parent.parent
EVALKIT = [sys.executable, "-m", "evalkit"]
ECHO = "def reply(text):\n    return text\n"
PYTHON_ADAPTER = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\n'
# For an agent or a check that keeps a log beside the project, where the test can read it.
WRITES_BESIDE = 'sandbox = {paths = [".."]}\n'
LOGGING_ADAPTER = PYTHON_ADAPTER + WRITES_BESIDE
# For an agent that must be noisy. The file that $DRAWS names counts draws across processes.
SEEDED_DRAW = """\
import os, random
def draw():
    with open(os.environ["DRAWS"], "ab", buffering=0) as draws:
        draws.write(b".")
        return random.Random(f"{os.environ.get('SEED')}:{draws.tell()}").random()
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def alive(pid):
    """A zombie has ended; only its parent has yet to notice."""
    require("ps")
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Result:
    def __init__(self, process):
        self.code, self.out, self.err = process.returncode, process.stdout, process.stderr
        self.text = self.out + self.err

    def __repr__(self):
        return f"exit {self.code}\n{self.text}"

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        return {case["id"]: case["verdict"] for case in self.json["cases"]}

    @property
    def messages(self):
        """Every problem of a refusal, or every failure of a run."""
        found = self.json.get("problems") or [
            failure for case in self.json["cases"] for failure in case["failures"]
        ]
        return "\n".join(item["message"] for item in found)


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def setup(self, cases, agent=ECHO, config="", adapter=PYTHON_ADAPTER):
        self.write("evalkit.toml", textwrap.dedent(config) + "\n" + textwrap.dedent(adapter))
        self.write("agent.py", agent)
        self.write("cases/dev/cases.yaml", cases)
        return self

    def environment(self, extra=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GITHUB_")}
        return {**inherited, "NO_COLOR": "1", "COLUMNS": "120", **(extra or {})}

    def cli(self, *args, env=None, cwd=None, timeout=120):
        process = subprocess.run(
            [*EVALKIT, *map(str, args)],
            cwd=cwd or self.root,
            env=self.environment(env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        result = Result(process)
        assert "Traceback (most recent call last)" not in result.err, result
        return result

    def run(self, *args, **options):
        return self.cli("run", "--json", *args, **options)

    def start(self, *args, env=None):
        """Start a command that the test will interrupt or kill."""
        return subprocess.Popen(
            [*EVALKIT, *map(str, args)],
            cwd=self.root,
            env=self.environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def git(self, *args):
        require("git")
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *args]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "snapshot")
        return self.git("rev-parse", "HEAD")
