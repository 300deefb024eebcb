"""The API, an import and `evaluate` give the same predictions."""

import numpy as np
import pytest

from tests.support.api import Api
from tests.support.ledger import fold_all
from tests.support.replays import evaluated, in_replay_order, shown, write_log
from tutortrace.serving.model.live import replay
from tutortrace.serving.tutoring.population import item_estimates

ITEMS = [f"sim-item-{n}" for n in range(60)]
AT = 1_790_000_000_000


@pytest.fixture
def model(request, store, stored_model):
    """The version that serves, which is the stored bundle unless the test names the baseline."""
    version = getattr(request, "param", "1")
    store.run("models", "add", stored_model, *(["--promote"] if version == "1" else []))
    return version


def replayed(workers, groups):
    """Every other group is posted an answer at a time, each predicted after the one before.

    Among several workers, each post is folded before another worker is asked.
    """
    predictions = {}
    for turn, numbered in enumerate(groups):
        api, group = workers[turn % len(workers)], [answer for _, answer in numbered]
        options = {"at": shown(group), "group_id": group[0].get("group_id")}
        for part in [numbered] if turn % 2 else [[pair] for pair in numbered]:
            items = [answer["item_id"] for _, answer in part]
            predicted = api.predict(group[0]["student_id"], *items, **options)
            predictions |= zip((row for row, _ in part), predicted, strict=True)
            workers[(turn + 1) % len(workers)].record(*(answer for _, answer in part))
            if len(workers) > 1:
                fold_all(api.service)
    return [predictions[row] for row in sorted(predictions)]


@pytest.mark.parametrize(
    ("store", "model"), [("sqlite", "1"), ("postgresql", "baseline")], indirect=["store"]
)
def test_a_replay_through_two_workers_equals_evaluate(store, model, answers, course):
    if model == "1":
        store.run("models", "add", course / "model", "--promote")
    answers = [row for row in answers if row["student_id"] < "sim-student-3"]
    groups = in_replay_order(answers)
    assert sum(len(group) > 1 for group in groups) > 10
    with Api(store) as api, Api(store, batching=True, cache_mb=1) as other:
        predictions = replayed([api, other], groups)
    np.testing.assert_allclose(predictions, evaluated(store, answers, model), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("how", "model"),
    [
        ("import", "1"),
        ("two imports", "baseline"),
        ("one batch", "1"),
        ("late, then relearn", "baseline"),
        ("late, then relearn", "1"),
    ],
    indirect=["model"],
)
def test_however_the_past_arrives_the_future_equals_evaluate(site, model, answers, how):
    groups = in_replay_order(answers)
    past, future = groups[:-30], groups[-30:]
    rows = [answer for group in past for _, answer in group]
    with Api(site) as api:
        if how == "one batch":
            api.record(*rows)
        elif how == "late, then relearn":
            for group in [*past[40:], *past[:40]]:
                api.record(*(answer for _, answer in group))
            api.service.maintenance.relearn()
        else:
            if how == "two imports":
                site.run("import", write_log([a for group in past[:90] for _, a in group]))
            site.run("import", write_log(rows))
        predictions = replayed([api], future)
    expected = evaluated(site, answers, model)
    later = sorted(row for group in future for row, _ in group)
    np.testing.assert_allclose(predictions, np.take(expected, later), rtol=0, atol=1e-4)


def test_late_answers_are_close_to_a_replay_without_relearning(site, model, answers):
    groups = in_replay_order(answers)
    late = groups[3:-30:10]
    with Api(site) as api:
        for group in [*(g for g in groups[:-30] if g not in late), *late]:
            api.record(*(answer for _, answer in group))
        predictions = replayed([api], groups[-30:])
    later = sorted(row for group in groups[-30:] for row, _ in group)
    assert 0 < np.abs(predictions - np.take(evaluated(site, answers, model), later)).mean() < 0.04


def test_after_scores_only_later_answers_and_still_learns_the_earlier(site, model, answers):
    moment = sorted(answer["timestamp"] for answer in answers)[150]
    later = [answer["timestamp"] > moment for answer in answers]
    whole = np.array(evaluated(site, answers, model))
    np.testing.assert_allclose(evaluated(site, answers, model, "--after", moment), whole[later])
    assert "later timestamp" in site.refusal(
        "evaluate", "log.csv", "--model", model, "--after", "2026-01-01"
    )


def test_frozen_students_learn_nothing_from_each_other(site, model, answers):
    of_one = [answer for answer in answers if answer["student_id"] == "sim-student-0"]
    alone = evaluated(site, of_one, model, "--frozen")
    assert evaluated(site, answers, model, "--frozen")[: len(of_one)] == pytest.approx(
        alone, abs=1e-6
    )
    assert evaluated(site, answers, model)[: len(of_one)] != pytest.approx(alone, abs=1e-3)


def variances(api):
    model = api.service.worker.view().predictor.live
    return item_estimates(model, model.rows.find(ITEMS)).variance


def test_importing_the_training_log_adds_no_second_dose(
    store, simulated, stored_model, stored_bundle
):
    store.run("models", "add", stored_model, "--promote")
    with Api(store) as api:
        before = np.array(api.predict("newcomer", *ITEMS, at=AT))
        store.run("import", simulated / "answers.csv")
        assert np.abs(api.predict("newcomer", *ITEMS, at=AT) - before).mean() < 0.02
        assert np.ptp(before) > 0.3, "an empty store must lose nothing of the bundle"
        variance = variances(api)
    store.run("models", "rollback")
    with Api(store) as api:
        single_dose = variances(api)
    np.testing.assert_allclose(variance, single_dose, rtol=0.2)  # a second dose would halve it


def test_a_log_too_large_to_keep_its_estimates_gets_the_same_ones(store, answers, monkeypatch):
    kept = evaluated(store, answers, "baseline")
    monkeypatch.setattr(replay, "WHOLE_BYTES", 0)
    np.testing.assert_array_equal(evaluated(store, answers, "baseline"), kept)
