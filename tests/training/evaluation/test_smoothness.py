from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api import T0
from tests.support.networks import ITEMS, SPACE, onnx_network_of, random_network
from tutortrace.schemas.inputs import PAPER_LAGS, Input
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features.estimates import unpack
from tutortrace.serving.model.features.recent import Window, to_records
from tutortrace.serving.model.inference.network import NetworkRequest
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.training.enas.space import adapted
from tutortrace.training.evaluation.smoothness import largest_jump


@pytest.mark.parametrize("coarse_lag", [False, True])
def test_one_more_second_moves_the_smooth_lag_little(coarse_lag):
    design = SPACE.fixed()
    network = onnx_network_of(random_network(design), design, coarse_lag)

    def token(seconds):
        window = Window(to_records([StoredAnswer.of(Answer("q0", True, None, T0))], [0]).tobytes())
        table, at = network.table(list(ITEMS), ITEMS), T0 + 1000 * seconds
        request = NetworkRequest(window, np.array([1]), at, unpack([None]))
        return network.graph_inputs([request], table.take)[Input.SMOOTH_LAG][0, -1]

    for lag in (0, 1, 59, 60, 299, 1799, 1800, 3599, 86_399, 10**8):
        assert np.abs(token(lag + 1) - token(lag)).sum() < 0.03
    assert (token(0) == token(1800)).all() == coarse_lag
    assert token(86_400).sum() == pytest.approx(6)  # the seventh knot


@pytest.mark.parametrize(("size", "warned"), [(0.05, True), (0.0, False)])
def test_a_jump_is_found_at_any_lag_and_a_slow_decline_is_none(course, tmp_path, size, warned):
    def score(history, table, wanted):
        lag = (history.shown() - history.timestamp[history.cuts() - 1]).clip(0) / 1000
        return 0.9 - 0.2 * lag / (lag + 5000) - size * (lag >= 12_345)

    log = Log(course / "answers.csv", tmp_path / "log", ReadOptions())
    network = SimpleNamespace(window=4, score=score, table=lambda *items: None)
    jump = largest_jump(network, NO_PRIOR, Cohort.everyone(log), log.catalogue({}))
    assert jump.size == pytest.approx(size, abs=1e-3)
    assert (jump.warning or "").startswith("12,345 s after") == warned


def test_a_trained_bundle_reads_no_lag_that_jumps_and_was_checked(bundle):
    assert not set(PAPER_LAGS) & set(bundle.manifest.features)
    assert bundle.manifest.largest_jump.size > 0


def test_a_released_architecture_is_retrained_on_the_smooth_lag():
    released = SPACE.fixed().model_copy(update={"encoder_inputs": (Input.LAG_MINUTES,)})
    assert adapted(released, [Input.ITEM, Input.SMOOTH_LAG], True).encoder_inputs == (
        Input.SMOOTH_LAG,
    )
