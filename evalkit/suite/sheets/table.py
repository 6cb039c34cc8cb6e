"""A sheet's rows into cases, shaped as the same cases are in YAML."""

import json
import re

from evalkit.assertions.registry import KINDS, kind_named
from evalkit.model.errors import Problem, Safe
from evalkit.model.limits import MAX_DEPTH
from evalkit.model.wording import show
from evalkit.suite.keys import TURN_KEYS
from evalkit.suite.sheets.cells import BadCell, read_cell
from evalkit.suite.sheets.headings import ID, IGNORED, INPUT, TURN, Column, Headings
from evalkit.syntax.faults import TOO_DEEP
from evalkit.syntax.nodes import Node
from evalkit.syntax.sheets.grid import Row, Sheet, column_letters

Record = dict[Column, Node]
"""One row's filled cells. Never empty."""

_TURN_NUMBER = re.compile(r"0*([1-9][0-9]{0,8})(?:\.0+)?")


def as_mapping(record: Record, file: str, problems: list[Problem]) -> Node:
    entries: dict[str, Node] = {}
    # Short paths first, so that `state.a` adds to a mapping in a `state` column.
    for column in sorted(record, key=len):
        if not _put(entries, column, record[column]):
            message = f"{'.'.join(column)} clashes with another {column[0]} column in this row"
            problems.append(record[column].problem(file, f"{message}; empty one of the two cells"))
    first = next(iter(record.values()))
    return Node(entries, first.line, cell=first.cell)


def _put(entries: dict[str, Node], column: Column, node: Node) -> bool:
    for key in column[:-1]:
        parent = entries.get(key, Node({}, node.line, cell=node.cell))
        if not isinstance(parent.value, dict):
            return False
        inner = dict(parent.value)  # Copied, since a YAML alias in the cell may share it.
        entries[key] = Node(inner, parent.line, cell=parent.cell)
        entries = inner
    return entries.setdefault(column[-1], node) is node


def conversations(records: list[Record], file: str, problems: list[Problem]) -> list[Node]:
    return [_Conversation(file, problems).read(rows) for rows in _group(records)]


def _turn_number(record: Record) -> int | None:
    found = _TURN_NUMBER.fullmatch(str(record[TURN].value)) if TURN in record else None
    return int(found[1]) if found else None


def _group(records: list[Record]) -> list[list[Record]]:
    """A blank id continues the case above. Where cases have no ids, a first turn starts one."""
    groups: dict[str | int, list[Record]] = {}
    current: str | int = 0
    for record in records:
        if ID in record:
            current = str(record[ID].value)
        elif isinstance(current, int):
            current += _turn_number(record) == 1 or (TURN not in record and INPUT in record)
        groups.setdefault(current, []).append(record)
    return list(groups.values())


class _Conversation:
    def __init__(self, file: str, problems: list[Problem]) -> None:
        self.file = file
        self.problems = problems
        self.whole: Record = {}
        self.turns: dict[int, Record] = {}

    def report(self, node: Node, message: str, safe: bool = False) -> None:
        self.problems.append(node.problem(self.file, message, safe))

    def read(self, rows: list[Record]) -> Node:
        if len(rows) == 1 and TURN not in rows[0]:
            return as_mapping(rows[0], self.file, self.problems)
        for row in rows:
            is_turn = TURN in row or INPUT in row
            own = {c: n for c, n in row.items() if is_turn and (c == TURN or c[0] in TURN_KEYS)}
            for column, node in row.items():
                if column not in own:
                    self.add_to_whole(column, node)
            if is_turn:
                self.add_turn(own)
        first = next(iter(rows[0].values()))
        if turns := self.ordered_turns():
            self.whole[("turns",)] = Node(turns, turns[0].line, cell=turns[0].cell)
        case = as_mapping(self.whole, self.file, self.problems).value if self.whole else {}
        return Node(case, first.line, cell=first.cell)

    def add_to_whole(self, column: Column, node: Node) -> None:
        earlier = self.whole.setdefault(column, node)
        if earlier is node or _canonical(earlier) == _canonical(node):
            return
        adds_up = len(column) == 1 and column[0] in KINDS and not kind_named(column[0]).is_single
        if adds_up and isinstance(earlier.value, list) and isinstance(node.value, list):
            earlier.value.extend(node.value)
            return
        values = f"{show(node.data(), 60)} here, {show(earlier.data(), 60)} in row {earlier.line}"
        self.report(node, f"the case's rows disagree on {'.'.join(column)}: {values}; give it once")

    def add_turn(self, record: Record) -> None:
        number = _turn_number(record)
        if TURN not in record:
            advice = "number it, or give it an id of its own"
            message = f"the row has an input but no turn number; {advice}"
            self.report(record[INPUT], message, safe=True)
        elif number is None:
            seen = show(record[TURN].data(), 60)
            self.report(record[TURN], f"turn must be a whole number from 1, not {seen}")
        elif (earlier := self.turns.setdefault(number, record)) is not record:
            message = f"turn {number} of this case is already in row {earlier[TURN].line}"
            self.report(record[TURN], f"{message}; renumber it, or give a new case its own id")

    def ordered_turns(self) -> list[Node]:
        turns = []
        previous = 0
        for number, record in sorted(self.turns.items()):
            if number != previous + 1:
                message = f"this case has turn {number} but no turn {previous + 1}"
                advice = "number the turns 1, 2, 3 with no gaps"
                self.report(record[TURN], f"{message}; {advice}", safe=True)
            previous = number
            turn = as_mapping(record, self.file, self.problems)
            assert isinstance(turn.value, dict)
            del turn.value["turn"]
            turns.append(turn)
        return turns


def _canonical(node: Node) -> str:
    """As JSON, in which true and 1 differ."""
    return json.dumps(node.data(), sort_keys=True)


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
