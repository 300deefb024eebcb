"""The strategy `placement`: the items that tell most about a student, spread over the skills."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.course_order import PROBES, known_chances
from tutortrace.serving.tutoring.item_statistics import SLOPE, ItemSample
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.population import answer_counts, item_estimates
from tutortrace.serving.tutoring.status import levels_in

SHORTLIST = 500  # items that are scored
FINALISTS = 60  # the best of the shortlist, whose discrimination is looked up
SAMPLE = 300  # answers read to estimate an item's discrimination
REPEAT_PENALTY = 0.5  # an item is worth 1 / (1 + this * the answers in its skills)
MAX_PEAK_CHANCE = 0.75  # the chance of success that the most informative item may have
MAX_CACHED = 20_000  # items
UNCERTAINTY_POWER = 8  # so that a skill's uncertainty outweighs differences between items
LEAST_DOUBT = 0.01  # so that, once the search is over, the most informative items are asked
SETTLED_MARGIN = 0.02  # a skill is settled once its chance of being known is this near 0 or 1
ANSWERS_PER_SKILL, FEWEST_ANSWERS, MOST_ANSWERS = 2, 10, 40  # after which placement ends anyway


class Discriminations:
    """Caches each item's slope on ability, and reads it again as the item's answers grow."""

    def __init__(self, read_sample: Callable[[str, int], Sequence[Any]]) -> None:
        """`read_sample` takes an item's id and a count, and returns rows as `samples.of_item`."""
        self._read_sample = read_sample
        self._cache: dict[str, tuple[int, float]] = {}

    def of(self, item_id: str, answers: int) -> float:
        stage = round(8 * math.log1p(answers))
        cached = self._cache.get(item_id)
        if cached is None or cached[0] != stage:
            rows = self._read_sample(item_id, SAMPLE) if answers else ()
            if len(self._cache) >= MAX_CACHED:
                self._cache.clear()
            cached = self._cache[item_id] = stage, ItemSample.of(rows).slope().estimate
        return cached[1]


def is_placed(candidates: Candidates, knowledge: Knowledge) -> bool:
    """Whether every skill is settled, or the student has answered enough, or no item is left."""
    skills, state = candidates.skills(), candidates.student.state
    levels = levels_in(state, skills)
    answers = sum(level.attempts for level in levels.values()) if skills else candidates.met().sum()
    enough = min(max(ANSWERS_PER_SKILL * len(skills), FEWEST_ANSWERS), MOST_ANSWERS)
    if answers >= enough or not candidates.fresh.any():
        return True
    if len(skills) < 2 and skills.isdisjoint(knowledge.chances):  # there is nothing to search
        return False
    chances = _open_chances(candidates, knowledge).values()
    return not any(SETTLED_MARGIN < chance < 1 - SETTLED_MARGIN for chance in chances)


def _open_chances(candidates: Candidates, knowledge: Knowledge) -> dict[SkillId, float]:
    """Returns the chance of being known, for each skill that is still worth asking about."""
    levels = levels_in(candidates.student.state, skills := candidates.skills())
    by_order = known_chances(candidates.catalogue, skills, levels)
    probed = {skill for skill, level in levels.items() if level.attempts >= PROBES}
    linked = {skill: knowledge.chances[skill] for skill in skills.difference(by_order)}
    return linked | {skill: chance for skill, chance in by_order.items() if skill not in probed}


def placement(
    candidates: Candidates, knowledge: Knowledge, discriminations: Discriminations
) -> list[Recommendation]:
    catalogue, model, k = candidates.catalogue, candidates.predictor.live, candidates.request.k
    rows = candidates.sample(np.flatnonzero(candidates.fresh).astype(np.int32), SHORTLIST)
    rows = rows[np.argsort(catalogue.hashes[rows])]
    if not (item_ids := catalogue.ids(rows)):
        return []
    probability, answers = candidates.predict(rows), answer_counts(model, rows).tolist()
    information = _information(probability, item_estimates(model, rows).variance)
    skills = [candidates.skills_of(item_id) for item_id in item_ids]
    all_skills = {skill for item_skills in skills for skill in item_skills}
    levels = levels_in(candidates.student.state, all_skills)
    urgency = _urgencies(candidates, knowledge, all_skills)
    for place, item_skills in enumerate(skills):
        information[place] *= min(map(urgency.__getitem__, item_skills), default=1.0)
    asked = Counter({s: v.attempts for s, v in levels.items() if s not in knowledge.chances})

    def worth(place: int) -> float:
        repeats = sum(asked[skill] for skill in skills[place]) / max(len(skills[place]), 1)
        return float(information[place]) / (1 + REPEAT_PENALTY * repeats)

    waiting = sorted(range(len(item_ids)), key=worth, reverse=True)
    for place in waiting[: FINALISTS + k]:
        slope = discriminations.of(item_ids[place], answers[place])
        information[place] *= (max(slope, 0.01) / SLOPE) ** 2
    chosen: list[Recommendation] = []
    while waiting and len(chosen) < k:
        waiting.remove(place := max(waiting, key=worth))
        if not candidates.repeats(item_ids[place], chosen):
            skill = min(skills[place], key=asked.__getitem__, default=None)
            asked.update(skills[place])
            chosen.append(
                candidates.recommendation(rows[place], probability[place], "placement", skill)
            )
    return chosen


def _urgencies(
    candidates: Candidates, knowledge: Knowledge, skills: set[SkillId]
) -> dict[SkillId, float]:
    """Asking about the most uncertain skill is a binary search along prerequisites or the order.

    An order may say little of what is known, so only every other answer goes to searching it.
    """
    is_orders_turn = candidates.student.state.answers % 2 == 0
    chances = _open_chances(candidates, knowledge) if is_orders_turn else knowledge.chances
    doubts = {
        s: max(4 * chances[s] * (1 - chances[s]), LEAST_DOUBT) for s in skills & chances.keys()
    }
    highest = max(doubts.values(), default=LEAST_DOUBT)
    otherwise = LEAST_DOUBT if is_orders_turn else highest
    return {s: (doubts.get(s, otherwise) / highest) ** UNCERTAINTY_POWER for s in skills}


def _information(probability: np.ndarray, item_variance: np.ndarray) -> np.ndarray:
    """Returns Fisher information, less what goes to learning the item's own difficulty.

    Its peak is moved from even odds to the usual chance of success. The models read a run of
    misses as they have seen it, on usual items, and would underrate a student given only hard ones.
    """
    fisher = probability * (1 - probability)
    peak = np.clip(probability.mean(), 0.5, MAX_PEAK_CHANCE)
    skew = probability ** ((2 * peak - 1) / (1 - peak))
    return np.asarray(skew * fisher / (1 + fisher * item_variance))
