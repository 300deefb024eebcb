"""Scores a log with an exported model and serving's feature code. Needs no training library."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.features.history import History
from tutortrace.serving.files.answer_table import AnswerTable
from tutortrace.serving.files.cells import guarded
from tutortrace.serving.inference.metrics import measure
from tutortrace.serving.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.inference.session import OnnxSession
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.data.stats import TrainingStats


@dataclass(frozen=True)
class Scored:
    """Every answer of a cohort, in its order."""

    student: np.ndarray
    item: np.ndarray
    seen: np.ndarray  # answers before its cut
    timestamp: np.ndarray
    correct: np.ndarray
    probability: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort, predict: Callable[[History], np.ndarray]) -> "Scored":
        pieces = [
            (h.student, h.item, h.cuts() - h.student_starts(), h.timestamp, h.correct, predict(h))
            for h in cohort.histories()
        ]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def metrics(self) -> Metrics:
        return measure(self.correct, self.probability)


def trained_network(
    graph: bytes, architecture: Architecture, window: int, stats: TrainingStats, threads: int
) -> OnnxNetwork:
    """Returns an exported graph as serving would run it, before it is part of a bundle."""
    return OnnxNetwork(
        session=OnnxSession(graph, threads=threads),
        inputs=architecture.inputs,
        window=window,
        coarse_lag=stats.coarse_lag,
        vocabulary=stats.vocabulary,
        statistics=stats.statistics(),
    )


def evaluate(onnx_network: OnnxNetwork, cohort: Cohort, catalogue: Catalogue) -> Scored:
    table = onnx_network.table(cohort.log.item_ids, catalogue)
    return Scored.of(cohort, lambda history: onnx_network.score(history, table))


def write_predictions(scored: Scored, log: AnswerTable, path: Path) -> None:
    """Of a whole log: students as they first appear in its file, each in history order."""
    starts = np.cumsum(log.sizes) - log.sizes
    item_ids = [guarded(item_id) for item_id in log.item_ids]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["student_id", "item_id", "correct", "probability"])
        for student in log.students_as_listed():
            student_id = guarded(log.student_ids[student])
            rows = slice(starts[student], starts[student] + log.sizes[student])
            writer.writerows(
                (student_id, item_ids[item], int(correct), f"{probability:.7f}")
                for item, correct, probability in zip(
                    scored.item[rows], scored.correct[rows], scored.probability[rows], strict=True
                )
            )
