"""Concurrent writes share a commit, and a large one does its work before it takes a lock."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tests.support.programs import eventually
from tutortrace.schemas.records import Interaction
from tutortrace.serving.features import estimates
from tutortrace.serving.live import ledger
from tutortrace.serving.service import Service
from tutortrace.serving.store import group_commit, recording


def record(service, *answers):
    return service.answers.record([Interaction(**fields) for fields in answers])


@pytest.fixture
def together(api, monkeypatch):
    """Posts each list of answers during another write. Returns futures, and what was committed."""
    service, apply = api.service, ledger.apply
    entered, release, commits = threading.Event(), threading.Event(), []

    def applying(connection, change):
        items = sorted(outcome.item_id for outcome in change.added)
        if items == ["first"]:
            entered.set()
            release.wait(60)
        if "poison" in items:
            raise RuntimeError("this one cannot be taken")
        commits.append(items)
        return apply(connection, change)

    def post(*requests, patience=60):
        monkeypatch.setattr(ledger, "apply", applying)
        monkeypatch.setattr(group_commit, "PATIENCE_SECONDS", 60)
        pool, queue, sent = ThreadPoolExecutor(9), service.worker._group_commit._queue, []
        pool.submit(record, service, answer("first", "first"))
        assert entered.wait(60)
        for request in requests:
            sent.append(pool.submit(record, service, *request))
            eventually(lambda: len(queue) == len(sent))
        monkeypatch.setattr(group_commit, "PATIENCE_SECONDS", patience)
        release.set()
        return sent, commits

    return post


def test_writes_that_queue_share_a_commit_and_each_gets_its_own_receipt(api, together):
    api.record(answer("cy", "c", event_id="1"))
    sent, commits = together(
        [answer("ada", "a", event_id="1")],
        [answer("bob", "b"), answer("bob", "b")],
        [answer("cy", "other", event_id="1")],
        [answer("ada", "a", event_id="1")],
    )
    receipts = [(r.stored, r.duplicates, len(r.rejected)) for r in (s.result() for s in sent)]
    assert receipts == [(1, 0, 0), (2, 0, 0), (0, 0, 1), (0, 1, 0)]
    assert commits == [["first"], ["a", "b", "b"], []]
    assert_consistent(api.service)
    assert predictions(api.service) == predictions(Service(api.settings))


def predictions(service):
    with service.worker.reading() as view:
        return view.predictor.predict(view.student("bob"), list("abc"), at=T0)[0].tolist()


def test_a_write_that_fails_takes_no_other_with_it(api, together):
    (before, poisoned, after), _ = together(
        [answer("ada", "a")], [answer("bob", "poison")], [answer("cy", "c")]
    )
    assert isinstance(poisoned.exception(), RuntimeError)
    assert before.result().stored == after.result().stored == 1
    assert [len(api.history(student)) for student in ("ada", "bob", "cy")] == [1, 0, 1]
    assert_consistent(api.service)


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_a_locked_student_holds_up_no_other_in_the_commit(api, store, together):
    api.record(answer("ada", "a"))
    with psycopg.connect(store.database_url) as other:
        other.execute("SELECT 1 FROM students WHERE student_id = 'ada' FOR UPDATE")
        (held, free), _ = together([answer("ada", "a")], [answer("bob", "b")], patience=0.05)
        assert free.result(5).stored == 1 and not held.done()
    assert held.result().stored == 1


def test_a_large_batch_notices_what_came_before_it_had_the_lock(api, monkeypatch):
    batch = [answer(f"s{n % 100}", f"q{n}", timestamp=T0 + n, event_id=str(n)) for n in range(300)]
    preview = recording.preview

    def previewing(*arguments):
        found = preview(*arguments)
        api.record(batch[0], answer("s1", "q1", timestamp=T0 - 1))
        return found

    monkeypatch.setattr(recording, "preview", previewing)
    receipt = record(api.service, *batch)
    assert (receipt.stored, receipt.duplicates) == (299, 1)
    assert_consistent(api.service)
    with api.service.worker.reading() as view:
        repeated = view.student("s1").latest(3)[0]
    assert estimates.unpack([repeated.estimate])[0, estimates.ATTEMPT] == 2


COMPILES_NOTHING = """
from pathlib import Path
from tests.support.api import Api, answer
from tests.support.commands import Site
from tutortrace.serving.live import kernels

def compiled():
    return {name: len(f.signatures) for name, f in vars(kernels).items() if hasattr(f, "py_func")}

with Api(Site(Path("home"))) as api:
    before = compiled()
    api.catalogue({"item_id": "q", "skills": ["s"]})
    api.record(*(answer(f"s{n % 2}", "q") for n in range(300)))
    api.record(answer("s0", "q", group_id="g"))
    api.record(answer("s0", "q", timestamp=None))
    api.predict("s0", "q", group_id="g")
    api.read("mastery", student_id="s1")
    assert compiled() == before
"""


def test_a_ready_worker_has_every_kernel_that_requests_need(request):
    script = f"import sys; sys.path.insert(0, {str(request.config.rootpath)!r})\n{COMPILES_NOTHING}"
    subprocess.run([sys.executable, "-c", script], check=True)
