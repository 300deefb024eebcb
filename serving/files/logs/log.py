"""Reads a log of answers: checks it, and sorts it on the disk."""

import csv
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.files import formats
from tutortrace.serving.files.catalogue.item_file import (
    ITEM_FIELDS,
    item_from_cells,
    item_warnings,
    read_item_file,
    with_course,
)
from tutortrace.serving.files.formats.layout import ITEM_TAGS, LOG_FIELDS, POINT_FIELDS
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.parse import parse_answers
from tutortrace.serving.files.logs.repeated_rows import (
    OPTION_ROWS_WARNING,
    merge_option_rows,
    merge_skill_rows,
    repeat_warnings,
)
from tutortrace.serving.files.opening import open_log
from tutortrace.serving.files.options import Blanks, Format, ReadOptions
from tutortrace.serving.files.tables.selection import check_ignored
from tutortrace.serving.files.values import cells
from tutortrace.serving.files.values.names import check_float_ids, lookalike_warnings, shortened
from tutortrace.serving.files.values.skill_lists import merge_unicode_variants
from tutortrace.serving.files.writing.outputs import require_safe
from tutortrace.serving.permissions import make_private_file

ERASED_NOTE = "Skipped {:,} answers from before their students were erased."


class Log(AnswerTable):
    """The answers of a user's file."""

    def __init__(
        self, path: Path, folder: Path, options: ReadOptions, item_file: Path | None = None
    ) -> None:
        """Reads the files, keeping its tables in `folder`."""
        for field in options.columns.keys() - {*LOG_FIELDS, *POINT_FIELDS, *ITEM_FIELDS}:
            fields = ", ".join(LOG_FIELDS + POINT_FIELDS)
            raise TutorTraceError(f"--column {field}: choose from {fields}.")
        super().__init__(folder)
        sheet, self.format, questions = open_log(self.db, path, options)
        item_files = [file for file in (questions, item_file) if file]
        self.sources = [file for file in (path, *item_files) if isinstance(file, Path)]
        require_safe([options.bad_rows], self.sources)
        unfiltered = replace(options, where={})  # --where is for the log's rows
        self.item_files = [read_item_file(self.db, file, unfiltered) for file in item_files]
        unused = [name for file in self.item_files for name in file.unused]
        check_ignored(options.ignore, [*sheet.ignored_columns, *unused])
        layout = formats.MODULES[self.format].read(self.db, sheet, options)
        mappable = {*layout.mappable_fields, *(ITEM_FIELDS if item_file else ())}
        for field in options.columns.keys() - mappable:
            if field in LOG_FIELDS + POINT_FIELDS:
                raise TutorTraceError(
                    f"--column {field} does not apply to the {self.format} format."
                )
        self.sheet, self.questions, self._advice = layout.sheet, layout.questions, layout.advice
        self.unused_columns = [*layout.unused_columns(), *sheet.ignored_columns]
        self.item_defaults: list[Item] = layout.item_defaults  # these never overwrite a field
        self.voided: list[str] = layout.voided  # ids of xAPI statements

        parsed = parse_answers(self.db, layout, options)
        self.columns, self.passed_over = parsed.columns, parsed.passed_over
        self._notes = parsed.notes
        if sheet.rows_left_out:
            self.passed_over["rows that --where leaves out"] = sheet.rows_left_out
        self.blanks = parsed.blanks  # unanswered questions, by student
        self.blanks_are_wrong = options.blanks is Blanks.WRONG
        if options.stored_id:
            self._rename_students(options.stored_id)
        if self.format is Format.TUTORTRACE:
            if merged := merge_skill_rows(self.db):
                self.passed_over["rows that are further skills of an answer"] = merged
            if self.unused_columns and (merged := merge_option_rows(self.db)):
                self.passed_over["rows that repeat an answer"] = merged
                self._notes.append(OPTION_ROWS_WARNING)
            self._notes += repeat_warnings(self.db)
        self._qualify_ids(options)
        self.ignored = sum(self.passed_over.values())
        self.duplicates = parsed.repeats + self._drop_resends()
        self.skipped, self._bad_rows = 0, options.bad_rows
        self.erased = 0  # answers that the store has turned away
        self._drop_bad_rows()
        listed = [item for file in self.item_files for item in file.items]
        if options.own_course:
            listed = _moved(listed, options.own_course)
            self.item_defaults = _moved(self.item_defaults, options.own_course)
        self.item_updates = merge_unicode_variants(
            with_course(self._answered_items(), options.course) + listed
        )
        # Flashcards are shown one at a time, however coarse their times.
        self._index(options.group_ties, warn_of_ties=self.format is not Format.FLASHCARDS)
        self._refuse_long_groups()
        check_float_ids(self.item_ids, [item.item_id for item in listed])

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the file was read."""
        passed = [f"Passed over {what}: {count:,}." for what, count in self.passed_over.items()]
        return [
            *self._notes,
            *([f"Warning: {self._advice}"] if self._advice else []),
            *passed,
            *(note for file in self.item_files for note in file.notes),
            *lookalike_warnings("students", self.student_ids),
            *item_warnings(self.item_updates),
            *([f"{self.skipped:,} bad rows are in {self._bad_rows}."] if self.skipped else []),
            *([ERASED_NOTE.format(self.erased)] if self.erased else []),
        ]

    def catalogue(self, base: dict[str, Item]) -> dict[str, Item]:
        """Returns `base`, updated with the files' item fields."""
        filled = {
            default.item_id: default.updated(base.get(default.item_id, default))
            for default in self.item_defaults
        }
        return super().catalogue(base | filled)

    def _rename_students(self, stored_id: Callable[[str], str]) -> None:
        """Replaces ids with stored ids. Runs before sorting, since two ids may become one."""
        query = "SELECT DISTINCT student_id FROM parsed WHERE problem IS NULL"
        names = [[file_id, stored_id(file_id)] for (file_id,) in self.db.execute(query).fetchall()]
        self.db.execute(
            """UPDATE parsed SET student_id = pair[2]
            FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS pair)
            WHERE student_id = pair[1]""",
            [json.dumps(names)],
        )
        blanks, self.blanks = self.blanks, Counter()
        for file_id, count in blanks.items():
            self.blanks[stored_id(file_id)] += count

    def _qualify_ids(self, options: ReadOptions) -> None:
        """Numbers untimed answers, and prefixes ids with the teacher's course.

        Runs after rows are merged, since merging compares the file's original ids.
        """
        if options.number_untimed:
            self.db.execute(
                """UPDATE parsed SET event_id = numbered.event_id FROM (
                    SELECT rowid AS place, item_id || ' #' || row_number() OVER (
                        PARTITION BY student_id, item_id ORDER BY sequence, position) AS event_id
                    FROM parsed WHERE event_id IS NULL AND timestamp IS NULL) AS numbered
                WHERE parsed.rowid = numbered.place"""
            )
        if options.own_course:
            self.db.execute(
                "UPDATE parsed SET item_id = shortened($1 || item_id), "
                "event_id = shortened($1 || event_id), course = $2",
                [f"{options.own_course}/", options.own_course],
            )

    def _drop_resends(self) -> int:
        """Keeps the first row of each student and event_id. Returns how many copies it deleted."""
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
            first = min(problems)
            raise self.sheet.error(first, f"{problems[first]}. {self._advice or ''}".rstrip())
        make_private_file(self._bad_rows)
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
        if self.db.execute("SELECT 1 FROM parsed LIMIT 1").fetchall():
            return
        others = ", ".join(f"{what} ({count:,})" for what, count in self.passed_over.items())
        reason = f"no answers, only {others}" if others else "a header and no answers"
        if self.skipped:
            reason = f"no good row; see {self._bad_rows}"
        raise TutorTraceError(f"{self.sheet.path} has {reason}.")

    def _answered_items(self) -> list[Item]:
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

    def _refuse_long_groups(self) -> None:
        long_groups = self.db.execute(
            f"""SELECT min(position), group_id FROM (
                SELECT student, group_id, position,
                    rowid - row_number() OVER (PARTITION BY student, group_id ORDER BY rowid) AS run
                FROM answers WHERE group_id IS NOT NULL)
            GROUP BY student, group_id, run HAVING count(*) > {limits.GROUP} ORDER BY 1 LIMIT 1"""
        ).fetchall()
        for position, group_id in long_groups:
            raise self.sheet.error(
                position,
                f"group_id {group_id!r} holds over {limits.GROUP} answers in a row. It is for "
                "questions asked together, such as a quiz page, and not for a class or a course.",
            )


def _moved(items: list[Item], course: str) -> list[Item]:
    return [
        item.model_copy(update={"item_id": shortened(f"{course}/{item.item_id}"), "course": course})
        for item in items
    ]
