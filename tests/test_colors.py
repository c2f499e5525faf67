"""The colors of section types."""

import colorsys
from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb

from msaf_scluster import Level
from msaf_scluster.colors import SILENCE_COLOR, assign_section_colors
from msaf_scluster.level import SILENCE_INDEX, renumber_labels


def assign_colors(structure, *levels, best_index=0):
    return assign_section_colors(replace(structure, levels=levels, best_index=best_index))


def test_subsection_keeps_the_hue_of_its_parent(paper_structure):
    coarse = Level(np.array([0, 40, 80.0]), np.arange(2))
    fine = Level(np.array([0, 10, 40, 70, 80.0]), np.arange(4))
    parents, children = assign_colors(paper_structure, coarse, fine)
    assert children[1:3] == parents
    assert len(set(children)) == 4
    hues = [colorsys.rgb_to_hsv(*to_rgb(color))[0] for color in children]
    assert abs(hues[0] - hues[1]) < 0.1
    assert abs(hues[2] - hues[3]) < 0.1
    assert abs(hues[1] - hues[2]) > 0.3


def test_short_first_section_does_not_take_the_first_color(paper_structure):
    (expected,) = assign_colors(paper_structure, Level(np.array([0, 40, 80.0]), np.arange(2)))
    (colors,) = assign_colors(paper_structure, Level(np.array([0, 1, 40, 80.0]), np.arange(3)))
    assert colors[1:] == expected


def test_silence_is_grey(demo_structure):
    functions = np.where(demo_structure.best.labels == 2, SILENCE_INDEX, 0)
    (colors,) = assign_colors(demo_structure, replace(demo_structure.best, function_indices=functions))
    assert [color == SILENCE_COLOR for color in colors] == [False, False, True]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=40), min_size=1, max_size=4), st.integers(0, 3))
def test_every_type_has_a_color_and_the_best_level_has_distinct_ones(paper_structure, label_lists, index):
    levels = [Level(np.linspace(0, 80, len(labels) + 1), renumber_labels(np.array(labels))) for labels in label_lists]
    best_index = index % len(levels)
    colors = assign_colors(paper_structure, *levels, best_index=best_index)
    assert [len(row) for row in colors] == [level.types for level in levels]
    assert len(set(colors[best_index])) == levels[best_index].types
