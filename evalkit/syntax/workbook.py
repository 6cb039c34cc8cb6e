"""Reads the visible sheets of an XLSX workbook as the text that their user sees.

It drives openpyxl's parts, since `load_workbook` reads a formula with no stored value as empty,
passes over a missing sheet, builds every cell of a merged range, and fails on decoration that it
does not know.
"""

import datetime as dt
import operator
import re
import warnings
import zipfile
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import ARC_STYLE, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.core.wording import clip
from evalkit.syntax.grid import Cell, Sheet, SheetRow, column_letters
from evalkit.syntax.text_files import SIZE_LIMIT, check_file, unreadable

CHINESE_DATE_FORMATS = {
    **dict.fromkeys((27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58), "yyyy-mm-dd"),
    **dict.fromkeys((32, 34, 55), "h:mm"),
    **dict.fromkeys((33, 35, 56), "h:mm:ss"),
}
"""Built-in formats that a file gives only by number, and openpyxl does not know."""

MAX_MERGED_CELLS = 200_000
_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"
_CONTROL_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_NO_VALUE = "the formula has no stored value; open the workbook, let it calculate, and save it"


_TOKEN = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|general|e[-+]|.', re.IGNORECASE)
_PLACEHOLDERS = ("0", "#", "?")
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?[0-9]+(?:\.[0-9]+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


def display(value: Any, number_format: str, epoch: dt.datetime) -> Cell:
    if isinstance(value, bool):
        return Cell(str(value).upper())
    if not isinstance(value, int | float):
        return Cell(_moment(value, number_format))
    if is_date_format(number_format):
        try:
            moment = from_excel(value, epoch, timedelta=is_timedelta_format(number_format))
        except (OverflowError, ValueError):
            return Cell(str(value), fault=f"{value} is formatted as a date, but is not one")
        return Cell(_moment(moment, number_format))
    # Excel shows 15 digits, which hides the noise of binary fractions.
    return _number(Decimal(value if isinstance(value, int) else f"{value:.15g}"), number_format)


def _moment(value: Any, number_format: str) -> str:
    """Writes a date or a time in ISO 8601, down to the smallest unit that its format shows."""
    letters = {token.lower() for token in _TOKEN.findall(number_format)}
    unit = "seconds" if "s" in letters else "minutes"
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        clock = f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}"
        return f"{clock}:{seconds:02}" if unit == "seconds" else clock
    if isinstance(value, dt.datetime):
        if letters.isdisjoint("hs"):
            return value.date().isoformat()
        if not letters.isdisjoint("yd"):
            return value.isoformat(timespec=unit)
        value = value.time()
    return value.isoformat(timespec=unit) if isinstance(value, dt.time) else str(value)


def _number(number: Decimal, number_format: str) -> Cell:
    tokens, signed = _section(number, number_format)
    places = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if not places or any(token.lower() in ("e+", "e-", "/") for token in tokens):
        return Cell(f"{number:f}")
    start, end = places[0], places[-1] + 1
    if tokens[start - 1 : start] == ["."]:
        start -= 1
    scale = 2 * tokens.count("%")
    while tokens[end : end + 1] == [","]:  # Each trailing comma shows thousands.
        scale, end = scale - 3, end + 1
    digits = _digits(abs(number).scaleb(scale), tokens[start:end])
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    text = f"{'-' if number < 0 and not signed else ''}{before}{digits}{after}".strip()
    is_amount = "," in tokens or re.search(r"[$€£¥￥₹₩]", before + after)
    return Cell(text or "0", number=f"{number:f}" if is_amount and "%" not in tokens else "")


def _section(number: Decimal, number_format: str) -> tuple[list[str], bool]:
    """Returns the part of a `positive;negative` format that applies, and if it shows a sign."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if any(_CONDITION.fullmatch(token) for token in sections[0]):
        chosen = next((each for each in sections if _admits(each, number)), [])
        return chosen, "".join(map(_literal, chosen)).startswith(("-", "("))
    if number < 0 and len(sections) > 1 and re.search(r"[-(]", "".join(map(_literal, sections[1]))):
        return sections[1], True
    return sections[0], False


def _admits(section: list[str], number: Decimal) -> bool:
    """Says whether a number meets a section's condition, such as `[>=1000]`, if it has one."""
    conditions = filter(None, map(_CONDITION.fullmatch, section))
    return all(_COMPARISONS[found[1]](number, Decimal(found[2])) for found in conditions)


def _digits(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    left, right = tokens[:point], [token for token in tokens[point:] if token in _PLACEHOLDERS]
    rounded = _ROUNDING.quantize(number, Decimal(1).scaleb(-len(right)))
    whole, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(right.count("0"), "0")
    whole = whole.lstrip("0").zfill(left.count("0"))
    if "," in left:
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)
    else:  # Fill a pattern such as 000-0000 from the right; its first place takes what is left.
        filled = ""
        for token in reversed(left[1:]):
            if token in _PLACEHOLDERS:
                whole, filled = whole[:-1], whole[-1:] + filled
            else:
                filled = _literal(token) + filled
        whole += filled
    return f"{whole}.{fraction}" if fraction else whole


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale, as in [$€-407].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # A colour, or padding.
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')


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
    """Returns the number format of each cell style."""
    if ARC_STYLE not in archive.namelist():
        return []
    styles, names = fromstring(archive.read(ARC_STYLE)), {"": SHEET_MAIN_NS}
    codes = {**CHINESE_DATE_FORMATS, **BUILTIN_FORMATS}
    for own in styles.iterfind("numFmts/numFmt", names):
        codes[int(own.attrib["numFmtId"])] = own.get("formatCode", "")
    used = (int(style.get("numFmtId", 0)) for style in styles.iterfind("cellXfs/xf", names))
    return [codes.get(number) or "General" for number in used]


class _SheetParser(WorkSheetParser):
    """Parses cells, and tells a formula with a stored result from one never calculated."""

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
        ordered = [SheetRow(line, dict(sorted(rows[line].items()))) for line in sorted(rows)]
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
        """Repeats a merged cell in each of its rows, and drops whatever is stored beneath it."""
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
