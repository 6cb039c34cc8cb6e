"""Rows of read cells into case mappings: paths are nested, and turns are gathered."""

import json
import re

from evalkit.assertions.registry import KINDS, kind_named
from evalkit.model.errors import Problem
from evalkit.model.wording import show
from evalkit.suite.keys import TURN_KEYS
from evalkit.suite.sheets.headings import ID, INPUT, TURN, Column
from evalkit.syntax.nodes import Node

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
