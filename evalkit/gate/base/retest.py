"""Runs the base's tests, fixtures, settings and scripts on today's product code, in a copy."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from evalkit.checks.command import Attempt, CommandCheck
from evalkit.core import secrets
from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import clip, listed
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.settings import successor_of
from evalkit.gate.base.sides import Loosening, Sides, Standing
from evalkit.gate.context import GateContext
from evalkit.scratch.copy import Scratch, copy_environment

# These are tests even under `sources`, where many projects keep them.
_TEST = re.compile(
    r"(?:^|/)(?:(?:tests?|testdata|__tests__|__snapshots__|__mocks__)/"
    r"|(?:conftest\.py|tests?\.\w+|test[_-][^/]*|[^/]*[._-](?:test|spec)\.\w+|[^/]*\.snap"
    r"|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|\.npmrc"
    r"|(?:GNUm|[Mm])akefile|[^/]*\.cy\.[jt]sx?|\.mocharc[^/]*|(?:jest|vitest|ava|playwright)\.[^/]*)$)"
)
_TOOLING = re.compile(
    r"(?:^|/)(?:(?:specs?|e2e|fixtures?|golden|snapshots|testutils?|scripts|\.?ci|\.cargo)/"
    r"|(?:[^/]*\.(?:sh|mk|bats|golden)|[Jj]ustfile|Rakefile|Taskfile\.ya?ml|\.rspec|\.coveragerc"
    r"|(?:noxfile|sitecustomize|pytest|unittest|[^/]*_tests)\.py|(?:vite|eslint)\.config\.\w+"
    r"|\.eslintrc[^/]*|tsconfig[^/]*\.json|\.?(?:ruff\.toml|mypy\.ini|flake8)|phpunit\.xml[^/]*"
    r"|(?:check|verify|expected|run[_-]?tests?)(?:[_-][^/]*)?\.\w+)$)"
)
_MAY_BE_PRODUCT = re.compile(r"(?:^|/)(?:scripts/|(?:check|verify)[^/]*$)|\.sh$|_tests\.py$")
_INTERPRETER = re.compile(r"(?:python[\d.]*|node|tsx|(?:ba|z)?sh|ruby|perl|php)$")
_TEST_KEYS = ("scripts", "config", "jest", "mocha", "ava", "tap", "c8", "nyc")
# How pytest, unittest, Go, TAP, Node and Jest, and Cargo print a failed test.
_FAILED = re.compile(
    r"(?m)^\s*(?:(?:FAILED|ERROR) (\S+::.+?)(?: - .*)?|(?:FAIL|ERROR): (\w+ \(.+\))"
    r"|--- FAIL: (\S+) .*|not ok \d+ - (.+)|[✖✕] (.+) \([\d.]+ ?ms\)|test (\S+) \.\.\. FAILED)$"
)
_NOT_LOADED = re.compile(
    r"errors? during collection|while loading conftest|Failed to import test module"
    r"|\[(?:build|setup) failed\]|Cannot find module|does not provide an export named"
    r"|Test suite failed to run|could not compile"
)


class Tried(Loosening, frozen=True):
    """A loosening that was found by running the base's tests, so its outcome is known."""

    standing: Standing = "broken"
    seen: str = ""


def lost_tests(gate: GateContext, sides: Sides, checkers: Checkers) -> Iterator[Tried]:
    """Yields the base's tests that fail on today's code, no longer run, or cannot be tried."""
    for old in sides.old.checks:
        new = successor_of(sides, old)
        if not isinstance(old, CommandCheck) or not isinstance(new, CommandCheck):
            continue
        files = _test_files(sides, checkers, old)
        if old.name not in sides.old.config.gate.skip and (files or old.run != new.run):
            found = _OldTests(gate, sides, old, new, files).findings()
            unsure = {n for n in files if _MAY_BE_PRODUCT.search(n) and not _TEST.search(n)}
            sure = [n for n in files if n not in unsure or not sides.new.content(n)]
            if not found and sure and sure != files and not sides.old.sources:
                # Putting product code back would hide its bugs, so it is also tried as it is.
                found = _OldTests(gate, sides, old, new, sure).findings()
            yield from found


def _test_files(sides: Sides, checkers: Checkers, check: CommandCheck) -> list[str]:
    """Returns the changed files that do the testing. All others count as product code."""
    run, sources = check.run, sides.old.sources
    words = [word for word in run[1:] if not word.startswith("-")]
    scripts = [run[0], *(words[:1] if _INTERPRETER.search(run[0]) else ())]
    named = {os.path.normpath(script) for script in scripts}
    if sources:  # Without them, what a script imports or reads may be the product.
        named.update(checkers.files_named(scripts))
    return [
        name
        for name in sides.changed
        if not name.endswith(".pyc") and "__pycache__" not in name.split("/")
        if _TEST.search(name) or (name not in sources and (name in named or _TOOLING.search(name)))
        if sides.old.content(name) != sides.new.content(name)
    ]


class _OldTests:
    """Tries one check of the base. `files` are put back as they were there."""

    def __init__(
        self,
        gate: GateContext,
        sides: Sides,
        old: CommandCheck,
        new: CommandCheck,
        files: list[str],
    ) -> None:
        self._gate, self._sides, self._old, self._new, self._files = gate, sides, old, new, files
        contents = [repr(sides.new.content(name)) for name in files]
        self._change = digest([old.run, new.run, files, contents])

    def findings(self) -> list[Tried]:
        sides = self._sides
        code = sorted({*sides.new.sources, *sides.changed} - {*self._files})
        self._code = [n for n in code if n.endswith(".py") and sides.new.content(n) is not None]
        try:
            with closing(Scratch(self._gate.project, self._code)) as self._scratch:
                return list(self._compare())
        except (Refused, OSError) as trouble:
            return [self._found("", "could not be run", "unchecked", str(trouble))]

    def _compare(self) -> Iterator[Tried]:
        tried = self._attempt(self._old, self._files)
        has_ids = bool(self._old.junit and self._new.junit)
        today = self._attempt(self._new, ()) if has_ids else tried
        running = {test.name for test in today.tests}
        if tried.result.verdict == "pass" and {test.name for test in tried.tests} <= running:
            return
        if tried.result.verdict == "error":
            yield self._found("", "could not be run", "unchecked", tried.result.summary)
            return
        # Only what passed at the base was promised.
        base = self._attempt(self._old, self._sides.changed, is_whole=True)
        failed, failed_before = _failures(tried), _failures(base)
        passed = {test.name for test in base.tests if test.outcome == "passed"}
        broken = failed.keys() & passed if base.tests else failed.keys() - failed_before.keys()
        last = tried.result.output.strip().rpartition("\n")[2] or tried.result.summary
        if tried.result.verdict != "pass":
            if _NOT_LOADED.search(tried.result.output) and not (base.tests and broken):
                cause = re.search(r"\w*Error\b: .*", tried.result.output)
                seen = cause[0] if cause else last
                yield self._found("", "cannot even load on today's code", "unchecked", seen)
                return
            if base.result.verdict != "pass" and not (failed and failed_before):
                yield self._found("", "do not pass at the base either", "unchecked", last)
                return
            if not broken and (base.result.verdict == "pass" or failed.keys() - failed_before):
                yield self._found("", "passed there, and fail on today's code", "broken", last)
        for name in sorted(broken):
            says = "passed at the base, and as it was there it fails on today's code"
            yield self._found(name, says, "broken", failed[name])
        # A test that has moved keeps the last part of its id.
        moved = Counter(map(_own_name, running - {test.name for test in base.tests}))
        for name in sorted(passed - running - broken):
            moved[_own_name(name)] -= 1
            if moved[_own_name(name)] < 0:
                yield self._found(name, "passed at the base, and no longer runs", "unguarded", "")

    def _attempt(
        self, check: CommandCheck, reverted: Iterable[str], *, is_whole: bool = False
    ) -> Attempt:
        project, scratch = self._gate.project, self._scratch
        env = self._gate.env | copy_environment(project.root, scratch, self._code, os.environ)
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        with scratch.patched({}):
            for name in reverted:
                self._put_back(name, is_whole)
            return check.attempt(project, scratch.root, env)

    def _put_back(self, name: str, is_whole: bool) -> None:
        path = Path(os.path.normpath(self._scratch.root / name))
        # What the copy only links to is the user's own, and must not be written.
        if not path.parent.resolve().is_relative_to(self._scratch.home.resolve()) or path.is_dir():
            return
        path.unlink(missing_ok=True)
        if not (original := self._sides.old.project.root / name).is_file():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, path)
        if path.name == "package.json" and not is_whole:
            # The rest of it describes the product, as its entry points do.
            with suppress(ValueError, AttributeError):
                old, new = json.loads(path.read_bytes()), self._sides.new.content(name) or b""
                kept = {k: v for k, v in json.loads(new).items() if k not in _TEST_KEYS}
                kept |= {k: v for k, v in old.items() if k in _TEST_KEYS}
                path.write_text(json.dumps(kept))

    def _found(self, test: str, news: str, standing: Standing, seen: str) -> Tried:
        name, file = self._old.name, self._gate.project.file.name
        texts = [secrets.hide(text).partition("\n")[0] for text in (test, seen)]
        shown = CheckResult("fail", "", [Finding(None, None, t) for t in texts], "\n".join(texts))
        test, seen = (each.message for each in self._gate.finished(name, shown).findings)
        subject = f"test {test}" if test else f"the base's tests of check {name}"
        says = f"{subject} {news}; changed: {listed(self._files or ['run'], 3)}"
        id = f"test:{test}" if test else f"check:{name}:tests"
        facts = [name, standing, self._change]
        place = next(iter(self._files), file)
        return Tried(id, says, facts, place, standing=standing, seen=clip(seen, 200))


def _failures(attempt: Attempt) -> dict[str, str]:
    """Returns what each failed test said, from the JUnit report or else from the output."""
    if attempt.tests:
        return {test.name: test.text for test in attempt.tests if test.outcome != "passed"}
    lines = _FAILED.finditer(attempt.result.output)
    return {line[line.lastindex or 0]: line[0].strip() for line in lines}


def _own_name(test: str) -> str:
    return test.rpartition("::")[2]
