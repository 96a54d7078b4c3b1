"""Headless Chromium with no network, for the tests of any page."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.reports.watching import watched_page

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
]


# Not for the session: while Playwright runs, so does an event loop, and `asyncio.run` fails.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("there is no chromium on PATH: install it, as with apt-get install chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Its sandbox refuses to run as root.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=FLAGS, chromium_sandbox=not is_root
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A blank page, for `page.goto(path.as_uri())`. Any other request or error fails the test."""
    with watched_page(browser) as page:
        yield page
