"""A system's estimate for one track, and directories of estimates that other systems wrote."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import InputError
from ..files import prefix_errors_with_path
from ..formats.annotations import MULTI_NAMESPACE, Annotations, BeatGrid
from ..formats.datasets import AnnotationFiles, Track, TrackKey, count_common_suffix, find_annotations, match_keys
from ..level import Level


@dataclass(frozen=True)
class Estimate:
    """Everything that a system estimates for a track. Each attribute is optional.

    Attributes
    ----------
    sections : Level or None
        The flat segmentation.
    levels : sequence of Level
        The hierarchy, from coarse to fine.
    functions : Level or None
        A level that has functions.
    beats : BeatGrid or None
        Beats and bar positions.
    confidence_level : Level or None
        A level whose boundaries have confidences.
    confidence : float or None
        The system's confidence in `sections`, from 0 to 1.
    seconds : float or None
        The CPU time that was needed for `sections`.
    """

    sections: Level | None = None
    levels: Sequence[Level] = ()
    functions: Level | None = None
    beats: BeatGrid | None = None
    confidence_level: Level | None = None
    confidence: float | None = None
    seconds: float | None = None

    @classmethod
    def from_annotations(cls, annotations: Annotations, annotator: int | None = None) -> Self:
        """Collect the layers of one `annotator` in `annotations`: by default, the annotator of the main layer."""
        if not annotations.layers:
            return cls(beats=annotations.beats)
        main_layer = annotations.get_main_layer(annotator)
        levels = annotations.get_hierarchy(main_layer.annotator)
        is_hierarchical = len(levels) > 1 or annotations.get_level(MULTI_NAMESPACE, main_layer.annotator)
        return cls(
            sections=main_layer.level,
            levels=levels if is_hierarchical else (),
            functions=annotations.get_function_level(main_layer.annotator),
            beats=annotations.beats,
            confidence_level=None if main_layer.level.start_probability is None else main_layer.level,
            confidence=annotations.confidence,
        )


@dataclass(frozen=True)
class EstimateFiles:
    """The files that a system wrote for one track.

    Attributes
    ----------
    candidates : sequence of AnnotationFiles
        More than one if their names match the track equally well.
    algorithm : str or None
        Selects one estimate in a file of MSAF's, which holds those of all algorithms.
    """

    candidates: Sequence[AnnotationFiles]
    algorithm: str | None = None

    def read_estimate(self) -> Estimate:
        """Return the estimate. Raise `InputError` if the files are ambiguous."""
        files, *other_files = self.candidates
        if other_files:
            raise InputError(f"{files.paths[0]} and {other_files[0].paths[0]} are both named after this track")
        annotations = files.read()
        with prefix_errors_with_path(files.paths[0]):
            algorithms = {layer.annotator: layer.algorithm for layer in annotations.layers if layer.algorithm}
            if len(algorithms) > 1 or (algorithms and self.algorithm):
                return Estimate.from_annotations(annotations, self._select_annotator(algorithms))
            if not (annotations.layers or annotations.beats):
                raise InputError("holds no sections")
        return Estimate.from_annotations(annotations)

    def _select_annotator(self, algorithms: dict[int, str]) -> int:
        """Return the key of `algorithms` whose value is `self.algorithm`."""
        annotators = [annotator for annotator, name in algorithms.items() if self.algorithm in (name, None)]
        if len(annotators) > 1:
            raise InputError(
                f"holds {len(annotators)} estimates of {algorithms[annotators[0]]}, with different settings: "
                "run those with -a, or save each in its own directory"
            )
        if not annotators:
            names = ", ".join(sorted(set(algorithms.values())))
            raise InputError(f"holds MSAF's estimates, so the NAME in -e NAME=DIRECTORY must be one of {names}")
        return annotators[0]


@dataclass(frozen=True)
class EstimateDirectory:
    """A system's files, matched to the tracks of a dataset.

    Attributes
    ----------
    name : str
        The system's name.
    files_by_track : dict of TrackKey to EstimateFiles
        The tracks that have an estimate.
    unmatched_names : list of str
        Relative paths of the files that match no track.
    """

    name: str
    files_by_track: dict[TrackKey, EstimateFiles]
    unmatched_names: list[str]

    @classmethod
    def from_path(cls, name: str, directory: Path, tracks: Sequence[Track]) -> Self:
        """Match files to tracks by name. Of several files, that with the most similar parent directories is used.

        Parameters
        ----------
        name : str
            The system's name. In MSAF's estimation files, it selects the algorithm.
        directory : Path
            Searched at any depth.
        tracks : sequence of Track

        Returns
        -------
        EstimateDirectory
        """
        with prefix_errors_with_path(directory):
            directory.stat()
            if not directory.is_dir():
                raise InputError("is a file, but -e requires a directory of estimates")
            unmatched = find_annotations(directory.absolute())
            matches = match_keys(unmatched, (track.key for track in tracks))
            if not matches:
                raise InputError(f"holds no estimate that is named after a track, such as {tracks[0].key[-1]}.lab")
        file_keys = defaultdict(list)
        for file_key, track_key in matches.items():
            file_keys[track_key].append(file_key)
        candidates = {}
        for track_key, keys in file_keys.items():
            lengths = {key: count_common_suffix(key, track_key) for key in keys}
            candidates[track_key] = [unmatched.pop(key) for key in keys if lengths[key] == max(lengths.values())]

        algorithms_by_track = {key: _read_msaf_algorithms(files[0]) for key, files in candidates.items()}
        all_algorithms = set().union(*algorithms_by_track.values())
        algorithm = _resolve_algorithm_name(name, all_algorithms)
        files_by_track = {}
        for key, algorithms in algorithms_by_track.items():
            is_missing = algorithm in all_algorithms and algorithms and algorithm not in algorithms
            if not is_missing:
                files_by_track[key] = EstimateFiles(candidates[key], algorithm)
        root = directory.absolute()
        unmatched_names = [path.relative_to(root).as_posix() for files in unmatched.values() for path in files.paths]
        return cls(name, files_by_track, unmatched_names)


def _read_msaf_algorithms(files: AnnotationFiles) -> set[str]:
    """Return the algorithms whose estimates MSAF saved in `files`. An unreadable file is reported when it is scored."""
    with suppress(InputError, OSError):
        if files.paths[0].suffix == ".jams" and b'"boundaries_id"' in files.paths[0].read_bytes():
            return {layer.algorithm for layer in files.read().layers} - {""}
    return set()


def _resolve_algorithm_name(name: str, algorithms: set[str]) -> str | None:
    """Return the one of MSAF's saved `algorithms` that `name` selects, or None for an alias of the only one."""
    if not algorithms:
        return None
    import msaf  # Not needed for the files of other systems.

    ids = name.split("+")
    if len(algorithms) == 1 and not set(ids) <= {"gt", "none", *msaf.algorithms.__all__}:
        return None
    spellings = ("+".join(dict.fromkeys(ids)), f"{name}+none")
    return next((spelling for spelling in spellings if spelling in algorithms), name)
