"""Joins concurrent predictions into one call, in a few padded shapes, as a GPU needs."""

import threading
from concurrent.futures import Future
from itertools import product
from typing import NamedTuple

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.inputs import Kind
from tutortrace.serving.features.tokens import Tokens
from tutortrace.serving.inference.session import OnnxSession

ROWS, CANDIDATES = (1, 8, 32), (16, 128)  # a call has one of each


class ModelInput(NamedTuple):
    """One student's history tokens, then candidates."""

    tokens: Tokens
    candidates: int
    cut: int

    def alone(self) -> dict[str, np.ndarray]:
        """The graph's inputs for a call of its own."""
        inputs = {str(name): values[None] for name, values in self.tokens.items()}
        return inputs | {"cut": np.full((1, self.candidates), self.cut)}


class Batcher:
    """No request waits for others: a call takes whatever queued while the one before it ran."""

    def __init__(self, session: OnnxSession, window: int) -> None:
        self._session, self._history = session, window - 1
        self._queue: list[tuple[ModelInput, Future[np.ndarray]]] = []
        self._turn, self._busy = threading.Condition(), False

    def warm(self, row: ModelInput) -> None:
        """Runs every shape once. The row must have one candidate."""
        for rows, candidates in product(ROWS, CANDIDATES):
            self._session.run_bound(self._padded([row], rows, candidates))

    def __call__(self, rows: list[ModelInput]) -> list[np.ndarray]:
        """The probabilities of each row, which has at most the largest of `CANDIDATES`."""
        own = [(row, Future[np.ndarray]()) for row in rows]
        with self._turn:
            self._queue += own
        while taken := self._take(own[-1][1]):
            try:
                for (_, result), value in zip(taken, self._run([r for r, _ in taken]), strict=True):
                    result.set_result(value)
            except Exception as error:  # every caller that shared the call is told
                for _, result in taken:
                    result.set_exception(error)
            with self._turn:
                self._busy = False
                self._turn.notify_all()
        return [result.result() for _, result in own]

    def _take(self, last: Future[np.ndarray]) -> list[tuple[ModelInput, Future[np.ndarray]]]:
        """The next call's rows, once the session is free. Empty once ours have been run."""
        with self._turn:
            self._turn.wait_for(lambda: last.done() or not self._busy)
            if last.done():
                return []
            self._busy = True
            taken, self._queue = self._queue[: ROWS[-1]], self._queue[ROWS[-1] :]
            return taken

    def _run(self, rows: list[ModelInput]) -> list[np.ndarray]:
        height = next(size for size in ROWS if size >= len(rows))
        width = next(size for size in CANDIDATES if size >= max(row.candidates for row in rows))
        output = self._session.run_bound(self._padded(rows, height, width))
        return [output[i, : row.candidates] for i, row in enumerate(rows)]

    def _padded(self, rows: list[ModelInput], height: int, width: int) -> dict[str, np.ndarray]:
        """Padding repeats a real token or row. Past every cut, nothing attends to it."""
        rows = rows + rows[:1] * (height - len(rows))
        inputs: dict[str, list[np.ndarray]] = {"cut": [np.full(width, row.cut) for row in rows]}
        for tokens, candidates, _ in rows:
            history = len(next(iter(tokens.values()))) - candidates
            index = np.append(
                np.arange(self._history).clip(max=history - 1),
                history + np.arange(width).clip(max=candidates - 1),
            )
            for name, values in tokens.items():
                if name.spec.kind is Kind.ID_LIST:
                    values = np.pad(values, [(0, 0), (0, limits.SKILLS - values.shape[1])])
                inputs.setdefault(str(name), []).append(values[index])
        return {name: np.stack(values) for name, values in inputs.items()}
