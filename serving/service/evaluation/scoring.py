"""The one replay behind `evaluate`, the report and the gate."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.writing.outputs import replacing
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.model.live.replay import FrozenReplay, LearningReplay, Replay

Predict = Callable[[History, np.ndarray], np.ndarray]  # may skip the rows that are not wanted


@dataclass(frozen=True)
class Scored:
    """Answers of a cohort, student by student."""

    student: np.ndarray
    item: np.ndarray
    seen: np.ndarray  # answers before its cut
    correct: np.ndarray
    credit: np.ndarray
    probability: np.ndarray

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        predict: Predict,
        after: float | None = None,
        only: np.ndarray | None = None,
    ) -> "Scored":
        """Scores every answer, those with a timestamp after `after`, or `only` those marked."""
        pieces = []
        for h in (cohort if after is None else cohort.active_after(after)).histories():
            wanted = np.ones(len(h), bool) if after is None else h.timestamp > after
            if only is not None:
                wanted, only = only[: len(h)], only[len(h) :]
            numbers = (
                c.astype(np.int32) for c in (h.student, h.item, h.cuts() - h.student_starts())
            )
            shares = (column.astype(np.float32) for column in (h.credit, predict(h, wanted)))
            columns = *numbers, h.correct.astype(bool), *shares
            pieces.append([column[wanted] for column in columns])
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def __len__(self) -> int:
        return len(self.correct)

    def __getitem__(self, rows: np.ndarray) -> "Scored":
        return Scored(*(column[rows] for column in vars(self).values()))

    def metrics(self) -> Metrics:
        return measure(self.correct, self.probability, self.credit)


def replay(
    prior: LivePrior, cohort: Cohort, catalogue: Catalogue, *, frozen: bool = False
) -> Replay:
    """Takes the live model through the cohort's answers, as an empty store would."""
    model, log = LiveModel(prior, list(catalogue.values())), cohort.log
    if frozen:
        return FrozenReplay.of(model, log.item_ids)
    with log.little_memory():
        return LearningReplay.of(model, log.item_ids, cohort.histories())


def score(
    network: OnnxNetwork | None,
    live: Replay | None,
    cohort: Cohort,
    catalogue: Catalogue,
    after: float | None = None,
    only: np.ndarray | None = None,
) -> Scored:
    """Without a network, scores the live model alone. A network may not need the live model."""
    table = network.table(cohort.log.item_ids, catalogue) if network else np.zeros(0)

    def predict(history: History, wanted: np.ndarray) -> np.ndarray:
        history = live.estimated(history) if live else history
        if network:
            return network.score(history, table, wanted)
        return estimates.probability(history.estimates)

    return Scored.of(cohort, predict, after, only)


def evaluate(
    network: OnnxNetwork | None,
    prior: LivePrior,
    cohort: Cohort,
    catalogue: Catalogue,
    *,
    frozen: bool = False,
    after: float | None = None,
) -> Scored:
    """Returns what the API would have predicted, had the answers been posted to an empty store."""
    needed = network is None or network.reads_live_model
    live = replay(prior, cohort, catalogue, frozen=frozen) if needed else None
    return score(network, live, cohort, catalogue, after)


def write_predictions(scored: Scored, log: AnswerTable, path: Path) -> None:
    """Writes students as they first appear in the log's file, each in history order."""
    starts = scored.student.searchsorted(np.arange(len(log.sizes) + 1))
    item_ids = [guarded(item_id) for item_id in log.item_ids]
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["student_id", "item_id", "correct", "probability"])
        for student in log.students_as_listed():
            student_id = guarded(log.student_ids[student])
            rows = slice(starts[student], starts[student + 1])
            writer.writerows(
                (student_id, item_ids[item], int(correct), f"{probability:.7f}")
                for item, correct, probability in zip(
                    scored.item[rows], scored.correct[rows], scored.probability[rows], strict=True
                )
            )
