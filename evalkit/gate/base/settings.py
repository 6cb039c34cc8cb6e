"""Finds the settings, adapters, checks and probes that are looser than at the base."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import HOOKS, CannotStart
from evalkit.adapters.registry import adapter_class
from evalkit.checks.base import CustomCheck
from evalkit.core.wording import listed
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.sides import Loosening, Side, Sides, was_and_is
from evalkit.proof.probes.files import Probe

Keeps = Callable[[Any, Any], bool]

_MAY_GROW = ("rules", "facts", "beside", "paths")
_MAY_SHRINK = ("allow",)
_MAY_BE_ADDED = ("failure", "junit")
_MAY_BE_ANOTHER = "may not be the one that was tested"
_HARMLESS_FLAG = re.compile(
    r"-[xvq]+|-r[a-zA-Z]|-W ?error\S*|-race|-count=1|-shuffle=on|-vet=all|--exitfirst|--verbose"
    r"|--(?:strict|forbid-|throw-|junit|maxfail|durations|tb=|cov|bail|warn-|max-warnings=0)\S*|--"
)
_FREE = ("name", "timeout")
"""Whether the second value is at least as strict as the first."""


def _any(old: Any, new: Any) -> bool:
    return True


def _same(old: Any, new: Any) -> bool:
    return bool(old == new)


def _no_lower(old: Any, new: Any) -> bool:
    """Says whether a limit is at least as high as it was, where None is no limit."""
    return new is None or (old is not None and new >= old)


def _no_higher(old: Any, new: Any) -> bool:
    return bool(new <= old)


def _same_or(strictest: Any) -> Keeps:
    return lambda old, new: new in (old, strictest)


def _all_kept(old: dict[str, Any], new: dict[str, Any]) -> bool:
    return all(new.get(key) == value for key, value in old.items())


def _all_covered(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> bool:
    return all(value in new.get(path, ()) for path, values in old.items() for value in values)


RULES: dict[str, Keeps] = {
    # Places, and what shows in the cases themselves.
    **dict.fromkeys(("cases", "probes", "reports", "k", "columns"), _any),
    # What decides no verdict.
    **dict.fromkeys(("concurrency", "keep_runs", "build_timeout", "proof.thorough"), _any),
    "always_copy": _any,
    # Compared by what they pick, here or in a module beside this one.
    **dict.fromkeys(("adapter", "adapters", "judge", "user", "sources"), _any),
    **dict.fromkeys(("evidence.docs", "gate.skip", "gate.check"), _any),
    **dict.fromkeys(("min_pass_rate.dev", "min_pass_rate.holdout", "proof.confirm"), _no_lower),
    **dict.fromkeys(("mutation.min_score", "mutation.sample", "mutation.max_calls"), _no_lower),
    "baseline.alpha": _no_lower,
    **dict.fromkeys(("timeout", "max_error_rate", "proof.alpha"), _no_higher),
    **dict.fromkeys(("build", "exclude", "decimal_mark", "mutation.seed"), _same),
    "actions": lambda old, new: old is None or new is not None,
    "coverage": _all_covered,
    "mutation.since": _same_or(None),
    "mutation.against": lambda old, new: set(old) == set(new),
    "fuzz.skip_tools": lambda old, new: new.keys() <= old.keys(),
    "evidence.repos": _all_kept,
    "baseline.rule": _same_or("case"),
    "gate.proof": _same_or("witnessed"),
    "gate.tape": _same_or("off"),
    "evidence.required": _same_or(True),
    "evidence.paths": _same_or("full"),
    "gate.base": lambda old, new: old in (None, new),
}


def flattened(settings: Struct, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in msgspec.structs.asdict(settings).items():
        if isinstance(value, Struct):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def loosened_settings(sides: Sides) -> Iterator[Loosening]:
    old, new = dict(flattened(sides.old.config)), dict(flattened(sides.new.config))
    for name, before in old.items():
        if not RULES.get(name, _same)(before, new[name]):
            says = f"{name} {was_and_is(before, new[name])}"
            yield at_setting(sides, name.split("."), f"setting:{name}", says, [before, new[name]])
    if left := sides.left_out(sides.old.sources, sides.new.sources):
        says = (
            f"sources no longer holds {listed(left, 5)}, which is then neither mutated nor searched"
        )
        yield at_setting(sides, ["sources"], "setting:sources", says, left)


def loosened_adapters(sides: Sides, checkers: Checkers) -> Iterator[Loosening]:
    """Compares the agent and the judge under any name, and other adapters under their own."""
    old, new = sides.old, sides.new
    pairs = {name: (name, name) for name in old.config.adapters if name in new.config.adapters}
    roles = [(_agent(side), side.config.judge, side.config.user) for side in (old, new)]
    for before, after in zip(*roles, strict=True):
        if before in old.config.adapters and after in new.config.adapters:
            pairs[str(before)] = (str(before), str(after))
    for name, (_, after) in pairs.items():
        was, now = _table(old, name), _table(new, after)
        keys = [key for key in was | now if was.get(key) != now.get(key)]
        if "sandbox" in keys and not _widens(was.get("sandbox"), now.get("sandbox")):
            keys.remove("sandbox")
        if "target" in keys and checkers.is_renamed(str(was.get("target")), str(now.get("target"))):
            keys.remove("target")
        if keys:
            news = "; ".join(f"{key} {was_and_is(was.get(key), now.get(key))}" for key in keys)
            role = "the judge" if name == old.config.judge else f"adapter {name}"
            how = "has a wider sandbox" if keys == ["sandbox"] else _MAY_BE_ANOTHER
            says = f"{role} {how}: {news}"
            yield at_setting(sides, ["adapters", after], f"adapter:{name}", says, [was, now])
        files = [f for hook in HOOKS if hook in was for f in checkers.files_of(str(was[hook]))]
        if name in roles[0][1:] and isinstance(was.get("system"), str):
            files.append(was["system"])
        for file, change in checkers.weakened(files).items():
            says = f"{file} changed, and adapter {name} observes or judges through it"
            yield Loosening(f"file:{file}", says, change, file)


def _widens(old: Any, new: Any) -> bool:
    """Says whether a `sandbox` setting, as it is written, lets more through than an older one."""
    if old is False or new is False:
        return old is not False
    before, after = (each if isinstance(each, dict) else {} for each in (old, new))

    def is_within(key: str, entry: str, known: str) -> bool:
        if key == "paths":
            inner, outer = (Path(os.path.normpath(each)) for each in (entry, known))
            return inner.is_relative_to(outer) and ".." not in inner.relative_to(outer).parts
        return fnmatchcase(entry, known) or entry == known

    return any(
        not any(is_within(key, str(entry), str(known)) for known in before.get(key, ()))
        for key, entries in after.items()
        for entry in (entries if isinstance(entries, list | tuple) else [entries])
    )


def at_setting(sides: Sides, key: list[Any], id: str, says: str, facts: Any) -> Loosening:
    file = sides.new.project.file
    return Loosening(id, says, facts, file.name, file.line(tuple(key)))


def _agent(side: Side) -> str | None:
    others = [
        name for name in side.config.adapters if name not in (side.config.judge, side.config.user)
    ]
    live = [name for name in others if side.config.adapters[name].get("type") != "replay"]
    return side.config.adapter or next(iter(live or others), None)


def _table(side: Side, name: str) -> dict[str, Any]:
    """Returns an adapter's table without the settings that only spell out a default."""
    table = side.config.adapters[name]
    try:
        fields = msgspec.structs.fields(adapter_class(str(table.get("type"))).settings_type)
    except CannotStart:
        return table
    defaults = {field.encode_name: field.default for field in fields}
    return {k: v for k, v in table.items() if v not in ([], {}) and v != defaults.get(k)}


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
        files = checkers.weakened(filter(None, [getattr(old, "schema", None)]))
        new = successor_of(sides, old)
        news = _weakenings(sides, old, new) if new else ["was removed"]
        news += [f"rests on {listed(files, 5)}, which changed"] if files and new else []
        if not news:
            continue
        key = ["gate", "check", *([sides.new.checks.index(new)] if new else [])]
        says = f"check {old.name} {'; '.join(news)}"
        found = at_setting(sides, key, f"check:{old.name}", says, [old, new, files, news])
        yield replace(found, check=old, reverted=tuple(files))


def loosened_probes(sides: Sides, successors: dict[str, list[str]]) -> Iterator[Loosening]:
    """Compares the probes. One may follow the code: its edits may change once they are stale."""
    today = {probe.id: probe for probe in sides.new.probes}
    suite = sides.new.suite
    owners = {case.id for case in suite.cases} | {each.id for each in suite.invariants}

    def lost_aims(old: Probe, new: Probe) -> list[str]:
        candidates = {name: successors.get(name, [name]) for name in old.breaks}
        return [
            name
            for name, names in candidates.items()
            if not set(names) & set(new.breaks)
            if name not in old.claims or owners & set(names)
        ]

    for old in sides.old.probes:
        if any(
            _planted_fault(new) == _planted_fault(old) and not lost_aims(old, new)
            for new in today.values()
        ):
            continue
        if (new := today.get(old.id)) is None:
            news = "was removed"
        elif aims := lost_aims(old, new):
            news = f"no longer has to break {listed(aims, 5)}"
        elif _planted_fault(new)[1:] != _planted_fault(old)[1:] or _still_applies(sides, old):
            news = "plants another fault, or looks for another failure, though the old one applies"
        else:
            continue
        facts, place = [[_planted_fault(p), p.breaks] for p in (old, new) if p], new or old
        yield Loosening(f"probe:{old.id}", f"probe {old.id} {news}", facts, place.file, place.line)


def successor_of(sides: Sides, old: CustomCheck) -> CustomCheck | None:
    """Returns today's check that is as strict under any name, or else the one of the same name."""
    same_name = [new for new in sides.new.checks if new.name == old.name]
    others = [new for new in sides.new.checks if new.name not in sides.new.config.gate.skip]
    as_strict = [new for new in (*same_name, *others) if not _weakenings(sides, old, new)]
    return next(iter(as_strict or same_name), None)


def _runs_as_much(sides: Sides, old: list[str], new: list[str], has_ids: bool) -> bool:
    """Says whether a command only gained harmless flags, or follows files that have moved.

    With `has_ids` it may gain any word, since its report shows which tests still run.
    """
    was, now = (re.sub(r"(^|\0)-W\0", r"\1-W", "\0".join(run)).split("\0") for run in (old, new))
    lost = [word for word in was if word not in now and not _HARMLESS_FLAG.fullmatch(word)]
    lost += [word for word in was if word not in now and re.match("-W|--strict|--cov|-race", word)]
    gained = [word for word in now if word not in was and not _HARMLESS_FLAG.fullmatch(word)]
    if not lost:
        return has_ids or not gained
    before, after = sides.old.matching(lost), sides.new.matching(gained)
    have_moved = all(sides.old.matching([w]) and not sides.new.matching([w]) for w in lost)
    are_paths = all(sides.new.matching([word]) for word in gained)
    return have_moved and are_paths and len(after) >= len(before)


def _weakenings(sides: Sides, old: CustomCheck, new: CustomCheck) -> list[str]:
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
        if name == "run" and _runs_as_much(sides, before, after, bool(getattr(old, "junit", None))):
            continue
        if name == "sandbox":
            was, now = (
                None if x is msgspec.UNSET else msgspec.to_builtins(x) for x in (before, after)
            )
            if _widens(was, now):
                news.append(f"has a wider sandbox: it {was_and_is(was, now)}")
        elif name == "files":
            if left := sides.left_out(sides.old.matching(before), sides.new.matching(after)):
                news.append(f"no longer looks at {listed(left, 5)}")
        elif not (
            (name in _MAY_GROW and _contains(after, before))
            or (name in _MAY_SHRINK and _contains(before, after))
        ):
            news.append(f"may find less: {name} {was_and_is(before, after)}")
    return news


def _contains(larger: Any, smaller: Any) -> bool:
    if isinstance(smaller, dict):
        return all(larger.get(key) == value for key, value in smaller.items())
    return all(item in larger for item in smaller)


def _planted_fault(probe: Probe) -> list[Any]:
    edits = [(edit.file, edit.find, edit.replace) for edit in probe.edits]
    apart: tuple[str, ...] = ("id", "file", "line", "says", "edits", "breaks", "agent_checks")
    # Waivers hold a digest of this, and were written before a probe could have a command.
    apart += () if probe.run else ("run",)
    return [edits, *(getattr(probe, name) for name in probe.__struct_fields__ if name not in apart)]


def _still_applies(sides: Sides, probe: Probe) -> bool:
    return all((sides.new.content(e.file) or b"").count(e.find.encode()) == 1 for e in probe.edits)
