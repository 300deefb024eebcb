"""Scores another toolkit's predictions for the test answers of the written folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.listings import named_cells
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.tables.columns import normalized, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values import cells
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.evaluation.compare.entries import Cost, Entry
from tutortrace.training.evaluation.compare.fold_files import id_prefix
from tutortrace.training.evaluation.compare.folds import Fold

REQUIRED = "answer_id", "probability"
COLUMNS = {field: [normalized(field)] for field in (*REQUIRED, *Cost._fields)}
ANSWER_ID = r"(t[0-9a-f]{8})-([1-9]\d{0,8})-([1-9]\d{0,17})"


def score_predictions(
    files: Mapping[str, Path], folds: Sequence[Fold], folder: Path
) -> dict[str, list[Entry]]:
    """Raises unless each file has one probability for every test answer, and nothing else."""
    if not files:
        return {}
    answers = [Scored.of(f.split.test, lambda h, _: np.zeros(len(h)), f.after) for f in folds]
    prefix, counts, entries = id_prefix(folds), list(map(len, answers)), {}
    with cells.connect(folder) as db:
        for name, path in files.items():
            _check_rows(db, _load(db, path), prefix, counts)
            _check_complete(db, path, prefix, counts)
            entries[name] = [_entry(db, number, fold) for number, fold in enumerate(answers, 1)]
    return entries


def _load(db: duckdb.DuckDBPyConnection, path: Path) -> Sheet:
    """Makes the table `predicted`."""
    sheet = open_sheet(db, path, {name: 1 for (name,) in COLUMNS.values()}, "utf-8")
    sheet.load(db)
    columns = named_cells(sheet, COLUMNS, set(REQUIRED))
    for field in REQUIRED:
        if field not in columns:
            raise TutorTraceError(
                f"{path} has no {field} column. It has {quoted_list(sheet.header)}. Give the "
                "answer_id and the probability of each test row that --write-folds wrote."
            )
    costs = ", ".join(f"{columns.get(field, 'NULL::TEXT')} AS {field}" for field in Cost._fields)
    db.execute(
        f"""CREATE OR REPLACE TABLE predicted AS
        SELECT * EXCLUDE (id), id.prefix, try_cast(id.fold AS INT) AS fold,
            try_cast(id.place AS BIGINT) AS place
        FROM (
            SELECT position, malformed, {columns["answer_id"]} AS answer_id,
                {columns["probability"]} AS probability, {costs},
                regexp_extract({columns["answer_id"]}, '^{ANSWER_ID}$',
                    ['prefix', 'fold', 'place']) AS id
            FROM sheet WHERE NOT blank)"""
    )
    return sheet


def _check_rows(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, prefix: str, counts: list[int]
) -> None:
    problems = {  # by the condition that finds each
        "malformed": f"{sheet.MALFORMED}.",
        "answer_id IS NULL": "answer_id is empty. Give predictions for the test rows only.",
        f"prefix NOT IN ('', '{prefix}')": (
            "{answer_id!r} is from other folds. Give the log, --folds, --split, --row-by-row and "
            "reading options that they were written with."
        ),
        f"coalesce(place > {counts}[fold], true)": "no test answer has the id {answer_id!r}.",
        "row_number() OVER (PARTITION BY answer_id ORDER BY position) > 1": (
            "{answer_id!r} is predicted a second time. Give each test answer one row."
        ),
        "coalesce(number(probability) NOT BETWEEN 0 AND 1, true)": (
            "probability must be a number from 0 to 1, not {probability!r}."
        ),
        r"NOT regexp_full_match(parameters, '\d{1,15}(\.0)?')": (
            "parameters must be a whole number in plain digits, not {parameters!r}."
        ),
        "training_seconds IS NOT NULL AND coalesce(number(training_seconds) < 0, true)": (
            "training_seconds must be a number, not {training_seconds!r}."
        ),
    }
    for condition, problem in problems.items():
        query = f"SELECT position, {', '.join(COLUMNS)}, {condition} AS is_bad FROM predicted"
        if row := db.execute(f"FROM ({query}) WHERE is_bad ORDER BY position LIMIT 1").fetchone():
            values = {field: (v or "")[:60] for field, v in zip(COLUMNS, row[1:-1], strict=True)}
            raise sheet.error(row[0], problem.format_map(values))


def _check_complete(
    db: duckdb.DuckDBPyConnection, path: Path, prefix: str, counts: list[int]
) -> None:
    ((rows,),) = db.execute("SELECT count(*) FROM predicted").fetchall()
    for number, count in enumerate(counts, 1):
        query = """SELECT min(range) FROM range(1, $1 + 1)
            ANTI JOIN (FROM predicted WHERE fold = $2) ON place = range"""
        ((place,),) = db.execute(query, [count, number]).fetchall()
        if place:
            raise TutorTraceError(
                f"{path} lacks {sum(counts) - rows:,} of the {sum(counts):,} test answers, such as "
                f"{prefix}-{number}-{place} of fold {number}. It needs those of all {len(counts)} "
                "folds, each student's first answer included."
            )


def _entry(db: duckdb.DuckDBPyConnection, number: int, answers: Scored) -> Entry:
    query = "SELECT number(probability) AS p FROM predicted WHERE fold = ? ORDER BY place"
    probability = np.asarray(db.execute(query, [number]).fetchnumpy()["p"])
    query = """SELECT max(number(parameters))::BIGINT, max(number(training_seconds))
        FROM predicted WHERE fold = ?"""
    ((parameters, seconds),) = db.execute(query, [number]).fetchall()
    return Entry(replace(answers, probability=probability).metrics(), Cost(parameters, seconds))
