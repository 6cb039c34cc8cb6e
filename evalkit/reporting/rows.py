"""A run as a table, with one row for each case: for CSV and for data frames."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from evalkit.gate.findings import counted_failures
from evalkit.model.results import Results
from evalkit.reporting.terminal.screen import visible
from evalkit.store.files import FORMAT

COLUMNS = (
    *("id", "split", "verdict", "trials", "passed", "seconds"),
    *("tags", "file", "line", "assertion", "message"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def case_rows(results: Results) -> Iterator[dict[str, Any]]:
    """A sealed case has its digest as `id`, and only its verdicts beside it."""
    for result in results.cases:
        case, first = result.planned.case, next(iter(counted_failures(result)), None)
        values = (
            *(case.id, case.split, result.verdict, len(result.outcomes), result.passed_trials),
            round(sum(outcome.seconds for outcome in result.outcomes), 6),
            *(list(case.tags), case.file, case.line or None),
            *((first.assertion, first.message) if first else ("", case.skip)),
        )
        yield dict(zip(COLUMNS, values, strict=True))


def as_csv(results: Results, note: str) -> bytes:
    """With a BOM, or Excel would garble Chinese. `note` says what holds for the whole table."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow([*COLUMNS, "note", "format"])
    writer.writerows([*map(_cell, [*row.values(), note]), FORMAT] for row in case_rows(results))
    return stream.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "\n".join(value)
    if not isinstance(value, str):
        return value
    # A leading apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{visible(value)}" if _FORMULA.match(value) else visible(value)
