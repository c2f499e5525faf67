"""The method of McFee and Ellis, "Analyzing song structure with spectral clustering" (ISMIR 2014)."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import entr
from threadpoolctl import threadpool_limits

from ..features.beat_features import BeatFeatures, compute_segment_means, normalize_rows
from ..level import Level, find_run_bounds
from ..progress import report_progress
from ..settings import DEFAULT_SETTINGS, Settings
from .graph import Graph, build_link_graph, build_local_graph, compute_embedding, find_nearest_neighbors
from .hierarchy import Hierarchy

TIMBRE_COLUMN_COUNT = 13
MIN_MEAN_SECTION_SECONDS = 10.0  # A level with shorter sections on average is never chosen automatically.
KMEANS_RESTART_COUNT = 10


def find_hierarchy(beats: BeatFeatures, settings: Settings) -> Hierarchy:
    """Find one level for each number of types from 1 to ``settings.levels``.

    Parameters
    ----------
    beats : BeatFeatures
        At least two rows.
    settings : Settings
        If `types` exceeds `levels`, the last level has that many types.

    Returns
    -------
    Hierarchy
        Its levels need not nest.
    """
    repetition = build_repetition_graph(beats.harmony, settings.neighbor_count, settings.vote_width)
    graph = Graph.from_links(repetition, build_timbre_graph(beats.timbre, settings.neighbor_count), settings.balance)
    embedding = compute_embedding(graph.affinity, max(settings.levels, settings.types or 1))
    type_counts = list(range(1, embedding.shape[1] + 1))
    del type_counts[settings.levels - 1 : -1]
    levels = tuple(_cluster_beats(embedding[:, :type_count], beats.edges) for type_count in type_counts)
    best_index = min(settings.types, len(levels)) - 1 if settings.types else choose_level(levels)
    return Hierarchy(levels, best_index, settings, beats.edges, graph, embedding, np.array([0, len(beats)]))


def label_segments(beats: BeatFeatures, bounds: np.ndarray, settings: Settings) -> np.ndarray:
    """Cluster given segments by their mean embedding, into as many types as `find_hierarchy` would choose.

    Parameters
    ----------
    beats : BeatFeatures
    bounds : np.ndarray of int, shape (s + 1,)
        Boundaries as beat indices, including 0 and ``len(beats)``.
    settings : Settings

    Returns
    -------
    np.ndarray of int, shape (s,)
    """
    hierarchy = find_hierarchy(beats, settings)
    embedding = hierarchy.embedding[:, : settings.types or hierarchy.best_index + 1]
    return _run_kmeans(compute_segment_means(normalize_rows(embedding), bounds), embedding.shape[1])


def build_repetition_graph(
    harmony: np.ndarray, neighbor_count: int | None = None, vote_width: int = DEFAULT_SETTINGS.vote_width
) -> sparse.csr_array:
    """Link mutual nearest neighbors that win a majority vote along their diagonal, with Gaussian weights.

    Parameters
    ----------
    harmony : np.ndarray, shape (n, a)
        Each row is stacked with the previous one.
    neighbor_count : int, optional
        By default 1 + ceil(2 log2 n).
    vote_width : int
        The odd length of the vote in beats.

    Returns
    -------
    scipy.sparse.csr_array, shape (n, n)
    """
    beat_count = len(harmony)
    shape = (beat_count, beat_count)
    stacked = np.hstack([harmony, np.vstack([harmony[:1], harmony[:-1]])])
    neighbors, distances = _find_neighbors(stacked, neighbor_count)
    sources, ranks = np.nonzero(np.isfinite(distances))
    directed = sparse.csr_array((np.ones(len(sources)), (sources, neighbors[sources, ranks])), shape=shape)
    sources, targets = sparse.triu(directed * directed.T).nonzero()

    report_progress()
    # In the time-lag matrix each diagonal is a row, so the vote is a product with a band of ones.
    time_lag = sparse.csr_array((np.ones(len(sources)), (targets - sources, sources)), shape=shape)
    radius = min(vote_width // 2, beat_count - 1)
    band = sparse.diags_array([1.0] * (2 * radius + 1), offsets=range(-radius, radius + 1), shape=shape)
    lags, sources = (time_lag @ band > vote_width / 2).nonzero()
    report_progress()
    is_in_song = sources + lags < beat_count
    targets = (sources + lags)[is_in_song]
    sources = sources[is_in_song]
    weights = _apply_gaussian_kernel(stacked[sources] - stacked[targets], distances)
    return build_link_graph(sources, targets, weights, beat_count)


def build_timbre_graph(timbre: np.ndarray, neighbor_count: int | None = None) -> sparse.csr_array:
    """Link each beat to the next, with Gaussian weights on their timbre.

    Parameters
    ----------
    timbre : np.ndarray, shape (n, b)
        The first `TIMBRE_COLUMN_COUNT` columns are used.
    neighbor_count : int, optional
        The neighbor whose distance sets the kernel's variance. By default 1 + ceil(2 log2 n).

    Returns
    -------
    scipy.sparse.csr_array, shape (n, n)
    """
    timbre = timbre[:, :TIMBRE_COLUMN_COUNT]
    _, distances = _find_neighbors(timbre, neighbor_count)
    return build_local_graph(_apply_gaussian_kernel(np.diff(timbre, axis=0), distances))


def choose_level(levels: Sequence[Level]) -> int:
    """Choose the level with the highest normalized label entropy, among those whose sections are long enough.

    Parameters
    ----------
    levels : sequence of Level

    Returns
    -------
    int
        An index into `levels`.
    """
    return int(np.argmax([_score_level(level) for level in levels]))


def _score_level(level: Level) -> float:
    """Compute the label entropy over its maximum, or 0 for a level of one type or of short sections."""
    durations = np.diff(level.times)
    if level.types == 1 or durations.mean() < MIN_MEAN_SECTION_SECONDS:
        return 0.0
    return entr(np.bincount(level.labels, durations) / durations.sum()).sum() / np.log(level.types)


def _find_neighbors(rows: np.ndarray, neighbor_count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Find the (n, k) neighbor indices and squared distances, with the paper's k if `neighbor_count` is None."""
    return find_nearest_neighbors(rows, neighbor_count or 1 + int(np.ceil(2 * np.log2(len(rows)))))


def _apply_gaussian_kernel(differences: np.ndarray, neighbor_distances: np.ndarray) -> np.ndarray:
    """Weight (links, columns) `differences`, with the mean squared distance to the k-th neighbor as the variance."""
    variance = np.where(np.isfinite(neighbor_distances), neighbor_distances, 0).max(axis=1).mean()
    squared_distances = (differences**2).sum(axis=1)
    # In an exact loop every neighbor is at distance 0, up to rounding.
    variance = max(variance, 1e-9 * squared_distances.max(initial=0)) or 1.0
    return np.exp(-squared_distances / (2 * variance))


def _cluster_beats(embedding: np.ndarray, edges: np.ndarray) -> Level:
    """Cluster an (n, m) embedding into m types, with a boundary at every change of label."""
    labels = _run_kmeans(normalize_rows(embedding), embedding.shape[1])
    bounds = find_run_bounds(labels)
    return Level.from_beat_indices(edges, bounds, labels[bounds[:-1]])


def _run_kmeans(rows: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return a label for each row, from seeded k-means on one thread."""
    # scikit-learn takes longer to import than the default method takes to analyze a song.
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.exceptions import ConvergenceWarning

    def initialize_centers(samples: np.ndarray, center_count: int, random_state: np.random.RandomState) -> np.ndarray:
        report_progress()  # The default initialization, with a cancellation point in each restart.
        return kmeans_plusplus(samples, center_count, random_state=random_state)[0]

    kmeans = KMeans(min(cluster_count, len(rows)), init=initialize_centers, n_init=KMEANS_RESTART_COUNT, random_state=0)
    # The warning reports fewer distinct rows than clusters.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1, "openmp"):
        return kmeans.fit_predict(rows)
