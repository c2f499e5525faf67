"""Pulse detection, local tempo and beat times from the network's activations.

The tempo is decoded from a tempogram, first up to octaves and then in its metrical level. Repeats are found only if
they are counted in the same beats, so a half-time passage must not get a level of its own. The beats then follow by
dynamic programming (Ellis, 2007) at that tempo.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from ..features.pooling import compute_moving_mean
from ..features.spectra import BAND_FPS
from ..progress import report_progress
from .network import COARSE_STRIDE, TEMPO_CLASSES, Activations, to_probability

HOP_FRAMES = BAND_FPS  # Between tempo estimates: one second.
WINDOW_FRAMES = 8 * BAND_FPS  # Of the beat activation, for each estimate.
BINS_PER_OCTAVE = 36
OCTAVE_COUNT = 4
BIN_TEMPI = 36 * 2 ** (np.arange(BINS_PER_OCTAVE * OCTAVE_COUNT) / BINS_PER_OCTAVE - 1 / 3)  # From 28.6 per minute.
PERIOD_MULTIPLES = (1, 2, 3, 4)  # Lags at which the autocorrelation is read, in periods.
SALIENCE_FLOOR = 0.3  # Added to the autocorrelation, so that the network's tempo counts where the beats are uneven.
CLASS_EXPONENT = 0.5  # On the probability of the network's tempo class.
LINEAR_DRIFT_COST = 0.03  # Per bin of tempo change.
QUADRATIC_DRIFT_COST = 0.02  # Per squared bin.
MAX_DRIFT_COST = 5.0
MAX_DRIFT_BINS = 3  # A larger change in one hop is a new tempo, whose level is chosen again.
LEVEL_CHANGE_COST = 25.0  # At a steady tempo.
NEW_TEMPO_LEVEL_CHANGE_COST = 2.0

TICKS_PER_BEAT = 40  # The time axis is resampled to this rate at the local tempo.
MIN_BEAT_TICKS = 28  # Half an octave faster than the local tempo.
MAX_BEAT_TICKS = 58  # Half an octave slower.
PROBABILITY_FLOOR = 0.05  # A lower probability of a beat scores almost nothing.
LINEAR_DEVIATION_COST = 15.0  # Per log ratio of a beat's length to the local period.
QUADRATIC_DEVIATION_COST = 30.0  # Per squared log ratio.
FULL_STIFFNESS_REGULARITY = 0.6  # The regularity at which those costs apply in full.
MIN_STIFFNESS = 0.3  # The fraction of those costs that applies in rubato.
MAX_PULSE_LOGIT = 3.0  # Limits the evidence of one second for or against a pulse.
PULSE_LOGIT_BIAS = 1.0  # Music without beats is a worse error than speech with beats.
PULSE_CHANGE_COST = 8.0
MIN_BEAT_COUNT = 4


def find_pulse_intervals(activations: Activations, sound_intervals: np.ndarray) -> np.ndarray:
    """Find the passages that have a pulse.

    Parameters
    ----------
    activations : Activations
    sound_intervals : np.ndarray, shape (j, 2)
        Intervals without silence, in seconds from the first frame.

    Returns
    -------
    np.ndarray, shape (k, 2)
        Subintervals of `sound_intervals`.
    """
    hop_rows = HOP_FRAMES // COARSE_STRIDE
    intervals = []
    for start, stop in sound_intervals:
        logits = activations.pulse[get_coarse_rows(start, stop)] + PULSE_LOGIT_BIAS
        evidence = compute_moving_mean(logits.clip(-MAX_PULSE_LOGIT, MAX_PULSE_LOGIT), hop_rows // 2)[::hop_rows]
        has_pulse = evidence > 0
        if has_pulse.any() and not has_pulse.all():
            has_pulse = decode_viterbi(np.outer(evidence, [0, 1]), PULSE_CHANGE_COST * (1 - np.eye(2))) == 1
        changes = start + (np.flatnonzero(np.diff(has_pulse)) + 0.5) * HOP_FRAMES / BAND_FPS
        intervals += list(pairwise([start, *changes, stop]))[0 if has_pulse[0] else 1 :: 2]
    return np.array(intervals).reshape(-1, 2)


def track_beats(
    activations: Activations, start: float, stop: float, tempo_range: tuple[float, float] | None = None
) -> np.ndarray:
    """Track the beats of one passage that has a pulse.

    Parameters
    ----------
    activations : Activations
    start, stop : float
        The passage, in seconds from the first frame.
    tempo_range : (float, float), optional
        Lowest and highest local tempo in beats per minute, at least 2% apart.

    Returns
    -------
    np.ndarray, shape (n,)
        Increasing times in seconds from the first frame. Empty if there are fewer than `MIN_BEAT_COUNT`.
    """
    rows = get_coarse_rows(start, stop)
    first_frame = COARSE_STRIDE * rows.start
    probability = to_probability(activations.beat[first_frame : COARSE_STRIDE * rows.stop])
    periods, regularity = estimate_local_tempo(probability, activations.tempo[rows], tempo_range)

    report_progress()
    frames = np.arange(len(probability))
    hop_frames = HOP_FRAMES * np.arange(len(periods))
    frame_ticks = np.cumsum(TICKS_PER_BEAT / np.interp(frames, hop_frames, compute_moving_mean(periods, 1)))
    tick_frames = np.interp(np.arange(frame_ticks[0], frame_ticks[-1] + 1e-6), frame_ticks, frames)
    stiffness = (compute_moving_mean(regularity, 4) / FULL_STIFFNESS_REGULARITY).clip(MIN_STIFFNESS, 1)
    scores = np.interp(tick_frames, frames, np.log1p(probability / PROBABILITY_FLOOR))
    beat_ticks = _decode_beat_ticks(scores, np.interp(tick_frames, hop_frames, stiffness))
    beat_frames = _snap_to_peaks(tick_frames[beat_ticks], probability)
    return (first_frame + beat_frames) / BAND_FPS if len(beat_frames) >= MIN_BEAT_COUNT else np.zeros(0)


def sample_downbeat_logits(activations: Activations, times: np.ndarray) -> np.ndarray:
    """Read the downbeat logits at given times, weighted by the probability of a beat within two frames.

    Parameters
    ----------
    activations : Activations
    times : np.ndarray, shape (n,)
        In seconds from the first frame.

    Returns
    -------
    np.ndarray, shape (n,)
        Logits that a beat at each time starts a bar.
    """
    nearest_frames = np.rint(times * BAND_FPS).astype(int)
    frames = (nearest_frames[:, None] + np.arange(-2, 3)).clip(0, len(activations.beat) - 1)
    weights = to_probability(activations.beat[frames]) + 1e-3
    return (weights * activations.downbeat[frames]).sum(axis=1) / weights.sum(axis=1)


def get_coarse_rows(start: float, stop: float) -> slice:
    """Return the rows at the network's lowest frame rate that cover an interval: at least one.

    Parameters
    ----------
    start, stop : float
        In seconds from the first frame.

    Returns
    -------
    slice
    """
    first = int(start * BAND_FPS / COARSE_STRIDE + 1e-6)
    return slice(first, max(int(np.ceil(stop * BAND_FPS / COARSE_STRIDE - 1e-6)), first + 1))


def _decode_beat_ticks(scores: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """Return the tick indices that maximize the sum of (n,) `scores` minus the costs of uneven spacing."""
    beat_lengths = np.arange(MAX_BEAT_TICKS, MIN_BEAT_TICKS - 1, -1)
    deviations = np.abs(np.log(beat_lengths / TICKS_PER_BEAT))
    # No tick depends on the MIN_BEAT_TICKS before it, so a block of that size is computed at once, with equal costs.
    deviation_costs = LINEAR_DEVIATION_COST * deviations + QUADRATIC_DEVIATION_COST * deviations**2
    block_costs = np.outer(stiffness[::MIN_BEAT_TICKS], deviation_costs)
    padded_totals = np.concatenate([np.zeros(MAX_BEAT_TICKS), scores])
    totals = padded_totals[MAX_BEAT_TICKS:]
    # Column t is a view of the totals of the ticks that can precede tick t.
    predecessors = sliding_window_view(padded_totals, len(scores))[: len(beat_lengths)]
    for block_index, costs in enumerate(block_costs[:, :, None]):
        report_progress()
        block = slice(block_index * MIN_BEAT_TICKS, (block_index + 1) * MIN_BEAT_TICKS)
        totals[block] += np.maximum.reduce(predecessors[:, block] - costs)

    last_beat_start = max(len(scores) - TICKS_PER_BEAT, 0)
    tick = last_beat_start + int(totals[last_beat_start:].argmax())
    ticks = []
    while tick >= 0:
        ticks.append(tick)
        tick -= MAX_BEAT_TICKS - int((predecessors[:, tick] - block_costs[tick // MIN_BEAT_TICKS]).argmax())
    return np.array(ticks[::-1])


def _snap_to_peaks(frames: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Move each of the fractional `frames` that is next to a peak of `probability` to its parabolic maximum."""
    nearest = np.rint(frames).astype(int)
    left, centre, right = (np.log(probability.take(nearest + step, mode="clip") + 1e-4) for step in (-1, 0, 1))
    curvature = left - 2 * centre + right
    offsets = 0.5 * (left - right) / np.minimum(curvature, -1e-6)
    is_peak = (np.abs(offsets) < 1) & (centre > np.log(PROBABILITY_FLOOR))
    return np.where(is_peak, nearest + offsets, frames)


def estimate_local_tempo(
    beat_probability: np.ndarray, tempo_logits: np.ndarray, tempo_range: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the beat period at every `HOP_FRAMES`-th frame.

    Parameters
    ----------
    beat_probability : np.ndarray, shape (m,)
        Probability of a beat in each frame.
    tempo_logits : np.ndarray, shape (m / COARSE_STRIDE, len(TEMPO_CLASSES))
        `Activations.tempo` of the same frames.
    tempo_range : (float, float) or None
        Lowest and highest tempo in beats per minute, which replace `tempo_logits`.

    Returns
    -------
    periods : np.ndarray, shape (m / HOP_FRAMES,)
        In frames.
    regularity : np.ndarray, shape (m / HOP_FRAMES,)
        Autocorrelation at that period, from 0 to 1.
    """
    tempogram = _compute_autocorrelations(beat_probability) @ _build_comb_filters()
    report_progress()
    salience = tempogram.clip(0) + SALIENCE_FLOOR
    if tempo_range is None:
        salience = salience * _interpolate_tempo_classes(tempo_logits) ** CLASS_EXPONENT
    else:
        salience[:, (tempo_range[0] > BIN_TEMPI) | (tempo_range[1] < BIN_TEMPI)] = -np.inf
    salience /= salience.max(axis=1, keepdims=True)
    path = _decode_metrical_level(salience, _decode_cyclic_tempo(salience))
    return 60 * BAND_FPS / BIN_TEMPI[path], tempogram[np.arange(len(path)), path].clip(0, 1)


def compute_class_probabilities(tempo_logits: np.ndarray) -> np.ndarray:
    """Apply the softmax function to the network's tempo output.

    Parameters
    ----------
    tempo_logits : np.ndarray, shape (n, len(TEMPO_CLASSES))

    Returns
    -------
    np.ndarray, shape (n, len(TEMPO_CLASSES))
    """
    exponentials = np.exp(tempo_logits - tempo_logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def decode_viterbi(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Find the state sequence with the highest sum of scores minus transition costs.

    Parameters
    ----------
    scores : np.ndarray, shape (n, k)
        Score of each state at each step.
    costs : np.ndarray, shape (k, k) or (n - 1, k, k)
        Cost of each transition, indexed by the earlier state first.

    Returns
    -------
    np.ndarray of int, shape (n,)
    """
    report_progress()
    costs = np.broadcast_to(costs.astype(np.float32), (len(scores) - 1, *costs.shape[-2:]))
    totals = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32)
    for (previous, current), cost in zip(pairwise(totals), costs, strict=True):
        current += np.maximum.reduce(previous[:, None] - cost)
    path = [totals[-1].argmax()]
    for previous, cost in zip(totals[-2::-1], costs[::-1], strict=True):
        path.append((previous - cost[:, path[-1]]).argmax())
    return np.array(path[::-1])


def _decode_cyclic_tempo(salience: np.ndarray) -> np.ndarray:
    """Return the (n,) tempo bins modulo an octave, for (n, len(BIN_TEMPI)) `salience`."""
    bins = np.arange(BINS_PER_OCTAVE)
    distances = _compute_cyclic_distance(np.subtract.outer(bins, bins))
    costs = np.minimum(LINEAR_DRIFT_COST * distances + QUADRATIC_DRIFT_COST * distances**2, MAX_DRIFT_COST)
    return decode_viterbi(salience.reshape(-1, OCTAVE_COUNT, BINS_PER_OCTAVE).max(axis=1), costs)


def _decode_metrical_level(salience: np.ndarray, cyclic_path: np.ndarray) -> np.ndarray:
    """Choose the octave of each of the (n,) bins of `cyclic_path`, and return indices into `BIN_TEMPI`."""
    candidates = cyclic_path[:, None] + BINS_PER_OCTAVE * np.arange(OCTAVE_COUNT)
    # Where the cyclic path wraps around, the same level continues in the next octave.
    is_level_change = np.abs(candidates[:-1, :, None] - candidates[1:, None, :]) > BINS_PER_OCTAVE // 2
    is_new_tempo = _compute_cyclic_distance(np.diff(cyclic_path)) > MAX_DRIFT_BINS
    costs = is_level_change * np.where(is_new_tempo, NEW_TEMPO_LEVEL_CHANGE_COST, LEVEL_CHANGE_COST)[:, None, None]
    octaves = decode_viterbi(np.take_along_axis(salience, candidates, axis=1), costs)
    return cyclic_path + BINS_PER_OCTAVE * octaves


def _compute_cyclic_distance(differences: np.ndarray) -> np.ndarray:
    """Return the magnitude of differences between bins, modulo an octave."""
    return np.abs((differences + BINS_PER_OCTAVE // 2) % BINS_PER_OCTAVE - BINS_PER_OCTAVE // 2)


def _compute_autocorrelations(beat_probability: np.ndarray) -> np.ndarray:
    """Return the (hops, lags) autocorrelation of tapered windows, corrected for the taper and normalized to lag 0."""
    centred = beat_probability - compute_moving_mean(beat_probability, WINDOW_FRAMES // 4)
    windows = sliding_window_view(np.pad(centred, WINDOW_FRAMES // 2), WINDOW_FRAMES)[: len(centred) : HOP_FRAMES]
    taper = np.sqrt(np.hanning(WINDOW_FRAMES)).astype(np.float32)
    power_spectra = np.abs(rfft(np.vstack([taper, windows * taper]), 3 * WINDOW_FRAMES // 2)) ** 2
    autocorrelations = irfft(power_spectra)[:, : WINDOW_FRAMES // 2]
    corrected = autocorrelations[1:] / autocorrelations[0]
    return corrected / (corrected[:, :1] + 1e-6)


@cache
def _build_comb_filters() -> np.ndarray:
    """Return the (lags, tempo bins) matrix that averages over those multiples of each period that are in range."""
    multiples = np.outer(60 * BAND_FPS / BIN_TEMPI, PERIOD_MULTIPLES)
    distances = np.abs(np.arange(WINDOW_FRAMES // 2)[:, None, None] - multiples)
    filters = np.maximum(0, 1 - distances).sum(axis=2)
    return (filters / filters.sum(axis=0)).astype(np.float32)


def _interpolate_tempo_classes(tempo_logits: np.ndarray) -> np.ndarray:
    """Return the network's (hops, tempo bins) probabilities. They fall to 1e-6 outside `TEMPO_CLASSES`."""
    hop_rows = HOP_FRAMES // COARSE_STRIDE
    probabilities = compute_moving_mean(compute_class_probabilities(tempo_logits), hop_rows)[::hop_rows]
    class_distances = np.log(BIN_TEMPI / TEMPO_CLASSES[:, None]) / np.log(TEMPO_CLASSES[1] / TEMPO_CLASSES[0])
    return probabilities @ np.maximum(0, 1 - np.abs(class_distances)) + 1e-6
