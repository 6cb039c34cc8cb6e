"""Python runs this as it starts, wherever an agent's program leads to one (environment.py).

It brings in the guards of a worker, and then hands over to the environment's own sitecustomize.
"""

import os
import sys


def _guard(home: str, root: str) -> None:
    sys.path.insert(0, home)
    try:
        from evalkit.adapters.python import refusals
        from evalkit.adapters.python.imports import CheckoutFinder, check_by_content
    finally:
        del sys.path[0]
        for name in [name for name in sys.modules if name.partition(".")[0] == "evalkit"]:
            del sys.modules[name]  # the program may have an evalkit of its own
    if root:
        check_by_content()
        CheckoutFinder(root).enter()
    refusals.watch()


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    root = os.environ.get("EVALKIT_PROJECT_ROOT", "")
    is_wanted = root or "EVALKIT_WRITABLE" in os.environ
    if is_wanted and sys.hexversion >= 0x03080000 and "evalkit" not in sys.modules:
        _guard(os.path.normpath(os.path.join(here, *[os.pardir] * 4)), root)
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _start()
