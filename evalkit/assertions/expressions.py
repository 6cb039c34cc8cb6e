"""Evaluates CEL expressions on a view of a conversation."""

import functools
import hashlib
import re
from typing import Any

import msgspec

from evalkit.assertions import cel_syntax
from evalkit.assertions.actions import why_unseen
from evalkit.assertions.values import MISSING, kind_of, lookup
from evalkit.assertions.view import FIELDS, View
from evalkit.core.errors import CannotCheck, NotObserved
from evalkit.core.wording import clip, show
from evalkit.syntax import patterns

_NEVER_TEXT = {"actions": "{} in action_names", "prompts": "prompts.exists(p, p.text.contains({}))"}
_OPTIONAL_OUTCOME = re.compile(r"""(has\([^()]*\.|[.\[]\?['"]?)(status|result)\b""")
_MACROS = ("all", "exists", "exists_one", "filter", "map")
_MEMO_ENTRIES = 100_000

_memo: dict[tuple[str, bytes | None], bool] = {}
_pack = msgspec.msgpack.Encoder().encode


def value_of(source: str, view: View) -> Any:
    """Evaluates an expression.

    Results are cached by the fields that it reads, which most turns and mutants leave the same.
    """
    names = mentions(source)
    key = view.cached(("key", names), lambda: _memo_key(names, view), uses_item="item" in names)
    value = _memo.get((source, key))
    if value is None:
        value = _evaluate(source, names, view)
        if key is not None and isinstance(value, bool):
            if len(_memo) >= _MEMO_ENTRIES:
                _memo.clear()
            _memo[source, key] = value
    return value


def _evaluate(source: str, names: frozenset[str], view: View) -> Any:
    from evalkit.assertions import cel_runtime

    variables = view.cached(names, lambda: _activation(names, view), uses_item="item" in names)
    unseen = _unseen_action(names, view)
    if unseen and _OPTIONAL_OUTCOME.search(source):
        raise NotObserved(why_unseen(unseen))
    try:
        return cel_runtime.run(source, variables)
    except CannotCheck as error:
        if unseen and re.search(r"Key not found.*\b(status|result)\b", str(error)):
            raise NotObserved(why_unseen(unseen)) from None
        seen = mentioned_values(source, view)
        raise CannotCheck(f"{error} ({seen})" if seen else str(error)) from None


def _unseen_action(names: frozenset[str], view: View) -> dict[str, Any] | None:
    """Returns an action in these fields whose status was not observed, if there is one."""
    read = {name: view.fields[name] for name in names if name in view.fields}
    actions = [a for turn in (read, *read.get("history", ())) for a in turn.get("actions", ())]
    return next(filter(_is_unseen, [*actions, read.get("item")]), None)


def _is_unseen(value: Any) -> bool:
    return isinstance(value, dict) and "status" in value.get("not_captured", ())


def _without_unseen(value: Any) -> Any:
    """Drops unobserved outcomes, so that only an expression that needs one is an error."""
    if isinstance(value, dict):
        unseen = value["not_captured"] if _is_unseen(value) else ()
        return {key: _without_unseen(item) for key, item in value.items() if key not in unseen}
    return list(map(_without_unseen, value)) if isinstance(value, list) else value


def _memo_key(names: frozenset[str], view: View) -> bytes | None:
    try:
        # MessagePack keeps 1, 1.0 and true apart, and NaN from null.
        packed = _pack([view.need(name) for name in sorted(names)])
    except (TypeError, ValueError, OverflowError):
        return None
    return hashlib.blake2b(packed, digest_size=16).digest()


def holds(source: str, view: View) -> bool:
    value = value_of(source, view)
    if isinstance(value, bool):
        return value
    raise CannotCheck(f"{show(source)} gave {kind_of(value)}, {show(value)}, not true or false")


@functools.lru_cache(maxsize=16384)
def mentions(source: str) -> frozenset[str]:
    """Returns the fields that an expression reads."""
    tokens = cel_syntax.tokens(source)
    places = [at for at in cel_syntax.names(source) if tokens[at] in FIELDS]
    # Where a name may be bound by a macro, as in `all(item, ...)`, the compiler knows the scopes.
    doubtful = {tokens[at] for at in places if (tokens[at - 1], tokens[at + 1]) == ("(", ",")}
    found = {tokens[at] for at in places}
    if doubtful:
        from evalkit.assertions import cel_runtime

        found -= {name for name in doubtful if not cel_runtime.is_free(name, source)}
    return frozenset(found)


def mentioned_values(source: str, view: View) -> str:
    """Describes the value of each path in an expression, for a message.

    Of a list that a macro goes through, it gives only the parts that the macro reads.
    """
    tokens, fields = cel_syntax.tokens(source), view.all_fields()
    shown: dict[str, str] = {}
    bound: dict[str, tuple[str, list[Any]]] = {}
    latest: tuple[str, list[Any]] = ("", [])
    for at in cel_syntax.names(source):
        name, *steps = cel_syntax.path_at(source, at)
        if tokens[at - 2] in _MACROS and (tokens[at - 1], tokens[at + 1]) == ("(", ","):
            bound[name] = latest
        elif name in bound:
            whole, items = bound[name]
            values = [lookup({name: item}, ".".join([name, *steps])) for item in items]
            if any(value is not MISSING for value in values):
                shown.pop(whole, None)
                path = ".".join([whole, "*", *steps])
                shown[path] = f"= {show([None if v is MISSING else v for v in values], 400)}"
                if inner := [x for value in values if isinstance(value, list) for x in value]:
                    latest = path, inner
        elif name in mentions(source):
            value = lookup(fields, path := ".".join([name, *steps]))
            shown[path] = "is missing" if value is MISSING else f"= {show(value)}"
            latest = path, value if isinstance(value, list) else []
    return clip(", ".join(f"{path} {value}" for path, value in shown.items()), 800)


def faults(source: str, has_item: bool) -> list[str]:
    from evalkit.assertions import cel_runtime

    try:
        cel_runtime.program(source)
    except CannotCheck as error:
        return [str(error)]
    found = []
    if "item" in mentions(source) and not has_item:
        found.append('unknown variable "item": only an invariant with `each` has one')
    tokens = cel_syntax.tokens(source)
    for at in range(1, len(tokens) - 2):
        if not cel_syntax.is_string(tokens[at]):
            continue
        literal, after = tokens[at], tokens[at + 1 : at + 4]
        is_in_field = after[0] == "in" and after[1] in _NEVER_TEXT and after[2] not in (".", "[")
        if is_in_field and after[1] in mentions(source):
            better = _NEVER_TEXT[after[1]].format(clip(literal))
            found.append(f"{clip(literal)} in {after[1]} can never be true; write {better}")
    return found + pattern_faults(source)


def pattern_faults(source: str) -> list[str]:
    """Says what is wrong with the literal patterns that an expression gives to matches()."""
    from evalkit.assertions import cel_runtime

    tokens = cel_syntax.tokens(source)
    return [
        fault
        for at, token in enumerate(tokens)
        if cel_syntax.is_string(token) and tokens[at - 2 : at + 2] == ("matches", "(", token, ")")
        for fault in patterns.faults(cel_runtime.run(token, cel_runtime.activation({})))
    ]


def _activation(names: frozenset[str], view: View) -> Any:
    from evalkit.assertions import cel_runtime

    rounded: dict[float, int] = view.cached("rounded", dict)

    def admitted(name: str) -> Any:
        value = view.need(name)
        value = view.all_fields()[name] if name == "history" else value
        is_partial = _unseen_action(frozenset([name]), view)
        return cel_runtime.admit(_without_unseen(value) if is_partial else value, rounded)

    return cel_runtime.activation(
        {
            name: view.cached(
                ("cel", name), functools.partial(admitted, name), uses_item=name == "item"
            )
            for name in sorted(names)
        }
    )
