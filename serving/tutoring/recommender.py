"""The strategy `target`: the items nearest a success rate, from a pool of bounded size."""

from collections.abc import Sequence

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.tutoring.candidates import Candidates

POOL = 500  # items considered, unless the request lists its own
NEAR_TARGET = 0.1
DISSIMILARITY_PENALTY = 0.5  # with `similar_to`, the cost is distance + this * (1 - similarity)
# A network first scores only the items that the live model puts nearest the target. Its choice
# among those stands if it is this near, so no other item could be nearer by more.
CLOSE_ENOUGH = 0.02
SHORTLIST, SHORTLIST_PER_ITEM = 20, 6
MIN_POOL_RATIO = 4  # a pool under this many times the shortlist's size is scored whole


def nearest_target(candidates: Candidates, among: np.ndarray | None = None) -> list[Recommendation]:
    """`among` marks the rows to choose from, which by default are all that are not recent."""
    return _choose_all([_Pool(candidates, candidates.fresh if among is None else among)])[0]


def nearest_targets(requests: Sequence[Candidates]) -> list[list[Recommendation]]:
    """Runs `nearest_target` for several requests to one model, and batches their predictions."""
    return _choose_all([_Pool(candidates, candidates.fresh) for candidates in requests])


def nearest_target_for_class(candidates: Candidates) -> list[Recommendation]:
    pool = _Pool(candidates, candidates.fresh)
    return pool.choose(pool.rows, candidates.predict(pool.rows))


class _Pool:
    def __init__(self, candidates: Candidates, among: np.ndarray) -> None:
        self.candidates, self._request = candidates, candidates.request
        catalogue, similarity = candidates.catalogue, None
        if self._request.similar_to:
            similarity = candidates.neighbours(among)
            item_ids = list(similarity)
        else:
            (rows,) = among.nonzero()
            size = POOL if self._request.item_ids is None else len(rows)
            size = min(size, limits.CLASS_CELLS // len(candidates.members))
            item_ids = catalogue.ids(candidates.sample(rows, size))
        item_ids.sort()  # so that every worker breaks ties alike
        self.rows = catalogue.rows.find(item_ids)
        self._dissimilarity = 1 - np.array([similarity[i] for i in item_ids]) if similarity else 0.0

    def shortlist(self) -> np.ndarray:
        """Returns the rows to score first: all, if a shortlist would save little or likely fail."""
        request, predictor = self._request, self.candidates.predictor
        size = SHORTLIST + SHORTLIST_PER_ITEM * request.k
        if request.similar_to or not predictor.is_trained or len(self.rows) < MIN_POOL_RATIO * size:
            return self.rows
        distance = abs(predictor.predict_live(self.candidates.query(self.rows)) - request.target)
        nearest = distance.argsort(kind="stable")[:size]
        return self.rows if distance[nearest[request.k]] > CLOSE_ENOUGH else self.rows[nearest]

    def choose(self, rows: np.ndarray, probabilities: np.ndarray) -> list[Recommendation]:
        candidates, request = self.candidates, self._request
        cost = (
            abs(probabilities.astype(np.float64) - request.target)
            + DISSIMILARITY_PENALTY * self._dissimilarity
        )
        chosen: list[Recommendation] = []
        for place in cost.argsort(kind="stable")[:POOL].tolist():
            item_id, probability = candidates.catalogue.rows.ids[rows[place]], probabilities[place]
            if not candidates.repeats(item_id, chosen):
                reason = (
                    "similar_item"
                    if request.similar_to
                    else _target_reason(probability, request.target)
                )
                skill = next(iter(candidates.skills_of(item_id)), None)
                chosen.append(candidates.recommendation(rows[place], probability, reason, skill))
            if len(chosen) == request.k:
                break
        return chosen

    def is_close_enough(self, chosen: list[Recommendation]) -> bool:
        k, target = self._request.k, self._request.target
        return len(chosen) == k and abs(chosen[-1].probability - target) <= CLOSE_ENOUGH


def _choose_all(pools: list[_Pool]) -> list[list[Recommendation]]:
    chosen: dict[_Pool, list[Recommendation]] = {}
    waiting = {pool: pool.shortlist() for pool in pools}
    while waiting:
        queries = [pool.candidates.query(rows) for pool, rows in waiting.items()]
        predicted = pools[0].candidates.predictor.predict_all(queries)
        for (pool, rows), probabilities in zip(waiting.items(), predicted, strict=True):
            chosen[pool] = pool.choose(rows, probabilities)
        waiting = {
            pool: pool.rows
            for pool, rows in waiting.items()
            if rows is not pool.rows and not pool.is_close_enough(chosen[pool])
        }
    return [chosen[pool] for pool in pools]


def _target_reason(probability: float, target: float) -> str:
    if abs(probability - target) <= NEAR_TARGET:
        return "near_target"
    return "easier_than_target" if probability > target else "harder_than_target"
