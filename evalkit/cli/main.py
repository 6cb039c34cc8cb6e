"""The entry point. It takes over Ctrl-C before the slow imports begin."""

import gc
import sys

from evalkit.cli.interrupts import Interrupts

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    interrupts = Interrupts()
    # A suite is many small objects with no cycles, so frequent collections only cost time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from evalkit.cli.dispatch import dispatch

    code = dispatch(sys.argv[1:], interrupts)
    gc.freeze()
    sys.exit(code)
