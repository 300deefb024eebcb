"""Deep knowledge tracing (Piech et al. 2015), on the same windows as the other contestants."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import FIRST
from tutortrace.training.enas.extensions import Layout

WIDTH = 100


class Dkt(nn.Module):
    """An LSTM over (concept, answer) pairs, with one output for each concept.

    It reads each answer from the history token after it. Windows of a whole log hold that token
    for every cut, but a served window does not, so this network is for comparisons only.
    """

    def __init__(self, concept: Input, concepts: int) -> None:
        super().__init__()
        self.concept = concept
        self.pairs = nn.Parameter(0.1 * torch.randn(2 * concepts, WIDTH))
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.dropout = nn.Dropout(0.3)
        self.outputs = nn.Parameter(0.01 * torch.randn(concepts, WIDTH))
        self.biases = nn.Parameter(torch.zeros(concepts))

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        concept = tokens[self.concept].long()
        layout = Layout.of(concept.shape[1], cut)
        # Step t takes in answer t - 1. At step 0, its concept lies outside the window.
        before = functional.pad(concept, (1, 0))[:, : layout.history]
        right = tokens[Input.ANSWER][:, : layout.history] > FIRST
        # Autocast would run cuDNN's LSTM in float16, whose gradients need loss scaling.
        with torch.autocast(concept.device.type, enabled=False):
            states, _ = self.lstm(functional.embedding(2 * before + right, self.pairs))
        state = self.dropout(states).gather(1, layout.position[..., None].expand(-1, -1, WIDTH))
        outputs = functional.embedding(concept, self.outputs)
        biases = functional.embedding(concept, self.biases[:, None]).squeeze(-1)
        return (state * outputs).sum(-1) + biases
