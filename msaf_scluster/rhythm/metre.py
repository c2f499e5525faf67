"""Bars among consecutive beats, by the Viterbi algorithm over the start and the metre of each bar."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..features.beat_features import BeatFeatures, find_nearest_indices
from ..progress import report_progress
from .tempo_map import compute_predominant_tempo

# The cost in nats per beat of each number of beats per bar. 2 also covers common time tracked at half its tempo, and
# 6 and 8 cover triple and common time tracked at twice their tempo.
METRE_COSTS = {4: 0.0, 3: 0.05, 2: 0.35, 6: 0.18, 8: 0.2, 5: 0.3, 7: 0.3}
MAX_IRREGULAR_BAR_BEATS = 8
IRREGULAR_BAR_COST = 10.0  # For one bar of another length, after which the metre continues.
METRE_CHANGE_COST = 13.0
GIVEN_METRE_IRREGULAR_BAR_COST = 25.0  # Where the user has given the metre.
GIVEN_METRE_MAX_LOGIT = 4.0  # An irregular bar then needs the evidence of several bars after it.
UNEVEN_METRES = (5, 7)  # The network has seen few of these, so the repetition of the timbre is evidence for them too.
REPETITION_WEIGHT = 2.0  # Nats per beat, for similarity at such a lag above that at every common bar length.
RHYTHM_COLUMNS = 8  # Cepstral coefficients that describe the rhythm.
PICKUP_COST = 1e-3  # Per beat before the first downbeat, so that a piece without evidence starts on one.
PRIOR_OFFSET = 0.5  # The logits and the metre both encode that most beats start no bar. This removes one of the two.
PROGRESS_INTERVAL_BEATS = 4096
MAX_LOGIT = 100.0  # Replaces infinite logits, and outweighs all costs near them.


class Metre(NamedTuple):
    """The beats, downbeats and tempo of a result.

    Attributes
    ----------
    beats, downbeats : np.ndarray
        Times in seconds.
    tempo : float or None
        Beats per minute, or None if there are no beats.
    """

    beats: np.ndarray
    downbeats: np.ndarray
    tempo: float | None


def get_beat_mask(features: BeatFeatures) -> np.ndarray:
    """Return which rows start on a beat. Features that did not come from our tracker have a beat in every row.

    Parameters
    ----------
    features : BeatFeatures
        Features of n rows.

    Returns
    -------
    np.ndarray of bool, shape (n,)
    """
    return np.ones(len(features), dtype=bool) if features.pulse is None else features.pulse.is_beat


def find_downbeat_rows(features: BeatFeatures, logits: np.ndarray) -> np.ndarray:
    """Find the rows that start a bar.

    Parameters
    ----------
    features : BeatFeatures
        Features of n rows.
    logits : np.ndarray, shape (n,)
        Downbeat logits, to which those of the beat tracker are added.

    Returns
    -------
    np.ndarray of bool, shape (n,)
    """
    if features.pulse is not None:
        logits = logits + features.pulse.downbeat_logits
    is_beat = get_beat_mask(features)
    is_downbeat = np.zeros(len(features), dtype=bool)
    is_downbeat[is_beat] = find_downbeats(logits[is_beat], features.beats_per_bar, _estimate_metre_costs(features))
    return is_downbeat


def build_metre(features: BeatFeatures, is_downbeat: np.ndarray) -> Metre:
    """Convert rows to beat times, downbeat times and the predominant tempo.

    Parameters
    ----------
    features : BeatFeatures
        Features of n rows.
    is_downbeat : np.ndarray of bool, shape (n,)
        Which rows start a bar.

    Returns
    -------
    Metre
    """
    starts = features.edges[:-1]
    is_beat = get_beat_mask(features)
    tempo = compute_predominant_tempo(np.diff(starts)[is_beat[:-1] & is_beat[1:]])
    if tempo is None:
        return Metre(np.zeros(0), np.zeros(0), None)
    is_downbeat = is_downbeat[is_beat]
    if features.pulse is not None and is_downbeat.any() and features.pulse.is_silent[is_beat].any():
        is_downbeat = _decode_silent_bars(features, is_downbeat)
    return Metre(starts[is_beat], starts[is_beat][is_downbeat], tempo)


def find_downbeats(
    logits: np.ndarray, beats_per_bar: int | None = None, metre_costs: Mapping[int, float] = METRE_COSTS
) -> np.ndarray:
    """Decode the bars of consecutive beats.

    Parameters
    ----------
    logits : np.ndarray, shape (n,)
        Downbeat logit of each beat. An infinite value decides its beat.
    beats_per_bar : int, optional
        The only metre to consider.
    metre_costs : mapping of int to float
        Cost in nats per beat of each metre, if `beats_per_bar` is not given.

    Returns
    -------
    np.ndarray of bool, shape (n,)
        Which beats start a bar.
    """
    beat_count = len(logits)
    if not beat_count:
        return np.zeros(0, dtype=bool)
    irregular_cost = IRREGULAR_BAR_COST
    if beats_per_bar is not None:
        metre_costs = {beats_per_bar: 0.0}
        irregular_cost = GIVEN_METRE_IRREGULAR_BAR_COST
        logits = np.where(np.isinf(logits), logits, np.clip(logits, -GIVEN_METRE_MAX_LOGIT, GIVEN_METRE_MAX_LOGIT))
    gains = (np.clip(logits, -MAX_LOGIT, MAX_LOGIT) + PRIOR_OFFSET).tolist()
    is_downbeat = np.zeros(beat_count, dtype=bool)
    is_downbeat[_decode_bar_starts(gains, metre_costs, irregular_cost)] = True
    return np.where(np.isinf(logits), np.greater(logits, 0), is_downbeat)


def compute_lag_similarity(rows: np.ndarray, max_lag: int) -> np.ndarray:
    """Compute the autocorrelation of a sequence of feature vectors.

    Parameters
    ----------
    rows : np.ndarray, shape (n, columns)
        n is greater than `max_lag`.
    max_lag : int
        In rows.

    Returns
    -------
    np.ndarray, shape (max_lag + 1,)
        From lag 0, where it is 1 unless the rows are constant.
    """
    centred = rows - rows.mean(axis=0)
    lags = np.arange(max_lag + 1)
    covariances = np.array([np.vdot(centred[lag:], centred[: len(rows) - lag]) for lag in lags]) / (len(rows) - lags)
    return covariances / (covariances[0] + 1e-9)


def _decode_silent_bars(features: BeatFeatures, is_downbeat: np.ndarray) -> np.ndarray:
    """Decode the bars again near silent beats, which the structure model skips. Both masks have one value per beat."""
    assert features.pulse is not None
    is_silent = features.pulse.is_silent[features.pulse.is_beat]
    tracker_logits = features.pulse.downbeat_logits[features.pulse.is_beat]
    silent_indices = np.flatnonzero(is_silent)
    indices = np.arange(len(is_silent))
    distances = np.abs(indices - silent_indices[find_nearest_indices(silent_indices, indices)])
    certainty = np.where(distances > MAX_IRREGULAR_BAR_BEATS, np.inf, ~is_silent)
    logits = np.where(is_downbeat, certainty, -certainty) - PRIOR_OFFSET
    return find_downbeats(np.where(np.isinf(tracker_logits), tracker_logits, logits), features.beats_per_bar)


def _estimate_metre_costs(features: BeatFeatures) -> dict[int, float]:
    """Return `METRE_COSTS`, reduced for an uneven metre at whose bar length the rhythm repeats."""
    max_lag = max(METRE_COSTS)
    if features.detail is None or len(features) < 3 * max_lag:
        return METRE_COSTS
    subbeats = features.detail[:, :, :RHYTHM_COLUMNS].reshape(-1, RHYTHM_COLUMNS)
    changes = np.diff(subbeats, axis=0, prepend=subbeats[:1]).reshape(len(features), -1)
    similarity = compute_lag_similarity(changes, max_lag)
    common_similarity = max(similarity[metre] for metre in METRE_COSTS if metre not in UNEVEN_METRES)
    gains = REPETITION_WEIGHT * np.maximum(similarity - common_similarity, 0)
    return {metre: cost - float(gains[metre]) for metre, cost in METRE_COSTS.items()}


def _decode_bar_starts(gains: list[float], metre_costs: Mapping[int, float], irregular_cost: float) -> list[int]:
    """Return the indices of the downbeats that maximize the sum of their `gains` minus all costs, last one first."""
    # totals[padding + t] of a metre is the best score up to beat t if a bar of that metre starts there, plus cost * t.
    # That term makes the scores of earlier bar starts comparable. The padding holds the starts of pickups.
    padding = max(MAX_IRREGULAR_BAR_BEATS, *metre_costs)
    states = [
        (metre, cost, [-np.inf] * (padding - metre) + [-PICKUP_COST * beat for beat in range(metre)])
        for metre, cost in metre_costs.items()
    ]

    end_scores = []
    for beat, gain in enumerate(gains):
        if beat % PROGRESS_INTERVAL_BEATS == 0:
            report_progress()
        # For each metre, the best score of a regular or an irregular bar that ends here.
        scores = [
            max(totals[-metre], max(totals[-MAX_IRREGULAR_BAR_BEATS:]) - irregular_cost) - cost * beat
            for metre, cost, totals in states
        ]
        end_scores.append(scores)
        change_score = max(scores) - METRE_CHANGE_COST
        for score, (_, cost, totals) in zip(scores, states, strict=True):
            totals.append((score if score > change_score else change_score) + gain + cost * beat)

    last_bars = [
        (totals[padding + beat] - cost * len(gains), beat, state_index)
        for state_index, (metre, cost, totals) in enumerate(states)
        for beat in range(max(len(gains) - metre, 0), len(gains))
    ]
    _, beat, state_index = max(last_bars, key=lambda last_bar: last_bar[0])
    bar_starts = []
    while beat >= 0:
        bar_starts.append(beat)
        scores = end_scores[beat]
        if scores[state_index] < max(scores) - METRE_CHANGE_COST:
            state_index = scores.index(max(scores))
        metre, _, totals = states[state_index]
        recent_totals = totals[padding + beat - MAX_IRREGULAR_BAR_BEATS : padding + beat][::-1]
        is_regular = totals[padding + beat - metre] >= max(recent_totals) - irregular_cost
        beat -= metre if is_regular else recent_totals.index(max(recent_totals)) + 1
    return bar_starts
