"""How a model does on a later period than its network learned from."""

from dataclasses import dataclass

import numpy as np

from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.replay import Replay
from tutortrace.serving.service.evaluation.scoring import Scored, score


@dataclass(frozen=True)
class LaterPeriod:
    after: int
    model: Scored
    live: Scored
    parts: dict[str, np.ndarray]  # which of the answers each row of the report holds

    @classmethod
    def score(
        cls, network: OnnxNetwork, live: Replay, everyone: Cohort, catalogue: Catalogue, after: int
    ) -> "LaterPeriod":
        """`live` must start from nothing, since the bundle's prior knows the later answers."""
        log = everyone.log
        model, alone = (score(each, live, everyone, catalogue, after) for each in (network, None))
        new_item = (log.first_moments("item") > after)[model.item]
        new_student = (log.first_moments("student") > after)[model.student]
        parts = {
            "All": np.ones(len(model), bool),
            "New items": new_item,
            "Known items": ~new_item,
            "New students": new_student,
            "Known students": ~new_student,
        }
        return cls(after, model, alone, parts)

    def metrics(self) -> dict[str, Metrics]:
        return {"later": self.model.metrics(), "later_live": self.live.metrics()}

    def by_part(self) -> dict[str, tuple[Metrics, Metrics] | None]:
        """Returns the figures of the model and of the live model alone, where there are answers."""
        return {
            name: (self.model[rows].metrics(), self.live[rows].metrics()) if rows.any() else None
            for name, rows in self.parts.items()
        }
