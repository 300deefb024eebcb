"""Tutoring turns a second on one worker, beside the released commit. Linux only."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import models, released
from benchmarks.harness import cpu_seconds, megabytes, report
from benchmarks.service import Running
from tests.support.commands import Site
from tests.support.postgres import Postgres

# The kind of turn, the number of clients, and the rate to reach as a multiple of the released one.
GOALS = [("two calls", 1, 1.5), ("two calls", 16, 2), ("one call", 16, 2.5), ("learn", 16, 2)]
ROUNDS, SECONDS = 9, 1.0  # the versions take turns, so that all meet the same noise
STUDENTS = [f"s{number}" for number in range(512)]


def histories() -> Iterator[tuple[object, ...]]:
    """Yields the rows of a log in which every student has filled a window."""
    for number, student_id in enumerate(STUDENTS):
        for a in models.history(100 + number % 50, number, released.item_ids()):
            yield student_id, a.item_id, int(a.correct), a.timestamp, a.elapsed_ms


def run(folder: Path, others: Mapping[str, Running] = {}) -> None:
    """`others` are further servers to time in the same rounds, on turns of two calls."""
    versions, log = released.versions(), released.write_log(folder / "log.csv", histories())
    with Postgres() as postgres:
        for database, new_url in {"SQLite": str, "PostgreSQL": postgres.new_database}.items():
            with ExitStack() as stack:
                workers = {}
                for version in versions:
                    site = Site(folder / database / version.name, new_url())
                    version.stock(site, log)
                    workers[version.name] = worker = stack.enter_context(version.serving(site))
                    worker.meet(STUDENTS, released.item_ids())
                    worker.tutor(STUDENTS, released.item_ids(), 16, 1)
                for kind, clients, goal in GOALS:
                    timed = workers | dict(others if kind == "two calls" else {})
                    _compare(f"{database}, {kind}, {clients} at once", timed, kind, clients, goal)
                ours, theirs = (megabytes(worker.pid, "VmHWM") for worker in workers.values())
                report(
                    f"{database}: the worker's peak MB", ours, f"released {theirs:.0f}", most=400
                )


def _compare(name: str, workers: dict[str, Running], kind: str, clients: int, goal: float) -> None:
    # The released commit has no turn of one call.
    kinds = {v: "two calls" if kind == "one call" and v != "new" else kind for v in workers}
    rounds = [[measure(workers[v], kinds[v], clients) for v in workers] for _ in range(ROUNDS)]
    rates = np.array(rounds)[:, :, 0]
    report(f"{name}: turns / released", float(np.median(rates[:, 0] / rates[:, 1])), least=goal)
    for version, (rate, cpu, slow) in zip(workers, np.median(rounds, axis=0), strict=True):
        report(f"  {version}: turns a second", rate, f"CPU {cpu:.2f} ms a turn; p99 {slow:.0f} ms")


def measure(worker: Running, kind: str, clients: int) -> tuple[float, float, float]:
    """Returns turns a second, the worker's CPU milliseconds a turn, and the p99 of a turn."""
    began, spent = time.monotonic(), cpu_seconds(worker.pid)
    turns = worker.tutor(STUDENTS, released.item_ids(), clients, SECONDS, kind)
    rate = len(turns) / (time.monotonic() - began)
    cpu = 1000 * (cpu_seconds(worker.pid) - spent) / len(turns)
    return rate, cpu, 1000 * float(np.percentile(turns, 99))
