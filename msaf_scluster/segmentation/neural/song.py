"""One song's candidate repeats, repetition graph and Laplacian embedding, each computed on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ...features.beat_features import BeatFeatures
from ..graph import Graph, build_link_graph, build_local_graph, compute_embedding, get_excluded_neighbors
from .model import Model
from .similarity import ANY_KEY, FOREGROUND, HARMONY, TIMBRE, Similarity

LINKS_PER_BEAT = 12
DIAGONAL_OFFSETS = np.array([-32, -16, -8, -4, -1, 1, 4, 8, 16, 32])  # Beats along a link's diagonal that describe it.
LAG_PERIODS = (2, 3, 4, 8, 16)  # Beats. True repeats tend to lie a whole number of bars apart.
PROBABILITY_EXPONENT = 4  # Suppresses false links, a few of which would merge two sections in the embedding.
MIN_LINK_WEIGHT = 0.02  # Weaker repetition links are dropped. Local links are clipped to it, so the graph is connected.
MIN_KEY_GAIN = 0.15  # Gain in similarity from transposition, above which a link changes key.
EIGENVECTOR_COUNT = 10


@dataclass(frozen=True, eq=False)
class Links:
    """The k best candidate repeats of each of n beats.

    Attributes
    ----------
    match : np.ndarray, shape (n, n)
        Similarity of the 16 beats around two beats, in harmony and timbre.
    targets : np.ndarray, shape (n, k)
        Beat indices at which each row of `match` peaks.
    is_link : np.ndarray of bool, shape (n, k)
        False for the padding where a beat has fewer than k peaks.
    strength : np.ndarray, shape (n, k)
        `match`, relative to the mean over the song of each beat's best match.
    transposed : np.ndarray of bool, shape (n, k)
        Whether the repeat is in another key.
    features : dict of str to np.ndarray, shape (n, k, f)
        The feature groups of the links.
    """

    match: np.ndarray
    targets: np.ndarray
    is_link: np.ndarray
    strength: np.ndarray
    transposed: np.ndarray
    features: dict[str, np.ndarray]

    @classmethod
    def from_similarity(cls, similarity: Similarity) -> Self:
        """Find and describe the candidate repeats.

        Parameters
        ----------
        similarity : Similarity

        Returns
        -------
        Links
        """
        beat_count = len(similarity)
        beats = np.arange(beat_count)[:, None]
        match = 2 * similarity.average_window(HARMONY, -8, 8)
        match += similarity.average_window(TIMBRE, -8, 8)
        match += similarity.average_window(ANY_KEY, 0, 1)
        match /= 4
        targets, score, is_link = _find_row_peaks(match)
        typical_score = score.max(axis=1).mean() + np.float32(0.05)
        strength = score / typical_score
        best_strength = strength.max(axis=1)
        sums = similarity.get_diagonal_sums(beats[..., None] + DIAGONAL_OFFSETS, targets[..., None] + DIAGONAL_OFFSETS)
        sums -= similarity.get_diagonal_sums(beats, targets)[:, :, None]
        means = sums / (DIAGONAL_OFFSETS[:, None] * typical_score).astype(np.float32)
        lags = np.abs(targets - beats)
        lag_histogram = np.bincount(lags.ravel(), (score**2).ravel(), beat_count)
        key_gain = np.take_along_axis(similarity.key_gain, targets, axis=1)
        match_features = np.dstack(
            [
                means[..., HARMONY],
                means[..., TIMBRE],
                means[:, :, [2, 4, 7], ANY_KEY],
                strength,
                2 * (strength - best_strength[:, None]),
                2 * (strength - best_strength[targets]),
                np.full(lags.shape, 2 * typical_score),
                np.sqrt(lag_histogram / (lag_histogram.mean() + 1e-6)).astype(np.float32)[lags] / 2,
                np.log((lags + 1) / 64, dtype=np.float32) / 2,
                np.sign(targets - beats, dtype=np.float32),
                *((np.arange(beat_count) % period == 0)[lags] for period in LAG_PERIODS),
                np.abs(similarity.loudness[targets] - similarity.loudness[beats]).clip(max=3),
                2 * key_gain.clip(min=-0.2),
            ]
        )
        features = {"link.match": match_features, "link.foreground": 1.5 * means[..., FOREGROUND]}
        return cls(match, targets, is_link, strength, key_gain > MIN_KEY_GAIN, features)

    def build_graph(self, probability: np.ndarray, timbre: np.ndarray) -> Graph:
        """Build the graph, with repetition links weighted by probability and strength.

        Parameters
        ----------
        probability : np.ndarray, shape (n, k)
            Probability that each link stays within a section type.
        timbre : np.ndarray, shape (n, b)
            Standardized timbre, which weights the local links.

        Returns
        -------
        Graph
        """
        weights = probability.astype(float) ** PROBABILITY_EXPONENT * self.strength.clip(max=1) ** 2
        sources, ranks = np.nonzero(self.is_link & (weights > MIN_LINK_WEIGHT))
        targets = self.targets[sources, ranks]
        squared_steps = (np.diff(timbre, axis=0).astype(float) ** 2).sum(axis=1)
        local_weights = np.exp(-squared_steps / (2 * np.median(squared_steps) + 1e-9))
        return Graph(
            build_link_graph(sources, targets, weights[sources, ranks] / 2, len(timbre)),
            build_local_graph(local_weights.clip(min=MIN_LINK_WEIGHT)),
            build_link_graph(sources, targets, self.transposed[sources, ranks], len(timbre)),
        )


@dataclass(frozen=True, eq=False)
class Song:
    """The intermediate results from which the feature groups of a song are computed.

    Attributes
    ----------
    beats : BeatFeatures
        The song's n beats.
    model : Model
        Its "links" network weights the graph.
    """

    beats: BeatFeatures
    model: Model

    @cached_property
    def similarity(self) -> Similarity:
        """The self-similarity of the beats."""
        return Similarity.from_beats(self.beats)

    @cached_property
    def links(self) -> Links:
        """The k candidate repeats of each beat."""
        return Links.from_similarity(self.similarity)

    @cached_property
    def link_probability(self) -> dict[str, np.ndarray]:
        """(n, k) probabilities that a link joins sections of the "same_type", and at the "same_place" in them."""
        logits = self.model.predict("links", self.links.features.__getitem__)
        return {name: expit(values) for name, values in logits.items()}

    @cached_property
    def graph(self) -> Graph:
        """The repetition and local graphs."""
        return self.links.build_graph(self.link_probability["same_type"], self.similarity.timbre)

    @cached_property
    def embedding(self) -> np.ndarray:
        """(n, min(n, EIGENVECTOR_COUNT)) bottom eigenvectors of the graph's Laplacian."""
        return compute_embedding(self.graph.affinity, EIGENVECTOR_COUNT)


def _find_row_peaks(match: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (n, k) indices, heights and validity mask of the highest local maxima in each row of `match`.

    A sustained chord also matches one beat early or late, but only the maximum is a repeat.
    """
    beat_count = len(match)
    is_increasing = match[:, 1:] > match[:, :-1]
    is_peak = np.ones((beat_count, beat_count), dtype=bool)
    is_peak[:, 1:] = is_increasing
    is_peak[:, :-1] &= ~is_increasing
    np.put_along_axis(is_peak, get_excluded_neighbors(np.arange(beat_count), beat_count), False, axis=1)
    priority = match + is_peak * np.float32(4)
    targets = np.argpartition(priority, -min(LINKS_PER_BEAT, beat_count), axis=1)[:, -LINKS_PER_BEAT:].copy()
    is_link = np.take_along_axis(is_peak, targets, axis=1)
    return targets, np.take_along_axis(match, targets, axis=1).clip(min=0) * is_link, is_link
