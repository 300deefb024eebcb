"""Requests that queue share a step, and none fails or waits for another's sake."""

import threading
from contextlib import contextmanager

import psycopg
import pytest
import sqlalchemy as sa

from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases, on_postgresql
from tests.support.programs import eventually
from tutortrace.schemas.api import PredictRequest
from tutortrace.schemas.classes import ClassUpdate
from tutortrace.schemas.records import Interaction
from tutortrace.schemas.roles import Role
from tutortrace.schemas.tutoring import RecommendRequest
from tutortrace.serving.engine import posting, steps
from tutortrace.serving.engine.steps import Read
from tutortrace.serving.service import Service
from tutortrace.serving.service.recommending import recommend_all
from tutortrace.serving.store.answers import recording
from tutortrace.serving.store.derived import unfolded


def submit(service, *answers, **recommend):
    wanted = RecommendRequest(**recommend) if recommend else None
    return service.answers.submit([Interaction(**fields) for fields in answers], wanted)


def record(service, *answers):
    return submit(service, *answers).result()


def predictions(service, student="bob"):
    request = PredictRequest(student_id=student, item_ids=list("abc"), at=T0)
    return [p.probability for p in service.predictions.submit(request).result().predictions]


@pytest.fixture
def workers(store, monkeypatch):
    """Two services on one store, which fold only when they are told to."""
    monkeypatch.setattr(steps, "FOLD_SECONDS", 600)
    services = [Service(Api(store).settings) for _ in range(2)]
    yield services
    for service in services:
        service.close()


@pytest.fixture
def together(workers, monkeypatch):
    """Posts each list of answers during another write. Returns futures, and what was inserted."""
    insert = recording.insert
    entered, release, inserts = threading.Event(), threading.Event(), []

    def inserting(connection, pending, *arguments):
        items = sorted(sent.answer.item_id for answers in pending for sent in answers.new)
        if items == ["first"]:
            entered.set()
            release.wait(60)
        if "poison" in items:
            raise RuntimeError("this one cannot be taken")
        inserts.append(items)
        return insert(connection, pending, *arguments)

    def post(*requests, meanwhile=lambda: None):
        monkeypatch.setattr(recording, "insert", inserting)
        submit(workers[0], answer("first", "first"))
        assert entered.wait(60)
        sent = [submit(workers[0], *request) for request in requests]
        meanwhile()
        release.set()
        return sent, inserts

    return post


@on_both_databases
def test_posts_that_queue_share_a_commit_and_each_gets_its_own_receipt(workers, together):
    record(workers[0], answer("cy", "c", event_id="1"))
    sent, inserts = together(
        [answer("ada", "a", event_id="1")],
        [answer("bob", "b"), answer("bob", "b")],
        [answer("cy", "other", event_id="1")],
        [answer("ada", "a", event_id="1")],
        meanwhile=lambda: predictions(workers[0]),  # which does not wait for the write
    )
    receipts = [(r.stored, r.duplicates, len(r.rejected)) for r in (s.result() for s in sent)]
    assert receipts == [(1, 0, 0), (2, 0, 0), (0, 0, 1), (0, 1, 0)]
    assert [items for items in inserts if items] == [["first"], ["a", "b", "b"]]
    assert predictions(workers[0]) == pytest.approx(predictions(workers[1]))
    assert_consistent(workers[0])


@on_both_databases
def test_a_write_that_fails_takes_no_other_with_it(workers, together):
    (before, poisoned, after), _ = together(
        [answer("ada", "a")], [answer("bob", "poison")], [answer("cy", "c")]
    )
    assert isinstance(poisoned.exception(), RuntimeError)
    assert before.result().stored == after.result().stored == 1
    listed = workers[1].students.page(9, None, None, None).students
    assert [student.student_id for student in listed] == ["ada", "cy", "first"]
    assert_consistent(workers[0])


@on_postgresql
def test_a_locked_student_holds_up_no_other_in_the_commit(workers, store, together):
    record(workers[0], answer("ada", "a", timestamp=T0))
    with psycopg.connect(store.database_url) as other:
        other.execute("SELECT 1 FROM students WHERE student_id = 'ada' FOR UPDATE")
        (held, free), _ = together([answer("ada", "a")], [answer("bob", "b")])
        assert free.result(5).stored == 1 and not held.done()
    assert held.result().stored == 1


@on_both_databases
@pytest.mark.parametrize("change", ["the same answer", "an erasure", "a new student's erasure"])
def test_an_append_notices_what_came_after_its_look_at_the_store(workers, monkeypatch, change):
    here, other = workers
    if change != "a new student's erasure":
        record(here, answer("ada", "a", timestamp=T0))
    sent, append = answer("ada", "b", timestamp=T0 + 1), steps.append

    def overtaken(posts):
        monkeypatch.setattr(steps, "append", append)
        record(other, sent) if change == "the same answer" else other.students.erase("ada")
        return append(posts)

    monkeypatch.setattr(steps, "append", overtaken)
    receipt = record(here, sent)
    assert (receipt.stored, receipt.duplicates) == (0, int(change == "the same answer"))
    assert_consistent(here)


@on_both_databases
def test_a_large_batch_notices_what_came_before_it_had_the_lock(workers, monkeypatch):
    batch = [answer(f"s{n % 100}", f"q{n}", timestamp=T0 + n, event_id=str(n)) for n in range(300)]
    unit_of_work = posting.unit_of_work

    def overtaken(*arguments):
        monkeypatch.setattr(posting, "unit_of_work", unit_of_work)
        record(workers[1], batch[0], answer("s1", "q1", timestamp=T0 - 1))
        return unit_of_work(*arguments)

    monkeypatch.setattr(posting, "unit_of_work", overtaken)
    receipt = record(workers[0], *batch)
    assert (receipt.stored, receipt.duplicates) == (299, 1)
    assert_consistent(workers[0])
    states = [worker.worker.view(["s1"]).load_student("s1").state for worker in workers]
    assert states[0].answers == 4 and (states[0].beliefs.values == states[1].beliefs.values).all()


@on_both_databases
def test_evidence_counts_once_whoever_folds_it_and_whenever(workers, store):
    def as_a_new_worker():
        service = Service(workers[0].settings)
        assert service.maintenance.check()[1] == []
        return pytest.approx(predictions(service, "newcomer"))

    def post(worker, first):
        for n in range(first, first + 6):
            record(worker, answer(f"s{n % 3}", "abc"[n % 2], n % 4 > 0, timestamp=T0 + n))

    here, other = workers
    before = predictions(other, "newcomer")
    post(here, 0)
    assert predictions(here, "newcomer") == as_a_new_worker() != before
    assert predictions(other, "newcomer") == before
    assert predictions(other, "s0") != before  # a student's own answers count at once
    assert [item.answers for item in other.items.statistics(9, None).items] == [3, 3]
    other.engine.do_chores()
    post(here, 6)
    assert predictions(here, "newcomer") == as_a_new_worker()
    record(other, answer("s1", "c", timestamp=T0 - 1))  # a late one, which folds its student
    other.students.erase("s2")
    assert predictions(here, "newcomer") == as_a_new_worker()
    store.run("db", "relearn")
    assert predictions(here, "newcomer") == predictions(other, "newcomer") == as_a_new_worker()
    assert_consistent(here)


def test_a_worker_folds_its_answers_by_itself(store):
    service = Service(Api(store).settings)
    record(service, answer())
    with service.worker.database.connect() as connection:
        eventually(lambda: not unfolded.exist(connection))


@contextmanager
def statements_of(*services):
    """Collects what SQLite runs, with the statements that begin and end transactions."""
    statements = []

    def trace(connection, *_):
        connection.set_trace_callback(statements.append)

    for service in services:
        sa.event.listen(service.worker.database.engine, "checkout", trace)
    yield statements


def test_a_turn_takes_at_most_seven_statements_with_a_classs_key_and_two_workers(workers):
    workers[0].classes.update([ClassUpdate(class_id="7b", add=["ada"])])
    workers[0].students.erase("someone else")
    key = workers[0].keys.find(workers[0].keys.create(Role.APP, class_ids=["7b"]))
    one, other = (worker.for_key(key) for worker in workers)

    def turn(number, poster, reader):
        sent = answer("ada", f"q{number}", timestamp=T0 + number, event_id=str(number))
        statements.clear()
        if poster is reader:
            assert submit(poster, sent, student_id="ada").result().recommendation
        else:
            assert record(poster, sent).stored == 1
            reader.tutoring.submit(RecommendRequest(student_id="ada")).result()
        return len(statements)

    with statements_of(*workers) as statements:
        turn(0, one, other)
        assert [turn(1, one, one), turn(2, one, other), turn(3, other, one)] == [5, 7, 7]


def test_reads_share_a_call_and_a_fault_fails_only_its_request(store):
    service, calls = Service(Api(store).settings), []
    entered, release = threading.Event(), threading.Event()

    def names(requests):
        calls.append(student_ids := [request.student_id for _, request in requests])
        if student_ids == ["slow"]:
            entered.set()
            assert release.wait(60)
        return [{"slow": 0, "a": 1, "b": 2, "bulk": 3}[name] for name in student_ids]

    def read(name):
        return service.scope.submit(
            read=Read(names, RecommendRequest(student_id=name), name == "bulk")
        )

    read("slow")
    assert entered.wait(60) and read("bulk").result(60) == 3
    first, bad, last = map(read, ["a", "bad", "b"])
    release.set()
    assert (first.result(), type(bad.exception()), last.result()) == (1, KeyError, 2)
    assert calls[2] == ["a", "bad", "b"]


def test_recommendations_are_the_same_together_as_alone(served):
    students = [f"s{number}" for number in range(9)]
    for number, student in enumerate(students):
        answers = range(7 * number)
        served.record(*(answer(student, f"sim-item-{n}", n % 3 > 0, timestamp=T0) for n in answers))
    strategies = ["target", "learn", "target", "placement"] * 3
    requests = [
        RecommendRequest(student_id=student, strategy=strategy, k=3, at=T0 + 10**6, recent=5)
        for student, strategy in zip(students, strategies, strict=False)
    ]
    view = served.service.scope.view(students)
    for request, together in zip(
        requests, recommend_all([(view, r) for r in requests]), strict=True
    ):
        (alone,) = recommend_all([(view, request)])
        assert len(alone.items) == 3
        assert [item.item_id for item in together.items] == [item.item_id for item in alone.items]
        assert together.items[0].probability == pytest.approx(alone.items[0].probability, abs=1e-5)
