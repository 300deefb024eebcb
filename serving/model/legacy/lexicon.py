"""The lexicon of the similarity encoders up to bundle format 3, whose graphs also take words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.content import Bag, Lexicon, digest, padded, words

SPARE_WORDS = 256  # rows shared, by hash, among words that training never met


@dataclass(frozen=True, kw_only=True)
class WordLexicon(Lexicon):
    words: dict[str, float]  # inverse document frequency; empty if the graph never reads them

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, 1)}

    @cached_property
    def _rarest(self) -> float:
        return max(self.words.values(), default=1.0)

    def encode(self, items: Sequence[Item]) -> dict[str, np.ndarray]:
        codes, weights = padded([self._word_bag(item) if self.words else {} for item in items])
        return super().encode(items) | {"word_codes": codes, "word_weights": weights}

    def _word_bag(self, item: Item) -> Bag:
        """TF-IDF, at unit length."""
        bag: Bag = {}
        for word, count in words(item).items():
            code = self._word_codes.get(word) or len(self.words) + 1 + digest(word)[0] % SPARE_WORDS
            weight = (1 + math.log(count)) * self.words.get(word, self._rarest)
            bag[code] = bag.get(code, 0) + weight
        length = math.hypot(*bag.values())
        return {code: weight / length for code, weight in bag.items()}
