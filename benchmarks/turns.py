"""Tutoring turns a second on one worker, beside the released commit. Linux only."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import models, released
from benchmarks.harness import cpu_seconds, megabytes, report
from tests.support.commands import Site
from tests.support.postgres import Postgres

GOALS = {1: 2, 16: 3}  # times the released rate, by the number of clients
ROUNDS, SECONDS = 3, 3.0  # the two versions take turns, so that both meet the same noise
STUDENTS = [f"s{number}" for number in range(512)]
UNIT = 50  # items that the next one is chosen from
MOST_TURNS = 1_000_000  # of one client


def histories() -> Iterator[tuple[object, ...]]:
    """Yields the rows of a log in which every student has filled a window."""
    for number, student_id in enumerate(STUDENTS):
        for a in models.history(100 + number % 50, number, released.item_ids()):
            yield student_id, a.item_id, int(a.correct), a.timestamp, a.elapsed_ms


def meet(worker: released.Running) -> None:
    """Has the worker see every student once."""
    requests = [{"student_id": name, "item_ids": released.item_ids()[:1]} for name in STUDENTS]
    worker.caller().post("predict/batch", requests=requests)


def tutor(worker: released.Running, clients: int, seconds: float) -> np.ndarray:
    """Returns the seconds that each turn took: posting an answer, then choosing the next item."""
    deadline = time.monotonic() + seconds

    def client(number: int) -> list[float]:
        caller, unit = worker.caller(), released.item_ids()[UNIT * number :][:UNIT]
        item_id, turns = unit[0], []
        for student_id in islice(cycle(STUDENTS[number::clients]), MOST_TURNS):
            if (began := time.monotonic()) > deadline:
                break
            caller.answer(student_id, item_id, len(turns) % 3 > 0)
            advice = caller.post("recommend", student_id=student_id, k=1, item_ids=unit, recent=5)
            item_id = json.loads(advice)["items"][0]["item_id"]
            turns.append(time.monotonic() - began)
        return turns

    with ThreadPoolExecutor(clients) as pool:
        return np.concatenate(list(pool.map(client, range(clients))))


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


def _compare(database: str, workers: Sequence[released.Running]) -> None:
    for worker in workers:
        meet(worker)
        tutor(worker, max(GOALS), 1)
    for clients, goal in GOALS.items():
        rounds = [[_round(worker, clients) for worker in workers] for _ in range(ROUNDS)]
        rate, cpu, slow = np.median(rounds, axis=0).T
        detail = "{:.0f} and {:.0f} a second; worker's CPU {:.2f} and {:.2f} ms a turn; "
        detail = (detail + "p99 {:.0f} and {:.0f} ms").format(*rate, *cpu, *slow)
        name = f"{database}, {clients} at once: turns / released"
        report(name, rate[0] / rate[1], detail, least=goal)
    report(f"{database}: the worker's peak MB", megabytes(workers[0].pid, "VmHWM"), most=400)


def _round(worker: released.Running, clients: int) -> tuple[float, float, float]:
    """Returns turns a second, the worker's CPU milliseconds a turn, and the p99 of a turn."""
    began, spent = time.monotonic(), cpu_seconds(worker.pid)
    turns = tutor(worker, clients, SECONDS)
    rate = len(turns) / (time.monotonic() - began)
    cpu = 1000 * (cpu_seconds(worker.pid) - spent) / len(turns)
    return rate, cpu, 1000 * float(np.percentile(turns, 99))
