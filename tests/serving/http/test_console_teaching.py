"""The teacher's side of the console: students, a class, items and skills."""

import csv
import random
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, answer
from tests.support.commands import Server, Site
from tests.support.console import HOSTILE, PHONE, console_at
from tutortrace.schemas import clock

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1", 'a;=1,"b"']
SKILLS = [
    {"skill": "add", "name": "Adding"},
    {"skill": "times", "name": "=Times", "prerequisites": ["add"]},
    {"skill": HOSTILE, "prerequisites": ["add", "times"]},
]
LONG = "x" * 300


def answers():
    """Abilities rise with the pupils' numbers, and `wrong-key` is marked the wrong way round."""
    chance, start = random.Random(0), clock.now() - 3_600_000
    given = [("long", f"add-{n % 12}", n > 60) for n in range(230)]
    given += [("c-weak", f"{skill}-{n}", False) for skill in ("add", "times") for n in range(12)]
    given += [("c-mixed", f"{s}-{n}", s == "times") for s in ("add", "times") for n in range(12)]
    given += [("c-able", f"add-{n % 12}", True) for n in range(30)]
    given += [(student, "add-0", True) for student in [*FORMULAS, "spaced ", LONG]]
    given += [(HOSTILE, HOSTILE, False)]
    for pupil in range(120):
        ability = 0.1 + 0.85 * pupil / 120
        given += [(f"p{pupil:03}", f"add-{n}", chance.random() < ability) for n in range(12)]
        given += [(f"p{pupil:03}", "wrong-key", chance.random() > ability)]
    return [answer(*each, timestamp=start + 1000 * n) for n, each in enumerate(given)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("school"))
    items = [
        {"item_id": f"{skill}-{n}", "skills": [skill], "text": f"{verb} {n} and 7."}
        for skill, verb in {"add": "Add", "times": "Multiply"}.items()
        for n in range(40)
    ]
    with Api(site) as api:
        api.catalogue(
            *items,
            {"item_id": "wrong-key", "skills": ["add"], "text": "What is 2 + 2?"},
            {"item_id": "old", "skills": ["times"], "text": "Multiply by hand.", "active": False},
            {"item_id": HOSTILE, "skills": [HOSTILE], "text": HOSTILE},
            {"item_id": LONG, "text": LONG, "topic": LONG, "features": {LONG: LONG}},
        )
        api.submit("skills", skills=SKILLS)
        api.record(*answers())
    with Server(site, "--no-auth") as running:
        yield running


@pytest.fixture
def console(browser, server):
    with console_at(browser, server.url) as opened:
        yield opened


def test_students_are_browsed_and_searched(console):
    rows = console.main.locator("tbody tr")
    console.open("students")
    expect(rows).to_have_count(50)
    console.button("Show more").click()
    expect(rows).to_have_count(100)
    console.submit("Student id", "c-weak ")
    expect(rows).to_have_count(1)
    expect(console.main).to_contain_text("Nothing matches with the spaces")
    console.page.reload()
    console.main.get_by_role("link", name="c-weak").click()
    expect(console.card("Mastery")).to_contain_text("Struggling")
    console.page.go_back()
    expect(console.page.get_by_label("Student id")).to_have_value("c-weak ")


def test_a_history_goes_on_to_its_end_and_show_refreshes_it(console, server):
    console.open("student?id=long")
    rows = console.card("History").locator("tbody tr")
    for shown in (100, 150, 200, 230):
        console.button("Show more").click()
        expect(rows).to_have_count(shown)
    expect(console.button("Show more")).to_have_count(0)
    server.http.post("/v1/interactions", json={"interactions": [answer("long", "times-39")]})
    console.button("Show").click()
    expect(rows.first).to_contain_text("Multiply 39 and 7.")


def test_spaces_are_dropped_only_where_they_are_no_part_of_the_id(console):
    console.open("student?id=c-able+")
    expect(console.main).to_contain_text("Nothing matches with the spaces")
    expect(console.card("History")).to_contain_text("30 in all")
    console.submit("Student id", "spaced ")
    expect(console.card("History")).to_contain_text("1 in all")
    expect(console.main).not_to_contain_text("Nothing matches")
    console.open("item?id=+old")
    expect(console.card("Item")).to_contain_text("retired")


def test_a_students_progress_review_and_next_items(console, server):
    # An hour of answers shows no forgetting, so the reply is given a skill that has faded.
    mastery = server.http.get("/v1/mastery", params={"student_id": "c-able"}).json()
    (mastered,) = (skill for skill in mastery["skills"] if skill["status"] == "mastered")
    mastered |= {"status": "review", "review_at": mastered["last_practice"]}
    console.page.route(re.compile(r"/v1/mastery\?"), lambda call: call.fulfill(json=mastery))
    console.open("student?id=c-able&skill=add")
    chart = console.card("Progress").get_by_role("img")
    expect(chart).to_have_accessible_name(re.compile("Mastery of Adding"))
    assert chart.locator("circle").count() >= 30
    expect(console.card("Due for review")).to_contain_text(re.compile("Adding.*Now"))
    console.button("=Times").click()
    expect(console.card("Progress")).to_contain_text("No answers on =Times yet")
    assert console.page.url.endswith("skill=times")
    for strategy in ("target", "placement", "learn"):
        body = {"student_id": "c-able", "strategy": strategy, "k": 5}
        best = server.http.post("/v1/recommend", json=body).json()["items"][0]
        console.page.get_by_label("Aim").select_option(strategy)
        first = console.card("Recommended next").locator("tbody tr").first
        expect(first).to_contain_text(best["item_id"])
        why = first.get_by_role("cell").last.inner_text()
        assert len(why.split()) > len(best["reason"].split("_")), "a sentence, not the code"


def test_a_class_has_who_needs_help_first_and_sorts(console):
    names = console.main.locator("tbody th")
    console.open("class?search=c-")
    expect(names).to_have_text(["c-weak", "c-mixed", "c-able"])
    expect(console.main).to_contain_text("2 of 3 students could use help")
    expect(console.main.locator("a.struggling").first).to_contain_text("!")
    console.button("=Times").click()
    console.button("=Times").click()
    expect(names).to_have_text(["c-mixed", "c-weak", "c-able"])
    console.page.reload()
    expect(names).to_have_text(["c-mixed", "c-weak", "c-able"])
    names.first.get_by_role("link").focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        console.page.keyboard.press(key)
    expect(console.page).to_have_url(re.compile("#student.id=c-weak&skill=times$"))


def test_a_class_is_a_pasted_list_or_grows_by_pages(console):
    console.open("class")
    expect(console.main).to_contain_text("the first 100 students")
    console.button("Add more students").click()
    expect(console.main.locator("tbody tr")).to_have_count(134)
    console.main.get_by_text("Or paste a class list").click()
    console.page.get_by_label("Student ids").fill("c-able \n\nc-weak\nc-able\nmisspelt")
    console.button("Show the list").click()
    expect(console.main.locator("tbody th")).to_have_text(["c-weak", "c-able", "misspelt"])
    expect(console.main).to_contain_text("No answers on these skills from: misspelt.")


def test_no_cell_of_the_download_is_a_formula(console):
    console.open("class")
    console.button("Add more students").click()
    expect(console.main.locator("tbody tr")).to_have_count(134)
    with console.page.expect_download() as download:
        console.button("Download CSV").click()
    with download.value.path().open(newline="", encoding="utf-8-sig") as file:
        rows = {row["student_id"]: row for row in csv.DictReader(file)}
    assert len(rows) == 134 and next(iter(rows)) == "c-weak"
    assert rows["c-weak"]["'=Times: status"] == "struggling"
    assert float(rows["c-able"]["Adding: mastery"]) > float(rows["c-weak"]["Adding: mastery"])
    assert {"'=1+1", "'@cmd", "' =1", 'a;\'=1,"b"', HOSTILE} <= set(rows)
    pieces = [piece for student in rows for piece in re.split("[;\t]", student)]
    assert not [piece for piece in pieces if piece.strip().startswith(tuple("=+-@"))]


def test_items_are_searched_by_text_and_skill(console):
    rows = console.main.locator("tbody tr")
    console.open("items")
    console.submit("Text or id", "by hand")
    expect(rows).to_have_text([re.compile("Multiply by hand. retired")])
    console.page.get_by_label("Skill").select_option(label="Adding")
    console.submit("Text or id", "39 and")
    expect(rows).to_have_text([re.compile("Add 39 and 7.")])


def test_a_suspect_item_comes_first_and_is_voided_and_retired(console, server):
    def counted():
        found = server.http.get("/v1/items/statistics", params={"item_id": "wrong-key"}).json()
        return sum(item["answers"] for item in found["items"])

    console.open("overview")
    expect(console.main).to_contain_text("Needs a look: answer keys")
    console.open("health")
    first = console.card("Flagged").locator("tbody tr").first
    expect(first).to_contain_text(re.compile(r"What is 2 \+ 2.*Suspect key.*of 120 answers"))
    first.get_by_role("button", name="Retire").click()
    console.confirm()
    expect(first).to_contain_text("retired")
    first.get_by_role("button", name="Void answers").click()
    console.confirm()
    expect(console.page.locator("#toast")).to_have_text("Voided 120 answers to wrong-key.")
    assert counted() == 0
    console.open("overview")
    expect(console.main).to_contain_text("All is well")

    console.open("item?id=wrong-key")
    for action in ("Restore answers", "Reinstate"):
        console.button(action).click()
        console.confirm()
        expect(console.dialog).to_have_count(0)
    expect(console.card("Item")).to_contain_text("active")
    assert counted() == 120


def test_the_map_puts_a_skill_after_its_prerequisites(console):
    console.open("skills")
    expect(console.main.locator(".edge")).to_have_count(3)
    nodes = console.main.locator(".node")
    places = [
        nodes.filter(has_text=re.compile(f"^{start}")).bounding_box()["x"]
        for start in ("Adding", "=Times", "<script>")
    ]
    assert places == sorted(set(places))
    nodes.filter(has_text=re.compile("^=Times")).press("Enter")
    expect(console.card("=Times")).to_contain_text("Multiply 0 and 7.")
    console.open("skills?student=c-mixed")
    expect(console.main.locator(".node.struggling")).to_contain_text("Adding")


def test_users_text_stays_text_and_on_a_phones_screen(console):
    console.page.set_viewport_size(PHONE)
    for text in (HOSTILE, LONG):
        for view in ("student?id", "item?id", "students?search", "items?search", "class?ids"):
            console.open(f"{view}={quote(text)}")
            expect(console.main).to_contain_text(text)
            assert console.main.locator("script, img").count() == 0
            assert console.off_screen() == [], view
    for view in ("health", "skills", f"skills?id={quote(HOSTILE)}"):
        console.open(view)
        assert console.off_screen() == [], view


def test_a_class_in_a_large_course_shows_the_skills_that_were_begun(browser, site):
    with Api(site) as api:
        api.catalogue(*({"item_id": f"q{n}", "skills": [f"k{n}"]} for n in range(2500)))
        api.record(*(answer(f"s{n}", f"q{n}") for n in range(3)))
    with Server(site, "--no-auth") as server, console_at(browser, server.url) as console:
        console.open("class")  # which takes two calls, with different skills
        expect(console.main.locator("thead th")).to_have_count(2 + 3)
        expect(console.main.locator("td a.learning")).to_have_count(3)
        expect(console.main.locator("td a.unseen")).to_have_count(6)
        console.open("class?ids=newcomer")
        expect(console.main).to_contain_text("have not begun")
