"""Fixtures that encode synthetic audio in any container and codec."""

import io
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import soxr

from msaf_scluster import analyze, demo

SR = demo.SAMPLE_RATE
# PyAV's LAME fails to flush some of these signals with a bit reservoir, or above 128 kbit/s.
CODEC_OPTIONS = {"vorbis": {"strict": "-2"}, "libmp3lame": {"reservoir": "0", "compression_level": "7"}}
VIDEO_FPS = 2


def pytest_collection_modifyitems(items):
    """An unexpected warning about damaged audio must fail its test."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.filterwarnings("error"), append=False)


class UnseekableBuffer(io.BytesIO):
    """A muxer cannot seek back in it to write the duration into the header."""

    def seekable(self):
        return False


def encode_audio(
    samples,
    format,
    codec,
    *,
    rate=44100,
    layout="stereo",
    sample_format=None,
    bit_rate=None,
    piped=False,
    options=None,
    video_seconds=0,
    delay=0,
    gap=0,
):
    """Encode mono samples at SR as the bytes of a file.

    `delay` is the first audio timestamp, and `gap` a step in the timestamps after two seconds, both in seconds.
    """
    file = UnseekableBuffer() if piped else io.BytesIO()
    with av.open(file, "w", format, container_options=options) as container:
        video = container.add_stream("mpeg4", rate=VIDEO_FPS, width=16, height=16) if video_seconds else None
        if codec:
            stream = container.add_stream(codec, rate, CODEC_OPTIONS.get(codec), layout=layout)
            stream.codec_context.format = sample_format or stream.codec_context.format
            stream.codec_context.bit_rate = bit_rate or (128_000 if rate > 24000 else 32_000)
            samples = soxr.resample(samples.astype(np.float32), SR, rate) if rate != SR else samples
        for second in range(max(video_seconds, -(-len(samples) // rate))):
            for _ in range(VIDEO_FPS if second < video_seconds else 0):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            block = samples[second * rate : (second + 1) * rate]
            if len(block):
                frame = av.AudioFrame.from_ndarray(block[None].astype(np.float32), "fltp", "mono")
                frame.sample_rate = rate
                frame.pts = round((second + delay + gap * (second >= 2)) * rate)
                container.mux(stream.encode(frame))
        for output_stream in container.streams:
            container.mux(output_stream.encode(None))
    return file.getvalue()


@pytest.fixture(scope="session")
def encode():
    return encode_audio


@pytest.fixture(scope="session")
def song():
    """The samples of the form ABABCB: 96 s at SR."""
    return demo.synthesise()[0]


@pytest.fixture(scope="session")
def clip(song):
    """Twelve seconds of the song, with noise so that no codec compresses them well."""
    return song[: 12 * SR] + np.random.default_rng(0).normal(0, 0.02, 12 * SR).astype(np.float32)


@pytest.fixture(scope="session")
def encode_clip(clip):
    """Encode the clip. Further keyword arguments are muxer options."""

    @cache
    def encode_clip(format, codec, piped=False, **options):
        return encode_audio(clip, format, codec, piped=piped, options=options)

    return encode_clip


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="song.bin"):
        path = tmp_path / name
        path.write_bytes(content)
        return path

    return write_file


@pytest.fixture(scope="session")
def assert_same_form(song):
    """Assert that a structure has the best level that the song's own samples give."""
    expected = analyze(song, sr=SR).best
    assert len(set(expected.labels)) > 1

    def assert_same_form(structure):
        assert structure.best.labels.tolist() == expected.labels.tolist()
        np.testing.assert_allclose(structure.best.times, expected.times, atol=0.15)

    return assert_same_form
