"""Trains the similarity network, choosing the width of its space on validation students."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.schemas.records import Item, Strict
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features.content import Lexicon, part_terms, side_terms
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.inference.text_index import TextIndex
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.attempts import Attempts, padded
from tutortrace.training.similarity.network import ItemEncoder, PaperVote, ResidualVote
from tutortrace.training.similarity.priors import cooccurrence_vectors
from tutortrace.training.similarity.shares import MAX_ITEMS, choose_shares

MIN_ATTEMPTS = 5  # for an item to get a vector of its own
CHECK_STEPS, PATIENCE = 25, 4
STUDENTS, CONTEXT = 16, 160  # in a batch, and the attempts of each
WHOLE_CONTEXT = 2000  # when scoring; a longer history is scored in stretches of this


class SimilaritySettings(Strict):
    form: Literal["residual", "paper"] = "residual"
    widths: tuple[PositiveInt, ...] = Field((8, 32), min_length=1)
    """Of the learned space. Validation chooses one."""
    steps: PositiveInt = 400
    """At most, for each width."""
    learning_rate: PositiveFloat = 0.02


@dataclass
class Similarity:
    lexicon: Lexicon
    encoder: ItemEncoder
    vote: nn.Module
    width: int
    loss: float = math.inf
    steps: int = 0
    shares: dict[str, float] = field(
        default_factory=dict
    )  # of a score; `text` is not the encoder's

    @property
    def text_share(self) -> float:
        """Of what the tags leave."""
        return self.shares.get("text", 0.0) / (1 - self.shares.get("tags", 0.0))


def fit_similarity(
    items: Sequence[Item],
    training: Sequence[Attempts],
    validation: Sequence[Attempts],
    settings: SimilaritySettings,
    seed: int,
    stage: Stage,
) -> Similarity:
    """Attempts name items by their place in `items`."""
    counts = np.bincount(np.concatenate([s.item for s in training]), minlength=len(items))
    met = [item for item, count in zip(items, counts, strict=True) if count]
    learned = [items[row] for row in np.flatnonzero(counts >= MIN_ATTEMPTS).tolist()]
    if settings.form == "paper":  # which knows items by their features; an id is the last resort
        learned = [item for item in learned if not side_terms(item) + part_terms(item)]
    lexicon = Lexicon.of(met, [item.item_id for item in learned])
    arrays = lexicon.encode(items)
    is_residual = settings.form == "residual"
    cooccurrence = cooccurrence_vectors(training, arrays["item"]) if is_residual else None
    inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}

    saved, fitted = stage.restore(), []
    steps = saved.get("steps", settings.steps)
    for number, width in enumerate(settings.widths):
        torch.manual_seed(seed)
        vote = ResidualVote() if settings.form == "residual" else PaperVote()
        model = Similarity(lexicon, ItemEncoder(lexicon, width, cooccurrence), vote, width)
        both = nn.ModuleList([model.encoder, vote])
        if str(width) not in saved:
            fitting = _SimilarityTrainer(
                model, inputs, training, validation, settings.learning_rate, seed
            )
            for step in range(1, steps + 1):
                # The first width settles how many steps each one has time for.
                if number == 0 and stage.elapsed * len(settings.widths) >= stage.seconds:
                    steps = step
                if not fitting.step(step, last=step == steps):
                    break
                stage.report((number + step / steps) / len(settings.widths))
            saved |= {"steps": steps, str(width): fitting.best}
            stage.save(saved)
        model.loss, weights = saved[str(width)]
        both.load_state_dict(weights)
        model.steps = steps
        fitted.append(model)
    best = min(fitted, key=lambda model: model.loss)
    best.shares = best.encoder.shares
    if is_residual:
        busiest = np.argsort(-counts, kind="stable")[: min(MAX_ITEMS, len(met))]
        with torch.no_grad():
            parts = best.encoder.parts({name: x[busiest] for name, x in inputs.items()})
        texts = TextIndex().updated(Catalogue().with_items(items))
        rows = texts.catalogue.rows.find(items[place].item_id for place in busiest)
        vectors = {name: x.numpy() for name, x in parts.items()}
        best.shares = choose_shares(vectors | {"text": texts.unit_sketches(rows)})
        best.encoder.shares = {name: best.shares[name] for name in parts}
    return best


class _SimilarityTrainer:
    def __init__(
        self,
        model: Similarity,
        inputs: dict[str, Tensor],
        training: Sequence[Attempts],
        validation: Sequence[Attempts],
        learning_rate: float,
        seed: int,
    ) -> None:
        self.model, self.inputs, self.training, self.validation = (
            model,
            inputs,
            training,
            validation,
        )
        self.both = nn.ModuleList([model.encoder, model.vote])
        groups: list[dict[str, Any]] = [
            {"params": model.encoder.parameters(), "weight_decay": 0.1},
            {"params": model.vote.parameters(), "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(groups, learning_rate, fused=True)
        self.random = np.random.default_rng([seed, 3])
        sizes = np.array([len(student.item) for student in training])
        self.chances = np.maximum(sizes, CONTEXT) / np.maximum(sizes, CONTEXT).sum()
        self.best: tuple[float, dict[str, Tensor]] = math.inf, {}
        self.best_step = 0

    def step(self, number: int, *, last: bool) -> bool:
        """One update, and whether to go on."""
        drawn = self.random.choice(len(self.training), STUDENTS, p=self.chances)
        item, correct, easiness, real = padded([self._stretch(self.training[i]) for i in drawn])
        used, place = item.unique(return_inverse=True)
        vectors = self.model.encoder({name: values[used] for name, values in self.inputs.items()})
        logits = self.model.vote(functional.embedding(place, vectors), correct, easiness, real)
        functional.binary_cross_entropy_with_logits(logits, correct, real).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        if last or number % CHECK_STEPS == 0:
            with torch.no_grad():
                vectors = self.model.encoder(self.inputs)
            loss = measure(*predict(self.model.vote, vectors, self.validation, CONTEXT)).log_loss
            if loss < self.best[0]:
                self.best, self.best_step = (loss, copy.deepcopy(self.both.state_dict())), number
        return not last and number - self.best_step < PATIENCE * CHECK_STEPS

    def _stretch(self, student: Attempts) -> Attempts:
        start = int(self.random.integers(max(1, len(student.item) - CONTEXT + 1)))
        return student.take(np.arange(start, min(start + CONTEXT, len(student.item))))


@torch.no_grad()
def predict(
    vote: nn.Module, vectors: Tensor, students: Sequence[Attempts], context: int = WHOLE_CONTEXT
) -> tuple[np.ndarray, np.ndarray]:
    """Outcome and probability of each attempt, from the student's others. The order is not kept."""
    stretches = [
        student.take(rows)
        for student in students
        for rows in np.array_split(np.arange(len(student.item)), -(-len(student.item) // context))
    ]
    stretches.sort(key=lambda stretch: -len(stretch.item))
    outcomes, probabilities, done = [], [], 0
    while done < len(stretches):
        count = max(1, STUDENTS * CONTEXT // len(stretches[done].item))
        item, correct, easiness, real = padded(stretches[done : done + count])
        outcomes.append(correct[real > 0])
        probabilities.append(vote(vectors[item], correct, easiness, real).sigmoid()[real > 0])
        done += count
    return torch.cat(outcomes).numpy(), torch.cat(probabilities).numpy()
