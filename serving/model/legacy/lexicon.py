"""The lexicon of the similarity encoders up to bundle format 3, which also take words and tags."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.content import Bag, Lexicon, padded, words

SPARE_WORDS = 256  # rows shared, by hash, among words that training never met
SKETCH_WIDTH = 128
TOPIC_WEIGHT = 0.5  # relative to all of an item's skills together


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
        tags = np.stack([_sketch(item) for item in items])
        return super().encode(items) | {"word_codes": codes, "word_weights": weights, "tags": tags}

    def _word_bag(self, item: Item) -> Bag:
        """TF-IDF, at unit length."""
        bag: Bag = {}
        for word, count in words(item).items():
            code = (
                self._word_codes.get(word) or len(self.words) + 1 + _digest(word)[0] % SPARE_WORDS
            )
            weight = (1 + math.log(count)) * self.words.get(word, self._rarest)
            bag[code] = bag.get(code, 0) + weight
        length = math.hypot(*bag.values())
        return {code: weight / length for code, weight in bag.items()}


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=SKETCH_WIDTH // 8).digest()


def _sketch(item: Item) -> np.ndarray:
    """Skills and topic as a sum of hashed directions, which needs no vocabulary."""
    skills = sorted(set(item.skills or []))
    weights = {f"skill\0{skill}": len(skills) ** -0.5 for skill in skills}
    weights |= {f"topic\0{item.topic}": TOPIC_WEIGHT} if item.topic else {}
    sketch = np.zeros(SKETCH_WIDTH, np.float32)
    for name, weight in weights.items():
        sketch += weight * (2.0 * np.unpackbits(np.frombuffer(_digest(name), np.uint8)) - 1)
    return sketch
