"""Removing silence before the analysis, where it would rescale every feature, and restoring it in the result."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..features.beat_features import MIN_SILENCE_SECONDS, BeatFeatures
from ..level import SILENCE_INDEX, SILENCE_NAME, Level, find_run_bounds
from .graph import Graph

MAX_SILENT_LOUDNESS_FRACTION = 0.05  # Of the range of the loudness, from its minimum.
MAX_SILENT_CONTRAST_FRACTION = 0.02  # Of the mean range of a row of the harmony.
SILENCE_BOUNDARY_CONFIDENCE = 0.9  # Not every annotator marks a boundary between sound and silence.
LEADING_SILENCE_CONFIDENCE = 0.6  # Many count a leading silence as part of the intro.


def find_silence(beats: BeatFeatures) -> np.ndarray:
    """Find the rows in a silence at either end, or in one of at least `MIN_SILENCE_SECONDS`.

    Parameters
    ----------
    beats : BeatFeatures
        Without a `pulse` their scale is unknown, and a silent row is one with minimal loudness and flat harmony.
        For a reduced embedding it is one that was flat before the reduction, by the named feature "embedding_spread".

    Returns
    -------
    np.ndarray of bool, shape (n,)
    """
    if beats.pulse is not None:
        return beats.pulse.is_silent
    if not len(beats):
        return np.zeros(0, dtype=bool)
    contrast = beats.named.get("embedding_spread", np.ptp(beats.harmony, axis=1))
    is_silent = contrast < MAX_SILENT_CONTRAST_FRACTION * contrast.mean()
    if "embedding_spread" not in beats.named:
        is_silent &= beats.loudness < beats.loudness.min() + MAX_SILENT_LOUDNESS_FRACTION * np.ptp(beats.loudness)
    for start, stop in pairwise(find_run_bounds(is_silent)[1:-1]):
        is_silent[start:stop] &= beats.edges[stop] - beats.edges[start] > MIN_SILENCE_SECONDS
    return is_silent


class NonSilentRows:
    """The k rows of a recording of n rows that are not silent, laid end to end.

    Parameters
    ----------
    recording : BeatFeatures

    Attributes
    ----------
    original_edges : np.ndarray, shape (n + 1,)
        The recording's edges in seconds.
    indices : np.ndarray of int, shape (k,)
        Their indices in the recording.
    beats : BeatFeatures
        Their features, with edges from 0 s.
    gaps : np.ndarray of int
        The indices into `beats` before which a silence was removed.
    """

    def __init__(self, recording: BeatFeatures) -> None:
        self.original_edges = recording.edges
        self.indices = np.flatnonzero(~find_silence(recording))
        self.beats = recording.select_rows(self.indices)
        self.gaps = 1 + np.flatnonzero(np.diff(self.indices) > 1)

    def restore_rows(self, values: np.ndarray, fill_value: float | np.ndarray) -> np.ndarray:
        """Insert the silent rows into a per-row array.

        Parameters
        ----------
        values : np.ndarray, shape (k, ...)
        fill_value : float or np.ndarray
            The value of each silent row.

        Returns
        -------
        np.ndarray, shape (n, ...)
        """
        restored = np.full((len(self.original_edges) - 1, *values.shape[1:]), fill_value, dtype=values.dtype)
        restored[self.indices] = values
        return restored

    def restore_graph(self, graph: Graph) -> Graph:
        """Insert the silent rows into a graph, without links.

        Parameters
        ----------
        graph : Graph
            Over the k rows.

        Returns
        -------
        Graph
            Over the n rows.
        """
        shape = (len(self.original_edges) - 1,) * 2
        matrices = {}
        for name, matrix in graph.matrices.items():
            links = matrix.tocoo()
            matrices[name] = sparse.csr_array((links.data, (self.indices[links.row], self.indices[links.col])), shape)
        return replace(graph, **matrices)

    def restore_level(self, level: Level, sections: Level) -> Level:
        """Move a level to the recording's times, and insert its silences.

        Parameters
        ----------
        level : Level
            A level of `beats`, with functions and confidence.
        sections : Level
            The sections of `beats`. Their silences, such as the end of a fade, become silence on every level, so that
            the levels still nest.

        Returns
        -------
        Level
        """
        assert level.function_indices is not None
        assert sections.function_indices is not None
        first_row = self.indices[0]
        last_row = self.indices[-1]
        times = self.beats.edges[:-1]
        segment_indices = level.find_section_indices(times)
        is_silence = sections.function_indices[sections.find_section_indices(times)] == SILENCE_INDEX
        # The index -1 selects the entry for silence that is appended to each field below.
        segment_by_row = self.restore_rows(np.where(is_silence, -1, segment_indices), -1)
        if self.original_edges[first_row] < MIN_SILENCE_SECONDS:
            segment_by_row[:first_row] = segment_by_row[first_row]
        if self.original_edges[-1] - self.original_edges[last_row + 1] < MIN_SILENCE_SECONDS:
            segment_by_row[last_row:] = segment_by_row[last_row]
        bounds = find_run_bounds(segment_by_row)
        sources = segment_by_row[bounds[:-1]]

        confidence = self.restore_rows(level.confidence[segment_indices], SILENCE_BOUNDARY_CONFIDENCE)
        confidence[self.indices[self.gaps]] = SILENCE_BOUNDARY_CONFIDENCE
        confidence[first_row] = LEADING_SILENCE_CONFIDENCE
        confidence[0] = 1.0
        names = [*level.names, SILENCE_NAME]
        function_confidence = level.function_confidence
        return replace(
            Level.from_names(np.append(0.0, self.original_edges[bounds[1:]]), (names[index] for index in sources)),
            function_indices=np.append(level.function_indices, SILENCE_INDEX)[sources],
            start_probability=confidence[bounds[:-1]],
            function_confidence=None if function_confidence is None else np.append(function_confidence, 1.0)[sources],
        )
