"""Selecting the excerpt that best represents a song, as a preview."""

import numpy as np

from ..features.beat_features import find_nearest_indices
from ..features.pooling import average_between_times
from ..level import CHORUS_INDEX, SILENCE_INDEX, Level
from ..segmentation.hierarchy import Hierarchy
from .jumps import compute_link_strengths

# The score of an excerpt is the weighted sum of its rows' mean values,
CHORUS_PROBABILITY_WEIGHT = 3.0
CHORUS_LABEL_WEIGHT = 1.0
SILENCE_LABEL_WEIGHT = -4.0
VOICE_WEIGHT = 1.5  # A sung chorus is preferred to an instrumental repeat of it.
REPETITION_WEIGHT = 0.5
LOUDNESS_WEIGHT = 0.25  # Per standard deviation.
# plus these terms for its start.
SECTION_START_BONUS = 0.3
CHORUS_START_BONUS = 1.0  # Times the section's chorus probability.
CONTINUATION_DISCOUNT = 0.5  # Of that bonus, times the chorus probability of the previous section.
POSITION_WEIGHT = -0.5  # At the end of the song, where a chorus is more often a variation.
REPETITION_PERCENTILE = 90  # Of the rows' summed link strengths. It is mapped to a repetition of 1.
MAX_PICKUP_SECONDS = 2.0  # A section start within this time of a downbeat is moved to it.


def find_highlight(hierarchy: Hierarchy, seconds: float) -> tuple[float, float]:
    """Find the most certain sung chorus or, if there is none, the most repeated passage.

    Parameters
    ----------
    hierarchy : Hierarchy
        The analysis of the song.
    seconds : float
        Length of the excerpt.

    Returns
    -------
    start, end : float
        In seconds. The whole song if it is not longer than `seconds`.
    """
    edges = hierarchy.edges
    latest_start = hierarchy.duration - seconds
    if latest_start <= 0:
        return 0.0, hierarchy.duration
    sections = hierarchy.levels[hierarchy.sections_index]
    section_starts = _snap_to_downbeats(sections.times[:-1], hierarchy.downbeats)
    chorus_probabilities = _estimate_chorus_probabilities(hierarchy, sections)
    signal_start = section_starts[_has_function(sections, SILENCE_INDEX).argmin()]
    candidates = np.union1d(section_starts, hierarchy.downbeats if len(hierarchy.downbeats) else edges)
    candidates = np.append(candidates[candidates <= latest_start], min(signal_start, latest_start))

    row_scores = _score_rows(hierarchy, sections, chorus_probabilities)
    integral = np.append(0, np.cumsum(row_scores * np.diff(edges)))
    scores = (np.interp(candidates + seconds, edges, integral) - np.interp(candidates, edges, integral)) / seconds
    discounts = CONTINUATION_DISCOUNT * np.append(0, chorus_probabilities[:-1])
    start_bonuses = SECTION_START_BONUS + CHORUS_START_BONUS * chorus_probabilities * (1 - discounts)
    section_indices = np.searchsorted(section_starts, candidates, side="right") - 1
    scores += np.where(section_starts[section_indices] == candidates, start_bonuses[section_indices], 0)
    scores += POSITION_WEIGHT * candidates / hierarchy.duration
    start = float(candidates[scores.argmax()])
    return start, min(start + seconds, hierarchy.duration)


def _estimate_chorus_probabilities(hierarchy: Hierarchy, sections: Level) -> np.ndarray:
    """Estimate the (s,) probabilities that each section is a chorus. A function that the user set is certain."""
    is_chorus = _has_function(sections, CHORUS_INDEX)
    if sections.function_confidence is None:
        return is_chorus.astype(float)
    confidences = np.where(np.isnan(sections.function_confidence), is_chorus, sections.function_confidence)
    estimates = np.zeros(len(is_chorus))
    if hierarchy.function_probability is not None:
        row_probabilities = hierarchy.function_probability[:, [CHORUS_INDEX]]
        estimates = average_between_times(row_probabilities, hierarchy.edges, sections.times)[:, 0]
    return np.where(is_chorus, confidences, np.minimum(estimates, 1 - confidences))


def _score_rows(hierarchy: Hierarchy, sections: Level, chorus_probabilities: np.ndarray) -> np.ndarray:
    """Compute the (n,) contribution of each row to the score of an excerpt, given the (s,) chorus probabilities."""
    section_indices = sections.find_section_indices((hierarchy.edges[:-1] + hierarchy.edges[1:]) / 2)
    section_scores = CHORUS_PROBABILITY_WEIGHT * chorus_probabilities
    section_scores += CHORUS_LABEL_WEIGHT * _has_function(sections, CHORUS_INDEX)
    section_scores += SILENCE_LABEL_WEIGHT * _has_function(sections, SILENCE_INDEX)
    scores = section_scores[section_indices]
    scores += REPETITION_WEIGHT * _compute_repetition(hierarchy, sections, section_indices)
    if hierarchy.loudness is not None:
        scores += LOUDNESS_WEIGHT * hierarchy.loudness
    if hierarchy.voice_probability is not None:
        scores += VOICE_WEIGHT * hierarchy.voice_probability
    return scores


def _compute_repetition(hierarchy: Hierarchy, sections: Level, section_indices: np.ndarray) -> np.ndarray:
    """Compute (n,) values from 0 to 1: how strongly each row repeats in other sections, and how often its type does."""
    links = compute_link_strengths(hierarchy.graph.repetition)
    links.data *= section_indices[links.row] != section_indices[links.col]
    degrees = links.sum(axis=0) + links.sum(axis=1)
    link_scores = np.minimum(degrees / (np.percentile(degrees, REPETITION_PERCENTILE) or 1), 1)
    repeat_counts = np.bincount(sections.labels)[sections.labels] - 1
    return (link_scores + repeat_counts[section_indices] / max(repeat_counts.max(), 1)) / 2


def _has_function(sections: Level, function_index: int) -> np.ndarray:
    """Compute the (s,) mask of the sections with a function. It is all False if the level has no functions."""
    if sections.function_indices is None:
        return np.zeros(len(sections.labels), dtype=bool)
    return sections.function_indices == function_index


def _snap_to_downbeats(times: np.ndarray, downbeats: np.ndarray) -> np.ndarray:
    """Move each of `times`, in seconds, to the nearest downbeat within `MAX_PICKUP_SECONDS`."""
    if not len(downbeats):
        return times
    nearest = downbeats[find_nearest_indices(downbeats, times)]
    return np.where(np.abs(nearest - times) <= MAX_PICKUP_SECONDS, nearest, times)
