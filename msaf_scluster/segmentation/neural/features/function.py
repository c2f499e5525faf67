"""Feature groups for naming sections: the evidence for each function of each of s sections.

Every group has shape (s, len(FUNCTIONS), width), and the function network gives a score to each row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from ....features.beat_features import compute_segment_means
from ....level import CHORUS_INDEX
from ....settings import FUNCTIONS
from ..model import FormPrior
from .pair import Segments

FUNCTION_COUNT = len(FUNCTIONS)
SONG_EDGE = FUNCTION_COUNT  # In a transition: the start of the song as the source, or its end as the target.
CHORUS_COUNT_STATES = 4  # Transitions depend on whether there have been 0, 1, 2 or more runs of choruses.
NETWORK_FLOOR = 1e-3  # Added to a network's probabilities before the logarithm.
CONTEXT_FLOOR = 1e-2  # The same for probabilities that come from other sections.
CONTINUATION_PROBABILITY = 0.8  # That a section keeps the function of the one before, if it has that one's type.


@dataclass(frozen=True, eq=False)
class SectionEvidence:
    """The outputs of the beat and pair networks for the s sections of a song.

    Attributes
    ----------
    segments : Segments
    beat_probability, pair_probability : np.ndarray, shape (s, len(FUNCTIONS))
        Each network's distribution over functions.
    same_type_logits : np.ndarray, shape (s, s)
    """

    segments: Segments
    beat_probability: np.ndarray
    pair_probability: np.ndarray
    same_type_logits: np.ndarray

    @property
    def prior(self) -> FormPrior:
        """The model's statistics of song forms."""
        prior = self.segments.song.model.form_prior
        assert prior is not None
        return prior

    @cached_property
    def affinity(self) -> np.ndarray:
        """(s, s) probability that two sections have one type, with a zero diagonal."""
        return expit(self.same_type_logits) * (1 - np.eye(len(self.same_type_logits)))

    @cached_property
    def own_probability(self) -> np.ndarray:
        """(s, len(FUNCTIONS)) normalized geometric mean of the two networks' distributions."""
        product = (self.beat_probability + NETWORK_FLOOR) * (self.pair_probability + NETWORK_FLOOR)
        return softmax(np.log(product) / 2, axis=1)

    @cached_property
    def type_probability(self) -> np.ndarray:
        """(s, len(FUNCTIONS)) mean of `own_probability` over the sections of each section's type."""
        weights = (self.affinity**2 + np.eye(len(self.affinity))) * self.segments.durations
        return weights @ self.own_probability / weights.sum(axis=1, keepdims=True)


def compute_network_features(evidence: SectionEvidence) -> np.ndarray:
    """Compute the log probabilities from the beat network and from the pair network.

    Parameters
    ----------
    evidence : SectionEvidence

    Returns
    -------
    np.ndarray, shape (s, len(FUNCTIONS), 2)
    """
    return np.log(np.dstack([evidence.beat_probability, evidence.pair_probability]) + NETWORK_FLOOR)


def compute_order_features(evidence: SectionEvidence) -> np.ndarray:
    """Compute the log probability of each function, given all other sections of the song.

    This is the forward-backward algorithm on a hidden Markov model whose state is the number of choruses so far and
    the function. A section's own evidence is omitted from its result.

    Parameters
    ----------
    evidence : SectionEvidence

    Returns
    -------
    np.ndarray, shape (s, len(FUNCTIONS), 1)
    """
    prior = evidence.prior
    initial, transitions, final = _expand_transitions(prior.transitions)
    probability = (evidence.own_probability + evidence.type_probability) / 2
    likelihoods = np.tile(probability / prior.frequencies, CHORUS_COUNT_STATES)
    continuations = CONTINUATION_PROBABILITY * np.diag(evidence.affinity, 1)

    def propagate_message(message: np.ndarray, matrix: np.ndarray, continuation: float) -> np.ndarray:
        result = (1 - continuation) * (message @ matrix) + continuation * message
        return result / result.sum()

    forward = [initial]
    for likelihood, continuation in zip(likelihoods[:-1], continuations, strict=True):
        forward.append(propagate_message(forward[-1] * likelihood, transitions, continuation))
    backward = [final]
    for likelihood, continuation in zip(likelihoods[:0:-1], continuations[::-1], strict=True):
        backward.append(propagate_message(backward[-1] * likelihood, transitions.T, continuation))
    joint = (np.array(forward) * backward[::-1]).reshape(-1, CHORUS_COUNT_STATES, FUNCTION_COUNT).sum(axis=1)
    return np.log(joint / joint.sum(axis=1, keepdims=True) + CONTEXT_FLOOR)[..., None]


def compute_context_features(evidence: SectionEvidence) -> np.ndarray:
    """Compute how each section recurs and how much it is sung, in separate columns for each function.

    Parameters
    ----------
    evidence : SectionEvidence

    Returns
    -------
    np.ndarray, shape (s, len(FUNCTIONS), 6 * len(FUNCTIONS))
    """
    affinity = evidence.affinity
    segments = evidence.segments
    context = np.column_stack(
        [
            np.ones(len(affinity)),
            np.tril(affinity).max(axis=1),
            np.triu(affinity).max(axis=1),
            np.log1p(affinity.sum(axis=1)),
            compute_segment_means(segments.beat_features("beat.voice")[:, :2], segments.bounds),
        ]
    )
    return np.kron(context[:, None], np.eye(FUNCTION_COUNT))


def _expand_transitions(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the initial, transition and final probabilities of the k states, with shapes (k,), (k, k) and (k,)."""
    counts, sources, targets = np.indices((CHORUS_COUNT_STATES, SONG_EDGE + 1, FUNCTION_COUNT))
    starts_chorus = (targets == CHORUS_INDEX) & (sources != CHORUS_INDEX)
    next_counts = np.minimum(counts + starts_chorus, CHORUS_COUNT_STATES - 1)
    matrix = np.zeros((CHORUS_COUNT_STATES, SONG_EDGE + 1, CHORUS_COUNT_STATES * FUNCTION_COUNT))
    matrix[counts, sources, next_counts * FUNCTION_COUNT + targets] = table[..., :FUNCTION_COUNT]
    transitions = matrix[:, :FUNCTION_COUNT].reshape(-1, matrix.shape[2])
    return matrix[0, SONG_EDGE], transitions, table[:, :FUNCTION_COUNT, SONG_EDGE].ravel()
