"""Evolutionary search with search-space reduction (the paper's algorithms 1 and 2)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Strict
from tutortrace.training.enas.calibration import log_loss, losses
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.model import Genome, fitness
from tutortrace.training.enas.networks import Components, Weights
from tutortrace.training.enas.selection import (
    Shuffled,
    cheapest_within,
    is_sure_gain,
    pareto_front,
    pruned,
    restricted,
)
from tutortrace.training.enas.space import Space
from tutortrace.training.runtime.stage import Stage

Score = Callable[[Architecture], float]
RETRIES = 20  # mutations of a child that repeats a scored architecture
NOISE_INPUT = 0.25  # of the tolerance: an input is noise if shuffling it costs less
MAX_RANDOM = 100  # evaluations of the random search that the report shows


class SearchSettings(Strict):
    """The defaults are the paper's."""

    population: int = Field(20, ge=2)
    generations: NonNegativeInt = 30
    evaluations: PositiveInt | None = None
    """Stop after scoring this many architectures."""
    strategy: Literal["evolution", "random"] = "evolution"
    reduce: bool = True
    seed_design: bool = False
    """Seed the first population with the fixed design. Also accepted as `founder`."""
    tolerance: NonNegativeFloat = 0.0
    """The AUC that counts as noise. The cheapest architecture within it of the best wins."""
    patience: PositiveInt | None = None
    """Stop after this many generations that gain no more than the tolerance."""
    sample: PositiveInt | None = None
    """Score on about this many validation answers, and only the finalists on all."""
    finalists: PositiveInt = 5
    max_parameters: PositiveInt | None = None
    max_latency_ms: PositiveFloat | None = None
    """Of the exported graph on one CPU thread, for a full window and 50 candidates."""

    @model_validator(mode="before")
    @classmethod
    def _accept_released_name(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and "founder" in settings:
            settings = dict(settings)
            settings["seed_design"] = settings.pop("founder")
        return settings


@dataclass(frozen=True)
class SearchResult:
    winner: Architecture
    # The next two have an entry for each architecture, in the order of scoring.
    scores: list[float]  # validation AUC under the supernet's weights
    costs: list[float]  # estimated, as a share of the fixed design's
    unpruned: Architecture  # that the winner was pruned from
    winner_index: int  # its place in the lists
    keeps_fixed: bool  # whether the winner is the fixed design
    random_scores: list[float]  # of a random search, for comparison


def search_supernet(
    parts: Components,
    weights: Weights,
    settings: SearchSettings,
    stage: Stage,
    *,
    final: bool = True,
) -> SearchResult:
    """Scores architectures on a sample of the validation answers, and the finalists on all.

    A `final` winner will not be compared with the fixed design after training, so it is here.
    """
    space, config, sample = parts.space, parts.networks.config, parts.sample
    supernet = parts.networks.supernet(space, weights)
    fixed_cost = estimated_cost(space.fixed(), config)

    def cost(architecture: Architecture) -> float:
        return estimated_cost(architecture, config) / fixed_cost

    search = Search(
        space=space,
        score=cache(lambda architecture: fitness(supernet, architecture, sample)),
        settings=settings,
        seed=parts.setup.seed,
        initial=[space.fixed()] if settings.seed_design else [],
        allowed=parts.within_limits,
        penalty=lambda architecture: 2 * settings.tolerance * cost(architecture),
    )
    scored = search.run(stage)
    designs, scores = [design for design, _ in scored], [score for _, score in scored]
    costs = [*map(cost, designs)]
    finalists = sorted(range(len(scores)), key=lambda number: -scores[number])[: settings.finalists]
    if settings.tolerance:
        finalists = pareto_front(scores, costs)[-settings.finalists :]
    whole = max(sample, parts.validation, key=lambda answers: len(answers.rows))
    aucs = stage.ranks.map(lambda n: fitness(supernet, designs[n], whole), finalists)
    winner = finalists[cheapest_within(settings.tolerance, aucs, [costs[n] for n in finalists])]

    def loss(architecture: Architecture, network: nn.Module = supernet) -> float:
        logits = whole.logits(network, architecture).numpy()
        return stage.ranks.broadcast(log_loss(whole.correct, logits))

    def loss_and_cost(architecture: Architecture) -> float:
        return loss(architecture) + settings.tolerance * cost(architecture)

    design = designs[winner]
    if settings.tolerance and len(designs) > 1:
        # Pruning comes first. Shared weights may not suit the few inputs that are left afterwards,
        # and every operation would then seem useless.
        design = pruned(design, space, loss_and_cost)
        limit = loss(design) + NOISE_INPUT * settings.tolerance
        needed = [n for n in design.embedded if loss(design, Shuffled(supernet, n)) > limit]
        design = restricted(design, needed)
        design = design if parts.within_limits(design) else designs[winner]
    if settings.tolerance and final and designs[0] == space.fixed():
        # Shared weights underrate a pruned design, so the one that it came from is compared.
        own, fixed = (
            losses(whole.correct, whole.logits(supernet, designs[n]).numpy()) for n in (winner, 0)
        )
        sure = is_sure_gain(
            own - fixed, whole.students, settings.tolerance, cheaper=cost(design) < 1
        )
        if not stage.ranks.broadcast(sure):
            design, winner = designs[0], 0

    # For the report, random search gets as many evaluations. It shares the first generation.
    changes = {"strategy": "random", "patience": None}
    random = settings.model_copy(update=changes | {"evaluations": min(len(scores), MAX_RANDOM)})
    time_left = Stage(seconds=stage.seconds - stage.elapsed, ranks=stage.ranks)
    drawn = replace(search, space=space, settings=random, scores={}).run(time_left)
    return SearchResult(
        design,
        scores,
        costs,
        designs[winner],
        winner,
        design == space.fixed(),
        [score for _, score in drawn],
    )


@dataclass(kw_only=True)
class Search:
    space: Space
    score: Score
    settings: SearchSettings
    seed: int
    allowed: Callable[[Architecture], bool] = lambda architecture: True
    initial: Sequence[Architecture] = ()  # start in the population, beside random ones
    penalty: Score = lambda architecture: 0.0  # comes off a score when parents are selected
    scores: dict[Genome, float] = field(default_factory=dict)  # in the order of scoring

    def run(self, stage: Stage) -> list[tuple[Architecture, float]]:
        """Returns every scored architecture, in order. A resumed search reuses saved scores."""
        settings = self.settings
        self.random = np.random.default_rng([self.seed, 2])
        saved = stage.restore()
        known: dict[Genome, float] = saved.get("scores", {})
        self.feasible: dict[Genome, bool] = saved.get("feasible", {})
        most = settings.evaluations or settings.population * (settings.generations + 1)
        for turn in self._rank_batches(stage.ranks.count, most):
            if unknown := [genome for genome in turn if genome not in known]:
                if self.scores and (saved.get("finished") or stage.out_of_time):
                    break
                scores = stage.ranks.map(self.score, [*map(self.space.decode, unknown)])
                known |= zip(unknown, scores, strict=True)
            self.scores |= {genome: known[genome] for genome in turn}
            stage.report(len(self.scores) / most, f"best AUC {max(self.scores.values()):.4f}")
            if stage.save_due:
                stage.save({"scores": known, "feasible": self.feasible})
        stage.save({"scores": known, "feasible": self.feasible, "finished": True})
        return [(self.space.decode(genome), score) for genome, score in self.scores.items()]

    def _rank_batches(self, size: int, most: int) -> Iterator[list[Genome]]:
        """Yields the genomes to score, in batches of one for each rank."""
        for generation in self._generations():
            generation = generation[: most - len(self.scores)]
            yield from (generation[i : i + size] for i in range(0, len(generation), size))
            if len(self.scores) == most:
                return

    def _generations(self) -> Iterator[list[Genome]]:
        """Yields each generation's new genomes. The caller scores them before it asks again."""
        size = self.settings.population
        initial = [self.space.encode(architecture) for architecture in self.initial]
        drawn = [self.space.sample(self.random) for _ in range(size - len(initial))]
        yield self._unscored(initial + drawn)
        if not self.scores:
            raise TutorTraceError(
                "No architecture is within the limit on parameters or latency. "
                "Raise it, or make the network narrower."
            )
        population = list(self.scores)
        best: list[float] = []
        for _ in range(self.settings.generations):
            best.append(max(self.scores.values()))
            if self._stalled(best):
                return
            if self.settings.strategy == "random":
                yield self._unscored([self.space.sample(self.random) for _ in range(size)])
                continue
            scored = len(self.scores)
            yield self._unscored(self._offspring(population))
            if len(self.scores) == scored:  # the space is used up
                return
            everyone = {g: self._fitness(g) for g in population + list(self.scores)[scored:]}
            if self.settings.reduce:
                self.space = reduced(self.space, everyone)
            population = sorted(everyone, key=everyone.__getitem__, reverse=True)[:size]

    def _fitness(self, genome: Genome) -> float:
        return self.scores[genome] - self.penalty(self.space.decode(genome))

    def _stalled(self, best: list[float]) -> bool:
        patience = self.settings.patience or len(best)
        return len(best) > patience and best[-1] - best[-1 - patience] <= self.settings.tolerance

    def _offspring(self, population: list[Genome]) -> list[Genome]:
        def tournament() -> Genome:
            rivals = [population[i] for i in self.random.integers(len(population), size=2)]
            return max(rivals, key=self._fitness)

        children: list[Genome] = []
        while len(children) < self.settings.population:
            mother, father = tournament(), tournament()
            point = self.random.integers(1, len(mother))
            children += [mother[:point] + father[point:], father[:point] + mother[point:]]
        return [self._mutated(child) for child in children[: self.settings.population]]

    def _mutated(self, genome: Genome) -> Genome:
        """One gene in a genome changes, on average. One with more choices changes more often."""
        alternatives = sum(len(choices) - 1 for choices in self.space.choices)
        genes = list(genome)
        for gene, choices in enumerate(self.space.choices):
            if self.random.random() * alternatives < len(choices) - 1:
                others = [choice for choice in choices if choice != genes[gene]]
                genes[gene] = others[self.random.integers(len(others))]
        return self.space.repair(tuple(genes), self.random)

    def _unscored(self, genomes: list[Genome]) -> list[Genome]:
        unscored = []
        for genome in genomes:
            for _ in range(RETRIES):
                fitting = self._shrink_to_limits(genome)
                if fitting is None:
                    break
                if fitting not in self.scores and fitting not in unscored:
                    unscored.append(fitting)
                    break
                genome = self._mutated(fitting)
        return unscored

    def _shrink_to_limits(self, genome: Genome) -> Genome | None:
        """Drops inputs and operations at random until the architecture is within the limits."""
        for gene in [None, *self.random.permutation(len(genome))]:
            if gene is not None:
                smallest = self.space.choices[gene][0]
                genome = (*genome[:gene], smallest, *genome[gene + 1 :])
                genome = self.space.repair(genome, self.random)
            if genome not in self.feasible:
                self.feasible[genome] = self.allowed(self.space.decode(genome))
            if self.feasible[genome]:
                return genome
        return None


def reduced(space: Space, scores: dict[Genome, float]) -> Space:
    """Removes the two worst choices, then the worst of the gene whose choices differ most."""
    genomes, values = np.array(list(scores)), np.array(list(scores.values()))

    def mean_scores(gene: int) -> dict[int, float]:
        held = {choice: values[genomes[:, gene] == choice] for choice in space.choices[gene]}
        return {choice: float(held[choice].mean()) for choice in held if len(held[choice])}

    for by_spread in (False, False, True):
        ranked = []
        for gene in range(len(space.choices)):
            means = mean_scores(gene)
            if len(means) > 1:  # with one choice held, there is nothing to compare it to
                worst = min(means, key=means.__getitem__)
                rank = -float(np.std(list(means.values()))) if by_spread else means[worst]
                ranked.append((rank, gene, worst))
        smaller = (space.without(gene, choice) for _, gene, choice in sorted(ranked))
        space = next(filter(None, smaller), space)
    return space
