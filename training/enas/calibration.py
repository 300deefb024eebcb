"""How the networks' output becomes the served logit, and the fits that decide it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

MAX_ITEM_WEIGHT = 20.0  # in answers, since the errors on one item are correlated


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """correction = output + shift + the two slopes times their live estimates.

    The served logit is the live logit plus a share of that correction.
    """

    shift: float = 0.0
    logit_slope: float = 0.0
    variance_slope: float = 0.0
    share_with_id: float = 1.0  # for an item that has an id of its own in the network
    share_without_id: float = 1.0


UNCALIBRATED = Calibration()


def detrending_weights(logits: np.ndarray, live: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the weights on `columns` that bring `logits` closest to `live`.

    The live model keeps itself calibrated along these columns as it learns, so a correction that is
    a straight line in them only reflects how the estimates in training differ from those served.
    """
    target = expit(live)
    start = np.zeros(columns.shape[1])
    return minimize(lambda weights: log_loss(target, logits + columns @ weights), start).x


def correction_share_interval(
    credit: np.ndarray, live: np.ndarray, correction: np.ndarray, item: np.ndarray
) -> tuple[float, float]:
    """Returns the share of a correction that suits these answers, less and plus its standard error.

    Both lie from 0 to 1, and they are 0 and 1 where there is no evidence.
    """
    weights = 1 / (1 + np.bincount(item)[item] / MAX_ITEM_WEIGHT)
    information = weights @ (expit(live) * expit(-live) * correction**2)
    if information < 1:
        return 0.0, 1.0
    best = minimize_scalar(
        lambda share: log_loss(credit, live + share * correction, weights), bounds=(-3, 3)
    ).x
    low, high = np.clip([best - information**-0.5, best + information**-0.5], 0, 1).tolist()
    return low, high


def losses(credit: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, logits) - credit * logits


def log_loss(credit: np.ndarray, logits: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.average(losses(credit, logits), weights=weights))
