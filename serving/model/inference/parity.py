"""Compares a network's probabilities on two devices, for an invented student."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.features.recent import Window, to_records
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.network import (
    FIXED_CANDIDATES,
    FIXED_WINDOWS,
    NetworkRequest,
    OnnxNetwork,
)
from tutortrace.serving.model.inference.session import TOLERANCE
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay

ITEMS = 50
MOMENT = 1_700_000_000_000
PAUSES_MS = 3000, 90_000, 5_000_000, 300_000_000


def some_items(bundle: Bundle) -> list[Item]:
    """Returns items from all parts of the bundle's catalogue, and one that it does not know."""
    items = list(bundle.items().values())
    return [*items[:: 1 + len(items) // ITEMS], Item(item_id="an invented item")]


def invented_answers(
    items: Sequence[Item], group_sizes: Sequence[int]
) -> tuple[list[StoredAnswer], History]:
    """Returns one student's answers in both forms, with the live model's estimates.

    The history numbers the items as they are given.
    """
    random, answers, now = np.random.default_rng(0), [], MOMENT
    for number, size in enumerate(group_sizes):
        now += int(random.choice(PAUSES_MS))
        for row in random.integers(len(items), size=size):
            elapsed, correct = int(random.integers(2000, 60_000)), bool(random.random() < 0.6)
            now += elapsed
            group_id = str(number) if size > 1 else None
            answers.append(
                Answer(items[row].item_id, correct, None, now, elapsed, None, None, group_id)
            )
    rows = numbered([item.item_id for item in items])
    history = History.of(answers, rows)
    history = LearningReplay.of(LiveModel(items=items), list(rows), [history]).estimated(history)
    return [*map(StoredAnswer.of, answers, estimates.pack(history.estimates))], history


def largest_difference(
    network: OnnxNetwork, reference: OnnxNetwork, items: Sequence[Item]
) -> float:
    """Covers each shape of call that a card gets, and a whole log's. It keeps a NaN."""
    answers, history = invented_answers(items, [1, 1, 3, 1, 2] * (network.window // 4 + 1))
    table, random = network.encode(items), np.random.default_rng(0)

    def request(length: int, candidates: int) -> NetworkRequest:
        window = Window(to_records(answers[:length], history.item[:length].tolist()).tobytes())
        asked = random.integers(len(answers), size=candidates)
        at = int(history.timestamp[length])
        return NetworkRequest(window, history.item[asked], at, history.estimates[asked])

    differences = [network.score(history, table) - reference.score(history, table)]
    for windows, candidates in product(FIXED_WINDOWS, FIXED_CANDIDATES):
        lengths = np.linspace(network.window - 1, 0, windows, dtype=int).tolist()
        requests = [request(length, candidates) for length in lengths]
        differences.append(network.run(requests, table.take) - reference.run(requests, table.take))
    return float(abs(np.concatenate(differences)).max())


def require_parity(difference: float) -> None:
    if not np.isfinite(difference):
        raise TutorTraceError("it gives values that are not numbers")
    if difference > TOLERANCE:
        raise TutorTraceError(f"its probabilities differ from the CPU's by up to {difference:.1e}")
