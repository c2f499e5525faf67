"""Exact grids for constant and stepwise tempi, and tracked beats for live playing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mir_eval.beat import f_measure
from rhythm_signals import SAMPLE_RATE, make_beats, render_pad, render_rock

from msaf_scluster import analyze
from msaf_scluster.rhythm.constant_tempo import find_grids


def find_grids_without_onsets(beats, weights=None):
    weights = np.ones(len(beats)) if weights is None else weights
    onsets = np.zeros((round(40 * beats[-1]) + 1, 12), np.float32)
    return find_grids(beats, weights, np.array([0, len(beats)]), onsets, None)


@pytest.mark.parametrize("tempo", [93.47, 127.3, 174.0])
@pytest.mark.slow
def test_constant_tempo_is_exact_and_not_rounded(tempo):
    beats = make_beats((128, tempo))
    structure = analyze(render_rock(beats), sr=SAMPLE_RATE)
    assert structure.tempo == pytest.approx(tempo, abs=0.01)
    assert structure.beats == pytest.approx(beats[:-1], abs=0.005)
    assert structure.tempo_map == (pytest.approx((0, structure.tempo, 4, 1, 128)),)


@pytest.mark.parametrize("tempi", [(100, 150), (120, 90, 120), (124, 126), (140, 105)])
@pytest.mark.slow
def test_tempo_steps_give_one_exact_segment_each(tempi):
    beats = make_beats(*((64, tempo) for tempo in tempi))
    structure = analyze(render_rock(beats), sr=SAMPLE_RATE)
    assert [segment.tempo for segment in structure.tempo_map] == pytest.approx(tempi, abs=0.03)
    assert structure.beats == pytest.approx(beats[:-1], abs=0.012)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_live_playing_keeps_its_tracked_beats(seed):
    rng = np.random.default_rng(seed)
    periods = 0.5 * np.exp(np.cumsum(rng.normal(0, 0.003, 128))) + rng.normal(0, 0.005, 128)
    beats = np.append(0, np.cumsum(periods))
    estimate = analyze(render_rock(beats), sr=SAMPLE_RATE).beats
    assert estimate == pytest.approx(beats[:-1], abs=0.015)
    assert np.abs(np.diff(estimate, 2)).min() > 1e-9


def test_final_ritardando_is_tracked_after_the_grid():
    beats = np.append(0, np.cumsum(np.append(np.full(96, 0.5), np.geomspace(0.52, 0.7, 12))))
    structure = analyze(render_rock(beats), sr=SAMPLE_RATE)
    assert f_measure(beats[:-1], structure.beats, 0.04) > 0.99
    assert structure.tempo_map[0].beat_count >= 96


@pytest.mark.parametrize("tempo", [111.0, 133.5])
@pytest.mark.slow
def test_grid_extends_through_a_beatless_intro(tempo):
    beats = make_beats((128, tempo))
    samples = render_rock(beats)
    intro = render_pad(beats[32])
    samples[: len(intro)] = intro
    structure = analyze(samples, sr=SAMPLE_RATE)
    assert structure.tempo == pytest.approx(tempo, abs=0.02)
    assert structure.beats == pytest.approx(beats[:-1], abs=0.01)
    assert structure.downbeats == pytest.approx(beats[:-1:4], abs=0.01)


@pytest.mark.parametrize(("gap_beats", "pad_gain"), [(4, 0), (6, 0), (12, 0), (32, 1)])
@pytest.mark.slow
def test_grid_and_bars_continue_through_a_mute_or_breakdown(gap_beats, pad_gain):
    beats = make_beats((128, 104))
    samples = render_rock(beats)
    gap = pad_gain * render_pad(beats[gap_beats])
    samples[round(beats[48] * SAMPLE_RATE) :][: len(gap)] = gap
    structure = analyze(samples, sr=SAMPLE_RATE)
    assert structure.beats == pytest.approx(beats[:-1], abs=0.01)
    assert structure.downbeats == pytest.approx(beats[:-1:4], abs=0.01)


def test_grid_does_not_bridge_a_long_silence():
    music = render_rock(make_beats((48, 120)))
    beats = analyze(np.concatenate([music, np.zeros(12 * SAMPLE_RATE), music]), sr=SAMPLE_RATE).beats
    assert np.diff(beats).max() == pytest.approx(12.5, abs=0.02)


@pytest.mark.parametrize("cut_beats", [0.5, 0.3])
@pytest.mark.slow
def test_grid_follows_an_edit_that_shifts_the_phase(cut_beats):
    beats = make_beats((64, 116))
    music = render_rock(beats)
    head = music[: -round(cut_beats * beats[1] * SAMPLE_RATE)]
    expected = np.append(beats[:-1], len(head) / SAMPLE_RATE + beats[:-1])
    assert f_measure(expected, analyze(np.append(head, music), sr=SAMPLE_RATE).beats, 0.02) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("gap_seconds", [0.23, 0.37, 2.6, 3.1, 3.9])
def test_unrelated_pieces_keep_their_own_phases(gap_seconds):
    first = make_beats((48, 112))
    second = make_beats((48, 131))
    samples = np.concatenate([render_rock(first), np.zeros(round(gap_seconds * SAMPLE_RATE)), render_rock(second)])
    beats = analyze(samples, sr=SAMPLE_RATE).beats
    is_in_gap = (beats > first[-1] - 0.1) & (beats < first[-1] + gap_seconds - 0.1)
    assert beats[~is_in_gap] == pytest.approx(np.append(first[:-1], first[-1] + gap_seconds + second[:-1]), abs=0.02)
    assert np.count_nonzero(is_in_gap) <= 1


def test_grid_overrides_a_passage_tracked_on_the_off_beat():
    beats = make_beats((200, 128))
    beats[60:120] += beats[1] / 2
    (grid,) = find_grids_without_onsets(beats)
    assert (grid.start, grid.stop) == (0, 201)
    assert grid.find_nearest_beat(0) == pytest.approx(0, abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 80), st.floats(40, 280)), min_size=1, max_size=5), st.integers(0, 99))
def test_grids_are_ordered_and_disjoint(runs, seed):
    rng = np.random.default_rng(seed)
    beats = make_beats(*runs)
    beats += rng.uniform(0, 0.01, len(beats))
    grids = find_grids_without_onsets(beats, rng.random(len(beats)))
    bounds = [0, *(bound for grid in grids for bound in (grid.start, grid.stop)), len(beats)]
    assert bounds == sorted(bounds)
    assert all(grid.stop > grid.start and grid.period > 0.2 for grid in grids)
