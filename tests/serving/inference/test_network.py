import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.networks import (
    CONFIG,
    ITEMS,
    ROWS,
    SPACE,
    history_of,
    onnx_network_of,
    random_answers,
    random_network,
    score,
    stored,
)
from tests.support.programs import eventually
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features.recent import Window, WindowSettings, to_history, to_records
from tutortrace.serving.features.tokens import LOOKBACK
from tutortrace.serving.features.windows import window_start
from tutortrace.serving.inference.batching import CANDIDATES
from tutortrace.serving.inference.batching import ROWS as BATCH_ROWS
from tutortrace.training.enas.space import EVERY_PATH

EVERYTHING = SPACE.uniform(EVERY_PATH)
NETWORK = random_network(EVERYTHING)
ONNX_NETWORKS = {coarse: onnx_network_of(NETWORK, EVERYTHING, coarse) for coarse in (False, True)}
AT = 1_790_000_000_000


def test_windows_move_in_hops_of_half_their_length():
    assert [window_start(cut, 100) for cut in (0, 99, 100, 149, 150)] == [0, 0, 50, 50, 100]


@given(seed=st.integers(0, 10**6), coarse=st.booleans(), gaps=st.booleans())
def test_predicting_as_answers_come_equals_scoring_the_log(seed, coarse, gaps):
    onnx_network, answers = ONNX_NETWORKS[coarse], random_answers(6 * CONFIG.window, seed)
    if gaps:  # untimed answers first, and every third without a duration
        answers = [a._replace(timestamp=None) for a in answers[:9]] + answers[9:]
        answers[::3] = [a._replace(elapsed_ms=None, saw_explanation=None) for a in answers[::3]]
    history, given, table = history_of(answers), stored(answers), onnx_network.table(ITEMS, ITEMS)

    def summarise(past, records):
        return past.advanced(to_history(records), table[records["item"]])

    window, found = Window(), []
    for start, end in pairwise([*np.unique(history.cuts()), len(given)]):
        rows = np.array([ROWS[answer.item_id] for answer in given[start:end]])
        at, live = history.shown()[start], history.estimates[start:end]
        found += [*onnx_network.run(window, rows, table.take, at, live)]
        settings = WindowSettings(CONFIG.window + LOOKBACK, summarise)
        window = window.extended(to_records(given[start:end], rows), settings)
    np.testing.assert_allclose(found, score(onnx_network, answers), atol=1e-5)
    assert len(window.records) < 4 * CONFIG.window


@pytest.fixture
def batched():
    """A tracer that batches, and the shape of each call that it has made."""
    onnx_network, shapes = onnx_network_of(NETWORK, EVERYTHING), []
    run = onnx_network.session.run_bound
    onnx_network.session.run_bound = lambda inputs: (
        shapes.append(inputs["cut"].shape) or run(inputs)
    )
    onnx_network.start_batching("q0")
    return onnx_network, shapes


def ask(onnx_network, length, count):
    answers = [*map(StoredAnswer.of, random_answers(length, length))]
    return onnx_network.predict(answers, (list(ITEMS) * count)[:count], ITEMS, at=AT)


def test_padding_changes_nothing_and_meets_only_warmed_shapes(batched):
    onnx_network, shapes = batched
    warmed = set(shapes)
    assert len(warmed) == len(BATCH_ROWS) * len(CANDIDATES)
    for length, count in [(0, 1), (1, 17), (2, 128), (15, 3), (40, 300), (5, 4200)]:
        expected = ask(ONNX_NETWORKS[False], length, count)
        np.testing.assert_allclose(ask(onnx_network, length, count), expected, atol=1e-5)
    assert set(shapes) == warmed
    assert len(onnx_network.session._bound) == len(warmed)


@pytest.mark.parametrize("fails", [False, True])
def test_requests_that_come_during_a_call_share_the_next(batched, fails):
    onnx_network, shapes = batched
    shapes.clear()
    run, entered, release = onnx_network.session.run_bound, threading.Event(), threading.Event()

    def held(inputs):
        if not entered.is_set():
            entered.set()
            release.wait(60)
        elif fails and len(inputs["cut"]) > 1:
            raise RuntimeError("out of memory")
        return run(inputs)

    onnx_network.session.run_bound = held
    with ThreadPoolExecutor(7) as pool:
        lone = pool.submit(ask, onnx_network, 3, 2)
        assert entered.wait(60), "a lone request waits for nobody"
        others = [pool.submit(ask, onnx_network, length, length) for length in range(1, 7)]
        eventually(lambda: len(onnx_network._batcher._queue) == 6)
        release.set()
    assert len(lone.result()) == 2
    for length, other in enumerate(others, 1):
        if fails:
            assert isinstance(other.exception(), RuntimeError)
        else:
            expected = ask(ONNX_NETWORKS[False], length, length)
            np.testing.assert_allclose(other.result(), expected, atol=1e-5)
    assert shapes == [(1, 16)] + [(8, 16)] * (not fails)
    assert len(ask(onnx_network, 3, 2)) == 2
