"""A test harness for LLM agents that also proves its tests can fail."""

from importlib import import_module

TYPE_CHECKING = False  # every command and worker imports this file, and `typing` is slow
__all__ = ["Refused", "Result", "load", "run"]

if TYPE_CHECKING:
    from evalkit.api.result import Result
    from evalkit.api.runs import load, run
    from evalkit.model.errors import Refused
else:
    _HOMES = {
        "Refused": "model.errors",
        "Result": "api.result",
        "load": "api.runs",
        "run": "api.runs",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
        return getattr(import_module(f"evalkit.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
