"""The figures of a run, in words."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evalkit.model.results import (
    CHANGE_KINDS,
    Comparison,
    Gap,
    HoldoutUse,
    InvariantResult,
    Results,
    SplitResult,
    Usage,
)
from evalkit.model.trial import GONE_ROUND, Failure
from evalkit.model.wording import count, listed
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.comparison import gap_between

if TYPE_CHECKING:
    from evalkit.gate.receipt import Receipt
    from evalkit.proof.fuzzing.keepers import Keeper, Keepers

_CURVE_POINTS = 6


def print_summary(screen: Screen, results: Results) -> None:
    print_splits(screen, results)
    shown = [case for case in results.cases if not case.planned.sealed]
    if flaky := [case for case in shown if case.flaky]:
        scores = (f"{case.id} ({case.passed_trials} of {len(case.outcomes)})" for case in flaky)
        screen.field("flaky", listed(scores), "yellow", 0)
    reasons: dict[str, list[str]] = {}
    for case in shown:
        if case.verdict == "skip":
            reasons.setdefault(case.planned.case.skip, []).append(case.id)
    for reason, ids in reasons.items():
        screen.field("skipped", f"{listed(ids)}: {reason}", "yellow", 0)
    if results.invariants:
        outcomes = (outcome for case in results.cases for outcome in case.outcomes)
        print_invariants(screen, results.invariants, (f for o in outcomes for f in o.failures))
    if usage := describe_usage(results.usage):
        screen.field("usage", usage, "", 0)
    if results.is_untapped:
        screen.field("tap", GONE_ROUND, "yellow", 0)
    for note in results.tape_notes:
        screen.field("tape", note, "", 0)
    if results.baseline:
        print_comparison(screen, results.baseline)
    if any(case.planned.sealed and case.verdict in ("fail", "error") for case in results.cases):
        screen.field(
            "sealed", "--reveal shows which holdout cases did not pass, and is logged", "dim", 0
        )


def print_splits(screen: Screen, *runs: Results) -> None:
    for name, split in (item for results in runs for item in results.splits.items()):
        screen.field(name, describe_split(split), "bold", 0)
        if len(split.pass_k) > 1:
            points = list(split.pass_k.items())
            points = points[: _CURVE_POINTS - 1] + points[_CURVE_POINTS - 1 :][-1:]
            screen.field("", "  ".join(f"pass^{k} {rate:.3f}" for k, rate in points), "", 0)
    if gap := gap_between(*runs):
        screen.field("gap", describe_gap(gap), "", 0)
    if use := runs[-1].holdout_use:
        screen.field("", describe_use(use), "dim", 0)


def print_comparison(screen: Screen, comparison: Comparison, label: str = "baseline") -> None:
    rows = []
    for split, changes in comparison.splits.items():
        for kind in CHANGE_KINDS:
            if found := getattr(changes, kind):
                names = listed(comparison.names(split, kind), 10) or "sealed"
                style = "red" if kind == "regressed" else ""
                rows.append((f"{len(found):,} {split} {kind}: {names}", style))
    for text, style in [*(rows or [("no change", "")]), *((n, "yellow") for n in comparison.notes)]:
        screen.field(label, text, style, 0)
        label = ""


def describe_usage(usage: Usage) -> str:
    if not (usage.calls or usage.cache_hits or usage.replayed):
        return ""
    figures = [count(usage.calls, "call")]
    if usage.replayed:
        figures.append(f"{usage.replayed:,} replayed")
    if usage.cache_hits:
        figures.append(count(usage.cache_hits, "cache hit"))
    if usage.tokens:
        figures.append(count(usage.tokens, "token"))
    if usage.unpriced:
        figures.append(f"cost unknown ({usage.unpriced})")
    elif usage.cost is not None and usage.calls:
        figures.append(dollars(usage.cost))
    if usage.latency_median is None or usage.latency_p95 is None:
        return ", ".join(figures)
    median, p95 = map(duration, (usage.latency_median, usage.latency_p95))
    return f"{', '.join(figures)}; latency of a turn: median {median}, 95th percentile {p95}"


def dollars(amount: float) -> str:
    """With two digits that are not zero, however small it is."""
    places = max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2
    return f"${amount:,.{places}f}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def describe_gap(gap: Gap) -> str:
    difference, low, high = (f"{100 * value:+.1f}" for value in (gap.difference, *gap.interval))
    return f"dev less holdout is {difference} points (95% interval {low} to {high}): {gap.says}"


def describe_use(use: HoldoutUse) -> str:
    text = f"this holdout was scored {count(use.scored, 'time')}"
    text += f" and revealed {count(use.revealed, 'time')}"
    if use.earlier:
        text += f"; earlier versions were used {count(use.earlier, 'time')}"
    return text


def describe_split(split: SplitResult) -> str:
    others = [(split.failed, "failed"), (split.errored, "errored"), (split.skipped, "skipped")]
    counts = [f"{split.passed:,} of {split.scored:,} passed"]
    counts += [f"{number:,} {word}" for number, word in others if number]
    if split.pass_rate is None:
        return ", ".join(counts)
    low, high = split.interval
    return f"{', '.join(counts)}  {percent(split.pass_rate)} (95% interval {low:.1%} to {high:.1%})"


def percent(rate: float) -> str:
    """Rounding never turns a rate with failures into 100%."""
    return f"{rate if rate in (0, 1) else min(max(rate, 0.001), 0.999):.1%}"


def print_invariants(
    screen: Screen, invariants: Sequence[InvariantResult], failures: Iterable[Failure]
) -> None:
    held = [each for each in invariants if each.checked and not each.violated]
    checks = count(sum(each.checked for each in held), "check")
    screen.field("invariant", f"{len(held)} of {len(invariants)} held in {checks}", "", 0)
    for each in invariants:
        if each.violated:
            text = f"{each.invariant.id}: violated in {each.violated:,} of {each.checked:,}"
            within = "" if each.broken else ", within its max_violation_rate"
            screen.field("", text + within, "red" if each.broken else "yellow", 0)
    errored = {f.invariant for f in failures if f.verdict == "error"}
    if names := [each.invariant.id for each in invariants if each.invariant.id in errored]:
        screen.field("", f"could not be checked: {listed(names)}", "yellow", 0)
    unchecked = [each.invariant.id for each in invariants if not each.checked]
    if idle := [name for name in unchecked if name not in errored]:
        screen.field("", f"never triggered: {listed(idle)}", "yellow", 0)


def exemptions_of(receipt: "Receipt") -> list[str]:
    """Those in force, as in "2 skipped cases"."""
    plurals = {key: key.replace("_", " ") for key, n in receipt.exemptions.items() if n}
    return [
        count(receipt.exemptions[key], re.sub(r"s\b", "", plural, count=1), plural)
        for key, plural in plurals.items()
    ]


def by_keeper(found: "Keepers") -> "dict[str, list[Keeper]]":
    """The invariants, under the titles of what holds them."""
    titles = {
        "broken": "Broken by a misbehaving model",
        "code": "Enforced by code",
        "model": "Rests on the model",
        "idle": "Not shown either way",
    }
    groups: dict[str, list[Keeper]] = {title: [] for title in titles.values()}
    for rule in found.invariants:
        groups[titles[rule.kept_by or ("broken" if rule.is_broken else "idle")]].append(rule)
    return {title: rules for title, rules in groups.items() if rules}
