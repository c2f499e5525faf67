"""The arguments of `segment`: validation, embeddings, downbeats and loudness."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import ortho_group

from msaf_scluster import InputError, segment
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.segmentation.methods import find_hierarchy, prepare_user_features
from msaf_scluster.settings import METHODS, Settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"harmony": np.ones((3, 12))}, "harmony has 3 rows"),
        ({"timbre": np.full((4, 2), np.nan)}, "timbre holds NaN"),
        ({"harmony": np.ones(4)}, "harmony must have shape"),
        ({"harmony": [["C"]] * 4}, "real numbers"),
        ({"edges": [0, 2, 1, 3, 4]}, "edges must increase"),
        ({"edges": [-1, 0, 1, 2, 3]}, "negative"),
        ({"edges": [0, 1, 2, 3, 1e6]}, "12 hours"),
        ({"method": "best"}, "'refined' or 'paper'"),
        ({"loudness": [1, 2]}, "loudness needs one value for each of the 4 beats"),
        ({"downbeats": [0, 99]}, "downbeats run to 99"),
        ({"types": 0}, "from 1 to 64"),
    ],
)
def test_invalid_argument_is_named_in_error(changes, message):
    with pytest.raises(InputError, match=message):
        segment(**{"harmony": np.ones((4, 12)), "timbre": np.ones((4, 2)), "edges": range(5)} | changes)


def project_rows(rows, width, seed):
    return rows @ np.random.default_rng(seed).normal(size=(rows.shape[1], width))


def get_levels(structure):
    return [(level.times.tolist(), level.names) for level in structure.levels]


def test_different_random_projections_give_identical_levels(make_features):
    (harmony, timbre, edges), times = make_features("ABABCB", noise=0.2)
    first, second = (segment(project_rows(harmony, 768, i), project_rows(timbre, 768, i), edges) for i in (0, 1))
    assert get_levels(first) == get_levels(second)
    assert first.best.names == list("ABABCB")
    np.testing.assert_array_equal(first.best.times, times)


@pytest.mark.parametrize("method", METHODS)
def test_single_full_rank_embedding_is_invariant_to_rotation(make_features, method):
    (harmony, timbre, edges), times = make_features("ABABCB")
    embedding = np.tanh(project_rows(np.hstack([harmony, timbre]), 128, 0) / 3)
    original = segment(embedding, None, edges, method=method, types=3)
    rotated = segment(1e3 * embedding @ ortho_group.rvs(128, random_state=0) + 5, None, edges, method=method, types=3)
    assert get_levels(rotated) == get_levels(original)
    assert original.best.names == list("ABABCB")
    # The paper method knows no bars, so its boundaries are only within one bar.
    np.testing.assert_allclose(original.best.times, times, atol=2 if method == "paper" else 0)


def test_features_up_to_tempogram_width_are_not_reduced():
    rows = np.random.default_rng(0).random((50, 192))
    beats = prepare_user_features(rows, rows, np.arange(51))
    np.testing.assert_array_equal(beats.harmony, rows)
    np.testing.assert_array_equal(beats.timbre, rows)


def test_wide_features_need_less_extra_memory_than_their_size():
    harmony, timbre = np.random.default_rng(0).random((2, 1500, 1024))
    tracemalloc.start()
    beats = prepare_user_features(harmony, timbre, np.arange(1501))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < harmony.nbytes + timbre.nbytes
    assert beats.harmony.shape[1] + beats.timbre.shape[1] <= 84


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row_count", [0, 1, 2, 3, 79, 80, 81])
@pytest.mark.parametrize("scale", [0, 1e-100, 1e100])
def test_short_or_constant_embedding_gives_valid_levels(row_count, scale):
    embedding = scale * np.random.default_rng(0).random((row_count, 200))
    structure = segment(embedding, None, 1 + np.arange(row_count + 1))
    assert structure.best.times[[0, -1]].tolist() == [0, row_count + 1]
    assert np.isfinite(structure.embedding).all()


def test_zero_rows_around_embedding_labeled_silence(make_features):
    (harmony, timbre, _), _ = make_features("ABABCB")
    embedding = np.pad(project_rows(np.hstack([harmony, timbre]), 256, 0), ((20, 20), (0, 0)))
    assert segment(embedding, None, np.arange(233) / 2).best.names == ["silence", *"ABABCB", "silence"]


@pytest.mark.parametrize("method", METHODS)
def test_given_downbeats_replace_estimated_ones(make_features, method):
    features, _ = make_features("ABABCB")
    downbeats = features[2][1:-1:4]  # One beat after the chord changes.
    structure = segment(*features, downbeats=downbeats + 0.02, method=method)
    np.testing.assert_array_equal(structure.downbeats, downbeats)
    assert method == "paper" or np.isin(structure.best.times[1:-1], downbeats).all()


def test_given_loudness_replaces_first_timbre_column(make_features):
    features, _ = make_features("ABABCB")
    loudness = np.tile(np.repeat([-20, -10], 32), 3)
    np.testing.assert_allclose(segment(*features, loudness=loudness).loudness, (loudness + 15) / 5)


def test_inputs_are_not_modified(make_features):
    features, _ = make_features("ABAB")
    for array in features:
        array.flags.writeable = False
    assert segment(*features).best.names == list("ABAB")


def test_wide_harmony_from_msaf_is_reduced_too(make_features):
    (harmony, timbre, edges), _ = make_features("ABABCB", noise=0.2)
    first, second = (
        find_hierarchy(BeatFeatures(project_rows(harmony, 2048, i), timbre, edges), Settings()) for i in (0, 1)
    )
    assert get_levels(first) == get_levels(second)
    np.testing.assert_allclose(first.boundary_probability, second.boundary_probability, atol=1e-3)
