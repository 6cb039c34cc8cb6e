"""A waiver covers one loosening, until it has landed."""

from types import SimpleNamespace

import pytest

from evalkit.core.cases import Case
from evalkit.core.errors import Refused
from evalkit.gate.base.cases import _relaxations
from evalkit.gate.base.comparison import add_waivers, in_force, load_waivers
from evalkit.gate.base.sides import Loosening
from evalkit.suite.config import load_project

SKIPPED, LOWERED = Loosening("case:a", "is skipped", 1), Loosening("setting:b", "is lower", 2)


@pytest.fixture
def home(project):
    return load_project(project.setup("{id: a, input: a, require_text: a}").root)


def comparison(*loosenings, landed=()):
    return SimpleNamespace(commit="c" * 40, loosenings=loosenings, landed=landed)


def test_allowing_more_failures_is_a_loosening():
    old = Case("a", k=3, min_pass=2)
    assert _relaxations(old, Case("a", k=4, min_pass=3)) == []
    assert _relaxations(old, Case("a", k=4, min_pass=2)) == [
        "had to pass 2 of 3 trials, and now 2 of 4"
    ]


def test_a_waiver_lapses_once_it_has_landed(home):
    added = add_waivers(home, comparison(SKIPPED), "slow", [])
    assert in_force(home, comparison(SKIPPED)) == {"case:a": added[0]}
    assert in_force(home, comparison(SKIPPED, landed=added)) == {}


def test_a_waiver_needs_a_reason_and_the_very_same_facts(home):
    add_waivers(home, comparison(SKIPPED), "slow", [])
    assert in_force(home, comparison(Loosening("case:a", "is skipped", 3))) == {}
    add_waivers(home, comparison(LOWERED), " ", [])
    assert in_force(home, comparison(LOWERED)) == {}


def test_waiving_adds_what_is_named_keeps_the_rest_and_drops_what_lapsed(home):
    both = comparison(LOWERED, SKIPPED)
    assert [each.id for each in add_waivers(home, both, "first", ["b"])] == ["setting:b"]
    assert [each.id for each in add_waivers(home, both, "second", [])] == ["case:a"]
    stored = [(each.reason, each.base) for each in load_waivers(home)]
    assert stored == [("second", "c" * 12), ("first", "c" * 12)]
    with pytest.raises(Refused, match="loosening"):
        add_waivers(home, both, "third", ["case:b"])
    assert add_waivers(home, comparison(SKIPPED), "third", []) == []
    assert [each.id for each in load_waivers(home)] == ["case:a"]
