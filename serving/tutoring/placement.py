"""The strategy `placement`: the items that tell most about a student, spread over the skills."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.store import samples
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.item_statistics import ItemSample
from tutortrace.serving.tutoring.population import Population
from tutortrace.serving.tutoring.tracks import Tracks

SHORTLIST = 500  # items that are scored
FINALISTS = 60  # of them, whose discrimination is looked up
SAMPLE = 300  # answers behind a discrimination
TYPICAL, TYPICAL_PAIRS = 0.3, 30  # the correlation assumed of an item, and how firmly
REPEAT_COST = 0.5  # an item is worth 1 / (1 + this * the answers in its skills)
EASIEST = 0.75  # the chance of success that the most informative item may have
REMEMBERED = 20_000  # items


class Discriminations:
    """Items' correlations with their students' other answers, read again as their answers grow."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, float]] = {}

    def of(self, connection: sa.Connection, item_id: str, answers: int) -> float:
        stage = round(8 * math.log1p(answers))
        known = self._known.get(item_id)
        if known is None or known[0] != stage:
            rows = self._sample(connection, item_id) if answers else ()
            correlation, pairs = ItemSample.of(rows).correlation()
            total = (correlation or 0) * pairs + TYPICAL * TYPICAL_PAIRS
            if len(self._known) >= REMEMBERED:
                self._known.clear()
            known = self._known[item_id] = stage, total / (pairs + TYPICAL_PAIRS)
        return known[1]

    def _sample(self, connection: sa.Connection, item_id: str) -> Sequence[Any]:
        return samples.of_item(connection, item_id, SAMPLE)


def placement(
    candidates: Candidates, tracks: Tracks, discriminations: Discriminations
) -> list[Recommendation]:
    index, k = candidates.index, candidates.request.k
    rows = candidates.sample(np.flatnonzero(candidates.fresh), SHORTLIST)
    item_ids = index.ids(rows[np.argsort(index.hashes[rows])])
    if not item_ids:
        return []
    probability = candidates.predict(item_ids)
    items = Population(candidates.predictor.live).items(item_ids)
    information = _information(probability, items.variance)
    skills = [candidates.skills_of(item_id) for item_id in item_ids]
    asked = Counter({skill: track.attempts for skill, track in tracks.skills.items()})

    def worth(place: int) -> float:
        repeats = sum(asked[skill] for skill in skills[place]) / max(len(skills[place]), 1)
        return float(information[place]) / (1 + REPEAT_COST * repeats)

    waiting = sorted(range(len(item_ids)), key=worth, reverse=True)
    for place in waiting[: FINALISTS + k]:
        connection, answers = candidates.student.connection, int(items.answers[place])
        correlation = discriminations.of(connection, item_ids[place], answers)
        information[place] *= (max(correlation, 0.01) / TYPICAL) ** 2
    chosen: list[Recommendation] = []
    while waiting and len(chosen) < k:
        waiting.remove(place := max(waiting, key=worth))
        if not candidates.repeats(item_ids[place], chosen):
            skill = min(skills[place], key=asked.__getitem__, default=None)
            asked.update(skills[place])
            chosen.append(
                Recommendation(
                    item_id=item_ids[place],
                    probability=probability[place],
                    reason="placement",
                    skill=skill,
                )
            )
    return chosen


def _information(probability: np.ndarray, item_variance: np.ndarray) -> np.ndarray:
    """Returns Fisher information, less what goes to learning the item's own difficulty.

    Its peak is moved from even odds to the usual chance of success. The models read a run of
    misses as they have seen it, on usual items, and would underrate a student given only hard ones.
    """
    fisher, peak = probability * (1 - probability), np.clip(probability.mean(), 0.5, EASIEST)
    lean = probability ** ((2 * peak - 1) / (1 - peak))
    return np.asarray(lean * fisher / (1 + fisher * item_variance))
