"""The training runs, and how each ended."""

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.api import TrainingRun
from tutortrace.schemas.tables import trainings

LISTED = 20
HEARTBEAT_SECONDS = 5
SILENCE_MS = 60_000  # after which a run counts as killed
CUT_OFF = (
    "It was cut off, as by a kill, a lack of memory or a restart. "
    "The same command, or `tutortrace train --resume`, goes on from there."
)


def begin(connection: sa.Connection) -> int:
    started = trainings.insert().values(started_at=clock.now(), outcome="started")
    return int(connection.execute(started.returning(trainings.c.id)).scalar_one())


def keep_alive(connection: sa.Connection, number: int) -> None:
    connection.execute(trainings.update().filter_by(id=number).values(seen_at=clock.now()))


def end(
    connection: sa.Connection, number: int, outcome: str, version: str | None, detail: str | None
) -> None:
    values = {"outcome": outcome, "version": version and int(version), "detail": detail}
    connection.execute(
        trainings.update().filter_by(id=number).values(**values, ended_at=clock.now())
    )


def _runs() -> sa.Subquery:
    """A run that has fallen silent is shown as failed, since a killed one can record nothing."""
    runs = trainings.c
    seen = sa.func.coalesce(runs.seen_at, runs.started_at)
    is_killed = runs.ended_at.is_(None) & (seen < clock.now() - SILENCE_MS)
    return sa.select(
        *runs["id", "started_at", "version"],
        sa.case((is_killed, seen), else_=runs.ended_at).label("ended_at"),
        sa.case((is_killed, "failed"), else_=runs.outcome).label("outcome"),
        sa.case((is_killed, CUT_OFF), else_=runs.detail).label("detail"),
    ).subquery()


def latest(connection: sa.Connection) -> list[TrainingRun]:
    runs = _runs()
    rows = connection.execute(runs.select().order_by(runs.c.id.desc()).limit(LISTED))
    return [
        TrainingRun(**row._asdict() | {"version": row.version and str(row.version)}) for row in rows
    ]


def last_moments(connection: sa.Connection) -> dict[str, int]:
    """Returns when a run last had each outcome."""
    runs = _runs().c
    moment = sa.func.max(sa.func.coalesce(runs.ended_at, runs.started_at))
    query = sa.select(runs.outcome, moment).group_by(runs.outcome)
    return {row[0]: row[1] for row in connection.execute(query)}
