"""The store on SQLite or PostgreSQL, its two kinds of transaction, and migrations."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tutortrace import migrations
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.sqlite import Sqlite

if TYPE_CHECKING:
    from alembic.config import Config

    from tutortrace.serving.store.postgres import Postgres

T = TypeVar("T")


class Database:
    def __init__(self, url: str | sa.URL) -> None:
        """Connects, and brings the tables up to date."""
        self.backend = backend_of(url)
        self.engine = self.backend.engine
        self.file: Path | None = None
        if isinstance(self.backend, Sqlite):
            self.file = self.backend.file
            self.backend.use_log()
        self.revision = self._upgrade()

    @classmethod
    def open(cls, settings: Settings) -> "Database":
        return cls(url_of(settings))

    def read(self) -> AbstractContextManager[sa.Connection]:
        """One snapshot for all its queries. It may last as long as it needs."""
        return self.backend.read()

    def write(self) -> AbstractContextManager[sa.Connection]:
        """On the disk when the block ends. PostgreSQL ends one that stalls, so keep it short."""
        return self.backend.write()

    def close(self) -> None:
        self.backend.connections.close()

    def empty_log(self, seconds: float = 1.0) -> bool:
        """Clears deleted rows from SQLite's files. False means that a long read needs them yet."""
        return self.backend.empty_log(seconds) if isinstance(self.backend, Sqlite) else True

    def _upgrade(self) -> str:
        with self.engine.connect() as connection:
            current = None
            if sa.inspect(connection).has_table("alembic_version"):
                current = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        newest = require_known_format(current, "The database")
        if current != newest:
            from alembic import command  # only now, since it adds 8 MB to a worker

            with self.backend.migrating() as connection:
                config = _alembic_config()
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        return newest


def url_of(settings: Settings) -> str | sa.URL:
    return settings.database_url or sa.URL.create("sqlite", database=str(settings.store_file))


def backend_of(url: str | sa.URL) -> "Sqlite | Postgres":
    """Connects to nothing yet."""
    text = url if isinstance(url, str) else url.render_as_string(hide_password=False)
    try:
        if text.startswith(("postgresql:", "postgresql+", "postgres:", "postgres+")):
            from tutortrace.serving.store.postgres import Postgres

            return Postgres(text)
        url = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise TutorTraceError("TUTORTRACE_DATABASE_URL is not a database URL.") from None
    except ModuleNotFoundError:
        raise TutorTraceError("PostgreSQL needs TutorTrace's `postgres` extra.") from None
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise TutorTraceError("The database must be an SQLite file or PostgreSQL.")
    return Sqlite(url)


def known_formats() -> list[str]:
    """Returns the migrations' revisions, newest first. Each file's name begins with its own."""
    scripts = Path(migrations.__path__[0], "versions").glob("[0-9]*_*.py")
    return sorted((script.name.partition("_")[0] for script in scripts), reverse=True)


def require_known_format(revision: str | None, holder: str) -> str:
    """Returns the newest format. `holder` names what has this revision, for the message."""
    known = known_formats()
    if revision is not None and revision not in known:
        raise TutorTraceError(
            f"{holder} has format {revision}, and this release knows up to {known[0]}. "
            "Upgrade TutorTrace.",
            code="newer_format",
        )
    return known[0]


def _alembic_config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", migrations.__path__[0].replace("%", "%%"))
    return config


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that takes `on_conflict_do_update`."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def execute_many(connection: sa.Connection, sql: str, rows: list[tuple[Any, ...]]) -> None:
    """At the driver's level, for bulk work. `sql` has a ? for each value."""
    marked = sql if connection.dialect.paramstyle == "qmark" else sql.replace("?", "%s")
    connection.exec_driver_sql(marked, rows)


def in_chunks(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """For `IN` lists, whose length databases limit."""
    return (values[start : start + size] for start in range(0, len(values), size))
