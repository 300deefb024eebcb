"""Small networks with random weights, and random histories to run them on."""

import numpy as np
import torch

from tests.support.api import T0
from tutortrace.schemas.inputs import SUCCESSORS, Input
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.features.estimates import pack
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.features.items import Statistics, Vocabulary
from tutortrace.serving.model.features.tokens import SUMMARIES
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.legacy.networks import Format2Network
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.training.enas.calibration import Calibration
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network
from tutortrace.training.enas.space import EVERY_PATH, Space

CONFIG = ModelConfig(
    blocks=2,
    width=8,
    heads=2,
    window=16,
    id_width=4,
    pair_width=4,
    dropout=0,
    pair_bias=True,
    recurrent_dropout=0,
)
CALIBRATION = Calibration(
    shift=0.3,
    logit_slope=-0.1,
    variance_slope=0.4,
    share_with_id=0.9,
    share_without_id=0.2,
)
EXTENDED_CONFIG = CONFIG.model_copy(
    update={"recurrent": True, "fusion": None, "narrower_widths": (4, 6)}
)
SPACE = Space.full(tuple(Input), CONFIG, corrects_live=True)
EXTENDED_SPACE = Space.full(tuple(Input), EXTENDED_CONFIG, corrects_live=True)
RECURRENT = EXTENDED_SPACE.plain_recurrent().model_copy(update={"width": CONFIG.width})
BOTH_PATHS = SPACE.uniform(EVERY_PATH).model_copy(update={"recurrent": True})
ITEMS = {
    f"q{n}": Item(
        item_id=f"q{n}", skills=[f"s{(n + k) % 5}" for k in range(n % 4)], bundle=f"b{n // 2}"
    )
    for n in range(12)
}
ROWS = {item_id: row for row, item_id in enumerate(ITEMS)}
VOCABULARY = Vocabulary.of(list(ITEMS.values())[:10])  # the last two items are new to a model


def with_later_inputs(architecture):
    """Without those that only bundles of formats 1 and 2 read."""
    sides = ("encoder_inputs", "decoder_inputs")
    return architecture.model_copy(
        update={s: tuple(n for n in getattr(architecture, s) if n not in SUCCESSORS) for s in sides}
    )


def random_network(architecture, shape=CONFIG, seed=0):
    torch.manual_seed(seed)
    config = shape.at_width(architecture.width)
    return disturbed(Network(Space.of(architecture), config, VOCABULARY).eval())


def disturbed(network):
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return network


def onnx_network_of(network, architecture, coarse_lag=False):
    def sums(name):
        rights = np.random.default_rng(0).integers(21, size=VOCABULARY.size(name))
        return np.column_stack([20 + 0 * rights, rights, rights, 20 + 0 * rights, rights])

    reads_summaries = not SUMMARIES.isdisjoint(architecture.inputs)
    return (Format2Network if reads_summaries else OnnxNetwork)(
        session=OnnxSession(export([network], architecture)),
        inputs=architecture.inputs,
        window=CONFIG.window,
        coarse_lag=coarse_lag,
        vocabulary=VOCABULARY,
        statistics=Statistics(sums(Input.ITEM), sums(Input.SKILLS)),
    )


def random_answers(count, seed=0):
    """In groups of one to four, after pauses from seconds to days."""
    random, answers, now = np.random.default_rng(seed), [], T0
    while len(answers) < count:
        size, group = random.choice([1, 1, 2, 4]), f"g{len(answers)}"
        now += int(random.choice([3e3, 9e4, 5e6, 3e8]))
        for item_id in random.choice(list(ITEMS), size, replace=False).tolist():
            elapsed, (right, read) = int(random.integers(2000, 60_000)), random.random(2) < 0.5
            now += elapsed
            group_id = group if size > 1 else None
            answers.append(
                Answer(item_id, bool(right), None, now, elapsed, None, bool(read), group_id)
            )
    return answers[:count]


def history_of(answers):
    """With the estimates of a live model that learns these answers from nothing."""
    history = History.of(answers, ROWS)
    model = LiveModel(items=list(ITEMS.values()))
    return LearningReplay.of(model, list(ITEMS), [history]).estimated(history)


def stored(answers):
    return [*map(StoredAnswer.of, answers, pack(history_of(answers).estimates))] if answers else []


def random_estimates(count):
    return history_of(random_answers(count, seed=9)).estimates


def score(onnx_network, answers):
    return onnx_network.score(history_of(answers), onnx_network.table(list(ITEMS), ITEMS))
