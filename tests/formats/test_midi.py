"""MIDI files, as a sequencer reads them."""

import io
from dataclasses import replace
from itertools import pairwise

import mido
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import Level


def read_events(structure):
    """Return each message with its position in quarter notes and in seconds."""
    data = io.BytesIO()
    structure.save(data, "mid")
    file = mido.MidiFile(file=io.BytesIO(data.getvalue()))
    quarters = np.cumsum([message.time for message in file.tracks[0]]) / file.ticks_per_beat
    seconds = np.cumsum([message.time for message in file])
    return list(zip(file.tracks[0], quarters, seconds, strict=True))


def compute_bar_lines(events):
    """Return the times in seconds of the bar lines that a sequencer would draw."""
    signatures = [event for event in events if event[0].type in ("time_signature", "end_of_track")]
    bar_lines = []
    for (signature, start, _), (following, stop, _) in pairwise(signatures):
        length = 4 * signature.numerator / signature.denominator
        assert following.type == "end_of_track" or (stop - start) % length == 0
        bar_lines += np.arange(start, stop, length).tolist()
    _, quarters, seconds = zip(*events, strict=True)
    return np.interp(bar_lines, quarters, seconds)


def get_marker_times(events):
    return [seconds for message, _, seconds in events if message.type == "marker"]


def test_constant_tempo_gives_one_tempo_event_and_one_time_signature(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "song.mid")
    file = mido.MidiFile(tmp_path / "song.mid")
    assert [event.tempo for event in file if event.type == "set_tempo"] == [500_000]
    assert [(event.numerator, event.denominator) for event in file if event.type == "time_signature"] == [(4, 4)]
    assert [event.text for event in file if event.type == "marker"] == demo_structure.best.names
    assert file.length == pytest.approx(96)


@pytest.mark.parametrize("offset", [0.02, 0.31, 7.77])
def test_exact_grid_keeps_one_tempo_after_its_lead_in(demo_structure, offset):
    beats = np.arange(offset, 95, 60 / 127.3)
    events = read_events(replace(demo_structure, beats=beats, downbeats=beats[1::4], tempo=127.3))
    tempi = [mido.tempo2bpm(message.tempo) for message, _, _ in events if message.type == "set_tempo"]
    assert len(tempi) == 2
    assert tempi[1] == pytest.approx(127.3, abs=0.001)
    assert np.abs(compute_bar_lines(events)[:, None] - beats[1::4]).min(axis=0).max() < 0.001


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 20), st.integers(0, 3), st.lists(st.integers(2, 7), min_size=3, max_size=20), st.floats(0, 30))
def test_bar_lines_and_markers_match_the_recording(demo_structure, lead_in, pickup, bars, pause):
    periods = np.random.default_rng(0).uniform(0.45, 0.55, pickup + sum(bars))
    periods[pickup + bars[0] - 1] += pause
    beats = lead_in + np.append(0, periods.cumsum())
    downbeats = beats[pickup + np.cumsum([0, *bars[:-1]])]
    level = Level(np.array([0, *downbeats[1::2], beats[-1] + 1]), np.arange(len(downbeats[1::2]) + 1))
    fields = {"levels": (level,), "best_index": 0, "named_levels": {}, "edges": level.times}
    events = read_events(replace(demo_structure, beats=beats, downbeats=downbeats, **fields))
    np.testing.assert_allclose([*get_marker_times(events), events[-1][2]], level.times, atol=1e-3)
    errors = np.abs(compute_bar_lines(events)[:, None] - downbeats).min(axis=0)
    assert errors[0] < 0.07  # A first beat this close to the start moves there.
    assert errors[1:].max() < 0.021


@pytest.mark.parametrize("beats", [[], [3.0], [0.0, 24, 48, 72]])
def test_markers_are_exact_without_a_usable_pulse(demo_structure, beats):
    structure = replace(demo_structure, beats=np.array(beats), downbeats=np.zeros(0), tempo=None)
    np.testing.assert_allclose(get_marker_times(read_events(structure)), structure.best.times[:-1], atol=1e-3)
