"""What a bundle gives the live model: its training answers' evidence, and a model of text."""

import io
import json
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import NEVER, UNTIMED
from tutortrace.serving.model.features.arrays import read_arrays
from tutortrace.serving.model.features.content import words
from tutortrace.serving.model.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.model.live.weight_prior import FLAT_PRIOR, WeightPrior, first_day_prior


@dataclass(frozen=True)
class TextModel:
    """A linear model of an item's easiness from its words."""

    words: dict[str, tuple[float, float]] = field(default_factory=dict)  # IDF and coefficient
    fitted: dict[str, float] = field(default_factory=dict)  # leave-one-out values, by item

    def __call__(self, item: Item) -> float | None:
        if item.item_id in self.fitted or not (self.words and item.text):
            return self.fitted.get(item.item_id)
        known = [self.words[word] for word in words(item) if word in self.words]
        if not known:
            return None
        idf, coefficients = np.array(known).T
        return float(idf @ coefficients / np.linalg.norm(idf))


@dataclass(frozen=True, kw_only=True)
class LivePrior:
    item_ids: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=lambda: Evidence.none(0))
    until: int = UNTIMED - 1  # the moment of its last answer; without any, before all others
    text: TextModel = field(default_factory=TextModel)
    weights: WeightPrior = field(default_factory=first_day_prior)
    # A network must read the live model that it was trained with. Up to format 3, that had no bound
    # on what one student teaches, and took a lapse on the same day like any other.
    is_legacy: bool = False

    def to_bytes(self) -> bytes:
        fields = {"item_ids": self.item_ids, "until": self.until, "text": vars(self.text)}
        file = io.BytesIO()
        np.savez_compressed(
            file,
            fields=np.frombuffer(json.dumps(fields).encode(), np.uint8),
            items=self.evidence.items,
            weights=self.evidence.weights.sums,
            weight_prior=np.array(self.weights),
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "LivePrior":
        arrays = read_arrays(data)
        fields = json.loads(arrays["fields"].tobytes())
        # A bundle from before there were recall weights lacks their sums, which come last.
        sums = np.pad(arrays["weights"], (0, len(WeightEvidence().sums) - len(arrays["weights"])))
        return cls(
            item_ids=fields["item_ids"],
            evidence=Evidence(arrays["items"], WeightEvidence(sums, NEVER)),
            until=fields["until"],
            text=TextModel(**fields["text"]),
            weights=WeightPrior(*arrays.get("weight_prior", FLAT_PRIOR)),
            is_legacy="weight_prior" not in arrays,
        )


NO_PRIOR = LivePrior()
