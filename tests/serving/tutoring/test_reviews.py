"""The schedule of cards and skills, on a store that has learned nothing yet."""

from itertools import pairwise

import numpy as np
import pytest

from tests.serving.files.conftest import CASES
from tests.support.api import T0, Api, answer
from tutortrace.schemas import clock
from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.model.live.kernels import memory

START = T0 - 3000 * DAY_MS


@pytest.fixture
def api(store):
    with Api(store) as client:
        client.catalogue(*({"item_id": f"card-{n}"} for n in range(300)))
        client.catalogue(*({"item_id": f"q{n}", "skills": ["skill"]} for n in range(3)))
        yield client


def due(api, student="ada", **query):
    reviews = api.read("reviews", student_id=student, **query)["reviews"]
    return {r["item_id"] or r["skill"]: clock.from_iso(r["review_at"]) for r in reviews}


def gaps(api, ratings, student="ada", items=("card-0",)):
    """Reviews when due, and returns each gap in days."""
    at, days = START, []
    for rating in ratings:
        api.record(
            *(answer(student, item, rating > 1, rating=rating, timestamp=at) for item in items)
        )
        (following,) = due(api, student).values()
        days.append((following - at) / DAY_MS)
        at = following
    return days


def test_the_formulas_are_those_of_fsrs():
    """The values are py-fsrs's with its defaults, for Good, Good, Hard, Again and Easy."""
    state = memory.first_memory(memory.GOOD)
    for days, rating in ((3, 3), (10, 2), (30, 1), (2, 4)):
        state = memory.next_memory(*state, days, rating)
    assert state == pytest.approx((7.4531, 7.6625), abs=1e-3)


def test_gaps_grow_with_each_success_and_shrink_after_a_lapse(api):
    *growing, lapsed = gaps(api, [3, 3, 3, 3, 1])
    assert 1 < growing[0] < 4 and all(2 * a < b for a, b in pairwise(growing))
    assert lapsed < growing[-1] / 10
    in_skill = gaps(api, [3, 3, 3], "bob", ["q0", "q1", "q2"])
    assert all(2 * a < b for a, b in pairwise(in_skill))


def test_easy_gives_a_longer_gap_than_good_and_good_than_hard(api):
    hard, good, easy = (gaps(api, [3, rating], f"s{rating}")[-1] for rating in (2, 3, 4))
    assert hard < good < easy


def test_ten_repeats_within_a_minute_add_next_to_nothing(api):
    api.record(answer(item="card-0", rating=4, timestamp=T0))
    before = due(api)["card-0"] - T0
    api.record(*(answer(item="card-0", rating=4, timestamp=T0 + 5000 * n) for n in range(1, 11)))
    assert due(api)["card-0"] - T0 == pytest.approx(before, rel=0.02)


def test_review_at_stays_put_and_recall_only_falls_whatever_others_show(api):
    api.record(
        answer(item="card-0", timestamp=T0), answer(item="card-1", correct=False, timestamp=T0)
    )
    before, random, rows = due(api), np.random.default_rng(0), []
    for student in range(150):  # who recall better after a longer time
        gap = int(random.choice([60_000, DAY_MS, 50 * DAY_MS]))
        rows += [answer(f"s{student}", "card-2", timestamp=T0)]
        rows += [answer(f"s{student}", "card-2", gap > DAY_MS, timestamp=T0 + gap)]
    api.record(*rows)
    assert due(api) == before
    times = [T0 + int(days * DAY_MS) for days in (0, 0.02, 0.04, 0.3, 1, 2, 30, 300)]
    chances = np.array([api.predict("ada", "card-0", "card-1", at=at) for at in times])
    assert (np.diff(chances, axis=0) <= 1e-3).all() and (chances[-1] < chances[0]).all()


def test_the_stores_answers_and_the_retention_move_later_gaps(site, api):
    (usual,) = gaps(api, [3])
    with Api(site, retention=0.8) as lenient:
        assert gaps(lenient, [3], "bob")[0] > 2 * usual
    api.record(
        *(
            answer(f"s{n}", "card-1", days == 0 or n % 2 > 0, timestamp=START + days * DAY_MS)
            for n in range(100)
            for days in (0, 3)
        )
    )
    assert gaps(api, [3], "cy")[0] < usual / 2


def test_the_due_list_is_in_order_in_pages_and_without_retired_cards(api):
    api.record(*(answer(item=f"card-{n}", rating=2 + n % 3, timestamp=T0) for n in range(300)))
    api.record(*(answer(item=f"q{n}", timestamp=T0) for n in range(3)))
    api.catalogue({"item_id": "card-7", "active": False})
    pages = [api.read("reviews", student_id="ada", limit=70)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(api.read("reviews", student_id="ada", limit=70, cursor=cursor))
    reviews = [review for page in pages for review in page["reviews"]]
    assert len({r["item_id"] for r in reviews}) == len(reviews) == 300
    assert [r["review_at"] for r in reviews] == sorted(r["review_at"] for r in reviews)
    assert [r["skill"] for r in reviews if r["item_id"] is None] == ["skill"]
    assert len(due(api, before=T0 + 2 * DAY_MS, limit=1000)) == 100
    assert api.get("/v1/reviews?student_id=ada&cursor=x").json()["code"] == "bad_cursor"


def test_after_a_break_reviews_come_and_do_not_bury_what_is_new(site, api):
    api.catalogue(*({"item_id": f"q{n}", "active": False} for n in range(3)))
    api.record(
        *(answer(item=f"card-{n}", rating=4 if n == 9 else 3, timestamp=T0) for n in range(99))
    )
    asked = {"student_id": "ada", "at": T0 + 365 * DAY_MS, "k": 6}
    assert api.submit("recommend", **asked | {"at": T0}, strategy="review")["items"] == []
    assert api.submit("recommend", **asked, strategy="review")["items"][0]["item_id"] == "card-9"
    learning = api.submit("recommend", **asked, strategy="learn")["items"]
    assert sorted(int(item["item_id"][5:]) < 99 for item in learning) == [False] * 4 + [True] * 2
    with Api(site, reviews=False) as without:
        assert due(without) == {}
        assert (
            without.submit("recommend", **asked, strategy="review")["empty_reason"] == "nothing_due"
        )


def test_review_agrees_with_the_list_on_a_card_that_was_never_catalogued(api):
    def review(**options):
        reply = api.submit("recommend", student_id="ada", strategy="review", **options)
        return [item["item_id"] for item in reply["items"]] or reply["empty_reason"]

    api.record(*(answer("ada", card, rating=3, timestamp=T0) for card in ("stray", "other")))
    assert review(exclude=["other"]) == ["stray"] and len(review()) == 2
    assert (review(recent=5), review(course="french")) == ("all_recent", "no_match")
    assert api.get("/v1/reviews?student_id=ada&before=1700000000").status_code == 422


def test_a_forgotten_card_comes_back_in_the_same_sitting(site):
    site.run("import", CASES / "lapse_no_retry.csv")
    with Api(site) as api:
        (review,) = api.read("reviews", student_id="lin")["reviews"]
    assert review["review_at"] == "2025-03-02T09:10:00.000Z"


def test_a_lapse_on_the_same_day_follows_the_short_term_formula(api):
    assert memory.after_same_day_lapse(30.0) == pytest.approx(8.5, abs=0.05)
    for day, rating in ((0, 4), (10, 3), (10.001, 1), (10.002, 3)):
        at = T0 + int(day * DAY_MS)
        api.record(answer("lin", "card", rating > 1, rating=rating, timestamp=at))
    (review,) = api.read("reviews", student_id="lin")["reviews"]
    assert 8 < (clock.from_iso(review["review_at"]) - at) / DAY_MS < 16


def test_an_id_outside_the_catalogue_is_a_card_only_with_a_rating(api):
    api.record(answer("lin", "typo", timestamp=T0), answer("lin", "card", rating=3, timestamp=T0))
    assert [r["item_id"] for r in api.read("reviews", student_id="lin")["reviews"]] == ["card"]
    assert [i.item_id for i in api.typed.recommend("lin", strategy="review").items] == ["card"]
