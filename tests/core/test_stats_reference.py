"""The statistics agree with statsmodels."""

from itertools import product

import pytest
from statsmodels.stats import contingency_tables, proportion

from evalkit.core.stats import gap_interval, mcnemar, mcnemar_drop, wilson

SCORES = [(p, n) for n in (1, 2, 7, 50, 10_000) for p in sorted({0, 1, n // 3, n - 1, n})]


def test_wilson():
    for score in SCORES:
        wanted = proportion.proportion_confint(*score, method="wilson")
        assert wilson(*score) == pytest.approx(wanted, abs=1e-12)


def test_newcombe():
    for first, second in product(SCORES, repeat=2):
        wanted = proportion.confint_proportions_2indep(*first, *second, method="newcomb")
        assert gap_interval(first, second) == pytest.approx(wanted, abs=1e-9)


def test_mcnemar():
    for regressed, fixed in product((0, 1, 2, 5, 9, 40, 2_000, 2_100), repeat=2):
        both = contingency_tables.mcnemar([[0, regressed], [fixed, 0]], exact=True).pvalue
        drop = proportion.binom_test(regressed, regressed + fixed, alternative="larger")
        assert mcnemar(regressed, fixed) == pytest.approx(both, rel=1e-9, abs=1e-200)
        assert mcnemar_drop(regressed, fixed) == pytest.approx(drop, rel=1e-9, abs=1e-200)
