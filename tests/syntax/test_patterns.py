"""A pattern that would fill the memory is refused before it is compiled."""

import pytest

from evalkit.syntax.patterns import faults


@pytest.mark.parametrize(
    "pattern", ["((a{1000}){1000}){1000}", "(?:x|(a{1000,})b[)]){1000,2000}", "a{1000000}"]
)
def test_nested_repeats_multiply(pattern):
    assert "a million repeats" in faults(pattern)[0]


@pytest.mark.parametrize(
    "pattern", ["(a{1000})(b{1000})", r"\(a{1000}\){1000}", "(a{1,1000}){1,1000}", "[{1000000}]"]
)
def test_repeats_that_do_not_multiply_are_allowed(pattern):
    assert faults(pattern) == []
