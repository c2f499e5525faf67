"""Invalid input raises one error that names the file and the cause."""

import os
import re
import socket
import struct
import subprocess
import sys

import numpy as np
import pytest

from msaf_scluster import InputError, analyze, cli
from msaf_scluster.audio import container, decode
from msaf_scluster.audio.source import EncodedAudio
from msaf_scluster.demo import SAMPLE_RATE as SR

ONES = np.ones(SR)


def assert_rejected(path, cause):
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}: .*({cause})"):
        analyze(path)


def replace_bytes(data, start, replacement):
    return data[:start] + replacement + data[start + len(replacement) :]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.mp3", b"", "is empty"),
        ("x.mp3", b"<html>Not found</html>" * 99, "not audio"),
        ("x.wav", b"RIFF", "not audio"),
        ("x.mp3", np.random.default_rng(0).bytes(300_000), "not audio|no decodable audio"),
        ("x.flac", np.random.default_rng(0).bytes(300_000), "not audio|no decodable audio"),
        ("x.pgm", b"P5 1 1 255 x", "no audio stream"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_non_audio_content_is_rejected(write_file, capfd, name, content, cause):
    assert_rejected(write_file(content, name), cause)
    assert capfd.readouterr() == ("", "")


def test_non_file_path_is_rejected(tmp_path):
    assert_rejected(tmp_path / "gone.mp3", "No such file")
    assert_rejected(tmp_path, "is a directory")
    assert_rejected("a\0.mp3", "not a valid file name")
    os.mkfifo(tmp_path / "pipe.wav")
    assert_rejected(tmp_path / "pipe.wav", "is a pipe")


def test_file_without_audio_is_rejected(encode, write_file, encode_clip):
    assert_rejected(write_file(encode([], "mp4", None, video_seconds=2)), "no audio stream")
    wav = encode_clip("wav", "pcm_s16le", piped=True)
    assert_rejected(write_file(wav[: wav.index(b"data") + 8]), "no decodable audio")
    assert_rejected(write_file(replace_bytes(wav, 20, b"\x99\x77")), "unknown or protected encoding")


def test_nan_in_file_is_rejected(clip, encode, write_file):
    samples = np.where(np.arange(len(clip)) == 7 * SR, np.nan, clip)
    path = write_file(encode(samples, "wav", "pcm_f32le", rate=SR, layout="mono"))
    assert_rejected(path, "NaN or infinity, first at 7.00 s")


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (ONES, {"sr": None}, "needs its sample rate"),
        *((ONES, {"sr": sr}, "sample rate must be a number") for sr in (0, -SR, 44.1, np.nan, 1e9, "44100", True)),
        ("song.mp3", {}, "song.mp3: .*sr is for sample arrays only"),
        (np.zeros((0, 2)), {}, "no samples"),
        (np.zeros((2, 2, 99)), {}, r"got \(2, 2, 99\)"),
        (np.zeros((128, 999)), {}, "at most 64 channels"),
        (ONES + 0j, {}, "floats or integers; got complex"),
        ((ONES, SR), {}, "one array of samples"),
        (b"RIFF", {}, "sr is for sample arrays only"),
        (bytearray(9999), {}, "sr is for sample arrays only"),
        (None, {}, "got NoneType"),
        (np.append(ONES, np.nan), {}, "NaN or infinity, first at 1.00 s"),
        (np.append(ONES, -np.inf), {}, "NaN or infinity"),
        (np.broadcast_to(0.0, 13 * 3600 * SR), {}, "limit of 12 hours"),
    ],
)
def test_invalid_samples_are_rejected(source, options, cause):
    with pytest.raises(InputError, match=cause):
        analyze(source, **{"sr": SR, **options})


@pytest.mark.parametrize(
    ("beats", "cause"),
    [
        ([1, 3, 2], r"must increase, but beats\[2\] = 2 follows 3"),
        ([1, 1], "must increase"),
        (np.linspace(2, 10, 240_000), "limit of 20 per second, first at 2 s"),
        ([1, np.nan], r"beats\[1\] = nan"),
        ([-1, 1], "not negative"),
        ([[1, 1], [2, 2]], r"shape \(2, 2\)"),
        ("beats.txt", "list of times in seconds; got 'beats.txt'"),
        ([500, 1000], r"song\.bin: the beats continue to 1000 s, past the end of the recording at 12\.0 s"),
    ],
)
def test_invalid_beats_are_rejected_before_decoding(encode_clip, write_file, monkeypatch, beats, cause):
    monkeypatch.delattr(container.AudioStreamReader, "decode_frames")
    with pytest.raises(InputError, match=cause):
        analyze(write_file(encode_clip("flac", "flac")), beats=beats)


def test_beats_past_end_of_headerless_file_are_rejected(encode_clip, write_file):
    with pytest.raises(InputError, match="past the end"):
        analyze(write_file(encode_clip("flac", "flac", piped=True)), beats=[1, 20])


@pytest.fixture
def server_address():
    """The address of a loopback server that must receive no connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_path_is_never_treated_as_url(encode_clip, write_file, tmp_path, monkeypatch, server_address):
    monkeypatch.chdir(tmp_path)
    write_file(encode_clip("mp3", "libmp3lame"), "a.mp3")
    assert_rejected(f"http://{server_address}/a.mp3", "only local files")
    for name in ("file:a.mp3", "concat:a.mp3|a.mp3", "cache:a.mp3"):
        assert_rejected(name, "No such file")
        write_file(encode_clip("flac", "flac"), name)
        assert analyze(name).best.times[-1] == pytest.approx(12)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{}\n#EXT-X-ENDLIST\n"),
        ("live.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{}\n"),
        ("list.ffconcat", "ffconcat version 1.0\nfile {}\n"),
        ("list.mp3", "ffconcat version 1.0\nfile {}\n"),
    ],
)
def test_playlist_opens_no_entry(encode_clip, write_file, tmp_path, monkeypatch, server_address, name, text):
    monkeypatch.chdir(tmp_path)
    song = write_file(encode_clip("mp3", "libmp3lame"), "a.mp3")
    for target in (song.name, song, f"http://{server_address}/a.mp3"):
        write_file(text.format(target).encode(), name)
        assert_rejected(name, "not audio")


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a cap on memory")
@pytest.mark.parametrize("size", [13 * 3600 * 8000, 0xFFFF_FFFF], ids=["stated", "unstated"])
@pytest.mark.slow
def test_thirteen_hours_are_rejected_without_decoding(write_file, size):
    path = write_file(
        struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", size, b"WAVEfmt ", 16, 1, 1, 8000, 8000, 1, 8, b"data", size)
    )
    os.truncate(path, 44 + 13 * 3600 * 8000)
    script = (
        "import resource, sys; from msaf_scluster import analyze, extraction\n"
        "from msaf_scluster.audio import container\n"
        "del container.AudioStreamReader.decode_frames\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2); analyze(sys.argv[1])"
    )
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, env=environment)
    assert run.stderr.endswith(f"InputError: {path}: the recording is longer than the limit of 12 hours\n")


def test_limit_applies_when_header_understates_duration(encode_clip, write_file):
    flac = bytearray(encode_clip("flac", "flac"))
    struct.pack_into(">I", flac, 22, 44100)
    with pytest.raises(InputError, match="longer than max_duration=5 s"):
        analyze(write_file(flac), max_duration=5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From what MSAF imports.
@pytest.mark.parametrize("size", [None, 0, 10])
@pytest.mark.slow
def test_msaf_and_cli_report_same_error(encode_clip, tmp_path, monkeypatch, capsys, size):
    import msaf

    monkeypatch.chdir(tmp_path)
    if size is not None:
        (tmp_path / "a.wav").write_bytes(encode_clip("wav", "pcm_s16le")[:size])
    with pytest.raises(InputError) as error:
        analyze("a.wav")
    assert cli.run_command(["segment", "a.wav"]) == 1
    assert str(error.value) in capsys.readouterr().err
    for feature in ("pcp", "laplacian") * (size is not None):
        with pytest.raises(InputError, match=re.escape(str(error.value))):
            msaf.process("a.wav", boundaries_id="laplacian", labels_id="laplacian", feature=feature)


def test_tempo_with_beats_is_rejected():
    with pytest.raises(InputError, match="cannot be combined with beats"):
        analyze(ONES, sr=SR, beats=[0, 0.5], tempo=120)


@pytest.mark.filterwarnings("ignore:.*could not be decoded", "ignore:.*could be decoded")
@pytest.mark.parametrize(
    ("format", "codec"),
    [("wav", "pcm_s16le"), ("mp3", "libmp3lame"), ("ipod", "aac"), ("ogg", "vorbis"), ("flac", "flac")],
)
def test_corrupted_header_decodes_or_raises_input_error(clip, encode, format, codec):
    data = np.frombuffer(encode(clip[: SR // 2], format, codec), np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(20):
        corrupted = data.copy()
        corrupted[rng.integers(-600, 120, 4)] = rng.integers(256, size=4)
        try:
            samples = decode.load_mono(EncodedAudio(corrupted.tobytes()), rate=SR)
        except InputError as error:
            assert str(error).startswith("<audio data>: ")
        else:
            assert np.isfinite(samples).all()
