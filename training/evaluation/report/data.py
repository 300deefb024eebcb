"""The figures of the report."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.manifold import TSNE

from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.items import tags
from tutortrace.serving.model.inference.metrics import MetricsCalculator, measure
from tutortrace.serving.model.inference.network import Catalogue
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split
from tutortrace.training.evaluation.baselines import BEST_LR, ITEM_MEAN, Baselines
from tutortrace.training.evaluation.boosting import Boosting
from tutortrace.training.evaluation.later import LaterPeriod
from tutortrace.training.similarity.stage import ExportedSimilarity
from tutortrace.training.similarity.surprises import Lift

MODEL, LIVE, BOOSTING = "This model", "Baseline", "Boosting"
MEASURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "rmse": "RMSE",
    "log_loss": "Log loss",
    "ece": "ECE",
}
METRIC_KEYS = {
    MODEL: "test",
    LIVE: "test_live",
    BOOSTING: "test_boosting",
    BEST_LR: "test_best_lr",
    ITEM_MEAN: "test_item_mean",
}
RESAMPLES, RESAMPLED_ANSWERS = 200, 20_000_000  # fewer resamples of a very large test set
HISTORY_BANDS = (0, 1, 10, 50, 200, 1000)
SKILLS_SHOWN, ITEMS_MAPPED = 30, 400


@dataclass(frozen=True)
class Slice:
    name: str
    count: int
    share_correct: float | None
    aucs: list[float | None]  # in the order of `ReportData.scored`


@dataclass(frozen=True)
class Comparisons:
    """The slow part of the report, which the setting `report` turns off. It needs no network."""

    baselines: dict[str, Scored]
    similarity: dict[str, Metrics]
    curve: list[dict[str, float]]  # of the similarity network
    lifts: dict[str, Lift]  # of the items' features
    item_map: tuple[np.ndarray, list[str]]  # points, and the topic of each

    @classmethod
    def fit(
        cls, split: Split, dataset: Dataset, catalogue: Catalogue, similarity: ExportedSimilarity
    ) -> "Comparisons":
        stats = dataset.stats
        boosting = Boosting.fit(split.training, split.validation, stats)
        return cls(
            baselines={BOOSTING: boosting.score(split.test, catalogue)}
            | Baselines.fit(split.training, stats).score(split.test, catalogue),
            similarity=similarity.score(split.test, stats, catalogue),
            curve=similarity.model.curve,
            lifts=similarity.model.lifts,
            item_map=_item_map(stats.items, similarity),
        )


@dataclass(frozen=True)
class ReportData:
    training: Cohort
    validation: Cohort
    test: Cohort | None  # None where the later period is the test
    items: list[Item]  # of the test log
    trained: np.ndarray  # whether each was answered in training
    scored: dict[str, Scored]
    later: LaterPeriod | None
    comparisons: Comparisons | None = None

    def with_comparisons(self, comparisons: Comparisons) -> "ReportData":
        return replace(self, scored=self.scored | comparisons.baselines, comparisons=comparisons)

    def metrics(self) -> dict[str, Metrics]:
        tested = {METRIC_KEYS[name]: scored.metrics() for name, scored in self.scored.items()}
        return (self.later.metrics() if self.later else {}) | tested

    def resampled(self) -> dict[str, dict[str, np.ndarray]]:
        """Each measure of each predictor over the same draws of students. NaN where undefined."""
        student = np.unique(self.scored[MODEL].student, return_inverse=True)[1]
        calculators = {
            name: MetricsCalculator(s.correct, s.probability, s.credit)
            for name, s in self.scored.items()
        }
        random, students = np.random.default_rng(0), student.max() + 1
        draws: dict[str, list[Metrics]] = {name: [] for name in calculators}
        for _ in range(min(RESAMPLES, max(40, RESAMPLED_ANSWERS // len(student)))):
            weights = np.bincount(random.integers(students, size=students), minlength=students)
            for name, calculator in calculators.items():
                draws[name].append(calculator.measure(weights[student]))
        figures = {
            name: {key: np.array([getattr(m, key) for m in metrics], float) for key in MEASURES}
            for name, metrics in draws.items()
        }
        for name, values in figures.items():  # resampling adds noise, which inflates the ECE
            ece = calculators[name].measure().ece
            values["ece"] = (values["ece"] - np.median(values["ece"]) + ece).clip(0)
        return figures

    def slices(self) -> dict[str, list[Slice]]:
        model = self.scored[MODEL]
        by_history = []
        for low, high in zip(HISTORY_BANDS, [*HISTORY_BANDS[1:], np.inf], strict=True):
            name = (
                "None" if not low else f"{low:,} to {high - 1:,}" if high < np.inf else f"{low:,}+"
            )
            by_history.append(self._slice(name, (model.seen >= low) & (model.seen < high)))
        trained = self.trained[model.item]
        by_item = [self._slice("Answered in training", trained), self._slice("Unseen", ~trained)]

        holders: dict[str, list[int]] = {}
        for row, item in enumerate(self.items):
            for skill in tags(item)[Input.SKILLS]:
                holders.setdefault(skill, []).append(row)
        answers = np.bincount(model.item, minlength=len(self.items))
        busiest = sorted(holders, key=lambda skill: -answers[holders[skill]].sum())[:SKILLS_SHOWN]
        by_skill = [self._slice(skill, np.isin(model.item, holders[skill])) for skill in busiest]
        shown = f" (the {SKILLS_SHOWN} most answered of {len(holders):,})"
        return {
            "Earlier answers": by_history,
            "Item": by_item,
            "Skill" + (shown if len(holders) > SKILLS_SHOWN else ""): by_skill,
        }

    def _slice(self, name: str, rows: np.ndarray) -> Slice:
        if not rows.any():
            return Slice(name, 0, None, [])
        correct = self.scored[MODEL].correct[rows]
        aucs = [measure(correct, scored.probability[rows]).auc for scored in self.scored.values()]
        return Slice(name, len(correct), float(correct.mean()), aucs)


def interval(values: np.ndarray) -> tuple[float, float] | None:
    """The middle 95%, or None if the draws do not vary, as with one student."""
    values = values[~np.isnan(values)]
    if not len(values) or np.ptp(values) == 0:
        return None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def _item_map(items: list[Item], similarity: ExportedSimilarity) -> tuple[np.ndarray, list[str]]:
    items = [items[i] for i in np.random.default_rng(0).permutation(len(items))[:ITEMS_MAPPED]]
    vectors = similarity.encoder(items)
    known = np.flatnonzero(vectors.any(axis=1))
    if len(known) < 5:
        return np.zeros((0, 2)), []
    tsne = TSNE(perplexity=min(25, len(known) // 4), max_iter=400, init="random", random_state=0)
    topics = ["".join(tags(items[row])[Input.TOPIC]) for row in known]
    return tsne.fit_transform(vectors[known]), topics
