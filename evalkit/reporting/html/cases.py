"""The list of cases, as JSON that fits the page. When room is short, failures get it first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from evalkit.model.results import CHANGE_KINDS, CaseResult, Results
from evalkit.model.trial import Failure
from evalkit.model.wording import as_text
from evalkit.reporting.contents import ReportContents
from evalkit.reporting.html.conversation import Conversations, label, without_empty

_VERDICT_ORDER = ("fail", "error", "pass", "skip")
_PREVIEW_LENGTHS = (200, 80, 30)
_LONGEST_TEXT, _SHORTEST_TEXT = 20_000, 200
_FIRST_FAILURES, _FIRST_FAILURES_BYTES = 100, 30_000


class Entry(Struct, frozen=True):
    """A case that may be shown. A pass has `trouble` if it helped to break an invariant.

    `rule` is what the invariant behind that trouble says.
    """

    result: CaseResult
    trouble: Failure | None
    rule: str
    violates: list[str]
    changes: list[str]

    def turn(self, contents: ReportContents) -> int | None:
        """The turn that caused the trouble, if one did."""
        return Conversations(contents, self.result, self.trouble).troubled_turn()


def listing(results: Results) -> list[Entry]:
    """The worst first, and regressions before old failures."""
    broken = {each.invariant.id for each in results.invariants if each.broken}
    says = {each.invariant.id: each.invariant.says.strip() for each in results.invariants}
    changes = defaultdict(list)
    if baseline := results.baseline:
        for split in baseline.splits:
            for kind in CHANGE_KINDS:
                for name in baseline.names(split, kind):
                    changes[name].append(kind)
    entries = []
    for case in (case for case in results.cases if not case.planned.sealed):
        found = [f for outcome in case.outcomes for f in (*outcome.failures, *outcome.tolerated)]
        violations = [f for f in found if f.invariant and f.verdict == "fail"]
        counted = [f for f in violations if f.invariant in broken]
        if case.verdict != "pass":
            counted += [f for outcome in case.outcomes for f in outcome.failures]
        trouble = min(counted, key=lambda f: (f.verdict != "fail", f.turn), default=None)
        violates = sorted({failure.invariant for failure in violations})
        rule = says.get(trouble.invariant, "") if trouble and trouble.verdict == "fail" else ""
        entries.append(Entry(case, trouble, rule, violates, changes[case.id]))
    return sorted(entries, key=_urgency)


def _urgency(entry: Entry) -> tuple[bool, int, bool, bool]:
    verdict = _VERDICT_ORDER.index(entry.result.verdict)
    return not entry.trouble, verdict, "regressed" not in entry.changes, not entry.result.flaky


def case_data(contents: ReportContents, entries: Sequence[Entry], room: int) -> str:
    """`rows` and `details` run side by side. A case for which there was no room has null."""
    for length in _PREVIEW_LENGTHS:
        rows = [_encoded(_row(entry, length)) for entry in entries]
        if sum(map(len, rows)) <= room // 2:
            break
    for kept, row in enumerate(rows):
        if len(row) > room:
            del rows[kept:]
            break
        room -= len(row) + len(",,null")
    details = _details(contents, entries[: len(rows)], room)
    parts = (len(entries), b",".join(rows), b",".join(details))
    return (b'{"total":%d,"rows":[%b],"details":[%b]}' % parts).decode()


def _details(contents: ReportContents, entries: Sequence[Entry], room: int) -> list[bytes]:
    troubled = sum(bool(entry.trouble) for entry in entries)
    details = []
    for place, entry in enumerate(entries):
        if room < _SHORTEST_TEXT:
            details.append(b"null")
            continue
        share = room // ((troubled if entry.trouble else len(entries)) - place)
        if entry.trouble and place < _FIRST_FAILURES:
            share = max(share, _FIRST_FAILURES_BYTES)
        detail = _fitted(Conversations(contents, entry.result, entry.trouble), share)
        details.append(detail if len(detail) <= room else b"null")
        room -= len(details[-1])
    return details


def _fitted(conversations: Conversations, share: int) -> bytes:
    """Clips texts until the case fits its share, but never so far that it is useless."""
    length = min(share, _LONGEST_TEXT)
    while True:
        length = max(length, _SHORTEST_TEXT)
        detail = _encoded(conversations.clipped_to(length))
        if len(detail) <= share or length == _SHORTEST_TEXT:
            return detail
        length = int(length * min(0.7 * share / len(detail), 0.5))


def _row(entry: Entry, length: int) -> dict[str, Any]:
    result, case = entry.result, entry.result.planned.case
    opening = as_text(case.turns[0].input) if case.turns else ""
    trouble = entry.trouble and (entry.rule or entry.trouble.message)
    trials = len(result.outcomes)
    return without_empty(
        id=label(case.id),
        verdict=result.verdict,
        split=case.split,
        tags=[label(tag) for tag in case.tags],
        preview=label(trouble or case.skip or opening, length),
        trouble=bool(entry.trouble),
        flaky=result.flaky,
        trials=f"{result.passed_trials}/{trials}" if trials > 1 else "",
        violates=[label(name) for name in entry.violates],
        changes=entry.changes,
    )


def _encoded(data: Any) -> bytes:
    """With no `<`, nothing in the data can end its script element or open a comment."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c")
