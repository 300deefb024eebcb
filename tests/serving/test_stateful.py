"""Two workers on one store, against a plain in-memory model of the service.

The model keeps each student's answers in a dict. A bundle of format 1 learns nothing from other
students, so its predictions must be those of `LocalModel`, which has no store and no cache. Under
any model, the sums must be those of the answers, and every reply that of a worker that
started at most two steps ago.
"""

import copy
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.test_formats import FORMATS
from tutortrace.local import Interaction, Item, LocalModel
from tutortrace.schemas.api import PredictRequest
from tutortrace.schemas.tables import tombstones
from tutortrace.schemas.tutoring import MasteryBatch, RecommendRequest
from tutortrace.serving.service import Service

ITEMS = ["sim-item-1", "sim-item-2", "new-item"]
LATER = T0 + 10**7
STUDENTS, WORKERS = st.sampled_from(["ada", "bob", "cy"]), st.sampled_from([0, 1])
ANSWERS = st.builds(
    answer,
    STUDENTS,
    st.sampled_from(ITEMS),
    st.booleans(),
    timestamp=st.sampled_from(range(T0, T0 + 10**6, 200_000)),  # few, so some tie or come late
    event_id=st.sampled_from("abcdefgh"),
)


@dataclass
class Stored:
    sent: dict
    now: dict
    void: bool = False
    import_id: int | None = None


@dataclass
class Model:
    answers: dict[tuple[str, str], Stored] = field(default_factory=dict)  # in order of arrival
    erased: set[str] = field(default_factory=set)
    items: dict[str, Item] = field(default_factory=dict)
    imports: list[int] = field(default_factory=list)
    voided: set[str] = field(default_factory=set)  # items

    def record(self, sent, import_id=None):
        if sent["student_id"] in self.erased:  # every answer here is dated before the erasure
            return "erased_student"
        key = sent["student_id"], sent["event_id"]
        if known := self.answers.get(key):
            return "duplicate" if sent in (known.sent, known.now) else "conflict"
        self.answers[key] = Stored(sent, sent, sent["item_id"] in self.voided, import_id)
        return "stored"

    def remove(self, wanted):
        keys = [key for key, stored in self.answers.items() if wanted(stored)]
        for key in keys:
            del self.answers[key]
        return len(keys)

    def history(self, student):
        answers = [a.now for (name, _), a in self.answers.items() if name == student and not a.void]
        return [Interaction(**a) for a in sorted(answers, key=lambda a: a["timestamp"])]


class ServiceMachine(RuleBasedStateMachine):
    def __init__(self, site, workers, back_up, is_local):
        """The workers outlive each example, so they also meet many restores."""
        super().__init__()
        self.site, self.workers, self.back_up = site, workers, back_up
        self.is_local, self.steps, self.newcomer, self.local = is_local, count(), None, None
        with workers[0].service.worker.database.write() as connection:
            connection.execute(tombstones.delete())  # which a restore would carry over
        self.model = Model()
        self.restore_to("blank", Model())
        self.saved = None
        self.restores = self.imported = 0  # each is slow, and would crowd out the other rules

    def teardown(self):
        if self.newcomer:
            self.newcomer.close()

    def restore_to(self, file, model):
        self.site.run("db", "restore", file, "--no-copy")
        erased, self.model = self.model.erased, copy.deepcopy(model)
        self.model.erased |= erased
        self.local = None
        self.model.remove(lambda stored: stored.sent["student_id"] in erased)

    def some_answer(self, data):
        return self.model.answers[data.draw(st.sampled_from(list(self.model.answers)))]

    @initialize(batch=st.lists(ANSWERS, min_size=6, max_size=12))
    def begin(self, batch):
        self.record(0, batch)

    @rule(worker=WORKERS, batch=st.lists(ANSWERS, min_size=1, max_size=6))
    def record(self, worker, batch):
        outcomes = [self.model.record(sent) for sent in batch]
        receipt = self.workers[worker].record(*batch)
        assert receipt["stored"] == outcomes.count("stored")
        assert receipt["duplicates"] == outcomes.count("duplicate")
        assert [(r["index"], r["code"]) for r in receipt["rejected"]] == [
            pair for pair in enumerate(outcomes) if pair[1] not in ("stored", "duplicate")
        ]

    @precondition(lambda self: self.model.answers)
    @rule(worker=WORKERS, data=st.data())
    def resend(self, worker, data):
        assert self.workers[worker].record(self.some_answer(data).sent)["duplicates"] == 1

    @precondition(lambda self: self.model.answers)
    @rule(worker=WORKERS, data=st.data(), correct=st.booleans(), void=st.booleans())
    def amend(self, worker, data, correct, void):
        stored = self.some_answer(data)
        stored.now, stored.void = stored.now | {"correct": correct}, void
        which = {name: stored.sent[name] for name in ("student_id", "event_id")}
        self.workers[worker].submit("interactions/amend", **which, correct=correct, void=void)

    @precondition(lambda self: self.model.answers)
    @rule(worker=WORKERS, item=st.sampled_from(ITEMS))
    def void_item(self, worker, item):
        counted = [
            a for a in self.model.answers.values() if a.sent["item_id"] == item and not a.void
        ]
        for stored in counted:
            stored.void = True
        self.model.voided.add(item)
        assert self.workers[worker].submit("items/void", item_id=item)["changed"] == len(counted)

    @precondition(lambda self: len(self.model.answers) > 3)
    @rule(worker=WORKERS, student=STUDENTS)
    def erase(self, worker, student):
        self.model.erased.add(student)
        reply = self.workers[worker].delete("/v1/students", params={"student_id": student})
        removed = self.model.remove(lambda stored: stored.sent["student_id"] == student)
        assert reply.json()["deleted"] == removed
        self.workers[1 - worker].refresh()  # or it keeps items that only this student answered

    @rule(worker=WORKERS, item=st.sampled_from(ITEMS), skill=st.sampled_from(["fractions", "x"]))
    def describe(self, worker, item, skill):
        self.workers[worker].catalogue({"item_id": item, "skills": [skill]})
        self.model.items[item] = Item(item_id=item, skills=[skill])
        self.local = None

    @precondition(lambda self: not self.imported)
    @rule(batch=st.lists(ANSWERS, min_size=1, max_size=4, unique_by=lambda a: a["event_id"]))
    def import_file(self, batch):
        rows = [sent | {"event_id": f"file-{sent['event_id']}"} for sent in batch]
        lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
        Path("log.csv").write_text("\n".join(lines))
        done = self.site.json("import", "log.csv", "--time-unit", "ms")
        outcomes = [self.model.record(row, done["import_id"]) for row in rows]
        assert done["stored"] == outcomes.count("stored")
        self.model.imports.append(done["import_id"])
        self.imported += 1

    @precondition(lambda self: self.model.imports)
    @rule()
    def undo_import(self):
        import_id = self.model.imports.pop()
        removed = self.model.remove(lambda stored: stored.import_id == import_id)
        assert f"Removed {removed} " in self.site.run("imports", "undo", import_id).out

    @precondition(lambda self: self.model.answers and not self.saved)
    @rule()
    def backup(self):
        self.saved = self.back_up(), copy.deepcopy(self.model)

    @precondition(lambda self: self.saved and self.restores < 2)
    @rule()
    def restore(self):
        self.restore_to(*self.saved)
        self.restores += 1

    @invariant()
    def both_workers_agree_with_the_model(self):
        students = STUDENTS.elements
        histories = [self.model.history(student) for student in students]
        for student, history in zip(students, histories, strict=True):
            assert [Interaction(**a) for a in self.workers[0].history(student)] == history
        if next(self.steps) % 3 == 0:  # since loading a model is most of a step's cost
            self.teardown()
            self.newcomer = Service(self.workers[0].settings)
        new = self.newcomer
        new.worker.refresh()  # so that it starts from the answers that are still unfolded
        assert_consistent(new)
        requests = [PredictRequest(student_id=s, item_ids=ITEMS, at=LATER) for s in students]
        expected = [
            [p.probability for p in r.predictions] for r in new.predictions.predict(requests)
        ]
        if self.is_local:
            self.local = self.local or LocalModel("bundle", items=self.model.items.values())
            expected = [self.local.predict(history, ITEMS, at=LATER) for history in histories]
        whole_class = MasteryBatch(student_ids=students, skills=["fractions", "x"], at=LATER)
        lesson = RecommendRequest(student_id="ada", strategy="learn", k=1, at=LATER)
        tutoring = new.tutoring.class_mastery(whole_class), new.tutoring.recommend(lesson)
        for worker in self.workers:
            results = worker.submit("predict/batch", requests=[*map(as_sent, requests)])["results"]
            assert [r["history_length"] for r in results] == list(map(len, histories))
            for result, wanted in zip(results, expected, strict=True):
                replied = [prediction["probability"] for prediction in result["predictions"]]
                assert replied == pytest.approx(wanted, abs=1e-5)
            replied = worker.submit("mastery/batch", **as_sent(whole_class))["students"]
            for student, wanted in zip(replied, as_sent(tutoring[0])["students"], strict=True):
                assert student["skills"] == [pytest.approx(s, abs=1e-4) for s in wanted["skills"]]
            replied = worker.submit("recommend", **as_sent(lesson))["items"]
            assert replied == [pytest.approx(i, abs=1e-4) for i in as_sent(tutoring[1])["items"]]


def as_sent(body):
    return body.model_dump(mode="json", exclude_unset=True)


@pytest.mark.parametrize(
    ("store", "model"),
    [("sqlite", "bundle-1"), ("postgresql", "bundle-3")],
    indirect=["store"],
)
def test_the_service_behaves_like_its_model(store, model, request):
    shutil.unpack_archive(FORMATS / f"{model}.zip", "bundle")
    store.run("models", "add", "bundle", "--promote")
    postgres = request.getfixturevalue("postgres") if store.database_url else None
    numbers = count()

    def back_up(name=None):
        name = name or f"backup-{next(numbers)}"
        store.back_up(name, postgres)
        return name

    back_up("blank")
    with ExitStack() as stack:
        workers = [stack.enter_context(Api(store, poll_seconds=600)) for _ in range(2)]
        run_state_machine_as_test(
            lambda: ServiceMachine(store, workers, back_up, model == "bundle-1"),
            settings=settings(max_examples=4, stateful_step_count=20, phases=[Phase.generate]),
        )
