"""Tokens of the training and validation students, written once and then memory-mapped."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.serving.features.history import History
from tutortrace.serving.features.items import MISSING, NO_KEY, PAD, Statistics, trim
from tutortrace.serving.features.windows import TokenisedLog
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.data.stats import FOLDS, TrainingStats, require_both_outcomes

# Shares of training answers whose item is passed off as new, or as not even catalogued.
NEW_SHARE, UNKNOWN_SHARE = 0.02, 0.01


@dataclass(frozen=True, kw_only=True)
class Dataset:
    stats: TrainingStats
    training: TokenisedLog
    validation: TokenisedLog
    fingerprint: str

    @classmethod
    def prepare(
        cls, training: Cohort, validation: Cohort, catalogue: dict[str, Item], folder: Path
    ) -> "Dataset":
        stats = TrainingStats.of(training, catalogue)
        table = stats.statistics().describe(stats.table)
        digest = hashlib.sha256()
        for item in stats.items:
            digest.update(item.model_dump_json(exclude={"active"}).encode())

        def stored(name: str, pieces: Iterable[tuple[History, np.ndarray]]) -> TokenisedLog:
            logs = (
                TokenisedLog.of(history, items, stats.inputs, coarse_lag=stats.coarse_lag)
                for history, items in pieces
            )
            return _store(logs, folder / name, trim(stats.table["skills"]).shape[1], digest)

        validating = stored("validation", ((h, table) for h in validation.histories()))
        require_both_outcomes(validating.correct.sum(), len(validating), "validation")
        return cls(
            stats=stats,
            validation=validating,
            training=stored("training", _out_of_fold(training, stats)),
            fingerprint=digest.hexdigest(),
        )


def _out_of_fold(training: Cohort, stats: TrainingStats) -> Iterator[tuple[History, np.ndarray]]:
    """Training students with item tables that their own answers did not enter."""
    random = np.random.default_rng(0)
    for fold in range(FOLDS):
        statistics = stats.statistics(without_fold=fold)
        students = training.students[stats.fold[training.students] == fold]
        for history in replace(training, students=students).histories():
            used, item = np.unique(history.item, return_inverse=True)
            shares = [1 - NEW_SHARE - UNKNOWN_SHARE, NEW_SHARE, UNKNOWN_SHARE]
            cold_start_variant = random.choice(3, len(history), p=shares)
            table = _cold_start_variants(stats.table[used], statistics)
            yield replace(history, item=item + cold_start_variant * len(used)), table


def _cold_start_variants(table: np.ndarray, statistics: Statistics) -> np.ndarray:
    """The items as they are, then as if new, then as if not catalogued."""
    new = table.copy()
    new["item"] = new["bundle"] = MISSING
    unknown = new.copy()
    unknown["topic"] = unknown["skill_set"] = unknown["skills"][:, 0] = MISSING
    unknown["skills"][:, 1:] = PAD
    unknown["keys"][:, 2:] = NO_KEY
    return statistics.describe(np.concatenate([table, new, unknown]))


def _store(
    logs: Iterable[TokenisedLog], folder: Path, skills: int, digest: "hashlib._Hash"
) -> TokenisedLog:
    """Appends each log's arrays to a file apiece, and maps the files as one log."""
    folder.mkdir(parents=True)
    layouts: dict[str, np.ndarray] = {}
    answers = tokens = 0
    for log in logs:
        arrays: dict[str, np.ndarray] = {
            **{str(name): values for name, values in log.tokens.items()},
            "history_token": log.history_token + tokens,
            "candidate_token": log.candidate_token + tokens,
            "cut": log.cut + answers,
            "student_start": log.student_start + answers,
            "correct": log.correct,
        }
        for name, values in arrays.items():
            digest.update(values.tobytes())
            if name == Input.SKILLS:
                values = np.pad(values, [(0, 0), (0, skills - values.shape[1])])
            with (folder / name).open("ab") as file:
                values.tofile(file)
            layouts[name] = values[:0].copy()
        answers += len(log)
        tokens += len(log.tokens[Input.ITEM])
    mapped = {
        name: np.asarray(np.memmap(folder / name, like.dtype, "r")).reshape(-1, *like.shape[1:])
        for name, like in layouts.items()
    }
    inputs = {name: mapped.pop(name) for name in Input if name in mapped}
    return TokenisedLog(tokens=inputs, **mapped)
