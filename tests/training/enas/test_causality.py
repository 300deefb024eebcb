"""No prediction may know its own answer, how long it took, or those of its group."""

import csv
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import TINY
from tests.support.api import T0
from tests.support.networks import (
    BOTH_PATHS,
    RECURRENT,
    ROWS,
    SPACE,
    onnx_network_of,
    random_answers,
    random_network,
    score,
)
from tutortrace.schemas.architecture import Block, GlobalOp, LocalOp
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.history import History

NOTHING = {"local": LocalOp.NONE, "first": GlobalOp.NONE, "second": GlobalOp.NONE}
BLOCKS = [Block(**NOTHING | {"local": op}) for op in LocalOp] + [
    Block(**NOTHING | {place: op}) for place in ("first", "second") for op in list(GlobalOp)[1:]
]
OF_ANSWERS = {"answer", "explanation", "elapsed", "elapsed_seconds", "practice", "surprise"}
OF_ANSWERS |= {"live", "live_practice"}


def changed(answers, row, longer=7000):
    """One answer turns out otherwise and takes longer. Every shown moment up to its group stays."""
    original = answers[row]
    other = original._replace(
        correct=not original.correct, saw_explanation=not original.saw_explanation
    )
    other = other._replace(elapsed_ms=original.elapsed_ms and original.elapsed_ms + longer)
    later = [a._replace(timestamp=a.timestamp + longer) for a in [other, *answers[row + 1 :]]]
    return answers[:row] + later


def assert_causal(architecture, answers, *, coarse_lag=False, sensitive=True):
    onnx_network = onnx_network_of(random_network(architecture), architecture, coarse_lag)
    before, cuts = score(onnx_network, answers), History.of(answers, ROWS).cuts()
    moved = 0
    for row in range(len(answers)):
        after = score(onnx_network, changed(answers, row))
        blind = cuts <= row
        np.testing.assert_allclose(after[blind], before[blind], rtol=0, atol=1e-6)
        moved += np.abs(after - before).max() > 1e-4
    assert not sensitive or moved > len(answers) / 2, "later predictions should notice"


@pytest.mark.parametrize("block", BLOCKS, ids=lambda b: f"{b.local}-{b.first}-{b.second}")
def test_every_operation(block):
    assert_causal(SPACE.uniform(block), random_answers(36))


@pytest.mark.parametrize("corrects_live", [False, True])
def test_the_recurrent_path(corrects_live):
    """On the item alone, so that only the LSTM carries an answer to later predictions."""
    sides = {"encoder_inputs": (Input.ITEM,), "decoder_inputs": (Input.ITEM,)}
    architecture = RECURRENT.model_copy(update=sides | {"corrects_live": corrects_live})
    assert_causal(architecture, random_answers(36))


@pytest.mark.parametrize("name", Input)
def test_every_input(name):
    alone = {"encoder_inputs": (name,), "decoder_inputs": (name,)}
    architecture = BOTH_PATHS.model_copy(update=alone)
    assert_causal(architecture, random_answers(36, seed=1), sensitive=name in OF_ANSWERS)


def test_a_log_without_durations_hides_short_lags():
    answers = [
        answer._replace(elapsed_ms=None, timestamp=T0 + 20_000 * row)
        for row, answer in enumerate(random_answers(30))
    ]
    assert_causal(BOTH_PATHS, answers, coarse_lag=True)


def test_coin_flips_cannot_be_predicted(site):
    """A group's answers are one flip, and a wrong one takes longer: a leak would show at once."""
    random = np.random.default_rng(0)
    with Path("flips.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow("student_id item_id correct timestamp elapsed_ms group_id skills".split())
        for student in range(250):
            now = 1_700_000_000_000
            for turn in range(40):
                flip = random.integers(2)
                for item in random.choice(300, random.choice([1, 1, 2]), replace=False):
                    elapsed = 5000 if flip else 50_000
                    now += elapsed
                    skills = f"a{item % 7};b{item % 11};c{item % 13}"
                    writer.writerow([student, item, flip, now, elapsed, turn, skills])
    metrics = site.json("train", "flips.csv", "--config", TINY)["metrics"]
    assert metrics["test"]["count"] > 2000
    for name in ("later", "later_live", "test", "test_live"):
        assert metrics[name]["auc"] == pytest.approx(0.5, abs=0.05)
