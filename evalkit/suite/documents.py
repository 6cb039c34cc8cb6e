"""Turns a case file into nodes. Each format's module is imported only when a file needs it."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from evalkit.core.errors import Problem, Refused
from evalkit.core.formats import check_heading
from evalkit.syntax.nodes import Node
from evalkit.syntax.text_files import read_text

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", *SHEET_SUFFIXES)


def read_documents(
    path: Path,
    name: str,
    problems: list[Problem],
    columns: Mapping[str, str] = MappingProxyType({}),
) -> list[Node]:
    """Returns one node for each YAML document, JSON file, JSONL file or sheet.

    Whatever cannot be read is added to `problems`, under `name`, and the rest is returned.
    `columns` maps a spreadsheet's own headings to case keys.
    """
    suffix = path.suffix.lower()
    try:
        if suffix in (".yaml", ".yml"):
            from evalkit.syntax.yaml_nodes import read_yaml

            text = read_text(path, name)
            check_heading(text, name)
            return read_yaml(text, name, problems)
        if suffix in (".json", ".jsonl"):
            from evalkit.syntax.json_nodes import read_json, read_json_lines

            read = read_json if suffix == ".json" else read_json_lines
            return read(read_text(path, name), name, problems)
        if suffix in SHEET_SUFFIXES:
            return _read_spreadsheet(path, name, problems, columns)
        raise Refused.at(name, None, f"a case file's name ends in one of {', '.join(SUFFIXES)}")
    except Refused as refusal:
        problems.extend(refusal.problems)
        return []


def _read_spreadsheet(
    path: Path, name: str, problems: list[Problem], columns: Mapping[str, str]
) -> list[Node]:
    from evalkit.suite.sheets import Headings, read_table

    headings = Headings(columns)
    if path.suffix.lower() == ".xlsx":
        from evalkit.syntax.workbook import read_workbook

        sheets = read_workbook(path, name)
    else:
        from evalkit.suite.csv_files import read_delimited

        sheets = [read_delimited(read_text(path, name), name, headings, problems)]
    tables = (read_table(sheet, headings, problems) for sheet in sheets)
    return [Node(cases, cases[0].line, cell=cases[0].cell) for cases in tables if cases]
