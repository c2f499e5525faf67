"""Corrections survive downloads, reloads, other tabs, other pages of the same song, and upgrades."""

import json

import jams
import mir_eval
import numpy as np
import pytest
from page_actions import (
    RECORD_TEXTS_SCRIPT,
    download_file,
    get_form,
    get_functions,
    get_names,
    press_keys,
    reload_page,
)
from playwright.sync_api import expect
from synthetic_pages import make_structure, render_html, replace_sections

from msaf_scluster.formats.annotations import find_function_index
from msaf_scluster.formats.reading import read_reference
from msaf_scluster.level import NO_FUNCTION
from msaf_scluster.settings import FUNCTIONS

pytestmark = pytest.mark.slow

DOWNLOAD_BUTTONS = ("#save-jams", "#save-lab", "#save-audacity")
REJECT_STORAGE_SCRIPT = "Storage.prototype.setItem = () => { throw new DOMException('full', 'QuotaExceededError') }"
# The contents of localStorage that pages of earlier releases left for `render_square_wave_page`.
VERSION_0_1_STORAGE = {"d78c8cda59dd": {"93c57d280e6e": "Middle 8", "0123456789ab": "Of another analysis"}}
VERSION_0_2_STORAGE = {
    "d78c8cda59dd:edits:88421ff955ca": {
        "edits": [
            {"kind": "typeFunction", "level": 1, "time": 0, "function": "intro"},
            {"kind": "move", "level": 1, "time": 16, "to": 18},
            {"kind": "move", "level": 1, "time": 18, "to": 20},
            {"kind": "function", "level": 1, "time": 20, "function": "bridge"},
            {"kind": "split", "level": 1, "time": 24},
            {"kind": "retype", "level": 1, "time": 24, "label": "D"},
            {"kind": "merge", "level": 1, "time": 48},
            {"kind": "move", "level": 2, "time": 48, "to": 47.5},
        ],
        "done": 7,
    },
    "d78c8cda59dd:level:88421ff955ca": 2,
    "d78c8cda59dd:name:5cf3fe54f4d1": "Intro 1",
    "d78c8cda59dd:name:88421ff955ca:D": "Drop",
    "d78c8cda59dd:name:88421ff955ca:A3": "Pickup",
    "snap": "beats",
    "theme": "dark",
}


def render_square_wave_page():
    """Render audio that needs no resampling, so that the recording's storage key is the same on every platform."""
    amplitudes = np.repeat([0.2, 0.6, 0.2, 0.6, 0.4, 0.6], 16 * 32000)
    return render_html(make_structure(), amplitudes * np.tile([1.0] * 20 + [-1.0] * 20, 96 * 800), 32000)


def open_with_storage(open_page, storage):
    page = open_page(render_square_wave_page())
    items = {f"msaf-scluster:{key}": json.dumps(value) for key, value in storage.items()}
    page.evaluate("items => void Object.assign(localStorage, items)", items)
    reload_page(page)
    return page


def apply_download(path):
    return make_structure().with_sections(path)


def rename_type(page, label, name):
    page.get_by_label(f"Name of {label}").fill(name)
    press_keys(page, "Enter")


def test_default_downloads_restore_boundaries_names_and_functions(page, tmp_path):
    press_keys(page, "e n .")
    page.select_option("#function", "pre-chorus")
    page.fill("#seek", "32")
    page.select_option("#function", "")
    for label, name in {"A": "Start", "B": "Breakfast [verse]", "C": "End"}.items():
        rename_type(page, label, name)
    page.fill("#seek", "48")
    page.select_option("#function", "chorus")
    for button in DOWNLOAD_BUTTONS:
        level = apply_download(download_file(page, button, tmp_path)).best
        assert level.times.tolist() == [0, 18, 32, 48, 64, 80, 96]
        assert level.names == ["Start", "Breakfast [verse]", "Start", "Breakfast [verse]", "End", "Breakfast [verse]"]
        assert level.functions == get_functions(page) == ["verse", "verse", "", "chorus", "bridge", "verse"]


def test_lab_download_restores_a_correction_of_functions_alone(page, tmp_path):
    press_keys(page, "e n Shift+F")
    level = apply_download(download_file(page, "#save-lab", tmp_path)).best
    assert level.names == list("ABABCB")
    assert level.functions == ["verse", "pre-chorus", "verse", "chorus", "bridge", "chorus"]


def test_plain_label_downloads_are_readable_by_mir_eval(page, tmp_path):
    page.get_by_label("Name of B").press_sequentially(" Big  tune é")
    assert not page.evaluate("state.isPlaying")  # Typing must not trigger shortcuts.
    reload_page(page)
    for button, name, option, expected_labels in [
        ("#save-lab", "song.lab", "types", ["A", "Big tune é", "A", "Big tune é", "C", "Big tune é"]),
        ("#save-audacity", "song.txt", "functions", ["verse", "chorus", "verse", "chorus", "bridge", "chorus"]),
    ]:
        page.select_option("#labels", option)
        path = download_file(page, button, tmp_path)
        assert path.name == name
        with path.open(encoding="utf-8") as lines:
            intervals, labels = mir_eval.io.load_labeled_intervals(lines)
        assert intervals.tolist() == [[start, start + 16] for start in range(0, 96, 16)]
        assert labels == expected_labels
    page.fill("#level", "0")
    path = download_file(page, "#save-lab", tmp_path)
    assert (path.name, path.read_text()) == ("song.parts.lab", "0.000000\t96.000000\tA\n")


@pytest.mark.parametrize("final_key", ["", "]"], ids=["sections", "phrases"])
def test_jams_download_is_valid_and_restores_every_level(page, tmp_path, final_key):
    press_keys(page, f"e n . f ] n n m [ {final_key}")
    path = download_file(page, "#save-jams", tmp_path)
    hierarchy_annotation = jams.load(str(path), validate=True).search(namespace="multi_segment")[0]
    assert [intervals[1][0] for intervals in jams.eval.hierarchy_flatten(hierarchy_annotation)[0][1:]] == [18, 8]
    corrected = apply_download(path)
    assert corrected.best_index == page.evaluate("state.level.index")
    for index, level in enumerate(corrected.levels):
        sections = zip(level.times, level.names, strict=False)
        assert ", ".join(f"{start:g} {name}" for start, name in sections) == get_form(page, index)
        assert level.functions == get_functions(page, index)
    assert len(corrected.levels[2].labels) == 11


def test_page_and_reader_find_the_same_function_in_a_name(page):
    expected = {"Start": "", "End": "", "Breakfast": "", "Universe": "", "Hookéd": "", "Verse_2": "verse"}
    expected |= {"transition2": "bridge", "rap2": "verse", "PreChorus": "pre-chorus", "gtr solo": "instrumental"}
    script = "async (names) => names.map((await import('#type-names')).findNamedFunction)"
    assert page.evaluate(script, list(expected)) == list(expected.values())
    indices = [find_function_index(name) for name in expected]
    assert ["" if index == NO_FUNCTION else FUNCTIONS[index] for index in indices] == list(expected.values())


def test_page_of_corrected_sections_shows_their_names_and_keeps_its_own(open_page, tmp_path):
    original_page = open_page(render_html(make_structure()))
    rename_type(original_page, "B", "Old name")
    path = download_file(original_page, "#save-lab", tmp_path)
    path.write_text(path.read_text().replace("Old name", "Big tune"))
    corrected_page = open_page(render_html(apply_download(path)), beside=original_page, script=RECORD_TEXTS_SCRIPT)
    assert {"Big tune", "chorus · 8 bars"} <= set(corrected_page.evaluate("[...drawnTexts]"))
    assert get_names(corrected_page) == ["", "Big tune", ""]
    rename_type(corrected_page, "Big tune", "New name")
    reload_page(original_page)
    assert get_names(original_page) == ["", "Old name", ""]


def test_pages_that_differ_only_in_functions_have_separate_histories(open_page):
    original_page = open_page(render_html(make_structure()))
    press_keys(original_page, "e n Shift+F")
    functions = get_functions(original_page)
    corrected = replace_sections(make_structure(), function_indices=np.array(list(map(FUNCTIONS.index, functions))))
    corrected_page = open_page(render_html(corrected), beside=original_page)
    expect(corrected_page.locator("#edit")).to_have_text("Edit")
    press_keys(corrected_page, "e n .")
    corrected_page.click("#reset")
    reload_page(original_page)
    assert get_functions(original_page) == functions
    assert functions[1] == "pre-chorus"


def test_page_of_another_analysis_offers_the_corrected_sections(open_page, tmp_path):
    original_page = open_page(render_html(make_structure()))
    other_html = render_html(make_structure("ABCABD"))
    expect(open_page(other_html, beside=original_page).locator("#backup")).to_be_hidden()
    press_keys(original_page, "e n . Shift+F")
    rename_type(original_page, "C", "Tune")
    other_page = open_page(other_html, beside=original_page)
    corrected = make_structure("ABCABD").with_sections(download_file(other_page, "#save-backup", tmp_path))
    assert corrected.best.times.tolist() == [0, 18, 32, 48, 64, 80, 96]
    assert corrected.best.names == ["A", "B", "A", "B", "Tune", "B"]
    assert corrected.best.functions == get_functions(original_page)
    expect(open_page(render_html(corrected), beside=original_page).locator("#backup")).to_be_hidden()
    original_page.click("#reset")
    expect(open_page(other_html, beside=original_page).locator("#backup")).to_be_hidden()


def test_two_tabs_share_names_and_edits(open_page, demo_html):
    first = open_page(demo_html)
    second = open_page(demo_html, beside=first)
    rename_type(first, "A", "Named A")
    press_keys(first, "e n .")
    second.wait_for_function("() => state.canUndo")
    rename_type(second, "B", "Named B")
    press_keys(second, "e n n ,")
    expect(first.get_by_label("Name of B")).to_have_value("Named B")
    first.wait_for_function("() => state.level.times[2] === 30")
    reload_page(first)
    assert get_names(first) == ["Named A", "Named B", ""]
    assert get_form(first) == get_form(second) == "0 A, 18 B, 30 A, 48 B, 64 C, 80 B"


def test_rejected_storage_shows_warning_until_jams_is_downloaded(open_page, demo_html, tmp_path):
    page = open_page(demo_html, script=REJECT_STORAGE_SCRIPT)
    press_keys(page, "] [")
    expect(page.locator("#unsaved")).to_be_hidden()
    press_keys(page, "e n . .")
    rename_type(page, "A", "Verse")
    download_file(page, "#save-lab", tmp_path)
    expect(page.locator("#unsaved")).to_be_visible()
    level = read_reference(download_file(page, "#save-jams", tmp_path))
    assert (level.names[0], level.times[1]) == ("Verse", 20)
    expect(page.locator("#unsaved")).to_be_hidden()


def test_names_stored_by_version_0_1_are_shown_or_suggested(open_page):
    page = open_with_storage(open_page, VERSION_0_1_STORAGE)
    assert get_names(page) == ["", "", "Middle 8"]
    expect(page.locator("#earlier-names > option")).to_have_attribute("value", "Of another analysis")


def test_edits_names_and_preferences_stored_by_version_0_2_are_restored(open_page):
    page = open_with_storage(open_page, VERSION_0_2_STORAGE)
    assert page.evaluate("[state.level.index, state.snap, document.documentElement.dataset.theme]") == [
        2,
        "beats",
        "dark",
    ]
    assert get_form(page) == "0 A, 20 B, 24 D, 32 A, 64 C, 80 B"
    assert get_functions(page) == ["intro", "bridge", "bridge", "intro", "bridge", "chorus"]
    assert get_form(page, 2) == "0 A1, 8 A2, 20 B1, 24 D, 32 A1, 40 A2, 48 A3, 56 A4, 64 C1, 72 C2, 80 B1, 88 B2"
    assert get_functions(page, 2) == [*["intro"] * 2, *["bridge"] * 2, *["intro"] * 4, *["bridge"] * 2, *["chorus"] * 2]
    expect(page.get_by_label("Name of A3")).to_have_value("Pickup")
    press_keys(page, "e y")
    assert "47.5 A3" in get_form(page, 2)
    press_keys(page, "[")
    assert get_names(page) == ["Intro 1", "", "Drop", ""]
    press_keys(page, "z " * 8)
    reload_page(page)
    assert get_form(page) == "0 A, 16 B, 32 A, 48 B, 64 C, 80 B"
