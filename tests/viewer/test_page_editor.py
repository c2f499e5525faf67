"""Editing boundaries, types and functions in the page."""

from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from page_actions import (
    RECORD_TEXTS_SCRIPT,
    click_band,
    drag_boundary,
    get_form,
    get_functions,
    get_names,
    get_point,
    press_keys,
    reload_page,
    wait_for_playhead,
)
from playwright.sync_api import expect
from synthetic_pages import make_structure, render_html, replace_sections

pytestmark = pytest.mark.slow

ORIGINAL_FORM = "0 A, 16 B, 32 A, 48 B, 64 C, 80 B"


def test_edit_keys_and_drags_do_nothing_while_editor_is_closed(page):
    expect(page.locator("#editor")).to_be_hidden()
    press_keys(page, "n s m t f . k")
    drag_boundary(page, 16, 20)
    assert get_form(page) == ORIGINAL_FORM


@pytest.mark.parametrize(("snap", "expected_time"), [("bars", 20), ("beats", 20.5), ("freely", 20.7)])
def test_dragged_boundary_snaps_and_moves_on_finer_level(page, snap, expected_time):
    page.click("#edit")
    page.select_option("#snap", snap)
    drag_boundary(page, 16, 20.7)
    starts = [page.evaluate(f"state.levels[{level}].times") for level in (1, 2)]
    assert starts[0][1] == pytest.approx(expected_time, abs=0.1 * (snap == "freely"))
    assert starts[1][:4] == [0, 8, starts[0][1], 24]
    page.click("#undo")
    assert get_form(page) == ORIGINAL_FORM


def test_drag_stops_before_adjacent_boundary_and_escape_cancels_it(page):
    page.click("#edit")
    drag_boundary(page, 16, 60)
    assert get_form(page).startswith("0 A, 30 B, 32 A")
    page.mouse.move(*get_point(page, 48))
    page.mouse.down()
    page.mouse.move(*get_point(page, 56))
    assert "56 B" in get_form(page)
    press_keys(page, "Escape")
    page.mouse.up()
    assert "48 B" in get_form(page)


def test_touch_drags_selects_and_splits(open_page, demo_html):
    page = open_page(demo_html, viewport={"width": 390, "height": 900}, has_touch=True, is_mobile=True)
    page.tap("#edit")
    session = page.context.new_cdp_session(page)
    for kind, time in (("touchStart", 34), ("touchMove", 36), ("touchMove", 38), ("touchEnd", None)):
        points = [dict(zip("xy", get_point(page, time), strict=True))] if time else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.touchscreen.tap(*get_point(page, 72))
    page.tap("#split")
    assert get_form(page) == "0 A, 16 B, 36 A, 48 B, 64 C, 72 C, 80 B"


def test_mouse_splits_retypes_sets_function_and_merges(page):
    page.click("#edit")
    page.mouse.dblclick(*get_point(page, 28.3))
    page.select_option("#type", label="New type")
    page.select_option("#function", "instrumental")
    click_band(page, 1, 70)
    page.select_option("#type", "A")
    click_band(page, 1, 56)
    page.click("#merge")
    assert get_form(page) == "0 A, 16 B, 28 D, 32 A, 64 A, 80 B"
    assert get_functions(page) == ["verse", "chorus", "instrumental", "verse", "verse", "chorus"]
    assert get_form(page, 2).startswith("0 A1, 8 A2, 16 B1, 24 B2, 28 D, 32 A1, 40 A2, 48 A5, 56 A6, 64 A3")
    assert get_functions(page, 2)[4:] == ["instrumental", *["verse"] * 6, "chorus", "chorus"]
    assert len(set(page.evaluate("state.level.types.map(({ color }) => color)"))) == 3


def test_keyboard_edits_can_be_undone_after_reload(page):
    forms = [ORIGINAL_FORM]
    for keys, expected_prefix in [
        ("e n .", "0 A, 18 B, 32"),
        ("g ,", "0 A, 17.5 B, 32"),
        ("ArrowRight s", "0 A, 17.5 B, 21 B, 32"),
        ("t", "0 A, 17.5 B, 21 C, 32"),
        ("n m", "0 A, 17.5 B, 21 A, 48"),
    ]:
        press_keys(page, keys)
        forms.append(get_form(page))
        assert forms[-1].startswith(expected_prefix), keys
    reload_page(page)
    expect(page.locator("#edit")).to_have_text("Edited")
    page.click("#edit")
    page.click("#reset")
    assert get_form(page) == ORIGINAL_FORM
    for expected in reversed(forms):
        press_keys(page, "Control+z")
        assert get_form(page) == expected
    press_keys(page, "Control+Shift+z y")
    assert get_form(page) == forms[2]


def test_boundary_moved_across_phrase_relabels_it(page):
    press_keys(page, "e n . . . .")
    assert get_form(page, 2).startswith("0 A1, 8 A2, 16 A3, 24 B2, 32")
    assert get_functions(page, 2)[:4] == ["verse", "verse", "verse", "chorus"]


def test_review_key_plays_across_each_doubtful_boundary(page):
    press_keys(page, "d")
    wait_for_playhead(page, 28.1, 32)
    expect(page.locator("#doubtful")).to_have_text("Next doubt (2)")
    press_keys(page, "d")
    wait_for_playhead(page, 60.1, 64)
    page.wait_for_function("() => !state.isPlaying && state.time >= 68 && state.cursor === 64")
    press_keys(page, "k d .")
    expect(page.locator("#doubtful")).to_have_text("No doubts")
    assert get_form(page) == ORIGINAL_FORM.replace("32", "34")


def test_loop_follows_edits_of_its_section(page):
    press_keys(page, "e n l ,")
    assert page.evaluate("[state.loop.start, state.loop.end]") == [14, 32]


def test_name_containing_function_sets_function_of_type(page):
    original_functions = get_functions(page)
    page.get_by_label("Name of B").fill("Outro")
    press_keys(page, "Escape")
    assert get_functions(page) == original_functions
    page.get_by_label("Name of A").fill("Prechorus 1")
    page.get_by_label("Name of B").click()
    expect(page.get_by_label("Name of A")).to_have_attribute("placeholder", "Pre-chorus")
    expect(page.get_by_label("Name of B")).to_be_focused()
    assert get_functions(page) == [name.replace("verse", "pre-chorus") for name in original_functions]
    press_keys(page, "Enter e z")
    assert get_functions(page) == original_functions


def test_click_that_leaves_name_field_still_plays_section(page):
    page.get_by_label("Name of A").fill("Intro")
    page.get_by_title("Play C from").click(delay=100)
    wait_for_playhead(page, 64, 70)
    expect(page.get_by_label("Name of A")).to_have_attribute("placeholder", "Intro")


def test_best_level_of_phrases_shows_functions_and_doubtful_boundaries(open_page):
    structure = make_structure()
    doubtful = replace(structure.levels[2], start_probability=np.full(12, 0.2))
    html = render_html(replace(structure, levels=(*structure.levels[:2], doubtful), best_index=2))
    page = open_page(html, script=RECORD_TEXTS_SCRIPT)
    assert {"?", "A1 · 4 bars"} <= set(page.evaluate("[...drawnTexts]"))


@pytest.fixture
def parts_page(open_page):
    """The form IABABCB at the parts level (row 1), with the editor open and the bridge corrected to pre-chorus."""
    page = open_page(render_html(make_structure("IABABCB", parts=[0, 1, 1, 1, 1, 2, 1])))
    page.click("#edit")
    click_band(page, 2, 88)
    page.select_option("#function", "pre-chorus")
    press_keys(page, "[")
    assert get_form(page) == "0 A, 16 C, 80 D, 96 C"
    return page


@pytest.mark.parametrize(
    ("keys", "expected_parts"),
    [
        ("m", ["intro", "", "chorus"]),
        ("n m", ["intro", "", ""]),
        (", ,", ["intro", "", "pre-chorus", "chorus"]),
        (", " * 12, ["intro", "", "", "chorus"]),
        ("t", ["intro", "", "pre-chorus", "chorus"]),
        ("Shift+T", ["intro", "", "pre-chorus", "chorus"]),
        ("ArrowRight s", ["intro", "", "pre-chorus", "pre-chorus", "chorus"]),
    ],
    ids=["merge", "merge_next", "move", "move_across_section", "retype", "retype_backwards", "split"],
)
def test_edits_of_parts_keep_functions_of_sections_and_phrases(parts_page, keys, expected_parts):
    parts_page.fill("#seek", "80")
    press_keys(parts_page, keys)
    for level in (2, 3):
        runs = [function for function, _ in groupby(get_functions(parts_page, level))]
        assert runs == ["intro", "verse", "chorus", "verse", "chorus", "pre-chorus", "chorus"]
    assert get_functions(parts_page, 1) == expected_parts


def test_dragging_or_naming_a_part_keeps_functions_of_its_sections(parts_page):
    expected = get_functions(parts_page, 2)
    drag_boundary(parts_page, 80, 74)
    parts_page.get_by_label("Name of C").fill("Verse and chorus")
    press_keys(parts_page, "Enter")
    assert get_form(parts_page) == "0 A, 16 C, 74 D, 96 C"
    assert get_functions(parts_page, 2) == expected


def test_moving_a_section_boundary_keeps_the_corrected_function_of_its_phrase(page):
    press_keys(page, "e n ] f [ ,")
    assert get_functions(page, 2)[:4] == ["verse", "verse", "bridge", "chorus"]


@pytest.mark.parametrize(("key", "expected"), [("t", "B C silence D A B"), ("Shift+T", "D silence C B A D")])
def test_type_key_cycles_through_every_type_and_one_new_type(open_page, key, expected):
    page = open_page(render_html(replace_sections(make_structure("IABABS"), type_names=("A", "B", "C", "silence"))))
    press_keys(page, "e")
    labels = []
    for _ in range(6):
        press_keys(page, key)
        labels.append(page.evaluate("state.level.sections[0].label"))
    assert labels == expected.split()


@pytest.mark.parametrize("keys", ["t Shift+T", "t t t t", "t n k p Shift+T"])
def test_returning_to_the_original_type_restores_its_function(open_page, keys):
    page = open_page(render_html(make_structure("IABAB")))
    expected = [(get_form(page, level), get_functions(page, level)) for level in range(3)]
    press_keys(page, f"e {keys}")
    assert [(get_form(page, level), get_functions(page, level)) for level in range(3)] == expected


def test_new_type_does_not_inherit_name_of_discarded_type(page):
    press_keys(page, "e n")
    page.select_option("#type", label="New type")
    page.get_by_label("Name of D").fill("Drop")
    press_keys(page, "Enter")
    page.select_option("#type", "B")
    press_keys(page, "n")
    page.select_option("#type", label="New type")
    assert get_names(page) == ["", "", "", ""]
    press_keys(page, "z z")
    assert get_names(page) == ["", "Drop", "", ""]


def test_relabeled_phrase_does_not_inherit_name_of_discarded_one(page):
    press_keys(page, "e n . . . . ]")
    page.get_by_label("Name of A3").fill("Pickup")
    press_keys(page, "Enter z z z z")
    page.fill("#seek", "32")
    press_keys(page, ", , , , ]")
    assert "24 A3" in get_form(page, 2)
    expect(page.get_by_label("Name of A3")).to_have_value("")


def test_double_click_on_merge_removes_one_boundary(page):
    press_keys(page, "e n n")
    page.dblclick("#merge")
    assert get_form(page) == "0 A, 16 B, 48 B, 64 C, 80 B"


REPLAY_SCRIPT = """async (choices) => {
    const { applyEdit } = await import("#editor/edits");
    const { generateLabel } = await import("#editor/nesting");
    const { originalLevels, buildLevelBands } = await import("#levels");
    let levels = originalLevels;
    for (const [kind, level, position, amount] of choices) {
        const { start, parent } = levels[level][position % levels[level].length];
        const labels = levels[level].filter((segment) => segment.parent === parent).map(({ label }) => label);
        labels.push(generateLabel(parent, (label) => levels.flat().some((segment) => segment.label === label)));
        const details = { to: start + (amount - 30) / 2, label: labels[amount % labels.length], function: "outro" };
        levels = applyEdit(levels, { kind, level, time: kind === "split" ? position / 2 : start, ...details });
    }
    const describeSection = ({ start, label, type }) => [start, label, type.color];
    return buildLevelBands(levels).map(({ sections }) => sections.map(describeSection));
}"""
EDIT_STRATEGY = st.tuples(
    st.sampled_from(["move", "split", "merge", "retype", "function", "keep"]),
    *(st.integers(0, maximum) for maximum in (3, 192, 60)),
)


def test_random_edits_keep_levels_nested(open_page):
    page = open_page(render_html(make_structure(parts=[0, 0, 0, 0, 1, 0])))

    @settings(derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.lists(EDIT_STRATEGY, min_size=4, max_size=25))
    def check_nesting(choices):
        levels = page.evaluate(REPLAY_SCRIPT, choices)
        starts = [[start for start, _, _ in level] for level in levels]
        assert all(level[0] == 0 and np.diff([*level, 96]).min() > 0 for level in starts)
        assert all(set(coarse) <= set(fine) for coarse, fine in pairwise(starts))
        assert all(color for level in levels for _, _, color in level)
        for start, label, _ in levels[3]:
            assert label.rstrip("0123456789") == levels[2][np.searchsorted(starts[2], start, side="right") - 1][1]

    check_nesting()
