"""A tutoring loop: post an answer, then ask for the next item."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.harness import report
from benchmarks.service import Caller, serving
from tests.support.postgres import Postgres

CLIENTS, SECONDS = (1, 4, 16, 64), 6
STUDENTS = {f"s{number}": models.history(100 + number % 50, number) for number in range(1024)}
UNIT = 50  # items that the next one is chosen from
MOST_TURNS = 1_000_000  # of one client


def tutor(port: int, key: str, clients: int, seconds: float) -> np.ndarray:
    """The seconds that each turn took. A client takes its students in turn."""
    deadline = time.monotonic() + seconds

    def client(number: int) -> list[float]:
        caller, turns, item_id = Caller(port, key), [], models.ITEM_IDS[number]
        unit = models.ITEM_IDS[number : number + UNIT]
        for student_id in islice(cycle(list(STUDENTS)[number::clients]), MOST_TURNS):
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
    for preset in models.PRESETS:
        _measure(folder / preset, preset, "SQLite", "")
    with Postgres() as postgres:
        for preset in models.PRESETS:
            _measure(folder / f"{preset}-postgres", preset, "PostgreSQL", postgres.new_database())


def _measure(home: Path, preset: str, database: str, url: str) -> None:
    with serving(home, preset, STUDENTS, url) as (server, key):
        requests = [{"student_id": name, "item_ids": ["sim-item-1"]} for name in STUDENTS]
        for half in (requests[::2], requests[1::2]):  # so that the worker has met them all
            Caller(server.port, key).post("predict/batch", requests=half)
        for clients in CLIENTS:
            began = time.monotonic()
            turns = tutor(server.port, key, clients, SECONDS)
            rate = len(turns) / (time.monotonic() - began)
            detail = "a turn: p50 {:.0f} ms, p99 {:.0f}".format(
                *np.percentile(1e3 * turns, [50, 99])
            )
            report(f"{preset}, {database}, {clients} clients: turns a second", rate, detail)
