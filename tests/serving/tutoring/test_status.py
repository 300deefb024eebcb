"""Statuses, intervals, reviews, a class's mastery and a skill's history."""

import pytest

from tests.serving.tutoring.conftest import Pupil
from tests.support.api import T0, Api, answer
from tutortrace.schemas import clock, limits
from tutortrace.schemas.clock import DAY_MS


def test_a_status_rests_on_the_students_own_answers(school):
    ada = Pupil(school)
    arrival = ada.skill("easy")
    assert arrival["mastery"] > 0.85 and arrival["status"] == "unseen"
    assert ada.practise("easy", "11")["status"] == "learning"
    assert ada.practise("easy", "1")["status"] == "mastered"
    assert ada.practise("hard", "111")["status"] == "mastered"
    assert ada.practise("a", "0" * 20)["status"] == "struggling"
    assert ada.skill("hard")["status"] == "mastered"
    assert Pupil(school, "bob").practise("easy", "0000")["status"] == "struggling"


def test_one_slip_keeps_a_skill_mastered_and_several_do_not(school):
    ada = Pupil(school)
    while ada.practise("a", "1")["status"] != "mastered":
        assert ada.turn < 15
    assert ada.practise("a", "0")["status"] == "mastered"
    assert ada.practise("a", "00")["status"] != "mastered"


def test_the_thresholds_are_settings(site, school):
    assert Pupil(school).practise("a", "1" * 10)["status"] == "mastered"
    for strict in ({"mastery_threshold": 0.995}, {"mastery_answers": 11}):
        with Api(site, **strict) as api:
            assert Pupil(api).skill("a")["status"] == "learning"


def test_two_answers_can_be_enough_to_master_but_not_to_struggle(site, school):
    with Api(site, mastery_answers=2, mastery_threshold=0.8) as api:
        assert Pupil(api).practise("easy", "11")["status"] == "mastered"
        assert Pupil(api, "bob").practise("a", "00")["status"] == "learning"


def test_the_interval_holds_the_estimate_and_narrows(school):
    ada = Pupil(school)
    before, after = ada.skill("a"), ada.practise("a", "10" * 10)
    assert all(0 < s["low"] < s["mastery"] < s["high"] < 1 for s in (before, after))
    assert after["high"] - after["low"] < 0.8 * (before["high"] - before["low"])


def test_a_skill_falls_due_when_review_at_says(forgetful_school):
    ada = Pupil(forgetful_school)
    due = clock.from_iso(ada.practise("a", "1" * 8)["review_at"])
    assert ada.at + DAY_MS / 4 < due < ada.at + 100 * DAY_MS
    assert [ada.skill("a", at)["status"] for at in (due - 1, due)] == ["mastered", "review"]
    assert ada.skill("a", due)["mastery"] < ada.skill("a")["mastery"]
    ada.at = due
    assert clock.from_iso(ada.practise("a", "1")["review_at"]) > ada.at


def test_mastery_is_asked_for_up_to_a_year_ahead(school):
    ada = Pupil(school)
    ada.practise("a", "1" * 10)
    assert ada.skill("a", clock.now() + 360 * DAY_MS)["status"] == "review"
    refused = school.get("/v1/mastery", params={"student_id": "a", "at": "2999-01-01"})
    assert refused.status_code == 422 and "a year" in refused.json()["detail"]


def test_a_correction_changes_the_status_at_once(school):
    assert Pupil(school).practise("easy", "111")["status"] == "mastered"
    wrong = [
        {"student_id": "ada", "event_id": a["event_id"], "correct": False} for a in school.history()
    ]
    school.submit("interactions/amend/batch", amendments=wrong)
    assert Pupil(school).skill("easy")["status"] == "struggling"


def test_a_class_gets_what_each_student_would(served, monkeypatch):
    served.record(
        *(answer(s, f"sim-item-{n}", s < "b", timestamp=T0) for s in "ab" for n in (1, 9))
    )
    names, skills = ["b", "newcomer", "a"], ["division", "addition", "unheard of"]
    students = served.submit("mastery/batch", student_ids=names, skills=skills, at=T0)["students"]
    assert [student["student_id"] for student in students] == names
    for student in students:
        alone = served.read("mastery", student_id=student["student_id"], at=T0)["skills"]
        assert student["skills"] == [pytest.approx(s) for s in alone if s["skill"] in skills]
    for named, expected in ((None, ["addition", "division"]), (["division", "area"], ["division"])):
        request = {"student_ids": names, "skills": named, "practised": True}
        for student in served.submit("mastery/batch", **request)["students"]:
            assert [s["skill"] for s in student["skills"]] == expected
    monkeypatch.setattr(limits, "CLASS_CELLS", 29)
    refused = served.post("/v1/mastery/batch", json={"student_ids": names})
    assert (refused.status_code, refused.json()["code"]) == (422, "too_many")


def test_history_follows_what_mastery_was_after_each_answer(school):
    ada, seen = Pupil(school), []
    for outcome in "0001111110":
        seen.append(ada.practise("a", outcome))
    points = school.read("mastery/history", student_id="ada", skill="a")["points"]
    assert [(p["at"], p["attempts"], p["level"]) for p in points] == [
        (s["last_practice"], s["attempts"], s["level"]) for s in seen
    ]
    assert [p["mastery"] for p in points] == pytest.approx([s["mastery"] for s in seen], abs=0.1)
    last = school.read("mastery/history", student_id="ada", skill="a", limit=2)["points"]
    assert last == [pytest.approx(point) for point in points[-2:]]
    assert school.read("mastery/history", student_id="ada", skill="b")["points"] == []


@pytest.mark.parametrize("timed", [True, False])
def test_a_status_outlasts_any_number_of_answers_in_other_skills(site, school, timed):
    def statuses(api):
        skills = api.read("mastery", student_id="ada", at=T0, skill=["a", "b", "hard"])["skills"]
        return {s["skill"]: (s["status"], s["level"], s["last_practice"]) for s in skills}

    outcomes = [("a", True)] * 12 + [("b", False)] * 6
    outcomes += [("hard", n >= 14) for n in range(20)] + [("c", n % 3 > 0) for n in range(1200)]
    times = [T0 + 30_000 * n if timed else None for n in range(len(outcomes))]
    rows = [
        answer("ada", f"{skill}-{n % 8}", correct, timestamp=times[n], event_id=f"e{n}")
        for n, (skill, correct) in enumerate(outcomes)
    ]
    school.record(*rows[:38])
    before = statuses(school)
    assert [status for status, _, _ in before.values()] == ["mastered", "struggling", "learning"]
    school.record(*rows[38:])
    with Api(site) as cold:
        assert statuses(cold) == statuses(school) == before


def quiz(api, student, marks, at=T0, **fields):
    rows = [
        answer(student, f"a-{n}", mark == 1, score=mark, timestamp=at)
        for n, mark in enumerate(marks)
    ]
    api.record(*(row | {"group_id": f"quiz {at}"} | fields for row in rows))
    return Pupil(api, student).skill("a", at)


def test_one_attempt_at_a_quiz_reads_as_its_marks_do(school):
    by_marks = [quiz(school, f"p{right}", [1] * right + [0] * (5 - right)) for right in range(6)]
    assert [s["status"] for s in by_marks] == ["struggling"] * 2 + ["learning"] * 3 + ["mastered"]
    assert [s["level"] for s in by_marks] == pytest.approx(
        [0.19, 0.33, 0.47, 0.62, 0.76, 0.9], abs=0.01
    )
    assert quiz(school, "p4", [1, 1, 1, 1, 0], T0 + DAY_MS)["status"] == "learning"
    assert by_marks[4]["level"] < quiz(school, "nearly", [0.9] * 5)["level"] < by_marks[5]["level"]
    assert quiz(school, "helped", [1] * 5, hints=1)["status"] == "learning"
    assert Pupil(school).skill("a")["level"] is None


def test_one_item_masters_a_skill_only_if_it_has_few_and_on_separate_occasions(school):
    school.catalogue({"item_id": "only", "skills": ["tiny"]})
    ada = Pupil(school)
    for item, skill in (("a-0", "a"), ("only", "tiny")):
        for _ in range(40):
            ada.answer(item, True)
        assert (ada.skill(skill)["status"], ada.skill(skill)["items_answered"]) == ("learning", 1)
    ada.at += DAY_MS
    for item in ("a-0", "only"):
        ada.answer(item, True)
    assert [ada.skill(skill)["status"] for skill in ("a", "tiny")] == ["learning", "mastered"]


def test_a_history_of_wrong_answers_only_falls_and_a_group_is_one_point(school):
    Pupil(school).practise("a", "0" * 6)
    quiz(school, "ada", [0] * 5, T0 + 401 * DAY_MS)
    points = school.read("mastery/history", student_id="ada", skill="a")["points"]
    assert [point["attempts"] for point in points] == [1, 2, 3, 4, 5, 6, 11]
    for name in ("level", "mastery"):
        values = [point[name] for point in points]
        assert values == sorted(values, reverse=True) and values[-1] < 0.3
