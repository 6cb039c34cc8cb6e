"""Compares the settings. One that is not classified here must stay as it is."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from evalkit.adapters.base import HOOKS, CannotStart
from evalkit.adapters.registry import adapter_class
from evalkit.gate.base.checkers import Checkers
from evalkit.gate.base.loosening import Loosening, Side, Sides, was_and_is
from evalkit.model.wording import listed

Keeps = Callable[[Any, Any], bool]
"""Whether the second value is at least as strict as the first."""


def _any(old: Any, new: Any) -> bool:
    return True


def _same(old: Any, new: Any) -> bool:
    return bool(old == new)


def _no_lower(old: Any, new: Any) -> bool:
    """None is no limit."""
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
    """The agent and the judge under any name, and other adapters under their own."""
    old, new = sides.old, sides.new
    pairs = {name: (name, name) for name in old.config.adapters if name in new.config.adapters}
    roles = [(_agent(side), side.config.judge, side.config.user) for side in (old, new)]
    for before, after in zip(*roles, strict=True):
        if before in old.config.adapters and after in new.config.adapters:
            pairs[str(before)] = (str(before), str(after))
    for name, (_, after) in pairs.items():
        was, now = _table(old, name), _table(new, after)
        if keys := [key for key in was | now if was.get(key) != now.get(key)]:
            news = "; ".join(f"{key} {was_and_is(was.get(key), now.get(key))}" for key in keys)
            role = "the judge" if name == old.config.judge else f"adapter {name}"
            says = f"{role} may not be the one that was tested: {news}"
            yield at_setting(sides, ["adapters", after], f"adapter:{name}", says, [was, now])
        files = [f for hook in HOOKS if hook in was for f in checkers.files_of(str(was[hook]))]
        if name in roles[0][1:] and isinstance(was.get("system"), str):
            files.append(was["system"])
        for file, change in checkers.weakened(files).items():
            says = f"{file} changed, and adapter {name} observes or judges through it"
            yield Loosening(f"file:{file}", says, change, file)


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
    """Without the settings that only spell out a default."""
    table = side.config.adapters[name]
    try:
        fields = msgspec.structs.fields(adapter_class(str(table.get("type"))).settings_type)
    except CannotStart:
        return table
    defaults = {field.encode_name: field.default for field in fields}
    return {k: v for k, v in table.items() if v not in ([], {}) and v != defaults.get(k)}
