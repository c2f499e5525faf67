"""The displays and the playback controls."""

from dataclasses import replace

import numpy as np
import pytest
from page_actions import (
    RECORD_TEXTS_SCRIPT,
    click_band,
    download_file,
    freeze_audio_clock,
    get_band_color,
    get_functions,
    get_pixel,
    get_point,
    get_x,
    press_keys,
    reload_page,
    wait_for_playhead,
)
from playwright.sync_api import expect
from synthetic_pages import make_structure, render_html, replace_sections

import msaf_scluster
from msaf_scluster.colors import assign_section_colors
from msaf_scluster.demo import SAMPLE_RATE, synthesise
from msaf_scluster.level import Level
from msaf_scluster.text_formatting import format_time
from msaf_scluster.viewer import render_page

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)><!-- data --><script>\"'&amp; $x {y} \\ 歌 🎵"


def test_level_slider_starts_at_best_level_and_updates_every_display(page):
    expect(page.locator("#level-facts")).to_have_text("Level 1: 6 sections of 3 types")
    page.fill("#level", "2")
    expect(page.locator("#level-facts")).to_have_text("Level 2: 12 sections of 6 types")
    expect(page.locator(".swatch")).to_have_text(["A1", "A2", "B1", "B2", "C1", "C2"])
    expect(page.locator("#rank")).to_have_text("from 4 eigenvectors")
    assert get_band_color(page, 2, 25) == assign_section_colors(make_structure())[2][3]
    page.get_by_role("button", name="Sections").click()
    expect(page.locator("#level")).to_have_value("1")


def test_page_shows_tempo_level_names_functions_bars_and_doubtful_boundaries(page):
    expect(page.locator("#facts")).to_have_text("1:36 · 120 bpm · 48 bars · 80% confidence")
    expect(page.locator(".level-name")).to_have_text(["Parts", "Sections", "Reference", "Phrases"])
    expect(page.get_by_label("Name of B")).to_have_attribute("placeholder", "Chorus")
    expect(page.locator("#types .details")).to_have_text(["8 bars"] * 6)
    click_band(page, 1, 40)
    title = "A: 0:32 to 0:48 · verse · 8 bars · doubtful start (30% sure)"
    expect(page.locator("#bands")).to_have_attribute("title", title)
    above_band = page.locator("#gutter > div").first.bounding_box()["height"] + 2
    marked = [get_pixel(page, "bands", get_x(page, time) - 1, above_band)[3] > 0 for time in range(16, 96, 16)]
    assert marked == [False, True, False, True, False]


def test_result_without_beats_functions_or_confidence_is_editable(open_page, tmp_path):
    structure = make_structure("ABAB")
    empty_fields = {
        "beats": np.zeros(0),
        "downbeats": np.zeros(0),
        "tempo": None,
        "named_levels": {},
        "expected_score": None,
    }
    levels = tuple(Level(level.times, level.labels) for level in structure.levels)
    page = open_page(render_html(replace(structure, levels=levels, **empty_fields)))
    expect(page.locator("#facts")).to_have_text("1:04")
    expect(page.locator("#automatic")).to_be_visible()
    press_keys(page, "e n . . t")
    expect(page.locator("#snap")).to_have_text("Freely")
    for absent in ("#named", "#doubts", "#labels", ".details"):
        expect(page.locator(absent)).to_be_hidden()
    assert download_file(page, "#save-lab", tmp_path).read_text().splitlines()[1] == "16.100000\t32.000000\tC"


def test_seek_play_and_pause(page):
    page.click("#waveform", position={"x": get_x(page, 40.5), "y": 30})
    expect(page.locator("#clock")).to_have_text("0:40")
    page.click("#play")
    wait_for_playhead(page, 40.8, 50)
    page.get_by_role("button", name="Pause").click()
    paused = page.evaluate("state.time")
    page.wait_for_timeout(150)
    assert page.evaluate("state.time") == paused
    assert get_pixel(page, "overlay", get_x(page, paused) - 0.5, 200)[3] > 100


def test_playback_stops_at_end_and_restarts_from_zero(page):
    page.fill("#seek", "95.8")
    page.click("#play")
    page.wait_for_function("() => !state.isPlaying && state.time === 96")
    page.click("#play")
    wait_for_playhead(page, 0.1, 10)


def test_seek_to_end_pauses_and_play_restarts(page):
    page.click("#play")
    page.fill("#seek", "96")
    page.get_by_role("button", name="Play", exact=True).click()
    wait_for_playhead(page, 0.1, 10)


def test_click_plays_section_and_selects_its_repeats(page):
    click_band(page, 1, 25)
    wait_for_playhead(page, 16.1, 24)
    assert [get_pixel(page, "overlay", get_x(page, time), 200)[3] for time in (8, 40, 72)] == [0, 0, 0]
    assert page.evaluate("state.selectedType.sections.map(({ start }) => start)") == [16, 48, 80]
    for start in (48, 80, 16):
        page.click("#repeat")
        wait_for_playhead(page, start, start + 8)
    page.fill("#seek", "31.9")
    page.wait_for_function("() => state.time > 32 && state.selectedType === null")
    click_band(page, 1, 70)
    page.get_by_role("button", name="Repeats of C").click()
    assert page.evaluate("state.selectedType === null && state.isPlaying")


def test_click_on_other_band_selects_its_level(page):
    click_band(page, 2, 30)
    expect(page.locator("#level")).to_have_value("2")
    wait_for_playhead(page, 24, 29)


def test_reference_is_drawn_under_current_level_in_matching_colors(page):
    expect(page.locator("#gutter > div")).to_have_text(["Parts", "Sections", "Reference", "Phrases"])
    expect(page.locator("#legend > button")).to_have_text(["verse", "chorus"])
    assert [get_band_color(page, "Ref", time) for time in (1, 17)] == [
        get_band_color(page, 1, time) for time in (1, 17)
    ]
    assert get_band_color(page, "Ref", 35) == get_band_color(page, "Ref", 60) == "#000000"  # Not annotated.
    page.select_option("#annotation", "Ben")
    reload_page(page)
    expect(page.locator("#legend > button")).to_have_text(["first", "second"])


def test_transport_acts_on_reference_after_its_section_is_selected(page):
    freeze_audio_clock(page)
    click_band(page, "Ref", 45)
    wait_for_playhead(page, 40, 44)
    assert page.get_attribute("#bands", "title").startswith("verse: 0:40 to 0:47")
    expect(page.locator("#level")).to_have_value("1")
    for keys, loop in [("Space l", [40, 47]), ("r Space", [0, 15]), ("n", [15, 33]), ("n", [40, 47])]:
        press_keys(page, keys)
        assert page.evaluate("[state.loop.start, state.loop.end]") == loop


@pytest.mark.parametrize("keys", ["l n", "l Space n"], ids=["paused", "playing"])
def test_loop_moves_to_next_section(page, keys):
    press_keys(page, keys)
    assert page.evaluate("state.loop.start") == 16


def test_loop_repeats_until_seek_outside_it(page):
    page.fill("#seek", "31.7")
    page.click("#loop")
    page.click("#play")
    wait_for_playhead(page, 16, 24)
    page.fill("#seek", "70")
    expect(page.locator("#loop")).to_have_attribute("aria-pressed", "false")


def test_escape_in_name_field_restores_previous_name(page):
    field = page.get_by_label("Name of A")
    for text, key in (("Verse", "Enter"), (" two", "Escape")):
        field.press_sequentially(text)
        field.press(key)
    expect(field).to_have_value("Verse")
    reload_page(page)
    expect(field).to_have_value("Verse")


def test_section_list_shows_only_the_viewport(page):
    press_keys(page, "+ +")
    expect(page.locator("#types button")).to_have_text(["0:008 bars", "0:168 bars"])
    page.fill("#seek", "70")
    expect(page.locator(".swatch")).to_have_text(["C", "B"])
    expect(page.locator(".total")).to_have_text(["16 s", "16 s"])


def test_zoom_pans_and_follows_the_playhead(page):
    page.click("#zoom-in")
    page.click("#zoom-in")
    assert page.evaluate("state.viewport.span") == 24
    page.locator("#scroller").evaluate("box => { box.scrollLeft = box.clientWidth }")
    page.wait_for_function("() => state.viewport.start === 24")
    page.click("#waveform", position={"x": get_x(page, 30.5), "y": 30})
    expect(page.locator("#clock")).to_have_text("0:30")
    page.fill("#seek", "70")
    assert page.evaluate("isInViewport({ start: 70 })")
    start = page.evaluate("state.viewport.start")
    page.set_viewport_size({"width": 400, "height": 700})
    page.wait_for_function("() => state.viewport.width < 400")
    assert page.evaluate("state.viewport.start") == start
    page.click("#zoom-fit")
    assert page.evaluate("[state.viewport.start, state.viewport.span]") == [0, 96]


def test_keyboard_shortcuts_control_playback_level_and_zoom(page):
    freeze_audio_clock(page)
    for key, outcome in [
        ("ArrowRight", "state.time === 5"),
        ("n", "state.time === 16"),
        ("]", "state.level === state.levels[2]"),
        ("p", "state.time === 8"),
        ("a", "state.level === state.levels[1]"),
        ("+", "state.viewport.span === 48"),
        ("l", "state.loop.end === 16"),
        (" ", "state.isPlaying"),
        ("r", "state.loop.start === 32"),
        ("j", "state.walk !== null && state.loop === null"),
        (" ", "!state.isPlaying"),
    ]:
        page.keyboard.press(key)
        assert page.evaluate(outcome), key
    page.focus("#level")
    page.keyboard.press("ArrowLeft")
    assert page.evaluate("state.level === state.levels[0]")


def test_shortcuts_work_after_click_key_repeat_or_level_change(page):
    for slider in ("#level", "#rate"):
        page.click(slider)
        press_keys(page, "ArrowRight")
    assert page.evaluate("[state.time, state.level.index]") == [10, 1]
    for _ in range(4):
        page.keyboard.down(" ")
    page.keyboard.up(" ")
    assert page.evaluate("state.isPlaying")
    page.get_by_title("Play A from 0:32").focus()
    press_keys(page, "]")
    expect(page.get_by_title("Play A1 from 0:32")).to_be_focused()


def test_similarity_matrix_equals_low_rank_reconstruction(page):
    beats = list(range(0, 192, 5))
    cells = page.evaluate(
        "async beats => [...(await import('#timeline/similarity')).computeSimilarity(beats, state.levels[1].ranks)]",
        beats,
    )
    np.testing.assert_allclose(cells, make_structure().low_rank(3, step=5).ravel(), atol=1e-5)


def test_similarity_matrix_uses_each_pieces_own_rank(open_page):
    structure = replace(make_structure("AACDCD"), parts=np.array([0, 64, 192]))
    page = open_page(render_page(structure, np.zeros(96 * 8000), sr=8000))
    cells = page.evaluate(
        "async beats => [...(await import('#timeline/similarity')).computeSimilarity(beats, state.levels[1].ranks)]",
        [*range(192)],
    )
    expected = np.vstack([structure.low_rank(1)[:64], structure.low_rank(2)[64:]])
    np.testing.assert_allclose(cells, expected.ravel(), atol=1e-5)


def test_arcs_end_only_on_repeated_sections(page):
    baseline_y = page.locator("#arcs").bounding_box()["height"] - 2
    drawn = [get_pixel(page, "arcs", get_x(page, time), baseline_y)[3] > 0 for time in range(8, 96, 16)]
    assert drawn == [True, True, True, True, False, True]


def test_theme_follows_system_until_toggled_and_persists(open_page, demo_html):
    page = open_page(demo_html, viewport={"width": 340, "height": 640}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 244, 247)")
    assert page.evaluate("state.palette.card") == "rgb(255, 255, 255)"
    press_keys(page, "]")
    reload_page(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 244, 247)")
    expect(page.locator("#level")).to_have_value("2")


@pytest.mark.parametrize(("width", "height"), [(320, 568), (390, 664)])
def test_phone_layout_fits_and_keeps_controls_reachable(open_page, demo_html, width, height):
    page = open_page(demo_html, viewport={"width": width, "height": height}, has_touch=True, is_mobile=True)
    assert page.locator("#level").bounding_box()["width"] >= 100
    page.tap("#edit")
    for selector in ("#doubtful", "#drag-layer", "#split"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    sizes = page.locator("button:visible, select:visible, input:visible").evaluate_all(
        "controls => controls.map(({ offsetWidth, offsetHeight }) => Math.min(offsetWidth, offsetHeight))"
    )
    assert min(sizes) >= 44
    assert min(row.bounding_box()["height"] for row in page.locator("#gutter > div").all()) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_markup_in_title_and_labels_is_escaped(open_page, tmp_path):
    references = {MARKUP: Level.from_names([0, 16], [MARKUP])}
    page = open_page(
        render_page(make_structure("A"), synthesise("A")[0], sr=SAMPLE_RATE, title=MARKUP, references=references)
    )
    assert page.title() == page.text_content("h1") == page.text_content("#annotation") == MARKUP
    click_band(page, "Ref", 5)
    assert page.get_attribute("#bands", "title").startswith(MARKUP)
    page.fill(".name", MARKUP)
    page.select_option("#labels", "types")
    assert download_file(page, "#save-lab", tmp_path).read_text("utf-8").endswith(f"\t{MARKUP}\n")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("seconds", [0.2, 30])
def test_page_of_silence_plays_and_disables_jukebox(open_page, seconds):
    samples = np.zeros(round(seconds * 8000), np.float32)
    page = open_page(render_page(msaf_scluster.analyze(samples, sr=8000), samples, sr=8000))
    expect(page.locator("#jukebox")).to_be_disabled()
    expect(page.locator("#jukebox-status")).to_contain_text("no repeats")
    page.click("#play")
    wait_for_playhead(page, 0.1, seconds)


def test_saved_structure_has_jukebox_jumps_between_true_repeats(open_page, tmp_path):
    structure = replace(make_structure(), audio=synthesise()[0], sr=SAMPLE_RATE)
    structure.save(tmp_path / "saved.html")
    page = open_page((tmp_path / "saved.html").read_bytes())
    expect(page.locator("#jukebox")).to_be_enabled()
    lags = page.evaluate("song.jukebox.jumps.map(([first, second]) => song.edges[second] - song.edges[first])")
    assert set(lags) == {32, 64}


@pytest.mark.parametrize("selector", ["#types button >> nth=1", "#legend > button >> nth=1", "#repeat"])
@pytest.mark.parametrize("device", ["mouse", "keyboard"])
def test_space_pauses_after_a_section_button_started_playback(page, selector, device):
    if device == "mouse":
        page.click(selector)
    else:
        page.press(selector, "Enter")
    page.wait_for_function("() => state.isPlaying && state.time % 16 > 0.2")
    press_keys(page, "Space")
    assert not page.evaluate("state.isPlaying")
    assert page.evaluate("state.time % 16") > 0.2


@pytest.mark.parametrize("keys", ["", "e"], ids=["viewing", "editing"])
@pytest.mark.parametrize(("row", "time", "start"), [(2, 30, 24), (0, 30, 0)])
def test_double_click_on_band_acts_once_although_rows_move(page, keys, row, time, start):
    press_keys(page, keys)
    page.mouse.dblclick(*get_point(page, time, row))
    assert page.evaluate("[state.level.index, state.selectedType.band.index, state.canUndo]") == [row, row, False]
    wait_for_playhead(page, start, start)


@pytest.mark.parametrize(("best_index", "options"), [(2, {}), (1, {"is_level_requested": True})])
def test_requested_level_overrides_stored_level_except_on_reload(page, open_page, best_index, options):
    press_keys(page, "[")
    html = render_html(replace(make_structure(), best_index=best_index), synthesise()[0], SAMPLE_RATE, **options)
    for _ in range(2):
        requested_page = open_page(html, beside=page)
        assert requested_page.evaluate("state.level.index") == best_index
        press_keys(requested_page, "[")
        reload_page(requested_page)
        assert requested_page.evaluate("state.level.index") == best_index - 1
    reload_page(page)
    assert page.evaluate("state.level.index") == 0


def test_level_that_is_parts_and_sections_is_titled_and_downloaded_as_sections(open_page, tmp_path):
    named_levels = {"parts": 1, "sections": 1, "phrases": 2}
    page = open_page(render_html(replace(make_structure(), best_index=2, named_levels=named_levels)))
    page.get_by_role("button", name="Parts").click()
    expect(page.locator("#gutter > div")).to_have_text(["Level 0", "Sections", "Phrases"])
    assert download_file(page, "#save-lab", tmp_path).name == "song.sections.lab"


def test_part_without_function_is_not_listed_under_the_function_of_its_type(open_page):
    page = open_page(render_html(make_structure("ABCBCB", parts=[0, 0, 1, 0, 1, 0])))
    page.get_by_role("button", name="Parts").click()
    assert get_functions(page) == ["", "bridge", "chorus", "bridge", "chorus"]
    row = page.locator("#types > li").first
    expect(row.locator(".name")).to_have_attribute("placeholder", "Name")
    expect(row.locator(".details")).to_have_text(["16 bars", "chorus · 8 bars", "chorus · 8 bars"])


def test_times_are_rounded_as_in_the_terminal(page):
    times = [0, 0.94, 0.96, 59.5, 59.96, 194.5, 194.6, 194.97, 600, 3599.97, 36061.2]
    script = "async (times) => times.map((await import('#text-formatting')).formatTime)"
    assert page.evaluate(script, times) == [format_time(time) for time in times]


def test_doubtful_function_is_marked_until_it_is_confirmed(open_page):
    confidence = np.array([0.99, 0.99, 0.99, 0.2, 0.99, 0.99])
    structure = replace_sections(make_structure(), function_confidence=confidence, start_probability=np.ones(6))
    page = open_page(render_html(structure), script=RECORD_TEXTS_SCRIPT)
    assert {"Chorus", "Chorus?"} <= set(page.evaluate("[...drawnTexts]"))
    details = page.locator("#types > li").nth(1).locator(".details")
    expect(details).to_have_text(["8 bars", "chorus? · 8 bars", "8 bars"])
    press_keys(page, "d")
    expect(page.locator("#edit-status")).to_contain_text("B: 0:48 to 1:04 · chorus · 8 bars · doubtful function (20%")
    press_keys(page, "k")
    expect(page.locator("#doubtful")).to_have_text("No doubts")
    expect(details).to_have_text(["8 bars"] * 3)


def test_sections_show_their_tempi_where_these_differ(open_page):
    beats = np.concatenate([np.arange(0, 32, 0.5), np.arange(32, 48, 0.8)])
    page = open_page(render_html(replace(make_structure("ABC"), beats=beats, downbeats=beats[::4])))
    expect(page.locator("#facts")).to_contain_text("75-120 bpm")
    expect(page.locator(".details")).to_have_text(["8 bars · 120 bpm", "8 bars · 120 bpm", "5 bars · 75 bpm"])


def test_text_reference_is_titled_by_its_file_name(open_page, tmp_path):
    (tmp_path / "mine.lab").write_text("0 8 Opening\n8 16 Closing\n")
    structure = replace(make_structure("A"), audio=np.zeros(16 * 8000), sr=8000)
    structure.save(tmp_path / "saved.html", reference=tmp_path / "mine.lab")
    expect(open_page((tmp_path / "saved.html").read_bytes()).locator("#annotation")).to_have_text("mine.lab")


@pytest.mark.parametrize(
    ("engine", "is_read"), [("Gecko/20100101 Firefox/140.0", False), ("(like Gecko) Chrome", True)]
)
def test_output_latency_is_not_read_in_firefox_where_that_can_deadlock(open_page, demo_html, engine, is_read):
    script = """window.isLatencyRead = false;
        Object.defineProperty(AudioContext.prototype, "outputLatency", { get: () => void (isLatencyRead = true) })"""
    page = open_page(demo_html, script=script, user_agent=f"Mozilla/5.0 {engine}")
    page.click("#play")
    wait_for_playhead(page, 0.1, 96)
    assert page.evaluate("isLatencyRead") == is_read
