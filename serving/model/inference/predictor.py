"""The baseline: the live model, and similarity from skills and text."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.device import Device
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.catalogue import Catalogue, ItemRows
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.inference.similarity import SimilarityIndex
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.model.students.state import StateSettings, StudentState, estimate


class Query(NamedTuple):
    """Items, by their rows, as they would be shown to a student."""

    state: StudentState
    rows: np.ndarray
    at: int
    group_id: str | None = None


class Predictor:
    """`BundlePredictor` overrides what a bundle does differently."""

    version = BASELINE
    is_trained = False
    trained_at = 0
    expected_auc: float | None = None  # of the live model, as training measured it
    reach: int | None = 0
    """`score` may be given a history from any multiple of this on, if that leaves this many
    answers before the first wanted one. None: it needs the whole history."""

    def __init__(
        self, rows: ItemRows, settings: StateSettings, prior: LivePrior = NO_PRIOR
    ) -> None:
        self.state_settings = settings
        self.live, self.catalogue = LiveModel(prior, rows=rows), Catalogue(rows)
        self.training_answers: dict[str, int] = {}  # by item
        self._index, self._indexer = SimilarityIndex(), ThreadPoolExecutor(1, "tutortrace indexer")

    @property
    def device(self) -> Device:
        return Device.CPU

    @property
    def card_failure(self) -> str | None:
        """Why it has left the GPU for the CPU, if it has."""
        return None

    def follow(self, catalogue: Catalogue) -> None:
        """Takes in a later revision. Only one thread at a time may call it."""
        rows, items = catalogue.changed_since(self.catalogue.revision)
        self.live.describe(items)
        self.live.set_voided_at(rows, catalogue.voided_at[rows])
        self.catalogue = catalogue

    def predict(
        self, state: StudentState, rows: np.ndarray, *, at: int, group_id: str | None = None
    ) -> np.ndarray:
        return self.predict_all([Query(state, rows, at, group_id)])[0]

    def predict_all(self, queries: Sequence[Query]) -> list[np.ndarray]:
        return [self.predict_live(query) for query in queries]

    def predict_live(self, query: Query) -> np.ndarray:
        state, rows, at, group_id = query
        return estimates.probability(estimate(state, rows, self.live, at, group_id)[0])

    def score(self, histories: Sequence[Sequence[StoredAnswer]], wanted: np.ndarray) -> np.ndarray:
        """Returns what was predicted for the `wanted` answers of some students, end to end."""
        stored = [answer.estimate for own in histories for answer in own]
        return estimates.probability(estimates.unpack(stored))

    def similarity(self, renew: bool = False) -> SimilarityIndex:
        """Returns the index of the latest catalogue. One thread does all the encoding.

        A worker's poll calls it with `renew`, so a request waits only for what has just changed.
        """
        if self._is_behind(renew):
            self._indexer.submit(self._update_index, renew).result()
        return self._index

    def _is_behind(self, renew: bool) -> bool:
        return self._index.catalogue is not self.catalogue or (renew and self._index.texts.is_stale)

    def _update_index(self, renew: bool) -> None:
        if self._is_behind(renew):
            self._index = self._index.updated(self.catalogue, renew)

    def support(self, item_ids: Sequence[str]) -> list[int]:
        """Returns the number of answers behind each item's similarity scores."""
        return self.live.column("answers", self.live.rows.find(item_ids)).tolist()
