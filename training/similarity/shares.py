"""How much each part of an item's vector counts, decided by the data.

No log says which items are alike. But the parts come from different evidence, so one that knows
something finds neighbours that another part also finds close, and one that knows nothing does not.
"""

from itertools import combinations

import numpy as np

from tutortrace.serving.model.inference.similarity import TAGS_SHARE

# What each part is worth if all are equally well confirmed. What an author wrote is more precise
# than what students did, since items also come together for reasons other than their content.
PRIOR_WEIGHTS = {"text": 4.0, "cooccurrence": 1.0, "learned": 0.05}
MIN_SHARE = 1e-3  # an item that has only an unconfirmed part can still be compared by it
NEAREST, MAX_ITEMS = 5, 1500
STANDARD_ERRORS = 3.0


def default_shares(names: list[str]) -> dict[str, float]:
    return _normalised({name: PRIOR_WEIGHTS.get(name, 1.0) for name in names})


def choose_shares(parts: dict[str, np.ndarray]) -> dict[str, float]:
    """Each part is (items, width), with the most answered items first."""
    confirmed = dict.fromkeys(parts, 0.0)
    for a, b in combinations(parts, 2):
        level = agreement(parts[a][:MAX_ITEMS], parts[b][:MAX_ITEMS])
        for name, other in ((a, b), (b, a)):
            if (name, other) != ("learned", "tags"):  # the tags are among its inputs
                confirmed[name] = max(confirmed[name], level)
    if not any(confirmed.values()):  # nothing speaks against what was given or counted
        confirmed = {name: 0.0 if name == "learned" else 1.0 for name in parts}
    if not np.any(parts.get("tags", 0)):  # items may be given skills later
        confirmed["tags"] = 1.0
    if "text" in parts and not parts["text"].any():  # and text
        confirmed["text"] = max(confirmed.values())
    return _normalised({name: PRIOR_WEIGHTS.get(name, 1.0) * confirmed[name] for name in parts})


def agreement(a: np.ndarray, b: np.ndarray) -> float:
    """Returns how close each part finds the other's nearest neighbours, in standard deviations.

    It is 0 where chance could explain it.
    """
    both = a.any(axis=1) & b.any(axis=1)
    if both.sum() <= 2 * NEAREST:
        return 0.0
    first, second = _standard_scores(a[both]), _standard_scores(b[both])
    lift = (_at_neighbours(first, second) + _at_neighbours(second, first)) / 2
    return max(0.0, float(lift.mean() - STANDARD_ERRORS * lift.std() / np.sqrt(len(lift))))


def _standard_scores(vectors: np.ndarray) -> np.ndarray:
    """(items, items - 1): each item's cosines with the others, at mean 0 and deviation 1."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (unit @ unit.T)[~np.eye(len(unit), dtype=bool)].reshape(len(unit), -1)
    centred = cosines - cosines.mean(axis=1, keepdims=True)
    return centred / (centred.std(axis=1, keepdims=True) + 1e-3)


def _at_neighbours(choosing: np.ndarray, judging: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng(0).normal(0, 1e-2, choosing.shape)  # so that order breaks no tie
    nearest = np.argpartition(-choosing - noise, NEAREST)[:, :NEAREST]
    return np.take_along_axis(judging, nearest, axis=1).mean(axis=1)


def _normalised(weights: dict[str, float]) -> dict[str, float]:
    tags = TAGS_SHARE if weights.get("tags") else 0.0
    rest = sum(weight for name, weight in weights.items() if name != "tags") or 1.0
    return {
        name: max(tags if name == "tags" else (1 - tags) * weight / rest, MIN_SHARE)
        for name, weight in weights.items()
    }
