"""Compiles every kernel, or loads it from numba's cache, before a request has to."""

from functools import cache

import numpy as np

from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer, Submission
from tutortrace.serving.model.inference.text_index import TextIndex
from tutortrace.serving.model.live.kernels.items import estimate_items
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.students.estimating import estimate_request
from tutortrace.serving.model.students.state import BELIEFS_ONLY, StudentState, advance, estimate


@cache
def warm_kernels() -> None:
    model = LiveModel(items=[Item(item_id="q", skills=["s"])])
    answer = Answer("q", True, group_id="g")
    estimate_request(
        model, [[Submission(0, answer)], [Submission(1, answer)]], [StudentState()] * 2
    )
    state = advance(StudentState(), [StoredAnswer.of(answer)], model, BELIEFS_ONLY)
    estimate(state, model.rows.find(["q"]), model, 0, "g")
    model.simulate(state.beliefs, model.rows.find(["q"]), 0, np.zeros((2, 1)), 0.0)
    estimate_items(model.items.tables, model.rows.find(["q"]))
    TextIndex().rough("q", np.zeros(0, np.intp))
