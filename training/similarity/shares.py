"""How much each signal counts: as far as its neighbours' surprises predict an item's own.

It starts from the baseline's weights, and leaves them only where the answers are sure. Each signal
is judged on answers that it was not fitted to.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.signals import FeatureIndex, VectorIndex
from tutortrace.serving.model.inference.similarity import (
    BASELINE_WEIGHTS,
    ROUNDING,
    SimilarityIndex,
)
from tutortrace.training.similarity.surprises import PairEvidence, Surprises

SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.97)  # that a signal is tried at
MINOR_SHARE = 0.2  # which reorders the others' neighbours, and brings in few of its own
LEAST_WEIGHT = 1e-3  # an item that has only an unconfirmed signal can still be compared by it
NEAREST, MAX_ITEMS = 10, 1000


class ShareChooser:
    """Judges by the nearest neighbours of the most answered items, as serving would score them."""

    def __init__(
        self,
        items: Sequence[Item],
        feature_weights: dict[str, float],
        training: Surprises,
        validation: Surprises,
    ) -> None:
        counts = np.bincount(training.item)
        busiest = np.argsort(-counts, kind="stable")[: min(MAX_ITEMS, (counts > 0).sum())]
        self.items = [items[place].model_copy(update={"active": None}) for place in busiest]
        catalogue = Catalogue().with_items(self.items)
        self.rows = catalogue.rows.find(item.item_id for item in self.items)
        self.index = SimilarityIndex(features=FeatureIndex(feature_weights)).updated(catalogue)
        self.cosines = {
            name: self._cosines(name)
            for name, signal in self.index.signals.items()
            if signal.spaces[self.rows].any()
        }
        self.tested = [
            name
            for name in ("text", "embedding", "features")
            if (self.index.signals[name].spaces[self.rows] > 0).mean() >= 0.5
        ]
        size = len(self.rows)
        self.jitter = ROUNDING * np.random.default_rng(0).random((size, size), np.float32)

        self.training = self.unadjusted = PairEvidence.of(training, busiest)
        self.validation = PairEvidence.of(validation, busiest)
        # A student's good and bad days also make the items that they meet together seem alike.
        # So to displace what an author wrote, a signal must predict more than the order does.
        if {"text", "embedding"} & {*self.tested}:
            self.training = self.training.beyond_order(training, busiest)
            self.validation = self.validation.beyond_order(validation, busiest)

    def learned_share(self, learned: np.ndarray, cooccurrence: np.ndarray) -> float:
        """Returns the network's share of behaviour. Each array has a vector for each of `items`."""
        network, order = _gram(learned), _gram(cooccurrence)
        default = SHARES[0] if self.unadjusted.lift(self._neighbours(order)).is_sure else 0.5
        return self._choose(lambda s: s * network + (1 - s) * order, default, self.validation)

    def weights(self, behaviour: np.ndarray, is_fitted: bool) -> dict[str, float]:
        """Weighs one signal at a time against those before it.

        `is_fitted` says that the behaviour's vectors owe much to the training students' outcomes.
        """
        known = np.zeros(len(self.index.catalogue.active), bool)
        known[self.rows] = behaviour.any(axis=1)
        self.index = replace(self.index, behaviour=VectorIndex(spaces=known))
        self.cosines["behaviour"] = _gram(behaviour).clip(0)

        weights: dict[str, float] = {}
        for name in [*self.tested, "behaviour"]:
            default, evidence = BASELINE_WEIGHTS.get(name, LEAST_WEIGHT), self.training
            if name == "behaviour" and is_fitted:
                evidence = self.validation
                if evidence.lift(self._neighbours(self.cosines[name])).is_sure:
                    default = _odds(MINOR_SHARE) * sum(weights.values())
            if weights:
                weights[name] = self._weight(name, default, weights, evidence)
            else:  # there is nothing to weigh the first against
                is_minor = name == "features" and not self.index.features.weights
                weights[name] = default if is_minor else 1.0
        # A text or an embedding that comes later counts as much as all that was tested.
        later = dict.fromkeys(["text", "embedding"], max(1, sum(weights.values())))
        return {name: round(w, 6) for name, w in (BASELINE_WEIGHTS | later | weights).items()}

    def _weight(
        self, name: str, default: float, earlier: dict[str, float], evidence: PairEvidence
    ) -> float:
        others, first, second = sum(earlier.values()), self.rows[:, None], self.rows

        def scores(share: float) -> np.ndarray:
            weights = earlier | {"skills": BASELINE_WEIGHTS["skills"], name: others * _odds(share)}
            cosines = {signal: x for signal, x in self.cosines.items() if signal in weights}
            return replace(self.index, weights=weights).blend(first, second, cosines)

        return others * _odds(self._choose(scores, default / (default + others), evidence))

    def _choose(
        self, scores: Callable[[float], np.ndarray], default: float, evidence: PairEvidence
    ) -> float:
        """Returns a signal's share: the default, unless another's neighbours surely predict better.

        Of the shares that are as good as the best, it takes the nearest to the default, or the
        highest if the other signals predict nothing.
        """
        neighbours = {s: self._neighbours(scores(s)) for s in sorted({0, default, *SHARES})}
        without = neighbours.pop(0)
        best = max(neighbours, key=lambda share: evidence.lift(neighbours[share]).value)
        gaps = {s: evidence.lift(neighbours[best], over=pairs) for s, pairs in neighbours.items()}
        is_needed = evidence.lift(neighbours[best], over=without).is_sure
        if is_needed and not self.unadjusted.lift(without).is_sure:
            share = max(s for s, gap in gaps.items() if gap.value <= gap.error)
        elif gaps[default].is_sure:
            as_good = [s for s, gap in gaps.items() if gap.value <= 2 * gap.error]
            share = min(as_good, key=lambda s: abs(s - default))
        else:
            return default
        # Answers also go together for reasons other than content. So the other signals keep twice
        # the part of the best lift that they reach alone.
        reached = self.training.lift(without).value / max(
            evidence.lift(neighbours[best]).value, 1e-9
        )
        return min(share, max(round(1 - 2 * reached, 2), MINOR_SHARE, default))

    def _neighbours(self, scores: np.ndarray) -> sparse.csr_array:
        """Marks each item's nearest. The jitter keeps the items' order from breaking ties."""
        distances, count = -scores - self.jitter, min(NEAREST, len(scores) - 1)
        np.fill_diagonal(distances, np.inf)
        items = np.arange(len(scores)).repeat(count)
        nearest = np.argpartition(distances, count)[:, :count].ravel()
        return sparse.csr_array(
            (1.0 * (scores[items, nearest] > 0), (items, nearest)), scores.shape
        )

    def _cosines(self, name: str) -> np.ndarray:
        if name == "text":
            return _gram(self.index.texts.unit_sketches(self.rows)).clip(0)
        compare = self.index.signals[name].comparer(self.rows, exact=False)
        return np.array([*map(compare, self.rows.tolist())], np.float32)


def _odds(share: float) -> float:
    return share / (1 - share)


def _gram(vectors: np.ndarray) -> np.ndarray:
    unit = normalize(vectors).astype(np.float32)
    return unit @ unit.T
