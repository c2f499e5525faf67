"""Scores of beats, downbeats and tempo on a dataset with annotated beats, for our tracker and librosa's."""

from collections import defaultdict
from pathlib import Path

import librosa
import numpy as np
from mir_eval.beat import f_measure, trim_beats

from msaf_scluster import InputError
from msaf_scluster.audio import decode
from msaf_scluster.extraction import extract_features
from msaf_scluster.formats.annotations import BeatGrid
from msaf_scluster.formats.datasets import find_tracks
from msaf_scluster.rhythm.metre import build_metre, find_downbeat_rows
from msaf_scluster.rhythm.tempo_map import compute_tempo

from ..reporting import ScoreRows

METRICS = ("Beat F", "Downbeat F", "Tempo", "Exact tempo")
TEMPO_TOLERANCE = 0.04  # Relative to the reference tempo.
EXACT_TEMPO_TOLERANCE = 0.01  # Beats per minute.
LIBROSA_SAMPLE_RATE = 22050  # Hz, its default.


def score_dataset(dataset: Path, every: int) -> ScoreRows:
    """Score both trackers on the tracks that have audio and annotated beats.

    Parameters
    ----------
    dataset : Path
        Directory with audio/ and references/.
    every : int
        Stride through the tracks.

    Returns
    -------
    dict of str to list
        For each tracker, the `METRICS` of each track.
    """
    scores: ScoreRows = defaultdict(list)
    for track in find_tracks(dataset)[::every]:
        reference = track.references and track.references.read().beats
        if not (track.audio and reference and len(reference.times) > 1):
            continue
        features = extract_features(track.audio)
        # The structure model is left out, because it was trained on the datasets that have annotated beats.
        metre = build_metre(features, find_downbeat_rows(features, np.zeros(len(features))))
        scores["msaf-scluster"].append(_score_track(reference, *metre))
        tempo, beats = librosa.beat.beat_track(y=decode.load_mono(track.audio, rate=LIBROSA_SAMPLE_RATE), units="time")
        scores["librosa"].append(_score_track(reference, beats, None, np.asarray(tempo).item()))
    if not scores:
        raise InputError(f"{dataset}: no track has both audio and annotated beats")
    return scores


def _score_track(
    reference: BeatGrid, beats: np.ndarray, downbeats: np.ndarray | None, tempo: float | None
) -> list[float]:
    """Return the `METRICS` of times in seconds and a tempo in beats per minute."""
    reference_tempo = compute_tempo(reference.times) or np.nan
    tempo_error = abs((tempo or 0) - reference_tempo)
    f_measures = [_score_times(reference.times, beats), _score_times(reference.downbeats, downbeats)]
    return [*f_measures, tempo_error <= TEMPO_TOLERANCE * reference_tempo, tempo_error <= EXACT_TEMPO_TOLERANCE]


def _score_times(reference: np.ndarray | None, estimate: np.ndarray | None) -> float:
    """Return the F-measure within 70 ms, without the first 5 s, or NaN if either argument is None."""
    if reference is None or estimate is None:
        return np.nan
    estimate = trim_beats(estimate)
    return f_measure(trim_beats(reference), estimate) if len(estimate) else 0.0
