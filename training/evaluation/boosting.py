"""Gradient boosting on difficulty, practice, surprise and times. It does not use the live model."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from tutortrace.schemas.inputs import Input
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.data.stats import FOLDS, TrainingStats
from tutortrace.training.evaluation.baselines import as_outcomes

MAX_ANSWERS = 300_000  # that the trees are fitted on
CATEGORIES = 255  # the most that scikit-learn takes
NUMBERS = Input.DIFFICULTY, Input.PRACTICE, Input.SURPRISE, Input.LAG, Input.ELAPSED


@dataclass(frozen=True)
class Boosting:
    stats: TrainingStats
    trees: HistGradientBoostingClassifier

    @classmethod
    def fit(cls, training: Cohort, validation: Cohort, stats: TrainingStats) -> "Boosting":
        """Training students read item statistics that their own answers did not enter."""
        sample, pieces = training.sample(MAX_ANSWERS), []
        for fold in range(FOLDS):
            students = sample.students[stats.fold[sample.students] == fold]
            pieces += _examples(replace(sample, students=students), stats, fold)
        checks = _examples(validation.sample(MAX_ANSWERS // 5), stats, None)
        x, y = map(np.concatenate, zip(*pieces, strict=True))
        x_val, y_val = map(np.concatenate, zip(*checks, strict=True))
        trees = HistGradientBoostingClassifier(
            learning_rate=0.08,
            max_iter=400,
            min_samples_leaf=100,
            max_features=0.5,
            categorical_features=[0],
            early_stopping=True,
            random_state=0,
        )
        (rows, y, weights), (held, y_val, val_weights) = as_outcomes(y), as_outcomes(y_val)
        trees.fit(
            x[rows], y, weights, X_val=x_val[held], y_val=y_val, sample_weight_val=val_weights
        )
        return cls(stats, trees)

    def score(self, cohort: Cohort, catalogue: Catalogue, after: float | None = None) -> Scored:
        items = [catalogue[item_id] for item_id in cohort.log.item_ids]
        table = self.stats.statistics().describe(self.stats.vocabulary.encode(items))

        def predict(history: History, wanted: np.ndarray) -> np.ndarray:
            return self.trees.predict_proba(_features(history, table, self.stats))[:, 1]

        return Scored.of(cohort, predict, after)


def _examples(
    cohort: Cohort, stats: TrainingStats, fold: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    table = stats.statistics(fold).describe(stats.table)
    return [(_features(history, table, stats), history.credit) for history in cohort.histories()]


def _features(history: History, table: np.ndarray, stats: TrainingStats) -> np.ndarray:
    log = TokenisedLog.of(history, table, (Input.TOPIC, *NUMBERS), coarse_lag=stats.coarse_lag)
    topic = (log.tokens[Input.TOPIC] % CATEGORIES).astype(np.float32)
    return np.column_stack([topic, *(log.tokens[name] for name in NUMBERS)])[log.candidate_token]
