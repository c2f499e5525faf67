"""Scoring several systems on each track of a dataset, and the statistics over those tracks."""

import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import mir_eval
import numpy as np
from scipy import stats

from ..errors import InputError
from ..formats.annotations import HIERARCHY_NAMESPACES, MULTI_NAMESPACE, Annotations, Layer
from ..formats.datasets import Track
from ..level import Level
from ..text_formatting import escape_spreadsheet_cell, format_count
from ..version import __version__
from .estimates import Estimate, EstimateFiles
from .metrics import FLAT_METRICS
from .scores import (
    Scores,
    compute_beat_scores,
    compute_flat_scores,
    compute_function_accuracy,
    compute_hierarchy_scores,
    match_boundary_confidences,
)

if TYPE_CHECKING:
    from .algorithms import Algorithm

CONFIDENCE_LEVEL = 0.95
CALIBRATION_BIN_COUNT = 5
DIFFERENCE_DECIMALS = 12  # Without rounding, floating-point error would break the ties in a rank test.
AGREEMENT_NAME = "Between annotators"
PLAIN_REFERENCE_NAME = "the reference sections"  # For a file that has neither namespaces nor annotators.
VERSION_TEXT = f"msaf-scluster {__version__}, mir_eval {mir_eval.__version__}"


@dataclass(frozen=True)
class LayerSelector:
    """Selects the reference layers that estimates are scored against.

    Attributes
    ----------
    namespace : str or None
        A JAMS namespace, or its last word, such as "upper". None allows any if there is an `index`, and otherwise
        stands for the namespace of the first annotation.
    index : int or None
        The annotation, counted from 0 as in MSAF, among those in `namespace`. None selects every annotator, and the
        scores are then their means.
    """

    namespace: str | None = None
    index: int | None = 0

    def select_layers(self, annotations: Annotations) -> list[Layer]:
        """Return one layer of `annotations`, or one for each annotator."""
        layers = [layer for layer in annotations.layers if layer.depth is None] or [annotations.get_main_layer()]
        if self.namespace is None and self.index is not None:
            selected = [layer for layer in layers if (layer.number or 0) == self.index]
        else:
            namespace = self.namespace or layers[0].namespace
            available = ", ".join(dict.fromkeys(layer.namespace for layer in layers))
            layers = [layer for layer in layers if f"_{layer.namespace}".endswith(f"_{namespace}")]
            if not layers:
                raise InputError(f"the reference has no layer {namespace}, only {available}")
            selected = layers if self.index is None else layers[self.index : self.index + 1]
        if not selected:
            raise InputError(f"the reference has no annotator {self.index}, only {len(layers)} counted from 0")
        return selected

    def describe_layer(self, layer: Layer) -> str:
        """Return a text such as "segment_salami_upper of annotator 1" for the first selected `layer`."""
        annotator = "(mean over its annotators)" if self.index is None else f"of annotator {layer.annotator}"
        return f"{layer.namespace} {annotator}"


@dataclass(frozen=True)
class Result:
    """One system's result on one track.

    Attributes
    ----------
    scores : dict of str to float
        A metric is absent if the reference lacks what it requires, and NaN if only the estimate does.
    boundary_hits : np.ndarray, shape (boundary_count, 2)
        The rows of `scores.match_boundary_confidences`.
    error : str
        The cause of a failure.
    is_missing : bool
        Whether the system has no file for the track.
    """

    scores: Scores = field(default_factory=dict)
    boundary_hits: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    error: str = ""
    is_missing: bool = False


@dataclass(frozen=True)
class TrackResults:
    """All results on one track.

    Attributes
    ----------
    results : sequence of Result
        In the order of `Evaluation.systems`.
    agreement : Result or None
        The annotators' scores against each other, if there are several.
    reference, reference_levels : str
        Descriptions of the flat and of the hierarchical reference.
    """

    results: Sequence[Result]
    agreement: Result | None = None
    reference: str = ""
    reference_levels: str = ""


@dataclass(frozen=True)
class Evaluation:
    """The systems to compare, and how to score them.

    Attributes
    ----------
    algorithms : sequence of Algorithm
        The systems that are run.
    external_systems : sequence of str
        Names of the systems whose estimates are read from files.
    selector : LayerSelector
        The reference layers.
    trim : bool
        Ignore the first and the last boundary.
    hierarchies : bool
        Score hierarchies too.
    """

    algorithms: Sequence[Algorithm] = ()
    external_systems: Sequence[str] = ()
    selector: LayerSelector = field(default_factory=LayerSelector)
    trim: bool = False
    hierarchies: bool = True

    @property
    def systems(self) -> list[str]:
        """The names of all systems: first the algorithms, then the others."""
        return [*(algorithm.name for algorithm in self.algorithms), *self.external_systems]

    def score_track(self, track: Track, estimate_files: Sequence[EstimateFiles | None] = ()) -> TrackResults:
        """Score every system on one track. Failures are returned as results.

        Parameters
        ----------
        track : Track
        estimate_files : sequence of EstimateFiles or None
            One item for each of `external_systems`.

        Returns
        -------
        TrackResults
        """
        try:
            annotations = track.read()
            layers = self.selector.select_layers(annotations)
        except InputError as error:
            return self.make_failed_results(error)
        results = []
        if self.algorithms:
            from .algorithms import Runner  # Imports MSAF, which is not needed to score files.

            has_functions = any(annotations.get_function_level(layer.annotator) for layer in layers)
            runner = Runner(track, hierarchies=self.hierarchies, functions=has_functions)
            for algorithm in self.algorithms:
                results.append(self._score_system(partial(runner.run_for_references, algorithm), annotations, layers))
        for files in estimate_files:
            if files is None:
                results.append(Result(is_missing=True))
            else:
                results.append(self._score_system(partial(_read_estimates, files), annotations, layers))
        agreement = self._score_agreement(annotations, layers[0].namespace)
        suffixes = {path.suffix.lower() for path in track.references.paths} if track.references else set()
        if len(annotations.layers) == 1 and suffixes.isdisjoint({".jams", ".jamz"}):
            return TrackResults(results, agreement, PLAIN_REFERENCE_NAME, PLAIN_REFERENCE_NAME)
        reference = self.selector.describe_layer(layers[0])
        return TrackResults(results, agreement, reference, _describe_hierarchy(annotations, layers[0]))

    def make_failed_results(self, error: InputError) -> TrackResults:
        """Return the results of a track on which `error` prevented all scoring."""
        return TrackResults([Result(error=str(error))] * len(self.systems))

    def _score_system(
        self, get_estimates: Callable[[list[Level]], list[Estimate]], annotations: Annotations, layers: Sequence[Layer]
    ) -> Result:
        """Return the mean over `layers`. `get_estimates` returns one for each, since "gt" uses their boundaries."""
        try:
            estimates = get_estimates([layer.level for layer in layers])
            pairs = zip(layers, estimates, strict=True)
            return _average_results([self._score_estimate(annotations, layer, estimate) for layer, estimate in pairs])
        except Exception as error:  # MSAF's algorithms raise many types, and each failure is a result to report.
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            return Result(error=f"{prefix}{error}".rstrip(": "))

    def _score_agreement(self, annotations: Annotations, namespace: str) -> Result | None:
        """Score each annotator against each one who is earlier in the file."""
        layers = [layer for layer in annotations.layers if layer.namespace == namespace and layer.depth is None]
        results = []
        for first, second in combinations(layers, 2):
            if math.isfinite(min(first.level.times[-1], second.level.times[-1])):
                estimate = Estimate.from_annotations(annotations, second.annotator)
                estimate = replace(estimate, sections=second.level, beats=None, confidence_level=None, confidence=None)
                results.append(self._score_estimate(replace(annotations, beats=None), first, estimate))
        return _average_results(results) if results else None

    def _score_estimate(self, annotations: Annotations, layer: Layer, estimate: Estimate) -> Result:
        scores: Scores = {}
        if estimate.sections is not None:
            scores |= compute_flat_scores(layer.level, estimate.sections, trim=self.trim)
        reference_functions = annotations.get_function_level(layer.annotator)
        if reference_functions is not None:
            scores["functions"] = np.nan
            if estimate.functions is not None:
                scores["functions"] = compute_function_accuracy(reference_functions, estimate.functions)
        if annotations.beats is not None:
            scores |= compute_beat_scores(annotations.beats, estimate.beats)
        reported_values = {"confidence": estimate.confidence, "seconds": estimate.seconds}
        scores |= {name: value for name, value in reported_values.items() if value is not None}
        if self.hierarchies and estimate.levels:
            levels = annotations.get_hierarchy(layer.annotator)
            scores |= compute_hierarchy_scores(layer.level, estimate.levels, reference_levels=levels, trim=self.trim)
        if estimate.confidence_level is None:
            return Result(scores)
        return Result(scores, match_boundary_confidences(layer.level, estimate.confidence_level))


def _read_estimates(files: EstimateFiles, references: list[Level]) -> list[Estimate]:
    return [files.read_estimate()] * len(references)


def _average_results(results: Sequence[Result]) -> Result:
    """Return the mean of each metric over the `results` that have a value for it."""
    scores = {}
    for metric in dict.fromkeys(metric for result in results for metric in result.scores):
        values = [result.scores.get(metric, math.nan) for result in results]
        values = [value for value in values if not math.isnan(value)]
        scores[metric] = float(sum(values) / len(values)) if values else math.nan
    return Result(scores, np.concatenate([result.boundary_hits for result in results]))


def _describe_hierarchy(annotations: Annotations, layer: Layer) -> str:
    """Return the namespaces of the hierarchy by the annotator of `layer`."""
    namespaces = {each.namespace for each in annotations.layers if each.annotator == layer.annotator}
    if MULTI_NAMESPACE in namespaces:
        return MULTI_NAMESPACE
    return " + ".join(name for name in HIERARCHY_NAMESPACES if name in namespaces) or layer.namespace


class Difference(NamedTuple):
    """A system's paired difference from the first system.

    Attributes
    ----------
    mean : float
    low, high : float
        The Student's t interval of the mean, at `CONFIDENCE_LEVEL`.
    p_value : float
        Of the two-sided Wilcoxon signed-rank test, after Holm's correction.
    """

    mean: float
    low: float
    high: float
    p_value: float


class Calibration(NamedTuple):
    """The reliability of a system's confidences. A value is NaN if there is too little data for it.

    Attributes
    ----------
    auc : float
        The probability that a correct boundary has a higher confidence than an incorrect one.
    max_error : float
        The largest difference between mean confidence and hit rate, over equally filled bins of confidence.
    top_third_score, bottom_third_score : float
        The mean score of the third of the tracks with the highest, and with the lowest, confidence.
    """

    auc: float
    max_error: float
    top_third_score: float
    bottom_third_score: float


@dataclass(frozen=True)
class Comparison:
    """The results of an evaluation on a dataset. Methods take a system as its index in `systems`.

    Attributes
    ----------
    title : str
        The dataset's name.
    evaluation : Evaluation
    tracks : sequence of Track
    track_results : sequence of TrackResults
        One item for each track.
    """

    title: str
    evaluation: Evaluation
    tracks: Sequence[Track]
    track_results: Sequence[TrackResults]

    @cached_property
    def systems(self) -> list[str]:
        """The names of the systems, followed by `AGREEMENT_NAME` if any track has several annotators."""
        has_agreement = any(row.agreement for row in self.track_results)
        return [*self.evaluation.systems, AGREEMENT_NAME] if has_agreement else self.evaluation.systems

    @cached_property
    def results(self) -> list[list[Result]]:
        """For each of `systems`, its result on each track."""
        results = []
        for system in range(len(self.evaluation.systems)):
            results.append(_fill_omitted_scores([row.results[system] for row in self.track_results]))
        if len(self.systems) > len(results):
            results.append([row.agreement or Result() for row in self.track_results])
        return results

    @property
    def reference(self) -> str:
        """A description of the reference layer."""
        description = _summarize_descriptions(row.reference for row in self.track_results)
        return f"{description}, trimmed" if self.evaluation.trim else description

    @property
    def reference_levels(self) -> str:
        """A description of the reference hierarchy."""
        return _summarize_descriptions(row.reference_levels for row in self.track_results)

    def get_scores(self, system: int, metric: str) -> np.ndarray:
        """Return a system's score on each track, or NaN. For "m=5 F3", a track with fewer levels gives its finest."""
        level_match = re.fullmatch(r"m=(\d+) (.*)", metric)

        def get_score(scores: Scores) -> float:
            if level_match and metric not in scores:
                return scores.get(f"m={_count_levels(scores)} {level_match[2]}", np.nan)
            return scores.get(metric, np.nan)

        return np.array([get_score(result.scores) for result in self.results[system]])

    def get_valid_scores(self, system: int, metric: str) -> np.ndarray:
        """Return `get_scores` without the NaNs."""
        scores = self.get_scores(system, metric)
        return scores[~np.isnan(scores)]

    def count_levels(self, system: int) -> int:
        """Return the largest number of levels that a system has on any track: 0 for a flat one."""
        return max(_count_levels(result.scores) for result in self.results[system])

    def compute_differences(self, systems: Iterable[int], metrics: Sequence[str]) -> dict[tuple[int, str], Difference]:
        """Compare systems with the first, over the tracks on which both have a score.

        Parameters
        ----------
        systems : iterable of int
        metrics : sequence of str

        Returns
        -------
        dict of (system, metric) to Difference
            The pairs that have at least two such tracks. They form one family for Holm's correction.
        """
        differences = {}
        for system in systems:
            for metric in metrics:
                samples = self.get_scores(system, metric) - self.get_scores(0, metric)
                samples = samples[~np.isnan(samples)]
                if len(samples) >= 2:
                    differences[system, metric] = _test_paired_differences(samples)
        p_values = apply_holm_correction(np.array([each.p_value for each in differences.values()]))
        pairs = zip(differences.items(), p_values.tolist(), strict=True)
        return {key: difference._replace(p_value=p_value) for (key, difference), p_value in pairs}

    def compute_calibration(self, system: int) -> Calibration:
        """Return the calibration of a system, with F3 as the score of a track."""
        boundary_hits = np.concatenate([result.boundary_hits for result in self.results[system]])
        return compute_calibration(boundary_hits, self.get_scores(system, "confidence"), self.get_scores(system, "F3"))

    def describe_failures(self) -> list[str]:
        """Return a line for each track and error, with the systems that failed."""
        lines = []
        for track, row in zip(self.tracks, self.track_results, strict=True):
            systems_by_error = defaultdict(list)
            for system, result in zip(self.evaluation.systems, row.results, strict=True):
                if result.error:
                    systems_by_error[result.error].append(system)
            lines += [f"{track.name} ({', '.join(names)}): {error}" for error, names in systems_by_error.items()]
        return lines

    def describe_missing_estimates(self) -> list[str]:
        """Return a line for each system that has no file for some tracks, with their names."""
        lines = []
        for system, results in zip(self.systems, self.results, strict=True):
            names = [track.name for track, result in zip(self.tracks, results, strict=True) if result.is_missing]
            if names:
                lines.append(f"{system} has no estimate for {format_count(len(names), 'track')}: {', '.join(names)}")
        return lines

    def format_csv(self) -> str:
        """Return CSV with a row for each track and system, including the failed and the missing ones."""
        rows: list[dict[str, object]] = []
        for index, track in enumerate(self.tracks):
            for system, results in zip(self.systems, self.results, strict=True):
                result = results[index]
                error = "no estimate" if result.is_missing else result.error
                if error or result.scores:
                    reference = self.track_results[index].reference
                    row = {"track": track.name, "algorithm": system, "error": error, "reference": reference}
                    rows.append({**row, **result.scores})
        first_columns = ["track", "algorithm", "error", *FLAT_METRICS, "seconds"]
        columns = dict.fromkeys([*first_columns, *(column for row in rows for column in row), "version"])
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        for cells in rows:
            writer.writerow({column: _format_cell(value) for column, value in cells.items()} | {"version": __version__})
        return text.getvalue()


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values to control the family-wise error rate (Holm, 1979).

    Parameters
    ----------
    p_values : np.ndarray, shape (test_count,)

    Returns
    -------
    np.ndarray, shape (test_count,)
        The i-th smallest value times ``test_count - i``, made monotonic and limited to 1, in the original order.
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def compute_calibration(boundary_hits: np.ndarray, confidences: np.ndarray, scores: np.ndarray) -> Calibration:
    """Measure how well confidences predict correctness.

    Parameters
    ----------
    boundary_hits : np.ndarray, shape (boundary_count, 2)
        The rows of `scores.match_boundary_confidences` for all tracks.
    confidences, scores : np.ndarray, shape (track_count,)
        Each track's confidence and score, or NaN.

    Returns
    -------
    Calibration
    """
    probabilities = boundary_hits[:, 0]
    is_hit = boundary_hits[:, 1] == 1
    auc = max_error = top_score = bottom_score = np.nan
    if len(probabilities) and np.ptp(probabilities):
        pair_count = is_hit.sum() * (~is_hit).sum()
        if pair_count:
            u_test = stats.mannwhitneyu(probabilities[is_hit], probabilities[~is_hit], method="asymptotic")
            auc = u_test.statistic / pair_count
        bin_edges = np.quantile(probabilities, np.arange(1, CALIBRATION_BIN_COUNT) / CALIBRATION_BIN_COUNT)
        bins = np.searchsorted(bin_edges, probabilities)
        max_error = max(abs((probabilities - is_hit)[bins == index].mean()) for index in np.unique(bins))
    is_valid = ~np.isnan(confidences + scores)
    third_count = is_valid.sum() // 3
    if third_count:
        sorted_scores = scores[is_valid][np.argsort(confidences[is_valid], kind="stable")]
        top_score = sorted_scores[-third_count:].mean()
        bottom_score = sorted_scores[:third_count].mean()
    return Calibration(auc, max_error, top_score, bottom_score)


def _test_paired_differences(samples: np.ndarray) -> Difference:
    """Return the statistics of (track_count,) differences, with an uncorrected p-value. It is 1 if all are zero."""
    mean = samples.mean()
    margin = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, len(samples) - 1) * stats.sem(samples)
    rounded = samples.round(DIFFERENCE_DECIMALS)
    p_value = stats.wilcoxon(rounded).pvalue if rounded.any() else 1.0
    return Difference(mean, mean - margin, mean + margin, p_value)


def _fill_omitted_scores(results: list[Result]) -> list[Result]:
    """Score 0 where a system omits functions or beats that it has elsewhere, or skipping hard tracks would pay."""
    metrics = {metric for result in results for metric, value in result.scores.items() if not math.isnan(value)}

    def fill_scores(scores: Scores) -> Scores:
        return {metric: 0.0 if math.isnan(value) and metric in metrics else value for metric, value in scores.items()}

    return [replace(result, scores=fill_scores(result.scores)) for result in results]


def _summarize_descriptions(descriptions: Iterable[str]) -> str:
    """Return the one description that all tracks have, or each with its number of tracks."""
    counts = Counter(filter(None, descriptions)).most_common()
    if len(counts) > 1:
        return " or ".join(f"{description} ({format_count(count, 'track')})" for description, count in counts)
    return counts[0][0] if counts else "no reference"


def _count_levels(scores: Scores) -> int:
    return sum(metric.startswith("m=") and metric.endswith(" F3") for metric in scores)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else str(value)
    return escape_spreadsheet_cell(value)
