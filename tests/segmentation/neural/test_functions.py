"""Naming sections: the order prior, decoding, and which pieces get names."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from msaf_scluster import FUNCTIONS, analyze, demo
from msaf_scluster.extraction import extract_features
from msaf_scluster.level import NO_FUNCTION
from msaf_scluster.segmentation.neural.features import function
from msaf_scluster.segmentation.neural.functions import (
    add_no_function_column,
    decode_functions,
    split_types_by_function,
)
from msaf_scluster.segmentation.neural.method import find_hierarchy
from msaf_scluster.segmentation.neural.model_file import load_model
from msaf_scluster.settings import Settings


def make_distribution(**probabilities):
    return np.array([probabilities.get(name.replace("-", "_"), 0.0) for name in FUNCTIONS])


def make_evidence(probability):
    """Evidence for sections that all differ in type."""
    segments = SimpleNamespace(song=SimpleNamespace(model=load_model(None)), durations=np.ones(len(probability)))
    return function.SectionEvidence(segments, probability, probability, np.full((len(probability),) * 2, -50.0))


def decode(probability, labels, song_probability=1.0):
    ones = np.ones(len(labels))
    probability = add_no_function_column(np.array(probability), 0 * ones, ones > 0, song_probability)
    indices, confidence = decode_functions(probability, np.array(labels), ones)
    return ["" if index == NO_FUNCTION else FUNCTIONS[index] for index in indices], confidence


def test_order_features_equal_sum_over_all_sequences():
    evidence = make_evidence(np.random.default_rng(0).dirichlet(np.ones(len(FUNCTIONS)), 4))
    prior = evidence.prior
    likelihoods = evidence.own_probability / prior.frequencies
    expected = np.zeros_like(likelihoods)
    for sequence in product(range(len(FUNCTIONS)), repeat=4):
        weight = likelihoods[range(4), sequence].prod()
        chorus_count = 0
        for source, target in zip((function.SONG_EDGE, *sequence), (*sequence, function.SONG_EDGE), strict=True):
            weight *= prior.transitions[chorus_count, source, target]
            chorus_count += target == function.CHORUS_INDEX != source
        expected[range(4), sequence] += weight / likelihoods[range(4), sequence]
    result = np.exp(function.compute_order_features(evidence)[..., 0]) - function.CONTEXT_FLOOR
    np.testing.assert_allclose(result, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)


def test_order_favors_verse_after_first_chorus_and_bridge_after_second():
    names = ["intro", "verse", "chorus", "verse", "chorus", "bridge", "chorus", "outro"]
    scores = function.compute_order_features(make_evidence(np.array([make_distribution(**{n: 1}) for n in names])))
    bridge_margins = scores[:, FUNCTIONS.index("bridge"), 0] - scores[:, FUNCTIONS.index("verse"), 0]
    assert bridge_margins[3] < -1
    assert bridge_margins[5] > 0


def test_sung_sections_of_one_type_get_one_function():
    rows = [make_distribution(verse=0.9, chorus=0.1), make_distribution(verse=0.3, chorus=0.7)]
    names, confidence = decode([*rows, make_distribution(instrumental=0.8, verse=0.2)], [0, 0, 0])
    assert names == ["verse", "verse", "instrumental"]
    np.testing.assert_allclose(confidence, [0.9, 0.3, 0.8])


@pytest.mark.parametrize(
    ("last_row", "expected"),
    [
        ({"verse": 0.2, "chorus": 0.8}, [0, 0, 1]),
        ({"verse": 0.35, "chorus": 0.45, "outro": 0.2}, [0, 0, 0]),
        ({"pre_chorus": 1}, [0, 0, 0]),
        ({"instrumental": 1}, [0, 0, 0]),
    ],
)
def test_only_another_probable_sung_function_splits_a_type(last_row, expected):
    rows = [make_distribution(verse=1), make_distribution(verse=1), make_distribution(**last_row)]
    probability = np.pad(rows, ((0, 0), (0, 1)))
    assert split_types_by_function(probability, np.zeros(3, int), np.ones(3)).tolist() == expected


def test_verse_and_pre_chorus_compete_together_against_chorus():
    names, confidence = decode([make_distribution(verse=0.25, pre_chorus=0.35, chorus=0.4)], [0])
    assert names == ["pre-chorus"]
    np.testing.assert_allclose(confidence, [0.6])


def test_low_song_probability_lowers_confidence_before_it_removes_names():
    rows = [make_distribution(verse=0.4, chorus=0.3, intro=0.3), make_distribution(chorus=1)]
    names, confidence = decode(rows, [0, 1], song_probability=0.6)
    assert names == ["verse", "chorus"]
    np.testing.assert_allclose(confidence, [0.24, 0.6])
    names, confidence = decode(rows, [0, 1], song_probability=0.4)
    assert names == ["", ""]
    assert np.isnan(confidence).all()


@pytest.mark.slow
@pytest.mark.parametrize(("voice", "is_named"), [(0.6, True), (0.02, False)])
def test_piece_described_by_phrases_is_named_only_if_sung(make_demo_audio, voice, is_named):
    beats = extract_features(make_demo_audio(), sr=demo.SAMPLE_RATE)
    model = load_model(None)
    model = replace(model, thresholds=model.thresholds | {"by_phrase": 1e-9})
    hierarchy = find_hierarchy(beats.with_voice(np.full(len(beats), voice)), Settings(), model)
    assert hierarchy.best_index == hierarchy.named_levels["phrases"]
    assert ("chorus" in hierarchy.best.functions) == is_named


@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 4000])
def test_functions_do_not_depend_on_bandwidth(make_demo_audio, analyze_demo, rate):
    narrowband = analyze(soxr.resample(make_demo_audio(), demo.SAMPLE_RATE, rate), sr=rate)
    assert narrowband.best.functions == analyze_demo().best.functions


@pytest.mark.slow
def test_extended_song_keeps_verses_and_choruses():
    form = "AB" * 10 + "CB"
    functions = analyze(demo.synthesise(form)[0], sr=demo.SAMPLE_RATE).best.functions
    assert functions[:20] == ["verse", "chorus"] * 10
