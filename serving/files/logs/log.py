"""Reads a log of answers: checks it, and sorts it on the disk."""

import csv
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Item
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
    drop_duplicates,
    merge_option_rows,
    merge_skill_rows,
)
from tutortrace.serving.files.opening import open_log
from tutortrace.serving.files.options import Blanks, Format, ReadOptions
from tutortrace.serving.files.tables.selection import check_ignored
from tutortrace.serving.files.values import cells
from tutortrace.serving.files.values.names import check_float_ids, lookalike_warnings, shortened
from tutortrace.serving.files.values.skill_lists import (
    merge_unicode_variants,
    refuse_joined_skills,
    skills_in,
)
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
        self.path, self.options, self._folder, self._item_file = path, options, folder, item_file
        sheet, self.format, questions = open_log(self.db, path, options)
        item_files = [file for file in (questions, item_file) if file]
        self.sources = [file for file in (path, *item_files) if isinstance(file, Path)]
        require_safe([options.bad_rows], self.sources)
        unfiltered = replace(options, where={})  # --where is for the log's rows
        self.item_files = [read_item_file(self.db, file, unfiltered) for file in item_files]
        layout = formats.read(self.db, sheet, self.format, options)
        unused = [name for file in self.item_files for name in file.unused]
        check_ignored(options.ignore, [*sheet.ignored_columns, *layout.ignored, *unused])
        mappable = {*layout.mappable_fields, *(ITEM_FIELDS if item_file else ())}
        for field in options.columns.keys() - mappable:
            if field in LOG_FIELDS + POINT_FIELDS:
                raise TutorTraceError(
                    f"--column {field} does not apply to the {self.format} format."
                )
        self.sheet, self.questions, self.quiz = layout.sheet, layout.questions, layout.quiz
        self.source_sheet = sheet  # as the user has it, where `sheet` may be converted
        self.unused_columns = [*layout.unused_columns(), *sheet.ignored_columns]
        self.item_defaults: list[Item] = layout.item_defaults  # these never overwrite a field
        self.voided: list[str] = layout.voided  # ids of xAPI statements

        parsed = parse_answers(self.db, layout, options)
        self.columns, self.passed_over = parsed.columns, parsed.passed_over
        self._notes, self.time_zone = parsed.notes, parsed.time_zone
        if sheet.rows_left_out:
            self.passed_over["rows that --where leaves out"] = sheet.rows_left_out
        if options.stored_id:
            self._rename_students(options.stored_id)
        if merged := merge_skill_rows(self.db):
            self.passed_over["rows that are further skills of an answer"] = merged
        if self.unused_columns and (merged := merge_option_rows(self.db)):
            self.passed_over["rows that are further options of an answer"] = merged
        self._qualify_ids(options)
        self.duplicates = drop_duplicates(self.db)
        self._settle_blanks(options.blanks or layout.blanks)
        self.ignored = sum(self.passed_over.values())
        self.skipped, self._bad_rows = 0, options.bad_rows
        self.erased = 0  # answers that the store has turned away
        self._drop_bad_rows()
        listed = [item for file in self.item_files for item in file.items]
        if options.own_course:
            listed = _moved(listed, options.own_course)
            self.item_defaults = _moved(self.item_defaults, options.own_course)
        answered = with_course(self._answered_items(), options.course)
        if self.format is Format.TUTORTRACE:
            refuse_joined_skills(answered, str(path), options.keep)
        # Skills take their order from their items, so the item file's order comes first.
        places = {item.item_id: place for place, item in enumerate(listed)}
        updates = sorted(answered + listed, key=lambda item: places.get(item.item_id, len(listed)))
        self.item_updates = merge_unicode_variants(updates)
        if options.group_ties:
            self.db.execute(
                """UPDATE parsed SET group_id = 'at-' || timestamp WHERE rowid IN (
                    SELECT rowid FROM parsed WHERE timestamp IS NOT NULL AND group_id IS NULL
                    QUALIFY count(*) OVER (PARTITION BY student_id, timestamp) > 1)"""
            )
        self._index()
        self._refuse_long_groups()
        check_float_ids(self.item_ids, [item.item_id for item in listed])

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the file was read."""
        passed = [f"Passed over {what}: {count:,}." for what, count in self.passed_over.items()]
        return [
            *self._notes,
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

    def with_quiz(self, name: str | None) -> "Log":
        """Reads the files again, as if `--quiz` had given this name."""
        options = replace(self.options, quiz=name)
        return Log(self.path, self._folder / "renamed", options, self._item_file)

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

    def _settle_blanks(self, choice: Blanks | None) -> None:
        """Counts each student's unanswered questions, and deletes them if they are skipped."""
        query = "SELECT coalesce(student_id, ''), count(*) FROM parsed WHERE is_blank GROUP BY 1"
        self.blanks = Counter[str](dict(self.db.execute(query).fetchall()))
        self.blanks_are_wrong = choice is Blanks.WRONG
        if self.blanks and choice is None:
            raise TutorTraceError(
                f"{self.sheet.path} has cells without a mark: {self.blanks.total():,}. Give "
                "--blanks wrong if students left those questions blank, or --blanks skip if they "
                "were not asked them."
            )
        if self.blanks and choice is Blanks.SKIP:
            self.db.execute("DELETE FROM parsed WHERE is_blank")
            self.passed_over["questions left blank"] = self.blanks.total()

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

    def refuse(self, problems: dict[int, str]) -> None:
        """Stops at the first of these rows, or writes them all out if bad rows are skipped."""
        if not problems:
            return
        if not self._bad_rows:
            first = min(problems)
            raise self.sheet.error(first, f"{problems[first]}.")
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
        """Every item answered, with all the skills of its rows, and the last of its other tags."""
        tags = ", ".join(f"arg_max(nullif({tag}, ''), position) AS {tag}" for tag in ITEM_TAGS[1:])
        query = f"""SELECT max(position), list(skills ORDER BY position), item_id, {tags} FROM (
                SELECT max(position) AS position, min(position) AS earliest, item_id,
                    {", ".join(ITEM_TAGS)} FROM parsed
                GROUP BY ALL)
            GROUP BY item_id ORDER BY min(earliest), item_id"""
        items = []
        for position, skill_cells, *values in self.db.execute(query).fetchall():
            skills = [skill for cell in skill_cells if cell for skill in skills_in(cell)]
            skills = [skill for n, skill in enumerate(skills) if skill not in skills[:n]]
            fields = [*zip(("item_id", *ITEM_TAGS[1:]), values, strict=True), ("skills", skills)]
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
