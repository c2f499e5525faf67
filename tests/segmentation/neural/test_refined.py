"""The default method on single songs."""

from dataclasses import replace

import numpy as np
import pytest

from msaf_scluster import FUNCTIONS, analyze, demo, segment
from msaf_scluster.extraction import extract_features
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.segmentation.methods import classify_segment_functions, label_segments
from msaf_scluster.segmentation.neural import model_file
from msaf_scluster.segmentation.neural.estimator import Estimator
from msaf_scluster.segmentation.neural.levels import cluster_spectrally
from msaf_scluster.segmentation.neural.song import Song
from msaf_scluster.settings import Settings


def assert_form(level, form, times, tolerance=1e-9):
    assert "".join(level.names) == form.upper()
    np.testing.assert_allclose(level.times, times, atol=tolerance)


@pytest.mark.parametrize("form", ["ABABCB", "AABABCBB", "ABABCBb"], ids=["simple", "verses in a row", "key change"])
def test_synthetic_form_recovered_exactly(make_features, form):
    features, times = make_features(form)
    assert_form(segment(*features).best, form, times)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("ABABCB", {}),
        ("AABABCBb", {}),
        ("ABABCB", {"tempo": 100, "metre": 3}),
        ("ABCABC", {}),
        ("ABABCB", {"tempo": 72}),
    ],
)
@pytest.mark.slow
def test_form_recovered_from_synthesized_audio(form, options):
    samples, times = demo.synthesise(form, **options)
    assert_form(analyze(samples, sr=demo.SAMPLE_RATE).best, form, times, 0.15)


@pytest.mark.slow
def test_spurious_boundaries_have_lower_confidence():
    samples, times = demo.synthesise("ABCABC", tempo=72)
    result = analyze(samples, sr=demo.SAMPLE_RATE).best
    is_true = np.abs(result.times[:-1, None] - times).min(axis=1) < 0.15
    assert is_true.sum() == 6
    assert result.confidence[is_true].min() > 0.8
    assert result.confidence[~is_true].max(initial=0) < 0.5


@pytest.mark.slow
def test_marginal_phrase_decision_lowers_confidence():
    song = Song(extract_features(demo.synthesise()[0], sr=demo.SAMPLE_RATE), model_file.load_model(None))
    probability = Estimator(song).phrase_probability

    def estimate_with_threshold(threshold):
        model = replace(song.model, thresholds=song.model.thresholds | {"by_phrase": threshold})
        return Estimator(replace(song, model=model)).estimate_structure(np.array([0, len(song.beats)]))

    certain = estimate_with_threshold(probability / 1000)
    marginal = estimate_with_threshold(probability * 0.99)
    only_phrases = np.flatnonzero(~np.isin(certain.phrases.bounds, certain.sections.bounds))
    assert len(only_phrases)
    assert (marginal.phrases.confidence[only_phrases] < 0.7 * certain.phrases.confidence[only_phrases]).all()
    assert marginal.expected_score < certain.expected_score - 0.05


def test_demo_song_has_documented_confidence(analyze_demo):
    assert analyze_demo().confidence == pytest.approx(0.97, abs=0.015)
    assert analyze_demo().best.confidence.min() > 0.9


def test_half_and_double_tempo_give_same_form(make_features):
    (harmony, timbre, edges), times = make_features("ABABCB")
    halved = BeatFeatures(harmony, timbre, edges).pool_rows(np.arange(0, len(edges), 2))
    assert_form(segment(halved.harmony, halved.timbre, halved.edges).best, "ABABCB", times)
    doubled = harmony.repeat(2, axis=0), timbre.repeat(2, axis=0), np.linspace(0, edges[-1], 2 * len(harmony) + 1)
    assert_form(segment(*doubled).best, "ABABCB", times)


def test_link_to_another_key_marked_transposed(make_features):
    graph = segment(*make_features("ABCbA")[0]).graph
    assert graph.transposed[48, 112]
    assert graph.repetition[16, 144] > 0
    assert not graph.transposed[16, 144]


@pytest.mark.parametrize("types", range(1, 7))
def test_requested_type_count_is_returned(make_features, types):
    structure = segment(*make_features("ABCDEFABCF")[0], types=types)
    assert structure.best.types == types


def test_given_segments_labeled_from_all_their_beats(make_features):
    features, times = make_features("ABACBb")
    times = times - np.r_[0, np.ones(len(times) - 2), 0]  # Each now opens with two beats of the section before.
    assert label_segments(BeatFeatures(*features), times, Settings()).tolist() == [0, 1, 0, 2, 1, 1]


@pytest.mark.parametrize("offset", [1e6 * np.eye(12)[3], -1e6 * np.eye(12)[3], 1e6], ids=["up", "down", "all"])
def test_result_is_invariant_to_harmony_offset(make_features, offset):
    (harmony, timbre, edges), times = make_features("ABABCB")
    assert_form(segment(harmony + offset, 0 * timbre, edges).best, "ABABCB", times)


@pytest.mark.parametrize("beats", [np.arange(0, 48, 0.5), np.r_[0:20:0.5, 70:96:0.5]], ids=["half", "gap"])
@pytest.mark.slow
def test_partial_given_beats_are_completed(beats):
    samples, times = demo.synthesise()
    assert_form(analyze(samples, sr=demo.SAMPLE_RATE, beats=beats).best, "ABABCB", times, 0.15)


def test_section_without_pulse_gets_no_function(make_demo_audio):
    beats = extract_features(make_demo_audio(), sr=demo.SAMPLE_RATE)
    has_pulse = (beats.edges[:-1] < 32) | (beats.edges[:-1] > 47.9)
    beats = replace(beats, pulse=replace(beats.pulse, is_beat=beats.pulse.is_beat & has_pulse))
    result = classify_segment_functions(beats, np.arange(0, 97, 16), Settings())
    assert [(*FUNCTIONS, "")[index] for index in result[:4]] == ["verse", "chorus", "", "chorus"]


def test_noise_has_no_functions_beats_or_confidence():
    result = analyze(np.random.default_rng(0).normal(size=60 * demo.SAMPLE_RATE), sr=demo.SAMPLE_RATE)
    assert (set(result.best.functions), len(result.beats), result.confidence) == ({""}, 0, 0)


@pytest.mark.parametrize(("tempo", "metre"), [(120, 4), (100, 3)])
def test_sections_start_on_downbeats(tempo, metre):
    result = analyze(demo.synthesise(tempo=tempo, metre=metre)[0], sr=demo.SAMPLE_RATE)
    assert result.tempo == pytest.approx(tempo, rel=0.005)
    np.testing.assert_allclose(result.downbeats, np.arange(48) * metre * 60 / tempo, atol=0.07)
    assert np.isin(result.best.times[1:-1], result.downbeats).all()


def test_spectral_clustering_recovers_noisy_blocks():
    labels = np.array([0, 1, 2, 1, 2, 3, 2, 2])
    noise = np.random.default_rng(0).uniform(0, 0.1, (8, 8))
    assert cluster_spectrally(np.abs((labels[:, None] == labels) - noise - noise.T)).tolist() == labels.tolist()
