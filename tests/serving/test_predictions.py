from collections import Counter
from itertools import product

import numpy as np
import pytest
import sqlalchemy as sa

from tests.support.api import T0, Api, answer
from tests.support.ledger import fold_all
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tutortrace.local import Interaction, Item, LocalModel, TutorTraceError
from tutortrace.schemas import clock
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.store.answers import recent

ITEMS = [f"sim-item-{n}" for n in range(60)]


def practise(api, student, correct, count=10, start=T0):
    times = ({"timestamp": start + 30_000 * n, "elapsed_ms": 20_000} for n in range(count))
    api.record(*(answer(student, ITEMS[n % 3], correct, **t) for n, t in enumerate(times)))


@pytest.mark.parametrize("with_model", [False, True])
def test_ten_right_answers_predict_higher_than_ten_wrong(store, stored_model, with_model):
    if with_model:
        store.run("models", "add", stored_model, "--promote")
    with Api(store) as api:
        practise(api, "right", True)
        practise(api, "wrong", False)
        right, new, wrong = (
            np.array(api.predict(student, *ITEMS[:3], "unknown", at=T0 + 310_000))
            for student in ("right", "new", "wrong")
        )
    assert (right > wrong + 0.15).all() and right.mean() > new.mean() > wrong.mean()
    assert ((new > 0.15) & (new < 0.85)).all()


def test_new_items_are_predicted_from_what_is_known(served):
    served.catalogue({"item_id": "fresh", "skills": ["addition"], "topic": "arithmetic"})
    body = served.submit("predict", student_id="nobody", item_ids=[ITEMS[0], "fresh", "what"])
    assert (body["model_version"], body["history_length"]) == ("1", 0)
    assert [p["item_status"] for p in body["predictions"]] == ["trained", "catalogued", "unknown"]
    assert all(0.25 < p["probability"] < 0.8 for p in body["predictions"][1:])


def test_a_group_id_hides_its_trailing_answers_and_at_hides_none(served):
    practise(served, "ada", True)
    before = served.predict("ada", *ITEMS, at=T0 + 400_000)
    served.record(answer(correct=False, timestamp=T0 + 420_000, group_id="page"))
    assert served.predict("ada", *ITEMS, at=T0 + 400_000, group_id="page") == before
    requests = [
        {"student_id": "ada", "item_ids": ITEMS, "at": T0, "group_id": g} for g in ("page", None)
    ]
    results = served.submit("predict/batch", requests=requests)["results"]
    assert [result["history_length"] for result in results] == [10, 11]


@on_both_databases
def test_a_worker_never_meets_stale_state(store, stored_model, other_model):
    """After each change, a warm worker must agree with one that has just started."""
    store.run("models", "add", stored_model, "--promote")
    store.run("models", "add", other_model)

    def view(api):
        at = T0 + clock.DAY_MS
        return api.predict("ada", *ITEMS, at=at), api.read("mastery", student_id="ada", at=at)

    def amend(**change):
        first = writer.history()[0]["event_id"]
        writer.submit("interactions/amend", student_id="ada", event_id=first, **change)

    def promote():
        writer.submit("models/2/promote")
        eventually(lambda: view(warm)[1]["model_version"] == "2")

    with Api(store) as warm, Api(store) as writer:
        practise(writer, "ada", True, count=70)
        for change in (
            lambda: practise(writer, "ada", False, count=25, start=T0 + 10**7),
            lambda: writer.record(answer(correct=False, timestamp=T0 - 1)),
            lambda: amend(correct=True),
            lambda: amend(void=True),
            lambda: writer.catalogue({"item_id": ITEMS[0], "skills": ["angles"]}),
            promote,
            lambda: writer.delete("/v1/students", params={"student_id": "ada"}),
        ):
            before = view(warm)
            change()
            fold_all(writer.service)
            with Api(store) as cold:
                expected = view(cold)
            assert view(warm)[0] == pytest.approx(expected[0], abs=1e-6)
            assert view(warm)[0] != before[0]
            attempts = [[s["attempts"] for s in v[1]["skills"]] for v in (view(warm), expected)]
            assert attempts[0] == attempts[1]


def test_a_bundle_predicts_in_process_as_the_service_does(served, stored_model):
    practise(served, "ada", False, count=45)
    history = [Interaction(**fields) for fields in served.history()]
    served.catalogue({"item_id": "new", "skills": ["area"]})
    model = LocalModel(stored_model, items=[Item(item_id="new", skills=["area"])])
    predicted = model.predict(history[::-1], [*ITEMS, "new"], at=T0 + 10**7)
    assert predicted == pytest.approx(served.predict("ada", *ITEMS, "new", at=T0 + 10**7), abs=1e-6)
    assert dict(model.similar("new", 3)) == pytest.approx(served.similar("new", k=3), abs=1e-5)
    with pytest.raises(TutorTraceError, match="more than one student"):
        model.predict([*history, Interaction(**answer("bob"))], ITEMS)


@on_both_databases
def test_live_quality_scores_what_came_after_training_as_it_was_predicted(
    store, simulated, stored_model, monkeypatch
):
    store.run("models", "add", stored_model, "--promote")
    store.run("import", simulated / "answers.csv")
    with Api(store) as api:
        assert api.read("quality")["days"] == []
        said, start = [], clock.now()
        for n in range(12):
            at, correct = start + 30_000 * n, n % 3 > 0
            monkeypatch.setattr(clock, "now", lambda at=at: at + 9000)
            (probability,) = api.predict("sim-student-1", ITEMS[n], at=at)
            said.append(probability if correct else 1 - probability)
            api.record(answer("sim-student-1", ITEMS[n], correct, timestamp=at + 9000, shown_at=at))
        quality = api.read("quality")
    assert sum(day["answers"] for day in quality["days"]) == quality["overall"]["count"] == 12
    assert quality["overall"]["log_loss"] == pytest.approx(-np.log(said).mean(), abs=1e-5)
    assert quality["baseline"]["count"] == 12 and quality["baseline"] != quality["overall"]
    assert sum(part["count"] for part in quality["calibration"]) == 12
    assert store.json("quality") == quality and "log loss" in store.run("quality").out


@on_both_databases
def test_live_quality_leaves_out_a_backlog_that_was_posted_before_training(store, stored_model):
    bundle = Bundle.read(stored_model)
    with Api(store) as api:
        api.record(answer("before", timestamp=bundle.live_prior.until - 1000))
        manifest = bundle.manifest.model_copy(update={"created_at": clock.to_iso(clock.now())})
        models = api.service.models
        models.promote(models.add(Bundle.of(manifest, bundle.contents)))
    with Api(store) as api:
        assert api.read("quality")["overall"] is None
        api.record(answer("after", timestamp=bundle.live_prior.until - 1000))
        assert api.read("quality")["overall"]["count"] == 1


@on_both_databases
def test_live_quality_counts_exactly_and_new_answers_leave_finished_days_alone(api, monkeypatch):
    monkeypatch.setattr("tutortrace.serving.tutoring.quality.MAX_SCORED", 100)
    now = clock.now() // clock.DAY_MS * clock.DAY_MS

    def post(numbers, days_ago):
        start = now - days_ago * clock.DAY_MS
        api.record(
            *(answer(f"s{n % 61}", f"q{n}", n % 3 > 0, timestamp=start + n) for n in numbers)
        )

    post(range(200), 2), post(range(300), 1), post(range(40), 0)
    before = api.read("quality")
    assert [day["answers"] for day in before["days"]] == [200, 300, 40] and before["sampled"]
    post(range(40, 700), 0)
    api.record(answer("newcomer"), answer("s1", timestamp=None))
    *finished, today = api.read("quality")["days"]
    assert finished == before["days"][:2] and today["answers"] == 702
    api.submit("items/void", item_id="q250")
    api.submit("classes", classes=[{"class_id": "7b", "add": ["s1"]}])
    assert [day["answers"] for day in api.read("quality")["days"]] == [200, 299, 701]
    assert [day["answers"] for day in api.read("quality", class_id="7b")["days"]] == [4, 5, 13]


@on_both_databases
def test_the_counts_of_any_period_are_those_of_its_answers(api, monkeypatch):
    random, end = np.random.default_rng(0), clock.now()
    moments = end - np.sort(random.integers(3 * clock.DAY_MS, size=40))[::-1]
    for now in moments.tolist():
        monkeypatch.setattr(clock, "now", lambda now=now: now)
        delays = random.exponential(clock.DAY_MS / 20, 6).astype(int).tolist()
        sent = [answer(f"s{n}", f"q{now}", timestamp=now - delay) for n, delay in enumerate(delays)]
        api.record(*sent, answer("untimed", timestamp=None))
    with api.service.worker.database.read() as connection:
        for trained in moments[::7].tolist():
            for until, days in product((trained, trained - 10**6, trained - 10**8), (1, 2, 30)):
                period = recent.Period(connection, trained - 1, until - 1, days)
                each = connection.scalars(sa.select(period.day).where(period.holds))
                assert recent.answers_by_day(connection, period) == Counter(each)
