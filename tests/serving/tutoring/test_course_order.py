"""The order of a course's skills, and renaming them."""

from pathlib import Path

import numpy as np
import pytest

from tests.serving.tutoring.conftest import Pupil
from tests.support.api import Api
from tests.support.commands import Site
from tests.support.postgres import on_both_databases
from tutortrace.schemas.records import Item, SkillId
from tutortrace.serving.files.logs.snapshot import Snapshot
from tutortrace.serving.model.inference.bundle import Bundle, pack_tables
from tutortrace.serving.store.items.skill_order import in_course_order


def stock(api, skills, count=3, course=None):
    items = ((f"{course or ''}{skill}-{n}", skill) for skill in skills for n in range(count))
    api.catalogue(*({"item_id": i, "skills": [skill], "course": course} for i, skill in items))


def declare(api, course=None, **needs):
    skills = [{"skill": s, "prerequisites": list(p), "course": course} for s, p in needs.items()]
    api.submit("skills", skills=skills)


def listed(api, course=None):
    skills = [s for s in api.read("skills")["skills"] if s["course"] == course]
    return sorted(skills, key=lambda skill: skill["order"])


def order(api, course=None):
    return "".join(skill["skill"] for skill in listed(api, course))


def needs(api, course=None):
    return {
        s["skill"]: "".join(s["prerequisites"]) for s in listed(api, course) if s["prerequisites"]
    }


def give(api, **numbers):
    api.submit("skills", skills=[{"skill": s, "order": n} for s, n in numbers.items()])


@on_both_databases
def test_skills_keep_the_order_in_which_they_came_until_they_are_numbered(store):
    with Api(store, new_item_share=0) as api:
        stock(api, "zm")
        declare(api, k="")
        stock(api, "akz")
        assert order(api) == "zmka"
        given = Pupil(api).follow("learn", 60)
        assert "".join(dict.fromkeys(item["skill"] for item in given)) == "zmka"
        give(api, a=1, k=2, z=99)
        stock(api, "b")
        assert order(api) == "akmzb"
        assert Pupil(api, "new").advice("learn")["items"][0]["skill"] == "a"
        give(api, a=None, k=None, z=None)
        assert order(api) == "zmkab"


def test_numbering_a_skill_moves_no_other(api):
    stock(api, "edcba")
    give(api, a=2.5)
    give(api, b=1)
    assert order(api) == "bedac"
    give(api, c=2)
    assert order(api) == "bceda"


@pytest.mark.parametrize("known", [0, 17, 30])
def test_placement_searches_along_the_order(api, known):
    names = [f"s{n}" for n in np.random.default_rng(0).permutation(30)]
    stock(api, names)
    pupil = Pupil(api)
    while not (advice := pupil.advice("placement"))["placed"]:
        (item,) = advice["items"]
        pupil.answer(item["item_id"], names.index(item["skill"]) < known)
    assert pupil.turn <= 24
    items = pupil.advice("learn", k=3, max_per_skill=1)["items"]
    expected = range(known, known + 3) if known < 30 else (29, 28, 27)
    assert [names.index(item["skill"]) for item in items] == list(expected)
    assert not any(s["presumed"] for s in api.read("mastery", student_id="ada")["skills"])


def test_one_skill_out_of_turn_moves_nobody_along(api):
    stock(api, "abcdef", 8)
    (pupil := Pupil(api)).practise("e", "11111111")
    assert pupil.advice("learn")["items"][0]["skill"] == "a"


@pytest.mark.parametrize("with_skills", [False, True])
def test_the_order_survives_import_and_export(site, with_skills):
    Path("items.csv").write_text("item_id,skills\n9,z;m\n8,m\n7,a\n1,k\n")
    site.run("import", "--items", "items.csv")
    Path("skills.csv").write_text("skill;order;prerequisites\nk;0,5;\na;;m\n")
    site.run("import", "--skills", "skills.csv")
    site.run("export", "log.csv", "--items", "items.csv", "--skills", "skills.csv")
    copy = Site(Path("copy").resolve())
    copy.run("import", "--items", "items.csv", *["--skills", "skills.csv"] * with_skills)
    with Api(copy) as api:
        assert (order(api), needs(api)) == ("kzma", {"a": "m"} if with_skills else {})
    Path("skills.csv").write_text("skill,order\nk,first\n")
    assert "not a number" in site.refusal("import", "--skills", "skills.csv")


def test_a_log_and_a_bundle_keep_the_order(site, stored_bundle):
    Path("items.csv").write_text("item_id,skills\n9,z\n8,m\n")
    Path("log.csv").write_text("student_id,item_id,correct,skills\ns,8,1,m\ns,7,0,k\ns,1,1,a\n")
    site.run("import", "log.csv", "--items", "items.csv")
    with Api(site) as api:
        assert order(api) == "zmka"
        items = Snapshot.of_store(api.service.models.database, Path("copy")).catalogue({})
    bundle = stored_bundle
    tables = pack_tables(bundle.vocabulary, bundle.statistics, bundle.lexicon, items)
    Bundle.of(bundle.manifest, bundle.contents | tables).write(Path("bundle"))
    (replica := Site(Path("replica").resolve())).run("models", "add", "bundle")
    with Api(replica) as api:
        assert order(api) == "zmka"


def test_sorted_items_bring_their_skills_in_the_same_order():
    def arrivals(items):
        return [*dict.fromkeys(skill for item in items for skill in item.skill_ids)]

    for random in map(np.random.default_rng, range(50)):
        tags = (random.choice(12, random.integers(4), replace=False).tolist() for _ in range(15))
        items = [Item(item_id=str(n), skills=skills) for n, skills in enumerate(tags)]
        numbers = {SkillId(*skill): n for n, skill in enumerate(arrivals(items))}
        assert arrivals(in_course_order(items[::-1], numbers)) == arrivals(items)


@on_both_databases
def test_a_renamed_skill_keeps_its_place_its_links_and_its_students(store):
    with Api(store) as api:
        stock(api, "abcd", 8)
        declare(api, b="a", c="b", d="c")
        api.catalogue({"item_id": "b-7", "active": False}, {"item_id": "c-7", "skills": ["b", "c"]})
        level = (pupil := Pupil(api)).practise("b", "1101")["level"]
        assert api.typed.rename_skill("b", "x") == 9
        assert (order(api), needs(api)) == ("axcd", {"x": "a", "c": "x", "d": "c"})
        assert pupil.skill("x")["level"] == level

        for skill, to, code in (("d", "x", "cycle"), ("b", "x", "unknown_skill")):
            refusal = api.post("/v1/skills/rename", json={"skill": skill, "to": to})
            assert (refusal.json()["code"], order(api)) == (code, "axcd")
        assert api.typed.rename_skill("c", "x") == 8
        assert (order(api), needs(api)) == ("axd", {"x": "a", "d": "x"})
        assert api.read("items", item_id="c-7")["items"][0]["skills"] == ["x"]


@pytest.mark.parametrize("course", [None, "one"])
def test_a_rename_leaves_other_courses_what_they_inherited(api, course):
    declare(api, b="a")
    for each in (None, "one", "two"):
        stock(api, "ab", course=each)
    api.typed.rename_skill("a", "x", course=course)
    for each in (None, "one", "two"):
        name = "x" if each == course else "a"
        assert (order(api, each), needs(api, each)) == (f"b{name}", {"b": name})


def test_retagging_leaves_no_dead_name_among_prerequisites(api):
    def retag(**skills):
        api.catalogue(*({"item_id": i.replace("_", "-"), "skills": [s]} for i, s in skills.items()))

    stock(api, "abcd", 2)
    declare(api, b="a", c="b", d="c")
    retag(a_0="x")
    assert needs(api)["b"] == "a"
    retag(a_1="x", b_0="y", b_1="z")
    assert needs(api) == {"y": "x", "z": "x", "c": "yz", "d": "c"}
    retag(c_0="d", c_1="d")  # a declared skill may be waiting for other items
    assert needs(api)["d"] == "c" and set(order(api)) == set("xyzcd")
