"""When a student's skills and cards fall due.

A card is an item without skills. Outside the catalogue it needs a rating too, since the id may
just be mistyped.
"""

import heapq
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in

FIRST_SORTED = 128  # cards; most requests need no more, and sorting all would cost far more


class Due(NamedTuple):
    review_at: int
    key: int  # settles ties
    skill: SkillId | None
    row: int = 0  # the item's, if this is a card


def upcoming(
    state: StudentState,
    model: LiveModel,
    policy: StatusPolicy,
    course: str | None,
    after: tuple[int, int],
    before: int | None,
) -> Iterator[Due]:
    """Yields the earliest first, from the one that follows the moment and key `after`."""
    if not policy.settings.reviews:
        return iter(())
    catalogue, moments = policy.catalogue, state.cards.values["review_at"]
    statuses = policy.statuses(levels_in(state, catalogue.named_skills(None, course)))
    skills = [
        Due(s.review_at, skill_key(skill), skill) for skill, s in statuses.items() if s.review_at
    ]
    active = catalogue.among(None, None, course)
    cards = (
        Due(int(moments[place]), int(state.cards.keys[place]), None, row)
        for place, row in _cards_by(moments, moments >= after[0], state, model, catalogue)
        # An item that was never catalogued cannot be retired, and has no course.
        if (active[row] if catalogue.item(row) else course is None)
    )
    later = dropwhile(lambda due: due[:2] <= after, heapq.merge(sorted(skills), cards))
    return takewhile(lambda due: before is None or due.review_at < before, later)


def due_cards(state: StudentState, model: LiveModel, policy: StatusPolicy) -> Iterator[int]:
    """Yields the rows of the cards that are due, the least overdue for their gap first.

    After a long break those are the ones that a review still saves. The rest are mostly forgotten,
    and lose little by waiting.
    """
    review_at, last = state.cards.values["review_at"], state.cards.values["last_time"]
    if policy.settings.reviews:
        overdue = (policy.at - review_at) / (review_at - last + 1)
        cards = _cards_by(overdue, overdue >= 0, state, model, policy.catalogue)
        yield from (row for _, row in cards)


def _cards_by(
    values: np.ndarray,
    wanted: np.ndarray,
    state: StudentState,
    model: LiveModel,
    catalogue: Catalogue,
) -> Iterator[tuple[int, int]]:
    """Yields the wanted cards' places and rows by ascending value, and sorts only what is taken."""
    places, count = np.flatnonzero(wanted), FIRST_SORTED
    while len(places):
        remaining, count = values[places], min(count, len(places))
        is_next = remaining <= np.partition(remaining, count - 1)[count - 1]
        chosen = places[is_next][remaining[is_next].argsort(kind="stable")]
        rows = model.rows_of_keys(state.cards.keys[chosen].tolist())
        for place, row in zip(chosen.tolist(), rows, strict=True):
            if catalogue.item(row) or state.cards.values["is_rated"][place]:
                yield place, row
        places, count = places[~is_next], 8 * count
