"""Recognises the answers that a bundle has learned, which would flatter it if they were scored.

A bundle holds no student ids. It has a digest of each block of a student's answers: those of one
day, or a run of untimed ones. A log that holds such a block holds that student. So does one that
holds any of a sample of single timed answers, whose digests say nothing of their marks.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.arrays import read_arrays
from tutortrace.serving.model.features.history import History, run_starts
from tutortrace.serving.model.inference.bundle import HELD_OUT, LEARNED, Bundle
from tutortrace.serving.model.live.kernels.memory import DAY_MS

RUN = 32  # untimed answers in a block
SINGLES = 200_000  # about this many timed answers have a digest of their own


def pack_digests(
    cohort: Cohort, fitted: Cohort | None = None, parent: Bundle | None = None
) -> bytes:
    """`fitted` are the students whom the network has learned, if others were held out of it.

    A model has also learned whatever the network that it goes on from had.
    """
    inherited = _digests_in(parent, by_network=True) if parent else np.zeros(0, np.uint64)
    cohorts = {"digests": cohort} | ({"fitted": fitted} if fitted else {})
    arrays: dict[str, Any] = {n: np.union1d(_digests(c), inherited) for n, c in cohorts.items()}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _digests(cohort: Cohort) -> np.ndarray:
    # A larger log's sample lies within a smaller one's, so that refreshes do not pile them up.
    digests, highest = [], (2**64 - 1) * min(SINGLES, len(cohort.log)) // len(cohort.log)
    for history, starts, sums, hashes in _blocks(cohort):
        is_sampled = ~np.isnan(history.timestamp) & (hashes <= np.uint64(highest))
        digests += [sums[np.r_[starts[1:] != starts[:-1], True]], hashes[is_sampled]]
    return np.concatenate(digests)


def _digests_in(bundle: Bundle, by_network: bool) -> np.ndarray:
    """Returns them in ascending order."""
    if LEARNED not in bundle.contents:
        return np.zeros(0, np.uint64)
    arrays = read_arrays(bundle.contents[LEARNED])
    return arrays["fitted" if by_network and "fitted" in arrays else "digests"]


def _is_among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(values, "right") > ascending.searchsorted(values)


def learned_answers(
    bundle: Bundle, cohort: Cohort, after: float | None = None, *, by_network: bool = False
) -> np.ndarray:
    """For each answer that a replay scores, in its order, whether the bundle has learned it.

    `by_network` leaves out the answers that were held out of training, and of `held_out_prior`.
    """
    by_network = by_network and HELD_OUT in bundle.contents
    prior = bundle.held_out_prior if by_network else bundle.live_prior
    until = max(prior.until, bundle.manifest.trained_until or 0)
    has_digests, digests = LEARNED in bundle.contents, _digests_in(bundle, by_network)
    is_training_log = not has_digests and _has_same_counts(bundle, cohort, until)
    pieces = []
    for history, _, sums, hashes in _blocks(cohort):
        first = history.student_starts()
        place = np.arange(len(history)) - first
        last = np.full(len(history), -1)
        is_known = _is_among(sums, digests) | _is_among(hashes, digests) | is_training_log
        np.maximum.at(last, first, np.where(is_known, place, -1))
        # The log may end within the run that follows a whole one.
        last[(last > 0) & (last % RUN == RUN - 1)] += RUN - 1
        is_early = np.where(
            np.isnan(history.timestamp), place <= last[first], history.timestamp <= until
        )
        learned = is_early & (last[first] >= 0)
        pieces.append(learned if after is None else learned[history.timestamp > after])
    return np.concatenate(pieces)


def _has_same_counts(bundle: Bundle, cohort: Cohort, until: int) -> bool:
    """A bundle without digests still knows how many answers each item had."""
    item_ids, prior = cohort.log.item_ids, bundle.live_prior
    early = (h.item[~(h.timestamp > until)] for h in cohort.histories())
    counts = np.sum([np.bincount(items, minlength=len(item_ids)) for items in early], axis=0)
    trained = zip(prior.item_ids, prior.evidence.items["answers"].tolist(), strict=True)
    return 2 * len({*zip(item_ids, counts.tolist(), strict=True)} & {*trained}) > len(
        prior.item_ids
    )


def _blocks(cohort: Cohort) -> Iterator[tuple[History, np.ndarray, np.ndarray, np.ndarray]]:
    """Yields histories, and for each answer its block's first row, digest so far, and own hash."""
    students, items = _hashes(cohort.log.student_ids), _hashes(cohort.log.item_ids)
    for history in cohort.histories():
        place, untimed = (
            np.arange(len(history)) - history.student_starts(),
            np.isnan(history.timestamp),
        )
        moment = np.where(untimed, 2 * place + history.correct, history.timestamp).astype(np.uint64)
        hashes = _mixed(_mixed(students[history.student] + moment) + items[history.item])
        block = np.where(untimed, -1 - place // RUN, history.timestamp // DAY_MS)
        starts = run_starts((block[1:] == block[:-1]) & (place[1:] > 0))
        sums = np.cumsum(hashes)
        yield history, starts, sums - (sums - hashes)[starts], hashes


def _hashes(ids: Sequence[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(i.encode()).digest()[:8] for i in ids), "<u8")


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Spreads each bit over the others, so that sums of different answers do not coincide."""
    for _ in range(2):
        numbers = (numbers ^ (numbers >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return numbers ^ (numbers >> np.uint64(29))
