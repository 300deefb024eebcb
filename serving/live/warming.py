"""Compiles the live model's kernels, or loads them from numba's cache, before a request has to."""

from functools import cache

from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.live import kernels
from tutortrace.serving.live.alone import predict_alone
from tutortrace.serving.live.model import LiveModel


@cache
def warm_kernels() -> None:
    model = LiveModel(items=[Item(item_id="item", skills=["skill"])])
    answers = [
        StoredAnswer("item", True, moment, 1, None, None, "group", None) for moment in (1, 2)
    ]
    predict_alone(model, answers, ["item"], 3, "group")
    kernels.estimate_items(model.items.tables, model.items.find(["item"]))
