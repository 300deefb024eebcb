"""The search under the supernet's weights: evolution, then the choice of the winner."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.manifest import SearchSummary
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.calibration import losses
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.evolution import Evolution, Score, SearchSettings
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.space import Space
from tutortrace.training.enas.supernet import Weights
from tutortrace.training.runtime.stage import Stage

STANDARD_ERRORS = 2.0  # by which a change to a seed must gain, since it is the best of many


@dataclass(frozen=True)
class SearchResult:
    winner: Architecture
    seeds: list[Architecture]
    scores: dict[Architecture, Score]  # on the sample, in the order of scoring
    evolved: int  # how many of those the evolution scored
    summary: SearchSummary

    def json_lines(self) -> bytes:
        lines = (
            {"architecture": architecture.model_dump(mode="json")}
            | score._asdict()
            | {"is_seed": architecture in self.seeds, "is_winner": architecture == self.winner}
            for architecture, score in self.scores.items()
        )
        return "".join(json.dumps(line) + "\n" for line in lines).encode()


def search_supernet(
    components: Components, weights: Weights, settings: SearchSettings, stage: Stage
) -> SearchResult:
    """Scores architectures on a sample of the validation answers, and the finalists on all."""
    space, sample, ranks = components.space, components.sample, stage.ranks
    whole = max(sample, components.validation, key=lambda answers: len(answers.rows))
    supernet = components.networks.supernet(space, weights)

    def cost(architecture: Architecture) -> float:
        config = components.networks.config
        return estimated_cost(architecture, config) / estimated_cost(space.seeds()[0], config)

    def score(architecture: Architecture, answers: ValidationSet, logits: np.ndarray) -> Score:
        metrics = measure(answers.correct, expit(logits.astype(np.float64)), answers.credit)
        return Score(metrics.log_loss, metrics.auc or 0.5, cost(architecture))

    def on_sample(architecture: Architecture) -> Score:
        return score(architecture, sample, sample.logits(supernet, architecture).numpy())

    @cache
    def whole_logits(architecture: Architecture) -> np.ndarray:
        return ranks.broadcast(whole.logits(supernet, architecture).numpy())

    def on_whole(architecture: Architecture) -> Score:
        return score(architecture, whole, whole_logits(architecture))

    def is_sure_gain(changed: Architecture, plain: Architecture) -> bool:
        if plain not in scores:
            if not components.within_limits(plain):
                return True
            scores[plain] = on_sample(plain)
        before, after = (losses(whole.credit, whole_logits(a)) for a in (plain, changed))
        gain = settings.fitness(on_whole(changed)) - settings.fitness(on_whole(plain))
        return gain > STANDARD_ERRORS * standard_error(before - after, whole.students)

    def fittest(architectures: list[Architecture]) -> Architecture:
        return max(architectures, key=lambda architecture: settings.fitness(on_whole(architecture)))

    seeds = space.seeds() if settings.seed_design else []
    evolution = Evolution(
        space=space,
        score=on_sample,
        settings=settings,
        seed=components.setup.seed,
        initial=seeds,
        allowed=components.within_limits,
    )
    scores = evolution.run(stage)
    evolved, seeds = len(scores), [seed for seed in seeds if seed in scores]
    ranked = sorted(scores, key=lambda architecture: -settings.fitness(scores[architecture]))
    winner = fittest(ranked[: settings.finalists] + seeds)
    best_seed = fittest(seeds) if seeds else None
    if best_seed:
        # A costlier seed must also be a sure gain on the cheapest.
        if best_seed != seeds[0] and not is_sure_gain(best_seed, seeds[0]):
            best_seed = seeds[0]
        winner = with_sure_changes(best_seed, winner, space, is_sure_gain)
    summary = SearchSummary(
        evaluations=len(scores),
        seed_loss=on_whole(best_seed).loss if best_seed else None,
        winner_loss=on_whole(winner).loss,
        winner_is_seed=winner in seeds,
    )
    return SearchResult(winner, seeds, scores, evolved, summary)


def with_sure_changes(
    seed: Architecture,
    best: Architecture,
    space: Space,
    is_sure_gain: Callable[[Architecture, Architecture], bool],
) -> Architecture:
    """Undoes each of `best`'s changes to the seed that does not surely pay by itself.

    Evolution also picks up changes that only suit the noise of the validation answers.
    """
    for gene, choice in reversed(list(enumerate(space.encode(seed)))):
        genome = space.encode(best)
        undone = (*genome[:gene], choice, *genome[gene + 1 :])
        if space.has_inputs(undone):
            plain = space.decode(undone)
            best = plain if plain == best or not is_sure_gain(best, plain) else best
    return best if best == seed or is_sure_gain(best, seed) else seed


def standard_error(values: np.ndarray, students: np.ndarray) -> float:
    """Returns the standard error of the mean of a value for each answer, clustered by student.

    A few students can agree by chance, so it is never less than that of independent answers.
    """
    centred = values - values.mean()
    by_student = np.bincount(np.unique(students, return_inverse=True)[1], centred)
    return float(max(np.linalg.norm(by_student), np.linalg.norm(centred)) / len(values))
