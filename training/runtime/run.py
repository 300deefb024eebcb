"""A training run's clock and checkpoints, shared out among its stages."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.stage import Stage

Show = Callable[[float, str], None]
Bar = Callable[[str], AbstractContextManager[Show]]
STALE_DAYS = 14  # after which an abandoned run's checkpoints are removed


def no_bar(name: str) -> AbstractContextManager[Show]:
    return nullcontext(lambda done, note: None)


@dataclass(kw_only=True)
class Run:
    checkpoints: Path | None = None
    bar: Bar = no_bar
    events: Callable[..., None] = lambda event, **values: None
    began: float = field(default_factory=time.monotonic)
    budget: float = math.inf
    checkpoint_seconds: float = 30.0
    _used: list[Path] = field(default_factory=list)

    def follow(self, time_budget: float | None, checkpoint_seconds: float) -> None:
        self.budget, self.checkpoint_seconds = time_budget or math.inf, checkpoint_seconds

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @contextmanager
    def stage(
        self,
        name: str,
        depends_on: Any,
        share: float = 1.0,
        reserve: float = 0.0,
        ranks: Ranks = ALONE,
    ) -> Iterator[Stage]:
        """Gives a stage a share of the time that is left, less `reserve` seconds for the end.

        Its checkpoint is named after what it depends on, so only the same work resumes it.
        """
        path = None
        if self.checkpoints and ranks.is_main:
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            key = hashlib.sha256(json.dumps(depends_on, sort_keys=True).encode()).hexdigest()
            path = self.checkpoints / f"{name}-{key[:20]}.pt"
            self._used.append(path)
        resumed = " (resumed)" if path and path.exists() else ""
        with self.bar(name + resumed) as show:
            entered = time.monotonic()
            stage = Stage(
                seconds=share * (self.budget - self.elapsed - reserve),
                checkpoint=path,
                checkpoint_seconds=self.checkpoint_seconds,
                show=show,
                record=partial(self.events, "check", stage=name),
                ranks=ranks,
            )
            yield stage
        self.began -= max(0.0, stage.elapsed - (time.monotonic() - entered))  # earlier attempts

    def clean_up(self) -> None:
        """Once the bundle is safe."""
        oldest = time.time() - STALE_DAYS * 86_400
        for path in self.checkpoints.glob("*") if self.checkpoints else ():
            # A kill may have left a partial file, whose name ends as its checkpoint's does.
            own = path.name.endswith(tuple(used.name for used in self._used))
            if own or path.stat().st_mtime < oldest:
                path.unlink(missing_ok=True)
