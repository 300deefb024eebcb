"""A teacher's whole job, and an author's, in a browser."""

import csv
import io

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.api import T0, answer
from tests.support.commands import Server, Site
from tests.support.console import HOSTILE, LAPTOP, PHONE, TABLET, console_at

STUDENTS, QUESTIONS = 90, 20
WRONG_KEY, WEAK = 4, "93000"  # a question; and a student who knows the first ten, and no others


def upload(name, rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return {"name": name, "mimeType": "text/csv", "buffer": text.getvalue().encode("utf-8-sig")}


def moodle_export():
    random = np.random.default_rng(0)
    right = random.logistic(size=(STUDENTS, QUESTIONS)) < random.normal(0.7, 1.5, (STUDENTS, 1))
    right[0] = np.arange(QUESTIONS) < 10
    right[:, WRONG_KEY] = ~right[:, WRONG_KEY]
    questions = [f"Q. {number + 1} /1.00" for number in range(QUESTIONS)]
    rows = [["Username", "Status", "Completed", "Grade/20.00", *questions]]
    for number, marks in enumerate(right.astype(int)):
        rows.append([int(WEAK) + number, "Finished", "03/06/2025 09:30", marks.sum(), *marks])
    return upload("Week 1.csv", rows)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Site(tmp_path_factory.mktemp("school"))) as server:
        server.admin = server.site.key("admin")
        server.http.headers["Authorization"] = f"Bearer {server.admin}"
        yield server


def fits_every_screen(console):
    for size in (PHONE, TABLET, LAPTOP):
        console.page.set_viewport_size(size)
        assert console.off_screen() == []


def test_from_a_key_to_who_needs_help_and_which_key_is_wrong(browser, server):
    with console_at(browser, server.url) as console:
        page = console.page
        console.open("")
        console.submit("Key", server.site.key("teacher", "7b"))
        console.main.get_by_role("link", name="Upload a quiz's export").click()
        tabs = page.locator("nav a:visible").all_inner_texts()
        assert "Class" in tabs and {"Overview", "Classes", "Models", "Live quality"}.isdisjoint(
            tabs
        )

        page.get_by_label("File", exact=True).set_input_files(moodle_export())
        expect(console.main.get_by_role("alert")).to_contain_text("Which comes first")
        assert "--" not in console.main.inner_text()
        console.button("The day").click()
        expect(console.main.locator("dl")).to_contain_text("3 Jun 2025")
        fits_every_screen(console)
        console.button("Store").click()
        console.button("Give 20 questions their skills").click()
        console.open("class")
        expect(console.main.locator(".notice")).to_contain_text("not counted here: 20 questions")
        console.main.get_by_role("link", name="Open Tagging").click()

        console.button("Tick all").click()
        console.submit("A skill", "ratios")
        for number in range(1, 11):
            page.get_by_label(f"Skills of class 7b/Week 1 / Q. {number}", exact=True).fill("area")
        fits_every_screen(console)
        console.button("Save").click()
        console.main.get_by_role("link", name="See the class").click()
        weak = console.main.locator("tr", has_text=f"7b/{WEAK}")
        expect(weak.get_by_label("ratios: Struggling")).to_be_visible()
        expect(weak.get_by_label("area: Struggling")).to_have_count(0)

        console.open("upload?kind=roster")
        roster = upload("names.csv", [["id", "name"], [WEAK, HOSTILE]])
        page.get_by_label("File", exact=True).set_input_files(roster)
        console.button("Store").click()
        expect(console.main.get_by_text("Stored 1 student.")).to_be_visible()
        console.open("class")
        console.main.get_by_role("link", name=HOSTILE).click()
        expect(console.main.locator("h1")).to_have_text(HOSTILE)

        console.open("health?flag=suspect_key")
        expect(console.rows("Flagged")).to_have_count(1)
        expect(console.rows("Flagged")).to_contain_text(f"Q. {WRONG_KEY + 1}")
        console.open("student?id=another")
        expect(console.main).to_contain_text("No student of your classes matches")
        console.open("models")
        expect(console.main.locator("h1")).to_have_text("There is no such view")

        console.open("upload")
        console.button("Undo").first.click()
        console.confirm()
        expect(page.locator("#toast")).to_have_text("0 students left the class.")
        expect(console.button("Undo")).to_have_count(1)
        console.button("Undo").click()
        console.confirm()
        expect(page.locator("#toast")).to_have_text("Removed 1,800 answers.")
    assert server.http.get("/v1/students").json()["students"] == []


def test_an_author_names_a_group_accepts_suggestions_and_regrades(browser, server):
    def post(route, **body):
        server.http.post(f"/v1/{route}", json=body).raise_for_status()

    def skills():
        items = server.http.get("/v1/items", params={"course": "bank"}).json()["items"]
        return {item["item_id"]: item["skills"] for item in items}

    stems = {"area": "Find the area of a square of side {}", "prime": "Is {} a prime number?"}
    items = [
        {"item_id": f"{name}{n}", "text": stem.format(n), "course": "bank"}
        for name, stem in stems.items()
        for n in range(5)
    ]
    post("items", items=items)
    post("skills", skills=[{"skill": "unused"}])
    random = np.random.default_rng(0)
    sent = []
    for student, ability in enumerate(random.normal(0.5, 1.5, 80)):
        for item_id in (item["item_id"] for item in items):
            chosen = "a" if random.logistic() < ability else "b"
            correct = (chosen == "a") != (item_id == "area1")
            sent.append(answer(f"s{student}", item_id, correct, response=chosen, timestamp=T0))
    post("interactions", interactions=sent)
    with console_at(browser, server.url) as console:
        console.open(f"key?value={server.admin}")
        assert server.admin not in console.page.url
        console.open("tagging")
        group = console.rows("Groups of like questions").filter(has_text="Find the area")
        fits_every_screen(console)
        group.get_by_label("Their skill").fill("area")
        group.get_by_role("button", name="Tag 5").click()
        expect(console.main.get_by_role("heading", name="5 questions without")).to_be_visible()
        post("items", items=[items[0] | {"item_id": "copy"}])
        console.open("tagging")
        expect(console.page.get_by_label("Tick copy")).to_be_checked()
        console.button("Save").click()
        expect(console.page.locator("#toast")).to_contain_text("1 question")
        assert (skills()["copy"], skills()["area4"], skills()["prime0"]) == (
            ["area"],
            ["area"],
            None,
        )

        console.open("bank")
        console.page.get_by_label("A draft's text").fill(f"The area of a square {HOSTILE}")
        console.button("Find like items").click()
        expect(console.card("Try a draft")).to_contain_text("area (")
        expect(console.rows("Duplicates")).to_contain_text("copy")
        fits_every_screen(console)
        console.rows("Skills with too few items").get_by_role("button", name="Remove").click()
        console.confirm()
        expect(console.page.locator("#toast")).to_have_text("Removed unused.")

        console.open("item?id=area1")
        expect(console.card("Health")).to_contain_text("The ablest students choose “a”")
        fits_every_screen(console)
        console.button("Regrade").click()
        console.confirm()
        expect(console.page.locator("#toast")).to_contain_text("Regraded 80 answers")

        console.open("classes")
        console.button("New class").click()
        console.dialog.get_by_label("Id", exact=True).fill("club")
        console.dialog.get_by_label("Student ids to add").fill("s1\ns2\n")
        console.confirm()
        console.main.locator("tr", has_text="club").get_by_role("button", name="Delete").click()
        fits_every_screen(console)
        console.dialog.get_by_label("Also erase its 2 students").check()
        console.confirm()
        expect(console.page.locator("#toast")).to_have_text("Deleted club, and erased 2 students.")


def test_an_admins_list_joins_the_accounts_that_a_teachers_upload_made(browser, server):
    def members():
        rows = server.http.get("/v1/students", params={"class_id": "9c"}).json()["students"]
        return {row["student_id"]: (row.get("name"), row["answers"]) for row in rows}

    text = r"Simplify $$\frac{8n-5}{3n+1}$$"
    header = ["Timestamp", "Username", "Total score", text, f"{text} [Score]", f"{text} [Feedback]"]
    rows = [["2025/03/17 09:30:00", one, "1.00 / 1", "x", "1.00 / 1", ""] for one in ("1", "2")]
    reply = server.http.post(
        "/v1/imports",
        params={"name": "Quiz.csv"},
        content=upload("Quiz.csv", [header, *rows])["buffer"],
        headers={"Authorization": f"Bearer {server.site.key('teacher', '9c')}"},
    )
    assert reply.status_code == 200, reply.text
    update = {"class_id": "9c", "strict": True, "add": ["2"]}
    assert server.http.post("/v1/classes", json={"classes": [update]}).status_code == 409
    with console_at(browser, server.url) as console:
        console.open("")
        console.submit("Key", server.admin)
        console.settle()
        console.open("items?search=Simplify")
        expect(console.main.locator(".label small")).to_have_text("class 9c/Quiz")

        console.open("upload?class_id=9c&kind=roster")
        chooser = console.page.get_by_label("File", exact=True)
        chooser.set_input_files(upload("list.pdf", [["%PDF"]]))
        expect(console.main.get_by_role("alert")).to_contain_text("is a document, not a table")
        chooser.set_input_files(upload("list.csv", [["id", "name"], [1, "Bo"], [3, "Cy"]]))
        expect(console.main.locator(".notice")).to_contain_text("“1” under the id “9c/1”")
        expect(console.button("Store")).to_have_count(0)
        console.button("Yes, join their accounts").click()
        console.button("Store").click()
        expect(console.rows("Stored so far").locator("td:nth-child(2)")).to_have_text(["9c"] * 2)
    assert members() == {"1": ("Bo", 1), "3": ("Cy", 0), "9c/2": (None, 1)}
