"""Answers by the hour, kept with the other sums. Reading them adds the unfolded answers."""

from collections import Counter
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from tutortrace.schemas.quality_tables import IMPORTED, answer_counts
from tutortrace.schemas.stored import Outcome
from tutortrace.serving.store import sql
from tutortrace.serving.store.derived import unfolded

HOUR_MS = 3_600_000

Hours = tuple[int, int]  # of an answer's timestamp, and of its posting

_ADD = (
    "INSERT INTO answer_counts AS old (hour, posted_hour, shard, answers) VALUES {rows} "
    "ON CONFLICT (hour, posted_hour, shard) DO UPDATE SET answers = old.answers + excluded.answers"
)
_SUM = sa.cast(sa.func.sum(answer_counts.c.answers), sa.BigInteger)


def of(outcomes: Iterable[Outcome]) -> Counter[Hours]:
    return Counter(
        (one.moment // HOUR_MS, IMPORTED if one.key_id is None else one.received_at // HOUR_MS)
        for one in outcomes
    )


def add(connection: sa.Connection, shard: int, more: Mapping[Hours, int]) -> None:
    """The caller has taken the shard."""
    sql.execute_for(connection, _ADD, [(*hours, shard, n) for hours, n in more.items() if n])


def folded(connection: sa.Connection) -> Counter[Hours]:
    query = "SELECT hour, posted_hour, sum(answers) FROM answer_counts GROUP BY 1, 2"
    return Counter({(hour, posted): int(n) for hour, posted, n in sql.execute(connection, query)})


def by_hour(connection: sa.Connection, first: int) -> Counter[int]:
    """Counts the answers by their timestamps, from this hour on."""
    hour = answer_counts.c.hour
    rows = connection.execute(sa.select(hour, _SUM).where(hour >= first).group_by(hour))
    latest = of(unfolded.everyone(connection)).elements()
    return Counter(dict(rows.all())) + Counter(h for h, _ in latest if h >= first)


def by_posting(connection: sa.Connection, first: int, older_than: int) -> Counter[int]:
    """Counts by the hour of posting, from `first` on, the answers from before another hour."""
    hour, posted = answer_counts.c["hour", "posted_hour"]
    query = sa.select(posted, _SUM).where(posted >= first, hour < older_than).group_by(posted)
    latest = of(unfolded.everyone(connection)).elements()
    stored = Counter(dict(connection.execute(query).all()))
    return stored + Counter(p for h, p in latest if p >= first and h < older_than)
