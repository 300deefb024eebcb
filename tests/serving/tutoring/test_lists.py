"""Skills, and the pages of students and items."""

import random
from itertools import chain, product

from tests.support.api import T0, answer
from tests.support.postgres import on_both_databases
from tutortrace.schemas import clock, limits
from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.tutoring import mastery


def pages(api, route, key, **query):
    replies = [api.read(route, **query)]
    while cursor := replies[-1]["next_cursor"]:
        replies.append(api.read(route, cursor=cursor, **query))
    return [[row[key] for row in page[route]] for page in replies]


@on_both_databases
def test_skills_merge_and_a_cycle_is_named(api):
    api.catalogue({"item_id": "q", "skills": ["tagged"]})
    skills = [{"skill": "b", "name": "Bee", "prerequisites": ["a"]}, {"skill": "a", "name": "Ay"}]
    assert api.submit("skills", skills=skills) == {"stored": 2}
    api.submit(
        "skills", skills=[{"skill": "b", "name": None}, {"skill": "c", "prerequisites": ["b"]}]
    )
    closing = [{"skill": "d"}, {"skill": "a", "prerequisites": ["c"]}]
    refused = api.post("/v1/skills", json={"skills": closing})
    assert (refused.status_code, refused.json()["code"]) == (422, "cycle")
    assert all(f"{x!r} needs {y!r}" in refused.json()["detail"] for x, y in ("ac", "cb", "ba"))
    assert [tuple(skill.values())[:3] for skill in api.read("skills")["skills"]] == [
        ("a", "Ay", []),
        ("b", None, ["a"]),
        ("c", None, ["b"]),
        ("tagged", None, []),
    ]
    assert pages(api, "skills", "skill", limit=2) == [["a", "b"], ["c", "tagged"]]


@on_both_databases
def test_students_are_listed_and_searched_as_plain_text(api, monkeypatch):
    api.record(*(answer(name, timestamp=T0) for name in ("a1", "a2%", "b3", "c_4")))
    api.record(answer("a1", event_id="late"), answer("d5", timestamp=None))
    api.submit("interactions/amend", student_id="a1", event_id="late", void=True)
    first, *_, untimed = api.read("students", search="")["students"]
    assert first == {"student_id": "a1", "answers": 1, "last_answer": clock.to_iso(T0)}
    assert untimed["last_answer"] is None
    for search, expected in {"%": ["a2%"], "_": ["c_4"], "A": ["a1", "a2%"], "\\": []}.items():
        assert pages(api, "students", "student_id", search=search) == [expected]
    assert [len(page) for page in pages(api, "students", "student_id", limit=2)] == [2, 2, 1]
    monkeypatch.setattr(limits, "SEARCHED", 2)
    assert pages(api, "students", "student_id", search="5") == [[], [], ["d5"]]


@on_both_databases
def test_items_are_searched_and_a_page_is_bounded(api, monkeypatch):
    texts = {"a": "100% Größe", "b": "x" * 900, "c": "é" * 1000, "d": None, "e": None}
    api.catalogue(
        *({"item_id": i, "text": text, "skills": [i, "all"]} for i, text in texts.items())
    )
    for search, expected in {"%": ["a"], "GRÖSSE": ["a"], "D": ["d"], "skills": []}.items():
        assert pages(api, "items", "item_id", search=search) == [expected]
    assert pages(api, "items", "item_id", skill="d") == [["d"]]
    assert pages(api, "items", "item_id", skill="all", limit=3) == [list("abc"), list("de")]
    monkeypatch.setattr(limits, "PAGE_BYTES", 1500)
    assert pages(api, "items", "item_id") == [list("ab"), ["c"], list("de")]
    monkeypatch.setattr(limits, "SEARCHED", 2)
    assert pages(api, "items", "item_id", skill="e") == [[], [], ["e"]]


@on_both_databases
def test_a_search_ignores_case_and_accents(api):
    names = ["Ödön", "Émile", "Łukasz Sørby", "Iş\u0131k", "ΟΔΥΣΣΕΎΣ", "がく"]
    api.record(*map(answer, [*names, "Year 7 Al", "Year 8 A7"]))
    api.catalogue(*({"item_id": str(n), "text": name} for n, name in enumerate(names)))
    for n, search in enumerate(["o\u0308dön", "emile", "lukasz sor", "isik", "οδυσσευς", "がく"]):
        assert pages(api, "students", "student_id", search=search) == [[names[n]]]
        assert pages(api, "items", "item_id", search=search) == [[str(n)]]
    assert pages(api, "students", "student_id", search="かく") == [[]]
    assert pages(api, "students", "student_id", search="year 7") == [["Year 7 Al"]]


def test_an_item_is_found_by_its_words_in_any_order(api):
    texts = {"a": "All odd positive integers", "b": "Odd numbers", "c": "Integers that are odd"}
    api.catalogue(*({"item_id": item_id, "text": text} for item_id, text in texts.items()))
    assert pages(api, "items", "item_id", search=" odd  integers") == [["a", "c"]]


@on_both_databases
def test_an_exact_id_comes_first_and_once_however_pages_fall(api, monkeypatch):
    ids = ["1", "12", "13", "2", "21", "3", "32"]
    api.record(*map(answer, ids))
    api.catalogue(*({"item_id": item_id, "skills": [item_id]} for item_id in ids))
    for limit, searched in product([1, 2, 9], repeat=2):
        monkeypatch.setattr(limits, "SEARCHED", searched)
        for route, key in (("students", "student_id"), ("items", "item_id")):
            listed = pages(api, route, key, search="2", limit=limit)
            assert listed[0][0] == "2" and max(map(len, listed)) <= min(limit, searched)
            assert list(chain(*listed)) == ["2", "12", "21", "32"]
    assert pages(api, "items", "item_id", search="2", skill="12") == [["12"]]


def test_lists_past_their_limits_are_refused(api):
    amendment = {"student_id": "a", "event_id": "e"}
    for response in (
        api.get("/v1/items/statistics", params={"limit": limits.STATISTICS_PAGE + 1}),
        api.get("/v1/students", params={"limit": limits.PAGE + 1}),
        api.get("/v1/mastery/history?student_id=a&skill=s&limit=1001"),
        api.post("/v1/mastery/batch", json={"student_ids": ["a"] * (limits.CLASS + 1)}),
        api.post("/v1/skills", json={"skills": [{"skill": "s", "prerequisites": ["p"] * 101}]}),
        api.post("/v1/interactions/amend/batch", json={"amendments": [amendment] * 10_001}),
    ):
        assert response.status_code == 422 and "0" in response.json()["detail"]


def test_an_updated_catalogue_equals_a_new_one_and_leaves_the_old_as_it_was(api):
    def contents(catalogue):
        groups = [
            {name: catalogue.ids(rows) for name, rows in by.items()}
            for by in (catalogue.skills, catalogue.topics)
        ]
        return groups, set(catalogue.ids(catalogue.active.nonzero()[0])), dict(catalogue)

    dice, service, history = random.Random(0), api.service, []
    for turn in range(40):
        tags = {"skills": dice.sample("abcde", dice.randrange(3)), "topic": dice.choice("xy")}
        item_ids = map(str, dice.sample(range(30), 2))
        items = [{"item_id": i, "active": dice.random() < 0.8, **tags} for i in item_ids]
        api.catalogue(*items)
        if turn % 3:
            new = Catalogue().with_items(service.items.catalogue().values())
            history.append((service.worker.view().catalogue, contents(new)))
    assert all(contents(catalogue) == expected for catalogue, expected in history)


def test_fewer_items_stand_for_each_of_many_skills(api, monkeypatch):
    monkeypatch.setattr(mastery, "MAX_SCORED", 12)
    api.catalogue(*({"item_id": f"q{n}", "skills": ["abc"[n % 3]]} for n in range(30)))
    view, b = api.service.worker.view(), SkillId("", "b")
    everything, one = (
        mastery.MasteryScorer(view.predictor, view.catalogue, skills)
        for skills in (view.catalogue.skills, [b])
    )
    assert everything.layout.counts.tolist() == [4, 4, 4]
    assert one.layout.rows.tolist() == view.catalogue.skills[b][:4].tolist()
