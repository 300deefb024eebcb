"""Trains the similarity network, and has held-out answers weigh it against the other signals."""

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

from tutortrace.schemas.manifest import SimilarityWeights
from tutortrace.schemas.records import Item, Strict
from tutortrace.serving.model.features.content import Lexicon, part_terms, side_terms
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.similarity import ItemEmbedder
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.attempts import Attempts, padded
from tutortrace.training.similarity.features import feature_lifts, feature_weights
from tutortrace.training.similarity.network import ItemEncoder, PaperVote, ResidualVote
from tutortrace.training.similarity.priors import cooccurrence_vectors, surprise_vectors
from tutortrace.training.similarity.shares import SHARES, ShareChooser
from tutortrace.training.similarity.surprises import Lift, Surprises

MIN_ATTEMPTS = 5  # for an item to get a vector of its own
CHECK_STEPS, PATIENCE = 25, 4
STUDENTS, CONTEXT = 16, 160  # in a batch, and the attempts of each
CHECKING_ATTEMPTS, JUDGING_ATTEMPTS = 30_000, 500_000  # at most, for the network and the shares
WHOLE_CONTEXT = 2000  # when scoring; a longer history is scored in stretches of this


class SimilaritySettings(Strict):
    form: Literal["residual", "paper"] = "residual"
    widths: tuple[PositiveInt, ...] = Field((32,), min_length=1)
    """Of the learned space. Validation chooses one."""
    steps: PositiveInt = 400
    """At most, for each width."""
    learning_rate: PositiveFloat = 0.01


@dataclass
class Similarity:
    lexicon: Lexicon
    encoder: ItemEncoder
    vote: nn.Module
    width: int
    loss: float = math.inf
    steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)  # epoch and AUCs, at each check
    lifts: dict[str, Lift] = field(default_factory=dict)  # of the features
    cooccurrence: np.ndarray | None = None  # by item code; the paper's form has none
    learned_share: float = 1.0  # of behaviour, which co-occurrence has the rest of
    weights: SimilarityWeights | None = None

    def export(self) -> bytes:
        return self.encoder.export(self.cooccurrence, self.learned_share)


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
    checking = _sample(validation, CHECKING_ATTEMPTS)
    if settings.form == "paper":  # which knows items by their features; an id is the last resort
        bare = [item.item_id for item in learned if not side_terms(item) + part_terms(item)]
        return _fit_network(items, Lexicon.of(met, bare), training, checking, settings, seed, stage)

    surprises, has_code = Surprises.of(training), counts >= MIN_ATTEMPTS
    lifts = feature_lifts(items, surprises)
    features = feature_weights(lifts)
    lexicon = Lexicon.of(met, [item.item_id for item in learned], features)
    start = surprise_vectors(surprises, len(items), max(settings.widths))[has_code]
    model = _fit_network(items, lexicon, training, checking, settings, seed, stage, start)

    codes = np.cumsum(has_code) * has_code
    model.lifts, model.cooccurrence = lifts, cooccurrence_vectors(training, codes)
    judging = map(Surprises.of, (_sample(training, JUDGING_ATTEMPTS), validation))
    chooser = ShareChooser(items, features, *judging)

    def behaviour() -> np.ndarray:
        return ItemEmbedder(OnnxSession(model.export()), lexicon)(chooser.items)

    model.learned_share = 0.5  # for a start, so that each block has its vectors
    model.learned_share = chooser.learned_share(*np.split(behaviour(), [model.width], axis=1))
    signals = chooser.weights(behaviour(), is_fitted=model.learned_share > SHARES[0])
    model.weights = SimilarityWeights(signals=signals, features=features)
    return model


def _sample(students: Sequence[Attempts], attempts: int) -> list[Attempts]:
    """Returns the same few students every time, with about this many attempts."""
    shuffled = [students[i] for i in np.random.default_rng(0).permutation(len(students))]
    return shuffled[: 1 + (np.cumsum([len(s.item) for s in shuffled]) < attempts).sum()]


def _fit_network(
    items: Sequence[Item],
    lexicon: Lexicon,
    training: Sequence[Attempts],
    validation: Sequence[Attempts],
    settings: SimilaritySettings,
    seed: int,
    stage: Stage,
    start: np.ndarray | None = None,
) -> Similarity:
    """`start` has the first offsets of the lexicon's items."""
    inputs = {name: torch.from_numpy(array) for name, array in lexicon.encode(items).items()}
    saved, fitted = stage.restore(), []
    steps = saved.get("steps", settings.steps)
    for number, width in enumerate(settings.widths):
        torch.manual_seed(seed)
        vote = ResidualVote() if settings.form == "residual" else PaperVote()
        model = Similarity(lexicon, ItemEncoder(lexicon, width), vote, width)
        if start is not None:
            model.encoder.offset.data[1:] += torch.from_numpy(start[:, :width])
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
            saved |= {"steps": steps, str(width): (*fitting.best, model.curve)}
            stage.save(saved)
        model.loss, weights, model.curve = saved[str(width)]
        both.load_state_dict(weights)
        model.steps = steps
        fitted.append(model)
    return min(fitted, key=lambda model: model.loss)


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
        self.best_step, self.epoch, self.attempts = 0, 0.0, int(sizes.sum())
        self.batches: list[tuple[Tensor, Tensor]] = []  # outcomes and logits since the last check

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
        self.epoch += float(real.sum()) / self.attempts
        self.batches.append((correct[real > 0], logits.detach()[real > 0]))
        if last or number % CHECK_STEPS == 0:
            loss = self._check()
            if loss < self.best[0]:
                self.best, self.best_step = (loss, copy.deepcopy(self.both.state_dict())), number
        return not last and number - self.best_step < PATIENCE * CHECK_STEPS

    @torch.no_grad()
    def _check(self) -> float:
        """Adds a point to the curve, and returns the validation loss."""
        vectors = self.model.encoder(self.inputs)
        validation = measure(*predict(self.model.vote, vectors, self.validation, CONTEXT))
        correct, logits = map(torch.cat, zip(*self.batches, strict=True))
        training, self.batches = measure(correct.numpy(), logits.sigmoid().numpy()), []
        aucs = {"training": training.auc, "validation": validation.auc}
        point = {kind: math.nan if auc is None else float(auc) for kind, auc in aucs.items()}
        self.model.curve.append({"epoch": self.epoch} | point)
        return validation.log_loss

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
