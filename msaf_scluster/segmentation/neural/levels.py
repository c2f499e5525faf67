"""Nested levels by clustering: the sections, the parts that they merge into, and the phrases that they divide into."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ...features.beat_features import compute_segment_means, normalize_rows
from ...level import SILENCE_INDEX, SILENCE_NAME, Level, find_run_bounds, format_label, renumber_labels
from ...progress import report_progress
from ..nesting import derive_child_names, merge_sections
from .functions import decode_functions, is_silence, split_types_by_function
from .stitching import RecordingEstimate, StitchedSegments

CROSS_PIECE_DISTANCE = 1e4  # Exceeds every distance within a piece, even after scaling for a very short type.
MAX_PART_TYPES = 4  # With fewer, the verse or the chorus would merge with the remaining sections.
MAX_PART_TYPES_BY_PHRASE = 6  # A rag has four strains, an intro and a coda.
MIN_REMOVED_BOUNDARIES = 2  # For a coarser level to be worth reporting.

MERGE_AFFINITY = 0.5  # Mean affinity above which linkage merges two clusters.
AFFINITY_EXPONENT = 2  # Keeps many weak links from outweighing a strong one.
MAX_CLUSTER_EIGENVALUE = 0.55  # Each Laplacian eigenvalue below this adds a cluster.
MIN_TYPE_SECONDS = 8.0  # Types with a shorter total duration are merged earlier.


class NamedLevels(NamedTuple):
    """The levels of a recording, of which adjacent ones may be identical.

    Attributes
    ----------
    parts, groups : Level
        In a recording of several pieces, the pieces and their large parts. In a song, both are its large parts.
    sections, phrases : Level
    best : Level
        The flat segmentation: the sections, the phrases, or in a long recording either for each part.
    """

    parts: Level
    groups: Level
    sections: Level
    phrases: Level
    best: Level


def build_levels(recording: RecordingEstimate, type_count: int | None) -> NamedLevels:
    """Label a recording's segments at every level.

    Parameters
    ----------
    recording : RecordingEstimate
    type_count : int or None
        Number of section types, not counting silence. If it is given, the sections are the best level.

    Returns
    -------
    NamedLevels
    """
    segments = recording.get_segments(by_phrase=False)
    if type_count and len(segments.bounds) - 1 < type_count:
        segments = recording.get_segments(by_phrase=True)
    sections, groupings = label_sections(recording, segments, type_count)

    by_phrase = [estimate.by_phrase and not type_count for estimate in recording.estimates]
    best = _label_phrases(sections, sections, recording.get_segments(by_phrase)) if any(by_phrase) else sections
    phrases = best if all(by_phrase) else _label_phrases(sections, best, recording.get_segments(by_phrase=True))

    piece_count = recording.get_piece_labels(segments.bounds[:-1]).max() + 1
    if piece_count == 1:
        max_type_count = MAX_PART_TYPES_BY_PHRASE if all(by_phrase) else MAX_PART_TYPES
        groups = _select_coarse_level(sections, groupings[:max_type_count], np.zeros(0))
        return NamedLevels(groups, groups, sections, phrases, best)
    join_times = recording.beats.edges[recording.parts]
    parts = merge_sections(sections, groupings[:piece_count][-1], join_times)
    groups = _select_coarse_level(sections, groupings[piece_count : MAX_PART_TYPES * piece_count], join_times)
    return NamedLevels(replace(parts, type_names=None), groups, sections, phrases, best)


def label_sections(
    recording: RecordingEstimate, segments: StitchedSegments, type_count: int | None
) -> tuple[Level, list[np.ndarray]]:
    """Give each segment a type and a function.

    Parameters
    ----------
    recording : RecordingEstimate
    segments : StitchedSegments
        The recording's s sections.
    type_count : int or None
        Number of types, not counting silence. None chooses it.

    Returns
    -------
    sections : Level
    groupings : list of np.ndarray, shape (s,)
        Labels of the sections with 1, 2, ... types, up to the number in `sections`.
    """
    starts = segments.bounds[:-1]
    durations = np.diff(segments.times)
    is_silent = is_silence(segments.function_probability)
    music = np.flatnonzero(~is_silent | is_silent.all())
    pieces = recording.get_piece_labels(starts[music])
    affinity = segments.compute_affinity(music)
    is_cross_piece = pieces[:, None] != pieces
    labels = _cluster_within_parents(pieces, lambda members: cluster_spectrally(affinity[np.ix_(members, members)]))
    labels = split_types_by_function(segments.function_probability[music], labels, durations[music])
    if type_count and type_count > labels.max() + 1:
        labels = cluster_by_linkage(affinity - CROSS_PIECE_DISTANCE * is_cross_piece, durations[music], type_count)

    # Types merge by their affinity and their distance in the embedding, with about one eigenvector for each type.
    rank = max(2, int(np.ceil((labels.max() + 1) / len(set(pieces)))))
    embedding = normalize_rows(recording.concatenate_field("embedding")[:, :rank])
    centroids = compute_segment_means(embedding, segments.bounds)[music]
    distance = (1 - affinity.clip(0, 0.99)) * (3 - 2 * centroids @ centroids.T)
    distance = np.where(is_cross_piece, CROSS_PIECE_DISTANCE, distance)
    groupings = coarsen_labels(labels, distance, durations[music])[:type_count]

    # A silence is grouped with the music before it, or at the start with the music after it.
    nearest_music = (np.searchsorted(music, np.arange(len(starts)), side="right") - 1).clip(min=0)
    # Functions are decoded before types are merged to `type_count`, which may put a bridge with a verse.
    probability = segments.function_probability
    function_indices, function_confidence = decode_functions(probability, labels[nearest_music], durations)
    labels = renumber_labels(groupings[-1])[nearest_music]
    names = [SILENCE_NAME if silent else format_label(label) for label, silent in zip(labels, is_silent, strict=True)]
    level = replace(
        Level.from_names(segments.times, names),
        function_indices=function_indices,
        start_probability=segments.confidence,
        function_confidence=function_confidence,
    )
    return level, [grouping[nearest_music] for grouping in groupings]


def _select_coarse_level(sections: Level, groupings: list[np.ndarray], kept_times: np.ndarray) -> Level:
    """Return the level of the finest grouping that removes enough boundaries, or else `sections`."""
    is_silent = sections.function_indices == SILENCE_INDEX
    for labels in reversed(groupings):
        if len(find_run_bounds(labels)) > 2:
            coarse = merge_sections(sections, np.where(is_silent, -1, labels), kept_times)
            if len(coarse.times) <= len(sections.times) - MIN_REMOVED_BOUNDARIES:
                return coarse
    return sections


def _label_phrases(sections: Level, parent_level: Level, segments: StitchedSegments) -> Level:
    """Label `segments`, so that those with one label also have one label in `parent_level`."""
    parents = parent_level.labels[parent_level.find_section_indices(segments.times[:-1])]
    durations = np.diff(segments.times)
    labels = _cluster_within_parents(
        parents, lambda members: cluster_by_linkage(segments.compute_affinity(members), durations[members])
    )
    return derive_child_names(sections, Level(segments.times, labels, start_probability=segments.confidence))


def _cluster_within_parents(parents: np.ndarray, cluster: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return (s,) labels that no two `parents` share. `cluster` labels the segments at the indices it is given."""
    labels = np.zeros_like(parents)
    for parent in np.unique(parents):
        members = np.flatnonzero(parents == parent)
        labels[members] = labels.max() + 1 + cluster(members)
    return renumber_labels(labels)


def cluster_spectrally(affinity: np.ndarray) -> np.ndarray:
    """Cluster segments, with one cluster for each small eigenvalue of their graph Laplacian.

    Instead of k-means, the eigenvectors are rotated onto the most nearly orthogonal segments (Damle, Minden and Ying,
    2019), which needs no random initialization.

    Parameters
    ----------
    affinity : np.ndarray, shape (s, s)
        Symmetric affinity, clipped to the range 0 to 1.

    Returns
    -------
    np.ndarray, shape (s,)
        Labels in order of first appearance.
    """
    weights = affinity.clip(0, 1).astype(float) ** AFFINITY_EXPONENT
    np.fill_diagonal(weights, 1)
    scale = weights.sum(axis=1) ** -0.5
    laplacian = np.eye(len(weights)) - scale[:, None] * weights * scale
    eigenvalues, eigenvectors = np.linalg.eigh(laplacian)
    embedding = eigenvectors[:, eigenvalues < MAX_CLUSTER_EIGENVALUE]
    _, pivots = linalg.qr(embedding.T, mode="r", pivoting=True)
    exemplars = pivots[: embedding.shape[1]]
    rotation, _ = linalg.polar(embedding[exemplars].T)
    return renumber_labels(np.abs(embedding @ rotation).argmax(axis=1))


def cluster_by_linkage(affinity: np.ndarray, durations: np.ndarray, min_cluster_count: int = 1) -> np.ndarray:
    """Merge segments by average linkage while their mean affinity exceeds `MERGE_AFFINITY`.

    Parameters
    ----------
    affinity : np.ndarray, shape (s, s)
        Symmetric affinity.
    durations : np.ndarray, shape (s,)
        Segment durations in seconds, which weight the means.
    min_cluster_count : int
        Merging stops at this many clusters.

    Returns
    -------
    np.ndarray, shape (s,)
        Labels in order of first appearance.
    """
    for merge_count, (distance, labels) in enumerate(_iterate_merges(1 - affinity, durations)):
        if distance > 1 - MERGE_AFFINITY or len(durations) - merge_count <= min_cluster_count:
            return renumber_labels(labels)
    return np.zeros(0, dtype=int)


def coarsen_labels(labels: np.ndarray, distance: np.ndarray, durations: np.ndarray) -> list[np.ndarray]:
    """Merge section types step by step, down to one.

    Parameters
    ----------
    labels : np.ndarray, shape (s,)
        The finest labels, from 0 to m - 1.
    distance : np.ndarray, shape (s, s)
        Distances between segments.
    durations : np.ndarray, shape (s,)
        Segment durations in seconds.

    Returns
    -------
    list of np.ndarray, shape (s,)
        Labelings with 1, 2, ..., m types.
    """
    membership = sparse.csr_array((durations.astype(np.float32), (np.arange(len(labels)), labels)))
    type_seconds = membership.sum(axis=0)
    type_distance = membership.T @ distance @ membership / np.outer(type_seconds, type_seconds)
    merges = _iterate_merges(type_distance, type_seconds, min_weight=MIN_TYPE_SECONDS)
    return [type_labels[labels] for _, type_labels in merges][::-1]


def _iterate_merges(
    distance: np.ndarray, weights: np.ndarray, *, min_weight: float = 0
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the distance of the next average-linkage merge and the (s,) labels before it, down to one cluster.

    SciPy's linkage takes no sample weights. Distances to a cluster lighter than `min_weight` shrink in proportion.
    """
    distance = distance.astype(np.float32)
    weights = weights.astype(float)
    labels = np.arange(len(weights))
    np.fill_diagonal(distance, np.inf)
    for _ in range(len(labels)):
        report_progress()
        cost = distance * np.minimum(weights / min_weight, 1) if min_weight else distance
        target, source = divmod(int(cost.argmin()), len(cost))
        yield distance[target, source], labels
        labels = np.where(labels == source, target, labels)
        pair = [target, source]
        distance[target] = distance[:, target] = np.average(distance[pair], axis=0, weights=weights[pair])
        distance[source] = distance[:, source] = np.inf
        weights[target] += weights[source]
