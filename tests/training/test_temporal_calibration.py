import tomllib

import numpy as np
import pytest
import torch

from tests.conftest import TINY
from tests.support.api import T0
from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features.items import MISSING
from tutortrace.serving.service.evaluation.scoring import score
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.periods import later_period
from tutortrace.training.data.split import split_students
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period

WEEK_MS = 7 * DAY_MS


def test_a_harmful_correction_is_found_out_before_the_later_period(course, tmp_path):
    split = split_students(Log(course / "answers.csv", tmp_path / "log", ReadOptions()))
    settings = TrainSettings.resolve(tomllib.loads(TINY.read_text()), split.training.answers)
    later, catalogue = later_period(split, settings.later_share), split.training.log.catalogue({})
    start, end = period = calibration_period(split, settings, later)
    times = split.training.timestamps()
    assert end == later and 0.04 < np.mean((start < times) & (times <= end)) < 0.07

    dataset = Dataset.prepare(split.training, split.validation, catalogue, tmp_path / "d", start)
    parts, window = assemble(dataset, settings), settings.network.window
    network = parts.networks.standalone(design := parts.space.fixed())
    torch.nn.init.normal_(network.head.weight, std=0.3)

    def loss(ensemble):
        graph = ensemble and trained_network(
            ensemble.export(), ensemble.architecture, window, dataset
        )
        return score(graph, dataset.live.replay, split.learners, catalogue, end).metrics().log_loss

    harmful = Ensemble(design, [network])
    mended = calibrate_temporally(harmful, dataset, split, catalogue, window, period)
    assert loss(harmful) > loss(None) + 0.05
    assert loss(mended) - loss(None) < (loss(harmful) - loss(None)) / 10

    judged = np.concatenate([history.timestamp > end for history in split.learners.histories()])
    dataset.live.replay.by_answer[judged] = 0
    again = calibrate_temporally(harmful, dataset, split, catalogue, window, period)
    assert again.calibration == mended.calibration, "it read inputs from the period that is judged"


def weekly_quizzes(folder, weeks):
    """Returns the split of a log that has only dates, and three new items each week."""
    random = np.random.default_rng(0)
    rows = [
        f"s{student},week{week}-{item},{random.integers(2)},{T0 + week * WEEK_MS}"
        for student in range(150)
        for week in range(weeks)
        for item in range(3)
    ]
    (folder / "log.csv").write_text("\n".join(["student_id,item_id,correct,timestamp", *rows]))
    return split_students(Log(folder / "log.csv", folder / "log", ReadOptions()))


@pytest.mark.parametrize("weeks", [8, 12])
def test_a_log_with_only_dates_has_both_periods(tmp_path, weeks):
    split = weekly_quizzes(tmp_path, weeks)
    settings = TrainSettings.resolve({}, split.training.answers)
    start, end = calibration_period(split, settings, later_period(split, settings.later_share))
    assert start + WEEK_MS == end < T0 + (weeks - 1) * WEEK_MS


def test_an_item_that_the_network_never_trained_on_has_no_id(tmp_path):
    split = weekly_quizzes(tmp_path, 8)
    catalogue, until = split.training.log.catalogue({}), T0 + 5 * WEEK_MS
    dataset = Dataset.prepare(split.training, split.validation, catalogue, tmp_path / "d", until)
    table = dataset.stats.vocabulary.encode([catalogue["week5-0"], catalogue["week6-0"]])
    assert (dataset.statistics.describe(table)["item"] != MISSING).tolist() == [True, False]
