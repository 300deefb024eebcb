"""How the cost of reading a marks grid grows, and how quickly one past the limit is refused."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.sheet import COLUMNS

STUDENTS, QUESTIONS = 500, 100


def _seconds(folder: Path, students: int, questions: int) -> float:
    """CPU time to read a grid of this size."""
    path = folder / f"{students}x{questions}.csv"
    marks = np.random.default_rng(0).integers(0, 2, (students, questions)).astype(str)
    rows = [f"s{number},{','.join(row)}" for number, row in enumerate(marks)]
    header = ",".join(["student_id", *(f"q{number}" for number in range(questions))])
    path.write_text("\n".join([header, *rows]))
    began = time.process_time()
    with suppress(*([TutorTraceError] if questions >= COLUMNS else [])):
        Log(path, path.with_suffix(""), ReadOptions(format=Format.MATRIX))
    return time.process_time() - began


def run(folder: Path) -> None:
    _seconds(folder, 2, 2)  # loads the libraries
    usual = _seconds(folder, STUDENTS, QUESTIONS)
    report(f"CPU seconds to read {STUDENTS} students by {QUESTIONS} questions", usual)
    for name, students, questions in (
        ("the students", 10 * STUDENTS, QUESTIONS),
        ("the questions", STUDENTS, 10 * QUESTIONS),
    ):
        report(
            f"Ten times {name}, over that", _seconds(folder, students, questions) / usual, most=12
        )
    report(
        f"Refusing {2 * COLUMNS:,} columns, over that", _seconds(folder, 100, 2 * COLUMNS) / usual
    )
