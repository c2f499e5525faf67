"""Comparison with unpatched MSAF: the same features, beats and results, and caches that either can read."""

import json
import shutil
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import librosa
import msaf
import numpy as np
import pytest
import soundfile
import soxr
from scipy import ndimage

from msaf_scluster import demo
from msaf_scluster.audio import container
from msaf_scluster.msaf_plugin import decoding, transforms

FEATURES = ["pcp", "mfcc", "cqt", "tonnetz", "tempogram"]
PAIRS = [("foote", "fmc2d"), ("sf", "cnmf"), ("olda", None), ("cnmf", "cnmf"), ("scluster",) * 2, ("gt", "scluster")]

# The minimal patches that let MSAF run on current SciPy and librosa.
PRELUDE = """
import librosa, scipy.signal
scipy.inf, scipy.signal.gaussian = float("inf"), scipy.signal.windows.gaussian
matrix = librosa.segment.recurrence_matrix
librosa.segment.recurrence_matrix = lambda data, k=None, **options: matrix(data, k=k and int(k), **options)
import msaf
assert "laplacian" not in msaf.algorithms.__all__
"""
WORKLOAD = f"""
import random
random.seed(0)
for name in {FEATURES}:
    msaf.features.Features.select_features(name, msaf.io.FileStruct("clip/audio/clip.mp3"), False, False).features
results = [msaf.process("dataset", boundaries_id=b, labels_id=l, n_jobs=1)[0] for b, l in {PAIRS}]
results = [[times.tolist(), [float(label) for label in labels]] for times, labels in results]
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory, cached_dataset, samples, python):
    """The directory and the results of the same workload, for unpatched MSAF and for MSAF with the plugin."""
    upstream, patched = (tmp_path_factory.mktemp(name) for name in ("stock", "ours"))
    mono = soxr.resample(samples[10 * demo.SAMPLE_RATE : 20 * demo.SAMPLE_RATE], demo.SAMPLE_RATE, 44100)
    for directory in (upstream, patched):
        for name in ("audio", "features"):
            (directory / "clip" / name).mkdir(parents=True)
        soundfile.write(directory / "clip/audio/clip.mp3", np.column_stack([mono, 0.5 * np.roll(mono, 9)]), 44100)
        shutil.copytree(cached_dataset, directory / "dataset")
    # With no audio, stock MSAF can only succeed by reading the cache that we wrote.
    (upstream / "dataset/audio/song.wav").write_bytes(b"")
    printed = python(f"{PRELUDE}{WORKLOAD}print(results)", cwd=upstream, MSAF_SCLUSTER_NO_HOOK="1")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(patched)
        names = {"msaf": msaf}
        exec(WORKLOAD, names)
    return (upstream, json.loads(printed.splitlines()[-1])), (patched, names["results"])


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.slow
def test_cached_features_and_beats_equal_upstream(runs, feature):
    upstream, patched = (json.loads((directory / "clip/features/clip.json").read_text()) for directory, _ in runs)
    assert len(upstream["est_beats"]) > 10
    assert all(patched[key] == upstream[key] for key in ("est_beats", "est_beatsync_times"))
    assert upstream["globals"].items() <= patched["globals"].items()
    assert patched[feature]["params"] == upstream[feature]["params"]
    for kind in ("framesync", "est_beatsync"):
        np.testing.assert_allclose(patched[feature][kind], upstream[feature][kind], rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_builtin_results_and_estimations_equal_upstream(runs):
    assert runs[0][1] == runs[1][1]
    upstream, patched = (json.loads((directory / "dataset/estimations/song.jams").read_text()) for directory, _ in runs)
    for annotation in upstream["annotations"] + patched["annotations"]:
        del annotation["sandbox"]["timestamp"]
    assert patched["sandbox"].pop("audio_file") == "audio/song.wav"
    assert patched == upstream


@pytest.mark.slow
def test_upstream_cache_is_not_rewritten(runs, run_process):
    shutil.copytree(runs[0][0] / "clip", "clip")
    before = Path("clip/features/clip.json").read_bytes()
    run_process("clip")
    assert Path("clip/features/clip.json").read_bytes() == before


@pytest.mark.parametrize("rate", [22050, 48000])
@pytest.mark.parametrize("kind", ["wav PCM_16", "wav PCM_U8", "wav DOUBLE", "flac PCM_24", "aiff PCM_32", "ogg VORBIS"])
def test_decoded_samples_equal_librosa(write_audio, samples, kind, rate):
    suffix, subtype = kind.split()
    name = write_audio(f"song.{suffix}", np.column_stack([samples[:30_000], samples[-30_000:]]), rate, subtype=subtype)
    assert np.array_equal(msaf.base.librosa.load(name, sr=22050)[0], librosa.load(name)[0])


@pytest.mark.filterwarnings("ignore:n_fft")
@pytest.mark.parametrize("length", [100, 20_000, 450 * 512, 500_000])
@pytest.mark.slow
def test_hpss_equals_librosa(samples, length):
    clip = samples[:length].copy()
    clip[30_000:60_000] = 0
    for patched, upstream in zip(transforms.separate_components(clip), librosa.effects.hpss(clip), strict=True):
        np.testing.assert_allclose(patched, upstream, rtol=0, atol=1e-7)


@pytest.mark.parametrize("rows", [16, 17, 31, 32, 33, 100, 5000])
def test_running_median_equals_scipy(rows):
    values = np.random.default_rng(rows).integers(0, 50, (rows, 20)).astype(np.float32)
    assert np.array_equal(
        transforms.compute_running_median(values), ndimage.median_filter(values, (transforms.KERNEL_SIZE, 1))
    )


def test_beat_tracker_arguments_equal_upstream(write_audio, run_process, monkeypatch):
    tracker = Mock(wraps=librosa.beat.beat_track)
    monkeypatch.setattr(librosa.beat, "beat_track", tracker)
    run_process(write_audio("song.wav", 8), "sf", None)
    options = dict(tracker.call_args.kwargs)
    percussive = librosa.effects.hpss(librosa.load("song.wav")[0])[1]
    np.testing.assert_allclose(options.pop("y"), percussive, rtol=0, atol=1e-7)
    assert options == {"sr": 22050, "hop_length": 1024}


@pytest.mark.parametrize("name", ["song.mp3", "song.m4a"])
def test_msaf_features_share_one_decode_and_separation(encode_audio, samples, run_process, monkeypatch, name):
    """libsndfile reads the MP3, and only FFmpeg the M4A. Tonnetz, chroma and MFCCs share the work."""
    encode_audio(f"dataset/audio/{name}", samples[: 12 * demo.SAMPLE_RATE], "libmp3lame" if "mp3" in name else "aac")
    calls = Counter()

    def count_calls(owner, name, work):
        upstream = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.update([work]) or upstream(*args, **kwargs))

    count_calls(soundfile.SoundFile, "read", "decode")
    count_calls(container.AudioStreamReader, "decode_frames", "decode")  # Every use of FFmpeg's decoder.
    count_calls(transforms, "separate_components", "separate")
    count_calls(librosa.beat, "beat_track", "track beats")
    run_process("dataset", "sf", "scluster", feature="tonnetz")
    assert calls == {"decode": 1, "separate": 1, "track beats": 1}


@pytest.mark.filterwarnings("ignore:librosa.core.constantq:FutureWarning")
@pytest.mark.parametrize("rate", [11025, 22050, 44100])
def test_fast_pcp_equals_msaf_pcp(samples, write_audio, rate):
    noise = np.random.default_rng(0).normal(0, 0.01, 12 * demo.SAMPLE_RATE)
    path = write_audio("song.wav", soxr.resample(samples[: len(noise)] + noise, demo.SAMPLE_RATE, rate), rate)
    file_struct = msaf.io.FileStruct(path)
    file_struct.features_file = "features.json"
    expected = msaf.features.Features.select_features("pcp", file_struct, False, True).features
    actual = decoding.load_frames(path, with_pcp=True).pcp
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual[:-1], expected[:-1], atol=0.005)
    assert np.abs(actual - expected).mean() < 2e-4


def test_default_run_decodes_once_without_beat_tracking(encode_audio, samples, run_process, monkeypatch):
    encode_audio("song.mp3", samples[: 12 * demo.SAMPLE_RATE], "libmp3lame")
    monkeypatch.setattr(decoding, "DecodedAudio", Mock(side_effect=AssertionError))
    monkeypatch.setattr(decoding, "TrackFrames", Mock(wraps=decoding.TrackFrames))
    run_process("song.mp3", hier=True)
    decoding.TrackFrames.assert_called_once_with("song.mp3", True)
