"""Beats, bars and tempo of generated audio, and the rows that they define."""

import json
import pickle

import numpy as np
import pytest
from mir_eval.beat import f_measure
from rhythm_signals import SAMPLE_RATE, render_rock

from msaf_scluster import InputError, analyze, demo
from msaf_scluster.extraction import compute_beat_features, extract_features, pool_beat_features
from msaf_scluster.features.frames import extract_frames
from msaf_scluster.rhythm import network
from msaf_scluster.rhythm.metre import find_downbeats


def render_song(form="AB", **options):
    return demo.synthesise(form, sr=SAMPLE_RATE, **options)[0]


def get_beats(features):
    return features.edges[:-1][features.pulse.is_beat]


def get_downbeats(features):
    return get_beats(features)[find_downbeats(features.pulse.downbeat_logits[features.pulse.is_beat])]


@pytest.fixture(scope="module")
def song_features():
    return extract_features(render_song(), sr=SAMPLE_RATE)


@pytest.mark.parametrize(("tempo", "metre"), [(84, 4), (120, 4), (103, 3), (144, 3)])
def test_song_has_expected_beats_bars_and_tempo(tempo, metre):
    structure = analyze(render_song("AB", tempo=tempo, metre=metre), sr=SAMPLE_RATE)
    beats = np.arange(16 * metre) * 60 / tempo
    assert f_measure(beats, structure.beats, 0.03) > 0.97
    assert f_measure(beats[::metre], structure.downbeats) > 0.95
    assert structure.tempo == pytest.approx(tempo, rel=0.003)


@pytest.mark.parametrize("tempo", [72, 150, 165, 170, 180])
def test_rock_is_neither_halved_nor_doubled(tempo):
    beats = np.arange(65) * 60 / tempo
    assert f_measure(beats[:-1], get_beats(extract_features(render_rock(beats), sr=SAMPLE_RATE))) > 0.97


@pytest.mark.parametrize(
    "periods",
    [
        np.repeat([0.6, 0.43], 48),
        np.geomspace(0.7, 0.38, 96),
        0.55 * (1 + 0.1 * np.sin(np.arange(96) / 3)),
    ],
    ids=["step", "accelerando", "rubato"],
)
def test_changing_tempo_is_followed(periods):
    beats = np.append(0, np.cumsum(periods))
    features = extract_features(render_rock(beats), sr=SAMPLE_RATE)
    assert f_measure(beats[:-1], get_beats(features)) > 0.97
    assert f_measure(beats[:-1:4], get_downbeats(features)) > 0.95


def test_pieces_an_octave_apart_in_tempo_keep_their_own_levels():
    slow = np.arange(33) * 0.8
    fast = np.arange(65) * 0.4
    features = extract_features(
        np.concatenate([render_rock(slow), np.zeros(3 * SAMPLE_RATE), render_rock(fast)]), sr=SAMPLE_RATE
    )
    assert f_measure(np.append(slow[:-1], slow[-1] + 3 + fast[:-1]), get_beats(features)) > 0.97
    silent = np.flatnonzero(features.pulse.is_silent)
    assert features.edges[[silent[0], silent[-1] + 1]] == pytest.approx([slow[-1], slow[-1] + 3], abs=0.1)
    assert not features.pulse.is_beat[silent].any()


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(20 * SAMPLE_RATE),
        np.random.default_rng(0).standard_normal(20 * SAMPLE_RATE),
        np.sin(np.arange(20 * SAMPLE_RATE) / 5),
    ],
    ids=["silence", "noise", "tone"],
)
def test_sound_without_a_pulse_has_even_rows_and_no_beats(samples):
    structure = analyze(samples, sr=SAMPLE_RATE)
    assert (len(structure.beats), len(structure.downbeats), structure.tempo) == (0, 0, None)
    assert np.diff(extract_features(samples, sr=SAMPLE_RATE).edges) == pytest.approx(0.5, abs=0.01)


def test_beats_stop_where_noise_follows_the_music():
    music = render_song()
    beats = get_beats(
        extract_features(np.append(music, np.random.default_rng(0).normal(0, 0.1, 20 * SAMPLE_RATE)), sr=SAMPLE_RATE)
    )
    assert beats[-1] == pytest.approx(len(music) / SAMPLE_RATE, abs=3)  # The pulse continues for one bar.


def test_minutes_of_dither_before_the_music_are_silence():
    features = extract_features(
        np.append(np.random.default_rng(0).normal(0, 3e-5, 70 * SAMPLE_RATE), render_song("A")), sr=SAMPLE_RATE
    )
    assert features.edges[features.pulse.is_silent.argmin()] == pytest.approx(70, abs=0.06)
    assert get_beats(features)[0] == pytest.approx(70, abs=0.06)


@pytest.mark.parametrize("dither", [0, 3e-5])
@pytest.mark.parametrize(("before", "after"), [(0.01, 0), (0, 0.01), (2, 0), (0.737, 15), (15, 2)])
@pytest.mark.slow
def test_silence_at_the_ends_only_shifts_the_rows(song_features, before, after, dither):
    lead = np.random.default_rng(0).normal(0, dither, round(before * SAMPLE_RATE))
    tail = np.random.default_rng(0).normal(0, dither, round(after * SAMPLE_RATE))
    padded = extract_features(np.concatenate([lead, render_song(), tail]), sr=SAMPLE_RATE)
    sound_rows = np.flatnonzero(~padded.pulse.is_silent)
    music = padded.slice_rows(sound_rows[0], sound_rows[-1] + 1)
    assert music.edges - before == pytest.approx(song_features.edges, abs=0.002)
    assert (music.pulse.is_beat == song_features.pulse.is_beat).all()
    for name in ("harmony", "timbre", "detail"):
        assert getattr(music, name) == pytest.approx(getattr(song_features, name), abs=0.02)
    assert not padded.pulse.is_beat[padded.pulse.is_silent].any()


def test_downbeats_are_found_among_given_beats():
    beats = np.arange(1, 64) * 0.5 + 0.04  # Late, as MSAF's are.
    structure = analyze(render_song(), sr=SAMPLE_RATE, beats=beats)
    assert structure.beats == pytest.approx(beats)
    assert structure.downbeats == pytest.approx(beats[3::4])


@pytest.mark.parametrize("beats", [np.arange(64) * 0.5, None])
def test_given_downbeats_override_the_tracker(beats):
    downbeats = np.arange(1, 64, 3) * 0.5
    assert analyze(render_song(), sr=SAMPLE_RATE, beats=beats, downbeats=downbeats).downbeats == pytest.approx(
        downbeats
    )


@pytest.mark.parametrize(
    ("downbeats", "message"), [([2, 1], "downbeats must increase"), ([1, 99], "downbeats continue to 99")]
)
def test_invalid_downbeats_are_rejected(downbeats, message):
    with pytest.raises(InputError, match=message):
        analyze(render_song("A"), sr=SAMPLE_RATE, downbeats=downbeats)


def test_pickled_frames_give_the_same_rows_and_accept_other_edges(song_features):
    frames = pickle.loads(pickle.dumps(extract_frames(render_song(), sr=SAMPLE_RATE)))
    assert (compute_beat_features(frames).timbre == song_features.timbre).all()
    assert (compute_beat_features(frames).edges == song_features.edges).all()
    bars = pool_beat_features(frames, np.arange(17) * 2.0)
    assert bars.pulse.is_beat.all()
    assert np.median(bars.pulse.downbeat_logits) > 0


def test_chunked_activations_equal_unchunked(monkeypatch):
    frames = extract_frames(render_song("ABC"), sr=SAMPLE_RATE)
    whole = network.compute_activations(frames)
    monkeypatch.setattr(network, "CHUNK_FRAMES", 600)
    for chunked, expected in zip(network.compute_activations(frames), whole, strict=True):
        np.testing.assert_allclose(chunked, expected, atol=0.02)


def test_default_weights_are_small_and_have_a_manifest():
    assert network.WEIGHTS_FILE.stat().st_size < 600_000
    with np.load(network.WEIGHTS_FILE, allow_pickle=False) as archive:
        assert json.loads(archive[network.MANIFEST_KEY].item())["format"] == 1
