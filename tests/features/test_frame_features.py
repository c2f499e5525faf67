"""Silence trimming, pooling, and the chunked computation of frame features."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import demo, progress
from msaf_scluster.extraction import pool_beat_features
from msaf_scluster.features.frames import SilenceTrimmer, extract_frames
from msaf_scluster.features.pooling import average_between_indices

seeded_examples = settings(derandomize=True, deadline=None, max_examples=40, database=None)


@seeded_examples
@given(st.integers(0, 500), st.integers(0, 500), st.lists(st.integers(0, 2000), max_size=8), st.floats(1e-6, 1e3))
def test_trimming_is_independent_of_gain_and_block_sizes(leading_count, trailing_count, split_indices, gain):
    dither = np.random.default_rng(0).normal(0, 1e-5, 1000)
    samples = gain * np.concatenate([dither[:leading_count], np.linspace(0.1, 1, 1000), dither[:trailing_count]])
    trimmer = SilenceTrimmer(rate=10)
    trimmed = np.concatenate(list(trimmer.trim_blocks(np.split(samples, sorted(split_indices)))))
    assert np.array_equal(trimmed, samples[leading_count:])
    assert (trimmer.start, trimmer.stop) == pytest.approx((leading_count / 10, leading_count / 10 + 100))


@seeded_examples
@given(st.sets(st.integers(0, 80), min_size=2))
def test_fractional_average_equals_average_of_repeated_rows(quarter_indices):
    rows = np.random.default_rng(0).normal(size=(20, 3))
    bounds = np.array(sorted(quarter_indices))
    expected = [segment.mean(axis=0) for segment in np.split(rows.repeat(4, axis=0), bounds)[1:-1]]
    np.testing.assert_allclose(average_between_indices(rows, bounds / 4), expected, atol=1e-9)


def test_chunk_size_does_not_change_features(monkeypatch):
    samples, _ = demo.synthesise("A")
    edges = np.arange(33) / 2
    expected = pool_beat_features(extract_frames(samples, sr=demo.SAMPLE_RATE), edges)
    monkeypatch.setattr(progress, "CHUNK_ROW_COUNT", 13)
    chunked = pool_beat_features(extract_frames(samples, sr=demo.SAMPLE_RATE), edges)
    for name in ("harmony", "timbre", "detail"):
        np.testing.assert_allclose(getattr(chunked, name), getattr(expected, name), atol=1e-4)


def test_pooling_on_other_edges_keeps_time_average():
    frames = extract_frames(demo.synthesise("A")[0], sr=demo.SAMPLE_RATE)
    fine = pool_beat_features(frames, np.arange(33) / 2)
    coarse = pool_beat_features(frames, np.array([0, 8.0, 16]))
    np.testing.assert_allclose(coarse.timbre, fine.timbre.reshape(2, 16, -1).mean(axis=1), atol=1e-2)


def test_detail_resolves_decay_within_each_beat():
    frames = extract_frames(demo.synthesise("A")[0], sr=demo.SAMPLE_RATE)
    loudness = pool_beat_features(frames, np.arange(33) / 2).detail[:, :, 0]
    assert (np.diff(loudness[:, :3]) < 0).all()
