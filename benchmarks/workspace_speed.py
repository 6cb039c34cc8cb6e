"""Times what a fixture of 5,000 files costs each trial. It fails at a second or more."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from evalkit.scratch.workspace import Fixture

FILES, TRIALS = 5000, 3


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        source, home, copy = (Path(temporary, name) for name in ("source", "home", "copy"))
        for number in range(FILES):
            path = source / f"package{number % 100}" / f"module{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"value = {number}\n" * 100)
        started = time.perf_counter()
        fixture = Fixture(source, home)
        ready = time.perf_counter()
        for _ in range(TRIALS):
            fixture.copy_to(copy)
            (copy / "package0/module0.py").write_text("value = None\n")
            assert "+value = None" in fixture.diff(fixture.changes_in(copy))
            shutil.rmtree(copy)
        each = (time.perf_counter() - ready) / TRIALS
    print(f"{FILES:,} files: {ready - started:.2f} s once, and {each:.2f} s for each trial")
    return int(each >= 1)


if __name__ == "__main__":
    sys.exit(main())
