"""Times `evalkit mutate --quick` against the whole matrix and stock `mutmut run`, on the example
agent and its dev cases; and `evalkit mutate` on an agent with a slow import.

Exits 1 on a missed target, or if any two disagree on a mutant for no known reason.
"""

import ast
import json
import pickle
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import Command, byte_compile, describe_machine, time_once

from evalkit.adapters.registry import choose_adapter
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite

REPO = Path(__file__).resolve().parent.parent
WORKERS = 2
LEAST_SPEED_UP = 4
MOST_OF_THE_WHOLE = 0.5
MOST_IMPORTS = 8
IMPORT_SECONDS = 2
SLOW_MUTANTS = 46

EVALKIT_CONFIG = """\
sources = ["service_desk/*.py"]
[adapters.local]
type = "python"
target = "service_desk:ServiceDesk"
"""
MUTMUT_CONFIG = """\
[tool.mutmut]
source_paths = ["service_desk"]
pytest_add_cli_args_test_selection = ["test_cases.py"]
also_copy = ["test_cases.py"]
[tool.pytest.ini_options]
"""
# One test for each case, in mutmut's own process. It grades with evalkit's checks, on a suite
# that is already loaded, so both sides hold the agent to exactly the same assertions.
PYTEST_MODULE = """\
import os
import pickle

import pytest

from evalkit.adapters.base import Budget, Context, Variant
from evalkit.adapters.registry import start_adapter
from evalkit.runner.conversation import converse
from evalkit.runner.grading import Grader
from evalkit.runner.deciding import Decider

with open(os.environ["LOADED_SUITE"], "rb") as stream:
    SUITE, SPEC = pickle.load(stream)
CONTEXT = Context(Variant(os.getcwd()), 60, in_process=True)
ADAPTER = start_adapter(SPEC, CONTEXT)
GRADER = Grader(SUITE.invariants, Decider(CONTEXT, []))


@pytest.mark.parametrize("case", SUITE.cases, ids=[case.id for case in SUITE.cases])
def test_case(case):
    assert GRADER.grade(case, 0, converse(ADAPTER, case, 0, Budget())).verdict == "pass"
"""
MUTMUT_OUTCOMES = {0: "survived", 1: "killed", 3: "killed", 33: "no tests", -24: "timeout"}
EXPLANATIONS = {
    ("killed", "caught"): "agree",
    ("survived", "survived"): "agree",
    ("timeout", "timeout"): "agree",
    ("killed", "crashed"): "mutmut counts a crash as a kill; no assertion failed",
    ("survived", "inert"): "mutmut cannot tell that nothing observable changed",
    ("no tests", "caught"): "the function runs only on import, which mutmut credits to no test",
    ("no tests", "crashed"): "the function runs only on import, which mutmut credits to no test",
    ("no tests", "inert"): "no case reaches the function; evalkit runs it and sees no change",
}


def write_projects(ours: Path, theirs: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__", "holdout")
    for folder in (ours, theirs):
        shutil.copytree(REPO / "examples/service_desk", folder / "service_desk", ignore=ignored)
    shutil.copytree(REPO / "cases", ours / "cases", ignore=ignored)
    (ours / "evalkit.toml").write_text(EVALKIT_CONFIG)
    (theirs / "pyproject.toml").write_text(MUTMUT_CONFIG)
    (theirs / "test_cases.py").write_text(PYTEST_MODULE)
    project = load_project(ours)
    loaded = (load_suite(project), choose_adapter(project))
    (theirs / "suite.pickle").write_bytes(pickle.dumps(loaded))


def functions(source: str) -> Iterator[tuple[str, str]]:
    """Each function and method, with what a mutant can change of it."""
    for node in ast.parse(source).body:
        for member in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(member, ast.FunctionDef):
                yield member.name, "".join(map(ast.dump, [member.args, *member.body]))


def mutmut_outcomes(folder: Path) -> list[tuple[tuple[str, str], str]]:
    outcomes = []
    for meta in sorted((folder / "mutants").rglob("*.py.meta")):
        file = meta.with_suffix("")
        shapes = dict(functions(file.read_text()))
        for name, code in json.loads(meta.read_text())["exit_code_by_key"].items():
            key = (file.relative_to(folder / "mutants").as_posix(), shapes[name.rpartition(".")[2]])
            outcomes.append((key, MUTMUT_OUTCOMES.get(code, f"exit {code}")))
    return outcomes


def evalkit_outcomes(folder: Path, rows: list[Any]) -> dict[tuple[str, str], tuple[str, str]]:
    outcomes = {}
    for row in rows:
        mutant = row["mutant"]
        text, start = (folder / mutant["file"]).read_text(), mutant["start"]
        mutated = text[:start] + mutant["replacement"] + text[start + len(mutant["original"]) :]
        try:
            changed = set(functions(mutated)) - set(functions(text))
        except SyntaxError:
            continue
        for _, shape in changed:
            outcomes[mutant["file"], shape] = (row["result"]["outcome"], mutant["id"])
    return outcomes


def verdict(name: str, figure: float, target: str, is_met: bool) -> bool:
    print(f"  {name}: {figure:.2f}, target {target}: {'met' if is_met else 'MISSED'}")
    return is_met


def mutate(folder: Path, *flags: str, **env: str) -> tuple[float, list[Any]]:
    words = [sys.executable, "-m", "evalkit", "mutate", "-j", str(WORKERS), *flags]
    seconds = time_once(Command("evalkit", words, folder, lambda output: "score" in output, env))
    return seconds, json.loads((folder / "reports/mutation.json").read_text())["rows"]


def quick_agrees(whole: list[Any], quick: list[Any]) -> bool:
    """It may only have stopped at a crash or a time-out before a later case's catch."""
    pairs = Counter(
        (full["result"]["outcome"], short["result"]["outcome"])
        for full, short in zip(whole, quick, strict=True)
    )
    allowed = {(a, b) for a in ("caught", "crashed", "timeout") for b in ("crashed", "timeout")}
    print("\nEvery mutant (the whole matrix's outcome, then that of --quick):")
    wrong = [pair for pair in pairs if pair[0] != pair[1] and pair not in allowed]
    for pair, number in pairs.most_common():
        print(f"  {number:5} {pair[0]}, {pair[1]}{': WRONG' if pair in wrong else ''}")
    return not wrong


def slow_import(folder: Path) -> bool:
    """The file that imports the framework is not among the sources."""
    limits = list(range(SLOW_MUTANTS - 1))
    files = {
        "site-packages/framework.py": f"import time\ntime.sleep({IMPORT_SECONDS})\n",
        "project/agent.py": "import framework, rules\nreply = lambda text: str(rules.LIMITS)\n",
        "project/rules.py": f"LIMITS = {limits}\n",
        "project/cases/dev/a.json": json.dumps({"input": "hi", "require_text": str(limits)}),
        "project/evalkit.toml": 'sources = ["rules.py"]\n[adapters.local]\n'
        'type = "python"\ntarget = "agent:reply"\n',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    seconds, rows = mutate(folder / "project", PYTHONPATH=str(folder / "site-packages"))
    caught = sum(row["result"]["outcome"] == "caught" for row in rows)
    print(f"\nWith an import of {IMPORT_SECONDS} s, {caught} mutants caught in {seconds:.1f} s")
    imports = seconds / IMPORT_SECONDS
    is_met = imports <= MOST_IMPORTS and caught == SLOW_MUTANTS
    return verdict("in imports", imports, f"at most {MOST_IMPORTS}", is_met)


def compare(ours: Path, theirs: Path) -> bool:
    write_projects(ours, theirs)
    mutmut = [str(Path(sys.executable).with_name("mutmut")), "run", f"--max-children={WORKERS}"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "LOADED_SUITE": str(theirs / "suite.pickle")}
    their_time = time_once(Command("mutmut", mutmut, theirs, lambda out: "/second" in out, env))
    whole_time, rows = mutate(ours)
    our_time, quick = mutate(ours, "--quick")

    stock = mutmut_outcomes(theirs)
    for name, mutants, seconds in (
        ("whole", rows, whole_time),
        ("--quick", quick, our_time),
        ("mutmut", stock, their_time),
    ):
        rate = len(mutants) / seconds
        print(f"  {name:8} {len(mutants):,} mutants in {seconds:.1f} s: {rate:.1f} a second")
    speed_up = (len(rows) / our_time) / (len(stock) / their_time)
    share = our_time / whole_time
    met = [
        verdict(
            "of mutmut's pace", speed_up, f"at least {LEAST_SPEED_UP}", speed_up >= LEAST_SPEED_UP
        ),
        verdict(
            "of the whole's time", share, f"at most {MOST_OF_THE_WHOLE}", share <= MOST_OF_THE_WHOLE
        ),
        quick_agrees(rows, quick),
    ]

    own = evalkit_outcomes(ours, rows)
    shared = [(outcome, *own[key]) for key, outcome in stock if key in own]
    print(f"\nBoth made {len(shared):,} of the mutants (mutmut's outcome, then evalkit's):")
    for pair, number in Counter(entry[:2] for entry in shared).most_common():
        print(f"  {number:5} {pair[0]}, {pair[1]}: {EXPLANATIONS.get(pair, 'UNEXPLAINED')}")
    unexplained = [entry[2] for entry in shared if entry[:2] not in EXPLANATIONS]
    if unexplained:
        print(f"  unexplained: {', '.join(unexplained)}")
    return all(met) and bool(shared) and not unexplained


def main() -> int:
    byte_compile("evalkit", "mutmut", "_pytest")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        is_paced = compare(Path(folder, "evalkit"), Path(folder, "mutmut"))
        return 0 if slow_import(Path(folder, "slow")) and is_paced else 1


if __name__ == "__main__":
    sys.exit(main())
