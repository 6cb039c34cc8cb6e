"""Times `evalkit evidence` on citations of real source. Exits 1 on a missed target."""

import argparse
import ast
import random
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from itertools import cycle, islice
from pathlib import Path

from timing import Command, byte_compile, describe_machine, meets, peak_megabytes, time_in_turn

FILES = 500
CITATIONS = 10_000
PER_DOCUMENT = 100
MOST_SECONDS = 10
MOST_MEGABYTES = 300
MOST_GROWTH = 10
DOCUMENTS = 1_000
IN_DOCUMENTS = 5_000
COMMITS = 200
MOST_SECONDS_WITH_HISTORY = 60
LEFT_OUT = {"site-packages", "test", "tests", "idle_test"}
EVIDENCE = [sys.executable, "-m", "evalkit", "evidence"]

Sources = dict[str, tuple[str, list[str]]]


def citations_of(name: str, text: str) -> list[str]:
    """Every form that can verify: definitions, lines, links, symbols and `Class.method`."""
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    found = []
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and len(node.name) > 3:
            found.append(f"`{name} · def {node.name} @ {node.lineno}`")
            found.append(f"[{name} · def {node.name}](../{name}#L{node.lineno})")
        elif isinstance(node, ast.ClassDef):
            for method in (each for each in node.body if isinstance(each, ast.FunctionDef)):
                found.append(f"`{name} · {node.name}.{method.name}`")
                found.append(f"`{name}::{node.name}::{method.name}`")
    random.Random(name).shuffle(found)
    return found


def real_sources() -> Sources:
    library = Path(sysconfig.get_path("stdlib"))
    sources = {}
    for file in sorted(library.rglob("*.py")):
        if LEFT_OUT.isdisjoint(file.relative_to(library).parts):
            name = f"src/{file.relative_to(library).as_posix()}"
            text = file.read_text(encoding="utf-8")
            if citations := citations_of(name, text):
                sources[name] = text, citations
        if len(sources) == FILES:
            return sources
    raise SystemExit(f"{library} has only {len(sources)} files to cite, and {FILES} are needed")


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def documents_of(sources: Sources, size: int, per_document: int) -> dict[str, str]:
    each = size // len(sources)
    lines = [f"- See {c}.\n" for _, found in sources.values() for c in islice(cycle(found), each)]
    random.Random(0).shuffle(lines)
    starts = range(0, size, per_document)
    return {f"docs/{at}.md": "".join(lines[at : at + per_document]) for at in starts}


def command_for(folder: Path, sources: Sources, size: int, per_document: int) -> Command:
    write(folder, {name: text for name, (text, _) in sources.items()})
    write(folder, documents_of(sources, size, per_document))
    name = f"{size:,} citations in {size // per_document:,} documents"
    return Command(name, EVIDENCE, folder, lambda out: f" {size:,} verified" in out)


def command_with_history(folder: Path, sources: Sources) -> Command:
    """The worst case: every document must be blamed, since all that it cites has been removed."""

    def git(*words: str) -> None:
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)

    def commit(files: dict[str, str]) -> None:
        write(folder, files)
        git("add", "--", *files)
        git("commit", "-qm", "Change")

    folder.mkdir()
    git("init")
    commit({name: text for name, (text, _) in sources.items()})
    documents = list(documents_of(sources, IN_DOCUMENTS, IN_DOCUMENTS // DOCUMENTS).items())
    for number in range(COMMITS):
        commit(dict(documents[number::COMMITS]))
    commit(dict.fromkeys(sources, "REMOVED = True\n"))
    stale = f" {IN_DOCUMENTS:,} stale"
    return Command("all stale", EVIDENCE, folder, lambda out: stale in out, exit_code=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each (default: 3)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    byte_compile("evalkit")
    print(describe_machine())
    sources = real_sources()
    print(f"{FILES} files, {sum(len(text) for text, _ in sources.values()) / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as folder:
        sizes = (CITATIONS // 10, CITATIONS)
        commands = [command_for(Path(folder, str(n)), sources, n, PER_DOCUMENT) for n in sizes]
        commands += [
            command_for(Path(folder, "green"), sources, IN_DOCUMENTS, IN_DOCUMENTS // DOCUMENTS),
            command_with_history(Path(folder, "stale"), sources),
        ]
        few, many, green, stale = timings = time_in_turn(commands, rounds)
        peak = peak_megabytes(commands[1])
    for command, timing in zip(commands, timings, strict=True):
        print(f"  {command.name}  {timing}")
    met = [
        meets("seconds", many.median, MOST_SECONDS),
        meets("peak MB", peak, MOST_MEGABYTES),
        meets("time for ten times the citations", many.median / few.median, MOST_GROWTH),
        meets("seconds without history", green.median, MOST_SECONDS),
        meets("seconds with history", stale.median, MOST_SECONDS_WITH_HISTORY),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
