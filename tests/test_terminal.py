"""The terminal output and its time format."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from msaf_scluster import Level
from msaf_scluster.colors import assign_section_colors
from msaf_scluster.terminal import print_structure
from msaf_scluster.text_formatting import format_time

MARKUP_TEXT = "[bold]$x_$ <b>&\x1b[2J曲.mp3"


def render_text(structure, title="", **options):
    text = io.StringIO()
    print_structure(Console(file=text, width=92, **options), structure, title)
    return text.getvalue()


@pytest.mark.parametrize(
    ("seconds", "decimals", "expected"),
    [
        (0, 0, "0:00"),
        (194.6, 0, "3:14"),
        (3599.96, 0, "1:00:00"),
        (59.999, 2, "1:00.00"),
        (61.25, 2, "1:01.25"),
    ],
)
def test_time_is_rounded_as_on_the_page(seconds, decimals, expected):
    assert format_time(seconds, decimals) == expected


def test_output_has_form_timeline_and_table(paper_structure):
    lines = render_text(paper_structure).splitlines()
    assert "A B A C B" in lines
    assert next(line for line in lines if line.startswith("> level 2")).split()[3:] == ["|A", "|B", "|A", "|C", "|B"]
    assert [line.split()[1] for line in lines[-5:]] == list("ABACB")


def test_sections_have_their_colors(paper_structure):
    red, green, blue = bytes.fromhex(assign_section_colors(paper_structure)[2][0][1:])
    text = render_text(paper_structure, force_terminal=True, color_system="truecolor", no_color=False)
    assert f"48;2;{red};{green};{blue}" in text


def test_output_marks_uncertain_boundaries_and_functions(demo_structure):
    lines = render_text(demo_structure).splitlines()
    assert "120 bpm in 4" in lines[0]
    assert "confidence 0.75" in lines[0]
    assert [line[2:10].strip() for line in lines[4:8]] == ["level 0", "parts", "sections", "phrases"]
    assert lines[6].split()[-6:] == ["|B", "chorus", ":C", "bridge?", "|B", "chorus"]
    assert lines[-2].split() == ["5", "C", "bridge?", "1:04.00", "1:20.00", "16.0", "s", "8", "?", "0.25"]


def test_different_tempi_give_a_range_and_a_column(demo_structure):
    beats = np.append(np.arange(0, 48, 0.5), np.arange(48, 96, 60 / 75.4))
    lines = render_text(replace(demo_structure, beats=beats, downbeats=beats[::4])).splitlines()
    assert "75-120 bpm" in lines[0]
    assert [line.split()[8] for line in lines[-6:]] == ["120"] * 3 + ["75.4"] * 3


def test_title_and_labels_are_not_interpreted(demo_structure):
    text = render_text(demo_structure.with_sections(Level.from_names([0, 96], [MARKUP_TEXT])), MARKUP_TEXT)
    assert text.startswith(MARKUP_TEXT.replace("\x1b", "\ufffd"))
    assert "\x1b" not in text


def test_long_recording_is_wrapped_to_show_every_type(paper_structure):
    levels = Level(np.array([0, 7200.0]), np.array([0])), Level(np.linspace(0, 7200, 301), np.arange(300) // 3)
    structure = replace(paper_structure, levels=levels, best_index=1, edges=paper_structure.edges * 90)
    timeline = render_text(structure).split("Section")[0]
    assert all(f"|{name} " in timeline for name in structure.best.names)
    assert "> level 1  300 sections of 100 types" in timeline


def test_labels_are_separated_in_a_timeline_without_colors(demo_structure):
    level = Level.from_names([0, 7.2, 14.4, 24, 96], ["chorus", "chorus", "pre-chorus", "verse"])
    assert "> sections |chor.|chor.|pre-ch.|verse " in render_text(demo_structure.with_sections(level))
