from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.networks import (
    BOTH_PATHS,
    CONFIG,
    ITEMS,
    ROWS,
    history_of,
    onnx_network_of,
    random_answers,
    random_estimates,
    random_network,
    score,
    stored,
    with_later_inputs,
)
from tutortrace.serving.model.features.recent import Window, to_records
from tutortrace.serving.model.features.tokens import LOOKBACK
from tutortrace.serving.model.features.windows import window_start
from tutortrace.serving.model.inference.network import CALL_CANDIDATES, NetworkRequest

EVERYTHING = BOTH_PATHS
WITHOUT_SUMMARIES = with_later_inputs(BOTH_PATHS)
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
    history, stored_answers, table = (
        history_of(answers),
        stored(answers),
        onnx_network.table(ITEMS, ITEMS),
    )

    window, predicted = onnx_network.blank_window(table.take), []
    for start, end in pairwise([*np.unique(history.cuts()), len(stored_answers)]):
        rows = np.array([ROWS[answer.item_id] for answer in stored_answers[start:end]])
        at, live = history.shown()[start], history.estimates[start:end]
        predicted += [*onnx_network.run([NetworkRequest(window, rows, at, live)], table.take)]
        window = window.extended(
            to_records(stored_answers[start:end], rows), CONFIG.window + LOOKBACK
        )
    np.testing.assert_allclose(predicted, score(onnx_network, answers), atol=1e-5)
    assert len(window.records) < 4 * CONFIG.window


def recording(onnx_network):
    """Returns a list that gets the shape of each call."""
    name, shapes = "run_bound" if onnx_network.has_fixed_shapes else "run", []
    run = getattr(onnx_network.session, name)
    setattr(onnx_network.session, name, lambda x: shapes.append(x["cut"].shape) or run(x))
    return shapes


def request_of(length, count):
    answers = stored(random_answers(length, length))
    window = Window(to_records(answers, [ROWS[answer.item_id] for answer in answers]).tobytes())
    rows = (length + np.arange(count)) % len(ITEMS)
    return NetworkRequest(window, rows, AT + 10**6 * length, random_estimates(count))


SIZES = [(0, 1), (1, 17), (2, 128), (0, 2), (15, 3), (40, 300), (5, 4200), *[(23, 5), (7, 2)] * 30]


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("design", [EVERYTHING, WITHOUT_SUMMARIES], ids=["format 1", "later"])
def test_requests_that_share_calls_get_what_each_would_alone(design, fixed, coarse):
    plain, joining = (onnx_network_of(random_network(design), design, coarse) for _ in range(2))
    requests, table = [request_of(*size) for size in SIZES], plain.table(ITEMS, ITEMS).take
    expected = np.concatenate([plain.run([request], table) for request in requests])
    if fixed:
        joining.fix_shapes("q0")
    warmed, shapes = set(joining.session._bound), recording(joining)
    np.testing.assert_allclose(joining.run(requests, table), expected, atol=1e-5)
    assert (len(shapes) < len(requests)) == (design is WITHOUT_SUMMARIES)
    assert set(joining.session._bound) == warmed, "a GPU would meet a shape that is not warm"
    assert fixed or max(windows * candidates for windows, candidates in shapes) <= CALL_CANDIDATES
