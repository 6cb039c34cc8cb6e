"""Turns a spreadsheet's rows into the nodes that the same cases would have in YAML."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from evalkit.assertions.actions import is_long_form
from evalkit.assertions.kind import CellSyntax
from evalkit.assertions.registry import KINDS, kind_named
from evalkit.assertions.text import MATCHER_KEYS
from evalkit.core.errors import Problem, Safe
from evalkit.core.limits import MAX_DEPTH
from evalkit.core.wording import nearest, show, unknown
from evalkit.suite.keys import CASE_KEYS, TURN_KEYS
from evalkit.syntax.grid import Cell, Sheet, SheetRow, column_letters
from evalkit.syntax.nodes import TOO_DEEP, Node, safe_unknown
from evalkit.syntax.typed_lists import quoted_phrases, unbracketed

Column = tuple[str, ...]
"""The keys that lead to a column's value in a case, such as ("given", "user", "name")."""

_FIRST_KEY = re.compile(r"""\{\s*(["']?)([$\w.]+)\1\s*:""")
_BLOCK_YAML = re.compile(r"-\s|[$\w.-]+:(?:\s|$)")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'""", re.DOTALL)
_BARE_LIST = re.compile(r"[^][,，、\n]++(?:[,，、][^][,，、\n]++)++")
_PROSE_KEYS = ("id", "origin", "skip", "allow_decoys", "allow_leak")

Record = dict[Column, Node]
"""One row's filled cells. Never empty."""

IGNORED: Column = ()
ID: Column = ("id",)
INPUT: Column = ("input",)
TURN: Column = ("turn",)
HEADER_WITHIN = 100
"""The header is among this many rows that hold something."""
_LONGEST_HEADING = 1000  # Data cells are tried as headings too, and may be huge.
_NESTED_KEYS = ("given", "expected")
_SPACING = re.compile(r"[\s_\-\u200b-\u200d\ufeff]+")


def _fold(heading: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", heading)).casefold()


_KEYS = {_fold(key): key for key in (*CASE_KEYS, "turn")}
_WORDS_FOR_NOTES = (
    "note notes remark remarks comment comments memo description notiz notizen bemerkung "
    "bemerkungen anmerkung anmerkungen kommentar kommentare beschreibung remarque remarques "
    "commentaire commentaires nota notas comentario comentarios observaciones observações "
    "descripción commenti opmerkingen uwagi notlar açıklama примечание примечания комментарий "
    "备注 備註 備考 说明 說明 メモ 비고 ghichú"
)


def _is_for_notes(heading: str) -> bool:
    """Says whether a heading ends in a word for notes, as `QA notes` does.

    One that starts like a case's key, such as `forbid_comment`, may be meant to check something.
    """
    letters = "".join(filter(str.isalpha, heading.replace("(s)", ""))).upper().casefold()
    endings = filter(letters.endswith, _WORDS_FOR_NOTES.upper().casefold().split())
    if not (ending := max(endings, key=len, default="")):
        return False
    start = letters.removesuffix(ending)
    keys = {key.partition("_")[0] for key in CASE_KEYS} | {"禁止", "必须", "期望"}
    return not start or (len(heading.split()) <= 4 and not nearest(start, keys, least=80))


class Headings:
    """Knows what each column heading means: the built-in ones, and those that `[columns]` maps."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._own = list(columns)
        self._mapped = {_fold(heading): key for heading, key in columns.items()}

    def column(self, heading: str) -> Column | None:
        if len(heading) > _LONGEST_HEADING:
            return None
        heading = self._mapped.get(_fold(heading), heading)
        folded = _fold(heading)
        if folded.startswith("#"):
            return IGNORED
        first, *path = (part.strip() for part in heading.split("."))
        key = _KEYS.get(_fold(first))
        if key is None:
            return IGNORED if _is_for_notes(heading) else None
        if not all(path):
            return None
        if not path or key in _NESTED_KEYS:
            return (key, *path)
        return (key, ".".join(path)) if kind_named(key).takes_paths else None

    def explain_unknown(self, heading: str) -> tuple[str, Safe]:
        heading = heading.strip()[:_LONGEST_HEADING]
        meant = self._mapped.get(_fold(heading), heading)
        _, dot, path = meant.partition(".")
        path_keys = [key for key in KINDS if kind_named(key).takes_paths]
        paths = [f"{key}.{path if dot else '<path>'}" for key in (*path_keys, *_NESTED_KEYS)]
        known = [key for key in (*_KEYS.values(), *paths, "notes", *self._own) if key != meant]
        message = unknown("column", meant, known)
        if meant != heading:
            return f"[columns] maps {show(heading)} to an {message}", False
        advice = "to keep a column, map it under [columns] or start its name with #"
        return f"{message} ({advice})", safe_unknown("column", meant, known)

    def score(self, row: SheetRow) -> int:
        """Counts the different case columns that a row names."""
        return len({self.column(cell.text) for cell in row.cells.values()} - {None, IGNORED})

    def find_header(self, rows: Sequence[SheetRow]) -> int:
        """Returns the place of the first row that names two columns: a title may name one.

        If there is none, it takes the row most like a header, so that its faults can be reported.
        """
        likeness = []
        for index, row in enumerate(rows[:HEADER_WITHIN]):
            score = self.score(row)
            if score >= 2:
                return index
            likeness.append((len(row.cells) > 1, score))
        return likeness.index(max(likeness))


class BadCell(Exception):
    """The cell's text cannot be read as its column asks."""


def read_cell(cell: Cell, column: Column, line: int, address: str) -> Node:
    """Turns one cell into the node that the same value would be in YAML. Its column decides how."""
    if cell.fault:
        raise BadCell(cell.fault)
    key = column[0]
    read: Callable[[str], Node] = _value
    if len(column) == 1:
        read = _SYNTAXES[kind_named(key).cell] if key in KINDS else _READERS.get(key, _value)
    if read is _text_matchers:
        _refuse_listed_phrases(cell.text, is_ban=kind_named(key).stance == "forbid")
    node = read(cell.number if cell.number and read is _value else cell.text)
    _place(node, line, address)
    return node


def _place(node: Node, line: int, address: str) -> None:
    node.line, node.key_line, node.cell = line, 0, address
    if not isinstance(node.value, str):
        for child in node.value if isinstance(node.value, list) else node.value.values():
            _place(child, line, address)


def _yaml(text: str, advice: str = "") -> Node:
    from evalkit.syntax.yaml_nodes import read_yaml

    problems: list[Problem] = []
    documents = read_yaml(text, "", problems)
    if problems or len(documents) != 1:
        cause = problems[0].message if problems else "a cell holds exactly one YAML value"
        raise BadCell(f"cannot read {show(text, 60)}: {cause}{advice}")
    return documents[0]


def _is_flow(text: str) -> bool:
    return text[0] + text[-1] in ("{}", "[]") or bool(_FIRST_KEY.match(text))


def _lines(text: str) -> list[str]:
    return [item for line in text.split("\n") if (item := line.strip())]


def _value(text: str) -> Node:
    text = text.strip()
    if _is_flow(text) or _QUOTED.fullmatch(text):
        return _yaml(text, " (to mean this very text, put it in single quotes)")
    return Node(text, 0, plain=text != "~")  # A cell is not YAML, where that is null.


def _structure(text: str) -> Node:
    return _yaml(text) if _BLOCK_YAML.match(text.lstrip()) else _value(text)


def _literal_lines(text: str) -> Node:
    return Node([Node(line, 0) for line in _lines(text)], 0)


def _tags(text: str) -> Node:
    return _value(text) if _is_flow(text.strip()) else _literal_lines(text)


def _text_matchers(text: str) -> Node:
    return Node([_text_matcher(line) for line in _lines(text)], 0)


def _refuse_listed_phrases(text: str, *, is_ban: bool) -> None:
    """Refuses a cell that lists phrases in quotes or brackets, which would count as text."""
    for typed in (text, *_lines(text)) if is_ban else _lines(text):
        inner = unbracketed(typed) if is_ban else typed
        phrases = quoted_phrases(inner)
        if not phrases and inner != typed.strip() and _BARE_LIST.fullmatch(inner):
            phrases = [phrase.strip() for phrase in re.split("[,，、]", inner)]
        if phrases:
            raise BadCell(
                f"quotes and brackets count as text, so this would not find {show(phrases[0], 60)}"
                f"; put each of {show(phrases)} on its own line of the cell, without quotes "
                "(to look for this very text, write {contains: '...'})"
            )


def _text_matcher(line: str) -> Node:
    """Reads one line as a matcher if it looks like one, so that a misspelt key is refused."""
    if found := _FIRST_KEY.match(line):
        from difflib import get_close_matches

        quote, key = found.groups()
        misspelt = not quote and get_close_matches(key.lower(), MATCHER_KEYS, cutoff=0.8)
        if key in MATCHER_KEYS or misspelt:
            return _yaml(line, " (to look for this very text, write {contains: '...'})")
    return Node(line, 0)


def _actions(text: str) -> Node:
    lines = _lines(text)
    one_on_each_line = all(line[-1] == "}" for line in lines if line[0] == "{")
    if lines[0][0] == "[" or _BLOCK_YAML.match(lines[0]) or not one_on_each_line:
        items = [_yaml(text)]
    else:
        items = [_value(line) for line in lines]
    first = items[0].value
    if len(items) == 1 and (is_long_form(first) or isinstance(first, list)):
        return items[0]
    return Node(items, 0)


_READERS: dict[str, Callable[[str], Node]] = {
    "input": lambda text: Node(text, 0),
    **dict.fromkeys(_PROSE_KEYS, lambda text: Node(text.strip(), 0)),
    "tags": _tags,
    **dict.fromkeys(("given", "tools", "http", "turns", "model", "user"), _structure),
}
_SYNTAXES: dict[CellSyntax, Callable[[str], Node]] = {
    "value": _value,
    "structure": _structure,
    "lines": _literal_lines,
    "text matchers": _text_matchers,
    "actions": _actions,
}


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
    return [_TurnRows(file, problems).read(rows) for rows in _group(records)]


def _turn_number(record: Record) -> int | None:
    found = _TURN_NUMBER.fullmatch(str(record[TURN].value)) if TURN in record else None
    return int(found[1]) if found else None


def _group(records: list[Record]) -> list[list[Record]]:
    """Groups rows by case.

    A blank id continues the case above; with no ids, a first turn starts one.
    """
    groups: dict[str | int, list[Record]] = {}
    current: str | int = 0
    for record in records:
        if ID in record:
            current = str(record[ID].value)
        elif isinstance(current, int):
            current += _turn_number(record) == 1 or (TURN not in record and INPUT in record)
        groups.setdefault(current, []).append(record)
    return list(groups.values())


class _TurnRows:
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
    """Returns a node as JSON, in which true and 1 differ."""
    return json.dumps(node.data(), sort_keys=True)


def read_table(sheet: Sheet, headings: Headings, problems: list[Problem]) -> list[Node]:
    if not sheet.rows:
        return []
    start = headings.find_header(sheet.rows)
    table = _SheetReader(sheet, sheet.rows[start], headings, problems)
    if not table.read_header():
        return []
    table.check_titles(sheet.rows[:start])
    records = [record for row in sheet.rows[start + 1 :] if (record := table.record(row))]
    if TURN in table.columns.values():
        return conversations(records, sheet.file, problems)
    return [as_mapping(record, sheet.file, problems) for record in records]


class _SheetReader:
    def __init__(
        self, sheet: Sheet, header: SheetRow, headings: Headings, problems: list[Problem]
    ) -> None:
        self.sheet = sheet
        self.header = header
        self.headings = headings
        self.problems = problems
        self.columns: dict[int, Column] = {}

    def report(self, row: SheetRow, index: int, message: str, safe: Safe = False) -> None:
        self.problems.append(self.sheet.problem(row, index, message, safe))

    def read_header(self) -> bool:
        """Reads the header, and says whether every column was understood."""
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

    def check_titles(self, above: list[SheetRow]) -> None:
        """Refuses rows above the header that may be cases, as when sorting has moved it down."""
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

    def record(self, row: SheetRow) -> Record | None:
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

    def is_another_header(self, row: SheetRow) -> bool:
        """Says whether a row repeats the header, as joined files do. A different one is refused."""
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
