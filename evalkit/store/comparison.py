"""Holds one set of verdicts against another, and applies the baseline's rule."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from evalkit.adapters.registry import is_live
from evalkit.model.case import SPLITS, Suite
from evalkit.model.reasons import Reason, colour_of, red_first
from evalkit.model.results import Changes, Comparison, Gap, Recheck, Results
from evalkit.model.run import RunHeader
from evalkit.model.stats import gap_interval, mcnemar, mcnemar_drop
from evalkit.model.wording import count, listed
from evalkit.store import holdout_log
from evalkit.store.baseline import Baseline, Entry, verdicts_of
from evalkit.store.sealing import opaque, stored_name
from evalkit.store.tapes import with_tape_notes
from evalkit.suite.config import BaselineSettings, Project

_WIDEST_TELLING_GAP = 0.1
"""An interval around zero shows that the splits agree only if it stays this close to it."""


def concluded(
    project: Project, suite: Suite, header: RunHeader, results: Results, baseline: Baseline | None
) -> Results:
    """The results, with what the baseline and the holdout's log add to them."""
    results = with_tape_notes(header, results)
    if "holdout" in results.splits:
        results = replace(results, holdout_use=holdout_log.usage(project, suite))
    if baseline is None:
        return results
    existing = {(case.split, stored_name(case, sealed=True)) for case in suite.cases}
    after = verdicts_of(header, results)
    # A split whose cases were all removed has no results, but its removals are news.
    splits = [s for s in SPLITS if header.split in (s, "all") and (after.of(s) or baseline.of(s))]
    found = compare(baseline, after, project.config.baseline, splits, existing, _revealed(results))
    found = rechecked(found, baseline, header, results, project.config.baseline)
    reasons = red_first([*results.reasons, *found.breaches, *found.doubts])
    return replace(results, colour=colour_of(reasons), reasons=reasons, baseline=found)


def rechecked(
    found: Comparison,
    before: Baseline,
    header: RunHeader,
    results: Results,
    settings: BaselineSettings,
) -> Comparison:
    """Under the rule "confirmed", only what fresh trials bear out has regressed."""
    if settings.rule != "confirmed" or not is_live(header.adapter_type):
        return found
    from evalkit.store.rechecking import flips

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
    """The ids behind the digests of the holdout cases that are not sealed."""
    return {
        opaque(result.id): result.id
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
) -> Comparison:
    """`existing` holds the suite's (split, name) pairs, where `after` may be only a selection."""
    found = Comparison({}, {}, [], [])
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
    old: Mapping[str, Entry], new: Mapping[str, Entry], existing: Collection[str]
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
    """Dev's pass rate less holdout's, if the results score both."""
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
