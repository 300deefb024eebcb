"""The recurrent path: an LSTM over the history's answers, and a perceptron that reads its state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.serving.features.items import FIRST
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.extensions import Layout, output_layer


class RecurrentPath(nn.Module):
    """The surprise scales the item's vector, so the LSTM learns which items bear on which."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.dropout = nn.Dropout(config.recurrent_dropout)
        self.item = nn.Linear(width, width)
        self.item_by_surprise = nn.Linear(width, width, bias=False)
        self.outcome = nn.Linear(2, width, bias=False)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.query = nn.Linear(width, width)
        self.from_token = nn.Linear(width, width)
        self.from_state = nn.Linear(width, width, bias=False)
        self.from_product = nn.Linear(width, width, bias=False)
        self.residual = nn.Linear(width, width)
        self.head = output_layer(width)

    def forward(
        self, x_encoder: Tensor, x_decoder: Tensor, answer: Tensor, live: Tensor, layout: Layout
    ) -> Tensor:
        """Returns corrections to the logits `live`: (batch, tokens, 1)."""
        answered = self.dropout(x_encoder[:, : layout.history].relu())
        # A token's `answer` is the previous one, so its own outcome is read from the next token.
        outcome = functional.pad(answer, (0, 1))[:, 1 : layout.history + 1, None] - FIRST
        r = 2 * (outcome - live[:, : layout.history, None].sigmoid())  # the surprise
        steps = self.item(answered) + r * self.item_by_surprise(answered)
        steps = steps + self.outcome(torch.cat([r, 2 * outcome - 1], -1))
        # Autocast would run cuDNN's LSTM in float16, whose gradients need loss scaling.
        with torch.autocast(steps.device.type, enabled=False):
            by_cut = functional.pad(self.lstm(steps.float())[0], (0, 0, 1, 0))
        x = self.dropout(x_decoder.relu())
        state = layout.at_cut(by_cut)
        product = self.from_product(state * self.query(x))
        hidden = (self.from_token(x) + self.from_state(state) + product).relu()
        return self.head(hidden + self.residual(hidden).relu())
