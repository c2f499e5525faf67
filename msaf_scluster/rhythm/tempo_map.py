"""Bar positions, tempo and the tempo map, as functions of beat and downbeat times alone."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .constraints import MAX_BEATS_PER_BAR

TEMPO_MAP_TOLERANCE_SECONDS = 0.02  # Largest distance between a beat and its time in the tempo map.
MIN_GAP_RATIO = 2.5  # An interval this many times the local beat period is a gap in the pulse.
GAP_CONTEXT_RADIUS = 4  # Intervals on each side that define the local beat period.
TEMPO_WINDOW_BEATS = 8  # Beat periods in one measurement of the local tempo.
MIN_EXACT_RUN_BEATS = 32  # Shorter runs of equal periods also occur among beats that are rounded to frames.
SAME_TEMPO_TOLERANCE = 0.02  # Relative difference up to which two local tempi are equal.


class TempoSegment(NamedTuple):
    """Consecutive beats of one tempo and metre. Beat ``i`` is at ``start + i * 60 / tempo`` seconds, within 20 ms.

    Attributes
    ----------
    start : float
        Time of the first beat in seconds.
    tempo : float
        Beats per minute.
    beats_per_bar : int or None
        Length of the bars in beats, or None if there are no bars.
    beat_position : int or None
        Position of the first beat in its bar, from 1, or None if there are no bars.
    beat_count : int
        Number of beats. The next segment starts one period after the last, unless the pulse stops in between.
    """

    start: float
    tempo: float
    beats_per_bar: int | None
    beat_position: int | None
    beat_count: int


def compute_beat_positions(beats: np.ndarray, downbeats: np.ndarray) -> np.ndarray:
    """Compute the position of each beat in its bar.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds.
    downbeats : np.ndarray, shape (m,)
        The subset of `beats` that start a bar.

    Returns
    -------
    np.ndarray of int, shape (n,)
        1 on a downbeat, and 0 where there are no bars. A pickup ends a bar as long as the first complete one.
    """
    return _locate_beats_in_bars(beats, downbeats)[0]


def compute_beats_per_bar(beats: np.ndarray, downbeats: np.ndarray) -> int | None:
    """Compute the bar length that covers the most beats.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds.
    downbeats : np.ndarray, shape (m,)
        The subset of `beats` that start a bar.

    Returns
    -------
    int or None
        Beats per bar, or None if there is no complete bar.
    """
    bar_lengths = np.diff(np.flatnonzero(np.isin(beats, downbeats)))
    bar_lengths = bar_lengths[bar_lengths <= MAX_BEATS_PER_BAR]
    if not len(bar_lengths):
        return None
    return int(np.bincount(bar_lengths, weights=bar_lengths).argmax())


def compute_tempo(beats: np.ndarray, start: float = -np.inf, end: float = np.inf) -> float | None:
    """Compute the predominant tempo of the beats in a time interval.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds.
    start, end : float
        The interval in seconds. The default is the whole recording.

    Returns
    -------
    float or None
        Beats per minute, or None if the interval contains no two consecutive beats.
    """
    is_inside = (beats[:-1] >= start) & (beats[1:] <= end)
    return compute_predominant_tempo(np.diff(beats)[is_inside & ~find_gaps(beats)])


def compute_predominant_tempo(periods: np.ndarray) -> float | None:
    """Compute the mean tempo of the passages that have the most frequent local tempo.

    If most beats are on exact grids, this is the tempo of the longest, which a passage at a similar tempo cannot bias.

    Parameters
    ----------
    periods : np.ndarray, shape (n,)
        Intervals between consecutive beats in seconds.

    Returns
    -------
    float or None
        Beats per minute, or None if `periods` is empty.
    """
    if not len(periods):
        return None
    exact_periods = periods[_find_exact_runs(periods)]
    if len(exact_periods) > len(periods) / 2:
        _, indices, counts = np.unique(exact_periods.round(6), return_index=True, return_counts=True)
        return float(60 / exact_periods[indices[counts.argmax()]])
    windows = sliding_window_view(periods, min(TEMPO_WINDOW_BEATS, len(periods)))
    local_periods = np.sort(windows.mean(axis=1))
    lower_indices = np.searchsorted(local_periods, local_periods * (1 - SAME_TEMPO_TOLERANCE))
    upper_indices = np.searchsorted(local_periods, local_periods * (1 + SAME_TEMPO_TOLERANCE))
    mode_index = np.argmax(upper_indices - lower_indices)
    modal_periods = local_periods[lower_indices[mode_index] : upper_indices[mode_index]]
    return float(60 / modal_periods.mean())


def compute_tempo_map(beats: np.ndarray, downbeats: np.ndarray) -> tuple[TempoSegment, ...]:
    """Divide the beats into segments of constant tempo and metre.

    A constant grid gives one segment. Beats that drift give as many as it takes to stay within 20 ms of each beat.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds.
    downbeats : np.ndarray, shape (m,)
        The subset of `beats` that start a bar.

    Returns
    -------
    tuple of TempoSegment
        In time order. Every beat is in one segment, unless there are fewer than two beats and so no segments.
    """
    song_tempo = compute_tempo(beats)
    if song_tempo is None:
        return ()
    positions, bar_lengths = _locate_beats_in_bars(beats, downbeats)
    metre_changes = np.flatnonzero(np.diff(bar_lengths)) + 1
    run_bounds = [0, *(np.flatnonzero(find_gaps(beats)) + 1).tolist(), len(beats)]
    segments = []
    for run_start, run_stop in pairwise(run_bounds):
        is_in_run = (metre_changes > run_start) & (metre_changes < run_stop)
        starts = _find_breakpoints(beats[:run_stop], [run_start, *metre_changes[is_in_run].tolist()])
        tempo = song_tempo
        for first, stop in pairwise([*starts, run_stop]):
            last = min(stop, run_stop - 1)
            if last > first:
                tempo = float(60 * (last - first) / (beats[last] - beats[first]))
            beats_per_bar = int(bar_lengths[first]) or None
            position = int(positions[first]) or None
            segments.append(TempoSegment(float(beats[first]), tempo, beats_per_bar, position, stop - first))
    return tuple(segments)


def find_gaps(beats: np.ndarray) -> np.ndarray:
    """Find the intervals between beats in which the pulse stops.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds.

    Returns
    -------
    np.ndarray of bool, shape (n - 1,)
    """
    intervals = np.diff(beats)
    if not len(intervals):
        return np.zeros(0, dtype=bool)
    windows = sliding_window_view(np.pad(intervals, GAP_CONTEXT_RADIUS, "reflect"), 2 * GAP_CONTEXT_RADIUS + 1)
    period_before = np.median(windows[:, :GAP_CONTEXT_RADIUS], axis=1)
    period_after = np.median(windows[:, -GAP_CONTEXT_RADIUS:], axis=1)
    return intervals > MIN_GAP_RATIO * np.maximum(period_before, period_after)


def _find_exact_runs(periods: np.ndarray) -> np.ndarray:
    """Return which of the (n,) `periods` lie in a run of at least `MIN_EXACT_RUN_BEATS` equal ones."""
    run_indices = np.cumsum(np.abs(np.diff(periods, prepend=periods[0])) > 1e-9)
    return np.bincount(run_indices)[run_indices] >= MIN_EXACT_RUN_BEATS


def _locate_beats_in_bars(beats: np.ndarray, downbeats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n,) position of each beat from 1, and the (n,) length of its bar. Both are 0 outside bars."""
    indices = np.arange(len(beats))
    bar_starts = np.flatnonzero(np.isin(beats, downbeats))
    if not len(bar_starts):
        return np.zeros_like(indices), np.zeros_like(indices)
    lengths = np.diff(bar_starts, append=len(beats))
    if len(lengths) > 1 and lengths[-2] <= MAX_BEATS_PER_BAR:
        lengths[-1] = max(lengths[-2:])  # The recording may end within its last bar.
    bar_indices = np.maximum(np.searchsorted(bar_starts, indices, side="right") - 1, 0)
    offsets = indices - bar_starts[bar_indices]
    bar_lengths = lengths[bar_indices]
    is_in_bar = (bar_lengths <= MAX_BEATS_PER_BAR) & (offsets >= -MAX_BEATS_PER_BAR)
    positions = np.where(is_in_bar | (offsets == 0), offsets % bar_lengths + 1, 0)
    return positions, np.where(is_in_bar, bar_lengths, 0)


def _find_breakpoints(beats: np.ndarray, required: list[int]) -> list[int]:
    """Add to the `required` indices those at which further linear pieces of the beat times start (Douglas-Peucker)."""
    breakpoints = list(required)
    spans = list(pairwise([*required, len(beats) - 1]))
    while spans:
        first, last = spans.pop()
        errors = np.abs(np.linspace(beats[first], beats[last], last - first + 1) - beats[first : last + 1])
        if errors.max() > TEMPO_MAP_TOLERANCE_SECONDS:
            worst = first + int(errors.argmax())
            breakpoints.append(worst)
            spans += [(first, worst), (worst, last)]
    return sorted(breakpoints)
