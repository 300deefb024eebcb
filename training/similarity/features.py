"""Which of the items' features matter: those whose values some students are better at."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.content import Terms, feature_terms
from tutortrace.training.similarity.surprises import Lift, Surprises

MAX_FEATURES = 200  # that are tested: those which the most items have


def feature_lifts(items: Sequence[Item], surprises: Surprises) -> dict[str, Lift]:
    """Returns, for each feature, the lift of the pairs of items that agree in it. Highest first."""
    holders: dict[str, dict[int, Terms]] = defaultdict(dict)
    for row in np.unique(surprises.item).tolist():
        for name, terms in feature_terms(items[row]).items():
            holders[name][row] = terms
    tables = [
        surprises.by_student(values, len(items)).tocsc()
        for values in (surprises.surprise, surprises.variance)
    ]
    products, weights = (table.sum(axis=1) ** 2 - table.power(2).sum(axis=1) for table in tables)
    of_any_pair = products / weights.clip(1e-9)  # for each student

    lifts = {}
    for name in sorted(holders, key=lambda name: (-len(holders[name]), name))[:MAX_FEATURES]:
        vectors, rows = _matrix(list(holders[name].values())), list(holders[name])
        products, weights = (
            (table @ vectors).power(2).sum(axis=1) - table.power(2).sum(axis=1)
            for table in (table[:, rows] for table in tables)
        )
        excess, total = products - weights * of_any_pair, weights.sum()
        if np.linalg.norm(excess) > 1e-6:  # or else all its pairs agree, or none does
            lifts[name] = Lift(float(excess.sum() / total), float(np.linalg.norm(excess) / total))
    return dict(sorted(lifts.items(), key=lambda pair: -pair[1].value))


def feature_weights(lifts: dict[str, Lift]) -> dict[str, float]:
    """Returns the features that surely matter, with a weight of 1 for the strongest."""
    sure = {name: lift.value for name, lift in lifts.items() if lift.is_sure}
    return {name: round(value / max(sure.values()), 4) for name, value in sure.items()}


def _matrix(vectors: list[Terms]) -> sparse.csr_array:
    columns: dict[str, int] = {}
    entries = [
        (weight, row, columns.setdefault(term, len(columns)))
        for row, vector in enumerate(vectors)
        for term, weight in vector.items()
    ]
    weights, *places = zip(*entries, strict=True)
    return sparse.csr_array((weights, tuple(places)))
