"""Simulated logs of 1 and 10 million answers, each handled by a process of its own. Linux only."""

import multiprocessing
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import duration, megabytes, report
from tutortrace.serving.files.importing import import_log
from tutortrace.serving.files.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database
from tutortrace.training.data import simulation
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import split_students

ANSWERS, ITEMS = 200, 5000  # of a student, and in the course


def _log(course: Path, work: Path) -> Log:
    answers, items = course / simulation.ANSWERS_FILE, course / simulation.ITEMS_FILE
    return Log(answers, work / "log", ReadOptions(), items)


def _prepare(course: Path, work: Path) -> None:
    """From the CSV file to the memory-mapped arrays that training reads."""
    split = split_students(_log(course, work))
    Dataset.prepare(split.training, split.validation, split.training.log.catalogue({}), work / "p")


def _import(course: Path, work: Path) -> None:
    import_log(Database.open(Settings(home=work, database_url=None)), _log(course, work))


def _measured(job: Callable[[Path, Path], None], course: Path) -> tuple[float, float]:
    seconds = duration(lambda: job(course, course / "work"))
    shutil.rmtree(course / "work")
    return seconds, megabytes(os.getpid(), "VmHWM")


def run(folder: Path) -> None:
    seconds = {}
    for millions in (1, 10):
        course, students = folder / str(millions), millions * 10**6 // ANSWERS
        total = simulation.simulate(course, students=students, answers=ANSWERS, items=ITEMS, seed=0)
        for job in (_prepare, _import):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                took, peak = pool.submit(_measured, job, course).result()
            seconds[job, millions], name = took, f"{job.__name__[1:]} {total:,} answers"
            if job is _prepare:
                report(f"{name}: seconds", took, most=180)
            else:
                report(f"{name}: a second", total / took, f"{took:.0f} s", least=40_000)
            report("  peak MB", peak, most=3000)
    for job in (_prepare, _import):
        report(f"{job.__name__[1:]}: 10 million / 1", seconds[job, 10] / seconds[job, 1], most=12)
