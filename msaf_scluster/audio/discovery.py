"""Audio file names: which files are recordings, and which format an output name selects.

Importing this module loads neither NumPy nor the decoder.
"""

import re
from pathlib import Path
from typing import Literal, cast, get_args

from ..errors import InputError

type AudioFormat = Literal["wav", "flac", "aiff", "mp3", "ogg"]

AUDIO_FORMATS: tuple[AudioFormat, ...] = get_args(AudioFormat.__value__)  # Writable. Each is its own extension.
# A file with one of these extensions is meant as a recording, so it is an error if it cannot be decoded.
AUDIO_SUFFIXES = frozenset({
    ".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".avi", ".caf", ".flac", ".flv", ".m2ts",
    ".m4a", ".m4b", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpeg", ".mpg", ".oga", ".ogg", ".ogv",
    ".opus", ".spx", ".w64", ".wav", ".weba", ".webm", ".wma", ".wmv", ".wv",
})  # fmt: skip
# Files that are common in music libraries and are not probed: images, text, playlists, waveform caches and results.
NON_AUDIO_SUFFIXES = frozenset({
    ".asd", ".beats", ".bmp", ".csv", ".cue", ".gif", ".html", ".jams", ".jpeg", ".jpg", ".json", ".jsonl", ".lab",
    ".log", ".lrc", ".m3u", ".m3u8", ".mid", ".nfo", ".npy", ".npz", ".pdf", ".pkf", ".png", ".reapeaks", ".svg",
    ".txt", ".vtt", ".webp", ".xml",
})  # fmt: skip
# Matches "._song.mp3", ".Trash-1000" and ".git", but not the titles "...Baby One More Time.mp3" and ".38 Special".
HIDDEN_NAME_PATTERN = re.compile(r"\._.*|\.[A-Za-z]\S*", re.DOTALL)


def is_hidden(path: Path) -> bool:
    """Check whether a file or directory has a hidden name.

    Parameters
    ----------
    path : Path
        Only its last component is examined.

    Returns
    -------
    bool
        False for a song title that starts with a dot.
    """
    return bool(HIDDEN_NAME_PATTERN.fullmatch(path.name))


def is_audio(path: Path) -> bool:
    """Check whether a directory entry is a recording.

    Parameters
    ----------
    path : Path
        The entry. It is opened only if its extension is unknown.

    Returns
    -------
    bool
        False for hidden files and directories.
    """
    suffix = path.suffix.lower()
    if is_hidden(path) or suffix in NON_AUDIO_SUFFIXES or path.is_dir():
        return False
    if suffix in AUDIO_SUFFIXES:
        return True
    from .container import has_decodable_audio

    return has_decodable_audio(path)


def validate_audio_format(name: str) -> AudioFormat:
    """Check the name of an audio output format.

    Parameters
    ----------
    name : str
        In any letter case, with or without a leading dot.

    Returns
    -------
    str
        One of `AUDIO_FORMATS`.
    """
    format = str(name).lower().lstrip(".")
    if format not in AUDIO_FORMATS:
        raise InputError(f"format must be one of {', '.join(AUDIO_FORMATS)}; got {name!r}")
    return cast("AudioFormat", format)


def resolve_audio_format(path: Path, name: str | None) -> AudioFormat:
    """Determine the format of an audio output file.

    Parameters
    ----------
    path : Path
        The output file, whose extension selects the format unless `name` is given.
    name : str or None
        As for `validate_audio_format`.

    Returns
    -------
    str
        One of `AUDIO_FORMATS`.
    """
    if not name and path.suffix[1:].lower() not in AUDIO_FORMATS:
        raise InputError(f"{path}: the file name must end in one of .{', .'.join(AUDIO_FORMATS)}")
    return validate_audio_format(name or path.suffix)
