"""Many students' answers, sorted on the disk and read in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from tutortrace.schemas.records import Answer, Item, merge_items
from tutortrace.serving.files.values import cells
from tutortrace.serving.model.features.history import NO_GROUP, History, credits_of

PIECE = 100_000  # answers in memory at once, unless one student has more

SQL_TYPES = {
    "correct": "BOOLEAN",
    "score": "DOUBLE",
    "timestamp": "BIGINT",
    "elapsed_ms": "BIGINT",
    "shown_at": "BIGINT",
    "saw_explanation": "BOOLEAN",
    "hints": "INTEGER",
    "rating": "INTEGER",
}  # the other fields are text


class AnswerTable:
    """Holds answers in the DuckDB table `answers`, by student and in history order.

    Students and items are numbered in the order of their ids, so the order of the source's rows
    matters only where timestamps do not settle it.
    """

    def __init__(self, folder: Path) -> None:
        self.db = cells.connect(folder)
        self.item_updates: list[Item] = []

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the answers were read."""
        return []

    def catalogue(self, base: dict[str, Item]) -> dict[str, Item]:
        """Returns `base`, updated with the files' item fields."""
        return merge_items(base, self.item_updates)

    def _index(self) -> None:
        """Makes `answers` from the table `parsed`."""
        self.db.execute(
            f"""CREATE TABLE students AS
            SELECT student_id, row_number() OVER (ORDER BY student_id) - 1 AS student,
                count(*) AS size, min(position) AS first_position
            FROM parsed GROUP BY student_id;
            CREATE TABLE items AS
            SELECT item_id, row_number() OVER (ORDER BY item_id) - 1 AS item
            FROM parsed GROUP BY item_id;
            CREATE TABLE answers AS
            SELECT student, item, position, {", ".join(Answer._fields)}
            FROM parsed JOIN students USING (student_id) JOIN items USING (item_id)
            ORDER BY student, timestamp NULLS FIRST, sequence, position;
            DROP TABLE parsed"""
        )
        students = self.db.execute("SELECT student_id, size FROM students ORDER BY 1").fetchall()
        self.student_ids: list[str] = [student_id for student_id, _ in students]
        self.sizes = np.array([size for _, size in students], np.int64)
        items = self.db.execute("SELECT item_id FROM items ORDER BY 1").fetchall()
        self.item_ids: list[str] = [item_id for (item_id,) in items]

    @contextmanager
    def little_memory(self) -> Iterator[None]:
        """Makes DuckDB give back its buffers, while the block only reads pieces."""
        ((limit,),) = self.db.execute("SELECT current_setting('memory_limit')").fetchall()
        self.db.execute("CHECKPOINT; SET memory_limit = '200MB'")
        try:
            yield
        finally:
            self.db.execute("SET memory_limit = ?", [limit])

    def first_moments(self, by: Literal["student", "item"]) -> np.ndarray:
        """Returns when each student or each item first has an answer. Untimed ones come first."""
        query = f"SELECT min(coalesce(timestamp, -1)) AS t, {by} FROM answers GROUP BY 2 ORDER BY 2"
        return np.asarray(self.db.execute(query).fetchnumpy()["t"])

    def students_as_listed(self) -> list[int]:
        rows = self.db.execute("SELECT student FROM students ORDER BY first_position").fetchall()
        return [student for (student,) in rows]

    def pieces(self, students: np.ndarray, size: int = PIECE) -> list[np.ndarray]:
        """Ascending student numbers, in runs of about `size` answers."""
        piece = (np.cumsum(self.sizes[students]) - 1) // size
        return np.split(students, np.flatnonzero(np.diff(piece)) + 1) if len(students) else []

    def history(self, students: np.ndarray) -> History:
        numbers = {"correct": "correct", "timestamp": "timestamp", "elapsed": "elapsed_ms"}
        numbers |= {"shown_at": "shown_at", "explanation": "saw_explanation", "rating": "rating"}
        numbers |= {"score": "score", "hints": "hints"}
        doubles = ", ".join(f"coalesce({c}::DOUBLE, 'nan') AS {n}" for n, c in numbers.items())
        columns = self.db.execute(
            f"""SELECT student, item, position, {doubles},
                if(group_id IS NULL, {NO_GROUP}, (hash(group_id) >> 1)::BIGINT) AS "group"
            FROM answers WHERE student BETWEEN ? AND ? AND student IN (SELECT unnest(?))
            ORDER BY rowid""",
            [int(students[0]), int(students[-1]), students.tolist()],
        ).fetchnumpy()
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        arrays["credit"] = credits_of(arrays["correct"], arrays.pop("score"), arrays.pop("hints"))
        return History(**arrays, estimates=np.zeros((len(arrays["item"]), 0), np.int16))
