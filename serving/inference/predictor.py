"""What the service needs of whatever serves: the baseline or a bundle."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.device import Device
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features.student_cache import Cache, Student
from tutortrace.serving.inference.network import Catalogue
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.live.stored import StoredLiveModel


class Predictor(Protocol):
    version: str
    device: Device
    index: SimilarityIndex
    live: StoredLiveModel
    trained_at: int
    reach: int | None
    """`score` may be given a history from any multiple of this on, if that leaves this many
    answers before the first wanted one. None: it needs the whole history."""

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        """Returns the probabilities, and the number of answers that they drew on."""

    def score(
        self, histories: Sequence[Sequence[StoredAnswer]], catalogue: Catalogue, wanted: np.ndarray
    ) -> np.ndarray:
        """Returns what was predicted for the `wanted` answers of some students, end to end."""

    def trained_on(self, item_id: str) -> bool: ...

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        """Returns the number of answers behind each item's similarity scores."""

    def caches(self) -> list[Cache[Any]]:
        """Returns all that holds something of students."""
