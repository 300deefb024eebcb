"""A flashcard review log, as Anki and FSRS tools write it. Of four ratings, the first is wrong."""

from dataclasses import replace

import duckdb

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
    "correct": ["review_rating", "rating", "ease", "button_chosen"],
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
    found = {name: find_column(sheet, options, name, known) for name, known in COLUMNS.items()}
    if found["item_id"] is None:
        found["item_id"] = find_column(sheet, options, "item_id", ["item_id", *ALIASES["item_id"]])
    for name in ("item_id", "correct"):
        if found[name] is None:
            raise format_error(sheet, Format.FLASHCARDS, f"column {COLUMNS[name][0]!r}")
    sheet.load(db)
    cells = {name: f"cell_text(c{i})" for name, i in found.items() if i is not None}
    cells |= {
        name: f"cell_value({cells[name]})" for name in cells.keys() & {"timestamp", "elapsed_ms"}
    }
    origins = {"correct": f"{sheet.header[found['correct'] or 0]!r} (1 is wrong, 2 to 4 are right)"}
    if "student_id" not in cells:  # an export of one person's collection
        db.execute("ALTER TABLE sheet ADD COLUMN owner VARCHAR")
        db.execute("UPDATE sheet SET owner = ?", [containers.stem(sheet.path)])
        cells["student_id"], origins["student_id"] = "owner", "the file's name"
    text = cells["correct"]
    rating = f"coalesce(number({text}), list_position({BUTTONS}, lower({text})))"
    ((least, most, fives),) = db.execute(
        f"SELECT min({rating}), max({rating}), countif({rating} = 5) FROM sheet"
    ).fetchall()
    if "correct" in options.columns and (most is None or most <= 1):
        return generic.read(db, sheet, options)  # the column holds outcomes after all
    if fives or (least == 0 and most <= 1):
        raise TutorTraceError(
            f"{sheet.path}: its ratings run from {least:g} to {most:g}, which is another scale "
            "than 1 to 4. Add a column `correct` of 1 and 0."
        )
    layout = Layout(
        sheet=sheet,
        cells=cells,
        problem=f"if({rating} IN (1, 2, 3, 4), NULL, 'the rating is not 1, 2, 3 or 4')",
        is_answer=f"{rating} IS DISTINCT FROM 0",
        non_answers="changes of a card's schedule by hand",
    )
    layout = generic.with_column_overrides(layout, options)
    outcome = {"correct": f"({rating} > 1)::VARCHAR"}
    return replace(layout, cells=layout.cells | outcome, origins=origins)
