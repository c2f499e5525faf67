"""Bytes and file objects as input, `max_duration`, and `progress`."""

import io
import pickle
import tempfile
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError, analyze
from msaf_scluster.audio import container, source
from msaf_scluster.demo import SAMPLE_RATE as SR


def make_unseekable_stream(data):
    """An object with nothing but a `read` method, which returns at most 1000 bytes, as a socket might."""
    buffer = io.BytesIO(data)
    return SimpleNamespace(read=lambda size: buffer.read(min(size, 1000)))


def make_written_buffer(data):
    """A seekable file positioned at its end, as after receiving an upload."""
    buffer = io.BytesIO()
    buffer.write(data)
    return buffer


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, make_written_buffer, make_unseekable_stream])
@pytest.mark.parametrize(("format", "codec"), [("mp3", "libmp3lame"), ("ipod", "aac")])  # M4A's index is at its end.
@pytest.mark.slow
def test_content_gives_same_result_as_path(encode_clip, write_file, wrap, format, codec):
    data = encode_clip(format, codec)
    expected = analyze(write_file(data))
    structure = analyze(wrap(data))
    assert np.array_equal(structure.edges, expected.edges)
    assert np.array_equal(structure.embedding, expected.embedding)


@pytest.mark.slow
def test_structure_from_closed_upload_writes_audio(song, encode, tmp_path):
    with tempfile.SpooledTemporaryFile() as upload:
        upload.write(encode(song, "wav", "pcm_s16le", rate=SR, layout="mono"))
        structure = analyze(upload)
        assert not upload.closed
    structure = pickle.loads(pickle.dumps(structure))
    assert structure.cut(tmp_path / "clips") == structure.cut(tmp_path / "clips")
    assert sum(soundfile.info(path).frames for path in (tmp_path / "clips").iterdir()) == len(song)
    assert structure.remix(tmp_path / "remix.wav", 64).duration == pytest.approx(64, abs=2)
    structure.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size > 1e6


def test_file_object_name_appears_in_error(write_file):
    with (
        write_file(b"x" * 999, "notes.mp3").open("rb") as file,
        pytest.raises(InputError, match=r"^notes\.mp3: is not"),
    ):
        analyze(file)
    with pytest.raises(InputError, match=r"^notes\.mp3: cannot be read: .*closed file"):
        analyze(file)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (b"", "<audio data>: is empty"),
        (io.StringIO("RIFF"), "text mode"),
        (SimpleNamespace(read=lambda size: None), r"read\(\) returned NoneType"),
    ],
)
def test_unusable_content_is_rejected(audio, message):
    with pytest.raises(InputError, match=message):
        analyze(audio)


def test_file_content_as_array_is_rejected(encode_clip):
    with pytest.raises(InputError, match="bytes of an audio file"):
        analyze(np.frombuffer(encode_clip("mp3", "libmp3lame"), np.uint8), sr=SR)


def test_endless_stream_is_rejected(monkeypatch):
    monkeypatch.setattr(source, "MAX_FILE_OBJECT_BYTES", 1 << 22)
    with pytest.raises(InputError, match="exceeds the limit"):
        analyze(SimpleNamespace(read=bytes))


@pytest.mark.parametrize(
    ("format", "codec", "piped"),
    [("mp3", "libmp3lame", False), ("mp3", "libmp3lame", True), ("ogg", "vorbis", False), ("wav", "pcm_s16le", True)],
)
def test_max_duration_rejects_before_decoding(encode_clip, monkeypatch, format, codec, piped):
    data = encode_clip(format, codec, piped)
    assert analyze(data, max_duration=12.1).duration == pytest.approx(12, abs=0.1)
    monkeypatch.delattr(container.AudioStreamReader, "decode_frames")
    with pytest.raises(InputError, match="longer than max_duration=10 s"):
        analyze(data, max_duration=10)


class CountingBuffer(io.BytesIO):
    """A seekable upload that counts the bytes read from it."""

    name = "upload"
    byte_count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.byte_count += len(data)
        return data


@pytest.mark.slow
@pytest.mark.parametrize(("format", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("ipod", "alac")])
def test_max_duration_rejects_a_seekable_file_without_reading_it_whole(song, encode, format, codec):
    data = encode(np.tile(song, 3), format, codec, rate=SR)
    upload = CountingBuffer(data)
    with pytest.raises(InputError, match=r"^upload: the recording is longer than max_duration=200 s"):
        analyze(upload, max_duration=200)
    assert upload.byte_count < len(data) / 2
    assert source.resolve_source(upload, partial(container.check_packet_duration, max_duration=300)).data == data


def test_max_duration_does_not_change_the_error_for_a_large_invalid_file():
    with pytest.raises(InputError, match=r"^upload: is not audio in a known format"):
        analyze(CountingBuffer(b"x" * 2 * source.READ_SIZE), max_duration=2)


def test_max_duration_is_inclusive(clip, encode_clip):
    for arguments in ({"source": clip, "sr": SR}, {"source": encode_clip("mp3", "libmp3lame")}):
        assert analyze(**arguments, max_duration=12).duration == 12
        with pytest.raises(InputError, match=r"max_duration=11\.9 s"):
            analyze(**arguments, max_duration=11.9)


@pytest.mark.parametrize(
    "options", [{"max_duration": 0}, {"max_duration": np.nan}, {"max_duration": "9"}, {"progress": 1}]
)
def test_invalid_option_is_rejected(clip, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        analyze(clip, sr=SR, **options)


@pytest.mark.parametrize("piped", [False, True])
def test_progress_increases_to_duration(encode_clip, piped):
    calls = []
    analyze(encode_clip("flac", "flac", piped), progress=lambda done, total: calls.append((done, total)))
    seconds_done = [done for done, _ in calls]
    assert calls[0] == (0, None if piped else 12)
    assert calls[-1] == (12, 12)
    assert seconds_done == sorted(seconds_done)
    assert len(set(seconds_done)) > 8


@pytest.mark.parametrize("error_type", [BrokenPipeError, InputError, StopIteration, KeyboardInterrupt])
@pytest.mark.parametrize("fraction", [0, 0.3, 0.6, 0.75])
def test_progress_exception_propagates_unchanged(encode_clip, write_file, error_type, fraction):
    error = error_type("cancelled")

    def cancel_analysis(done, total):
        if done >= fraction * 12:
            raise error

    with pytest.raises(error_type) as raised:
        analyze(write_file(encode_clip("flac", "flac")), progress=cancel_analysis)
    assert raised.value is error


def test_cancelled_callback_is_not_used_by_next_analysis(clip):
    with suppress(ZeroDivisionError):
        analyze(clip, sr=SR, progress=lambda done, total: 1 / 0)
    assert analyze(clip, sr=SR).duration == 12
