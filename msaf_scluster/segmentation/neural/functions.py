"""Decoding: from the probabilities of verse, chorus and the rest to one function for each section."""

import numpy as np

from ...level import NO_FUNCTION, SILENCE_INDEX, renumber_labels
from ...settings import FUNCTIONS
from .boundaries import SILENCE_LOUDNESS

PULSED_INDICES = np.array([index for index, name in enumerate(FUNCTIONS) if name not in ("intro", "outro", "silence")])
SUNG_INDICES = [FUNCTIONS.index(name) for name in ("verse", "pre-chorus", "chorus", "bridge")]
VERSE_INDEX = FUNCTIONS.index("verse")
PRE_CHORUS_INDEX = FUNCTIONS.index("pre-chorus")
BRIDGE_INDEX = FUNCTIONS.index("bridge")
BRIDGE_WEIGHT = 1.5  # Bridges are rare, so they seldom win. This finds a fifth more at the same overall accuracy.
MIN_SPLIT_CONFIDENCE = 0.5  # For a section to keep its function against the others of its type.


def add_no_function_column(
    probability: np.ndarray, loudness: np.ndarray, has_pulse: np.ndarray, song_probability: float
) -> np.ndarray:
    """Move the probability of functions that a segment cannot have to a last column, for no function.

    Parameters
    ----------
    probability : np.ndarray, shape (s, len(FUNCTIONS))
    loudness : np.ndarray, shape (s,)
        In standard deviations from the song's mean. Only a quiet segment can be silence.
    has_pulse : np.ndarray of bool, shape (s,)
        A segment without a pulse, such as an announcement, can only be an intro, an outro or silence.
    song_probability : float
        The probability that the piece has any function other than silence.

    Returns
    -------
    np.ndarray, shape (s, len(FUNCTIONS) + 1)
        Rows that sum to 1.
    """
    silence = probability[:, SILENCE_INDEX] * (loudness < SILENCE_LOUDNESS)
    result = probability.astype(float)
    result[:, SILENCE_INDEX] = 0
    result *= (song_probability * (1 - silence) / (result.sum(axis=1) + 1e-12))[:, None]
    result[np.ix_(~has_pulse, PULSED_INDICES)] = 0
    result[:, SILENCE_INDEX] = silence
    return np.column_stack([result, (1 - result.sum(axis=1)).clip(min=0)])


def is_silence(probability: np.ndarray) -> np.ndarray:
    """Test which segments are silence.

    Parameters
    ----------
    probability : np.ndarray, shape (s, len(FUNCTIONS) + 1)

    Returns
    -------
    np.ndarray of bool, shape (s,)
    """
    return probability[:, SILENCE_INDEX] > 0.5


def decode_functions(
    probability: np.ndarray, labels: np.ndarray, durations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Choose each section's function, such that the sung sections of one type have the same one.

    Parameters
    ----------
    probability : np.ndarray, shape (s, len(FUNCTIONS) + 1)
        The last column is for no function.
    labels : np.ndarray, shape (s,)
        Section types.
    durations : np.ndarray, shape (s,)
        In seconds.

    Returns
    -------
    function_indices : np.ndarray, shape (s,)
        Indices into `FUNCTIONS`, or `NO_FUNCTION`.
    function_confidence : np.ndarray, shape (s,)
        The probability of the chosen function, counting a pre-chorus as a verse, or NaN for `NO_FUNCTION`.
    """
    sung = probability[:, SUNG_INDICES]
    totals = np.zeros((labels.max() + 1, len(SUNG_INDICES)))
    np.add.at(totals, labels, sung * durations[:, None])
    type_fractions = totals / (totals.sum(axis=1, keepdims=True) + 1e-12)
    scores = probability[:, :-1].copy()
    scores[:, SUNG_INDICES] = sung.sum(axis=1, keepdims=True) * type_fractions[labels]
    scores[:, BRIDGE_INDEX] *= BRIDGE_WEIGHT
    scores[:, SILENCE_INDEX] = 2 * is_silence(probability)
    # Annotators often count a pre-chorus as the end of the verse, so their sum competes with the other functions.
    sections = np.arange(len(scores))
    verse_indices = np.where(scores[:, PRE_CHORUS_INDEX] > scores[:, VERSE_INDEX], PRE_CHORUS_INDEX, VERSE_INDEX)
    scores[sections, verse_indices] = scores[:, VERSE_INDEX] + scores[:, PRE_CHORUS_INDEX]
    best = scores.argmax(axis=1)
    verse_probability = probability[:, VERSE_INDEX] + probability[:, PRE_CHORUS_INDEX]
    confidence = np.where(best == verse_indices, verse_probability, probability[sections, best]).clip(max=1)
    has_function = is_silence(probability) | (probability[:, -1] < (1 - probability[:, SILENCE_INDEX]) / 2)
    return np.where(has_function, best, NO_FUNCTION), np.where(has_function, confidence, np.nan)


def split_types_by_function(probability: np.ndarray, labels: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Move a sung section to a new type if it probably has another function than the rest of its type.

    A verse and a chorus over the same chords are similar enough to be clustered together.

    Parameters
    ----------
    probability, labels, durations : np.ndarray
        As for `decode_functions`.

    Returns
    -------
    np.ndarray, shape (s,)
        Labels in order of first appearance.
    """
    own_indices, confidence = decode_functions(probability, np.arange(len(labels)), durations)
    shared_indices, _ = decode_functions(probability, labels, durations)
    indices = np.array([own_indices, shared_indices])
    indices[indices == PRE_CHORUS_INDEX] = VERSE_INDEX
    is_moved = np.isin(indices, SUNG_INDICES).all(axis=0) & (indices[0] != indices[1])
    is_moved &= confidence > MIN_SPLIT_CONFIDENCE
    return renumber_labels(labels * len(FUNCTIONS) + is_moved * indices[0])
