"""The supernet, in which all widths share their weights."""

from itertools import combinations
from operator import attrgetter
from typing import Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from tutortrace.schemas.architecture import Architecture, Fusion
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import Vocabulary
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.model import Network
from tutortrace.training.enas.space import Space

Weights = dict[str, Tensor]
LSTM_GATES = 4


def narrowed(name: str, weight: Tensor, shape: torch.Size) -> Tensor:
    """Returns the first channels of a weight, which are a narrower network's."""
    if weight.shape == shape:
        return weight
    if ".lstm." not in name:
        return weight[tuple(map(slice, shape))]
    by_gate = weight.unflatten(0, (LSTM_GATES, -1))[:, : shape[0] // LSTM_GATES]
    return by_gate[(slice(None), slice(None), *map(slice, shape[1:]))].flatten(0, 1)


def inherit(network: Network, weights: Weights) -> None:
    """Loads a network's part of the weights of one that is at least as large."""
    shapes = {name: weight.shape for name, weight in network.state_dict().items()}
    network.load_state_dict({n: narrowed(n, weights[n], shape) for n, shape in shapes.items()})


class Supernet(Network):
    """A narrower sub-model runs on the first channels of each weight (Yu et al. 2019)."""

    def __init__(self, space: Space, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(space, config, vocabulary)
        # These hold no weights, and are kept out of the module tree.
        with torch.device("meta"):
            self.narrower = {
                width: Network(space, config.at_width(width), vocabulary)
                for width in space.widths
                if width and width < config.width
            }

    def train(self, mode: bool = True) -> Self:
        for network in self.narrower.values():
            network.train(mode)
        return super().train(mode)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        if not chosen.width or chosen.width not in self.narrower:
            return super().forward(tokens, cut, chosen)
        network = self.narrower[chosen.width]
        weights: Weights = {}
        for prefix in _used_by(chosen):  # slicing the unused weights too would take too long
            part = attrgetter(prefix)(network)
            is_module = isinstance(part, nn.Module)
            shaped = part.state_dict(prefix=f"{prefix}.") if is_module else {prefix: part}
            weights |= {n: narrowed(n, attrgetter(n)(self), w.shape) for n, w in shaped.items()}
        return functional_call(network, weights, (tokens, cut, chosen), tie_weights=False)


def _used_by(chosen: Architecture) -> list[str]:
    """Returns the names of the modules and weights that a sub-model uses."""
    names = [f"embeddings.{name}" for name in chosen.embedded] + ["recurrent"] * chosen.recurrent
    for side, inputs in ("encoder", chosen.encoder_inputs), ("decoder", chosen.decoder_inputs):
        fusion = f"{side}.fusions.{chosen.fusion}"
        pairs = [f"{fusion}.{a}+{b}" for a, b in combinations(inputs, 2)]
        names += pairs if chosen.fusion is Fusion.HIERARCHICAL else [fusion]
        names += [f"{side}.layers", f"{side}.positions", "head"] if chosen.encoder else []
    return names
