"""Prepares a run's answers: their statistics, the live model's estimates, and tokens."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

import numpy as np

from tutortrace.schemas.inputs import PAPER_LAGS, Input
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.features.items import MISSING, PAD, Statistics, trim
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.training.data.live_fit import LiveFit
from tutortrace.training.data.stats import FOLDS, TrainingStats, require_both_outcomes
from tutortrace.training.data.tokenised import TokenisedData, write_tokens

VALIDATION_FOLD = FOLDS
UNKNOWN_SHARE = 0.01  # of the training answers, whose item is presented as uncatalogued
NEW_ITEM_SHARE_RANGE = 0.1, 0.7  # of the training answers whose item is presented as new
# Beside an item's easiness among other students, its id would give away the student's own answer.
MIN_ANSWERS_FOR_ID = 50  # where the network reads the live model


@dataclass(frozen=True, kw_only=True)
class Dataset(TokenisedData):
    stats: TrainingStats
    statistics: Statistics  # as the network is to read them
    live: LiveFit

    @classmethod
    def prepare(
        cls,
        training: Cohort,
        validation: Cohort,
        catalogue: dict[str, Item],
        folder: Path,
        until: int | None = None,
        *,
        for_live: bool = True,
        by_time: bool = False,
        later_from: int | None = None,
    ) -> "Dataset":
        """Answers later than `until` teach the live model, and are kept from the network.

        Without `for_live`, the tokens are the paper's: every item has its id. With `by_time`, the
        `validation` cohort is of the same students, and its answers after `until` are scored.
        """
        stats = TrainingStats.of(training, catalogue)
        fold = stats.fold.copy()
        if not by_time:
            fold[validation.students] = VALIDATION_FOLD
        both = replace(training, students=np.union1d(training.students, validation.students))
        live = LiveFit.of(both, catalogue, fold, later_from=later_from)
        new_share = float(np.clip(share_on_new_items(training), *NEW_ITEM_SHARE_RANGE))
        least = MIN_ANSWERS_FOR_ID + _held_out_counts(training, stats, until) if for_live else 1
        statistics = replace(stats.statistics(), least_answers=least)
        table = statistics.describe(stats.table)
        inputs = [n for n in stats.inputs if (n not in PAPER_LAGS if for_live else n.spec.in_paper)]
        inputs += [] if for_live else [Input.CREDIT]  # which the recurrent path always reads
        digest = hashlib.sha256()
        for item in stats.items:
            digest.update(item.model_dump_json(exclude={"active"}).encode())

        def masked(cohort: Cohort) -> Iterable[tuple[History, np.ndarray]]:
            cohort = cohort if until is None else replace(cohort, before=until + 1)
            if for_live:
                return _with_cold_start_items(cohort, fold, table, live, new_share)
            return ((history, table) for history in cohort.histories())

        def tokenised(history: History, items: np.ndarray) -> TokenisedLog:
            history = history.by_course(items["course"][history.item])[0]
            return TokenisedLog.of(history, items, inputs, coarse_lag=stats.coarse_lag)

        def as_served(cohort: Cohort) -> Iterator[tuple[History, np.ndarray]]:
            for history in map(live.replay.estimated, cohort.histories()):
                by_course = history.by_course(table["course"][history.item])[0]
                is_later.append(by_course.timestamp > until)
                yield history, table

        is_later: list[np.ndarray] = []
        skills = trim(stats.table["skills"]).shape[1]
        validating = as_served(validation) if by_time else masked(validation)
        for name, pieces in ("validation", validating), ("training", masked(training)):
            write_tokens(starmap(tokenised, pieces), folder / name, skills, digest)
        dataset = cls(
            folder=folder,
            vocabulary=stats.vocabulary,
            fingerprint=digest.hexdigest(),
            validated=np.concatenate(is_later) if by_time else None,
            stats=stats,
            statistics=statistics,
            live=live,
        )
        correct = dataset.validation.correct
        require_both_outcomes(correct.sum(), len(correct), "validation")
        return dataset


def _held_out_counts(training: Cohort, stats: TrainingStats, until: int | None) -> np.ndarray:
    """Returns each item code's answers after `until`. They do not count toward its id."""
    counts = np.zeros(stats.vocabulary.size(Input.ITEM), np.int64)
    if until is None:
        return counts
    item, is_held_out = training.columns("item", f"(timestamp > {until}) IS TRUE")
    np.add.at(counts, stats.table["item"][item[is_held_out]], 1)
    return counts


def share_on_new_items(cohort: Cohort) -> float:
    """Returns the share of the later half's answers whose item the earlier half lacks."""
    times = cohort.timestamps()
    if not len(times):
        return 0.0
    item, is_late = cohort.columns("item", f"(timestamp > {np.median(times)}) IS TRUE")
    size = len(cohort.log.item_ids)
    earlier, later = (np.bincount(item[rows], minlength=size) for rows in (~is_late, is_late))
    return float(later[earlier == 0].sum() / max(later.sum(), 1))


def _with_cold_start_items(
    cohort: Cohort, fold: np.ndarray, table: np.ndarray, live: LiveFit, new_share: float
) -> Iterator[tuple[History, np.ndarray]]:
    """Yields histories and their item tables, with items known as well as they will be in service.

    Most items are known from the other folds' answers. The rest are masked as new: they have no id,
    and a rare one has only the easiness that the answers before it had shown. A common one
    keeps its easiness, or the network would learn to tell it by its place in the course.
    """
    random, common = np.random.default_rng(0), live.total.items["answers"] >= MIN_ANSWERS_FOR_ID
    numbers = np.unique(fold[cohort.students]).tolist()
    for number, known in zip(numbers, live.out_of_fold(numbers), strict=True):
        students = cohort.students[fold[cohort.students] == number]
        for history in replace(cohort, students=students).histories():
            used, item = np.unique(history.item, return_inverse=True)
            pairs, pair = np.unique(history.student * len(used) + item, return_inverse=True)
            shares = [1 - new_share - UNKNOWN_SHARE, new_share, UNKNOWN_SHARE]
            variant = random.choice(3, len(pairs), p=shares)[pair]
            in_time = live.replay.shared(history.student)
            settled = (variant == 0) | common[history.item]
            shared = np.where(settled[:, None], known.by_item[history.item], in_time)
            history = replace(known.estimated(history, shared), item=item + variant * len(used))
            yield history, _cold_start_variants(table[used])


def _cold_start_variants(table: np.ndarray) -> np.ndarray:
    """Returns the items as they are, then as if new, then as if not catalogued."""
    new = table.copy()
    new["item"] = new["bundle"] = MISSING
    unknown = new.copy()
    unknown["topic"] = unknown["skill_set"] = unknown["skills"][:, 0] = MISSING
    unknown["skills"][:, 1:] = PAD
    return np.concatenate([table, new, unknown])
