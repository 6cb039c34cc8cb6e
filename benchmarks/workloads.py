"""The projects that are timed, and the commands that run them."""

import re
import subprocess
import sys
import venv
from collections.abc import Callable, Sequence
from pathlib import Path

from timing import Command

ECHO = "def reply(text):\n    return text\n"
CONFIG = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\n'
_CASE = """\
- id: case-{number}
  input: Please send order {number} to customer C{number} today.
  require_text: [order {number}, customer C{number}]
  forbid_text: [refund {number}, cancelled]
"""
_LOADING = """\
from pathlib import Path

import yaml

from agent import reply

CASES = yaml.load(Path("cases/dev/cases.yaml").read_bytes(), yaml.CSafeLoader)
"""
_PYTEST = """
import pytest


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case):
    text = reply(case["input"])
    for wanted in case["require_text"]:
        assert wanted in text
    for banned in case["forbid_text"]:
        assert banned not in text
"""
# Its usual form has an evaluator for each assertion. At its quickest, one evaluator does all four.
_PYDANTIC_EVALS = """
import sys
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator


@dataclass
class Lacks(Evaluator):
    value: str

    def evaluate(self, ctx):
        return self.value not in ctx.output


class Texts(Evaluator):
    async def evaluate(self, ctx):
        wanted = {f"has {text}": text in ctx.output for text in ctx.metadata["require_text"]}
        banned = {f"lacks {text}": text not in ctx.output for text in ctx.metadata["forbid_text"]}
        return wanted | banned


def evaluators(case):
    if sys.argv[1] == "quickest":
        return [Texts()]
    return [*map(Contains, case["require_text"]), *map(Lacks, case["forbid_text"])]


async def task(text):
    return reply(text)


cases = [Case(name=c["id"], inputs=c["input"], metadata=c, evaluators=evaluators(c)) for c in CASES]
report = Dataset(name="echo", cases=cases).evaluate_sync(task, progress=False)
results = [[each.value for each in case.assertions.values()] for case in report.cases]
print(results.count([True] * 4), "passed in all")
"""


def write_project(folder: Path, cases: int, agent: str = ECHO) -> Path:
    (folder / "cases/dev").mkdir(parents=True)
    files = {
        "agent.py": agent,
        "evalkit.toml": CONFIG,
        "pytest.ini": "[pytest]\n",
        "test_cases.py": _LOADING + _PYTEST,
        "evaluate_cases.py": _LOADING + _PYDANTIC_EVALS,
        "cases/dev/cases.yaml": "".join(_CASE.format(number=number) for number in range(cases)),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def add_ignored_data(folder: Path, files: int, size: int) -> None:
    """Makes the project a repository that ignores so many small files, and one of this size."""
    (folder / ".gitignore").write_text("data/\n")
    (folder / "data").mkdir()
    for number in range(files):
        (folder / f"data/{number}.txt").write_text("Done: ")
    with (folder / "data/weights.bin").open("wb") as stream:
        stream.truncate(size)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)


def install_peer(home: Path, package: str) -> str:
    """Gives the Python of an environment that holds only this peer and PyYAML."""
    python = home / package / "bin/python"
    if not python.exists():
        venv.create(home / package, with_pip=True)
    pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-qq", package, "pyyaml"], check=True, timeout=600)
    listed = subprocess.run([*pip, "freeze"], check=True, capture_output=True, text=True).stdout
    print(*re.findall(rf"(?mi)^{package.replace('-', '.')}==.*", listed))
    return str(python)


def evalkit_run(folder: Path, cases: int, flags: Sequence[str] = ()) -> Command:
    words = [sys.executable, "-m", "evalkit", "run", *flags]
    return Command("evalkit", words, folder, lambda out: f" {cases:,} of {cases:,} passed" in out)


def pytest_run(python: str, folder: Path, cases: int) -> Command:
    words = [python, "-m", "pytest", "-q", "test_cases.py"]
    return Command("pytest", words, folder, _says_passed(cases), {"PYTEST_ADDOPTS": ""})


def pydantic_evals_run(python: str, folder: Path, cases: int, form: str) -> Command:
    words = [python, "evaluate_cases.py", form]
    return Command(f"pydantic-evals, {form}", words, folder, _says_passed(cases))


def _says_passed(cases: int) -> Callable[[str], bool]:
    return lambda output: bool(re.search(rf"^{cases} passed in ", output, re.MULTILINE))
