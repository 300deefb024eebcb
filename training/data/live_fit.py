"""The live model on the training log: the prior for the bundle, and estimates to train on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.content import words
from tutortrace.serving.model.live.evidence import Evidence
from tutortrace.serving.model.live.kernels.items import estimate_items
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior, TextModel
from tutortrace.serving.model.live.replay import FrozenReplay, LearningReplay

MIN_TEXTS, MAX_TEXTS = 30, 3000  # of the items that the text model is fitted on
PENALTIES = (0.3, 1.0, 3.0, 10.0, 30.0)


@dataclass(frozen=True, kw_only=True)
class LiveFit:
    items: list[Item]  # of the log
    replay: LearningReplay  # from an empty store
    by_fold: list[Evidence]
    total: Evidence
    until: int
    later_from: int | None
    later: Evidence  # of the answers after that moment
    text: TextModel

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        catalogue: dict[str, Item],
        fold: np.ndarray | None = None,
        text: TextModel | None = None,
        later_from: int | None = None,
    ) -> "LiveFit":
        """`fold` is a number for each student of the log. A `text` model is fitted if need be."""
        item_ids = cohort.log.item_ids
        fold = np.zeros(len(cohort.log.sizes), np.int64) if fold is None else fold
        items = [catalogue[item_id] for item_id in item_ids]
        with cohort.log.little_memory():
            replay = LearningReplay.of(LiveModel(items=items), item_ids, cohort.histories())
        by_fold, until = [Evidence.none(len(items))] * (fold.max() + 1), UNTIMED
        later = Evidence.none(len(items))
        for history in map(replay.estimated, cohort.histories()):
            later += replay.evidence(history[history.timestamp > (later_from or np.inf)])
            until = max(until, int(np.nan_to_num(history.timestamp, nan=UNTIMED).max()))
            for number in np.unique(fold[history.student]):
                by_fold[number] += replay.evidence(history[fold[history.student] == number])
        total = sum(by_fold, Evidence.none(len(items)))
        if text is None:
            shared = estimate_items(replay.model.items.tables, replay.item_rows)
            easiness = shared[:, estimates.RELATIVE_EASINESS] / estimates.SCALE
            text = fit_text(items, easiness, total.items["answers"])
        return cls(
            items=items,
            replay=replay,
            by_fold=by_fold,
            total=total,
            until=until,
            later_from=later_from,
            later=later,
            text=text,
        )

    def prior(self, without_fold: int | None = None) -> LivePrior:
        evidence = self.total if without_fold is None else self.total - self.by_fold[without_fold]
        return self._prior(evidence, self.until)

    def earlier_prior(self) -> LivePrior:
        """Returns the prior as it was at `later_from`."""
        return self._prior(self.total - self.later, self.later_from or self.until)

    def _prior(self, evidence: Evidence, until: int) -> LivePrior:
        answered = np.flatnonzero(evidence.items["answers"])
        return LivePrior(
            item_ids=[self.items[row].item_id for row in answered],
            evidence=Evidence(evidence.items[answered], evidence.weights),
            until=until,
            text=self.text,
        )

    def out_of_fold(self, folds: Iterable[int]) -> Iterator[FrozenReplay]:
        """Yields the model as the other folds' answers would leave it. Each replaces the last."""
        item_ids = [item.item_id for item in self.items]
        model = LiveModel(LivePrior(until=self.until, text=self.text), self.items)
        rows = model.rows.find(item_ids)
        for fold in folds:
            evidence = self.total - self.by_fold[fold]
            model.items.set_prior(rows, evidence.items)
            model.set_weight_evidence(evidence.weights)
            yield FrozenReplay.of(model, item_ids)


def fit_text(items: list[Item], easiness: np.ndarray, answers: np.ndarray) -> TextModel:
    """Ridge regression on TF-IDF, with the penalty that has the least leave-one-out error.

    An item that it is fitted on gets its leave-one-out value, so that the live model can see from
    those how far to trust the text of a new one. Text that predicts nothing gives no model.
    """
    rows = [
        row for row in np.argsort(-answers, kind="stable") if answers[row] and words(items[row])
    ]
    rows = rows[:MAX_TEXTS]
    if len(rows) < MIN_TEXTS:
        return TextModel()
    bags = [sorted(words(items[row])) for row in rows]
    counts = Counter(word for bag in bags for word in bag)
    column = {word: number for number, word in enumerate(counts)}
    idf = 1 + np.log((1 + len(bags)) / (1 + np.array([*counts.values()])))
    columns = [column[word] for bag in bags for word in bag]
    x = sparse.csr_array((idf[columns], columns, np.cumsum([0, *map(len, bags)])))
    x = sparse.diags_array((x * x).sum(axis=1) ** -0.5) @ x
    y = easiness[rows] - easiness[rows].mean()
    values, vectors = np.linalg.eigh((x @ x.T).toarray())

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the dual coefficients and the leave-one-out errors."""
        dual = vectors @ (vectors.T @ y / (values + penalty))
        return dual, dual / (vectors**2 @ (1 / (values + penalty)))

    dual, errors = min(map(solve, PENALTIES), key=lambda fit: fit[1] @ fit[1])
    if errors @ errors >= y @ y:
        return TextModel()
    return TextModel(
        words=dict(zip(counts, zip(idf.tolist(), (x.T @ dual).tolist(), strict=True), strict=True)),
        fitted={items[row].item_id: v for row, v in zip(rows, (y - errors).tolist(), strict=True)},
    )
