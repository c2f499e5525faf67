"""The id `laplacian` through `msaf.process`: features, beats and pairings."""

import json
from pathlib import Path

import jams
import librosa
import msaf
import numpy as np
import pytest
from msaf.algorithms.interface import SegmenterInterface

from msaf_scluster import InputError, analyze, boundaries, labels
from msaf_scluster.extraction import extract_features
from msaf_scluster.msaf_plugin.conversion import build_beat_features

BOTH_FEATURES = pytest.mark.parametrize("feature", ["pcp", "laplacian"])


def write_reference_beats(dataset, times, bar=1):
    path = str(dataset / "references" / "song.jams")
    jam = jams.load(path)
    beats = jam.annotations["beat", 0]
    beats.pop_data()
    for i, time in enumerate(times):
        beats.append(time=time, duration=0, value=1 + i % bar)
    jam.save(path)


@BOTH_FEATURES
@pytest.mark.parametrize("boundaries_id", ["laplacian", "gt"])
def test_form_and_boundary_times_match_reference(dataset, run_process, assert_form, feature, boundaries_id):
    assert_form(*run_process(dataset, boundaries_id, feature=feature))


@BOTH_FEATURES
@pytest.mark.slow
def test_paper_method_segments_stationary_sections(dataset, write_audio, run_process, assert_form, feature):
    """The demo song is unsuitable: its sections share chords, and the method splits them where the shared part ends."""
    time = np.arange(11025) / 22050
    random = np.random.default_rng(0)
    chords = {"A": (48, 52, 55), "B": (62, 66, 69), "C": (75, 80, 83)}
    levels = random.uniform(0.05, 0.25, (8, 3))
    beats = [
        np.sin(2 * np.pi * np.outer(time, librosa.midi_to_hz(chords[letter]))) @ levels[i % 8]
        + random.normal(size=len(time)) * (0.01 + 0.1 * np.exp(-60 * time))
        for i, letter in enumerate(np.repeat(list("ABABCB"), 32))
    ]
    write_audio(dataset / "audio/song.wav", np.concatenate(beats))
    for boundaries_id in ("laplacian", "gt"):
        assert_form(
            *run_process(dataset, boundaries_id, feature=feature, config={"lap_method": "paper", "lap_types": 3})
        )


@BOTH_FEATURES
@pytest.mark.parametrize("rows", ["annot_beats", "framesync"])
def test_annot_beats_and_framesync_give_same_form(dataset, run_process, assert_form, feature, rows):
    assert_form(*run_process(dataset, feature=feature, **{rows: True}))


@BOTH_FEATURES
@pytest.mark.parametrize(
    "beats",
    [np.arange(0.5, 96, 0.5), np.arange(0, 100, 0.5), np.arange(0, 96.1, 0.5), np.r_[0:96:0.5, 20, 20.001]],
    ids=["not from 0", "past the end", "one at the end", "doubled"],
)
@pytest.mark.slow
def test_irregular_annotated_beats_are_preserved_as_boundaries(
    dataset, run_process, assert_covers_duration, feature, beats
):
    write_reference_beats(dataset, beats)
    result = run_process(dataset, feature=feature, annot_beats=True)
    assert_covers_duration(result, 96)
    assert {48, 64, 80} <= set(result[0])


def test_annotated_beat_positions_become_downbeats(dataset):
    write_reference_beats(dataset, np.arange(0.5, 96, 0.5), bar=3)
    files = msaf.io.FileStruct(dataset / "audio/song.wav")
    beats = build_beat_features(msaf.features.Features.select_features("laplacian", files, True, False))
    assert beats.edges[:-1][beats.pulse.downbeat_logits == np.inf] == pytest.approx(np.arange(0.5, 96, 1.5))


@pytest.mark.parametrize("first", [0, 0.5])
def test_pooled_rows_align_with_edges(dataset, first):
    write_reference_beats(dataset, np.arange(first, 96, 0.5))
    features = msaf.features.Features.select_features(
        "pcp", msaf.io.FileStruct(dataset / "audio/song.wav"), True, False
    )
    assert len(features.features)
    beats = build_beat_features(features)
    assert beats.edges == pytest.approx(np.arange(193) / 2)
    times = np.arange(len(features._framesync_features)) * 1024 / 22050
    chroma = features._framesync_features[(times >= 16) & (times < 16.5)].mean(axis=0)
    by_row = beats.harmony.reshape(192, -1, 12).mean(axis=1)
    assert 30 + np.linalg.norm(by_row[30:35] - chroma, axis=1).argmin() == 32


@pytest.mark.parametrize("feature", sorted(msaf.features_registry))
@pytest.mark.slow
def test_every_registered_feature_finds_boundary(dataset, run_process, assert_covers_duration, feature):
    result = run_process(dataset, feature=feature, hier=True)
    assert_covers_duration(result, 96, hier=True)
    assert np.abs(np.concatenate(result[0]) - 64).min() < 1


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.slow
def test_custom_feature_class_accepts_both_layouts(dataset, run_process, monkeypatch, layout):
    class Chroma(msaf.features.PCP):
        @classmethod
        def get_id(cls):
            return "chroma"

        def compute_features(self):
            return pcp if layout == "rows" else pcp.T

    pcp = np.array(json.loads((dataset / "features/song.json").read_text())["pcp"]["framesync"])
    monkeypatch.setitem(msaf.features_registry, "chroma", Chroma)
    for _ in ("computed", "cached"):
        np.testing.assert_equal(run_process(dataset, feature="chroma"), run_process(dataset))


@BOTH_FEATURES
@pytest.mark.slow
def test_flat_result_is_one_of_nested_levels(dataset, run_process, feature):
    flat, _ = run_process(dataset, feature=feature)
    levels, _ = run_process(dataset, feature=feature, hier=True)
    assert any(np.array_equal(flat, level) for level in levels)
    assert all(set(levels[i]) <= set(levels[i + 1]) for i in range(len(levels) - 1))


@BOTH_FEATURES
@pytest.mark.parametrize("other", ["gt", "foote", "sf", "olda", "cnmf", "scluster"])
@pytest.mark.slow
def test_labeller_preserves_given_boundaries(dataset, run_process, assert_covers_duration, feature, other):
    times, result_labels = run_process(dataset, other, feature=feature)
    assert_covers_duration((times, result_labels), 96)
    assert np.array_equal(times, run_process(dataset, other, "scluster" if other == "gt" else None, feature=feature)[0])
    inner = result_labels if feature == "laplacian" else result_labels[1:-1]
    assert all(isinstance(label, np.integer) for label in inner)
    assert list(dict.fromkeys(inner)) == list(range(max(inner) + 1))


@pytest.mark.parametrize("other", ["olda", "scluster"])
@pytest.mark.slow
def test_labeller_labels_each_level(dataset, run_process, assert_covers_duration, other):
    times, result_labels = run_process(dataset, other, hier=True)
    assert_covers_duration((times, result_labels), 96, hier=True)
    assert [list(level) for level in times] == [
        list(level) for level in run_process(dataset, other, None, hier=True)[0]
    ]
    assert len(set(result_labels[-1][1:-1])) > 1


@BOTH_FEATURES
@pytest.mark.parametrize("other", ["fmc2d", "cnmf", "scluster", None])
@pytest.mark.slow
def test_flat_boundaries_combine_with_any_labeller(dataset, run_process, assert_covers_duration, feature, other):
    result = run_process(dataset, labels_id=other, feature=feature)
    assert_covers_duration(result, 96)
    assert result[0] == pytest.approx(run_process(dataset, feature=feature)[0], abs=0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("other", ["fmc2d", "cnmf", "scluster", None])
@pytest.mark.slow
def test_hierarchy_combines_with_any_labeller(dataset, run_process, assert_covers_duration, other):
    assert_covers_duration(run_process(dataset, labels_id=other, hier=True), 96, hier=True)


@pytest.mark.slow
def test_builtin_algorithm_does_not_mutate_shared_features(dataset, run_process):
    config = msaf.io.get_configuration("mfcc", False, False, "foote", "laplacian")
    run_process(dataset / "audio/song.wav", "foote", config=config)
    cached = json.loads((dataset / "features/song.json").read_text())["mfcc"]["est_beatsync"]
    assert np.allclose(config["features"].features, cached)


@pytest.mark.parametrize("boundaries_id", ["laplacian", "gt"])
def test_cache_without_audio_gives_same_sections(dataset, run_process, boundaries_id):
    with_audio = run_process(dataset, boundaries_id)
    (dataset / "audio/song.wav").write_bytes(b"")
    times, labels = run_process(dataset, boundaries_id)
    assert times == pytest.approx(with_audio[0], abs=0.1)
    assert labels == with_audio[1]


@pytest.mark.slow
def test_segmenter_classes_run_without_msaf_process(dataset):
    files = msaf.io.FileStruct(dataset / "audio/song.wav")
    assert issubclass(boundaries.Segmenter, SegmenterInterface)
    assert issubclass(labels.Segmenter, SegmenterInterface)
    indices, result_labels = boundaries.Segmenter(files, annot_beats=True).processFlat()
    assert indices.tolist() == [0, 32, 64, 96, 128, 160, 191]
    kept, again = labels.Segmenter(files, in_bound_idxs=indices, annot_beats=True).processFlat()
    assert kept.tolist() == indices.tolist()
    assert result_labels.tolist() == again.tolist() == [0, 1, 0, 1, 2, 1]
    with pytest.raises(InputError, match="requires boundaries"):
        labels.Segmenter(files).processFlat()


@pytest.mark.slow
def test_laplacian_features_add_no_edge_segments_and_bypass_cache(dataset, run_process):
    cache = (dataset / "features/song.json").read_bytes()
    for algorithm in ("laplacian", "scluster"):
        for path in (dataset, dataset / "audio/song.wav"):
            times, _ = run_process(path, algorithm, algorithm, feature="laplacian")
            assert min(np.diff(times)[[0, -1]]) > 0.15
    assert (dataset / "features/song.json").read_bytes() == cache
    assert not Path(msaf.config.features_tmp_file).exists()


@BOTH_FEATURES
def test_annot_beats_without_reference_raises(write_audio, run_process, feature):
    with pytest.raises(msaf.exceptions.FeatureTypeNotFound, match="annotated beats"):
        run_process(write_audio("song.wav", 8), feature=feature, annot_beats=True)


@pytest.mark.parametrize("hier", [False, True])
@pytest.mark.parametrize("labels_id", ["laplacian", None, "scluster"])
@pytest.mark.slow
def test_results_have_no_edge_segments(dataset, run_process, labels_id, hier):
    result = run_process(dataset, labels_id=labels_id, hier=hier)
    saved = jams.load("dataset/estimations/song.jams").annotations[0]
    assert min(observation.duration for observation in saved) > 2
    for times in result[0] if hier else [result[0]]:
        assert times[[0, -1]].tolist() == [0, 96]
        assert np.diff(times).min() > 2


def test_boundary_times_equal_those_of_analyze(dataset, run_process):
    expected = analyze(dataset / "audio/song.wav").best
    times, labels = run_process(dataset)
    assert times == pytest.approx(expected.times, abs=1e-3)
    assert labels == expected.labels.tolist()


@pytest.mark.parametrize("is_cached", [False, True])
def test_default_input_is_that_of_analyze_with_pcp_appended(dataset, is_cached):
    file_struct = msaf.io.FileStruct(dataset / "audio/song.wav")
    features = msaf.features.Features.select_features("pcp", file_struct, False, False)
    if is_cached:
        features.read_features()
    beats = build_beat_features(features)
    expected = extract_features(file_struct.audio_file)
    own_width = expected.harmony.shape[1]
    np.testing.assert_array_equal(beats.harmony[:, :own_width], expected.harmony)
    for name in ("edges", "timbre", "detail", "voice"):
        np.testing.assert_array_equal(getattr(beats, name), getattr(expected, name))
    assert beats.harmony[:, own_width:].shape == (len(expected), 24)
    assert beats.harmony[:, own_width:].any(axis=1).all()
