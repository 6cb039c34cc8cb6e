"""Reads the JUnit XML that a test runner wrote, and tells failed tests from crashed ones.

pytest, Node and Jest file every exception under <failure>, so its name has to decide.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from msgspec import Struct

from evalkit.model.errors import CannotCheck

_MOST_BYTES = 64 * 2**20
_NAME = r"((?:\w+\.)*\w*(?:Error|Exception|Failure|Failed|Exit))\b"
_THROWN = (
    re.compile(r"(?s)ERR_TEST_FAILURE.*?\bcause: (?:\[|')?(\w+)"),  # Node wraps what was thrown
    re.compile(r"(?m)^\S.*\.py:\d+: (\w+)\s*\Z"),  # pytest's last line
    re.compile(rf"\A\s*{_NAME}(?::|$| \[)"),
    re.compile(r"(?m)^(panic): "),
)
_OF_AN_ASSERTION = re.compile(r"(?i)assert|expectation|comparison|mismatch|fail(?:ed|ure)$")
_OF_A_MATCHER = re.compile(r"\bError: (?:\S*expect\S*\(|Snapshot\b)|^Snapshot\b")
_CUT_SHORT = re.compile(r"testTimeoutFailure|cancelledByParent|hookFailed|^Failed: Timeout")


class Test(Struct, frozen=True):
    """An `exception` is filed as a failure, though no assertion raised it."""

    name: str
    outcome: Literal["passed", "failure", "exception", "error"]
    text: str = ""


def read_tests(file: Path) -> list[Test]:
    """Those that ran."""
    if file.stat().st_size > _MOST_BYTES:
        raise CannotCheck(f"{file.name} is larger than {_MOST_BYTES // 2**20} MB")
    # Node copies colour codes into its report, and XML forbids them.
    content = re.sub(rb"\x1b\[[0-9;]*m|[\x01-\x08\x0b\x0c\x0e-\x1f]", b"", file.read_bytes())
    try:
        return list(_tests(ElementTree.fromstring(content)))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CannotCheck(f"{file.name} is not XML ({error})") from None


def _tests(root: ElementTree.Element) -> Iterator[Test]:
    suites = {case: suite.get("name", "") for suite in root.iter("testsuite") for case in suite}
    for case in root.iter("testcase"):
        name, group = case.get("name", ""), case.get("classname", "")
        if group == "test":  # all that Node ever says there
            group = suites.get(case, "")
        name = f"{group}::{name}" if group and not name.startswith(group) else name
        if case.find("skipped") is not None:
            continue
        if (failure := case.find("failure")) is not None:
            outcome = _outcome(failure)
            yield Test(name, outcome, _text(failure))
        elif (error := case.find("error")) is not None:
            yield Test(name, "error", _text(error))
        else:
            yield Test(name, "passed")


def _text(element: ElementTree.Element) -> str:
    parts = (element.get("message"), element.get("type"), element.text)
    return "\n".join(part.strip() for part in parts if part)


def _outcome(failure: ElementTree.Element) -> Literal["failure", "exception", "error"]:
    kind, message, body = failure.get("type", ""), failure.get("message", ""), failure.text or ""
    if _CUT_SHORT.search(kind) or _CUT_SHORT.search(message) or "cause: 'test failed'" in body:
        return "error"
    found = (pattern.search(text) for pattern in _THROWN for text in (body, message, kind))
    thrown = next((match[1] for match in found if match), None)
    if thrown is None or _OF_AN_ASSERTION.search(thrown):
        return "failure"
    is_matcher = _OF_A_MATCHER.search(body) or _OF_A_MATCHER.search(message)
    return "failure" if thrown == "Error" and is_matcher else "exception"
