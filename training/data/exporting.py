"""Writes the stored answers in our own columns."""

import csv
import gzip
from pathlib import Path

from tutortrace.schemas import clock
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.store import histories
from tutortrace.serving.store.database import Database
from tutortrace.training.data.cells import guarded


def export_answers(database: Database, path: Path, student_id: str | None = None) -> int:
    """A CSV file, compressed if its name ends in .gz. Gives the number of answers."""
    partial, count = path.with_name(f"{path.name}.partial"), 0
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with (
            database.read() as connection,
            opener(partial, "wt", encoding="utf-8", newline="") as f,
        ):
            writer = csv.writer(f, delimiter="\t" if ".tsv" in path.suffixes else ",")
            writer.writerow(Interaction.model_fields)
            for student, *fields in histories.everything(connection, student_id):
                writer.writerow([guarded(student), *_cells(Answer(*fields))])
                count += 1
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def _cells(answer: Answer) -> list[object]:
    return [
        guarded(answer.item_id),
        int(answer.correct),
        answer.score,
        answer.timestamp and clock.to_iso(answer.timestamp),
        answer.elapsed_ms,
        answer.shown_at and clock.to_iso(answer.shown_at),
        None if answer.saw_explanation is None else int(answer.saw_explanation),
        answer.group_id and guarded(answer.group_id),
        answer.event_id and guarded(answer.event_id),
    ]
