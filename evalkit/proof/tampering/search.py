"""Searches for an edit to what was observed that makes an assertion fail."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from pathlib import Path
from random import Random
from typing import Any

from evalkit.assertions import cel_syntax
from evalkit.assertions.expressions import mentions, value_of
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering import (
    MARK,
    FieldPath,
    Tamper,
    ViewFields,
    action_examples,
    in_json_reply,
    insertions,
    pattern_examples,
    places,
    request_example,
    rewrites,
    steps_to,
    unlike,
)
from evalkit.assertions.values import MISSING, kind_of, parse_json
from evalkit.assertions.view import FIELDS, OBSERVED, View
from evalkit.core.cases import Assertion, Invariant
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import STATUSES, Action, Prompt
from evalkit.proof.control import dotted
from evalkit.runner.grading import Grader, subjects_of
from evalkit.suite.imports import module_file
from evalkit.syntax.code.references import parsed

_EDITABLE = (*OBSERVED, "before", "history", "seconds")
_SUPPLIED = ("input", "given", "expected")
_MOST_TERMS = 200

Steps = tuple[str, ...]
Term = Steps | str | int | float
"""A path, or a literal."""

_VALUES_KEPT = 6
_LONGEST_REPEATED = 100
_TURNS_SURVEYED = 2000

_ROUNDS = ((8, 150), (60, 150), (6, 3000))
"""How many views to try, and how many edits on each: cheap and wide before deep."""


class Hints:
    """The paths and literals that an expression or a Python check names.

    `near` gives each path the literals after it.
    """

    def __init__(
        self, assertion: Assertion, invariant: Invariant | None, folders: Sequence[Path]
    ) -> None:
        each = invariant.each if invariant else ""
        source = kind_named(assertion.kind).expression(assertion.spec)
        terms = _of_expression(source) if source else _of_check(assertion.spec, folders)
        self.near: dict[Steps, list[Any]] = {}
        self._literals: list[Any] = []
        self.words: set[str] = set()
        latest: list[Any] = []
        for term in islice(chain(_of_expression(each), terms), _MOST_TERMS):
            if isinstance(term, tuple):
                latest = self.near.setdefault(term, [])
                self.words.update(term)
            else:
                values = list(dict.fromkeys(_around(term)))
                latest += values
                self._literals += values
                self.words.add(str(term))
        # A function may read more than its source shows.
        named = {*mentions(source)} if source else {*self.words, *OBSERVED, *_SUPPLIED}
        named |= mentions(each) | ({"actions"} if "action_names" in named else set())
        # A case fixes its input, while an invariant must hold for any.
        editable = (*_EDITABLE, "input") if invariant else _EDITABLE
        self.fields = [name for name in editable if name in named]
        self._supplied = [name for name in _SUPPLIED if name in named]

    def literals(self, fields: dict[str, Any]) -> list[Any]:
        """Returns the assertion's literals, and the input's and case's values that it reads."""
        found = list(dict.fromkeys(self._literals))
        for name in (name for name in self._supplied if name in fields):
            leaves = (v for _, v in places(fields[name], ()) if not isinstance(v, dict | list))
            found += islice(leaves, 20)
        return found


def _around(literal: str | int | float) -> Iterator[Any]:
    yield literal
    if not isinstance(literal, str):
        yield from (literal + 1, literal - 1)
    elif re.search(r"[\\\[(|*+?]", literal):
        yield from pattern_examples(literal)


def _of_expression(source: str) -> Iterator[Term]:
    tokens, names = cel_syntax.tokens(source), set(cel_syntax.names(source))
    for at, token in enumerate(tokens):
        if at in names:
            if token not in ("in", "null"):
                yield tuple(cel_syntax.path_at(source, at))
        elif cel_syntax.is_string(token) or (token.isdecimal() and tokens[at - 1] != "."):
            if token.isdecimal():
                fraction = f".{tokens[at + 2]}" if tokens[at + 1] == "." else ""
                token = ("-" if tokens[at - 1] == "-" else "") + token + fraction
            try:
                literal = value_of(token, View({}))
            except CannotCheck:
                continue
            if isinstance(literal, str | int | float):
                yield literal


def _of_check(target: str, folders: Sequence[Path]) -> Iterator[Term]:
    """Yields the terms in a Python check, and in the constants and helpers that it names.

    Nothing is imported.
    """
    module, _, name = target.partition(":")
    waiting, known = [(module, name.partition(".")[0])], set()
    while waiting:
        if (wanted := waiting.pop(0)) in known:
            continue
        known.add(wanted)
        module, name = wanted
        for statement in _statements(module, folders):
            if isinstance(statement, ast.ImportFrom):
                package = module.split(".")[: -statement.level] if statement.level else []
                home = ".".join(filter(None, [*package, statement.module]))
                waiting += [(home, a.name) for a in statement.names if (a.asname or a.name) == name]
            elif _defines(statement, name):
                yield from _terms(statement)
                waiting += [(module, n.id) for n in ast.walk(statement) if isinstance(n, ast.Name)]


def _statements(module: str, folders: Sequence[Path]) -> list[ast.stmt]:
    file = module_file(module, folders)
    tree = file and parsed(file.read_text(errors="replace"))
    return tree.body if tree else []


def _defines(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name
    return any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        for node in ast.walk(statement)
    )


def _terms(node: ast.AST) -> Iterator[Term]:
    match node:
        case ast.Expr(value=ast.Constant()):
            return  # a docstring
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            yield -number
        case ast.Constant(value=str() | int() | float() as literal):
            if not isinstance(literal, bool):
                yield literal
        case _ if len(steps := _path_steps(node)) > 1:
            # The turn is a parameter, with any name.
            yield steps[1:] if steps[1] in FIELDS else steps
        case ast.Call(func=ast.Attribute(value=owner), args=arguments):
            yield from (term for part in (owner, *arguments) for term in _terms(part))
        case _:
            yield from (term for part in ast.iter_child_nodes(node) for term in _terms(part))


def _path_steps(node: ast.AST) -> Steps:
    """Returns the steps of a path such as turn.state["order"].get("id"), if the node is one."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case (
            ast.Attribute(value=owner, attr=key)
            | ast.Subscript(value=owner, slice=ast.Constant(value=key))
            | ast.Call(
                func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=key), *_]
            )
        ) if steps := _path_steps(owner):
            return (*steps, str(key))
    return ()


class SeenValues:
    """The values that each place held in the run. The items of a list share one place."""

    def __init__(self, observed: Sequence[ViewFields]) -> None:
        self._values: dict[FieldPath, list[Any]] = {}
        for fields in observed[:: len(observed) // _TURNS_SURVEYED + 1]:
            for name in OBSERVED:
                for path, value in places(fields[name], (name,)) if name in fields else ():
                    known = self._values.setdefault(_without_indexes(path), [])
                    if len(known) < _VALUES_KEPT and value not in known:
                        known.append(value)

    def at(self, path: FieldPath) -> list[Any]:
        if path[0] == "before":
            path = ("state", *path[1:])
        return self._values.get(_without_indexes(path[2:] if path[0] == "history" else path), [])


def general_edits(hints: Hints, fields: ViewFields, seen: SeenValues) -> Iterator[Tamper]:
    found = [
        place for name in hints.fields if name in fields for place in places(fields[name], (name,))
    ]
    found.sort(key=lambda place: _is_unnamed(place[0], hints))
    literals = hints.literals(fields)
    # Turn by turn through all places, so that a cap on edits leaves none of them untried.
    streams = [_at(path, value, literals, seen) for path, value in found]
    if "text" in hints.fields and isinstance(data := _as_json(fields.get("text")), dict | list):
        streams += [
            (in_json_reply(edit, data) for edit in _at(path, value, literals, seen))
            for path, value in places(data, ("json",))
        ]
    known = {path for path, _ in found}
    named = (steps_to(fields, ".".join(steps)) for steps in hints.near if steps[0] in hints.fields)
    absent = [path for path in named if path not in known]
    streams += [(Tamper(path, value) for value in (*literals, MARK)) for path in absent]
    while streams:
        batches = [(stream, list(islice(stream, 3))) for stream in streams]
        streams = [stream for stream, batch in batches if batch]
        yield from chain.from_iterable(batch for _, batch in batches)


def _as_json(reply: str | None) -> Any:
    try:
        return parse_json(reply or "")
    except (ValueError, CannotCheck):
        return None


def _is_unnamed(path: FieldPath, hints: Hints) -> bool:
    keys = [step for step in path[1:] if isinstance(step, str)]
    return bool(keys) and keys[-1] not in hints.words


def _at(path: FieldPath, value: Any, literals: list[Any], seen: SeenValues) -> Iterator[Tamper]:
    phrases = [literal for literal in literals if isinstance(literal, str)]
    is_action_field = "actions" in path[-3:-2]
    if path[-1] == "text" and isinstance(value, str):
        short = [phrase for phrase in phrases if len(phrase) <= _LONGEST_REPEATED]
        together = [" ".join(short), f" {MARK} ".join(short * 100)] if short else []
        versions = chain(*(insertions(each, value) for each in phrases + together), rewrites(value))
        noun = "the reply" if path == ("text",) else "a prompt" if "prompts" in path else "a reply"
        yield from (Tamper(path, changed, f"{says} {noun}") for says, changed in versions)
    elif is_action_field and path[-1] == "status":
        yield from (Tamper(path, status) for status in STATUSES if status != value)
        return
    elif isinstance(value, list):
        items = [*seen.at((*path, 0)), *value[:1]]
        if path[-1] == "actions":
            items = [*action_examples(phrases), *items, *action_examples(MARK)]
        elif path[-1] == "requests":
            items += [request_example() | {"url": phrase} for phrase in (*phrases, MARK)]
        elif path[-1] == "prompts":
            items += [{"text": phrase, "to": None, "kind": None} for phrase in (*phrases, MARK)]
        elif not any(isinstance(item, dict) for item in items):
            items = [*literals, *items]
        yield Tamper(path, [])
        for item in items:
            yield from (Tamper(path, [*value, *[item] * times]) for times in (1, 2, 100))
        yield from (Tamper(path, [item, *value]) for item in items)
        if len(path) == 1:
            yield Tamper(path, value[::-1])
            return
    elif isinstance(value, dict):
        yield from (Tamper((*path, key), MARK) for key in phrases if key not in value)
    named = [literal for literal in literals if value is None or _alike(literal, value)]
    others = (*named[:2], *unlike(value), *named[2:], *seen.at(path), *_redated(value))
    yield from (Tamper(path, other) for other in others if other != value)
    if len(path) > 1 and not is_action_field:
        yield from (Tamper(path, other) for other in (MISSING, None))


def _redated(value: Any) -> list[str]:
    """Returns a text with its first digit changed, so that a date or a version keeps its form."""
    return [re.sub(r"\d", digit, value, count=1) for digit in "19" if isinstance(value, str)]


def _alike(one: Any, other: Any) -> bool:
    return kind_of(one) == kind_of(other)


def _without_indexes(path: FieldPath) -> FieldPath:
    return tuple(0 if isinstance(step, int) else step for step in path)


class EditSearch:
    """Tries edits on assertions.

    `folders` hold the Python checks, and `noticed` gathers the paths whose edit broke one.
    """

    def __init__(self, grader: Grader, seen: SeenValues, folders: Sequence[Path]) -> None:
        self._grader, self._seen, self._folders = grader, seen, folders
        self.noticed: set[str] = set()

    def failing_edit(
        self, assertion: Assertion, views: Sequence[View], invariant: Invariant | None = None
    ) -> str | None:
        """Describes an edit that makes the assertion fail while its `when` still holds."""
        for view, edits in self._attempts(assertion, views, invariant):
            if self._fails(assertion, view, edits, invariant):
                for edit in edits if len(edits) > 1 else ():
                    fewer = [other for other in edits if other is not edit]
                    edits = fewer if self._fails(assertion, view, fewer, invariant) else edits
                self.noticed.update(dotted(e.path) for e in edits if e.value not in (MISSING, None))
                return ", and ".join(map(str, edits))
        return None

    def _attempts(
        self, assertion: Assertion, views: Sequence[View], invariant: Invariant | None
    ) -> Iterator[tuple[View, Sequence[Tamper]]]:
        kind = kind_named(assertion.kind)
        if not kind.is_open:
            for view in _spread(views, _ROUNDS[0][0]):
                yield from ((view, [edit]) for edit in kind.edits(assertion, view.fields))
            return
        hints = Hints(assertion, invariant, self._folders)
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
        self, assertion: Assertion, view: View, edits: Sequence[Tamper], invariant: Invariant | None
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


def _could_be_observed(fields: ViewFields) -> bool:
    """Says whether an adapter could report these fields.

    An impossible status would prove a misspelt assertion.
    """
    shapes = {"actions": Action.__annotations__.keys(), "prompts": Prompt.__annotations__.keys()}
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


def paired_edits(
    hints: Hints, fields: ViewFields, seen: SeenValues
) -> Iterator[tuple[Tamper, Tamper]]:
    """Yields pairs of edits, for an expression such as `a || b` that no single edit can break."""
    edits = list(islice(general_edits(hints, fields, seen), _PAIRED))
    return (pair for pair in combinations(edits, 2) if pair[0].path != pair[1].path)


def mixed_edits(hints: Hints, fields: ViewFields, seen: SeenValues) -> Iterator[list[Tamper]]:
    """Yields random sets of edits to the paths that the assertion names."""
    random = Random(0)
    general: dict[object, list[Tamper]] = {}
    for edit in islice(general_edits(hints, fields, seen), _MIXES):
        general.setdefault(edit.path, []).append(edit)
    direct = [
        [[Tamper(path, value) for value in near if path != ("text",)], general.get(path, [])]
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
                blank = request_example() if path[-1] == "requests" else blank
                models = [blank, *items, *seen.at((*path, 0))]
                added = [_item(random.choice(models), paths, random) for _ in range(2)]
                edits.append(Tamper(path, [*items, *added[: random.randint(1, 2)]]))
        yield edits


def _item(model: Any, paths: dict[Steps, list[Any]], random: Random) -> Any:
    """For `actions.exists(a, a.name == "pay" && a.args.amount > 100)`: such an action."""
    for steps, near in paths.items():
        if random.random() < 0.8:
            model = Tamper(steps, random.choice(near or [MARK, True, False])).applied_to(model)
    return model
