"""The `sync` check: copies of a file or folder must be identical, byte for byte."""

import glob
import os
from collections.abc import Iterator
from itertools import combinations, zip_longest
from pathlib import Path

from rapidfuzz.distance import Prefix

from evalkit.checks.base import CustomCheck, Globs, concluded
from evalkit.core.errors import Refused
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import count, show
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project
from evalkit.suite.files import walk
from evalkit.syntax.toml import Key

_LEAD = 40  # How much of a long line is shown before its first difference.


class SyncCheck(CustomCheck, frozen=True, kw_only=True):
    paths: Globs

    def faults(self) -> list[tuple[Key, str]]:
        if len(self.paths) == 1 and not glob.has_magic(self.paths[0]):
            return [(("paths",), "paths: name at least two, or there is nothing to compare")]
        if len(set(map(_plain, self.paths))) < len(self.paths):
            return [(("paths",), "paths: one is named twice, and cannot differ from itself")]
        return []

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        original, *copies = self._places(project)
        files = _contents(original)
        findings = [each for copy in copies for each in _compare(project, original, files, copy)]
        if not files and not findings:
            raise self._nothing(project, "the folders hold no files")
        compared = f"{count(len(files), 'file')} in {len(copies) + 1} places"
        return concluded(f"{count(len(findings), 'difference')} among {compared}", findings, [])

    def _places(self, project: Project) -> list[Path]:
        places: dict[Path, None] = {}
        for written in self.paths:
            path = written if (project.root / written).exists() else _plain(written)
            literal = (project.root / path).exists()
            found = [path] if literal else glob.glob(path, root_dir=project.root, recursive=True)
            if not found:
                raise self._nothing(project, f"{show(written)} matches no file or folder")
            places |= {Path(os.path.normpath(project.root / each)): None for each in sorted(found)}
        if len(places) == 1:
            raise self._nothing(project, f"only {project.name_of(next(iter(places)))} matches")
        if all(one.samefile(other) for one, other in combinations(places, 2)):
            raise self._nothing(project, "they are links to one and the same place")
        return list(places)

    def _nothing(self, project: Project, reason: str) -> Refused:
        message = f"paths: {reason}, so there is nothing to compare; name the copies"
        return Refused([self.problem(project, "paths", message)])


def _plain(path: str) -> str:
    return os.path.normpath(os.path.expanduser(path))


def _contents(place: Path) -> set[Path]:
    """Returns the files' paths from the place. For a single file, that is the empty path."""
    return {file.relative_to(place) for file in (walk(place) if place.is_dir() else [place])}


def _compare(project: Project, original: Path, files: set[Path], copy: Path) -> Iterator[Finding]:
    if original.is_dir() != copy.is_dir():
        kinds = ("a folder", "a file") if copy.is_dir() else ("a file", "a folder")
        message = f"this is {kinds[0]}, and {project.name_of(original)} is {kinds[1]}"
        yield Finding(
            project.name_of(copy), None, f"{message}; correct `paths`", code="file_and_folder"
        )
        return
    copied = _contents(copy)
    for file in sorted(files | copied):
        source, name = project.name_of(original / file), project.name_of(copy / file)
        if file not in copied:
            yield Finding(
                name, None, f"this file is missing; copy it from {source}", code="missing_copy"
            )
        elif file not in files:
            yield Finding(
                name,
                None,
                f"there is no {source}; copy this file there, or delete it",
                code="extra_copy",
            )
        elif found := _first_difference(project, original / file, copy / file):
            line, detail = found
            message = f"differs from {source}{detail}; copy the right one over the other"
            yield Finding(name, line, message, code="differs")


def _first_difference(project: Project, one: Path, other: Path) -> tuple[int | None, str] | None:
    for file in (one, other):
        if not file.is_file():  # A pipe may never end.
            raise Refused.at(project.name_of(file), None, "it is not a regular file")
    with one.open("rb") as wanted_lines, other.open("rb") as seen_lines:
        pairs = enumerate(zip_longest(wanted_lines, seen_lines, fillvalue=b""), 1)
        for number, (wanted, seen) in pairs:
            if wanted == seen:
                continue
            if b"\0" in wanted + seen:
                return None, ""
            sealed = is_sealed(project, one) or is_sealed(project, other)
            return number, "" if sealed else _contrast(wanted, seen)
    return None


def _contrast(*lines: bytes) -> str:
    texts = [line.decode(errors="backslashreplace") for line in lines]
    if texts[0].removeprefix("\ufeff") == texts[1].removeprefix("\ufeff"):
        return ": only one starts with a byte order mark"
    start = max(0, Prefix.similarity(*texts) - _LEAD)
    wanted, seen = (
        show(f"…{text[start:]}" if start else text, 120) if text else "the end of the file"
        for text in texts
    )
    return f": expected {wanted}, saw {seen}"
