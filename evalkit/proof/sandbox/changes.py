"""Describes how trials with a fault differ from their control, beyond its own noise."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from evalkit.assertions.difference import MISSING
from evalkit.core.secrets import hide
from evalkit.core.trials import Exchange, Observation, Trial
from evalkit.core.wording import show
from evalkit.proof.findings import Change
from evalkit.proof.sandbox.behaviour import divergences, dotted, observations
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.fresh_trials import Differs
from evalkit.proof.sandbox.scratch import Scratch
from evalkit.proof.sandbox.suggestions import suggest

_LEAD_IN = 40
_SHOWN = 3
_TRIED = 40


def changes_in(
    trials: Sequence[Trial], control: Control, scratch: Scratch
) -> list[tuple[Differs, Change]]:
    """The most telling first."""
    return sorted(
        islice(_changes(trials, control, scratch), _TRIED),
        key=lambda pair: (pair[1].suggestion is None, pair[1].field.startswith("trace")),
    )


def one_per_field(changes: Sequence[Change]) -> list[Change]:
    firsts: dict[str, Change] = {}
    for change in changes:
        firsts.setdefault(change.field, change)
    return list(firsts.values())[:_SHOWN]


def _changes(
    trials: Sequence[Trial], control: Control, scratch: Scratch
) -> Iterator[tuple[Differs, Change]]:
    cases = {case.id: case for case in control.cases}
    for trial in trials:
        ours, theirs = control.observed[trial.case], observations(trial.exchanges, scratch)
        sides = _masked(control.trials[trial.case], ours), _masked(trial, theirs)
        for turn, path, old, new in divergences(ours, theirs):
            if not control.noise.covers(trial.case, turn, path):
                remedy = suggest(cases[trial.case], turn, path, *sides)
                change = Change(trial.case, turn, dotted(path), *_contrast(old, new), *remedy)
                yield Differs(turn, path), change


def _masked(trial: Trial, observed: Sequence[Observation]) -> list[Exchange]:
    return [replace(e, observation=o) for e, o in zip(trial.exchanges, observed, strict=True)]


def _contrast(old: object, new: object) -> tuple[str, str]:
    """Two values for display. Long texts start shortly before their first difference."""
    if isinstance(old, str) and isinstance(new, str):
        old, new = hide(old), hide(new)
        unequal = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        cut = max(0, next(unequal, min(len(old), len(new))) - _LEAD_IN)
        if cut:
            old, new = f"…{old[cut:]}", f"…{new[cut:]}"
    return _shown(old), _shown(new)


def _shown(value: object) -> str:
    return "(absent)" if value is MISSING else show(value, 160)
