"""Cutting a long recording, where few repetition links cross, into parts that are each analyzed as a song."""

import numpy as np
from scipy.special import expit

from ...features.beat_features import BeatFeatures
from ...progress import report_progress
from .boundaries import (
    HIT_WINDOW_SECONDS,
    MAX_PROBABILITY,
    PEAK_MERGE_WINDOW_SECONDS,
    compute_peak_strength,
    sum_probability_in_window,
)
from .estimator import Estimator
from .features import make_feature_source
from .features.join import JoinContext
from .model import Model
from .song import Song

MAX_SONG_SECONDS = 480  # A recording within this and `MAX_PART_BEATS` is one part.
MAX_PART_BEATS = 1400  # Bounds the memory, and the time for each beat.
MIN_PART_BEATS = 96
SILENCE_LOGIT_BONUS = 3.0  # Added to the logit of a join where a silence was removed.
MAX_SNAP_BEATS = 24  # A cut moves this far to a silence or a given boundary, so that no short segment is left.
MIN_EXACT_JOIN_STRENGTH = 0.5  # A weaker cut, as in a crossfade or a long piece, moves to a section start.
SEARCH_RADIUS_BEATS = 32  # How far it may move.
CONTEXT_RADIUS_BEATS = 192  # The excerpt that is analyzed to find that start.
JOIN_PRECISION = 0.85  # The fraction of detected joins that are true.


def find_parts(
    beats: BeatFeatures, model: Model, gaps: np.ndarray, given_bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Partition a recording into p parts.

    Parameters
    ----------
    beats : BeatFeatures
        The non-silent rows.
    model : Model
    gaps : np.ndarray
        Beat indices before which a silence was removed.
    given_bounds : np.ndarray
        Known section boundaries as beat indices. Empty if there are none.

    Returns
    -------
    cuts : np.ndarray, shape (p + 1,)
        Beat indices, including 0 and ``len(beats)``.
    confidence : np.ndarray, shape (p - 1,)
        Probability that an annotator marks each inner cut.
    """
    beat_count = len(beats)
    is_short = beat_count <= MAX_PART_BEATS and beats.edges[-1] - beats.edges[0] <= MAX_SONG_SECONDS
    if is_short or beat_count < 2 * MIN_PART_BEATS:
        return np.array([0, beat_count]), np.zeros(0)
    logits = model.predict("joins", make_feature_source(JoinContext(beats)))["piece_start"]
    logits[gaps] += SILENCE_LOGIT_BONUS
    probability = expit(logits)
    strength = (probability + compute_peak_strength(probability, beats.edges)) / 2
    cuts = _optimize_cuts(np.log(strength / model.thresholds["join"] + 1e-20))
    confidence = np.where(strength[cuts[1:-1]] > model.thresholds["join"], JOIN_PRECISION, 0.0)
    anchors = np.union1d(given_bounds if len(given_bounds) else gaps, [0, beat_count])
    for index, cut in enumerate(cuts[1:-1].tolist()):
        report_progress()
        nearest_anchor = anchors[np.abs(anchors - cut).argmin()]
        if abs(nearest_anchor - cut) < MAX_SNAP_BEATS:
            cuts[index + 1] = nearest_anchor
        elif strength[cut] < MIN_EXACT_JOIN_STRENGTH and not len(given_bounds):
            cuts[index + 1], section_confidence = _find_section_start(cut, beats, model, probability)
            confidence[index] = max(confidence[index], section_confidence)
    return cuts, confidence


def _find_section_start(cut: int, beats: BeatFeatures, model: Model, join_probability: np.ndarray) -> tuple[int, float]:
    """Return the beat index near `cut` that most likely starts a section and a piece, and its boundary confidence."""
    offset = max(cut - CONTEXT_RADIUS_BEATS, 0)
    excerpt = beats.slice_rows(offset, min(cut + CONTEXT_RADIUS_BEATS, len(beats)))
    section_start = Estimator(Song(excerpt, model)).section_start_probability
    piece_start = sum_probability_in_window(join_probability, beats.edges, PEAK_MERGE_WINDOW_SECONDS)
    candidates = np.arange(cut - SEARCH_RADIUS_BEATS, cut + SEARCH_RADIUS_BEATS + 1)
    best = candidates[np.argmax(section_start[candidates - offset] * piece_start[candidates])]
    confidence = sum_probability_in_window(section_start, excerpt.edges, HIT_WINDOW_SECONDS)[best - offset]
    return int(best), min(float(confidence), MAX_PROBABILITY)


def _optimize_cuts(gain: np.ndarray) -> np.ndarray:
    """Return the cuts from 0 to n that maximize the sum of the (n,) `gain` within the limits on a part's length."""
    beat_count = len(gain)
    gain = np.append(gain, 0)
    best_total = np.full(beat_count + 1, -np.inf)
    best_total[0] = 0
    previous = np.zeros(beat_count + 1, dtype=int)
    for stop in range(MIN_PART_BEATS, beat_count + 1):
        first = max(stop - MAX_PART_BEATS, 0)
        previous[stop] = first + best_total[first : stop - MIN_PART_BEATS + 1].argmax()
        best_total[stop] = best_total[previous[stop]] + gain[stop]
    cuts = [beat_count]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return np.array(cuts[::-1])
