"""The chapter formats: cue sheets and WebVTT."""

import html
import os
import re
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, BinaryIO

from ..errors import InputError
from ..text_formatting import get_chapter_titles, sanitize_text
from .annotations import Annotations
from .parsing import (
    Entry,
    build_annotations,
    build_marker_annotations,
    clean_label,
    decode_text,
    parse_numbered_name,
    parse_time,
    read_bytes,
)
from .registry import ExportOptions, get_audio_name

if TYPE_CHECKING:
    from ..structure import Structure

MAX_CUE_TRACKS = 99
MAX_CUE_TITLE_LENGTH = 80
CUE_FRAME_RATE = 75  # Frames per second.
CUE_FILE_TYPES = {".mp3": "MP3", ".aif": "AIFF", ".aiff": "AIFF"}  # Players take "WAVE" for any other audio.


def write_cue_sheet(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write a cue sheet with one track per section of the best level.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions

    Raises
    ------
    InputError
        If there are over 99 sections, or the format cannot represent the path of the audio file.
    """
    titles = get_chapter_titles(structure, options.labels)
    if len(titles) > MAX_CUE_TRACKS:
        raise InputError(
            f"a cue sheet holds {MAX_CUE_TRACKS} tracks, and this level has {len(titles)}: choose a coarser one"
        )
    audio_path = _get_relative_audio_path(structure, options.directory)
    if '"' in audio_path or audio_path != sanitize_text(audio_path) or audio_path.endswith("\\"):
        raise InputError(
            f"a cue sheet cannot refer to {audio_path!r}, because the format has no escape for quotation marks, "
            "control characters or bytes that are not UTF-8: rename the file, or choose another format"
        )
    lines = [
        f"TITLE {_format_cue_title(PurePath(audio_path).stem)}",
        f'FILE "{audio_path}" {CUE_FILE_TYPES.get(PurePath(audio_path).suffix.lower(), "WAVE")}',
    ]
    for number, (start, title) in enumerate(zip(structure.best.times.tolist(), titles, strict=False), 1):
        seconds, frames = divmod(round(start * CUE_FRAME_RATE), CUE_FRAME_RATE)
        lines.append(f"  TRACK {number:02} AUDIO")
        lines.append(f"    TITLE {_format_cue_title(title)}")
        lines.append(f"    INDEX 01 {seconds // 60:02}:{seconds % 60:02}:{frames:02}")
    file.write(("\n".join(lines) + "\n").encode())


def read_cue_sheet(path: Path, duration: float) -> Annotations:
    """Read the tracks of a cue sheet for one audio file as sections.

    Parameters
    ----------
    path : Path
        Input file.
    duration : float
        Duration of the song in seconds, or infinity. The last track ends there.

    Returns
    -------
    Annotations
    """
    text = "\n".join(line.strip() for line in decode_text(read_bytes(path)).splitlines())
    file_count = len(re.findall(r"(?im)^FILE\s", text))
    if file_count > 1:
        raise InputError(f"refers to {file_count} audio files, and its times must be those of one recording")
    markers = []
    for number, track in enumerate(re.split(r"(?im)^TRACK\s", text)[1:], 1):
        index = re.search(r"(?im)^INDEX\s+0?1\s+(\d+:\d\d?):(\d\d?)$", track)
        if index is None:
            raise InputError(f"track {number}: expected a line 'INDEX 01 mm:ss:ff'")
        start = parse_time(index[1], f"track {number}") + int(index[2]) / CUE_FRAME_RATE
        title = re.search(r'(?im)^TITLE[ \t]+"?(.*?)"?$', track)
        markers.append(Entry(start, start, clean_label(title and title[1]), f"track {number}"))
    return build_marker_annotations(markers, duration, duration)


def write_webvtt(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write WebVTT chapters with one cue per section of the best level.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    titles = get_chapter_titles(structure, options.labels)
    blocks = ["WEBVTT\n"]
    for number, ((start, end), title) in enumerate(zip(structure.best.intervals.tolist(), titles, strict=True), 1):
        timing = f"{_format_timestamp(start)} --> {_format_timestamp(end)}"
        blocks.append(f"{number}\n{timing}\n{html.escape(title, quote=False)}\n")
    file.write("\n".join(blocks).encode())


def read_webvtt(path: Path, duration: float) -> Annotations:
    """Read the cues of a WebVTT file as sections.

    Parameters
    ----------
    path : Path
        Input file.
    duration : float
        Duration of the song in seconds, or infinity.

    Returns
    -------
    Annotations
    """
    text = "\n".join(line.strip() for line in decode_text(read_bytes(path)).splitlines())
    entries = []
    for number, cue in enumerate(re.finditer(r"(?m)^(.*?)-->[ \t]*(\S*).*((?:\n(?!.*-->).+)*)", text), 1):
        location = f"cue {number}"
        label = html.unescape(re.sub(r"<[^<>]*>", "", cue[3]))
        entries.append(Entry(parse_time(cue[1], location), parse_time(cue[2], location), clean_label(label), location))
    return build_annotations(list(map(parse_numbered_name, entries)), duration)


def _get_relative_audio_path(structure: Structure, directory: Path) -> str:
    """Get the path of the audio file from `directory`. Audio without a path is assumed to be in that directory."""
    if not isinstance(structure.audio, Path):
        return get_audio_name(structure.title)
    audio_path = structure.audio.parent.resolve() / structure.audio.name
    directory = directory.resolve()
    return os.path.relpath(audio_path, directory) if audio_path.drive == directory.drive else str(audio_path)


def _format_cue_title(title: str) -> str:
    """Quote a cue sheet title. The format has no escapes, but some readers take a final backslash for one."""
    return '"' + title[:MAX_CUE_TITLE_LENGTH].replace('"', "'").rstrip("\\") + '"'


def _format_timestamp(time: float) -> str:
    """Format seconds as hh:mm:ss.ttt."""
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
