"""The audio of the track that MSAF is processing: the samples for MSAF's features, and this package's frames."""

import math
import os
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile
import soxr

from ..files import prefix_errors_with_path

if TYPE_CHECKING:
    from ..features.beat_features import BeatFeatures
    from ..rhythm.constraints import RhythmConstraints

DURATION_TOLERANCE_SECONDS = 0.25  # Two decoders that both read a whole file agree on its length within this.
LOSSLESS_SUBTYPES = ("PCM", "FLOAT", "DOUBLE")  # Prefixes of libsndfile's subtype names. FLAC is among them.
BLOCK_SIZE = 1 << 17  # Samples that are mixed at once, within the CPU cache.
MIN_MIX_GAIN = 0.25  # A mono mix with less than this fraction of the channels' amplitude has phase cancellation.
MIN_PEAK = 10 ** (-50 / 20)  # Below this peak amplitude, fixed floors in MSAF's features affect the whole track.


class DecodedAudio:
    """A file's mono samples as stock MSAF decodes them.

    Parameters
    ----------
    path : str
        An audio or video file.
    sample_rate : int
        The rate in Hz to resample to.

    Attributes
    ----------
    samples : np.ndarray, shape (n,)
        The samples of `librosa.load`, unless those are incomplete, cancel out or peak below `MIN_PEAK`.
    """

    def __init__(self, path: str, sample_rate: int) -> None:
        from ..audio import decode

        blocks, native_rate = _read_with_libsndfile(path) or _read_with_ffmpeg(path)
        samples = _mix_and_resample(blocks, native_rate, sample_rate)
        if samples is None:
            samples = decode.load_mono(path, rate=sample_rate)
        peak = max(samples.max(initial=0), -samples.min(initial=0))
        self.samples = samples / peak if 0 < peak < MIN_PEAK else samples

    @cached_property
    def hpss_components(self) -> tuple[np.ndarray, np.ndarray]:
        """The harmonic and the percussive component of `samples`."""
        from . import transforms

        return transforms.separate_components(self.samples)


class TrackFrames:
    """The frame features that `analyze` computes from a file.

    Parameters
    ----------
    path : str
        An audio or video file.
    with_pcp : bool
        Whether to compute MSAF's `pcp` from the same pass over the file.

    Attributes
    ----------
    frames : Frames
    pcp : np.ndarray of shape (MSAF's frames, 12), or None
    """

    def __init__(self, path: str, with_pcp: bool) -> None:
        from ..features.frames import extract_frames
        from ..features.spectra import SAMPLE_RATE
        from . import transforms

        resampler = soxr.ResampleStream(SAMPLE_RATE, transforms.PCP_SAMPLE_RATE, 1)
        chunks = []

        def resample_block(block: np.ndarray, *, last: bool = False) -> None:
            chunks.append(resampler.resample_chunk(np.ascontiguousarray(block), last=last))

        self.frames = extract_frames(path, on_block=resample_block if with_pcp else None)
        self.pcp = None
        if with_pcp:
            resample_block(np.zeros(0, np.float32), last=True)
            self.pcp = transforms.compute_pcp(np.concatenate(chunks))
        self._beats: dict[RhythmConstraints, BeatFeatures] = {}

    def track_beats(self, constraints: RhythmConstraints) -> BeatFeatures:
        """Return the features on tracked beats that satisfy `constraints`. They are cached for a labeller's calls."""
        from ..extraction import compute_beat_features

        if constraints not in self._beats:
            self._beats[constraints] = compute_beat_features(self.frames, constraints=constraints)
        return self._beats[constraints]


def load_audio(path: str | os.PathLike[str], sample_rate: int) -> DecodedAudio:
    """Decode the file `path` at `sample_rate` Hz. The result is cached until `release_audio` or a change of file."""
    return _load_cached_audio(os.fspath(path), sample_rate, get_file_version(path))


def load_frames(path: str | os.PathLike[str], *, with_pcp: bool = False) -> TrackFrames:
    """Compute the `TrackFrames` of the file `path`. The result is cached like that of `load_audio`."""
    with prefix_errors_with_path(path):
        version = get_file_version(path)
    return _load_cached_frames(os.fspath(path), with_pcp, version)


def release_audio() -> None:
    """Free what `load_audio` and `load_frames` have cached."""
    _load_cached_audio.cache_clear()
    _load_cached_frames.cache_clear()


def has_audio_data(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a non-empty file. A dataset that consists of features has empty audio files, or none."""
    return Path(path).is_file() and Path(path).stat().st_size > 0


def get_file_version(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """Return a cache key that changes when the file `path` does."""
    status = Path(path).stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1)
def _load_cached_audio(path: str, sample_rate: int, _version: tuple[int, ...]) -> DecodedAudio:
    return DecodedAudio(path, sample_rate)


@lru_cache(maxsize=1)
def _load_cached_frames(path: str, with_pcp: bool, _version: tuple[int, ...]) -> TrackFrames:
    return TrackFrames(path, with_pcp)


def _read_with_libsndfile(path: str) -> tuple[Iterable[np.ndarray], int] | None:
    """Return blocks of shape (channels, n) and their rate, if the file is lossy and libsndfile decodes all of it.

    Stock MSAF decodes with libsndfile. FFmpeg gives the same samples for lossless files, but rounds differently for
    lossy ones, which can move one of MSAF's beats.
    """
    from ..audio import container, decode

    header_duration = decode.read_header_duration(path, None) or 0  # Raises InputError for a file that is not audio.
    try:
        with soundfile.SoundFile(Path(path).absolute()) as file:
            if file.subtype.startswith(LOSSLESS_SUBTYPES):
                return None
            duration = decode.measure_packet_duration(path)
            if header_duration > duration + container.TRUNCATION_TOLERANCE_SECONDS:
                return None  # Our decoder warns that the file is truncated.
            # libsndfile can overestimate the length, and seeks inexactly between two reads, so one call reads all.
            max_sample_count = round((duration + 2 * DURATION_TOLERANCE_SECONDS) * file.samplerate)
            samples = file.read(max_sample_count, "float32", always_2d=True)
    except soundfile.SoundFileError:  # An unsupported format, or corrupt data.
        return None
    if not len(samples) or abs(len(samples) / file.samplerate - duration) > DURATION_TOLERANCE_SECONDS:
        return None
    return np.array_split(samples.T, 1 + len(samples) // BLOCK_SIZE, axis=1), file.samplerate


def _read_with_ffmpeg(path: str) -> tuple[Iterable[np.ndarray], int]:
    """Return blocks of shape (channels, n) and their rate."""
    from ..audio import decode

    audio = decode.open_native(path, warn=True)
    return audio.blocks, audio.rate


def _mix_and_resample(blocks: Iterable[np.ndarray], native_rate: int, sample_rate: int) -> np.ndarray | None:
    """Return the mean of the channels at `sample_rate` Hz, as librosa computes it, or None if they cancel out."""
    resampler = soxr.ResampleStream(native_rate, sample_rate, 1)
    chunks = []
    sample_count = 0
    mix_energy = 0.0
    channel_energy = 0.0
    for block in blocks:
        mix = sum(block[1:], start=block[0]) / len(block)
        chunks.append(mix if native_rate == sample_rate else resampler.resample_chunk(mix))
        sample_count += len(mix)
        mix_energy += float(mix @ mix)
        channel_energy += float(np.einsum("ij,ij", block, block)) / len(block)
    if mix_energy < MIN_MIX_GAIN**2 * channel_energy:
        return None
    chunks.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    chunks.append(np.zeros(1, np.float32))  # soxr rounds the length to the nearest sample, and librosa rounds it up.
    return np.concatenate(chunks)[: math.ceil(sample_count * (sample_rate / native_rate))]
