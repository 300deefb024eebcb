"""The one table of items in a worker's memory.

Every item has a row. What a model derives from items is kept in arrays that follow these rows.
"""

import hashlib
import heapq
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import TypeVar

import numpy as np

from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.stored import SHARED, StoredItem
from tutortrace.schemas.tutoring import Skill

UNKNOWN = 0  # the row of every item that is neither catalogued nor answered
NO_ROWS = np.zeros(0, np.int32)
VIEWS_KEPT = 64  # cached results of `seen_by` for one revision

Name = TypeVar("Name")


class ItemRows:
    """Numbers the items that are catalogued, answered or trained on. A row never changes."""

    def __init__(self) -> None:
        self.ids = [""]
        self._rows: dict[str, int] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.ids)

    def of(self, item_id: str) -> int:
        return self._rows.get(item_id, UNKNOWN)

    def find(self, item_ids: Iterable[str]) -> np.ndarray:
        return np.array([self._rows.get(item_id, UNKNOWN) for item_id in item_ids], np.int32)

    def add(self, item_ids: Sequence[str]) -> np.ndarray:
        """Returns the items' rows, and makes those that are missing."""
        with self._lock:
            for item_id in item_ids:
                if item_id not in self._rows:
                    self.ids.append(item_id)
                    self._rows[item_id] = len(self.ids) - 1
        return self.find(item_ids)


class VisibleRows(ItemRows):
    """The rows as a class's key sees them: other classes' reserved ids map to `UNKNOWN`."""

    def __init__(self, rows: ItemRows, is_refused: Callable[[str], bool]) -> None:
        self.ids, self._rows, self._lock = rows.ids, rows._rows, rows._lock
        self._is_refused = is_refused

    def of(self, item_id: str) -> int:
        return UNKNOWN if self._is_refused(item_id) else super().of(item_id)

    def find(self, item_ids: Iterable[str]) -> np.ndarray:
        return np.array([self.of(item_id) for item_id in item_ids], np.int32)


@dataclass(frozen=True)
class SkillItems:
    """Some skills, and items of each, laid end to end."""

    skills: list[SkillId]
    rows: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, by_skill: dict[SkillId, np.ndarray]) -> "SkillItems":
        counts = np.array([len(rows) for rows in by_skill.values()], np.int64)
        return cls(list(by_skill), np.concatenate([NO_ROWS, *by_skill.values()]), counts)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def means(self, values: np.ndarray) -> np.ndarray:
        """Returns each skill's mean of values that are laid out as `rows` is."""
        return np.add.reduceat(values, self.starts, axis=-1) / self.counts


@dataclass(frozen=True, eq=False)
class Catalogue(Mapping[str, Item]):
    """The items and skills at one revision. It never changes, so threads may share it.

    Its arrays end at the last row that existed then. `rows` is shared with later revisions.
    """

    rows: ItemRows = field(default_factory=ItemRows)
    revision: int = 0
    by_row: list[Item | None] = field(default_factory=list)
    revisions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    tag_revisions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    last_tag_revision: int = 0
    active: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    voided_at: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    skills: dict[SkillId, np.ndarray] = field(default_factory=dict)  # active rows, ordered by hash
    retired_skills: dict[SkillId, np.ndarray] = field(default_factory=dict)  # likewise
    skill_counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # 0 if retired
    courses: dict[str, np.ndarray] = field(default_factory=dict)  # active rows, by course
    topics: dict[str, np.ndarray] = field(default_factory=dict)
    declared_skills: dict[SkillId, Skill] = field(default_factory=dict)
    skill_order: Mapping[SkillId, float] = field(default_factory=dict)  # numbers in their course
    course_owners: Mapping[str, int] = field(default_factory=dict)  # each course's class number
    owners: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # class or `SHARED`
    ruled: frozenset[str] = frozenset()  # the items that have a void or a regrade
    voided_for: Mapping[str, int] = field(default_factory=dict)  # whose next answers are void
    hidden: np.ndarray | None = None  # in a bound key's view, marks other classes' items

    def __getitem__(self, item_id: str) -> Item:
        if item := self.item(self.rows.of(item_id)):
            return item
        raise KeyError(item_id)

    def __iter__(self) -> Iterator[str]:
        return (item.item_id for item in self.by_row if item and item.item_id in self)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.revisions))

    def item(self, row: int) -> Item | None:
        if row >= len(self.by_row) or (self.hidden is not None and self.hidden[row]):
            return None
        return self.by_row[row]

    def with_items(self, items: Iterable[Item]) -> "Catalogue":
        """Returns the catalogue as it would be if these items were stored next."""
        revision, stored = self.revision + 1, []
        for item in items:
            old = self.get(item.item_id)
            retagged = item.tags != (old or Item(item_id=item.item_id)).tags
            row = self.rows.of(item.item_id)
            earlier, voided_at = (self.tag_revisions[row], self.voided_at[row]) if old else (0, 0)
            stored.append(StoredItem(item, revision, revision if retagged else earlier, voided_at))
        return self.updated(revision, stored)

    def updated(
        self,
        revision: int,
        stored: Sequence[StoredItem],
        skills: Sequence[Skill] = (),
        course_owners: Mapping[str, int] | None = None,
    ) -> "Catalogue":
        """Returns a later revision, given all that has changed since this one."""
        changed = self.rows.add([entry.item.item_id for entry in stored]).tolist()
        known, size = len(self.by_row), len(self.rows)
        by_row = self.by_row + [None] * (size - known)
        for row, entry in zip(changed, stored, strict=True):
            by_row[row] = entry.item
        hashes = np.concatenate([self.hashes, stable_hashes(self.rows.ids[known:size])])

        def column(old: np.ndarray, values: list[int] | list[bool]) -> np.ndarray:
            new = np.concatenate([old, np.zeros(size - known, old.dtype)])
            new[changed] = values
            return new

        def regrouped(
            groups: dict[Name, np.ndarray], names: Callable[[Item], Iterable[Name]]
        ) -> dict[Name, np.ndarray]:
            groups = dict(groups)
            for name, left in _grouped(changed, self.item, names).items():
                groups[name] = np.setdiff1d(groups[name], left, assume_unique=True)
                if not len(groups[name]):
                    del groups[name]
            for name, joined in _grouped(changed, by_row.__getitem__, names).items():
                together = np.concatenate([groups.get(name, NO_ROWS), np.array(joined, np.int32)])
                groups[name] = together[np.argsort(hashes[together], kind="stable")]
            return groups

        tag_revisions = [entry.tag_revision for entry in stored]
        return replace(
            self,
            revision=revision,
            by_row=by_row,
            revisions=column(self.revisions, [entry.revision for entry in stored]),
            tag_revisions=column(self.tag_revisions, tag_revisions),
            last_tag_revision=max([self.last_tag_revision, *tag_revisions]),
            active=column(self.active, [not entry.item.retired for entry in stored]),
            hashes=hashes,
            voided_at=column(self.voided_at, [entry.voided_at for entry in stored]),
            skills=regrouped(self.skills, _active_skills),
            retired_skills=regrouped(self.retired_skills, lambda i: i.skill_ids * i.retired),
            skill_counts=column(self.skill_counts, [len(_active_skills(e.item)) for e in stored]),
            courses=regrouped(self.courses, lambda item: _if_active(item, item.course)),
            topics=regrouped(self.topics, lambda item: _if_active(item, item.topic)),
            declared_skills=self.declared_skills | {skill.id: skill for skill in skills},
            course_owners=course_owners or self.course_owners,
            owners=column(self.owners, [entry.owner for entry in stored]),
        )

    @cached_property
    def has_private_items(self) -> bool:
        return bool(self.course_owners) or bool(self.owners.any())

    @cached_property
    def voided(self) -> list[str]:
        """The items that are not worth asking, since no answer to them will count."""
        voids = self.voided_for.items()
        return [item_id for item_id, owner in voids if owner in (SHARED, self.owner_of(item_id))]

    def is_reserved(self, item_id: str) -> bool:
        """Whether the id, up to its first slash, is the course of some class's uploads."""
        return item_id.partition("/")[0] in self.course_owners

    def owner_of(self, item_id: str) -> int | None:
        """Returns a class's number or `SHARED`, and None for an id that is nobody's yet."""
        if (row := self.rows.of(item_id)) < len(self.by_row) and self.by_row[row]:
            return int(self.owners[row])
        return self.course_owners.get(item_id.partition("/")[0])

    def owned_by(self, classes: Collection[int]) -> np.ndarray:
        """Marks the rows of these classes' own items."""
        return np.isin(self.owners, list(classes))

    def refuses(self, item_id: str, classes: Collection[int]) -> bool:
        """Whether the id is reserved for a class other than these. Unreserved ids never are."""
        return self.is_reserved(item_id) and self.owner_of(item_id) not in (SHARED, *classes)

    def hides(self, item_id: str) -> bool:
        """Whether this is a bound key's view, and the id names none of its items."""
        return self.hidden is not None and item_id not in self

    def seen_by(self, classes: frozenset[int]) -> "Catalogue":
        """Returns a view in which other classes' items seem never to have been catalogued."""
        if not self.has_private_items:
            return self
        if (view := self._seen_by.get(classes)) is None:
            allowed = {SHARED, *classes}
            hidden = ~self.owned_by(allowed)
            other_courses = {
                name for name, owner in self.course_owners.items() if owner not in classes
            }

            def visible(by_skill: dict[SkillId, np.ndarray]) -> dict[SkillId, np.ndarray]:
                kept = {}
                for skill, rows in by_skill.items():
                    if (owners := self._skill_owners.get(skill)) is None or owners <= allowed:
                        kept[skill] = rows
                    elif not owners.isdisjoint(allowed) and not hidden[rows].all():
                        kept[skill] = rows[~hidden[rows]]
                return kept

            skills = visible(self.skills)
            if len(self._seen_by) >= VIEWS_KEPT:
                self._seen_by.clear()
            view = self._seen_by[classes] = replace(
                self,
                # The copy does not hold the view, so no cycle keeps a revision alive.
                rows=VisibleRows(self.rows, partial(replace(self).refuses, classes=classes)),
                hidden=hidden,
                active=self.active & ~hidden,
                skills=skills,
                retired_skills=visible(self.retired_skills),
                declared_skills={
                    skill: declared
                    for skill, declared in self.declared_skills.items()
                    if skill.course not in other_courses or skill in skills
                },
            )
        return view

    @cached_property
    def _skill_owners(self) -> dict[SkillId, set[int]]:
        """Returns the owners of the items of each skill that has a private one."""
        owners = defaultdict(set)
        for skill, rows in [*self.skills.items(), *self.retired_skills.items()]:
            owners[skill].update(self.owners[rows].tolist())
        return {skill: numbers for skill, numbers in owners.items() if numbers != {SHARED}}

    @cached_property
    def _seen_by(self) -> dict[frozenset[int], "Catalogue"]:
        return {}

    def changed_since(self, revision: int) -> tuple[np.ndarray, list[Item]]:
        """Returns the rows that changed after the revision, and their items."""
        rows = np.flatnonzero(self.revisions > revision)
        return rows, [item for row in rows.tolist() if (item := self.by_row[row])]

    def retagged_since(self, revision: int) -> np.ndarray:
        if revision >= self.last_tag_revision:
            return NO_ROWS
        return np.flatnonzero(self.tag_revisions > revision)

    def declared(self, skill: SkillId) -> Skill | None:
        """A course that declares no skill of its own takes those that were declared without one."""
        course = skill.course if skill.course in self._declaring_courses else ""
        return self.declared_skills.get(SkillId(course, skill.name))

    @cached_property
    def _declaring_courses(self) -> set[str]:
        return {skill.course for skill in self.declared_skills}

    @cached_property
    def prerequisites(self) -> dict[SkillId, list[SkillId]]:
        """The prerequisites of each skill that has or is one, in topological order."""
        graph: dict[SkillId, list[SkillId]] = {}
        waiting = list(self.skills) if self.declared_skills else []
        for skill in waiting:
            if skill not in graph and (declared := self.declared(skill)) and declared.prerequisites:
                graph[skill] = [SkillId(skill.course, name) for name in declared.prerequisites]
                waiting += graph[skill]
        return {skill: graph.get(skill, []) for skill in TopologicalSorter(graph).static_order()}

    def in_order(self, skills: Iterable[SkillId]) -> list[SkillId]:
        return sorted(skills, key=lambda skill: (self.skill_order.get(skill, 0), skill))

    def with_prerequisites(self, skill: SkillId) -> set[SkillId]:
        """Returns the skill, its prerequisites, theirs, and so on."""
        needed, waiting = {skill}, [skill]
        for later in waiting:
            names = (declared := self.declared(later)) and declared.prerequisites
            waiting += (earlier := {SkillId(skill.course, name) for name in names or ()} - needed)
            needed |= earlier
        return needed

    def known_skills(
        self, names: Collection[str] | None = None, course: str | None = None
    ) -> set[SkillId]:
        """Returns the skills that were declared or that an item has, narrowed by what is given."""
        known = {*self.declared_skills, *self.skills, *self.retired_skills}
        return {
            s for s in known if (names is None or s.name in names) and course in (None, s.course)
        }

    def named_skills(
        self, names: Iterable[str] | None, course: str | None, retired: bool = False
    ) -> list[SkillId]:
        """Returns the skills that have an active item, narrowed by whatever is given.

        With `retired`, it returns those that have only retired ones instead.
        """
        wanted = None if names is None else set(names)
        return [
            skill
            for skill in (
                self.retired_skills.keys() - self.skills.keys() if retired else self.skills
            )
            if (wanted is None or skill.name in wanted) and course in (None, skill.course)
        ]

    def ids(self, rows: np.ndarray) -> list[str]:
        return [self.rows.ids[row] for row in rows.tolist()]

    def ids_after(self, among: np.ndarray, cursor: str | None, count: int) -> list[str]:
        """Returns the lowest ids past the cursor, of the rows that `among` marks."""
        item_ids = self.ids(np.flatnonzero(among))
        return heapq.nsmallest(count, (item_id for item_id in item_ids if item_id > (cursor or "")))

    def mask(self, rows: np.ndarray) -> np.ndarray:
        """Returns an array like `active` that is true at these rows."""
        mask = np.zeros(len(self.active), bool)
        mask[rows[rows < len(mask)]] = True
        return mask

    def among(
        self, skills: Sequence[str] | None, topics: Sequence[str] | None, course: str | None
    ) -> np.ndarray:
        """Marks the active rows that have a skill, a topic and the course among those given."""
        filters = []
        if skills is not None:
            filters.append([self.skills[skill] for skill in self.named_skills(skills, course)])
        if topics is not None:
            filters.append([self.topics[name] for name in self.topics.keys() & set(topics)])
        if course is not None:
            filters.append([self.courses.get(course, NO_ROWS)])
        chosen = self.active
        for rows in filters:
            chosen = chosen & self.mask(np.concatenate([NO_ROWS, *rows]))
        return chosen

    def skills_among(self, mask: np.ndarray) -> list[SkillId]:
        """Returns the skills that have one of the marked rows."""
        if mask is self.active:
            return list(self.skills)
        share = self._skill_items.means(mask[self._skill_items.rows].astype(np.float32))
        return [self._skill_items.skills[number] for number in np.flatnonzero(share).tolist()]

    @cached_property
    def _skill_items(self) -> SkillItems:
        return SkillItems.of(self.skills)


def _active_skills(item: Item) -> list[SkillId]:
    return [] if item.retired else item.skill_ids


def _if_active(item: Item, name: str | None) -> list[str]:
    return [name] if name and not item.retired else []


def _grouped(
    rows: list[int], item_at: Callable[[int], Item | None], names: Callable[[Item], Iterable[Name]]
) -> dict[Name, list[int]]:
    groups = defaultdict(list)
    for row in rows:
        if item := item_at(row):
            for name in names(item):
                groups[name].append(row)
    return groups


def stable_hashes(names: Iterable[str]) -> np.ndarray:
    """Returns a random number for each name, the same for every model, worker and release."""
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """Returns the array if it is long enough, or else a copy with zeros and room to spare."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, 5 * len(array) // 4), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
