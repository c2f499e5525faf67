"""The estimations that `msaf.process` saves, and the scores that `msaf.eval` does."""

import json
import shutil
from itertools import product
from pathlib import Path

import jams
import mir_eval
import msaf
import numpy as np
import pandas as pd
import pytest

LAPLACIAN_IDS = {"boundaries_id": "laplacian", "labels_id": "laplacian"}


def read_estimations(dataset):
    return jams.load(str(dataset / "estimations/song.jams")).annotations


def read_saved_end(audio):
    """The end of a song's estimation, found as MSAF finds it."""
    config = msaf.io.get_configuration("laplacian", False, False, **LAPLACIAN_IDS)
    return msaf.io.read_estimations(msaf.io.FileStruct(audio).est_file, **LAPLACIAN_IDS, **config, hier=False)[0].max()


def get_results_path(**settings):
    config = msaf.io.get_configuration("pcp", False, False, **LAPLACIAN_IDS) | {"hier": False} | settings
    return Path(msaf.eval.get_results_file_name("laplacian", "laplacian", config, 0))


@pytest.mark.slow
def test_each_config_has_one_estimation(dataset, run_process):
    settings = [{}, {"lap_types": np.int64(2)}, {"lap_method": "paper"}, {"scluster_k": 1}]
    for config in settings * 2:
        run_process(dataset, config=dict(config))
    run_process(dataset, labels_id=None)
    assert len(read_estimations(dataset)) == len(settings) + 1
    scores = [msaf.eval.process(dataset, n_jobs=1, config=dict(config), **LAPLACIAN_IDS).PWF[0] for config in settings]
    assert len({scores[0], scores[1], scores[3]}) == 3
    assert scores[3] < 0.6


@pytest.mark.parametrize("content", ["", '{"annotations": [', "[]", '{"unknown": 1}'])
def test_corrupt_estimations_file_is_preserved_with_warning(write_audio, run_process, caplog, content):
    path = Path("estimations/song.jams")
    path.parent.mkdir()
    path.write_text(content)
    assert run_process(write_audio("song.wav", 4))[0][-1] == 4
    assert "song.jams is not a valid JAMS file" in caplog.text
    assert path.read_text() == content


def test_more_than_26_labels_stay_distinct(dataset, run_process):
    _, result_labels = run_process(dataset, config={"lap_method": "paper", "lap_types": 40})
    names = [row.value.lower() for row in read_estimations(dataset)[0]]
    assert len(set(result_labels)) > 33
    assert len(set(names)) == len(set(result_labels)) == len(set(zip(names, result_labels, strict=True)))


def test_truncated_results_names_are_distinct():
    config = msaf.io.get_configuration("pcp", False, False, "laplacian", "laplacian")
    names = {
        msaf.eval.get_results_file_name("laplacian", "laplacian", config | {"lap_model": "m" * 200, "lap_types": m}, 0)
        for m in (2, 3)
    }
    assert len(names) == 2
    assert max(map(len, names)) <= 255


def test_results_name_omits_default_optional_keys():
    assert get_results_path().name == (
        "results_boundsElaplacian_labelsElaplacian_annotatorE0_annot_beatsEFalse_featureEpcp_framesyncEFalse_hierEFalse"
        "_lap_levelsE10_lap_methodErefined_lap_modelENone_lap_typesENone.csv"
    )
    assert "_lap_flatEphrases_" in get_results_path(lap_flat="phrases").name
    assert "_lap_modelEC__models_jazz.npz_" in get_results_path(lap_model=r"C:\models\jazz.npz").name


def test_estimation_without_optional_keys_is_found(dataset, run_process):
    run_process(dataset)
    expected = msaf.eval.process(dataset, n_jobs=1, **LAPLACIAN_IDS)
    path = dataset / "estimations/song.jams"
    jam = json.loads(path.read_text())
    sandbox = jam["annotations"][0]["sandbox"]
    del jam["sandbox"]["audio_file"], sandbox["lap_flat"], sandbox["lap_labels"]
    path.write_text(json.dumps(jam))
    assert msaf.eval.process(dataset, n_jobs=1, **LAPLACIAN_IDS).equals(expected)
    run_process(dataset)
    assert len(read_estimations(dataset)) == 1


@pytest.mark.parametrize("algorithm", ["laplacian", "scluster"])
def test_saved_scores_are_separate_for_each_dataset(dataset, run_process, algorithm):
    """The two have the same track names, but one has other references."""
    ids = {"boundaries_id": algorithm, "labels_id": algorithm}
    run_process(dataset, **ids)
    other = shutil.copytree(dataset, Path("other"))
    path = str(other / "references/song.jams")
    jam = jams.load(path)
    del jam.annotations[0]
    jam.save(path)
    scores = [msaf.eval.process(item, save=True, n_jobs=1, **ids).PWF[0] for item in (dataset, other) * 2]
    assert scores[0] == scores[2] != scores[1] == scores[3]
    assert pd.read_csv(min(Path("results").iterdir(), key=lambda path: len(path.name))).PWF[0] == pytest.approx(
        scores[0]
    )
    saved = [pd.read_csv(path).PWF[0] for path in Path("results").iterdir()]
    assert sorted(saved) == pytest.approx(sorted(scores[:2]))
    for item, score in zip((dataset, other), scores, strict=False):
        assert msaf.eval.process(item, save=True, out_file="scores.csv", n_jobs=1, **ids).PWF[0] == score
        assert pd.read_csv("scores.csv").PWF[0] == pytest.approx(score)


def test_builtin_algorithm_saves_same_named_songs_separately(write_audio, run_process):
    durations = {"Artist/a/01.wav": 7, "Artist/b/01.wav": 8}
    for path, duration in durations.items():
        run_process(write_audio(path, duration), "sf", None)
    for path, duration in durations.items():
        intervals, _ = msaf.io.read_estimations(msaf.io.FileStruct(path).est_file, "sf", hier=False)
        assert intervals.max() == pytest.approx(duration)


def test_same_named_songs_have_separate_estimations(write_audio, run_process):
    songs = {"Artist/a/01.wav": 7, "Artist/b/01.wav": 8, "Artist/b/01.flac": 9}
    for song, seconds in [*songs.items()] * 2:
        run_process(write_audio(song, seconds), feature="laplacian")
    assert {song: read_saved_end(song) for song in songs} == pytest.approx(songs)
    assert msaf.io.FileStruct("Artist/a/01.wav").est_file == str(Path("Artist/estimations/01.jams"))
    assert [len(jams.load(str(path)).annotations) for path in Path("Artist").rglob("*.jams")] == [1, 1, 1]


def test_estimations_file_without_audio_name_is_preserved(write_audio, run_process):
    run_process(write_audio("Artist/a/01.wav", 7), feature="laplacian")
    path = Path("Artist/estimations/01.jams")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sandbox": {}}))
    run_process(write_audio("Artist/b/01.wav", 8), feature="laplacian")
    assert [read_saved_end(f"Artist/{album}/01.wav") for album in "ab"] == pytest.approx([7, 8])


def test_unsavable_result_is_returned_with_warning(write_audio, run_process, caplog):
    write_audio("Artist/audio/01.wav", 8)
    for directory in ("estimations", "features"):
        Path(
            "Artist", directory
        ).touch()  # Unlike a permission, a file with the directory's name also blocks the superuser.
    for source in ("Artist/audio/01.wav", "Artist"):
        assert run_process(source)[0][-1] == 8
    assert caplog.text.count("estimation is not saved") == 2


@pytest.mark.parametrize("algorithm", ["laplacian", "sf"])
def test_feature_class_is_saved_and_found_by_id(algorithm):
    """As on MSAF's main branch, where `feature` may be a class."""
    files = msaf.io.FileStruct("song.wav")
    Path("estimations").mkdir()
    for feature in (msaf.features.CQT, "cqt", msaf.features.CQT):
        msaf.io.save_estimations(files, np.array([0.0, 5.0]), [0], algorithm, None, feature=feature, hier=False)
    assert [item.sandbox.feature for item in jams.load(files.est_file).annotations] == ["cqt"]
    assert msaf.io.read_estimations(files.est_file, algorithm, feature=msaf.features.CQT, hier=False)[1] == ["A"]


@pytest.mark.parametrize(("times", "labels"), [(np.arange(3), [0]), ([np.arange(2), np.arange(3)], [[0], [0]])])
def test_label_count_mismatch_raises_assertion_error(times, labels):
    with pytest.raises(AssertionError, match="2 segments have 1 labels"):
        msaf.io.save_estimations(msaf.io.FileStruct("song.wav"), times, labels, None, None)


def test_converted_song_keeps_estimations_file(dataset, run_process, write_audio):
    run_process(dataset, "foote", None, feature="laplacian")
    run_process(dataset, feature="laplacian")
    (dataset / "audio/song.wav").unlink()
    run_process(write_audio("dataset/audio/song.flac", 64), feature="laplacian")
    assert ([*dataset.glob("estimations/**/*.jams")], len(read_estimations(dataset))) == (
        [dataset / "estimations/song.jams"],
        2,
    )
    run_process(write_audio("dataset/audio/song.wav", 8), feature="laplacian")
    assert (read_saved_end("dataset/audio/song.flac"), read_saved_end("dataset/audio/song.wav")) == (64, 8)


@pytest.mark.parametrize("approximate_end", [95.37, 61.37, 120.37])
@pytest.mark.slow
def test_saved_levels_are_scorable_for_any_end_time(dataset, approximate_end):
    """The reference ends at 96 s. The times are chosen so that start plus duration differs from the end by one ulp."""
    pairs = product(np.linspace(16, 30, 100), [approximate_end, np.nextafter(approximate_end, 0)])
    start, end = next((start, end) for start, end in pairs if start + (end - start) != end)
    config = msaf.io.get_configuration("laplacian", False, False, **LAPLACIAN_IDS) | {"hier": True}
    levels = [np.array(times) for times in ([0, end], [0, start, end], [0, start, end - 9, end])]
    files = msaf.io.FileStruct("dataset/audio/song.wav")
    msaf.io.save_estimations(files, levels, [[0], [0, 1], [0, 1, 2]], **LAPLACIAN_IDS, **config)
    scores = msaf.eval.process(dataset, feature="laplacian", hier=True, n_jobs=1, **LAPLACIAN_IDS)
    reference = list(map(msaf.utils.times_to_intervals, msaf.io.read_hier_references(files.ref_file)[0]))
    estimate = [msaf.utils.times_to_intervals(np.append(times[:-1][times[:-1] < 96], 96)) for times in levels]
    assert scores["t_measure15"][0] == pytest.approx(mir_eval.hierarchy.tmeasure(reference, estimate, window=15)[2])


@pytest.mark.slow
def test_hierarchy_is_scorable_against_late_starting_reference(dataset, run_process):
    run_process(dataset, hier=True)
    expected = msaf.eval.process(dataset, hier=True, n_jobs=1, **LAPLACIAN_IDS)["t_measure15"][0]
    path = str(dataset / "references/song.jams")
    jam = jams.load(path)
    for annotation, count in zip(jam.annotations, (1, 2), strict=False):
        del annotation.data[:count]
    jam.save(path)
    assert 0.5 < msaf.eval.process(dataset, hier=True, n_jobs=1, **LAPLACIAN_IDS)["t_measure15"][0] <= expected


@pytest.mark.slow
def test_tempo_range_is_saved_found_and_replaced(dataset, run_process):
    for tempo in [(110, 130), [110, 130], np.array([110, 130]), 120]:
        run_process(dataset, config={"lap_tempo": tempo})
    assert [item.sandbox.lap_tempo for item in read_estimations(dataset)] == [[110, 130], 120]
    scores = msaf.eval.process(dataset, config={"lap_tempo": (110, 130)}, n_jobs=1, **LAPLACIAN_IDS)
    assert scores["HitRate_3F"][0] == 1
    assert "_lap_tempoE(110, 130)_" in get_results_path(lap_tempo=(110, 130)).name
