"""Measures whole processes, and holds the figures against targets."""

import compileall
import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from threading import Timer

_LIMIT_SECONDS = 1800
_SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Command:
    """`did_its_work` reads the output: a process that skipped its work would look fast."""

    name: str
    words: Sequence[str]
    folder: Path
    did_its_work: Callable[[str], bool]
    env: dict[str, str] = field(default_factory=dict)
    exit_code: int = 0


@dataclass(frozen=True)
class Timing:
    rounds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __str__(self) -> str:
        return f"{self.median:.2f} s ({min(self.rounds):.2f} to {max(self.rounds):.2f})"


def describe_machine() -> str:
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{system}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"


def byte_compile(*packages: str) -> None:
    """pip compiles what it installs, but an editable checkout may have no byte code."""
    for package in packages:
        spec = find_spec(package)
        if spec is None:
            raise SystemExit(f'{package} is not installed; run pip install -e ".[dev]"')
        for folder in spec.submodule_search_locations or ():
            compileall.compile_dir(folder, quiet=1)


def time_in_turn(commands: Sequence[Command], rounds: int) -> list[Timing]:
    """The commands alternate, so that a change in load falls on all. Round 0 warms caches."""
    table = [[time_once(command) for command in commands] for _ in range(rounds + 1)]
    return [Timing(column) for column in zip(*table[1:], strict=True)]


def peak_megabytes(command: Command, *, alone: bool = False) -> float:
    """The peak for a process, with its descendants unless `alone`, in a run that is not timed."""
    if not Path("/proc/self/smaps_rollup").exists():
        raise SystemExit("measuring memory needs Linux's /proc")
    peak = 0
    with _running(command) as process:
        while process.poll() is None:
            members = [process.pid] if alone else _family(process.pid)
            peak = max(peak, sum(map(_proportional_bytes, members)))
            time.sleep(_SAMPLE_SECONDS)
    if not peak:
        raise SystemExit(f"{command.name} ended before its memory could be read")
    return peak / 1e6


def meets(name: str, value: float, most: float) -> bool:
    is_met = value <= most
    print(f"  {name}: {value:.3f}, target at most {most:g}: {'met' if is_met else 'MISSED'}")
    return is_met


def time_once(command: Command) -> float:
    with _running(command) as process:
        started = time.perf_counter()
        process.wait()
        return time.perf_counter() - started


@contextmanager
def _running(command: Command) -> Iterator[subprocess.Popen[bytes]]:
    env = {**os.environ, "NO_COLOR": "1", **command.env}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        process = subprocess.Popen(
            command.words, cwd=command.folder, env=env, stdout=log, stderr=log
        )
        # Waiting with a time-out polls, which would round every time up.
        limit = Timer(_LIMIT_SECONDS, process.kill)
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            process.kill()
            process.wait()
        log.seek(0)
        output = log.read()
    if process.returncode != command.exit_code or not command.did_its_work(output):
        ending = f"exit {process.returncode}:\n{output[-2000:]}"
        raise SystemExit(f"{command.name} did not do its work; {ending}")


def _family(root: int) -> list[int]:
    children = defaultdict(list)
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has ended meanwhile
            parent = int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children[parent].append(int(entry.name))
    family = [root]
    for pid in family:
        family.extend(children[pid])
    return family


def _proportional_bytes(pid: int) -> int:
    """Forked workers share most of their pages, and PSS counts each page once."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024
    return 0
