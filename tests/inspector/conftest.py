import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(tool):
    path = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(15_000)
        yield context.new_page()
