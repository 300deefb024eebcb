import numpy as np
import onnx
import pytest
import torch

from tests.support.networks import (
    CALIBRATION,
    CONFIG,
    ITEMS,
    ROWS,
    SPACE,
    VOCABULARY,
    history_of,
    onnx_network_of,
    random_answers,
    random_estimates,
    random_network,
    random_perceptron,
    score,
    stored,
)
from tutortrace.schemas.architecture import Block
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.recent import Window, to_records
from tutortrace.serving.model.features.tokens import LIVE_EASINESS_VARIANCE, LIVE_LOGIT
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.network import NetworkRequest
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network, count_parameters
from tutortrace.training.enas.space import EVERY_PATH
from tutortrace.training.evaluation.compare.dkt import Dkt

AT = 1_790_000_000_000
# Those of opset 18 that onnxruntime's docs/OperatorKernels.md lists for the CUDA provider.
ON_CUDA = set(
    "Add Cast Concat Div Gather GatherND Greater Identity LayerNormalization Less LessOrEqual "
    "MatMul Mul Pad Range ReduceSum Relu Reshape Shape Sigmoid Slice Softmax Split Squeeze Sub Sum "
    "Gemm Tanh Transpose Unsqueeze Where".split()
)


def random_architecture(seed):
    return SPACE.decode(SPACE.sample(np.random.default_rng(seed)))


def in_torch(network, architecture, inputs):
    tokens = {name: torch.from_numpy(inputs[name]) for name in architecture.inputs}
    with torch.no_grad():
        logits = network(tokens, torch.from_numpy(inputs["cut"]), architecture)
    return logits[:, -inputs["cut"].shape[1] :].numpy()


def inputs_of(onnx_network, length, candidates):
    """The graph's inputs for a student with so many answers."""
    answers, names = stored(random_answers(length)), [*ITEMS, "unknown"]
    window = Window(to_records(answers, [ROWS[answer.item_id] for answer in answers]).tobytes())
    rows, table = np.array([*map(names.index, candidates)]), onnx_network.table(names, ITEMS)
    request = NetworkRequest(window, rows, AT, random_estimates(len(rows)))
    return onnx_network.graph_inputs([request], table.take)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize("seed", range(13))
def test_onnx_equals_torch(seed):
    fusion = ["hierarchical", "hierarchical", "concatenate", "sum"][seed % 4]
    papers = {"id_width": None, "pair_width": None, "recency_bias": False} if seed % 3 == 0 else {}
    architecture = random_architecture(seed)
    if seed > 9:  # a decoder that reads no history of its own
        pointwise = Block(local="none", first="ffn", second="none")
        architecture = architecture.model_copy(update={"decoder": (pointwise,) * CONFIG.blocks})
    network = random_network(architecture, CONFIG.model_copy(update={"fusion": fusion, **papers}))
    onnx_network = onnx_network_of(network, architecture)
    for length in (0, 1, 2, CONFIG.window - 1):
        for candidates in (["q3"], [*ITEMS, "unknown"]):
            inputs = inputs_of(onnx_network, length, candidates)
            expected = sigmoid(in_torch(network, architecture, inputs))
            np.testing.assert_allclose(
                onnx_network.session.run(inputs), expected, rtol=0, atol=1e-4
            )
    assert np.ptp(expected) > 1e-3


def test_the_graph_is_the_calibrated_mean_of_the_members_and_the_perceptron():
    architecture = SPACE.fixed()
    members = [random_network(architecture, seed=seed) for seed in range(3)]
    perceptron = random_perceptron(architecture)
    onnx_network = onnx_network_of(members[0], architecture)
    inputs = inputs_of(onnx_network, 9, ITEMS)
    found = OnnxSession(export(members, architecture, perceptron, CALIBRATION)).run(inputs)
    mean = np.mean([in_torch(member, architecture, inputs) for member in members], axis=0)
    mean = (mean + in_torch(perceptron, architecture, inputs)) / 2
    live, variance = (
        inputs["live"][:, -len(ITEMS) :, c] for c in (LIVE_LOGIT, LIVE_EASINESS_VARIANCE)
    )
    correction = mean - live + 0.3 - 0.1 * live + 0.4 * variance
    share = np.array([0.9] * 10 + [0.2] * 2)  # the last two items are new
    np.testing.assert_allclose(found, sigmoid(live + share * correction), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_candidate_depends_on_no_other(seed):
    architecture = random_architecture(seed)
    onnx_network = onnx_network_of(random_network(architecture), architecture)
    answers = stored(random_answers(13))
    together = onnx_network.predict(answers, list(ITEMS) * 50, ITEMS, at=AT)
    alone = [onnx_network.predict(answers, [item_id], ITEMS, at=AT)[0] for item_id in ITEMS]
    np.testing.assert_allclose(together, alone * 50, atol=1e-5)


@pytest.mark.parametrize("kind", ["transformer", "dkt"])
def test_training_sees_what_is_served(kind):
    """Training's single stream and padded batches, against the exported graph."""
    architecture, answers = SPACE.uniform(EVERY_PATH), random_answers(70)
    network = random_network(architecture)
    onnx_network = onnx_network_of(network, architecture)
    if kind == "dkt":
        network = Dkt(Input.ITEM, VOCABULARY.size(Input.ITEM))
        torch.nn.init.normal_(network.outputs)
        onnx_network.session, onnx_network.inputs = (
            OnnxSession(network.export()),
            [Input.ITEM, Input.ANSWER],
        )
    table = onnx_network.table(list(ITEMS), ITEMS)
    log = TokenisedLog.of(history_of(answers), table, Input, coarse_lag=False)
    validation = ValidationSet(log, CONFIG.window, torch.device("cpu"))
    assert sorted(validation.rows) == list(range(70))
    found = validation.probabilities(network, architecture)
    np.testing.assert_allclose(found, score(onnx_network, answers)[validation.rows], atol=1e-5)


def test_only_the_winner_is_exported_and_it_equals_its_part_of_the_supernet():
    supernet, winner = Network(SPACE, CONFIG, VOCABULARY).eval(), random_architecture(5)
    alone = random_network(winner)
    alone.inherit(supernet.state_dict())
    onnx_network = onnx_network_of(alone, winner)
    inputs = inputs_of(onnx_network, 9, ITEMS)
    expected = sigmoid(in_torch(supernet, winner, inputs))
    np.testing.assert_allclose(onnx_network.session.run(inputs), expected, atol=1e-6)
    graph = onnx.load_from_string(export([alone], winner)).graph
    assert [value.name for value in graph.input] == [*winner.inputs, "cut"]
    weights = sum(np.prod(tensor.dims) for tensor in graph.initializer if tensor.data_type == 1)
    assert weights <= 1.02 * count_parameters(alone) < count_parameters(supernet) / 2


def test_every_operator_has_a_cuda_kernel():
    architecture = SPACE.uniform(EVERY_PATH)
    members, perceptron = [random_network(architecture)] * 2, random_perceptron(architecture)
    model = onnx.load_from_string(export(members, architecture, perceptron, CALIBRATION))
    assert {node.op_type for node in model.graph.node} <= ON_CUDA
    assert [opset.version for opset in model.opset_import] == [18]


def test_a_large_validation_set_keeps_no_batches_and_scores_the_same(monkeypatch):
    architecture = SPACE.fixed()
    network = random_network(architecture)
    table = onnx_network_of(network, architecture).table(list(ITEMS), ITEMS)
    log = TokenisedLog.of(history_of(random_answers(70)), table, Input, coarse_lag=False)
    small = ValidationSet(log, CONFIG.window, torch.device("cpu"))
    monkeypatch.setattr("tutortrace.training.data.batches.MAX_CACHED_ANSWERS", 10)
    large = ValidationSet(log, CONFIG.window, torch.device("cpu"))
    assert small._kept and not large._kept and (small.rows == large.rows).all()
    assert torch.equal(small.logits(network, architecture), large.logits(network, architecture))
