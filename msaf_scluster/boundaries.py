"""The MSAF segmenter that finds boundaries, flat and hierarchical."""

import numpy as np

from . import labels
from .level import Level, renumber_labels
from .msaf_plugin.configuration import has_function_labels, read_settings
from .msaf_plugin.conversion import to_function_labels, to_row_indices
from .segmentation import methods
from .segmentation.hierarchy import Hierarchy


class Segmenter(labels.Segmenter):
    """Find sections and their labels by spectral clustering (McFee and Ellis, 2014).

    The constructor's parameters are those of `msaf.algorithms.interface.SegmenterInterface`, with the `lap_` keys.
    """

    def processFlat(self) -> tuple[np.ndarray, np.ndarray]:
        """Segment the track at the level that `lap_flat` selects. If `in_bound_idxs` is given, only label it.

        Returns
        -------
        indices : np.ndarray, shape (s + 1,)
            Boundaries as indices into the rows of the features, from 0 to the last row.
        labels : np.ndarray, shape (s,)
            Section types numbered by first appearance or, with ``lap_labels="functions"``, indices into `FUNCTIONS`.
        """
        if self.in_bound_idxs is not None:
            return super().processFlat()
        (level,) = self.find_levels(hier=False)
        return self._quantize_level(level)

    def processHierarchical(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Segment the track at every level.

        Returns
        -------
        indices, labels : list of np.ndarray
            For each level from coarse to fine, the arrays that `processFlat` describes.
        """
        levels = [self._quantize_level(level) for level in self.find_levels(hier=True)]
        return [indices for indices, _ in levels], [level_labels for _, level_labels in levels]

    def find_hierarchy(self, *, hier: bool) -> Hierarchy:
        """Run the analysis.

        Parameters
        ----------
        hier : bool
            Whether the run is hierarchical, which decides between scluster's keys `num_layers` and `scluster_k`.

        Returns
        -------
        Hierarchy
            All levels with times in seconds, and the beats, functions and confidences.
        """
        settings = read_settings(self.config, hier=hier)
        return methods.find_hierarchy(self.get_beat_features(), settings)

    def find_levels(self, *, hier: bool) -> list[Level]:
        """Run the analysis and select the levels to report.

        Parameters
        ----------
        hier : bool
            Whether to return all levels, from coarse to fine, or only the one that `lap_flat` selects.

        Returns
        -------
        list of Level
            Levels whose times run from 0 to the duration, and whose `labels` are as `processFlat` describes.
        """
        hierarchy = self.find_hierarchy(hier=hier)
        flat_level = self.config.get("lap_flat")
        flat_index = hierarchy.best_index if hier or flat_level is None else hierarchy.resolve_level_index(flat_level)
        levels = hierarchy.levels if hier else [hierarchy.levels[flat_index]]
        if has_function_labels(self.config):
            return [Level(level.times, to_function_labels(level.function_indices)) for level in levels]
        return list(levels)

    def _quantize_level(self, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """Round a level to the rows of the features. A section that contains no row is dropped."""
        indices = to_row_indices(level.times, self.get_features())
        level_labels = level.labels[np.diff(indices) > 0]
        if not has_function_labels(self.config):
            level_labels = renumber_labels(level_labels)
        return np.unique(indices), level_labels
