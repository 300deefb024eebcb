"""Simulated logs of 1 and 10 million answers, each handled by a process of its own. Linux only."""

import multiprocessing
import os
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import duration, megabytes, report
from tests.support.commands import Site
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.warming import warm_kernels
from tutortrace.training.data import simulation
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import split_students

ANSWERS, ITEMS = 200, 5000  # of a student, and in the course


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def run(folder: Path) -> None:
    warm_kernels()  # so that no measured process compiles them
    costs = {}
    for millions in (1, 10):
        course, students = folder / str(millions), millions * 10**6 // ANSWERS
        total = simulation.simulate(course, students=students, answers=ANSWERS, items=ITEMS, seed=0)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            prepared = pool.submit(_prepare, course).result()
        replayed = _command(course, "evaluate", "--model", "baseline")
        imported = _command(course, "import")
        costs[millions] = {"prepare": prepared, "replay": replayed, "import": imported}

        report(f"prepare {total:,} answers: seconds", prepared.seconds, most=180)
        report("  peak MB", prepared.peak_mb, most=3000)
        report(f"replay {total:,} answers: seconds", replayed.seconds)
        report("  peak MB", replayed.peak_mb, most=2000)
        rate, detail = total / imported.seconds, f"{imported.seconds:.0f} s"
        report(f"import {total:,} answers: a second", rate, detail, least=40_000)
        report("  peak MB", imported.peak_mb, most=3000)
    for job, small in costs[1].items():
        report(f"{job}: 10 million / 1", costs[10][job].seconds / small.seconds, most=12)


def _prepare(course: Path) -> Cost:
    """From the CSV file to the memory-mapped arrays that training reads."""
    answers, items = course / simulation.ANSWERS_FILE, course / simulation.ITEMS_FILE

    def job() -> None:
        split = split_students(Log(answers, course / "work" / "log", ReadOptions(), items))
        catalogue = split.training.log.catalogue({})
        Dataset.prepare(split.training, split.validation, catalogue, course / "work" / "prepared")

    seconds = duration(job)
    shutil.rmtree(course / "work")
    return Cost(seconds, megabytes(os.getpid(), "VmHWM"))


def _command(course: Path, name: str, *options: str) -> Cost:
    """Runs a command on the course's log, with a new store."""
    files = course / simulation.ANSWERS_FILE, "--items", course / simulation.ITEMS_FILE
    began, peak = time.perf_counter(), 0.0
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with Site(course / "home").spawn(name, *files, *options, **pipes) as process:
        # Polled, since getrusage's peak of a child starts from this process's size.
        while process.poll() is None:
            with suppress(IndexError):  # it has just ended
                peak = megabytes(process.pid, "VmHWM")
            time.sleep(0.02)
        assert process.returncode == 0, process.communicate()[0]
    seconds = time.perf_counter() - began
    shutil.rmtree(course / "home", ignore_errors=True)
    return Cost(seconds, peak)
