"""Per-beat feature groups of a long recording: evidence that a new piece starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....features.beat_features import BeatFeatures
from ...graph import find_nearest_neighbors
from ..similarity import compute_joint_features, standardize_columns
from .beat import compute_mean_differences, compute_novelty

SEARCH_RADIUS_BEATS = 384
NEIGHBOR_COUNT = 4
PASSAGE_BEATS = 8  # Beats that are stacked for the neighbor search.
CHANGE_SPANS = np.array([1, 4, 16, 64, 128])  # Beats on either side.
CROSSFADE_RADIUS_BEATS = 12  # Two pieces may overlap this far on either side of a join.


@dataclass(frozen=True, eq=False)
class JoinContext:
    """Intermediate results for a recording that is too long for an (n, n) matrix.

    Attributes
    ----------
    beats : BeatFeatures
        The recording's n beats.
    """

    beats: BeatFeatures

    @cached_property
    def joint_features(self) -> np.ndarray:
        """(n, a + b) whitened harmony and timbre."""
        return compute_joint_features(self.beats)

    @property
    def harmony_and_timbre(self) -> list[np.ndarray]:
        """The (n, a) and (n, b) halves of `joint_features`."""
        return np.hsplit(self.joint_features, [self.beats.harmony.shape[1]])

    @property
    def log_periods(self) -> np.ndarray:
        """(n, 1) logarithms of the beat durations in seconds."""
        return np.log(np.diff(self.beats.edges))[:, None]

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, NEIGHBOR_COUNT) indices and squared distances of the passages most similar to each beat's."""
        stacked = _gather_offsets(self.joint_features, np.arange(PASSAGE_BEATS) - PASSAGE_BEATS // 2)
        return find_nearest_neighbors(stacked.reshape(len(stacked), -1), NEIGHBOR_COUNT, radius=SEARCH_RADIUS_BEATS)


def compute_crossing_features(context: JoinContext) -> np.ndarray:
    """Compute the log count of repetition links that cross each beat and its surroundings.

    Parameters
    ----------
    context : JoinContext

    Returns
    -------
    np.ndarray, shape (n, 10)
    """
    targets, distances = context.neighbors
    beat_count = len(context.beats)
    beats = np.arange(beat_count)[:, None]
    is_mutual = (targets[targets] == beats[..., None]).any(axis=2)
    starts, ranks = np.nonzero(is_mutual & (targets > beats))
    ends = targets[starts, ranks]
    distances = distances[starts, ranks]
    # A true repeat continues along its diagonal, and is closer than a coincidental match between two pieces.
    later_targets = targets[np.minimum(starts + PASSAGE_BEATS, beat_count - 1)]
    continues = (later_targets == ends[:, None] + PASSAGE_BEATS).any(axis=1)
    is_close = distances < np.median(np.append(distances, 0))
    columns = []
    for weights in (None, continues & is_close):
        opened = np.bincount(starts + 1, weights, beat_count + 1)
        closed = np.bincount(ends + 1, weights, beat_count + 1)
        log_count = np.log((opened - closed).cumsum()[:beat_count] + 3)
        columns.append(_gather_offsets(log_count - np.median(log_count), [-64, -16, 0, 16, 64]) / 2)
    return np.hstack(columns)


def compute_change_features(context: JoinContext) -> np.ndarray:
    """Compute the loudness around each beat, and the changes in tempo, harmony and timbre.

    Parameters
    ----------
    context : JoinContext

    Returns
    -------
    np.ndarray, shape (n, 23)
    """
    loudness = np.arcsinh(standardize_columns(context.beats.loudness))
    return np.hstack(
        [
            _gather_offsets(loudness, [-8, -3, -2, -1, 0, 1, 2, 8]),
            np.tanh(10 * np.abs(compute_mean_differences(context.log_periods, CHANGE_SPANS)[..., 0])),
            *(compute_novelty(rows, CHANGE_SPANS) / 2 for rows in context.harmony_and_timbre),
        ]
    )


def compute_crossfade_features(context: JoinContext) -> np.ndarray:
    """Compute evidence that survives a crossfade: links point backward before a join, and forward after it.

    Parameters
    ----------
    context : JoinContext

    Returns
    -------
    np.ndarray, shape (n, 20)
    """
    targets, distances = context.neighbors
    link_direction = np.sign(targets - np.arange(len(targets))[:, None]).mean(axis=1, keepdims=True)
    mean_distance = np.where(np.isfinite(distances), distances, 0).mean(axis=1, keepdims=True)
    log_distance = standardize_columns(np.log(mean_distance + 0.1))[:, 0]
    offsets = np.array([-4, -1, 0, 1, 4]) * CROSSFADE_RADIUS_BEATS // 2
    columns = [_gather_offsets(log_distance, offsets).clip(-4, 4) / 2]
    for span in CHANGE_SPANS[2:]:
        columns += _average_outside_crossfade(link_direction, span)
        for rows in (*context.harmony_and_timbre, context.log_periods):
            before, after = _average_outside_crossfade(rows, span)
            columns.append(np.tanh(2 * np.linalg.norm(after - before, axis=1, keepdims=True)))
    return np.hstack(columns)


def _average_outside_crossfade(rows: np.ndarray, span: int) -> list[np.ndarray]:
    """Return the (n, columns) means of the `span` rows before and after a crossfade centered on each row."""
    padding = span + CROSSFADE_RADIUS_BEATS
    sums = np.pad(rows, ((padding, padding), (0, 0)), "symmetric").cumsum(axis=0, dtype=float)
    means = ((sums[span:] - sums[:-span]) / span).astype(np.float32)
    return [means[: len(rows)], means[-len(rows) :]]


def _gather_offsets(rows: np.ndarray, offsets: np.ndarray | list[int]) -> np.ndarray:
    """Return the rows at `offsets` from each row, clipped to the ends, with shape (n, len(offsets), ...)."""
    return rows[np.add.outer(np.arange(len(rows)), offsets).clip(0, len(rows) - 1)]
