"""The similarity network within a training run: from cohorts to an exported, scored encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.items import FIRST_ATTEMPT_LOGIT
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.similarity import ItemEmbedder
from tutortrace.training.data.split import Split
from tutortrace.training.data.stats import FOLDS, TrainingStats
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.attempts import Attempts, collect
from tutortrace.training.similarity.fit import (
    Similarity,
    SimilaritySettings,
    fit_similarity,
    predict,
)

TRAINING_ANSWERS, VALIDATION_ANSWERS, TEST_ANSWERS = 2_000_000, 300_000, 200_000  # at most


@dataclass(frozen=True)
class ExportedSimilarity:
    model: Similarity
    graph: bytes

    @classmethod
    def train(
        cls,
        split: Split,
        stats: TrainingStats,
        catalogue: Catalogue,
        settings: SimilaritySettings,
        seed: int,
        stage: Stage,
    ) -> "ExportedSimilarity":
        folds = np.concatenate([_easiness(stats, stats.table, fold) for fold in range(FOLDS)])
        training = collect(split.training.sample(TRAINING_ANSWERS), folds, stats.fold)
        validating = split.validation.sample(VALIDATION_ANSWERS)
        validation = collect(validating, _easiness(stats, stats.table))
        items = [catalogue[item_id] for item_id in split.training.log.item_ids]
        model = fit_similarity(items, training, validation, settings, seed, stage)
        return cls(model, model.export())

    @property
    def encoder(self) -> ItemEmbedder:
        return ItemEmbedder(OnnxSession(self.graph), self.model.lexicon)

    def score(
        self, cohort: Cohort, stats: TrainingStats, catalogue: Catalogue
    ) -> dict[str, Metrics]:
        """Leave-one-out on first attempts, beside the paper's two baselines."""
        items = [catalogue[item_id] for item_id in cohort.log.item_ids]
        easiness = _easiness(stats, stats.vocabulary.encode(items))
        students = collect(cohort.sample(TEST_ANSWERS), easiness)
        vectors = torch.from_numpy(self.encoder(items))
        network = measure(*predict(self.model.vote, vectors, students))
        learned = functional.normalize(vectors[:, : self.model.width], dim=-1)
        alone = measure(*predict(self.model.vote, learned, students))
        return {
            "Similarity network": network,
            "Its learned part alone": alone,
            **_baselines(students),
        }


def _easiness(
    stats: TrainingStats, table: np.ndarray, without_fold: int | None = None
) -> np.ndarray:
    described = stats.statistics(without_fold).describe(table)
    return described["difficulty"][None, :, FIRST_ATTEMPT_LOGIT]


def _baselines(students: Sequence[Attempts]) -> dict[str, Metrics]:
    correct = np.concatenate([student.correct for student in students])
    # The student's other answers, with one right and one wrong to smooth them.
    others = [(s.correct.sum() - s.correct + 1) / (len(s.correct) + 1) for s in students]
    easiness = np.concatenate([student.easiness for student in students])
    return {
        "Student mean": measure(correct, np.concatenate(others)),
        "Item mean": measure(correct, 1 / (1 + np.exp(-easiness))),
    }
