"""The author's side of the console: questions can be read, and nothing typed is lost."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import answer
from tests.support.commands import Server, Site
from tests.support.console import PHONE, console_at

AREA = "Find the area of a square of side {}"
WIDE = "$$" + "+".join(rf"\frac{{{n}}}{{x}}" for n in range(40)) + "$$"
TEXTS = {
    "twelfth": r"Take $$\frac{1}{12}$$ of $5 and $7 per m<sup>2</sup>, if x < 3.",
    "long": "Read on. " * 15 + r"$$\frac{100}{200}+\frac{300}{400}$$ and stop.",
    "wide": WIDE,
    "page": '<p onclick="window.hit=1">See <img src="/x.png" alt="a cone"><a href="/x">it</a></p>',
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Site(tmp_path_factory.mktemp("school")), "--no-auth") as server:
        post(server, "skills", skills=[{"skill": "add", "name": "Adding"}])
        items = [{"item_id": name, "text": t, "skills": ["Algebra"]} for name, t in TEXTS.items()]
        post(server, "items", items=items)
        yield server


def post(server, route, **body):
    server.http.post(f"/v1/{route}", json=body).raise_for_status()


def skills(server, *item_ids):
    stored = {
        item["item_id"]: item["skills"] for item in server.http.get("/v1/items").json()["items"]
    }
    return [stored[item_id] for item_id in item_ids]


def test_a_question_is_rendered_whole_and_found_by_what_it_shows(console):
    rows = console.main.locator("tbody tr")
    console.page.set_viewport_size(PHONE)
    console.open("items")
    expect(rows.filter(has_text="Read on").locator("mfrac")).to_have_count(2)
    expect(rows.filter(has_text="Read on")).to_contain_text("400…")
    expect(console.main).not_to_contain_text("\\")
    assert console.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    console.submit("Text or id", "1/12")
    expect(rows).to_have_text([re.compile(r"^Take 112 of \$5 and \$7 per m2, if x < 3\.")])
    rows.get_by_role("link").first.click()
    console.button("Retire").click()
    expect(console.dialog.locator("mfrac, sup")).to_have_count(2)
    console.open("item?id=page")
    expect(console.main.locator("blockquote")).to_have_text("See [picture: a cone]it")
    assert console.main.locator("blockquote").locator("a, [onclick]").count() == 0


def test_tagging_keeps_what_was_typed_and_saves_only_what_is_ticked(console, server):
    def row(item_id):
        return console.page.get_by_label(f"Skills of {item_id}", exact=True)

    def tick(item_id):
        return console.page.get_by_label(f"Tick {item_id}", exact=True)

    items = [
        {"item_id": "model", "text": AREA.format(1), "skills": ["area", "squares"]},
        {"item_id": "sure", "text": AREA.format(1)},
        *({"item_id": f"prime{n}", "text": f"Is {n} prime? Explain."} for n in range(3)),
        *({"item_id": name} for name in ("typed", "given", "taken")),
    ]
    post(server, "items", items=items)
    post(server, "interactions", interactions=[answer("ada", "stray")])
    console.open("tagging")
    expect(console.main).to_contain_text("8 questions without a skill")
    row("typed").fill("algebra; adding")
    row("prime2").fill("evens")
    expect(row("typed")).to_have_value("Algebra; add")
    console.page.get_by_label("Their skill").fill("primes")
    console.main.get_by_role("link", name="typed").click()
    expect(console.main.locator("h1")).to_have_text("typed")
    console.page.go_back()
    console.page.reload()
    console.button("Tag 3").click()
    expect(console.main).to_contain_text("5 questions without a skill")
    assert skills(server, "prime0", "prime2") == [["primes"], ["evens"]]

    for name in ("given", "taken", "stray"):
        tick(name).check()
    console.submit("A skill", "new")
    expect(row("sure")).to_have_value("area; squares")
    console.button("Tick none").click()
    console.button("Save").click()
    expect(console.main.get_by_role("alert")).to_contain_text("Tick a question")
    for name in ("typed", "sure", "taken", "stray"):
        tick(name).check()
    post(server, "items", items=[{"item_id": "taken", "skills": ["theirs"]}])
    console.button("Save").click()
    expect(console.main.get_by_role("alert")).to_contain_text("'taken' to 'theirs'")
    row("given").fill("New")
    tick("given").uncheck()
    console.button("Update the list").click()
    expect(console.main).to_contain_text("4 questions without a skill")
    console.button("Save").click()
    expect(console.main).to_contain_text("1 question without a skill")
    expect(row("given")).to_have_value("New")
    saved = skills(server, "typed", "sure", "taken", "given", "stray")
    assert saved == [["Algebra", "add"], ["area", "squares"], ["theirs"], None, ["new"]]


def test_a_stale_items_page_changes_nothing_and_a_draft_is_kept(console, server):
    console.open("bank")
    console.page.get_by_label("A draft's text").fill("Read on")
    console.open("item?id=wide")
    post(server, "items", items=[{"item_id": "wide", "skills": ["newer"]}])
    console.button("Change skills").click()
    console.confirm()
    expect(console.dialog).to_contain_text("Someone has since changed")
    assert skills(server, "wide") == [["newer"]]
    console.open("bank")
    expect(console.page.get_by_label("A draft's text")).to_have_value("Read on")


def test_a_regrade_keeps_both_keys_and_shows_the_earlier_ones(console, server):
    given = [*"aaaaabbbbccc", *map(str, range(20))]
    sent = [answer(f"s{n}", "long", r in "ab", response=r) for n, r in enumerate(given)]
    post(server, "interactions", interactions=sent)
    console.open("item?id=long")
    console.button("Regrade").click()
    expect(console.dialog).to_contain_text("the 20 most chosen of 23 responses")
    expect(console.dialog.locator("label:has(:checked)")).to_contain_text(["a (5", "b (4"])
    console.dialog.get_by_label("b (4").uncheck()
    console.confirm()
    earlier = console.rows("Health").filter(has_text="key before the regrade")
    expect(earlier.locator("td:first-child")).to_have_text(["a", "b"])
    console.button("Undo regrade").click()
    console.confirm()
    expect(console.button("Undo regrade")).to_have_count(0)


def test_the_routes_page_loads_nothing_from_elsewhere(browser, server):
    with console_at(browser, server.url) as console:
        console.page.route(lambda url: not url.startswith(server.url), lambda call: call.abort())
        console.page.goto(f"{server.url}/docs")
        expect(console.page.get_by_role("button", name="Authorize")).to_be_visible()
        expect(console.page.locator('[data-path="/v1/predict"]')).to_be_visible()
        console.page.goto("about:blank")
