"""Finds malformed assertions when they are loaded, before any agent is called."""

from collections.abc import Iterator
from typing import Any

from evalkit.assertions import cel_syntax, expressions, numbers
from evalkit.assertions.actions import LONG_FORM_KEYS, as_list, is_long_form
from evalkit.assertions.text import FORMS, bounds
from evalkit.assertions.values import OPERATORS, ORDERINGS, kind_of
from evalkit.model.wording import show, unknown
from evalkit.syntax import patterns
from evalkit.syntax.folding import fold

TEXT_KINDS = frozenset({"require_text", "forbid_text", "require_prompt", "forbid_prompt"})
ACTION_KINDS = frozenset({"require_action", "forbid_action", "action"})

TEXT_KEYS = (*FORMS, "case_sensitive", "times")
ACTION_KEYS = ("name", "args", "status", "result")
_STATUSES = ("ok", "error", "unknown")
CHOICES = {"order": ("strict", "any"), "others": ("forbid", "allow")}
# Keys of JSON data that only look like operators.
DATA_KEYS = ("$ref", "$schema", "$id", "$defs")


def faults(kind: str, spec: Any, *, has_item: bool = False) -> list[str]:
    if kind in TEXT_KINDS:
        if isinstance(spec, str) and spec.isascii() and spec.strip():
            return []
        return list(_text(spec))
    if kind in ("state", "trace", "json"):
        return list(_value(spec))
    if kind in ACTION_KINDS:
        return list(_action_list(spec) if kind == "action" else _action(spec))
    if kind == "schema":
        from evalkit.assertions import schemas

        return schemas.faults(spec)
    if kind == "expr":
        if not isinstance(spec, str) or not spec.strip():
            return [f"an expression is text that is not empty, not {show(spec)}"]
        return expressions.faults(spec, has_item)
    if kind == "judge":
        from evalkit.assertions import rubrics

        return rubrics.faults(spec, has_item=has_item)
    if kind == "builtin":
        from evalkit.assertions.placeholders import NAME

        return [] if spec == NAME else [unknown("builtin", spec, [NAME])]
    return []


def action_names(kind: str, spec: Any) -> list[str]:
    """The literal action names that a spec mentions. It may be malformed."""
    if kind == "expr" and isinstance(spec, str):
        tokens = cel_syntax.tokens(spec)
        return [
            token[1:-1]
            for at, token in enumerate(tokens)
            if tokens[at + 1 : at + 3] == ("in", "action_names")
            and token[:1] in ("'", '"')
            and tokens[at - 1] != "+"
            and tokens[at + 3] not in (".", "[")
        ]
    return list(dict.fromkeys(_names(spec))) if kind in ACTION_KINDS else []


def _names(spec: Any) -> Iterator[str]:
    return _literals(spec, ("is", "among", "name", "$in", "$not"))


def _literals(spec: Any, through: tuple[str, ...]) -> Iterator[str]:
    if isinstance(spec, str):
        yield spec
    elif isinstance(spec, list):
        for item in spec:
            yield from _literals(item, through)
    elif isinstance(spec, dict):
        for key in through:
            yield from _literals(spec.get(key), through)


def _text(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, str):
        yield from _phrase(matcher)
        return
    if not isinstance(matcher, dict):
        yield f"a text matcher is text or a mapping, not {show(matcher)}"
        return
    strangers = [key for key in matcher if key not in TEXT_KEYS]
    for key in strangers:
        yield unknown("text matcher key", str(key), TEXT_KEYS)
    forms = [form for form in FORMS if form in matcher]
    if len(forms) > 1 or not (forms or strangers):
        yield f"a text matcher takes exactly one of {', '.join(FORMS)}, not {show(matcher)}"
    for form in forms:
        yield from _text_operand(form, matcher[form])
    if not isinstance(matcher.get("case_sensitive", False), bool):
        yield f"case_sensitive is true or false, not {show(matcher['case_sensitive'])}"
    if "times" in matcher:
        yield from _times(matcher["times"])


def _text_operand(form: str, operand: Any) -> Iterator[str]:
    if form == "any":
        if not isinstance(operand, list) or not operand:
            yield f"any takes a list of one or more text matchers, not {show(operand)}"
        else:
            for option in operand:
                yield from _text(option)
    elif form == "number":
        if numbers.parse(operand) is None:
            yield f"number takes one number, such as 8 or 23,553, not {show(operand)}"
    elif not isinstance(operand, str):
        yield f"{form} takes text, not {show(operand)}"
    elif form == "regex":
        yield from _regex(operand)
    elif form != "equals":
        yield from _phrase(operand)


def _phrase(phrase: str) -> Iterator[str]:
    if not fold(phrase).strip():
        blank = " once white space and invisible characters are folded" if phrase else ""
        yield f"the pattern {show(phrase)} is empty{blank}, so it checks nothing"


def _regex(pattern: str) -> list[str]:
    return patterns.faults(pattern) if pattern else ["an empty regex matches everything"]


def _times(times: Any) -> Iterator[str]:
    limits = times if isinstance(times, dict) else {"min": times}
    if strangers := [key for key in limits if key not in ("min", "max")]:
        yield unknown("times key", str(strangers[0]), ("min", "max"))
    elif not all(type(limit) is int and limit >= 0 for limit in limits.values()):
        yield f"times takes a whole number from 0, or min and max, not {show(times)}"
    else:
        least, most = bounds(times)
        if most is None and least == 0:
            yield f"times {show(times)} allows any count, so it checks nothing"
        elif most is not None and least > most:
            yield f"times has min {least} above max {most}"


def _value(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, list):
        for item in matcher:
            yield from _value(item)
    elif isinstance(matcher, dict):
        yield from _mixture(matcher)
        for key, operand in matcher.items():
            if key in OPERATORS:
                yield from _operand(key, operand)
            elif str(key).startswith("$") and key not in DATA_KEYS:
                yield unknown("operator", key, OPERATORS)
            else:
                yield from _value(operand)
    elif matcher != matcher:
        yield "NaN equals nothing, so it cannot be matched"


def _mixture(matcher: dict[str, Any]) -> Iterator[str]:
    plain = [key for key in matcher if not str(key).startswith("$")]
    if matcher.get("$absent") is True and len(matcher) > 1:
        yield "`$absent: true` stands alone: an absent value can match nothing else"
    for name in ("$regex", "$unordered", *ORDERINGS):
        if plain and name in matcher:
            yield f"{name} cannot stand beside the key {show(plain[0])}: it never fits a mapping"
    if plain and not isinstance(matcher.get("$exact", True), bool):
        yield f"move the key {show(plain[0])} inside $exact, or write `$exact: true` beside it"
    if isinstance(matcher.get("$exact"), bool) and not plain:
        yield "`$exact: true` needs keys beside it; for an empty mapping write `$exact: {}`"


def _operand(name: str, operand: Any) -> Iterator[str]:
    if name in ORDERINGS:
        if kind_of(operand) not in ("a number", "a string") or operand != operand:
            yield f"{name} takes a number or text, not {show(operand)}"
    elif name == "$regex":
        is_text = isinstance(operand, str)
        yield from _regex(operand) if is_text else [f"$regex takes text, not {show(operand)}"]
    elif name == "$any" and operand is not True:
        yield f"$any takes true, not {show(operand)}; for a choice of values use $in"
    elif name == "$absent" and not isinstance(operand, bool):
        yield f"$absent takes true or false, not {show(operand)}"
    elif name in ("$in", "$unordered") and not isinstance(operand, list):
        yield f"{name} takes a list, not {show(operand)}"
    elif name == "$in" and not operand:
        yield "$in is empty, so nothing can match it"
    elif name == "$contains" and operand == "":
        yield "$contains is empty, so it checks nothing"
    else:
        yield from _value(operand)


def _action(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, str):
        if not matcher.strip():
            yield "an action's name cannot be empty"
        return
    if not isinstance(matcher, dict) or not matcher:
        yield f"an action matcher is a name, or a mapping such as {{name: x}}, not {show(matcher)}"
        return
    for key, operand in matcher.items():
        if key == "$not":
            yield from _action(operand)
        elif key == "$in" and isinstance(operand, list) and operand:
            for option in operand:
                yield from _action(option)
        elif key in ("$in", "$any"):
            yield from _operand(key, operand)
        elif key in OPERATORS:
            yield f"{key} cannot match a whole action; put it under name, args or result"
        elif key not in ACTION_KEYS:
            yield unknown("action key", str(key), ACTION_KEYS)
        else:
            yield from _value(operand)
            yield from _action_field(key, operand)


def _action_field(key: str, matcher: Any) -> Iterator[str]:
    if key not in ("name", "status"):
        return
    if isinstance(matcher, dict) and matcher and all(str(one)[:1] == "$" for one in matcher):
        options = matcher.get("$in")
        for option in options if isinstance(options, list) else ():
            yield from _action_field(key, option)
        if "$not" in matcher:
            yield from _action_field(key, matcher["$not"])
    elif not isinstance(matcher, str):
        if key == "name" or matcher is not None:
            yield f"an action's {key} is text, not {show(matcher)}; for a choice use $in"
    elif key == "name":
        yield from _action(matcher)
    elif matcher not in _STATUSES:
        yield unknown("status", matcher, _STATUSES)


def _action_list(spec: Any) -> Iterator[str]:
    form = spec if is_long_form(spec) else {"is": spec}
    for key, operand in form.items():
        if key in ("is", "among"):
            for matcher in as_list(operand):
                yield from _action(matcher)
        elif key not in CHOICES:
            yield unknown("key of `action`", str(key), LONG_FORM_KEYS)
        elif operand not in CHOICES[key]:
            yield unknown(f"value of {key}", str(operand), CHOICES[key])
    if "is" not in form:
        yield "the long form of `action` needs `is`, the list of actions"
    if form.get("among") == []:
        yield "among is empty, so it picks no action"
    if form.get("is") == [] and form.get("others") == "allow":
        yield "`is: []` with `others: allow` accepts any actions, so it checks nothing"
