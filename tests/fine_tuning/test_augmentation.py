"""The variants of a track that the networks are trained on."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from msaf_scluster import FUNCTIONS, Level
from msaf_scluster.features.beat_features import BeatActivity, BeatFeatures
from msaf_scluster.features.pooling import pool_frames
from msaf_scluster.fine_tuning.augmentation import VARIANTS, make_variant
from msaf_scluster.fine_tuning.tracks import AnnotatedTrack

FORM = ["intro", "verse", "chorus", "verse", "chorus", "instrumental", "chorus", "outro"]


@pytest.fixture(scope="module")
def track():
    """An instrumental track with 32 beats in each section of `FORM`."""
    rows = np.random.default_rng(0).random((1024, 12))
    frames = BeatFeatures(rows, rows, np.arange(1025) / 8)

    def pool_with_pulse(pool, edges):
        zeros = np.zeros(len(edges) - 1)
        return replace(pool(edges), pulse=BeatActivity(zeros == 0, zeros, zeros > 0, voice=zeros + 0.01))

    pooler = partial(pool_with_pulse, partial(pool_frames, frames))
    sections = Level.from_names(16.0 * np.arange(9), FORM)
    return AnnotatedTrack(pooler(np.arange(257) / 2), pooler, sections)


def add_functions(track):
    indices = np.array([FUNCTIONS.index(name) for name in FORM])
    return replace(track, sections=replace(track.sections, function_indices=indices))


def make_variants(track, variant, count):
    return [make_variant(track, variant, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("variant", sorted(set(VARIANTS)))
def test_variant_is_consistent_and_track_is_unmodified(track, variant):
    before = np.column_stack([track.beats.harmony, track.beats.timbre, track.beats.voice])
    for song in make_variants(add_functions(track), variant, 8) + make_variants(
        replace(track, by_phrase=True), variant, 8
    ):
        assert song.beats.voice.shape == song.labels.shape == song.functions.shape == (len(song.beats),)
        assert ((song.beats.voice >= 0) & (song.beats.voice <= 1)).all()
        assert (np.diff(song.beats.edges) > 0).all()
    np.testing.assert_array_equal(np.column_stack([track.beats.harmony, track.beats.timbre, track.beats.voice]), before)


def test_extended_variant_adds_only_original_transitions(track):
    original = set(pairwise(track.sections.labels))
    for song in make_variants(track, "extended", 10):
        labels = song.labels[song.bounds[:-1]]
        assert 128 < song.beats.edges[-1] <= 2.6 * 128
        assert set(pairwise(labels)) == original


def test_simulated_voice_follows_functions(track):
    songs = [song for song in make_variants(add_functions(track), "noise", 40) if song.beats.voice.mean() > 0.2]
    voice = np.concatenate([song.beats.voice for song in songs])
    functions = np.concatenate([song.functions for song in songs])
    assert 10 < len(songs) < 30
    assert voice[functions == FUNCTIONS.index("verse")].mean() > 0.45
    assert voice[functions == FUNCTIONS.index("instrumental")].mean() < 0.3


def test_only_pieces_described_by_phrases_get_random_voice(track):
    """Otherwise the networks learn that every piece with a singer, or with a horn that resembles one, is pop."""

    def compute_sung_fraction(by_phrase):
        songs = make_variants(replace(track, by_phrase=by_phrase), "noise", 30)
        return np.mean([song.beats.voice.mean() > 0.3 for song in songs])

    assert compute_sung_fraction(by_phrase=False) < 0.1 < compute_sung_fraction(by_phrase=True) < 0.6
