"""An XLSX workbook's visible sheets into rows.

This drives openpyxl's parts rather than `load_workbook`, which reads a formula without a stored
value as empty, passes over a missing sheet, and builds every cell of a merged range.
It also fails on decoration that it does not know, such as some conditional formats, so only
cells, merges and number formats are read.
"""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import ARC_STYLE, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.core.wording import clip
from evalkit.syntax.sheets.grid import Cell, Row, Sheet, column_letters
from evalkit.syntax.sheets.number_formats import CHINESE_DATE_FORMATS, display
from evalkit.syntax.text_files import SIZE_LIMIT, check_file, unreadable

MAX_MERGED_CELLS = 200_000
_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"
_CONTROL_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_NO_VALUE = "the formula has no stored value; open the workbook, let it calculate, and save it"


def read_workbook(path: Path, name: str) -> list[Sheet]:
    check_file(path, name)
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(name, error) from None
    with file, warnings.catch_warnings(action="ignore"):  # About features that hold no cells.
        if not file.peek(1):
            return []
        try:
            reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            _check_archive(reader.archive, name)
            return _Workbook(reader, name).sheets()
        except Refused:
            raise
        except Exception as error:  # Zip, XML and openpyxl each fail in many ways on damage.
            cause = clip(str(error) or type(error).__name__, 100)
            advice = "save it again as .xlsx, with no password"
            message = f"the file is damaged or is not an XLSX workbook ({cause}); {advice}"
            raise Refused.at(name, None, message, safe=True) from None


def _check_archive(archive: zipfile.ZipFile, name: str) -> None:
    if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
        raise Refused.at(name, None, f"unpacked, the workbook is over {SIZE_LIMIT}; split it")
    # This reads in small pieces, so a part that understates its size is found cheaply.
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} fails its checksum")


def _number_formats(archive: zipfile.ZipFile) -> list[str]:
    """The number format of each cell style."""
    if ARC_STYLE not in archive.namelist():
        return []
    styles, names = fromstring(archive.read(ARC_STYLE)), {"": SHEET_MAIN_NS}
    codes = {**CHINESE_DATE_FORMATS, **BUILTIN_FORMATS}
    for own in styles.iterfind("numFmts/numFmt", names):
        codes[int(own.attrib["numFmtId"])] = own.get("formatCode", "")
    used = (int(style.get("numFmtId", 0)) for style in styles.iterfind("cellXfs/xf", names))
    return [codes.get(number) or "General" for number in used]


class _SheetParser(WorkSheetParser):
    """Also tells a formula whose result is stored from one that was never calculated."""

    zero_is_placeholder = False

    def parse_cell(self, element: Any) -> Any:
        cell: Any = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            stored = element.findtext(VALUE_TAG)
            gives_empty_text = stored == "" and element.get("t") == "str"
            absent = cell["value"] is None and not gives_empty_text
            cell["uncalculated"] = absent or (stored == "0" and self.zero_is_placeholder)
        return cell


class _Workbook:
    def __init__(self, reader: Any, name: str) -> None:
        reader.read_manifest()
        reader.read_strings()
        reader.read_workbook()
        self.reader = reader
        self.name = name
        self.formats = _number_formats(reader.archive)
        # Programs that cannot calculate store 0 for each formula, and ask Excel to do it later.
        settings = reader.archive.read(reader.parser.workbook_part_name)
        self.never_calculated = b'fullCalcOnLoad="1"' in settings
        self.merged_cells = 0

    def sheets(self) -> list[Sheet]:
        return [
            self.sheet(sheet.name, part.target)
            for sheet, part in self.reader.parser.find_sheets()
            if sheet.state not in ("hidden", "veryHidden") and "chartsheet" not in part.Type
        ]

    def sheet(self, title: str, part: str) -> Sheet:
        rows: dict[int, dict[int, Cell]] = {}
        merged = []
        with self.reader.archive.open(part) as source:
            parser: Any = _SheetParser(source, self.reader.shared_strings, data_only=True)
            parser.zero_is_placeholder = self.never_calculated
            for _, element in iterparse(source):
                if element.tag == _MERGE_TAG:
                    merged.append(CellRange(element.get("ref")))
                elif element.tag == ROW_TAG:
                    for stored in parser.parse_row(element)[1]:
                        if cell := self.cell(stored):
                            rows.setdefault(stored["row"], {})[stored["column"] - 1] = cell
                    element.clear()
        for area in merged:
            self.merge(rows, area, title)
        ordered = [Row(line, dict(sorted(rows[line].items()))) for line in sorted(rows)]
        return Sheet(self.name, title, [row for row in ordered if row.cells])

    def cell(self, stored: dict[str, Any]) -> Cell | None:
        value = stored["value"]
        if stored.get("uncalculated"):
            return Cell("=", fault=_NO_VALUE)
        if value is None:
            return None
        if stored["data_type"] == "e":
            return Cell(str(value), fault=f"the cell shows the error {value}; mend or empty it")
        if not isinstance(value, str):
            number_format = self.formats[stored["style_id"] or 0] if self.formats else "General"
            return display(value, number_format, self.reader.wb.epoch)
        text = _CONTROL_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
        return Cell(text.replace("\r\n", "\n").replace("\r", "\n")) if text.strip() else None

    def merge(self, rows: dict[int, dict[int, Cell]], area: Any, title: str) -> None:
        """A merged cell stands in each of its rows, and hides whatever is stored beneath it."""
        left, top, right, bottom = area.bounds
        self.merged_cells += (right - left + 1) * (bottom - top + 1)
        if self.merged_cells > MAX_MERGED_CELLS:
            address = f"{title}!{column_letters(left - 1)}{top}"
            message = f"more than the limit of {MAX_MERGED_CELLS:,} cells are merged; unmerge them"
            raise Refused([Problem.in_cell(self.name, top, address, message)])
        shown = rows.get(top, {}).get(left - 1)
        for line in range(top, bottom + 1):
            cells = rows.setdefault(line, {})
            for column in range(left - 1, right):
                cells.pop(column, None)
            if shown:
                shown.span = right - left + 1
                cells[left - 1] = shown
