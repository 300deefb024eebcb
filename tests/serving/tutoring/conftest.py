from functools import cache

import numpy as np
import pytest

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tutortrace.schemas.clock import DAY_MS

EASINESS = {"easy": 3.0, "a": 0.3, "b": 0.3, "c": 0.3, "hard": -1.5}
PER_SKILL = 8


class Pupil:
    """A student who answers as told, half a minute apart."""

    def __init__(self, api, name="ada"):
        self.api, self.name, self.at, self.turn = api, name, T0 + 400 * DAY_MS, 0

    def answer(self, item, correct):
        self.at, self.turn = self.at + 30_000, self.turn + 1
        self.api.record(answer(self.name, item, correct, timestamp=self.at))

    def practise(self, skill, outcomes):
        for outcome in outcomes:
            self.answer(f"{skill}-{self.turn % PER_SKILL}", outcome == "1")
        return self.skill(skill)

    def skill(self, skill, at=None):
        query = {"student_id": self.name, "skill": skill, "at": at or self.at}
        (mastery,) = self.api.read("mastery", **query)["skills"]
        return mastery

    def advice(self, strategy, **options):
        request = {"student_id": self.name, "strategy": strategy, "k": 1, "at": self.at}
        return self.api.submit("recommend", **request | options)

    def follow(self, strategy, turns, right=lambda skill: True, **options):
        """Returns the items that were given, until there was none."""
        given = []
        while len(given) < turns and (items := self.advice(strategy, **options)["items"]):
            given += items
            self.answer(items[0]["item_id"], right(items[0]["skill"]))
        return given


def stock(api, forgetting):
    """Earlier students, who lose so many logits for each e-fold of hours away from a skill."""
    skills = {f"{skill}-{n}": skill for skill in EASINESS for n in range(PER_SKILL)}
    api.catalogue(*({"item_id": item, "skills": [skill]} for item, skill in skills.items()))
    random, answers = np.random.default_rng(0), []
    for student in range(100):
        level = {skill: e + random.normal(0, 0.8) for skill, e in EASINESS.items()}
        at, last = T0, {}
        for item in random.choice(list(skills), 60).tolist():
            skill = skills[item]
            at += int(DAY_MS * random.exponential(10)) if random.random() < 0.15 else 30_000
            lost = forgetting * np.log1p((at - last.get(skill, at)) / 3_600_000)
            correct = random.logistic() < level[skill] + 0.5 - lost
            answers.append(answer(f"s{student}", item, bool(correct), timestamp=at))
            last[skill] = at
    api.record(*answers)


@pytest.fixture(scope="session")
def school_file(tmp_path_factory):
    """Gives the file of a stocked store, which is made once for each rate of forgetting."""

    @cache
    def school_file(forgetting):
        folder = tmp_path_factory.mktemp("school")
        with Api(site := Site(folder / "home")) as api:
            stock(api, forgetting)
        site.back_up(folder / "copy.db")
        return folder / "copy.db"

    return school_file


@pytest.fixture
def school(site, school_file):
    """The baseline, after students who forget nothing."""
    site.start_from(school_file(forgetting=0))
    with Api(site, new_item_share=0) as api:
        yield api


@pytest.fixture
def forgetful_school(site, school_file):
    site.start_from(school_file(forgetting=0.4))
    with Api(site, new_item_share=0) as api:
        yield api
