"""Concurrent writes share a commit, and a large one does its work before it takes a lock."""

import ast
import subprocess
import sys
import threading
from pathlib import Path

import psycopg
import pytest

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tutortrace.schemas.api import PredictRequest
from tutortrace.schemas.records import Interaction
from tutortrace.serving.engine import posting
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.live.kernels import compiling, replay
from tutortrace.serving.service import Service
from tutortrace.serving.store.derived import evidence


def record(service, *answers):
    return service.answers.record([Interaction(**fields) for fields in answers])


@pytest.fixture
def together(api, monkeypatch):
    """Posts each list of answers during another write. Returns futures, and what was committed."""
    service, save = api.service, evidence.save
    entered, release, commits = threading.Event(), threading.Event(), []

    def saving(connection, shard, changes):
        items = sorted(change.item_id for change in changes for _ in range(change.answers))
        if items == ["first"]:
            entered.set()
            release.wait(60)
        if "poison" in items:
            raise RuntimeError("this one cannot be taken")
        commits.append(items)
        save(connection, shard, changes)

    def submit(request):
        return service.answers.submit([Interaction(**fields) for fields in request])

    def post(*requests):
        monkeypatch.setattr(evidence, "save", saving)
        submit([answer("first", "first")])
        assert entered.wait(60)
        sent = [*map(submit, requests)]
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
    assert commits == [["first"], ["a", "b", "b"]]
    assert_consistent(api.service)
    assert predictions(api.service) == predictions(Service(api.settings))


def predictions(service):
    request = PredictRequest(student_id="bob", item_ids=list("abc"), at=T0)
    return service.predictions.predict([request])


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
        (held, free), _ = together([answer("ada", "a")], [answer("bob", "b")])
        assert free.result(5).stored == 1 and not held.done()
    assert held.result().stored == 1


def test_a_large_batch_notices_what_came_before_it_had_the_lock(api, monkeypatch):
    batch = [answer(f"s{n % 100}", f"q{n}", timestamp=T0 + n, event_id=str(n)) for n in range(300)]
    unit_of_work = posting.unit_of_work

    def overtaken(*arguments):
        monkeypatch.undo()
        api.record(batch[0], answer("s1", "q1", timestamp=T0 - 1))
        return unit_of_work(*arguments)

    monkeypatch.setattr(posting, "unit_of_work", overtaken)
    receipt = record(api.service, *batch)
    assert (receipt.stored, receipt.duplicates) == (299, 1)
    assert_consistent(api.service)
    states = [
        s.worker.view(["s1"]).load_student("s1").state for s in (api.service, Service(api.settings))
    ]
    assert states[0].answers == 4 and (states[0].beliefs.values == states[1].beliefs.values).all()


COMPILES_NOTHING = """
from pathlib import Path
from tests.support.api import Api, answer
from tests.support.commands import Site
from tutortrace.serving.model.live import kernels

def compiled():
    found = [f for part in vars(kernels).values() for f in getattr(part, "__dict__", {}).values()]
    return {f.__name__: len(f.signatures) for f in found if hasattr(f, "py_func")}

with Api(Site(Path("home"))) as api:
    before = compiled()
    api.catalogue({"item_id": "q", "skills": ["s"]})
    api.record(*(answer(f"s{n % 2}", "q") for n in range(300)))
    api.record(answer("s0", "q", group_id="g"))
    api.record(answer("s0", "q", timestamp=None))
    api.predict("s0", "q", group_id="g")
    api.read("mastery", student_id="s1")
    assert before and compiled() == before
"""


def test_a_ready_worker_has_every_kernel_that_requests_need(request):
    script = f"import sys; sys.path.insert(0, {str(request.config.rootpath)!r})\n{COMPILES_NOTHING}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_cache_of_kernels_watches_every_file_that_they_take_constants_from():
    """numba itself watches only the file of the function that it compiles."""
    root = Path(estimates.__file__).parents[3]
    for source in compiling.SOURCES[:-1]:
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tutortrace."):
                module = root.joinpath(*node.module.split(".")[1:])
                files = [module / name.name for name in node.names] if module.is_dir() else [module]
                assert {file.with_suffix(".py") for file in files} <= set(compiling.SOURCES)
    assert replay.predict.py_func.__qualname__.endswith(compiling._DIGEST)
