"""A real browser, and the page of a synthetic song to open in it."""

import os
import shutil

import pytest
from page_actions import wait_until_ready
from playwright.sync_api import expect, sync_playwright
from synthetic_pages import make_structure, render_html

from msaf_scluster.demo import SAMPLE_RATE, synthesise
from msaf_scluster.level import Level

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TIMEOUT_MILLISECONDS = 60_000
# Exposes two modules as globals, and logs the playhead's times so that a slow test process cannot miss one.
INIT_SCRIPT = """addEventListener("DOMContentLoaded", () => {
    window.ready = (async () => {
        await import("#main");
        Object.assign(window, await import("#state"), await import("#song"), { playheadTimes: [] });
        watchState(["time"], () => playheadTimes.push(state.time));
    })();
})"""

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture(scope="session")
def demo_html():
    """The page of the form ABABCB, with the demo song's audio and two references."""
    references = {
        "Ann": Level.from_names([0, 15, 33, 40, 47], ["verse", "chorus", "", "verse"]),
        "Ben": Level.from_names([0, 64, 99], ["first", "second"]),
    }
    return render_html(make_structure(), synthesise()[0], SAMPLE_RATE, references=references)


@pytest.fixture(scope="session")
def find_program():
    """Find the first of some programs on PATH. Without one the test skips, or fails if REQUIRE_BROWSER is 1."""

    def find_program(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            abort_test = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
            abort_test(f"this test needs a program on PATH: {' or '.join(names)}")
        return path

    return find_program


@pytest.fixture(scope="module")
def chromium(find_program):
    path = find_program(*CHROMIUM_NAMES)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(chromium, tmp_path):
    """Open HTML from a file, in a new profile or in a new tab `beside` another page. `script` runs before it.

    The test fails if the page logs a message, throws an exception or makes a network request.
    """
    problems = []

    def open_page(html, *, beside=None, script="", **context_options):
        path = tmp_path / f"page{len(list(tmp_path.iterdir()))}.html"
        path.write_bytes(html)

        def check_request(request):
            if not request.url.startswith((path.as_uri(), "data:", "blob:")):
                problems.append(request.url)

        page = (beside.context if beside else chromium.new_context(**context_options)).new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", check_request)
        page.add_init_script(f"{script};{INIT_SCRIPT}")
        page.goto(path.as_uri())
        wait_until_ready(page)
        return page

    yield open_page
    for context in chromium.contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(open_page, demo_html):
    return open_page(demo_html)
