"""What the stages that search for the network and train it have produced."""

from dataclasses import dataclass
from typing import Any

from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.search import SearchResult
from tutortrace.training.runtime.trainer import FitResult


@dataclass(frozen=True)
class EnasResult:
    supernet: FitResult | None  # these two are None if the architecture was given
    search: SearchResult | None
    runs: list[FitResult]
    model: Ensemble

    def steps(self) -> dict[str, Any]:
        """Returns the settings that reproduce this result without a time budget."""
        finetune = {"runs": len(self.runs), "steps": sum(run.steps for run in self.runs)}
        settings: dict[str, Any] = {"time_budget": None, "finetune": finetune}
        if self.supernet and self.search:
            settings["supernet"] = {"steps": self.supernet.steps}
            settings["search"] = {"evaluations": self.search.evolved}
        return settings
