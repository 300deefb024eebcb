"""How good a set of probabilities is."""

import numpy as np

from tutortrace.schemas.manifest import Metrics

CALIBRATION_BINS = 10


class MetricsCalculator:
    """AUC and accuracy are taken on `correct`, and the rest on the credit, if that is given.

    It sorts once, so that a bootstrap can weigh the same answers many ways.
    """

    def __init__(
        self, correct: np.ndarray, probability: np.ndarray, credit: np.ndarray | None = None
    ) -> None:
        self.correct = correct.astype(np.float64)
        self.credit = self.correct if credit is None else credit.astype(np.float64)
        self.probability = probability.astype(np.float64)
        self.rank = np.unique(self.probability, return_inverse=True)[1]
        self.bins = np.minimum(self.probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(
            int
        )
        right, wrong = np.log(np.maximum([self.probability, 1 - self.probability], 1e-7))
        hit = (self.probability >= 0.5) == (self.correct > 0)
        log_loss = -self.credit * right - (1 - self.credit) * wrong
        self.terms = np.stack([hit, (self.probability - self.credit) ** 2, log_loss])

    def reliability(self, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """(3, bins): count, mean prediction and mean credit of each equal-width bin in use."""
        columns = np.ones(len(self.bins)), self.probability, self.credit
        sums = np.stack([np.bincount(self.bins, column * weights) for column in columns])
        count, predicted, observed = sums[:, sums[0] > 0]
        return np.stack([count, predicted / count, observed / count])

    def measure(self, weights: np.ndarray | None = None) -> Metrics:
        weights = np.ones(len(self.correct)) if weights is None else weights
        rights = np.bincount(self.rank, weights * self.correct)
        wrongs = np.bincount(self.rank, weights * (1 - self.correct))
        pairs = rights.sum() * wrongs.sum()
        accuracy, squared_error, log_loss = (self.terms * weights).sum(axis=1) / weights.sum()
        count, predicted, observed = self.reliability(weights)
        return Metrics(
            count=round(weights.sum()),
            # The chance that a right answer outranks a wrong one, ties counting half.
            auc=(rights * (np.cumsum(wrongs) - wrongs / 2)).sum() / pairs if pairs else None,
            accuracy=accuracy,
            rmse=np.sqrt(squared_error),
            log_loss=log_loss,
            ece=np.average(np.abs(predicted - observed), weights=count),
        )


def measure(
    correct: np.ndarray, probability: np.ndarray, credit: np.ndarray | None = None
) -> Metrics:
    return MetricsCalculator(correct, probability, credit).measure()
