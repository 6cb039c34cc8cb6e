"""A report as Markdown that fits a pull-request comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from evalkit.commands.report import Report
from evalkit.core.errors import Problem
from evalkit.core.formats import FORMAT
from evalkit.core.results import CHANGE_KINDS, BaselineComparison, Finding, Results
from evalkit.core.wording import clip, count, listed
from evalkit.gate import findings
from evalkit.gate.receipt import Receipt
from evalkit.reporting import provenance as provenance
from evalkit.reporting.provenance import describe_later, later_name, removals
from evalkit.reporting.screen import visible
from evalkit.reporting.summary import (
    by_enforcement,
    describe_gap,
    describe_usage,
    describe_use,
    exemptions_of,
    percent,
)
from evalkit.runs.comparison import gap_between

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment."""


def code_span(text: str, limit: int = 300) -> str:
    """Puts users' text into backticks, so that it can be no tag, link, image or mention."""
    flat = " ".join(visible(clip(text, limit)).split()) or " "
    ticks = "`" * (_longest_backticks(flat) + 1)
    return f"{ticks} {flat} {ticks}" if "`" in flat else f"`{flat}`"


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}text\n{text}\n{fence}"


def prose(text: str, limit: int = 400) -> str:
    """Escapes one of evalkit's own sentences, which may name a user's case or quote a reason."""
    flat = " ".join(visible(clip(text, limit)).split())
    escaped = re.sub(r"([\\`*_\[\]~$])", r"\\\1", flat.replace("&", "&amp;"))
    escaped = escaped.replace("<", "&lt;").replace(">", "&gt;")
    # A zero-width space keeps GitHub from linking a name, an issue or an address.
    return re.sub(r"(@|#|:(?=//)|www(?=\.))", r"\1&#8203;", escaped)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(_table_cell, line))} |" for line in lines)


def _table_cell(markdown: str) -> str:
    return markdown.replace("|", "\\|")


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


_ITEMS = 15
_MARKS = {"pass": "✅", "fail": "❌", "error": "⚠️", "skip": "⏭️"}
_CUT = "*Cut to fit a comment. `evalkit report` shows all.*"


def markdown(contents: Report) -> str:
    kept, size = [], 0
    for block in _blocks(contents):
        size += len(block.encode()) + 2
        if size > MOST_BYTES:
            kept.append(_CUT)
            break
        kept.append(block)
    return "\n\n".join([*kept, f"<!-- format: {FORMAT} -->"]) + "\n"


def refusal_markdown(command: str, problems: Sequence[Problem]) -> str:
    found = [Finding(each.file, each.line, each.message) for each in problems]
    return "\n\n".join(_section(f"evalkit {prose(command, 40)}: REFUSED", "", found)) + "\n"


def _blocks(contents: Report) -> Iterator[str]:
    """Yields the report's parts, the most important first, since the end may be cut."""
    headline = contents.headline()
    yield f"## evalkit: {headline.colour.upper()}"
    yield prose(headline.text, 1000)
    if contents.runs or contents.receipt:
        facts = provenance.facts(contents)
        if not contents.runs:  # a command's own summary has its usage further down
            facts.pop("Cost", None)
        yield "\n".join(f"- {name}: {prose(text)}" for name, text in facts.items())
    if contents.sandbox:
        yield f"> ⚠️ **Sandbox:** {prose(contents.sandbox)}."
    yield from map(prose, removals(contents))
    for part, why in contents.stale.items():
        yield f"> ⚠️ **Out of date ({part}):** {prose(why)}."
    if contents.receipt:
        yield from _gate(contents.receipt)
    told = {(c.name, c.summary) for c in contents.receipt.checks} if contents.receipt else set()
    for name, why in contents.skipped_checks.items():
        if (name, why) not in told:
            yield f"The gate skips {code_span(name)}: {prose(why)}"
    for split, run in contents.runs.items():
        if not run.header.whole:
            yield f"Only some of the {split} cases were run."
    if ids := dict.fromkeys(case for earlier in contents.unsettled for case in earlier.cases):
        yield f"Still to run again: {listed((code_span(case, 80) for case in ids), 50)}."
    for each in contents.later[:_ITEMS]:
        name = code_span(later_name(each), 80)
        yield f"{name} {prose(describe_later(each))}."
    if contents.later[_ITEMS:]:
        yield f"And {len(contents.later) - _ITEMS:,} more ran again."
    if contents.results:
        yield from _run(contents.results)
    if probes := contents.probes:
        levels = Counter(proof.proof for proof in probes.invariants)
        caught = sum(probe.outcome == "caught" for probe in probes.probes)
        figures = [f"{caught:,} of {count(len(probes.probes), 'probe')} caught"]
        figures += [
            f"{number:,} {outcome}"
            for outcome in ("undecided", "diverged")
            if (number := sum(probe.outcome == outcome for probe in probes.probes))
        ]
        figures += [f"{count(number, 'invariant')} {level}" for level, number in levels.items()]
        yield from _section(
            "Probes", ", ".join(figures + probes.reasons), findings.of_probing(probes)
        )
        seen = [
            (p.id, p.witnesses[0]) for p in probes.probes if p.outcome == "caught" and p.witnesses
        ]
        if rows := [f"- {code_span(name, 80)} caught: {witness.counts}" for name, witness in seen]:
            yield "\n".join(rows[:_ITEMS])
    for title, rules in by_enforcement(contents.fuzzed).items() if contents.fuzzed else ():
        yield f"{title}: {listed((code_span(rule.id, 80) for rule in rules), _ITEMS)}."
    if mutation := contents.mutation:
        figures = [f"{number:,} {outcome}" for outcome, number in mutation.counts.items()]
        score = "no score" if mutation.score is None else f"score {mutation.score:.3f}"
        yield from _section(
            "Mutation", f"{score}: {', '.join(figures)}", findings.of_mutation(mutation)
        )
    if evidence := contents.evidence:
        figures = [f"{number:,} {status}" for status, number in evidence.counts.items()]
        if pasts := [f"{number:,} {past}" for past, number in sorted(evidence.pasts.items())]:
            figures.append(f"and of the broken ones {', '.join(pasts)}")
        yield from _section("Citations", ", ".join(figures), findings.of_evidence(evidence))


def _gate(receipt: Receipt) -> Iterator[str]:
    yield table(
        ("Check", "Verdict", "Figure"),
        (
            (code_span(each.name), f"{_MARKS[each.verdict]} {each.verdict}", prose(each.summary))
            for each in receipt.checks
        ),
    )
    if exemptions := exemptions_of(receipt):
        yield f"Exempt: {', '.join(exemptions)}."
    if receipt.base and receipt.base.waivers:
        rows = ((prose(each.says), prose(each.reason)) for each in receipt.base.waivers)
        yield table(("Waived", "Reason"), rows)
    told_below = ("cases", "probes", "mutation", "evidence")
    for check in receipt.checks:
        if check.findings and check.verdict != "pass" and check.name not in told_below:
            yield from _section(code_span(check.name), "", check.findings)


def _run(results: Results) -> Iterator[str]:
    yield table(
        ("Split", "Passed", "Rate", "95% interval", "Failed", "Errored", "Skipped"),
        (
            (
                name,
                f"{split.passed:,} of {split.scored:,}",
                "" if split.pass_rate is None else percent(split.pass_rate),
                "{:.1%} to {:.1%}".format(*split.interval) if split.scored else "",
                *(f"{number:,}" for number in (split.failed, split.errored, split.skipped)),
            )
            for name, split in results.splits.items()
        ),
    )
    if notes := "\n".join(f"- {note}" for note in _notes(results)):
        yield notes
    if failing := findings.of_cases(results):
        yield from _section("Cases that did not pass", "", failing)


def _notes(results: Results) -> Iterator[str]:
    for name, split in results.splits.items():
        if len(split.pass_k) > 1:
            most = max(split.pass_k)
            yield f"{name}: pass^1 {split.pass_k[1]:.3f}, pass^{most} {split.pass_k[most]:.3f}"
    if gap := gap_between(results):
        yield describe_gap(gap)
    yield from map(prose, results.tape_notes)
    if results.holdout_use:
        yield describe_use(results.holdout_use)
    if results.baseline:
        yield from _changes(results.baseline)
    for each in [each for each in results.invariants if each.violated][:_ITEMS]:
        name = code_span(each.invariant.id)
        yield f"{name} was violated in {each.violated:,} of {count(each.checked, 'check')}"
    if flaky := [code_span(c.id, 80) for c in results.cases if c.flaky and not c.planned.sealed]:
        yield f"flaky: {listed(flaky, _ITEMS)}"
    skipped = [
        c.planned.case for c in results.cases if c.verdict == "skip" and not c.planned.sealed
    ]
    for case in skipped[:_ITEMS]:
        yield f"skipped {code_span(case.id, 80)}: {prose(case.skip, 200)}"
    if skipped[_ITEMS:]:
        yield f"and {len(skipped) - _ITEMS:,} more were skipped"
    if usage := describe_usage(results.usage):
        yield usage


def _changes(comparison: BaselineComparison) -> Iterator[str]:
    for split, changes in comparison.splits.items():
        for kind in CHANGE_KINDS:
            if found := getattr(changes, kind):
                names = listed((code_span(n, 80) for n in comparison.names(split, kind)), _ITEMS)
                yield f"since the baseline, {len(found):,} {split} {kind}: {names or 'sealed'}"
    yield from map(prose, comparison.notes)


def _section(title: str, figure: str, found: Sequence[Finding]) -> Iterator[str]:
    yield f"### {title}"
    if figure:
        yield prose(figure)
    items = [f"- {_place(each)}{code_span(each.message)}" for each in found[:_ITEMS]]
    if len(found) > _ITEMS:
        items.append(f"- and {len(found) - _ITEMS:,} more")
    if items:
        yield "\n".join(items)


def _place(finding: Finding) -> str:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return f"{code_span(place, 120)} " if place else ""
