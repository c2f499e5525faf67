"""The jukebox's random walk over an hour of playback, and its status line."""

from dataclasses import replace

import numpy as np
import pytest
from page_actions import (
    get_pixel,
    get_x,
    press_keys,
    wait_for_playhead,
)
from playwright.sync_api import expect
from synthetic_pages import make_structure, render_html

from msaf_scluster.remix.jumps import MIN_LOOP_SECONDS
from msaf_scluster.viewer.song_data import find_repeated_passages

pytestmark = pytest.mark.slow

WALK_SCRIPT = """async ({ start, interval, steps }) => {
    const { RandomWalk } = await import("#audio/random-walk");
    let seed = 1;
    const walk = new RandomWalk(interval, () => (seed = (seed * 48271) % 2147483647) / 2147483647);
    let beat = start - 1;
    return Array.from({ length: steps }, () => (beat = walk.chooseBeat(beat + 1).target)).join();
}"""
BEATS_PER_HOUR = 7200


def simulate_walk(page, *, start=0, interval=15):
    return np.array(
        page.evaluate(WALK_SCRIPT, {"start": start, "interval": interval, "steps": BEATS_PER_HOUR}).split(","),
        dtype=int,
    )


@pytest.mark.parametrize("form", ["ABABCB", "IABCABAD", "AAAA", "ABACBB"])
def test_walk_follows_links_at_chosen_rate_and_covers_circuit(open_page, form):
    structure = make_structure(form)
    page = open_page(render_html(structure))
    [circuit] = page.evaluate("song.jukebox.circuits")
    counts = []
    for interval in (60, 15, 4):
        beats = simulate_walk(page, interval=interval)
        jumped = np.flatnonzero(np.diff(beats) != 1)
        assert structure.graph.repetition[beats[jumped] + 1, beats[jumped + 1]].min() > 0
        assert beats.max() < circuit["last"]
        for ten_minutes in np.split(beats, 6):
            assert len(set(ten_minutes)) > 0.85 * (circuit["last"] - circuit["first"])
        min_period = min(np.diff(np.flatnonzero(beats == beat)).min(initial=BEATS_PER_HOUR) for beat in set(beats))
        assert min_period / 2 >= MIN_LOOP_SECONDS
        counts.append(len(jumped))
    assert counts[0] < counts[1] < counts[2]
    page.fill("#rate", "1")
    displayed_interval = int(page.get_attribute("#rate", "title").split()[-2])
    assert displayed_interval == pytest.approx(3600 / counts[2], abs=1.5)


def test_walk_after_last_circuit_plays_to_end_and_restarts(open_page):
    beats = simulate_walk(open_page(render_html(make_structure("ABAAC"))), start=125)
    assert beats[:36].tolist() == [*range(125, 160), 0]
    assert beats[36:].max() < 124


def test_walk_stays_in_its_piece_or_continues_to_next_circuit(open_page):
    page = open_page(render_html(replace(make_structure("AAACCC"), parts=np.array([0, 96, 192]))))
    assert simulate_walk(page).max() < 96 <= simulate_walk(page, start=93)[3:].min()
    assert simulate_walk(page, start=93).max() < 188


def test_jukebox_jumps_at_circuit_end_and_seek_clears_the_jump(page):
    page.evaluate("""watchState(["jump"], () => {
        if (state.jump) window.firstJump ??= [document.getElementById("jukebox-status").textContent, state.jump];
    })""")
    page.fill("#seek", "93.6")
    page.click("#jukebox")
    status, jump = page.wait_for_function("() => window.firstJump").json_value()
    assert status.startswith("Jump 1: B 1:34 → B")
    assert jump["from"] - jump["to"] in (32, 64)
    wait_for_playhead(page, jump["to"], jump["to"] + 8)
    page.click("#play")
    page.fill("#seek", "70")
    expect(page.locator("#jukebox-status")).to_have_text("Jumping between 0:00 and 1:34.")
    assert get_pixel(page, "overlay", get_x(page, jump["to"]), 128)[3] == 0


def test_jukebox_reports_position_outside_circuit_and_restarts(open_page):
    page = open_page(render_html(make_structure("IAAA")))
    press_keys(page, "j Space")
    expect(page.locator("#jukebox-status")).to_have_text("Playing on to 0:16, where the jumps begin.")
    page.fill("#seek", "62.2")  # Within a beat after the circuit.
    expect(page.locator("#jukebox-status")).to_contain_text("No jumps are left ahead")
    wait_for_playhead(page, 62.2, 62.2)
    press_keys(page, "Space")
    wait_for_playhead(page, 0, 15)
    assert page.evaluate("state.isPlaying && state.walk !== null")


def test_song_with_single_loop_disables_jukebox_with_reason(open_page):
    page = open_page(render_html(make_structure("ABAB")))
    expect(page.locator("#jukebox")).to_be_disabled()
    expect(page.locator("#jukebox-status")).to_contain_text("one loop")


def test_passages_are_diagonal_runs_of_links():
    assert find_repeated_passages(make_structure().graph.repetition) == [
        (0, 64, 64, 1),
        (96, 160, 32, 1),
        (32, 160, 32, 1),
    ]
    assert find_repeated_passages(make_structure("ABC").graph.repetition) == []
