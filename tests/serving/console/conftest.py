import pytest
from playwright.sync_api import sync_playwright

from tests.support.console import LAPTOP, console_at, launch


@pytest.fixture(scope="module")
def browser():
    """It ends with its module, because Playwright holds this thread's event loop meanwhile."""
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def shared_console(browser, server):
    with console_at(browser, server.url) as console:
        yield console


@pytest.fixture
def console(request, browser, server):
    """On the module's `server`. Its tests share a page, except those that are marked `new_page`."""
    if "new_page" in request.keywords:
        with console_at(browser, server.url) as console:
            yield console
        return
    console = request.getfixturevalue("shared_console")
    console.page.set_viewport_size(LAPTOP)
    yield console
    console.page.unroute_all(behavior="ignoreErrors")
    console.assert_sound()
