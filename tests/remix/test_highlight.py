"""The choice of the highlight."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import FUNCTIONS, InputError, Level


def replace_sections(song, **fields):
    return replace(song, levels=(replace(song.best, **fields), *song.levels[1:]))


def test_highlight_is_loudest_chorus(song):
    assert song.highlight(15) == song.at_level("phrases").highlight(15) == (48, 63)
    assert replace(song, loudness=np.repeat([0, 1.0, 0, 0, 0, 0], 32)).highlight(30) == (16, 46)


def test_highlight_skips_doubtful_chorus_before_certain_one(song):
    functions = np.array([FUNCTIONS.index(name) for name in ["verse", "chorus", "chorus", "verse", "bridge", "verse"]])
    confidences = np.array([0.9, 0.5, 0.95, 0.9, 0.9, 0.9])
    assert replace_sections(song, function_indices=functions, function_confidence=confidences).highlight(10) == (32, 42)


def test_highlight_prefers_sung_chorus(song):
    assert replace(song, voice_probability=np.repeat([1.0, 0, 1, 0, 1, 1], 32)).highlight(15) == (80, 95)


def test_corrected_function_overrides_model_probability(song):
    probabilities = np.eye(len(FUNCTIONS))[song.best.function_indices].repeat(32, axis=0)
    functions = np.array([FUNCTIONS.index(name) for name in ["verse", "chorus", "outro"]])
    corrected = replace(song, function_probability=probabilities).with_sections(
        Level(np.array([0, 64, 80, 96.0]), np.arange(3), function_indices=functions)
    )
    assert corrected.highlight(15) == (64, 79)


def test_chorus_with_pickup_starts_on_downbeat(song):
    assert replace(song, downbeats=song.downbeats + 0.5).highlight(15) == (48.5, 63.5)


def test_highlight_covers_all_of_short_final_chorus(song):
    functions = np.array([FUNCTIONS.index(name) for name in ["verse"] * 4 + ["bridge", "chorus"]])
    assert replace_sections(song, function_indices=functions).highlight(30) == (66, 96)


def test_highlight_without_functions_is_most_repeated_passage(song):
    assert replace(replace_sections(song, function_indices=None), loudness=None).highlight(16) == (16, 32)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.floats(0.01, 200))
def test_highlight_has_requested_length_within_song(song, seconds):
    for structure in (song, replace(replace_sections(song, function_indices=None), downbeats=np.zeros(0))):
        start, end = structure.highlight(seconds)
        assert 0 <= start < end <= structure.duration
        assert end - start == pytest.approx(min(seconds, structure.duration))


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "30"])
def test_invalid_length_is_rejected(song, seconds):
    with pytest.raises(InputError, match="seconds must be"):
        song.highlight(seconds)
