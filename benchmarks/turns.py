"""Tutoring turns a second on one worker, beside the released commit. Linux only."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import models, released
from benchmarks.harness import cpu_seconds, megabytes, report
from benchmarks.service import Running
from tests.support.commands import Site
from tests.support.postgres import Postgres

GOALS = {1: 2, 16: 3}  # times the released rate, by the number of clients
ROUNDS, SECONDS = 3, 3.0  # the two versions take turns, so that both meet the same noise
STUDENTS = [f"s{number}" for number in range(512)]


def histories() -> Iterator[tuple[object, ...]]:
    """Yields the rows of a log in which every student has filled a window."""
    for number, student_id in enumerate(STUDENTS):
        for a in models.history(100 + number % 50, number, released.item_ids()):
            yield student_id, a.item_id, int(a.correct), a.timestamp, a.elapsed_ms


def run(folder: Path) -> None:
    versions, log = released.versions(), released.write_log(folder / "log.csv", histories())
    with Postgres() as postgres:
        for database, new_url in {"SQLite": str, "PostgreSQL": postgres.new_database}.items():
            with ExitStack() as stack:
                workers = []
                for version in versions:
                    site = Site(folder / database / version.name, new_url())
                    version.stock(site, log)
                    workers.append(stack.enter_context(version.serving(site)))
                _compare(database, workers)


def _compare(database: str, workers: Sequence[Running]) -> None:
    for worker in workers:
        worker.meet(STUDENTS, released.item_ids())
        worker.tutor(STUDENTS, released.item_ids(), max(GOALS), 1)
    for clients, goal in GOALS.items():
        rounds = [[_round(worker, clients) for worker in workers] for _ in range(ROUNDS)]
        rate, cpu, slow = np.median(rounds, axis=0).T
        detail = "{:.0f} and {:.0f} a second; worker's CPU {:.2f} and {:.2f} ms a turn; "
        detail = (detail + "p99 {:.0f} and {:.0f} ms").format(*rate, *cpu, *slow)
        name = f"{database}, {clients} at once: turns / released"
        report(name, rate[0] / rate[1], detail, least=goal)
    report(f"{database}: the worker's peak MB", megabytes(workers[0].pid, "VmHWM"), most=400)


def _round(worker: Running, clients: int) -> tuple[float, float, float]:
    """Returns turns a second, the worker's CPU milliseconds a turn, and the p99 of a turn."""
    began, spent = time.monotonic(), cpu_seconds(worker.pid)
    turns = worker.tutor(STUDENTS, released.item_ids(), clients, SECONDS)
    rate = len(turns) / (time.monotonic() - began)
    cpu = 1000 * (cpu_seconds(worker.pid) - spent) / len(turns)
    return rate, cpu, 1000 * float(np.percentile(turns, 99))
