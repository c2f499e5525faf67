"""Row operations carry every feature."""

import numpy as np
import pytest

from msaf_scluster.features.beat_features import BeatActivity, BeatFeatures


@pytest.fixture
def beats():
    values = np.arange(6.0)
    rows = values[:, None]
    pulse = BeatActivity(values > 0, values, values == 0, voice=values / 10)
    return BeatFeatures(rows, -rows, np.arange(7.0), rows[:, None], pulse, {"loudness": 2 * values}, beats_per_bar=3)


def test_slice_keeps_times_and_all_features(beats):
    result = beats.slice_rows(2, 4)
    assert result.edges.tolist() == [2, 3, 4]
    assert result.detail.ravel().tolist() == [2, 3]
    assert result.loudness.tolist() == [4, 6]
    assert result.voice.tolist() == [0.2, 0.3]
    assert result.beats_per_bar == 3


def test_selection_reorders_rows_from_time_zero(beats):
    result = beats.select_rows(np.array([5, 1]))
    assert result.edges.tolist() == [0, 1, 2]
    assert result.timbre.ravel().tolist() == [-5, -1]
    assert result.loudness.tolist() == [10, 2]


def test_pooling_averages_features_and_takes_pulse_of_first_row(beats):
    result = beats.pool_rows(np.array([0, 2, 6]))
    assert result.harmony.ravel().tolist() == [0.5, 3.5]
    assert result.loudness.tolist() == [1, 7]
    assert result.pulse.is_beat.tolist() == [False, True]
    assert result.detail is None


def test_loudness_defaults_to_first_timbre_column():
    assert BeatFeatures.from_arrays([[0], [0]], [[1, 2], [3, 4]], [0, 1, 2]).loudness.tolist() == [1, 3]
