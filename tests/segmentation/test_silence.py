"""Silence is excluded from the analysis and restored in the result."""

from dataclasses import replace

import numpy as np
import pytest

from msaf_scluster import FUNCTIONS, LEVEL_NAMES, Level, analyze, demo, segment
from msaf_scluster.extraction import extract_features
from msaf_scluster.features.beat_features import BeatActivity, BeatFeatures
from msaf_scluster.level import NO_FUNCTION, SILENCE_INDEX
from msaf_scluster.segmentation import nesting
from msaf_scluster.segmentation.methods import classify_segment_functions, label_segments
from msaf_scluster.segmentation.silence import NonSilentRows
from msaf_scluster.settings import Settings


def get_music_sections(level):
    return [(name, function) for name, function in zip(level.names, level.functions, strict=True) if name != "silence"]


def test_fade_into_silence_is_silence_on_every_level():
    is_silent = np.repeat([False, True, False], [20, 5, 20])
    rows = np.zeros((45, 1))
    non_silent = NonSilentRows(
        BeatFeatures(rows, rows, np.arange(46.0), pulse=BeatActivity(~is_silent, np.zeros(45), is_silent))
    )
    sections = replace(
        Level.from_names([0, 17, 20, 40], ["A", "silence", "B"]),
        function_indices=np.array([NO_FUNCTION, SILENCE_INDEX, NO_FUNCTION]),
        start_probability=np.ones(3),
    )
    for level in (nesting.merge_sections(sections, np.array([0, 0, 1])), sections):
        restored = non_silent.restore_level(level, sections)
        assert (restored.times.tolist(), restored.names) == ([0, 17, 25, 45], ["A", "silence", "B"])


@pytest.mark.parametrize(("before", "after"), [(0.01, 0), (0.7, 0), (2, 0), (0, 15), (15, 2)])
def test_padding_with_silence_leaves_sections_unchanged(analyze_demo, before, after):
    baseline = analyze_demo()
    result = analyze_demo(before, after)
    for name in LEVEL_NAMES:
        expected = baseline.at_level(name).best
        level = result.at_level(name).best
        assert get_music_sections(level) == get_music_sections(expected)
        assert np.abs(level.times[:, None] - before - expected.times[1:-1]).min(axis=0).max() < 0.02
        assert (level.functions[0] == "silence", level.functions[-1] == "silence") == (before >= 2, after >= 2)
    assert result.tempo == pytest.approx(baseline.tempo, abs=0.05)


def test_inner_silence_is_one_section_without_beats(make_demo_audio):
    result = analyze(
        np.insert(make_demo_audio(), 32 * demo.SAMPLE_RATE, np.zeros(20 * demo.SAMPLE_RATE)), sr=demo.SAMPLE_RATE
    )
    assert result.best.names == ["A", "B", "silence", "A", "B", "C", "B"]
    assert not ((result.beats > 32.5) & (result.beats < 51.5)).any()


def test_click_beside_silence_labeled_silence(make_demo_audio):
    click = np.random.default_rng(0).normal(0, 0.3, demo.SAMPLE_RATE // 50)
    silence = np.zeros(3 * demo.SAMPLE_RATE)
    result = analyze(np.concatenate([click, silence, make_demo_audio(), silence, click]), sr=demo.SAMPLE_RATE)
    assert result.best.names == ["silence", *"ABABCB", "silence"]


def test_highlight_skips_long_leading_silence(make_demo_audio):
    assert analyze(make_demo_audio(40)[: 60 * demo.SAMPLE_RATE], sr=demo.SAMPLE_RATE).highlight(30) == (30, 60)


def test_given_silent_segments_labeled_silence(make_demo_audio):
    beats = extract_features(make_demo_audio(5, 5), sr=demo.SAMPLE_RATE)
    times = np.r_[0, 5:102:16, 106]
    assert label_segments(beats, times, Settings()).tolist() == [0, 1, 2, 1, 2, 3, 2, 0]
    is_silence = classify_segment_functions(beats, times, Settings()) == FUNCTIONS.index("silence")
    assert np.flatnonzero(is_silence).tolist() == [0, 7]


def test_constant_padding_rows_labeled_silence(make_features):
    (harmony, timbre, _), _ = make_features("ABABCB")
    harmony = np.pad(harmony, ((20, 20), (0, 0)))
    timbre = np.pad(timbre, ((20, 20), (0, 0)), constant_values=-80)
    assert segment(harmony, timbre, np.arange(233) / 2).best.names == ["silence", *"ABABCB", "silence"]


def test_silent_input_labeled_silence():
    result = analyze(np.zeros(10 * demo.SAMPLE_RATE), sr=demo.SAMPLE_RATE)
    assert (result.best.functions, result.tempo, result.confidence) == (["silence"], None, 0)


def test_per_beat_curves_cover_silent_rows(analyze_demo):
    structure = analyze_demo(15, 2)
    row_count = len(structure.edges) - 1
    assert structure.boundary_probability.shape == structure.voice_probability.shape == (row_count,)
    assert structure.function_probability.shape == (row_count, len(FUNCTIONS))
    np.testing.assert_allclose(structure.function_probability.sum(axis=1), 1, atol=1e-5)
    assert (structure.function_probability[structure.edges[1:] < 15, SILENCE_INDEX] == 1).all()
    for level in structure.levels:
        np.testing.assert_array_equal(np.isnan(level.function_confidence), level.function_indices == NO_FUNCTION)
