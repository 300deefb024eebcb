"""Next-answer probabilities from an exported model: for some students now, or for a whole log."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.device import Device
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, Queries, numbered
from tutortrace.serving.model.features.items import Statistics, Vocabulary
from tutortrace.serving.model.features.recent import ANSWER_RECORD, Window, to_history, to_records
from tutortrace.serving.model.features.tokens import ESTIMATE_COLUMNS, Tokens, tokenise
from tutortrace.serving.model.features.windows import NO_ANSWER, TokenisedLog, window_start
from tutortrace.serving.model.inference.bundle import NETWORK, Bundle
from tutortrace.serving.model.inference.session import OnnxSession

Catalogue = Mapping[str, Item]
ItemTable = Callable[[np.ndarray], np.ndarray]  # gives the encoded item of each row
# Of history in one call. On the CPU, more would only take more memory.
BATCH_ROWS = {Device.CPU: 400, Device.CUDA: 1600}
CALL_CANDIDATES = 500  # in one call, which bounds its memory
# A GPU plans for each shape. So a call to one has one of these numbers of windows and candidates.
FIXED_WINDOWS, FIXED_CANDIDATES = (1, 8, 32), (16, 128)


class NetworkRequest(NamedTuple):
    """Items of one course, shown to one student."""

    window: Window
    rows: np.ndarray
    at: int
    live: np.ndarray  # the live model's estimates for the items

    @classmethod
    def blank(cls, candidates: int) -> "NetworkRequest":
        """Shows the first item of a table to a student without answers."""
        return cls(Window(), np.zeros(candidates, int), 0, estimates.unpack([None] * candidates))

    def pieces(self, size: int) -> Iterator["NetworkRequest"]:
        for start in range(0, len(self.rows), size):
            part = slice(start, start + size)
            yield NetworkRequest(self.window, self.rows[part], self.at, self.live[part])


@dataclass(kw_only=True)
class OnnxNetwork:
    session: OnnxSession
    inputs: Sequence[Input]
    window: int
    coarse_lag: bool
    vocabulary: Vocabulary
    statistics: Statistics
    has_fixed_shapes: bool = False

    @staticmethod
    def of(bundle: Bundle, device: Device = Device.CPU, threads: int = 1) -> "OnnxNetwork":
        # That package builds on this module.
        from tutortrace.serving.model.legacy.networks import network_class

        return network_class(bundle.manifest)(
            session=OnnxSession(bundle.contents[NETWORK], device, threads),
            inputs=bundle.manifest.features,
            window=bundle.manifest.window,
            coarse_lag=bundle.manifest.coarse_lag,
            vocabulary=bundle.vocabulary,
            statistics=bundle.statistics,
        )

    @cached_property
    def reads_live_model(self) -> bool:
        return any(name in ESTIMATE_COLUMNS for name in self.inputs)

    @property
    def reach(self) -> int | None:
        """As `Predictor.reach`."""
        return 2 * self.window

    def blank_window(self, item_table: ItemTable) -> Window:
        """Returns the window of a student without answers."""
        return Window()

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
        table = self.table(list(numbers), catalogue)
        return self.run([NetworkRequest(window, rows, at, live)], table.take)

    def run(self, requests: Sequence[NetworkRequest], item_table: ItemTable) -> np.ndarray:
        """Returns the probabilities of all the requests' items, end to end."""
        if self.has_fixed_shapes and self.session.failure:  # padding only slows the CPU
            self.has_fixed_shapes = False
        run = self.session.run_bound if self.has_fixed_shapes else self.session.run
        probabilities = []
        for call in self._calls(requests):
            output = run(self.graph_inputs(call, item_table))
            probabilities += [row[: len(r.rows)] for row, r in zip(output, call, strict=False)]
        return np.concatenate(probabilities)

    def fix_shapes(self, item_id: str) -> None:
        """Pads every later call to one of a few shapes, and runs each of those once."""
        self.has_fixed_shapes, table = True, self.table([item_id], {})
        for windows, candidates in product(FIXED_WINDOWS, FIXED_CANDIDATES):
            self.run([NetworkRequest.blank(candidates)] * windows, table.take)

    def _calls(self, requests: Sequence[NetworkRequest]) -> Iterator[list[NetworkRequest]]:
        """Cuts up long requests and joins short ones, since a call has a cost of its own."""
        size, most = CALL_CANDIDATES, BATCH_ROWS[Device.CPU] // self.window
        if self.has_fixed_shapes:
            size, most = FIXED_CANDIDATES[-1], FIXED_WINDOWS[-1]
        call: list[NetworkRequest] = []
        for piece in (piece for request in requests for piece in request.pieces(size)):
            candidates = max(len(r.rows) for r in (*call, piece)) * (len(call) + 1)
            is_full = len(call) >= most or (candidates > size and not self.has_fixed_shapes)
            if call and is_full:
                yield call
                call = []
            call.append(piece)
        yield call

    def graph_inputs(
        self, requests: Sequence[NetworkRequest], item_table: ItemTable
    ) -> dict[str, np.ndarray]:
        """Each request has a row of history tokens and then candidates, padded to one shape."""
        windows = [request.window for request in requests]
        records = np.frombuffer(b"".join([window.data for window in windows]), ANSWER_RECORD)
        lengths = [window.length for window in windows]
        cuts = [window.answers - window_start(window.answers, self.window) for window in windows]
        sizes = [len(request.rows) for request in requests]
        height, history, width = len(requests), max(1, *cuts), max(sizes)
        if self.has_fixed_shapes:
            height = next(size for size in FIXED_WINDOWS if size >= height)
            history, width = self.window - 1, next(s for s in FIXED_CANDIDATES if s >= width)
        # A place is that of a record or else of a candidate. Padding repeats the first candidate,
        # past every cut. The LSTM reads the last answer's outcome from the token at the cut.
        places = np.full((height, history + width), len(records))
        ends = np.full((height, 1), lengths[0])
        end, first = 0, len(records)
        for number, (length, cut, size) in enumerate(zip(lengths, cuts, sizes, strict=True)):
            ends[number] = end = end + length
            places[number, :cut] = np.arange(end - cut, end)
            places[number, history : history + size] = np.arange(first, first + size)
            first += size
        flat, student = places.ravel(), np.arange(len(requests))
        shown = np.concatenate([records["shown"], np.repeat([r.at for r in requests], sizes)])
        live = np.concatenate([records["estimate"], *(request.live for request in requests)])
        queries = Queries(
            student=np.repeat(np.arange(height), history + width),
            item=flat,
            cut=np.minimum(places, ends).ravel(),
            shown=shown.take(flat),
            estimates=live.take(flat, axis=0),
        )
        table = item_table(np.concatenate([records["item"], *(r.rows for r in requests)]))
        past_answers = to_history(records, student.repeat(lengths))
        tokens = self._tokenise(past_answers, table, queries, windows)
        if self.has_fixed_shapes and Input.SKILLS in tokens:
            skills = tokens[Input.SKILLS]
            tokens[Input.SKILLS] = np.pad(skills, [(0, 0), (0, limits.SKILLS - skills.shape[1])])
        inputs = {str(n): v.reshape(*places.shape, *v.shape[1:]) for n, v in tokens.items()}
        cuts += [0] * (height - len(cuts))
        return inputs | {"cut": np.array(cuts)[:, None].repeat(width, axis=1)}

    def _tokenise(
        self, history: History, table: np.ndarray, queries: Queries, windows: Sequence[Window]
    ) -> Tokens:
        return tokenise(self.inputs, history, table, queries, coarse_lag=self.coarse_lag)

    def score(
        self, history: History, table: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """For every answer, or those `wanted`, what `predict` gives when its group is shown."""
        history, order = history.by_course(table["course"][history.item])
        log = TokenisedLog.of(history, table, self.inputs, coarse_lag=self.coarse_lag)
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
