"""The operator's side of the console: keys, models, quality, and a service that fails."""

import re

import pytest
from playwright.sync_api import expect

from tests.serving.test_alerts import School
from tests.support.api import Api, answer
from tests.support.commands import Server, Site
from tests.support.console import PHONE, console_at
from tests.support.programs import eventually
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference.bundle import REPORT, Bundle

WARNING = "The model does not beat the baseline."
PROXY_PAGE = {"content_type": "text/html", "body": "<h1>Please sign in</h1>"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, stored_bundle):
    """Has three versions, of which only the second has a warning."""
    site = Site(tmp_path_factory.mktemp("console"))
    with Api(site) as api:
        api.service.models.add(stored_bundle)
        as_released = WARNING.replace("the baseline", "Live model alone")
        for verdict in (f'<p class="verdict">{as_released}', '<p class="verdict good">It leads.'):
            report = {REPORT: verdict.encode()}
            api.service.models.add(
                Bundle.of(stored_bundle.manifest, stored_bundle.contents | report)
            )
        api.record(*(answer(f"s{n % 9}", f"sim-item-{n % 7}", n % 3 > 0) for n in range(60)))
    with Server(site) as running:
        running.key = site.key("admin")
        running.http.headers["Authorization"] = f"Bearer {running.key}"
        yield running


@pytest.fixture
def console(console, server):
    """Is signed in, after versions 1, 2 and 3 were promoted in turn."""
    for version in "123":
        server.http.post(f"/v1/models/{version}/promote").raise_for_status()
    console.open("models")
    if console.page.get_by_label("Key").count():
        console.submit("Key", server.key)
    expect(console.main).to_contain_text("Version 3")
    return console


def serving(server):
    return server.http.get("/v1/models").json()["promoted"]


def hold(console, route):
    """Leaves the calls to a route unanswered, and returns the list that gathers them."""
    held = []
    console.page.route(re.compile(f"/v1/{route}"), lambda call: held.append(call))
    return held


def arrived(console, held):
    """Takes a held call. The page may show that it is waiting before the call gets here."""
    eventually(lambda: console.page.wait_for_timeout(20) or held)
    return held.pop()


def test_only_an_admins_or_a_teachers_key_opens_it(console, server):
    console.page.get_by_role("button", name="Forget key").click()
    console.submit("Key", "guess")
    expect(console.main).to_contain_text("unknown or revoked")
    console.submit("Key", server.site.key("app"))
    expect(console.main).to_contain_text("This is an app key")
    console.submit("Key", f" {server.key} ")
    expect(console.main).to_contain_text("Version 3")


def test_without_keys_it_forgets_a_revoked_key_and_goes_on(browser, site):
    key = site.key("teacher", "7b")
    site.run("keys", "revoke", key)
    with Server(site, "--no-auth") as server, console_at(browser, server.url) as console:
        console.page.goto(f"{server.url}/console#key?value={key}")
        expect(console.page.get_by_role("link", name="Models", exact=True)).to_be_visible()
        console.settle()
        assert console.page.evaluate("sessionStorage.getItem('tutortrace-key')") is None


def test_a_double_click_rolls_back_once_and_shows_the_work(console, server):
    held = hold(console, "models/rollback")
    console.button("Roll back").dblclick()
    expect(console.dialog).to_contain_text("will serve in place of version 3")
    console.dialog.get_by_role("button", name="Roll back").dblclick()
    expect(console.dialog).to_contain_text("Working…")
    for _ in range(3):
        console.page.keyboard.press("Escape")
        expect(console.dialog).to_be_visible()
    arrived(console, held).continue_()
    expect(console.main).to_contain_text("serving, pinned")
    assert serving(server) == "2" and not held


def test_a_rollback_names_what_will_serve_and_its_warnings(console, server):
    for version in "21":
        server.http.post(f"/v1/models/{version}/promote").raise_for_status()
    console.open("models")
    console.button("Roll back").click()
    expect(console.dialog).to_contain_text("version 2 will serve in place of version 1")
    expect(console.dialog).to_contain_text(WARNING)


@pytest.mark.parametrize("action", ["Roll back", "Promote"])
def test_a_page_that_is_out_of_date_changes_nothing(console, server, action):
    server.http.post("/v1/models/1/promote").raise_for_status()
    console.button(action).first.click()
    console.confirm()
    expect(console.dialog.get_by_role("alert")).to_contain_text("Nothing was changed")
    assert serving(server) == "1"
    console.dialog.get_by_role("button", name="Close").click()
    expect(console.main.locator("tr", has_text="serving")).to_contain_text("Version 1")


def test_promoting_by_keyboard_and_cancelling(console, server):
    console.button("Promote").first.press("Enter")
    expect(console.dialog).to_contain_text(WARNING)
    console.page.keyboard.press("Enter")  # Cancel has the focus
    expect(console.dialog).to_have_count(0)
    assert serving(server) == "3"
    console.button("Promote").first.press("Enter")
    expect(console.dialog).to_contain_text(WARNING)
    console.page.keyboard.press("Tab")
    console.page.keyboard.press("Enter")
    expect(console.main.locator("tr", has_text="serving")).to_contain_text("Version 2")
    console.button("Promote").first.click()
    expect(console.dialog).to_contain_text("Its report has no warning")


def test_a_reports_numbers_are_whole_on_a_phone(browser, bundle):
    with browser.new_page(viewport=PHONE) as page:
        page.set_content(bundle.contents[REPORT].decode())
        assert page.locator(".slices td").count() > 10
        is_cut = """(cell) => cell.scrollWidth > cell.clientWidth + 1
            || cell.getBoundingClientRect().right > innerWidth"""
        assert page.locator("td").evaluate_all(f"(cells) => cells.filter({is_cut}).length") == 0


def test_a_report_is_shown(console):
    console.open("report?id=1")
    report = console.page.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_be_visible()
    expect(report.locator(".verdict").first).to_be_visible()


def test_the_overview_and_quality_say_what_was_scored(console, server):
    quality = server.http.get("/v1/quality").json()
    console.open("overview")
    for words in ("All is well", "Version 3", f"AUC {quality['overall']['auc']:.3f}"):
        expect(console.main).to_contain_text(words)
    expect(console.main).to_contain_text(f"the baseline's {quality['baseline']['auc']:.3f}")
    console.open("quality")
    expect(console.main).to_contain_text("All were scored: 60 answers")
    expect(console.card("AUC by day")).to_contain_text("One day so far, with an AUC of")
    (today,), held = quality["days"], hold(console, "quality")
    console.page.get_by_role("button", name="Refresh").click()
    expect(console.main.get_by_role("status")).to_have_text("Scoring recent answers…")
    arrived(console, held).fulfill(json=quality | {"days": [today | {"day": "2024-01-01"}, today]})
    expect(console.main.get_by_role("img")).to_have_count(3)
    console.page.unroute_all()

    held = hold(console, "quality")
    console.page.get_by_role("link", name="Overview").click()
    expect(console.main.get_by_role("status")).to_have_text("Scoring recent answers…")
    call = arrived(console, held)
    trouble = {"sampled": True, "retrain": True, "last_answer": "2024-01-01T00:00:00Z"}
    call.fulfill(json=quality | trouble | {"overall": quality["overall"] | {"count": 20}})
    expect(console.main).to_contain_text("Needs a look: training, last answer")
    expect(console.main).to_contain_text("A sample was scored: 20 of 60 answers")


def test_an_empty_store_still_shows_alerts_and_a_failed_run(browser, site):
    with Api(site) as api:
        school = School(api, 1)
        school.post([0], 24)
        school.post([0], 8, inverted=True)
        assert len(api.read("alerts")["alerts"]) > 1
        for student_id in api.members():
            api.service.students.erase(student_id)
        with pytest.raises(TutorTraceError), api.service.models.recorded_training():
            raise TutorTraceError("There are too few answers.")
    with Server(site, "--no-auth") as server, console_at(browser, server.url) as console:
        console.open("overview")
        for words in (
            "Needs a look: alerts, last run",
            "too few answers",
            "tutortrace import FILE",
        ):
            expect(console.main).to_contain_text(words)
        console.page.get_by_role("link", name="See the alerts").click()
        for words in ("In answers of the class c0", "No answers have arrived"):
            expect(console.main).to_contain_text(words)
        console.button("Acknowledge all").click()
        console.confirm()
        expect(console.main).not_to_contain_text("In answers of")
        assert server.http.get("/v1/alerts").json() == {"alerts": []}


@pytest.mark.new_page
def test_a_service_that_hangs_is_given_up_on(console):
    console.page.clock.install()
    hold(console, "quality")
    with console.page.expect_request(re.compile("/v1/quality")):
        console.page.get_by_role("link", name="Live quality").click()
    console.page.clock.fast_forward(31_000)
    expect(console.main.get_by_role("alert")).to_contain_text("did not answer within 30 seconds")
    console.page.unroute_all()
    console.button("Try again").click()
    expect(console.main).to_contain_text("AUC by day")


def test_a_reply_that_is_not_the_services_is_named(console):
    held = hold(console, "quality")
    console.page.get_by_role("link", name="Live quality").click()
    for reply, words in [
        (PROXY_PAGE, "other than the service answered (HTTP 200)"),
        (PROXY_PAGE | {"status": 502, "content_type": "application/json"}, "(HTTP 502)"),
        ({"json": {"message": "Please sign in"}}, "could not make sense of the service's reply"),
    ]:
        expect(console.main.get_by_role("status")).to_have_text("Scoring recent answers…")
        arrived(console, held).fulfill(**reply)
        expect(console.main.get_by_role("alert")).to_contain_text(words)
        console.button("Try again").click()
    console.page.route(re.compile("/v1/models/"), lambda call: call.fulfill(**PROXY_PAGE))
    console.page.get_by_role("link", name="Models").click()
    console.button("Roll back").click()
    expect(console.dialog).to_contain_text("Its report could not be read")
    console.confirm()
    expect(console.dialog.get_by_role("alert")).to_contain_text("may still have been made")


def test_one_failed_call_leaves_the_rest_of_the_overview(console):
    for route, lost, kept in [
        ("items/statistics", "answer keys", "Version 3"),
        ("quality", "last 30 days, alerts, training, last answer", "None suspect"),
        ("models", "serving, last run", "AUC by day"),
    ]:
        console.page.route(re.compile(f"/v1/{route}"), lambda call: call.abort())
        console.open("overview")
        expect(console.main.locator(".verdict")).to_have_text(f"! Needs a look: {lost}")
        expect(console.main).to_contain_text(kept)
        console.page.unroute_all()
    console.button("Try again").first.click()
    expect(console.main).to_contain_text("All is well")


def test_a_pinned_baseline_is_shown(console, server):
    while serving(server) != "baseline":
        server.http.post("/v1/models/rollback").raise_for_status()
    for view, words in {
        "overview": "The baseline, pinned",
        "models": "The baseline serves, pinned",
        "report": "The baseline learns from every answer, and has no report",
    }.items():
        console.open(view)
        expect(console.main).to_contain_text(words)


def test_nothing_lies_off_a_phones_screen(console):
    console.page.set_viewport_size(PHONE)
    for view in ("overview", "quality", "report?id=1", "models"):
        console.open(view)
        assert console.off_screen() == [], view
    console.button("Promote").first.click()
    expect(console.dialog).to_contain_text(WARNING)
    assert console.off_screen() == []


def test_an_empty_installation_says_what_to_do(browser, site):
    server = Server(site, "--no-auth")
    with console_at(browser, server.url) as console:
        with server:
            for view, words in {
                "": "tutortrace import FILE",
                "class": "tutortrace import FILE",
                "students": "tutortrace import FILE",
                "student": "tutortrace import FILE",
                "student?id=nobody": "The student nobody has no answers",
                "skills": "tutortrace import --skills FILE",
                "item": "tutortrace import --items FILE",
                "item?id=nothing": "no item with this id",
                "health": "tutortrace import FILE",
                "models": "tutortrace train --promote",
                "quality": "POST /v1/interactions",
                "report?id=9": "no model of version",
                "constructor": "no such view",
            }.items():
                console.open(view)
                expect(console.main).to_contain_text(words)
        console.page.get_by_role("link", name="Models").click()
        expect(console.main.get_by_role("alert")).to_have_text("The service cannot be reached.")
