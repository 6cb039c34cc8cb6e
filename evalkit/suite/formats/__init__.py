"""Turns a case file into nodes. Each format's module is imported only when a file needs it."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from evalkit.model.errors import Problem, Refused
from evalkit.suite.formats.files import read_text
from evalkit.suite.formats.version import check_heading
from evalkit.suite.nodes import Node

__all__ = ["SUFFIXES", "read_documents", "read_text"]

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx")


def read_documents(
    path: Path,
    name: str,
    problems: list[Problem],
    columns: Mapping[str, str] = MappingProxyType({}),
) -> list[Node]:
    """One node for each YAML document, JSON file, JSONL file or sheet.

    Whatever cannot be read is added to `problems`, under `name`, and the rest is returned.
    `columns` maps a spreadsheet's own headings to case keys.
    """
    suffix = path.suffix.lower()
    try:
        if suffix in (".yaml", ".yml"):
            from evalkit.suite.formats.yaml_nodes import read_yaml

            text = read_text(path, name)
            check_heading(text, name)
            return read_yaml(text, name, problems)
        if suffix in (".json", ".jsonl"):
            from evalkit.suite.formats.json_nodes import read_json, read_json_lines

            read = read_json if suffix == ".json" else read_json_lines
            return read(read_text(path, name), name, problems)
        if suffix in (".csv", ".tsv", ".xlsx"):
            return _read_spreadsheet(path, name, problems, columns)
        raise Refused.at(name, None, f"a case file's name ends in one of {', '.join(SUFFIXES)}")
    except Refused as refusal:
        problems.extend(refusal.problems)
        return []


def _read_spreadsheet(
    path: Path, name: str, problems: list[Problem], columns: Mapping[str, str]
) -> list[Node]:
    from evalkit.suite.formats.headings import Headings
    from evalkit.suite.formats.table import read_table

    headings = Headings(columns)
    if path.suffix.lower() == ".xlsx":
        from evalkit.suite.formats.workbook import read_workbook

        sheets = read_workbook(path, name)
    else:
        from evalkit.suite.formats.delimited import read_delimited

        sheets = [read_delimited(read_text(path, name), name, headings, problems)]
    tables = (read_table(sheet, headings, problems) for sheet in sheets)
    return [Node(cases, cases[0].line, cell=cases[0].cell) for cases in tables if cases]
