"""The service on a catalogue of 100,000 items, without HTTP."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.harness import duration, medians, report
from benchmarks.service import stocked
from tests.support.commands import Site
from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import RecommendRequest
from tutortrace.serving.service import Service

LARGE, K = 100_000, 10


def _service(home: Path, size: int) -> Service:
    service = stocked(Site(home), "standard", {"ada": models.history(models.FULL_WINDOW)})
    known = list(models.sized("standard").items().values())
    copies = [
        known[n % len(known)].model_copy(update={"item_id": f"copy-{n}", "text": f"Number {n}."})
        for n in range(size - len(known))
    ]
    service.items.update(copies)
    service.worker.refresh()
    return service


def run(folder: Path) -> None:
    small, large = _service(folder / "small", len(models.ITEM_IDS)), _service(folder / "big", LARGE)
    vectors = large.worker.predictor.index.vectors
    ours, bare = medians(
        partial(large.predictions.similar, "sim-item-1", K),
        lambda: np.argpartition(vectors @ vectors[1], -K)[-K:],
    )
    detail = f"{ours:.2f} and {bare:.2f} ms; {vectors.nbytes / 1e6:.0f} MB of vectors"
    report("look-up among 100,000 / product and top-k", ours / bare, detail, most=3)

    request = RecommendRequest(student_id="ada", k=K)
    many, few = medians(
        *(partial(service.tutoring.recommend, request) for service in (large, small))
    )
    report("recommendation among 100,000 / among 1,000", many / few, f"{many:.1f} and {few:.1f} ms")

    large.items.update([Item(item_id="new", skills=["area"])])
    report(
        "seconds to find a new item among 100,000",
        duration(partial(large.predictions.similar, "new", K)),
    )
