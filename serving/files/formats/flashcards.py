"""A flashcard review log, as Anki and FSRS tools write it. Of four ratings, the first is wrong."""

from dataclasses import replace

import duckdb

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import generic
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.formats.quiz import find_column
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import ALIASES, normalized, spellings
from tutortrace.serving.files.tables.sheet import Sheet

COLUMNS = {
    "student_id": ["student_id", *ALIASES["student_id"]],
    "item_id": ["card_id", "cid", "card"],
    "correct": ["review_rating", "rating", "ease", "button_chosen", "button_pressed"],
    "timestamp": ["review_time", "reviewed_at", "timestamp", *ALIASES["timestamp"]],
    "elapsed_ms": ["review_duration", "taken_millis"],
}
MANY_ZEROS = 0.1  # of the rows; few people reschedule more cards than this by hand
BUTTONS = ["again", "hard", "good", "easy"]
NAMES = {normalized(name) for names in COLUMNS.values() for name in names}


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    names = {normalized(name) for name in sheet.header}
    cards, ratings = (
        names & set(map(normalized, COLUMNS[field])) for field in ("item_id", "correct")
    )
    outcomes = names & (spellings("correct", options.columns) | {"score"})
    return bool((cards or "reviewrating" in ratings) and ratings and outcomes <= ratings)


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    columns = {name: find_column(sheet, options, name, known) for name, known in COLUMNS.items()}
    if columns["item_id"] is None:
        columns["item_id"] = find_column(
            sheet, options, "item_id", ["item_id", *ALIASES["item_id"]]
        )
    for name in ("item_id", "correct"):
        if columns[name] is None:
            raise format_error(sheet, Format.FLASHCARDS, f"column {COLUMNS[name][0]!r}")
    sheet.load(db)
    is_anki = _find_anki_columns(db, sheet, columns)
    cells = {name: f"cell_text(c{i})" for name, i in columns.items() if i is not None}
    cells |= {
        name: f"cell_value({cells[name]})" for name in cells.keys() & {"timestamp", "elapsed_ms"}
    }
    origins = {}
    if "student_id" not in cells:  # an export of one person's collection
        db.execute("ALTER TABLE sheet ADD COLUMN owner VARCHAR")
        db.execute("UPDATE sheet SET owner = ?", [containers.stem(sheet.path)])
        cells["student_id"], origins["student_id"] = "owner", "the file's name"
    text, name = cells["correct"], sheet.header[columns["correct"] or 0]
    button = f"list_position({BUTTONS}, lower({text}))"
    db.execute(
        f"""CREATE OR REPLACE VIEW ratings AS SELECT coalesce(number({text}), {button}) AS rating,
            number({cells.get("elapsed_ms", "NULL::VARCHAR")}) > 0 AS took_time
        FROM sheet WHERE NOT blank"""
    )
    if "correct" in options.columns and not db.execute("FROM ratings WHERE rating > 1").fetchone():
        return generic.read(db, sheet, options)  # the column holds outcomes after all
    lowest, notes = (1, []) if is_anki else _lowest_rating(db, sheet, name)
    rating = f"coalesce(number({text}) + {1 - lowest}, {button})"  # from 1 to 4 on either scale
    origins["correct"] = f"{name!r} ({lowest} is wrong, {lowest + 1} to {lowest + 3} are right)"
    problem = f"the rating is not a whole number from {lowest} to {lowest + 3}"
    layout = Layout(
        sheet=sheet,
        cells=cells,
        problem=f"if({rating} IN (1, 2, 3, 4), NULL, '{problem}')",
        is_answer=f"number({text}) IS DISTINCT FROM 0" if lowest else "true",
        non_answers="changes of a card's schedule by hand",
        notes=notes,
    )
    layout = generic.with_column_overrides(layout, options)
    outcome = {"correct": f"({rating} > 1)::VARCHAR", "rating": f"({rating})::VARCHAR"}
    return replace(layout, cells=layout.cells | outcome, origins=origins)


def _lowest_rating(db: duckdb.DuckDBPyConnection, sheet: Sheet, name: str) -> tuple[int, list[str]]:
    """Where the scale of the view `ratings` starts, and a warning if that is a guess.

    Anki's tools write 0 for a card rescheduled by hand, which takes no time. Other tools
    write 0 for a lapse.
    """
    ((least, most, rows, zeros, fours, fives, timed, timed_zeros),) = db.execute(
        """SELECT min(rating), max(rating), count(*), count(*) FILTER (rating = 0),
            count(*) FILTER (rating = 4), count(*) FILTER (rating = 5),
            count(*) FILTER (took_time), count(*) FILTER (took_time AND rating = 0)
        FROM ratings"""
    ).fetchall()
    zero_is_lapse = 2 * timed_zeros > zeros if timed else zeros and not fours
    if fives or (zeros and most <= 1) or (zero_is_lapse and fours):
        raise TutorTraceError(
            f"{sheet.path}: its ratings run from {least:g} to {most:g}, which is another scale "
            "than 1 to 4 or 0 to 3. Add a column `correct` of 1 and 0."
        )
    warnings = []
    if not timed and zero_is_lapse:
        warnings.append(
            "Warning: the ratings are read on a scale of 0 to 3, where 0 is a lapse. If 0 marks a "
            f"card rescheduled by hand, keep the rest with --where {name}=1, and so for 2 and 3."
        )
    elif not timed and zeros > MANY_ZEROS * rows:
        warnings.append(
            "Warning: the rating 0 is taken for a card rescheduled by hand. If it is a lapse, the "
            "scale is 0 to 4: add a column `correct` of 1 and 0."
        )
    return 0 if zero_is_lapse else 1, warnings


def _find_anki_columns(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, columns: dict[str, int | None]
) -> bool:
    """In Anki's own table, `id` is the review's time and `time` its duration, in milliseconds."""
    names = [normalized(name) for name in sheet.header]
    if not {"id", "cid"} <= set(names):
        return False
    query = f"SELECT 1 FROM sheet WHERE number(c{names.index('id')}) > {clock.EARLIEST} LIMIT 1"
    if not db.execute(query).fetchall():
        return False
    for field, name in (("timestamp", "id"), ("elapsed_ms", "time")):
        if columns[field] is None and name in names:
            columns[field] = names.index(name)
    return True
