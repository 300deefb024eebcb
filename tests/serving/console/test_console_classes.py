"""Classes in the console: a large one, a teacher's two, and the forms that change them."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.support.api import T0, Api, answer
from tests.support.commands import Server, Site
from tests.support.console import PHONE

STUDENTS = [f"s{n:03}" for n in range(130)]
WEAK = {"s129": 3, "s115": 2, "s002": 1}  # the number of skills that each fails
SKILLS = [f"Adding and subtracting fractions with unlike denominators {n}" for n in range(16)]


def answers():
    for student in STUDENTS:
        for skill in range(3):
            correct = skill >= WEAK.get(student, 0)
            yield from (answer(student, f"q{skill}-{n}", correct, timestamp=T0) for n in range(3))
    yield from (answer("s129", f"q3-{n % 2}", timestamp=T0 + 9000 * n) for n in range(4))
    yield answer("Lee, Sam", "q0-0")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("school"))
    with Api(site) as api:
        api.catalogue(
            *(
                {"item_id": f"q{number}-{n}", "skills": [skill]}
                for number, skill in enumerate(SKILLS)
                for n in range(3)
            )
        )
        api.record(*answers())
        api.submit("classes", classes=[{"class_id": "year", "add": STUDENTS}])
    with Server(site, "--no-auth") as running:
        yield running


def sign_in(console, key):
    console.open("")
    console.page.evaluate("(key) => sessionStorage.setItem('tutortrace-key', key)", key)


def test_a_large_class_is_counted_sorted_and_downloaded_whole(console):
    names = console.main.locator("tbody th")
    console.open("class?class_id=year")
    expect(console.main).to_contain_text("3 of 130 students could use help")
    assert names.all_text_contents()[:3] == list(WEAK) and names.count() == 100
    expect(console.main.get_by_label("needs 1 more question right")).to_contain_text("needs 1 more")
    with console.page.expect_download() as download:
        console.button("Download CSV").click()
    with download.value.path().open(newline="", encoding="utf-8-sig") as file:
        ids = [row["student_id"] for row in csv.DictReader(file)]
    assert ids[:3] == list(WEAK) and sorted(ids) == STUDENTS
    console.button("Student").dblclick()
    expect(names.nth(1)).to_have_text("s128")
    console.button(SKILLS[1]).click()
    expect(names.nth(1)).to_have_text("s115")

    console.page.set_viewport_size(PHONE)
    for heading in console.main.locator("thead th").all()[1:4]:
        cell, text = heading.bounding_box(), heading.get_by_role("button").bounding_box()
        assert text["width"] <= cell["width"]
        assert heading.get_by_role("button").evaluate("(b) => b.scrollWidth <= b.offsetWidth")
    hint = console.main.get_by_role("button", name=re.compile("more skills →"))
    before = hint.inner_text()
    hint.click()
    expect(hint).not_to_have_text(before)


def test_a_refused_change_of_a_class_is_corrected_in_place(console, server):
    def members():
        reply = server.http.get("/v1/students", params={"class_id": "club"}).json()
        return [row["student_id"] for row in reply["students"]]

    dialog, toast = console.dialog, console.page.locator("#toast")
    console.open("classes")
    console.button("New class").click()
    console.page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    console.button("New class").click()
    dialog.get_by_label("to add").fill('s4, s5,s6\nLee, Sam\n"Ng, Al"; s4')
    for class_id, refusal in {
        "year ": "There is a class 'year' already.",
        "Year": "There is a class “year” already.",
        " ": "A class's id must not be empty.",
        "x" * 513: "A class's id may have at most 512 characters.",
    }.items():
        dialog.get_by_label("Id", exact=True).fill(class_id)
        dialog.get_by_label("Id", exact=True).press("Enter")
        expect(dialog.get_by_role("alert")).to_have_text(f"{refusal} Nothing was changed.")
    console.page.keyboard.press("Escape")  # which must not discard the list
    dialog.get_by_label("Id", exact=True).fill("club ")
    dialog.get_by_label("to add").press("Control+Enter")
    expect(toast).to_have_text("Saved the class club. Added 5 students.")
    assert members() == ["Lee, Sam", "Ng, Al", "s4", "s5", "s6"]

    console.main.locator("tr", has_text="club").get_by_role("button", name="Change").click()
    dialog.get_by_label("to remove").fill("s4, s55")
    console.confirm()
    expect(dialog.get_by_role("alert")).to_contain_text("has no student 's55'. Nothing was changed")
    assert len(members()) == 5
    dialog.get_by_label("to remove").fill("s4, s5\nNg, Al")
    console.confirm()
    expect(toast).to_contain_text("Removed 3 students.")
    assert members() == ["Lee, Sam", "s6"]
    console.open("quality?days=999")
    expect(console.main.get_by_role("alert")).to_have_text("The period may be at most 366.")


@pytest.mark.new_page
def test_a_teacher_of_two_classes_uploads_finds_a_student_and_loses_the_classes(console, server):
    def choose(name, day):
        text = "Surname,First name,Username,Status,Completed,Q. 1 /1.00\n" + "".join(
            f"Lee,{first},{number},Finished,{day} March 2025 10:00,1\n"
            for first, number in (("Grace", 93), ("Kim", 939))
        )
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        page.get_by_label("File", exact=True).set_input_files(file)

    page, preview = console.page, console.main.locator("dl")
    sign_in(console, server.site.key("teacher", "7a", "7b"))
    console.open("class?class_id=7b")
    page.locator("nav").get_by_role("link", name="Upload").click()
    choose("grades.csv", 20)
    console.main.get_by_text("More choices").click()
    console.submit("Name of the quiz", "Ratios")
    expect(preview).to_contain_text(re.compile("Class7bQuizRatios.*1, all new.*New answers2"))
    expect(preview).to_contain_text("New to the class2")
    console.button("Store").click()
    expect(console.main).to_contain_text("Stored 2 answers to “Ratios” for 7b.")
    choose("Week 2.csv", 27)
    expect(preview).to_contain_text("QuizWeek 2")

    console.open("student?id=93")
    expect(console.main.locator("h1")).to_have_text("Grace Lee")
    console.submit("Student id", "lee, kim")
    expect(console.main.locator("h1")).to_have_text("Kim Lee")
    console.submit("Student id", "Lee")
    expect(console.main.locator("tbody tr")).to_contain_text(["Grace Lee", "Kim Lee"])

    for class_id, words in {"7b": "no class “7b” among yours", "7a": "has been deleted"}.items():
        server.http.delete("/v1/classes", params={"class_id": class_id}).raise_for_status()
        console.open("class?class_id=7b")
        expect(console.main).to_contain_text(words)
