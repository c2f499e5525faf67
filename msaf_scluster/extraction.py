"""From frame features to beat features: beat tracking, then pooling on the beats."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .audio.source import AudioSource
from .features.beat_features import SUBBEAT_COUNT, BeatActivity, BeatFeatures, normalize_rows
from .features.frames import FRAME_RATE, TIMBRE_COLUMNS, TIMBRE_FLOOR, Frames, compute_cepstra, extract_frames
from .features.pooling import HARMONY_SUBDIVISIONS, average_between_indices, subdivide_edges
from .features.spectra import BAND_COUNT, BAND_FPS
from .progress import iterate_chunks
from .rhythm.beat_grid import build_beat_grid, compute_pulse
from .rhythm.constraints import NO_CONSTRAINTS, RhythmConstraints
from .threads import limit_blas_threads

BASS_WEIGHT = 0.7  # Relative to the treble.
CHROMA_FLOOR = 0.1  # 40 dB below the reference level, in compressed units. Weaker chroma is not normalized up.
DETAIL_COLUMNS = 20
FRAME_CENTER = 0.5  # Position within frame 0 of the time 0.


def extract_features(source: AudioSource, *, sr: float | None = None) -> BeatFeatures:
    """Compute the beat features of a recording, with tracked beats.

    Parameters
    ----------
    source : path-like, EncodedAudio or ndarray
        The audio.
    sr : float, optional
        Sample rate in Hz of an array.

    Returns
    -------
    BeatFeatures
        With edges from 0 to the duration.
    """
    return compute_beat_features(extract_frames(source, sr=sr))


@limit_blas_threads()
def compute_beat_features(
    frames: Frames,
    beats: ArrayLike | None = None,
    downbeats: ArrayLike | None = None,
    constraints: RhythmConstraints = NO_CONSTRAINTS,
) -> BeatFeatures:
    """Track the beats of a recording, and pool its frame features on them.

    Parameters
    ----------
    frames : Frames
        The frame features.
    beats, downbeats : array-like, optional
        Increasing times in seconds that replace the tracked ones.
    constraints : RhythmConstraints
        The tempo range and metre, if the user gave them.

    Returns
    -------
    BeatFeatures
        With edges from 0 to the duration.
    """
    edges, activity = build_beat_grid(frames, beats, downbeats, constraints)
    return replace(pool_beat_features(frames, edges, activity), beats_per_bar=constraints.beats_per_bar)


@limit_blas_threads()
def pool_beat_features(frames: Frames, edges: np.ndarray, activity: BeatActivity | None = None) -> BeatFeatures:
    """Average frame features between given times.

    Parameters
    ----------
    frames : Frames
        The frame features.
    edges : ndarray, shape (n + 1,)
        Increasing times in seconds.
    activity : BeatActivity, optional
        The beat tracker's output for these rows. By default, the edges count as beats wherever there is a pulse.

    Returns
    -------
    BeatFeatures
        One row for each interval between `edges`.
    """
    row_count = len(edges) - 1
    signal_edges = np.clip(edges - frames.start, 0, frames.stop - frames.start)

    chroma_positions = FRAME_RATE * subdivide_edges(signal_edges, HARMONY_SUBDIVISIONS) + FRAME_CENTER
    chroma = average_between_indices(frames.harmony[frames.signal_rows], chroma_positions, 0.0)
    chroma = normalize_rows(chroma.reshape(row_count, HARMONY_SUBDIVISIONS, 2, 12), CHROMA_FLOOR)
    chroma[:, :, 1] *= BASS_WEIGHT
    harmony = chroma.reshape(row_count, -1)

    silent_timbre = compute_cepstra(np.zeros((1, BAND_COUNT), np.float32), TIMBRE_COLUMNS)
    timbre_positions = FRAME_RATE * signal_edges + FRAME_CENTER
    timbre = average_between_indices(frames.timbre[frames.signal_rows], timbre_positions, silent_timbre)

    magnitudes = np.empty(frames.bands.shape, np.float32)
    for rows in iterate_chunks(len(magnitudes)):
        magnitudes[rows] = np.exp(frames.bands[rows].astype(np.float32)) - TIMBRE_FLOOR
    subbeat_positions = BAND_FPS * subdivide_edges(signal_edges, SUBBEAT_COUNT) + FRAME_CENTER
    subbeat_magnitudes = average_between_indices(magnitudes, subbeat_positions, 0.0).astype(np.float32)
    detail = compute_cepstra(subbeat_magnitudes, DETAIL_COLUMNS).reshape(row_count, SUBBEAT_COUNT, DETAIL_COLUMNS)
    return BeatFeatures(harmony, timbre, edges, detail, activity or compute_pulse(frames, edges))
