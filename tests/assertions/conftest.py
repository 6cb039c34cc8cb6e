import pytest

from evalkit.assertions import expressions
from evalkit.assertions.registry import evaluate, faults
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck


def _outcome(kind, spec, path="", **fields):
    assert faults(kind, spec) == []
    try:
        mismatch = evaluate(Assertion("a", kind, spec, path=path), View(fields))
    except CannotCheck as error:
        return "error", str(error)
    return ("fail", str(mismatch)) if mismatch else ("pass", "")


@pytest.fixture(scope="session")
def verdict():
    return lambda *args, **fields: _outcome(*args, **fields)[0]


@pytest.fixture(scope="session")
def message():
    return lambda *args, **fields: _outcome(*args, **fields)[1]


@pytest.fixture(autouse=True)
def no_remembered_answers():
    expressions._memo.clear()
