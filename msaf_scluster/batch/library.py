"""A library of songs: finding them, and writing their results into an output directory with the same tree."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath

from ..audio.discovery import is_audio, is_hidden
from ..errors import InputError
from ..files import compute_digest, prefix_errors_with_path
from ..text_formatting import format_count
from .job_config import JobConfig, ResultWriter
from .manifest import MANIFEST_DIRECTORY, Claim, Manifest, read_stamp

MAX_LISTED_KINDS = 5  # Of the skipped files.


class Library:
    """The named files, and the recordings at any depth in the named directories.

    Parameters
    ----------
    paths : sequence of Path
        Files and directories. `InputError` is raised if they hold no song.

    Attributes
    ----------
    paths : sequence of Path
        The argument.
    songs : list of Path
        Each song once, as a path that starts with one of `paths`.
    errors : dict of Path to InputError
        The directories that could not be read.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.errors: dict[Path, InputError] = {}
        self._skipped_kinds: dict[Path, str] = {}
        songs: dict[Path, Path] = {}
        for path in paths:
            for song in self._find_songs(path, frozenset()) if path.is_dir() else [path]:
                songs.setdefault(normalize_path(song), song)
        self._skipped_kinds = {path: kind for path, kind in self._skipped_kinds.items() if path not in songs}
        self.songs = list(songs.values())
        if not songs and not self.errors:
            details = f"; skipped {self.describe_skipped_files()}" if self._skipped_kinds else ""
            raise InputError(f"{', '.join(map(str, paths))}: no audio files found{details}")

    def describe_skipped_files(self) -> str:
        """Return the number and the kinds of the skipped files, or "". Results of earlier runs are not counted."""
        counts = Counter(self._skipped_kinds.values())
        if not counts:
            return ""
        descriptions = [f"{count} {kind}" for kind, count in counts.most_common(MAX_LISTED_KINDS)]
        if len(counts) > MAX_LISTED_KINDS:
            descriptions.append("...")
        return f"{format_count(counts.total(), 'item')}, hidden or not audio ({', '.join(descriptions)})"

    def _find_songs(self, directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        """Follow symbolic links except in cycles, and skip the clips and click tracks that earlier runs wrote."""
        resolved_directory = directory.resolve()
        if resolved_directory in ancestors:
            return
        try:
            with prefix_errors_with_path(directory):
                children = [(path, path.is_dir()) for path in sorted(directory.iterdir())]
        except InputError as error:
            self.errors[directory] = error
            return
        for path, is_directory in children:
            if path.name == MANIFEST_DIRECTORY or Manifest(path).has_result():
                continue
            if is_hidden(path):
                self._skipped_kinds[normalize_path(path)] = "hidden"
            elif is_directory:
                yield from self._find_songs(path, ancestors | {resolved_directory})
            elif is_audio(path):
                yield path
            else:
                self._skipped_kinds[normalize_path(path)] = path.suffix.lower() or "without extension"


def normalize_path(path: Path) -> Path:
    """Return `path` absolute and without "..". Links are kept, so that results follow the tree that the user sees."""
    return Path(os.path.normpath(path.absolute()))


def strip_path_prefix(error: InputError, path: Path) -> str:
    """Return the message of `error` without the leading `path`, in its absolute or its given form."""
    return str(error).removeprefix(f"{path.absolute()}: ").removeprefix(f"{path}: ")


@dataclass(frozen=True)
class SongJob:
    """One song, and the results that are still to be written for it.

    Attributes
    ----------
    song : Path
        Absolute path of the song.
    result_paths : dict of ResultWriter to Path
        Absolute path of each result.
    config : JobConfig
        How to analyze the song.
    fingerprints : dict of ResultWriter to str
        The resume key of each result.
    overwrite : bool
        Replace files that are not unedited results for this song.
    """

    song: Path
    result_paths: dict[ResultWriter, Path]
    config: JobConfig
    fingerprints: dict[ResultWriter, str]
    overwrite: bool

    def write_results(self) -> list[str]:
        """Analyze the song and write its results and their records. Return the labels of its sections."""
        with prefix_errors_with_path(self.song, OSError):
            stamp = read_stamp(self.song)
        structure = self.config.get_structure(self.song)
        digest = compute_digest(self.song)
        for writer, path in self.result_paths.items():
            manifest = Manifest(path)
            record = manifest.make_record(self.song)
            record = replace(record, song_stamp=stamp, song_digest=digest, recipe=self.fingerprints[writer])
            manifest.write_result(record, partial(writer.write, structure), song=self.song, overwrite=self.overwrite)
        return structure.best.names


class OutputDirectory:
    """Assigns a path to each result of a library's songs.

    Parameters
    ----------
    path : Path
        The output directory. It is created if necessary.
    library : Library
        The songs.
    writers : sequence of ResultWriter
        The results to write for each song.
    config : JobConfig
        How to analyze each song.
    overwrite : bool
        Replace a file that has a result's name, instead of choosing another name. Inputs are never replaced.
    """

    def __init__(
        self,
        path: Path,
        library: Library,
        writers: Sequence[ResultWriter],
        config: JobConfig,
        *,
        overwrite: bool = False,
    ) -> None:
        with prefix_errors_with_path(path):
            path.mkdir(parents=True, exist_ok=True)
            if not os.access(path, os.W_OK):
                raise InputError("cannot be written: permission denied")
        self.path = path.absolute()
        self._config = config
        self._overwrite = overwrite
        fingerprint = config.compute_fingerprint()
        self._fingerprints = {writer: f"{fingerprint} {writer!r}" for writer in writers}
        directories = [each if each.is_dir() else each.parent for each in library.paths if each.exists()]
        self._input_root = find_common_directory([normalize_path(directory) for directory in directories])
        # A result of an earlier run can also be an input.
        self._input_paths = {os.path.realpath(each) for each in (*library.paths, *library.songs, *config.input_paths)}
        self._assigned_paths: set[Path] = set()

    def create_job(self, song: Path) -> SongJob:
        """Reserve the result paths for `song`, and return its job, which lists those that are not up to date."""
        with prefix_errors_with_path(song):
            song.stat()
        base_path = self.path / make_relative_path(normalize_path(song), self._input_root)
        result_paths = {}
        for writer in self._fingerprints:
            path, claim = self._reserve_path(base_path, song, writer)
            if claim is Claim.GRANTED:
                result_paths[writer] = path
        return SongJob(song.absolute(), result_paths, self._config, self._fingerprints, self._overwrite)

    def _reserve_path(self, base_path: Path, song: Path, writer: ResultWriter) -> tuple[Path, Claim]:
        """Return the first candidate path that is not refused."""
        candidates = _generate_candidate_paths(base_path, writer.suffix)
        while True:
            path = next(candidates)
            if path in self._assigned_paths or os.path.realpath(path) in self._input_paths:
                continue
            manifest = Manifest(path)
            with prefix_errors_with_path(path, OSError):
                claim = manifest.reserve_path(song, self._fingerprints[writer])
                if claim is Claim.REFUSED and self._overwrite and self._can_overwrite(manifest, song):
                    claim = Claim.GRANTED
            if claim is not Claim.REFUSED:
                self._assigned_paths.add(path)
                return path, claim

    def _can_overwrite(self, manifest: Manifest, song: Path) -> bool:
        """Return False for the result of another song of this run, and for a directory with the user's files."""
        record = manifest.read_record()
        if record is not None:
            owner = os.path.realpath(manifest.result_path.parent / record.song)
            if owner in self._input_paths and owner != os.path.realpath(song):
                return False
        return manifest.is_replaceable(overwrite=True)


def find_common_directory(directories: Sequence[PurePath]) -> PurePath | None:
    """Return the deepest directory that contains all `directories`, or None if they are on several drives."""
    candidates = (directories[0], *directories[0].parents) if directories else ()
    return next((root for root in candidates if all(each.is_relative_to(root) for each in directories)), None)


def make_relative_path(song: PurePath, root: PurePath | None) -> PurePath:
    """Return `song` relative to `root`. If that is None, the drive becomes a directory: ``C/Music/song.mp3``."""
    if root is not None:
        return song.relative_to(root)
    return type(song)(*re.findall(r"[^\\/:?]+", song.drive), *song.parts[1:])


def _generate_candidate_paths(base_path: Path, suffix: str) -> Iterator[Path]:
    """For song.mp3 and ".lab", yield song.lab, song.mp3.lab, song.mp3-2.lab and so on."""
    numbered_stems = (f"{base_path.name}-{number}" for number in itertools.count(2))
    for stem in itertools.chain([base_path.stem, base_path.name], numbered_stems):
        name = stem + suffix
        if name.strip("."):  # The stem of "...mp3" is "..".
            yield base_path.with_name(name)
