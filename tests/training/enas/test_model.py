"""The network against literal transcriptions of the paper's equations."""

from itertools import combinations

import pytest
import torch
from torch.nn import functional

from tests.support.networks import CONFIG, SPACE, random_network
from tutortrace.schemas.architecture import Block, GlobalOp, LocalOp
from tutortrace.schemas.inputs import Input
from tutortrace.training.enas.export import export
from tutortrace.training.enas.extensions import Layout
from tutortrace.training.enas.model import DECODER, ENCODER, HierarchicalFusion, Layer
from tutortrace.training.enas.recurrent import KEY_WIDTH, RecurrentPath
from tutortrace.training.enas.space import EVERY_PATH

LENGTH, WIDTH = 13, CONFIG.width


def perturbed(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return module.eval()


@pytest.mark.parametrize("selected", [(0, 1, 2, 3), (0, 2, 3), (1, 3)])
def test_equation_10(selected):
    torch.manual_seed(0)
    inputs = list(Input)[:4]
    fusion = perturbed(HierarchicalFusion(inputs, CONFIG))
    x = {name: torch.randn(2, LENGTH, WIDTH) for name in inputs}
    chosen = [inputs[number] for number in selected]
    temp, w_out = [], []
    for i, j in combinations(inputs, 2):
        pair = fusion.pairs[i, j]
        w_ij = torch.cat([pair.halves[0].T, pair.halves[1].T])
        feature = torch.tanh(torch.cat([x[i], x[j]], -1) @ w_ij + pair.bias)
        temp.append(feature if i in chosen and j in chosen else torch.zeros_like(feature))
        w_out.append(pair.out.T)
    expected = torch.cat(temp, -1) @ torch.cat(w_out)
    torch.testing.assert_close(fusion({name: x[name] for name in chosen}), expected)


def mhsa(module, queries, source):
    """One head and one position at a time, each seeing the positions up to its own."""
    size, output = WIDTH // CONFIG.heads, torch.zeros(LENGTH, WIDTH)
    q, k, v = module.query(queries), module.key(source), module.value(source)
    for number in range(CONFIG.heads):
        head = slice(number * size, (number + 1) * size)
        for t in range(LENGTH):
            weights = torch.softmax(k[: t + 1, head] @ q[t, head] / size**0.5, 0)
            output[t, head] = weights @ v[: t + 1, head]
    return module.out(output)


def operation(modules, name, x):
    if name == "none":
        return torch.zeros_like(x)
    module = modules[name]
    if name is GlobalOp.ATTENTION:
        return mhsa(module, x, x)
    if name is GlobalOp.FFN:
        return module.down(torch.relu(module.up(x)))
    kernel = torch.cat([module.earlier.weight, module.current.weight[..., None]], 2)
    padded = functional.pad(x.T, (name.kernel - 1, 0))
    return module.project(torch.relu(functional.conv1d(padded, kernel, module.current.bias).T))


@pytest.mark.parametrize("side", [ENCODER, DECODER])
@pytest.mark.parametrize("local", LocalOp)
def test_equation_11(side, local):
    torch.manual_seed(0)
    layer = perturbed(Layer(SPACE.possible_operations(side)[0], CONFIG, side))
    x, o_en = torch.randn(2, LENGTH, WIDTH)
    layout = Layout.of(LENGTH, torch.zeros(1, 0, dtype=torch.int64))
    for block in (Block(local=local, first=a, second=b) for a in GlobalOp for b in GlobalOp):
        x_1 = layer.norm(x)
        gp = layer.global_norm(x_1 + operation(layer.first, block.first, x_1))
        if side == DECODER:
            gp = gp + mhsa(layer.cross, gp, o_en)
        lp = layer.local_norm(x_1 + operation(layer.local, block.local, x_1))
        h = lp + gp
        h = h + operation(layer.second, block.second, h)
        output = layer(x[None], layout, block, o_en[None])[0]
        torch.testing.assert_close(output, h, atol=1e-4, rtol=1e-4)


def test_the_recurrent_path_reads_each_answer_with_its_own_surprise():
    torch.manual_seed(0)
    path, (x, y) = perturbed(RecurrentPath(CONFIG)), torch.randn(2, LENGTH, WIDTH)
    correct, live = torch.randint(2, (LENGTH,)), torch.randn(LENGTH)
    state, memory, expected = torch.zeros(WIDTH), None, []
    keys, steps = [torch.zeros(KEY_WIDTH)], [torch.zeros(WIDTH)]
    for t in range(LENGTH):
        token, item = y[t].relu(), x[t].relu()
        weights = torch.softmax(torch.stack(keys) @ path.key(token) / KEY_WIDTH**0.5, 0)
        read = token, state, state * path.query(token), weights @ torch.stack(steps)
        hidden = sum(layer(vector) for layer, vector in zip(path.hidden, read, strict=True))
        hidden = functional.silu(hidden) * (path.gate[0](token) + path.gate[1](state))
        expected.append(path.head(hidden + path.residual(hidden).relu()))
        r = 2 * (correct[t] - live[t].sigmoid())
        step = path.item(item) + r * path.item_by_surprise(item)
        steps.append(step + path.outcome(torch.stack([r, r.sign()])))
        keys.append(path.key(item))
        (state,), memory = path.lstm(steps[-1][None], memory)
    credit = functional.pad(correct[:-1].float(), (1, 0))[:, None]
    layout = Layout.of(LENGTH, torch.zeros(1, 0, dtype=torch.int64))
    outputs = path(x[None], y[None], credit[None], live[None], layout)
    torch.testing.assert_close(outputs[0], torch.stack(expected), atol=1e-4, rtol=1e-4)


def test_the_export_fails_on_an_operation_that_it_does_not_know():
    architecture = SPACE.uniform(EVERY_PATH)
    network = random_network(architecture)
    network.encoder.layers[0].second[GlobalOp.FFN] = torch.nn.GRUCell(WIDTH, WIDTH)
    with pytest.raises(NotImplementedError, match="GRUCell"):
        export([network], architecture)
