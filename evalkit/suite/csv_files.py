"""Reads CSV and TSV text into rows, and works out the separator from the header."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.suite.sheets import HEADER_WITHIN, Headings
from evalkit.syntax.grid import Cell, Sheet, SheetRow

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab"}
_EXCEL_HINT = re.compile(r'"?sep=([^\w"\n])"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)


csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))


def read_delimited(text: str, name: str, headings: Headings, problems: list[Problem]) -> Sheet:
    candidates = list(_SEPARATORS)
    if hint := _EXCEL_HINT.match(text):
        candidates, text = [hint[1]], text[hint.end() :]
    headers = {
        separator: top[headings.find_header(top)]
        for separator in candidates
        if (top := list(islice(_rows(text, name, separator, strict=False), HEADER_WITHIN)))
    }
    if len(headers) < len(candidates):  # Nothing but separators and white space.
        return Sheet(name, "", [])
    separator = _choose(headers, name, headings)
    header = headers[separator]
    # A file typed as `a, b` has the spaces in its header too. Elsewhere they are the cell's own.
    padded = any(cell.text.startswith(" ") for column, cell in header.cells.items() if column)
    rows: list[SheetRow] = []
    try:
        for row in _rows(text, name, separator, strict=True, padded=padded):
            rows.append(row)
    except Refused as refusal:
        problems.extend(refusal.problems)
        if not rows or rows[-1].line < header.line:
            return Sheet(name, "", [])
    if headings.score(header):
        rows = _drop_overlong(rows, header, separator, name, problems)
    return Sheet(name, "", rows)


def _rows(
    text: str, name: str, separator: str, *, strict: bool, padded: bool = False
) -> Iterator[SheetRow]:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=padded)
    line = 1
    try:
        for texts in reader:
            if cells := {index: Cell(text) for index, text in enumerate(texts) if text.strip()}:
                yield SheetRow(line, cells, len(texts))
            line = reader.line_num + 1
    except csv.Error as error:
        fault = "is never closed" if "end of data" in str(error) else "has text after its quotes"
        advice = 'put the whole cell in quotes, and write each " inside it as ""'
        raise Refused.at(name, line, f"a cell that starts with a quote {fault}; {advice}") from None


def _choose(headers: dict[str, SheetRow], name: str, headings: Headings) -> str:
    """Returns the separator under which the header names the most columns."""
    fit = {sep: (headings.score(row), len(row.cells)) for sep, row in headers.items()}
    best = max(fit, key=fit.__getitem__)
    header = headers[best]
    score, filled = fit[best]
    if filled > 1:
        tied = [_SEPARATORS.get(sep, sep) for sep in fit if fit[sep] == fit[best]]
        if len(tied) == 1:
            return best
        cause = f"the header reads equally well split by {' and by '.join(tied)}"
    elif score or not re.search("[|: ]", header.cells[min(header.cells)].text.strip()):
        # One column. A .tsv must not have its cells cut at commas.
        return "\t" if name.lower().endswith(".tsv") and fit.get("\t") == fit[best] else best
    else:
        cause = "no row splits into column names such as input and require_text"
    advice = "use one of comma, semicolon and tab throughout"
    raise Refused.at(name, header.line, f"the separator cannot be told: {cause}; {advice}")


def _drop_overlong(
    rows: list[SheetRow], header: SheetRow, separator: str, name: str, problems: list[Problem]
) -> list[SheetRow]:
    """Refuses the rows that are wider than the header, as after an unquoted separator."""
    widths = [row.width for row in rows if row.line > header.line]
    all_end_alike = len(widths) > 1 and len(set(widths)) == 1
    kept = []
    for row in rows:
        overlong = row.line > header.line and row.width > header.width
        if overlong and (max(row.cells) >= header.width or not all_end_alike):
            advice = f"put a cell that holds a {_SEPARATORS.get(separator, separator)} in quotes"
            message = f"the row has {row.width} cells and the header {header.width}; {advice}"
            problems.append(Problem(name, row.line, message, safe=True))
        else:
            kept.append(row)
    return kept
