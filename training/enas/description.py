"""What an exported graph says about itself, so that it can be checked in another runtime."""

import json
from collections.abc import Sequence

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Answer
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.features.items import FIRST, MISSING, PAD, START
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.model.live.replay import FrozenReplay

LAYOUT = (
    "Each input but `cut` has the shape (batch, history + candidates, ...). A row holds one "
    "student's latest answers as history tokens, oldest first, and then the items to predict. "
    "Pad a shorter history at its end with copies of the row's first candidate."
)
CODES = (
    f"{PAD} is padding, {MISSING} unknown or missing, and {START} the start of a history. Values "
    f"begin at {FIRST}. An id's code is {FIRST} plus its index in vocabulary.json."
)
COARSE_LAG = (
    "If manifest.json has `coarse_lag`, the log gave no durations. Then the inputs of elapsed time "
    "hold the gap between the two previous answers, and all lags under 30 minutes are alike."
)
CUT = "(batch, candidates): how many history tokens each candidate may read."
PROBABILITY = "(batch, candidates): each candidate's expected credit, or chance of a right answer."
EXAMPLE_ANSWERS, EXAMPLE_START_MS = 8, 1_700_000_000_000


def metadata(inputs: Sequence[Input]) -> dict[str, str]:
    """Returns the graph's `metadata_props`: the meaning of each input and of the output."""
    meanings = {f"input.{name}": name.spec.meaning for name in inputs}
    meanings |= {"input.cut": CUT, "output.probability": PROBABILITY}
    return {"layout": LAYOUT, "codes": CODES, "coarse_lag": COARSE_LAG} | meanings


def example(network: OnnxNetwork, prior: LivePrior, catalogue: Catalogue) -> bytes:
    """Returns the graph's inputs and output as JSON, for the answers of an invented student."""
    item_ids = np.resize(network.vocabulary.values[Input.ITEM], EXAMPLE_ANSWERS).tolist()
    answers = [
        Answer(item_id, number % 3 > 0, None, EXAMPLE_START_MS + 90_000 * number, 20_000)
        for number, item_id in enumerate(item_ids)
    ]
    rows = numbered(item_ids)
    live = FrozenReplay.of(LiveModel(prior, [catalogue[name] for name in rows]), list(rows))
    history, table = live.estimated(History.of(answers, rows)), network.table(list(rows), catalogue)
    log = TokenisedLog.of(history, table, network.inputs, coarse_lag=network.coarse_lag)
    batch = log.batch(log.served_windows(network.window)[:1], candidates_only=True)
    inputs = {str(name): values[batch.token] for name, values in log.tokens.items()}
    inputs["cut"] = batch.cut
    listed = {name: values.tolist() for name, values in inputs.items()}
    output = {"probability": network.session.run(inputs).tolist()}
    return json.dumps({"inputs": listed, "outputs": output}).encode()
