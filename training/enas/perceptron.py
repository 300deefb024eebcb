"""A perceptron that reads one token alone. The model is the mean of it and the Transformer.

It needs no windows, so it trains on shuffled answers, several times faster. It also errs
differently, so it adds more to a Transformer than a second Transformer does.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import Vocabulary
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.extensions import DirectPath, live_logit
from tutortrace.training.enas.model import embedding

PERCEPTRON_SHARE = 0.5  # of the model's output


class Perceptron(nn.Module):
    def __init__(
        self, inputs: Sequence[Input], config: ModelConfig, vocabulary: Vocabulary
    ) -> None:
        super().__init__()
        self.inputs = tuple(inputs)
        narrow_ids = config.model_copy(update={"width": config.perceptron_width})
        wide = narrow_ids.model_copy(update={"id_width": None})
        self.embeddings = nn.ModuleDict(
            {n: embedding(n, vocabulary, narrow_ids if n.spec.id_decay else wide) for n in inputs}
        )
        self.direct = DirectPath(wide)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        """Logits, (batch, history + candidates), as `Network` gives them."""
        embedded = {name: self.embeddings[name](tokens[name]) for name in self.inputs}
        logits = self.direct(embedded)
        return logits + live_logit(tokens) if chosen.corrects_live else logits

    def inherit(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights)
