"""Next-answer probabilities from an exported model: for one student now, or for a whole log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.device import Device
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, Queries, numbered
from tutortrace.serving.features.items import Statistics, Vocabulary
from tutortrace.serving.features.recent import Window, to_history, to_records
from tutortrace.serving.features.tokens import ESTIMATE_COLUMNS, tokenise
from tutortrace.serving.features.windows import NO_ANSWER, TokenisedLog, window_start
from tutortrace.serving.inference.batching import CANDIDATES, Batcher, ModelInput
from tutortrace.serving.inference.bundle import NETWORK, Bundle
from tutortrace.serving.inference.session import OnnxSession

Catalogue = Mapping[str, Item]
ItemTable = Callable[[np.ndarray], np.ndarray]  # gives the encoded item of each row
# Of history in one call, when a whole log is scored. On the CPU, more would only take more memory.
BATCH_ROWS = {Device.CPU: 400, Device.CUDA: 1600}
CALL_CANDIDATES = 500  # in one call, which bounds its memory


@dataclass(kw_only=True)
class OnnxNetwork:
    session: OnnxSession
    inputs: Sequence[Input]
    window: int
    coarse_lag: bool
    vocabulary: Vocabulary
    statistics: Statistics
    memory_effect: bool = True  # whether the live logit that it corrects includes that
    _batcher: Batcher | None = None

    @classmethod
    def of(cls, bundle: Bundle, device: Device = Device.CPU, threads: int = 1) -> "OnnxNetwork":
        return cls(
            session=OnnxSession(bundle.contents[NETWORK], device, threads),
            inputs=bundle.manifest.features,
            window=bundle.manifest.window,
            coarse_lag=bundle.manifest.coarse_lag,
            vocabulary=bundle.vocabulary,
            statistics=bundle.statistics,
            memory_effect=bundle.manifest.format_version >= 3,
        )

    @cached_property
    def reads_live_model(self) -> bool:
        return any(name in ESTIMATE_COLUMNS for name in self.inputs)

    @cached_property
    def reads_summaries(self) -> bool:
        return Input.PRACTICE in self.inputs or Input.SURPRISE in self.inputs

    def encode(self, items: Sequence[Item]) -> np.ndarray:
        """Returns an item table."""
        return self.statistics.describe(self.vocabulary.encode(items))

    def table(self, item_ids: Sequence[str], catalogue: Catalogue) -> np.ndarray:
        return self.encode([catalogue.get(name) or Item(item_id=name) for name in item_ids])

    def predict(
        self,
        answers: Sequence[StoredAnswer],
        item_ids: Sequence[str],
        catalogue: Catalogue,
        *,
        at: int,
        live: np.ndarray | None = None,
    ) -> np.ndarray:
        """Does as `run` for one course's history. Without `live`, the estimates are zeros."""
        numbers = numbered([*(answer.item_id for answer in answers), *item_ids])
        window = Window(to_records(answers, [numbers[a.item_id] for a in answers]).tobytes())
        live = estimates.unpack([None] * len(item_ids)) if live is None else live
        rows = np.array([numbers[item_id] for item_id in item_ids])
        return self.run(window, rows, self.table(list(numbers), catalogue).take, at, live)

    def run(
        self, window: Window, rows: np.ndarray, item_table: ItemTable, at: int, live: np.ndarray
    ) -> np.ndarray:
        """Returns the probability for each of the items' `rows`. `live` holds their estimates."""
        size = CANDIDATES[-1] if self._batcher else CALL_CANDIDATES
        calls = (
            self.model_input(
                window, rows[start : start + size], item_table, at, live[start : start + size]
            )
            for start in range(0, len(rows), size)
        )
        if self._batcher:
            return np.concatenate(self._batcher(list(calls)))
        return np.concatenate([self.session.run(call.alone())[0] for call in calls])

    def start_batching(self, item_id: str) -> None:
        self._batcher = Batcher(self.session, self.window)
        table, live = self.table([item_id], {}), estimates.unpack([None])
        self._batcher.warm(self.model_input(Window(), np.zeros(1, int), table.take, 0, live))

    def model_input(
        self, window: Window, rows: np.ndarray, item_table: ItemTable, at: int, live: np.ndarray
    ) -> ModelInput:
        records, candidates = window.records, len(rows)
        cut = len(records)
        start = int(window_start(window.answers, self.window)) - window.past.count
        if not cut:  # the graph needs a history token, so it gets a stand-in that the cut hides
            rows, live = np.append(rows[:1], rows), np.concatenate([live[:1], live])
        places = np.arange(start, cut + len(rows))
        queries = Queries(
            student=np.zeros(len(places), np.int64),
            item=places,
            cut=np.minimum(places, cut),
            shown=np.concatenate([records["shown"][start:], np.full(len(rows), at)]),
            estimates=np.concatenate([records["estimate"][start:], live]),
        )
        table = item_table(np.concatenate([records["item"], rows]))
        tokens = tokenise(
            self.inputs,
            to_history(records),
            table,
            queries,
            coarse_lag=self.coarse_lag,
            past=window.past,
            memory_effect=self.memory_effect,
        )
        return ModelInput(tokens, candidates, cut - start)

    def score(
        self, history: History, table: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """For every answer, or those `wanted`, what `predict` gives when its group is shown."""
        history, order = history.by_course(table["course"][history.item])
        log = TokenisedLog.of(
            history,
            table,
            self.inputs,
            coarse_lag=self.coarse_lag,
            memory_effect=self.memory_effect,
        )
        probability, served = np.full(len(log), np.nan, np.float32), log.served_windows(self.window)
        if wanted is not None:
            served = served[np.logical_or.reduceat(wanted[order], served.first)]
        for windows in served.packs(BATCH_ROWS[self.session.device]):
            batch = log.batch(windows, candidates_only=True)
            inputs = {str(name): v.take(batch.token, axis=0) for name, v in log.tokens.items()}
            rows = batch.answer[:, -batch.cut.shape[1] :]
            real = rows != NO_ANSWER
            probability[order[rows[real]]] = self.session.run(inputs | {"cut": batch.cut})[real]
        return probability
