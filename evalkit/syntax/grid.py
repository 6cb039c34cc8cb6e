"""Rows of cells, which is what CSV, TSV and XLSX files have in common."""

from msgspec import Struct

from evalkit.core.errors import Problem, Safe


class Cell(Struct, gc=False):
    """One cell. `text` is what the user sees.

    `number` is the bare number behind thousands separators or a currency sign. `fault` says why the
    cell cannot be read. `span` counts the columns that it is merged across.
    """

    text: str
    number: str = ""
    fault: str = ""
    span: int = 1


class SheetRow(Struct, gc=False):
    """A row's filled cells, by column from 0. `width` counts a CSV's empty ones too."""

    line: int
    cells: dict[int, Cell]
    width: int = 0


class Sheet(Struct):
    """The rows that hold something. Only a workbook's sheets have a title."""

    file: str
    title: str
    rows: list[SheetRow]

    def address(self, row: SheetRow, column: int) -> str:
        return f"{self.title}!{column_letters(column)}{row.line}" if self.title else ""

    def problem(self, row: SheetRow, column: int, message: str, safe: Safe = False) -> Problem:
        return Problem.in_cell(self.file, row.line, self.address(row, column), message, safe)


def column_letters(column: int) -> str:
    higher, letter = divmod(column, 26)
    return (column_letters(higher - 1) if higher else "") + chr(ord("A") + letter)
