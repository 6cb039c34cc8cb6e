from math import comb, sqrt
from statistics import NormalDist, mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.model.stats import pass_k, wilson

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
