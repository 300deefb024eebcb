"""An item's content as terms, for similarity and its encoder."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item

MINOR_WEIGHT = 0.01  # of a feature that answers did not show to matter, where the strongest has 1

Bag = dict[int, float]  # a weight for each code; code 0 pads
Terms = dict[str, float]  # a sparse vector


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


def feature_name(term: str) -> str:
    """Returns the name that users see, such as `feature.level`, `part.shape` or `topic`."""
    kind, *rest = term.split("\0")
    return f"{kind}.{rest[0]}" if kind in ("feature", "part") else kind


def feature_terms(item: Item) -> dict[str, Terms]:
    """Returns a unit vector for each feature but the skills, in an order that is always the same.

    A number counts by its exact value, and by two bins on a log scale, so that near ones are alike.
    """
    features: dict[str, Terms] = defaultdict(lambda: defaultdict(float))
    for term, value in _in_order(side_terms(item) + part_terms(item)):
        if (name := feature_name(term)) == "skill":
            continue
        features[name][term if value is None else f"{term}\0\0{value + 0.0}"] += 1
        if value is not None:
            low, fraction = divmod(2 * math.asinh(value + 0.0), 1)
            features[name][f"{term}\0\0bin {low:.0f}"] += math.sqrt(1 - fraction)
            features[name][f"{term}\0\0bin {low + 1:.0f}"] += math.sqrt(fraction)
    return {name: _unit(terms) for name, terms in features.items()}


def feature_vector(item: Item, weights: Mapping[str, float]) -> Terms:
    """Joins an item's features at unit length. Without `weights`, all count alike."""
    return _unit(
        {
            term: value * math.sqrt(max(weights.get(name, 0), MINOR_WEIGHT))
            for name, terms in feature_terms(item).items()
            for term, value in terms.items()
        }
    )


def _unit(terms: Terms) -> Terms:
    length = math.hypot(*terms.values())
    return {term: value / length for term, value in terms.items()}


def _in_order(terms: list[tuple[str, float | None]]) -> list[tuple[str, float | None]]:
    """Sorts them, so that the order of an item's parts cannot change the rounding of a sum."""
    return sorted(terms, key=lambda pair: (pair[0], pair[1] or 0))


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    """What the encoder knows. A code is a position in one of these, from 1."""

    items: list[str]  # those with a learned vector of their own
    terms: dict[str, tuple[float, float]]  # the centre and spread of each one's numbers

    @classmethod
    def of(
        cls, items: Sequence[Item], learned: list[str], features: Container[str] | None = None
    ) -> "Lexicon":
        """With `features`, it knows only the terms of those names."""
        numbers: dict[str, list[float]] = {}
        for item in items:
            for term, value in side_terms(item) + part_terms(item):
                numbers.setdefault(term, []).extend([] if value is None else [_bounded(value)])
        return cls(
            items=learned,
            terms={
                term: (float(np.mean(values)), float(np.std(values)) or 1.0) if values else (0, 1)
                for term, values in sorted(numbers.items())
                if features is None or feature_name(term) in features
            },
        )

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        kinds = self.items, self.terms
        return [{name: code for code, name in enumerate(kind, 1)} for kind in kinds]

    def encode(self, items: Sequence[Item]) -> dict[str, np.ndarray]:
        inputs = {
            "item": np.array([self._codes[0].get(item.item_id, 0) for item in items], np.int64),
        }
        for name, bags in {
            "side": [self._term_bag(side_terms(item)) for item in items],
            "part": [self._term_bag(part_terms(item)) for item in items],
        }.items():
            inputs[f"{name}_codes"], inputs[f"{name}_weights"] = padded(bags)
        return inputs

    def _term_bag(self, terms: list[tuple[str, float | None]]) -> Bag:
        bag: Bag = {}
        for term, value in _in_order(terms):
            if code := self._codes[1].get(term):
                centre, spread = self.terms[term]
                weight = (
                    1 if value is None else min(max((_bounded(value) - centre) / spread, -5), 5)
                )
                bag[code] = bag.get(code, 0) + weight
        return bag


def _bounded(value: float) -> float:
    return min(max(value, -1e30), 1e30)  # so that its square is finite


def padded(bags: list[Bag]) -> tuple[np.ndarray, np.ndarray]:
    shape = len(bags), max(1, *map(len, bags))
    codes, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for row, bag in enumerate(bags):
        codes[row, : len(bag)], weights[row, : len(bag)] = list(bag), list(bag.values())
    return codes, weights
