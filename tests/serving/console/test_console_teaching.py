"""The teacher's side of the console: students, a class, items and skills."""

import csv
import random
import re
from datetime import datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.api import T0, Api, answer
from tests.support.commands import Server, Site
from tests.support.console import HOSTILE, PHONE, TABLET, console_at
from tutortrace.schemas import clock

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1", 'a;=1,"b"']
SKILLS = [
    {"skill": "add", "name": "Adding"},
    {"skill": "times", "name": "=Times", "prerequisites": ["add"]},
    {"skill": HOSTILE, "prerequisites": ["add", "times"]},
    *({"skill": s, "prerequisites": [HOSTILE]} for s in ("MIN", "Renaming", "Join", "Éviction")),
]
UNLINKED = "Two-Phase Locking (2PL) Protocol"
LONG = "x" * 300
PASSAGE = "Read this passage. " * 12
MENDED = datetime(2024, 3, 1, 9, 30)  # in this machine's zone, which is the browser's


def answers():
    """Abilities rise with the pupils' numbers, and `wrong-key` is marked the wrong way round."""
    chance, start = random.Random(0), clock.now() - 3_600_000
    given = [("long", f"add-{n % 12}", n > 60) for n in range(230)]
    given += [("c-weak", f"{skill}-{n}", False) for skill in ("add", "times") for n in range(12)]
    given += [("c-mixed", f"{s}-{n}", s == "times") for s in ("add", "times") for n in range(12)]
    given += [("c-able", f"add-{n % 12}", True) for n in range(30)]
    given += [(student, "add-0", True) for student in [*FORMULAS, "spaced ", LONG]]
    given += [(HOSTILE, HOSTILE, False)]
    given += [("c-mixed", f"lock-{n}", False) for n in range(8)]
    for pupil in random.Random(1).sample(range(120), 120):  # in order, they would raise alerts
        ability = 0.1 + 0.85 * pupil / 120
        given += [(f"p{pupil:03}", f"add-{n}", chance.random() < ability) for n in range(12)]
        given += [(f"p{pupil:03}", "wrong-key", chance.random() > ability)]
    return [answer(*each, timestamp=start + 1000 * n) for n, each in enumerate(given)]


def imported_answers():
    """`stray` is in no catalogue. Ten of its answers precede `MENDED`, and one is right."""
    for n in range(40):
        moment = int(MENDED.timestamp() * 1000) + 60_000 * (n - 10)
        group = f"attempt 1 at {moment}" if n else f"at-{moment}"
        yield answer("long", "stray", n == 20, timestamp=moment, group_id=group)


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
            *(
                {"item_id": f"lock-{n}", "skills": [UNLINKED], "text": f"{PASSAGE}Why {n}? {LONG}"}
                for n in range(8)
            ),
            *({"item_id": skill, "skills": [skill]} for skill in ("MIN", "Renaming")),
            {"item_id": "wrong-key", "skills": ["add"], "text": "What is 2 + 2?"},
            {"item_id": "old", "skills": ["times"], "text": "Multiply by hand.", "active": False},
            {"item_id": HOSTILE, "skills": [HOSTILE], "text": HOSTILE},
            {"item_id": LONG, "text": LONG, "topic": LONG, "features": {LONG: LONG}},
        )
        api.submit("skills", skills=SKILLS)
        api.record(*imported_answers(), *answers())
    with Server(site, "--no-auth") as running:
        yield running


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


def test_a_history_is_read_from_either_end_and_show_refreshes_it(console, server):
    console.open("student?id=long")
    rows = console.rows("History")
    console.page.get_by_label("Order").select_option("oldest")
    expect(rows.first).to_contain_text(re.compile("^stray.*09:20.*answered together$"))
    expect(rows.nth(1)).to_contain_text(re.compile("attempt 1$"))
    console.page.get_by_label("Order").select_option("newest")
    for shown in (100, 200, 270):
        console.button("Show more").click()
        expect(rows).to_have_count(shown)
    expect(console.button("Show more")).to_have_count(0)
    server.http.post("/v1/interactions", json={"interactions": [answer("long", "times-39")]})
    console.button("Show").click()
    expect(rows.first).to_contain_text("Multiply 39 and 7.")


def test_going_back_finds_the_place_in_a_list(console):
    for view, more in {"students": "Show more", "class": "Add more students"}.items():
        console.open(view)
        console.button(more).click()
        expect(console.main.locator("tbody tr").nth(99)).to_be_attached()
        expect(console.button("Loading…")).to_have_count(0)
        student = console.main.get_by_role("link", name="p080", exact=True)
        student.scroll_into_view_if_needed()
        place = student.bounding_box()
        student.click()
        expect(console.card("History")).to_contain_text("13 in all")
        assert console.page.evaluate("scrollY") == 0
        console.page.go_back()
        expect(student).to_be_in_viewport()
        assert student.bounding_box() == pytest.approx(place, abs=1)


def test_spaces_are_dropped_only_where_they_are_no_part_of_the_id(console):
    console.open("student?id=c-able+")
    expect(console.main).to_contain_text("Nothing matches with the spaces")
    expect(console.card("History")).to_contain_text("30 in all")
    console.submit("Student id", "spaced ")
    expect(console.card("History")).to_contain_text("1 in all")
    expect(console.main).not_to_contain_text("Nothing matches")
    console.open("item?id=+old")
    expect(console.card("Item")).to_contain_text("retired")


@pytest.mark.new_page
def test_a_students_progress_review_and_next_items(console, server):
    console.page.clock.set_fixed_time(datetime.now() + timedelta(days=200))
    console.open("student?id=c-able&skill=add")
    chart = console.card("Progress").get_by_role("img")
    expect(chart).to_have_accessible_name(re.compile("Level in Adding"))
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


def test_a_skill_of_one_name_in_two_courses_and_a_card(browser, site):
    marks = {"french": True, "german": False}
    with Api(site) as api:
        for course, correct in marks.items():
            ids = [f"{course}-{n}" for n in range(5)]
            api.catalogue(*({"item_id": i, "skills": ["verbs"], "course": course} for i in ids))
            api.record(*(answer("ada", item_id, correct, timestamp=T0) for item_id in ids))
        api.catalogue({"item_id": "card", "text": "le chien"})
        api.record(answer("ada", "card", timestamp=T0 + 1))
    with Server(site, "--no-auth") as server, console_at(browser, server.url) as console:
        console.open("student?id=ada")
        expect(console.rows("Mastery")).to_contain_text(
            [re.compile(r"german\).*Struggling 19%"), re.compile(r"french\).*review 90%")]
        )
        expect(console.card("Due for review")).to_contain_text(re.compile("le chien.*Now"))
        console.button("verbs (french)").click()
        expect(console.card("Progress")).to_contain_text("stands at 90%")
        console.open("class")
        expect(console.main.locator("td a.status")).to_have_text(["! 19%", "↻ 90%"])
        console.open("skills")
        console.main.get_by_role("link", name="verbs (german)").first.click()
        expect(console.main.locator("tbody tr")).to_have_count(5)
        console.main.get_by_role("link", name="See the class on this skill").click()
        expect(console.main.locator("td a.status")).to_have_text(["! 19%"])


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
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "Enter"):
        console.page.keyboard.press(key)
    expect(console.page).to_have_url(re.compile("#student.id=c-weak&skill=times$"))


def test_a_class_is_a_pasted_list_or_grows_by_pages(console):
    console.open("class")
    expect(console.main).to_contain_text("the first 100 students")
    console.button("Add more students").click()
    expect(console.main.locator("tbody tr")).to_have_count(134)
    console.main.get_by_text("Or paste a class list").click()
    pasted = f'c-able \n\nc-weak, "c-mixed";p001\tc-able,\n{FORMULAS[-1]}\nmisspelt, {LONG * 2}'
    console.page.get_by_label("Student ids").fill(pasted)
    console.button("Show the list").click()
    expect(console.main).to_contain_text(f"no answers have these ids: misspelt, {LONG * 2}.")
    expect(console.main.get_by_role("heading", level=2)).to_contain_text("of 5 students")
    names = console.main.locator("tbody th").all_text_contents()
    assert set(names) == {"c-able", "c-weak", "c-mixed", "p001", FORMULAS[-1]}


def test_the_class_on_a_skill_shows_that_skill_alone(console):
    console.open("skills?search=evic")
    expect(console.main.locator("td:first-child")).to_have_text(["Éviction"])
    console.open("skills?id=MIN")
    console.main.get_by_role("link", name="See the class on this skill").click()
    expect(console.main.locator("thead th")).to_have_text(["Student", "Needs help", "MIN"])
    console.submit("Students whose id", "c-")
    expect(console.main.locator("tbody tr")).to_have_count(3)
    expect(console.main.locator("thead th")).to_have_count(3)


def test_no_cell_of_the_download_is_a_formula(console):
    console.open("class")
    console.button("Add more students").click()
    expect(console.main.locator("tbody tr")).to_have_count(134)
    with console.page.expect_download() as download:
        console.button("Download CSV").click()
    with download.value.path().open(newline="", encoding="utf-8-sig") as file:
        rows = {row["student_id"]: row for row in csv.DictReader(file)}
    assert len(rows) == 134 and next(iter(rows)) == "c-weak"
    assert rows["c-weak"]["'=Times: status"] == "Struggling"
    assert rows["c-weak"]["MIN: status"] == "Not started"
    for figure in ("Adding: level", "Adding: mastery"):
        assert float(rows["c-able"][figure]) > float(rows["c-weak"][figure])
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
        reply = server.http.get("/v1/items/statistics", params={"item_id": "wrong-key"}).json()
        return sum(item["answers"] for item in reply["items"])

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


def test_every_items_statistics_are_sorted_and_searched(console):
    rows = console.rows("Every item")
    console.open("health?flag=too_easy")
    expect(console.card("Flagged")).to_contain_text("No item has the flag “Too easy”")
    console.main.get_by_role("link", name="See every flag").click()
    console.page.get_by_label("Order").select_option(label="Lowest discrimination first")
    expect(rows.first).to_contain_text("wrong-key")
    console.submit("Text or id", "passage read")
    console.page.reload()
    expect(rows).to_contain_text([f"Why {n}?" for n in range(8)])
    expect(rows).to_have_count(8)
    console.submit("Text or id", "STRAY")
    expect(rows).to_have_text([re.compile("^stray")])


@pytest.mark.new_page
def test_statistics_that_take_long_are_shown_in_part(console, server):
    def slowly(call):
        console.page.clock.fast_forward(4000)
        call.continue_(url=call.request.url.replace("limit=500", "limit=60"))

    console.page.clock.install()
    console.page.route(re.compile("/v1/items/statistics"), slowly)
    console.open("health")
    expect(console.main).to_contain_text("the lists cover the first 60 by id")
    console.submit("Text or id", "2 + 2")  # of an item that is not among those
    expect(console.rows("Every item")).to_have_text([re.compile("wrong-key")])
    console.button("Check more items").click()
    expect(console.card("Flagged")).to_contain_text("wrong-key")
    expect(console.main).not_to_contain_text("Not every item")


def test_an_item_outside_the_catalogue_is_voided_up_to_a_time_and_restored(console, server):
    toast, mended = console.page.locator("#toast"), console.page.get_by_label("key was mended")
    console.page.set_viewport_size(PHONE)
    console.open("health")
    row = console.rows("Flagged").filter(has_text="stray")
    expect(row).to_contain_text("Only 3% of 40 answers are marked right. Check its answer key.")
    server.http.post("/v1/interactions", json={"interactions": [answer("long", "stray", False)]})
    console.page.evaluate("scrollTo(0, 100)")
    row.get_by_role("button", name="Void answers").click()
    expect(console.dialog).to_contain_text("It has 41 answers now")
    scrolled = console.page.evaluate("scrollY")
    mended.press_sequentially("03")
    console.confirm()  # Half a time must not count as none, which would void every answer.
    mended.fill(MENDED.isoformat(timespec="minutes"))
    assert console.off_screen() == []
    console.confirm()
    expect(toast).to_have_text("Voided 10 answers to stray.")
    expect(row).to_contain_text("of 31 answers")
    console.settle()
    assert console.page.evaluate("scrollY") == scrolled > 0, "a change keeps the place"
    row.get_by_role("link").click()
    for action, outcome in {"Void answers": "Voided 31", "Restore answers": "Restored 41"}.items():
        expect(console.card("Item")).to_contain_text("not in the catalogue")
        console.card("Health").get_by_role("button", name=action).click()
        console.confirm()
        expect(toast).to_contain_text(outcome)
        expect(console.dialog).to_have_count(0)


def test_the_map_puts_a_skill_after_its_prerequisites(console):
    console.open("skills")
    expect(console.main.locator(".edge")).to_have_count(7)
    nodes = console.main.locator(".node")
    places = [
        nodes.filter(has_text=re.compile(f"^{start}")).bounding_box()["x"]
        for start in ("Adding", "=Times", "<script>")
    ]
    assert places == sorted(set(places))
    nodes.filter(has_text=re.compile("^=Times")).press("Enter")
    expect(console.card("=Times")).to_contain_text("Multiply 0 and 7.")


def test_a_students_map_has_every_skill_in_full_at_any_width(console):
    nodes, student = console.main.locator(".node"), "student=c-mixed"
    for screen in (TABLET, PHONE):
        console.page.set_viewport_size(screen)
        console.open(f"skills?{student}")
        expect(nodes).to_have_count(len(SKILLS) + 1)
        expect(console.main.locator(".node.struggling")).to_contain_text(["Adding", UNLINKED])
        expect(nodes.first).to_be_in_viewport(ratio=1)
        assert max(node.bounding_box()["x"] for node in nodes.all()) < screen["width"]
    assert console.main.locator(f"a[href^='#skills']:not([href*='{student}'])").count() == 0
    nodes.filter(has_text=UNLINKED).click()
    expect(console.rows(UNLINKED).first).to_be_in_viewport()
    expect(console.card(UNLINKED)).to_contain_text("Struggling")
    assert console.main.locator(f"a[href^='#skills']:not([href*='{student}'])").count() == 0
    console.open("skills?student=C-mixed")
    expect(console.main).to_contain_text("The student C-mixed has no answers")
    expect(console.main.locator(".node.unseen")).to_have_count(0)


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


def test_a_large_course_shows_the_skills_that_were_begun(browser, site):
    with Api(site) as api:
        api.catalogue(*({"item_id": f"q{n}", "skills": [f"k{n}"]} for n in range(2500)))
        api.record(*(answer(f"s{n}", f"q{n}") for n in range(3)))
    with Server(site, "--no-auth") as server, console_at(browser, server.url) as console:
        console.open("class")  # which takes two calls, with different skills
        expect(console.main.locator("thead th")).to_have_count(2 + 3)
        expect(console.main.locator("td a.learning")).to_have_count(3)
        expect(console.main.locator("td a.unseen")).to_have_count(6)
        console.open("class?ids=s1&skill=k2")
        expect(console.main).to_contain_text("have not begun")
        wrong = [answer("busy", "q999", False, event_id=str(n)) for n in range(8)]
        right = [answer("busy", f"q{n % 45}", event_id=f"r{n}") for n in range(450)]
        server.http.post("/v1/interactions", json={"interactions": wrong + right})
        console.open("class?ids=busy")
        expect(console.main.locator("td a.struggling")).to_have_count(1)
        console.open("skills?student=busy")
        expect(console.main).to_contain_text("This is 200 of the 2,500 skills")
        expect(console.main.locator(".node").first).to_contain_text("k999")
