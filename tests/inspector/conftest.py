import asyncio

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def chromium(tool):
    """Playwright leaves its loop running, which would break `asyncio.run` in other tests."""
    path = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        launched, loop = (
            playwright.chromium.launch(executable_path=path),
            asyncio.get_running_loop(),
        )
        asyncio._set_running_loop(None)
        yield launched, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def browser(chromium):
    launched, loop = chromium
    asyncio._set_running_loop(loop)
    yield launched
    asyncio._set_running_loop(None)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(15_000)
        yield context.new_page()
