"""The `tempo` and `beats_per_bar` options."""

import numpy as np
import pytest
from mir_eval.beat import f_measure
from rhythm_signals import SAMPLE_RATE, make_beats, render_pattern, render_rock

from msaf_scluster import InputError, analyze
from msaf_scluster.rhythm.constraints import RhythmConstraints


@pytest.mark.parametrize(
    ("tempo", "expected"),
    [(None, None), (128, (128, 128)), (np.float32(90), (90, 90)), ([70, 90], (70, 90)), (np.array([70, 90]), (70, 90))],
)
def test_tempo_is_normalized_to_a_range(tempo, expected):
    assert RhythmConstraints.from_options(tempo).tempo_range == expected


@pytest.mark.parametrize("tempo", ["128", 0, True, np.nan, np.inf, 301, (140, 110), (100,), (1, 2, 3), (90, None)])
def test_invalid_tempo_is_rejected(tempo):
    with pytest.raises(InputError, match=r"tempo must be .*; got "):
        RhythmConstraints.from_options(tempo)


@pytest.mark.parametrize("beats_per_bar", [0, 1, True, 17, 3.5, "3"])
def test_invalid_beats_per_bar_is_rejected(beats_per_bar):
    with pytest.raises(InputError, match="beats_per_bar must be an integer from 2 to 16"):
        RhythmConstraints.from_options(beats_per_bar=beats_per_bar)


@pytest.mark.parametrize(("tempo", "expected"), [(60, 62), (120, 124), ((200, 260), 248), ((30, 40), 31)])
@pytest.mark.slow
def test_tempo_selects_the_metrical_level_and_is_still_measured(tempo, expected):
    beats = make_beats((128, 124))
    structure = analyze(render_rock(beats), sr=SAMPLE_RATE, tempo=tempo)
    assert structure.tempo == pytest.approx(expected, abs=0.02)
    assert f_measure(np.arange(0, beats[-1] - 0.01, 60 / expected), structure.beats) > 0.97


def test_tempo_range_that_contains_the_estimate_changes_nothing():
    samples = render_rock(make_beats((48, 124)))
    expected = analyze(samples, sr=SAMPLE_RATE).beats
    assert analyze(samples, sr=SAMPLE_RATE, tempo=(110, 140)).beats.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "beats_per_bar"),
    [
        ({"beats_per_bar": 2}, 2),
        ({"beats_per_bar": 3}, 3),
        ({"beats_per_bar": 6}, 6),
        ({"tempo": 100, "beats_per_bar": 3}, 3),
    ],
)
@pytest.mark.slow
def test_six_eighths_are_grouped_as_requested(options, beats_per_bar):
    structure = analyze(render_pattern(["khc", "h", "h", "sh", "h", "h"], 0.3, 24), sr=SAMPLE_RATE, **options)
    assert structure.beats_per_bar == beats_per_bar
    assert f_measure(np.arange(0, 43.1, 1.8 / beats_per_bar), structure.beats) > 0.97
    assert f_measure(np.arange(24) * 1.8, structure.downbeats) > 0.95


@pytest.mark.parametrize("beats_per_bar", [2, 3, 5, 8, 16])
@pytest.mark.slow
def test_beats_per_bar_is_obeyed_against_the_music(beats_per_bar):
    structure = analyze(render_rock(make_beats((96, 124))), sr=SAMPLE_RATE, beats_per_bar=beats_per_bar)
    assert structure.tempo == pytest.approx(124, abs=0.02)
    assert {segment.beats_per_bar for segment in structure.tempo_map} == {beats_per_bar}


def test_beats_per_bar_changes_the_tempo_when_the_subdivisions_are_faint():
    samples = render_pattern(["kc", "", "", "s", "", ""], 0.3, 24) + 1.3 * render_pattern(["h"] * 6, 0.3, 24)
    samples += np.random.default_rng(0).normal(0, 0.02, len(samples))
    structure = analyze(samples, sr=SAMPLE_RATE, beats_per_bar=3)
    assert structure.tempo == pytest.approx(100, abs=0.05)
    assert f_measure(np.arange(24) * 1.8, structure.downbeats) > 0.95
