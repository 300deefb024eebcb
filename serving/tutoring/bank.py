"""Help for an item bank's author, from the texts: suggested skills, groups and duplicates."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tutortrace.schemas.bank import SuggestedSkill
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.text_index import TextIndex

VOTERS, VOTE_POWER = 10, 4
NO_SKILL_VOTE = 0.3**VOTE_POWER  # keeps the score low when all the voters are distant
MAX_SUGGESTIONS = 3  # but for those that have a majority
MAJORITY = 0.5
GROUP_NEIGHBOURS = 5  # an item's density is its mean similarity to this many nearest items
# A member's similarity to the centre must reach this share of the centre's density, and this floor.
GROUP_SHARE, MIN_SIMILARITY = 0.7, 0.3
LARGEST_GROUP = 50


def voted_skills(catalogue: Catalogue, voters: list[tuple[str, float]]) -> list[SuggestedSkill]:
    """`voters` are the nearest items that have skills, each with its similarity."""
    votes: dict[str, float] = defaultdict(float)
    for item_id, score in voters:
        for skill in catalogue[item_id].skill_ids:
            votes[skill.name] += score**VOTE_POWER
    total = NO_SKILL_VOTE + sum(score**VOTE_POWER for _, score in voters)
    ranked = [
        SuggestedSkill(skill=name, score=round(votes[name] / total, 6))
        for name in sorted(votes, key=lambda name: (-votes[name], name))
    ]
    return ranked[: max(MAX_SUGGESTIONS, len(proposed(ranked)))]


def proposed(ranked: list[SuggestedSkill]) -> list[str]:
    """Returns the first skill, and each other that a majority of the voters have."""
    return [s.skill for s in ranked if s.score > MAJORITY or s is ranked[0]]


def alike_groups(texts: TextIndex, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yields groups of one course's rows, the densest first. Each begins with its centre."""
    sketches, items = texts.unit_sketches(rows), map(texts.catalogue.item, rows.tolist())
    _, courses = np.unique([(item and item.course) or "" for item in items], return_inverse=True)
    similarity = (sketches @ sketches.T) * (courses[:, None] == courses)
    np.fill_diagonal(similarity, 0)
    density = np.sort(similarity, axis=1)[:, -GROUP_NEIGHBOURS:].mean(axis=1)
    ungrouped = np.ones(len(rows), bool)
    for centre in np.argsort(-density, kind="stable").tolist():
        threshold = max(GROUP_SHARE * density[centre], MIN_SIMILARITY)
        near = np.flatnonzero(ungrouped & (similarity[centre] >= threshold))
        if ungrouped[centre] and len(near):
            near = near[np.argsort(-similarity[centre, near], kind="stable")][: LARGEST_GROUP - 1]
            ungrouped[[centre, *near]] = False
            yield rows[[centre, *near]]


def duplicate_groups(texts: TextIndex, rows: np.ndarray) -> list[np.ndarray]:
    wordings = texts.rows["wording"][rows]
    _, group_of, counts = np.unique(wordings, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[group_of] > 1)
    repeated = repeated[np.argsort(group_of[repeated])]
    return np.split(rows[repeated], np.cumsum(counts[counts > 1]))[:-1]
