"""What a long stage needs from its surroundings: a deadline, a progress bar and a checkpoint."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tutortrace.serving.files.writing.outputs import replacing
from tutortrace.training.runtime.ranks import ALONE, Ranks


@dataclass(kw_only=True)
class Stage:
    seconds: float = math.inf
    """That it may take, over all the attempts at it."""
    checkpoint: Path | None = None
    checkpoint_seconds: float = 30.0
    show: Callable[[float, str], None] = lambda done, note: None
    """Is told the share done, and a short note."""
    record: Callable[..., None] = lambda **point: None
    """Is told each point of a learning curve."""
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        self._began = self._saved = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def out_of_time(self) -> bool:
        return not self.has_time_for(0)

    def has_time_for(self, seconds: float) -> bool:
        if not math.isfinite(self.seconds):
            return True
        return self.ranks.broadcast(self.elapsed + seconds < self.seconds)

    def report(self, done: float, note: str = "") -> None:
        self.show(min(1.0, max(done, self.elapsed / max(self.seconds, 1e-9))), note)

    def restore(self) -> dict[str, Any]:
        """What was last saved, if anything. The time that it took counts as spent."""
        state: dict[str, Any] = {}
        if self.checkpoint and self.checkpoint.exists():
            state = torch.load(self.checkpoint, "cpu", weights_only=True)
        state = self.ranks.broadcast(state)
        self._began -= state.pop("elapsed", 0)
        return state

    @property
    def save_due(self) -> bool:
        return time.monotonic() - self._saved >= self.checkpoint_seconds

    def save(self, state: dict[str, Any]) -> None:
        if self.checkpoint:
            # Given a path, torch would not say that the disk is full.
            with replacing(self.checkpoint) as partial, partial.open("wb") as file:
                torch.save(state | {"elapsed": self.elapsed}, file)
        self._saved = time.monotonic()
