"""The baseline rule "confirmed": fresh trials say whether a case flipped for real or by chance.

They are stored with the run's other trials, numbered past those that its verdict rests on.
"""

from collections.abc import Callable, Mapping
from functools import partial

from evalkit.model.confirmation import Counts, Rule, Sighting, Suspect, until_one_is_worse
from evalkit.model.results import CaseResult, Results
from evalkit.model.trial import Trial, Verdict
from evalkit.store.baseline import Baseline, Entry, name_in_baseline
from evalkit.store.scoreboard import Scoreboard
from evalkit.suite.config import BaselineSettings

# One verdict says little of how often a case fails, so it is taken to fail up to half the time.
_USUAL_RATES = (0.5, 0.8)


def flips(baseline: Baseline, results: Results, settings: BaselineSettings) -> list[Suspect[str]]:
    """The cases that passed and now fail, with what their fresh trials say so far.

    A suspect's symptom is its name in the baseline.
    """
    found = []
    for case in results.cases:
        name = name_in_baseline(case)
        entry = baseline.of(case.planned.case.split).get(name)
        is_same = entry is not None and entry.content == case.planned.content
        if entry and is_same and (entry.verdict, case.verdict) == ("pass", "fail"):
            failed = case.fresh.count("fail")
            counts = Counts(failed, failed + case.fresh.count("pass"))
            suspect = Suspect(case.id, name, counts, attempts=len(case.fresh))
            suspect.usual_rate = _usual_rate(entry, case)
            suspect.answer = _rule(baseline, settings).answer(suspect)
            found.append(suspect)
    return found


def recheck(
    board: Scoreboard,
    more: Callable[[Mapping[str, int]], list[Trial]],
    baseline: Baseline,
    settings: BaselineSettings,
) -> None:
    """Runs the flipped cases again, until one of each split is confirmed or all are cleared."""

    def draw(_: bool, sizes: Mapping[str, int]) -> list[tuple[str, Sighting]]:
        return [(trial.case, partial(_has_failed, trial.verdict)) for trial in more(sizes)]

    for split in ("holdout",) if board.run.header.is_replayed else ("dev", "holdout"):
        suspects = flips(baseline, board.results([split]), settings)
        _rule(baseline, settings).confirm(suspects, draw, is_wanted=until_one_is_worse(suspects))


def _rule(baseline: Baseline, settings: BaselineSettings) -> Rule:
    """Every case counts as a suspect, so that shards and the whole run answer alike."""
    return Rule(settings.alpha, suspects=max(1, len(baseline.cases) + len(baseline.holdout)))


def _usual_rate(entry: Entry, result: CaseResult) -> float:
    case, (least, most) = result.planned.case, _USUAL_RATES
    allowed = 1 - min(case.min_pass or case.k, case.k) / case.k
    seen = 1 - entry.passed / entry.trials if entry.passed else 0
    return min(most, max(least, allowed, seen))


def _has_failed(verdict: Verdict, _: str) -> bool | None:
    return None if verdict == "error" else verdict == "fail"
