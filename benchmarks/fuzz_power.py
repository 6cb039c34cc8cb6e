"""Counts the seeds on which `evalkit fuzz`, with its default budget, finds each planted fault.

Exits 1 unless each is found, and shrunk to its fewest turns, on at least 9 seeds of 10.
Faults in guards, for `fuzz --model`, need only be found, and the sound agent must have none.
Name faults as arguments to measure only those.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.proof.fuzz_faults import FAULTS
from tests.proof.guard_faults import GUARD_FAULTS, build, calls_in, focus
from tests.support import Project

SEEDS = range(11, 21)
LEAST = 9
SOUND = "sound guards"


def measure(name: str) -> bool:
    fault = FAULTS[name]
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        fault.build(project)
        fault.focus(project)
        reports = [project.cli("fuzz", "--json", "--seed", s, timeout=600).json for s in SEEDS]
    found = [
        (len(finding["case"]["turns"]), report["conversations"], report["shrinks"])
        for report in reports
        for finding in report["findings"]
        if finding["invariant"] == fault.invariant
    ]
    shortest = sum(turns == fault.fewest_turns for turns, _, _ in found)
    line = f"{name}: found on {len(found)} of {len(SEEDS)}, in the fewest turns on {shortest}"
    if found:
        _, searched, shrinks = zip(*found, strict=True)
        line += f"; conversations: median {statistics.median(searched):g}, most {max(searched)}"
        line += f"; to shrink: median {statistics.median(shrinks):g}"
    print(line, flush=True)
    return shortest >= LEAST


def measure_guard(name: str) -> bool:
    fault = GUARD_FAULTS.get(name)
    with tempfile.TemporaryDirectory() as folder:
        project = build(Project(folder), fault)
        if fault:
            focus(project, fault)
        words = ("fuzz", "--model", "--json", "--seed")
        reports = [project.cli(*words, seed, timeout=600).json for seed in SEEDS]
    if fault is None:
        green = sum(report["ok"] for report in reports)
        print(f"{name}: green on {green} of {len(SEEDS)}", flush=True)
        return green == len(SEEDS)
    findings = (finding for report in reports for finding in report["findings"])
    found = [calls_in(each["case"]) for each in findings if each["invariant"] == fault.invariant]
    line = f"{name}: found on {len(found)} of {len(SEEDS)}"
    print(f"{line}, in the fewest calls on {found.count(fault.fewest_calls)}", flush=True)
    return len(found) >= LEAST


if __name__ == "__main__":
    names = sys.argv[1:] or [*FAULTS, *GUARD_FAULTS, SOUND]
    missed = [name for name in names if not (measure if name in FAULTS else measure_guard)(name)]
    sys.exit(f"MISSED: {', '.join(missed)}" if missed else 0)
