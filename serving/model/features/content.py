"""An item's content as inputs of the similarity encoder."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item

SKETCH_WIDTH = 128
TOPIC_WEIGHT = 0.5  # relative to all of an item's skills together

Bag = dict[int, float]  # a weight for each code; code 0 pads


def words(item: Item) -> Counter[str]:
    return Counter(re.findall(r"\w\w+|[^\w\s.,;:?!'\"]", (item.text or "").casefold()))


def side_terms(item: Item) -> list[tuple[str, float | None]]:
    """Returns the terms that describe the whole item, each with its number if it has one."""
    terms = _terms("feature", item.features or {})
    terms += [(f"skill\0{skill}", None) for skill in dict.fromkeys(item.skills or [])]
    terms += [(f"topic\0{item.topic}", None)] if item.topic else []
    terms += [(f"bundle\0{item.bundle}", None)] if item.bundle else []
    return terms + ([("parts", len(item.parts))] if item.parts else [])


def part_terms(item: Item) -> list[tuple[str, float | None]]:
    return [term for part in item.parts or [] for term in _terms("part", part)]


def _terms(kind: str, features: Mapping[str, object]) -> list[tuple[str, float | None]]:
    return [
        (f"{kind}\0{name}", value) if type(value) is float else (f"{kind}\0{name}\0{value}", None)
        for name, value in features.items()
        if value is not None
    ]


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    """What the encoder knows. A code is a position in one of these, from 1."""

    items: list[str]  # those with a learned vector of their own
    terms: dict[str, tuple[float, float]]  # the centre and spread of each one's numbers

    @classmethod
    def of(cls, items: Sequence[Item], learned: list[str]) -> "Lexicon":
        numbers: dict[str, list[float]] = {}
        for item in items:
            for term, value in side_terms(item) + part_terms(item):
                numbers.setdefault(term, []).extend([] if value is None else [_bounded(value)])
        return cls(
            items=learned,
            terms={
                term: (float(np.mean(values)), float(np.std(values)) or 1.0) if values else (0, 1)
                for term, values in sorted(numbers.items())
            },
        )

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        kinds = self.items, self.terms
        return [{name: code for code, name in enumerate(kind, 1)} for kind in kinds]

    def encode(self, items: Sequence[Item]) -> dict[str, np.ndarray]:
        inputs = {
            "item": np.array([self._codes[0].get(item.item_id, 0) for item in items], np.int64),
            "tags": np.stack([_sketch(item) for item in items]),
        }
        for name, bags in {
            "side": [self._term_bag(side_terms(item)) for item in items],
            "part": [self._term_bag(part_terms(item)) for item in items],
        }.items():
            inputs[f"{name}_codes"], inputs[f"{name}_weights"] = padded(bags)
        return inputs

    def _term_bag(self, terms: list[tuple[str, float | None]]) -> Bag:
        """Sums in sorted order, so that the order of an item's parts cannot change the rounding."""
        bag: Bag = {}
        for term, value in sorted(terms, key=lambda pair: (pair[0], pair[1] or 0)):
            if code := self._codes[1].get(term):
                centre, spread = self.terms[term]
                weight = (
                    1 if value is None else min(max((_bounded(value) - centre) / spread, -5), 5)
                )
                bag[code] = bag.get(code, 0) + weight
        return bag


def _bounded(value: float) -> float:
    return min(max(value, -1e30), 1e30)  # so that its square is finite


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=SKETCH_WIDTH // 8).digest()


def _sketch(item: Item) -> np.ndarray:
    """Skills and topic as a sum of hashed directions, which needs no vocabulary."""
    skills = sorted(set(item.skills or []))
    weights = {f"skill\0{skill}": len(skills) ** -0.5 for skill in skills}
    weights |= {f"topic\0{item.topic}": TOPIC_WEIGHT} if item.topic else {}
    sketch = np.zeros(SKETCH_WIDTH, np.float32)
    for name, weight in weights.items():
        sketch += weight * (2.0 * np.unpackbits(np.frombuffer(digest(name), np.uint8)) - 1)
    return sketch


def padded(bags: list[Bag]) -> tuple[np.ndarray, np.ndarray]:
    shape = len(bags), max(1, *map(len, bags))
    codes, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for row, bag in enumerate(bags):
        codes[row, : len(bag)], weights[row, : len(bag)] = list(bag), list(bag.values())
    return codes, weights
