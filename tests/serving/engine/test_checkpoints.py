"""A long history is resumed from a checkpoint, and never from one that is no longer true."""

import pytest
import sqlalchemy as sa

from tests.support.api import T0, Api, answer
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tests.support.replays import write_log
from tutortrace.schemas import clock, tables
from tutortrace.schemas.records import Interaction
from tutortrace.serving.engine.student_cache import LONG_HISTORY
from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.model.students.state import USUAL_WINDOW, StudentState, advance
from tutortrace.serving.service import Service
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.derived.checkpoints import DUE

LENGTH = 1100
ITEMS = [f"q{n}" for n in range(30)]


def practice(start, stop, student="ada"):
    """Groups of three, so that most checkpoints fall inside one. The first item comes only once."""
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
    counts = []

    def counting(read):
        def counted(*arguments):
            counts.append(len(rows := read(*arguments)))
            return rows

        return counted

    for name in ("latest", "latest_if_unchanged"):
        monkeypatch.setattr(histories, name, counting(getattr(histories, name)))
    return counts


def contents(state, view):
    parts = [
        ([array.tobytes() for table in part.tables for array in table], part.answers)
        for part in (state, state.before_group or state)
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


def checkpointed(service):
    with service.worker.database.read() as connection:
        return sorted(connection.scalars(sa.select(tables.checkpoints.c.answers)))


def amend(api, number, **change):
    api.submit("interactions/amend", student_id="ada", event_id=str(number), **change)


@on_both_databases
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
        warm.engine.do_chores()
        assert checkpointed(warm)
        change()
        expected = replayed(warm)
        assert expected != before
        assert beliefs(Service(api.settings)) == expected
        assert beliefs(warm) == expected
        assert warm.maintenance.check()[1] == []


def test_a_void_that_joins_two_groups_across_a_checkpoint(store):
    rows = practice(0, DUE)
    for row in rows[126:135]:
        row["group_id"] = "outer"
    rows[127]["group_id"] = rows[128]["group_id"] = "inner"
    with Api(store) as api:
        api.record(*rows)
        for number in (127, 128):
            amend(api, number, void=True)
        assert checkpointed(api.service) == [127]
        assert beliefs(Service(api.settings)) == replayed(api.service)


@on_both_databases
def test_a_student_who_goes_on_answering_gets_a_newer_checkpoint_in_place_of_the_old(api):
    (first,) = checkpointed(api.service)
    for start in range(LENGTH, LENGTH + 150, 50):
        api.record(*practice(start, start + 50))
    eventually(lambda: checkpointed(api.service) != [first])
    assert len(checkpointed(api.service)) == 1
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
    assert 0 < max(rows_read) <= DUE


def test_new_skills_cost_a_long_history_one_replay(api, rows_read):
    api.catalogue({"item_id": "q0", "skills": ["other"]})
    after = beliefs(api.service)
    api.service.engine.do_chores()
    rows_read.clear()
    assert beliefs(Service(api.settings)) == after and max(rows_read) <= DUE


def test_a_warm_worker_reads_nothing_again_for_what_concerns_others(api, rows_read):
    api.record(answer("bob", "q1"))
    api.predict("ada", "q1")
    rows_read.clear()
    api.catalogue({"item_id": "new", "skills": ["1"]})
    api.delete("/v1/students", params={"student_id": "bob"})
    api.record(*practice(LENGTH, LENGTH + 1))
    api.predict("ada", "q1")
    assert rows_read == []


@on_both_databases
def test_erasure_leaves_no_checkpoint_in_the_store_or_in_memory(api):
    other = api.service
    with other.worker.database.write() as connection:
        connection.execute(tables.checkpoints.delete())
    other.worker.refresh()
    beliefs(other)
    assert other.worker.caches.students.numbers()
    api.delete("/v1/students", params={"student_id": "ada"})
    other.engine.do_chores()
    assert checkpointed(other) == []
    other.worker.refresh()
    assert not other.worker.caches.students.numbers()


def test_an_import_its_undoing_and_relearning_leave_a_checkpoint(store, rows_read):
    store.run("import", write_log(practice(0, LONG_HISTORY)))
    service = Service(Api(store).settings)
    for event in (
        lambda: store.run("import", write_log(practice(LONG_HISTORY, 1500))),
        lambda: store.run("imports", "undo", 2),
        service.maintenance.relearn,
    ):
        event()
        rows_read.clear()
        resumed = beliefs(Service(service.settings))
        assert sum(rows_read) <= DUE and resumed == replayed(service)


def test_after_a_void_a_post_replays_nothing_under_the_write_lock(api, monkeypatch):
    events, begin, finish, latest = [], UnitOfWork.__init__, UnitOfWork.finish, histories.latest
    api.submit("items/void", item_id="q0")
    api.__exit__(None, None, None)  # or its polls would replay the history too
    monkeypatch.setattr(UnitOfWork, "__init__", lambda *a: events.append("lock") or begin(*a))
    monkeypatch.setattr(UnitOfWork, "finish", lambda *a: events.append("commit") or finish(*a))
    monkeypatch.setattr(histories, "latest", lambda *a: events.append("replay") or latest(*a))
    api.service.answers.record([Interaction(**answer())])
    assert events == ["replay", "lock", "commit"]


def test_a_rejected_amendment_discards_no_checkpoint(api, rows_read):
    marks = checkpointed(api.service)
    batch = [{"student_id": "ada", "event_id": e, "correct": True} for e in ("none", "1095")]
    assert api.submit("interactions/amend/batch", amendments=batch)["amended"] == 1
    assert checkpointed(api.service) == marks and max(rows_read) <= DUE


def test_reading_a_state_never_writes(api, monkeypatch):
    cold = Service(api.settings)
    with cold.worker.database.write() as connection:
        connection.execute(tables.checkpoints.delete())
    monkeypatch.delattr(type(cold.worker.database), "write")
    assert beliefs(cold) == replayed(cold)
