"""A sheet's rows into cases, shaped as the same cases are in YAML."""

from evalkit.assertions.registry import KINDS
from evalkit.model.errors import Problem, Safe
from evalkit.model.limits import MAX_DEPTH
from evalkit.model.wording import show
from evalkit.suite.sheets.cells import BadCell, read_cell
from evalkit.suite.sheets.headings import ID, IGNORED, INPUT, TURN, Column, Headings
from evalkit.suite.sheets.records import Record, as_mapping, conversations
from evalkit.syntax.faults import TOO_DEEP
from evalkit.syntax.nodes import Node
from evalkit.syntax.sheets.grid import Row, Sheet, column_letters


def read_table(sheet: Sheet, headings: Headings, problems: list[Problem]) -> list[Node]:
    if not sheet.rows:
        return []
    start = headings.find_header(sheet.rows)
    table = _Table(sheet, sheet.rows[start], headings, problems)
    if not table.read_header():
        return []
    table.check_titles(sheet.rows[:start])
    records = [record for row in sheet.rows[start + 1 :] if (record := table.record(row))]
    if TURN in table.columns.values():
        return conversations(records, sheet.file, problems)
    return [as_mapping(record, sheet.file, problems) for record in records]


class _Table:
    def __init__(
        self, sheet: Sheet, header: Row, headings: Headings, problems: list[Problem]
    ) -> None:
        self.sheet = sheet
        self.header = header
        self.headings = headings
        self.problems = problems
        self.columns: dict[int, Column] = {}

    def report(self, row: Row, index: int, message: str, safe: Safe = False) -> None:
        self.problems.append(self.sheet.problem(row, index, message, safe))

    def read_header(self) -> bool:
        """Whether every column is understood. If not, the rows would only add false problems."""
        header = self.header
        if not self.headings.score(header):
            seen = show([cell.text for cell in header.cells.values()], 120)
            advice = "add one, or map your own headings under [columns]"
            if self.sheet.title:
                advice += "; hide a sheet that holds no cases"
            message = f"no header row names a column such as input or require_text; found {seen}"
            self.report(header, min(header.cells), f"{message}; {advice}")
            return False
        before = len(self.problems)
        taken: dict[Column, int] = {}
        for index, cell in header.cells.items():
            column = self.headings.column(cell.text)
            if column is None and cell.fault:
                self.report(header, index, cell.fault)
            elif column is None:
                self.report(header, index, *self.headings.explain_unknown(cell.text))
            elif len(column) > MAX_DEPTH:
                self.report(header, index, TOO_DEEP, safe=True)
            elif column and taken.setdefault(column, index) != index:
                both = f"{column_letters(taken[column])} and {column_letters(index)}"
                advice = "keep one; a list has one item on each line of its cell"
                message = f"duplicate column {_name(column)} ({both}); {advice}"
                self.report(header, index, message, safe="duplicate column")
            else:
                self.columns[index] = column
        if TURN in taken and ("turns",) in taken:
            self.report(header, taken[TURN], "use a turn column or a turns column, not both")
        return len(self.problems) == before

    def check_titles(self, above: list[Row]) -> None:
        """Refuse what may be a case, as when sorting has moved the header down."""
        set_apart = bool(above) and above[-1].line < self.header.line - 1
        subject = "input" if INPUT in self.columns.values() else "id"
        for row in above:
            first = row.cells[min(row.cells)].text.strip()
            if len(row.cells) == 1 or first.startswith("#"):
                continue
            keys = {column[0] for index in row.cells if (column := self.columns.get(index))}
            fits = subject in keys and not keys.isdisjoint((*KINDS, "turn"))
            is_label = len(row.cells) == 2 and (set_apart or first.endswith((":", "：")))
            is_header = any(self.headings.column(c.text) == INPUT for c in row.cells.values())
            if is_header or (fits and not is_label):
                message = f"this row is above the header (row {self.header.line}), yet looks like"
                advice = "move it below the header or, if it is a title, start it with #"
                self.report(row, min(row.cells), f"{message} part of the table; {advice}")

    def record(self, row: Row) -> Record | None:
        if self.is_another_header(row):
            return None
        values = {}
        for index, cell in row.cells.items():
            column = self.columns.get(index)
            if column is None:
                where = f"column {column_letters(index)}, which has no heading"
                advice = "name the column, with # in front if it is to be ignored"
                self.report(row, index, f"{show(cell.text, 60)} stands in {where}; {advice}")
                self.columns[index] = IGNORED  # Once for each column is enough.
            elif cell.span > 1 and any(map(self.columns.get, range(index + 1, index + cell.span))):
                self.report(row, index, "the cell is merged across columns; give each its own")
            elif column:
                address = self.sheet.address(row, index)
                try:
                    values[column] = read_cell(cell, column, row.line, address)
                except BadCell as fault:
                    self.report(row, index, f"column {_name(column)}: {fault}")
                    # Stand in for the cell, so that the turns around it still line up.
                    if column in (ID, INPUT):
                        values[column] = Node(cell.text, row.line, cell=address)
        return values or None

    def is_another_header(self, row: Row) -> bool:
        """Joined files repeat their header. A different one would change what cells mean."""
        named: dict[int, Column] = {}
        for index, cell in row.cells.items():
            column = self.headings.column(cell.text)
            if column is None:
                return False
            if column:
                named[index] = column
        if len(named) < 2 or len(set(named.values())) < len(named):
            return False
        if named == {index: column for index, column in self.columns.items() if column}:
            return True
        if INPUT not in named.values():
            return False
        advice = "give each table its own sheet or file"
        self.report(row, min(named), f"this row is a second, different header; {advice}")
        return True


def _name(column: Column) -> str:
    return show(".".join(column))
