"""The part of the live model that all students share, in one process's memory."""

import copy
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import UNKNOWN, ItemRows
from tutortrace.serving.model.features.estimates import learned_outcomes
from tutortrace.serving.model.live.beliefs import SortedRecords, joined
from tutortrace.serving.model.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.model.live.items import LiveItems
from tutortrace.serving.model.live.kernels.items import ItemTables, add_evidence
from tutortrace.serving.model.live.kernels.replay import predict
from tutortrace.serving.model.live.kernels.simulation import simulate
from tutortrace.serving.model.live.kernels.students import scope_keys
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior


class LiveModel:
    """Threads may share it, as long as they reach its items through its methods."""

    def __init__(
        self, prior: LivePrior = NO_PRIOR, items: Sequence[Item] = (), rows: ItemRows | None = None
    ) -> None:
        self.prior, self.items = prior, LiveItems(prior, rows or ItemRows())
        self._lock = threading.Lock()
        self._solved: tuple[WeightEvidence | None, np.ndarray] = None, np.zeros(0)
        self.describe(items)
        self.set_weight_evidence(WeightEvidence())

    @property
    def rows(self) -> ItemRows:
        return self.items.rows

    @property
    def weights(self) -> np.ndarray:
        """They are solved for when they are first needed after a change."""
        evidence, (solved_from, weights) = self.weight_evidence, self._solved
        if solved_from is not evidence:
            self._solved = evidence, (weights := evidence.weights(self.prior.weights))
        return weights

    @contextmanager
    def tables(self) -> Iterator[ItemTables]:
        """Yields the kernels' arrays, and holds the lock while the block runs."""
        with self._lock:
            yield self.items.tables

    def describe(self, items: Sequence[Item]) -> None:
        with self._lock:
            self.items.describe(items)

    def set_item_evidence(self, item_ids: Sequence[str], evidence: np.ndarray) -> None:
        with self._lock:
            self.items.set_columns(self.rows.add(item_ids), evidence)

    def set_voided_at(self, rows: np.ndarray, moments: np.ndarray) -> None:
        """Drops the prior's evidence on items that were voided after the prior's last answer."""
        is_void = (moments > max(self.prior.until, 0)).astype([("prior_is_void", np.int64)])
        with self._lock:
            self.items.set_columns(rows, is_void)

    def is_mostly_void(self, rows: np.ndarray) -> np.ndarray:
        """Marks the items for which most of the answers behind the prior have been voided."""
        with self.tables() as tables:
            items = tables.items.take(rows)
        overlaps_prior = items["first_moment"] <= self.prior.until
        mostly_voided = overlaps_prior & (2 * items["voided"] > items["prior_answers"])
        return (items["prior_answers"] > 0) & (mostly_voided | (items["prior_is_void"] > 0))

    def rows_of_keys(self, keys: Iterable[int]) -> list[int]:
        """A key of an item that this model has not met gives `UNKNOWN`."""
        with self.tables():
            return [self.items.row_of_key.get(key, UNKNOWN) for key in keys]

    def column(self, name: str, rows: np.ndarray) -> np.ndarray:
        with self.tables() as tables:
            return tables.items[name][rows]

    def set_weight_evidence(self, stored: WeightEvidence) -> None:
        """The prior is left out if the store has learned most of the same answers itself."""
        prior = self.prior.evidence.weights
        same = stored.first_moment <= self.prior.until and 2 * stored.answers >= prior.answers
        self._stored, self.weight_evidence = stored, stored if same else stored + prior

    def add_evidence(self, item_ids: Sequence[str], added: Evidence) -> None:
        with self._lock:
            rows = self.rows.add(item_ids)
            add_evidence(self.items.tables, rows, added.items)
            self.set_weight_evidence(self._stored + added.weights)

    def private_copy(self, item_ids: Sequence[str]) -> "LiveModel":
        """Returns a model of only these items, which may be changed without any effect on this."""
        private = copy.copy(self)
        with self._lock:
            private.items, private._lock = self.items.subset(item_ids), threading.Lock()
        return private

    def simulate(
        self,
        beliefs: SortedRecords,
        rows: np.ndarray,
        at: int,
        draws: np.ndarray,
        partial_share: float,
    ) -> np.ndarray:
        """Runs the kernel `simulate`. It holds the lock for long, so call it on a private copy."""
        with self.tables() as tables:
            keys = np.unique(scope_keys(tables, rows))
            student, draws = joined([SortedRecords(keys, beliefs.of(keys))]), draws.copy("C")
            return simulate(tables, student, rows, float(at), self.weights, draws, partial_share)

    def predict(
        self, beliefs: SortedRecords, rows: np.ndarray, at: float, hidden: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns an estimate for each item, without the evidence of the `hidden` answers."""
        if hidden is None:
            with self.tables() as tables:
                return predict(tables, joined([beliefs]), rows, float(at), self.weights)
        hidden_rows, item = np.unique(hidden["item"], return_inverse=True)
        item_ids = [self.rows.ids[row] for row in [*hidden_rows.tolist(), *rows.tolist()]]
        private = self.private_copy(item_ids)
        hidden_rows, rows = np.split(private.rows.find(item_ids), [len(hidden_rows)])
        credit = learned_outcomes(hidden["estimate"], hidden["correct"], hidden["credit"])
        columns = item, credit, hidden["timestamp"], hidden["estimate"].copy()
        removed = Evidence.none(len(hidden_rows)) - Evidence.of(len(hidden_rows), *columns)
        add_evidence(private.items.tables, hidden_rows, removed.items)
        private.weight_evidence += removed.weights
        return private.predict(beliefs, rows, at)
