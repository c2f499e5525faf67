"""Decoding of bars from downbeat logits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster.rhythm.metre import find_downbeats


def make_bars(lengths, pickup=0):
    return np.concatenate([np.zeros(pickup, bool), *(np.arange(length) == 0 for length in lengths)])


def make_noisy_logits(is_downbeat, seed=0):
    return np.where(is_downbeat, 2.5, -3.0) + np.random.default_rng(seed).normal(0, 1, len(is_downbeat))


@pytest.mark.parametrize("metre", [2, 3, 4, 5, 6, 7, 8])
def test_every_metre_is_found_after_a_pickup(metre):
    expected = make_bars([metre] * 24, pickup=1)
    assert (find_downbeats(make_noisy_logits(expected)) == expected).all()


@pytest.mark.parametrize("lengths", [[4] * 8 + [2] + [4] * 8, [3] * 8 + [4] + [3] * 8, [4] * 12 + [3] * 12 + [4] * 12])
def test_irregular_bars_and_metre_changes_are_found(lengths):
    assert (find_downbeats(make_noisy_logits(make_bars(lengths))) == make_bars(lengths)).all()


def test_bar_phase_survives_a_passage_of_wrong_logits():
    expected = make_bars([4] * 20)
    logits = make_noisy_logits(expected)
    logits[40:48] = np.roll(logits[40:48], 2) / 2
    assert (find_downbeats(logits) == expected).all()


def test_constant_logits_give_four_beat_bars_from_the_first_beat():
    assert (find_downbeats(np.full(32, np.log(1 / 3))) == make_bars([4] * 8)).all()


def test_one_infinite_logit_sets_the_phase():
    logits = np.full(33, np.log(1 / 3))
    logits[13] = np.inf
    assert (find_downbeats(logits) == make_bars([4] * 8, pickup=1)).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-20, 20) | st.sampled_from([np.inf, -np.inf]), max_size=40))
def test_infinite_logits_decide_their_beats(values):
    logits = np.array(values)
    is_downbeat = find_downbeats(logits)
    assert is_downbeat.shape == logits.shape
    assert is_downbeat[logits == np.inf].all()
    assert not is_downbeat[logits == -np.inf].any()
