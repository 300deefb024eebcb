"""The variance behind the intervals of mastery."""

import numpy as np
import pytest

from tests.serving.tutoring.conftest import Pupil
from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tutortrace.serving.model.features.items import logit
from tutortrace.serving.tutoring.mastery import Z_90

SKILLS, ITEMS = "abc", 8


def stock(api, leaping):
    """Earlier students, who stay as they are, or now and then learn a skill all at once."""
    api.catalogue(*({"item_id": f"{s}-{n}", "skills": [s]} for s in SKILLS for n in range(ITEMS)))
    random, answers = np.random.default_rng(0), []
    for student in range(150):
        level = dict.fromkeys(SKILLS, -2 if leaping else random.normal(0, 0.6))
        for turn, skill in enumerate(random.choice(list(SKILLS), 60).tolist()):
            correct = bool(random.logistic() < level[skill])
            item, at = f"{skill}-{random.integers(ITEMS)}", T0 + 30_000 * turn
            answers.append(answer(f"s{student}", item, correct, timestamp=at))
            if leaping and random.random() < 0.08:
                level[skill] = 2
    api.record(*answers)


def variance(skill):
    return ((logit(skill["high"]) - logit(skill["low"])) / (2 * Z_90)) ** 2


def test_intervals_are_wide_where_students_learn_in_leaps(tmp_path):
    variances = {}
    for leaping in (False, True):
        with Api(Site(tmp_path / str(leaping))) as api:
            stock(api, leaping)
            ada, bob = Pupil(api), Pupil(api, "bob")
            variances[leaping] = variance(ada.practise("a", "10" * 10))
            bob.practise("a", "10" * 10)
            right, wrong = ada.practise("a", "1"), bob.practise("a", "0")
        step = logit(right["mastery"]) - logit(wrong["mastery"])
        # The step falls a little short, since an answer also tells about its own item.
        assert variances[leaping] == pytest.approx(step, abs=0.1)
    assert variances[True] > 2 * variances[False]
