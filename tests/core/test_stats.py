from math import comb, sqrt
from statistics import NormalDist, mean, quantiles

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.core.stats import pass_k, percentile, wilson

SCORES = st.integers(1, 60).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@pytest.mark.parametrize(
    ("passed", "total", "interval"),
    [(17, 20, (0.640, 0.948)), (0, 10, (0, 0.278)), (10, 10, (0.722, 1)), (0, 0, (0, 1))],
)
def test_known_wilson_intervals(passed, total, interval):
    assert wilson(passed, total) == pytest.approx(interval, abs=5e-4)


@given(SCORES)
def test_wilson_bounds_are_where_the_score_test_rejects(score):
    passed, total = score
    low, high = wilson(passed, total)
    assert 0 <= low <= passed / total <= high <= 1
    for bound in (low, high):
        margin = NormalDist().inv_cdf(0.975) * sqrt(bound * (1 - bound) / total)
        assert abs(passed / total - bound) == pytest.approx(margin, abs=1e-9)


@given(st.lists(SCORES, min_size=1, max_size=8))
def test_pass_k_is_the_mean_ratio_of_binomials(scores):
    fewest = min(n for _, n in scores)
    wanted = {k: mean(comb(c, k) / comb(n, k) for c, n in scores) for k in range(1, fewest + 1)}
    assert pass_k(scores) == pytest.approx(wanted)


def test_pass_k_holds_at_the_largest_k():
    curve = pass_k([(9_999, 10_000)])
    assert (curve[5_000], curve[10_000]) == (pytest.approx(0.5), 0)


def test_pass_k_of_no_cases_is_empty():
    assert pass_k([]) == {}


def test_cases_with_the_same_score_each_count():
    assert pass_k([(2, 2), (2, 2), (0, 2), (1, 2)]) == {1: 0.625, 2: 0.5}


def test_the_ends_of_an_interval_are_exact():
    assert {wilson(0, total)[0] for total in range(200)} == {0}
    assert {wilson(total, total)[1] for total in range(200)} == {1}


@given(st.lists(st.integers(0, 10_000), min_size=2, max_size=30))
def test_percentiles_agree_with_the_standard_library(values):
    found = [percentile(sorted(values), share / 20) for share in range(1, 20)]
    assert found == pytest.approx(quantiles(values, n=20, method="inclusive"), abs=1e-9)


def test_known_percentiles():
    assert [percentile([10, 20, 60], share) for share in (0, 0.5, 0.75, 1)] == [10, 20, 40, 60]
    assert percentile([7], 0.95) == 7
