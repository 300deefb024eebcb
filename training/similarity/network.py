"""The encoder (eq. 1 to 5) and the two ways of predicting an answer from the others (eq. 6)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.serving.model.features.content import Lexicon
from tutortrace.training.runtime.onnx_graph import Graph

PART_WIDTH = 16
EPSILON = 1e-6


def _unit(x: Tensor) -> Tensor:
    return functional.normalize(x, dim=-1, eps=EPSILON)


class ItemEncoder(nn.Module):
    """The paper's network. It has no biases, so an item that nothing is known about is zero."""

    def __init__(self, lexicon: Lexicon, width: int) -> None:
        super().__init__()
        terms, items = 1 + len(lexicon.terms), 1 + len(lexicon.items)
        # An embedding followed by a linear map (eq. 1, 2) is one table.
        self.part = nn.Parameter(0.1 * torch.randn(terms, PART_WIDTH))
        self.project = nn.Linear(PART_WIDTH, width, bias=False)
        self.side = nn.Parameter(0.1 * torch.randn(terms, width))
        self.offset = nn.Parameter(
            torch.where(torch.arange(items)[:, None] > 0, 0.03 * torch.randn(items, width), 0)
        )

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        def bag(name: str, table: Tensor) -> Tensor:
            codes, weights = inputs[f"{name}_codes"], inputs[f"{name}_weights"]
            return functional.embedding_bag(codes, table, mode="sum", per_sample_weights=weights)

        parts = self.project(bag("part", self.part).tanh())
        offset = functional.embedding(inputs["item"], self.offset, padding_idx=0)
        return _unit((parts + bag("side", self.side) + offset).tanh())

    @torch.no_grad()
    def export(self, cooccurrence: np.ndarray | None = None, share: float = 1.0) -> bytes:
        """Output: `vector`, (items, width).

        With `cooccurrence`, by item code, the network has `share` of a cosine and that has the
        rest. An item without a code is then zero, and is left to be compared by its content.
        """
        graph = Graph()
        op = graph.op
        item = graph.input("item", np.int64, "items")
        for name in ("side", "part"):
            graph.input(f"{name}_codes", np.int64, "items", name)
            graph.input(f"{name}_weights", np.float32, "items", name)

        def bag(name: str, table: Tensor) -> str:
            weights = op("Unsqueeze", f"{name}_weights", [1])
            return op("Squeeze", op("MatMul", weights, op("Gather", table, f"{name}_codes")), [1])

        def unit(x: str) -> str:
            return op("Div", x, op("Max", op("ReduceL2", x, [1]), EPSILON))

        parts = graph.affine(op("Tanh", bag("part", self.part)), self.project.weight)
        total = op("Sum", parts, bag("side", self.side), op("Gather", self.offset, item))
        vector = unit(op("Tanh", total))
        if cooccurrence is not None:
            scales = share**0.5 * (np.arange(len(cooccurrence))[:, None] > 0)
            counted = op("Mul", unit(op("Gather", cooccurrence, item)), (1 - share) ** 0.5)
            learned = op("Mul", vector, op("Gather", scales, item))
            vector = unit(op("Concat", learned, counted, axis=1))
        return graph.finish("vector", vector, "items", "width")


def _others(vectors: Tensor, real: Tensor) -> Tensor:
    """(students, attempts, attempts): positive cosines, less the diagonal and the padding."""
    others = real[:, None, :] * (1 - torch.eye(real.shape[1]))
    return (vectors @ vectors.transpose(1, 2)).relu() * others


class PaperVote(nn.Module):
    """The other answers, as -1 or +1, weighted by similarity."""

    def __init__(self) -> None:
        super().__init__()
        self.log_gain = nn.Parameter(torch.tensor(-2.0))

    def forward(self, vectors: Tensor, correct: Tensor, easiness: Tensor, real: Tensor) -> Tensor:
        return self.log_gain.exp() * (_others(vectors, real) * (2 * correct - 1)[:, None]).sum(2)


class ResidualVote(nn.Module):
    """The others' residuals after item and student, so that only similarity is left to explain.

    The predicted answer enters neither the student's ability nor any residual.
    """

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.tensor([1.0, 1.0, 0.5, 0.0]))
        self.log_prior = nn.Parameter(torch.tensor(0.5))
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))

    def forward(self, vectors: Tensor, correct: Tensor, easiness: Tensor, real: Tensor) -> Tensor:
        mean = easiness.sigmoid()
        margin, variance = real * (correct - mean), real * mean * (1 - mean)
        ability = (margin.sum(1, True) - margin) / (1 + variance.sum(1, True) - variance)
        expected = (
            easiness[:, None, :] + ability[:, :, None]
        ).sigmoid()  # (students, asked, other)
        similar = _others(vectors, real)
        weights = similar * (self.log_sharpness.exp() * (similar - 1)).exp()
        vote = (weights * (correct[:, None, :] - expected)).sum(2)
        vote = vote / (self.log_prior.exp() + (weights * expected * (1 - expected)).sum(2))
        return torch.stack([easiness, ability, vote, real], -1) @ self.mix
