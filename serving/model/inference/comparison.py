"""Whether one model is worse than another on the same answers, beyond noise."""

import numpy as np

from tutortrace.serving.model.inference.metrics import MetricsCalculator

BLOCK = 50  # consecutive answers that are resampled together, since their errors are correlated
RESAMPLES = 40
STANDARD_ERRORS = 2.0
TOLERANCE = 0.002  # in AUC and in log loss; two trainings of one model differ by about this


def is_worse(
    correct: np.ndarray, probability: np.ndarray, rival: np.ndarray, credit: np.ndarray
) -> bool:
    """Compares AUC and log loss, with a block bootstrap. Answers must be student by student."""
    calculators = [MetricsCalculator(correct, one, credit) for one in (probability, rival)]

    def deficits(weights: np.ndarray | None) -> tuple[float, float]:
        ours, theirs = (calculator.measure(weights) for calculator in calculators)
        return (theirs.auc or 0) - (ours.auc or 0), ours.log_loss - theirs.log_loss

    observed = np.array(deficits(None))
    if (observed <= TOLERANCE).all():
        return False
    block = np.arange(len(correct)) // min(BLOCK, 1 + len(correct) // BLOCK)
    blocks, random = block[-1] + 1, np.random.default_rng(0)
    counts = random.multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)
    noise = np.std([deficits(drawn[block]) for drawn in counts], axis=0)
    return bool((observed > np.maximum(STANDARD_ERRORS * noise, TOLERANCE)).any())
