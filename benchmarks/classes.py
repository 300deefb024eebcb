"""What a class and a large catalogue cost: mastery in one call, many skills, a posted item."""

import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.programs import ROOT
from tutortrace.schemas import limits
from tutortrace.serving.model.inference.bundle import Bundle

STUDENTS = [f"student-{number}" for number in range(30)]


def run(folder: Path) -> None:
    zipfile.ZipFile(ROOT / "tests/formats/bundle-1.zip").extractall(folder / "bundle")
    bundle = Bundle.read(next(folder.rglob("manifest.json")).parent)
    for per_skill in (5, 16):
        with Api(Site(folder / f"class-{per_skill}"), poll_seconds=60) as api:
            _stock(api, 100, per_skill, STUDENTS)
            for model in _models(api, bundle):
                _class(api, f"{model}, {per_skill} items a skill")
    with Api(Site(folder / "large"), poll_seconds=60) as api:
        _stock(api, 5000, 16, STUDENTS[:1])
        for model in _models(api, bundle):
            _large(api, model)


def _stock(api: Api, skills: int, per_skill: int, students: list[str]) -> None:
    items = [{"item_id": f"q{n}", "skills": [f"k{n % skills}"]} for n in range(skills * per_skill)]
    for start in range(0, len(items), limits.BATCH):
        api.catalogue(*items[start : start + limits.BATCH])
    draws = np.random.default_rng(0).integers(len(items), size=(len(students), 150)).tolist()
    for student, own in zip(students, draws, strict=True):
        api.record(*(answer(student, f"q{n}", n % 3 > 0, timestamp=T0 + n) for n in own))


def _models(api: Api, bundle: Bundle) -> Iterator[str]:
    yield "baseline"
    api.submit(f"models/{api.service.models.add(bundle)}/promote")
    yield "a small bundle"


def _class(api: Api, name: str) -> None:
    together, apart = _cpu_milliseconds(
        partial(api.post, "/v1/mastery/batch", json={"student_ids": STUDENTS}),
        lambda: [api.get("/v1/mastery", params={"student_id": s}) for s in STUDENTS],
    )
    detail = f"{together:.0f} and {apart:.0f} ms"
    report(f"{name}: one call / 30 calls", together / apart, detail, most=0.5)


def _large(api: Api, model: str) -> None:
    numbers, student = count(), STUDENTS[0]
    (mastery,) = _cpu_milliseconds(partial(api.get, "/v1/mastery", params={"student_id": student}))
    report(f"{model}: milliseconds for mastery of 5,000 skills", mastery)
    for strategy in ("target", "learn"):
        recommend = partial(api.submit, "recommend", student_id=student, strategy=strategy)
        _, after, warm = _cpu_milliseconds(
            lambda: api.catalogue({"item_id": f"{model} {next(numbers)}", "skills": ["k1"]}),
            recommend,
            recommend,
        )
        words = f"  {strategy} among 80,000 items: after a new one / warm"
        report(words, after / warm, f"{after:.1f} and {warm:.1f} ms")


def _cpu_milliseconds(*calls: Callable[[], object]) -> list[float]:
    """Returns each call's median. They take turns, after one round to warm up."""

    def spent(call: Callable[[], object]) -> float:
        began = time.process_time()
        call()
        return 1000 * (time.process_time() - began)

    rounds = [[spent(call) for call in calls] for _ in range(6)]
    return np.median(rounds[1:], axis=0).tolist()
