"""One client's predictions over HTTP, on SQLite."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.graph import full_window
from benchmarks.harness import duration, report, timings
from benchmarks.service import Caller, serving
from tests.support.programs import eventually, free_port
from tutortrace.serving.inference.bundle import NETWORK
from tutortrace.serving.inference.session import OnnxSession

CLASS = 400  # students who each give the answer that fills their window


def run(folder: Path) -> None:
    for preset in models.PRESETS:
        sizes = {"full": models.FULL_WINDOW, "1,000": 1000, "100,000": 100_000}
        sizes |= {str(number): models.FULL_WINDOW - 1 for number in range(CLASS)}
        students = {name: models.history(size) for name, size in sizes.items()}
        with serving(folder / preset, preset, students) as worker:
            caller = worker.caller()
            with _empty_route(folder / preset / "tutortrace.db") as port:
                _overhead(preset, caller, Caller(port))
            _long_history(preset, caller)
            for candidates in (1, 50, 500):
                (times,) = timings(partial(_predict, caller, "full", candidates), seconds=5)
                p50, p95, p99 = np.percentile(times, [50, 95, 99])
                detail = f"p95 {p95:.2f}, p99 {p99:.2f}, of {len(times):,} calls"
                report(f"{preset}: {candidates} to predict, p50 in ms", p50, detail)


def _predict(caller: Caller, student_id: str, candidates: int = 1) -> None:
    caller.post("predict", student_id=student_id, item_ids=models.ITEM_IDS[:candidates])


def _overhead(preset: str, caller: Caller, yardstick: Caller) -> None:
    bundle = models.sized(preset)
    bare = partial(
        OnnxSession(bundle.contents[NETWORK]).run, full_window(bundle, models.ITEM_IDS[:1])
    )
    empty = partial(yardstick.post, "predict", student_id="full")
    rounds = []
    for student_id in map(str, range(CLASS)):
        predict = partial(_predict, caller, student_id)
        first = duration(predict)
        caller.answer(student_id, models.ITEM_IDS[1])
        times = duration(predict), duration(predict), first
        # Each yardstick runs once untimed: the calls between have emptied the processor's caches.
        rounds.append([*times, *([duration(call), duration(call)][1] for call in (bare, empty))])
    *whole, onnxruntime, route = 1000 * np.median(rounds, axis=0)
    cases = "after a new answer", "asked again", "of a student not in the cache"
    for case, time, most in zip(cases, whole, (1, 1, None), strict=True):
        detail = f"{time:.2f} ms; the graph {onnxruntime:.2f}, the empty route {route:.2f}"
        name = f"{preset}: {case} / (graph + 3 routes)"
        report(name, time / (onnxruntime + 3 * route), detail, most=most)


def _long_history(preset: str, caller: Caller) -> None:
    first = duration(partial(_predict, caller, "100,000"))
    turns = count()

    def after_an_answer(student_id: str) -> float:
        caller.answer(student_id, models.ITEM_IDS[next(turns) % len(models.ITEM_IDS)])
        return duration(partial(_predict, caller, student_id))

    rounds = [[after_an_answer(name) for name in ("100,000", "1,000")] for _ in range(200)]
    long, short = 1000 * np.median(rounds, axis=0)
    detail = f"{long:.2f} and {short:.2f} ms; a worker's first sight of the former {first:.2f} s"
    report(f"{preset}: 100,000 stored answers / 1,000", long / short, detail, most=2)


@contextmanager
def _empty_route(database: Path) -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.empty_route", f"sqlite:///{database}", str(port)]

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            eventually(listening)
            yield port
        finally:
            process.terminate()
