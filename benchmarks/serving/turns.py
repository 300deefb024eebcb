"""Tutoring turns and predictions a second on one worker, and its peak memory. Linux only.

Checkouts that are named with `--beside` serve the same bundle or `--beside-bundle`, and are timed
in alternating rounds, so that all meet the same noise.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import cpu_seconds, megabytes, report
from benchmarks.serving import models
from benchmarks.serving.service import THIS_CHECKOUT, Running, serving
from tests.support.commands import Site
from tests.support.postgres import Postgres
from tutortrace.serving.model.inference.bundle import Bundle

STUDENTS, CLIENTS = 512, (1, 16)
ROUNDS, ROUND_SECONDS = 3, 0.8
POSTS_A_SECOND = 50  # by others, beside predictions

Load = Callable[[Running], np.ndarray]  # runs one round, and returns each turn's seconds


def run(
    folder: Path,
    beside: Sequence[Path] = (),
    bundle: Path | None = None,
    beside_bundle: Path | None = None,
    rounds: int = ROUNDS,
    sqlite_only: bool = False,
) -> None:
    model = Bundle.read(bundle) if bundle else models.sized("standard")
    bundles = [model, *[Bundle.read(beside_bundle) if beside_bundle else model] * len(beside)]
    checkouts = [THIS_CHECKOUT, *beside]
    sites = [Site(folder / f"sqlite-{n}") for n in range(len(checkouts))]
    _measure("SQLite", sites, checkouts, bundles, rounds)
    if not sqlite_only:
        with Postgres() as postgres:
            sites = [Site(folder / f"pg-{n}", postgres.new_database()) for n in range(len(sites))]
            _measure("PostgreSQL", sites, checkouts, bundles, rounds)


def _measure(
    database: str, sites: list[Site], checkouts: list[Path], bundles: list[Bundle], rounds: int
) -> None:
    print(database, flush=True)
    with ExitStack() as stack:

        def start(site: Site, checkout: Path, bundle: Bundle) -> Running:
            return stack.enter_context(serving(site, bundle, STUDENTS, checkout=checkout))

        with ThreadPoolExecutor() as pool:
            workers = list(pool.map(start, sites, checkouts, bundles))
        for worker in workers:
            worker.tutor(max(CLIENTS), ROUND_SECONDS)  # to warm up
        for name, load in _loads():
            _compare(name, load, workers, checkouts, rounds)
        report("the worker's peak MB", megabytes(workers[0].pid, "VmHWM"), most=400)
        for worker, checkout in zip(workers[1:], checkouts[1:], strict=True):
            report(f"  {checkout}", megabytes(worker.pid, "VmHWM"))


def _loads() -> Iterator[tuple[str, Load]]:
    keys, calls = (
        {"unbound key": False, "class's key": True},
        {"two calls": False, "one call": True},
    )
    for clients, key, kind in product(CLIENTS, keys, calls):
        options = {"class_key": keys[key], "one_call": calls[kind]}
        load = partial(Running.tutor, clients=clients, seconds=ROUND_SECONDS, **options)
        yield f"turns a second, {clients} at once, {key}, {kind}", load
    for clients, posts in product(CLIENTS, (0, POSTS_A_SECOND)):
        load = partial(
            Running.predict, clients=clients, seconds=ROUND_SECONDS, posts_a_second=posts
        )
        yield f"predictions a second, {clients} at once, with {posts} posts a second", load


def _compare(
    name: str, load: Load, workers: list[Running], checkouts: list[Path], rounds: int
) -> None:
    """Reports the median rate of the rounds, and the CPU time and p99 of all of them together."""
    rates = np.zeros((len(workers), rounds))
    durations: list[list[float]] = [[] for _ in workers]
    # Read around all the rounds, so that it counts the work that a worker does after it replies.
    cpu_before = [cpu_seconds(worker.pid) for worker in workers]
    for round_number, (n, worker) in product(range(rounds), enumerate(workers)):
        began = time.monotonic()
        seconds = load(worker)
        rates[n, round_number] = len(seconds) / (time.monotonic() - began)
        durations[n].extend(seconds)
    for n, worker in enumerate(workers):
        cpu_ms = 1000 * (cpu_seconds(worker.pid) - cpu_before[n]) / len(durations[n])
        detail = f"CPU {cpu_ms:.2f} ms each; p99 {1000 * np.percentile(durations[n], 99):.1f} ms"
        if n:
            ratios = rates[0] / rates[n]
            detail += f"; this checkout makes {np.median(ratios):.2f} times as many"
            detail += f" ({ratios.min():.2f} to {ratios.max():.2f})"
        report(f"  {checkouts[n]}" if n else name, np.median(rates[n]), detail)
