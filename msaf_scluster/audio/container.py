"""Demuxing and decoding an audio file with PyAV, on the timeline of a media player.

The timeline starts at 0, and a gap in the timestamps becomes silence.
"""

import io
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition

from ..errors import InputError
from ..progress import report_progress, start_stage
from ..settings import MAX_DURATION_SECONDS
from .source import AudioFile, EncodedAudio, check_duration_limit, get_file_name

BLOCK_SIZE = 1 << 16  # Samples. Smaller blocks add NumPy call overhead, and larger ones add page faults.
SAMPLE_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# The demuxers of these playlists wait indefinitely for new segments of a live stream, even if they can open none.
STREAMING_FORMATS = {"hls", "dash"}
DEMUXER_OPTIONS = {"protocol_whitelist": "none", "format_whitelist": ",".join(av.formats_available - STREAMING_FORMATS)}
OGG_STREAM_START = b"OggS\0\2"

# Durations.
TRUNCATION_TOLERANCE_SECONDS = 2.0  # A file may be this much shorter than its header says without a warning.
MAX_CODEC_PADDING_SECONDS = 1.0  # The packets of a file may be this much longer than its decoded audio.
MAX_BIT_RATE_RATIO = 40  # MP3's highest bit rate over its lowest, which bounds the error of a duration estimated by it.
# FFmpeg limits the header duration of these formats to the file size, unless the size is reported as huge or unknown.
SIZE_OVERRIDES = {"wav": 1 << 40, "avi": -1, "asf": -1}
MIN_PLACEHOLDER_SIZE = 0x7FFF_0000  # Bytes. Programs that write WAV to a pipe put about 2 GiB or more in the header.

# Timestamps.
MAX_JITTER_SECONDS = 0.04  # A live recorder's timestamps may be this far ahead of its samples without any loss.
MIN_RESET_SECONDS = 0.5  # A larger backward step is a timestamp reset, as in concatenated files.
MAX_DROPOUT_SECONDS = 60  # In a format that allows discontinuities, a larger forward step is a reset, not a gap.
FORMATS_WITHOUT_TIMESTAMPS = ("mp3", "aac", "ac3", "eac3")  # FFmpeg counts their packets, including invalid ones.

# Damage.
GAPLESS_FORMATS = ("flac", "ogg")  # Their demuxers skip damaged data without an error, which leaves a timestamp gap.
MAX_MP3_FRAME_BYTES = 2881  # A larger packet includes bytes that the parser skipped.
MIN_VALID_RUN = 8  # Consecutive decodable packets. Random bytes decode by chance, but not this often in a row.
TAG_SIGNATURES = (b"ID3", b"TAG")  # ID3v2; ID3v1 and APETAGEX.


class AudioBlock(NamedTuple):
    """Consecutive samples in the source's own format.

    Attributes
    ----------
    samples : ndarray, shape (channels, n)
        Floats or integers.
    rate : float
        Sample rate in Hz.
    speakers : tuple of str
        FFmpeg's name for each channel, such as "FL". "NONE" or empty if the source does not label its channels.
    """

    samples: np.ndarray
    rate: float
    speakers: tuple[str, ...] = ()


class ContainerReader:
    """Reads all audio of a file once.

    Parameters
    ----------
    file : path-like or EncodedAudio
        The file to read.
    max_duration : float
        Limit in seconds. A file whose packets exceed it raises `InputError` before any is decoded.

    Attributes
    ----------
    missing_data_message : str or None
        After `read_blocks`, a description of any audio that is damaged or missing.
    """

    def __init__(self, file: AudioFile, max_duration: float = MAX_DURATION_SECONDS) -> None:
        self._file = file
        self._max_duration = max_duration
        self.missing_data_message: str | None = None

    def read_blocks(self) -> Iterator[AudioBlock]:
        """Decode the file.

        Yields
        ------
        AudioBlock
            About `BLOCK_SIZE` samples. The sample rate and channels can change between blocks.
        """
        with open_stream(self._file, self._max_duration) as stream:
            if stream.can_exceed_limit():
                check_packet_duration(self._file, self._max_duration)
            start_stage("frames", stream.estimate_duration())
            yield from _group_frames(stream.decode_frames())
            if not stream.decoded_seconds:
                raise InputError("has no decodable audio")
            self.missing_data_message = self._describe_missing_data(stream)
        if stream.format == "ogg" and stream.error_offset:
            yield from self._read_chained_ogg_streams(stream.error_offset)

    def _read_chained_ogg_streams(self, error_offset: int) -> Iterator[AudioBlock]:
        """Decode the streams after byte `error_offset`. FFmpeg stops where the codec or the channels change."""
        stream_offset = self._find_ogg_stream(error_offset)
        while stream_offset > 0:
            try:
                with open_stream(self._file, start=stream_offset) as stream:
                    yield from _group_frames(stream.decode_frames())
            except InputError:  # An interrupted download can end inside the stream's header.
                return
            if not stream.error_offset:
                return
            stream_offset = self._find_ogg_stream(stream_offset + stream.error_offset)

    def _find_ogg_stream(self, offset: int) -> int:
        """Find the byte offset of the first Ogg stream that starts at or after `offset`, or -1."""
        if isinstance(self._file, EncodedAudio):
            return self._file.data.find(OGG_STREAM_START, offset)
        with Path(self._file).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(OGG_STREAM_START, offset)

    def _describe_missing_data(self, stream: AudioStreamReader) -> str | None:
        """Describe damage in a fully decoded `stream`, and a duration well below that in its header."""
        problems = []
        if stream.damage_time is not None:
            problems.append(f"some data could not be decoded, first at {stream.damage_time:.1f} s")
        expected_duration = self._read_expected_duration(stream)
        if expected_duration and stream.is_shorter_than(expected_duration):
            problems.append(
                f"only {stream.decoded_seconds:.1f} s of the {expected_duration:.1f} s in its header could be decoded"
            )
        return "; ".join(problems) or None

    def _read_expected_duration(self, stream: AudioStreamReader) -> float | None:
        """Read the seconds of audio that the header declares, even if the file is too small to hold them."""
        if stream.format not in SIZE_OVERRIDES:
            return stream.get_expected_duration()
        try:
            with open_stream(self._file, size=SIZE_OVERRIDES[stream.format]) as header_stream:
                duration = header_stream.get_expected_duration()
        except InputError:
            return None
        if not duration or MIN_PLACEHOLDER_SIZE <= duration * header_stream.byte_rate < 1 << 32:
            return None
        return duration


@contextmanager
def open_stream(
    file: AudioFile | BinaryIO, max_duration: float = MAX_DURATION_SECONDS, *, start: int = 0, size: int | None = None
) -> Iterator[AudioStreamReader]:
    """Open the audio stream of a file. FFmpeg gets no protocol, so no name or playlist can make it open anything.

    Parameters
    ----------
    file : path-like, EncodedAudio or seekable binary file object
        A file object stays open.
    max_duration : float
        As for `AudioStreamReader`.
    start : int
        Byte offset at which the container starts.
    size : int, optional
        The size in bytes to report to FFmpeg instead of the true one.

    Yields
    ------
    AudioStreamReader
    """
    with _open_binary_file(file) as binary_file:
        # FFmpeg takes the extension as a hint for probing.
        name = os.fspath(file) if isinstance(file, str | os.PathLike) else get_file_name(file)
        input_file = _InputFile(binary_file, name, start, size)
        try:
            container = av.open(input_file, "r", container_options=DEMUXER_OPTIONS)
        except av.FFmpegError:
            raise InputError("is not audio in a known format, or its header is damaged") from None
        with container:
            yield AudioStreamReader(container, input_file, max_duration)


def check_packet_duration(file: AudioFile | BinaryIO, max_duration: float) -> None:
    """Raise `InputError` if the packets of a file exceed a duration. None is decoded, and no other fault is reported.

    Parameters
    ----------
    file : path-like, EncodedAudio or seekable binary file object
        A file object stays open, at an undefined position.
    max_duration : float
        Limit in seconds.
    """
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open_stream(file, max_duration))
        except InputError:
            return
        if stream.can_exceed_limit():
            stream.seek_to_limit()
            stream.measure_packet_duration()


def has_decodable_audio(path: str | os.PathLike[str]) -> bool:
    """Check whether at least one audio frame of a file can be decoded.

    Parameters
    ----------
    path : path-like
        The file to open.

    Returns
    -------
    bool
        False also for a file that cannot be opened.
    """
    try:
        with open_stream(path) as stream:
            return next(stream.decode_frames(), None) is not None
    except InputError, OSError:
        return False


class AudioStreamReader:
    """The audio stream that a player would select. `decode_frames` or `measure_packet_duration` consumes it.

    Parameters
    ----------
    container : av.container.InputContainer
        The open container.
    file : _InputFile
        The file object that `container` reads.
    max_duration : float
        Limit in seconds on packet timestamps and gaps.

    Attributes
    ----------
    format : str
        FFmpeg's name for the container format.
    byte_rate : float
        Bytes per second according to the header, or 0.
    decoded_seconds : float
        Duration of the frames yielded so far.
    error_offset : int or None
        Byte offset of the last packet, if demuxing failed after it.
    """

    def __init__(self, container: InputContainer, file: _InputFile, max_duration: float) -> None:
        if not container.streams.audio:
            raise InputError("has no audio stream")
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise InputError("has audio in an unknown or protected encoding")
        self._container = container
        self._max_duration = max_duration
        self._stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
        self._start_time = (container.start_time or 0) / av.time_base
        self._allows_discontinuities = bool(container.format.flags & Flags.ts_discont.value)  # MPEG-TS, Ogg and others.
        self._has_stream_duration = "mp4" in container.format.name  # Others store only that of the longest stream.
        self._other_streams_end = 0.0  # Seconds. A video stream can be longer than the audio.
        self._damage_detector = _DamageDetector(file)
        self.format = container.format.name
        self.byte_rate = (self._stream.codec_context.bit_rate or 0) / 8
        self.decoded_seconds = 0.0
        self.error_offset: int | None = None

    @property
    def damage_time(self) -> float | None:
        """Seconds of audio before the first undecodable data so far, or None if there is none."""
        return self._damage_detector.first_time

    @property
    def _time_base(self) -> float:
        """Seconds per timestamp unit. It changes with the sample rate in chained Ogg streams."""
        return float(self._stream.time_base or 0)

    def get_header_duration(self) -> float | None:
        """Get the duration in the header, in seconds from timestamp 0. None if FFmpeg only estimated it."""
        container = self._container
        if self._allows_discontinuities or container.duration_estimation_method != "stream" or not container.duration:
            return None
        if self._has_stream_duration and self._stream.duration:
            return ((self._stream.start_time or 0) + self._stream.duration) * self._time_base
        return container.duration / av.time_base

    def get_expected_duration(self) -> float | None:
        """Get the seconds from the first timestamp to the header's end. FLAC stores a length, the others an end."""
        duration = self.get_header_duration()
        if duration is None or self.format == "flac":
            return duration
        return duration - self._start_time

    def estimate_duration(self) -> float | None:
        """Get FFmpeg's duration in seconds, unless it rests on the bit rate alone or exceeds the limit."""
        duration = (self._container.duration or 0) / av.time_base
        is_reliable = self._container.duration_estimation_method != "bitrate"
        return duration if is_reliable and 0 < duration <= self._max_duration else None

    def is_shorter_than(self, expected_duration: float) -> bool:
        """After decoding, check whether all streams end well before `expected_duration` seconds."""
        return max(self.decoded_seconds, self._other_streams_end) < expected_duration - TRUNCATION_TOLERANCE_SECONDS

    def can_exceed_limit(self) -> bool:
        """Check whether FFmpeg's duration, with its uncertainty, allows audio longer than `max_duration`."""
        if not self._container.duration:
            return True
        margin = MAX_BIT_RATE_RATIO if self._container.duration_estimation_method == "bitrate" else 1
        return margin * self._container.duration / av.time_base > self._max_duration

    def seek_to_limit(self) -> None:
        """Skip the packets before `max_duration` if the timestamps are continuous, so that measuring is fast."""
        if not self._allows_discontinuities:
            with suppress(av.FFmpegError):
                self._container.seek(round((self._start_time + self._max_duration) * av.time_base))

    def measure_packet_duration(self) -> float:
        """Add up the packet durations, in seconds, without decoding. Raises as soon as they exceed the limit."""
        duration = 0.0
        for packet in self._read_packets():
            time_base = self._time_base
            if packet.pts is not None and not self._allows_discontinuities:
                duration = max(duration, packet.pts * time_base - self._start_time)
            duration += (packet.duration or 0) * time_base
            check_duration_limit(duration - MAX_CODEC_PADDING_SECONDS, self._max_duration)
            report_progress()
        return duration

    def decode_frames(self) -> Iterator[av.AudioFrame]:
        """Yield every decodable frame, and silent frames for each gap in the timestamps."""
        # The timestamp, in seconds, of time 0. A video starts with its picture, and any other file with its audio.
        is_video = any(not video.disposition & Disposition.attached_pic for video in self._container.streams.video)
        origin = self._start_time if is_video else None
        time_base = self._time_base
        has_timestamps = self.format not in FORMATS_WITHOUT_TIMESTAMPS
        first_offset = None
        previous_offset = None
        for packet, frames in self._decode_packets():
            for frame in frames:
                timestamp = frame.pts if has_timestamps else None
                if timestamp is not None:
                    if origin is None:
                        origin = timestamp * time_base - self.decoded_seconds
                        first_offset = packet.pos
                    if (
                        not -MIN_RESET_SECONDS
                        < timestamp * time_base - origin - self.decoded_seconds
                        < MAX_JITTER_SECONDS
                    ):
                        time_base = self._time_base
                        gap = timestamp * time_base - origin - self.decoded_seconds
                        if self._is_timestamp_reset(gap, follows_first_page=previous_offset == first_offset):
                            origin += gap
                        else:
                            yield from self._fill_gap(gap, frame)
                self.decoded_seconds += frame.samples / frame.sample_rate
                yield frame
            previous_offset = packet.pos

    def _is_timestamp_reset(self, gap: float, *, follows_first_page: bool) -> bool:
        """Check whether a timestamp step of `gap` seconds changes the origin, with no audio missing."""
        # FFmpeg gives the first page of Ogg Vorbis timestamp 0, however late the stream starts.
        is_late_start = self.format == "ogg" and self.decoded_seconds > 0 and follows_first_page
        return gap < 0 or is_late_start or (self._allows_discontinuities and gap > MAX_DROPOUT_SECONDS)

    def _fill_gap(self, gap: float, template: av.AudioFrame) -> Iterator[av.AudioFrame]:
        """Yield `gap` seconds of silence in the sample format of `template`."""
        check_duration_limit(self.decoded_seconds + gap, self._max_duration)
        if self.format in GAPLESS_FORMATS and gap >= MAX_JITTER_SECONDS:
            self._damage_detector.record_damage(self.decoded_seconds)
        rate = template.sample_rate
        sample_count = round(gap * rate)
        silent_byte = b"\x80" if template.format.name.startswith("u8") else b"\0"
        for start in range(0, sample_count, rate):
            frame = av.AudioFrame(template.format, template.layout, min(rate, sample_count - start))
            frame.sample_rate = rate
            for plane in frame.planes:
                plane.update(silent_byte * plane.buffer_size)
            yield frame
        self.decoded_seconds += sample_count / rate

    def _decode_packets(self) -> Iterator[tuple[av.Packet, list[av.AudioFrame]]]:
        """Yield each decodable packet with its frames, and pass all packets to the damage detector."""
        is_mp3 = self.format == "mp3"
        for packet in self._read_packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._damage_detector.add_invalid_packet(self.decoded_seconds)
                report_progress()
                continue
            if is_mp3 and packet.size > MAX_MP3_FRAME_BYTES:
                self._damage_detector.add_invalid_packet(self.decoded_seconds)
            else:
                self._damage_detector.add_valid_packet(packet)
            yield packet, frames

    def _read_packets(self) -> Iterator[av.Packet]:
        """Yield the stream's packets, up to the end of the file or the first demuxing error."""
        stream_index = self._stream.index
        for stream in self._container.streams:
            is_unused = self._has_stream_duration or stream.disposition & Disposition.attached_pic
            if stream.index != stream_index and is_unused:
                stream.discard = Discard.all
        last_offset = None
        try:
            for packet in self._container.demux():
                if packet.stream_index == stream_index:
                    last_offset = packet.pos
                    yield packet
                elif packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * float(packet.time_base) - self._start_time
                    self._other_streams_end = max(self._other_streams_end, end)
                    report_progress()
        except av.FFmpegError:
            self.error_offset = last_offset


class _DamageDetector:
    """Finds `first_time`, the seconds of audio before the first undecodable data inside a stream.

    Invalid packets before or after the audio, or in a tag between concatenated files, are not damage.
    """

    def __init__(self, file: _InputFile) -> None:
        self._file = file
        self._valid_offset = 0  # Byte offset of the last valid packet.
        self._valid_run_length = 0
        self._pending_time: float | None = None  # Start of the invalid packets that no valid run has followed yet.
        self.first_time: float | None = None

    def add_valid_packet(self, packet: av.Packet) -> None:
        """Count a `packet` that was decoded."""
        self._valid_offset = packet.pos or self._valid_offset
        self._valid_run_length += 1
        if self._valid_run_length == MIN_VALID_RUN and self._pending_time is not None:
            self.record_damage(self._pending_time)

    def add_invalid_packet(self, time: float) -> None:
        """Count a packet that could not be decoded, after `time` seconds of audio."""
        if self._valid_run_length >= MIN_VALID_RUN:
            # FFmpeg's parser can drop the start of a tag, so the file is searched and not the packet.
            data = self._file.read_at(self._valid_offset, 2 * MAX_MP3_FRAME_BYTES)
            is_tag = any(signature in data for signature in TAG_SIGNATURES)
            self._pending_time = None if is_tag else time
        self._valid_run_length = 0

    def record_damage(self, time: float) -> None:
        """Record damage after `time` seconds of audio, unless there is earlier damage."""
        if self.first_time is None:
            self.first_time = time


class _InputFile:
    """A file object for FFmpeg that starts at byte `start` of another, and can report another `size`."""

    def __init__(self, file: BinaryIO, name: str, start: int, size: int | None) -> None:
        file.seek(start)
        self._file = file
        self._start = start
        self._size = size
        self.name = name
        self.read = file.read
        self.seekable = file.seekable

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        """Return -1 for an invalid offset from a damaged header, since FFmpeg cannot handle an exception."""
        if whence == os.SEEK_END and self._size is not None:
            return self._size
        if whence == os.SEEK_SET:
            offset += self._start
        try:
            self._file.seek(offset, whence)
            return self.tell()
        except OSError, ValueError, OverflowError:
            return -1

    def tell(self) -> int:
        """Get the offset from byte `start`."""
        return self._file.tell() - self._start

    def read_at(self, offset: int, size: int) -> bytes:
        """Read `size` bytes at `offset` without changing the position."""
        position = self.tell()
        self.seek(offset)
        data = self.read(size)
        self.seek(position)
        return data


def _open_binary_file(file: AudioFile | BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Open a non-empty regular file, or wrap non-empty bytes. A file object is used as it is, and not closed."""
    if isinstance(file, EncodedAudio):
        if not file.data:
            raise InputError("is empty")
        return io.BytesIO(file.data)
    if not isinstance(file, str | os.PathLike):
        return nullcontext(file)
    try:
        status = Path(file).stat()
    except FileNotFoundError:
        if "://" in str(file):
            raise InputError("is a URL, and only local files are read; download it first") from None
        raise
    except ValueError:
        raise InputError("is not a valid file name") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError("is a directory, not an audio file")
    if not stat.S_ISREG(status.st_mode):
        raise InputError("is a pipe or device; pass it as a file object, or as standard input with -")
    if not status.st_size:
        raise InputError("is empty")
    return io.FileIO(file)


def _group_frames(frames: Iterable[av.AudioFrame]) -> Iterator[AudioBlock]:
    """Concatenate frames into blocks of about `BLOCK_SIZE` samples."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # The queue would require sample-exact timestamps.
        try:
            queue.write(frame)
        except ValueError:  # The sample rate or the channels change, as in concatenated files.
            yield from _flush_queue(queue)
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples >= BLOCK_SIZE:
            yield from _flush_queue(queue)
    yield from _flush_queue(queue)


def _flush_queue(queue: av.AudioFifo) -> Iterator[AudioBlock]:
    """Yield all queued samples as one block, or nothing if the queue is empty."""
    frame = queue.read()
    if frame is None:
        return
    dtype = SAMPLE_DTYPES[frame.format.packed.name]
    planes = cast("tuple[bytes, ...]", frame.planes)  # They support the buffer protocol.
    speakers = tuple(channel.name for channel in frame.layout.channels)
    if frame.format.is_planar:
        samples = np.array([np.frombuffer(plane, dtype, frame.samples) for plane in planes])
    else:
        channel_count = frame.layout.nb_channels
        samples = np.frombuffer(planes[0], dtype, frame.samples * channel_count).reshape(-1, channel_count).T
    yield AudioBlock(samples, frame.sample_rate, speakers)
