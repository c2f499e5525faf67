"""The page in Firefox and in WebKit, the engine of Safari, driven by WebDriver from a file as a user opens it."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from marionette_driver.marionette import Marionette
from selenium import webdriver

from msaf_scluster.formats.reading import read_reference

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 120
# Marionette's own profile turns off updates, telemetry and the other background traffic. These restore the
# throttling of background tabs that a default Firefox has.
THROTTLING_PREFERENCES = {"dom.mhide_page_timeout_value": 1000, "dom.timeout.enable_budget_timer_throttling": True}
# Sums the duration of the audio that the page schedules while it is hidden.
RECORD_AUDIO_SCRIPT = """
const start = AudioBufferSourceNode.prototype.start;
window.secondsWhileHidden = 0;
AudioBufferSourceNode.prototype.start = function (when) {
    if (document.hidden) window.secondsWhileHidden += this.buffer.duration;
    start.call(this, when);
};"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def home(find_program, tmp_path, monkeypatch):
    """A home directory with a null audio device. These browsers' audio clocks do not advance without one."""
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PULSE_SERVER", f"unix:{tmp_path}/sound")
    (tmp_path / "user-dirs.dirs").write_text(f'XDG_DOWNLOAD_DIR="{tmp_path}"\n')
    modules = ["module-null-sink norewinds=1", f"module-native-protocol-unix auth-anonymous=1 socket={tmp_path}/sound"]
    with run_process(
        find_program("pulseaudio"), "-n", "--exit-idle-time=-1", *(f"--load={module}" for module in modules)
    ):
        wait_until((tmp_path / "sound").exists)
        yield tmp_path


@pytest.fixture
def firefox(find_program, home):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    downloads = {"browser.download.folderList": 2, "browser.download.dir": str(home)}
    driver = Marionette(
        port=port,
        bin=find_program("firefox", "firefox-esr"),
        app="fxdesktop",
        headless=True,
        prefs=downloads | THROTTLING_PREFERENCES | {"gfx.webrender.all": False},
        workspace=str(home),
        gecko_log=str(home / "firefox.log"),
    )

    @contextmanager
    def hide_page():
        page_handle = driver.current_window_handle
        driver.switch_to_window(driver.open(type="tab", focus=True)["handle"])
        yield
        driver.switch_to_window(page_handle)

    def drag_pointer(start, end):
        mouse = driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(*start).pointer_down().pointer_move(*end).pointer_up().perform()

    try:
        driver.start_session()
        driver.set_window_rect(width=1200, height=1000)
        yield SimpleNamespace(
            open=driver.navigate,
            reload=driver.refresh,
            find=lambda selector: driver.find_element("css selector", selector),
            run=lambda script: driver.execute_script(script, sandbox=None),
            drag_pointer=drag_pointer,
            hide_page=hide_page,
        )
    finally:
        driver.cleanup()


@pytest.fixture
def webkit(find_program, home, monkeypatch):
    options = webdriver.WebKitGTKOptions()
    service = webdriver.WebKitGTKService(find_program("WebKitWebDriver"))
    with run_process(
        find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", stdout=subprocess.PIPE, text=True
    ) as screen:
        service.env = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        with webdriver.WebKitGTK(options, service) as driver:
            driver.set_window_size(1200, 1000)

            @contextmanager
            def hide_page():
                driver.minimize_window()  # A new tab would open behind the page, and not hide it.
                yield

            def drag_pointer(start, end):
                actions = webdriver.ActionChains(driver, duration=0)
                mouse = actions.w3c_actions.pointer_action
                mouse.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()
                actions.perform()

            yield SimpleNamespace(
                open=driver.get,
                reload=driver.refresh,
                find=lambda selector: driver.find_element("css selector", selector),
                run=driver.execute_script,
                drag_pointer=drag_pointer,
                hide_page=hide_page,
            )


@pytest.mark.parametrize("name", ["firefox", "webkit"])
def test_playback_editing_reload_download_and_background_playback(request, home, demo_html, name):
    browser = request.getfixturevalue(name)
    (home / "page.html").write_bytes(demo_html)
    browser.open((home / "page.html").as_uri())
    wait_until(lambda: browser.find("#clock").text == "0:00")

    browser.find("#play").click()
    wait_until(lambda: browser.find("#clock").text != "0:00")
    browser.find("#edit").click()
    box = browser.run("return document.getElementById('drag-layer').getBoundingClientRect().toJSON()")
    browser.drag_pointer(
        *((round(box["x"] + box["width"] * seconds / 96), round(box["y"]) + 20) for seconds in (16, 20.4))
    )
    browser.find("#function > [value=intro]").click()
    browser.find("#undo").send_keys("dkdm")
    browser.find(".name").send_keys("Strophe é")

    browser.reload()
    wait_until(lambda: browser.find("#edit").text == "Edited")
    browser.find("#save-jams").click()
    wait_until(lambda: (home / "song.jams").exists() and (home / "song.jams").read_text("utf-8").endswith("}\n"))
    level = read_reference(home / "song.jams")
    assert level.times.tolist() == [0, 20, 32, 48, 80, 96]
    assert level.names == ["Strophe é", "B", "Strophe é", "B", "B"]
    assert level.functions == ["verse", "intro", "verse", "chorus", "chorus"]
    assert not browser.find("#problem").is_displayed() and not browser.find("#unsaved").is_displayed()

    browser.run(RECORD_AUDIO_SCRIPT)
    browser.find("#play").click()
    wait_until(lambda: browser.find("#clock").text != "0:00")
    with browser.hide_page():
        time.sleep(8)  # Four times the page's scheduling lookahead.
    assert browser.run("return window.secondsWhileHidden") > 2
