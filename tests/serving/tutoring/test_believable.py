"""What every single reply must satisfy, on generated courses and histories."""

from itertools import count

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.replays import read_log

LATER = 1_750_000_000_000
RANK = {"unseen": 1, "struggling": 0, "learning": 1, "mastered": 2, "review": 2}
STRICT_RANK = RANK | {"review": 1.5}
NUMBERS = count()
# Each answer is an item's number, a score and a count of hints. A list of them is a group.
ANSWERS = st.tuples(
    st.integers(0, 5), st.sampled_from([0, 0, 0.5, 0.9, 1, 1, 1]), st.sampled_from([0, 0, 0, 2])
)
GAPS = st.sampled_from([3000, 60_000, 7_200_000, 10**9])
HISTORIES = st.lists(
    st.tuples(GAPS, st.lists(ANSWERS, min_size=1, max_size=5)), min_size=1, max_size=8
)
SIZES = st.integers(1, 6)  # of the skill, in items
few = settings(max_examples=15, phases=[Phase.generate])  # shrinking would take minutes


@pytest.fixture(scope="module", params=["baseline", "bundle"])
def api(request, tmp_path_factory, course):
    site = Site(tmp_path_factory.mktemp("believable"))
    site.run("import", course / "answers.csv", "--items", course / "items.csv")
    if request.param == "bundle":
        site.run("models", "add", course / "model", "--promote")
    with Api(site) as client:
        yield client


class Skill:
    """A new skill, and students who each have a history in it."""

    def __init__(self, api, size, **fields):
        self.api, self.name = api, f"skill-{next(NUMBERS)}"
        self.items = [f"{self.name}/{number}" for number in range(size)]
        api.catalogue(*({"item_id": item, "skills": [self.name], **fields} for item in self.items))

    def practise(self, history, student=None, at=LATER):
        student, rows = student or f"student-{next(NUMBERS)}", []
        for gap, group in history:
            at += gap
            for item, score, hints in group:
                fields = {"score": score, "hints": hints, "timestamp": at, "group_id": str(at)}
                fields["event_id"] = str(next(NUMBERS))  # since a group may hold an item twice
                rows.append(
                    answer(student, self.items[item % len(self.items)], score == 1, **fields)
                )
        self.api.record(*rows)
        self.at = at
        return student

    def of(self, student):
        (mastery,) = self.api.read("mastery", student_id=student, skill=self.name, at=self.at)[
            "skills"
        ]
        return mastery

    def points(self, student):
        return self.api.read("mastery/history", student_id=student, skill=self.name)["points"]


@few
@given(SIZES, HISTORIES, st.randoms())
def test_the_order_within_groups_changes_no_level_or_status(api, size, history, random):
    skill = Skill(api, size)
    shuffled = [(gap, random.sample(group, len(group))) for gap, group in history]
    one, other = (skill.of(skill.practise(answers)) for answers in (history, shuffled))
    assert (one["level"], RANK[one["status"]]) == (other["level"], RANK[other["status"]])


@few
@given(SIZES, HISTORIES, st.randoms())
def test_more_marks_never_give_a_lower_level_or_status(api, size, history, random):
    skill = Skill(api, size)
    better = [
        (gap, [(item, random.choice([score, 1]), hints) for item, score, hints in group])
        for gap, group in history
    ]
    low, high = (skill.of(skill.practise(answers)) for answers in (history, better))
    assert low["level"] <= high["level"] and RANK[low["status"]] <= RANK[high["status"]]
    for mastery in (low, high):
        assert RANK[mastery["status"]] < 2 or mastery["level"] >= 0.7
        assert (mastery["status"] == "struggling") == (
            mastery["level"] < 0.35 and mastery["attempts"] > 2
        )


@few
@given(SIZES, HISTORIES, GAPS, st.integers(0, 5))
def test_full_marks_never_lower_either(api, size, history, gap, item):
    skill = Skill(api, size)
    before = skill.of(student := skill.practise(history))
    after = skill.of(skill.practise([(gap, [(item, 1, 0)])], student, skill.at))
    assert before["level"] <= after["level"] and RANK[before["status"]] <= RANK[after["status"]]


@few
@given(SIZES, HISTORIES, st.sampled_from([3000, 10**9, 10**10 + 10**10]))
def test_a_wrong_answer_never_raises_a_status(api, size, history, gap):
    skill = Skill(api, size)
    student = skill.practise([*history, *[(7_200_000, [(n, 1, 0)]) for n in range(8)]])
    skill.at += gap
    for item in range(3):
        before = skill.of(student)
        after = skill.of(skill.practise([(1000, [(item, 0, 0)])], student, skill.at))
        assert STRICT_RANK[after["status"]] <= STRICT_RANK[before["status"]]
        assert after["level"] <= before["level"]


@few
@given(SIZES, st.lists(ANSWERS, min_size=24, max_size=24), st.sampled_from([3000, 7_200_000]))
def test_within_24_answers_a_student_is_mastered_or_stuck(api, size, answers, gap):
    skill = Skill(api, size)
    student = skill.practise([(gap, [one]) for one in answers])
    asked = {"student_id": student, "strategy": "learn", "skills": [skill.name], "at": skill.at}
    is_stuck = api.submit("recommend", **asked)["stuck"] == [skill.name]
    assert is_stuck != (RANK[skill.of(student)["status"]] == 2)


@pytest.mark.parametrize("size", [3, 5, 12])
def test_a_steady_eight_in_ten_masters_a_skill_within_12_answers(api, size):
    skill = Skill(api, size)
    student = skill.practise([(60_000, [(item, 0.8, 0)]) for item in range(12)])
    assert skill.of(student)["status"] == "mastered"


@few
@given(SIZES, HISTORIES, HISTORIES)
def test_other_skills_move_no_level_and_later_answers_no_past_point(api, size, history, later):
    skill, other = Skill(api, size), Skill(api, 4)
    student = skill.practise(history)
    level, points = skill.of(student)["level"], skill.points(student)
    other.practise(later, student, skill.at)
    assert (skill.of(student)["level"], len(points)) == (level, len(history))
    skill.practise(later, student, other.at)
    assert skill.points(student)[: len(points)] == points


@few
@given(HISTORIES, st.sampled_from([0, 1, 59, 119, 1799, 1800, 3599, 86_399, 10**6]))
def test_one_more_second_moves_a_prediction_little(api, history, seconds):
    skill = Skill(api, 6)
    student = skill.practise(history)
    one, other = (
        api.predict(student, *skill.items, at=skill.at + 1000 * s) for s in (seconds, seconds + 1)
    )
    assert np.mean(one) == pytest.approx(np.mean(other), abs=0.02)


@few
@given(HISTORIES, HISTORIES)
def test_answers_in_another_course_say_nothing_of_the_student(api, history, elsewhere):
    fractions, spanish = Skill(api, 4, course="maths"), Skill(api, 4, course="spanish")
    student = fractions.practise(history)
    before = fractions.of(student)
    spanish.practise(elsewhere, student, fractions.at)
    # Like anyone's answers, they still teach the weights that all students share.
    assert fractions.of(student) == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.9])
def test_a_group_teaches_about_what_its_answers_would_one_by_one(api, share):
    marks = (np.arange(1, 101) * share).astype(int) - (np.arange(100) * share).astype(int)
    answers, masteries = [(item, int(mark), 0) for item, mark in enumerate(marks)], []
    for history in ([(1000, answers)], [(1000, [one]) for one in answers]):
        skill = Skill(api, 100)
        student = skill.practise(history)
        masteries.append(skill.of(student)["mastery"])
        api.delete("/v1/students", params={"student_id": student})
    assert masteries[0] == pytest.approx(masteries[1], abs=0.12)
    assert masteries[1] == pytest.approx(share, abs=0.2)  # a second try tends to go better


@pytest.mark.parametrize("how", ["the item", "each answer", "the item, in a store without them"])
def test_voided_answers_leave_a_bundles_prior_too(store, simulated, stored_model, how):
    log = read_log(simulated / "answers.csv")
    items = sorted({row["item_id"] for row in log})
    hardest = min(
        items, key=lambda i: np.mean([row["correct"] for row in log if row["item_id"] == i])
    )
    store.run("models", "add", stored_model, "--promote")
    if "without" not in how:
        store.run("import", simulated / "answers.csv")
    with Api(store) as api:
        (item,) = api.read("items", item_id=hardest)["items"]
        api.catalogue(item | {"item_id": "twin"})
        before, twin = api.predict("newcomer", hardest, "twin", at=T0)
        if how == "each answer":
            store.run("export", "all.csv")
            rows = [row for row in read_log("all.csv", numbers=()) if row["item_id"] == hardest]
            voids = [
                {"student_id": r["student_id"], "event_id": r["event_id"], "void": True}
                for r in rows
            ]
            api.submit("interactions/amend/batch", amendments=voids)
        else:
            api.submit("items/void", item_id=hardest)
        assert twin - before > 0.1
        assert np.ptp(api.predict("newcomer", hardest, "twin", at=T0)) < 0.04
        if how != "each answer":
            api.submit("items/void", item_id=hardest, void=False)
            assert api.predict("newcomer", hardest, at=T0) == pytest.approx([before], abs=1e-4)


def test_a_skill_is_not_mastered_on_its_easiest_items_alone(api):
    skill = Skill(api, 8)
    for n in range(25):  # items 0 to 4 are easy
        skill.practise([(60_000, [(item, int(item < 5 or n % 5 == 0), 0)]) for item in range(8)])
    student = skill.practise([(60_000, [(item, 1, 0)]) for item in range(4)])
    assert skill.of(student)["status"] == "learning"
    at = skill.at
    for _ in range(8):  # what others do afterwards changes nothing
        skill.practise([(60_000, [(item, 1, 0)]) for item in range(5, 8)])
    skill.at = at
    assert skill.of(student)["status"] == "learning"
    asked = {"student_id": student, "strategy": "learn", "skills": [skill.name], "at": skill.at}
    assert api.submit("recommend", **asked, k=1)["items"][0]["item_id"] in skill.items[5:]
    assert (
        skill.of(skill.practise([(1000, [(7, 1, 0)])], student, skill.at))["status"] == "mastered"
    )
    quiz = skill.practise([(1000, [(item, 1, 0) for item in range(5)])])
    assert skill.of(quiz)["status"] == "mastered"


def test_a_skill_whose_items_are_all_easy_is_mastered_on_any(api):
    skill = Skill(api, 8)
    for _ in range(25):
        student = skill.practise([(60_000, [(item, 1, 0)]) for item in range(3)])
    assert skill.of(student)["status"] == "mastered"


def test_answers_within_a_second_master_a_skill_only_after_ten_running(api):
    skill = Skill(api, 12)
    statuses = []
    for n, item in enumerate(skill.items[:10]):
        skill.at = LATER + 700 * n
        api.record(answer(skill.name, item, elapsed_ms=700, timestamp=skill.at))
        statuses.append(skill.of(skill.name)["status"])
    assert statuses == ["learning"] * 9 + ["mastered"]
