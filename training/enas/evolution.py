"""Evolutionary search with search-space reduction (the paper's algorithms 1 and 2)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Strict
from tutortrace.training.enas.model import Genome
from tutortrace.training.enas.space import Space
from tutortrace.training.runtime.stage import Stage

RETRIES = 20  # mutations of a child that repeats a scored architecture


class Score(NamedTuple):
    """Of an architecture on validation answers, under the supernet's weights."""

    loss: float
    auc: float
    cost: float  # estimated, to serve, as a multiple of the first seed's


class SearchSettings(Strict):
    """The defaults are the paper's."""

    population: int = Field(20, ge=2)
    generations: NonNegativeInt = 30
    evaluations: PositiveInt | None = None
    """Stop after scoring this many architectures."""
    strategy: Literal["evolution", "random"] = "evolution"
    reduce: bool = True
    seed_design: bool = False
    """Start from a standard design of each family. A change to it must be a sure gain."""
    objective: Literal["auc", "log_loss"] = "auc"
    tolerance: NonNegativeFloat = 0.0
    """What an architecture must gain in the objective to be worth twice the cost to serve."""
    patience: PositiveInt | None = None
    """Stop after this many generations that gain no more than the tolerance."""
    sample: PositiveInt | None = None
    """Score on about this many validation answers, and only the finalists on all."""
    finalists: PositiveInt = 5
    max_parameters: PositiveInt | None = None
    max_latency_ms: PositiveFloat | None = None
    """Of the exported graph on one CPU thread, for a full window and 50 candidates."""

    def fitness(self, score: Score) -> float:
        """With the defaults this is eq. 13, the validation AUC."""
        accuracy = score.auc if self.objective == "auc" else -score.loss
        return accuracy - self.tolerance * math.log2(score.cost)


@dataclass(kw_only=True)
class Evolution:
    space: Space
    score: Callable[[Architecture], Score]
    settings: SearchSettings
    seed: int
    allowed: Callable[[Architecture], bool] = lambda architecture: True
    initial: Sequence[Architecture] = ()  # these and their mutants are half the first generation
    scores: dict[Genome, Score] = field(default_factory=dict)  # in the order of scoring

    def run(self, stage: Stage) -> dict[Architecture, Score]:
        """Returns every scored architecture, in order. A resumed search reuses saved scores."""
        settings = self.settings
        self.random = np.random.default_rng([self.seed, 2])
        saved = stage.restore()
        known: dict[Genome, tuple[float, ...]] = saved.get("scores", {})
        self.feasible: dict[Genome, bool] = saved.get("feasible", {})
        most = settings.evaluations or settings.population * (settings.generations + 1)
        for batch in self._rank_batches(stage.ranks.count, most):
            if unknown := [genome for genome in batch if genome not in known]:
                has_seeds = len(self.scores) >= max(1, len(self.initial))
                if has_seeds and (saved.get("finished") or stage.out_of_time):
                    break
                scores = stage.ranks.map(self.score, [*map(self.space.decode, unknown)])
                known |= zip(unknown, map(tuple, scores), strict=True)
            self.scores |= {genome: Score(*known[genome]) for genome in batch}
            best_auc = max(score.auc for score in self.scores.values())
            stage.report(len(self.scores) / most, f"best AUC {best_auc:.4f}")
            if stage.save_due:
                stage.save({"scores": known, "feasible": self.feasible})
        stage.save({"scores": known, "feasible": self.feasible, "finished": True})
        return {self.space.decode(genome): score for genome, score in self.scores.items()}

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
        # `_unscored` mutates the repeats.
        repeated = islice(cycle(self.initial), max(size // 2, len(self.initial)))
        initial = [self.space.encode(architecture) for architecture in repeated]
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
            best.append(max(map(self._fitness, self.scores)))
            if self._stalled(best):
                return
            if self.settings.strategy == "random":
                yield self._unscored([self.space.sample(self.random) for _ in range(size)])
                continue
            scored = len(self.scores)
            variants = self._variants(max(population, key=self._fitness))
            yield self._unscored((variants + self._offspring(population))[:size])
            if len(self.scores) == scored:  # the space is used up
                return
            everyone = {g: self._fitness(g) for g in population + list(self.scores)[scored:]}
            if self.settings.reduce:
                self.space = reduced(self.space, everyone)
            population = sorted(everyone, key=everyone.__getitem__, reverse=True)[:size]

    def _fitness(self, genome: Genome) -> float:
        return self.settings.fitness(self.scores[genome])

    def _stalled(self, best: list[float]) -> bool:
        patience = self.settings.patience or len(best)
        return len(best) > patience and best[-1] - best[-1 - patience] <= self.settings.tolerance

    def _variants(self, genome: Genome) -> list[Genome]:
        """Returns those not yet scored with another width, fusion or paths.

        These genes matter most, and a short search would often miss them by mutation alone.
        """
        variants = (
            self.space.repair((*genome[:gene], choice, *genome[gene + 1 :]), self.random)
            for gene in reversed(range(self.space.papers_genes, len(genome)))
            for choice in self.space.choices[gene]
        )
        return [variant for variant in variants if variant not in self.scores]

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
