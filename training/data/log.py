"""The one way in for a log of answers. It is checked and sorted on disk, then read in pieces."""

import csv
from pathlib import Path

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Item, merge_items
from tutortrace.serving.features.history import NO_GROUP, History
from tutortrace.training.data import cells
from tutortrace.training.data.item_file import (
    ITEM_FIELDS,
    item_from_cells,
    mixed_feature_warnings,
    read_items,
)
from tutortrace.training.data.opening import open_log
from tutortrace.training.data.options import ReadOptions
from tutortrace.training.data.parse import ITEM_TAGS, LOG_FIELDS, parse_answers

PIECE = 100_000  # answers in memory at once, unless one student has more
MANY_TIES = 0.1  # of the answers, sharing a timestamp outside any group


class Log:
    """A log's answers in the table `answers`, by student and in history order.

    Students and items are numbered in the order of their ids, so the order of a file's rows
    matters only where timestamps do not settle it.
    """

    def __init__(
        self, path: Path, folder: Path, options: ReadOptions, item_file: Path | None = None
    ) -> None:
        """Reads the files, keeping its tables in `folder`."""
        for field in options.columns.keys() - {*LOG_FIELDS, *ITEM_FIELDS}:
            raise TutorTraceError(f"--column {field}: choose from {', '.join(LOG_FIELDS)}.")
        if options.bad_rows and options.bad_rows.resolve() in {
            file.resolve() for file in (path, item_file) if file
        }:
            raise TutorTraceError(
                f"Bad rows would overwrite {options.bad_rows}. Name another file with --bad-rows."
            )
        self.db = cells.connect(folder)
        self.sheet, format, questions = open_log(self.db, path, options)
        self.db.execute("ALTER TABLE sheet RENAME TO waiting")  # item files load there too
        item_files = [file for file in (questions, item_file) if file]
        listed = [item for file in item_files for item in read_items(self.db, file, options)]
        self.db.execute("DROP TABLE IF EXISTS sheet; ALTER TABLE waiting RENAME TO sheet")
        parsed = parse_answers(self.db, self.sheet, format, options)
        self.ignored, self._notes = parsed.ignored, parsed.notes
        self.duplicates = parsed.repeats + self._drop_resends()
        self.skipped, self._bad_rows = 0, options.bad_rows
        self._drop_bad_rows()
        self.item_updates = self._carried_items() + listed
        self._sort()
        self._settle_ties(options.group_ties)
        if options.limit_groups:
            self._refuse_long_groups()

        students = self.db.execute("SELECT student_id, size FROM students ORDER BY 1").fetchall()
        self.student_ids: list[str] = [student_id for student_id, _ in students]
        self.sizes = np.array([size for _, size in students], np.int64)
        self.item_ids: list[str] = [
            item_id
            for (item_id,) in self.db.execute("SELECT item_id FROM items ORDER BY 1").fetchall()
        ]

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the file was read."""
        skipped = f"{self.skipped:,} bad rows are in {self._bad_rows}."
        mixed = mixed_feature_warnings(self.item_updates)
        return self._notes + mixed + [skipped] * bool(self.skipped)

    def catalogue(self, base: dict[str, Item]) -> dict[str, Item]:
        """`base`, with what the files say of items."""
        return merge_items(base, self.item_updates)

    def _drop_resends(self) -> int:
        """Of rows that share a student and an event_id, the first counts."""
        differs = " OR ".join(f"parsed.{field} != original.{field}" for field in Answer._fields)
        self.db.execute(
            f"""CREATE TABLE resends AS
            SELECT parsed.position, coalesce({differs}, false) AS differs
            FROM (SELECT min(position) AS position FROM parsed
                WHERE event_id IS NOT NULL AND problem IS NULL
                GROUP BY student_id, event_id HAVING count(*) > 1) AS firsts
            JOIN parsed AS original USING (position)
            JOIN parsed USING (student_id, event_id)
            WHERE parsed.position > original.position AND parsed.problem IS NULL;
            UPDATE parsed SET problem = 'its event_id is that of a different, earlier answer'
            WHERE position IN (SELECT position FROM resends WHERE differs)"""
        )
        repeats = "SELECT position FROM resends WHERE NOT differs"
        return self.db.execute(f"DELETE FROM parsed WHERE position IN ({repeats})").fetchall()[0][0]

    def refuse(self, problems: dict[int, str]) -> None:
        """Stops at the first of these rows, or writes them all out if bad rows are skipped."""
        if not problems:
            return
        if not self._bad_rows:
            raise self.sheet.error(min(problems), f"{problems[min(problems)]}.")
        with self._bad_rows.open(
            "a" if self.skipped else "w", newline="", encoding="utf-8"
        ) as file:
            writer = csv.writer(file)
            if not self.skipped:
                writer.writerow(map(cells.guarded, ["line", "problem", *self.sheet.header]))
            for position, (member, line, row) in self.sheet.locate(problems).items():
                where = line if member is self.sheet.path else f"{member.name}:{line}"
                writer.writerow([where, problems[position], *map(cells.guarded, row)])
        self.skipped += len(problems)

    def _drop_bad_rows(self) -> None:
        query = "SELECT position, problem FROM parsed WHERE problem IS NOT NULL ORDER BY 1"
        self.refuse(
            dict(self.db.execute(query if self._bad_rows else f"{query} LIMIT 1").fetchall())
        )
        self.db.execute("DELETE FROM parsed WHERE problem IS NOT NULL")
        if not self.db.execute("SELECT 1 FROM parsed LIMIT 1").fetchall():
            reason = (
                f"no good row; see {self._bad_rows}" if self.skipped else "a header and no answers"
            )
            raise TutorTraceError(f"{self.sheet.path} has {reason}.")

    def _carried_items(self) -> list[Item]:
        """Every item answered, with the tags of its last row that has them."""
        tags = ", ".join(f"arg_max(nullif({tag}, ''), position)" for tag in ITEM_TAGS)
        query = f"SELECT max(position), item_id, {tags} FROM parsed GROUP BY item_id ORDER BY 2"
        items = []
        for position, *values in self.db.execute(query).fetchall():
            fields = zip(("item_id", *ITEM_TAGS), values, strict=True)
            try:
                items.append(item_from_cells({f: value for f, value in fields if value}))
            except TutorTraceError as error:
                raise self.sheet.error(position, f"{error}.") from None
        return items

    def _sort(self) -> None:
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
            ORDER BY student, timestamp NULLS FIRST, turn, position;
            DROP TABLE parsed"""
        )

    def _settle_ties(self, as_groups: bool) -> None:
        self.db.execute(
            """CREATE TABLE ties AS SELECT student, timestamp, count(*) AS size FROM answers
            WHERE timestamp IS NOT NULL AND group_id IS NULL GROUP BY ALL HAVING size > 1"""
        )
        ((tied, total),) = self.db.execute(
            "SELECT (SELECT coalesce(sum(size), 0) FROM ties), count(*) FROM answers"
        ).fetchall()
        if as_groups:
            self.db.execute(
                """UPDATE answers SET group_id = 'at-' || answers.timestamp FROM ties
                WHERE group_id IS NULL AND answers.student = ties.student
                    AND answers.timestamp = ties.timestamp"""
            )
        elif tied > MANY_TIES * total:
            self._notes.append(
                f"Warning: {tied / total:.0%} of the answers share a timestamp with another of the "
                "same student, and are taken in the order of their rows. If they were asked "
                "together, give --group-ties, or each will be predicted from the others."
            )

    def _refuse_long_groups(self) -> None:
        found = self.db.execute(
            f"""SELECT min(position), group_id FROM (
                SELECT student, group_id, position,
                    rowid - row_number() OVER (PARTITION BY student, group_id ORDER BY rowid) AS run
                FROM answers WHERE group_id IS NOT NULL)
            GROUP BY student, group_id, run HAVING count(*) > {limits.GROUP} ORDER BY 1 LIMIT 1"""
        ).fetchall()
        for position, group_id in found:
            raise self.sheet.error(
                position,
                f"group_id {group_id!r} holds over {limits.GROUP} answers in a row. It is for "
                "questions asked together, such as a quiz page, and not for a class or a course.",
            )

    def students_as_listed(self) -> list[int]:
        rows = self.db.execute("SELECT student FROM students ORDER BY first_position").fetchall()
        return [student for (student,) in rows]

    def pieces(self, students: np.ndarray, size: int = PIECE) -> list[np.ndarray]:
        """Ascending student numbers, in runs of about `size` answers."""
        piece = (np.cumsum(self.sizes[students]) - 1) // size
        return np.split(students, np.flatnonzero(np.diff(piece)) + 1) if len(students) else []

    def history(self, students: np.ndarray) -> History:
        numbers = {"correct": "correct", "timestamp": "timestamp", "elapsed": "elapsed_ms"}
        numbers |= {"shown_at": "shown_at", "explanation": "saw_explanation"}
        doubles = ", ".join(f"coalesce({c}::DOUBLE, 'nan') AS {n}" for n, c in numbers.items())
        columns = self.db.execute(
            f"""SELECT student, item, {doubles},
                if(group_id IS NULL, {NO_GROUP}, (hash(group_id) >> 1)::BIGINT) AS "group"
            FROM answers WHERE student BETWEEN ? AND ? AND student IN (SELECT unnest(?))
            ORDER BY rowid""",
            [int(students[0]), int(students[-1]), students.tolist()],
        ).fetchnumpy()
        return History(**{name: np.asarray(column) for name, column in columns.items()})
