"""Feature groups of every pair of segments in a song."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....features.beat_features import compute_segment_means, normalize_rows
from ..model import FeatureSource
from ..similarity import CHANNEL_COUNT, FOREGROUND
from ..song import Song

EDGE_BEATS = 12  # The start and the end of a segment are also compared separately, over this length.
EMBEDDING_RANKS = (2, 3, 4, 5, 7, 10)  # Eigenvector counts.
LITERAL_WEIGHTS = np.array([0.6, 0.2, 0.2], dtype=np.float32)  # Of harmony, timbre, and harmony in any key.


@dataclass(frozen=True, eq=False)
class Segments:
    """A song divided into s segments.

    Attributes
    ----------
    song : Song
    bounds : np.ndarray, shape (s + 1,)
        Boundaries as beat indices, including 0 and the beat count.
    beat_features : FeatureSource
        The song's per-beat feature groups.
    """

    song: Song
    bounds: np.ndarray
    beat_features: FeatureSource

    @property
    def lengths(self) -> np.ndarray:
        """(s,) segment lengths in beats."""
        return np.diff(self.bounds)

    @property
    def durations(self) -> np.ndarray:
        """(s,) segment durations in seconds."""
        return np.diff(self.song.beats.edges[self.bounds])

    @cached_property
    def best_alignments(self) -> np.ndarray:
        """(s, s, CHANNEL_COUNT) greatest total similarity along any diagonal through two segments."""
        starts = self.bounds[:-1]
        stops = self.bounds[1:]
        lengths = self.lengths
        first, second = np.triu_indices(len(starts))
        # The diagonals of all pairs are laid out in one array, in which each pair has a contiguous range.
        diagonal_counts = lengths[first] + lengths[second] - 1
        offsets = diagonal_counts.cumsum() - diagonal_counts
        shifts = np.arange(diagonal_counts.sum()) - np.repeat(offsets + lengths[first] - 1, diagonal_counts)
        row_segments = np.repeat(first, diagonal_counts)
        column_segments = np.repeat(second, diagonal_counts)
        i = starts[row_segments] + np.maximum(-shifts, 0)
        j = starts[column_segments] + np.maximum(shifts, 0)
        diagonals = self._sum_diagonals(i, j, np.minimum(stops[row_segments] - i, stops[column_segments] - j))
        totals = np.empty((len(starts), len(starts), CHANNEL_COUNT), dtype=np.float32)
        totals[first, second] = totals[second, first] = np.maximum.reduceat(diagonals, offsets)
        return totals

    @cached_property
    def alignments(self) -> np.ndarray:
        """(s, s, 6, CHANNEL_COUNT) mean similarity on the best diagonal, from both starts, and up to both ends."""
        starts = self.bounds[:-1]
        stops = self.bounds[1:]
        shorter = np.minimum.outer(self.lengths, self.lengths)
        longer = np.maximum.outer(self.lengths, self.lengths)
        spans = (shorter, np.minimum(shorter, EDGE_BEATS))

        def average_diagonals(i: np.ndarray, j: np.ndarray, span: np.ndarray) -> np.ndarray:
            return self._sum_diagonals(i, j, span) / (span[..., None] + 1)

        return np.stack(
            [
                *(self.best_alignments / (length[..., None] + 2) for length in (shorter, longer)),
                *(average_diagonals(starts[:, None], starts, span) for span in spans),
                *(average_diagonals(stops[:, None] - span, stops - span, span) for span in spans),
            ],
            axis=2,
        )

    def compute_literal_affinity(self) -> np.ndarray:
        """Compute how much of two segments repeats note for note.

        Returns
        -------
        np.ndarray, shape (s, s)
            About 1 for a segment's best repeat.
        """
        totals = self.best_alignments[..., :FOREGROUND] @ LITERAL_WEIGHTS
        return _normalize_by_best_match(totals / np.sqrt(np.outer(self.lengths, self.lengths)), self.lengths)

    def _sum_diagonals(self, i: np.ndarray, j: np.ndarray, span: np.ndarray) -> np.ndarray:
        """Sum the similarity over `span` beats from beats i and j, with shape (..., CHANNEL_COUNT)."""
        similarity = self.song.similarity
        return similarity.get_diagonal_sums(i + span, j + span) - similarity.get_diagonal_sums(i, j)


def compute_alignment_features(segments: Segments) -> np.ndarray:
    """Compute how well two segments align in harmony and timbre, and how much of each matches the other anywhere.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 23)
    """
    bounds = segments.bounds
    segment_count = len(bounds) - 1
    coverage = compute_segment_means(np.maximum.reduceat(segments.song.links.match, bounds[:-1], axis=1), bounds)
    alignments = segments.alignments[..., :FOREGROUND].reshape(segment_count, segment_count, -1)
    scores = np.dstack([alignments, _sort_with_transpose(coverage)])
    return np.dstack([2 * _normalize_by_best_match(scores, segments.lengths) - 1, 2 * scores[..., :FOREGROUND]])


def compute_foreground_features(segments: Segments) -> np.ndarray:
    """Compute how well the foregrounds of two segments align, and the similarity of their textures.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 8)
    """
    scores = segments.alignments[..., FOREGROUND]
    detail = segments.song.similarity.detail
    texture = _compute_mean_cosines(detail.reshape(len(detail), -1), segments.bounds)
    return np.dstack([2 * _normalize_by_best_match(scores, segments.lengths) - 0.5, 3 * scores[..., 0], texture])


def compute_flow_features(segments: Segments) -> np.ndarray:
    """Compute the weight of the repetition links between two segments.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 3)
    """
    lengths = segments.lengths
    membership = np.repeat(np.eye(len(lengths)), lengths, axis=0)
    weight = membership.T @ (segments.song.graph.repetition @ membership)
    fraction = weight / (weight.sum(axis=1, keepdims=True) + 1)
    return np.dstack([2 * _sort_with_transpose(np.sqrt(fraction)), 4 * np.sqrt(weight / np.outer(lengths, lengths))])


def compute_contrast_features(segments: Segments) -> np.ndarray:
    """Compute how two segments differ in mean harmony, timbre, loudness and length, and their positions.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 18)
    """
    similarity = segments.song.similarity
    bounds = segments.bounds
    starts = bounds[:-1]
    stops = bounds[1:]
    beat_count = bounds[-1]
    shorter = np.minimum.outer(segments.lengths, segments.lengths)
    longer = np.maximum.outer(segments.lengths, segments.lengths)
    first, second = np.indices(shorter.shape)
    timbre = compute_segment_means(similarity.timbre, bounds)
    loudness = compute_segment_means(similarity.loudness, bounds)
    return np.dstack(
        [
            _compute_mean_cosines(similarity.harmony, bounds),
            _compute_mean_cosines(similarity.timbre, bounds),
            np.sqrt(((timbre[first] - timbre[second]) ** 2).mean(axis=2)).clip(max=4),
            np.abs(loudness[first] - loudness[second]).clip(max=3),
            _sort_with_transpose(loudness[first].clip(-3, 3)),
            np.log(longer / shorter),
            longer - shorter <= 1,
            _sort_with_transpose(np.log(segments.durations / 16).clip(-4, 3)[first]),
            _sort_with_transpose((starts + stops)[first] / beat_count - 1),
            _sort_with_transpose(0.5 ** (starts / 6).clip(max=20)[first]),
            _sort_with_transpose(0.5 ** ((beat_count - stops) / 6).clip(max=20)[first]),
            first == second,
            abs(first - second) == 1,
        ]
    )


def compute_embedding_features(segments: Segments) -> np.ndarray:
    """Compute the cosine of two segments in the Laplacian embedding at several ranks.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 6)
    """
    embeddings = (normalize_rows(segments.song.embedding[:, :rank]) for rank in EMBEDDING_RANKS)
    return np.dstack([_compute_mean_cosines(embedding, segments.bounds) for embedding in embeddings])


def compute_role_features(segments: Segments) -> np.ndarray:
    """Compute the evidence for the first segment's function, and the second segment's difference from it.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 32)
    """
    per_beat = [
        segments.song.similarity.loudness[:, None].clip(-3, 3),
        segments.beat_features("beat.texture")[:, :4],
        segments.beat_features("beat.recurrence")[:, [0, 1, 3, -6, -5, -4, -3, -2, -1]],
        segments.beat_features("beat.position")[:, :1],
    ]
    means = compute_segment_means(np.hstack(per_beat), segments.bounds)
    per_segment = np.column_stack([2 * means, np.log(segments.durations / 16)])
    differences = per_segment - per_segment[:, None]
    return np.dstack([np.broadcast_to(per_segment[:, None], differences.shape), differences]).clip(-4, 4) / 1.5


def compute_voice_features(segments: Segments) -> np.ndarray:
    """Compute the mean voice probability of two segments, and its difference.

    Parameters
    ----------
    segments : Segments

    Returns
    -------
    np.ndarray, shape (s, s, 7)
    """
    means = compute_segment_means(segments.beat_features("beat.voice")[:, [0, 1, -1]], segments.bounds)
    first, second = np.broadcast_arrays(means[:, None], means)
    return np.dstack([first, second[..., :2], np.abs(first - second)[..., :2]])


def _compute_mean_cosines(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Compute the (s, s) cosines between the mean `rows` of the segments."""
    means = normalize_rows(compute_segment_means(rows, bounds))
    return means @ means.T


def _normalize_by_best_match(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Divide (s, s, ...) `scores` by the mean best match: a live band repeats less exactly than a sequencer."""
    off_diagonal = scores.copy()
    off_diagonal[np.diag_indices(len(scores))] = 0
    return scores / (np.average(off_diagonal.max(axis=1), axis=0, weights=lengths) + 0.1)


def _sort_with_transpose(matrix: np.ndarray) -> np.ndarray:
    """Return the minimum and the maximum of an (s, s) matrix and its transpose, with shape (s, s, 2)."""
    return np.dstack([np.minimum(matrix, matrix.T), np.maximum(matrix, matrix.T)])
