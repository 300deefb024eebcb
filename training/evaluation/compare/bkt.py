"""Bayesian knowledge tracing (Corbett and Anderson 1995), with four parameters for each topic."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numba import njit

from tutortrace.schemas.inputs import Input
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.data.stats import TrainingStats

MAX_ANSWERS = 300_000
# The chances of knowing at first, of learning from an answer, of a lucky guess and of a slip.
GRID = np.array(
    [
        *product(
            (0.1, 0.3, 0.5, 0.7, 0.85, 0.95),
            (0.005, 0.03, 0.1, 0.2, 0.35),
            (0.05, 0.15, 0.3, 0.45),
            (0.02, 0.06, 0.12, 0.2, 0.3),
        )
    ]
)
POOLING = 20.0  # the weight, in answers, of the parameters pooled over all topics


@dataclass(frozen=True)
class Bkt:
    stats: TrainingStats
    parameters: np.ndarray  # (topics, 4)

    @classmethod
    def fit(cls, training: Cohort, stats: TrainingStats) -> "Bkt":
        """Takes the point of the grid with the highest likelihood, for each topic."""
        topics = stats.vocabulary.size(Input.TOPIC)
        likelihood, answers = np.zeros((len(GRID), topics)), 0
        for history in training.sample(MAX_ANSWERS).histories():
            topic, cuts = stats.table["topic"][history.item], history.cuts()
            answers += len(history)
            for point, parameters in enumerate(GRID):
                same = np.tile(parameters, (topics, 1))
                right = _trace(history.student, topic, history.correct, cuts, same)
                given = np.where(history.correct > 0, right, 1 - right)
                likelihood[point] += np.bincount(topic, np.log(given), topics)
        likelihood += POOLING * likelihood.sum(axis=1, keepdims=True) / answers
        return cls(stats, GRID[likelihood.argmax(axis=0)])

    def score(self, cohort: Cohort, catalogue: Catalogue, after: float | None = None) -> Scored:
        items = [catalogue[item_id] for item_id in cohort.log.item_ids]
        topics = self.stats.vocabulary.encode(items)["topic"]

        def predict(history: History, wanted: np.ndarray) -> np.ndarray:
            topic = topics[history.item]
            return _trace(history.student, topic, history.correct, history.cuts(), self.parameters)

        return Scored.of(cohort, predict, after)


@njit(cache=True)
def _trace(
    student: np.ndarray,
    topic: np.ndarray,
    correct: np.ndarray,
    cuts: np.ndarray,
    parameters: np.ndarray,
) -> np.ndarray:
    """Returns each answer's chance of being right, from the answers before its group."""
    right, known, learned = np.empty(len(topic)), parameters[:, 0].copy(), 0
    for row in range(len(topic)):
        if row and student[row] != student[row - 1]:
            known, learned = parameters[:, 0].copy(), row
        for earlier in range(learned, cuts[row]):
            own = topic[earlier]
            learn, guess, slip = parameters[own, 1], parameters[own, 2], parameters[own, 3]
            knew = known[own] * (1 - slip if correct[earlier] else slip)
            posterior = knew / (
                knew + (1 - known[own]) * (guess if correct[earlier] else 1 - guess)
            )
            known[own] = posterior + (1 - posterior) * learn
        learned, own = cuts[row], topic[row]
        right[row] = known[own] * (1 - parameters[own, 3]) + (1 - known[own]) * parameters[own, 2]
    return right
