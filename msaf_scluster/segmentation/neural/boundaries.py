"""Boundaries from a start probability on every beat, and their confidence.

There is no prior on section length, because the beat network has counted the bars in the song's own metre. The
confidence is a logistic model whose coefficients are fitted on held-out songs.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from ...features.beat_features import find_nearest_indices

MIN_SEGMENT_BEATS = 4
MIN_SEGMENT_SECONDS = 3.0
PEAK_MERGE_WINDOW_SECONDS = 2.5  # Probability this close to a peak is uncertainty about its time, not another boundary.
SILENCE_LOUDNESS = -1.5  # Standard deviations from the song's mean loudness.
MIN_EDGE_SEGMENT_SECONDS = 1.0
MAX_SNAP_BEATS = 4  # A beat further than this from every downbeat lies in music without bars.

HIT_WINDOW_SECONDS = 3.0  # A reference boundary this close to an estimated one is a hit.
COMPETITOR_WINDOW_SECONDS = 9.0  # An annotator may mark another likely boundary within this distance instead.
MAX_PROBABILITY = 0.97  # The probabilities of neighboring beats can sum to more than 1.


def sum_probability_in_window(probability: np.ndarray, edges: np.ndarray, radius: float) -> np.ndarray:
    """Sum a per-beat probability over a window around each beat.

    Parameters
    ----------
    probability : np.ndarray, shape (n,)
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.
    radius : float
        Half the window's length in seconds.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    times = edges[:-1]
    cumulative = np.append(0, probability.cumsum(dtype=float))
    return cumulative[np.searchsorted(times, times + radius)] - cumulative[np.searchsorted(times, times - radius)]


def compute_peak_strength(probability: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Score each local maximum by its probability plus half of that within `PEAK_MERGE_WINDOW_SECONDS`.

    Parameters
    ----------
    probability : np.ndarray, shape (n,)
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.

    Returns
    -------
    np.ndarray, shape (n,)
        The score, or 0 for a beat that is no local maximum.
    """
    padded = np.pad(probability, 1)
    is_peak = (probability > padded[:-2]) & (probability >= padded[2:])
    return (probability + sum_probability_in_window(probability, edges, PEAK_MERGE_WINDOW_SECONDS)) / 2 * is_peak


def snap_to_downbeats(probability: np.ndarray, is_downbeat: np.ndarray, is_exempt: np.ndarray) -> np.ndarray:
    """Move each beat's probability to the nearest downbeat within `MAX_SNAP_BEATS`.

    Parameters
    ----------
    probability : np.ndarray, shape (n,)
    is_downbeat : np.ndarray of bool, shape (n,)
    is_exempt : np.ndarray of bool, shape (n,)
        Beats that keep their probability.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    downbeats = np.flatnonzero(is_downbeat)
    if not len(downbeats):
        return probability
    beats = np.arange(len(probability))
    nearest = downbeats[find_nearest_indices(downbeats, beats)]
    targets = np.where(is_exempt | (np.abs(nearest - beats) > MAX_SNAP_BEATS), beats, nearest)
    return np.bincount(targets, probability, len(beats))


def add_boundaries(bounds: np.ndarray, probability: np.ndarray, threshold: float, edges: np.ndarray) -> np.ndarray:
    """Add peaks as boundaries in order of probability, keeping the minimum segment length.

    Parameters
    ----------
    bounds : np.ndarray, shape (s + 1,)
        Existing boundaries as beat indices, including 0 and n.
    probability : np.ndarray, shape (n,)
        Probability of a boundary on each beat.
    threshold : float
        The peak strength that a new boundary must exceed.
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.

    Returns
    -------
    np.ndarray
        The existing and the new boundaries, sorted.
    """
    candidates = np.flatnonzero(compute_peak_strength(probability, edges) > threshold)
    selected = bounds[1:-1].tolist()
    times = edges.tolist()
    for beat in candidates[np.argsort(-probability[candidates], kind="stable")].tolist():
        if all(
            abs(beat - other) >= MIN_SEGMENT_BEATS and abs(times[beat] - times[other]) >= MIN_SEGMENT_SECONDS
            for other in selected
        ):
            selected.append(beat)
    return np.unique([*bounds, *selected])


def find_allowed_starts(loudness: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Find the beats at which a boundary leaves a long enough first and last segment.

    Only a silent segment may be shorter than `MIN_SEGMENT_BEATS`.

    Parameters
    ----------
    loudness : np.ndarray, shape (n,)
        In standard deviations from the song's mean.
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.

    Returns
    -------
    np.ndarray of bool, shape (n,)
    """
    is_allowed = np.minimum(edges - edges[0], edges[-1] - edges)[:-1] >= MIN_EDGE_SEGMENT_SECONDS
    for length in range(1, min(MIN_SEGMENT_BEATS, len(loudness))):
        is_allowed[length] &= loudness[:length].mean() < SILENCE_LOUDNESS
        is_allowed[-length] &= loudness[-length:].mean() < SILENCE_LOUDNESS
    return is_allowed


def compute_section_confidence(
    start_probability: np.ndarray,
    bounds: np.ndarray,
    affinity: np.ndarray,
    function_probability: np.ndarray,
    edges: np.ndarray,
    thresholds: Mapping[str, float],
) -> np.ndarray:
    """Estimate the probability that an annotator starts a section within `HIT_WINDOW_SECONDS` of each beat.

    Annotators agree more on a change of type than on a repeat, more between sections with clear functions, and less
    where a competing boundary lies a bar or two away.

    Parameters
    ----------
    start_probability : np.ndarray, shape (n,)
        The beat network's probability of a section start.
    bounds : np.ndarray, shape (s + 1,)
        Section boundaries as beat indices, including 0 and n.
    affinity : np.ndarray, shape (s, s)
        Affinity between the sections.
    function_probability : np.ndarray, shape (s, functions)
        Each section's distribution over functions.
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.
    thresholds : Mapping[str, float]
        The model's coefficients.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    section_after = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    section_before = np.append(0, section_after[:-1])
    certainty = function_probability.max(axis=1)
    in_wide_window = sum_probability_in_window(start_probability, edges, COMPETITOR_WINDOW_SECONDS)
    in_hit_window = sum_probability_in_window(start_probability, edges, HIT_WINDOW_SECONDS)
    terms = {
        "confidence_start": _compute_hit_logits(start_probability, edges),
        "confidence_affinity": np.where(section_before == section_after, 1, affinity[section_before, section_after]),
        "confidence_function": np.minimum(certainty[section_before], certainty[section_after]),
        "confidence_rivals": in_wide_window - in_hit_window,
    }
    return expit(sum(thresholds[name] * term for name, term in terms.items()) + thresholds["confidence_offset"])


def compute_phrase_confidence(
    start_probability: np.ndarray, edges: np.ndarray, thresholds: Mapping[str, float]
) -> np.ndarray:
    """Estimate the probability that an annotator starts a phrase within `HIT_WINDOW_SECONDS` of each beat.

    Parameters
    ----------
    start_probability : np.ndarray, shape (n,)
        The beat network's probability of a phrase start.
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.
    thresholds : Mapping[str, float]
        The model's coefficients.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    logits = _compute_hit_logits(start_probability, edges)
    return expit(thresholds["phrase_confidence_start"] * logits + thresholds["phrase_confidence_offset"])


def compute_expected_f_measure(
    bounds: np.ndarray, start_probability: np.ndarray, confidence: np.ndarray, edges: np.ndarray
) -> float:
    """Compute twice the expected hits, over the estimated plus the expected reference boundaries.

    The song's start and end are excluded, so a song without inner boundaries scores 0.

    Parameters
    ----------
    bounds : np.ndarray, shape (s + 1,)
        Estimated boundaries as beat indices, including 0 and n.
    start_probability, confidence : np.ndarray, shape (n,)
        Probability of a reference boundary on each beat, and within the hit window of it.
    edges : np.ndarray, shape (n + 1,)
        Beat times in seconds.

    Returns
    -------
    float
        From 0 to 1.
    """
    hit_count = confidence[bounds[1:-1]].sum()
    seconds_to_boundary = np.abs(edges[:-1, None] - edges[bounds]).min(axis=1)
    miss_count = start_probability[seconds_to_boundary > HIT_WINDOW_SECONDS].sum()
    return float(2 * hit_count / (len(bounds) - 2 + hit_count + miss_count + 1e-9))


def _compute_hit_logits(probability: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Compute the (n,) logits of the probability summed over the hit window."""
    total = sum_probability_in_window(probability, edges, HIT_WINDOW_SECONDS)
    return logit(total.clip(1 - MAX_PROBABILITY, MAX_PROBABILITY))
