"""What assertions look at: one turn, or a whole conversation."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from evalkit.assertions.text import Text
from evalkit.model.errors import NotObserved

T = TypeVar("T")

OBSERVED = ("text", "state", "actions", "prompts", "trace", "usage")
FIELDS = (
    *OBSERVED,
    *("action_names", "input", "turn", "given", "expected", "tags"),
    *("seconds", "history", "before", "item"),
)

_KEYS_OF_ONE = {"prompts": {"text", "to", "kind"}, "actions": {"name", "args", "status", "result"}}
_WHY_ABSENT = {
    "before": "there is no `before`: this is the first turn, or the previous one gave no state",
    "item": "there is no `item`: only an invariant with `each` has one",
    "expected": "the case has no `expected`; add it to the case",
    "given": "the case has no `given`; add it to the case",
    "actions": "`actions` was not observed; have the agent report them, as [] if it took none",
}


class View:
    """`fields` is plain JSON data. A field that was not observed has no key."""

    __slots__ = ("_cache", "_reply", "fields", "whole")

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.whole: View | None = None
        """For a view with an item, the view that it was made from."""
        self._cache: dict[Hashable, Any] = {}
        self._reply: Text | None = None

    def with_item(self, item: Any) -> "View":
        view = View({**self.fields, "item": item})
        view.whole = self.whole or self
        return view

    def need(self, name: str) -> Any:
        if name in self.fields:
            return self.fields[name]
        if name == "action_names":
            return [action["name"] for action in self.need("actions")]
        raise NotObserved(
            _WHY_ABSENT.get(name)
            or f"`{name}` was not observed; have the agent report it, or check something else"
        )

    def item_is_of(self, name: str) -> bool:
        """Told by its shape, so that a filtered list of prompts or actions counts too."""
        item = self.fields.get("item")
        return isinstance(item, dict) and item.keys() >= _KEYS_OF_ONE[name]

    def in_scope(self, name: str) -> Any:
        """The prompts or actions that an assertion is about: the item, if it is one, or all."""
        return [self.fields["item"]] if self.item_is_of(name) else self.need(name)

    def all_fields(self) -> dict[str, Any]:
        """The fields with those derived from them, as expressions see them."""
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


def _with_names(fields: dict[str, Any]) -> dict[str, Any]:
    if "actions" not in fields:
        return fields
    return {**fields, "action_names": [action["name"] for action in fields["actions"]]}
