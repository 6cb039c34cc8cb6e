"""Times evalkit against its peers and against itself. Exits 1 on a missed target."""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from timing import (
    Command,
    byte_compile,
    describe_machine,
    meets,
    peak_megabytes,
    time_in_turn,
    time_once,
)
from workloads import (
    CONFIG,
    add_ignored_data,
    evalkit_run,
    install_peer,
    pydantic_evals_run,
    pytest_run,
    write_project,
)

REPO = Path(__file__).resolve().parent.parent
WAITING = "import time\n\n\ndef reply(text):\n    time.sleep(0.1)\n    return text\n"
WORDY = "def reply(text):\n    return text + ' lorem ipsum' * 8500\n"
READING = """from pathlib import Path


def reply(text):
    words = text.split()
    if len(words) > 20 or len(words) < 2:
        return "cancelled"
    return Path("data/0.txt").read_text() + " ".join(words[1:])
"""


@dataclass(frozen=True)
class Bench:
    folder: Path
    peers: Path
    rounds: int

    def medians(self, commands: Sequence[Command]) -> list[float]:
        timings = time_in_turn(commands, self.rounds)
        for command, timing in zip(commands, timings, strict=True):
            print(f"  {command.name:25} {timing}")
        return [timing.median for timing in timings]


def one_case(bench: Bench) -> list[bool]:
    folder, pytest = write_project(bench.folder, 1), install_peer(bench.peers, "pytest")
    ours, theirs = bench.medians([evalkit_run(folder, 1), pytest_run(pytest, folder, 1)])
    return [meets("share of pytest's time", ours / theirs, 1.0)]


def many_cases(bench: Bench) -> list[bool]:
    folder, peer = write_project(bench.folder, 10_000), install_peer(bench.peers, "pydantic-evals")
    commands = [
        evalkit_run(folder, 10_000),
        pytest_run(install_peer(bench.peers, "pytest"), folder, 10_000),
        *(pydantic_evals_run(peer, folder, 10_000, form) for form in ("usual", "quickest")),
    ]
    ours, pytest, usual, quickest = bench.medians(commands)
    return [
        meets("share of pytest's time", ours / pytest, 0.2),
        meets("share of pydantic-evals' usual time", ours / usual, 0.125),
        meets("share of pydantic-evals' quickest time", ours / quickest, 0.125),
        meets("peak MB", peak_megabytes(commands[0]), 200),
    ]


def waiting_agent(bench: Bench) -> list[bool]:
    folder = write_project(bench.folder, 1000, WAITING)
    [ours] = bench.medians([evalkit_run(folder, 1000, ["-j", "64"])])
    return [meets("share of the ideal time", ours / (math.ceil(1000 / 64) * 0.1), 1.35)]


def growth(bench: Bench) -> list[bool]:
    commands = [evalkit_run(write_project(bench.folder / str(n), n), n) for n in (10_000, 100_000)]
    small, large = bench.medians(commands)
    return [
        meets("100,000 cases over 10,000", large / small, 11),
        meets("peak MB", peak_megabytes(commands[1]), 600),
    ]


def long_replies(bench: Bench) -> list[bool]:
    command = evalkit_run(write_project(bench.folder, 10_000, WORDY), 10_000)
    return [meets("peak MB of the main process", peak_megabytes(command, alone=True), 250)]


def mutate_since(bench: Bench) -> list[bool]:
    """The example agent, with every line of one middling function touched."""
    folder = bench.folder
    shutil.copytree(REPO / "examples/service_desk", folder / "service_desk")
    shutil.copytree(REPO / "cases", folder / "cases", ignore=shutil.ignore_patterns("holdout"))
    adapter = '[adapters.local]\ntype = "python"\ntarget = "service_desk:ServiceDesk"\n'
    (folder / "evalkit.toml").write_text(f'sources = ["service_desk/*.py"]\n{adapter}')
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "before"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    gates = folder / "service_desk/gates.py"
    before, heading, rest = gates.read_text().partition("def _submission_gate(")
    body, gap, after = rest.partition("\n\n\n")
    gates.write_text(before + heading + body.replace("\n", " \n") + gap + after)
    mutate = [sys.executable, "-m", "evalkit", "mutate"]
    commands = [
        Command(name, [*mutate, *flags], folder, lambda output: "GREEN  score" in output)
        for name, flags in (("whole", []), ("--since", ["--since", "HEAD"]))
    ]
    whole, part = (time_once(command) for command in commands)
    print(f"  whole {whole:.1f} s, --since {part:.1f} s")
    return [meets("share of a whole run", part / whole, 0.2)]


def ignored_data(bench: Bench) -> list[bool]:
    """The agent reads one of the files, so they cannot simply be left out."""
    commands = []
    for name, files, size in (("bare", 1, 0), ("20,000 files", 20_000, 0), ("1 GB", 1, 2**30)):
        folder = write_project(bench.folder / name, 5, READING)
        (folder / "evalkit.toml").write_text(f'sources = ["agent.py"]\n{CONFIG}')
        add_ignored_data(folder, files, size)
        words = [sys.executable, "-m", "evalkit", "mutate"]
        commands.append(Command(name, words, folder, lambda output: "GREEN  score" in output))
    bare, crowded, large = bench.medians(commands)
    return [
        meets("20,000 ignored files over none", crowded / bare, 1.25),
        meets("an ignored gigabyte over none", large / bare, 1.25),
    ]


ROWS: dict[str, Callable[[Bench], list[bool]]] = {
    row.__name__: row
    for row in (
        one_case,
        many_cases,
        waiting_agent,
        growth,
        long_replies,
        mutate_since,
        ignored_data,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each (default: 3)")
    parser.add_argument("--peers", type=Path, help="a folder in which to keep their environments")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    byte_compile("evalkit")
    print(describe_machine())
    met = []
    with tempfile.TemporaryDirectory() as home:
        for name in args.only:
            print(f"\n{name}", flush=True)
            peers = (args.peers or Path(home, "peers")).resolve()
            met += ROWS[name](Bench(Path(home, name), peers, args.rounds))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
