"""Help for an author, from items' texts: skills to give, groups to name, and duplicates."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tutortrace.schemas.bank import SuggestedSkill
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.text_index import TextIndex

VOTERS, VOTE_POWER = 10, 4
DOUBT = 0.3**VOTE_POWER  # a vote for no skill, so that distant voters give no high score
SUGGESTED = 3
GROUP_NEIGHBOURS = 5  # whose likeness says how tight the group around an item is
GROUP_SHARE, LEAST_LIKENESS = 0.7, 0.3  # of that likeness, and outright, that a member needs
LARGEST_GROUP = 50


def voted_skills(catalogue: Catalogue, voters: list[tuple[str, float]]) -> list[SuggestedSkill]:
    """`voters` are the nearest items that have skills, each with its similarity."""
    votes: dict[str, float] = defaultdict(float)
    for item_id, score in voters:
        for skill in catalogue[item_id].skill_ids:
            votes[skill.name] += score**VOTE_POWER
    total = DOUBT + sum(score**VOTE_POWER for _, score in voters)
    best = sorted(votes, key=lambda name: (-votes[name], name))[:SUGGESTED]
    return [SuggestedSkill(skill=name, score=round(votes[name] / total, 6)) for name in best]


def alike_groups(texts: TextIndex, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yields groups of one course's rows, the tightest first. Each begins with its centre."""
    sketches, owners = texts.unit_sketches(rows), map(texts.catalogue.item, rows.tolist())
    _, courses = np.unique([(item and item.course) or "" for item in owners], return_inverse=True)
    likeness = (sketches @ sketches.T) * (courses[:, None] == courses)
    np.fill_diagonal(likeness, 0)
    tightness = np.sort(likeness, axis=1)[:, -GROUP_NEIGHBOURS:].mean(axis=1)
    free = np.ones(len(rows), bool)
    for centre in np.argsort(-tightness, kind="stable").tolist():
        least = max(GROUP_SHARE * tightness[centre], LEAST_LIKENESS)
        near = np.flatnonzero(free & (likeness[centre] >= least))
        if free[centre] and len(near):
            near = near[np.argsort(-likeness[centre, near], kind="stable")][: LARGEST_GROUP - 1]
            free[[centre, *near]] = False
            yield rows[[centre, *near]]


def duplicate_groups(texts: TextIndex, rows: np.ndarray) -> list[np.ndarray]:
    wordings = texts.rows["wording"][rows]
    _, kinds, counts = np.unique(wordings, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[kinds] > 1)
    repeated = repeated[np.argsort(kinds[repeated])]
    return np.split(rows[repeated], np.cumsum(counts[counts > 1]))[:-1]
