"""Helpers for tests in the Chromium or Chrome that is installed on this machine."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest

EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1440, "height": 1000}, {"width": 390, "height": 844}


@contextmanager
def launch_page(has_webgl=True):
    """Yield a new browser's page. Without WebGL, maps are drawn as SVG, which takes less CPU."""
    from playwright.sync_api import sync_playwright

    executable = os.environ.get("URBAN_BROWSER") or next(
        filter(None, map(shutil.which, EXECUTABLE_NAMES)), None
    )
    if not executable:
        pytest.skip("No Chromium on PATH, and URBAN_BROWSER is not set")
    arguments = ["--disable-quic", *([] if has_webgl else ["--disable-3d-apis"])]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=arguments)
        page = browser.new_page(viewport=DESKTOP_VIEWPORT)
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def open_page(page, path):
    """Return a list to which console errors, exceptions, dialogs and requests are appended."""
    events = []
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.route(
        re.compile("^https?:"), lambda route: (events.append(route.request.url), route.abort())
    )
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]")
    return events


def find_serious_violations(page):
    """Return the elements of each serious or critical finding of axe-core."""
    from axe_playwright_python.sync_playwright import Axe

    return {
        violation["id"]: [node["html"] for node in violation["nodes"]]
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    }


def read_download(page, button):
    with page.expect_download() as download:
        button.press("Enter")
    return download.value.path().read_text("utf-8-sig")
