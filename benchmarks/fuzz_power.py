"""Counts the seeds on which `evalkit fuzz`, with its default budget, finds each planted fault.

Exits 1 unless each is found, and shrunk to its fewest turns, on at least 9 seeds of 10.
Name faults as arguments to measure only those.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.proof.fuzz_faults import FAULTS
from tests.support import Project

SEEDS = range(11, 21)
LEAST = 9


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


if __name__ == "__main__":
    missed = [name for name in sys.argv[1:] or FAULTS if not measure(name)]
    sys.exit(f"MISSED: {', '.join(missed)}" if missed else 0)
