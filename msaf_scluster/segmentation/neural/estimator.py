"""Running the networks on one song: its downbeats, sections and phrases, and how these are related."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from ...features.beat_features import compute_segment_means
from ...level import SILENCE_INDEX
from ...rhythm.metre import find_downbeat_rows, get_beat_mask
from ..graph import Graph
from .boundaries import (
    add_boundaries,
    compute_expected_f_measure,
    compute_phrase_confidence,
    compute_section_confidence,
    find_allowed_starts,
    snap_to_downbeats,
)
from .features import make_feature_source
from .features.function import SectionEvidence
from .features.pair import Segments
from .functions import add_no_function_column
from .song import Song

MIN_SONG_BEAT_FRACTION = 0.5  # Of the rows, that must be beats for a piece to be a song.
MIN_SECTION_BEAT_FRACTION = 0.25  # The same for a section to be more than an intro or an outro.
SUNG_MEAN_VOICE_RANGE = (0.1, 0.25)  # Mean voice probabilities of a surely instrumental and a surely sung piece.
DEFAULT_SUNG_PROBABILITY = 0.33  # For features that have no voice probabilities.
# A clip lacks the repeats that confirm a boundary, so its threshold is scaled, by interpolation over its duration.
CLIP_DURATIONS_SECONDS = (90, 120)
CLIP_THRESHOLD_FACTORS = (0.86, 1)


class ScoredSegments(NamedTuple):
    """A division of a song into s segments.

    Attributes
    ----------
    bounds : np.ndarray, shape (s + 1,)
        Boundaries as beat indices, including 0 and the beat count.
    affinity : np.ndarray, shape (s, s)
        Above 0.5 where two segments should have the same label.
    function_probability : np.ndarray, shape (s, len(FUNCTIONS) + 1)
        The last column is for no function.
    confidence : np.ndarray, shape (s,)
        Probability that an annotator marks a boundary within 3 s of each start.
    """

    bounds: np.ndarray
    affinity: np.ndarray
    function_probability: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True, eq=False)
class SongEstimate:
    """What is kept of a song of n beats once its (n, n) matrices are freed.

    Attributes
    ----------
    sections, phrases : ScoredSegments
        The phrase boundaries include the section boundaries.
    by_phrase : bool
        Whether the best level is the phrases.
    is_downbeat : np.ndarray of bool, shape (n,)
    boundary_probability : np.ndarray, shape (n,)
        Probability that a section starts on each beat.
    function_probability : np.ndarray, shape (n, len(FUNCTIONS))
        The beat network's distribution over functions.
    expected_score : float
        Expected boundary F-measure of the best level.
    loudness : np.ndarray, shape (n,)
        In standard deviations from the mean.
    graph : Graph
    embedding : np.ndarray, shape (n, m)
        Bottom eigenvectors of the graph's Laplacian.
    """

    sections: ScoredSegments
    phrases: ScoredSegments
    by_phrase: bool
    is_downbeat: np.ndarray
    boundary_probability: np.ndarray
    function_probability: np.ndarray
    expected_score: float
    loudness: np.ndarray
    graph: Graph
    embedding: np.ndarray


class Estimator:
    """Runs the networks on a song, and applies the model's thresholds to their outputs.

    Parameters
    ----------
    song : Song
        The beat features and the model.
    """

    def __init__(self, song: Song) -> None:
        self.song = song
        self.thresholds = song.model.thresholds
        self.features = make_feature_source(song)

    @cached_property
    def logits(self) -> dict[str, np.ndarray]:
        """The beat network's outputs by name, with one row for each beat."""
        return self.song.model.predict("beats", self.features, self.song.links.targets, self.song.links.is_link)

    def estimate_structure(self, known_bounds: np.ndarray, *, add_sections: bool = True) -> SongEstimate:
        """Find and score the sections and the phrases.

        Parameters
        ----------
        known_bounds : np.ndarray
            Known section boundaries as beat indices, including 0 and the beat count.
        add_sections : bool
            Whether to look for more section boundaries.

        Returns
        -------
        SongEstimate
        """
        edges = self.song.beats.edges
        section_start = self.section_start_probability
        phrase_start = self._compute_start_probability("phrase_start")
        bounds = self.find_section_bounds(known_bounds) if add_sections else known_bounds
        evidence = self.collect_evidence(bounds)
        affinity, function_probability = self._score_sections(evidence)
        phrase_bounds = add_boundaries(bounds, phrase_start, self.thresholds["phrase"], edges)
        parents = np.searchsorted(bounds, phrase_bounds[:-1], side="right") - 1

        section_confidence = compute_section_confidence(
            section_start, bounds, affinity, evidence.beat_probability, edges, self.thresholds
        )
        phrase_confidence = compute_phrase_confidence(phrase_start, edges, self.thresholds)
        phrase_confidence = np.maximum(section_confidence, phrase_confidence)
        if self.by_phrase:
            # The choice may be wrong, and an annotator who marks sections confirms few phrase boundaries.
            fraction = self._phrase_fraction
            phrase_confidence = fraction * phrase_confidence + (1 - fraction) * section_confidence
            start = fraction * phrase_start + (1 - fraction) * section_start
            expected_score = compute_expected_f_measure(phrase_bounds, start, phrase_confidence, edges)
        else:
            expected_score = compute_expected_f_measure(bounds, section_start, section_confidence, edges)
        literal_affinity = Segments(self.song, phrase_bounds, self.features).compute_literal_affinity()
        return SongEstimate(
            sections=ScoredSegments(bounds, affinity, function_probability, section_confidence[bounds[:-1]]),
            phrases=ScoredSegments(
                phrase_bounds,
                literal_affinity + 0.5 - self.thresholds["same_phrase"],
                function_probability[parents],
                phrase_confidence[phrase_bounds[:-1]],
            ),
            by_phrase=self.by_phrase,
            is_downbeat=self.is_downbeat,
            boundary_probability=section_start.clip(max=1),
            function_probability=self._beat_function_probability,
            expected_score=expected_score * self._pulse_strength,
            loudness=self.song.similarity.loudness,
            graph=self.song.graph,
            embedding=self.song.embedding,
        )

    def find_section_bounds(self, known_bounds: np.ndarray) -> np.ndarray:
        """Add the peaks of the section start probability to known boundaries.

        Parameters
        ----------
        known_bounds : np.ndarray
            Beat indices, including 0 and the beat count.

        Returns
        -------
        np.ndarray
            Increasing beat indices.
        """
        edges = self.song.beats.edges
        factor = np.interp(edges[-1] - edges[0], CLIP_DURATIONS_SECONDS, CLIP_THRESHOLD_FACTORS)
        threshold = float(self.thresholds["section"] * factor)
        return add_boundaries(known_bounds, self.section_start_probability, threshold, edges)

    def collect_evidence(self, bounds: np.ndarray) -> SectionEvidence:
        """Run the pair network on sections, and average the beat network's functions over them.

        Parameters
        ----------
        bounds : np.ndarray
            Section boundaries as beat indices, including 0 and the beat count.

        Returns
        -------
        SectionEvidence
        """
        segments = Segments(self.song, bounds, self.features)
        pair_features = make_feature_source(segments)
        fractions = (segments.durations / segments.durations.sum()).astype(np.float32)
        logits = self.song.model.predict("pairs", lambda name: pair_features(name)[None], fractions[None])
        return SectionEvidence(
            segments,
            beat_probability=compute_segment_means(self._beat_function_probability, bounds),
            pair_probability=softmax(logits["function"][0].diagonal().T, axis=1),
            same_type_logits=logits["same_type"][0],
        )

    @cached_property
    def is_downbeat(self) -> np.ndarray:
        """(n,) whether each beat starts a bar. A likely boundary is evidence of a downbeat."""
        start_probability = expit(self.logits["phrase_start" if self.by_phrase else "section_start"])
        logits = self.logits["downbeat"] + self.thresholds["boundary_odds"] * start_probability**2
        return find_downbeat_rows(self.song.beats, logits)

    @cached_property
    def section_start_probability(self) -> np.ndarray:
        """(n,) probability that a section starts on each beat."""
        return self._compute_start_probability("section_start")

    @cached_property
    def phrase_probability(self) -> float:
        """Probability that annotators describe the piece by its phrases."""
        piece_logit = self.song.model.predict("piece", self.features)["by_phrase"]
        weight = self.thresholds["piece_opinion"]
        return float(expit(weight * piece_logit + (1 - weight) * self.logits["by_phrase"].mean()))

    @cached_property
    def song_probability(self) -> float:
        """Probability that the piece has verses or choruses: it has a pulse, and is sung or in a popular style."""
        voice = self.song.beats.voice
        sung_probability = DEFAULT_SUNG_PROBABILITY
        if voice is not None:
            sung_probability = float(np.interp(voice.mean(), SUNG_MEAN_VOICE_RANGE, (0, 1)))
        return (1 - self._phrase_fraction * (1 - sung_probability)) * self._pulse_strength**2

    @property
    def by_phrase(self) -> bool:
        """Whether the best level is the phrases."""
        return self.phrase_probability > self.thresholds["by_phrase"]

    @property
    def _pulse_strength(self) -> float:
        """1 for music, falling to 0 for speech and noise."""
        return min(float(get_beat_mask(self.song.beats).mean()) / MIN_SONG_BEAT_FRACTION, 1.0)

    @cached_property
    def _beat_function_probability(self) -> np.ndarray:
        """(n, len(FUNCTIONS)) from the beat network alone."""
        return softmax(self.logits["function"], axis=1)

    @property
    def _phrase_fraction(self) -> float:
        """The fraction of annotators who mark phrases, which is 0.5 where `by_phrase` is at its threshold."""
        return float(expit(logit(self.phrase_probability) - logit(self.thresholds["by_phrase"])))

    def _compute_start_probability(self, output: str) -> np.ndarray:
        """Convert an `output` to (n,) probabilities, snapped to downbeats except in silence and without a pulse."""
        beats = self.song.beats
        is_silence = self.logits["function"].argmax(axis=1) == SILENCE_INDEX
        is_exempt = is_silence | np.roll(is_silence, 1) | ~get_beat_mask(beats)
        snapped = snap_to_downbeats(expit(self.logits[output]), self.is_downbeat, is_exempt)
        return snapped * find_allowed_starts(self.song.similarity.loudness, beats.edges)

    def _score_sections(self, evidence: SectionEvidence) -> tuple[np.ndarray, np.ndarray]:
        """Compute the `affinity` and the `function_probability` of `ScoredSegments`."""
        bounds = evidence.segments.bounds
        probability = softmax(self.song.model.predict("functions", make_feature_source(evidence))["function"], axis=1)
        song_probability = self.song_probability * (len(bounds) > 2)
        affinity = expit(evidence.same_type_logits) + 0.5 - self.thresholds["same_type"]
        loudness = compute_segment_means(self.song.similarity.loudness, bounds)
        beat_fraction = compute_segment_means(get_beat_mask(self.song.beats).astype(float), bounds)
        has_pulse = beat_fraction > MIN_SECTION_BEAT_FRACTION
        return affinity, add_no_function_column(probability, loudness, has_pulse, song_probability)
