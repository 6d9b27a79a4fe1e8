"""Fixtures that run Debian's Chromium, set up so that it can reach nothing but loopback."""

import shutil

import pytest
from browser import Tab
from harness import PATIENCE
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="package")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium, cluster):
    """A browser tab, which is checked when the test ends.

    The test fails if the page threw an exception, violated its Content Security Policy, or sent a
    request to another origin.
    """
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(1000 * PATIENCE)
    tab = Tab(context.new_page(), cluster)
    yield tab
    context.close()
    assert tab.faults == []
