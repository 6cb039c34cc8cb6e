"""A tiny project with a green gate, whose agent logs every call outside it."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import EVALKIT, LOGGING_ADAPTER, Project, Result, wait_until

# Each call is one byte in the log.
AGENT = """
    import os, time

    import rules

    def reply(text):
        with open(os.environ["CALLS"], "a") as stream:
            stream.write(".")
        time.sleep(float(os.environ.get("PAUSE", 0)))
        answer = f"Refunds take {rules.DAYS} days." if "refund" in text else f"Fee {rules.FEE}."
        return answer + " " * int(os.environ.get("PADDING", 0))
"""
FILES = {
    "evalkit.toml": f"""\
sources = ["rules.py"]
concurrency = 2
{LOGGING_ADAPTER}
[proof]
confirm = 1
[gate.skip]
baseline = "none is taken"
""",
    "agent.py": AGENT,
    "rules.py": "DAYS = 30\nFEE = 3\n",
    "cases/dev/cases.yaml": """
        - {id: refund, input: When will I see my refund, require_text: 30 days}
        - {id: fee, input: What does the postage cost, require_text: Fee}
    """,
    "cases/holdout/cases.yaml": "{id: hidden, input: A zebrawood refund, require_text: days}",
    "cases/invariants.yaml": "invariants: [{id: no-long-wait, forbid_text: 31 days}]",
    "NOTES.md": "Replies come from `agent.py · def reply`.\n",
}
TRIALS = 12
WORDS = {"run": ("run", "-k", str(TRIALS // 2)), "mutate": ("mutate",), "gate": ("gate",)}


class Kiosk(Project):
    def __init__(self, home):
        super().__init__(home / "project")
        self.home, self.reports, self.scratch = home, self.root / "reports", home / "tmp"
        self.scratch.mkdir()
        (home / "calls").touch()
        for name, content in FILES.items():
            self.write(name, content)

    def environment(self, extra=None):
        own = {"CALLS": str(self.home / "calls"), "TMPDIR": str(self.scratch)}
        return super().environment(own | (extra or {}))

    @property
    def calls(self):
        return (self.home / "calls").stat().st_size

    @contextmanager
    def running(self, *args, env=None, through=()):
        """In a process group of its own, as a shell would start it."""
        with subprocess.Popen(
            [*through, *EVALKIT, *args],
            cwd=self.root,
            env=self.environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def through(self, wrapper, *args, env=None):
        with self.running(*args, env=env, through=wrapper) as process:
            return ended(process)

    def await_calls(self, number, process):
        deadline = time.monotonic() + 60
        while self.calls < number and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.001)

    def records(self, pattern):
        """The whole lines of journals, less their headings."""
        files = self.reports.glob(pattern)
        return [json.loads(line) for f in files for line in f.read_bytes().split(b"\n")[1:-1]]

    def assert_nothing_is_left_or_torn(self):
        wait_until(lambda: not _processes_under(self.home))
        assert list(self.scratch.iterdir()) == []
        assert [p for p in self.root.rglob(".*") if p.name != ".gitignore"] == []
        for file in self.reports.rglob("*.json"):
            assert json.loads(file.read_bytes())["format"] == 1, file
        for file in self.reports.rglob("*.jsonl"):
            *lines, rest = file.read_bytes().split(b"\n")
            assert rest == b"" and all(map(json.loads, lines)), file
        for folder in self.reports.glob("runs/*"):
            files = set(os.listdir(folder)) - {"finished.json"}
            assert files == {"cases.jsonl", "run.json", "trials.jsonl"}
        assert (self.reports / ".gitignore").exists() or not any(self.reports.glob("*"))


def ended(process):
    out, err = process.communicate(timeout=120)
    result = Result(subprocess.CompletedProcess(process.args, process.returncode, out, err))
    assert "Traceback" not in result.text and "fault in evalkit" not in result.text, result
    return result


def press_ctrl_c(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)


def essence(result):
    """What must not depend on how the work was interrupted."""
    report = result.json
    checks = [(each["name"], each["verdict"], each["summary"]) for each in report.get("checks", ())]
    kept = ("ok", "splits", "cases", "invariants", "score", "mutants")
    return result.code, checks, {key: report[key] for key in kept if key in report}


def _processes_under(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(link.parent.name)
    return found
