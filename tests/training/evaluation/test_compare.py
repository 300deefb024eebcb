from pathlib import Path

import numpy as np
import pytest

from tests.conftest import TINY
from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.evaluation.compare.contest import Contest
from tutortrace.training.evaluation.compare.entries import Cost, Entry
from tutortrace.training.evaluation.compare.folds import by_student, by_time
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.evaluation.compare.results import summarise


@pytest.fixture
def log(course, tmp_path):
    return Log(course / "answers.csv", tmp_path / "log", ReadOptions())


def test_every_contestant_runs_and_the_ranking_shows_who_reads_the_history(site):
    """Items are alike, and students either strong or weak: only their history tells."""
    random = np.random.default_rng(0)
    rows = [
        f"{student},{item},{int(random.random() < (0.15, 0.85)[student % 2])},skill{item % 2}"
        for student in range(160)
        for item in random.permutation(20)
    ]
    Path("log.csv").write_text("\n".join(["student_id,item_id,correct,skills", *rows]))
    Path("short.toml").write_text(TINY.read_text().replace("steps = 120", "steps = 30"))
    results = site.json("compare", "log.csv", "--folds", 2, "--config", "short.toml")["results"]
    aucs = {result["contestant"]: result["auc"] for result in results}
    assert list(aucs) == list(Contestant) and len(set(aucs.values())) > 10
    assert aucs.pop("item-mean") == pytest.approx(0.5, abs=0.04)
    # Knowing each student's kind gives 0.85, so a higher AUC would be a leak.
    assert all(0.72 < auc < 0.86 for auc in aucs.values()), aucs
    assert aucs["enas-kt"] > aucs["live"] - 0.01
    sizes = {result["contestant"]: result["parameters"] for result in results}
    assert {name for name, size in sizes.items() if not size} == {"live", "boosting"}
    assert sizes["item-mean"] == 20 and sizes["dkt"] > 8 * 100 * 100  # the LSTM's four gates
    untimed = {result["contestant"] for result in results if not result["training_seconds"]}
    assert untimed == {"live", "item-mean"}
    for result in results[1:]:
        assert result["auc"] == pytest.approx(np.mean(result["fold_aucs"]))
        ahead = np.greater(result["fold_aucs"], results[0]["fold_aucs"]).sum()
        assert result["folds_ahead"] == ahead and 0 < result["p_value"] <= 1


def test_row_by_row_scoring_and_a_split_by_time_are_labelled(site, course):
    command = "compare", course / "answers.csv", "--contestant", "best-lr", "--folds", 2
    served, by_row = site.json(*command), site.json(*command, "--row-by-row")
    assert "as in the paper" in by_row["scoring"] and "as served" in served["scoring"]
    assert by_row["results"][0]["auc"] != served["results"][0]["auc"]
    by_time = site.run(*command, "--contestant", "live", "--split", "time").out
    assert "by time" in by_time and "\nlive " in by_time


def test_folds_by_student_test_everyone_once_and_never_train_on_them(log):
    splits = [fold.split for fold in by_student(log, 5, row_by_row=False)]
    assert sorted(np.concatenate([split.test.students for split in splits])) == list(range(150))
    for split in splits:
        cohorts = split.training, split.validation, split.test
        assert sorted(np.concatenate([cohort.students for cohort in cohorts])) == list(range(150))


def test_folds_by_time_learn_only_from_the_past(log):
    for fold in by_time(log, 3, row_by_row=False):
        for cohort in (fold.split.training, fold.split.validation):
            assert max(history.timestamp.max() for history in cohort.histories()) < fold.since


def test_the_rank_sum_test():
    def folds(*aucs):
        metrics = (Metrics(count=1, auc=a, accuracy=0, rmse=0, log_loss=0, ece=0) for a in aucs)
        return [Entry(m, Cost(None, None)) for m in metrics]

    first = folds(0.80, 0.81, 0.82, 0.83, 0.84)
    _, worse, same = summarise({"a": first, "b": folds(0.7, 0.71, 0.72, 0.73, 0.74), "c": first})
    assert (worse.verdict, same.verdict) == ("worse", "similar")
    assert worse.p_value == pytest.approx(0.009, abs=1e-3)  # z = 12.5 / sqrt(25 * 11 / 12)


def test_a_contestant_pays_for_the_shared_stages_that_it_needs():
    seconds = {"supernet": 100, "search": 10, "random-search search": 20, "fixed": np.nan}
    seconds |= dict.fromkeys(["enas-kt", "random-search", "selected-concat", "all-concat"], 1)
    contest = Contest(*[None] * 9, seconds=seconds)
    paid = [contest.cost(Contestant(name)).training_seconds for name in list(seconds)[3:]]
    assert paid == [None, 111, 121, 111, 1]  # `fixed` was resumed
