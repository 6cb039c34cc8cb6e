"""Several edits at once, for an assertion that fails only when several things go wrong."""

from collections.abc import Iterator
from itertools import combinations, islice
from random import Random
from typing import Any

from evalkit.assertions.tampering.edits import Edit, Fields, places, steps_to
from evalkit.assertions.tampering.examples import MARK, action_examples
from evalkit.proof.tampering.general import Seen, general_edits
from evalkit.proof.tampering.hints import Hints, Steps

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
