"""A restore brings back no revoked key and no erased student, and saves what it replaces."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic import command

from tests.serving.http.test_server import load
from tests.serving.store.test_backups import execute
from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tests.test_formats import FORMATS
from tutortrace.schemas import clock
from tutortrace.schemas.tables import api_keys
from tutortrace.serving.engine.unit_of_work import UnitOfWork, unit_of_work
from tutortrace.serving.store.database import _alembic_config, backend_of

OLD = answer("ada", timestamp=T0)


def erase(api, student_id):
    api.delete("/v1/students", params={"student_id": student_id}).raise_for_status()


def status(api, key):
    return api.get("/v1/me", headers={"Authorization": f"Bearer {key}"}).status_code


def another(store, request):
    postgres = store.database_url and request.getfixturevalue("postgres")
    return Site(Path("other"), postgres and postgres.new_database())


@on_both_databases
def test_revocations_and_erasures_last_through_restores(store):
    kept, revoked = store.key("admin"), store.key("teacher", "7b")
    with Api(store, auth=True) as api:
        names = {"ada": "Ada Erased", "no-answers": "Also Erased", "bob": "Bob"}
        api.use(kept).submit("classes", classes=[{"class_id": "7b", "names": names}])
        api.record(OLD, answer("ada", "q2"), answer("bob"))
        store.run("db", "backup", "older")
        later_key = store.key("app")
        api.record(later := answer("later", timestamp=T0))
        store.run("db", "backup", "newer")
        for key in (revoked, later_key):
            store.run("keys", "revoke", key)
        for student_id in ("ada", "no-answers", "later"):
            erase(api, student_id)
        after_erasure = clock.now() + 1

        for backup in ("older", "newer"):
            assert "stay erased" in store.run("db", "restore", backup).err
            assert [status(api, key) for key in (kept, revoked, later_key)] == [200, 401, 401]
            assert api.members() == api.members(class_id="7b") == ["bob"]
            assert api.read("classes")["classes"][0]["students"] == 1
            assert api.record(OLD, later)["stored"] == 0
            assert store.json("db", "check") == {"ok": True, "answers": 1, "problems": []}
            assert_consistent(api.service)
            # An answer from between the erasure and the restore may be sent again.
            assert api.record(answer("ada", timestamp=after_erasure))["stored"] == 1
            files = store.home.glob("tutortrace.db*")
            assert not any(b"Erased" in file.read_bytes() for file in files)


def test_a_student_who_came_back_stays_until_erased_again(api, store):
    api.record(OLD)
    erase(api, "ada")
    api.record(answer("ada", timestamp=clock.now() + 1))
    store.run("db", "backup", "backup")
    store.run("db", "restore", "backup")
    assert len(api.history("ada")) == 1
    erase(api, "ada")
    store.run("db", "restore", "backup")
    assert api.history("ada") == []


@on_both_databases
def test_erasures_last_through_the_backup_of_another_store(api, store, request):
    with Api(other := another(store, request)) as elsewhere:
        elsewhere.record(OLD, answer("bob"))
    other.run("db", "backup", "foreign")
    api.record(OLD, answer("only-here"))
    store.run("db", "backup", "ours")
    erase(api, "ada")
    erase(api, "only-here")
    assert "another store" in store.run("db", "restore", "foreign").err
    assert api.members() == ["bob"] and api.record(OLD)["stored"] == 0
    store.run("db", "restore", "ours")
    assert api.members() == []


def test_a_student_is_erased_from_a_backup_of_the_first_format(site):
    Path("old.db").write_bytes(gzip.decompress((FORMATS / "store-0001.db.gz").read_bytes()))
    site.run("db", "restore", "old.db")
    with Api(site) as api:
        erased, *others = api.members()
        erase(api, erased)
        site.run("db", "restore", "old.db")
        assert api.members() == others and site.json("db", "check")["ok"]


@on_both_databases
@pytest.mark.blank
def test_revocations_are_read_from_a_store_of_the_first_format(store, request):
    key = (other := another(store, request)).key("admin")
    other.run("db", "backup", "backup")
    backend = backend_of(store.database_url or f"sqlite:///{store.home}/tutortrace.db")
    with backend.migrating() as connection:
        config = _alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        row = {"id": key.split("_")[1], "digest": b"other", "role": "admin"}
        connection.execute(api_keys.insert().values(**row, created_at=T0, revoked_at=T0))
    store.run("db", "restore", "backup")
    with Api(store, auth=True) as api:
        assert status(api, key) == 401


@on_both_databases
def test_no_request_during_a_restore_meets_what_was_removed(store):
    key, replies = store.key("admin"), []
    with Api(store) as api:
        api.record(OLD)
        store.run("db", "backup", "backup")
        store.run("keys", "revoke", key)
        erase(api, "ada")
        with load(lambda *_: replies.append((status(api, key), len(api.history("ada"))))):
            eventually(lambda: replies)
            store.run("db", "restore", "backup")
    assert set(replies) == {(401, 0)}


@on_both_databases
def test_an_erasure_that_commits_while_the_restore_waits_is_carried(api, store):
    api.record(OLD)
    store.run("db", "backup", "backup")
    with ThreadPoolExecutor(1) as pool, unit_of_work(api.service.worker.database, ["ada"]) as work:
        work.erase("ada")
        restoring = pool.submit(store.run, "db", "restore", "backup", "--no-copy")
        time.sleep(1.5)  # a shorter wait could only hide the fault
    restoring.result()
    assert api.history("ada") == []


@on_both_databases
def test_a_restore_that_fails_while_it_erases_changes_nothing(api, store, monkeypatch):
    api.record(OLD)
    store.run("db", "backup", "backup")
    erase(api, "ada")
    api.record(answer("bob"))
    monkeypatch.setattr(UnitOfWork, "erase", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.run("db", "restore", "backup")
    assert api.members() == ["bob"] and not list(store.home.glob("replaced-*"))


@on_both_databases
def test_the_saved_store_undoes_a_restore(api, store):
    store.run("db", "backup", "empty")
    api.record(answer(awkward := "\\.\tCOPY é % ?"))
    told = store.run("db", "restore", "empty").err
    (saved,) = store.home.glob("replaced-*")
    assert str(saved) in told and "delete it" in told and api.members() == []
    store.run("db", "restore", saved, "--no-copy")
    assert api.members() == [awkward] and list(store.home.glob("replaced-*")) == [saved]


@on_both_databases
@pytest.mark.parametrize("lost", ["tombstones", "state"])
def test_a_store_that_has_lost_a_table_is_restored_with_a_warning(store, lost):
    key = store.key("admin")
    store.run("db", "backup", "backup")
    execute(store, f"DROP TABLE {lost}")
    assert "could not be carried" in store.run("db", "restore", "backup").err
    with Api(store, auth=True) as api:
        assert status(api, key) == 200
        assert len(list(store.home.glob("replaced-*"))) == 1
