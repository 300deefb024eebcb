"""The live model for one student's history, with no store."""

from collections.abc import Sequence

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, numbered
from tutortrace.serving.live.evidence import WeightEvidence
from tutortrace.serving.live.model import LiveModel, LiveStudent
from tutortrace.serving.live.replay import LearningReplay


def predict_alone(
    model: LiveModel,
    answers: Sequence[StoredAnswer],
    item_ids: Sequence[str],
    at: int,
    group_id: str | None,
) -> tuple[list[StoredAnswer], np.ndarray]:
    """Returns the answers with their estimates, and the estimates for the items.

    They are what a store that held only these answers would give. The model is left as it was.
    """
    if not answers:
        return [], model.predict(LiveStudent(), item_ids, at)
    numbers = numbered([answer.item_id for answer in answers])
    history = History.of(answers, numbers)
    with model.items.restoring(model.items.add(list(numbers))):
        replay = LearningReplay.of(model, list(numbers), [history])
        history = replay.estimated(history)
        packed = estimates.pack(history.estimates)
        learned = [a._replace(estimate=e) for a, e in zip(answers, packed, strict=True)]
        model.set_weight_evidence(replay.evidence(history).weights)
        try:
            return learned, model.predict(
                model.advance(LiveStudent(), learned), item_ids, at, group_id
            )
        finally:
            model.set_weight_evidence(WeightEvidence())
