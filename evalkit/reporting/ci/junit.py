"""A run as JUnit XML, with one test for each case. Jenkins' schema limits the attributes."""

from collections.abc import Mapping
from xml.etree import ElementTree

from evalkit.model.results import CaseResult, Results
from evalkit.reporting.terminal.screen import visible
from evalkit.store.files import FORMAT

_TAGS = {"fail": "failure", "error": "error", "skip": "skipped"}
_SEALED = "holdout is sealed: --reveal shows this case, and is logged"
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(results: Results, notes: Mapping[str, str] = {}) -> bytes:
    """`notes` become properties of each suite."""
    root = ElementTree.Element("testsuites", name="evalkit")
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
        ElementTree.SubElement(test, _TAGS[result.verdict], message=_SEALED)
        return
    failures = [(n, f) for n, outcome in enumerate(result.outcomes, 1) for f in outcome.failures]
    messages = (failure.message for _, failure in failures if failure.verdict == result.verdict)
    message = visible(next(messages, case.skip or result.verdict))
    detail = ElementTree.SubElement(test, _TAGS[result.verdict], message=message)
    detail.text = "\n".join(
        visible(f"{f.file}:{f.line}: trial {number}, turn {f.turn}: {f.assertion}: {f.message}")
        for number, f in failures
    )
