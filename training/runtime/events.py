"""A run's progress and curves as JSON Lines, for other programs to follow."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tutortrace.schemas import clock
from tutortrace.training.runtime.run import Bar, Show

PROGRESS_SECONDS = 1.0  # between a stage's lines


class Events:
    """Appends to the file, so that a resumed run's lines follow those of its first attempt."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def __enter__(self) -> Self:
        self("started")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self("ended", outcome="failed", version=None, detail=str(error) or type(error).__name__)

    def __call__(self, event: str, **values: Any) -> None:
        if self._path:
            line = json.dumps({"time": clock.to_iso(clock.now()), "event": event} | values)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")

    def following(self, bar: Bar) -> Bar:
        """Returns a progress bar that also writes events."""

        @contextmanager
        def both(name: str) -> Iterator[Show]:
            stage, written = name.partition(" ")[0], time.monotonic()

            def show(done: float, note: str) -> None:
                nonlocal written
                shown(done, note)
                if time.monotonic() - written >= PROGRESS_SECONDS:
                    written = time.monotonic()
                    self("progress", stage=stage, done=round(done, 4))

            self("stage_started", stage=stage, resumed=stage != name)
            with bar(name) as shown:
                yield show
            self("stage_ended", stage=stage)

        return both
