"""Items whose text tells only their scene, and students who differ by operation."""

import numpy as np
from scipy.special import expit

from tutortrace.schemas.records import Item
from tutortrace.training.similarity.attempts import Attempts

OPERATIONS = "add", "subtract", "multiply", "divide"
SCENES = {
    "orchard": "In the orchard, a farmer looks at {} apples and {} baskets.",
    "station": "At the station, a guard counts {} passengers and {} carriages.",
    "bakery": "A baker has {} loaves on {} trays by the oven.",
    "football": "This season the team scored {} goals in {} matches.",
    "library": "The school library keeps {} books on {} shelves.",
}
ITEMS = 120


def simulate(
    students: int = 1000, each: int = 50, spread: float = 1.0, seed: int = 0
) -> tuple[list[Item], list[Attempts]]:
    """Item `n` has operation `n % 4`. `spread` is that of a student's operations, in logits."""
    random, scenes = np.random.default_rng(seed), list(SCENES)
    items = [
        Item(
            item_id=f"q{n:03}",
            text=SCENES[scenes[n % 5]].format(*random.integers(2, 90, 2)),
            features={"operation": OPERATIONS[n % 4], "scene": scenes[n % 5]},
        )
        for n in range(ITEMS)
    ]
    easiness, attempts = random.normal(0.3, 0.7, ITEMS), []
    for _ in range(students):
        ability, met = (
            random.normal(random.normal(0, 0.8), spread, 4),
            random.permutation(ITEMS)[:each],
        )
        correct = random.random(each) < expit(easiness[met] + ability[met % 4])
        attempts.append(Attempts(met, correct.astype(float), easiness[met]))
    return items, attempts
