"""Where a training run's answers come from: a file or the store, and perhaps a test file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.store.database import Database
from tutortrace.training.data.exporting import export_answers
from tutortrace.training.data.item_file import read_items
from tutortrace.training.data.log import Log
from tutortrace.training.data.options import ReadOptions
from tutortrace.training.data.split import Split, split_students


def training_log(
    source: Path | Database, folder: Path, options: ReadOptions, item_file: Path | None
) -> Log:
    if isinstance(source, Path):
        return Log(source, folder / "log", options, item_file)
    # The store comes in as its export does, so that both ways give the same model.
    copy = folder / "store.csv"
    if not export_answers(source, copy):
        raise TutorTraceError("The store has no answers. Name a LOG file, or import one first.")
    log = Log(copy, folder / "log", ReadOptions(group_ties=options.group_ties, limit_groups=False))
    copy.unlink()
    with source.read() as connection:
        log.item_updates += Snapshot().refreshed(connection).items.values()
    log.item_updates += read_items(log.db, item_file, options) if item_file else []
    return log


def training_split(
    source: Path | Database,
    folder: Path,
    options: ReadOptions,
    item_file: Path | None,
    test_file: Path | None,
    warn: Callable[[str], None],
) -> Split:
    log, test = training_log(source, folder, options, item_file), None
    if test_file:
        bad_rows = options.bad_rows and options.bad_rows.with_stem(f"{options.bad_rows.stem}-test")
        test = Log(test_file, folder / "test", replace(options, bad_rows=bad_rows), item_file)
        if shared := len(set(test.student_ids) & set(log.student_ids)):
            warn(f"Students of the test file are left out of training: {shared:,} of them.")
    for note in dict.fromkeys(log.notes + (test.notes if test else [])):
        warn(note)
    return split_students(log, test)
