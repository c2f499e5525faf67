"""Annotated tracks: reading them, aligning their references with the beats, and splitting them into folds."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..extraction import compute_beat_features, pool_beat_features
from ..features.beat_features import BeatFeatures
from ..features.frames import extract_frames
from ..formats.annotations import LOWER_NAMESPACE, UPPER_NAMESPACE, Annotations
from ..formats.datasets import Track
from ..level import NO_FUNCTION, Level
from ..segmentation.silence import find_silence

MIN_TRACK_BEATS = 24
END_TOLERANCE_SECONDS = 2.0  # The last section is extended by this much past the end of the reference.


@dataclass(frozen=True, eq=False)
class AnnotatedBeats:
    """Beat features of n rows, with the reference for each row. A field is None if the reference lacks it.

    Attributes
    ----------
    beats : BeatFeatures
    section_starts : np.ndarray of bool, shape (n,)
    labels, functions : np.ndarray of int, shape (n,)
        The type and the function index of each row's section.
    phrase_starts, downbeats : np.ndarray of bool, shape (n,), or None
    by_phrase : bool
        Whether the best level should be the phrases.
    """

    beats: BeatFeatures
    section_starts: np.ndarray
    labels: np.ndarray
    functions: np.ndarray
    phrase_starts: np.ndarray | None
    downbeats: np.ndarray | None
    by_phrase: bool

    @property
    def bounds(self) -> np.ndarray:
        """Section boundaries as row indices, including 0 and n."""
        return find_bounds(self.section_starts)

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return some rows in a new order, with their durations laid end to end from 0 s.

        Parameters
        ----------
        indices : np.ndarray of int

        Returns
        -------
        AnnotatedBeats
        """
        arrays = {name: values[indices] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, beats=self.beats.select_rows(indices), **arrays)


@dataclass(frozen=True, eq=False)
class AnnotatedTrack:
    """A recording's features with its reference.

    Attributes
    ----------
    beats : BeatFeatures
        As the analysis computes them.
    pooler : callable
        Returns the features between other edges, given in seconds.
    sections : Level
        SALAMI's upper level, or else the first annotation.
    phrases : Level or None
        SALAMI's lower level.
    downbeats : np.ndarray or None
        In seconds.
    by_phrase : bool
        Whether the first annotation, which flat results are scored against, is closer to the phrases.
    name, dataset, feature : str
        The file name without its suffix, the dataset's directory name, and MSAF's id of the features.
    artist : str
        Tracks by one artist are in one fold.
    """

    beats: BeatFeatures
    pooler: Callable[[np.ndarray], BeatFeatures]
    sections: Level
    phrases: Level | None = None
    downbeats: np.ndarray | None = None
    by_phrase: bool = False
    name: str = ""
    dataset: str = ""
    feature: str = ""
    artist: str = ""

    @property
    def best_level(self) -> Level:
        """The reference for the flat segmentation."""
        return self.phrases if self.by_phrase and self.phrases else self.sections

    @property
    def is_too_short(self) -> bool:
        """Whether fewer than `MIN_TRACK_BEATS` rows are annotated."""
        return len(self.align_reference().beats) < MIN_TRACK_BEATS

    def align_reference(self, edges: np.ndarray | None = None) -> AnnotatedBeats:
        """Align the reference with the rows, and drop those that are silent or not annotated.

        Parameters
        ----------
        edges : np.ndarray, optional
            Row edges in seconds, to replace the tracked beats.

        Returns
        -------
        AnnotatedBeats
        """
        beats = self.beats if edges is None else self.pooler(edges)
        midpoints = (beats.edges[:-1] + beats.edges[1:]) / 2
        has_name = np.array(self.sections.names) != ""
        # A reference without any names annotates only boundaries, and so covers every section.
        is_annotated = (has_name | ~has_name.any())[self.sections.find_section_indices(midpoints)]
        is_annotated &= midpoints < self.sections.times[-1] + END_TOLERANCE_SECONDS
        kept_rows = np.flatnonzero(is_annotated & ~find_silence(beats))

        def to_row_mask(times: np.ndarray) -> np.ndarray:
            """Flag the row nearest to each time or, if it was dropped, the next kept row."""
            return np.isin(np.arange(len(kept_rows)), np.searchsorted(kept_rows, beats.find_nearest_edges(times)))

        section_indices = np.searchsorted(beats.find_nearest_edges(self.sections.times[1:-1]), kept_rows, side="right")
        functions = self.sections.function_indices
        if functions is None:
            functions = np.full(len(self.sections.labels), NO_FUNCTION)
        return AnnotatedBeats(
            beats=beats.select_rows(kept_rows),
            section_starts=to_row_mask(self.sections.times[:-1]),
            labels=self.sections.labels[section_indices],
            functions=functions[section_indices],
            phrase_starts=None if self.phrases is None else to_row_mask(self.phrases.times[:-1]),
            downbeats=None if self.downbeats is None else to_row_mask(self.downbeats),
            by_phrase=self.by_phrase,
        )


def find_bounds(starts: np.ndarray) -> np.ndarray:
    """Convert a mask of segment starts to boundaries.

    Parameters
    ----------
    starts : np.ndarray of bool, shape (n,)

    Returns
    -------
    np.ndarray of int
        Increasing row indices, including 0 and n.
    """
    return np.union1d(np.flatnonzero(starts), [0, len(starts)])


def read_track(source: Track) -> AnnotatedTrack:
    """Compute a track's features as `analyze` does, or read MSAF's "pcp" cache if its audio file is empty.

    Parameters
    ----------
    source : Track
        With audio and a reference.

    Returns
    -------
    AnnotatedTrack
    """
    assert source.audio is not None
    pooler: Callable[[np.ndarray], BeatFeatures]
    if source.audio.stat().st_size:
        feature = "laplacian"
        frames = extract_frames(source.audio)
        beats = compute_beat_features(frames)
        pooler = partial(pool_beat_features, frames)
    else:
        from ..msaf_plugin import conversion  # Imports MSAF, which is slow.

        feature = "pcp"
        beats, pooler = conversion.build_features_and_pooler(conversion.select_dataset_features(source.audio, feature))
    reference = source.read(beats.edges[-1])
    sections, phrases, by_phrase = _select_levels(reference)
    grid = reference.beats
    has_downbeats = grid is not None and grid.downbeats is not None and 0 < len(grid.downbeats) < len(grid.times)
    return AnnotatedTrack(
        beats,
        pooler,
        sections,
        phrases,
        downbeats=grid.downbeats if grid and has_downbeats else None,
        by_phrase=by_phrase,
        name=get_song_name(source),
        dataset=source.dataset.name,
        feature=feature,
        artist=reference.artist or source.name,
    )


def get_song_name(source: Track) -> str:
    """Return a track's name without the suffix of its audio file.

    Parameters
    ----------
    source : Track

    Returns
    -------
    str
    """
    return source.name.removesuffix(Path(source.name).suffix)


def assign_folds(tracks: Sequence[AnnotatedTrack], fold_count: int) -> np.ndarray:
    """Split tracks into folds of similar sizes, by artist.

    Two artists count as one if the words of one name are all in the other, as for "Beatles" and "The Beatles".
    The split is by song if there are fewer artists than folds, or one artist has over half of the tracks.

    Parameters
    ----------
    tracks : sequence of AnnotatedTrack
    fold_count : int

    Returns
    -------
    np.ndarray of int, shape (len(tracks),)
        From 0 to ``fold_count - 1``.
    """
    artists = [split_artist_name(track.artist) for track in tracks]
    by_length = sorted(dict.fromkeys(filter(None, artists)), key=len)
    groups: list[Hashable] = [next((other for other in by_length if other <= words), words) for words in artists]
    if len(set(groups)) < fold_count or 2 * max(Counter(groups).values()) > len(groups):
        groups = [track.name for track in tracks]
    fold_sizes = np.zeros(fold_count, dtype=int)
    fold_by_group = {}
    for group, track_count in Counter(groups).most_common():
        fold_by_group[group] = fold_sizes.argmin()
        fold_sizes[fold_by_group[group]] += track_count
    return np.array([fold_by_group[group] for group in groups])


def split_artist_name(artist: str) -> frozenset[str]:
    """Split a name into unordered words, since a collection may have both Elton John and John_Elton.

    Parameters
    ----------
    artist : str

    Returns
    -------
    frozenset of str
        In lower case, without "the" and "and".
    """
    return frozenset(re.findall(r"[^\W_]+", artist.casefold())) - {"the", "and"}


def describe_datasets(tracks: Iterable[AnnotatedTrack]) -> tuple[dict[str, Any], ...]:
    """Build the `fitted_on` entries of a model's manifest.

    Parameters
    ----------
    tracks : iterable of AnnotatedTrack

    Returns
    -------
    tuple of dict
        With the keys "dataset", "features" and "tracks", the last being a count.
    """
    counts = Counter((track.dataset, track.feature) for track in tracks)
    return tuple({"dataset": name, "features": feature, "tracks": count} for (name, feature), count in counts.items())


def _select_levels(reference: Annotations) -> tuple[Level, Level | None, bool]:
    """Return the `sections`, with their functions, the `phrases` and `by_phrase` of an `AnnotatedTrack`."""
    first_level = reference.get_main_layer().level
    sections = reference.get_level(UPPER_NAMESPACE) or first_level
    phrases = reference.get_level(LOWER_NAMESPACE)
    by_phrase = phrases is not None and 2 * len(first_level.labels) > len(phrases.labels) + len(sections.labels)
    functions = reference.get_function_level()
    function_indices = None
    if functions is not None and functions.function_indices is not None:
        function_indices = functions.function_indices[functions.find_section_indices(sections.intervals.mean(axis=1))]
    sections = Level.from_names(sections.times, map(str.lower, sections.names))  # mir_eval ignores case too.
    return replace(sections, function_indices=function_indices), phrases, by_phrase
