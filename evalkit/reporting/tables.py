"""Renders a run with one row for each case: as CSV, for a data frame, and as JUnit XML."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree import ElementTree

from evalkit.core.formats import FORMAT
from evalkit.core.results import CaseResult, Results
from evalkit.gate.findings import counted_failures
from evalkit.reporting.screen import visible

COLUMNS = (
    *("id", "split", "verdict", "trials", "passed", "seconds"),
    *("tags", "file", "line", "assertion", "message"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")

_TAGS = {"fail": "failure", "error": "error", "skip": "skipped"}
_SEALED_CASE = "holdout is sealed: --reveal shows this case, and is logged"
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def case_rows(results: Results) -> Iterator[dict[str, Any]]:
    """Yields a row for each case. A sealed one has only its opaque name and its verdicts."""
    for result in results.cases:
        case, first = result.planned.case, next(iter(counted_failures(result)), None)
        values = (
            *(case.id, case.split, result.verdict, len(result.outcomes), result.passed_trials),
            round(sum(outcome.seconds for outcome in result.outcomes), 6),
            *(list(case.tags), case.file, case.line or None),
            *((first.assertion, first.message) if first else ("", case.skip)),
        )
        yield dict(zip(COLUMNS, values, strict=True))


def as_csv(results: Results, note: str) -> bytes:
    """Returns CSV with a byte order mark, which Excel needs. `note` is repeated in each row."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow([*COLUMNS, "note", "format"])
    writer.writerows([*map(_cell, [*row.values(), note]), FORMAT] for row in case_rows(results))
    return stream.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "\n".join(value)
    if not isinstance(value, str):
        return value
    # A leading apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{visible(value)}" if _FORMULA.match(value) else visible(value)


def junit(results: Results, notes: Mapping[str, str] = {}) -> bytes:
    """Returns JUnit XML with a test for each case. `notes` become properties of each suite."""
    root = ElementTree.Element("testsuites", name="evalkit")
    if results.sandbox:
        notes = {"sandbox": results.sandbox, **notes}
    suites = {split: _suite(root, split, notes) for split in results.splits}
    for result in results.cases:
        _add_case(suites[result.planned.case.split], result)
    # A CI system reads only tests, so a run that is not green must show in one of them.
    tag = {"red": "failure", "inconclusive": "error"}.get(results.colour)
    is_violated = any(each.broken for each in results.invariants)
    unseen = is_violated and any(c.verdict == "pass" and _violates(c) for c in results.cases)
    if tag and (unseen or root.find(f".//{tag}") is None):
        test = ElementTree.SubElement(
            _suite(root, "run", notes), "testcase", classname="run", name="run"
        )
        ElementTree.SubElement(test, tag, message=visible("; ".join(results.reasons)))
    for element in (root, *root):
        tests = list(element.iter("testcase"))
        element.set("tests", str(len(tests)))
        element.set("time", f"{sum(float(test.get('time', 0)) for test in tests):.3f}")
        for attribute, name in _COUNTED.items():
            if element is not root or name != "skipped":
                element.set(attribute, str(sum(1 for _ in element.iter(name))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _violates(result: CaseResult) -> bool:
    tallies = (tally for each in result.outcomes for tally in (each.invariants or {}).values())
    return any(tally.violated for tally in tallies)


def _suite(root: ElementTree.Element, name: str, notes: Mapping[str, str]) -> ElementTree.Element:
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in {"format": str(FORMAT), **notes}.items():
        ElementTree.SubElement(
            properties, "property", name=visible(f"evalkit.{key}"), value=visible(value)
        )
    return suite


def _add_case(suite: ElementTree.Element, result: CaseResult) -> None:
    case = result.planned.case
    test = ElementTree.SubElement(
        suite,
        "testcase",
        classname=visible(case.file or case.split),
        name=visible(case.id),
        time=f"{sum(outcome.seconds for outcome in result.outcomes):.3f}",
    )
    if result.verdict == "pass":
        return
    if result.planned.sealed:
        ElementTree.SubElement(test, _TAGS[result.verdict], message=_SEALED_CASE)
        return
    failures = [(n, f) for n, outcome in enumerate(result.outcomes, 1) for f in outcome.failures]
    messages = (failure.message for _, failure in failures if failure.verdict == result.verdict)
    message = visible(next(messages, case.skip or result.verdict))
    detail = ElementTree.SubElement(test, _TAGS[result.verdict], message=message)
    detail.text = "\n".join(
        visible(f"{f.file}:{f.line}: trial {number}, turn {f.turn}: {f.assertion}: {f.message}")
        for number, f in failures
    )
