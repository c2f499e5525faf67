"""Bar positions, tempo and the tempo map of given beats."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rhythm_signals import make_beats

from msaf_scluster.rhythm.tempo_map import (
    TEMPO_MAP_TOLERANCE_SECONDS,
    compute_beat_positions,
    compute_beats_per_bar,
    compute_tempo,
    compute_tempo_map,
)

NO_TIMES = np.zeros(0)


def test_constant_grid_gives_one_segment():
    beats = 0.31 + make_beats((400, 127.3))
    assert compute_tempo_map(beats, beats[1::4]) == (pytest.approx((0.31, 127.3, 4, 4, 401)),)


def test_tempo_steps_give_one_segment_each():
    beats = make_beats((64, 120), (32, 90), (64, 140))
    segments = compute_tempo_map(beats, beats[::4])
    assert [segment.tempo for segment in segments] == pytest.approx([120, 90, 140])
    assert [segment.start for segment in segments] == pytest.approx(beats[[0, 64, 96]])


def test_tempo_of_a_grid_is_not_biased_by_a_similar_tempo():
    assert compute_tempo(make_beats((200, 124), (64, 126))) == pytest.approx(124, abs=1e-6)


def test_metre_change_starts_a_segment():
    beats = make_beats((34, 100))
    downbeats = beats[[0, 4, 8, 12, 14, 18, 22, 25, 28, 31, 34]]
    assert [segment.beats_per_bar for segment in compute_tempo_map(beats, downbeats)] == [4, 2, 4, 3]
    assert compute_beats_per_bar(beats, downbeats) == 4


def test_gap_in_the_pulse_is_not_a_tempo():
    beats = np.append(make_beats((31, 120)), 30 + make_beats((31, 80)))
    assert [segment.tempo for segment in compute_tempo_map(beats, NO_TIMES)] == pytest.approx([120, 80])
    assert compute_tempo(beats, 0, 30) == pytest.approx(120)
    assert compute_tempo(beats, 30, 60) == pytest.approx(80)
    assert compute_tempo(beats, 15.5, 30) is None


def test_pickup_ends_a_bar():
    beats = make_beats((8, 120))
    assert compute_beat_positions(beats, beats[2::3]).tolist() == [2, 3, 1, 2, 3, 1, 2, 3, 1]


@pytest.mark.parametrize("beats", [NO_TIMES, np.ones(1)])
def test_fewer_than_two_beats_have_no_tempo_or_metre(beats):
    assert compute_tempo(beats) is None
    assert compute_tempo_map(beats, beats) == ()
    assert compute_beats_per_bar(beats, beats) is None


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(0.2, 0.6) | st.just(9.0), st.booleans()), min_size=2, max_size=60))
def test_tempo_map_reproduces_every_beat_and_position(rows):
    beats = np.cumsum([period for period, _ in rows])
    downbeats = beats[[is_downbeat for _, is_downbeat in rows]]
    positions = compute_beat_positions(beats, downbeats)
    first = 0
    for segment in compute_tempo_map(beats, downbeats):
        offsets = np.arange(segment.beat_count)
        times = segment.start + offsets * 60 / segment.tempo
        assert times == pytest.approx(beats[first + offsets], abs=TEMPO_MAP_TOLERANCE_SECONDS + 1e-9)
        if segment.beats_per_bar:
            expected = (segment.beat_position - 1 + offsets) % segment.beats_per_bar + 1
            assert positions[first + offsets].tolist() == expected.tolist()
        first += segment.beat_count
    assert first == len(beats)
