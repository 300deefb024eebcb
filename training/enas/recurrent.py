"""The recurrent path: an LSTM over the history's answers, and a perceptron that reads its state."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.extensions import Layout, output_layer

KEY_WIDTH = 32


class RecurrentPath(nn.Module):
    """An answer's surprise scales its item's vector, so the path learns which items bear on which.

    A token reads the LSTM's state at its cut, and recalls the answers to items like its own.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width

        def square(*, bias: bool = False) -> nn.Linear:
            return nn.Linear(width, width, bias)

        self.dropout = nn.Dropout(config.recurrent_dropout)
        self.item, self.item_by_surprise = square(bias=True), square()
        self.outcome = nn.Linear(2, width, bias=False)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.key, self.query = nn.Linear(width, KEY_WIDTH), square(bias=True)
        # Each group is one layer over several vectors. Apart, they can be narrowed by slicing.
        self.hidden = nn.ModuleList([square(bias=True), square(), square(), square()])
        self.gate = nn.ModuleList([square(bias=True), square()])
        self.residual, self.head = square(bias=True), output_layer(width)
        with torch.no_grad():
            for group in (self.hidden, self.gate):
                for layer in group:
                    layer.weight *= len(group) ** -0.5

    def forward(
        self, x_encoder: Tensor, x_decoder: Tensor, credit: Tensor, live: Tensor, layout: Layout
    ) -> Tensor:
        """Returns corrections to the logits `live`: (batch, tokens, 1)."""
        x, history = self.dropout(x_decoder.relu()), layout.history
        answered = (x if x_encoder is x_decoder else self.dropout(x_encoder.relu()))[:, :history]
        # A token's `credit` is the previous answer's, so its own is read from the next token.
        outcome = functional.pad(credit, (0, 0, 0, 1))[:, 1 : history + 1]
        surprise = 2 * (outcome - live[:, :history, None].sigmoid())
        steps = self.item(answered) + surprise * self.item_by_surprise(answered)
        steps = steps + self.outcome(torch.cat([surprise, 2 * outcome - 1], -1))

        # Autocast would run cuDNN's LSTM in float16, whose gradients need loss scaling.
        with torch.autocast(steps.device.type, enabled=False):
            state = layout.at_cut(_after_zero(self.lstm(steps.float())[0]))

        scores = self.key(x) * KEY_WIDTH**-0.5 @ _after_zero(self.key(answered)).mT
        is_hidden = torch.arange(history + 1, device=x.device) > layout.position[..., None]
        recalled = scores.masked_fill(is_hidden, -torch.inf).softmax(-1) @ _after_zero(steps)

        hidden = _joint(self.hidden, x, state, state * self.query(x), recalled)
        hidden = functional.silu(hidden) * _joint(self.gate, x, state)
        return self.head(hidden + self.residual(hidden).relu())


def _after_zero(history: Tensor) -> Tensor:
    """Puts a row of zeros first, which is all that a token with no history reads."""
    return functional.pad(history, (0, 0, 1, 0))


def _joint(layers: nn.ModuleList, *vectors: Tensor) -> Tensor:
    return reduce(torch.add, (layer(x) for layer, x in zip(layers, vectors, strict=True)))
