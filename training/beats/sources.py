"""Discovery of the training files."""

import re
from collections.abc import Iterable
from pathlib import Path

from msaf_scluster import InputError
from msaf_scluster.audio.discovery import AUDIO_SUFFIXES
from msaf_scluster.fine_tuning.tracks import split_artist_name

MIN_MUSIC_BYTES = 400_000  # Smaller files are sound effects.
MIN_SPEECH_BYTES = 14_000  # Smaller files are single words.
NON_SPEECH_PATTERN = re.compile("silence|tone|beep|monkeys")  # Among Asterisk's telephone prompts.


def find_midi_files(directory: Path, excluded_artists: Iterable[str]) -> list[Path]:
    """List the files ARTIST/SONG.mid.

    Parameters
    ----------
    directory : Path
        Contains one directory for each artist.
    excluded_artists : iterable of str
        Matched without regard to case, punctuation or word order.

    Returns
    -------
    list of Path
    """
    excluded_names = [words for words in map(split_artist_name, excluded_artists) if words]

    def is_excluded(path: Path) -> bool:
        words = split_artist_name(path.parent.name)
        return any(name <= words or words <= name for name in excluded_names)

    paths = [path for path in sorted(directory.glob("*/*.mid")) if not is_excluded(path)]
    if not paths:
        raise InputError(f"{directory}: contains no ARTIST/SONG.mid of an artist that is not excluded")
    return paths


def find_music_files(directories: Iterable[Path]) -> list[Path]:
    """List the audio files of over `MIN_MUSIC_BYTES`.

    Parameters
    ----------
    directories : iterable of Path
        Searched recursively.

    Returns
    -------
    list of Path
    """
    return [path for directory in directories for path in _find_audio_files(directory, MIN_MUSIC_BYTES)]


def find_speech_files(directories: Iterable[Path]) -> list[Path]:
    """List the audio files of over `MIN_SPEECH_BYTES` that do not match `NON_SPEECH_PATTERN`.

    Parameters
    ----------
    directories : iterable of Path
        Searched recursively.

    Returns
    -------
    list of Path
    """
    return [
        path
        for directory in directories
        for path in _find_audio_files(directory, MIN_SPEECH_BYTES)
        if not NON_SPEECH_PATTERN.search(str(path.relative_to(directory)))
    ]


def _find_audio_files(directory: Path, min_bytes: int) -> list[Path]:
    """List the audio files of over `min_bytes` below `directory`, which must contain one."""
    candidates = (path for path in sorted(directory.rglob("*")) if path.suffix in {*AUDIO_SUFFIXES, ".g722"})
    paths = [path for path in candidates if path.is_file() and path.stat().st_size > min_bytes]
    if not paths:
        raise InputError(f"{directory}: contains no audio file of over {min_bytes // 1000} kB")
    return paths
