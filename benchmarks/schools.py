"""What a class of 100,000, its erasure and a large upload cost the other requests."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import duration, medians, report
from benchmarks.service import Caller
from tests.support.commands import Server, Site
from tutortrace.schemas import limits

LARGE, SMALL, ERASED, UPLOADED = 100_000, 30, 5000, 300_000


def run(folder: Path) -> None:
    site = Site(folder / "home")
    (folder / "log.csv").write_bytes(_log(LARGE, LARGE))
    site.run("import", folder / "log.csv")
    with Server(site) as server:
        admin = Caller(server.port, site.key("admin"))
        admin.post("items", items=[{"item_id": f"q{n}", "skills": ["s"]} for n in range(50)])
        for name, size in (("large", LARGE), ("small", SMALL), ("leaving", ERASED)):
            first = SMALL * (name == "leaving")
            members = [f"s{number:06}" for number in range(first, first + size)]
            admin.post("classes", classes=[{"class_id": name, "add": members}])
        _requests(server)
        meanwhile = Caller(server.port, site.key("app"))
        erase = partial(admin.request, "DELETE", "/v1/classes?class_id=leaving&erase=true")
        _beside(
            f"erasing {ERASED:,} students", erase, "a post", lambda: meanwhile.answer("x", "q1")
        )
        content, teacher = _log(UPLOADED, 1000), Caller(server.port, site.key("teacher", "small"))
        assert len(content) <= limits.BODY_BYTES
        upload = partial(teacher.request, "POST", "/v1/imports?name=log.csv", content)
        predict = partial(meanwhile.post, "predict", student_id="x", item_ids=["q1"])
        _beside(f"uploading {len(content) / 1e6:.0f} MB", upload, "a prediction", predict)


def _log(answers: int, students: int) -> bytes:
    rows = (
        f"s{n % students:06},q{n % 49},{int(n % 3 > 0)},{1_700_000_000_000 + 1000 * n}\n"
        for n in range(answers)
    )
    return f"student_id,item_id,correct,timestamp\n{''.join(rows)}".encode()


def _requests(server: Server) -> None:
    callers = {c: Caller(server.port, server.site.key("teacher", c)) for c in ("large", "small")}
    calls: dict[str, Callable[[str], object]] = {
        "a prediction": lambda c: callers[c].post("predict", student_id="s000001", item_ids=["q1"]),
        "a page of students": lambda c: callers[c].get("students", limit=SMALL),
        "a page of mastery": lambda c: callers[c].post("mastery/batch", class_id=c, limit=SMALL),
        "the list of classes": lambda c: callers[c].get("classes"),
    }
    for name, call in calls.items():
        large, small = medians(*(partial(call, class_id) for class_id in callers), seconds=1)
        report(f"{name}: in a class of {LARGE:,} / of {SMALL}", large / small, f"{large:.1f} ms")


def _beside(name: str, work: Callable[[], object], kind: str, call: Callable[[], object]) -> None:
    def milliseconds() -> float:
        time.sleep(0.02)
        return 1000 * duration(call)

    idle, busy, working = [milliseconds() for _ in range(50)], [], threading.Thread(target=work)
    began = time.monotonic()
    working.start()
    while working.is_alive():
        busy.append(milliseconds())
    report(f"seconds for {name}", time.monotonic() - began)
    detail = f"longest {max(busy):.0f}; {np.median(idle):.1f} when idle"
    report(f"  milliseconds of {kind} meanwhile, median", np.median(busy), detail)
