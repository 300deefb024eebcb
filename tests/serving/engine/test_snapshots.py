"""A long history is resumed from a snapshot, and never from one that is no longer true."""

import pytest
import sqlalchemy as sa

from tests.support.api import T0, Api, answer
from tests.support.replays import write_log
from tutortrace.schemas import clock, tables
from tutortrace.schemas.records import Interaction, Item
from tutortrace.serving.engine.student_cache import LONG_HISTORY
from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.model.students.state import USUAL_WINDOW, StudentState, advance
from tutortrace.serving.service import Service
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.derived import snapshots

LENGTH = 1100
ITEMS = [f"q{n}" for n in range(30)]


def practice(start, stop, student="ada"):
    """Groups of three, so that most snapshots fall inside one. The first item never comes again."""
    return [
        answer(student, ITEMS[1 + n % 29] if n else ITEMS[0], n % 5 > 1, event_id=str(n))
        | {"timestamp": T0 + 60_000 * n, "group_id": f"g{n // 3}"}
        for n in range(start, stop)
    ]


@pytest.fixture
def api(api):
    api.catalogue(*({"item_id": item, "skills": [item[-1]]} for item in ITEMS))
    api.record(*practice(0, LENGTH))
    return api


@pytest.fixture
def rows_read(monkeypatch):
    counts, latest = [], histories.latest

    def counting(*arguments):
        counts.append(len(rows := latest(*arguments)))
        return rows

    monkeypatch.setattr(histories, "latest", counting)
    return counts


def contents(state, view):
    parts = [
        ([array.tobytes() for table in own.tables for array in table], own.answers)
        for own in (state, state.before_group or state)
    ]
    return parts, view.catalogue.ids(state.latest_items(USUAL_WINDOW)), len(state.open_group)


def beliefs(service):
    view = service.worker.view(["ada"])
    return contents(view.load_student("ada").state, view)


def replayed(service):
    view = service.worker.view(["ada"])
    with service.worker.database.read() as connection:
        everything = histories.latest(connection, view.status.students["ada"].id, 10**6)
    model, settings = view.predictor.live, view.predictor.state_settings
    return contents(advance(StudentState(), everything, model, settings), view)


def stored_marks(service):
    with service.worker.database.read() as connection:
        return sorted(connection.scalars(sa.select(tables.snapshots.c.mark)))


def amend(api, number, **change):
    api.submit("interactions/amend", student_id="ada", event_id=str(number), **change)


def test_snapshots_thin_out_toward_the_past():
    assert snapshots.marks(127) == []
    assert snapshots.marks(20_000) == [8192, 16_384, 18_432, 19_456, 19_840, 19_968]


def test_warm_and_new_workers_equal_a_replay_after_every_kind_of_change(api):
    warm = api.service
    for change in (
        lambda: api.record(*practice(LENGTH, LENGTH + 60)),
        lambda: api.record(answer(item="q3", timestamp=T0 + 60_000 * 1030 + 1)),
        lambda: api.record(answer(item="q3", timestamp=None)),
        lambda: amend(api, 1100, correct=True),
        lambda: amend(api, 5, void=True),
        lambda: api.catalogue({"item_id": "q0", "skills": ["other"]}),
        lambda: api.catalogue({"item_id": "q7", "topic": "fractions"}),
        lambda: api.catalogue(
            {"item_id": "q8", "course": "other"}, {"item_id": "q6", "skills": None}
        ),
        lambda: api.submit("items/void", item_id="q9"),
        lambda: warm.maintenance.relearn(),
    ):
        before = beliefs(warm)
        warm.maintenance.renew_snapshots()
        assert stored_marks(warm)
        change()
        expected = replayed(warm)
        assert expected != before
        assert beliefs(Service(api.settings)) == expected
        assert beliefs(warm) == expected
        assert warm.maintenance.check()[1] == []


def test_check_finds_an_old_snapshot_that_is_wrong_and_relearn_replaces_it(api, store):
    api.record(*(row | {"correct": True} for row in practice(0, LENGTH, "bob")))
    with api.service.worker.database.write() as connection:
        first = tables.snapshots.c.mark == min(stored_marks(api.service))
        states = connection.scalars(sa.select(tables.snapshots.c.state).where(first)).all()
        connection.execute(tables.snapshots.update().where(first).values(state=states[0]))
    assert store.json("db", "check", code=1)["problems"] == [
        "Students whose snapshots are wrong: 1."
    ]
    store.run("db", "relearn")
    assert store.json("db", "check")["ok"] and stored_marks(api.service)


def test_a_void_that_joins_two_groups_across_a_snapshot(site):
    rows = practice(0, 135)
    for row in rows[126:]:
        row["group_id"] = "outer"
    rows[127]["group_id"] = rows[128]["group_id"] = "inner"
    rows[127]["timestamp"] = rows[128]["timestamp"] - 1
    with Api(site) as api:
        api.record(*rows)
        with api.service.worker.database.write() as connection:
            # With this bound on its moment, the snapshot outlives both voids.
            connection.execute(tables.snapshots.update().values(last_moment=rows[126]["timestamp"]))
        for number in (127, 128):
            amend(api, number, void=True)
        assert stored_marks(api.service) == [128]
        assert beliefs(Service(api.settings)) == replayed(api.service)


def test_no_worker_reads_a_lifetime_after_ordinary_events(api, rows_read):
    for event in (
        lambda: None,
        lambda: api.catalogue({"item_id": "new", "skills": ["1"]}, {"item_id": "q1", "text": "?"}),
        lambda: api.record(answer(item="q3", timestamp=T0 + 60_000 * 1090 + 1)),
        lambda: amend(api, 1080, correct=True),
        lambda: api.record(answer(timestamp=clock.now() + 10**6)) and api.record(answer()),
    ):
        event()
        beliefs(Service(api.settings))
    assert 0 < max(rows_read) <= 2 * snapshots.INTERVAL


def test_posting_new_skills_replays_a_long_history_so_that_no_reader_has_to(api, rows_read):
    poster = api.service
    before = beliefs(poster)
    api.__exit__(None, None, None)  # or its polls would replay the history too
    poster.items.update([Item(item_id="q0", skills=["other"])])
    rows_read.clear()
    found = beliefs(poster)
    assert rows_read == [] and found != before
    assert beliefs(Service(api.settings)) == found and max(rows_read) <= 2 * snapshots.INTERVAL
    assert found == replayed(poster)


def test_a_warm_worker_reads_nothing_again_for_what_concerns_others(api, rows_read):
    api.record(answer("bob"))
    api.predict("ada", "q1")
    rows_read.clear()
    api.catalogue({"item_id": "new", "skills": ["1"]})
    api.delete("/v1/students", params={"student_id": "bob"})
    api.record(*practice(LENGTH, LENGTH + 1))
    api.predict("ada", "q1")
    assert rows_read == []


def test_erasure_leaves_no_snapshot_in_the_store_or_in_memory(api):
    other = api.service
    with other.worker.database.write() as connection:
        connection.execute(tables.snapshots.delete().where(tables.snapshots.c.mark > 1000))
    other.worker.refresh()
    beliefs(other)
    assert other.worker.caches.students.numbers()
    api.delete("/v1/students", params={"student_id": "ada"})
    other.maintenance.renew_snapshots()
    assert stored_marks(other) == []
    other.worker.refresh()
    assert not other.worker.caches.students.numbers()


def test_an_import_its_undoing_and_relearning_leave_snapshots(site, rows_read):
    site.run("import", write_log(practice(0, LONG_HISTORY)))
    service = Service(Api(site).settings)
    for event in (
        lambda: site.run("import", write_log(practice(LONG_HISTORY, 1500))),
        lambda: site.run("imports", "undo", 2),
        service.maintenance.relearn,
    ):
        event()
        rows_read.clear()
        found = beliefs(Service(service.settings))
        assert sum(rows_read) <= 2 * snapshots.INTERVAL and found == replayed(service)


def test_after_a_void_a_post_replays_nothing_under_the_write_lock(api, monkeypatch):
    events, begin, finish, latest = [], UnitOfWork.__init__, UnitOfWork.finish, histories.latest
    api.submit("items/void", item_id="q0")
    api.__exit__(None, None, None)  # or its polls would replay the history too
    monkeypatch.setattr(UnitOfWork, "__init__", lambda *a: events.append("lock") or begin(*a))
    monkeypatch.setattr(UnitOfWork, "finish", lambda *a: events.append("commit") or finish(*a))
    monkeypatch.setattr(histories, "latest", lambda *a: events.append("replay") or latest(*a))
    api.service.answers.record([Interaction(**answer())])
    assert events == ["replay", "lock", "commit"]


def test_a_rejected_amendment_discards_no_snapshot(api, rows_read):
    marks = stored_marks(api.service)
    batch = [{"student_id": "ada", "event_id": e, "correct": True} for e in ("none", "1095")]
    assert api.submit("interactions/amend/batch", amendments=batch)["amended"] == 1
    assert stored_marks(api.service) == marks and max(rows_read) <= 2 * snapshots.INTERVAL


def test_reading_a_state_never_writes(api, monkeypatch):
    cold = Service(api.settings)
    with cold.worker.database.write() as connection:
        connection.execute(tables.snapshots.delete())
    monkeypatch.delattr(type(cold.worker.database), "write")
    assert beliefs(cold) == replayed(cold)
