"""Backups, and restores under a running service."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic import command

from tests.serving.http.test_server import load
from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tests.test_formats import FORMATS, assert_predicts_as_it_did, expected, history_of
from tutortrace.serving.store.database import _alembic_config, backend_of


@pytest.fixture
def back_up(request):
    def back_up(site, name):
        site.back_up(name, site.database_url and request.getfixturevalue("postgres"))

    return back_up


def execute(site, sql):
    if site.database_url:
        connection = psycopg.connect(site.database_url, autocommit=True)
    else:
        connection = sqlite3.connect(site.home / "tutortrace.db", isolation_level=None)
    with closing(connection):
        connection.execute(sql)


@on_both_databases
def test_a_restore_under_load_gives_no_server_error(store, back_up):
    statuses = []
    with Api(store) as api:
        api.record(answer("kept"))
        back_up(store, "backup")
        api.record(answer("dropped"))

        def call(number, turn):
            bodies = {
                "interactions": {"interactions": [answer(f"s{number}")]},
                "predict": {"student_id": f"s{number}", "item_ids": ["q"]},
            }
            statuses.extend(api.post(f"/v1/{r}", json=b).status_code for r, b in bodies.items())

        with load(call):
            for _ in range(2):
                store.run("db", "restore", "backup")
                statuses.append("restored")
                eventually(lambda: "restored" not in statuses[-20:])
        assert set(statuses) == {200, "restored"}
        assert (len(api.history("kept")), len(api.history("dropped"))) == (1, 0)


@on_both_databases
def test_ids_are_hashed_with_the_key_of_a_restored_store_at_once(store, back_up, request):
    address, other = "ada@example.org", Site(Path("other"))
    if store.database_url:
        other.database_url = request.getfixturevalue("postgres").new_database()
    with Api(other, hash_emails=True) as api:
        api.record(answer(address))
    back_up(other, "backup")
    writer, reader = (Api(store, hash_emails=True) for _ in range(2))  # neither polls
    writer.record(answer(address), answer(address), answer(address))
    assert len(reader.history(address)) == 3
    store.run("db", "restore", "backup")
    writer.record(answer(address))
    assert len(reader.history(address)) == 2
    assert len(reader.read("students")["students"]) == 1


@on_both_databases
def test_a_wrong_file_is_refused_and_nothing_is_lost(store, back_up, request):
    other = Site(Path("other"))
    other.home.mkdir()
    if store.database_url:
        other.database_url = request.getfixturevalue("postgres").new_database()

    def copy_other(name):  # `db backup` would open it as a store
        back_up(other, name) if other.database_url else execute(other, f"VACUUM INTO '{name}'")

    execute(other, "CREATE TABLE alembic_version (version_num TEXT)")
    execute(other, "INSERT INTO alembic_version VALUES ('0001')")
    copy_other("foreign")
    execute(other, "DROP TABLE alembic_version")
    with Api(other) as api:
        api.record(*(answer(f"s{n}") for n in range(500)))
    back_up(other, "whole")
    whole = Path("whole").read_bytes()
    Path("cut").write_bytes(whole[: len(whole) * 2 // 3])
    execute(other, "UPDATE alembic_version SET version_num = '9999'")
    copy_other("newer")
    Path("text").write_text("student_id,item_id,correct\n")
    Path("empty").touch()
    with Api(store) as api:
        api.record(answer())
        for name, cause in {
            "missing": "No such file",
            "text": "is not a file that",
            "empty": "is not a file that",
            "foreign": "not a TutorTrace store",
            "newer": "format 9999",
            "cut": "Nothing was restored" if store.database_url else "is damaged",
        }.items():
            (message,) = store.refusal("db", "restore", name).splitlines()
            assert cause in message
            assert len(api.history()) == 1


def test_an_older_sqlite_backup_is_upgraded_and_not_changed(site):
    stored = gzip.decompress((FORMATS / "store-0001.db.gz").read_bytes())
    Path("old.db").write_bytes(stored)
    with Api(site) as api:
        api.record(answer())
        site.run("db", "restore", "old.db")
        api.get("/readyz").raise_for_status()
        assert history_of(api) == expected("bundle-1")["history"]
        assert_predicts_as_it_did(api, expected("bundle-1"))
    assert [file.name for file in Path().glob("old.db*")] == ["old.db"]
    assert Path("old.db").read_bytes() == stored


def test_an_older_dump_is_upgraded_also_through_a_pooler(site, postgres, back_up):
    old = Site(Path("old"), postgres.new_database())
    with backend_of(old.database_url).migrating() as connection:
        config = _alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.exec_driver_sql("""INSERT INTO items VALUES ('old', '{"item_id": "old"}', 1)""")
        connection.exec_driver_sql("UPDATE state SET catalogue_revision = 1")
    back_up(old, "old.dump")
    with postgres.pooled(postgres.new_database()) as site.database_url, Api(site) as api:
        api.record(answer())
        assert "pooler" in site.refusal("db", "backup", "new.dump")
        assert "--no-copy" in site.refusal("db", "restore", "old.dump") and api.history()
        site.run("db", "restore", "old.dump", "--no-copy")
        for count in range(1, 4):
            assert api.record(answer())["stored"] == 1 and len(api.history()) == count
        assert [item["item_id"] for item in api.read("items")["items"]] == ["old"]


@pytest.mark.parametrize("state", ["missing", "newer", "overwritten", "cut"])
def test_a_store_that_does_not_open_is_restored(site, state):
    with Api(site) as api:
        api.record(answer())
    site.run("db", "backup", "copy.db")
    file, broken = Path("broken/tutortrace.db"), Site(Path("broken"))
    broken.home.mkdir()
    whole = Path("copy.db").read_bytes()
    if state != "missing":
        file.write_bytes({"newer": whole, "overwritten": b"x" * 9999, "cut": whole[:9999]}[state])
    if state == "newer":
        execute(broken, "UPDATE alembic_version SET version_num = '9999'")
    told = broken.run("db", "restore", "copy.db").err
    assert ("damaged" in told) == any(broken.home.glob("damaged-*"))
    assert ("could not be carried" in told) == (state != "newer")
    kept = [*broken.home.glob("damaged-*.db"), *broken.home.glob("replaced-*")]
    assert len(kept) == (state != "missing")
    with Api(broken) as api:
        assert len(api.history()) == 1
    assert "the store itself" in broken.refusal("db", "restore", file)


@on_both_databases
def test_a_restore_that_cannot_get_its_turn_changes_nothing(store, back_up, monkeypatch):
    monkeypatch.setattr("tutortrace.serving.store.backends.pool.WAIT_SECONDS", 1)
    with Api(store) as api:
        back_up(store, "backup")
        api.record(answer())
        url = store.database_url or f"sqlite:///{store.home}/tutortrace.db"
        with backend_of(url).write():
            message = store.refusal("db", "restore", "backup")
        assert "locked" in message or "lock timeout" in message
        assert not list(store.home.glob("replaced-*"))
        assert len(api.history()) == 1


@pytest.mark.parametrize("how", ["sqlite", "postgresql", "pg_restore"])
def test_a_worker_drops_all_it_holds_after_a_restore(
    site, stored_model, other_model, back_up, request, how
):
    """Row numbers, revisions and model versions are all given out again after a restore."""
    postgres = None if how == "sqlite" else request.getfixturevalue("postgres")
    site.database_url = postgres.new_database() if postgres else ""
    site.run("db", "upgrade")
    back_up(site, "backup")
    items = [f"sim-item-{n}" for n in range(8)]

    def term(api, model, student, correct, skill):
        site.run("models", "add", model, "--promote")
        api.get("/readyz").raise_for_status()
        api.catalogue({"item_id": "new", "skills": [skill]})
        api.record(*(answer(student, q, correct, timestamp=T0 + n) for n, q in enumerate(items)))

    def seen(api, student):
        api.get("/readyz").raise_for_status()
        mastery = api.read("mastery", student_id=student, at=T0 + 99)
        return api.predict(student, "new", *items, at=T0 + 99), api.similar("new"), mastery

    with Api(site, poll_seconds=600) as warm:
        term(warm, stored_model, "ada", True, "fractions")
        before = seen(warm, "ada")
        if how == "pg_restore":
            postgres.program("pg_restore", "--clean", "-1", "-d", site.database_url, "backup")
        else:
            site.run("db", "restore", "backup")
        with Api(site) as other:
            term(other, other_model, "bob", False, "angles")
        with Api(site) as fresh:
            assert seen(warm, "bob") == seen(fresh, "bob") != before
            assert seen(warm, "ada") == seen(fresh, "ada")
