"""A test harness for LLM agents that also proves its tests can fail."""

from importlib import import_module

TYPE_CHECKING = False  # every command and worker imports this file, and `typing` is slow
__all__ = ["Refused", "Result", "load", "run"]

if TYPE_CHECKING:
    from evalkit.api import Result, load, run
    from evalkit.core.errors import Refused
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
        return getattr(
            import_module("evalkit.core.errors" if name == "Refused" else "evalkit.api"), name
        )

    def __dir__():
        return __all__
