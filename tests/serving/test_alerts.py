"""Alerts about a sender's faults, which outlast the live model's adapting to them."""

import numpy as np
from scipy.special import expit

from tests.support.api import Api, answer
from tests.support.ledger import fold_all
from tests.support.postgres import on_both_databases, on_postgresql
from tests.support.programs import eventually
from tutortrace.schemas import clock
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.stored import Submission
from tutortrace.serving.engine.recording import record
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.service import watcher
from tutortrace.serving.store import watches
from tutortrace.serving.store.answers.deduplication import Sender
from tutortrace.serving.tutoring import alerts

SIZE, ITEMS = 25, 60


class School:
    """Classes c0, c1 and so on, whose students answer a shared catalogue."""

    def __init__(self, api, classes):
        self.api, self.random = api, np.random.default_rng(0)
        self.ability = self.random.normal(0.6, 1, classes * SIZE)
        self.easiness = self.random.normal(0, 1, ITEMS)
        members = [[f"s{c * SIZE + n}" for n in range(SIZE)] for c in range(classes)]
        api.submit(
            "classes", classes=[{"class_id": f"c{c}", "add": m} for c, m in enumerate(members)]
        )
        api.catalogue(*({"item_id": f"q{n}", "skills": [f"k{n % 4}"]} for n in range(ITEMS)))

    def answers(self, classes, each, inverted=False):
        students = np.tile([c * SIZE + n for c in classes for n in range(SIZE)], each)
        items = self.random.integers(ITEMS, size=len(students))
        logits = self.ability[students] + self.easiness[items]
        correct = (self.random.logistic(size=len(students)) < logits) != inverted
        rows = zip(students, items, correct.tolist(), strict=True)
        return [answer(f"s{student}", f"q{item}", right) for student, item, right in rows]

    def post(self, classes, each, inverted=False):
        self.api.record(*self.answers(classes, each, inverted))


def about(api, code="accuracy", **query):
    held = api.read("alerts", **query)["alerts"]
    return {a["class_id"] or a["key_id"] or "store" for a in held if code in (None, a["code"])}


@on_both_databases
def test_a_sender_of_two_classes_is_named_and_each_teacher_sees_their_own(store):
    admin, honest = store.key("admin"), store.key("ingest")
    faulty = store.run("keys", "create", "--role", "ingest", "--name", "quiz app").out.strip()
    faulty_id = faulty.split("_")[1]
    with Api(store, auth=True) as api:
        school = School(api.use(admin), 8)
        for turn in range(6):
            api.use(honest), school.post(range(2, 8), 5)
            api.use(faulty), school.post(range(2), 5, inverted=turn >= 3)
        assert about(api.use(admin), None) - {"store"} == {"c0", "c1", faulty_id}
        ours, theirs = (api.read("alerts", class_id=c)["alerts"] for c in ("c0", "c1"))
        assert "the class c0" in ours[0]["detail"]
        assert f"{faulty_id} (quiz app)" in ours[0]["advice"]

        api.use(store.key("teacher", "c0"))
        assert about(api, None) == {"c0"} and faulty_id not in api.get("/v1/alerts").text
        assert api.get("/v1/alerts?class_id=c1").status_code == 403
        ids = [alert["id"] for alert in ours + theirs]
        assert api.typed.acknowledge([*ids, 10**30]) == ids[: len(ours)]
        assert about(api.use(admin), None) - {"store"} == {"c1", faulty_id}
        assert api.delete("/v1/classes?class_id=c1").is_success
        assert about(api, None) - {"store"} == {faulty_id}


def test_an_alert_outlasts_the_models_adapting_and_a_restart(site):
    with Api(site) as api:
        school = School(api, 1)
        school.post([0], 40)
        assert about(api, None) == set()
        for _ in range(3):
            school.post([0], 200, inverted=True)
        first = api.read("alerts")["alerts"]
        with api.service.worker.database.read() as connection:
            latest = watches.arrivals(connection, 15_000, 16_000, 1000)
        window = watcher._columns(latest, api.service.worker.caches.predictor)
        assert ((window.probability > 0.5) == window.correct).mean() > 0.65  # it has adapted
    with Api(site) as school.api:
        assert school.api.read("quality")["alerts"] == first
        assert about(school.api) == {"store", "c0"}


@on_both_databases
def test_an_alert_ends_once_the_answers_are_sound_again(api):
    school = School(api, 1)
    school.post([0], 40)
    school.post([0], 16, inverted=True)
    assert about(api) == {"store", "c0"}
    school.post([0], 80)
    assert about(api, None) == set()


@on_postgresql
def test_answers_that_commit_after_later_ones_are_still_watched(api):
    school, database = School(api, 1), api.service.worker.database
    school.post([0], 40)
    batches = {}
    for place, sent in enumerate(school.answers([0], 8)):
        row = Answer.of(Interaction(**sent, timestamp=clock.now() + place))
        batches.setdefault(sent["student_id"], []).append(Submission(place, row))
    fold_all(api.service)
    with unit_of_work(database, batches) as work:
        record(work, batches, Sender(key_id="slow"), {}, Catalogue(), 0)
        api.record(answer("quick"))
        api.read("alerts")
    api.read("alerts")
    with database.read() as connection:
        assert watches.of_subjects(connection, [watcher.Subject("slow").name])


@on_both_databases
def test_an_alert_is_raised_unasked_and_stays_acknowledged_until_the_next_fault(store):
    def held():
        with api.service.worker.database.read() as connection:
            return watches.held(connection)

    with Api(store, poll_seconds=0.02) as api, Api(store, poll_seconds=0.02):
        school = School(api, 1)
        school.post([0], 40)
        school.post([0], 8, inverted=True)
        eventually(held)
        assert "Check what sent them for right and wrong" in store.run("alerts", "list").out
        assert "No alert 99" in store.refusal("alerts", "acknowledge", 99)
        assert "either" in store.refusal("alerts", "acknowledge")
        ids = [row.id for row in held()]
        assert store.json("alerts", "acknowledge", "--all") == {"alert_ids": ids}
        school.post([0], 8, inverted=True)
        assert about(api) == set()
        school.post([0], 40)
        school.post([0], 8, inverted=True)
        assert about(api) == {"store", "c0"}


def test_a_fault_that_was_acknowledged_does_not_become_the_measure_of_the_next():
    random, watch = np.random.default_rng(0), alerts.Watch()

    def judge(*slopes):
        """A slope of 1 makes a sound window, and a negative one a window of wrong marks."""
        for slope in slopes:
            logits, numbers = random.normal(0, 1.2, alerts.WINDOW), np.arange(alerts.WINDOW)
            correct = (random.logistic(size=len(logits)) < slope * logits).astype(float)
            zeros, probability = 0 * logits, expit(logits)
            window = alerts.Window(numbers, numbers, correct, correct, probability, zeros, zeros)
            watch.judge(window, None, logits.copy)
        return "accuracy" in watch.held

    assert judge(1, 1, -1)
    watch.held["accuracy"].is_acknowledged = True
    assert judge(0, 0, 0, 0, 0, 0, 0) and watch.held["accuracy"].is_acknowledged
    assert not judge(1, 1, 1, 1)
    assert judge(-0.2)


def test_imported_history_is_not_watched_and_an_undo_hides_no_later_answers(site):
    def upload(days_ago, each, inverted):
        start = clock.now() - days_ago * clock.DAY_MS
        rows = [
            f"{a['student_id']},{a['item_id']},{a['correct']},{start + 1000 * n}\n"
            for n, a in enumerate(school.answers([0], each, inverted))
        ]
        file = site.home.parent / f"{days_ago}.csv"
        file.write_text("".join(["student_id,item_id,correct,timestamp\n", *rows]))
        return site.json("import", file)["import_id"]

    with Api(site) as api:
        school = School(api, 1)
        upload(30, 60, False)
        undone = upload(20, 16, True)
        assert about(api, None) == set()
        site.run("imports", "undo", undone)  # SQLite gives the next answers the same numbers
        upload(1, 16, True)
        assert about(api) == {"store", "c0"}
