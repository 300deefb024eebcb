import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import Api, answer
from tests.support.commands import Server
from tests.support.programs import require

HOSTILE = "<script>window.hit=1</script><img src=x onerror='window.hit=1'>&id=#?"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-component-update"]

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=QUIET)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        browser.close()
    assert errors == []


def submit(page, label, value):
    page.get_by_label(label).fill(value)
    page.get_by_label(label).press("Enter")


def test_an_operators_round(page, site, course, other_model):
    site.run("models", "add", course / "model", "--promote")
    site.run("models", "add", other_model)
    with Api(site) as api:
        api.catalogue({"item_id": HOSTILE, "skills": [HOSTILE, "area"], "text": HOSTILE})
        api.record(answer(HOSTILE, HOSTILE), answer(HOSTILE, correct=False))
    main, requested = page.locator("main"), []
    page.on("request", lambda request: requested.append(request.url))
    with Server(site) as server:
        page.goto(f"{server.url}/console")
        submit(page, "Admin key", "guess")
        expect(main).to_contain_text("unknown or revoked")
        submit(page, "Admin key", site.key("app"))
        expect(main).to_contain_text("This is an app key")
        submit(page, "Admin key", site.key("admin"))

        page.get_by_role("button", name="Promote").click()
        expect(page.locator(".tile b").first).to_have_text("2")
        page.get_by_role("button", name="Roll back").click()
        expect(main).to_contain_text("serving, pinned")
        assert site.json("models", "list")["promoted"] == "1"
        page.get_by_role("link", name="Report").first.click()
        expect(page.frame_locator("iframe").get_by_alt_text("Reliability plot")).to_be_visible()

        page.get_by_role("link", name="Live quality").click()
        expect(page.get_by_role("img")).to_have_count(3)
        page.get_by_role("link", name="Student").click()
        submit(page, "Student id", HOSTILE)
        expect(page.get_by_role("cell", name="wrong")).to_be_visible()
        expect(main).to_contain_text("Recommended next")
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
        expect(main).to_contain_text("Similarity")
    assert page.evaluate("window.hit") is None and main.locator("script, img").count() == 0
    assert all(url.startswith((server.url, "data:")) for url in requested)


def test_empty_and_error_states(page, site):
    main = page.locator("main")
    with Server(site, "--no-auth") as server:
        for view, words in {
            "models": "No model yet",
            "quality": "No answers have arrived",
            "student?id=nobody": "This student has no answers",
            "item": "The catalogue is empty",
            "item?id=nothing": "no item with this id",
            "report?id=9": "no model of version",
        }.items():
            page.goto(f"{server.url}/console#{view}")
            expect(main).to_contain_text(words)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("alert")).to_have_text("The service cannot be reached.")
