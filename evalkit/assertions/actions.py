"""Compares the actions that an agent took, or the requests that it sent, with matchers."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from evalkit.assertions.values import NEGATED, Difference, Mode, Table, compare, options_in, pair
from evalkit.assertions.view import View
from evalkit.core.trials import Mismatch, outcome_of
from evalkit.core.wording import clip, count, nearest, show
from evalkit.syntax.url_patterns import url_regex

Action = dict[str, Any]

LONG_FORM_KEYS = ("is", "order", "others", "among")


def is_long_form(spec: Any) -> bool:
    return isinstance(spec, dict) and any(key in spec for key in LONG_FORM_KEYS)


def as_list(spec: Any) -> list[Any]:
    return spec if isinstance(spec, list) else [spec]


def require(
    matchers: Sequence[Any], rank: int, view: View, field: str = "actions"
) -> Mismatch | None:
    actions = view.in_scope(field)
    # The entry holds on to `matchers`, so that its id cannot pass to another list.
    _, table, paired = view.cached(
        ("pairing", id(matchers)),
        lambda: _pair(matchers, actions),
        uses_item=view.item_is_of(field),
    )
    if rank in paired:
        return None
    if doubt := next((cell for cell in table[rank] if cell and cell.undecided), None):
        certain = options_in([table[row] for row in paired], hopeful=False)
        if len(pair(certain + options_in([table[rank]], hopeful=True))) > len(paired):
            raise doubt.error()
    return _lacking(matchers[rank], table[rank], actions, set(paired.values()), field[:-1])


def forbid(matcher: Any, view: View, field: str = "actions") -> Mismatch | None:
    doubt, noun = None, field[:-1]
    for number, action in enumerate(view.in_scope(field), 1):
        found = _screen(matcher, action)
        if found is None:
            place = "" if view.item_is_of(field) else f" as {noun} {number}"
            return Mismatch(f"no {noun} {_wanted(matcher)}", _call(action) + place)
        if found.undecided:
            doubt = doubt or found
    if doubt:
        raise doubt.error()
    return None


def exactly(spec: Any, view: View) -> Mismatch | None:
    form = spec if is_long_form(spec) else {"is": spec}
    matchers, actions = as_list(form["is"]), view.in_scope("actions")
    if "among" in form:
        actions = [action for action in actions if _is_among(as_list(form["among"]), action)]
    ordered, alone = form.get("order") != "any", form.get("others") != "allow"
    if ordered and alone and len(matchers) == len(actions):
        pairs = zip(matchers, actions, strict=True)
        if not any(_compare(matcher, action) for matcher, action in pairs):
            return None
    _, table, paired = _pair(matchers, actions)
    if not alone or len(matchers) == len(actions):
        if _fits(table, ordered, hopeful=False):
            return None
        if _fits(table, ordered, hopeful=True):
            raise next(cell for row in table for cell in row if cell and cell.undecided).error()
    expected = (
        f"{'exactly' if alone else 'at least'} the actions {_listed(map(_wanted, matchers))}"
        if matchers
        else "no actions"
    )
    if len(matchers) > 1:
        expected += " in this order" if ordered else " in any order"
    if "among" in form:
        expected += f" among {show(form['among'])}"
    is_detailed = actions and any(isinstance(matcher, dict) for matcher in matchers)
    seen = _listed(map(_call, actions)) if is_detailed else _names(actions)
    return Mismatch(expected, seen, _diagnosis(matchers, actions, table, paired, alone))


def _as_value_matcher(matcher: Any) -> Any:
    if isinstance(matcher, str):
        return {"name": matcher}
    spelled = dict(matcher)
    if isinstance(matcher.get("url"), str):
        spelled["url"] = {"$regex": url_regex(matcher["url"])}
    if "$in" in matcher:
        spelled["$in"] = [_as_value_matcher(option) for option in matcher["$in"]]
    if "$not" in matcher:
        spelled["$not"] = _as_value_matcher(matcher["$not"])
    return spelled


def _other_name(matcher: Any, action: Action) -> Difference | None:
    if isinstance(matcher, str):
        same = matcher == action["name"]
        return None if same else Difference("name", "be", matcher, action["name"])
    naming = {key: matcher[key] for key in ("name", "method", "url") if key in matcher}
    return compare(_as_value_matcher(naming), action) if naming else None


def _compare(matcher: Any, action: Action) -> Difference | None:
    if (found := _other_name(matcher, action)) or isinstance(matcher, str):
        return found
    return _not_captured(matcher, action) or compare(_as_value_matcher(matcher), action)


def _not_captured(matcher: Any, action: Action) -> Difference | None:
    """Returns an undecided difference if the matcher needs what was not observed."""
    if not isinstance(matcher, dict):
        return None
    unseen = {key: why_unseen(action) for key in action.get("not_captured", ())}
    if "actor" not in action:
        unseen["actor"] = "Who acted was not observed. Set tap.actors, or have the agent report it."
    doubts = {
        key: Difference(key, "be", matcher[key], None, why, undecided=True)
        for key, why in unseen.items()
        if key in matcher
    }
    for key in ("$in", "$not"):
        cells = [_compare(option, action) for option in as_list(matcher.get(key, []))]
        if None not in cells and (doubt := next((c for c in cells if c and c.undecided), None)):
            doubts[key] = doubt
    if not doubts:
        return None
    rest = {key: wanted for key, wanted in matcher.items() if key not in doubts}
    return compare(_as_value_matcher(rest), action) or next(iter(doubts.values()))


def why_unseen(action: Action) -> str:
    if "status" not in action["not_captured"]:
        return "That was not observed. Have the traces capture content."
    return (
        f"The outcome of {action['name']} was not observed, since no result was sent to the "
        "model. Stub the tool, have the agent report its actions, or check only the call."
    )


def _screen(matcher: Any, action: Action) -> Difference | None:
    """Compares an action with a forbidden one.

    No match lets it pass, so any doubt is reported as undecided.
    """
    if (found := _other_name(matcher, action)) or isinstance(matcher, str):
        return found
    if list(matcher) == ["$in"]:
        return _screen_any(matcher["$in"], action)
    if found := _other_status(matcher, action) or _not_captured(matcher, action):
        return _of_call(found, action)
    # With no name the matcher meets every tool, and most rightly lack its arguments.
    mode = NEGATED if "name" in matcher or "url" in matcher else Mode(negated=True)
    if action.get(data := "json" if "url" in action else "args") is None:
        action = {**action, data: {}}
    found = compare(_as_value_matcher(matcher), action, "", mode)
    if found and action.get("status") is None and "status" in matcher:
        rest = {key: wanted for key, wanted in matcher.items() if key != "status"}
        if _screen(rest, action) is None:
            note = "The agent reported no status. Report one, or leave `status` out."
            found = Difference("status", "be", matcher["status"], None, note, undecided=True)
    return found and _of_call(found, action)


def _other_status(matcher: Any, action: Action) -> Difference | None:
    """Compares the status first: a refused call failed, however garbled its arguments were."""
    is_unseen = action.get("status") is None or "status" in action.get("not_captured", ())
    if "status" not in matcher or is_unseen:
        return None
    # A request's status is a number or `unknown`, so another type there is no slip.
    mode = Mode() if "url" in action else NEGATED
    return compare(matcher["status"], action["status"], "status", mode)


def _of_call(found: Difference, action: Action) -> Difference:
    return replace(found, path=f"{_name(action)}'s {found.path}")


def _screen_any(matchers: list[Any], action: Action) -> Difference | None:
    found = [cell for matcher in matchers if (cell := _screen(matcher, action))]
    return max(found, key=lambda cell: cell.undecided) if len(found) == len(matchers) else None


def _is_among(matchers: list[Any], action: Action) -> bool:
    found = _screen_any(matchers, action)
    if found and found.undecided:
        raise found.error()
    return found is None


def _pair(matchers: Sequence[Any], actions: list[Action]) -> tuple[Any, Table, dict[int, int]]:
    table = [[_compare(matcher, action) for action in actions] for matcher in matchers]
    return matchers, table, pair(options_in(table, hopeful=False))


def _fits(table: Table, ordered: bool, *, hopeful: bool) -> bool:
    options = options_in(table, hopeful=hopeful)
    if not ordered:
        return len(pair(options)) == len(table)
    last: int | None = -1
    for row in options:
        last = next((at for at in row if last is not None and at > last), None)
    return last is not None


def _diagnosis(
    matchers: list[Any], actions: list[Action], table: Table, paired: dict[int, int], alone: bool
) -> str:
    taken = set(paired.values())
    for row, matcher in enumerate(matchers):
        if row not in paired:
            advice = _lacking(matcher, table[row], actions, taken).advice
            return f"Missing: {_wanted(matcher)}. {advice}".rstrip()
    extra = [action for at, action in enumerate(actions) if at not in taken]
    if alone and extra:
        return f"Not expected: {_listed(map(_call, extra[:10]))}."
    return "The order differs."


def _lacking(
    matcher: Any,
    row: list[Difference | None],
    actions: list[Action],
    taken: set[int],
    noun: str = "action",
) -> Mismatch:
    one = "an action" if noun == "action" else f"a {noun}"
    expected, seen = f"{one} {_wanted(matcher)}", _names(actions, noun)
    near = [
        (action, found)
        for at, (action, found) in enumerate(zip(actions, row, strict=True))
        if found and at not in taken and not _other_name(matcher, action)
    ]
    if near:
        action, found = min(near, key=lambda entry: _distance(matcher, entry[0]))
        detail = str(found.mismatch())
        return Mismatch(expected, _call(action), f"In the closest call, {detail}")
    if fitting := row.count(None):
        advice = f"Each item needs {one} of its own, and only {count(fitting, noun)} fit."
        return Mismatch(expected, seen, advice)
    name = matcher if isinstance(matcher, str) else matcher.get("name")
    names = list(map(_name, actions))
    guess = nearest(name, names) if isinstance(name, str) and name not in names else None
    return Mismatch(expected, seen, f"Did you mean {show(guess)}?" if guess else "")


def _distance(matcher: Any, value: Any) -> int:
    """Counts the parts of a matcher that differ from the value."""
    if isinstance(matcher, dict) and isinstance(value, dict):
        if isinstance(matcher.get("$exact"), dict):
            return _distance(matcher["$exact"], value)
        return sum(
            _distance(wanted, value[key]) if key in value else 1 for key, wanted in matcher.items()
        )
    return compare(matcher, value) is not None


def _wanted(matcher: Any) -> str:
    return clip(matcher) if isinstance(matcher, str) else show(matcher)


def _name(action: Action) -> str:
    return f"{action['method']} {action['url']}" if "url" in action else action["name"]


def _call(action: Action) -> str:
    args = show(data) if (data := action.get("args") or action.get("json")) else ""
    status = f" with status {outcome_of(action)}" if action.get("status") else ""
    return f"{clip(_name(action))}({args}){status}"


def _names(actions: list[Action], noun: str = "action") -> str:
    return _listed(map(_name, actions)) if actions else f"no {noun}s"


def _listed(parts: Iterable[str]) -> str:
    return f"[{clip(', '.join(parts), 400)}]"
