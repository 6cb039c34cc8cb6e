"""Describes how a fault changed behaviour, and suggests an assertion that would notice."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from evalkit.assertions.registry import evaluate, faults
from evalkit.assertions.values import MISSING
from evalkit.assertions.view import View, turn_views, whole_view
from evalkit.core import secrets
from evalkit.core.cases import Assertion, Case, until_id
from evalkit.core.errors import CannotCheck
from evalkit.core.secrets import STAND_IN, hide_in
from evalkit.core.trials import Exchange, Observation, Trial
from evalkit.core.wording import show
from evalkit.holdout.seal import seal_of
from evalkit.proof.control import MASKED_ROOT, Control, FieldPath, divergences, dotted, observations
from evalkit.proof.copies import ProjectCopy
from evalkit.proof.findings import Change, Paste
from evalkit.suite.documents import SHEET_SUFFIXES

_WORD = re.compile(r"[A-Za-z0-9_'’]+|\S")
_PHRASE_WORDS = 4
_LONGEST = 300

Candidate = tuple[str, str, Any]

_LEAD_IN = 40
_SHOWN = 3
_TRIED = 40
"""A kind of assertion, its path, and its matcher."""


def suggest(
    case: Case, turn: int, path: FieldPath, control: Sequence[Exchange], seen: Sequence[Exchange]
) -> tuple[dict[str, Any], Paste] | tuple[None, None]:
    """Returns an assertion that passes on `control` and fails on `seen`, and where to paste it.

    A key may stand only once, so one that is taken gives way to another, and at last to `expr`.
    A changed prompt gets none: requiring its words would catch the fault, and guard no behaviour.
    """
    if path[0] == "prompts":
        return None, None
    in_turn = len(case.turns) > 1
    holder = case.turns[turn - 1] if in_turn else case
    own = [each for each in holder.assertions if each.id != until_id(case.id)]
    taken = {each.kind for each in (own if in_turn else case.all_assertions())}
    is_sheet = case.file.lower().endswith(SHEET_SUFFIXES)
    ours, theirs = control[turn - 1].observation, seen[turn - 1].observation
    good, bad = (_view(case, each, turn if in_turn else None) for each in (control, seen))
    free = (c for c in _candidates(path, ours, theirs) if c[0] not in taken and not is_sheet)
    # The whole conversation's fields may hide what one turn's show.
    scopes = [""] if in_turn or len(control) == 1 else ["", f"history[{turn - 1}]."]
    written = (("expr", "", e) for scope in scopes for e in _expressions(scope, path, ours, theirs))
    for kind, place, spec in chain(free, written):
        if _is_sound(Assertion("", kind, spec, path=place), good, bad):
            kept = [each.spec for each in own if each.kind == kind]
            value = [*kept, spec] if kept else {place: spec} if place else spec
            return {kind: value}, Paste(case.file, holder.line, in_turn, bool(kept))
    return None, None


def _view(case: Case, exchanges: Sequence[Exchange], turn: int | None) -> View:
    views = turn_views(case, exchanges)
    return views[turn - 1] if turn else whole_view(case, views)


def _is_sound(assertion: Assertion, good: View, bad: View) -> bool:
    """Says whether an assertion is fit to show, passes on `good`, and fails on `bad`."""
    spec, text = assertion.spec, msgspec.json.encode(assertion.spec)
    is_secret = hide_in(spec) != spec or STAND_IN.search(text.decode())
    if len(text) > _LONGEST or MASKED_ROOT in text or is_secret:
        return False
    try:
        is_valid = not faults(assertion.kind, spec)
        return is_valid and bool(evaluate(assertion, bad)) and not evaluate(assertion, good)
    except CannotCheck:
        return False


def _expressions(
    scope: str, path: FieldPath, control: Observation, seen: Observation
) -> Iterator[str]:
    field = str(path[0])
    if field not in control or field not in seen:
        return
    if field == "text":
        ours, theirs = control["text"], seen["text"]
        for sign, pair in (("", (ours, theirs)), ("!", (theirs, ours))):
            if phrase := _differing_phrase(*pair):
                yield f"{sign}{scope}text.contains({_literal(phrase)})"
    if path == ("actions",):
        yield f"{scope}action_names == {_literal([each['name'] for each in control[field]])}"
    value = _at(control, path)
    for may_dot in (True, False):  # a key may be a reserved word
        steps = [
            f".{step}" if may_dot and str(step).isidentifier() else f"[{_literal(step)}]"
            for step in path[1:]
        ]
        here, parent = (scope + field + "".join(part) for part in (steps, steps[:-1]))
        is_there = f"{_literal(path[-1])} in {parent}"
        if value is MISSING:
            yield f"!({is_there})"
        elif _at(seen, path) is MISSING:
            yield is_there
        else:
            yield f"{here} == {_literal(value)}"
            if isinstance(value, list):
                yield f"size({here}) == {len(value)}"


def _literal(value: Any) -> str:
    """Writes a value in CEL. Text gets single quotes, which need no escape in a case file."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    return repr(value) if isinstance(value, str) else msgspec.json.encode(value).decode()


def _candidates(path: FieldPath, control: Observation, seen: Observation) -> Iterator[Candidate]:
    field = str(path[0])
    if field not in control or field not in seen:
        return
    ours, theirs = control[field], seen[field]
    if field in ("state", "trace") and len(path) > 1:
        value = _at(ours, path[1:])
        yield field, dotted(path[1:]), {"$absent": True} if value is MISSING else value
        if value is not MISSING:
            yield field, dotted(path[1:]), {"$exact": value}
    elif field == "actions":
        yield "action", "", [action["name"] for action in ours]
        if len(path) > 2:
            action, key = _at(ours, path[1:2]), path[2]
            inner = path[3] if len(path) > 3 else None
            if isinstance(inner, str) and inner in action[key]:
                part = {inner: action[key][inner]}
                yield "require_action", "", {"name": action["name"], key: part}
            yield "require_action", "", {"name": action["name"], key: {"$exact": action[key]}}
    elif field == "text":
        yield from _phrases(ours, theirs)
        yield "require_text", "", {"equals": ours, "case_sensitive": True}


def _phrases(ours: str, theirs: str) -> Iterator[Candidate]:
    lost, gained = _differing_phrase(ours, theirs), _differing_phrase(theirs, ours)
    for verb, phrase in (("require", lost), ("forbid", gained)):
        if phrase:
            yield f"{verb}_text", "", phrase
    if lost:
        yield "require_text", "", {"contains": lost, "case_sensitive": True}


def _differing_phrase(text: str, other: str) -> str:
    """Returns a few words of `text`, from where it stops agreeing with `other`."""
    words, others = list(_WORD.finditer(text)), _WORD.findall(other)
    shared = 0
    while shared < min(len(words), len(others)) and words[shared][0] == others[shared]:
        shared += 1
    if shared >= len(words):
        return ""
    first = max(0, min(shared, len(words) - _PHRASE_WORDS))
    for last in range(min(shared + _PHRASE_WORDS, len(words)) - 1, len(words)):
        phrase = text[words[first].start() : words[last].end()]
        if phrase not in other or len(phrase) > _LONGEST:
            break
    return phrase


def _at(data: Any, path: FieldPath) -> Any:
    for step in path:
        if isinstance(data, dict) and step not in data:
            return MISSING
        data = data[step]
    return data


class Differs(NamedTuple):
    """The symptom that a field of one turn differs from the control's."""

    turn: int
    path: FieldPath


def changes_in(
    trials: Sequence[Trial], control: Control, copy: ProjectCopy
) -> list[tuple[Differs, Change]]:
    """Returns how trials differ from their control beyond its noise.

    Those with a suggested assertion come first.
    """
    return sorted(
        islice(_changes(trials, control, copy), _TRIED),
        key=lambda pair: (pair[1].suggestion is None, pair[1].field.startswith("trace")),
    )


def one_per_field(changes: Sequence[Change]) -> list[Change]:
    firsts: dict[str, Change] = {}
    for change in changes:
        firsts.setdefault(change.field, change)
    return list(firsts.values())[:_SHOWN]


def _changes(
    trials: Sequence[Trial], control: Control, copy: ProjectCopy
) -> Iterator[tuple[Differs, Change]]:
    cases, seal = {case.id: case for case in control.cases}, seal_of(copy.project)
    for trial in trials:
        ours, theirs = control.observed[trial.case], observations(trial.exchanges, copy.scratch)
        sides = _masked(control.trials[trial.case], ours), _masked(trial, theirs)
        for turn, path, old, new in divergences(ours, theirs):
            if not control.noise.covers(trial.case, turn, path):
                remedy = suggest(cases[trial.case], turn, path, *sides)
                if seal.hide_in(remedy[0]) != remedy[0]:
                    remedy = None, None
                old, new = (
                    seal.hide_in([old, new])
                    if isinstance(old, str) and isinstance(new, str)
                    else (old, new)
                )
                change = Change(trial.case, turn, dotted(path), *_contrast(old, new), *remedy)
                yield Differs(turn, path), change


def _masked(trial: Trial, observed: Sequence[Observation]) -> list[Exchange]:
    return [replace(e, observation=o) for e, o in zip(trial.exchanges, observed, strict=True)]


def _contrast(old: object, new: object) -> tuple[str, str]:
    """Formats two values for display. Long texts start shortly before their first difference."""
    if isinstance(old, str) and isinstance(new, str):
        old, new = secrets.hide(old), secrets.hide(new)
        unequal = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        cut = max(0, next(unequal, min(len(old), len(new))) - _LEAD_IN)
        if cut:
            old, new = f"…{old[cut:]}", f"…{new[cut:]}"
    return _shown(old), _shown(new)


def _shown(value: object) -> str:
    return "(absent)" if value is MISSING else show(value, 160)
