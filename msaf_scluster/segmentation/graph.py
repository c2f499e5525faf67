"""The graph over beats, with repetition and local links, and its Laplacian embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from ..progress import report_progress

BLOCK_CELL_COUNT = 1 << 22  # Distances held at once, so that memory is linear in the beat count.
EXCLUSION_RADIUS_BEATS = 3  # Beats this close to each other cannot be repeats.
MAX_DENSE_BEATS = 400  # Up to this size the dense eigensolver is faster.
EIGENVALUE_SHIFT = -1e-4  # Just below the spectrum, so that the shifted Laplacian is not singular.


@dataclass(frozen=True, eq=False)
class Graph:
    """Symmetric sparse graphs over n beats.

    Attributes
    ----------
    repetition, local : scipy.sparse.csr_array, shape (n, n)
        Links from each beat to its repeats and to the adjacent beats, with weights from 0 to 1.
    transposed : scipy.sparse.csr_array of bool, shape (n, n)
        True for the repetition links to a repeat in another key.
    balance : float or None
        A fixed value of `mu`. None computes it.
    """

    repetition: sparse.csr_array
    local: sparse.csr_array
    transposed: sparse.csr_array
    balance: float | None = None

    @classmethod
    def from_links(cls, repetition: sparse.csr_array, local: sparse.csr_array, balance: float | None = None) -> Self:
        """Build a graph without transposed links.

        Parameters
        ----------
        repetition, local : scipy.sparse.csr_array, shape (n, n)
        balance : float, optional
            A fixed value of `mu`.

        Returns
        -------
        Graph
        """
        return cls(repetition, local, sparse.csr_array(local.shape, dtype=bool), balance)

    @property
    def matrices(self) -> dict[str, sparse.csr_array]:
        """The three matrices by their field names."""
        return {"repetition": self.repetition, "local": self.local, "transposed": self.transposed}

    @property
    def mu(self) -> float:
        """The weight of `repetition` in `affinity`.

        Unless `balance` fixes it, it minimizes ``|mu r - (1 - mu) l|^2`` for the degree vectors r and l, so that a
        random walk takes both kinds of link about equally often.
        """
        if self.balance is not None:
            return self.balance
        if not self.repetition.count_nonzero():
            return 0.0  # The minimum would be at 1, which erases the local graph too.
        local_degrees = self.local.sum(axis=1)
        total_degrees = local_degrees + self.repetition.sum(axis=1)
        return float(local_degrees @ total_degrees / (total_degrees @ total_degrees))

    @property
    def affinity(self) -> sparse.csr_array:
        """The combined (n, n) graph, ``mu * repetition + (1 - mu) * local``."""
        mu = self.mu
        return mu * self.repetition + (1 - mu) * self.local


def find_nearest_neighbors(rows: np.ndarray, k: int, *, radius: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest rows, excluding those within `EXCLUSION_RADIUS_BEATS` of it in time.

    Parameters
    ----------
    rows : np.ndarray, shape (n, columns)
    k : int
        Number of neighbors, reduced to n if it is larger.
    radius : int, optional
        Search only about this many rows on either side. By default all rows are searched.

    Returns
    -------
    indices : np.ndarray of int, shape (n, k)
    squared_distances : np.ndarray, shape (n, k)
        Infinite where a row has fewer than k candidates.
    """
    row_count = len(rows)
    k = min(k, row_count)
    block_count = 1 + (4 * row_count // radius if radius else row_count**2 // BLOCK_CELL_COUNT)
    radius = radius or row_count
    rows = rows - rows.mean(axis=0)
    squared_norms = (rows**2).sum(axis=1)
    indices = []
    distances = []
    for block in np.array_split(np.arange(row_count), block_count):
        report_progress()
        offset = max(block[0] - radius, 0)
        candidates = slice(offset, block[-1] + radius)
        scores = rows[block] @ (-2 * rows[candidates].T)  # With both squared norms added, the squared distance.
        scores += squared_norms[candidates]
        np.put_along_axis(scores, get_excluded_neighbors(block, row_count) - offset, np.inf, axis=1)
        nearest = np.argpartition(scores, k - 1, axis=1)[:, :k]
        indices.append(offset + nearest)
        distances.append(np.maximum(np.take_along_axis(scores, nearest, axis=1) + squared_norms[block, None], 0))
    return np.concatenate(indices), np.concatenate(distances)


def get_excluded_neighbors(beats: np.ndarray, beat_count: int) -> np.ndarray:
    """Return the beats that are too close in time to count as repeats.

    Parameters
    ----------
    beats : np.ndarray of int, shape (k,)
    beat_count : int

    Returns
    -------
    np.ndarray of int, shape (k, 2 * EXCLUSION_RADIUS_BEATS + 1)
        Beat indices, clipped to the song.
    """
    return np.clip(beats[:, None] + np.arange(-EXCLUSION_RADIUS_BEATS, EXCLUSION_RADIUS_BEATS + 1), 0, beat_count - 1)


def build_link_graph(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, beat_count: int
) -> sparse.csr_array:
    """Build a symmetric graph from links that are given in one direction.

    Parameters
    ----------
    sources, targets : np.ndarray of int, shape (links,)
        Beat indices.
    weights : np.ndarray, shape (links,)
    beat_count : int

    Returns
    -------
    scipy.sparse.csr_array, shape (beat_count, beat_count)
    """
    directed = sparse.csr_array((weights, (sources, targets)), shape=(beat_count, beat_count))
    return directed + directed.T


def build_local_graph(weights: np.ndarray) -> sparse.csr_array:
    """Build the path graph that links each beat to the next.

    Parameters
    ----------
    weights : np.ndarray, shape (n - 1,)

    Returns
    -------
    scipy.sparse.csr_array, shape (n, n)
    """
    sources = np.arange(len(weights))
    return build_link_graph(sources, sources + 1, weights, len(weights) + 1)


def compute_embedding(affinity: sparse.csr_array, dimension: int) -> np.ndarray:
    """Compute the bottom eigenvectors of the normalized Laplacian, ``I - D^(-1/2) A D^(-1/2)``.

    Parameters
    ----------
    affinity : scipy.sparse.csr_array, shape (n, n)
        The symmetric graph A.
    dimension : int
        Number of eigenvectors.

    Returns
    -------
    np.ndarray, shape (n, min(dimension, n))
        Columns in order of increasing eigenvalue. The largest entry of each is positive, so signs are reproducible.
    """
    beat_count = affinity.shape[0]
    dimension = min(dimension, beat_count)
    degrees = affinity.sum(axis=1)
    scale = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1)))
    laplacian = (sparse.eye_array(beat_count) - scale @ affinity @ scale).astype(float)
    if beat_count <= MAX_DENSE_BEATS:
        values, vectors = linalg.eigh(laplacian.toarray(), subset_by_index=(0, dimension - 1))
    else:
        initial_vector = np.random.default_rng(0).standard_normal(beat_count)
        factorization = splu((laplacian - EIGENVALUE_SHIFT * sparse.eye_array(beat_count)).tocsc())

        def solve_shifted(vector: np.ndarray) -> np.ndarray:
            report_progress()
            return factorization.solve(vector)

        inverse = LinearOperator(laplacian.shape, solve_shifted, dtype=float)
        values, vectors = eigsh(
            laplacian, dimension, sigma=EIGENVALUE_SHIFT, OPinv=inverse, v0=initial_vector, tol=1e-8
        )
    vectors = vectors[:, np.argsort(values)]
    largest_entries = vectors[np.abs(vectors).argmax(axis=0), np.arange(dimension)]
    return vectors * np.where(largest_entries < 0, -1, 1)
