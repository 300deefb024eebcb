"""Calibrates a model on answers that came after those it learned from.

Part of a correction to the live model is particular to the period in which it was learned, and
validation students of that same period cannot show which.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.estimates import EASINESS_VARIANCE, SCALE
from tutortrace.serving.model.features.estimates import logit as live_logit
from tutortrace.serving.model.features.items import MISSING
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.training.components import trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.periods import period_before
from tutortrace.training.data.split import Split
from tutortrace.training.enas.calibration import (
    Calibration,
    correction_share_interval,
    detrending_weights,
)
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.settings import TrainSettings


def calibration_period(
    split: Split, settings: TrainSettings, end: int | None
) -> tuple[int, int] | None:
    """Returns the start and the end of the period before the later one, if one is wanted."""
    return period_before(split, settings.later_share, end) if settings.is_calibrated else None


def calibrate_temporally(
    ensemble: Ensemble,
    dataset: Dataset,
    split: Split,
    catalogue: Catalogue,
    window: int,
    period: tuple[int, int],
) -> Ensemble:
    """Fits the calibration to the period's answers. It reads nothing of any later answer.

    On items without an id, the correction gets the least share that the period allows. On the
    others it has already been validated by student, so it gets the middle of that range.
    """
    start, end = period
    network = trained_network(ensemble.export(), ensemble.architecture, window, dataset)
    table, pieces = network.table(split.training.log.item_ids, catalogue), []
    earlier = replace(split.learners.active_after(start), before=end + 1)
    for history in map(dataset.live.replay.estimated, earlier.histories()):
        wanted = history.timestamp > start
        columns = history.item, history.credit, history.estimates
        pieces.append([c[wanted] for c in (*columns, network.score(history, table, wanted))])
    item, credit, estimates, probability = map(np.concatenate, zip(*pieces, strict=True))
    model = logit(probability.astype(np.float64).clip(1e-6, 1 - 1e-6))
    live = live_logit(estimates)
    lines = np.column_stack([np.ones(len(live)), live, estimates[:, EASINESS_VARIANCE] / SCALE])
    weights = detrending_weights(model, live, lines)
    correction = model + lines @ weights - live

    def share(rows: np.ndarray) -> tuple[float, float]:
        return correction_share_interval(credit[rows], live[rows], correction[rows], item[rows])

    has_id = table["item"][item] != MISSING
    without_id = share(~has_id)[0]
    shift, logit_slope, variance_slope = weights.tolist()
    calibration = Calibration(
        shift=shift,
        logit_slope=logit_slope,
        variance_slope=variance_slope,
        share_with_id=max(without_id, sum(share(has_id)) / 2),
        share_without_id=without_id,
    )
    gated = ensemble.architecture.reading([Input.ITEM])
    return replace(ensemble, architecture=gated, calibration=calibration)
