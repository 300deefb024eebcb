"""A whole class ranked by who needs help, and what a skill still needs."""

import random

from tests.support.api import T0, Api, answer
from tutortrace.schemas import limits, ranking

HOUR_MS = 3_600_000


def test_the_ranking_agrees_with_each_students_mastery(site, monkeypatch):
    chance, ids = random.Random(0), [f"s{n:02}" for n in range(30)]
    skills = [("a", None), ("a", "other"), ("b", None), ("unused", None)]
    with Api(site) as api:
        for number, (skill, course) in enumerate(skills):
            fields = {"skills": [skill], "course": course}
            api.catalogue(*({"item_id": f"{number}-{n}", **fields} for n in range(6)))
        api.record(
            *(
                answer(student, f"{number}-{n}", chance.random() < ability, timestamp=T0 + n)
                for student in ids[1:]
                for number in chance.sample(range(3), 2)
                for ability in [chance.random()]
                for n in range(6)
            ),
            answer("outsider", "3-0"),
        )
        api.submit("classes", classes=[{"class_id": "7b", "add": ids, "names": {"s00": "New"}}])
        masteries = api.submit("mastery/batch", class_id="7b")["students"]
        monkeypatch.setattr(limits, "CLASS", 7)  # so that it takes several views
        ranked = api.submit("mastery/ranking", class_id="7b")

        def having(status, skills):
            return sum(skill["status"] == status for skill in skills)

        def need(student):
            levels = [skill["level"] for skill in student["skills"] if skill["attempts"]]
            counts = (-having(status, student["skills"]) for status in ("struggling", "review"))
            return *counts, sum(levels) / len(levels) if levels else 2

        expected = sorted(masteries, key=need)
        assert [(s["student_id"], -s["struggling"], -s["review"]) for s in ranked["students"]] == [
            (s["student_id"], *need(s)[:2]) for s in expected
        ]
        assert ranked["struggling"] == sum(need(s)[0] < 0 for s in expected) > 5
        assert ranked["students"][-1]["name"] == "New"
        counts = [skill["struggling"] for skill in ranked["skills"]]
        assert len(counts) == 3 and counts == sorted(counts, reverse=True)

        one = {"skill": "a", "course": "other"}
        narrowed = api.submit("mastery/ranking", student_ids=ids * 2, skills=[one])
        cells = [s for m in masteries for s in m["skills"] if one.items() <= s.items()]
        assert narrowed["struggling"] == having("struggling", cells) > 0
        assert (len(narrowed["students"]), len(narrowed["skills"])) == (30, 1)

        monkeypatch.setattr(ranking, "MAX_STUDENTS", 29)
        assert api.post("/v1/mastery/ranking", json={"class_id": "7b"}).json()["code"] == "too_many"


def test_doing_what_a_skill_needs_masters_it(site):
    def after(*item_ids, hours=0):
        for item_id in item_ids:
            api.record(answer("ada", item_id, timestamp=T0 + hours * HOUR_MS + next(ticks)))
        (skill,) = api.read("mastery", student_id="ada", skill=item_ids[0][:-1])["skills"]
        assert (skill["status"] == "learning") == (skill["needs"] is not None)
        return skill["needs"], skill["needs_amount"]

    ticks = iter(range(0, HOUR_MS, 10_000))
    with Api(site) as api:
        sizes = {"many": 5, "few": 2}
        api.catalogue(
            *({"item_id": f"{s}{n}", "skills": [s]} for s in sizes for n in range(sizes[s]))
        )
        assert after("many0") == ("level", 0.85)
        assert after("many1", "many0", "many1") == ("items", 1)
        assert after("many2") == (None, None)
        assert after("few0", "few1", "few0", "few1") == ("occasion", None)
        assert after("few0", hours=2) == (None, None)
