"""This package's features as an MSAF `Features` class, and operations on the rows of any such class."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msaf
import numpy as np
from msaf.base import Features, FeatureTypes
from msaf.exceptions import FeatureTypeNotFound

from ..errors import InputError
from ..rhythm.constraints import NO_CONSTRAINTS, RhythmConstraints
from . import configuration
from .decoding import TrackFrames, load_frames

if TYPE_CHECKING:
    from ..features.beat_features import BeatFeatures

MFCC_SCALE = 40 / np.log(10)  # MSAF's MFCCs are computed from 20 log10(power), and our timbre from ln(magnitude).


class LaplacianFeatures(Features):
    """The features of ``feature="laplacian"``: this package's beats, harmony and timbre. They are never cached.

    Row i starts at ``frame_times[i]``. MSAF takes the last row's time as the last boundary, so a final row of zero
    length is added at the duration. Stock algorithms receive twelve chroma columns, as with `pcp`.

    Parameters
    ----------
    file_struct : msaf.io.FileStruct
        The paths of the track.
    feat_type : msaf.base.FeatureTypes
        Whether the rows are frames, estimated beats or annotated beats.
    """

    def __init__(self, file_struct: Any, feat_type: FeatureTypes) -> None:
        super().__init__(file_struct, msaf.config.sample_rate, msaf.config.hop_size, feat_type)
        self._is_timbre = False

    @classmethod
    def get_id(cls) -> str:
        """Return the value of `feature` that selects this class."""
        return configuration.ALGORITHM_ID

    @cached_property
    def beats(self) -> BeatFeatures:
        """The features on beats, which are the annotated ones if `feat_type` selects them."""
        return compute_own_beats(self.track, self, NO_CONSTRAINTS)

    @property
    def frame_times(self) -> np.ndarray:
        """The start of each row in seconds, of shape (n + 1,). The last value is the duration."""
        if self.feat_type is FeatureTypes.framesync:
            return np.append(self.track.frames.times, self.track.frames.duration)
        return self.beats.edges

    @cached_property
    def features(self) -> np.ndarray:
        """The mean of the frames in each row, of shape (n + 1, columns). The last row is a copy of the previous one."""
        from ..features.beat_features import compute_segment_means

        frames = self.compute_features()
        start_frames = np.minimum(np.searchsorted(self.track.frames.times, self.frame_times[:-1]), len(frames) - 1)
        unique_starts, row_indices = np.unique(start_frames, return_inverse=True)
        means = compute_segment_means(frames, np.append(unique_starts, len(frames)))
        return means[np.append(row_indices, row_indices[-1])]

    def compute_features(self) -> np.ndarray:
        """Return chroma of shape (frames, 12) with a maximum of 1 in each row, or the timbre on MSAF's MFCC scale."""
        if self._is_timbre:
            return MFCC_SCALE * self.track.frames.timbre.astype(float)
        chroma = self.track.frames.harmony.reshape(len(self.track.frames.harmony), -1, 12).sum(axis=1, dtype=float)
        return chroma / np.maximum(chroma.max(axis=1, keepdims=True), np.finfo(float).tiny)

    def make_substitute(self, features_id: str) -> LaplacianFeatures:
        """Return features on the same rows that replace MSAF's `features_id`, which is "pcp" or "mfcc"."""
        substitute = copy.copy(self)
        substitute.__dict__.pop("features", None)
        substitute._is_timbre = features_id == "mfcc"
        return substitute

    @cached_property
    def track(self) -> TrackFrames:
        """The frame features of the audio file."""
        track = load_frames(self.file_struct.audio_file)
        self.dur = track.frames.duration
        return track


def compute_own_beats(track: TrackFrames, features: Features, constraints: RhythmConstraints) -> BeatFeatures:
    """Pool this package's frame features on beats, as `analyze` does.

    Parameters
    ----------
    track : TrackFrames
        The frame features of the track.
    features : msaf.base.Features
        Selects the reference's beats if its `feat_type` is `ann_beatsync`, and our tracked beats otherwise.
    constraints : RhythmConstraints
        The given tempo and metre.

    Returns
    -------
    BeatFeatures
        Rows from 0 to the duration.
    """
    from ..extraction import compute_beat_features

    if features.feat_type is not FeatureTypes.ann_beatsync:
        return track.track_beats(constraints)
    times, _ = features.read_ann_beats()
    if times is None:
        raise FeatureTypeNotFound(f"annot_beats requires annotated beats in {features.file_struct.ref_file}")
    return compute_beat_features(track.frames, np.unique(times), read_annotated_downbeats(features), constraints)


def read_annotated_downbeats(features: Features) -> np.ndarray | None:
    """Return the downbeats in seconds from the reference of `features`, or None if its beats have no bar positions."""
    from ..formats.reading import read_beat_grid

    try:
        return read_beat_grid(features.file_struct.ref_file).downbeats
    except InputError:  # MSAF accepts beats that our reader rejects, such as duplicates.
        return None


def align_to_rows(features: Features, times: np.ndarray) -> np.ndarray:
    """Convert reference boundaries to row indices, as ``boundaries_id="gt"`` does.

    MSAF rounds each time up, because its rows end at their `frame_times`. The rows of `LaplacianFeatures` start there,
    so the nearest one is taken.

    Parameters
    ----------
    features : msaf.base.Features
        The features of the run.
    times : np.ndarray, shape (s + 1,)
        Boundaries in seconds.

    Returns
    -------
    np.ndarray
        Increasing indices into `features.frame_times`, including 0 and the last.
    """
    frame_times = features.frame_times
    if isinstance(features, LaplacianFeatures):
        indices = np.abs(times[:, None] - frame_times).argmin(axis=1)
    else:
        indices = msaf.io.align_times(times, frame_times)
    return np.union1d(indices, [0, len(frame_times) - 1])


def transpose_frames_if_needed(features: Features) -> None:
    """Load `features`, and correct them in place if their class returns librosa's layout, (bands, frames)."""
    _ = features.features
    frames = getattr(features, "_framesync_features", None)
    if frames is None or frames.ndim != 2:
        return
    frame_count = 1 + round(features.dur * features.sr) // features.hop_length
    if frames.shape[1] == frame_count != len(frames):
        features._framesync_features = frames.T
        for beat_kind in ("est", "ann"):
            pool_on_beats(features, beat_kind)


def pool_on_beats(features: Features, beat_kind: str) -> None:
    """Recompute the beat-synchronous matrix of `features` in place, for the `beat_kind` "est" or "ann"."""
    attributes = vars(features)
    frame_indices = np.arange(len(attributes["_framesync_features"]))
    attributes["_framesync_times"] = frame_indices * features.hop_length / features.sr
    matrix, times = features.compute_beat_sync_features(
        attributes[f"_{beat_kind}_beats_frames"], attributes[f"_{beat_kind}_beats_times"], pad=True
    )
    attributes[f"_{beat_kind}_beatsync_features"] = matrix
    attributes[f"_{beat_kind}_beatsync_times"] = times
