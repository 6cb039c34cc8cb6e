"""Looks for an edited observation on which an assertion fails."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from pathlib import Path
from random import Random
from typing import Any

from evalkit.assertions.difference import MISSING
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering.edits import Edit, Fields, places, steps_to
from evalkit.assertions.tampering.examples import MARK, action_examples
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion, Invariant
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import STATUSES, Action, Prompt
from evalkit.proof.sandbox.behaviour import dotted
from evalkit.proof.tampering.general import Seen, general_edits
from evalkit.proof.tampering.hints import Hints, Steps
from evalkit.runner.grading import Grader, subjects_of

_ROUNDS = ((8, 150), (60, 150), (6, 3000))
"""How many views to try, and how many edits on each: cheap and wide before deep."""


class EditSearch:
    """`folders` hold the Python checks. `noticed` gathers the paths whose new value broke one."""

    def __init__(self, grader: Grader, seen: Seen, folders: Sequence[Path]) -> None:
        self._grader, self._seen, self._folders = grader, seen, folders
        self.noticed: set[str] = set()

    def failing_edit(
        self, assertion: Assertion, views: Sequence[View], invariant: Invariant | None = None
    ) -> str | None:
        """What made it fail. An error is no failure, and an invariant's `when` must still hold."""
        for view, edits in self._attempts(assertion, views, invariant.each if invariant else ""):
            if self._fails(assertion, view, edits, invariant):
                for edit in edits if len(edits) > 1 else ():
                    fewer = [other for other in edits if other is not edit]
                    edits = fewer if self._fails(assertion, view, fewer, invariant) else edits
                self.noticed.update(dotted(e.path) for e in edits if e.value not in (MISSING, None))
                return ", and ".join(map(str, edits))
        return None

    def _attempts(
        self, assertion: Assertion, views: Sequence[View], each: str
    ) -> Iterator[tuple[View, Sequence[Edit]]]:
        kind = kind_named(assertion.kind)
        if not kind.is_open:
            for view in _spread(views, _ROUNDS[0][0]):
                yield from ((view, [edit]) for edit in kind.edits(assertion, view.fields))
            return
        hints = Hints(assertion, each, self._folders)
        tried: dict[int, int] = {}
        for most_views, most_edits in _ROUNDS:
            for view in _spread(views, most_views):
                edits = general_edits(hints, view.fields, self._seen)
                fresh = islice(edits, tried.get(id(view), 0), most_edits)
                yield from ((view, [edit]) for edit in fresh)
                tried[id(view)] = most_edits
        longest = max(reversed(views), key=lambda view: len(view.fields.get("history", ())))
        for view in dict.fromkeys((views[0], longest)):
            ways = (way(hints, view.fields, self._seen) for way in (mixed_edits, paired_edits))
            yield from ((view, several) for several in chain(*ways))

    def _fails(
        self, assertion: Assertion, view: View, edits: Sequence[Edit], invariant: Invariant | None
    ) -> bool:
        for edit in edits:
            view = View(edit.applied_to(view.fields))
        if not _could_be_observed(view.fields):
            return False
        try:
            subjects = subjects_of(invariant, view) if invariant else [view]
            return any(self._grader.evaluator.decide(assertion, each) for each in subjects)
        except CannotCheck:
            return False
        except (KeyError, TypeError, AttributeError):
            return False  # the edit left a shape that no adapter would let through


def _could_be_observed(fields: Fields) -> bool:
    """A status or key that no action can have would prove a misspelt assertion."""
    shapes = {"actions": Action.__required_keys__, "prompts": Prompt.__required_keys__}
    return isinstance(fields.get("text", ""), str) and all(
        isinstance(item, dict) and item.keys() <= keys and item.get("status") in (*STATUSES, None)
        for name, keys in shapes.items()
        for items in [fields.get(name, [])]
        for item in (items if isinstance(items, list) else [None])
    )


def _spread(views: Sequence[View], most: int) -> Sequence[View]:
    return views[:: (len(views) - 1) // most + 1]


_PAIRED = 60
_MIXES = 500


def paired_edits(hints: Hints, fields: Fields, seen: Seen) -> Iterator[tuple[Edit, Edit]]:
    """For `a || b` where both hold, and so no single edit can do."""
    edits = list(islice(general_edits(hints, fields, seen), _PAIRED))
    return (pair for pair in combinations(edits, 2) if pair[0].path != pair[1].path)


def mixed_edits(hints: Hints, fields: Fields, seen: Seen) -> Iterator[list[Edit]]:
    """Each named path gets a value that stands near it, or a general edit, or is left alone."""
    random = Random(0)
    general: dict[object, list[Edit]] = {}
    for edit in islice(general_edits(hints, fields, seen), _MIXES):
        general.setdefault(edit.path, []).append(edit)
    direct = [
        [[Edit(path, value) for value in near if path != ("text",)], general.get(path, [])]
        for steps, near in hints.near.items()
        for name in ["actions" if steps[0] == "action_names" else steps[0]]
        if name in hints.fields and name in fields
        for path in [steps_to(fields, ".".join((name, *steps[1:])))]
    ]
    of_items: dict[str, dict[Steps, list[Any]]] = {}
    for (variable, *keys), near in hints.near.items():
        if keys and variable not in hints.fields:
            of_items.setdefault(variable, {})[tuple(keys)] = near
    lists = [
        (path, value)
        for name in hints.fields
        for path, value in places(fields.get(name), (name,))
        if of_items and isinstance(value, list) and path[-1] in hints.words
    ]
    for _ in range(_MIXES if direct or lists else 0):
        edits = [
            random.choice(options)
            for kinds in direct
            if random.random() < 0.8 and (options := random.choice(kinds) or kinds[1])
        ]
        for path, items in lists:
            if random.random() < 0.6:
                paths = random.choice(list(of_items.values()))
                blank = next(action_examples(MARK)) if path[-1] == "actions" else {}
                models = [blank, *items, *seen.at((*path, 0))]
                added = [_item(random.choice(models), paths, random) for _ in range(2)]
                edits.append(Edit(path, [*items, *added[: random.randint(1, 2)]]))
        yield edits


def _item(model: Any, paths: dict[Steps, list[Any]], random: Random) -> Any:
    """For `actions.exists(a, a.name == "pay" && a.args.amount > 100)`: such an action."""
    for steps, near in paths.items():
        if random.random() < 0.8:
            model = Edit(steps, random.choice(near or [MARK, True, False])).applied_to(model)
    return model
