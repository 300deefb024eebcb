"""Tutoring turns a second for each preset, database and number of clients."""

import time
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.harness import report
from benchmarks.service import Running, serving
from tests.support.postgres import Postgres

CLIENTS, SECONDS = (1, 4, 16, 64), 6
STUDENTS = {f"s{number}": models.history(100 + number % 50, number) for number in range(1024)}


def run(folder: Path) -> None:
    with Postgres() as postgres:
        for preset in models.PRESETS:
            for database, url in {"SQLite": "", "PostgreSQL": postgres.new_database()}.items():
                with serving(folder / preset / database, preset, STUDENTS, url) as worker:
                    measure(f"{preset}, {database}", worker)


def measure(name: str, worker: Running) -> None:
    worker.meet(list(STUDENTS), models.ITEM_IDS)
    for clients in CLIENTS:
        began = time.monotonic()
        turns = worker.tutor(list(STUDENTS), models.ITEM_IDS, clients, SECONDS)
        rate = len(turns) / (time.monotonic() - began)
        detail = "a turn: p50 {:.0f} ms, p99 {:.0f}".format(*np.percentile(1e3 * turns, [50, 99]))
        report(f"{name}, {clients} clients: turns a second", rate, detail)
