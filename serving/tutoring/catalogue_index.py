"""The active items of one catalogue revision, by skill and by topic."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.store.catalogue import CatalogueSnapshot

REPRESENTATIVES = 16  # items that stand for a skill
SCORED = 16_000  # in all; a catalogue of many skills has 8, 4 or 2 for each
NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class SkillItems:
    """Some skills, and items of each, laid end to end."""

    skills: list[str]
    rows: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, by_skill: dict[str, np.ndarray]) -> "SkillItems":
        counts = np.array([len(rows) for rows in by_skill.values()], np.int64)
        return cls(list(by_skill), np.concatenate([NO_ROWS, *by_skill.values()]), counts)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def means(self, values: np.ndarray) -> np.ndarray:
        """Returns each skill's mean of values that are laid out as `rows` is."""
        return np.add.reduceat(values, self.starts, axis=-1) / self.counts


@dataclass(frozen=True)
class CatalogueIndex:
    """An item's row is its place in `CatalogueSnapshot.items`, which never changes.

    So revisions share `item_ids` and `rows`, which may go on past this one's last row.
    """

    catalogue: CatalogueSnapshot = field(default_factory=CatalogueSnapshot)
    item_ids: list[str] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)
    active: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    skills: dict[str, np.ndarray] = field(default_factory=dict)  # rows, by their hashes
    topics: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def revision(self) -> int:
        return self.catalogue.revision

    @classmethod
    def of(cls, catalogue: CatalogueSnapshot) -> "CatalogueIndex":
        return cls()._with(catalogue, list(catalogue.items.values()))

    def refreshed(self, catalogue: CatalogueSnapshot) -> "CatalogueIndex":
        """Works only on the items that have changed. One thread at a time may call it."""
        if not 0 < self.revision <= catalogue.revision:
            return self.of(catalogue)
        return self._with(catalogue, catalogue.changed_since(self.revision))

    def _with(self, catalogue: CatalogueSnapshot, changed: Sequence[Item]) -> "CatalogueIndex":
        known, size = len(self.active), len(catalogue.items)
        unlisted = [*islice(reversed(catalogue.items), max(size - len(self.item_ids), 0))][::-1]
        self.rows.update(zip(unlisted, range(len(self.item_ids), size), strict=True))
        self.item_ids.extend(unlisted)
        hashes = np.concatenate([self.hashes, stable_hashes(self.item_ids[known:size])])
        active = np.concatenate([self.active, np.zeros(size - known, bool)])
        active[[self.rows[item.item_id] for item in changed]] = [not i.retired for i in changed]
        earlier = [self.catalogue.items[i.item_id] for i in changed if self.rows[i.item_id] < known]

        def regrouped(
            groups: dict[str, np.ndarray], names: Callable[[Item], Iterable[str]]
        ) -> dict[str, np.ndarray]:
            groups = dict(groups)
            left, joined = self._grouped(earlier, names), self._grouped(changed, names)
            for name, rows in left.items():
                groups[name] = np.setdiff1d(groups[name], rows, assume_unique=True)
                if not len(groups[name]):
                    del groups[name]
            for name, rows in joined.items():
                together = np.concatenate([groups.get(name, NO_ROWS), rows])
                groups[name] = together[np.argsort(hashes[together], kind="stable")]
            return groups

        skills = regrouped(self.skills, lambda item: set(item.skills or ()))
        topics = regrouped(self.topics, lambda item: [item.topic] if item.topic else [])
        return CatalogueIndex(catalogue, self.item_ids, self.rows, active, hashes, skills, topics)

    def _grouped(
        self, items: Sequence[Item], names: Callable[[Item], Iterable[str]]
    ) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for item in items:
            for name in () if item.retired else names(item):
                groups[name].append(self.rows[item.item_id])
        return groups

    def representatives(self, skills: Iterable[str] | None = None) -> SkillItems:
        """Returns the items with the lowest hashes, so that the set stays as others come.

        The skills are sorted, and those without an active item are left out.
        """
        if skills is None:
            return self._all_representatives
        held = sorted(self.skills.keys() & skills)
        count = REPRESENTATIVES
        while count > 2 and count * len(self.skills) > SCORED:
            count //= 2
        return SkillItems.of({skill: self.skills[skill][:count] for skill in held})

    @cached_property
    def _all_representatives(self) -> SkillItems:
        return self.representatives(self.skills)

    def sampled(self, skills: Iterable[str]) -> SkillItems:
        """Returns as many items of these skills as stand for them in a small catalogue."""
        return SkillItems.of({skill: self.skills[skill][:REPRESENTATIVES] for skill in skills})

    def skills_among(self, marked: np.ndarray) -> list[str]:
        """Returns the skills that have one of the marked rows."""
        held = self._all_items.means(marked[self._all_items.rows].astype(np.float32))
        return [self._all_items.skills[number] for number in np.flatnonzero(held).tolist()]

    @cached_property
    def _all_items(self) -> SkillItems:
        return SkillItems.of(self.skills)

    def ids(self, rows: np.ndarray) -> list[str]:
        return [self.item_ids[row] for row in rows.tolist()]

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

    def marked(self, item_ids: Iterable[str]) -> np.ndarray:
        size = len(self.active)
        mask = np.zeros(size, bool)
        mask[[row for item_id in item_ids if (row := self.rows.get(item_id, size)) < size]] = True
        return mask


def stable_hashes(names: Iterable[str]) -> np.ndarray:
    """Returns a random number for each name, the same for every model, worker and release."""
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)
