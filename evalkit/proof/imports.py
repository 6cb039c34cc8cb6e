"""Makes Python import the scratch copy, even if the project is installed or on PYTHONPATH."""

import ast
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path


def python_environment(
    origin: Path, copy: Path, files: Iterable[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """`files` are those that may be edited. PYTHONPATH comes before any installed package."""
    listed = [entry for entry in inherited.get("PYTHONPATH", "").split(os.pathsep) if entry]
    moved = [_moved(entry, origin, copy) for entry in listed]
    tops = [_import_root(copy, copy / name) for name in files if name.endswith(".py")]
    guessed = [str(top) for top in (*tops, copy / "src", copy) if tops and _shadows_nothing(top)]
    return {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([*moved, *guessed])),
        # Otherwise the order of a set would look like a change in behaviour.
        "PYTHONHASHSEED": inherited.get("PYTHONHASHSEED") or "0",
        # Bytecode stays in the copy, where it is discarded with its source.
        "PYTHONPYCACHEPREFIX": "",
        "PYTHONDONTWRITEBYTECODE": "",
    }


def outside_imports(sources: Iterable[Path], project_files: Iterable[Path]) -> tuple[str, ...]:
    """The modules that the sources import at their top, and that the project does not hold."""
    own = {
        part for file in project_files if file.suffix == ".py" for part in (*file.parts, file.stem)
    }
    names: set[str] = set()
    for source in sources:
        for node in ast.parse(source.read_bytes()).body if source.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return tuple(sorted(name for name in names if name.partition(".")[0] not in own))


def _moved(entry: str, origin: Path, copy: Path) -> str:
    real = Path(os.path.realpath(origin / entry))
    return str(copy / real.relative_to(origin) if real.is_relative_to(origin) else real)


def _import_root(copy: Path, file: Path) -> Path:
    folder = file.parent
    while folder != copy and (folder / "__init__.py").exists():
        folder = folder.parent
    return folder


def _shadows_nothing(folder: Path) -> bool:
    return folder.is_dir() and not any(
        entry.stem in sys.stdlib_module_names
        and (entry.suffix == ".py" or (entry / "__init__.py").exists())
        for entry in folder.iterdir()
    )
