"""Signals on which the network alone chooses the wrong phase, metrical level or metre."""

import numpy as np
import pytest
from mir_eval.beat import f_measure
from rhythm_signals import CLICK, HAT, KICK, SAMPLE_RATE, TIMES, make_beats, mix_events, render_pad, render_pattern

from msaf_scluster import analyze


@pytest.mark.parametrize("bass_steps", [(2,), (1, 2, 3), (2, 3)])
@pytest.mark.parametrize("tempo", [126, 140, 152])
@pytest.mark.slow
def test_beats_follow_the_kick_under_an_off_beat_bass(tempo, bass_steps):
    beats = make_beats((48, tempo))
    bass = 0.35 * (2 * (49 * TIMES % 1) - 1) * np.exp(-25 * TIMES) * (15 / tempo > TIMES)
    pattern = [(0, KICK), (2, HAT), *((step, bass) for step in bass_steps)]
    events = [(beat + step * 15 / tempo, sound) for beat in beats[:-1] for step, sound in pattern]
    assert f_measure(beats[:-1], analyze(mix_events(events, beats[-1]), sr=SAMPLE_RATE).beats, 0.03) > 0.97


@pytest.mark.parametrize("noise_level", [0, 1e-3])
@pytest.mark.parametrize(
    ("tempo", "click_count"), [(40, 20), (47, 20), (52, 20), (60, 8), (96, 8), (132, 6), (200, 16)]
)
def test_metronome_has_one_beat_for_each_click(tempo, click_count, noise_level):
    beats = 0.4 + make_beats((click_count, tempo))
    samples = mix_events([(beat, CLICK) for beat in beats[:-1]], beats[-1] - 0.1)
    samples += np.random.default_rng(0).normal(0, noise_level, len(samples))
    structure = analyze(samples, sr=SAMPLE_RATE)
    assert structure.beats[structure.beats > 0.3] == pytest.approx(beats[:-1], abs=0.02)


@pytest.mark.parametrize("frequencies", [(220, 277.2, 329.6), (130.8, 196, 311.1, 466.2)])
@pytest.mark.slow
def test_held_chord_has_no_tempo(frequencies):
    structure = analyze(render_pad(25, frequencies), sr=SAMPLE_RATE)
    assert (len(structure.beats), structure.tempo) == (0, None)


@pytest.mark.parametrize("tempo", [96, 132, 164])
@pytest.mark.slow
def test_five_four_has_five_beats_per_bar(tempo):
    pattern = ["khc", "h", "h", "h", "sh", "h", "kh", "h", "sh", "h"]
    structure = analyze(render_pattern(pattern, 30 / tempo, 16), sr=SAMPLE_RATE)
    assert f_measure(np.arange(16) * 300 / tempo, structure.downbeats) > 0.9
    assert (structure.beats_per_bar, structure.tempo) == (5, pytest.approx(tempo, abs=0.1))


@pytest.mark.parametrize("pattern", [["khc", "h", "sh", "h", "kh", "h", "h"], ["khc", "h", "h", "sh", "h", "sh", "h"]])
@pytest.mark.parametrize("eighths_per_minute", [200, 260])
@pytest.mark.slow
def test_seven_eight_is_counted_in_eighths(eighths_per_minute, pattern):
    structure = analyze(render_pattern(pattern, 60 / eighths_per_minute, 20), sr=SAMPLE_RATE)
    assert f_measure(np.arange(20) * 420 / eighths_per_minute, structure.downbeats) > 0.9
    assert structure.beats_per_bar == 7


@pytest.mark.parametrize("tempo", [66, 72, 78])
@pytest.mark.slow
def test_slow_reggae_is_not_doubled(tempo):
    one_drop = ["hc", "hx", "hks", "hx", "h", "hx", "hks", "hx"]
    structure = analyze(render_pattern(one_drop, 30 / tempo, 12), sr=SAMPLE_RATE)
    assert f_measure(make_beats((47, tempo)), structure.beats) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("tempo", [126, 131, 137])
def test_house_after_a_pad_intro_is_not_halved_as_reggae(tempo):
    music = render_pattern(["kc", "h", "ks", "h", "kx", "h", "ks", "h"], 30 / tempo, 24)
    structure = analyze(np.append(render_pad(48 * 60 / tempo), music), sr=SAMPLE_RATE)
    assert structure.tempo == pytest.approx(tempo, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("tempo", [126, 138, 150])
def test_drum_loop_with_a_backbeat_is_not_halved_as_reggae(tempo):
    samples = render_pattern(["kh", "h", "sh", "h", "kh", "h", "sh", "h"], 30 / tempo, 16)
    assert analyze(samples, sr=SAMPLE_RATE).tempo == pytest.approx(tempo, abs=0.05)
