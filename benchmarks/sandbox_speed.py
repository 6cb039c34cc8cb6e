"""Times `mutate` and a replay with the sandbox and without it. Exits 1 on a missed target."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tape_speed import AGENT
from timing import Command, byte_compile, describe_machine, meets, time_in_turn, time_once

from tests.model_servers import ModelServer
from tests.support import EVALKIT, PYTHON_ADAPTER, REPO, Project

MOST = 1.05
KEY = {"OPENAI_API_KEY": "none"}
DESK = """\
sources = ["service_desk/*.py"]
[adapters.local]
type = "python"
target = "service_desk:ServiceDesk"
"""


def mutation(folder: Path, setting: str, size: int) -> Command:
    ignored = shutil.ignore_patterns("__pycache__", "holdout")
    shutil.copytree(REPO / "examples/service_desk", folder / "service_desk", ignore=ignored)
    shutil.copytree(REPO / "cases", folder / "cases", ignore=ignored)
    (folder / "evalkit.toml").write_text(DESK + setting)
    words = [*EVALKIT, "mutate", "--sample", str(size)]
    return Command("mutate", words, folder, lambda out: "score" in out)


def replay(folder: Path, setting: str, size: int) -> Command:
    def run(*words: str) -> Command:
        passed = f"{size:,} cases passed"
        return Command("replay", [*EVALKIT, "run", *words], folder, lambda out: passed in out, KEY)

    cases = "".join(f"- {{id: c{n}, input: order {n}, require_text: order}}\n" for n in range(size))
    with ModelServer(["order"]) as model:
        adapter = f'{PYTHON_ADAPTER}tap = {{openai = "{model.url()}"}}\n{setting}'
        Project(folder).setup(cases, AGENT, adapter=adapter)
        time_once(run("--tape", "record"))
    return run("--tape", "replay")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400, help="mutants, and cases to replay")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(describe_machine())
    byte_compile("evalkit")
    met = []
    for prepare in (mutation, replay):
        with tempfile.TemporaryDirectory() as folder:
            on = prepare(Path(folder, "on"), "", given.size)
            off = prepare(Path(folder, "off"), "sandbox = false\n", given.size)
            inside, outside = time_in_turn([on, off], given.rounds)
        print(f"  {on.name}: {inside} with the sandbox, {outside} without")
        met.append(meets(f"{on.name}, with / without", inside.median / outside.median, MOST))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
