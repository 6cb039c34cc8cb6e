"""Times `evalkit run` against parametrised pytest on the same cases. Exits 1 on a missed target."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from timing import Command, byte_compile, describe_machine, meets, peak_megabytes, time_in_turn

MOST_OF_PYTESTS_TIME = {1: 1.25, 10_000: 0.25}
MOST_MEGABYTES = 200

AGENT = "def reply(text):\n    return text\n"
CONFIG = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\n'
CASE = """\
- id: case-{number}
  input: Please send order {number} to customer C{number} today.
  require_text: [order {number}, customer C{number}]
  forbid_text: [refund {number}, cancelled]
"""
PYTEST_MODULE = """\
from pathlib import Path

import pytest
import yaml

from agent import reply

CASES = yaml.load(Path("cases/dev/cases.yaml").read_bytes(), yaml.CSafeLoader)


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case):
    text = reply(case["input"])
    for wanted in case["require_text"]:
        assert wanted in text
    for banned in case["forbid_text"]:
        assert banned not in text
"""


def write_project(folder: Path, cases: int) -> None:
    (folder / "cases/dev").mkdir(parents=True)
    files = {
        "agent.py": AGENT,
        "evalkit.toml": CONFIG,
        "pytest.ini": "[pytest]\n",
        "test_cases.py": PYTEST_MODULE,
        "cases/dev/cases.yaml": "".join(CASE.format(number=number) for number in range(cases)),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def compare(folder: Path, cases: int, rounds: int) -> bool:
    write_project(folder, cases)
    evalkit = Command(
        "evalkit",
        [sys.executable, "-m", "evalkit", "run"],
        folder,
        lambda output: f" {cases:,} of {cases:,} passed" in output,
    )
    pytest = Command(
        "pytest",
        [sys.executable, "-m", "pytest", "-q", "test_cases.py"],
        folder,
        lambda output: bool(re.search(rf"^{cases} passed in ", output, re.MULTILINE)),
        {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
    )
    ours, theirs = time_in_turn([evalkit, pytest], rounds)
    our_peak, their_peak = peak_megabytes(evalkit), peak_megabytes(pytest)
    print(f"\nCases: {cases:,}")
    print(f"  evalkit  {ours}  {our_peak:.0f} MB")
    print(f"  pytest   {theirs}  {their_peak:.0f} MB")
    is_fast = meets("time ratio", ours.median / theirs.median, MOST_OF_PYTESTS_TIME[cases])
    is_small = meets("peak MB", our_peak, MOST_MEGABYTES)
    return is_fast and is_small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each (default: 5)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    byte_compile("evalkit", "pytest", "_pytest")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        met = [compare(Path(folder, str(cases)), cases, rounds) for cases in MOST_OF_PYTESTS_TIME]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
