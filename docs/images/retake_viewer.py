"""Regenerate viewer.png from the default analysis of the demo song, or of the audio file given as an argument.

Requires Playwright, which the test extra installs, and Chromium on PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import soundfile
from playwright.sync_api import sync_playwright

import msaf_scluster
from msaf_scluster import demo

IMAGE_PATH = Path(__file__).with_name("viewer.png")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def take_screenshot(page_path: Path) -> None:
    """Capture the page at `page_path` just after the jukebox's first jump, or paused if it has no jukebox."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1180, "height": 600}, device_scale_factor=1.5)
        page.goto(page_path.as_uri())
        duration = float(page.get_attribute("#seek", "max") or 0)
        page.fill("#seek", str(round(0.55 * duration)))
        if page.is_enabled("#jukebox"):
            page.fill("#rate", "0.8")
            page.click("#jukebox")
            page.get_by_text("Jump 1:").wait_for(timeout=120_000)
        page.evaluate("document.activeElement.blur()")
        page.screenshot(path=IMAGE_PATH, full_page=True)


def main() -> None:
    """Analyze the song, save its page in a temporary directory, and take the screenshot."""
    with tempfile.TemporaryDirectory() as directory:
        demo_path = Path(directory, "demo.wav")
        page_path = Path(directory, "page.html")
        soundfile.write(demo_path, demo.synthesise()[0], demo.SAMPLE_RATE)
        msaf_scluster.analyze(sys.argv[1] if len(sys.argv) > 1 else demo_path).save(page_path)
        take_screenshot(page_path)


if __name__ == "__main__":
    main()
