"""Puts figures and suggestions into words, for every kind of output."""

import json
import math
import re
from typing import TYPE_CHECKING

from evalkit.core.cases import Case
from evalkit.core.results import Gap, HoldoutUse, RunHeader, SplitResult, Usage
from evalkit.core.wording import count
from evalkit.suite.documents import SHEET_SUFFIXES

if TYPE_CHECKING:
    from evalkit.gate.receipt import Receipt
    from evalkit.proof.findings import Change, FuzzedInvariant, FuzzSummary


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
    """Formats an amount so that two significant digits show, however small it is."""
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
    """Formats a rate. Rounding never turns one with failures into 100%."""
    return f"{rate if rate in (0, 1) else min(max(rate, 0.001), 0.999):.1%}"


def exemptions_of(receipt: "Receipt") -> list[str]:
    """Lists the exemptions in force, as in "2 skipped cases"."""
    plurals = {key: key.replace("_", " ") for key, n in receipt.exemptions.items() if n}
    return [
        count(receipt.exemptions[key], re.sub(r"s\b", "", plural, count=1), plural)
        for key, plural in plurals.items()
    ]


def by_enforcement(found: "FuzzSummary") -> "dict[str, list[FuzzedInvariant]]":
    """Groups the invariants under titles that say what the search showed."""
    titles = {
        "broken": "Broken by a misbehaving model",
        "held": "Held",
        "rests_on_model": "Rests on the model",
        "not_reached": "Not reached",
    }
    groups: dict[str, list[FuzzedInvariant]] = {title: [] for title in titles.values()}
    for rule in found.invariants:
        groups[titles[rule.standing]].append(rule)
    return {title: rules for title, rules in groups.items() if rules}


def snippet(change: "Change") -> str:
    """Returns a suggested assertion in the syntax of its case's file, ready to paste."""
    [(key, value)] = (change.suggestion or {}).items()
    file = change.paste.file.lower() if change.paste else ""
    if file.endswith(SHEET_SUFFIXES):
        return " && ".join(f"({each})" for each in value) if isinstance(value, list) else str(value)
    name = json.dumps(key) if file.endswith((".json", ".jsonl")) else key
    return f"{name}: {json.dumps(value, ensure_ascii=False)}"


def destination(change: "Change") -> str:
    paste, [key] = change.paste, change.suggestion or {}
    if paste is None:
        return f"turn {change.turn} of case {change.case}"
    holder = f"turn {change.turn} of case" if paste.in_turn else "case"
    holder += f" {change.case} ({paste.file}:{paste.line})"
    if paste.file.lower().endswith(SHEET_SUFFIXES):
        holder = f"the column {key} of {holder}"
    return f"{holder}, in place of its {key}" if paste.replaces else holder


def rerun_words(case: Case, header: RunHeader, *, avoids_tapes: bool) -> list[str]:
    """Returns the words after `evalkit run` that run one case again, as that run did."""
    words = ["-k", str(header.k)] if header.k else []
    words += ["--split", case.split, "--reveal"] if case.split != "dev" else []
    words += ["--tape", "off"] if avoids_tapes else []
    return [*words, "--", case.id] if case.id.startswith("-") else [*words, case.id]
