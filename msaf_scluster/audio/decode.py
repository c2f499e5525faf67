"""Reading any audio source as float32 blocks, at any sample rate, in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple

import av
import numpy as np
import soxr

from ..errors import InputError
from ..files import prefix_errors_with_path
from ..notices import emit_warning
from ..progress import report_progress, start_stage
from ..settings import MAX_DURATION_SECONDS, validate_duration
from . import container
from .container import AudioBlock
from .source import (
    AudioFile,
    AudioSource,
    check_duration_limit,
    get_source_label,
    validate_sample_rate,
    validate_samples,
)

FORMAT_PROBE_BLOCK_COUNT = 8  # Blocks from which a file's sample rate and channels are determined.
MIN_UNSCALED_PEAK = 1e-4  # Relative to full scale. An array with a peak outside this range is normalized.
MAX_UNSCALED_PEAK = 16.0
MAX_SAMPLE_VALUE = 1e12  # Above 32-bit integers stored as floats, and below what overflows float32 when squared.
COVARIANCE_DECAY = 0.9  # Fraction of the channel covariance that carries over to the next block.
COVARIANCE_STRIDE = 23  # The covariance is estimated from every 23rd sample.
INVERSION_CORRELATION = -0.1  # A channel is inverted below this. Unrelated channels stay near 0.
# FFmpeg's filter with a transition band four times as wide as soxr's, which makes it twice as fast. For 16 kHz output
# it is flat up to 6.4 kHz and 1.3 dB down at 7.2 kHz, and aliases below 6 kHz are 60 dB down.
SHORT_FILTER_OPTIONS = {"filter_size": "16", "cutoff": "1", "kaiser_beta": "5.8"}
# The (left, right) gains of each speaker in a stereo downmix, after ITU-R BS.775.
DOWNMIX_GAINS = {
    "FL": (1.0, 0.0),
    "FR": (0.0, 1.0),
    "FC": (0.707, 0.707),
    "LFE": (0.0, 0.0),
    "BC": (0.5, 0.5),
    "BL": (0.707, 0.0),
    "BR": (0.0, 0.707),
    "SL": (0.707, 0.0),
    "SR": (0.0, 0.707),
}


class AudioReader:
    """Reads a source once, validates its samples, and measures its duration.

    Parameters
    ----------
    source : path-like, EncodedAudio or ndarray
        The audio.
    sr : float or None
        Sample rate in Hz of an array. None for a file.
    warn : bool
        Warn if part of a file is damaged or missing. False for a second pass, so that the warning appears once.
    max_duration : float
        Limit in seconds, above which reading raises `InputError`.

    Attributes
    ----------
    duration : float
        Seconds read so far. After the last block, the exact duration.
    """

    def __init__(
        self, source: AudioSource, sr: float | None, *, warn: bool = True, max_duration: float = MAX_DURATION_SECONDS
    ) -> None:
        self._source = source
        self._sr = sr
        self._warn = warn
        self._max_duration = max_duration
        self.duration = 0.0

    def read_feature_blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Read mono blocks for feature extraction.

        Parameters
        ----------
        rate : int
            Output sample rate in Hz.

        Yields
        ------
        ndarray, shape (1, samples)
            Float32 samples.
        """
        return _convert_blocks(self.read_raw_blocks(), rate, 1, is_for_features=True)

    def read_raw_blocks(self) -> Iterator[AudioBlock]:
        """Read the source without conversion.

        Yields
        ------
        AudioBlock
            Samples in the source's own type, sample rate and channels.
        """
        if isinstance(self._source, np.ndarray):
            samples, rate = validate_samples(self._source, self._sr)
            check_duration_limit(samples.shape[1] / rate, self._max_duration)
            start_stage("frames", samples.shape[1] / rate)
            yield from self._validate_blocks(_split_array(samples, rate))
            return
        label = get_source_label(self._source)
        reader = container.ContainerReader(self._source, self._max_duration)
        with prefix_errors_with_path(label):
            if self._sr is not None:
                raise InputError(f"sr is for sample arrays only, since a file has its own sample rate; got {self._sr}")
            yield from self._validate_blocks(reader.read_blocks())
        if self._warn and reader.missing_data_message:
            emit_warning(f"{label}: {reader.missing_data_message}")

    def _validate_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Check each block's sample rate and values, and update `duration`."""
        for rate, same_rate_blocks in groupby(blocks, attrgetter("rate")):
            validate_sample_rate(rate)
            start_time = self.duration
            sample_count = 0
            for block in same_rate_blocks:
                if block.samples.dtype.kind == "f":
                    _check_sample_values(block, self.duration)
                sample_count += block.samples.shape[1]
                self.duration = start_time + sample_count / rate
                check_duration_limit(self.duration, self._max_duration)
                report_progress(self.duration)
                yield block


class NativeAudio(NamedTuple):
    """A source in its own format. If its sample rate or channels change, all is converted to those of its start.

    Attributes
    ----------
    rate : int
        Sample rate in Hz.
    channels : int
        Number of channels.
    dtype : numpy.dtype
        Type of the source's samples: int16 for 16 bits, int32 for 24 bits, and float32 for most lossy codecs.
    blocks : iterator of ndarray, shape (channels, samples)
        Non-empty float32 blocks. Full scale is 1, and integers of up to 24 bits are represented exactly.
    speakers : tuple of str
        As in `AudioBlock`.
    """

    rate: int
    channels: int
    dtype: np.dtype
    blocks: Iterator[np.ndarray]
    speakers: tuple[str, ...] = ()


def open_native(source: AudioSource, *, sr: float | None = None, warn: bool = False) -> NativeAudio:
    """Open a source to be read once, with its own sample rate and channels.

    Parameters
    ----------
    source, sr, warn
        As for `AudioReader`.

    Returns
    -------
    NativeAudio
        The format, and an iterator over the samples.
    """
    raw_blocks = AudioReader(source, sr, warn=warn).read_raw_blocks()
    # Garbage before the audio can decode by chance, in any format, but only into short blocks.
    first_blocks = list(islice(raw_blocks, FORMAT_PROBE_BLOCK_COUNT))
    longest = max(first_blocks, key=lambda block: block.samples.shape[1])
    rate = round(longest.rate)
    channels = len(longest.samples)
    blocks = _convert_blocks(chain(first_blocks, raw_blocks), rate, channels)
    non_empty_blocks = (block for block in blocks if block.size)
    return NativeAudio(rate, channels, longest.samples.dtype, non_empty_blocks, longest.speakers)


def load_mono(source: AudioSource, *, sr: float | None = None, rate: int) -> np.ndarray:
    """Read a whole source into memory.

    Parameters
    ----------
    source, sr
        As for `AudioReader`.
    rate : int
        Output sample rate in Hz.

    Returns
    -------
    ndarray, shape (samples,)
        Mono float32 samples.
    """
    blocks = _convert_blocks(AudioReader(source, sr).read_raw_blocks(), rate, 1)
    return np.concatenate([block[0] for block in blocks])


def read_checked_blocks(
    source: AudioSource, sr: float | None, duration: float, *, rate: int, channels: int
) -> Iterator[np.ndarray]:
    """Read the audio of a structure again, for playback.

    Parameters
    ----------
    source, sr
        As for `AudioReader`.
    duration : float
        The structure's duration in seconds. If the audio differs, `InputError` is raised after the last block.
    rate : int
        Output sample rate in Hz.
    channels : {1, 2}
        Number of output channels.

    Yields
    ------
    ndarray, shape (channels, samples)
        Non-empty float32 blocks.
    """
    blocks = _convert_blocks(AudioReader(source, sr, warn=False).read_raw_blocks(), rate, channels)
    return check_block_duration(blocks, rate, duration, source)


def check_block_duration(
    blocks: Iterable[np.ndarray], rate: int, duration: float, source: AudioSource
) -> Iterator[np.ndarray]:
    """Pass blocks through, and raise `InputError` after the last unless they have the expected duration.

    Parameters
    ----------
    blocks : iterable of ndarray, shape (channels, samples)
        The audio.
    rate : int
        Its sample rate in Hz.
    duration : float
        Expected total in seconds.
    source : path-like, EncodedAudio or ndarray
        Named in the error.

    Yields
    ------
    ndarray, shape (channels, samples)
        The blocks that are not empty.
    """
    sample_count = 0
    for block in blocks:
        sample_count += block.shape[1]
        if block.size:
            yield block
    validate_duration(sample_count / rate, duration, get_source_label(source))


def split_blocks(blocks: Iterable[np.ndarray], split_samples: np.ndarray) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """Split a stream of blocks into segments.

    Parameters
    ----------
    blocks : iterable of ndarray, shape (channels, samples)
        The audio.
    split_samples : ndarray of int, shape (segments - 1,)
        Increasing sample indices at which a new segment starts.

    Yields
    ------
    index : int
        Index of a segment that is not empty.
    blocks : iterator of ndarray, shape (channels, samples)
        Its samples, to be consumed before the next segment.
    """

    def iterate_indexed_blocks() -> Iterator[tuple[int, np.ndarray]]:
        start = 0
        for block in blocks:
            stop = start + block.shape[1]
            first_index, last_index = np.searchsorted(split_samples, [start, stop], side="right")
            pieces = np.hsplit(block, split_samples[first_index:last_index] - start)
            yield from ((index, piece) for index, piece in enumerate(pieces, first_index) if piece.size)
            start = stop

    for index, indexed_blocks in groupby(iterate_indexed_blocks(), lambda item: item[0]):
        yield index, (block for _, block in indexed_blocks)


def read_header_duration(source: AudioSource, sr: float | None) -> float | None:
    """Get the duration of a source without decoding it.

    Parameters
    ----------
    source, sr
        As for `AudioReader`.

    Returns
    -------
    float or None
        Seconds, or None if a file's header has no duration. The audio of a video may end earlier.
    """
    if isinstance(source, np.ndarray):
        samples, rate = validate_samples(source, sr)
        return samples.shape[1] / rate
    with prefix_errors_with_path(get_source_label(source)), container.open_stream(source) as stream:
        return stream.get_header_duration()


def measure_packet_duration(file: AudioFile) -> float:
    """Measure the duration of a file, whatever its header says. It is decoded only if it cannot be demuxed in one pass.

    Parameters
    ----------
    file : path-like or EncodedAudio
        The file to read.

    Returns
    -------
    float
        Seconds, including any codec padding.
    """
    with prefix_errors_with_path(get_source_label(file)):
        with container.open_stream(file) as stream:
            duration = stream.measure_packet_duration()
        if duration and not stream.error_offset:
            return duration
        return sum(block.samples.shape[1] / block.rate for block in container.ContainerReader(file).read_blocks())


def _split_array(samples: np.ndarray, rate: float) -> Iterator[AudioBlock]:
    """Split (channels, n) samples into blocks. An unusual scale, such as 16-bit values as floats, is normalized."""
    blocks = np.hsplit(samples, range(container.BLOCK_SIZE, samples.shape[1], container.BLOCK_SIZE))
    peak = 0.0
    for block in blocks:
        peak = max(peak, -float(block.min()), float(block.max()))
        report_progress()
    level = peak if samples.dtype.kind == "f" else peak / np.iinfo(samples.dtype).max
    should_normalize = 0 < peak < np.inf and not MIN_UNSCALED_PEAK < level < MAX_UNSCALED_PEAK
    for block in blocks:
        yield AudioBlock(block / np.float64(peak) if should_normalize else block, rate)


def _check_sample_values(block: AudioBlock, start_time: float) -> None:
    """Raise for NaN, infinity or a huge value in a float block that starts at `start_time` seconds."""
    samples = block.samples
    if -MAX_SAMPLE_VALUE < float(samples.min()) <= float(samples.max()) < MAX_SAMPLE_VALUE:
        return
    is_valid = (np.abs(samples.astype(float)) < MAX_SAMPLE_VALUE).all(axis=0)
    time = start_time + is_valid.argmin() / block.rate
    description = f"a value above {MAX_SAMPLE_VALUE:g}" if np.isfinite(samples).all() else "NaN or infinity"
    raise InputError(f"the samples contain {description}, first at {time:.2f} s")


def _convert_blocks(
    blocks: Iterable[AudioBlock], rate: int, channels: int, *, is_for_features: bool = False
) -> Iterator[np.ndarray]:
    """Convert raw blocks to float32 arrays of shape (channels, samples) at `rate` Hz."""
    for source_rate, same_rate_blocks in groupby(blocks, attrgetter("rate")):
        mixed_blocks = _mix_channels(same_rate_blocks, channels)
        if source_rate == rate:
            yield from mixed_blocks
        # When upsampling, a short filter would leave spectral images in the empty bands. FFmpeg needs integer rates.
        elif is_for_features and source_rate > rate and source_rate.is_integer():
            yield from _downsample_for_features(mixed_blocks, int(source_rate), rate)
        else:
            yield from _resample_blocks(mixed_blocks, source_rate, rate, channels)


def _resample_blocks(
    blocks: Iterable[np.ndarray], source_rate: float, rate: int, channels: int
) -> Iterator[np.ndarray]:
    """Resample (channels, samples) float32 blocks to `rate` Hz, without delay or audible loss."""
    stream = soxr.ResampleStream(source_rate, rate, channels)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block.T)).T
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True).T


def _downsample_for_features(blocks: Iterable[np.ndarray], source_rate: int, rate: int) -> Iterator[np.ndarray]:
    """Downsample (1, samples) float32 blocks to `rate` Hz: faster, but less accurate in the top fifth of the band."""
    resampler = av.AudioResampler("fltp", "mono", rate, container.BLOCK_SIZE, options=SHORT_FILTER_OPTIONS, threads=1)
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "mono")
        frame.sample_rate = source_rate
        yield from (resampled.to_ndarray() for resampled in resampler.resample(frame))
    yield from (resampled.to_ndarray() for resampled in resampler.resample(None))


def _convert_to_float(samples: np.ndarray) -> np.ndarray:
    """Convert to C-contiguous float32, mapping the range of an integer type to [-1, 1)."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, order="C", copy=False)
    floats = samples.astype(np.float32, order="C")
    floats *= 2.0 ** (1 - 8 * samples.itemsize)
    return floats - 1 if samples.dtype.kind == "u" else floats


def _mix_channels(blocks: Iterable[AudioBlock], channels: int) -> Iterator[np.ndarray]:
    """Convert blocks to float32 arrays of shape (channels, samples)."""
    mono_mixer = _MonoMixer(1)
    for block in blocks:
        samples = _convert_to_float(block.samples)
        if len(samples) == channels:
            yield samples
        elif channels == 2 and len(block.speakers) > 2 and set(block.speakers) <= DOWNMIX_GAINS.keys():
            gains = np.array([DOWNMIX_GAINS[speaker] for speaker in block.speakers], np.float32).T
            yield gains / gains.sum(axis=1).max() @ samples
        else:
            if len(samples) != len(mono_mixer.signs):
                mono_mixer = _MonoMixer(len(samples))
            yield np.broadcast_to(mono_mixer.mix_block(samples), (channels, samples.shape[1]))


class _MonoMixer:
    """Averages the channels of consecutive blocks, inverting those that would cancel the loudest channel."""

    def __init__(self, channel_count: int) -> None:
        self._covariance = np.zeros((channel_count, channel_count))
        self.signs = np.ones(channel_count, np.float32)

    def mix_block(self, samples: np.ndarray) -> np.ndarray:
        """Mix (channels, n) float32 samples down to shape (n,)."""
        subsampled = samples[:, ::COVARIANCE_STRIDE].astype(float)
        subsampled -= subsampled.mean(axis=1, keepdims=True)
        self._covariance = COVARIANCE_DECAY * self._covariance + subsampled @ subsampled.T
        variances = self._covariance.diagonal()
        loudest = variances.argmax()
        signed_covariance = self.signs * self.signs[loudest] * self._covariance[loudest]
        self.signs[signed_covariance < INVERSION_CORRELATION * np.sqrt(variances * variances[loudest])] *= -1
        return (self.signs / len(self.signs)) @ samples
