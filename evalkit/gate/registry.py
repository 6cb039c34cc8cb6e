"""The one list of the gate's checks: the built-in ones, and then the project's own."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from evalkit.suite.config import Project

if TYPE_CHECKING:
    from evalkit.checks.base import Check

# In the order in which they run. `gate --verify` needs the names alone, so none is imported here.
BUILT_IN = {
    "cases": "Cases",
    "holdout": "Holdout",
    "baseline": "HoldsBaseline",
    "leak": "Leak",
    "probes": "Probes",
    "mutation": "Mutation",
    "proof": "InvariantProofs",
    "evidence": "Evidence",
}


def check_names(project: Project) -> list[str]:
    return [*BUILT_IN, *(str(check.get("name")) for check in project.config.gate.check)]


def built_in_checks() -> "dict[str, Check[Any]]":
    return {name: resolve_name(f"evalkit.gate.checks:{at}")() for name, at in BUILT_IN.items()}
