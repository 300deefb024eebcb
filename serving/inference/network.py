"""Next-answer probabilities from an exported model: for one student now, or for a whole log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tutortrace.schemas.device import Device
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import AnyAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, Queries, numbered, visible
from tutortrace.serving.features.items import ITEM_ROW, Statistics, Vocabulary
from tutortrace.serving.features.summaries import Summary
from tutortrace.serving.features.tokens import ESTIMATE_COLUMNS, LOOKBACK, tokenise
from tutortrace.serving.features.windows import NO_ANSWER, TokenisedLog, window_start
from tutortrace.serving.inference.batching import CANDIDATES, Batcher, ModelInput
from tutortrace.serving.inference.bundle import NETWORK, STEP, Bundle
from tutortrace.serving.inference.session import OnnxSession
from tutortrace.serving.inference.stepping import KeyValues, StepNetwork, StepSession

Catalogue = Mapping[str, Item]
# Of history in one call, when a whole log is scored. On the CPU, more would only take more memory.
BATCH_ROWS = {Device.CPU: 400, Device.CUDA: 1600}
CALL_CANDIDATES = 500  # in one call, which bounds its memory
UNCATALOGUED = 5000  # items whose rows are kept although no catalogue holds them
STEP_CANDIDATES = 128  # past this many, the history is the smaller part of the work
ANSWER_BYTES = 550
UNDESCRIBED = Item(item_id="-"), b""  # an item that no catalogue holds


@dataclass(frozen=True)
class StudentState:
    """A student's history: the latest answers, and a summary that stands for all before them."""

    answers: Sequence[AnyAnswer] = ()
    past: Summary = field(default_factory=Summary)

    @property
    def nbytes(self) -> int:
        return (
            1000
            + ANSWER_BYTES * len(self.answers)
            + self.past.keys.nbytes
            + self.past.states.nbytes
        )


@dataclass(kw_only=True)
class OnnxNetwork:
    session: OnnxSession
    inputs: Sequence[Input]
    window: int
    coarse_lag: bool
    vocabulary: Vocabulary
    statistics: Statistics
    stepper: StepNetwork | None = None
    _rows: dict[str, tuple[Item, bytes]] = field(default_factory=dict)  # of catalogued items
    _checked: tuple[Catalogue, dict[str, bytes]] = ({}, {})  # rows that suit this very catalogue
    _batcher: Batcher | None = None

    @classmethod
    def of(cls, bundle: Bundle, device: Device = Device.CPU, threads: int = 1) -> "OnnxNetwork":
        session, stepper = OnnxSession(bundle.contents[NETWORK], device, threads), None
        # A GPU joins students' whole windows in one call, which steps of unlike length would undo.
        if STEP in bundle.contents and session.device is Device.CPU:
            step = StepSession(bundle.contents[STEP], Device.CPU, threads)
            stepper = StepNetwork(step, bundle.manifest.window)
        return cls(
            session=session,
            stepper=stepper,
            inputs=bundle.manifest.features,
            window=bundle.manifest.window,
            coarse_lag=bundle.manifest.coarse_lag,
            vocabulary=bundle.vocabulary,
            statistics=bundle.statistics,
        )

    @cached_property
    def reads_live_model(self) -> bool:
        return any(name in ESTIMATE_COLUMNS for name in self.inputs)

    @cached_property
    def reads_summaries(self) -> bool:
        return Input.PRACTICE in self.inputs or Input.SURPRISE in self.inputs

    def table(self, item_ids: Sequence[str], catalogue: Catalogue) -> np.ndarray:
        """The item table of these items, as the catalogue describes them now."""
        checked_for, checked = self._checked
        if checked_for is not catalogue:
            checked = {}
            self._checked = catalogue, checked
        try:
            rows = [checked[item_id] for item_id in item_ids]
        except KeyError:
            rows = self._described(item_ids, catalogue)
            if len(checked) > len(catalogue) + UNCATALOGUED:
                self._checked = catalogue, {}
            checked.update(zip(item_ids, rows, strict=True))
        return np.frombuffer(b"".join(rows), ITEM_ROW)

    def _described(self, item_ids: Sequence[str], catalogue: Catalogue) -> list[bytes]:
        kept = [self._rows.get(item_id, UNDESCRIBED) for item_id in item_ids]
        rows = [row for _, row in kept]
        stale = [i for i, (item, _) in enumerate(kept) if item is not catalogue.get(item_ids[i])]
        if stale:
            items = [catalogue.get(item_ids[i]) or Item(item_id=item_ids[i]) for i in stale]
            described = self.statistics.describe(self.vocabulary.encode(items))
            for i, item, record in zip(stale, items, described, strict=True):
                rows[i] = record.tobytes()
                if item.item_id in catalogue:
                    self._rows[item.item_id] = item, rows[i]
        return rows

    def extend(
        self, state: StudentState, newer: Sequence[AnyAnswer], catalogue: Catalogue
    ) -> StudentState:
        """Adds answers, and folds into the summary those that no later window will hold."""
        answers, base = [*state.answers, *newer], state.past.count
        if not newer:
            return state
        done = self._unneeded(answers, base)
        if done <= 0:
            return StudentState(answers, state.past)
        if not self.reads_summaries:
            return StudentState(answers[done:], Summary(base + done))
        rows = numbered([answer.item_id for answer in answers[:done]])
        history, table = History.of(answers[:done], rows), self.table(list(rows), catalogue)
        return StudentState(answers[done:], state.past.advanced(history, table))

    def resume(self, latest: Callable[[int], Sequence[AnyAnswer]], total: int) -> StudentState:
        """Returns the state after `total` answers from the latest alone. It has no summaries."""
        count = self.window + 2 * LOOKBACK
        while True:
            answers = latest(count)
            base = total - len(answers)
            done = self._unneeded(answers, base) if answers else 0
            if done > 0:
                return StudentState(answers[done:], Summary(base + done))
            if not base:
                return StudentState(answers)
            count += count // 4  # a group reaches further back

    def _unneeded(self, answers: Sequence[AnyAnswer], base: int) -> int:
        """Returns how many of the answers no later window needs. `base` answers precede them."""
        earliest_cut = base + visible(answers, answers[-1].group_id)
        start = int(window_start(earliest_cut, self.window)) - base
        if start <= 0:
            return 0
        # A token's shown moment comes from its whole group.
        return min(start - LOOKBACK, visible(answers[:start], answers[start].group_id))

    def predict(
        self,
        state: StudentState,
        item_ids: Sequence[str],
        catalogue: Catalogue,
        *,
        at: int,
        group_id: str | None = None,
        live: np.ndarray | None = None,
        kept: KeyValues | None = None,
    ) -> np.ndarray:
        """`live` holds the live model's estimate for each item. `kept` is for the `stepper`."""
        answers = state.answers[: visible(state.answers, group_id)]
        size = CANDIDATES[-1] if self._batcher else CALL_CANDIDATES
        rows = (
            self.row(
                answers,
                state.past,
                item_ids[part],
                catalogue,
                at,
                None if live is None else live[part],
            )
            for part in (slice(start, start + size) for start in range(0, len(item_ids), size))
        )
        if self._batcher:
            return np.concatenate(self._batcher(list(rows)))
        if self.stepper and kept and len(item_ids) <= STEP_CANDIDATES:
            return self.stepper(next(rows), kept)
        return np.concatenate([self.session.run(row.alone())[0] for row in rows])

    def start_batching(self, item_id: str) -> None:
        self._batcher, self.stepper = Batcher(self.session, self.window), None
        self._batcher.warm(self.row([], Summary(), [item_id], {}, 0))

    def row(
        self,
        answers: Sequence[AnyAnswer],
        past: Summary,
        item_ids: Sequence[str],
        catalogue: Catalogue,
        at: int,
        live: np.ndarray | None = None,
    ) -> ModelInput:
        live = estimates.unpack([None] * len(item_ids)) if live is None else live
        rows = numbered([answer.item_id for answer in answers] + [*item_ids])
        history, cut = History.of_stored(answers, rows), len(answers)
        start = int(window_start(past.count + cut, self.window)) - past.count
        # The graph needs a history token. An empty history gets a stand-in, which the cut hides.
        asked = [rows[item_id] for item_id in (item_ids if cut else [item_ids[0], *item_ids])]
        cuts = np.minimum(np.arange(start, cut + len(asked)), cut)
        queries = Queries(
            student=np.zeros(len(cuts), np.int64),
            item=np.concatenate([history.item[start:], asked]),
            cut=cuts,
            shown=np.concatenate([history.shown()[start:], np.full(len(asked), at)]),
            estimates=np.concatenate([history.estimates[start:] if cut else live[:1], live]),
        )
        table = self.table(list(rows), catalogue)
        tokens = tokenise(
            self.inputs, history, table, queries, coarse_lag=self.coarse_lag, past=past
        )
        return ModelInput(tokens, len(item_ids), cut - start)

    def score(
        self, history: History, table: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """For every answer, or those `wanted`, what `predict` gives when its group is shown."""
        log = TokenisedLog.of(history, table, self.inputs, coarse_lag=self.coarse_lag)
        probability, served = np.full(len(log), np.nan, np.float32), log.served_windows(self.window)
        if wanted is not None:
            served = served[np.logical_or.reduceat(wanted, served.first)]
        for windows in served.packs(BATCH_ROWS[self.session.device]):
            batch = log.batch(windows, candidates_only=True)
            inputs = {str(name): v.take(batch.token, axis=0) for name, v in log.tokens.items()}
            rows = batch.answer[:, -batch.cut.shape[1] :]
            real = rows != NO_ANSWER
            probability[rows[real]] = self.session.run(inputs | {"cut": batch.cut})[real]
        return probability
