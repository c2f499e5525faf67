"""The kinds of audio input: a local file, the bytes of a file, or an array of samples. Imports no decoder."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path, PurePath
from typing import Any, Protocol

import numpy as np

from ..errors import InputError
from ..progress import report_progress
from ..settings import MAX_DURATION_SECONDS

MIN_SAMPLE_RATE = 1000  # Hz.
MAX_SAMPLE_RATE = 3_072_000  # Hz.
MAX_CHANNEL_COUNT = 64
MAX_FILE_OBJECT_BYTES = 4 << 30  # A file object is read into memory, and a pipe may never end.
# The start of WAV, AIFF, FLAC, Ogg, Matroska, MP4 and MP3 files.
FILE_SIGNATURE = re.compile(rb"RIFF|RF64|FORM|fLaC|OggS|\x1aE\xdf\xa3|....ftyp|ID3|\xff\xfb", re.DOTALL)
READ_SIZE = 1 << 20  # Bytes.


class BinaryReader(Protocol):
    """A binary file object. It need not be seekable."""

    def read(self, size: int, /) -> bytes | None:
        """Read at most `size` bytes. An empty result means end of file."""


@dataclass(frozen=True)
class EncodedAudio:
    """The content of an audio file, in memory.

    Attributes
    ----------
    data : bytes
        The whole file.
    name : str
        Its file name without directories, or "" if it has none.
    """

    data: bytes = field(repr=False)
    name: str = ""

    def __buffer__(self, flags: int, /) -> memoryview:
        return memoryview(self.data)

    def __str__(self) -> str:
        return self.name or "<audio data>"


type AudioFile = str | os.PathLike[str] | EncodedAudio
type AudioSource = AudioFile | np.ndarray
type StoredAudio = Path | EncodedAudio | np.ndarray
type AudioInput = AudioSource | bytes | bytearray | memoryview | BinaryReader


def resolve_source(audio: AudioInput, check_file: Callable[[Any], None] | None = None) -> AudioSource:
    """Convert any supported input to a source that can be read repeatedly.

    Parameters
    ----------
    audio : path-like, bytes-like, binary file object or array-like
        A seekable file object is read from its start, and any other from its current position. It is not closed.
    check_file : callable, optional
        Receives a seekable file object of `READ_SIZE` bytes or more before it is read into memory. It may move the
        position, and may raise `InputError` to reject the file.

    Returns
    -------
    path-like, EncodedAudio or ndarray
        A path is returned unchanged, and is not opened.

    Raises
    ------
    InputError
        If `audio` is none of these, or is a file object that cannot be read.
    """
    if isinstance(audio, str | os.PathLike | EncodedAudio):
        return audio
    if isinstance(audio, bytes | bytearray) or (isinstance(audio, memoryview) and audio.format == "B"):
        return EncodedAudio(bytes(audio))
    if hasattr(audio, "read"):
        return _read_file_object(audio, check_file)
    expected = "source must be a path, bytes, a binary file object or one array of samples"
    try:
        samples = np.asarray(audio)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{expected}: {error}") from None
    if not samples.ndim:
        raise InputError(f"{expected}; got {type(audio).__name__}")
    return samples


def store_source(source: AudioSource) -> StoredAudio:
    """Prepare a source to be kept in a `Structure`, where it must survive a change of working directory.

    Parameters
    ----------
    source : path-like, EncodedAudio or ndarray
        From `resolve_source`.

    Returns
    -------
    Path, EncodedAudio or ndarray
        A path is made absolute.
    """
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else source


def get_source_label(source: AudioSource) -> str:
    """Get the name of a source for messages.

    Parameters
    ----------
    source : path-like, EncodedAudio or ndarray
        From `resolve_source`.

    Returns
    -------
    str
        The path or file name, if there is one.
    """
    if isinstance(source, np.ndarray):
        return "the audio"
    return str(source) if isinstance(source, EncodedAudio) else os.fspath(source)


def validate_samples(samples: np.ndarray, sr: object) -> tuple[np.ndarray, float]:
    """Check the type, shape and sample rate of a sample array. Its values are not read.

    Parameters
    ----------
    samples : ndarray, shape (n,), (channels, n) or (n, channels)
        Floats or integers. The longer axis is time.
    sr : number
        Sample rate in Hz.

    Returns
    -------
    samples : ndarray, shape (channels, n)
        A view of the input.
    sr : float
        Sample rate in Hz.
    """
    if samples.dtype.kind not in "fiu":
        raise InputError(f"samples must be floats or integers; got {samples.dtype}")
    if samples.ndim > 2 or (samples.ndim == 2 and min(samples.shape) > MAX_CHANNEL_COUNT):
        raise InputError(
            "samples must have shape (n,), (channels, n) or (n, channels), "
            f"with at most {MAX_CHANNEL_COUNT} channels; got {samples.shape}"
        )
    if not samples.size:
        raise InputError("the array has no samples")
    if samples.ndim == 1 and samples.itemsize == 1 and FILE_SIGNATURE.match(samples[:8].tobytes()):
        raise InputError("the array holds the bytes of an audio file, not samples; pass array.tobytes(), without sr")
    if sr is None:
        raise InputError("an array of samples needs its sample rate, such as sr=44100")
    samples = np.atleast_2d(samples)
    if samples.shape[0] > samples.shape[1]:
        samples = samples.T
    return samples, validate_sample_rate(sr)


def validate_sample_rate(rate: object) -> float:
    """Check that a sample rate is in the supported range.

    Parameters
    ----------
    rate : number
        In Hz.

    Returns
    -------
    float
        The same rate.
    """
    if not (isinstance(rate, Real) and MIN_SAMPLE_RATE <= float(rate) <= MAX_SAMPLE_RATE):
        raise InputError(
            f"the sample rate must be a number from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz; got {rate!r}"
        )
    return float(rate)


def check_duration_limit(duration: float, max_duration: float = MAX_DURATION_SECONDS) -> None:
    """Raise `InputError` for a recording that is too long.

    Parameters
    ----------
    duration : float
        The recording's duration, or a lower bound on it, in seconds.
    max_duration : float
        The limit in seconds, at most `MAX_DURATION_SECONDS`.
    """
    if duration <= max_duration:
        return
    if max_duration < MAX_DURATION_SECONDS:
        raise InputError(f"the recording is longer than max_duration={max_duration:g} s")
    raise InputError(f"the recording is longer than the limit of {MAX_DURATION_SECONDS / 3600:g} hours")


def _read_file_object(file: Any, check_file: Callable[[Any], None] | None) -> EncodedAudio:
    """Read a whole binary file object into memory."""
    name = get_file_name(file)
    label = name or type(file).__name__
    if isinstance(file, io.TextIOBase):
        raise InputError(f"{label}: is open in text mode; open it with mode 'rb', or pass its .buffer")
    content = io.BytesIO()
    try:
        is_seekable = hasattr(file, "seekable") and file.seekable()
        if is_seekable:
            file.seek(0)
        # Unlike read, read1 returns what a slow pipe has so far, so cancellation is not delayed.
        read_chunk = file.read1 if isinstance(file, io.BufferedReader) and not is_seekable else file.read
        chunk = read_chunk(READ_SIZE)
        if check_file and is_seekable and isinstance(chunk, bytes) and len(chunk) == READ_SIZE:
            check_file(file)
            file.seek(READ_SIZE)
        while isinstance(chunk, bytes | bytearray) and chunk and content.tell() <= MAX_FILE_OBJECT_BYTES:
            content.write(chunk)
            report_progress()
            chunk = read_chunk(READ_SIZE)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except (OSError, ValueError) as error:  # A closed file raises ValueError.
        raise InputError(f"{label}: cannot be read: {error}") from error
    if not isinstance(chunk, bytes | bytearray):
        raise InputError(f"{label}: must be a blocking binary file, but read() returned {type(chunk).__name__}")
    if content.tell() > MAX_FILE_OBJECT_BYTES:
        raise InputError(f"{label}: exceeds the limit of {MAX_FILE_OBJECT_BYTES >> 30} GiB for a stream; pass a path")
    return EncodedAudio(content.getvalue(), name)


def get_file_name(file: object) -> str:
    """Get the name of a file object or `EncodedAudio` without directories. An upload's name may be in `filename`."""
    name = getattr(file, "filename", None) or getattr(file, "name", None)
    return PurePath(name).name if isinstance(name, str | os.PathLike) else ""
