import datetime as dt
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.core.limits import MAX_FILE_BYTES

SHEET = "xl/worksheets/sheet1.xml"


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def repacked(book, edit):
    """The workbook's bytes, after `edit` has changed its parts."""
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | edit(parts)).items():
            if content is not None:
                archive.writestr(name, content)
    return packed.getvalue()


def test_values_read_as_the_user_sees_them(read):
    moment = dt.datetime(2031, 4, 9, 14, 30)
    samples = [
        (12.0, "General", "12"),
        (0.1 + 0.2, "General", "0.3"),
        (13800138000, "General", "13800138000"),
        (True, "General", "TRUE"),
        (42, "0000", "0042"),
        (5550123, "000-0000", "555-0123"),
        (1.1, "0.00", "1.10"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-3, "0_);[Red](0)", "(3)"),
        (3, '0" days"', "3 days"),
        (5550123, "[<=9999999]000-0000;(000) 000-0000", "555-0123"),
        (2125550123, "[<=9999999]000-0000;(000) 000-0000", "(212) 555-0123"),
        (12, '[>=1000]0.0,"K";0', "12"),
        (moment, "d/m/yy", "2031-04-09"),
        (moment, "d/m/yy h:mm", "2031-04-09T14:30"),
        (moment.time(), "h:mm:ss", "14:30:00"),
        (dt.timedelta(hours=26), "[h]:mm", "26:00"),
        ("a_x000D_\nb", "@", "a\nb"),
    ]
    book = workbook(["input"], *([value] for value, _, _ in samples))
    for line, (_, number_format, _) in enumerate(samples, 2):
        book.active.cell(line, 1).number_format = number_format
    assert [case["input"] for case in read("xlsx", book).cases] == [s[2] for s in samples]


def test_an_amount_is_a_number_where_a_value_is_expected(read):
    book = workbook(["require_text", "state.kg"], [3250, 3250])
    for cell in book.active[2]:
        cell.number_format = "#,##0"
    assert read("xlsx", book).cases == [{"require_text": ["3,250"], "state": {"kg": 3250}}]


def test_every_visible_sheet_is_read_and_cells_are_named(read):
    book = workbook(["input"], ["a"])
    book.create_sheet("Empty")
    book.create_sheet("Lists").append(["not a header"])
    book["Lists"].sheet_state = "hidden"
    for row in [["Title"], ["input", "state.a"], ["b", "[1]"]]:
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    reading = read("xlsx", book)
    assert reading.data == [[{"input": "a"}], [{"input": "b", "state": {"a": [1]}}]]
    item = reading.nodes[1].value[0].value["state"].value["a"].value[0]
    assert (item.cell, item.line) == ("More!B3", 3)


def test_a_merged_cell_stands_in_each_of_its_rows(read):
    book = workbook(["Title"], ["input", "forbid_text"], ["a", "x"], ["b"])
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    assert [case["forbid_text"] for case in read("xlsx", book).cases] == [["x"], ["x"]]
    book.active["A5"] = "Section"
    book.active.merge_cells("A5:B5")
    read("xlsx", book).refused((5, "merged across columns"))


def test_formulas_without_values_and_errors_are_refused_unless_ignored(read):
    book = workbook(["input", "forbid_text", "notes"], ["a", "=A2", "=1"], ["b", "#N/A", "#REF!"])
    read("xlsx", book).refused((2, "no stored value"), (3, "Sheet!B3"))


def test_a_formula_gives_its_stored_value(read):
    book = workbook(["input", "k"], ["a", "=1+1"])

    def stored(value):
        def edit(parts):
            sheet = parts[SHEET].replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            return {SHEET: sheet.replace(b"<v></v>", b"<v>%d</v>" % value)}

        return read("xlsx", repacked(book, edit))

    assert stored(2).cases == [{"input": "a", "k": 2}]
    stored(0).refused((2, "no stored value"))


@pytest.mark.parametrize(
    ("edit", "line", "words"),
    [
        (lambda parts: {SHEET: None}, None, "damaged"),
        (lambda parts: {SHEET: parts[SHEET][:-30]}, None, "damaged"),
        (lambda parts: {"padding": bytes(MAX_FILE_BYTES)}, None, "64 MB"),
        (lambda parts: {SHEET: parts[SHEET].replace(b"C1:D1", b"C1:XFD999999")}, 1, "merged"),
    ],
)
def test_damage_and_bombs_are_refused(read, edit, line, words):
    book = workbook(["input"], ["a"])
    book.active.merge_cells("C1:D1")
    read("xlsx", repacked(book, edit)).refused((line, words))


@pytest.mark.slow
@given(
    number=st.floats(allow_nan=False, allow_infinity=False),
    number_format=st.text('0#?.,%;"[]$-\\_*Eyhs/ ', min_size=1, max_size=8),
)
def test_no_number_format_empties_a_cell_or_spoils_the_workbook(read, number, number_format):
    book = workbook(["input"], [number])
    book.active["A2"].number_format = number_format
    reading = read("xlsx", book)
    assert all("formatted as a date" in problem.message for problem in reading.problems)
    assert reading.nodes[0].value[0].value["input"].value


@pytest.mark.parametrize(
    "decoration",
    [
        b'<cfRule type="cellIs" dxfId="0" priority="1" operator="equal"><formula>1</formula>',
        b'<cfRule type="iconSet" priority="1"><iconSet iconSet="3Stars"/>',
        b'<cfRule type="dataBar" priority="1"><dataBar><cfvo type="autoMin"/></dataBar>',
    ],
)
@pytest.mark.parametrize("style", [b"<font><b/></font>", b'<font><color rgb="red"/></font>'])
def test_conditional_formats_change_nothing(read, decoration, style):
    def edit(parts):
        rule = b'<conditionalFormatting sqref="A1:A9">%s</cfRule></conditionalFormatting>'
        styles = b'</cellStyles><dxfs count="1"><dxf>%s</dxf></dxfs>' % style
        return {
            SHEET: parts[SHEET].replace(b"</sheetData>", b"</sheetData>" + rule % decoration),
            "xl/styles.xml": parts["xl/styles.xml"].replace(b"</cellStyles>", styles),
        }

    assert read("xlsx", repacked(workbook(["input"], [7]), edit)).cases == [{"input": "7"}]
