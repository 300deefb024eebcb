"""Forecasts of held-out students' next 20 answers, under the baseline and a trained bundle."""

import csv
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from benchmarks.tutoring.classroom import BY_TIME, Classroom, Students, real_students
from tutortrace import local
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.features.recent import shown_moments
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.students.state import StudentState, advance
from tutortrace.serving.tutoring.forecast import Forecaster

SETS = ("assist09", "statics", "ednet", "assist17_all", "dbe_kt22", *BY_TIME)
NEXT, PASS_MARK = 20, 0.6
MOST_OF_STUDENT = 25  # forecasts, so that a few long histories do not decide the figures
RESAMPLES = 200
TRAINING = {  # in steps, so that the figures do not depend on the machine
    "preset": "quick",
    "report": False,
    "supernet": {"steps": 20},
    "search": {"evaluations": 1},
    "finetune": {"steps": 400},
    "similarity": {"steps": 2},
}


def run(folder: Path, names: tuple[str, ...] = SETS) -> None:
    for name in names:
        items, training, held_out = real_students(name)
        score(f"{name}, baseline", Classroom(items, training), held_out)
        bundle = trained(name, training, folder / name)
        score(f"{name}, bundle", Classroom(items, bundle), held_out)


def trained(name: str, students: Students, folder: Path) -> Bundle:
    folder.mkdir()
    names = "timestamp", "elapsed_ms", "group_id"
    names = "item_id", "correct", *(name for name in names if getattr(students[0][0], name))
    with (folder / "answers.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["student_id", *names])
        for number, answers in enumerate(students):
            writer.writerows([number, *(getattr(a, name) for name in names)] for a in answers)
    items = real(f"by_time/{name}" if name in BY_TIME else name) / "items.csv"
    local.train(folder / "answers.csv", items, **TRAINING).save(folder / "model")
    return Bundle.read(folder / "model")


def score(name: str, room: Classroom, students: Students) -> None:
    rows = [
        (number, *row)
        for number, answers in enumerate(room.estimated(students))
        for row in _forecasts(room, answers)
    ]
    student, actual, so_far, expected, low, high, p_pass = np.array(rows).T
    held = np.mean((low - 1e-9 <= actual) & (actual <= high + 1e-9))
    verdict = "met" if 0.85 <= held <= 0.95 else "MISSED"
    detail = f"0.85 to 0.95: {verdict}; {np.mean(high - low):.2f} wide; {len(rows):,} forecasts"
    report(f"{name}: scores in the interval", held, f"{detail} of {len(set(student))} students")
    random = np.random.default_rng(0)
    by_luck = [measure(random.random(len(rows)) < p_pass, p_pass).ece for _ in range(RESAMPLES)]
    detail = f"luck alone would give {np.mean(by_luck):.3f}"
    report("  ECE of p_pass", measure(actual >= PASS_MARK - 1e-9, p_pass).ece, detail, most=0.05)
    ratio = np.mean((expected - actual) ** 2) / np.mean((so_far - actual) ** 2)
    detail = f"bias {np.mean(expected - actual):+.3f}"
    report("  squared error, over that of the share right so far", ratio, detail, most=0.8)


def _forecasts(room: Classroom, answers: list[StoredAnswer]) -> Iterator[tuple[float, ...]]:
    """Yields the score, the share right before it, and the forecast, at cuts between groups."""
    cuts = [0]
    for cut in range(1, len(answers) - NEXT + 1):
        group_id = answers[cut].group_id
        if cut - cuts[-1] >= NEXT and (group_id is None or group_id != answers[cut - 1].group_id):
            cuts.append(cut)
    state, shown = StudentState(), np.nan_to_num(shown_moments(answers))
    for cut in cuts[1 :: 1 + (len(cuts) - 1) // MOST_OF_STUDENT]:
        state = advance(
            state, answers[state.answers : cut], room.model, room.predictor.state_settings
        )
        coming, at = answers[cut : cut + NEXT], int(shown[cut])
        forecaster = Forecaster(room.predictor, room.catalogue, [a.item_id for a in coming])
        forecast = forecaster.forecast(state, at, PASS_MARK)
        actual, so_far = (np.mean([a.correct for a in part]) for part in (coming, answers[:cut]))
        yield actual, so_far, forecast.expected, forecast.low, forecast.high, forecast.p_pass


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), tuple(sys.argv[1:]) or SETS)
