import pytest
from playwright.sync_api import sync_playwright

from tests.support.console import launch


@pytest.fixture(scope="module")
def browser():
    """It ends with its module, because Playwright holds this thread's event loop meanwhile."""
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        yield chromium
        chromium.close()
