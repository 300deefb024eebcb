import numpy as np

from tutortrace.training.enas.ensemble import choose_members

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(0, 1.5, 20_000)
CORRECT = RANDOM.random(len(TRUTH)) < 1 / (1 + np.exp(-TRUTH))
NOISY = [TRUTH + RANDOM.normal(size=len(TRUTH)) for _ in range(3)]


def test_a_run_joins_only_if_it_improves_the_mean():
    candidates = [NOISY[0], -TRUTH, NOISY[0], NOISY[1], NOISY[2]]
    chosen, mean = choose_members(candidates, CORRECT, lambda members: True)
    assert chosen == [0, 3, 4]
    np.testing.assert_allclose(mean, np.mean(NOISY, axis=0))


def test_the_limit_holds_but_leaves_one_member():
    assert choose_members(NOISY, CORRECT, lambda members: members <= 2)[0] == [0, 1]
    assert choose_members(NOISY, CORRECT, lambda members: False)[0] == [0]
