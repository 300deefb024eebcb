"""The strategies `learn`, `review` and `placement`."""

from itertools import cycle, groupby, pairwise

import pytest

from tests.serving.tutoring.conftest import EASINESS, PER_SKILL, Pupil
from tests.support.api import Api
from tutortrace.schemas.clock import DAY_MS

CHAIN = [{"skill": "easy", "prerequisites": ["b"]}, {"skill": "b", "prerequisites": ["hard"]}]


def runs(given):
    return [(skill, len(list(run))) for skill, run in groupby(item["skill"] for item in given)]


def test_learn_stays_on_each_skill_until_it_is_mastered(school):
    ada = Pupil(school)
    given = ada.follow("learn", 100)
    order = [skill for skill, _ in runs(given)]
    assert sorted(order) == sorted(EASINESS) and (order[0], order[-1]) == ("easy", "hard")
    assert [item["reason"] for item in given[:2]] == ["new_skill", "current_skill"]
    assert {ada.skill(skill)["status"] for skill in EASINESS} == {"mastered"}
    assert ada.advice("learn")["empty_reason"] == "all_mastered"


def test_learn_takes_prerequisites_first(school):
    school.submit("skills", skills=CHAIN)
    ada = Pupil(school)
    while given := ada.follow("learn", 1):
        needed = {"easy": "b", "b": "hard"}.get(given[0]["skill"])
        assert ada.turn < 100 and (not needed or ada.skill(needed)["status"] == "mastered")
    assert ada.skill("easy")["status"] == "mastered"


def test_learn_goes_back_when_the_student_struggles(school):
    school.submit("skills", skills=[{"skill": "b", "prerequisites": ["a"]}])
    ada, bob = Pupil(school), Pupil(school, "bob")
    ada.practise("b", "000")
    while bob.practise("a", "1")["status"] != "mastered":
        assert bob.turn < 15
    bob.practise("b", "00000")
    for pupil in (ada, bob):
        (item,) = pupil.advice("learn")["items"]
        assert (item["skill"], item["reason"]) == ("a", "weak_prerequisite")
    assert ada.advice("learn", skills=["b"])["items"][0]["skill"] == "b"


@pytest.mark.parametrize("prerequisites", [[], CHAIN])
def test_learn_never_loops_on_one_skill(school, prerequisites):
    school.submit("skills", skills=prerequisites)
    stuck = Pupil(school).follow("learn", 100, lambda skill: False)
    assert len(stuck) == 100 and max(length for _, length in runs(stuck)) <= 12
    tried = {item["skill"] for item in stuck}
    assert tried.isdisjoint(["b", "easy"]) if prerequisites else len(tried) >= 4
    one = Pupil(school, "bob").follow("learn", 90, lambda skill: skill != "a")
    assert len(one) == 90 and max(length for _, length in runs(one)) <= 12


def test_learn_prefers_items_of_the_one_skill_and_still_gives_the_others(school):
    school.catalogue(*({"item_id": f"a-{n}", "skills": ["a", "b"]} for n in range(4)))
    given = Pupil(school).advice("learn", k=PER_SKILL, skills=["a"])["items"]
    assert [int(item["item_id"][-1]) < 4 for item in given] == [False] * 4 + [True] * 4


def test_reviews_come_most_faded_first_and_are_mixed_into_learning(forgetful_school):
    ada = Pupil(forgetful_school)
    assert ada.practise("b", "1" * 12)["status"] == "mastered"
    assert ada.advice("review")["empty_reason"] == "nothing_due"
    ada.at += 190 * DAY_MS
    ada.practise("a", "1" * 12)
    ada.at += 181 * DAY_MS
    due = ada.advice("review", k=4)["items"]
    assert [(item["skill"], item["reason"]) for item in due] == [(s, "review") for s in "baba"]
    reasons = [item["reason"] for item in ada.advice("learn", k=6)["items"]]
    assert reasons.count("review") == 2 and reasons.count("new_skill") == 4
    assert [item["skill"] for item in ada.follow("review", 10)] == ["b", "a"]


def test_placement_is_spread_and_asks_what_is_in_doubt(school):
    for given in (
        Pupil(school).advice("placement", k=4)["items"],
        Pupil(school).follow("placement", 4),
    ):
        skills = {item["skill"] for item in given}
        assert len(skills) >= 3 and "easy" not in skills
        assert {item["reason"] for item in given} == {"placement"}


def test_new_items_get_their_share(site, school):
    school.catalogue(*({"item_id": f"new-{n}", "skills": ["a"]} for n in range(100)))
    with Api(site, new_item_share=0.25) as api:
        marks = cycle([True, False])  # neither mastery nor being stuck ends the lesson
        given = Pupil(api).follow("learn", 80, lambda skill: next(marks), skills=["a"])
    new = [item["item_id"] for item in given if item["reason"] == "new_item"]
    assert 10 <= len(new) <= 30 and all(item_id.startswith("new-") for item_id in new)


def test_an_empty_reply_says_why(api):
    ada = Pupil(api)
    strategies = "target", "learn", "placement"
    assert {ada.advice(s)["empty_reason"] for s in (*strategies, "review")} == {"no_items"}
    api.catalogue({"item_id": "bare"})
    assert ada.advice("learn")["items"][0]["skill"] is None
    api.catalogue(*({"item_id": f"a-{n}", "skills": ["a"]} for n in range(PER_SKILL)))
    assert {ada.advice(s, topics=["none"])["empty_reason"] for s in strategies} == {"no_match"}
    ada.practise("a", "0" * PER_SKILL)
    reasons = {ada.advice(s, skills=["a"], recent=50)["empty_reason"] for s in strategies}
    assert reasons == {"all_recent"}
    again = ada.advice("learn")
    assert (again["items"][0]["item_id"], again["empty_reason"]) == ("a-0", None)


def test_every_strategy_works_with_a_bundle(served):
    for strategy in ("learn", "placement"):
        items = Pupil(served).advice(strategy, k=8, topics=["geometry"])["items"]
        item_ids = [item["item_id"] for item in items]
        expected = served.predict("ada", *item_ids, at=Pupil(served).at)
        assert len(set(item_ids)) == 8
        assert [item["probability"] for item in items] == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def chain(store):
    """Ten skills of eight items, each the prerequisite of the next."""
    with Api(store, new_item_share=0) as api:
        api.catalogue(
            *({"item_id": f"{s}-{n}", "skills": [s]} for s in range(10) for n in range(8))
        )
        api.submit("skills", skills=[{"skill": s, "prerequisites": [s - 1]} for s in range(1, 10)])
        yield api


def place(pupil, right):
    while not pupil.advice("placement")["placed"]:
        pupil.follow("placement", 1, right)
    return pupil.turn


@pytest.mark.parametrize("known", [0, 3, 7, 10])
def test_placement_ends_and_learn_starts_where_the_student_is(chain, known):
    ada = Pupil(chain)
    assert 2 <= place(ada, lambda skill: int(skill) < known) <= 20
    given = ada.follow("learn", 100)
    assert all(int(item["skill"]) >= known - 1 for item in given)
    assert len(given) <= 8 * (10 - known) + 3
    assert ada.advice("learn")["empty_reason"] == "all_mastered"
    assert all(s["presumed"] != (s["status"] == "mastered") for s in map(ada.skill, range(10)))


def test_a_presumed_skill_is_checked_when_the_student_struggles_later(chain):
    ada = Pupil(chain)
    ada.practise(5, "111")
    assert [ada.skill(skill)["presumed"] for skill in (0, 4, 5, 6)] == [True, True, False, False]
    ada.practise(5, "0" * 7)
    given = ada.follow("learn", 12, lambda skill: False)
    assert any(int(item["skill"]) < 5 for item in given) and not ada.skill(4)["presumed"]


def test_without_prerequisites_learn_starts_with_what_placement_found_missing(school):
    ada = Pupil(school)
    assert place(ada, lambda skill: skill != "b") <= 10
    ada.practise("b", "0")
    ada.practise("c", "1")
    assert {item["skill"] for item in ada.follow("learn", 3)} == {"b"}


def test_learn_starts_nothing_that_needs_a_skill_the_student_is_stuck_on(chain):
    ada = Pupil(chain)
    assert ada.advice("learn")["stuck"] == []
    assert {item["skill"] for item in ada.follow("learn", 50, lambda skill: False)} == {"0"}
    assert ada.turn == 50 and ada.advice("learn")["stuck"] == ["0"]


@pytest.mark.parametrize("right", [False, True])
def test_skills_of_one_item_go_a_few_at_a_time(api, right):
    api.catalogue(*({"item_id": f"q{n}", "skills": [f"s{n}"]} for n in range(8)))
    given = [item["item_id"] for item in Pupil(api).follow("learn", 60, lambda skill: right)]
    assert len(set(given[:12])) == (8 if right else 3) and len(set(given)) > 3 and len(given) == 60
    assert all(one != other for one, other in pairwise(given))


@pytest.mark.parametrize("size", [1, 2])
def test_a_chain_of_tiny_skills_is_not_drilled_and_is_mastered_over_days(api, size):
    items = [{"item_id": f"{s}-{n}", "skills": [str(s)]} for s in range(5) for n in range(size)]
    api.catalogue(*items)
    api.submit("skills", skills=[{"skill": s + 1, "prerequisites": [s]} for s in range(4)])
    ada = Pupil(api)
    assert [item["skill"] for item in ada.follow("learn", 5 * size)] == sorted("01234" * size)
    for _ in range(3):
        ada.at += DAY_MS // 12
        ada.follow("learn", 10)
    assert ada.advice("learn")["empty_reason"] == "all_mastered"


def test_a_skill_rests_also_when_items_come_five_at_a_time(school):
    ada, given = Pupil(school), []
    for _ in range(5):
        given += (items := ada.advice("learn", k=5)["items"])
        for item in items:
            ada.answer(item["item_id"], False)
    assert runs(given)[0][1] == 15


def test_two_failing_skills_that_share_items_do_not_keep_a_student_from_a_third(api):
    kinds = {"p": ["p"], "q": ["q"], "pq": ["p", "q"], "r": ["r"]}
    api.catalogue(
        *({"item_id": f"{k}-{n}", "skills": s} for k, s in kinds.items() for n in range(4))
    )
    ada = Pupil(api)
    ada.answer("pq-0", False)
    given = ada.follow("learn", 40, right=lambda skill: skill == "r")
    assert "r" in {item["skill"] for item in given}
