"""Runs only a window's new tokens, from the keys, values and taps kept of its earlier ones.

What was kept is used as far as the window's tokens are still the same, value for value. So no
change of an answer, an item or the window's start can make it stale.
"""

from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.inputs import Kind
from tutortrace.serving.features.tokens import Tokens
from tutortrace.serving.inference.batching import ModelInput
from tutortrace.serving.inference.session import OnnxSession


@dataclass
class KeyValues:
    """Of one student. Only one thread at a time may use it."""

    values: np.ndarray  # (the graph's past inputs, window, width)
    tokens: Tokens = field(default_factory=dict)  # of the history that it holds

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(values.nbytes for values in self.tokens.values())

    def shared_with(self, history: Tokens) -> int:
        """Returns how many tokens both histories begin with."""
        if not self.tokens:
            return 0
        shared = min(len(next(iter(tokens.values()))) for tokens in (self.tokens, history))
        for name, now in history.items():
            now, then = now[:shared], self.tokens[name][:shared]
            if name.spec.kind is Kind.ID_LIST:  # these are padded to a call's longest list
                width = max(now.shape[1], then.shape[1])
                now, then = (np.pad(a, [(0, 0), (0, width - a.shape[1])]) for a in (now, then))
            differing = np.nonzero(now != then)[0]
            shared = int(differing[0]) if len(differing) else shared
        return shared


class StepSession(OnnxSession):
    def run_all(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Returns the probabilities, then a present value for each past one."""
        return self._session.run(None, inputs)

    def past_widths(self) -> dict[str, int]:
        return {
            v.name: v.shape[-1] for v in self._session.get_inputs() if v.name.startswith("past_")
        }


class StepNetwork:
    def __init__(self, session: StepSession, window: int) -> None:
        self._session, self._window = session, window
        pasts = session.past_widths()
        self._pasts, self._width = list(pasts), max(pasts.values(), default=0)

    def blank(self) -> KeyValues:
        return KeyValues(np.zeros((len(self._pasts), self._window, self._width), np.float32))

    def __call__(self, row: ModelInput, kept: KeyValues) -> np.ndarray:
        """Returns the candidates' probabilities, and brings `kept` up to the row's history."""
        history = {name: values[: row.cut].copy() for name, values in row.tokens.items()}
        earlier = kept.shared_with(history)
        # An empty history has a stand-in token, which this graph does not need.
        inputs = {
            str(name): np.concatenate([history[name][earlier:], values[-row.candidates :]])[None]
            for name, values in row.tokens.items()
        }
        inputs["cut"] = np.full((1, row.candidates), row.cut)
        inputs.update(zip(self._pasts, kept.values[:, :earlier], strict=True))
        probability, *presents = self._session.run_all(inputs)
        for values, present in zip(kept.values, presents, strict=True):
            values[earlier : row.cut] = present[: row.cut - earlier]
        kept.tokens = history
        return probability[0, -row.candidates :]
