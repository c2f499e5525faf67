"""Each fault in docs/repairs.md, reproduced through the public API."""

import json
import os
import shutil
from pathlib import Path

import jams
import librosa
import matplotlib.pyplot as plt
import msaf
import numpy as np
import pytest
import scipy.signal
import soundfile

from msaf_scluster import demo

LAPLACIAN_IDS = {"boundaries_id": "laplacian", "labels_id": "laplacian"}
CACHE = Path(msaf.config.features_tmp_file)


@pytest.fixture
def headerless_mp3(samples, encode_audio):
    """20 s of variable bit rate with a dense start, from which libsndfile guesses too short a length."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4000).astype(np.float32)
    signal = np.concatenate([noise, samples[: 20 * demo.SAMPLE_RATE - len(noise)]])
    quality = {"flags": "+qscale", "global_quality": "590"}
    name = encode_audio("dataset/audio/song.mp3", signal, "libmp3lame", {"write_xing": "0"}, quality)
    assert soundfile.info(name).duration < 18
    return name


def make_uncached_file_struct(name):
    files = msaf.io.FileStruct(name)
    files.features_file = f"{name}.json"
    return files


@pytest.mark.parametrize("algorithm", ["foote", "sf"])
def test_builtin_algorithms_run_without_modifying_scipy_or_librosa(dataset, run_process, algorithm):
    assert len(run_process(dataset, algorithm, None)[0]) > 4
    assert not hasattr(scipy.signal, "gaussian")
    assert librosa.load.__module__ == "librosa.core.audio"
    assert librosa.segment.recurrence_matrix.__module__ == "librosa.segment"


def test_default_algorithm_accepts_clip_of_few_beats(write_audio):
    times, _ = msaf.process(write_audio("song.wav", 12))
    assert times[-1] == 12


def test_headerless_mp3_is_decoded_completely(headerless_mp3, run_process):
    assert run_process(headerless_mp3, "foote", None)[0][-1] == pytest.approx(20, abs=0.2)


@pytest.mark.slow
def test_upstream_cache_of_partial_decode_is_replaced(headerless_mp3, run_process):
    run_process("dataset")
    path = Path("dataset/features/song.json")
    cache = json.loads(path.read_text())
    del cache["globals"]["audio_digest"]
    cache["globals"]["dur"] = soundfile.info(headerless_mp3).duration
    path.write_text(json.dumps(cache))
    assert run_process("dataset")[0][-1] == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("kind", ["m4a", "opposite phase", "faint"])
def test_unusual_audio_gives_features_of_clean_copy(samples, write_audio, encode_audio, kind):
    samples = samples[: 8 * demo.SAMPLE_RATE]
    if kind == "m4a":
        name = encode_audio("song.m4a", samples, "aac")
    else:
        signal = samples * 1e-5 if kind == "faint" else np.column_stack([samples, -samples])
        name = write_audio("song.wav", signal, subtype="FLOAT")
    for feature in ("pcp", "mfcc"):
        unusual, clean = (
            msaf.features.Features.select_features(feature, files, False, True).features[:170]
            for files in map(make_uncached_file_struct, (name, write_audio("clean.wav", samples)))
        )
        assert np.linalg.norm(unusual - clean) < (0.25 if kind == "m4a" else 0.01) * np.linalg.norm(clean)


def test_temporary_cache_distinguishes_same_named_files(write_audio, run_process):
    assert run_process(write_audio("a/song.wav", 8), feature="mfcc")[0][-1] == 8
    assert run_process(write_audio("b/song.wav", 9), feature="mfcc")[0][-1] == 9
    assert run_process(write_audio("b/song.wav", 7), feature="mfcc")[0][-1] == 7


def test_dataset_cache_is_invalidated_by_new_audio(dataset, write_audio, run_process):
    write_audio(dataset / "audio/song.wav", 8)
    assert run_process(dataset)[0][-1] == 8


@pytest.mark.parametrize("seconds", [8, 100])
@pytest.mark.slow
def test_upstream_cache_of_other_duration_is_rejected(dataset, write_audio, run_process, samples, seconds):
    path = dataset / "features/song.json"
    cache = json.loads(path.read_text())
    del cache["globals"]["audio_digest"]
    path.write_text(json.dumps(cache))
    write_audio(dataset / "audio/song.wav", np.resize(samples, seconds * demo.SAMPLE_RATE))
    assert run_process(dataset)[0][-1] == seconds


@pytest.mark.parametrize("cached", ["pcp", "mfcc"])
@pytest.mark.parametrize("is_same_song", [True, False])
@pytest.mark.slow
def test_upstream_cache_must_correlate_with_newer_audio(dataset, write_audio, cached, is_same_song):
    path = dataset / "features/song.json"
    cache = json.loads(path.read_text())
    del cache["globals"]["audio_digest"], cache["mfcc" if cached == "pcp" else "pcp"]
    path.write_text(json.dumps(cache))
    os.utime(path, (0, 0))
    audio = dataset / "audio/song.wav"
    samples, _ = soundfile.read(audio)
    write_audio(audio, 0.5 * samples if is_same_song else samples[::-1])
    files = msaf.io.FileStruct(audio)
    result_labels = msaf.features.Features.select_features(cached, files, False, True).features
    assert np.array_equal(result_labels, cache[cached]["framesync"]) == is_same_song == (path.stat().st_mtime == 0)


def test_new_dataset_cache_is_usable_without_audio(write_audio, run_process):
    write_audio("dataset/audio/song.wav", 12)
    run_process("dataset")
    Path("dataset/audio/song.wav").write_bytes(b"")
    assert run_process("dataset")[0][-1] == 12


@pytest.mark.parametrize("kind", ["piped.flac", "chained.ogg"])
def test_file_without_length_header_is_decoded_completely(write_audio, run_process, kind):
    if kind == "piped.flac":
        content = bytearray(Path(write_audio(kind, 14)).read_bytes())
        content[22:26] = bytes(4)  # The count of samples, which a program that writes to a pipe cannot fill in.
    else:
        content = b"".join(Path(write_audio(kind, seconds)).read_bytes() for seconds in (8, 6))
    Path(kind).write_bytes(content)
    assert run_process(kind)[0][-1] == pytest.approx(14, abs=0.1)


@pytest.mark.parametrize("name", ["song.wav", "song.mp3"])
def test_truncated_file_emits_one_warning(write_audio, run_process, name):
    content = Path(write_audio(name, 16)).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    with pytest.warns(UserWarning, match="of the 1[56].* in its header") as warnings:
        assert run_process(name)[0][-1] == pytest.approx(8, abs=1)
    assert sum("in its header" in str(warning.message) for warning in warnings) == 1


@pytest.mark.parametrize("feature", ["pcp", "laplacian"])
@pytest.mark.parametrize("lines", [50, 0])
@pytest.mark.slow
def test_collection_skips_undecodable_file(dataset, feature, lines, caplog):
    (dataset / "audio/lyrics.mp3").write_text("These are the lyrics.\n" * lines)
    skipped, song = msaf.process(dataset, feature=feature, n_jobs=1, **LAPLACIAN_IDS)
    assert (skipped, song[0][-1]) == (([], []), 96)
    assert "lyrics.mp3" in caplog.text
    scores = msaf.eval.process(dataset, feature=feature, n_jobs=1, **LAPLACIAN_IDS).set_index("track_id")
    assert scores["HitRate_3F"].isna().to_dict() == {"lyrics": True, "song": False}


def test_extra_audio_without_reference_is_skipped_by_eval(dataset, write_audio, caplog):
    write_audio("dataset/audio/demo.flac", 8)
    ids = {"boundaries_id": "foote", "labels_id": None, "n_jobs": 1}
    assert len(msaf.process(dataset, **ids)) == 2
    assert msaf.eval.process(dataset, **ids)["track_id"].tolist() == ["song"]
    assert "references/demo.jams does not exist" in caplog.text


@pytest.mark.slow
def test_beats_annotated_after_caching_are_used(dataset, run_process, python):
    expected = run_process(dataset, annot_beats=True)
    path = dataset / "features/song.json"
    cache = json.loads(path.read_text())
    del cache["ann_beats"], cache["ann_beatsync_times"], cache["pcp"]["ann_beatsync"], cache["mfcc"]["ann_beatsync"]
    path.write_text(json.dumps(cache))
    # A new process has loaded none of librosa's modules when it pools the frames.
    code = f"import msaf; print(msaf.process('dataset', annot_beats=True, n_jobs=1, **{LAPLACIAN_IDS})[0][0].tolist())"
    assert json.loads(python(code)) == expected[0].tolist()
    np.testing.assert_equal(run_process(dataset, annot_beats=True), expected)


@pytest.mark.slow
def test_cache_entry_without_annotated_beats_is_reused(dataset, run_process):
    expected = run_process(dataset, annot_beats=True)
    path = dataset / "features/song.json"
    cache = json.loads(path.read_text())
    del cache["pcp"]["ann_beatsync"]
    text = json.dumps(cache)
    path.write_text(text)
    np.testing.assert_equal(run_process(dataset, annot_beats=True), expected)
    assert path.read_text() == text


def test_temporary_cache_is_reused(write_audio, run_process):
    run_process(write_audio("song.wav", 8), feature="mfcc")
    written = CACHE.stat()
    run_process("song.wav", feature="mfcc", hier=True)
    assert (CACHE.stat().st_ino, CACHE.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


@pytest.mark.parametrize("content", ["", '{"globals": {"dur"', "[]", "{}"])
def test_corrupt_cache_is_replaced(write_audio, run_process, content):
    CACHE.write_text(content)
    assert run_process(write_audio("song.wav", 8), feature="mfcc")[0][-1] == 8
    assert "mfcc" in json.loads(CACHE.read_text())


def test_unwritable_cache_logs_warning(write_audio, run_process, caplog):
    CACHE.mkdir()
    assert run_process(write_audio("song.wav", 8), feature="mfcc")[0][-1] == 8
    assert "not cached" in caplog.text


def test_hierarchy_is_plotted_and_sonified(dataset, run_process, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    times, _ = run_process(dataset / "audio/song.wav", feature="laplacian", hier=True, plot=True, sonify_bounds=True)
    assert [label.get_text() for label in plt.gca().get_yticklabels()][:2] == ["GT", "Level 1"]
    assert len(plt.gca().patches) == 6 + sum(len(level) - 1 for level in times)
    plt.close()
    song, _ = soundfile.read(dataset / "audio/song.wav")
    clicks = soundfile.read("out_bounds.wav")[0][: len(song)] - song
    assert all(np.abs(clicks[round(time * 22050) :][:200]).max() > 0.5 for time in times[-1][:-1])


def test_flat_result_is_plotted(dataset, run_process, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    run_process(dataset / "audio/song.wav", feature="laplacian", plot=True)
    assert [label.get_text() for label in plt.gca().get_yticklabels()] == ["GT", "laplacian + laplacian"]
    plt.close()


@pytest.mark.parametrize("algorithm", ["laplacian", "scluster"])
def test_short_clip_returns_list_of_levels(write_audio, run_process, assert_covers_duration, algorithm):
    assert_covers_duration(run_process(write_audio("song.wav", 2), algorithm, algorithm, hier=True), 2, hier=True)


def test_reference_shorter_than_audio_is_accepted(dataset, run_process, assert_covers_duration):
    path = str(dataset / "references/song.jams")
    jam = jams.load(path)
    jam.annotations[0].data.pop()
    jam.save(path)
    result = run_process(dataset, "gt")
    assert_covers_duration(result, 96)
    assert np.abs(result[0] - 80).min() < 0.15


def test_missing_reference_returns_empty_result(dataset, run_process):
    (dataset / "references/song.jams").unlink()
    assert run_process(dataset, "gt") == ([], [])


@pytest.mark.parametrize("name", ["LOUD.WAV", "a.wav.b.wav", "two words [live] (1).flac", "曲 №1 $x$.aiff", "-.ogg"])
@pytest.mark.slow
def test_unusual_file_name_resolves_reference_and_estimation(add_track, run_process, name):
    dataset = Path("set [1]")
    path = add_track(dataset, name, "A")
    for source in (dataset, path):
        assert run_process(source, "gt", feature="mfcc")[0][-1] == 16
        scores = msaf.eval.process(source, "gt", "laplacian", feature="mfcc", n_jobs=1)
        assert scores.track_id.tolist() == [path.stem]


def test_collection_skips_hidden_files_and_duplicate_stems(dataset):
    for name in ("._song.wav", "song.flac", "notes.txt"):
        shutil.copy(dataset / "audio/song.wav", dataset / "audio" / name)
    assert [Path(files.audio_file).name for files in msaf.io.get_dataset_files(dataset)] == ["song.wav"]


def test_tracks_have_distinct_estimation_paths(dataset):
    shutil.copy(dataset / "audio/song.wav", dataset / "audio/other.flac")
    shutil.copy(dataset / "audio/song.wav", dataset / "audio/other.ogg")
    files = msaf.io.get_dataset_files(dataset)
    assert len({item.est_file for item in files}) == len(files) == 2
