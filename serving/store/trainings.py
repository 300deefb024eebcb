"""The training runs, and how each ended."""

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.api import TrainingRun
from tutortrace.schemas.tables import trainings

LISTED = 20


def begin(connection: sa.Connection) -> int:
    started = trainings.insert().values(started_at=clock.now(), outcome="started")
    return int(connection.execute(started.returning(trainings.c.id)).scalar_one())


def end(
    connection: sa.Connection, number: int, outcome: str, version: str | None, detail: str | None
) -> None:
    values = {"outcome": outcome, "version": version and int(version), "detail": detail}
    connection.execute(
        trainings.update().filter_by(id=number).values(**values, ended_at=clock.now())
    )


def latest(connection: sa.Connection) -> list[TrainingRun]:
    rows = connection.execute(trainings.select().order_by(trainings.c.id.desc()).limit(LISTED))
    return [
        TrainingRun(**row._asdict() | {"version": row.version and str(row.version)}) for row in rows
    ]


def last_moments(connection: sa.Connection) -> dict[str, int]:
    """Returns when a run last had each outcome."""
    moment = sa.func.max(sa.func.coalesce(trainings.c.ended_at, trainings.c.started_at))
    query = sa.select(trainings.c.outcome, moment).group_by("outcome")
    return {row[0]: row[1] for row in connection.execute(query)}
