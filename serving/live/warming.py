"""Compiles the live model's kernels, or loads them from numba's cache, before a request has to."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.live import kernels
from tutortrace.serving.live.alone import predict_alone
from tutortrace.serving.live.model import LiveModel, LiveStudent


@cache
def warm_kernels() -> None:
    with _without_scipy():
        _use_every_kernel()


def _use_every_kernel() -> None:
    model = LiveModel(items=[Item(item_id="item", skills=["skill"])])
    answers = [
        StoredAnswer("item", True, moment, 1, None, None, "group", None) for moment in (1, 2)
    ]
    predict_alone(model, answers, ["item"], 3, "group")
    student = model.advance(LiveStudent(), answers[:1])
    model.items.tagging.fingerprint(student.current.keys)
    kernels.estimate_items(model.items.tables, model.items.find(["item"]))


@contextmanager
def _without_scipy() -> Iterator[None]:
    """Where SciPy is installed, numba loads its 25 MB of linear algebra, which no kernel uses."""
    name = "scipy.linalg"
    if name in sys.modules:
        yield
        return
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
