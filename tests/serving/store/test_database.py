import shutil
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tutortrace import migrations
from tutortrace.schemas.records import Interaction
from tutortrace.schemas.tables import metadata
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.backends.pool import OVERFLOW, POOL_SIZE, WAIT_SECONDS
from tutortrace.serving.store.database import Database, known_formats


def opened(site):
    return Database.open(Settings(home=site.home, database_url=site.database_url or None))


@on_both_databases
def test_migrations_equal_the_tables(store):
    with opened(store).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_migrations_file_names_give_their_revisions():
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert known_formats() == [script.revision for script in scripts]


@on_both_databases
@pytest.mark.blank
def test_replicas_may_start_together(store):
    starting = [store.fork("db", "upgrade", log="upgrades.log") for _ in range(4)]
    assert [process.wait(120) for process in starting] == [0] * 4, Path("upgrades.log").read_text()


def test_a_newer_database_is_refused_by_name(store):
    with opened(store).write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    assert "format 9999" in store.refusal("models", "list")


def test_a_live_backup_restores(site, served, tmp_path):
    served.record(answer(timestamp=T0))
    expected = served.predict("ada", "sim-item-2", at=T0 + 1)
    site.run("db", "backup", "copy.db")
    served.record(answer())
    assert "exists" in site.refusal("db", "backup", "copy.db")
    restored = Site(tmp_path / "restored")
    restored.home.mkdir()
    shutil.copy("copy.db", restored.home / "tutortrace.db")
    with Api(restored) as api:
        assert len(api.history()) == 1
        assert api.predict("ada", "sim-item-2", at=T0 + 1) == expected


def test_a_waiting_writer_goes_before_a_busy_ones_next_transaction(site):
    busy, live, order = opened(site), opened(site), []

    def write():
        with live.write():
            order.append("live")

    with busy.write():
        waiting = threading.Thread(target=write)
        waiting.start()
        eventually(lambda: _held(busy.backend.next_writer))
    with busy.write():
        order.append("busy")
    waiting.join()
    assert order == ["live", "busy"]


def _held(lock):
    try:
        with lock.acquire(0):
            return False
    except TimeoutError:
        return True


@on_both_databases
def test_erasure_leaves_the_id_in_no_table_cache_or_file(store, stored_model):
    name = "a-very-particular-student"
    store.run("models", "add", stored_model, "--promote")
    with Api(store) as api, Api(store) as other:
        api.record(*(answer(name, event_id=f"e{n}") for n in range(300)))
        for worker in (api, other):
            assert worker.predict(name, "sim-item-1") != worker.predict("new", "sim-item-1")
        left_behind = store.home / "scratch" / "killed-run"
        left_behind.mkdir(parents=True)
        store.run("export", left_behind / "store.csv")
        api.delete("/v1/students", params={"student_id": name})
        for worker in (api, other):
            assert worker.predict(name, "sim-item-1") == worker.predict("new", "sim-item-1")
        with opened(store).read() as connection:
            rows = [row for t in metadata.tables.values() for row in connection.execute(t.select())]
        assert not any(name in str(row) for row in rows)
        for file in filter(Path.is_file, store.home.rglob("*")):
            assert name.encode() not in file.read_bytes(), file


def in_a_file(site, name):
    # In another process, because closing a file would drop this one's SQLite locks on it.
    return subprocess.run(["grep", "-rqa", name, site.home]).returncode == 0


@pytest.mark.parametrize("restart", [False, True])
def test_an_erasure_that_a_reader_holds_up_finishes_by_itself(site, restart):
    name, service = "a-very-particular-student", Service(Settings(home=site.home))
    service.answers.record([Interaction(**answer(name))])
    with ExitStack() as running:
        if not restart:
            running.enter_context(Api(site))
        with opened(site).read() as reader:
            reader.execute(metadata.tables["students"].select()).all()
            erased = service.students.erase(name)
            assert (erased.deleted, erased.pending) == (1, True)
            assert not service.maintenance.finish_erasures() and in_a_file(site, name)
        if restart:
            running.enter_context(Api(site))
        eventually(lambda: not in_a_file(site, name), 20)
    assert service.maintenance.finish_erasures()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("nonsense", "not a database URL"),
        ("mysql://x/y", "SQLite file or"),
        ("postgresql://u:secret@127.0.0.1:port/y", "not a database URL"),
        ("postgresql://u:secret@127.0.0.1:1,127.0.0.1:x/y", "not a database URL"),
        ("postgresql://u:secret@127.0.0.1:1,[::1/y", "not a database URL"),
    ],
)
def test_a_bad_url_is_named(site, url, cause):
    site.database_url = url
    message = site.refusal("db", "upgrade")
    assert cause in message and "secret" not in message


def test_a_returned_connection_goes_to_the_request_that_waits_for_one(site):
    database, served = opened(site), threading.Event()

    def late_request():
        with database.read():
            served.set()

    with ExitStack() as busy:
        for _ in range(POOL_SIZE + OVERFLOW - 1):
            busy.enter_context(database.read())
        with database.read():
            threading.Thread(target=late_request).start()
            assert not served.wait(0.5)
        assert served.wait(WAIT_SECONDS / 2)
