"""Ordinary events that could stall a worker on SQLite, beside the released commit. Linux only."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import models, released
from benchmarks.harness import cpu_seconds, duration, megabytes, report
from benchmarks.released import Version
from benchmarks.service import Caller, Running
from tests.support.commands import Site
from tutortrace.schemas import clock

ROUNDS = 5
NO_WORSE = 1.2  # times the released commit's figure, since ratios vary by a fifth
CROWD, CROWD_ANSWERS = 10_000, 40
LONG, LIFETIME, USUAL = 20_000, 100_000, 1000  # answers of a student
FIRST_SIGHTS = 3
CATALOGUE, SKILLS = 80_000, 5000
ESSAYS, ESSAY_WORDS = 4000, 800  # items with long texts
LONGEST_PROMOTION_SECONDS = 120


def run(folder: Path) -> None:
    released.bundle()  # the answers below must be later than the models
    log = released.write_log(folder / "school.csv", _school())
    with _workers(folder / "school", log) as workers:
        _first_sight(workers)
        _after_changes(workers)
        _quality(workers)
        _large_batch(workers)
    rows = _rows("ada", models.history(models.FULL_WINDOW, 0, released.item_ids()))
    log = released.write_log(folder / "one.csv", rows)
    with _workers(folder / "catalogue", log) as workers:
        _large_catalogue(workers)
    _long_texts(folder / "texts")


@contextmanager
def _workers(folder: Path, log: Path) -> Iterator[list[Running]]:
    """Starts a worker of this checkout and one of the released commit, each on its own store."""
    sites = {version: Site(folder / version.name) for version in released.versions()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda version: version.stock(sites[version], log), sites))
    with ExitStack() as stack:
        yield [stack.enter_context(version.serving(site)) for version, site in sites.items()]


def _rows(student_id: str, answers: Sequence[Any]) -> list[tuple[Any, ...]]:
    return [(student_id, a.item_id, int(a.correct), a.timestamp, a.elapsed_ms) for a in answers]


def _school() -> Iterator[tuple[Any, ...]]:
    """Yields a few long histories and many short ones. Each ends after the models were trained."""
    sizes = {"long": LONG} | {f"s{number}": CROWD_ANSWERS for number in range(CROWD)}
    sizes |= {f"{size}-{n}": size for size in (LIFETIME, USUAL) for n in range(FIRST_SIGHTS)}
    now = clock.now()
    for seed, (student_id, size) in enumerate(sizes.items()):
        answers = models.history(size, seed, released.item_ids())
        latest = enumerate(answers[-CROWD_ANSWERS:])
        answers[-CROWD_ANSWERS:] = [a._replace(timestamp=now + n) for n, a in latest]
        yield from _rows(student_id, answers)


def _predict(caller: Caller, student_id: str) -> float:
    """Returns the milliseconds that a prediction of 50 items takes."""
    body = {"student_id": student_id, "item_ids": released.item_ids()[:50]}
    return 1000 * duration(partial(caller.post, "predict", **body))


def _report_ratio(name: str, pairs: Sequence[Sequence[float]], most: float, more: str = "") -> None:
    """`pairs` holds two times in milliseconds for this checkout, and two for the released one."""
    (slow, quick), (was_slow, was_quick) = pairs
    before = f"released {was_slow / was_quick:.1f} times, {was_slow:.1f} and {was_quick:.1f} ms"
    report(name, slow / quick, f"{slow:.1f} and {quick:.1f} ms; {before}{more}", most=most)


def _report_share(name: str, values: Sequence[float], unit: str, most: float) -> None:
    detail = f"{values[0]:.2f} and {values[1]:.2f} {unit}"
    report(f"{name} / released", values[0] / values[1], detail, most=most)


def _first_sight(workers: Sequence[Running]) -> None:
    def measure(caller: Caller) -> np.ndarray:
        for number in range(ROUNDS):  # so that only the student is new to the worker
            _predict(caller, f"s{number}")
        sights = [
            [_predict(caller, f"{size}-{number}") for size in (LIFETIME, USUAL)]
            for number in range(FIRST_SIGHTS)
        ]
        return np.median(sights, axis=0)

    pairs = [measure(worker.caller()) for worker in workers]
    _report_ratio("first sight of 100,000 answers / of 1,000", pairs, most=3)


def _changes(caller: Caller) -> dict[str, Callable[[int], object]]:
    """Returns what may happen between two predictions for the long student, by round."""
    first, last = (
        json.loads(caller.get("interactions", student_id="long", limit=100, newest_first=newest))
        for newest in (False, True)
    )
    oldest, recent = first["interactions"], last["interactions"][-ROUNDS:]

    def post_item(item_id: str, **fields: object) -> None:
        caller.post("items", items=[{"item_id": item_id, **fields}])

    def amend(answer: dict[str, Any]) -> None:
        change = {"event_id": answer["event_id"], "correct": not answer["correct"]}
        caller.post("interactions/amend", student_id="long", **change)

    def answer(**fields: object) -> None:
        sent = {"student_id": "long", "item_id": oldest[0]["item_id"], "correct": True}
        caller.post("interactions", interactions=[sent | fields])

    def after_one_dated_ahead(number: int) -> None:
        answer(timestamp=clock.now() + clock.DAY_MS // 2)
        answer()

    return {
        "a new item": lambda n: post_item(f"new-{n}", skills=["1"]),
        "new text on an item they answered": lambda n: post_item(oldest[n]["item_id"], text="?"),
        "new skills on an item they answered": lambda n: post_item(
            oldest[n]["item_id"], skills=["new"]
        ),
        "another's erasure": lambda n: caller.request("DELETE", f"/v1/students?student_id=s{n}"),
        "amending a recent answer": lambda n: amend(recent[n]),
        "amending one of the first": lambda n: amend(oldest[n]),
        "a late answer": lambda n: answer(timestamp=clock.from_iso(recent[n]["timestamp"]) + 1),
        "an answer dated ahead": after_one_dated_ahead,
    }


def _after_changes(workers: Sequence[Running]) -> None:
    callers = [worker.caller() for worker in workers]
    changes = [_changes(caller) for caller in callers]

    def measure(caller: Caller, change: Callable[[int], object]) -> np.ndarray:
        _predict(caller, "long")
        rounds = []
        for number in range(ROUNDS):
            own = 1000 * duration(partial(change, number))
            first, *warm = (_predict(caller, "long") for _ in range(4))
            rounds.append([first, np.median(warm), own])
        return np.median(rounds, axis=0)

    print("The first prediction for a student with 20,000 answers / a warm one, after:")
    for name in changes[0]:
        times = np.array([measure(c, own[name]) for c, own in zip(callers, changes, strict=True)])
        more = "; the change itself {:.0f} and {:.0f} ms".format(*times[:, 2])
        _report_ratio(f"  {name}", times[:, :2].tolist(), 2, more)


def _quality(workers: Sequence[Running]) -> None:
    seconds, growth = [], []
    for worker in workers:
        Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # resets the peak to the present
        before = megabytes(worker.pid, "VmRSS")
        seconds.append(duration(partial(worker.caller().get, "quality")))
        # Less than a megabyte is noise, and may even be negative, which would pass any ratio.
        growth.append(max(megabytes(worker.pid, "VmHWM") - before, 1.0))
    _report_share("quality: time", seconds, "s", most=NO_WORSE)
    _report_share("quality: added memory", growth, "MB", most=NO_WORSE)


def _large_batch(workers: Sequence[Running]) -> None:
    item_ids, now = released.item_ids(), clock.now()
    fields = {"correct": True, "timestamp": now, "event_id": "quiz", "group_id": "quiz"}
    batch = [{"student_id": f"s{n}", "item_id": item_ids[n % 20], **fields} for n in range(CROWD)]
    locked, whole = [], []
    for worker in workers:
        post = partial(worker.caller().post, "interactions", interactions=batch)
        with ThreadPoolExecutor(1) as pool:
            posting = pool.submit(duration, post)
            locked.append(_longest_lock(worker.server.site.home / "tutortrace.db", posting.done))
        whole.append(posting.result())
    _report_share("10,000 answers of 10,000 students: lock held", locked, "s", most=NO_WORSE)
    report("  the whole request / released", whole[0] / whole[1], f"{whole[0]:.1f} s")


def _longest_lock(file: Path, done: Callable[[], bool]) -> float:
    """Returns the longest time for which another writer could not have begun."""
    longest, free = 0.0, time.monotonic()
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as connection:
        while not done():
            time.sleep(0.005)
            try:
                connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
                free = time.monotonic()
            except sqlite3.OperationalError:
                longest = max(longest, time.monotonic() - free)
    return longest


def _post_items(caller: Caller, items: list[dict[str, Any]], at_once: int) -> None:
    for start in range(0, len(items), at_once):
        caller.post("items", items=items[start : start + at_once])


def _large_catalogue(workers: Sequence[Running]) -> None:
    added = range(CATALOGUE - len(released.item_ids()))
    items = [{"item_id": f"i{n}", "skills": [f"k{n % SKILLS}"], "text": f"No. {n}"} for n in added]

    def stock(worker: Running) -> None:
        _post_items(worker.caller(), items, 10_000)
        worker.caller().post("recommend", student_id="ada")

    with ThreadPoolExecutor() as pool:
        list(pool.map(stock, workers))
    pairs, mastery = [], []
    for worker in workers:
        caller, rounds = worker.caller(), []
        recommend = partial(caller.post, "recommend", student_id="ada")
        for number in range(2 * ROUNDS):
            caller.post("items", items=[{"item_id": f"new-{number}", "skills": ["k1"]}])
            rounds.append([1000 * duration(recommend) for _ in range(3)][::2])
        pairs.append(np.median(rounds, axis=0))
        ask = partial(caller.get, "mastery", student_id="ada")
        mastery.append(np.median([duration(ask) for _ in range(3)]))
    _report_ratio("recommendation among 80,000 after a new item / warm", pairs, most=2)
    _report_share("mastery of 5,000 skills", mastery, "s", most=NO_WORSE)


def _long_texts(folder: Path) -> None:
    draws = np.random.default_rng(0).integers(50_000, size=(ESSAYS, ESSAY_WORDS)).tolist()
    texts = [" ".join(f"w{word}" for word in words) for words in draws]
    items = [{"item_id": f"essay-{n}", "text": text} for n, text in enumerate(texts)]
    promotion, start, cpu = zip(
        *(_promote_and_restart(v, Site(folder / v.name), items) for v in released.versions()),
        strict=True,
    )
    for name, (ours, theirs) in {"a promotion": promotion, "a start": start}.items():
        report(f"long texts: longest wait in {name}, ms", ours, f"released {theirs:.0f}", most=200)
    report("  CPU until ready / released", cpu[0] / cpu[1], "{:.1f} and {:.1f} s".format(*cpu))


def _promote_and_restart(
    version: Version, site: Site, items: list[dict[str, Any]]
) -> tuple[float, float, float]:
    """Returns the longest wait during a promotion and after a start, and the start's CPU time."""
    version.run(site, "models", "add", released.bundle())
    with version.serving(site) as worker:
        _post_items(worker.caller(), items, 1000)
        _longest_wait(worker.caller(), "baseline")
        version.run(site, "models", "promote", 1)
        promotion = _longest_wait(worker.caller(), "1")
    with version.serving(site) as worker:
        cpu = cpu_seconds(worker.pid)
        return promotion, _longest_wait(worker.caller(), "1"), cpu


def _longest_wait(caller: Caller, model_version: str) -> float:
    """Returns the milliseconds of the slowest request, until that version has served a while."""
    requests = [
        partial(caller.request, "GET", "/readyz"),
        partial(caller.answer, "ada", released.item_ids()[0]),
        partial(caller.post, "recommend", student_id="ada"),
    ]
    longest, served, began = 0.0, count(1), time.monotonic()
    while time.monotonic() - began < LONGEST_PROMOTION_SECONDS:
        longest = max(longest, *map(duration, requests))
        reply = json.loads(caller.post("predict", student_id="ada", item_ids=["essay-0"]))
        if reply["model_version"] == model_version and next(served) == ROUNDS:
            return 1000 * longest
        time.sleep(0.02)
    raise TimeoutError(f"Version {model_version} never served.")
