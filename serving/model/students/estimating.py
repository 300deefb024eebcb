"""The live model's estimates for answers that are about to be stored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from tutortrace.schemas.stored import StoredAnswer, Submission
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.features.recent import shown_moments
from tutortrace.serving.model.live.beliefs import SortedRecords
from tutortrace.serving.model.live.kernels.students import scope_keys
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.model.students.state import BELIEFS_ONLY, StudentState, advance, estimate


def estimate_request(
    model: LiveModel, answers: Sequence[Sequence[Submission]], states: Iterable[StudentState]
) -> dict[int, bytes]:
    """Returns each answer's estimate by its place, as if the groups had been posted one by one.

    There is a list of answers, in history order, for each state. The model is left as it was.
    """
    by_place: dict[int, bytes] = {}
    replayed: list[Sequence[Submission]] = []
    beliefs: list[SortedRecords] = []
    for new, state in zip(answers, states, strict=True):
        group_id = new[0].answer.group_id
        group = _first_group(new)
        # A lone group needs no replay, and a replay cannot continue a group that is stored in part.
        if (len(answers) == 1 and len(group) == len(new)) or state.without_group(group_id)[1]:
            estimated = _estimate_group(
                model, state, [StoredAnswer.of(sent.answer) for sent in group]
            )
            by_place |= {
                sent.place: a.estimate or b"" for sent, a in zip(group, estimated, strict=True)
            }
            new = new[len(group) :]
            state = advance(state, estimated, model, BELIEFS_ONLY) if new else state
        if new:
            replayed.append(new)
            beliefs.append(_narrowed(model, state.beliefs, new))
    return by_place | _replay(model, replayed, beliefs) if replayed else by_place


def _first_group(new: Sequence[Submission]) -> Sequence[Submission]:
    group_id = new[0].answer.group_id
    return [*takewhile(lambda s: s.answer.group_id == group_id, new)] if group_id else new[:1]


def _estimate_group(
    model: LiveModel, state: StudentState, group: list[StoredAnswer]
) -> list[StoredAnswer]:
    # These answers may yet be rejected, so a new item gets no row here.
    group_id, rows = group[0].group_id, model.rows.find(answer.item_id for answer in group)
    shown = shown_moments([*state.without_group(group_id)[1], *group])[-1]
    unpacked, _ = estimate(state, rows, model, shown, group_id)
    unpacked[:, estimates.BEFORE_PRIOR] = [
        (a.timestamp or UNTIMED) <= model.prior.until for a in group
    ]
    return [a._replace(estimate=e) for a, e in zip(group, estimates.pack(unpacked), strict=True)]


def _narrowed(model: LiveModel, beliefs: SortedRecords, new: Sequence[Submission]) -> SortedRecords:
    """Returns only the beliefs that these answers need, or a large batch would hold too many."""
    rows = model.rows.add([sent.answer.item_id for sent in new])
    with model.tables() as tables:
        keys = np.unique(scope_keys(tables, rows))
    return SortedRecords(keys, beliefs.of(keys))


def _replay(
    model: LiveModel, answers: list[Sequence[Submission]], before: list[SortedRecords]
) -> dict[int, bytes]:
    places, sent, *_ = zip(
        *(submission for of_student in answers for submission in of_student), strict=True
    )
    numbers = numbered([answer.item_id for answer in sent])
    student = np.repeat(np.arange(len(answers)), [len(of_student) for of_student in answers])
    history = replace(History.of(sent, numbers), student=student, position=np.array(places))
    private = model.private_copy(list(numbers))
    replay = LearningReplay.of(private, list(numbers), [history], dict(enumerate(before)))
    return dict(zip(places, estimates.pack(replay.estimated(history).estimates), strict=True))
