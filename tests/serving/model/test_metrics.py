import numpy as np
import pytest
from sklearn import metrics

from tutortrace.serving.model.inference.metrics import measure


def test_they_equal_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    probability = random.integers(1, 20, 500) / 20
    correct = random.random(500) < probability
    measured = measure(correct, probability)
    assert measured.auc == pytest.approx(metrics.roc_auc_score(correct, probability))
    assert measured.log_loss == pytest.approx(metrics.log_loss(correct, probability))
    assert measured.rmse == pytest.approx(metrics.brier_score_loss(correct, probability) ** 0.5)
    assert measured.accuracy == pytest.approx(metrics.accuracy_score(correct, probability >= 0.5))


def test_calibration_error_weighs_bins_by_their_answers():
    measured = measure(np.array([1, 0, 0, 1]), np.array([0.25, 0.25, 0.25, 0.95]))
    assert measured.ece == pytest.approx(0.75 * (1 / 3 - 0.25) + 0.25 * 0.05)


def test_one_class_has_no_auc():
    assert measure(np.ones(3), np.array([0.2, 0.5, 0.9])).auc is None
