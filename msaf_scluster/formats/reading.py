"""Reading sections and beats from a file in any of the formats of docs/annotations.md."""

import math
import os
from pathlib import Path

from ..audio.discovery import AUDIO_SUFFIXES
from ..errors import InputError
from ..files import prefix_errors_with_path
from ..level import Level
from .annotations import Annotations, BeatGrid
from .registry import FORMATS, Format, load_function


def read_annotations(path: str | os.PathLike[str], *, duration: float = math.inf) -> Annotations:
    """Read every layer of sections in a file, with the beats and the artist if it has them.

    Parameters
    ----------
    path : path
        Annotation file.
    duration : float
        Duration of the song in seconds, if known. A last section without an end lasts until then, and sections that
        run far past it raise `InputError`.

    Returns
    -------
    Annotations
    """
    with prefix_errors_with_path(path):
        format = _find_readable_format(Path(path))
        if format.reader is None:
            return Annotations(beats=_read_beats(format, Path(path)))
        return load_function(format.reader)(Path(path), duration)


def read_reference(path: str | os.PathLike[str], *, duration: float = math.inf) -> Level:
    """Read the main layer of sections in a file.

    Parameters
    ----------
    path : path
        Annotation file.
    duration : float
        Duration of the song in seconds, as in `read_annotations`.

    Returns
    -------
    Level
        Sections from time 0. An interval that the file does not cover has the name "".
    """
    annotations = read_annotations(path, duration=duration)
    with prefix_errors_with_path(path):
        return annotations.get_main_layer().level


def read_beat_grid(path: str | os.PathLike[str]) -> BeatGrid:
    """Read the beats in a file, with their bar positions if it has them.

    Parameters
    ----------
    path : path
        Annotation file.

    Returns
    -------
    BeatGrid
    """
    with prefix_errors_with_path(path):
        beats = _read_beats(_find_readable_format(Path(path)), Path(path))
        if beats is None:
            raise InputError("holds no beats")
        return beats


def _find_readable_format(path: Path) -> Format:
    """Find the format of an input file, by default delimited text. Audio and write-only formats are rejected."""
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        raise InputError("is a recording, where an annotation is needed")
    matches = (format for format in FORMATS.values() if suffix in (format.suffix, *format.input_suffixes))
    format = next(matches, FORMATS["lab"])
    if format.reader is None and format.beat_reader is None:
        raise InputError(f"is not an annotation: {format.suffix} files are written but not read")
    return format


def _read_beats(format: Format, path: Path) -> BeatGrid | None:
    """Call the beat reader of a format, or else take the beats from its reader."""
    if format.beat_reader is not None:
        return load_function(format.beat_reader)(path)
    assert format.reader is not None
    return load_function(format.reader)(path, math.inf).beats
