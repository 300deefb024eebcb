"""The store on SQLite or PostgreSQL, its two kinds of transaction, and migrations."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tutortrace import migrations
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.permissions import restrict
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.backends.sqlite import Sqlite

if TYPE_CHECKING:
    from alembic.config import Config

    from tutortrace.serving.store.backends.postgres import Postgres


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
        restrict(settings.home)
        return cls(url_of(settings))

    def read(self) -> AbstractContextManager[sa.Connection]:
        """One snapshot for all its queries. It may last as long as it needs."""
        return self.backend.read()

    def connect(self) -> AbstractContextManager[sa.Connection]:
        """For queries that need not agree with each other. It saves beginning a transaction."""
        return self.backend.connect()

    def write(self, lock_seconds: float | None = None) -> AbstractContextManager[sa.Connection]:
        """On the disk when the block ends. PostgreSQL ends one that stalls, so keep it short.

        `lock_seconds` shortens the wait for a row that another writer holds.
        """
        return self.backend.write(lock_seconds)

    def schema_version(self) -> int:
        """On SQLite it also changes when a backup is copied over the store. Elsewhere it is 0."""
        if not self.file:
            return 0
        with self.connect() as connection:
            return int(connection.exec_driver_sql("PRAGMA schema_version").scalar_one())

    def close(self) -> None:
        self.engine.dispose()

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
            with self.backend.migrating() as connection:
                migrate(connection)
        return newest


def migrate(connection: sa.Connection) -> None:
    """Brings the tables up to date, within the connection's transaction."""
    from alembic import command  # only now, since it adds 8 MB to a worker

    config = _alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def url_of(settings: Settings) -> str | sa.URL:
    return settings.database_url or sa.URL.create("sqlite", database=str(settings.store_file))


def backend_of(url: str | sa.URL) -> "Sqlite | Postgres":
    """Connects to nothing yet."""
    text = url if isinstance(url, str) else url.render_as_string(hide_password=False)
    try:
        if text.startswith(("postgresql:", "postgresql+", "postgres:", "postgres+")):
            from tutortrace.serving.store.backends.postgres import Postgres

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
