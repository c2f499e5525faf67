"""Joining the estimates of a recording's parts, and finding close repeats in the same key between parts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...features.beat_features import BeatFeatures, compute_segment_means, normalize_rows
from ...progress import report_progress
from ..graph import Graph
from .estimator import ScoredSegments, SongEstimate
from .similarity import compute_joint_features

EMBEDDING_STEPS = 16  # Time steps in the embedding of a segment. For a probe, one step is a beat.
REMOVED_MEAN_FRACTION = 0.8  # So that an embedding describes the progression rather than the instrumentation.
MIN_MATCH_COSINE = 0.65  # Above this, segments of different parts are the same music.
PROBES_PER_PART = 24  # Passages of each part that are searched for in all others.
MIN_MATCHED_PROBE_FRACTION = 0.35  # Above this, two parts are one piece.
MAX_HOMOGENEOUS_DISTANCE = 0.4  # Between the mean features of two parts. Two different drones are over 1 apart.


@dataclass(frozen=True, eq=False)
class RecordingEstimate:
    """The estimates of the p parts of a recording. A song is a recording of one part.

    Attributes
    ----------
    beats : BeatFeatures
        The recording's n non-silent rows.
    parts : np.ndarray, shape (p + 1,)
        Part boundaries as beat indices, including 0 and n.
    cut_confidence : np.ndarray, shape (p - 1,)
        Boundary confidence of each cut between two parts.
    estimates : list of SongEstimate
        One for each part.
    """

    beats: BeatFeatures
    parts: np.ndarray
    cut_confidence: np.ndarray
    estimates: list[SongEstimate]

    def get_segments(self, by_phrase: bool | list[bool]) -> StitchedSegments:
        """Return the sections or the phrases of all parts.

        Parameters
        ----------
        by_phrase : bool or list of bool
            Whether to take the phrases, for all parts or for each.

        Returns
        -------
        StitchedSegments
        """
        choices = zip(self.estimates, np.broadcast_to(by_phrase, len(self.estimates)), strict=True)
        return StitchedSegments(self, [part.phrases if use_phrases else part.sections for part, use_phrases in choices])

    def concatenate_field(self, name: str) -> np.ndarray:
        """Concatenate a per-beat array over the parts.

        Parameters
        ----------
        name : str
            A field of `SongEstimate`.

        Returns
        -------
        np.ndarray, shape (n, ...)
        """
        return np.concatenate([getattr(part, name) for part in self.estimates])

    def build_graph(self) -> Graph:
        """Build the block-diagonal graph of all parts.

        Returns
        -------
        Graph
        """
        matrices_by_part = [part.graph.matrices.values() for part in self.estimates]
        return Graph(*(sparse.csr_array(sparse.block_diag(blocks)) for blocks in zip(*matrices_by_part, strict=True)))

    @property
    def expected_score(self) -> float:
        """The mean expected F-measure of the parts, weighted by their beat counts."""
        return float(np.average([part.expected_score for part in self.estimates], weights=np.diff(self.parts)))

    def is_homogeneous(self) -> bool:
        """Test whether the recording is one loop or noise that was partitioned only because of its length.

        Returns
        -------
        bool
        """
        if len(self.estimates) == 1 or any(len(part.sections.bounds) > 2 for part in self.estimates):
            return False
        changes = np.diff(compute_segment_means(self.joint_features, self.parts), axis=0)
        return bool(np.linalg.norm(changes, axis=1).max() < MAX_HOMOGENEOUS_DISTANCE)

    def get_piece_labels(self, beat_indices: np.ndarray) -> np.ndarray:
        """Look up the piece of music that each beat belongs to.

        Parameters
        ----------
        beat_indices : np.ndarray, shape (k,)

        Returns
        -------
        np.ndarray, shape (k,)
            Labels that count from 0.
        """
        return self._piece_labels[np.searchsorted(self.parts, beat_indices, side="right") - 1]

    @cached_property
    def joint_features(self) -> np.ndarray:
        """(n, a + b) whitened harmony and timbre."""
        return compute_joint_features(self.beats)

    @cached_property
    def _piece_labels(self) -> np.ndarray:
        """(p,) the piece of each part."""
        return np.zeros(1, dtype=int) if len(self.estimates) == 1 else find_pieces(self.joint_features, self.parts)


class StitchedSegments:
    """The s segments of all parts of a recording.

    Parameters
    ----------
    recording : RecordingEstimate
    parts : list of ScoredSegments
        The segments of each part.

    Attributes
    ----------
    bounds, times : np.ndarray, shape (s + 1,)
        Boundaries as beat indices of the recording, and in seconds.
    function_probability : np.ndarray, shape (s, len(FUNCTIONS) + 1)
    confidence : np.ndarray, shape (s,)
    """

    def __init__(self, recording: RecordingEstimate, parts: list[ScoredSegments]) -> None:
        self._recording = recording
        self._parts = parts
        starts = [offset + part.bounds[:-1] for offset, part in zip(recording.parts[:-1], parts, strict=True)]
        self.bounds = np.append(np.concatenate(starts), recording.parts[-1])
        self.times = recording.beats.edges[self.bounds]
        self.function_probability = np.concatenate([part.function_probability for part in parts])
        self.confidence = np.concatenate([part.confidence for part in parts])
        # A part has no context before its first beat, so the confidence there is that of the cut.
        self.confidence[np.searchsorted(self.bounds, recording.parts[1:-1])] = recording.cut_confidence

    def compute_affinity(self, indices: np.ndarray) -> np.ndarray:
        """Compute the affinity between some of the segments. The full matrix of a long recording would be large.

        Parameters
        ----------
        indices : np.ndarray, shape (k,)
            Increasing segment indices.

        Returns
        -------
        np.ndarray, shape (k, k)
        """
        part_offsets = np.searchsorted(self.bounds, self._recording.parts)
        part_indices = np.searchsorted(part_offsets, indices, side="right") - 1
        blocks = []
        for part in np.unique(part_indices):
            local_indices = indices[part_indices == part] - part_offsets[part]
            blocks.append(self._parts[part].affinity[np.ix_(local_indices, local_indices)])
        return blocks[0] if len(blocks) == 1 else _join_affinity_blocks(self._embeddings[indices], blocks)

    @cached_property
    def _embeddings(self) -> np.ndarray:
        """One unit row for each segment."""
        return _embed_segments(self._recording.joint_features, self.bounds[:-1], self.bounds[1:])


def find_pieces(features: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Group the parts that continue or repeat one another into pieces.

    Probes are matched at every beat, so the result does not depend on where parts or sections were cut.

    Parameters
    ----------
    features : np.ndarray, shape (n, columns)
        From `compute_joint_features`.
    parts : np.ndarray, shape (p + 1,)
        Part boundaries as beat indices. Each part has at least `EMBEDDING_STEPS` beats.

    Returns
    -------
    np.ndarray, shape (p,)
        The label of each part's piece.
    """
    probe_starts = np.linspace(parts[:-1], parts[1:] - EMBEDDING_STEPS, PROBES_PER_PART, axis=1).astype(int).ravel()
    probes = _embed_segments(features, probe_starts, probe_starts + EMBEDDING_STEPS)
    adjacency = []
    for start, stop in pairwise(parts):
        report_progress()
        starts = np.arange(stop - start - EMBEDDING_STEPS + 1)
        passages = _embed_segments(features[start:stop], starts, starts + EMBEDDING_STEPS)
        is_matched = (probes @ passages.T).max(axis=1) > MIN_MATCH_COSINE
        adjacency.append(is_matched.reshape(-1, PROBES_PER_PART).mean(axis=1) > MIN_MATCHED_PROBE_FRACTION)
    _, labels = connected_components(sparse.csr_array(np.array(adjacency)), directed=False)
    return labels


def _embed_segments(features: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Compute a unit row for each range of beats: its mean `features` in each of `EMBEDDING_STEPS` equal steps."""
    report_progress()
    sums = np.pad(features.cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
    step_bounds = np.linspace(starts, stops, EMBEDDING_STEPS + 1, axis=1).astype(int)
    step_starts = step_bounds[:, :-1]
    step_stops = np.maximum(step_bounds[:, 1:], step_starts + 1)
    means = ((sums[step_stops] - sums[step_starts]) / (step_stops - step_starts)[..., None]).astype(np.float32)
    centered = means - REMOVED_MEAN_FRACTION * means.mean(axis=1, keepdims=True)
    return normalize_rows(centered.reshape(len(starts), -1))


def _join_affinity_blocks(embeddings: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """Build one (k, k) affinity matrix from the diagonal `blocks` of consecutive parts.

    A segment outside a part takes the affinities of its closest match in that part, if it has one.
    """
    row_blocks = []
    start = 0
    for block in blocks:
        report_progress()
        members = slice(start, start + len(block))
        cosines = embeddings[members] @ embeddings.T
        has_match = cosines.max(axis=0) > MIN_MATCH_COSINE
        rows = np.maximum(block, np.eye(len(block)))[:, cosines.argmax(axis=0)] * has_match
        rows[:, members] = block
        row_blocks.append(rows)
        start = members.stop
    matrix = np.vstack(row_blocks, dtype=np.float32)
    return np.maximum(matrix, matrix.T)
