"""The active items of one catalogue revision, by skill and by topic."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tutortrace.serving.store.catalogue import CatalogueSnapshot

REPRESENTATIVES = 16  # items that stand for a skill


@dataclass(frozen=True)
class CatalogueIndex:
    """An item's row is its place in `Snapshot.items`, which never changes."""

    revision: int = 0
    item_ids: list[str] = field(default_factory=list)
    active: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    skills: dict[str, np.ndarray] = field(default_factory=dict)  # rows
    topics: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, catalogue: CatalogueSnapshot) -> "CatalogueIndex":
        skills, topics = defaultdict(list), defaultdict(list)
        active = np.array([not item.retired for item in catalogue.items.values()], bool)
        for row, item in enumerate(catalogue.items.values()):
            if not item.retired:
                for skill in set(item.skills or ()):
                    skills[skill].append(row)
                if item.topic:
                    topics[item.topic].append(row)
        arrays = ({name: np.array(rows) for name, rows in by.items()} for by in (skills, topics))
        return cls(catalogue.revision, list(catalogue.items), active, *arrays)

    @cached_property
    def rows(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.item_ids)}

    @cached_property
    def hashes(self) -> np.ndarray:
        """A random number for each item, the same for every model, worker and release."""
        digests = (hashlib.blake2b(i.encode(), digest_size=8).digest() for i in self.item_ids)
        return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)

    @cached_property
    def representatives(self) -> dict[str, list[str]]:
        """Of each skill: the items with the lowest draws, so that the set stays as others come."""
        return {
            skill: [
                self.item_ids[row]
                for row in heapq.nsmallest(REPRESENTATIVES, rows, key=self.hashes.__getitem__)
            ]
            for skill, rows in sorted(self.skills.items())
        }

    def among(self, skills: Sequence[str] | None, topics: Sequence[str] | None) -> np.ndarray:
        """Which rows are active, and have one of the skills and one of the topics, where given."""
        chosen = self.active.copy()
        for wanted, holders in ((skills, self.skills), (topics, self.topics)):
            if wanted is not None:
                held = np.zeros_like(chosen)
                for name in holders.keys() & set(wanted):
                    held[holders[name]] = True
                chosen &= held
        return chosen

    def marked(self, item_ids: Sequence[str]) -> np.ndarray:
        mask = np.zeros_like(self.active)
        mask[[self.rows[item_id] for item_id in item_ids if item_id in self.rows]] = True
        return mask
