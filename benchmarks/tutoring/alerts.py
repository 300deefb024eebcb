"""Alerts on real logs: false ones, and how many inverted classes are caught and stay so."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from benchmarks.training.live import Course
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.serving.tutoring.alerts import Watch, Window, sum_of_known, window_length

# The thresholds were chosen on the other file of each set.
LOGS = {
    **dict.fromkeys(("assist09", "statics", "ednet", "dbe_kt22", "assist17_all"), "test.csv.gz"),
    **dict.fromkeys(("by_time/algebra05", "by_time/forget_se", "by_time/ednet"), "future.csv.gz"),
}
CLASS, SITTING = 25, 10  # students, and answers in a row of one student in an untimed log
ENOUGH = 1000  # answers of a class, in each part of a trial, for it to count


class Watched(NamedTuple):
    windows: int
    raised: Counter[str]
    held: set[str]  # at the end


def run(folder: Path) -> None:
    totals = Counter[str]()
    for name, file in LOGS.items():
        log = Log(real(name) / file, folder / name, ReadOptions(), real(name) / "items.csv")
        counts = trials(arrivals(Course.of(log)))
        detail = f"in {counts['answers']:,} answers, {counts['classes']} classes and the store"
        report(f"{name}: false alerts", counts["false"], detail)
        totals += counts
    report("false alerts in 1,000 windows", 1000 * totals["false"] / totals["windows"])
    for name, base in (("caught", "inverted"), ("held", "caught"), ("ended", "mended")):
        report(
            f"share of {base} classes: {name}", totals[name] / totals[base], f"of {totals[base]}"
        )


def arrivals(course: Course) -> dict[str, History]:
    """Returns the replays of a sound log and of two faulty ones, in the order of arrival."""
    history = course.history
    place = np.arange(len(history)) - history.student_starts()
    sittings = np.bincount(history.student)[history.student] / SITTING
    start = np.random.default_rng(0).random(history.student.max() + 1)[history.student]
    spread = (place // SITTING + start) / np.ceil(sittings)  # over a term that all share
    time = spread if np.isnan(history.timestamp).any() else history.timestamp
    order = np.argsort(time, kind="stable")
    history = replace(history, position=np.argsort(order))
    share, is_chosen = history.position / len(history), history.student // CLASS % 4 == 0
    faults = {
        "sound": share < 0,
        "inverted": is_chosen & (share > 0.4),
        "mended": is_chosen & (share > 0.4) & (share < 0.5),
    }
    replays = {}
    for name, is_wrong in faults.items():
        marks = {f: np.abs(is_wrong - getattr(history, f)) for f in ("correct", "credit")}
        replays[name] = course._replace(history=replace(history, **marks)).replayed(NO_PRIOR)[0]
    return {name: replay[order] for name, replay in replays.items()}


def trials(replays: dict[str, History]) -> Counter[str]:
    sound = replays["sound"]
    class_of, share = sound.student // CLASS, sound.position / len(sound)
    counts = Counter(answers=len(sound), classes=class_of.max() + 1)
    for is_ours in (class_of >= 0, *(class_of == number for number in np.unique(class_of))):
        watched = _watch(sound, is_ours)
        counts.update(false=watched.raised.total(), windows=watched.windows)
    for number in np.unique(class_of)[::4]:
        is_ours = class_of == number
        if (is_ours & (share > 0.5)).sum() >= ENOUGH:
            watched = _watch(replays["inverted"], is_ours)
            counts.update(inverted=1, caught=bool(watched.raised), held=bool(watched.held))
            if (watched := _watch(replays["mended"], is_ours)).raised:
                counts.update(mended=1, ended=not watched.held)
    return counts


def _watch(log: History, is_ours: np.ndarray) -> Watched:
    watch, raised, rows = Watch(), Counter[str](), np.flatnonzero(is_ours)
    windows = previous = onset = 0
    while length := window_length(log.student[rows[:1000]].tolist()):
        answers, held = log[rows[:length]], set(watch.held)
        probability = estimates.probability(answers.estimates)
        columns = answers.student, answers.item, answers.correct, answers.credit, probability
        window = Window(*columns, answers.estimates[:, estimates.EASINESS], np.zeros(length))
        if "accuracy" not in held:
            onset = previous or rows[0]
        watch.judge(window, None, partial(_earlier_logits, log, onset, answers))
        raised.update(watch.held.keys() - held)
        windows, previous, rows = windows + 1, rows[0], rows[length:]
    return Watched(windows, raised, set(watch.held))


def _earlier_logits(log: History, onset: int, answers: History) -> np.ndarray:
    parts = []
    for name, column in (("item", estimates.EASINESS), ("student", estimates.ABILITY)):
        latest = np.full(getattr(log, name).max() + 1, np.nan)
        latest[getattr(log, name)[:onset]] = log.estimates[:onset, column] / estimates.SCALE
        parts.append(latest[getattr(answers, name)])
    return sum_of_known(*parts)
