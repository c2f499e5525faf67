"""The tracks of a dataset, in MSAF's layout or with references as Harmonix, Isophonics and SALAMI publish them.

Files are matched by key. A file's key is its path without the suffix, and without the directories and names that only
state the kind of annotation: ``seglab/Queen/Hits/01.lab`` has the key (queen, hits, 01), and
``2/parsed/textfile1_uppercase.txt`` has (2,).
"""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import notices
from ..audio.discovery import AUDIO_SUFFIXES, is_audio, is_hidden
from ..errors import InputError
from ..files import prefix_errors_with_path
from ..settings import LEVEL_NAMES
from .annotations import Annotations
from .delimited import SALAMI_NAME, SALAMI_NAMESPACES
from .reading import read_annotations, read_beat_grid

AUDIO = "audio"
REFERENCES = "references"
SUFFIXES = (".jams", ".jamz", ".json", ".lab", ".txt", ".tsv", ".csv", ".beats")  # In order of preference.
BEAT_DIRECTORIES = {"beat", "beats", "beats_and_downbeats"}
KIND_DIRECTORIES = {"annotations", "jams", "parsed", "seglab", "segments", *BEAT_DIRECTORIES}
IGNORED_DIRECTORIES = {"chordlab", "keylab", "onsets", "metadata"}
IGNORED_NAMES = re.compile(r"readme|licen[cs]e|metadata|youtube_(urls|alignment_scores)", re.IGNORECASE)
LEVEL_SUFFIX = re.compile(rf"\.({'|'.join(LEVEL_NAMES)}|level\d+)$")  # In the name of the page's download of a level.

type TrackKey = tuple[str, ...]


@dataclass(frozen=True)
class AnnotationFiles:
    """The annotation files that share one key.

    Attributes
    ----------
    directory : Path
        The directory that was searched.
    paths : tuple of Path
        The files, under `directory`.
    """

    directory: Path
    paths: tuple[Path, ...]

    def read(self, duration: float = math.inf) -> Annotations:
        """Read the sections and beats of the files.

        Parameters
        ----------
        duration : float
            Duration of the song in seconds, if known.

        Returns
        -------
        Annotations
            If the files name no artist, the track's first directory stands for it.
        """
        beat_paths = [path for path in self.paths if _is_beat_file(path.relative_to(self.directory))]
        section_paths = sorted(set(self.paths) - set(beat_paths), key=_rank_file)
        if not section_paths:
            annotations = Annotations()
        elif SALAMI_NAME.fullmatch(section_paths[0].stem):
            annotations = _read_salami(section_paths, duration)
        else:
            annotations = read_annotations(section_paths[0], duration=duration)
        if annotations.beats is None and beat_paths:
            try:
                annotations = replace(annotations, beats=read_beat_grid(beat_paths[0]))
            except InputError as error:
                if not annotations.layers:
                    raise
                notices.emit_warning(f"{error}. Its beats are left out")
        *directories, _ = _split_track_name(self.paths[0].relative_to(self.directory))
        return replace(annotations, artist=annotations.artist or "".join(directories[:1]))


@dataclass(frozen=True)
class Track:
    """A song of a dataset.

    Attributes
    ----------
    name : str
        Path of the audio file under audio/, or else the name of the reference.
    dataset : Path
        Root directory of the dataset.
    key : TrackKey
        The key by which estimates are matched to the track.
    audio : Path or None
        The audio file. It is an empty placeholder in a dataset that has features instead of audio.
    references : AnnotationFiles or None
        The reference annotation, if there is one.
    """

    name: str
    dataset: Path
    key: TrackKey
    audio: Path | None
    references: AnnotationFiles | None

    def read(self, duration: float = math.inf) -> Annotations:
        """Read the reference, which must have sections.

        Parameters
        ----------
        duration : float
            Duration of the song in seconds, if known.

        Returns
        -------
        Annotations
        """
        if self.references is None:
            raise InputError(f"{self.dataset / REFERENCES}: no file in it is named after {self.name}")
        annotations = self.references.read(duration)
        with prefix_errors_with_path(self.references.paths[0]):
            annotations.get_main_layer()
        return annotations


def find_tracks(dataset: str | os.PathLike[str], *, audio: bool = True) -> list[Track]:
    """Find the tracks of a dataset. A dataset without any raises `InputError`.

    Parameters
    ----------
    dataset : path
        Root directory.
    audio : bool
        If true, each recording in audio/ is a track. Otherwise each song that has sections in references/ is.

    Returns
    -------
    list of Track
        Sorted by name.
    """
    root = Path(dataset).absolute()
    required = [AUDIO, REFERENCES] if audio else [REFERENCES]
    with prefix_errors_with_path(dataset):
        root.stat()
        if not all((root / name).is_dir() for name in required):
            raise InputError(f"is not a dataset, which needs {' and '.join(f'a directory {x}/' for x in required)}")
        references = find_annotations(root / REFERENCES)
        tracks = list(_find_recorded_tracks(root, references) if audio else _find_annotated_tracks(root, references))
        if not tracks:
            raise InputError(f"has no tracks in its directory {required[0]}")
    return sorted(tracks, key=lambda track: track.name)


def find_annotations(directory: Path) -> dict[TrackKey, AnnotationFiles]:
    """Find the annotation files under a directory.

    Parameters
    ----------
    directory : Path
        Searched recursively, following links.

    Returns
    -------
    dict of TrackKey to AnnotationFiles
    """
    groups = defaultdict(list)
    for path in _iterate_files(directory):
        if path.suffix.lower() in SUFFIXES and not IGNORED_NAMES.fullmatch(path.stem):
            groups[_compute_key(path.relative_to(directory))].append(path)
    return {key: AnnotationFiles(directory, tuple(paths)) for key, paths in groups.items()}


def match_keys(keys: Iterable[TrackKey], targets: Iterable[TrackKey]) -> dict[TrackKey, TrackKey]:
    """Match each key to the target of the same name. Among several such targets, the directories decide.

    Parameters
    ----------
    keys, targets : iterable of TrackKey

    Returns
    -------
    dict of TrackKey to TrackKey
        The keys that have exactly one best target.
    """
    targets_by_name = defaultdict(list)
    for target in set(targets):
        targets_by_name[target[-1]].append(target)
    matches = {}
    for key in keys:
        scores = {target: (count_common_suffix(key, target), key == target) for target in targets_by_name[key[-1]]}
        best_score = max(scores.values(), default=None)
        best_targets = [target for target, score in scores.items() if score == best_score]
        if len(best_targets) == 1:
            matches[key] = best_targets[0]
    return matches


def count_common_suffix(key: TrackKey, other: TrackKey) -> int:
    """Count the trailing components that two keys share.

    Parameters
    ----------
    key, other : TrackKey

    Returns
    -------
    int
    """
    return max(count for count in range(len(key) + 1) if count == 0 or key[-count:] == other[-count:])


def _find_recorded_tracks(root: Path, references: dict[TrackKey, AnnotationFiles]) -> Iterator[Track]:
    """Yield a track for each recording, with its reference if one matches."""
    paths = [path for path in _iterate_files(root / AUDIO) if is_audio(path)]
    keys = {path: _compute_key(path.relative_to(root / AUDIO)) for path in paths}
    matches = match_keys(keys.values(), references)
    for path, key in keys.items():
        files = references[matches[key]] if key in matches else None
        yield Track(path.relative_to(root / AUDIO).as_posix(), root, matches.get(key, key), path, files)


def _find_annotated_tracks(root: Path, references: dict[TrackKey, AnnotationFiles]) -> Iterator[Track]:
    """Yield a track without audio for each reference that has more than beats."""
    for key, files in references.items():
        paths = [path.relative_to(files.directory) for path in files.paths]
        if not all(map(_is_beat_file, paths)):
            yield Track("/".join(_split_track_name(paths[0])), root, key, None, files)


def _read_salami(paths: Sequence[Path], duration: float) -> Annotations:
    """Read each annotator's parsed layers: upper, lower and functions. Unparsed files count only if there are none."""
    matches = {path: SALAMI_NAME.fullmatch(path.stem) for path in paths}
    files = [(int(match[1]), match[2], path) for path, match in matches.items() if match]
    files = [(number, kind, path) for number, kind, path in files if kind] or files
    files.sort(key=lambda file: (file[0], [*SALAMI_NAMESPACES, None].index(file[1]), file[2]))
    annotator_numbers = sorted({number for number, _, _ in files})
    layers = [
        replace(layer, annotator=annotator_numbers.index(number), number=index)
        for index, (number, _, path) in enumerate(files)
        for layer in read_annotations(path, duration=duration).layers
    ]
    return Annotations(tuple(layers)).propagate_functions()


def _rank_file(path: Path) -> tuple[bool, int, Path]:
    """Compute the sort key by which the first of a track's files is the one to read."""
    return bool(LEVEL_SUFFIX.search(path.stem)), SUFFIXES.index(path.suffix.lower()), path


def _iterate_files(directory: Path) -> Iterator[Path]:
    """Yield the files under a directory in sorted order, except hidden and ignored ones."""
    for parent, directories, files in directory.walk(follow_symlinks=True):
        directories[:] = sorted(x for x in directories if not is_hidden(Path(x)) and x not in IGNORED_DIRECTORIES)
        yield from (parent / name for name in sorted(files) if not is_hidden(Path(name)))


def _is_beat_file(relative_path: Path) -> bool:
    """Check whether a file's suffix or directory marks it as beats."""
    has_beat_suffix = ".beats" in map(str.lower, relative_path.suffixes[-2:])
    return has_beat_suffix or not BEAT_DIRECTORIES.isdisjoint(relative_path.parent.parts)


def _split_track_name(relative_path: Path) -> list[str]:
    """Split a path into the components that identify its track. SALAMI names the directory after the track."""
    directories = [name for name in relative_path.parent.parts if name not in KIND_DIRECTORIES]
    stem = Path(LEVEL_SUFFIX.sub("", relative_path.stem))
    if directories and (SALAMI_NAME.fullmatch(stem.name) or stem.name == AUDIO):
        return directories
    return [*directories, stem.stem if stem.suffix.lower() in {*AUDIO_SUFFIXES, ".beats"} else stem.name]


def _compute_key(relative_path: Path) -> TrackKey:
    """Compute a file's key, in Unicode form NFC and without case."""
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in _split_track_name(relative_path))
