"""Jumps between repeats, the jukebox, and the routes of remixes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from msaf_scluster import InputError, demo
from msaf_scluster.remix.jumps import (
    SAMPLE_RATE,
    Jump,
    find_connected_ranges,
    find_jumps,
    find_jumps_in_audio,
    plan_jukebox,
)
from msaf_scluster.remix.route import LENGTH_TOLERANCE_SECONDS, MIN_PASSAGE_SECONDS, find_route
from msaf_scluster.segmentation.graph import build_link_graph

seeded_examples = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@cache
def synthesize_form(form):
    return soxr.resample(demo.synthesise(form)[0], demo.SAMPLE_RATE, SAMPLE_RATE)


def get_lags(jumps):
    return {jump.second - jump.first for jump in jumps}


def test_jumps_connect_downbeats_of_repeats(make_structure):
    jumps = find_jumps(make_structure("ABABCB"), [synthesize_form("ABABCB")])
    assert get_lags(jumps) == {64, 128}
    assert len(jumps) > 25
    assert {jump.first % 4 for jump in jumps} == {0}
    assert max(abs(jump.shift) for jump in jumps) < 0.003


def test_jumps_use_beats_without_downbeats(make_structure):
    assert get_lags(find_jumps(replace(make_structure("ABA"), downbeats=np.zeros(0)), [synthesize_form("ABA")])) == {64}


def test_beat_timing_error_is_corrected_to_sample(make_structure):
    hierarchy = make_structure("ABA")
    edges = hierarchy.edges + 0.083 * (hierarchy.edges >= 24)
    jumps = find_jumps(replace(hierarchy, edges=edges, downbeats=edges[:-1:4]), [synthesize_form("ABA")])
    assert len(jumps) > 5
    np.testing.assert_allclose([jump.shift for jump in jumps], -0.083, atol=2 / SAMPLE_RATE)


def test_tempo_difference_prevents_jump(make_structure):
    hierarchy = make_structure("ABA")
    samples = synthesize_form("ABA")
    faster = np.append(samples[: 32 * SAMPLE_RATE], demo.synthesise("A", tempo=120 * 1.09, sr=SAMPLE_RATE)[0])
    edges = np.where(hierarchy.edges > 32, 32 + (hierarchy.edges - 32) / 1.09, hierarchy.edges)
    assert find_jumps(replace(hierarchy, edges=edges, downbeats=edges[:-1:4]), [faster]) == []


def test_loudness_difference_prevents_jump(make_structure):
    samples = synthesize_form("ABACA") * np.repeat(np.float32([1, 1, 1, 1, 0.5]), len(synthesize_form("A")))
    assert get_lags(find_jumps(make_structure("ABACA"), [samples])) == {64}
    assert find_jumps(make_structure("ABACA"), [0 * samples]) == []


@pytest.mark.parametrize("audio_form", ["ABa", "ABC"])
def test_harmony_difference_prevents_jump(make_structure, audio_form):
    assert find_jumps(make_structure("ABA"), [synthesize_form(audio_form)]) == []


@pytest.mark.slow
def test_each_part_is_aligned_separately(make_structure):
    hierarchy = replace(make_structure("AABCBC"), parts=np.array([0, 64, 192]))
    jumps = find_jumps_in_audio(hierarchy, soxr.resample(synthesize_form("AABCBC"), SAMPLE_RATE, 16000), 16000)
    assert {(jump.first >= 64, jump.second - jump.first) for jump in jumps} == {(False, 32), (True, 64)}
    assert max(abs(jump.shift) for jump in jumps) < 2 / SAMPLE_RATE


def test_jukebox_circuit_covers_most_of_song(make_structure):
    jukebox = plan_jukebox(make_structure("ABABCB"), find_jumps(make_structure("ABABCB"), [synthesize_form("ABABCB")]))
    [circuit] = jukebox.circuits
    assert circuit.last - circuit.first >= 180
    assert (get_lags(jukebox.jumps), jukebox.reason) == ({64, 128}, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "reason"), [("ABC", "no repeats"), ("ABAB", "one loop"), ("AAABCabc", "within 44 seconds")]
)
def test_unavailable_jukebox_gives_reason(make_structure, form, reason):
    jukebox = plan_jukebox(make_structure(form), find_jumps(make_structure(form), [synthesize_form(form)]))
    assert jukebox.circuits == jukebox.jumps == []
    assert reason in jukebox.reason


JUMP_LISTS = st.sets(st.tuples(st.integers(1, 119), st.integers(6, 70)), max_size=6).map(
    lambda pairs: [Jump(first, first + lag, 0.01, 0.7) for first, lag in sorted(pairs)]
)


@seeded_examples
@given(JUMP_LISTS)
def test_connected_ranges_equal_strongly_connected_components(jumps):
    first, second = np.array([jump[:2] for jump in jumps], dtype=int).reshape(-1, 2).T
    graph = build_link_graph(first, second, np.ones(len(first)), 192) + sparse.eye_array(192, k=1)
    _, component = connected_components(graph, connection="strong")
    members = (np.flatnonzero(component == label) for label in set(component))
    assert find_connected_ranges(jumps) == sorted((rows[0], rows[-1]) for rows in members if len(rows) > 1)


@seeded_examples
@given(JUMP_LISTS, st.floats(1, 300))
@pytest.mark.slow
def test_route_has_length_and_uses_only_given_jumps(make_structure, jumps, length):
    route = find_route(make_structure("ABABCB"), [*jumps, Jump(40, 104, 0.01, 0.7)], length)
    assert route.duration == pytest.approx(length, abs=1e-3 if route.fades else LENGTH_TOLERANCE_SECONDS + 1e-3)
    assert route.passages[0, 0] == 0
    assert route.fades or route.passages[-1, 1] == 96
    assert (np.diff(route.passages)[:-1] >= MIN_PASSAGE_SECONDS).all()
    allowed_pairs = {(40, 104), *(jump[:2] for jump in jumps)}
    for source_time, destination_time in zip(route.passages[:-1, 1], route.passages[1:, 0], strict=True):
        assert tuple(sorted([round(2 * source_time), round(2 * destination_time)])) in allowed_pairs
        assert abs(destination_time - source_time) % 0.5 == pytest.approx(0.01)


def test_route_prefers_few_and_good_jumps(make_structure):
    jumps = [Jump(20, 52, 0, 0.9), Jump(100, 132, 0, 0.9), Jump(24, 88, 0, 0.5), Jump(40, 104, 0, 0.8)]
    assert find_route(make_structure("ABABCB"), jumps, 65).passages.tolist() == [[0, 20], [52, 96]]
    assert find_route(make_structure("ABABCB"), jumps, 127).passages.tolist() == [[0, 52], [20, 96]]


def test_route_prefers_two_jumps_to_fade_out(make_structure):
    route = find_route(make_structure("ABABCB"), [Jump(20, 60, 0, 0.9), Jump(80, 144, 0, 0.9)], 84)
    assert (route.duration, len(route.passages), route.fades) == (84, 3, False)


def test_song_without_jumps_fades_out_and_cannot_be_extended(make_structure):
    route = find_route(make_structure("ABC"), [], 20)
    assert (route.passages.tolist(), route.fades) == ([[0, 20]], True)
    with pytest.raises(InputError, match="cannot be extended from 48 to 90 s"):
        find_route(make_structure("ABC"), [], 90)
