"""Runs stock mutmut on a part of evalkit, in a copy. Exits 1 if under 90% of the mutants die."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from mutmut.stats import status_by_exit_code

REPO = Path(__file__).resolve().parent.parent
LEAST_SHARE = 0.9
MOST_SECONDS = 4 * 3600
PARTS = {
    "assertions": ("evalkit/assertions/*", "tests/assertions"),
    "stats": ("evalkit/core/stats.py", "tests/core"),
    "evidence": ("evalkit/evidence/*", "tests/evidence"),
}
CONFIGURATION = """
[tool.mutmut]
source_paths = ["evalkit"]
only_mutate = ["{sources}"]
pytest_add_cli_args_test_selection = ["{tests}"]
pytest_add_cli_args = ["--tb=no", "-m", "", "--assert=plain", "--disable-plugin-autoload"]
use_git_change_detection = false
timeout_multiplier = 5.0
"""
# Added to the copy's tests/conftest.py.
IN_PROCESS_ONLY = '''

import sys

from hypothesis import Phase

settings.register_profile("few", settings.default, max_examples=15, phases=list(Phase)[:3])
settings.load_profile("few")
Project.cli = Project.start = lambda *_, **__: pytest.skip("mutmut cannot see other processes")


@pytest.fixture(autouse=True)
def empty_caches():
    """A result cached before the mutant was switched on would hide it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("evalkit."):
            for value in vars(module).values():
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()
'''


def copy_repository(folder: Path, part: str) -> None:
    for name in ("evalkit", "tests", "mutants/tests"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in ("evalkit", "tests"):
        shutil.copytree(REPO / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    sources, tests = PARTS[part]
    for name, added in (
        ("pyproject.toml", CONFIGURATION.format(sources=sources, tests=tests)),
        ("tests/conftest.py", IN_PROCESS_ONLY),
    ):
        (folder / name).write_text((REPO / name).read_text("utf-8") + added, "utf-8")


def result_files(folder: Path) -> list[Path]:
    return sorted((folder / "mutants").rglob("*.py.meta"))


def forget_the_living(folder: Path) -> None:
    """mutmut then tries them again, and finds out afresh which tests reach which function."""
    (folder / "mutants/mutmut-stats.json").unlink(missing_ok=True)
    for path in result_files(folder):
        stored = json.loads(path.read_bytes())
        codes = stored["exit_code_by_key"]
        codes |= {key: None for key, code in codes.items() if status_by_exit_code[code] != "killed"}
        path.write_text(json.dumps(stored), "utf-8")


def run_mutmut(folder: Path, children: int) -> None:
    log = folder / "mutmut.log"
    with log.open("wb") as output:
        done = subprocess.run(
            [sys.executable, "-m", "mutmut", "run", "--max-children", str(children)],
            cwd=folder,
            env={key: value for key, value in os.environ.items() if not key.startswith("EVALKIT_")},
            stdout=output,
            stderr=subprocess.STDOUT,
            timeout=MOST_SECONDS,
        )
    if done.returncode:
        sys.exit(f"mutmut failed:\n{log.read_text('utf-8')[-3000:]}")


def report(folder: Path, part: str) -> bool:
    counts = Counter(
        status_by_exit_code[code]
        for path in result_files(folder)
        for code in json.loads(path.read_bytes())["exit_code_by_key"].values()
    )
    for status in dict.fromkeys(("killed", "survived", "no tests", "timeout", *counts)):
        print(f"{counts[status]:6} {status}")
    # Only a failed test counts as a kill: on a busy machine a time-out proves nothing.
    share = counts["killed"] / max(counts.total(), 1)
    print(f"{part}: {share:.1%} of {counts.total()} mutants killed, target {LEAST_SHARE:.0%}")
    return share >= LEAST_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="work in FOLDER/mutmut-PART and keep it, for `mutmut results` and `mutmut show`; "
        "a later run there tries only the mutants that lived and the functions that changed",
    )
    parser.add_argument("--children", type=int, default=1, help="mutants tried at once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve() / f"mutmut-{options.part}"
        if result_files(folder):
            print("Kills from the earlier run in this folder are kept.")
        copy_repository(folder, options.part)
        forget_the_living(folder)
        run_mutmut(folder, options.children)
        return 0 if report(folder, options.part) else 1


if __name__ == "__main__":
    sys.exit(main())
