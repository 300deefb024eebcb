"""The console in a real browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.programs import require

HOSTILE = "<script>window.hit=1</script><img src=x onerror='window.hit=1'>&id=#?"
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
).split()
FEW_PROCESSES = (
    "--disable-software-rasterizer --in-process-gpu --disable-site-isolation-trials "
    "--process-per-site --renderer-process-limit=1"
).split()
# As a link does, except that the view has begun to load when this returns, even if it was open.
FOLLOW_LINK = """(view) => {
  history.pushState(null, "", `#${view}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}"""
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
TABLET = {"width": 768, "height": 1024}
# The class's table and the skill map scroll sideways by design.
OFF_SCREEN = """() => [...document.querySelectorAll("a, button, input, select, td, h1, svg")]
  .filter((node) => !node.closest(".heatmap, .skillmap"))
  .filter((node) => node.getBoundingClientRect().right > document.documentElement.clientWidth)
  .map((node) => node.outerHTML.slice(0, 120))"""

expect.set_options(timeout=60_000)


def launch(playwright):
    return playwright.chromium.launch(
        executable_path=require("chromium"), args=QUIET + FEW_PROCESSES
    )


class Console:
    def __init__(self, page, url):
        self.page, self.url, self.main = page, url, page.locator("main")
        self._errors, self._requested = [], []
        page.on("pageerror", lambda error: self._errors.append(error))
        page.on("request", lambda request: self._requested.append(request.url))

    def open(self, view):
        """Loading the scripts takes most of a second, so a page does it only once."""
        if self.page.url.startswith(self.url):
            self.page.evaluate(FOLLOW_LINK, view)
        else:
            self.page.goto(f"{self.url}/console#{view}")
        self.settle()

    def settle(self):
        expect(self.main.locator("h1")).to_be_visible()
        expect(self.page.locator(".loading")).to_have_count(0)

    def submit(self, label, value):
        self.page.get_by_label(label).fill(value)
        self.page.get_by_label(label).press("Enter")

    def button(self, name):
        return self.main.get_by_role("button", name=name, exact=True)

    def card(self, title):
        heading = self.page.get_by_role("heading", name=title, exact=True, level=2)
        return self.main.locator("section").filter(has=heading)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def confirm(self):
        self.dialog.locator("button.primary").click()

    def rows(self, title):
        return self.card(title).locator("tbody tr")

    def off_screen(self):
        return self.page.evaluate(OFF_SCREEN)

    def assert_sound(self):
        """Fails if a script broke, if users' text ran, or if anything was loaded from elsewhere."""
        assert self.page.evaluate("window.hit") is None
        assert self.page.locator("body").locator("script, img").count() == 0
        errors, self._errors = self._errors, []
        assert errors == []
        assert [url for url in self._requested if not url.startswith((self.url, "data:"))] == []


@contextmanager
def console_at(browser, url):
    # A spinner that turns would keep a core busy.
    with browser.new_page(viewport=LAPTOP, reduced_motion="reduce") as page:
        console = Console(page, url)
        yield console
        console.assert_sound()
