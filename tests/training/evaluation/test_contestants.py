"""The published baselines see no more than they may."""

import numpy as np
import pytest
import torch

from tests.support.networks import (
    CONFIG,
    ROWS,
    SPACE,
    VOCABULARY,
    onnx_network_of,
    random_answers,
    random_network,
    score,
)
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.history import History
from tutortrace.training.evaluation.compare.attentive import Akt, Sakt, TorchSession
from tutortrace.training.evaluation.compare.bkt import _trace
from tutortrace.training.evaluation.compare.dkt import Dkt

SIZES = {name: VOCABULARY.size(name) for name in (Input.ITEM, Input.TOPIC)}


def attentive(network):
    sides = {"encoder_inputs": tuple(SIZES), "decoder_inputs": (Input.ANSWER,)}
    reads = SPACE.fixed().model_copy(update=sides | {"corrects_live": False})
    runner = onnx_network_of(random_network(reads), reads)
    runner.session = TorchSession(network, reads)
    return lambda answers: score(runner, answers)


def bkt(answers):
    history, parameters = History.of(answers, ROWS), np.tile([0.4, 0.1, 0.2, 0.1], (2, 1))
    return _trace(history.student, history.item % 2, history.correct, history.cuts(), parameters)


@pytest.mark.parametrize("name", ["dkt", "sakt", "akt", "bkt"])
def test_an_answer_moves_only_the_predictions_after_its_group(name):
    torch.manual_seed(0)
    predict = {
        "dkt": lambda: attentive(Dkt(Input.TOPIC, SIZES[Input.TOPIC])),
        "sakt": lambda: attentive(Sakt(Input.TOPIC, SIZES[Input.TOPIC], CONFIG.window)),
        "akt": lambda: attentive(Akt(Input.TOPIC, SIZES[Input.TOPIC], SIZES[Input.ITEM])),
        "bkt": lambda: bkt,
    }[name]()
    answers = random_answers(36)
    before, cuts = predict(answers), History.of(answers, ROWS).cuts()
    for row, answer in enumerate(answers[:24]):
        after = predict(
            [*answers[:row], answer._replace(correct=not answer.correct), *answers[row + 1 :]]
        )
        moved = np.abs(after - before) > 1e-6
        assert not moved[cuts <= row].any() and moved[cuts > row].any()


def test_bkt_by_hand():
    answers = [a._replace(item_id="q0", correct=True, group_id=None) for a in random_answers(2)]
    known = 0.36 / 0.48 + 0.1 * (1 - 0.36 / 0.48)
    assert bkt(answers) == pytest.approx([0.48, 0.9 * known + 0.2 * (1 - known)])
