"""Next-answer probabilities from an exported model: for one student now, or for a whole log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.architecture import Input
from tutortrace.schemas.device import Device
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.bundle import TRACER, Bundle
from tutortrace.serving.engine import Engine
from tutortrace.serving.features.history import History, Questions
from tutortrace.serving.features.items import ITEM_ROW, Statistics, Vocabulary
from tutortrace.serving.features.summaries import Summary
from tutortrace.serving.features.tokens import LOOKBACK, Tokens, tokenise
from tutortrace.serving.features.windows import NO_ANSWER, TokenisedLog, packs, window_start

Catalogue = Mapping[str, Item]
BATCH_ROWS = 1600  # of history in one call, when a whole log is scored


@dataclass(frozen=True)
class Trail:
    """A student's history: the latest answers, and a summary that stands for all before them."""

    answers: Sequence[Answer] = ()
    past: Summary = field(default_factory=Summary)

    @property
    def count(self) -> int:
        return self.past.count + len(self.answers)


def visible(answers: Sequence[Answer], group_id: str | None) -> int:
    """How many of the answers come before the trailing ones of a group."""
    count = len(answers)
    while group_id is not None and count and answers[count - 1].group_id == group_id:
        count -= 1
    return count


@dataclass(kw_only=True)
class Tracer:
    engine: Engine
    inputs: Sequence[Input]
    window: int
    coarse_lag: bool
    vocabulary: Vocabulary
    statistics: Statistics
    _rows: dict[str, tuple[Item, bytes]] = field(default_factory=dict)  # of catalogued items

    @classmethod
    def of(cls, bundle: Bundle, device: Device = Device.CPU, threads: int = 1) -> "Tracer":
        return cls(
            engine=Engine(bundle.contents[TRACER], device, threads),
            inputs=bundle.manifest.features,
            window=bundle.manifest.window,
            coarse_lag=bundle.manifest.coarse_lag,
            vocabulary=bundle.vocabulary,
            statistics=bundle.statistics,
        )

    def table(self, item_ids: Sequence[str], catalogue: Catalogue) -> np.ndarray:
        """The item table of these items, as the catalogue describes them now."""
        rows: list[bytes] = []
        stale = []
        for item_id in item_ids:
            item, row = self._rows.get(item_id, (None, b""))
            if item is None or item is not catalogue.get(item_id):
                stale.append(len(rows))
            rows.append(row)
        if stale:
            items = [catalogue.get(item_ids[i]) or Item(item_id=item_ids[i]) for i in stale]
            described = self.statistics.describe(self.vocabulary.encode(items))
            for i, item, record in zip(stale, items, described, strict=True):
                rows[i] = record.tobytes()
                if item.item_id in catalogue:
                    self._rows[item.item_id] = item, rows[i]
        return np.frombuffer(b"".join(rows), ITEM_ROW)

    def settle(self, trail: Trail, catalogue: Catalogue) -> Trail:
        """Folds into the summary the answers that no later window will hold."""
        answers, base = trail.answers, trail.past.count
        if not answers:
            return trail
        earliest_cut = base + visible(answers, answers[-1].group_id)
        start = window_start(earliest_cut, self.window) - base
        # A token's shown moment comes from its whole group.
        done = min(start - LOOKBACK, visible(answers[:start], answers[start].group_id))
        if done <= 0:
            return trail
        rows = _numbered([answer.item_id for answer in answers[:done]])
        history, table = History.of(answers[:done], rows), self.table(list(rows), catalogue)
        return Trail(answers[done:], trail.past.advanced(history, table))

    def predict(
        self,
        trail: Trail,
        item_ids: Sequence[str],
        catalogue: Catalogue,
        *,
        at: int,
        group_id: str | None = None,
    ) -> np.ndarray:
        answers = trail.answers[: visible(trail.answers, group_id)]
        rows = _numbered([*(answer.item_id for answer in answers), *item_ids])
        history, cut = History.of(answers, rows), len(answers)
        start = window_start(trail.past.count + cut, self.window) - trail.past.count
        # The graph needs a history token. An empty history gets a stand-in, which the cut hides.
        asked = [rows[item_id] for item_id in [*item_ids[: cut == 0], *item_ids]]
        questions = Questions(
            student=np.zeros(cut - start + len(asked), np.int64),
            item=np.append(history.item[start:], asked),
            cut=np.append(np.arange(start, cut), np.full(len(asked), cut)),
            shown=np.append(history.shown()[start:], np.full(len(asked), at)),
        )
        table = self.table(list(rows), catalogue)
        tokens = tokenise(
            self.inputs, history, table, questions, coarse_lag=self.coarse_lag, past=trail.past
        )
        batched = {name: values[None] for name, values in tokens.items()}
        return self._run(batched, np.full((1, len(item_ids)), cut - start))[0]

    def score(self, history: History, table: np.ndarray) -> np.ndarray:
        """For every answer, what `predict` gives when its group is shown."""
        log = TokenisedLog.of(history, table, self.inputs, coarse_lag=self.coarse_lag)
        probability = np.empty(len(log), np.float32)
        for windows in packs(log.served_windows(self.window), BATCH_ROWS):
            batch = log.batch(windows, candidates_only=True)
            tokens = {name: values.take(batch.token, axis=0) for name, values in log.tokens.items()}
            rows = batch.answer[:, -batch.cut.shape[1] :]
            real = rows != NO_ANSWER
            probability[rows[real]] = self._run(tokens, batch.cut)[real]
        return probability

    def _run(self, tokens: Tokens, cut: np.ndarray) -> np.ndarray:
        return self.engine.run({str(name): v for name, v in tokens.items()} | {"cut": cut})


def _numbered(item_ids: Sequence[str]) -> dict[str, int]:
    return {item_id: row for row, item_id in enumerate(dict.fromkeys(item_ids))}
