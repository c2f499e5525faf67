"""Encoding of the page's audio: one MP3 stream, in chunks that a browser can decode independently.

MP3 is the only compressed format that every browser decodes and whose frames can be separated without a container.
"""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import av
import numpy as np

from ..audio.decode import read_checked_blocks
from ..audio.source import AudioSource


class Quality(NamedTuple):
    """Parameters of an MP3 stream.

    Attributes
    ----------
    sample_rate : int
        In Hz.
    channel_count : int
        1 or 2.
    bit_rate : int
        In bits per second.
    """

    sample_rate: int
    channel_count: int
    bit_rate: int

    @property
    def frame_length(self) -> int:
        """Number of samples in an MP3 frame."""
        return 1152 if self.sample_rate >= 32000 else 576


# From best to worst. At 128 kbit/s MP3 keeps little above 16 kHz, and LAME encodes 32 kHz about seven times as fast
# as 44.1 kHz. At the worst quality, the maximum duration of 12 hours takes 86 MB.
QUALITIES = (
    Quality(32000, 2, 128_000),
    Quality(32000, 1, 64_000),
    Quality(22050, 1, 40_000),
    Quality(16000, 1, 24_000),
    Quality(16000, 1, 16_000),
)
TARGET_BYTES = 60e6
CHUNK_FRAME_COUNT = 320  # About 10 s, which a browser decodes in a few tens of milliseconds.
OVERLAP_FRAME_COUNT = 4  # Before a chunk, to initialize the decoder, and after it, to cover the codec's delay.
PULSE_INDEX = 4000  # Position of the pulse on which the page measures that delay, which differs between browsers.
LOUDNESS_RATE = 50  # Values per second. It divides every sample rate in `QUALITIES`.
# Audio with a peak outside this range would vanish or distort in MP3, so it is normalized.
MIN_PEAK = 0.03
MAX_PEAK = 2.0
NORMALIZED_PEAK = 0.9


@dataclass(frozen=True, eq=False)
class PageAudio:
    """A recording in the form that the page plays.

    Attributes
    ----------
    chunks : list of bytes
        Overlapping runs of MP3 frames, in base64.
    metadata : dict
        The `song.audio` object of the scripts, which locates a sample in the chunks.
    loudness : np.ndarray, shape (n,)
        Standard deviation of the samples, at `LOUDNESS_RATE` values per second.
    """

    chunks: list[bytes]
    metadata: dict[str, int | str]
    loudness: np.ndarray


def choose_quality(duration: float) -> Quality:
    """Choose the best quality at which a recording fits in `TARGET_BYTES`.

    Parameters
    ----------
    duration : float
        In seconds.

    Returns
    -------
    Quality
        One of `QUALITIES`: the last if none fits.
    """
    return next((quality for quality in QUALITIES if duration * quality.bit_rate / 8 <= TARGET_BYTES), QUALITIES[-1])


def encode_audio(audio: AudioSource, sr: int | None, duration: float, gain: float = 1.0) -> PageAudio:
    """Encode a recording block by block.

    Parameters
    ----------
    audio : AudioSource
        The recording.
    sr : int or None
        Sample rate in Hz, if `audio` is an array.
    duration : float
        The duration in seconds that `audio` must have.
    gain : float
        Linear gain. With the default of 1, audio whose peak is outside `MIN_PEAK` to `MAX_PEAK` is normalized.

    Returns
    -------
    PageAudio
    """
    quality = choose_quality(duration)
    meter = _LevelMeter(quality)

    def read_scaled_blocks() -> Iterator[np.ndarray]:
        for block in read_checked_blocks(audio, sr, duration, rate=quality.sample_rate, channels=quality.channel_count):
            scaled_block = block * np.float32(gain)
            meter.add_block(scaled_block)
            yield scaled_block.clip(-MAX_PEAK, MAX_PEAK)

    padding = np.zeros((quality.channel_count, OVERLAP_FRAME_COUNT * quality.frame_length), np.float32)
    frames = _encode_frames(chain([padding], read_scaled_blocks(), [padding]), quality)
    chunks = list(_group_frames(frames))
    if gain == 1 and meter.peak > 1e-30 and not MIN_PEAK <= meter.peak <= MAX_PEAK:
        return encode_audio(audio, sr, duration, NORMALIZED_PEAK / meter.peak)
    pulse = np.zeros((quality.channel_count, 3 * PULSE_INDEX), np.float32)
    pulse[:, PULSE_INDEX - 4 : PULSE_INDEX + 5] = np.hanning(9) / 2
    metadata: dict[str, int | str] = {
        "sampleRate": quality.sample_rate,
        "channelCount": quality.channel_count,
        "sampleCount": meter.sample_count,
        "chunkSampleCount": CHUNK_FRAME_COUNT * quality.frame_length,
        "overlapSampleCount": OVERLAP_FRAME_COUNT * quality.frame_length,
        "pulse": b64encode(b"".join(_encode_frames([pulse], quality))).decode(),
        "pulseIndex": PULSE_INDEX,
    }
    return PageAudio(chunks, metadata, meter.get_loudness())


class _LevelMeter:
    """Accumulates the sample count, the peak and the windowed loudness of a stream of blocks."""

    def __init__(self, quality: Quality) -> None:
        self.sample_count = 0
        self.peak = 0.0
        self._window_length = quality.sample_rate // LOUDNESS_RATE
        self._variances: list[np.ndarray] = []
        self._remainder = np.zeros((quality.channel_count, 0))

    def add_block(self, block: np.ndarray) -> None:
        """Measure a (channels, samples) block of any length."""
        self.sample_count += block.shape[1]
        self.peak = max(self.peak, float(np.abs(block).max()))
        samples = np.hstack([self._remainder, block])
        complete_length = samples.shape[1] // self._window_length * self._window_length
        windows = samples[:, :complete_length].reshape(len(samples), -1, self._window_length)
        self._variances.append(windows.var(axis=2).mean(axis=0))
        self._remainder = samples[:, complete_length:]

    def get_loudness(self) -> np.ndarray:
        """Return the standard deviation in each complete window, followed by one zero."""
        return np.sqrt(np.concatenate([*self._variances, [0]]))


def _encode_frames(blocks: Iterable[np.ndarray], quality: Quality) -> Iterator[bytes]:
    """Encode float32 blocks of shape (channels, samples) as MP3 frames."""
    layout = "stereo" if quality.channel_count == 2 else "mono"
    encoder = av.CodecContext.create("libmp3lame", "w")
    assert isinstance(encoder, av.AudioCodecContext)
    encoder.sample_rate = quality.sample_rate
    encoder.layout = layout
    encoder.format = "fltp"
    encoder.bit_rate = quality.bit_rate
    # Without the bit reservoir, no frame depends on data in an earlier one. Level 7 halves LAME's time.
    encoder.options = {"reservoir": "0", "compression_level": "7"}
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", layout)
        frame.sample_rate = quality.sample_rate
        yield from map(bytes, encoder.encode(frame))
    yield from map(bytes, encoder.encode(None))


def _group_frames(frames: Iterable[bytes]) -> Iterator[bytes]:
    """Group frames into base64 chunks of `CHUNK_FRAME_COUNT`, with `OVERLAP_FRAME_COUNT` more on each side."""
    pending_frames: list[bytes] = []
    for frame in frames:
        pending_frames.append(frame)
        if len(pending_frames) == CHUNK_FRAME_COUNT + 2 * OVERLAP_FRAME_COUNT:
            yield b64encode(b"".join(pending_frames))
            del pending_frames[:CHUNK_FRAME_COUNT]
    yield b64encode(b"".join(pending_frames))
