"""Correcting a model's sections with timed lyrics: a chorus repeats its words, and a verse only its music."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from msaf_scluster import FUNCTIONS, Level, Structure
from msaf_scluster.features.beat_features import compute_segment_means, find_nearest_indices
from msaf_scluster.level import NO_FUNCTION
from msaf_scluster.segmentation.neural.functions import decode_functions

MATCH_CHARACTERS = 14  # A repeat of the lyrics has at least this many equal letters in a row.
MIN_REPEAT_SECONDS = 15.0  # A closer repeat lies within one section.
SYLLABLE_RADIUS_SECONDS = 1.2  # A beat this close to a syllable is sung.
SUNG_FRACTION_RANGE = (0.2, 0.55)  # Of the beats of a section that is surely instrumental, and surely sung.
MIN_CONFIDENCE = 0.5
PROBABILITY_FLOOR = 0.02  # Added to the model's probabilities, so that the lyrics can overrule them.
# For each function, its logit when a section is not sung, when its words are new, and when they recur.
LYRICS_LOGITS = {
    "intro": (0, -3, -3),
    "verse": (-6, 0, -2),
    "pre-chorus": (-6, -0.5, -0.5),
    "chorus": (-6, -3, 0),
    "bridge": (-4, 0, -1.5),
    "instrumental": (0, -4, -4),
    "outro": (0, -2, -1),
    "silence": (0, -6, -6),
}


def find_repeated_syllables(times: np.ndarray, syllables: Sequence[str]) -> np.ndarray:
    """Find the syllables that are part of a text that also occurs elsewhere in the song.

    Parameters
    ----------
    times : np.ndarray, shape (k,)
        Increasing times in seconds.
    syllables : sequence of str
        Without spaces or punctuation.

    Returns
    -------
    np.ndarray of bool, shape (k,)
    """
    text = "".join(syllables)
    syllable_indices = np.repeat(np.arange(len(syllables)), [len(syllable) for syllable in syllables])
    offsets_by_text = defaultdict(list)
    for offset in range(len(text) - MATCH_CHARACTERS + 1):
        offsets_by_text[text[offset : offset + MATCH_CHARACTERS]].append(offset)
    is_repeated = np.zeros(len(syllables), dtype=bool)
    for offsets in offsets_by_text.values():
        if np.ptp(times[syllable_indices[offsets]]) > MIN_REPEAT_SECONDS:
            is_repeated[syllable_indices[np.add.outer(offsets, np.arange(MATCH_CHARACTERS))]] = True
    return is_repeated


def label_sections(structure: Structure, times: np.ndarray, syllables: Sequence[str]) -> Level:
    """Choose the function of each estimated section again, given the lyrics.

    Parameters
    ----------
    structure : Structure
        The analysis of the song.
    times : np.ndarray, shape (k,)
        The start of each syllable in seconds.
    syllables : sequence of str

    Returns
    -------
    Level
        The structure's sections. Those that remain doubtful have no function.
    """
    sections = structure.levels[structure.sections_index]
    assert structure.function_probability is not None
    assert sections.function_indices is not None
    bounds = find_nearest_indices(structure.edges, sections.times)
    is_chosen = sections.function_indices[:, None] == np.arange(len(FUNCTIONS))
    prior = (compute_segment_means(structure.function_probability, bounds) + is_chosen) / 2

    midpoints = (structure.edges[:-1] + structure.edges[1:]) / 2
    nearest = find_nearest_indices(times, midpoints)
    is_sung = np.abs(times[nearest] - midpoints) < SYLLABLE_RADIUS_SECONDS
    is_repeated = is_sung & find_repeated_syllables(times, syllables)[nearest]
    sung_fraction, repeated_fraction = compute_segment_means(np.column_stack([is_sung, is_repeated]) * 1.0, bounds).T
    sung = np.interp(sung_fraction, SUNG_FRACTION_RANGE, (0, 1))
    repeated = repeated_fraction / (sung_fraction + 1e-9)
    conditions = np.column_stack([1 - sung, sung * (1 - repeated), sung * repeated])
    logits = conditions @ np.array([LYRICS_LOGITS[name] for name in FUNCTIONS]).T

    probability = softmax(np.log(prior + PROBABILITY_FLOOR) + logits, axis=1)
    with_no_function = np.pad(probability, ((0, 0), (0, 1)))
    function_indices, confidence = decode_functions(with_no_function, sections.labels, np.diff(sections.times))
    function_indices[confidence < MIN_CONFIDENCE] = NO_FUNCTION
    return Level(sections.times, sections.labels, function_indices=function_indices)
