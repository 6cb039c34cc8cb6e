"""Builds what assertions look at: a view of one turn, or of a whole conversation."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from msgspec import UNSET

from evalkit.assertions.text import Text
from evalkit.core.cases import Case
from evalkit.core.errors import NotObserved
from evalkit.core.trials import Exchange, mark_unseen

T = TypeVar("T")

_OF_A_WORKSPACE = ("changed", "files", "diff")
OBSERVED = (
    "text",
    "state",
    "actions",
    "prompts",
    "trace",
    "usage",
    "requests",
    "commands",
    "skills",
    *_OF_A_WORKSPACE,
)
FIELDS = (
    *OBSERVED,
    *("action_names", "input", "turn", "given", "expected", "tags"),
    *("seconds", "history", "before", "item"),
)

_KEYS_OF_ONE = {
    "prompts": {"text", "to", "kind"},
    "actions": {"name", "args", "status", "result"},
    "requests": {"method", "url", "json", "status"},
}
_WHY_ABSENT = {
    **dict.fromkeys(_OF_A_WORKSPACE, "no files were observed; give the case a `workspace`"),
    "before": "there is no `before`: this is the first turn, or the previous one gave no state",
    "item": "there is no `item`: only an invariant with `each` has one",
    "expected": "the case has no `expected`; add it to the case",
    "given": "the case has no `given`; add it to the case",
    "actions": "`actions` was not observed; have the agent report them, as [] if it took none",
    "requests": "`requests` was not observed; only the tap sees them, so set tap = true",
}

_JOINED = ("text", "actions", "prompts", "requests", "commands", "skills")


class NotWhole(NotObserved):
    """A field was observed, but something may be missing from it."""


class View:
    """The fields that assertions see, as plain JSON data.

    A field that was not observed has no key.
    """

    __slots__ = ("_cache", "_reply", "fields", "turns", "whole")

    def __init__(self, fields: dict[str, Any], turns: Sequence["View"] = ()) -> None:
        self.fields = fields
        self.turns = turns
        """For a view of several turns, the view of each."""
        self.whole: View | None = None
        """For a view with an item, the view that it was made from."""
        self._cache: dict[Hashable, Any] = {}
        self._reply: Text | None = None

    def with_item(self, item: Any) -> "View":
        view = View({**self.fields, "item": item})
        view.whole = self.whole or self
        return view

    def as_seen(self) -> "View":
        """Returns a view that takes what was seen for all that there is."""
        return View({**self.fields, "unseen": {}}, [turn.as_seen() for turn in self.turns])

    def need(self, name: str) -> Any:
        if why := self.fields.get("unseen", {}).get(name):
            raise NotWhole(f"`{name}` may not be whole: {why}")
        if name in self.fields:
            return self.fields[name]
        if name == "action_names":
            return [action["name"] for action in self.need("actions")]
        raise NotObserved(
            _WHY_ABSENT.get(name)
            or f"`{name}` was not observed; have the agent report it, or check something else"
        )

    def item_is_of(self, name: str) -> bool:
        """Says, by its shape, whether `item` is a prompt, an action or a request."""
        item = self.fields.get("item")
        return isinstance(item, dict) and item.keys() >= _KEYS_OF_ONE[name]

    def in_scope(self, name: str) -> Any:
        """Returns the prompts or actions in question: the item, if it is one, or else all."""
        return [self.fields["item"]] if self.item_is_of(name) else self.need(name)

    def all_fields(self) -> dict[str, Any]:
        """Returns the fields with those derived from them, less any that is not whole."""
        fields = _with_names(self.fields)
        if "history" in fields:
            turns = enumerate(fields["history"], 1)
            history = [{"turn": number, **_with_names(turn)} for number, turn in turns]
            return {**fields, "history": history}
        return fields

    def cached(self, key: Hashable, make: Callable[[], T], *, uses_item: bool = False) -> T:
        cache = (self if uses_item else self.whole or self)._cache
        if key not in cache:
            cache[key] = make()
        found: T = cache[key]
        return found

    def reply(self) -> Text:
        if self._reply is None:
            self._reply = self.whole.reply() if self.whole else Text(self.need("text"))
        return self._reply

    def prompts(self) -> list[Text]:
        return self.cached(
            "prompts",
            lambda: [Text(one["text"]) for one in self.in_scope("prompts")],
            uses_item=self.item_is_of("prompts"),
        )


def gaps_in(value: Any, path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], str]]:
    """Lists the path of each field or part of an action that may be missing, with the reason."""
    if isinstance(value, list):
        return [gap for at, item in enumerate(value) for gap in gaps_in(item, (*path, at))]
    if not isinstance(value, dict):
        return []
    own = dict.fromkeys(value.get("not_captured", ()), f"{value.get('name')} did not show it")
    own |= value.get("unseen", {})
    if "actions" in own:
        own["action_names"] = own["actions"]
    gaps = [((*path, key), f"`{key}` was not observed whole: {why}") for key, why in own.items()]
    inner = (key for key in ("history", "actions", "item") if key in value and key not in own)
    return gaps + [gap for key in inner for gap in gaps_in(value[key], (*path, key))]


def _with_names(fields: dict[str, Any]) -> dict[str, Any]:
    hidden = {"unseen", "asides", *fields.get("unseen", ())}
    fields = {name: value for name, value in fields.items() if name not in hidden}
    if "actions" not in fields:
        return fields
    return {**fields, "action_names": [action["name"] for action in fields["actions"]]}


def turn_views(case: Case, exchanges: Sequence[Exchange]) -> list[View]:
    shared = {"given": case.starts_from, "tags": list(case.tags)}
    if case.expected is not UNSET:
        shared["expected"] = case.expected
    history: list[dict[str, Any]] = []
    views = []
    for index, exchange in enumerate(exchanges):
        own = {"input": exchange.input, "seconds": exchange.seconds, **exchange.observation}
        fields = {**shared, **own, "turn": index + 1, "history": history}
        if index < len(case.turns) and case.turns[index].expected is not UNSET:
            fields["expected"] = case.turns[index].expected
        if history and "state" in history[-1]:
            fields["before"] = history[-1]["state"]
        views.append(View(fields))
        history = [*history, own]
    return views


def whole_view(case: Case, views: Sequence[View], *, partial: bool = False) -> View:
    """Returns a view of all inputs, replies, actions and prompts, with the last state and trace.

    A field that some turn lacks is absent, unless `partial` asks for what there is of it.
    """
    if len(views) == 1:
        only = views[0]
        if case.expected is UNSET or only.fields["expected"] is case.expected:
            return only
        return View({**only.fields, "expected": case.expected})
    turns = [view.fields for view in views]
    fields = dict(turns[-1], seconds=sum(turn["seconds"] for turn in turns))
    fields.pop("expected", None)
    if case.expected is not UNSET:
        fields["expected"] = case.expected
    if all(isinstance(turn["input"], str) for turn in turns):
        fields["input"] = "\n".join(turn["input"] for turn in turns)
    for name in _JOINED:
        parts = [turn[name] for turn in turns if name in turn]
        fields.pop(name, None)
        if len(parts) == len(turns) or (partial and parts):
            joined = "\n".join(parts) if name == "text" else [x for part in parts for x in part]
            if name == "actions":  # a call that waited for approval counts once, where it ran
                joined = [action for part in parts for action in part if "waited" not in action]
            fields[name] = joined
    for turn in turns:
        for name, why in turn.get("unseen", {}).items():
            if name in (*_JOINED, "usage"):
                mark_unseen(fields, why, name)
    if asides := [turn["asides"] for turn in turns if "asides" in turn]:
        fields["asides"] = "\n".join(asides)
    usages = [turn["usage"] for turn in turns if isinstance(turn.get("usage"), dict)]
    if usages:
        fields["usage"] = _total_usage(usages)
    return View(fields, views)


def _total_usage(usages: list[dict[str, Any]]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for usage in usages:
        for key, value in usage.items():
            adds_up = type(value) in (int, float) and type(total.get(key)) in (int, float)
            total[key] = total[key] + value if adds_up else value
    return total
