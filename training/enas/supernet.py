"""The supernet, in which all widths share their weights."""

from itertools import combinations
from typing import Self

import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Fusion
from tutortrace.schemas.inputs import Input
from tutortrace.serving.features.items import Vocabulary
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
        self.shapes = {
            width: {name: weight.shape for name, weight in network.state_dict().items()}
            for width, network in self.narrower.items()
        }

    def train(self, mode: bool = True) -> Self:
        for network in self.narrower.values():
            network.train(mode)
        return super().train(mode)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        if not chosen.width or chosen.width not in self.narrower:
            return super().forward(tokens, cut, chosen)
        shapes, weights = self.shapes[chosen.width], {}
        for prefix, module in self._modules_of(chosen):
            for name, weight in module.state_dict(prefix=f"{prefix}.", keep_vars=True).items():
                weights[name] = narrowed(name, weight, shapes[name])
        if chosen.encoder:
            for name in ("encoder.positions", "decoder.positions"):
                weights[name] = narrowed(name, self.get_parameter(name), shapes[name])
        network = self.narrower[chosen.width]
        return torch.func.functional_call(
            network, weights, (tokens, cut, chosen), tie_weights=False
        )

    def _modules_of(self, chosen: Architecture) -> list[tuple[str, nn.Module]]:
        """Returns the modules that a sub-model uses. Slicing all weights would take too long."""
        names = [f"embeddings.{name}" for name in chosen.embedded]
        names += ["recurrent"] * chosen.recurrent
        if chosen.encoder:
            names += ["encoder.layers", "decoder.layers", "head"]
        for side, inputs in (
            ("encoder", chosen.encoder_inputs),
            ("decoder", chosen.decoder_inputs),
        ):
            fusion = f"{side}.fusions.{chosen.fusion}"
            if chosen.fusion is Fusion.HIERARCHICAL:
                names += [f"{fusion}.{a}+{b}" for a, b in combinations(inputs, 2)]
            else:
                names.append(fusion)
        return [(name, self.get_submodule(name)) for name in names]
