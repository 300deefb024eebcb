"""A file that leaves a choice open becomes a question on the Upload page."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.commands import Server, Site
from tests.support.console import HOSTILE, console_at


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Site(tmp_path_factory.mktemp("school")), "--no-auth") as server:
        yield server


def choose(console, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    console.page.get_by_label("File", exact=True).set_input_files(file)


def test_a_grid_is_settled_by_answering_and_the_next_file_is_asked_about_afresh(browser, server):
    text = "student,Q1,Q2,Ana's --keep. Late\ns,2,,1\nt,1,2,0\n"
    with console_at(browser, server.url) as console:
        console.open("upload")
        asked = console.main.get_by_role("alert")
        choose(console, "marks.csv", text)
        console.button("None: each row is a student").click()
        expect(asked).to_contain_text("Are these columns questions?")
        console.button("No, leave them out").click()
        expect(asked).to_contain_text("How many points")
        console.main.get_by_label("Points of every question").fill("2")
        console.button("Use this").click()
        expect(asked).to_contain_text("What does an empty cell mean?")
        assert "--" not in console.main.inner_text()
        console.button("Left blank, so wrong").click()
        expect(console.main.locator("dl")).to_contain_text("4, of which 50% are right")
        choose(console, "other.csv", text)
        expect(asked).to_contain_text("Which column is it?")


def test_a_quiz_is_the_same_one_again_or_gets_a_name(browser, server):
    detail = f"Is it {HOSTILE!r}. If it is, give --quiz {HOSTILE!r}. If not, give --quiz NAME."
    quizzes = []

    def refuse(route):
        quizzes.append(parse_qs(urlsplit(route.request.url).query).get("quiz"))
        route.fulfill(status=409, json={"code": "ambiguous_quiz", "detail": detail})

    with console_at(browser, server.url) as console:
        console.open("upload")
        console.page.route("**/v1/imports?*name=*", refuse)
        choose(console, "grades.csv", "x")
        console.button(f"“{HOSTILE}” again").click()
        expect(console.button("Ask me again")).to_be_visible()
        console.main.get_by_label("Name of the new quiz").fill("Week 2")
        with console.page.expect_response("**/v1/imports?*name=*"):
            console.button("Use this").click()
    assert quizzes == [None, [HOSTILE], ["Week 2"]]
