"""Limits the distinct features of each owner's items, since every worker holds them all."""

from collections import Counter
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED, StoredItem
from tutortrace.schemas.tables import feature_counts
from tutortrace.serving.store import sql

NAME, CATEGORY = "name", "category"

_ADD = (
    "INSERT INTO feature_counts AS old (owner, kind, digest, items) VALUES {rows} "
    "ON CONFLICT (owner, kind, digest) DO UPDATE SET items = old.items + excluded.items "
    "RETURNING owner, kind, digest, items"
)


def _features(item: Item) -> Iterator[tuple[str, ...]]:
    """Yields the kind and the texts of each of its feature names and categories."""
    features = {name: value for name, value in (item.features or {}).items() if value is not None}
    for name in {*features, *(name for part in item.parts or () for name in part)}:
        yield NAME, name
    yield from ((CATEGORY, name, text) for name, text in features.items() if isinstance(text, str))


def _require_within_limit(owner: int, kind: str, count: int) -> None:
    if owner == SHARED:
        whose = "The shared items"
        limit = limits.FEATURE_NAMES if kind == NAME else limits.CATEGORIES
    else:
        whose = "A class's items"
        limit = limits.CLASS_FEATURE_NAMES if kind == NAME else limits.CLASS_CATEGORIES
    if count > limit:
        what = "feature names" if kind == NAME else "text values of features"
        raise TutorTraceError(
            f"features: {whose} may have {limit:,} distinct {what} in all, and these would make "
            "more. A feature is of use only if many items share it.",
            code="too_many_features",
        )


def check(items: Iterable[Item], owner: int) -> None:
    """Raises as soon as these items alone pass a limit. It needs no store."""
    seen: dict[str, set[tuple[str, ...]]] = {NAME: set(), CATEGORY: set()}
    for item in items:
        for feature in _features(item):
            seen[feature[0]].add(feature)
        for kind, features in seen.items():
            _require_within_limit(owner, kind, len(features))


def recount(
    connection: sa.Connection, before: Iterable[StoredItem], after: Iterable[StoredItem]
) -> list[tuple[int, str]]:
    """Counts a change of some items, and returns each owner and kind that it added to."""
    counts = Counter((e.owner, feature) for e in after for feature in _features(e.item))
    counts.subtract((e.owner, feature) for e in before for feature in _features(e.item))
    changes = {
        (owner, kind, sql.digest(*texts)): change
        for (owner, (kind, *texts)), change in counts.items()
        if change
    }
    rows = sql.execute_for(connection, _ADD, [(*key, n) for key, n in changes.items()])
    for owner, kind in {row[:2] for row in rows if row[3] <= 0}:
        unused = [row[2] for row in rows if row[:2] == (owner, kind) and row[3] <= 0]
        delete = feature_counts.delete().filter_by(owner=owner, kind=kind)
        sql.where_in(connection, delete, feature_counts.c.digest, unused)
    growth = Counter[tuple[int, str]]()
    for owner, kind, digest, items in rows:
        growth[owner, kind] += (items > 0) - (items - changes[owner, kind, digest] > 0)
    return list(+growth)


def require_within_limits(connection: sa.Connection, grown: list[tuple[int, str]]) -> None:
    """Checks only what has grown, so a store that was already past a limit can still be changed."""
    for owner, kind in grown:
        query = sa.select(sa.func.count()).select_from(feature_counts)
        count = connection.execute(query.filter_by(owner=owner, kind=kind)).scalar_one()
        _require_within_limit(owner, kind, count)
