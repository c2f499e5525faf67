"""The entry points of segmentation: preparing the features, and dispatching to a method."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct

from ..errors import InputError
from ..features.beat_features import BeatActivity, BeatFeatures, find_varying_columns
from ..features.pooling import HARMONY_SUBDIVISIONS, compute_moving_mean
from ..level import NO_FUNCTION, SILENCE_INDEX, Level, make_missing_field_error, make_single_section, renumber_labels
from ..rhythm.metre import Metre, build_metre, find_downbeat_rows
from ..settings import DURATION_TOLERANCE_SECONDS, FUNCTIONS, LEVEL_NAMES, Settings
from ..threads import limit_blas_threads
from . import paper
from .graph import Graph, build_local_graph
from .hierarchy import Hierarchy
from .neural import method as refined
from .neural.model_file import load_model
from .neural.similarity import PITCH_CLASS_COUNT
from .silence import find_silence

MAX_UNREDUCED_WIDTH = 192  # MSAF's widest feature, the tempogram. A wider matrix is treated as an embedding.
MAX_COMPONENT_COUNT = 64
TIMBRE_COMPONENT_COUNT = 20
SKETCH_WIDTH = 80  # Singular values that are estimated. The last one measures the noise floor.
POWER_ITERATION_COUNT = 3
NOISE_FLOOR_FACTOR = 2.0  # A component's singular value must exceed the noise floor by this factor.
MIN_RELATIVE_SINGULAR_VALUE = 1e-5  # Below this fraction of the largest, a component is float32 rounding.
SMOOTHING_RADIUS_BEATS = 4  # Components are ordered by the variance of their moving mean.


@limit_blas_threads()
def find_hierarchy(beats: BeatFeatures, settings: Settings) -> Hierarchy:
    """Find boundaries and labels at every level.

    Parameters
    ----------
    beats : BeatFeatures
        Rows at a frame rate are pooled first.
    settings : Settings

    Returns
    -------
    Hierarchy
    """
    rows = _prepare_rows(beats)
    is_degenerate = _is_degenerate(rows, settings)
    if settings.method == "paper":
        hierarchy = _build_single_level(rows, settings) if is_degenerate else paper.find_hierarchy(rows, settings)
        hierarchy = replace(hierarchy, **_build_tracker_metre(rows)._asdict())
    else:
        model = load_model(settings.model)  # A damaged file is an error for degenerate input too.
        if is_degenerate:
            hierarchy = _build_degenerate_hierarchy(rows, settings)
        else:
            hierarchy = refined.find_hierarchy(rows, settings, model)
    if len(rows) < len(beats) and beats.voice is None:  # Without audio, the edges of pooled frames are not beats.
        return replace(hierarchy, beats=np.zeros(0), downbeats=np.zeros(0), tempo=None)
    return replace(hierarchy, voice_probability=rows.voice)


def label_segments(beats: BeatFeatures, times: np.ndarray, settings: Settings) -> np.ndarray:
    """Label segments with known boundaries.

    Parameters
    ----------
    beats : BeatFeatures
    times : np.ndarray, shape (s + 1,)
        Non-decreasing boundaries in seconds. A segment shorter than a beat shares the label of a neighbor.
    settings : Settings

    Returns
    -------
    np.ndarray of int, shape (s,)
        Labels in order of first appearance.
    """
    level, indices = _label_on_beats(beats, times, settings)
    return renumber_labels(level.labels[indices])


def classify_segment_functions(beats: BeatFeatures, times: np.ndarray, settings: Settings) -> np.ndarray:
    """Find the functions of segments with known boundaries.

    Parameters
    ----------
    beats : BeatFeatures
    times : np.ndarray, shape (s + 1,)
        Non-decreasing boundaries in seconds.
    settings : Settings
        The method must be "refined".

    Returns
    -------
    np.ndarray of int, shape (s,)
        Indices into `FUNCTIONS`, or `NO_FUNCTION`.
    """
    level, indices = _label_on_beats(beats, times, settings)
    if level.function_indices is None:
        raise make_missing_field_error("functions")
    return level.function_indices[indices]


@limit_blas_threads()
def _label_on_beats(beats: BeatFeatures, times: np.ndarray, settings: Settings) -> tuple[Level, np.ndarray]:
    """Return the labeled level with `times` rounded to beats, and the (s,) index in it of each given segment."""
    beats = _prepare_rows(beats)
    if _is_degenerate(beats, settings):
        return find_hierarchy(beats, settings).levels[0], np.zeros(len(times) - 1, dtype=int)
    starts = np.minimum(beats.find_nearest_edges(times[:-1]), len(beats) - 1)
    bounds = np.unique([0, *starts, *beats.find_nearest_edges(times[-1:]), len(beats)])
    if settings.method == "paper":
        level = Level(beats.edges[bounds], paper.label_segments(beats, bounds, settings))
    else:
        level = refined.label_segments(beats, bounds, settings, load_model(settings.model))
    return level, np.searchsorted(bounds, starts)


def _prepare_rows(beats: BeatFeatures) -> BeatFeatures:
    """Pool frames to the beat rate, and reduce an embedding that a user's MSAF feature class gave as the harmony."""
    rows = beats.pool_to_beat_rate()
    return reduce_harmony(rows) if rows.harmony.shape[1] > HARMONY_SUBDIVISIONS * MAX_UNREDUCED_WIDTH else rows


def _is_degenerate(beats: BeatFeatures, settings: Settings) -> bool:
    """Test for fewer than two rows or constant features. "refined" does not count silent rows, and marks them."""
    is_silent = find_silence(beats) if settings.method == "refined" else np.zeros(len(beats), dtype=bool)
    if np.count_nonzero(~is_silent) < 2:
        return True
    return not (
        is_silent.any() or find_varying_columns(beats.harmony).any() or find_varying_columns(beats.timbre).any()
    )


def _build_single_level(beats: BeatFeatures, settings: Settings) -> Hierarchy:
    """Build a hierarchy of one section, over a path graph."""
    row_count = len(beats)
    level = Level(np.array([0, beats.edges[-1]]), np.zeros(1, dtype=int))
    local = build_local_graph(np.ones(max(row_count - 1, 0)))[:row_count, :row_count]
    graph = Graph.from_links(local * 0, local, settings.balance)
    return Hierarchy((level,), 0, settings, beats.edges, graph, np.ones((row_count, 1)), np.array([0, row_count]))


def _build_degenerate_hierarchy(beats: BeatFeatures, settings: Settings) -> Hierarchy:
    """Build a hierarchy of one section, with every field that the refined method fills."""
    durations = np.diff(beats.edges)
    is_silent = find_silence(beats)
    is_mostly_silent = durations[is_silent].sum() >= durations.sum() / 2
    function_probability = np.full((len(beats), len(FUNCTIONS)), 1 / len(FUNCTIONS))
    function_probability[is_silent] = np.eye(len(FUNCTIONS))[SILENCE_INDEX]
    return replace(
        _build_single_level(beats, settings),
        levels=(make_single_section(beats.edges[-1], SILENCE_INDEX if is_mostly_silent else NO_FUNCTION),),
        named_levels=dict.fromkeys(LEVEL_NAMES, 0),
        expected_score=0.0,
        boundary_probability=np.zeros(len(beats)),
        function_probability=function_probability,
        loudness=np.zeros(len(beats)),
        **_build_tracker_metre(beats)._asdict(),
    )


def _build_tracker_metre(beats: BeatFeatures) -> Metre:
    """Build the beats, downbeats and tempo from the beat tracker's output alone."""
    has_downbeats = beats.pulse is not None and beats.pulse.downbeat_logits.any()
    return build_metre(beats, find_downbeat_rows(beats, np.zeros(len(beats))) & has_downbeats)


@limit_blas_threads()
def prepare_user_features(
    harmony: ArrayLike,
    timbre: ArrayLike | None,
    edges: ArrayLike,
    *,
    downbeats: np.ndarray | None = None,
    loudness: ArrayLike | None = None,
) -> BeatFeatures:
    """Validate the arguments of `segment`, and reduce embeddings to a few components.

    Parameters
    ----------
    harmony : array-like, shape (n, a)
        An embedding if it is wider than `MAX_UNREDUCED_WIDTH`, or if `timbre` is None.
    timbre : array-like, shape (n, b), or None
        An embedding if it is wider than `MAX_UNREDUCED_WIDTH`. None derives it from `harmony`.
    edges : array-like, shape (n + 1,)
        Increasing times in seconds.
    downbeats : np.ndarray, optional
        Increasing times in seconds.
    loudness : array-like, shape (n,), optional
        By default the first column of the timbre or, for an embedding, its slowest component.

    Returns
    -------
    BeatFeatures
    """
    beats = BeatFeatures.from_arrays(harmony, harmony if timbre is None else timbre, edges, loudness)
    if timbre is None or beats.harmony.shape[1] > MAX_UNREDUCED_WIDTH:
        beats = reduce_harmony(beats, derive_timbre=timbre is None)
    if beats.timbre.shape[1] > MAX_UNREDUCED_WIDTH:
        beats = replace(beats, timbre=_to_timbre(compute_slow_components(beats.timbre)))
    return beats if downbeats is None else add_downbeats(beats, downbeats)


def reduce_harmony(beats: BeatFeatures, *, derive_timbre: bool = False) -> BeatFeatures:
    """Replace harmony that is an embedding by its slow components.

    Parameters
    ----------
    beats : BeatFeatures
    derive_timbre : bool
        Whether the same components replace the timbre too.

    Returns
    -------
    BeatFeatures
        With the named feature "embedding_spread", from which silence is found.
    """
    components = compute_slow_components(beats.harmony)
    return replace(
        beats,
        harmony=_to_harmony(components),
        timbre=_to_timbre(components) if derive_timbre else beats.timbre,
        named={**beats.named, "embedding_spread": beats.harmony.std(axis=1)},
    )


def add_downbeats(beats: BeatFeatures, downbeats: np.ndarray) -> BeatFeatures:
    """Fix the bar lines of rows that have no beat tracker output.

    Parameters
    ----------
    beats : BeatFeatures
    downbeats : np.ndarray
        Increasing times in seconds, each moved to the nearest edge. Bars are estimated only before the first and
        after the last.

    Returns
    -------
    BeatFeatures
    """
    if not len(downbeats):
        return beats
    if downbeats[-1] > beats.edges[-1] + DURATION_TOLERANCE_SECONDS:
        raise InputError(f"downbeats run to {downbeats[-1]:g} s, past the last of the edges at {beats.edges[-1]:g} s")
    indices = beats.find_nearest_edges(downbeats)
    logits = np.zeros(len(beats) + 1)
    # Less than a bar before the first downbeat is a pickup, and less than a bar after the last is that bar.
    margin = max(int(np.median(np.diff(indices))) - 1, 0) if len(indices) > 1 else 0
    logits[max(indices[0] - margin, 0) : indices[-1] + margin + 1] = -np.inf
    logits[indices] = np.inf
    return replace(beats, pulse=BeatActivity(np.ones(len(beats), dtype=bool), logits[:-1], find_silence(beats)))


def compute_slow_components(rows: np.ndarray) -> np.ndarray:
    """Reduce an embedding by slow feature analysis, so that the result does not depend on its coordinate system.

    The leading principal components above the noise floor are whitened, and then rotated so that their moving means
    are uncorrelated (Wiskott and Sejnowski, 2002). The result is invariant to rotation, translation and scaling of the
    columns and, if their rank is at most `MAX_COMPONENT_COUNT`, to every injective linear map.

    Parameters
    ----------
    rows : np.ndarray, shape (n, columns)

    Returns
    -------
    np.ndarray, shape (n, k)
        From slow to fast, with k from 1 to `MAX_COMPONENT_COUNT`. Each is scaled by the amplitude of its moving mean,
        and has negative skew, as loudness does.
    """
    if len(rows) < 2 or not find_varying_columns(rows).any():
        return np.zeros((len(rows), 1))
    whitened = _compute_principal_components(rows)
    smoothed = compute_moving_mean(whitened, SMOOTHING_RADIUS_BEATS)
    variances, axes = np.linalg.eigh(smoothed.T @ smoothed)
    components = (whitened @ axes * np.sqrt(np.abs(variances)))[:, ::-1]
    return components * np.where((components**3).sum(axis=0) > 0, -1, 1)


def _compute_principal_components(rows: np.ndarray) -> np.ndarray:
    """Compute the (n, k) leading left singular vectors of the centered `rows` by randomized subspace iteration.

    The random start is over rows, not columns, so even the approximation error is invariant to rotation.
    """
    centered = rows - rows.mean(axis=0)
    centered /= np.ptp(centered)
    basis = np.random.default_rng(0).standard_normal((len(rows), SKETCH_WIDTH))
    for _ in range(POWER_ITERATION_COUNT):
        basis, _ = np.linalg.qr(centered @ (centered.T @ basis))
    vectors, values, _ = np.linalg.svd(basis.T @ centered, full_matrices=False)
    noise_floor = values[-1] if len(values) == SKETCH_WIDTH else 0
    threshold = max(NOISE_FLOOR_FACTOR * noise_floor, MIN_RELATIVE_SINGULAR_VALUE * values[0])
    # If no component stands out, as in whitened features, none can be called noise either.
    component_count = np.count_nonzero(values > threshold) or len(values)
    return basis @ vectors[:, : min(component_count, MAX_COMPONENT_COUNT)]


def _to_harmony(components: np.ndarray) -> np.ndarray:
    """Mix (n, k) components into columns of similar variance, with a width that is not taken for pitch classes."""
    padding = int(components.shape[1] % PITCH_CLASS_COUNT == 0)
    return dct(components, type=4, n=components.shape[1] + padding, norm="ortho")


def _to_timbre(components: np.ndarray) -> np.ndarray:
    """Keep the slowest of (n, k) components as the loudness, and mix the next ones into columns of similar variance.

    The mixing preserves their relative scales when the method standardizes each column.
    """
    if components.shape[1] == 1:
        return components
    return np.hstack([components[:, :1], dct(components[:, 1:TIMBRE_COMPONENT_COUNT], type=4, norm="ortho")])
