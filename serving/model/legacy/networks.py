"""The networks of bundle formats 1 and 2, which read their inputs in other ways than today's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import Manifest
from tutortrace.schemas.records import Item
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, Queries
from tutortrace.serving.model.features.recent import Window, to_history
from tutortrace.serving.model.features.summaries import Summary
from tutortrace.serving.model.features.tokens import SUMMARIES, Tokens, summary_tokens
from tutortrace.serving.model.inference.network import ItemTable, NetworkRequest, OnnxNetwork


def network_class(manifest: Manifest) -> type[OnnxNetwork]:
    return {1: Format1Network, 2: Format2Network}.get(manifest.format_version, OnnxNetwork)


@dataclass(frozen=True)
class SummarisedWindow(Window):
    """It adds the answers that leave it to a summary, which holds only for one bundle."""

    past: Summary = field(default_factory=Summary)
    item_table: ItemTable = field(kw_only=True)
    fits_checkpoint = False

    @property
    def nbytes(self) -> int:
        return len(self.data) + self.past.keys.nbytes + self.past.states.nbytes

    def without_first(self, count: int) -> Window:
        leaving = self.records[:count]
        past = self.past.advanced(to_history(leaving), self.item_table(leaving["item"]))
        return Window.without_first(replace(self, past=past), count)


class Format2Network(OnnxNetwork):
    """It corrects the live logit without its memory effect, and may read summaries."""

    @property
    def _reads_summaries(self) -> bool:
        return not SUMMARIES.isdisjoint(self.inputs)

    @property
    def reach(self) -> int | None:
        return None if self._reads_summaries else super().reach

    def blank_window(self, item_table: ItemTable) -> Window:
        return SummarisedWindow(item_table=item_table) if self._reads_summaries else Window()

    def _calls(self, requests: Sequence[NetworkRequest]) -> Iterator[list[NetworkRequest]]:
        for call in super()._calls(requests):  # a summary is of one student
            yield from [[request] for request in call] if self._reads_summaries else [call]

    def _tokenise(
        self, history: History, table: np.ndarray, queries: Queries, windows: Sequence[Window]
    ) -> Tokens:
        queries = replace(queries, estimates=_without_memory(queries.estimates))
        tokens = super()._tokenise(history, table, queries, windows)
        if isinstance(window := windows[0], SummarisedWindow) and window.earlier:
            whole = summary_tokens(history, table, queries, self.coarse_lag, window.past)
            tokens |= {name: whole[name] for name in SUMMARIES.intersection(self.inputs)}
        return tokens

    def score(
        self, history: History, table: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        if Input.LIVE in self.inputs:
            history = replace(history, estimates=_without_memory(history.estimates))
        return super().score(history, table, wanted)


class Format1Network(Format2Network):
    def encode(self, items: Sequence[Item]) -> np.ndarray:
        """An item without a topic takes the skill that it lists first, not the first by name."""
        return super().encode([_with_topic(item) for item in items])


def _with_topic(item: Item) -> Item:
    if item.topic or not item.skills:
        return item
    return item.model_copy(update={"topic": item.skills[0]})


def _without_memory(live: np.ndarray) -> np.ndarray:
    live = live.copy()
    live[:, estimates.MEMORY_EFFECT] = 0
    return live
