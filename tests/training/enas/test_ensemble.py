import numpy as np

from tutortrace.training.enas.ensemble import choose_members

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(0, 1.5, 20_000)
CORRECT = RANDOM.random(len(TRUTH)) < 1 / (1 + np.exp(-TRUTH))
NOISY = [TRUTH + RANDOM.normal(size=len(TRUTH)) for _ in range(3)]


def test_a_run_joins_only_if_it_improves_the_mean():
    candidates = [NOISY[0], -TRUTH, NOISY[0], NOISY[1], NOISY[2]]
    assert choose_members(candidates, CORRECT, most=5) == [0, 3, 4]


def test_the_limit_on_members_holds():
    assert choose_members(NOISY, CORRECT, most=2) == [0, 1]
