"""Corrections of the network's systematic errors, from direct measurements of the frames.

Each applies only to an unambiguous pattern, and leaves all other music to the network.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..features.beat_features import normalize_rows
from ..features.frames import FRAME_RATE, Frames
from ..features.spectra import BAND_FPS, merge_bands
from ..progress import report_progress
from .metre import UNEVEN_METRES, compute_lag_similarity
from .network import CHUNK_FRAMES, TEMPO_CLASSES, Activations, to_probability
from .tracking import compute_class_probabilities, get_coarse_rows, sample_downbeat_logits

KICK_BAND_COUNT = 4  # Up to about 280 Hz.
KICK_CONTEXT_FRAMES = (-7, -6, -5, -4, -3, 5, 6, 7)  # Around a kick's peak: everything but its attack and decay.
MIN_KICK_DOMINANCE = 1.8  # Ratio of the peak to all of those frames.
MIN_KICK_SWEEP_FRAMES = 0.5  # By which the lowest band lags the two highest, as the pitch of a synthetic kick falls.
KICK_RUN_LENGTH = 8  # Evenly spaced kicks that make a four-on-the-floor pattern.
KICK_PERIOD_FRAMES = (60 * BAND_FPS / 205, 60 * BAND_FPS / 98)  # 205 to 98 beats per minute.
MIN_KICK_MARGIN = 0.3  # Mean probability by which the network must prefer those kicks to the other sixteenths.

MIN_HELD_CHORD_SIMILARITY = 0.98  # Length of the mean of each second's unit chroma.
MAX_HELD_CHORD_CONTRAST = 2.0  # Median onset strength on the beats, over that of all frames.
MIN_BEAT_PROBABILITY = 0.15  # Median. Beats below it are on fluctuations, whatever their onset strength.

MAX_REST_ONSET_RATIO = 0.1  # Of a beat without a note to the beats with one.
MIN_REST_DEPTH = np.log(10)  # 20 dB.
MIN_REGULAR_FRACTION = 0.9

MIN_CORRECTED_BEATS = 16
MIN_UNEVEN_METRE_MARGIN = 0.25  # By which the similarity at 5 or 7 half beats exceeds that at every common bar length.
MIN_UNEVEN_METRE_RATIO = 0.7  # Of that similarity to the one at twice the lag, which is a whole number of beats.
MAX_CORRECTED_TEMPO = 320.0
MIN_UNEVEN_BAR_CONTRAST = 2.0  # Of the onsets on each of 5 or 7 steps of a bar to those in its middle.

SKANK_TEMPI = (124.0, 164.0)  # Twice the tempi of slow reggae.
MIN_SKANK_RATIO = 2.0  # Of the chord onsets on beats 2 and 4 to those on beat 1 or 3, whichever are weaker.
MIN_SKANK_ONSET = 0.3  # Increase of the treble chroma, which is normalized to the loud passages.
NOISE_BAND_COUNT = 5  # Above about 4 kHz.
MIN_BACKBEAT_MARGIN = np.log(1.4)  # In those bands, from which beats 2 and 4 have a snare or a clap.
MIN_HALF_TEMPO_PROBABILITY = 0.02


def compute_onset_strength(frames: Frames) -> np.ndarray:
    """Compute the increase of the log magnitude from each frame to the next.

    Parameters
    ----------
    frames : Frames

    Returns
    -------
    np.ndarray, shape (m, FLUX_BAND_COUNT)
        Mean over groups of bands, for each row of `frames.bands`.
    """
    onsets = np.zeros(frames.flux.shape, np.float32)
    for start in range(1, len(onsets), CHUNK_FRAMES):
        report_progress()
        bands = frames.bands[start - 1 : start + CHUNK_FRAMES].astype(np.float32)
        onsets[start : start + CHUNK_FRAMES] = merge_bands(np.maximum(bands[1:] - bands[:-1], 0))
    onsets *= onsets.shape[1] / frames.bands.shape[1]
    return onsets


def sample_peaks(values: np.ndarray, times: np.ndarray, frame_rate: int = BAND_FPS) -> np.ndarray:
    """Read the maximum within one frame of each time.

    Parameters
    ----------
    values : np.ndarray, shape (m,)
    times : np.ndarray, shape (n,)
        In seconds from the first frame.
    frame_rate : int
        Frames per second of `values`.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    return values.take(np.rint(times * frame_rate).astype(int)[:, None] + [-1, 0, 1], mode="clip").max(axis=1)


def measure_loudness(frames: Frames, times: np.ndarray) -> np.ndarray:
    """Measure the peak loudness within one frame of each time.

    Parameters
    ----------
    frames : Frames
    times : np.ndarray, shape (n,)
        In seconds from the first frame.

    Returns
    -------
    np.ndarray, shape (n,)
        Natural log of the mean band magnitude.
    """
    rows = np.rint(times * BAND_FPS).astype(int)[:, None] + [-1, 0, 1]
    bands = frames.bands.take(rows, axis=0, mode="clip").astype(np.float32)
    return np.log(np.exp(bands).mean(axis=2).max(axis=1))


def align_to_kicks(activations: Activations, frames: Frames) -> Activations:
    """Move the beat activation onto a dominant four-on-the-floor kick, where the network follows a bass line instead.

    Parameters
    ----------
    activations : Activations
    frames : Frames

    Returns
    -------
    Activations
    """
    kicks = _find_kick_frames(frames)
    if len(kicks) < KICK_RUN_LENGTH:
        return activations
    runs = sliding_window_view(kicks, KICK_RUN_LENGTH)
    intervals = np.diff(runs)
    periods = intervals.mean(axis=1)
    is_regular = (np.ptp(intervals, axis=1) < 1) & (periods > KICK_PERIOD_FRAMES[0]) & (periods < KICK_PERIOD_FRAMES[1])
    runs = runs[is_regular]
    periods = periods[is_regular]
    sixteenths = runs[:, :, None] + periods[:, None, None] * np.arange(4) / 4
    logits = sample_peaks(activations.beat, sixteenths.ravel() / BAND_FPS).reshape(sixteenths.shape)
    probabilities = to_probability(logits).mean(axis=1)
    is_missed = probabilities[:, 0] < probabilities[:, 1:].max(axis=1) + MIN_KICK_MARGIN
    beat_logits = activations.beat.copy()
    for run, period in zip(runs[is_missed], periods[is_missed], strict=True):
        report_progress()
        rows = np.arange(max(int(run[0] - period), 0), min(int(run[-1] + period), len(beat_logits)))
        distances = np.abs(rows[:, None] - [run[0] - period, *run, run[-1] + period]).min(axis=1)
        # The network's peaks are Gaussian, with a standard deviation of about one frame.
        peaks = 0.8 * np.exp(-0.5 * distances**2) + 1e-3
        kept_logits = np.where(distances < 2, beat_logits[rows], -np.inf)
        beat_logits[rows] = np.maximum(np.log(peaks / (1 - peaks)), kept_logits)
    return activations._replace(beat=beat_logits)


def is_held_chord(beats: np.ndarray, frames: Frames, activations: Activations, onset_envelope: np.ndarray) -> bool:
    """Test whether beats were tracked on the fluctuations of one sustained chord.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        At least two times in seconds from the first frame.
    frames : Frames
    activations : Activations
    onset_envelope : np.ndarray, shape (m,)
        Onset strength of each row of `frames.bands`.

    Returns
    -------
    bool
    """
    background = np.median(onset_envelope[max(int(beats[0] * BAND_FPS), 0) : int(beats[-1] * BAND_FPS) + 1])
    has_onsets = np.median(sample_peaks(onset_envelope, beats)) > MAX_HELD_CHORD_CONTRAST * background
    if has_onsets and to_probability(np.median(sample_peaks(activations.beat, beats))) > MIN_BEAT_PROBABILITY:
        return False
    chroma = frames.harmony[frames.signal_rows][max(int(beats[0] * FRAME_RATE), 0) : int(beats[-1] * FRAME_RATE) + 1]
    chords = normalize_rows(np.add.reduceat(chroma[:, :12], np.arange(0, len(chroma), FRAME_RATE)))
    return bool(np.linalg.norm(chords.mean(axis=0)) > MIN_HELD_CHORD_SIMILARITY)


def correct_metrical_level(
    beats: np.ndarray, frames: Frames, activations: Activations, onsets: np.ndarray
) -> np.ndarray:
    """Remove or insert beats in slow metronomes, uneven metres and slow reggae.

    Parameters
    ----------
    beats : np.ndarray, shape (n,)
        At least two times in seconds from the first frame, tracked without a gap.
    frames : Frames
    activations : Activations
    onsets : np.ndarray, shape (m, bands)
        From `compute_onset_strength`.

    Returns
    -------
    np.ndarray, shape (k,)
        Times in seconds.
    """
    is_rest = _find_regular_rests(beats, frames, onsets)
    if is_rest.any():
        return beats[~is_rest]
    if len(beats) < MIN_CORRECTED_BEATS:
        return beats
    tempo = 60 / np.median(np.diff(beats))
    half_beats = _divide_intervals(beats, 2)
    if 2 * tempo < MAX_CORRECTED_TEMPO and _has_uneven_metre(half_beats, onsets):
        return half_beats
    uneven_beats = _divide_uneven_bars(beats, onsets.mean(axis=1))
    if uneven_beats is not None:
        return uneven_beats
    if SKANK_TEMPI[0] < tempo < SKANK_TEMPI[1]:
        skank_parity = _find_skank_parity(beats, tempo, frames, activations)
        if skank_parity is not None:
            return beats[1 - skank_parity :: 2]
    return beats


def _find_kick_frames(frames: Frames) -> np.ndarray:
    """Return the fractional onset frames of bass peaks that dominate their context and fall in pitch."""
    margin = max(np.abs(KICK_CONTEXT_FRAMES))
    magnitudes = np.pad(np.exp(frames.bands[:, :KICK_BAND_COUNT].astype(np.float32)), ((margin, margin), (0, 0)))
    envelope = np.sqrt(np.einsum("ij,ij->i", magnitudes, magnitudes))
    peaks = 1 + np.flatnonzero((envelope[1:-1] > envelope[:-2]) & (envelope[1:-1] >= envelope[2:]))
    context = envelope[peaks[:, None] + KICK_CONTEXT_FRAMES].max(axis=1, initial=0)
    peaks = peaks[envelope[peaks] > MIN_KICK_DOMINANCE * context]

    offsets = np.arange(-3, 5)
    powers = magnitudes[peaks[:, None] + offsets] ** 2
    centroids = (offsets[:, None] * powers).sum(axis=1) / powers.sum(axis=1)
    peaks = peaks[centroids[:, 0] - centroids[:, 2:].mean(axis=1) > MIN_KICK_SWEEP_FRAMES]
    # The analysis window is centred, so the envelope rises symmetrically around the onset.
    increases = np.maximum(np.diff(envelope[peaks[:, None] + np.arange(-3, 1)]), 0)
    return peaks - margin + increases @ np.arange(-2.5, 0) / increases.sum(axis=1)


def _find_regular_rests(beats: np.ndarray, frames: Frames, onsets: np.ndarray) -> np.ndarray:
    """Return which beats lie in the silence between evenly spaced clicks: none, unless all clicks have such beats."""
    strength = sample_peaks(onsets.mean(axis=1), beats)
    loudness = measure_loudness(frames, beats)
    has_no_onset = strength < MAX_REST_ONSET_RATIO * np.percentile(strength, 85)
    is_rest = has_no_onset & (loudness < np.percentile(loudness, 85) - MIN_REST_DEPTH)
    steps = np.diff(np.flatnonzero(~is_rest))
    if len(steps) < 3 or np.mean(steps > 1) < MIN_REGULAR_FRACTION:
        return np.zeros(len(beats), dtype=bool)
    periods = np.diff(beats[~is_rest])
    return is_rest & (np.mean(np.abs(periods / np.median(periods) - 1) < 0.1) >= MIN_REGULAR_FRACTION)


def _has_uneven_metre(half_beats: np.ndarray, onsets: np.ndarray) -> bool:
    """Return whether the onsets repeat after 5 or 7 of the `half_beats`, so that bars start between the beats."""
    bounds = np.rint((half_beats[1:] - np.diff(half_beats) / 4) * BAND_FPS).astype(int).clip(0, len(onsets) - 1)
    similarity = compute_lag_similarity(np.add.reduceat(onsets[: bounds[-1] + 1], bounds)[:-1], 16)
    min_similarity = similarity[[4, 6, 8, 12, 16]].max() + MIN_UNEVEN_METRE_MARGIN
    return any(
        similarity[lag] > max(min_similarity, MIN_UNEVEN_METRE_RATIO * similarity[2 * lag]) for lag in UNEVEN_METRES
    )


def _divide_uneven_bars(beats: np.ndarray, onset_envelope: np.ndarray) -> np.ndarray | None:
    """Return 5 or 7 beats for each two of `beats`, if those all have notes and each second tracked beat has none."""
    strengths = [np.median(sample_peaks(onset_envelope, beats[parity::2])) for parity in (0, 1)]
    bar_starts = beats[np.argmax(strengths) :: 2]
    for metre in UNEVEN_METRES:
        steps = _divide_intervals(bar_starts, metre)
        pattern = np.median(sample_peaks(onset_envelope, steps[:-1]).reshape(-1, metre), axis=0)
        if pattern.min() > MIN_UNEVEN_BAR_CONTRAST * min(strengths) and np.diff(steps).min() > 60 / MAX_CORRECTED_TEMPO:
            return steps
    return None


def _divide_intervals(times: np.ndarray, part_count: int) -> np.ndarray:
    """Divide each interval between the increasing `times` into equal parts, and return all their bounds."""
    return np.interp(np.arange(part_count * (len(times) - 1) + 1) / part_count, np.arange(len(times)), times)


def _find_skank_parity(beats: np.ndarray, tempo: float, frames: Frames, activations: Activations) -> int | None:
    """Return the parity of the beats that are the off-beat chords of reggae at half the `tempo`, or None."""
    class_probabilities = compute_class_probabilities(activations.tempo[get_coarse_rows(max(beats[0], 0), beats[-1])])
    is_half_tempo = np.abs(np.log2(2 * TEMPO_CLASSES / tempo)) < 0.15
    if class_probabilities.mean(axis=0)[is_half_tempo].sum() < MIN_HALF_TEMPO_PROBABILITY:
        return None
    downbeat_probability = to_probability(sample_downbeat_logits(activations, beats))
    parity = int(downbeat_probability[::2].mean() > downbeat_probability[1::2].mean())
    skanks = slice(parity, None, 2)
    others = slice(1 - parity, None, 2)
    if MIN_SKANK_RATIO * downbeat_probability[skanks].mean() > downbeat_probability[others].mean():
        return None

    def measure_bar_pattern(values: np.ndarray, times: np.ndarray, frame_rate: int) -> np.ndarray:
        """Return the (4,) median of `values` on each position of the bar."""
        peaks = sample_peaks(values, times, frame_rate)
        return np.array([np.median(peaks[position::4]) for position in range(4)])

    treble = frames.harmony[frames.signal_rows, :12]
    increases = np.sort(np.maximum(treble[2:] - treble[:-2], 0), axis=1)
    # A triad raises three pitch classes, and a drum raises all.
    chord_onsets = increases[:, -3:].sum(axis=1) - increases[:, :-3].sum(axis=1)
    chords = measure_bar_pattern(chord_onsets, beats - 1 / FRAME_RATE, FRAME_RATE)
    noise = measure_bar_pattern(frames.bands[:, -NOISE_BAND_COUNT:].mean(axis=1, dtype=np.float32), beats, BAND_FPS)
    has_skanks = chords[skanks].min() > max(MIN_SKANK_RATIO * chords[others].min(), MIN_SKANK_ONSET)
    has_backbeat = noise[skanks].min() > noise[others].max() + MIN_BACKBEAT_MARGIN
    return parity if has_skanks and not has_backbeat else None
