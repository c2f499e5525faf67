"""Partitioning and stitching of long recordings."""

import numpy as np
import pytest

from msaf_scluster import segment
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.level import renumber_labels
from msaf_scluster.segmentation.methods import label_segments
from msaf_scluster.segmentation.neural.estimator import Estimator
from msaf_scluster.segmentation.neural.similarity import compute_joint_features
from msaf_scluster.segmentation.neural.stitching import find_pieces
from msaf_scluster.settings import Settings


@pytest.mark.slow
def test_concatenated_songs_cut_at_joins_keep_their_forms(make_features):
    form = "ABABCBDABB"
    songs = [
        make_features(form, seed=seed, period=period)[0] for seed, period in enumerate((0.5, 0.42, 0.6, 0.47, 0.55))
    ]
    for band, (_, timbre, _) in enumerate(songs, 1):
        timbre[:, band] += 8
        timbre[-8:, 0] -= np.linspace(0, 10, 8)  # Each song fades out, and starts quietly.
        timbre[0, 0] -= 10
    songs.append(songs[1])
    harmony, timbre, periods = (np.concatenate(x) for x in zip(*((h, t, np.diff(e)) for h, t, e in songs), strict=True))
    structure = segment(harmony, timbre, np.append(0, periods.cumsum()))
    np.testing.assert_allclose(structure.levels[1].times, structure.edges[:: 32 * len(form)], atol=1.3)
    assert structure.levels[1].names == list("ABCDEB")
    assert all(
        level.confidence[np.isin(level.times[:-1], structure.levels[1].times)].min() > 0.8 for level in structure.levels
    )
    assert np.abs(structure.edges[::32, None] - structure.best.times).min(axis=1).mean() < 1
    midpoints = structure.edges[16::32].reshape(len(songs), -1)
    labels = structure.best.labels[np.searchsorted(structure.best.times, midpoints) - 1]
    assert labels[1].tolist() == labels[5].tolist()
    assert renumber_labels(labels[1]).tolist() == [ord(letter) - ord("A") for letter in form]


@pytest.mark.parametrize("period", [8, 4000], ids=["loop", "noise"])
@pytest.mark.slow
def test_long_homogeneous_recording_is_one_section(period):
    rows = np.resize(np.random.default_rng(0).random((period, 25)), (4000, 25))
    assert segment(rows[:, :12], rows[:, 12:], np.arange(4001) / 2).best.names == ["A"]


def test_phrase_decision_in_one_part_leaves_other_parts_unchanged(make_features, monkeypatch):
    songs = [make_features("ABABCBDB", seed=seed)[0] for seed in (0, 1)]
    features = [*(np.vstack([song[i] for song in songs]) for i in (0, 1)), np.arange(513) / 2]
    monkeypatch.setattr(
        "msaf_scluster.segmentation.neural.method.find_parts", lambda *_: (np.arange(3) * 256, np.ones(1))
    )
    baseline = segment(*features).best
    monkeypatch.setattr(Estimator, "by_phrase", property(lambda self: self.song.beats.edges[0] > 0))
    mixed = segment(*features).best
    assert mixed.confidence[mixed.times[:-1] < 128].tolist() == baseline.confidence[baseline.times[:-1] < 128].tolist()


@pytest.mark.parametrize("repeats", [7, 8, 9])
@pytest.mark.slow
def test_long_piece_is_cut_at_section_starts(make_features, repeats):
    result = segment(*make_features("ABABCBD" * repeats, noise=0.2)[0])
    assert len(result.parts) > 2
    assert not (result.parts % 32).any()
    assert result.best.confidence[result.best.find_section_indices(result.edges[result.parts[1:-1]])].min() > 0.5


def test_looped_song_is_one_piece_for_arbitrary_cuts(make_features):
    songs = [make_features("ABABCBDB", seed=seed, noise=0.2)[0] for seed in (0, 0, 0, 0, 1)]
    harmony, timbre = (np.vstack([song[i] for song in songs]) for i in (0, 1))
    rows = compute_joint_features(BeatFeatures(harmony, timbre, np.arange(len(harmony) + 1) / 2))
    assert find_pieces(rows, np.array([0, 333, 701, 1024, 1280])).tolist() == [0, 0, 0, 1]


def test_given_segment_across_parts_takes_label_of_longest_overlap(make_features, monkeypatch):
    beats = BeatFeatures(*make_features("ABABCCDED")[0])
    # The middle of the fourth segment is in a short part, and its longest stretch is the second B.
    monkeypatch.setattr(
        "msaf_scluster.segmentation.neural.method.find_parts", lambda *_: (np.array([0, 128, 148, 288]), np.ones(2))
    )
    assert label_segments(beats, beats.edges[[0, 32, 64, 96, 172, 288]], Settings())[:4].tolist() == [0, 1, 0, 1]
