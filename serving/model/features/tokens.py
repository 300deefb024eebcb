"""A token is an item as it was shown: what it is, and what came before its cut."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.inputs import PAPER_LAGS, Input, Kind
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, Queries, or_zero
from tutortrace.serving.model.features.items import FIRST, MISSING, START, trim
from tutortrace.serving.model.features.summaries import Summary, summarise

Tokens = dict[Input, np.ndarray]

SHORT_LAG_MS = 30 * 60_000
LOOKBACK = 2  # rows before its cut that a token reads
ELAPSED = Input.ELAPSED, Input.ELAPSED_SECONDS
SUMMARIES = frozenset({Input.PRACTICE, Input.SURPRISE})  # which the report's baselines read
# The knots of `smooth_lag`: 0, 1 and 5 minutes, 30 minutes, 1 and 4 hours, 1, 7, 30 and 365 days.
LAG_KNOTS_MS = 60_000 * np.array([0, 1, 5, 30, 60, 240, 1440, 10_080, 43_200, 525_600])
LAG_OFFSET_MS = 30_000  # added before the logarithm, which would be too steep in the first seconds
_LOG_KNOTS = np.log(LAG_KNOTS_MS + LAG_OFFSET_MS)
_KNOT_GAPS = np.diff(_LOG_KNOTS)
_LIVE_COLUMNS = [*range(estimates.MEMORY_EFFECT), *range(estimates.LOGIT, estimates.PRACTICE)]
LIVE_LOGIT, LIVE_EASINESS_VARIANCE = map(
    _LIVE_COLUMNS.index, (estimates.LOGIT, estimates.EASINESS_VARIANCE)
)
ESTIMATE_COLUMNS: dict[Input, slice | list[int]] = {
    Input.LIVE: _LIVE_COLUMNS,
    Input.LIVE_PRACTICE: slice(estimates.PRACTICE, estimates.MEMORY),
    Input.MEMORY: slice(estimates.MEMORY, estimates.ATTEMPT),
}


def tokenise(
    inputs: Collection[Input],
    history: History,
    table: np.ndarray,
    queries: Queries,
    *,
    coarse_lag: bool,
) -> Tokens:
    """One token for each question, with the given inputs only.

    `coarse_lag` is for logs that do not say when an item was shown. A short lag there is mostly
    the answer's own duration, so all short lags are alike, and the gap between the two previous
    answers stands in for the elapsed time.
    """

    last = _rows_before(history, queries, 1)
    credit, previous_time = last(history.credit), last(history.timestamp)
    answer, start = np.floor(credit + 0.5), np.isnan(credit)
    lag = _lag(queries.shown, previous_time, coarse_lag)
    if coarse_lag:
        elapsed = previous_time - _rows_before(history, queries, LOOKBACK)(history.timestamp)
    else:
        elapsed = last(history.elapsed)
    values = (
        {Input.ANSWER: answer} | dict.fromkeys(ELAPSED, elapsed) | dict.fromkeys(PAPER_LAGS, lag)
    )
    if Input.EXPLANATION in inputs:
        values[Input.EXPLANATION] = last(history.explanation)

    tokens: Tokens = {}
    if not SUMMARIES.isdisjoint(inputs):
        tokens = summary_tokens(history, table, queries, coarse_lag, Summary())
    for name in inputs:
        if name in ESTIMATE_COLUMNS:
            tokens[name] = queries.estimates[:, ESTIMATE_COLUMNS[name]] / np.float32(
                estimates.SCALE
            )
        elif name.spec.kind is Kind.BUCKET:
            tokens[name] = _bucket(values[name], start, name.spec.unit, name.spec.highest)
        elif name is Input.CREDIT:
            tokens[name] = or_zero(credit)[:, None].astype(np.float32)
        elif name is Input.SMOOTH_LAG:
            # Short coarse lags all count as the longest of them, so there is no jump after it.
            tokens[name] = _between_knots(np.maximum(lag, coarse_lag * SHORT_LAG_MS), start)
        elif name in values:
            tokens[name] = _continuous(values[name], start)
        elif name.spec.kind is Kind.ID_LIST:
            tokens[name] = trim(table[name]).take(queries.item, axis=0)
        elif name not in tokens:
            tokens[name] = table[name].take(queries.item, axis=0)
    if Input.LIVE in inputs:
        tokens[Input.LIVE][:, LIVE_LOGIT] = estimates.logit(queries.estimates)
    return {name: tokens[name] for name in inputs}


def summary_tokens(
    history: History, table: np.ndarray, queries: Queries, coarse_lag: bool, past: Summary
) -> Tokens:
    """`past` stands for any answers before the history."""
    previous_time = _rows_before(history, queries, 1)(history.timestamp)
    shown = previous_time + _lag(queries.shown, previous_time, coarse_lag)
    practice, surprise = summarise(history, table, past, replace(queries, shown=shown))
    return {Input.PRACTICE: practice, Input.SURPRISE: surprise}


def _lag(shown: np.ndarray, previous_time: np.ndarray, is_coarse: bool) -> np.ndarray:
    lag = np.maximum(shown - previous_time, 0)
    return np.where(lag < SHORT_LAG_MS, 0, lag) if is_coarse else lag


def _rows_before(
    history: History, queries: Queries, back: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns what reads a column so many rows before each cut: NaN if the student has none."""
    if not len(history):
        return lambda column: np.full(len(queries.cut), np.nan)
    row = queries.cut - back
    is_theirs = (row >= 0) & (history.student.take(row, mode="clip") == queries.student)
    return lambda column: np.where(is_theirs, column.take(row, mode="clip"), np.nan)


def _bucket(value: np.ndarray, start: np.ndarray, unit: int, highest: int) -> np.ndarray:
    code = np.where(np.isnan(value), MISSING, FIRST + np.minimum(np.floor(value / unit), highest))
    return np.where(start, START, code).astype(np.int32)


def _continuous(milliseconds: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The value, and a flag each for missing and for start."""
    value = np.log1p(np.minimum(milliseconds, 365 * DAY_MS) / 1000) / 3 - 1
    columns = np.empty((len(value), 3), np.float32)
    columns[:, 0], columns[:, 1], columns[:, 2] = or_zero(value), np.isnan(value) & ~start, start
    return columns


def _between_knots(lag: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the share of each gap between knots that has passed, in log time, and the two flags.

    A linear layer on it interpolates between an embedding for each knot (Gorishniy et al. 2022).
    """
    passed = (np.log(or_zero(lag) + LAG_OFFSET_MS)[:, None] - _LOG_KNOTS[:-1]) / _KNOT_GAPS
    columns = np.empty((len(lag), Input.SMOOTH_LAG.spec.width), np.float32)
    columns[:, :-2] = passed.clip(0, 1)
    columns[:, -2], columns[:, -1] = np.isnan(lag) & ~start, start
    return columns
