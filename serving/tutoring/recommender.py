"""The strategy `target`: the items nearest a success rate, from a shortlist of bounded length."""

import numpy as np

from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.tutoring.candidates import Candidates

SHORTLIST = 500  # items scored, unless the request lists its own
NEAR_TARGET = 0.1
UNLIKENESS = 0.5  # with `similar_to`, the distance from the target that no similarity would cost


def nearest_target(candidates: Candidates, among: np.ndarray | None = None) -> list[Recommendation]:
    """`among` marks the rows to choose from, which by default are all that are not recent."""
    request = candidates.request
    shortlist = _shortlist(candidates, candidates.fresh if among is None else among)
    if not shortlist:
        return []
    item_ids = sorted(shortlist)
    rows = candidates.catalogue.rows.find(item_ids)
    probabilities = candidates.predict(rows)
    unlike = np.array([1 - shortlist[item_id] for item_id in item_ids])
    cost = np.abs(probabilities - request.target) + UNLIKENESS * unlike
    chosen: list[Recommendation] = []
    for place in cost.argsort(kind="stable")[:SHORTLIST].tolist():
        item_id, probability = item_ids[place], probabilities[place]
        if not candidates.repeats(item_id, chosen):
            reason = "similar_item" if request.similar_to else _fit(probability, request.target)
            skill = next(iter(candidates.skills_of(item_id)), None)
            chosen.append(candidates.recommendation(rows[place], probability, reason, skill))
        if len(chosen) == request.k:
            break
    return chosen


def _shortlist(candidates: Candidates, among: np.ndarray) -> dict[str, float]:
    """Returns items, each with its similarity to `similar_to`, or else 1."""
    if candidates.request.similar_to:
        return candidates.neighbours(among)
    (rows,) = among.nonzero()
    if candidates.request.item_ids is None:
        rows = candidates.sample(rows, SHORTLIST)
    return dict.fromkeys(candidates.catalogue.ids(rows), 1.0)


def _fit(probability: float, target: float) -> str:
    if abs(probability - target) <= NEAR_TARGET:
        return "near_target"
    return "easier_than_target" if probability > target else "harder_than_target"
