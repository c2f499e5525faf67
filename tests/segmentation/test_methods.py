"""Properties that hold for any features, with either method."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import analyze, demo, segment
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.segmentation.methods import label_segments
from msaf_scluster.settings import METHODS, Settings

pytestmark = pytest.mark.filterwarnings("error")
SEEDED = settings(max_examples=30, deadline=None, derandomize=True, database=None)
FORMS = st.text("ABCDab", min_size=1, max_size=9)
SEEDS = st.integers(0, 1000)


def assert_well_formed(structure, duration):
    assert np.isfinite(structure.embedding).all()
    for level in structure.levels:
        assert (level.times[0], level.times[-1]) == (0, duration)
        assert (np.diff(level.times) > 0).all()
        assert len(level.labels) == len(level.times) - 1
        assert list(dict.fromkeys(level.labels)) == list(range(level.types))
    if structure.settings.method == "refined":
        assert 1 <= len(structure.levels) <= structure.settings.levels
        assert structure.settings.levels == 1 or len(structure.levels[0].labels) == 1
        for coarse, fine in pairwise(structure.levels):
            assert set(coarse.times) < set(fine.times)
            parents = coarse.labels[np.searchsorted(coarse.times, fine.times[:-1], side="right") - 1]
            assert len(set(zip(fine.labels, parents, strict=True))) == fine.types


def summarize_levels(structure):
    return structure.best_index, [(level.times.tolist(), level.names) for level in structure.levels]


@SEEDED
@given(FORMS, SEEDS, st.floats(0, 1), st.none() | st.integers(1, 20), st.integers(1, 14), st.floats(0.2, 1.5))
@pytest.mark.slow
def test_levels_span_song_and_nest(make_features, form, seed, noise, types, levels, period):
    features, times = make_features(form, seed=seed, noise=noise, period=period)
    structure = segment(*features, types=types, levels=levels)
    assert_well_formed(structure, times[-1])
    assert structure.best.types <= (types or np.inf)
    assert all((np.diff(np.searchsorted(features[2], level.times))[1:-1] >= 4).all() for level in structure.levels)


@settings(SEEDED, max_examples=8)
@given(st.lists(FORMS, min_size=6, max_size=12), st.none() | st.integers(1, 40), st.integers(1, 14))
@pytest.mark.slow
def test_levels_of_long_recording_nest(make_features, songs, types, levels):
    rows = zip(*(make_features(form, seed=i % 5, noise=0.3)[0][:2] for i, form in enumerate(songs)), strict=True)
    harmony, timbre = map(np.vstack, rows)
    structure = segment(harmony, timbre, np.arange(len(harmony) + 1.0), types=types, levels=levels)
    assert_well_formed(structure, len(harmony))
    assert structure.best.types <= (types or np.inf)


@pytest.mark.parametrize("method", METHODS)
@settings(SEEDED, max_examples=8)
@given(FORMS, SEEDS, st.integers(-40, 40), st.integers(-40, 40))
@pytest.mark.slow
def test_result_is_invariant_to_feature_scale(make_features, method, form, seed, first, second):
    (harmony, timbre, edges), _ = make_features(form, seed=seed, noise=0.2)
    scaled = segment(harmony * 16.0**first, timbre * 16.0**second, edges, method=method)
    assert summarize_levels(scaled) == summarize_levels(segment(harmony, timbre, edges, method=method))


@pytest.mark.parametrize("method", METHODS)
@settings(SEEDED, max_examples=15)
@given(FORMS, st.lists(st.floats(0, 1), max_size=12))
@pytest.mark.slow
def test_given_segments_get_one_label_each(make_features, method, form, fractions):
    features, times = make_features(form)
    labels = label_segments(BeatFeatures(*features), times[-1] * np.sort([0, *fractions, 1]), Settings(method))
    assert len(labels) == len(fractions) + 1
    assert list(dict.fromkeys(labels)) == list(range(labels.max() + 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_zero_to_forty_beats_give_well_formed_levels(method):
    rng = np.random.default_rng(0)
    for n in range(41):
        edges = 0.3 + 0.5 * np.arange(n + 1)
        structure = segment(rng.random((n, 12)), rng.random((n, 13)), edges, method=method, types=n % 7 or None)
        assert_well_formed(structure, edges[-1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("widths", [(1, 1), (6, 2), (84, 20), (192, 40)])
def test_any_feature_width_gives_well_formed_levels(make_features, method, widths):
    (*rows, edges), _ = make_features("ABAB")
    rng = np.random.default_rng(0)
    harmony, timbre = (x @ rng.normal(size=(x.shape[1], width)) for x, width in zip(rows, widths, strict=True))
    assert_well_formed(segment(harmony, timbre, edges, method=method), edges[-1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("period", [1, 2, 4, 16])
def test_exact_loop_gives_well_formed_levels(method, period):
    rows = np.tile(np.random.default_rng(0).random((period, 12)), (480 // period, 1))
    structure = segment(rows, rows, np.arange(481) / 2, method=method)
    assert_well_formed(structure, 240)
    assert method == "paper" or structure.best.types == 1


@pytest.mark.slow
def test_segment_imports_neither_msaf_nor_decoder(python):
    code = "import sys, numpy, msaf_scluster; x = numpy.eye(50); msaf_scluster.segment(x, x, range(51))"
    assert python(f"{code}; print({{'msaf', 'librosa', 'av'}} & set(sys.modules))") == "set()"


def test_frame_rate_input_gives_sections_without_beats(make_features):
    (harmony, timbre, edges), _ = make_features("ABABCB")
    result = segment(harmony.repeat(10, axis=0), timbre.repeat(10, axis=0), np.linspace(0, edges[-1], 1921))
    assert (result.best.names, len(result.beats), result.tempo) == (list("ABABCB"), 0, None)


def test_tempo_of_two_songs_is_the_most_common_one(make_features):
    (harmony, timbre, _), _ = make_features("ABABCB")
    edges = np.append(0, np.repeat([60 / 95, 60 / 87], [98, 94]).cumsum())
    assert segment(harmony, timbre, edges).tempo == pytest.approx(95, abs=0.1)


@pytest.mark.parametrize("step", [0.5, 0.125])
def test_given_downbeats_kept_in_silence_and_on_fine_grid(make_demo_audio, step):
    downbeats = np.arange(2, 104, 2)
    result = analyze(make_demo_audio(4, 5), sr=demo.SAMPLE_RATE, beats=np.arange(step, 105, step), downbeats=downbeats)
    assert np.isin(downbeats, result.downbeats).all()
