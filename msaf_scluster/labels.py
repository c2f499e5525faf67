"""The MSAF segmenter that labels given boundaries."""

import numpy as np
from msaf.algorithms.interface import SegmenterInterface
from msaf.base import Features

from .errors import InputError
from .features.beat_features import BeatFeatures
from .msaf_plugin.configuration import has_function_labels, read_constraints, read_settings
from .msaf_plugin.conversion import build_beat_features, to_function_labels
from .segmentation.methods import classify_segment_functions, label_segments
from .settings import DEFAULT_SETTINGS


class Segmenter(SegmenterInterface):
    """Label the segments between `in_bound_idxs` by section type or by function. No boundary is moved.

    The constructor's parameters are those of `msaf.algorithms.interface.SegmenterInterface`, with the `lap_` keys.
    """

    features: Features | None

    def processFlat(self) -> tuple[np.ndarray, np.ndarray]:
        """Label the given segments.

        Returns
        -------
        indices : np.ndarray, shape (s + 1,)
            `in_bound_idxs`, as indices into the rows of the features.
        labels : np.ndarray, shape (s,)
            Section types numbered by first appearance or, with ``lap_labels="functions"``, indices into `FUNCTIONS`.
        """
        settings = read_settings(self.config, hier=False)
        if self.in_bound_idxs is None:
            raise InputError("the labeller requires boundaries in in_bound_idxs; got None")
        features = self.get_features()
        indices = np.asarray(self.in_bound_idxs, dtype=int)
        times = features.frame_times[indices]
        if has_function_labels(self.config):
            padded_times = np.concatenate([[0], np.minimum(times, features.dur), [features.dur]])
            return indices, self.classify_functions(padded_times)[1:-1]
        return indices, label_segments(self.get_beat_features(), times, settings)

    def classify_functions(self, times: np.ndarray) -> np.ndarray:
        """Classify the function of each segment between `times`.

        Parameters
        ----------
        times : np.ndarray, shape (s + 1,)
            Non-decreasing boundaries in seconds, from 0 to the duration.

        Returns
        -------
        np.ndarray, shape (s,)
            Indices into `FUNCTIONS`, or ``len(FUNCTIONS)`` for a segment without a function.
        """
        settings = read_settings(self.config, hier=False)
        unique_times = np.unique(times)
        function_indices = classify_segment_functions(self.get_beat_features(), unique_times, settings)
        segment_indices = np.searchsorted(unique_times[1:-1], times[:-1], side="right")
        return to_function_labels(function_indices[segment_indices])

    def get_beat_features(self) -> BeatFeatures:
        """Return the input of the analysis, as `BeatFeatures` with rows from 0 to the duration."""
        method = self.config.get("lap_method", DEFAULT_SETTINGS.method)
        return build_beat_features(self.get_features(), read_constraints(self.config), method)

    def get_features(self) -> Features:
        """Return the `features` passed to the constructor, or else those that its other arguments select.

        Returns
        -------
        msaf.base.Features
            The features object, which computes its matrix on first use.
        """
        if self.features is None:
            self.features = Features.select_features(
                self.feature_str, self.file_struct, self.annot_beats, self.framesync
            )
        return self.features
