"""Averaging feature rows over time: between given times, and in a moving window."""

import numpy as np

from ..progress import iterate_chunks
from .beat_features import SUBBEAT_COUNT, BeatFeatures

HARMONY_SUBDIVISIONS = 2  # Per beat, each with its own harmony, so that the melody counts as well as the chords.
MIN_SPAN_ROWS = 1e-4  # A shorter interval is empty.


def pool_frames(frames: BeatFeatures, edges: np.ndarray) -> BeatFeatures:
    """Pool frame-rate features to beats.

    Parameters
    ----------
    frames : BeatFeatures
        Features whose rows are much shorter than a beat.
    edges : ndarray, shape (n + 1,)
        Increasing times in seconds.

    Returns
    -------
    BeatFeatures
        One row for each interval between `edges`.
    """
    subbeat_timbre = average_between_times(frames.timbre, frames.edges, subdivide_edges(edges, SUBBEAT_COUNT))
    detail = subbeat_timbre.reshape(len(edges) - 1, SUBBEAT_COUNT, -1)
    return BeatFeatures(pool_harmony(frames.harmony, frames.edges, edges), detail.mean(axis=1), edges, detail)


def pool_harmony(harmony: np.ndarray, frame_edges: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Pool frame-rate harmony to the subdivisions of each beat.

    Parameters
    ----------
    harmony : ndarray, shape (m, columns)
        Frame features.
    frame_edges, edges : ndarray, shapes (m + 1,) and (n + 1,)
        Increasing times in seconds that bound the frames and the beats.

    Returns
    -------
    ndarray, shape (n, HARMONY_SUBDIVISIONS * columns)
        The means of each beat's subdivisions, concatenated.
    """
    means = average_between_times(harmony, frame_edges, subdivide_edges(edges, HARMONY_SUBDIVISIONS))
    return means.reshape(len(edges) - 1, -1)


def subdivide_edges(edges: np.ndarray, subdivision_count: int) -> np.ndarray:
    """Divide each interval between edges equally.

    Parameters
    ----------
    edges : ndarray, shape (n + 1,)
        Increasing times.
    subdivision_count : int
        Number of subintervals per interval.

    Returns
    -------
    ndarray, shape (subdivision_count * n + 1,)
        The edges of the subintervals.
    """
    positions = np.arange(subdivision_count * (len(edges) - 1) + 1) / subdivision_count
    return np.interp(positions, np.arange(len(edges)), edges)


def average_between_times(rows: np.ndarray, row_edges: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Average rows over time intervals, weighted by overlap.

    Parameters
    ----------
    rows : ndarray, shape (m, columns)
        Features.
    row_edges, edges : ndarray, shapes (m + 1,) and (n + 1,)
        Increasing times in seconds that bound the rows and the intervals.

    Returns
    -------
    ndarray, shape (n, columns)
        The means. An interval outside `row_edges` gets the nearest row.
    """
    return average_between_indices(rows, np.interp(edges, row_edges, np.arange(len(row_edges))))


def average_between_indices(
    rows: np.ndarray, positions: np.ndarray, empty_value: float | np.ndarray | None = None
) -> np.ndarray:
    """Average rows between fractional indices.

    Parameters
    ----------
    rows : ndarray, shape (m, columns)
        Features. Row i covers the positions from i to i + 1.
    positions : ndarray, shape (n + 1,)
        Non-decreasing fractional row indices.
    empty_value : float or ndarray, optional
        The result for an interval of zero length. By default, the row that contains it.

    Returns
    -------
    ndarray, shape (n, columns)
        Float64 means.
    """
    means = np.empty((len(positions) - 1, rows.shape[1]))
    for chunk in iterate_chunks(len(means)):
        chunk_positions = positions[chunk.start : chunk.stop + 1]
        indices = np.minimum(chunk_positions.astype(int), len(rows) - 1)
        first_index = indices[0] if chunk.start else 0
        cumulative_sums = np.cumsum(rows[first_index : indices[-1] + 1], axis=0, dtype=float)
        integrals = cumulative_sums[indices - first_index] + (chunk_positions - indices - 1)[:, None] * rows[indices]
        lengths = np.diff(chunk_positions)[:, None]
        interval_means = np.diff(integrals, axis=0) / np.maximum(lengths, MIN_SPAN_ROWS)
        fallback = rows[indices[:-1]] if empty_value is None else empty_value
        means[chunk] = np.where(lengths > MIN_SPAN_ROWS, interval_means, fallback)
    return means


def compute_moving_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """Compute a moving average along the first axis. Importing scipy.ndimage takes longer than analyzing a song.

    Parameters
    ----------
    values : ndarray, shape (n, ...)
        The signal, which is reflected at its ends.
    radius : int
        Number of rows on each side of the center row.

    Returns
    -------
    ndarray
        With the shape and type of `values`.
    """
    width = 2 * radius + 1
    padding = [(radius + 1, radius)] + [(0, 0)] * (values.ndim - 1)
    sums = np.cumsum(np.pad(values, padding, "symmetric"), axis=0, dtype=np.result_type(values, float))
    return ((sums[width:] - sums[:-width]) / width).astype(values.dtype)
