"""Exact grids that replace the tracked beats where the tempo is constant.

A grid grows from a run of evenly spaced beats, in both directions, for as long as the tracked beats agree with it. It
bridges passages in which the tracker has no evidence or follows the off-beat. It is accepted only if the beats drift
from it less than those of a musician without a click track do.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..features.spectra import BAND_FPS
from ..progress import report_progress
from .corrections import sample_peaks

SEED_BEATS = 12  # Consecutive beats from which a grid grows.
MAX_SEED_ERROR_SECONDS = 0.012  # RMS distance of those beats from a straight line.
MIN_SEED_WEIGHT = 0.2  # Mean weight of those beats.
INLIER_RADIUS_SECONDS = 0.04  # A beat that is further from the grid's beats and off-beats is an outlier.
PERIOD_TOLERANCE = 0.15  # A beat whose period differs from the grid's by a larger fraction is an outlier too.
MAX_INNER_LOSS = 24.0  # Net weight of outliers that a grid bridges, if it fits again after them.
MAX_INTRO_LOSS = 10.0  # The same at the start of a passage.
MAX_OUTRO_LOSS = 6.0  # The same at its end, where a ritardando is likelier.
MAX_EXTRAPOLATED_BEATS = 128
MIN_GRID_BEATS = 24  # Unless the grid covers nearly all beats.
LONG_GRID_BEATS = 128  # Live playing can fit a shorter grid by chance, so those count only with `MIN_COVERAGE`.
MIN_COVERAGE = 0.7  # Fraction of the weight of all beats that lies on grids.
DRIFT_WINDOW_BEATS = 8  # Averages out the timing errors of single beats.
MAX_DRIFT_RATE = 0.001  # RMS drift in seconds per square root of the duration in seconds, as in a random walk.
MAX_DRIFT_SECONDS = 0.014
MAX_REPEAT_ERROR_SECONDS = 0.0027  # RMS offset between repeats, below which a long grid is sequenced despite drift.
MIN_ONSET_RATIO = 0.9  # Of a grid's beats to tracked beats, at which it overrides them whatever their weight.
MIN_PHASE_RUN_BEATS = 8
MAX_SHIFTED_SIMILARITY = -0.5  # Cosine of two onset patterns, below which the music has moved by half a beat.
HARMONICS = np.arange(1, 5)  # Of the beat frequency, which describe the onset pattern within a beat.
BLOCK_BEATS = 8  # Shortest block whose repeats refine the period.
MAX_BLOCK_COUNT = 128
MIN_BLOCK_COUNT = 8
JOIN_TOLERANCE_SECONDS = 0.02  # Between two beats that count as one shared beat.
CUT_SCORE_FACTOR = 0.96  # A boundary on a beat that both grids share is likelier than a cut elsewhere.
JOIN_RADIUS_BEATS = 8  # How far the boundary between two adjacent grids may move.
MAX_ANCHOR_OFFSETS = (-0.02, 0.012)  # Seconds by which a grid is early or late. No beat precedes the first sound.


@dataclass(frozen=True)
class Grid:
    """Beats at ``origin + k * period`` seconds for integers k, in place of the tracked beats `start` to `stop`.

    `start_time` and `stop_time` are its limits in seconds where it joins another grid.
    """

    start: int
    stop: int
    origin: float
    period: float
    start_time: float | None = None
    stop_time: float | None = None

    def snap_to_time(self, time: float) -> Grid:
        """Shift the grid onto a time that is known exactly, if it has a beat within `MAX_ANCHOR_OFFSETS` of it.

        Parameters
        ----------
        time : float
            In seconds.

        Returns
        -------
        Grid
        """
        is_near = MAX_ANCHOR_OFFSETS[0] < self.find_nearest_beat(time) - time < MAX_ANCHOR_OFFSETS[1]
        return replace(self, origin=time) if is_near else self

    def find_nearest_beat(self, time: float) -> float:
        """Find the beat of the grid that is nearest to a time.

        Parameters
        ----------
        time : float
            In seconds.

        Returns
        -------
        float
            In seconds.
        """
        return self.origin + round((time - self.origin) / self.period) * self.period

    def generate_beats(self, start_time: float, stop_time: float) -> np.ndarray:
        """Generate the beats of the grid in a half-open interval.

        Parameters
        ----------
        start_time, stop_time : float
            In seconds.

        Returns
        -------
        np.ndarray, shape (n,)
            Times in seconds.
        """
        first, stop = np.ceil((np.array([start_time, stop_time]) - self.origin) / self.period)
        return self.origin + self.period * np.arange(first, stop)


def find_grids(
    beats: np.ndarray, weights: np.ndarray, passage_bounds: np.ndarray, onsets: np.ndarray, first_onset: float | None
) -> list[Grid]:
    """Find the runs of tracked beats that have one exact tempo.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        Increasing times in seconds from the first frame.
    weights : np.ndarray, shape (n,)
        Reliability of each beat, from 0 to 1.
    passage_bounds : np.ndarray of int, shape (k + 1,)
        Indices from 0 to n between which the beats were tracked without a gap.
    onsets : np.ndarray, shape (m, bands)
        Onset strength at `BAND_FPS`.
    first_onset : float or None
        Exact time in seconds at which the music starts. If that is on a beat, it gives the phase to the sample.

    Returns
    -------
    list of Grid
        Disjoint and in time order. Empty for live playing.
    """
    if len(beats) < SEED_BEATS:
        return []
    fitter = _GridFitter(beats, weights, onsets)
    grids = fitter.fit_grids()
    if sum(weights[grid.start : grid.stop].sum() for grid in grids) < MIN_COVERAGE * weights.sum():
        grids = [grid for grid in grids if grid.stop - grid.start >= LONG_GRID_BEATS]
    grids = [fitter.refine_grid(part) for grid in grids for part in fitter.split_at_phase_shifts(grid)]
    for index, grid in enumerate(grids):
        lower = passage_bounds[passage_bounds <= grid.start][-1]
        upper = passage_bounds[passage_bounds >= grid.stop][0]
        is_first = index == 0 or grids[index - 1].stop <= lower
        is_last = index == len(grids) - 1 or grids[index + 1].start >= upper
        start = lower if is_first and fitter.can_override(grid, lower, grid.start, MAX_INTRO_LOSS) else grid.start
        stop = upper if is_last and fitter.can_override(grid, grid.stop, upper, MAX_OUTRO_LOSS) else grid.stop
        grids[index] = replace(grid, start=int(start), stop=int(stop))
    if grids and grids[0].start == 0 and first_onset is not None:
        grids[0] = grids[0].snap_to_time(first_onset)
    for index in range(1, len(grids)):
        first, second = grids[index - 1 : index + 1]
        if not np.any((passage_bounds >= first.stop) & (passage_bounds <= second.start)):
            grids[index - 1 : index + 1] = fitter.join_grids(first, second)
    return grids


class _GridFitter:
    """The steps of `find_grids`, with its arguments."""

    def __init__(self, beats: np.ndarray, weights: np.ndarray, onsets: np.ndarray) -> None:
        self._beats = beats
        self._weights = weights + 1e-6
        self._onsets = onsets
        self._envelope = onsets.mean(axis=1)
        self._periods = np.diff(beats, append=2 * beats[-1] - beats[-2])

    def fit_grids(self) -> list[Grid]:
        """Grow a grid from each seed that no earlier attempt covers, best seed first, and return the constant ones."""
        seed_errors = self._measure_seed_errors()
        is_tried = np.zeros(len(self._beats), dtype=bool)
        grids: list[Grid] = []
        for seed in np.argsort(seed_errors)[: np.isfinite(seed_errors).sum()].tolist():
            if is_tried[seed]:
                continue
            report_progress()
            lower = max((grid.stop for grid in grids if grid.start < seed), default=0)
            upper = min((grid.start for grid in grids if grid.start > seed), default=len(self._beats))
            grid = self._extend_seed(seed, lower, upper)
            is_tried[max(grid.start - SEED_BEATS + 1, 0) : grid.stop] = True
            if self._is_constant(grid):
                grids.append(grid)
        return sorted(grids, key=lambda grid: grid.start)

    def split_at_phase_shifts(self, grid: Grid) -> list[Grid]:
        """Split where the tracked beats move by half a period and the onset pattern moves with them, as after 7/8."""
        report_progress()
        steps, _, agreement = self._compare_beats(grid, grid.start, grid.stop)
        inliers = grid.start + np.flatnonzero(agreement)
        is_off_beat = steps[agreement > 0] % 1 != 0
        run_bounds = [0, *(np.flatnonzero(np.diff(is_off_beat)) + 1), len(inliers)]
        runs = [run for run in pairwise(run_bounds) if run[1] - run[0] >= MIN_PHASE_RUN_BEATS]
        cuts = []
        for before, after in pairwise(runs):
            if is_off_beat[before[0]] != is_off_beat[after[0]]:
                first, second = (self._measure_odd_harmonics(grid, inliers[slice(*run)]) for run in (before, after))
                cut = int(inliers[after[0]])
                is_inner = grid.start + MIN_GRID_BEATS <= cut <= grid.stop - MIN_GRID_BEATS
                if is_inner and np.vdot(first, second).real < MAX_SHIFTED_SIMILARITY:
                    cuts.append(cut)
        return [replace(grid, start=start, stop=stop) for start, stop in pairwise([grid.start, *cuts, grid.stop])]

    def refine_grid(self, grid: Grid) -> Grid:
        """Refine the period from repeats, and put the origin on the half beat that most of the tracked beats are on."""
        report_progress()
        steps, _, agreement = self._compare_beats(grid, grid.start, grid.stop)
        beats = self._beats[grid.start : grid.stop]
        weights = self._weights[grid.start : grid.stop] * agreement
        period, _ = _align_repeats(self._onsets[_to_frames(beats)], grid.period)
        if np.average(steps % 1 != 0, weights=weights) > 0.5:
            steps = steps + 0.5
        return replace(grid, origin=float(np.average(beats - steps * period, weights=weights)), period=period)

    def join_grids(self, first: Grid, second: Grid) -> tuple[Grid, Grid]:
        """Place the boundary of adjacent grids by the onsets, because the tracker lags at a tempo step or a cut."""
        report_progress()
        lower = max(second.start - JOIN_RADIUS_BEATS, (first.start + first.stop) // 2)
        upper = min(first.stop + JOIN_RADIUS_BEATS, (second.start + second.stop) // 2)
        if lower >= upper:
            return first, second
        first_beats = first.generate_beats(self._beats[lower], self._beats[upper])
        second_beats = second.generate_beats(self._beats[lower], self._beats[upper])
        first_strengths = sample_peaks(self._envelope, first_beats)
        second_strengths = sample_peaks(self._envelope, second_beats)
        margin = 0.75 * min(first.period, second.period)  # The shortest beat at the boundary.
        scores = {}
        for time in first_beats.tolist():
            strengths = np.append(first_strengths[first_beats <= time], second_strengths[second_beats > time + margin])
            distance = abs(second.find_nearest_beat(time) - time)
            scores[time] = strengths.mean() * np.interp(distance, (0, JOIN_TOLERANCE_SECONDS), (1, CUT_SCORE_FACTOR))
        tracked_strength = sample_peaks(self._envelope, self._beats[lower:upper]).mean()
        if max(scores.values(), default=-np.inf) < MIN_ONSET_RATIO * tracked_strength:
            return first, second
        time = max(scores, key=scores.__getitem__)
        index = int(np.searchsorted(self._beats, time))
        boundary = time + margin
        second = replace(second.snap_to_time(time), start=index, start_time=boundary)
        return replace(first, stop=index, stop_time=boundary), second

    def can_override(self, grid: Grid, start: int, stop: int, max_loss: float) -> bool:
        """Return whether the tracked beats `start` to `stop` are unreliable or fit the onsets no better than `grid`."""
        if stop - start > MAX_EXTRAPOLATED_BEATS:
            return False
        if -self._score_beats(grid, start, stop).sum() < max_loss:
            return True
        beats = self._beats[start:stop]
        grid_strength = sample_peaks(self._envelope, grid.generate_beats(beats[0], beats[-1])).mean()
        return bool(grid_strength > MIN_ONSET_RATIO * sample_peaks(self._envelope, beats).mean())

    def _measure_seed_errors(self) -> np.ndarray:
        """Return the unevenness of the `SEED_BEATS` from each beat, per mean weight, or infinity for no seed."""
        windows = sliding_window_view(self._beats, SEED_BEATS)
        design = np.vander(np.arange(SEED_BEATS), 2)
        errors = np.std(windows - windows @ (design @ np.linalg.pinv(design)), axis=1)
        mean_weights = sliding_window_view(self._weights, SEED_BEATS).mean(axis=1)
        is_seed = (errors < MAX_SEED_ERROR_SECONDS) & (mean_weights > MIN_SEED_WEIGHT)
        return np.where(is_seed, (errors + 0.002) / mean_weights, np.inf)

    def _extend_seed(self, seed: int, lower: int, upper: int) -> Grid:
        """Alternate between extending the grid, within a radius that doubles, and fitting it to its inliers."""
        seed_stop = seed + SEED_BEATS
        line = _fit_line(np.arange(SEED_BEATS), self._beats[seed:seed_stop], self._weights[seed:seed_stop])
        grid = Grid(seed, seed_stop, *line)
        radius = SEED_BEATS
        final_fit_count = 0
        while final_fit_count < 2:
            radius *= 2
            first = max(lower, seed - radius)
            last = min(upper, seed_stop + radius)
            scores = self._score_beats(grid, first, last)
            start = seed - _measure_extension(scores[: seed - first][::-1])
            stop = seed_stop + _measure_extension(scores[seed_stop - first :])
            is_final = (start, stop) == (grid.start, grid.stop) or (first, last) == (lower, upper)
            final_fit_count = final_fit_count + 1 if is_final else 0
            steps, _, agreement = self._compare_beats(grid, start, stop)
            line = _fit_line(steps, self._beats[start:stop], self._weights[start:stop] * agreement + 1e-12)
            grid = Grid(start, stop, *line)
        return grid

    def _is_constant(self, grid: Grid) -> bool:
        """Return whether the grid is long enough, and its inliers drift little or its repeats are exact."""
        _, residuals, agreement = self._compare_beats(grid, grid.start, grid.stop)
        if np.count_nonzero(agreement) < min(MIN_GRID_BEATS, 0.8 * len(self._beats)):
            return False
        weights = self._weights[grid.start : grid.stop] * (agreement > 0)
        window = np.ones(DRIFT_WINDOW_BEATS)
        window_weights = np.convolve(weights, window)
        drift = np.convolve(weights * residuals, window) / (window_weights + 1e-9)
        duration = self._beats[grid.stop - 1] - self._beats[grid.start]
        max_drift = min(MAX_DRIFT_RATE * np.sqrt(duration), MAX_DRIFT_SECONDS)
        if np.average(drift**2, weights=window_weights) < max_drift**2:
            return True
        if grid.stop - grid.start < LONG_GRID_BEATS:
            return False
        _, repeat_error = _align_repeats(self._onsets[_to_frames(self._beats[grid.start : grid.stop])], grid.period)
        return repeat_error < MAX_REPEAT_ERROR_SECONDS

    def _compare_beats(self, grid: Grid, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each beat's nearest half step of the grid, its residual in seconds, and its agreement from 0 to 1."""
        offsets = self._beats[start:stop] - grid.origin
        steps = np.rint(2 * offsets / grid.period) / 2
        residuals = offsets - steps * grid.period
        has_same_period = np.abs(self._periods[start:stop] / grid.period - 1) < PERIOD_TOLERANCE
        return steps, residuals, np.maximum(1 - (residuals / INLIER_RADIUS_SECONDS) ** 2, 0) * has_same_period

    def _score_beats(self, grid: Grid, start: int, stop: int) -> np.ndarray:
        """Return a score from plus the weight of a beat on the grid to minus the weight of an outlier."""
        _, _, agreement = self._compare_beats(grid, start, stop)
        return self._weights[start:stop] * (2 * agreement - 1)

    def _measure_odd_harmonics(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Return the unit vector of those Fourier coefficients of the onsets that a shift by half a beat negates."""
        frames = _to_frames(self._beats[indices])
        onsets = self._onsets[frames]
        coefficients = _compute_harmonics(onsets[None], grid.period, np.array([frames.start]))[::2].ravel()
        return coefficients / (np.linalg.norm(coefficients) + 1e-9)


def _fit_line(steps: np.ndarray, times: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the intercept and slope of `times` over `steps`, by weighted least squares."""
    weights = weights / weights.sum()
    mean_step = weights @ steps
    weighted_deviations = weights * (steps - mean_step)
    slope = weighted_deviations @ times / (weighted_deviations @ steps)
    return float(weights @ times - slope * mean_step), float(slope)


def _measure_extension(scores: np.ndarray) -> int:
    """Return the length of the prefix with the highest sum, among those that never lose `MAX_INNER_LOSS`."""
    totals = np.append(0, np.cumsum(scores))
    is_lost = np.maximum.accumulate(totals) - totals > MAX_INNER_LOSS
    return int(totals[: is_lost.argmax() if is_lost.any() else None].argmax())


def _to_frames(beats: np.ndarray) -> slice:
    """Return the frames from the first to the last of the increasing `beats`."""
    return slice(max(int(beats[0] * BAND_FPS), 0), int(beats[-1] * BAND_FPS) + 1)


def _compute_harmonics(blocks: np.ndarray, period: float, first_frames: np.ndarray) -> np.ndarray:
    """Map (n, frames, bands) onsets to (harmonics, n, bands) Fourier coefficients, with the phase of frame 0."""
    frequencies = 2 * np.pi * HARMONICS[:, None] / (period * BAND_FPS)
    kernels = np.hanning(blocks.shape[1]) * np.exp(-1j * frequencies * np.arange(blocks.shape[1]))
    coefficients = (kernels @ (blocks - blocks.mean(axis=1, keepdims=True))).transpose(1, 0, 2)
    return coefficients * np.exp(-1j * frequencies * first_frames)[:, :, None]


def _align_repeats(onsets: np.ndarray, period: float) -> tuple[float, float]:
    """Correct `period` in seconds by the time offsets between similar blocks of (frames, bands) `onsets`.

    The network's beats are early or late by up to 20 ms depending on the instruments, which biases a line through them.
    A passage and its repeat have the same instruments, so their offset has no such bias. Return the period and the
    RMS of the remaining offsets, both in seconds.
    """
    block_frames = max(round(BLOCK_BEATS * period * BAND_FPS), len(onsets) // MAX_BLOCK_COUNT)
    block_count = len(onsets) // block_frames
    if block_count < MIN_BLOCK_COUNT:
        return period, np.inf
    blocks = onsets[: block_count * block_frames].reshape(block_count, block_frames, -1)
    first_frames = block_frames * np.arange(block_count)
    coefficients = _compute_harmonics(blocks, period, first_frames)
    coefficients /= np.linalg.norm(coefficients, axis=(0, 2), keepdims=True) + 1e-9
    products = coefficients @ coefficients.conj().transpose(0, 2, 1)
    similarity = products.real.sum(axis=0).clip(0, 0.98)

    # One Newton step on the cross-correlation of each pair of blocks gives their offset in seconds.
    frequencies = 2 * np.pi * HARMONICS[:, None, None] / period
    curvature = (frequencies**2 * np.abs(products)).sum(axis=0) + 1e-9
    offsets = -(frequencies * products.imag).sum(axis=0) / curvature
    lags = np.subtract.outer(first_frames, first_frames) / BAND_FPS
    weights = curvature * (similarity / (1.02 - similarity)) ** 2
    weights = weights * lags**2 + 1e-12
    stretch = np.average(offsets / np.where(lags, lags, np.inf), weights=weights)
    error = np.sqrt(np.average((offsets - stretch * lags) ** 2, weights=weights))
    return float(period * (1 + stretch)), float(error)
