import numpy as np
import pytest
from scipy.special import expit

from tutortrace.training.enas.calibration import (
    correction_share_interval,
    detrending_weights,
)


def test_detrending_takes_out_a_line_in_the_live_estimates_and_keeps_the_rest():
    live, variance, rest = np.random.default_rng(0).normal(size=(3, 20_000))
    own = 1.2 * live - 0.3 + 0.5 * variance + 0.2 * rest
    found = detrending_weights(own, live, np.column_stack([np.ones(len(live)), live, variance]))
    assert found == pytest.approx((0.3, -0.2, -0.5), abs=0.02)


def shares(true_share, answers, items):
    random = np.random.default_rng(0)
    live, correction = random.normal(size=answers), random.normal(0, 0.5, answers)
    correct = random.random(answers) < expit(live + true_share * correction)
    return correction_share_interval(
        correct, live, correction, random.integers(items, size=answers)
    )


@pytest.mark.parametrize("true_share", [-0.5, 0.0, 0.5, 1.0, 1.5])
def test_many_answers_on_many_items_show_the_share_that_lasts(true_share):
    expected = np.clip(true_share, 0, 1)
    assert shares(true_share, 40_000, 5000) == pytest.approx((expected, expected), abs=0.06)


def test_a_few_items_show_little_however_many_answers_they_have():
    low, high = shares(0.5, 40_000, 3)
    assert low == 0 and high == 1
    assert shares(0.5, 0, 1) == (0, 1)
