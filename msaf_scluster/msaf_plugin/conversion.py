"""Conversion between MSAF's rows, indices and labels and this package's beat features and levels.

Row i of one of MSAF's beat-synchronous matrices ends at ``frame_times[i]``, unless the first beat is at 0, in which
case it starts there. In both cases, index i in a result stands for the time ``frame_times[i]``.
"""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msaf
import numpy as np
from msaf.base import Features, FeatureTypes

from ..errors import InputError
from ..features.beat_features import BeatFeatures, find_nearest_indices, normalize_rows
from ..features.pooling import HARMONY_SUBDIVISIONS, pool_frames, pool_harmony
from ..level import NO_FUNCTION
from ..rhythm.constraints import NO_CONSTRAINTS, RhythmConstraints
from ..segmentation.methods import add_downbeats
from ..settings import DEFAULT_SETTINGS
from . import transforms
from .configuration import FUNCTION_LABEL_NAMES
from .decoding import has_audio_data, load_frames
from .features import LaplacianFeatures, compute_own_beats, read_annotated_downbeats, transpose_frames_if_needed

MIN_CHROMA_NORM = 0.1  # A chroma vector with a smaller norm is not scaled up to 1.
# The scale of `pcp` relative to our own chroma, for each method. "refined" takes the square root of the harmony and
# whitens it, which amplifies the scaled columns again. With a larger scale, its results diverge from `analyze`.
PCP_WEIGHTS = {"refined": 0.02, "paper": 1.0}

type Pooler = Callable[[np.ndarray], BeatFeatures]  # Pools a track's frames between the given edges in seconds.


def select_dataset_features(audio_path: str | os.PathLike[str], features_id: str) -> Features:
    """Select one of MSAF's features for a track of a dataset.

    Parameters
    ----------
    audio_path : path-like
        The track in the dataset's audio directory.
    features_id : str
        A key of `msaf.features_registry`.

    Returns
    -------
    msaf.base.Features
        Features on estimated beats, which use the dataset's cache.
    """
    file_struct = msaf.io.FileStruct(os.fspath(audio_path))
    msaf.utils.ensure_dir(Path(file_struct.features_file).parent)
    return Features.select_features(features_id, file_struct, False, False)


def build_beat_features(
    features: Features, constraints: RhythmConstraints = NO_CONSTRAINTS, method: str = DEFAULT_SETTINGS.method
) -> BeatFeatures:
    """Return the input of the analysis: the first result of `build_features_and_pooler`, with the same parameters."""
    if isinstance(features, LaplacianFeatures):
        return compute_own_beats(features.track, features, constraints)
    return build_features_and_pooler(features, constraints, method)[0]


def build_features_and_pooler(
    features: Features, constraints: RhythmConstraints = NO_CONSTRAINTS, method: str = DEFAULT_SETTINGS.method
) -> tuple[BeatFeatures, Pooler]:
    """Build the input of the analysis, with one of MSAF's features as the harmony.

    Beats and timbre are those of `analyze` or, for a dataset that has only a cache, MSAF's beats and MFCCs. MSAF's
    default, `pcp`, does not separate the bass, so it is combined with our treble and bass chroma if there is audio.

    Parameters
    ----------
    features : msaf.base.Features
        The features of the run.
    constraints : RhythmConstraints
        The given tempo and metre.
    method : str
        The method of the analysis, which determines the weight of `pcp`.

    Returns
    -------
    beats : BeatFeatures
        Rows from 0 to the duration.
    pooler : callable
        Returns the same features between other edges, given in seconds.
    """
    audio_path = features.file_struct.audio_file
    if not has_audio_data(audio_path):
        return _pool_cached_frames(features, constraints)
    from ..extraction import pool_beat_features

    track = load_frames(audio_path, with_pcp=_is_unloaded_default_pcp(features))
    own_beats = compute_own_beats(track, features, constraints)
    frames = _get_frames(features) if track.pcp is None else track.pcp
    frame_edges = _get_frame_edges(features, len(frames))

    def set_harmony(beats: BeatFeatures) -> BeatFeatures:
        harmony = pool_harmony(frames, frame_edges, beats.edges)
        if features.get_id() == "pcp":
            chroma = normalize_rows(harmony.reshape(len(beats), HARMONY_SUBDIVISIONS, -1), MIN_CHROMA_NORM)
            harmony = np.hstack([beats.harmony, PCP_WEIGHTS[method] * chroma.reshape(len(beats), -1)])
        return replace(beats, harmony=harmony)

    def pool_between(edges: np.ndarray) -> BeatFeatures:
        return set_harmony(pool_beat_features(track.frames, edges))

    return _validate_features(set_harmony(own_beats)), pool_between


def to_row_indices(times: np.ndarray, features: Features) -> np.ndarray:
    """Round boundaries to the rows of MSAF's features.

    Parameters
    ----------
    times : np.ndarray, shape (s + 1,)
        Boundaries in seconds, from 0 to the duration.
    features : msaf.base.Features
        The features of the run.

    Returns
    -------
    np.ndarray, shape (s + 1,)
        Non-decreasing indices from 0 to the last row.
    """
    row_times = features.frame_times[: len(features.features)]
    indices = find_nearest_indices(row_times, times)
    indices[[0, -1]] = 0, len(row_times) - 1
    return indices


def to_function_labels(function_indices: np.ndarray | None) -> np.ndarray:
    """Convert the `function_indices` of a level, of shape (s,), to indices into `FUNCTION_LABEL_NAMES`."""
    assert function_indices is not None, "read_settings rejects the methods that classify no functions"
    return np.where(function_indices == NO_FUNCTION, FUNCTION_LABEL_NAMES.index(""), function_indices)


def _is_unloaded_default_pcp(features: Features) -> bool:
    """Return whether `transforms.compute_pcp` can supply the frames of `features`, without beat tracking."""
    return (
        type(features) is msaf.features.PCP
        and getattr(features, "_framesync_features", None) is None
        and transforms.PCP_PARAMETERS.items() <= vars(features).items()
    )


def _pool_cached_frames(features: Features, constraints: RhythmConstraints) -> tuple[BeatFeatures, Pooler]:
    """Pool the cached frames of `features` and the cached MFCCs on the cached beats."""
    harmony = _get_frames(features)
    if constraints.tempo_range:
        raise InputError(f"lap_tempo requires audio to track beats in, and {features.file_struct.audio_file} has none")
    frame_edges = _get_frame_edges(features, len(harmony))
    is_annotated = features.feat_type is FeatureTypes.ann_beatsync
    feature_type = features.feat_type if is_annotated else FeatureTypes.est_beatsync
    mfcc = msaf.features.MFCC(features.file_struct, feature_type, sr=features.sr, hop_length=features.hop_length)
    timbre = _get_frames(mfcc)
    frame_count = min(len(harmony), len(timbre))
    frames = BeatFeatures(harmony[:frame_count], timbre[:frame_count], frame_edges[: frame_count + 1])
    pooler = partial(pool_frames, frames)

    times = mfcc.frame_times
    beat_times = times[(times > 0) & (times < frame_edges[frame_count - 1])]  # MSAF appends the last frame's time.
    beats = _validate_features(pooler(np.unique([0, *beat_times, features.dur])))
    downbeats = read_annotated_downbeats(features) if is_annotated else None
    if downbeats is not None:
        beats = add_downbeats(beats, downbeats[downbeats < features.dur])
    return replace(beats, beats_per_bar=constraints.beats_per_bar), pooler


def _get_frames(features: Features) -> np.ndarray:
    """Return the frame-synchronous matrix of `features`, of shape (frames, columns)."""
    transpose_frames_if_needed(features)
    frame_features = copy.copy(features)
    frame_features.feat_type = FeatureTypes.framesync
    return frame_features.features


def _get_frame_edges(features: Features, frame_count: int) -> np.ndarray:
    """Return the limits in seconds of MSAF's centered frames, of shape (frame_count + 1,)."""
    return (np.arange(frame_count + 1) - 0.5) * features.hop_length / features.sr


def _validate_features(beats: BeatFeatures) -> BeatFeatures:
    """Return `beats`, or raise `InputError` if a user's feature class has produced NaN or infinity."""
    BeatFeatures.from_arrays(beats.harmony, beats.timbre, beats.edges)
    return beats
