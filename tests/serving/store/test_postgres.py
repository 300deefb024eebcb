"""PostgreSQL as it is run in production: with stuck peers, a pooler and several hosts."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
import sqlalchemy as sa

from tests.support.api import Api, answer
from tests.support.programs import eventually, free_port
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.backends import pool
from tutortrace.serving.store.backends import postgres as backend
from tutortrace.serving.store.database import Database

LOCK_ADA = "UPDATE students SET revision = revision WHERE student_id = 'ada'"


@pytest.fixture
def url(site, postgres, migrated_url):
    site.database_url = postgres.new_database(migrated_url)
    return site.database_url


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 1)
    monkeypatch.setattr(backend, "IDLE_SECONDS", 2)


def post(api, student="ada"):
    return api.post("/v1/interactions", json={"interactions": [answer(student)]})


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_a_stalled_writer_is_ended_and_the_others_are_told_to_retry(
    site, url, impatient, in_a_pipeline
):
    with Api(site) as api:
        api.record(answer())
        with pytest.raises(sa.exc.OperationalError), Database(url).write() as stalled:
            stalled.exec_driver_sql(LOCK_ADA)
            if in_a_pipeline:  # where a suspended import most often is: no Sync has been sent
                wire = stalled.connection.driver_connection.pgconn
                wire.enter_pipeline_mode()
                wire.send_query_params(LOCK_ADA.encode(), None)
                wire.send_flush_request()
                wire.flush()
            refused = post(api)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
            eventually(lambda: post(api).is_success, 30)
        assert len(api.history()) == 2


def test_writers_that_wait_for_a_lock_leave_room_for_predictions(site, url):
    writers = 50  # more than the connections, and than the default number of threads
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with Api(site) as api, ThreadPoolExecutor(writers) as senders, psycopg.connect(url) as other:
        api.record(answer())
        other.execute(LOCK_ADA)
        posts = [senders.submit(post, api) for _ in range(writers)]
        eventually(lambda: other.execute(waiting).fetchone()[0] >= pool.POOL_SIZE)
        assert api.predict("ada", "q") and not any(sent.done() for sent in posts)
        other.rollback()
        assert all(sent.result().is_success for sent in posts)


def test_a_locked_table_gives_readers_a_503(site, url, impatient):
    with Api(site) as api, psycopg.connect(url) as other:
        other.execute("LOCK TABLE students")
        assert api.get("/v1/interactions", params={"student_id": "ada"}).status_code == 503


def test_only_writes_have_time_limits(url, monkeypatch):
    monkeypatch.setattr(backend, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(backend, "STATEMENT_SECONDS", 0.2)
    database = Database(url)
    with pytest.raises(sa.exc.OperationalError, match="statement timeout"), database.write() as c:
        c.exec_driver_sql("SELECT pg_sleep(5)")
    for transaction in (database.read, database.backend.migrating):
        with transaction() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(0.3)")
            time.sleep(0.3)
            assert connection.scalar(sa.text("SELECT count(*) FROM state")) == 1


def test_a_read_is_one_snapshot_and_a_failed_write_leaves_nothing(url):
    database, erasures = Database(url), sa.text("SELECT erasures FROM state")
    with database.read() as reader:
        assert reader.scalar(erasures) == 0
        with database.write() as writer:
            writer.exec_driver_sql("UPDATE state SET erasures = 1")
        assert reader.scalar(erasures) == 0
    for _ in range(2):  # on each of the two pooled connections
        with suppress(ZeroDivisionError), database.write() as writer:
            writer.exec_driver_sql("UPDATE state SET erasures = 2")
            raise ZeroDivisionError
    with database.read() as reader:
        assert reader.scalar(erasures) == 1


def test_behind_pgbouncer_in_transaction_mode(site, postgres, simulated, stored_model):
    with postgres.pooled(postgres.new_database()) as site.database_url:
        site.run("models", "add", stored_model, "--promote")
        stored = site.json("import", simulated / "answers.csv")["stored"]
        with Api(site) as api, ThreadPoolExecutor(4) as senders:

            def study(student):
                for turn in range(10):
                    api.record(answer(student), answer(student, "sim-item-2"))
                    reply = api.submit("predict", student_id=student, item_ids=["sim-item-3"])
                    assert reply["history_length"] == 2 * turn + 2

            list(senders.map(study, "abcd"))
        assert site.json("export", "all.csv") == {"count": stored + 80}
        with psycopg.connect(site.database_url) as next_client:
            assert next_client.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_a_batchs_lookup_is_not_taken_for_a_query_worth_compiling(url, monkeypatch):
    """Compiling it takes about 60 ms, at every request."""
    execute, plans = sql.execute, []

    def explained(connection, query, values):
        plans.extend(execute(connection, f"EXPLAIN (FORMAT JSON) {query}", values)[0][0])
        return execute(connection, query, values)

    with Database(url).connect() as connection:
        threshold = float(connection.scalar(sa.text("SHOW jit_above_cost")))
        monkeypatch.setattr(sql, "execute", explained)
        status.look_up(connection, [status.Lookup(f"s{n}", "key", "event") for n in range(300)])
    assert max(plan["Plan"]["Total Cost"] for plan in plans) < threshold


def test_a_url_with_several_hosts_finds_the_one_that_answers(site, url):
    site.database_url = url.replace("@", f"@127.0.0.1:{free_port()},")
    with Api(site) as api:
        assert api.record(answer())["stored"] == 1


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("u:p%40,@a:1,b:2/d", {"host": "a,b", "port": "1,2", "password": "p@,", "dbname": "d"}),
        ("[::1]:1,[::2]:2/d", {"host": "::1,::2", "target_session_attrs": "read-write"}),
        ("a,b/d?target_session_attrs=any", {"host": "a,b", "target_session_attrs": "any"}),
        ("u:p,q/r@a:1/d", {"host": "a", "port": 1, "password": "p,q/r"}),
        ("u@/d?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
    ],
)
def test_urls_are_read(given, read):
    engine = backend.Postgres(f"postgres://{given}").engine
    assert read.items() <= engine.dialect.create_connect_args(engine.url)[1].items()


def test_a_primary_that_became_a_standby_is_left(site, url):
    with Api(site, poll_seconds=60) as api, psycopg.connect(url, autocommit=True) as admin:
        setting = f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only"
        admin.execute(f"{setting} = on")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert [post(api).status_code for _ in range(3)] == [503] * 3
        admin.execute(f"{setting} = off")
        assert post(api).is_success
