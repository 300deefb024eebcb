"""A flashcard review log, as Anki and FSRS tools write it. Of four ratings, the first is wrong."""

from collections import Counter
from dataclasses import replace

import duckdb

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import generic
from tutortrace.serving.files.formats.layout import Layout, NamedColumns, format_error, has_columns
from tutortrace.serving.files.formats.quiz import find_column
from tutortrace.serving.files.options import Format, RatingScale, ReadOptions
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
    card = f"{cells['student_id']}, {cells['item_id']}"
    button = f"list_position({BUTTONS}, lower({text}))"
    db.execute(
        f"""CREATE OR REPLACE VIEW ratings AS SELECT coalesce(number({text}), {button}) AS rating,
            number({cells.get("elapsed_ms", "NULL::VARCHAR")}) > 0 AS took_time,
            position = min(position) OVER (PARTITION BY {card}) AS is_first
        FROM sheet WHERE NOT blank"""
    )
    if "correct" in options.columns and not db.execute("FROM ratings WHERE rating > 1").fetchone():
        return generic.read(db, sheet, options)  # the column holds outcomes after all
    scale = options.ratings or (RatingScale.FROM_ONE if is_anki else _scale(db, sheet, name))
    lowest = int(scale is RatingScale.FROM_ONE)
    is_review = f"number({text}) IS DISTINCT FROM 0" if lowest else "true"
    if is_anki and has_columns(sheet, {"type", "factor"}):
        is_review += f" AND {_counts_in_anki(sheet, card)}"
    rating = f"coalesce(number({text}) + {1 - lowest}, {button})"  # from 1 to 4 on either scale
    origins["correct"] = f"{name!r} ({lowest} is wrong, {lowest + 1} to {lowest + 3} are right)"
    problem = f"the rating is not a whole number from {lowest} to {lowest + 3}"
    layout = Layout(
        sheet=sheet,
        cells=cells,
        problem=f"if({rating} IN (1, 2, 3, 4), NULL, '{problem}')",
        is_answer=is_review,
        non_answers="changes of schedule by hand, previews, or from before a card's reset",
    )
    layout = generic.with_column_overrides(db, layout, options)
    outcome = {"correct": f"({rating} > 1)::VARCHAR", "rating": f"({rating})::VARCHAR"}
    return replace(layout, cells=layout.cells | outcome, origins=origins)


def _scale(db: duckdb.DuckDBPyConnection, sheet: Sheet, name: str) -> RatingScale:
    """The scale of the view `ratings`. Raises if its values do not settle that.

    Anki's tools write 0 for a card rescheduled by hand, which takes no time and is seldom a card's
    first row. Other tools write 0 for a lapse, and 2 for the usual success.
    """
    ratings = Counter(
        dict(db.execute("SELECT rating, count(*) FROM ratings GROUP BY 1").fetchall())
    )
    ((most, timed, timed_zeros, first_zeros),) = db.execute(
        """SELECT max(rating), count(*) FILTER (took_time),
            count(*) FILTER (took_time AND rating = 0), count(*) FILTER (is_first AND rating = 0)
        FROM ratings"""
    ).fetchall()
    zeros_took_time = 2 * timed_zeros > ratings[0]
    if ratings[5] or (ratings[0] and most <= 1) or (zeros_took_time and ratings[4]):
        raise TutorTraceError(
            f"{sheet.path}: its ratings run from {min(r for r in ratings if r is not None):g} to "
            f"{most:g}, which is another scale than 1 to 4 or 0 to 3. Add a column `correct` of 1 "
            "and 0."
        )
    if timed or not ratings[0]:
        return RatingScale.FROM_ZERO if zeros_took_time else RatingScale.FROM_ONE
    if ratings[4] and normalized(name) in ("reviewrating", "ease"):  # FSRS's and Anki's columns
        return RatingScale.FROM_ONE
    if not ratings[4] and first_zeros > 1 and ratings[2] >= max(ratings[1], 1):
        return RatingScale.FROM_ZERO
    other = "add a column `correct`" if ratings[4] else "--ratings 0-3"
    raise TutorTraceError(
        f"{sheet.path}: a 0 under {name!r} could be a lapse, or a card rescheduled by hand. "
        f"Give --ratings 1-4 if 1 is a lapse, or {other} if 0 is."
    )


def _counts_in_anki(sheet: Sheet, card: str) -> str:
    """SQL for the rows that are no preview, and follow the card's last reset.

    Both have no ease factor. A preview is of type 3, and a reset of type 4.
    """
    column = NamedColumns(sheet, Format.FLASHCARDS)
    kind = f"if(number({column('factor')}) = 0, number({column('type')}), 0)"
    time = f"number({column('id')})"
    reset = f"max(if({kind} = 4, {time}, 0)) OVER (PARTITION BY {card})"
    return f"coalesce({kind} != 3 AND {time} > {reset}, true)"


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
