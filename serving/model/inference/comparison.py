"""Whether one model is worse than another on the same answers, beyond noise."""

import numpy as np

from tutortrace.schemas.comparison import Difference
from tutortrace.serving.model.inference.metrics import MetricsCalculator

BLOCK = 50  # consecutive answers that are resampled together, since their errors are correlated
RESAMPLES = 40
STANDARD_ERRORS = 2.0
TOLERANCE = 0.002  # in AUC and in log loss; two trainings of one model differ by about this


class PairedTest:
    """Compares AUC and log loss, with a block bootstrap. Answers must be student by student."""

    def __init__(
        self, correct: np.ndarray, probability: np.ndarray, rival: np.ndarray, credit: np.ndarray
    ) -> None:
        self._count = len(correct)
        self._calculators = [MetricsCalculator(correct, p, credit) for p in (probability, rival)]

    def differences(self) -> tuple[Difference, Difference]:
        """Returns those in AUC and in log loss."""
        block = np.arange(self._count) // min(BLOCK, 1 + self._count // BLOCK)
        blocks, random = block[-1] + 1, np.random.default_rng(0)
        counts = random.multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)
        margins = STANDARD_ERRORS * np.std([self._measure(n[block]) for n in counts], axis=0)
        auc, log_loss = (
            Difference(value=value, low=value - margin, high=value + margin)
            for value, margin in zip(self._measure(), margins, strict=True)
        )
        return auc, log_loss

    def is_worse(self) -> bool:
        auc_lead, extra_loss = self._measure()
        if max(-auc_lead, extra_loss) <= TOLERANCE:  # which spares the bootstrap
            return False
        auc, log_loss = self.differences()
        in_auc = auc.value < -TOLERANCE and auc.high < 0
        return in_auc or (log_loss.value > TOLERANCE and log_loss.low > 0)

    def _measure(self, weights: np.ndarray | None = None) -> tuple[float, float]:
        ours, theirs = (calculator.measure(weights) for calculator in self._calculators)
        return (ours.auc or 0) - (theirs.auc or 0), ours.log_loss - theirs.log_loss


def is_worse(
    correct: np.ndarray, probability: np.ndarray, rival: np.ndarray, credit: np.ndarray
) -> bool:
    return PairedTest(correct, probability, rival, credit).is_worse()
