"""What a model must beat: the item's mean, and Best-LR (Gervet et al. 2020)."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from tutortrace.schemas.inputs import Input
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.features.items import PAD, Vocabulary
from tutortrace.serving.model.features.summaries import LOG_TRIES_AND_WINS, SCOPES
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.data.stats import TrainingStats

ITEM_MEAN, BEST_LR = "Item mean", "Best-LR"
MAX_ANSWERS = 1_000_000  # that the regression is fitted on


@dataclass(frozen=True)
class Baselines:
    stats: TrainingStats
    regression: LogisticRegression

    @classmethod
    def fit(cls, training: Cohort, stats: TrainingStats) -> "Baselines":
        table = stats.statistics().describe(stats.table)
        histories = list(training.sample(MAX_ANSWERS).histories())
        features = sparse.vstack([_features(h, table, stats.vocabulary) for h in histories])
        rows, correct, weights = as_outcomes(np.concatenate([h.credit for h in histories]))
        features, regression = features[rows], LogisticRegression(solver="newton-cg")
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            return cls(stats, regression.fit(features, correct, weights))

    def score(
        self, cohort: Cohort, catalogue: Catalogue, after: float | None = None
    ) -> dict[str, Scored]:
        vocabulary = self.stats.vocabulary
        items = [catalogue[item_id] for item_id in cohort.log.item_ids]
        table = self.stats.statistics().describe(vocabulary.encode(items))

        def regressed(history: History, wanted: np.ndarray) -> np.ndarray:
            return self.regression.predict_proba(_features(history, table, vocabulary))[:, 1]

        return {
            ITEM_MEAN: Scored.of(
                cohort, lambda history, wanted: table["mean"][history.item], after
            ),
            BEST_LR: Scored.of(cohort, regressed, after),
        }


def as_outcomes(credit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Returns rows, outcomes and weights for a classifier. Partial credit is both outcomes."""
    rows, correct = np.nonzero(shares := np.column_stack([1 - credit, credit]))
    return rows, correct, shares[rows, correct] if len(rows) > len(credit) else None


def _features(history: History, table: np.ndarray, vocabulary: Vocabulary) -> sparse.csr_array:
    """The item, its skills, and log counts of tries and wins: in each scope, and by skill."""
    inputs = Input.ITEM, Input.SKILLS, Input.PRACTICE
    log = TokenisedLog.of(history, table, inputs, coarse_lag=False)
    item, skills, practice = (log.tokens[name][log.candidate_token] for name in inputs)
    counts = practice.reshape(len(log), SCOPES, -1)[..., LOG_TRIES_AND_WINS].astype(np.float64)

    def hot(codes: np.ndarray, name: Input) -> sparse.csr_array:
        row, column = np.nonzero(codes != PAD)
        shape = len(codes), vocabulary.size(name)
        return sparse.csr_array((np.ones(len(row)), (row, codes[row, column])), shape)

    by_skill = hot(skills, Input.SKILLS)
    blocks = [
        hot(item[:, None], Input.ITEM),
        by_skill,
        sparse.csr_array(counts.reshape(len(log), -1)),
    ]
    blocks += [by_skill * count[:, None] for count in counts[:, -1].T]
    return sparse.hstack(blocks, format="csr")
