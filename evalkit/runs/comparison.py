"""Compares two sets of verdicts, and applies the baseline's rule.

Under the rule "confirmed", fresh trials say whether a case regressed for real or by chance. They
are stored with the run's other trials, numbered past those that its verdict rests on.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from msgspec.structs import replace

from evalkit.adapters.registry import is_live
from evalkit.core.cases import SPLITS, Suite, opaque_name
from evalkit.core.confirmation import (
    ConfirmationRule,
    FailureCounts,
    ShowsSymptom,
    Suspect,
    until_one_is_worse,
)
from evalkit.core.formats import HOLDOUT_MARK
from evalkit.core.reasons import Reason, colour_of, red_first
from evalkit.core.results import (
    BaselineComparison,
    CaseResult,
    Changes,
    Gap,
    Recheck,
    Results,
    RunHeader,
)
from evalkit.core.stats import gap_interval, mcnemar, mcnemar_drop
from evalkit.core.trials import Trial, Verdict
from evalkit.core.wording import count, listed
from evalkit.holdout import log
from evalkit.holdout.seal import seal_of
from evalkit.runner.taping import with_tape_notes
from evalkit.runs.scores import Scoreboard
from evalkit.store.baseline import Baseline, BaselineEntry, name_in_baseline, verdicts_of
from evalkit.suite.config import BaselineSettings, Project

_WIDEST_TELLING_GAP = 0.1

# One verdict says little of how often a case fails, so it is taken to fail up to half the time.
_USUAL_RATES = (0.5, 0.8)
"""An interval around zero shows that the splits agree only if it stays this close to it."""


def with_baseline(
    project: Project, suite: Suite, header: RunHeader, results: Results, baseline: Baseline | None
) -> Results:
    """Returns the results with the baseline's comparison, holdout's use and notes on tapes."""
    results = with_tape_notes(header, results)
    if "holdout" in results.splits:
        results = replace(results, holdout_use=log.usage(project, suite))
    if baseline is None:
        return results
    existing = {(case.split, case.sealed_name) for case in suite.cases}
    after = verdicts_of(header, results)
    # A split whose cases were all removed has no results, but its removals are news.
    splits = [s for s in SPLITS if header.split in (s, "all") and (after.of(s) or baseline.of(s))]
    found = compare(baseline, after, project.config.baseline, splits, existing, _revealed(results))
    found = rechecked(found, baseline, header, results, project.config.baseline)
    if dev := found.splits.get("dev"):  # a case that left dev may have gone to holdout
        seal = seal_of(project)
        dev.removed[:] = [HOLDOUT_MARK if seal.holds_case(name) else name for name in dev.removed]
    reasons = red_first([*results.reasons, *found.breaches, *found.doubts])
    return replace(results, colour=colour_of(reasons), reasons=reasons, baseline=found)


def rechecked(
    found: BaselineComparison,
    before: Baseline,
    header: RunHeader,
    results: Results,
    settings: BaselineSettings,
) -> BaselineComparison:
    """Applies the rule "confirmed": only the regressions that fresh trials bear out remain."""
    if settings.rule != "confirmed" or not is_live(header.adapter_type):
        return found

    suspects = flips(before, results, settings)
    found = replace(found, breaches=[], doubts=[], rechecks=[])
    for split, changes in found.splits.items():
        if split == "dev" and header.is_replayed:
            if breach := _breach(split, changes, settings, changes.regressed, False):
                found.breaches.append(breach)
            continue
        own = [each for each in suspects if each.symptom in changes.regressed]
        left = [each for each in own if each.answer != "chance"]
        found.splits[split] = replace(changes, regressed=[each.symptom for each in left])
        if lucky := len(own) - len(left):
            found.notes.append(
                f"{count(lucky, f'{split} case')} failed by chance, and passed again"
            )
        if split == "dev":
            found.rechecks.extend(
                Recheck(s.case, s.answer or "undecided", s.counts.failed_with, s.counts.trials_with)
                for s in own
            )
        if worse := next((each for each in left if each.answer == "worse"), None):
            name = worse.case if split == "dev" else "one"
            fresh = {"failed": worse.counts.failed_with, "trials": worse.counts.trials_with}
            facts = {"n": len(left), "split": split, "name": name, **fresh}
            found.breaches.append(Reason.of("confirmed_drop", **facts))
        elif left:
            found.doubts.append(Reason.of("drop_unconfirmed", n=len(left), split=split))
    return found


def _revealed(results: Results) -> dict[str, str]:
    """Maps the opaque names of the revealed holdout cases to their ids."""
    return {
        opaque_name(result.id): result.id
        for result in results.cases
        if result.planned.case.split == "holdout" and not result.planned.sealed
    }


def compare(
    before: Baseline,
    after: Baseline,
    settings: BaselineSettings,
    splits: Collection[str],
    existing: Collection[tuple[str, str]] | None = None,
    ids: Mapping[str, str] = {},
) -> BaselineComparison:
    """Compares two sets of verdicts.

    If `after` is only a selection, `existing` holds the (split, name) of each case that is not
    gone.
    """
    found = BaselineComparison({}, {}, [], [])
    if before.adapter_digest != after.adapter_digest:
        names = f"{before.adapter}, now {after.adapter}"
        what = "'s settings differ" if before.adapter == after.adapter else f" differs ({names})"
        found.notes.append(f"the adapter{what}, so the figures are not like for like")
    for split in splits:
        old, new = before.of(split), after.of(split)
        kept = new if existing is None else {name for of, name in existing if of == split}
        changes = found.splits[split] = changes_between(old, new, kept)
        shared = [(old[name], new[name]) for name in new if name in old]
        if others := sum(0 < a.trials != b.trials > 0 for a, b in shared):
            differs = f"k differs for {count(others, f'{split} case')}"
            found.notes.append(f"{differs}, so the figures are not like for like")
        shown = changes.regressed if split == "dev" else [ids.get(n) for n in changes.regressed]
        is_flaky = any(0 < e.passed < e.trials for n in changes.regressed for e in (old[n], new[n]))
        if breach := _breach(split, changes, settings, [name for name in shown if name], is_flaky):
            found.breaches.append(breach)
    found.ids.update(ids)
    return found


def changes_between(
    old: Mapping[str, BaselineEntry], new: Mapping[str, BaselineEntry], existing: Collection[str]
) -> Changes:
    same = {
        name: (old[name].verdict, entry.verdict)
        for name, entry in new.items()
        if name in old and old[name].content == entry.content
    }
    regressed = [name for name, verdicts in same.items() if verdicts == ("pass", "fail")]
    fixed = [name for name, verdicts in same.items() if verdicts == ("fail", "pass")]
    return Changes(
        regressed=regressed,
        fixed=fixed,
        new=[name for name in new if name not in old],
        changed=[name for name in new if name in old and name not in same],
        removed=[name for name in old if name not in existing],
        skipped=[name for name, (was, now) in same.items() if was != now == "skip"],
        compared=sum({"pass", "fail"}.issuperset(verdicts) for verdicts in same.values()),
        p_value=mcnemar(len(regressed), len(fixed)),
        p_drop=mcnemar_drop(len(regressed), len(fixed)),
    )


def gap_between(*results: Results) -> Gap | None:
    """Returns dev's pass rate less holdout's, if the results score both."""
    splits = {name: s for each in results for name, s in each.splits.items() if s.scored}
    if len(splits) < 2:
        return None
    dev, holdout = ((splits[name].passed, splits[name].scored) for name in ("dev", "holdout"))
    low, high = gap_interval(dev, holdout)
    if low > 0:
        says = "holdout is worse, so some of the tuning did not carry over"
    elif high < 0:
        says = "holdout is better than dev"
    elif max(high, -low) <= _WIDEST_TELLING_GAP:
        says = "the splits agree to within 10 points"
    else:
        says = "too few cases to tell whether the splits differ"
    return Gap(dev[0] / dev[1] - holdout[0] / holdout[1], (low, high), says)


def _breach(
    split: str, changes: Changes, settings: BaselineSettings, names: list[str], is_flaky: bool
) -> Reason | None:
    if not changes.regressed:
        return None
    shown = f" ({listed(names, 5)})" if names else ""
    facts = {"n": len(changes.regressed), "split": split, "names": shown}
    if settings.rule != "significant":
        return Reason.of("flaky_regressed" if is_flaky else "regressed", **facts)
    if changes.p_drop > settings.alpha:
        return None
    test = {"fixed": len(changes.fixed), "p": changes.p_drop, "alpha": settings.alpha}
    return Reason.of("significant_drop", **facts, **test)


def flips(baseline: Baseline, results: Results, settings: BaselineSettings) -> list[Suspect[str]]:
    """Returns the cases that passed and now fail, with what their fresh trials say so far.

    A suspect's symptom is its name in the baseline.
    """
    found = []
    for case in results.cases:
        name = name_in_baseline(case)
        entry = baseline.of(case.planned.case.split).get(name)
        is_same = entry is not None and entry.content == case.planned.content
        if entry and is_same and (entry.verdict, case.verdict) == ("pass", "fail"):
            failed = case.fresh.count("fail")
            counts = FailureCounts(failed, failed + case.fresh.count("pass"))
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

    def draw(_: bool, sizes: Mapping[str, int]) -> list[tuple[str, ShowsSymptom]]:
        return [(trial.case, partial(_has_failed, trial.verdict)) for trial in more(sizes)]

    for split in ("holdout",) if board.run.header.is_replayed else ("dev", "holdout"):
        suspects = flips(baseline, board.results([split]), settings)
        _rule(baseline, settings).confirm(suspects, draw, is_wanted=until_one_is_worse(suspects))


def _rule(baseline: Baseline, settings: BaselineSettings) -> ConfirmationRule:
    """Returns the rule in which every case is a suspect, so that shards and whole runs agree."""
    return ConfirmationRule(
        settings.alpha, suspects=max(1, len(baseline.cases) + len(baseline.holdout))
    )


def _usual_rate(entry: BaselineEntry, result: CaseResult) -> float:
    case, (least, most) = result.planned.case, _USUAL_RATES
    allowed = 1 - min(case.min_pass or case.k, case.k) / case.k
    seen = 1 - entry.passed / entry.trials if entry.passed else 0
    return min(most, max(least, allowed, seen))


def _has_failed(verdict: Verdict, _: str) -> bool | None:
    return None if verdict == "error" else verdict == "fail"
