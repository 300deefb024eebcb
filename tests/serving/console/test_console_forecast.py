"""A class's forecast, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import T0, answer
from tests.support.commands import Server, Site
from tests.support.console import HOSTILE, PHONE


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Site(tmp_path_factory.mktemp("school")), "--no-auth") as server:
        yield server


def test_a_quizs_forecast_puts_the_weakest_first(console, server):
    items = [
        {"item_id": f"q{n}", "skills": [("sums", HOSTILE)[n % 2]], "topic": f"Week {n // 10}"}
        for n in range(20)
    ]
    answers = [
        answer(name, f"q{n}", n % 2 < known, timestamp=T0, group_id="quiz")
        for name, known in {"ada": 2, "ben": 1}.items()
        for n in range(10)
    ]
    roster = {"class_id": "7b", "names": {"ada": "Ada", "ben": HOSTILE}}
    for route, rows in {"items": items, "interactions": answers, "classes": [roster]}.items():
        server.http.post(f"/v1/{route}", json={route: rows}).raise_for_status()

    console.open("forecast")
    console.page.get_by_label("Quiz", exact=True).select_option(label="Week 1 (10)")
    console.submit("Pass mark, %", "70")
    rows = console.main.locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text([HOSTILE, "Ada"])
    expect(rows.first.locator(".badge").first).to_contain_text(HOSTILE)
    request = {"student_id": "ada", "item_ids": [f"q{n}" for n in range(10, 20)], "pass_mark": 0.7}
    (ada,) = server.http.post("/v1/forecast", json=request | {"grouped": True}).json()["students"]
    expect(rows.last.locator("td").nth(1)).to_have_text(f"{ada['p_pass']:.0%}")

    console.main.get_by_text("Or list the questions").click()
    console.page.get_by_label("Question ids").fill("q1\nmistyped")
    console.page.get_by_label("Pass mark, %").fill("40")
    console.button("Forecast these").click()
    expect(console.main.locator(".notice")).to_contain_text("mistyped")
    expect(console.page.get_by_label("Pass mark, %")).to_have_value("40")
    console.page.set_viewport_size(PHONE)
    assert console.off_screen() == []

    console.page.get_by_label("Quiz", exact=True).select_option(label="Week 1 (10)")
    console.page.get_by_label("Question ids").fill("q1\nq2\nq3")
    console.open("items")
    console.open("forecast?class_id=7b&quiz=topic:Week 1")
    console.button("Forecast").click()
    expect(console.main.locator(".tile").first).to_contain_text("3 questions")
    console.open("forecast?class_id=7b&ids=Q. 1")
    expect(console.main.locator(".notice")).to_contain_text("No question has any of these ids")
    expect(rows).to_have_count(0)


def test_the_quizzes_are_the_classs_and_whole_in_a_large_catalogue(console, server):
    bank = [{"item_id": f"bank-{n}"} for n in range(10_000)]
    quizzes = [
        {
            "item_id": f"z-{name}-{n}",
            "topic": f"Test of {name}" + " at length" * 20,
            "course": f"class {name}",
        }
        for name in ("8a", "8b")
        for n in range(3)
    ]
    classes = [{"class_id": name} for name in ("8a", "8b")]
    for route, rows in [("classes", classes), ("items", bank), ("items", quizzes)]:
        server.http.post(f"/v1/{route}", json={route: rows}).raise_for_status()
    console.open("forecast?class_id=8a")
    options = console.page.get_by_label("Quiz", exact=True).locator("option")
    expect(options.filter(has_text="Test of")).to_have_text([re.compile(r"Test of 8a.*\(3\)")])
    console.page.set_viewport_size(PHONE)
    assert console.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
