"""Writes the folds as files that another toolkit can train on."""

import csv
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.writing.outputs import replacing
from tutortrace.serving.model.features.history import History
from tutortrace.training.evaluation.compare.folds import Fold

HEADER = (
    *("answer_id", "part", "student_id", "item_id", "skills", "topic", "seen"),
    *("correct", "credit", "timestamp", "shown_at", "elapsed_ms"),
)


def paths(folder: Path, count: int) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise TutorTraceError(f"{folder} is a file. --write-folds needs a folder.")
    if (extra := folder / f"fold-{count + 1}.csv").exists():
        raise TutorTraceError(
            f"{extra} would be taken for one of these {count} folds. Name another folder."
        )
    return [folder / f"fold-{number}.csv" for number in range(1, count + 1)]


def id_prefix(folds: Sequence[Fold]) -> str:
    """Returns how these folds' answer ids begin. Other answers, parts or groups change it.

    An id goes on with its fold's number and its place among that fold's test answers.
    """
    log = folds[0].everyone.log
    parts = [(f.since, f.split.training.students.tolist()) for f in folds]
    digest = hashlib.sha256(json.dumps([log.student_ids, log.item_ids, parts]).encode())
    for h in folds[-1].everyone.histories():
        columns = h.student, h.item, h.cuts() - h.student_starts(), h.correct
        digest.update(np.column_stack([*columns, np.nan_to_num(h.timestamp)]).astype("<i8").data)
    return f"t{digest.hexdigest()[:8]}"  # a letter first, so that no reader takes it for a number


def write(folds: Sequence[Fold], files: Sequence[Path]) -> None:
    prefix = id_prefix(folds)
    for number, (fold, path) in enumerate(zip(folds, files, strict=True), 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(HEADER)
            writer.writerows(_rows(fold, f"{prefix}-{number}"))


def _rows(fold: Fold, prefix: str) -> Iterator[Sequence[Any]]:
    """Test answers are numbered in the order in which `Scored` holds them."""
    log, tested = fold.everyone.log, 0
    catalogue = log.catalogue({})
    student_ids = [guarded(student_id) for student_id in log.student_ids]
    items = [
        [guarded(text) for text in (item.item_id, ";".join(item.skills or ()), item.topic or "")]
        for item in map(catalogue.__getitem__, log.item_ids)
    ]
    for h in fold.everyone.histories():
        columns = _parts(fold, h), h.student, h.item, h.cuts() - h.student_starts(), h.correct
        times = zip(*map(_whole, (h.timestamp, h.shown(), h.elapsed)), strict=True)
        for part, student, item, seen, correct, credit, moments in zip(
            *(column.tolist() for column in (*columns, h.credit)), times, strict=True
        ):
            tested += part == "test"
            answer_id = f"{prefix}-{tested}" if part == "test" else None
            answer = seen, int(correct), f"{credit:g}", *moments
            yield answer_id, part, student_ids[student], *items[item], *answer


def _parts(fold: Fold, history: History) -> np.ndarray:
    is_test = np.isin(history.student, fold.split.test.students)
    if fold.after is not None:
        is_test &= history.timestamp > fold.after
    is_validation = np.isin(history.student, fold.split.validation.students)
    return np.select([is_test, is_validation], ["test", "validation"], "training")


def _whole(values: np.ndarray) -> list[int | None]:
    return [None if math.isnan(value) else int(value) for value in values.tolist()]
