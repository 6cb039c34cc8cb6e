"""Builds what assertions see of each turn, and of the whole conversation."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from evalkit.assertions.view import View
from evalkit.model.case import Case
from evalkit.model.trial import Exchange

_JOINED = ("text", "actions", "prompts")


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
    """All inputs, replies, actions and prompts, with the last state and trace.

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
            fields[name] = joined
    usages = [turn["usage"] for turn in turns if isinstance(turn.get("usage"), dict)]
    if usages:
        fields["usage"] = _total(usages)
    return View(fields)


def _total(usages: list[dict[str, Any]]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for usage in usages:
        for key, value in usage.items():
            adds_up = type(value) in (int, float) and type(total.get(key)) in (int, float)
            total[key] = total[key] + value if adds_up else value
    return total
