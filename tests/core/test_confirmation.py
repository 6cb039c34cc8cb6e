"""The rule, on simulated trials."""

import random
from collections import Counter

import pytest

from evalkit.core.confirmation import (
    THOROUGH,
    ConfirmationRule,
    FailureCounts,
    Suspect,
    evidence,
    trials_to_show,
    until_one_is_worse,
)


def simulate(cases, chance, dropped=None, rule=None, faults=300, usual_rate=None, steady=False):
    """The share of faults that get each answer, and the mean number of fresh trials."""
    rule, luck, answers, spent = rule or ConfirmationRule(), random.Random(cases), Counter(), []

    def fails(case, with_change):
        is_hit = with_change and case == "0" and dropped is not None
        return luck.random() >= (dropped if is_hit else chance)

    def draw(with_change, sizes):
        spent.append(sum(sizes.values()))
        drawn = [(case, fails(case, with_change)) for case in sizes for _ in range(sizes[case])]
        return [(case, lambda _, failed=failed: failed) for case, failed in drawn]

    for _ in range(faults):
        first = range(rule.effort.first_trials)
        red = [case for case in map(str, range(cases)) if any(fails(case, True) for _ in first)]
        suspects = [Suspect(case, None, usual_rate=usual_rate) for case in red]
        rule.confirm(suspects, draw, is_steady=steady, is_wanted=until_one_is_worse(suspects))
        found = {suspect.answer for suspect in suspects}
        answers[next((a for a in ("worse", "undecided") if a in found), "chance")] += 1
    return Counter({answer: n / faults for answer, n in answers.items()}), sum(spent) / faults


@pytest.mark.parametrize(("cases", "chance"), [(5, 0.5), (5, 0.7), (40, 0.7), (200, 0.99)])
def test_idle_faults_are_hardly_ever_worse(cases, chance):
    assert simulate(cases, chance)[0]["worse"] <= 0.01


@pytest.mark.parametrize("cases", [5, 100])
def test_a_case_that_drops_to_zero_is_found_in_few_trials(cases):
    answers, trials = simulate(cases, 0.9, dropped=0, faults=100)
    assert answers["worse"] >= 0.97 and trials < 16 + cases / 5


def test_a_steady_agent_takes_four_trials():
    assert simulate(40, 1, dropped=0, steady=True, faults=1) == ({"worse": 1}, 4)


def test_a_smaller_alpha_takes_more_trials_even_of_a_steady_agent():
    assert simulate(5, 1, dropped=0, rule=ConfirmationRule(1e-4), steady=True, faults=1)[1] > 12


def test_only_the_thorough_setting_finds_a_partial_drop():
    assert simulate(5, 0.9, dropped=0.5, faults=50)[0]["worse"] < 0.2
    assert (
        simulate(5, 0.9, dropped=0.5, rule=ConfirmationRule(effort=THOROUGH), faults=50)[0]["worse"]
        > 0.7
    )


@pytest.mark.parametrize("steady", [True, False])
def test_what_fails_either_way_is_undecided(steady):
    assert simulate(3, 0, steady=steady, faults=1)[0] == {"undecided": 1}


def test_trials_that_only_crash_decide_nothing():
    suspect = Suspect("a", None)
    ConfirmationRule().confirm([suspect], lambda _, sizes: [("a", lambda _: None)] * sizes["a"])
    assert (suspect.answer, suspect.counts) == ("undecided", FailureCounts())


def test_against_a_usual_rate_nothing_is_drawn_without_the_change():
    assert (
        simulate(40, 0.7, usual_rate=0.5, rule=ConfirmationRule(0.05, suspects=40))[0]["worse"]
        <= 0.01
    )
    broken = simulate(1, 0, usual_rate=0.5, rule=ConfirmationRule(0.05, suspects=40), faults=1)
    assert broken == ({"worse": 1}, 12)


def test_failing_less_often_is_no_evidence():
    assert evidence(FailureCounts(0, 8, 8, 8)) == 0 < 1 < evidence(FailureCounts(8, 8, 0, 8))


@pytest.mark.parametrize(("failed", "trials"), [(1, 200), (10, 96), (10, 12)])
def test_enough_trials_to_show_a_rare_failure(failed, trials):
    assert (1 - failed / trials) ** trials_to_show(failed, trials) < 0.05
