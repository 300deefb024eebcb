import tomllib

import numpy as np
import torch

from tests.conftest import TINY
from tutortrace.serving.files.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import later_period, split_students
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.evaluation.scoring import score
from tutortrace.training.lasting import calibrated_in_time, calibration_period
from tutortrace.training.settings import TrainSettings


def test_a_harmful_correction_is_found_out_before_the_later_period(course, tmp_path):
    split = split_students(Log(course / "answers.csv", tmp_path / "log", ReadOptions()))
    settings = TrainSettings.resolve(tomllib.loads(TINY.read_text()), split.training.answers)
    later, catalogue = later_period(split, settings.later_share), split.training.log.catalogue({})
    start, end = period = calibration_period(split, settings, later)
    times = split.training.timestamps()
    assert end == later and 0.04 < np.mean((start < times) & (times <= end)) < 0.07

    dataset = Dataset.prepare(split.training, split.validation, catalogue, tmp_path / "d", start)
    parts, window = assemble(dataset, settings), settings.network.window
    network = parts.networks.standalone(design := parts.space.light())
    torch.nn.init.normal_(network.head.weight, std=0.3)

    def loss(ensemble):
        graph = ensemble and trained_network(
            ensemble.export(), ensemble.architecture, window, dataset
        )
        return score(graph, dataset.live.replay, split.learners, catalogue, end).metrics().log_loss

    harmful = Ensemble(design, [network])
    mended = calibrated_in_time(harmful, dataset, split, catalogue, window, period)
    assert loss(harmful) > loss(None) + 0.05
    assert loss(mended) - loss(None) < (loss(harmful) - loss(None)) / 10
