"""What the stages that train and search the network have produced."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.networks import Weights
from tutortrace.training.enas.search import SearchResult
from tutortrace.training.runtime.trainer import FitResult


@dataclass(frozen=True)
class Candidate:
    """A design, trained and joined with the perceptron as it would be served."""

    ensemble: Ensemble
    runs: list[FitResult]
    losses: np.ndarray  # of each validation answer

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def steps(self) -> int:
        return sum(run.steps for run in self.runs)

    @property
    def weights(self) -> Weights:
        return min(self.runs, key=lambda run: run.loss).weights


class NoSearch(Enum):
    """Why there was no search."""

    GIVEN = auto()
    NO_TIME = auto()
    FEW_ANSWERS = auto()


@dataclass
class EnasResult:
    """A stage that did not run leaves None."""

    perceptron: FitResult | None = None
    fixed: Candidate | None = None
    no_search: NoSearch | None = None
    supernet: FitResult | None = None
    search: SearchResult | None = None
    tuned: Candidate | None = None  # the search's winner, or the architecture that was given
    keeps_fixed: bool = False  # although another design was trained

    @property
    def served(self) -> Candidate:
        candidate = self.fixed if self.keeps_fixed else self.tuned or self.fixed
        assert candidate
        return candidate

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for candidate in (self.fixed, self.tuned) if candidate]

    def steps(self) -> dict[str, Any]:
        """Returns the settings that reproduce this result without a time budget."""
        tuning = {"runs": max(len(candidate.runs) for candidate in self.candidates)}
        steps: dict[str, Any] = {"time_budget": None, "finetune": tuning}
        if self.perceptron:
            steps["perceptron"] = {"steps": self.perceptron.steps}
        if self.fixed:
            tuning["fixed_steps"] = self.fixed.steps
            steps["search"] = {"evaluations": 1}
        if self.supernet and self.search:
            steps["supernet"] = {"steps": self.supernet.steps}
            steps["search"] = {"evaluations": len(self.search.scores)}
        if self.tuned:
            tuning["steps"] = self.tuned.steps
        return steps
