"""Where a training run's answers come from: a file or the store, and perhaps a test file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.item_file import read_item_file
from tutortrace.serving.files.logs.answer_table import AnswerTable, StoredAnswers
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.writing.outputs import require_safe
from tutortrace.serving.service import Service
from tutortrace.training.data.split import Split, split_students

MIN_STORED_ANSWERS = 1000


def training_log(
    source: Path | Service, folder: Path, options: ReadOptions, item_file: Path | None
) -> AnswerTable:
    if isinstance(source, Path):
        return Log(source, folder / "log", options, item_file)
    rows, items = source.maintenance.all_answers(), source.items.catalogue().values()
    log = StoredAnswers(rows, items, folder / "log")
    if not len(log):
        raise TutorTraceError("The store has no answers. Name a LOG file, or import one first.")
    if item_file:
        log.item_updates += read_item_file(log.db, item_file, options).items
    return log


def gate_log(service: Service, trained_on: AnswerTable, folder: Path) -> AnswerTable:
    """Returns the answers on which to judge a promotion: the store's, if it has enough."""
    if isinstance(trained_on, StoredAnswers):
        return trained_on
    stored = StoredAnswers(service.maintenance.all_answers(), [], folder / "gate")
    return stored if len(stored) >= min(MIN_STORED_ANSWERS, len(trained_on)) else trained_on


def training_split(
    source: Path | Service,
    folder: Path,
    options: ReadOptions,
    item_file: Path | None,
    test_file: Path | None,
    warn: Callable[[str], None],
) -> Split:
    log, test = training_log(source, folder, options, item_file), None
    if test_file:
        bad_rows = options.bad_rows and options.bad_rows.with_stem(f"{options.bad_rows.stem}-test")
        require_safe([bad_rows], [source] if isinstance(source, Path) else [])
        test = Log(test_file, folder / "test", replace(options, bad_rows=bad_rows), item_file)
        if shared := len(set(test.student_ids) & set(log.student_ids)):
            warn(f"Students of the test file are left out of training: {shared:,} of them.")
    for note in dict.fromkeys(log.notes + (test.notes if test else [])):
        warn(note)
    return split_students(log, test)
