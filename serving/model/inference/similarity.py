"""Item similarity: a weighted mean of the signals that are known of both items."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tutortrace.schemas.manifest import SimilarityWeights
from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features.content import Lexicon
from tutortrace.serving.model.features.ngrams import plain
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.signals import (
    BATCH_ITEMS,
    Comparer,
    EmbeddingIndex,
    FeatureIndex,
    SignalIndex,
    SkillIndex,
    VectorIndex,
)
from tutortrace.serving.model.inference.text_index import TextIndex

ROUNDING = 1e-5  # more than a float32 cosine and its six decimals can be off by
SKILLS_SHARE = 0.6  # more than the rest together, so that items with the same skills come first
TIE_BREAK = 0.01  # the weight of a signal that only orders what the others leave equal
SHORTLIST = 100  # items whose texts are compared exactly, beyond the number asked for

BASELINE_WEIGHTS = {"skills": SKILLS_SHARE, "text": 1.0, "embedding": 1.0, "features": TIE_BREAK}
ENCODER_WEIGHTS = {"behaviour": 1.0, "embedding": 1.0}  # where the encoder reads all the rest


@dataclass(frozen=True)
class ItemEmbedder:
    session: OnnxSession
    lexicon: Lexicon

    def __call__(self, items: Sequence[Item]) -> np.ndarray:
        """(items, width). An item that nothing is known about is all zeros."""
        starts = range(0, len(items), BATCH_ITEMS)
        batches = (self.lexicon.encode(items[i : i + BATCH_ITEMS]) for i in starts)
        return np.concatenate([self.session.run(batch) for batch in batches])


@dataclass(frozen=True)
class SimilarityIndex:
    """The items of one revision of the catalogue. By default it is the baseline's."""

    behaviour: VectorIndex = field(default_factory=VectorIndex)
    weights: Mapping[str, float] = field(default_factory=BASELINE_WEIGHTS.copy)  # by signal
    features: FeatureIndex = field(default_factory=lambda: FeatureIndex({}))
    skills: SkillIndex = field(default_factory=SkillIndex)
    texts: TextIndex = field(default_factory=TextIndex)
    embeddings: EmbeddingIndex = field(default_factory=EmbeddingIndex)

    @classmethod
    def trained(
        cls, encode: Callable[[Sequence[Item]], np.ndarray], weights: SimilarityWeights | None
    ) -> "SimilarityIndex":
        if weights is None:
            return cls(VectorIndex(encode), ENCODER_WEIGHTS)
        return cls(VectorIndex(encode), weights.signals, FeatureIndex(weights.features))

    @property
    def catalogue(self) -> Catalogue:
        return self.texts.catalogue

    @property
    def signals(self) -> dict[str, SignalIndex]:
        return {
            "skills": self.skills,
            "text": self.texts,
            "embedding": self.embeddings,
            "features": self.features,
            "behaviour": self.behaviour,
        }

    def updated(self, catalogue: Catalogue, renew: bool = False) -> "SimilarityIndex":
        return replace(
            self,
            behaviour=self.behaviour.updated(catalogue),
            features=self.features.updated(catalogue),
            skills=SkillIndex(catalogue),
            texts=self.texts.updated(catalogue, renew),
            embeddings=self.embeddings.updated(catalogue),
        )

    def by(self, signal: str) -> "SimilarityIndex":
        """Returns the index that scores by this signal alone."""
        return replace(self, weights={signal: 1.0})

    def knows(self, item_id: str) -> bool:
        row = self.catalogue.rows.of(item_id)
        return row < len(self.catalogue.active) and bool(self._signals_of([row]))

    def scores(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Returns each pair's similarity. `knows` must be true of every item."""
        first, second = (self.catalogue.rows.find(pair[side] for pair in pairs) for side in (0, 1))
        signals = self._signals_of(np.union1d(first, second))
        cosines = {name: index.paired_cosines(first, second) for name, index in signals.items()}
        return _rounded(self.blend(first, second, cosines))

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Returns up to `k` other items with a score above 0, the most similar first.

        `among` marks the rows that may be returned, and ends early if its revision is older.
        """
        return self.nearest_to_all([item_id], k, among)

    def nearest_to_all(
        self, item_ids: Sequence[str], k: int, among: np.ndarray | None
    ) -> list[tuple[str, float]]:
        """Like `nearest`, by the mean of the scores with these items.

        Rough scores only make a shortlist. Without text, it has all that may tie for last place.
        """
        seeds, rows = self.catalogue.rows.find(sorted(item_ids)), self._rows(among)
        rows, signals = rows[~np.isin(rows, seeds)], self._signals_of(seeds)

        def mean_scores(rows: np.ndarray, exact: bool) -> np.ndarray:
            scorer = self._scorer(signals, rows, exact)
            return sum(map(scorer, seeds.tolist()), np.zeros(len(rows))) / len(seeds)

        rough = mean_scores(rows, exact=False)
        if "text" in signals:
            rows = self._shortlist(rows, rough, k)
        else:
            last = np.partition(rough, -k)[-k] if k < len(rough) else 0
            rows = rows[rough > max(last - ROUNDING, 0)]
        return self._best(k, rows, mean_scores(rows, exact=True))

    def diverse(
        self, neighbours: list[tuple[str, float]], k: int, diversity: float
    ) -> list[tuple[str, float]]:
        """Picks `k` in turn. Each score is discounted by the item's likeness to an earlier pick."""
        rows = self.catalogue.rows.find(item_id for item_id, _ in neighbours)
        scores, likeness = np.array([score for _, score in neighbours]), np.zeros(len(rows))
        scorer, picks = self._scorer(self._signals_of(rows), rows, exact=True), list[int]()
        for _ in range(min(k, len(rows))):
            values = scores * (1 - diversity * likeness)
            values[picks] = -1
            picks.append(int(values.argmax()))
            likeness = np.maximum(likeness, scorer(rows[picks[-1]]).round(6))
        return [neighbours[place] for place in picks]

    def signal_scores(
        self, signal: str, item_ids: Sequence[str], others: Sequence[str]
    ) -> list[float | None]:
        """Returns each other item's mean cosine with those of the items that it compares with."""
        index, rows = self.signals[signal], self.catalogue.rows.find(others)
        seeds = self.catalogue.rows.find(sorted(item_ids))
        if not len(seeds := seeds[index.spaces[seeds] > 0]):
            return [None] * len(others)
        counts = (index.spaces[seeds, None] == index.spaces[rows]).sum(axis=0)
        sums = np.sum([*map(index.comparer(rows, exact=True), seeds.tolist())], axis=0)
        means = zip(_rounded(sums / counts.clip(1)), counts, strict=True)
        return [mean if count else None for mean, count in means]

    def match(self, text: str, k: int, among: np.ndarray) -> list[tuple[str, float]]:
        """Like `nearest`, but compares a text with the items' texts alone."""
        rows, text = self._rows(among), plain(text)
        rows = rows[self.texts.has_text[rows]]
        rows = self._shortlist(rows, self.texts.rough(text, rows), k)
        return self._best(k, rows, self.texts.cosines(text, rows))

    def blend(
        self, first: np.ndarray, second: np.ndarray, cosines: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Returns the scores of pairs of rows, from each signal's cosines. The arrays broadcast."""
        spaces = {name: index.spaces for name, index in self.signals.items()}
        zeros = np.zeros(np.broadcast_shapes(first.shape, second.shape), np.float32)

        def weight_of(name: str) -> np.ndarray:
            a, b = spaces[name][first], spaces[name][second]
            # A missing text counts against a pair, or such items would come first within a skill.
            counts = a | b if name == "text" else (a > 0) & (a == b)
            weight = np.float32(self.weights.get(name, 0)) * counts
            if name != "behaviour" or not self.weights.get("text"):
                return weight
            # The noise in answers must not part two items that have the very same text.
            return np.where(self.texts.are_equal(first, second), weight.clip(0, TIE_BREAK), weight)

        weights = {name: weight_of(name) for name in spaces if name in cosines and name != "skills"}
        total = sum(weights.values(), zeros)
        mean = sum((weights[name] * cosines[name] for name in weights), zeros) / total.clip(1e-9)
        if "skills" not in cosines:
            return mean
        skills, rest = weight_of("skills"), (1 - SKILLS_SHARE) * total.clip(max=1)
        return (skills * cosines["skills"] + rest * mean) / (skills + rest).clip(1e-9)

    def _signals_of(self, rows: np.ndarray | list[int]) -> dict[str, SignalIndex]:
        """Returns the signals that have a weight, and are known of one of the rows."""
        weighed = {name: index for name, index in self.signals.items() if self.weights.get(name)}
        return {name: index for name, index in weighed.items() if index.spaces[rows].any()}

    def _scorer(self, signals: dict[str, SignalIndex], rows: np.ndarray, exact: bool) -> Comparer:
        comparers = {name: index.comparer(rows, exact) for name, index in signals.items()}
        no_text = {"text": np.zeros(len(rows))}

        def scores(row: int) -> np.ndarray:
            cosines = {name: compare(row) for name, compare in comparers.items()}
            return self.blend(np.array(row), rows, no_text | cosines)

        return scores

    def _rows(self, among: np.ndarray | None) -> np.ndarray:
        active = self.catalogue.active
        rows = np.flatnonzero(active if among is None else among[: len(active)])
        return rows[active[rows]]

    def _shortlist(self, rows: np.ndarray, rough: np.ndarray, k: int) -> np.ndarray:
        """Returns the rows with the best rough scores. Hashes break ties alike in every worker."""
        if len(rows) <= k + SHORTLIST:
            return rows
        rough = rough + ROUNDING * self.catalogue.hashes[rows] / 2.0**64
        return rows[np.argpartition(-rough, k + SHORTLIST)[: k + SHORTLIST]]

    def _best(self, k: int, rows: np.ndarray, scores: np.ndarray) -> list[tuple[str, float]]:
        """Ties go to the lower id."""
        scored = zip(self.catalogue.ids(rows), _rounded(scores), strict=True)
        return heapq.nsmallest(k, (p for p in scored if p[1] > 0), key=lambda p: (-p[1], p[0]))


def _rounded(scores: np.ndarray) -> list[float]:
    return scores.astype(np.float64).clip(0, 1).round(6).tolist()
