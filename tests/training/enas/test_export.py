import json

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from tests.support.networks import (
    BOTH_PATHS,
    CALIBRATION,
    CONFIG,
    EXTENDED_CONFIG,
    EXTENDED_SPACE,
    ITEMS,
    RECURRENT,
    ROWS,
    SPACE,
    VOCABULARY,
    disturbed,
    history_of,
    onnx_network_of,
    random_answers,
    random_estimates,
    random_network,
    score,
    stored,
    with_later_inputs,
)
from tutortrace.schemas.architecture import Block, Fusion
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.recent import Window, to_records
from tutortrace.serving.model.features.tokens import (
    ESTIMATE_COLUMNS,
    LIVE_EASINESS_VARIANCE,
    LIVE_LOGIT,
)
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.bundle import EXAMPLE, NETWORK
from tutortrace.serving.model.inference.network import NetworkRequest
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import count_parameters
from tutortrace.training.enas.space import Paths
from tutortrace.training.enas.supernet import Supernet, inherit

AT = 1_790_000_000_000
# Those of opset 18 that onnxruntime's docs/OperatorKernels.md lists for the CUDA provider.
ON_CUDA = set(
    "Add Cast Concat Div Gather GatherND Greater Identity LayerNormalization Less LessOrEqual "
    "MatMul Mul Pad Range ReduceSum Relu Reshape Shape Sigmoid Slice Softmax Split Squeeze Sub Sum "
    "Gemm LSTM Tanh Transpose Unsqueeze Where".split()
)


def random_architecture(seed):
    """Consecutive seeds take each choice of paths in turn."""
    genome = [*EXTENDED_SPACE.sample(np.random.default_rng(seed))]
    genome[EXTENDED_SPACE.papers_genes] = seed % len(Paths)
    return EXTENDED_SPACE.decode(genome)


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


@pytest.mark.parametrize("seed", range(15))
def test_onnx_equals_torch(seed):
    changes = {"fusion": list(Fusion)[seed // 3 % 3], "corrects_live": seed % 4 > 0}
    architecture = random_architecture(seed).model_copy(update=changes)
    if seed > 11:  # a decoder that reads no history of its own
        pointwise = (Block(local="none", first="ffn", second="none"),) * len(architecture.decoder)
        architecture = architecture.model_copy(update={"decoder": pointwise})
    papers = {"id_width": None, "pair_width": None} if seed % 5 == 0 else {}
    network = random_network(architecture, CONFIG.model_copy(update=papers))
    onnx_network = onnx_network_of(network, architecture)
    for length in (0, 1, 2, CONFIG.window - 1):
        for candidates in (["q3"], [*ITEMS, "unknown"]):
            inputs = inputs_of(onnx_network, length, candidates)
            expected = sigmoid(in_torch(network, architecture, inputs))
            np.testing.assert_allclose(
                onnx_network.session.run(inputs), expected, rtol=0, atol=1e-4
            )
    assert np.ptp(expected) > 1e-3


def test_the_graph_is_the_calibrated_mean_of_the_members():
    architecture = BOTH_PATHS
    members = [random_network(architecture, seed=seed) for seed in range(3)]
    onnx_network = onnx_network_of(members[0], architecture)
    inputs = inputs_of(onnx_network, 9, ITEMS)
    predicted = OnnxSession(export(members, architecture, CALIBRATION)).run(inputs)
    mean = np.mean([in_torch(member, architecture, inputs) for member in members], axis=0)
    live, variance = (
        inputs["live"][:, -len(ITEMS) :, c] for c in (LIVE_LOGIT, LIVE_EASINESS_VARIANCE)
    )
    correction = mean - live + 0.3 - 0.1 * live + 0.4 * variance
    share = np.array([0.9] * 10 + [0.2] * 2)  # the last two items are new
    np.testing.assert_allclose(predicted, sigmoid(live + share * correction), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_candidate_depends_on_no_other(seed):
    architecture = random_architecture(seed)
    onnx_network = onnx_network_of(random_network(architecture), architecture)
    answers = stored(random_answers(13))
    together = onnx_network.predict(answers, list(ITEMS) * 50, ITEMS, at=AT)
    alone = [onnx_network.predict(answers, [item_id], ITEMS, at=AT)[0] for item_id in ITEMS]
    np.testing.assert_allclose(together, alone * 50, atol=1e-5)


@pytest.mark.parametrize("architecture", [BOTH_PATHS, RECURRENT], ids=["both paths", "recurrent"])
def test_training_sees_what_is_served(architecture):
    """Training's single stream and padded batches, against the exported graph."""
    architecture = with_later_inputs(architecture)
    network, answers = random_network(architecture), random_answers(70)
    onnx_network = onnx_network_of(network, architecture)
    table = onnx_network.table(list(ITEMS), ITEMS)
    log = TokenisedLog.of(history_of(answers), table, Input, coarse_lag=False)
    validation = ValidationSet(log, CONFIG.window, torch.device("cpu"))
    assert sorted(validation.rows) == list(range(70))
    predicted = validation.probabilities(network, architecture)
    np.testing.assert_allclose(predicted, score(onnx_network, answers)[validation.rows], atol=1e-5)


@pytest.mark.parametrize("seed", range(9))
def test_only_the_winner_is_exported_and_it_equals_its_part_of_the_supernet(seed):
    supernet = disturbed(Supernet(EXTENDED_SPACE, EXTENDED_CONFIG, VOCABULARY).eval())
    width = EXTENDED_SPACE.widths[seed // 3]
    winner = random_architecture(seed).model_copy(update={"width": width})
    alone = random_network(winner)
    inherit(alone, supernet.state_dict())
    onnx_network = onnx_network_of(alone, winner)
    inputs = inputs_of(onnx_network, 9, ITEMS)
    expected = sigmoid(in_torch(supernet, winner, inputs))
    np.testing.assert_allclose(onnx_network.session.run(inputs), expected, atol=1e-5)
    graph = onnx.load_from_string(export([alone], winner)).graph
    assert [value.name for value in graph.input] == [*winner.inputs, "cut"]
    weights = sum(np.prod(tensor.dims) for tensor in graph.initializer if tensor.data_type == 1)
    assert weights < 1.5 * count_parameters(alone) < 0.75 * count_parameters(supernet)


def test_every_operator_has_a_cuda_kernel():
    architecture = BOTH_PATHS
    members = [random_network(architecture, seed=seed) for seed in range(2)]
    model = onnx.load_from_string(export(members, architecture, CALIBRATION))
    assert {node.op_type for node in model.graph.node} <= ON_CUDA
    assert [opset.version for opset in model.opset_import] == [18]


def test_a_bundles_graph_describes_itself_and_gives_its_example(bundle):
    """As a user of another runtime would check it: with the ONNX reference implementation."""
    model = onnx.load_from_string(bundle.contents[NETWORK])
    meanings = {entry.key: entry.value for entry in model.metadata_props}
    example, inputs = json.loads(bundle.contents[EXAMPLE]), {}
    for value in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        inputs[value.name] = np.array(example["inputs"][value.name], dtype)
        is_live = value.name in ESTIMATE_COLUMNS
        assert meanings[f"input.{value.name}"].startswith("From the live model") == is_live
    (probability,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(probability, example["outputs"]["probability"], atol=1e-5)
    assert np.ptp(probability) > 0.01 and inputs["cut"].max() > 1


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
