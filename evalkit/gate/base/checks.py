"""Compares the gate's checks, their skips, and the probes."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.loosening import Loosening, Sides, was_and_is
from evalkit.gate.base.settings import at_setting
from evalkit.model.wording import listed
from evalkit.proof.probes.files import Probe
from evalkit.repo_checks.base import CustomCheck

_MAY_GROW = ("rules", "facts", "beside", "paths")
_MAY_SHRINK = ("allow",)
_MAY_BE_ADDED = ("failure", "junit")
_FREE = ("name", "timeout")


def loosened_checks(sides: Sides, checkers: Checkers) -> Iterator[Loosening]:
    old_skips, skips = sides.old.config.gate.skip, sides.new.config.gate.skip
    known = {check.name: check for check in sides.old.checks}
    for name, reason in skips.items():
        is_new = name not in known and any(name == check.name for check in sides.new.checks)
        if name not in old_skips and not is_new:
            says = f"check {name} is skipped: {reason}"
            skip = at_setting(sides, ["gate", "skip", name], f"skip:{name}", says, reason)
            yield replace(skip, check=known.get(name))
    for old in (check for check in sides.old.checks if check.name not in old_skips):
        heirs = [new for new in sides.new.checks if new.name == old.name or new.name not in skips]
        files = checkers.weakened(_own_files(old, checkers))
        if not files and any(not _bluntings(sides, old, new) for new in heirs):
            continue
        new = next((check for check in heirs if check.name == old.name), None)
        news = _bluntings(sides, old, new) if new else ["was removed"]
        news += [f"rests on {listed(files, 5)}, which changed"] if files and new else []
        key = ["gate", "check", *([sides.new.checks.index(new)] if new else [])]
        says = f"check {old.name} {'; '.join(news)}"
        found = at_setting(sides, key, f"check:{old.name}", says, [old, new, files, news])
        yield replace(found, check=old, reverted=tuple(files))


def loosened_probes(sides: Sides, successors: dict[str, list[str]]) -> Iterator[Loosening]:
    """A probe may follow the code: its edits are free to change once they no longer apply."""
    today = {probe.id: probe for probe in sides.new.probes}
    suite = sides.new.suite
    owners = {case.id for case in suite.cases} | {each.id for each in suite.invariants}

    def lost_aims(old: Probe, new: Probe) -> list[str]:
        heirs = {name: successors.get(name, [name]) for name in old.breaks}
        return [
            name
            for name, names in heirs.items()
            if not set(names) & set(new.breaks)
            if name not in old.claims or owners & set(names)
        ]

    for old in sides.old.probes:
        if any(_fault(new) == _fault(old) and not lost_aims(old, new) for new in today.values()):
            continue
        if (new := today.get(old.id)) is None:
            news = "was removed"
        elif aims := lost_aims(old, new):
            news = f"no longer has to break {listed(aims, 5)}"
        elif _fault(new)[1:] != _fault(old)[1:] or _still_applies(sides, old):
            news = "plants another fault, or looks for another failure, though the old one applies"
        else:
            continue
        facts, place = [[_fault(p), p.breaks] for p in (old, new) if p], new or old
        yield Loosening(f"probe:{old.id}", f"probe {old.id} {news}", facts, place.file, place.line)


def _own_files(check: CustomCheck, checkers: Checkers) -> list[str]:
    """What it checks with, as opposed to what it checks."""
    schema = getattr(check, "schema", None)
    return [*checkers.files_named(getattr(check, "run", ())), *filter(None, [schema])]


def _bluntings(sides: Sides, old: CustomCheck, new: CustomCheck) -> list[str]:
    if type(old) is not type(new):
        return [f"is of another type: it {was_and_is(old.type, new.type)}"]
    news = []
    for name, before in msgspec.structs.asdict(old).items():
        after = getattr(new, name)
        if name in _FREE or before == after:
            continue
        # Each only adds a way to fail, or says what a crash does not print.
        if name in _MAY_BE_ADDED and before is None:
            continue
        if name == "files":
            if left := sides.left_out(sides.old.matching(before), sides.new.matching(after)):
                news.append(f"no longer looks at {listed(left, 5)}")
        elif not (
            (name in _MAY_GROW and _holds(after, before))
            or (name in _MAY_SHRINK and _holds(before, after))
        ):
            news.append(f"may find less: {name} {was_and_is(before, after)}")
    return news


def _holds(larger: Any, smaller: Any) -> bool:
    if isinstance(smaller, dict):
        return all(larger.get(key) == value for key, value in smaller.items())
    return all(item in larger for item in smaller)


def _fault(probe: Probe) -> list[Any]:
    edits = [(edit.file, edit.find, edit.replace) for edit in probe.edits]
    apart: tuple[str, ...] = ("id", "file", "line", "says", "edits", "breaks", "agent_checks")
    # Waivers hold a digest of this, and were written before a probe could have a command.
    apart += () if probe.run else ("run",)
    return [edits, *(getattr(probe, name) for name in probe.__struct_fields__ if name not in apart)]


def _still_applies(sides: Sides, probe: Probe) -> bool:
    return all((sides.new.content(e.file) or b"").count(e.find.encode()) == 1 for e in probe.edits)
