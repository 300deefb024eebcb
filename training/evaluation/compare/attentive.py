"""SAKT (Pandey and Karypis 2019) and AKT (Ghosh, Heffernan and Lan 2020), for comparisons only.

As in DKT, step t of the history holds answer t - 1, and a token sees the steps up to its cut.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.device import Device
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import FIRST
from tutortrace.training.enas.extensions import Layout

WIDTH, HEADS, DROPOUT = 64, 4, 0.2


def _table(rows: int, width: int = WIDTH) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.1)
    return table


def _previous(codes: Tensor, layout: Layout) -> Tensor:
    """The code of the answer that each step holds. At step 0 it lies outside the window."""
    return functional.pad(codes, (1, 0))[:, : layout.history]


def _gaps(position: Tensor, layout: Layout) -> Tensor:
    """(batch, 1, tokens, history): how far each step lies before a token. Negative is unseen."""
    return position[:, None, :, None] - torch.arange(layout.history, device=position.device)


class _Block(nn.Module):
    """Attention, then a feed-forward layer, each with a residual connection and a layer norm."""

    def __init__(self, monotonic: bool) -> None:
        super().__init__()
        self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.query = self.key if monotonic else nn.Linear(WIDTH, WIDTH)  # AKT shares the two
        self.decay = nn.Parameter(torch.zeros(HEADS, 1, 1)) if monotonic else None
        self.ffn = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, gaps: Tensor) -> Tensor:
        q, k, v = (  # each (batch, heads, tokens, width / heads)
            projected.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projected in (self.query(x), self.key(keys), self.value(values))
        )
        scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
        if self.decay is not None:
            # AKT's distance: the gap, times the attention that the steps in between attract.
            with torch.no_grad():
                between = 1 - scores.masked_fill(gaps < 0, -torch.inf).softmax(-1).cumsum(-1)
                distance = (gaps.clamp(min=0) * between.clamp(min=0)).sqrt()
            scores = scores * (-functional.softplus(self.decay) * distance).exp()
        mixed = scores.masked_fill(gaps < 0, -torch.inf).softmax(-1) @ v
        x = self.norms[0](x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))
        return self.norms[1](x + self.dropout(self.ffn(x)))


class Sakt(nn.Module):
    """The asked concept attends to the earlier (concept, answer) pairs."""

    def __init__(self, concept: Input, concepts: int, window: int) -> None:
        super().__init__()
        self.concept = concept
        self.asked, self.pairs = _table(concepts), _table(2 * concepts)
        self.positions, self.block = _table(window + 1), _Block(monotonic=False)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        concept = tokens[self.concept].long()
        layout = Layout.of(concept.shape[1], cut)
        right = tokens[Input.ANSWER][:, : layout.history] > FIRST
        past = self.pairs(2 * _previous(concept, layout) + right)
        past = past + self.positions.weight[: layout.history]
        x = self.block(self.asked(concept), past, past, _gaps(layout.position, layout))
        return self.head(x).squeeze(-1)


class Akt(nn.Module):
    """Rasch embeddings, an encoder each for questions and answers, and a knowledge retriever."""

    def __init__(self, concept: Input, concepts: int, items: int) -> None:
        super().__init__()
        self.concept = concept
        self.concepts, self.variations = _table(concepts), _table(concepts)
        self.answers, self.answer_variations = _table(2), _table(2 * concepts)
        # Under this name, the trainer gives the items' difficulties the decay of an id table.
        self.embeddings = nn.ModuleDict(
            {Input.ITEM: nn.ParameterDict({"table": torch.zeros(items, 1)})}
        )
        self.questions, self.knowledge, self.retriever = (_Block(monotonic=True) for _ in range(3))
        self.head = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, 1)
        )

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        concept, item = tokens[self.concept].long(), tokens[Input.ITEM].long()
        layout = Layout.of(concept.shape[1], cut)
        right = (tokens[Input.ANSWER][:, : layout.history] > FIRST).long()
        difficulty = self.get_parameter("embeddings.item.table")

        def question(concept: Tensor, item: Tensor) -> Tensor:
            return self.concepts(concept) + difficulty[item] * self.variations(concept)

        earlier, earlier_item = _previous(concept, layout), _previous(item, layout)
        asked, past = question(concept, item), question(earlier, earlier_item)
        answered = self.concepts(earlier) + self.answers(right)
        answered = answered + difficulty[earlier_item] * self.answer_variations(2 * earlier + right)
        gaps = _gaps(layout.position, layout)
        among_steps = gaps[:, :, : layout.history]
        state = self.retriever(
            self.questions(asked, past, past, gaps),
            self.questions(past, past, past, among_steps),
            self.knowledge(answered, answered, answered, among_steps),
            gaps,
        )
        return self.head(torch.cat([state, asked], -1)).squeeze(-1)


class TorchSession:
    """Runs one of these networks where an onnxruntime session would run an exported graph."""

    device = Device.CPU

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        self.network, self.architecture = network.cpu().eval(), architecture

    @torch.no_grad()
    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        tokens = {name: torch.from_numpy(inputs[name]) for name in self.architecture.inputs}
        logits = self.network(tokens, torch.from_numpy(inputs["cut"]), self.architecture)
        return logits[:, -inputs["cut"].shape[1] :].sigmoid().numpy()
