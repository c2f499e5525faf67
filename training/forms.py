"""The prior on song forms, counted in the section annotations of the Harmonix Set (Nieto et al., ISMIR 2019).

The input has one JSON object on each line, whose "sections" are pairs of a start time and a name, lastly "end".
"""

import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from msaf_scluster import FUNCTIONS, InputError
from msaf_scluster.files import prefix_errors_with_path
from msaf_scluster.level import CHORUS_INDEX
from msaf_scluster.segmentation.neural.features.function import (
    CHORUS_COUNT_STATES,
    SONG_EDGE,
)
from msaf_scluster.segmentation.neural.model import FormPrior

NAME_PATTERNS = {  # The first match decides.
    "pre-chorus": "pre.?chorus|build",
    "intro": "intro|opening|fadein",
    "outro": "outro",
    "instrumental": "inst|solo|break|gtr|guitar|transition|riff",
    "chorus": "chorus|refrain",
    "verse": "verse|rap",
    "bridge": "bridge",
    "silence": "silence",
}
TRANSITION_PSEUDOCOUNT = 3  # Added to each transition, summed over the chorus counts.
BACKOFF_COUNT = 10  # The weight, in sections, of those sums in the distribution for one chorus count.


def estimate_form_prior(path: Path) -> FormPrior:
    """Count the transitions between functions. Songs with a name that matches no pattern are skipped.

    Parameters
    ----------
    path : Path
        A JSON Lines file.

    Returns
    -------
    FormPrior
    """
    counts = np.zeros((CHORUS_COUNT_STATES, SONG_EDGE + 1, SONG_EDGE + 1))
    for functions in _read_forms(path):
        chorus_count = 0
        for source, target in pairwise([SONG_EDGE, *functions, SONG_EDGE]):
            counts[chorus_count, source, target] += 1
            if target == CHORUS_INDEX and source != CHORUS_INDEX:
                chorus_count = min(chorus_count + 1, CHORUS_COUNT_STATES - 1)
    if not counts.any():
        raise InputError(f"{path}: has no song whose section names are all known")
    totals = counts.sum(axis=0) + TRANSITION_PSEUDOCOUNT
    return FormPrior(
        transitions=_normalize_counts(counts + BACKOFF_COUNT * _normalize_counts(totals)),
        frequencies=_normalize_counts(totals[:, :SONG_EDGE].sum(axis=0)),
    )


def _read_forms(path: Path) -> list[list[int]]:
    """Return each usable song's sections as indices into `FUNCTIONS`."""
    with prefix_errors_with_path(path):
        lines = path.read_text(encoding="utf-8").splitlines()
    forms = []
    for line in lines:
        names = [name for _, name in json.loads(line)["sections"][:-1]]
        matches = [[key for key, pattern in NAME_PATTERNS.items() if re.search(pattern, name)] for name in names]
        if all(matches):
            forms.append([FUNCTIONS.index(keys[0]) for keys in matches])
    return forms


def _normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Scale `counts` to sum to 1 along the last axis."""
    return counts / counts.sum(axis=-1, keepdims=True)
