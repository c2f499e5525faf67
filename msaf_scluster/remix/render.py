"""Writing a song's audio as clips, an excerpt, a remix or a click track, in bounded memory."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, BinaryIO

import numpy as np

from ..audio.decode import NativeAudio, check_block_duration, open_native, read_checked_blocks, split_blocks
from ..audio.discovery import AUDIO_FORMATS, AudioFormat, resolve_audio_format, validate_audio_format
from ..audio.encode import MP3_SAMPLE_RATES, write_audio
from ..audio.source import AudioSource, get_source_label
from ..errors import InputError
from ..files import (
    check_destination,
    compute_source_id,
    prefix_errors_with_path,
    read_source_id,
    replace_atomically,
    write_atomically,
)
from ..level import Level
from ..text_formatting import format_section_title, get_functions
from .jumps import find_jumps_in_audio
from .route import Route, find_route

if TYPE_CHECKING:
    from ..formats.registry import ExportOptions
    from ..structure import Structure

MAX_LABEL_LENGTH = 40  # Characters of a label in a file name.
CLIP_STEM_PATTERN = re.compile(r"\d{2,}(-\S+)?")

EXCERPT_FADE_IN_SECONDS = 0.05  # Short, to preserve the downbeat at the start.
EXCERPT_FADE_OUT_SECONDS = 1.0

CROSSFADE_SECONDS = 0.025  # As in the jukebox. It ends on the downbeat, which preserves the attack.
REMIX_FADE_OUT_SECONDS = 5.0
MAX_IN_MEMORY_BYTES = 1 << 27  # Six minutes of 44.1 kHz stereo. A longer recording is buffered in a temporary file.
REMIX_BLOCK_SIZE = 1 << 17  # Samples.

CLICK_TRACK_RATE = 44100  # Hz.
CLICK_TRACK_CHANNELS = 2
SONG_GAIN = 0.6
CLICK_GAIN = 0.4  # The two gains add up to full scale, so that a click never clips.
CLICK_SECONDS = 0.1
CLICK_FREQUENCY = 2000  # Hz. High enough to be audible over music.


def save_clips(structure: Structure, directory: Path, format: str, *, overwrite: bool) -> list[Path]:
    """Write each section as a file. The clips add up to the song, and all appear once the last is complete.

    Parameters
    ----------
    structure : Structure
        Its best level is cut. It must have audio.
    directory : Path
        The output directory, which is created if necessary.
    format : str
        One of `AUDIO_FORMATS`.
    overwrite : bool
        Replace any file with a clip's name, and delete this recording's other unmodified clips in `format`. By
        default, only this recording's unmodified clips are replaced, and nothing is deleted.

    Returns
    -------
    list of Path
        The clips in order of time.
    """
    level = structure.best
    audio = structure._get_audio()
    format = validate_audio_format(format)
    source = _open_for_format(structure, format)
    paths = [directory / f"{stem}.{format}" for stem in _make_clip_stems(level)]
    source_id = compute_source_id(audio)
    with prefix_errors_with_path(directory):
        directory.mkdir(parents=True, exist_ok=True)
        stale_clips = _find_stale_clips(paths, audio, source_id, overwrite=overwrite)
    for path in paths:
        check_destination(path, [audio], overwrite=overwrite, source_id=source_id)

    written_paths = []
    split_samples = np.round(level.times[1:-1] * source.rate).astype(int)
    durations = np.diff(level.times)
    with prefix_errors_with_path(directory, OSError):
        with ExitStack() as pending_files:
            for index, blocks in split_blocks(source.blocks, split_samples):
                temporary_path = pending_files.enter_context(replace_atomically(paths[index]))
                with prefix_errors_with_path(paths[index], OSError), temporary_path.open("w+b") as file:
                    write_audio(file, format, source._replace(blocks=blocks), durations[index], source_id)
                written_paths.append(paths[index])
        for path in stale_clips:
            # On a case-insensitive file system, a new clip can have replaced this one.
            if not any(map(path.samefile, written_paths)):
                path.unlink()
    return written_paths


def save_excerpt(
    structure: Structure, path: Path, interval: tuple[float, float], format: str | None, *, overwrite: bool
) -> None:
    """Write an interval of a song, with short fades.

    Parameters
    ----------
    structure : Structure
        It must have audio.
    path : Path
        The output file.
    interval : (float, float)
        Start and end in seconds.
    format : str or None
        One of `AUDIO_FORMATS`. None selects that of the extension.
    overwrite : bool
        As for `files.check_destination`.
    """
    audio = structure._get_audio()
    format = resolve_audio_format(path, format)
    check_destination(path, [audio], overwrite=overwrite)
    source = _open_for_format(structure, format)
    split_samples = np.round(np.array(interval) * source.rate).astype(int)
    sample_count = int(split_samples[1] - split_samples[0])
    # All segments are iterated, since the duration is checked after the last block.
    segments = split_blocks(source.blocks, split_samples)
    blocks = (block for index, segment in segments if index == 1 for block in segment)
    faded = _apply_fades(blocks, sample_count, source.rate, EXCERPT_FADE_IN_SECONDS, EXCERPT_FADE_OUT_SECONDS)
    with write_atomically(path) as file:
        write_audio(file, format, source._replace(blocks=faded), sample_count / source.rate, compute_source_id(audio))


def save_remix(structure: Structure, path: Path, length: float, format: str | None, *, overwrite: bool) -> Route:
    """Write a song shortened or extended by jumps between its repeats.

    Parameters
    ----------
    structure, path, format, overwrite
        As for `save_excerpt`.
    length : float
        Requested length in seconds.

    Returns
    -------
    Route
        The passages that were written.
    """
    audio = structure._get_audio()
    format = resolve_audio_format(path, format)
    check_destination(path, [audio], overwrite=overwrite)
    jumps = find_jumps_in_audio(structure, audio, structure.sr)
    with prefix_errors_with_path(get_source_label(audio)):
        route = find_route(structure, jumps, length)
    source = _open_for_format(structure, format)
    with write_atomically(path) as file:
        blocks = render_route(route, source)
        write_audio(file, format, source._replace(blocks=blocks), route.duration, compute_source_id(audio))
    return route


def render_route(route: Route, source: NativeAudio) -> Iterator[np.ndarray]:
    """Join the passages of a route with crossfades.

    Parameters
    ----------
    route : Route
        The passages.
    source : NativeAudio
        The song, which is read completely before the first block is yielded.

    Yields
    ------
    ndarray, shape (channels, samples)
        Float32 blocks of the remix.
    """
    intervals = np.round(route.passages * source.rate).astype(int)
    with SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as storage:
        buffer = _SampleBuffer(source, storage)
        if not route.fades:
            intervals[-1, 1] = buffer.sample_count
        blocks = _join_intervals(buffer, intervals, round(CROSSFADE_SECONDS * source.rate))
        if route.fades:
            blocks = _apply_fades(blocks, int(np.diff(intervals).sum()), source.rate, 0, REMIX_FADE_OUT_SECONDS)
        yield from blocks


def write_click_track(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write a song as 16-bit stereo WAV with a click at each boundary of the best level.

    Parameters
    ----------
    structure : Structure
        It must have audio.
    file : binary file
    options : ExportOptions
    """
    blocks = _read_blocks(structure, CLICK_TRACK_RATE, CLICK_TRACK_CHANNELS)
    blocks = _add_clicks(blocks, structure.best.times[1:-1])
    mix = NativeAudio(CLICK_TRACK_RATE, CLICK_TRACK_CHANNELS, np.dtype(np.int16), blocks)
    write_audio(file, "wav", mix, structure.duration, compute_source_id(structure._get_audio()))


def _read_blocks(structure: Structure, rate: int, channels: int) -> Iterator[np.ndarray]:
    """Read the audio of a structure as (channels, samples) blocks at `rate` Hz."""
    return read_checked_blocks(structure._get_audio(), structure.sr, structure.duration, rate=rate, channels=channels)


def _open_for_format(structure: Structure, format: AudioFormat) -> NativeAudio:
    """Open the audio with its own sample rate and channels, or the nearest that `format` supports."""
    audio = structure._get_audio()
    source = open_native(audio, sr=structure.sr)
    if format == "mp3" and (source.rate not in MP3_SAMPLE_RATES or source.channels > 2):
        rate = next((rate for rate in MP3_SAMPLE_RATES if rate >= source.rate), MP3_SAMPLE_RATES[-1])
        channels = min(source.channels, 2)
        return NativeAudio(rate, channels, source.dtype, _read_blocks(structure, rate, channels))
    return source._replace(blocks=check_block_duration(source.blocks, source.rate, structure.duration, audio))


def _find_stale_clips(paths: list[Path], audio: AudioSource, source_id: str, *, overwrite: bool) -> list[Path]:
    """Find the clips of `audio` that those at `paths` supersede. Without `overwrite`, refuse to mix sets of clips."""
    stale_clips = []
    for path in sorted(filter(_has_clip_name, set(paths[0].parent.iterdir()) - set(paths))):
        is_input = isinstance(audio, Path) and path.is_file() and path.samefile(audio)
        clip_source_id = read_source_id(path) if path.is_file() and not is_input else None
        if clip_source_id is None:  # The user's file, such as an album's track or an edited clip.
            continue
        if clip_source_id != source_id and not overwrite:
            raise InputError(
                f"contains clips of another recording, such as {path.name}; "
                "use another directory, or pass --force or overwrite=True"
            )
        if clip_source_id == source_id and path.suffix == paths[0].suffix:
            stale_clips.append(path)
    if stale_clips and not overwrite:
        raise InputError(
            f"contains clips of other sections of this recording, such as {stale_clips[0].name}; "
            "use another directory, or pass --force or overwrite=True to delete them"
        )
    return stale_clips


def _make_clip_stems(level: Level) -> list[str]:
    """Make file names such as "03-B-chorus", which sort in order of time and are valid on every file system."""
    digit_count = max(len(str(len(level.labels))), 2)
    stems = []
    for number, (name, function) in enumerate(zip(level.names, get_functions(level), strict=True), 1):
        title = format_section_title(name, function)[:MAX_LABEL_LENGTH]
        stems.append("-".join([f"{number:0{digit_count}}", *_split_words(title)]))
    return stems


def _split_words(text: str) -> list[str]:
    r"""Split text into runs of letters and digits, including the combining marks that ``\w`` does not match."""
    characters = (char if unicodedata.category(char)[0] in "LMN" or char == "_" else " " for char in text)
    return "".join(characters).split()


def _has_clip_name(path: Path) -> bool:
    """Check whether `path` is named like a clip in any audio format."""
    return path.suffix[1:] in AUDIO_FORMATS and CLIP_STEM_PATTERN.fullmatch(path.stem) is not None


def _apply_fades(
    blocks: Iterable[np.ndarray], sample_count: int, rate: int, fade_in_seconds: float, fade_out_seconds: float
) -> Iterator[np.ndarray]:
    """Fade (channels, samples) blocks of `sample_count` samples in total. Each fade covers at most a quarter."""
    fade_in = min(round(fade_in_seconds * rate), sample_count // 4)
    fade_out = min(round(fade_out_seconds * rate), sample_count // 4)
    start = 0
    for block in blocks:
        indices = np.arange(start, start + block.shape[1])
        ramp = np.minimum((indices + 1) / (fade_in + 1), (sample_count - indices) / (fade_out + 1)).clip(0, 1)
        yield block * (np.sin(ramp * np.pi / 2) ** 2).astype(np.float32)
        start += block.shape[1]


class _SampleBuffer:
    """Random access to the samples of a recording, which are copied to `storage`."""

    def __init__(self, source: NativeAudio, storage: IO[bytes]) -> None:
        self._storage = storage
        self._channels = source.channels
        self._frame_bytes = np.dtype(np.float32).itemsize * source.channels
        for block in source.blocks:
            storage.write(block.T.tobytes())
        self.sample_count = storage.tell() // self._frame_bytes

    def read_samples(self, start: int, stop: int) -> np.ndarray:
        """Read the samples from index `start` to `stop`, with shape (channels, samples)."""
        self._storage.seek(start * self._frame_bytes)
        data = self._storage.read((stop - start) * self._frame_bytes)
        return np.frombuffer(data, np.float32).reshape(-1, self._channels).T


def _join_intervals(buffer: _SampleBuffer, intervals: np.ndarray, overlap: int) -> Iterator[np.ndarray]:
    """Yield the (n, 2) sample `intervals`, crossfading the last `overlap` samples of each with the next's lead-in."""
    next_starts = [*intervals[1:, 0].tolist(), None]
    for (start, stop), next_start in zip(intervals.tolist(), next_starts, strict=True):
        crossfade_start = stop if next_start is None else stop - overlap
        for block_start in range(start, crossfade_start, REMIX_BLOCK_SIZE):
            yield buffer.read_samples(block_start, min(block_start + REMIX_BLOCK_SIZE, crossfade_start))
        if next_start is not None:
            outgoing = buffer.read_samples(crossfade_start, stop)
            incoming = buffer.read_samples(next_start - overlap, next_start)
            yield _crossfade_blocks(outgoing, incoming)


def _crossfade_blocks(outgoing: np.ndarray, incoming: np.ndarray) -> np.ndarray:
    """Crossfade two (channels, samples) blocks at constant power, whatever their correlation."""
    norm_product = np.linalg.norm(outgoing) * np.linalg.norm(incoming)
    correlation = max(np.vdot(outgoing, incoming) / (norm_product + 1e-20), 0)
    gain_in = np.sin(np.linspace(0, np.pi / 2, outgoing.shape[1], dtype=np.float32)) ** 2
    gain_out = 1 - gain_in
    power = gain_out**2 + gain_in**2 + 2 * correlation * gain_out * gain_in
    return (gain_out * outgoing + gain_in * incoming) / np.sqrt(power)


def _add_clicks(blocks: Iterable[np.ndarray], click_times: np.ndarray) -> Iterator[np.ndarray]:
    """Mix a click into (channels, samples) blocks at each of `click_times`, in seconds."""
    time = np.arange(round(CLICK_SECONDS * CLICK_TRACK_RATE)) / CLICK_TRACK_RATE
    click = CLICK_GAIN * np.sin(2 * np.pi * CLICK_FREQUENCY * time) * np.exp(-5 * time / CLICK_SECONDS)
    onsets = np.round(click_times * CLICK_TRACK_RATE).astype(int)  # Samples from the start of the current block.
    for block in blocks:
        mix = SONG_GAIN * block
        length = block.shape[1]
        for onset in onsets[(onsets > -len(click)) & (onsets < length)]:
            mix[:, max(onset, 0) : onset + len(click)] += click[max(-onset, 0) : length - onset]
        onsets -= length
        yield mix
