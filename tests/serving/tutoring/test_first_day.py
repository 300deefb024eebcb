"""In a small store, one student's answers do little to another's."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tutortrace.schemas import clock
from tutortrace.schemas.clock import DAY_MS

ITEMS = [f"q{n}" for n in range(8)]
MARKS = st.lists(st.sampled_from([True, True, True, False]), min_size=5, max_size=10)
NUMBERS = count()


@settings(max_examples=12)
@given(
    st.lists(MARKS, min_size=3, max_size=3),
    st.sampled_from([0.01, 3, 100]),
    st.sampled_from([False, False, True]),
)
def test_two_answers_move_no_other_students_mastery_by_much(tmp_path_factory, marks, days, right):
    with Api(Site(tmp_path_factory.mktemp("first-day") / "home")) as api:
        api.catalogue(*({"item_id": item, "skills": ["sums"]} for item in ITEMS))
        api.record(
            *(
                answer(f"s{s}", ITEMS[n % len(ITEMS)], mark, timestamp=T0 + 60_000 * n + s)
                for s, of_student in enumerate(marks)
                for n, mark in enumerate(of_student)
            )
        )
        at = T0 + 10**6 + int(days * DAY_MS)
        (before,) = api.read("mastery", student_id="s2", at=at)["skills"]
        api.record(*(answer(f"s{s}", ITEMS[s], right, timestamp=at - s) for s in range(2)))
        (after,) = api.read("mastery", student_id="s2", at=at)["skills"]
    assert after["mastery"] == pytest.approx(before["mastery"], abs=0.1)


def first_gap(api, at):
    student = f"newcomer-{next(NUMBERS)}"
    api.record(answer(student, student, rating=3, timestamp=at))
    (review,) = api.read("reviews", student_id=student)["reviews"]
    return clock.from_iso(review["review_at"]) - at


def test_three_lapses_hardly_move_a_newcomers_first_gap(api):
    before = first_gap(api, T0)
    for day, rating in ((0, 3), (2, 1)):
        at = T0 + 1000 + day * DAY_MS
        api.record(*(answer("lin", c, rating > 1, rating=rating, timestamp=at) for c in "abc"))
    assert 0.85 < first_gap(api, T0 + 3 * DAY_MS) / before < 1


def test_one_students_senseless_answers_hardly_move_the_school(school):
    items, at = [f"{skill}-0" for skill in ("easy", "a", "hard")], T0 + 500 * DAY_MS

    def predictions():
        return [p for n in range(10) for p in school.predict(f"s{n}", *items, at=at)]

    before = predictions()
    school.record(
        *(answer("eve", f"own-{n}", n % 2 == 0, timestamp=at + n) for n in range(-5000, 0))
    )
    moved = [abs(a - b) for a, b in zip(predictions(), before, strict=True)]
    assert sum(moved) / len(moved) < 0.02
