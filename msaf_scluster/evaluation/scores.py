"""The scores of one estimate against one reference. This module does not import MSAF.

mir_eval computes the hit rates and the beat scores. Its label and hierarchy metrics process every frame, or every pair
of frames. Here, equivalent frames are counted together, which gives the same values in far less time and memory.
"""

import warnings
from collections.abc import Sequence

import mir_eval
import numpy as np
from scipy.special import entr

from ..errors import InputError
from ..formats.annotations import BeatGrid
from ..level import NO_FUNCTION, Level
from ..settings import FUNCTIONS
from .metrics import FLAT_METRICS

HIT_WINDOWS_SECONDS = {"0.5": 0.5, "3": 3.0}
FRAME_SECONDS = 0.1  # The default of mir_eval, and so of MSAF.
T_WINDOW_SECONDS = 15.0  # As in MSAF's t_measure15.
MAX_ROUNDING_GAP_SECONDS = 1.0  # An estimate that ends at least this long before its reference is padded.
MAX_DURATION_RATIO = 10  # Between a reference and an estimate. Above it, one of them is not in seconds.
PLACEHOLDER_LABELS = {"", "-1", "@"}  # MSAF returns -1 where no labeler ran, and saves it as "@".
PADDING_LABEL = "__T_MAX"  # As in mir_eval. It has capitals, so it differs from every lowercased label.

type Scores = dict[str, float]


def compute_flat_scores(reference: Level, estimate: Level, *, trim: bool = False) -> Scores:
    """Score one segmentation.

    Parameters
    ----------
    reference, estimate : Level
        The segmentations. See `align_levels` for different durations.
    trim : bool
        Ignore the first and the last boundary.

    Returns
    -------
    dict of str to float
        The boundary hit rates and, if both sides have labels, the pairwise and NCE scores. The keys are those of
        `metrics.METRIC_HEADINGS`.
    """
    has_labels = _has_labels(reference) and _has_labels(estimate)
    reference, estimate = align_levels(reference, estimate)
    scores = _compute_level_scores(reference, estimate, trim, FRAME_SECONDS, has_labels)
    if has_labels:
        entropies = _compute_nce_scores(_count_label_frames(reference, estimate, FRAME_SECONDS))
        scores |= zip(("NCE over", "NCE under", "NCE"), entropies, strict=True)
    return scores


def compute_hierarchy_scores(
    reference: Level,
    levels: Sequence[Level],
    *,
    reference_levels: Sequence[Level] = (),
    trim: bool = False,
    frame_seconds: float = FRAME_SECONDS,
) -> Scores:
    """Score a hierarchy.

    Parameters
    ----------
    reference : Level
        The reference for "L" and for the scores of single levels.
    levels : sequence of Level
        The estimate, from coarse to fine.
    reference_levels : sequence of Level
        The reference for "T" and, if there are several, for "L levels". By default `reference` alone.
    trim : bool
        As for `compute_flat_scores`.
    frame_seconds : float
        Frame length of the label and hierarchy metrics.

    Returns
    -------
    dict of str to float
        "T", "L" and "L levels", and each of `FLAT_METRICS` at the best level ("oracle F3") and at the m-th ("m=2 F3").
    """
    has_labels = _has_labels(reference) and any(map(_has_labels, levels))
    reference, _ = align_levels(reference, levels[0])
    end = reference.times[-1]
    levels = [_adjust_end(level, end, pad=True) for level in levels]
    reference_levels = [_adjust_end(level, end, pad=False) for level in reference_levels or [reference]]

    levels_by_size = sorted(levels, key=lambda level: len(level.times))
    scores = {"T": compute_t_measure(reference_levels, levels_by_size, frame_seconds)}
    if has_labels:
        scores["L"] = compute_l_measure([reference], levels, frame_seconds)
        if len(reference_levels) > 1:
            scores["L levels"] = compute_l_measure(reference_levels, levels, frame_seconds)
    scores_by_level = [_compute_level_scores(reference, level, trim, frame_seconds, has_labels) for level in levels]
    metrics = [metric for metric in FLAT_METRICS if metric in scores_by_level[0]]
    for metric in metrics:
        scores[f"oracle {metric}"] = max(level_scores[metric] for level_scores in scores_by_level)
    for level_number, level_scores in enumerate(scores_by_level, 1):
        scores |= {f"m={level_number} {metric}": level_scores[metric] for metric in metrics}
    return scores


def compute_function_accuracy(reference: Level, estimate: Level) -> float:
    """Score the section functions. As is usual in the field, a pre-chorus counts as a verse.

    Parameters
    ----------
    reference, estimate : Level
        Both must have functions. Where the estimate is padded, it has none.

    Returns
    -------
    float
        The fraction of the time with a reference function in which the estimate agrees. NaN if there is no such time.
    """
    aligned_reference, aligned_estimate = align_levels(reference, estimate)
    times = np.union1d(aligned_reference.times, aligned_estimate.times)
    expected = _sample_functions(reference, times[:-1])
    actual = _sample_functions(estimate, times[:-1])
    if aligned_estimate.names[-1] == PADDING_LABEL:
        actual[times[:-1] >= estimate.times[-1]] = NO_FUNCTION
    is_scored = expected != NO_FUNCTION
    if not is_scored.any():
        return np.nan
    return float(np.average((expected == actual)[is_scored], weights=np.diff(times)[is_scored]))


def compute_beat_scores(reference: BeatGrid, estimate: BeatGrid | None) -> Scores:
    """Score beats and downbeats by mir_eval's F-measure: within 70 ms, after the first 5 s.

    Parameters
    ----------
    reference : BeatGrid
    estimate : BeatGrid or None

    Returns
    -------
    dict of str to float
        "beats", and "downbeats" if the reference has them. A value is NaN if the estimate lacks those times.
    """
    scores = {"beats": _compute_beat_f_measure(reference.times, None if estimate is None else estimate.times)}
    if reference.downbeats is not None:
        downbeats = None if estimate is None else estimate.downbeats
        scores["downbeats"] = _compute_beat_f_measure(reference.downbeats, downbeats)
    return scores


def match_boundary_confidences(reference: Level, estimate: Level) -> np.ndarray:
    """Pair the confidence of each inner boundary of `estimate` with its correctness.

    Parameters
    ----------
    reference, estimate : Level
        The estimate must have confidences.

    Returns
    -------
    np.ndarray, shape (section_count - 1, 2)
        The confidence, and 1 if `reference` has a boundary within 3 s or else 0.
    """
    distances = np.abs(estimate.times[1:-1, None] - reference.times).min(axis=1)
    return np.column_stack([estimate.confidence[1:], distances <= HIT_WINDOWS_SECONDS["3"]])


def align_levels(reference: Level, estimate: Level) -> tuple[Level, Level]:
    """Give two levels one end time: the reference's, or the estimate's if the reference's last section is open.

    A longer estimate is truncated. A shorter one is padded with a section of a new label, as in mir_eval, unless the
    gap is under `MAX_ROUNDING_GAP_SECONDS`, in which case its last section is extended.

    Parameters
    ----------
    reference, estimate : Level

    Returns
    -------
    reference, estimate : Level
        Without empty sections, and with lowercase labels, since mir_eval ignores case.
    """
    ends = [end for end in (reference.times[-1], estimate.times[-1]) if np.isfinite(end)]
    if not ends:
        raise InputError("neither the reference nor the estimate has an end time: add a last line 'TIME end'")
    if max(ends) > MAX_DURATION_RATIO * min(ends):
        raise InputError(
            f"the reference ends at {ends[0]:g} s and the estimate at {ends[1]:g} s: "
            "both must be in seconds, and of the same recording"
        )
    return _adjust_end(reference, ends[0], pad=False), _adjust_end(estimate, ends[0], pad=True)


def compute_pairwise_scores(
    reference: Level, estimate: Level, frame_seconds: float = FRAME_SECONDS
) -> tuple[float, float, float]:
    """Score the pairs of frames that share a label (Levy and Sandler, 2008).

    Parameters
    ----------
    reference, estimate : Level
        Both from 0 to the same end.
    frame_seconds : float

    Returns
    -------
    precision, recall, f_measure : float
    """
    frame_counts = _count_label_frames(reference, estimate, frame_seconds)
    shared_pair_count = _count_pairs(frame_counts)
    precision = shared_pair_count / max(_count_pairs(frame_counts.sum(axis=0)), 1)
    recall = shared_pair_count / max(_count_pairs(frame_counts.sum(axis=1)), 1)
    return precision, recall, mir_eval.util.f_measure(precision, recall)


def compute_l_measure(
    reference: Sequence[Level], estimate: Sequence[Level], frame_seconds: float = FRAME_SECONDS
) -> float:
    """Compute the L-measure (McFee et al., 2017): two frames meet at the deepest level that gives them one label.

    Parameters
    ----------
    reference, estimate : sequence of Level
        From coarse to fine, all from 0 to the same end.
    frame_seconds : float

    Returns
    -------
    float
    """
    levels = [*reference, *estimate]
    level_bounds = [_convert_to_frames(level.times, frame_seconds) for level in levels]
    run_bounds = np.unique(np.concatenate(level_bounds))
    run_labels = [
        level.labels[bounds.searchsorted(run_bounds[:-1], "right") - 1]
        for level, bounds in zip(levels, level_bounds, strict=True)
    ]
    # Frames with the same label at every level form one group, and only the groups are compared.
    group_labels, run_groups = np.unique(run_labels, axis=1, return_inverse=True)
    group_sizes = np.bincount(run_groups.ravel(), np.diff(run_bounds))
    group_count = len(group_sizes)
    meet_depths = np.zeros((2, group_count, group_count), dtype=np.int16)
    for depths, hierarchy_labels in zip(meet_depths, np.split(group_labels, [len(reference)]), strict=True):
        for depth, labels in enumerate(hierarchy_labels, 1):
            depths[labels[:, None] == labels] = depth
    frame_counts = np.zeros((len(reference) + 1, len(estimate) + 1, group_count))
    np.add.at(frame_counts, (*meet_depths, np.arange(group_count)[:, None]), group_sizes)
    frame_counts[-1, -1] -= 1  # A frame is not compared with itself.
    return _compute_ranking_score(frame_counts, group_sizes, transitive=True)


def compute_t_measure(
    reference: Sequence[Level], estimate: Sequence[Level], frame_seconds: float = FRAME_SECONDS
) -> float:
    """Compute the T-measure (McFee et al., 2015): two frames meet at the deepest level that has both in one section.

    Parameters
    ----------
    reference, estimate : sequence of Level
        From coarse to fine, all from 0 to the same end.
    frame_seconds : float

    Returns
    -------
    float
        The reduced T-measure in a window of `T_WINDOW_SECONDS`.
    """
    frame_count, radius = _convert_to_frames(np.array([reference[0].times[-1], T_WINDOW_SECONDS]), frame_seconds)
    frames = np.arange(frame_count)

    def find_meet_ranges(levels: Sequence[Level]) -> tuple[np.ndarray, np.ndarray]:
        """Return (depth, frame) arrays of the start and stop of the frames that meet a frame at least that deep."""
        level_bounds = [np.array([0, frame_count])]
        level_bounds += [_convert_to_frames(level.times, frame_seconds) for level in levels]
        starts = np.minimum.accumulate([np.repeat(bounds[:-1], np.diff(bounds)) for bounds in reversed(level_bounds)])
        stops = np.maximum.accumulate([np.repeat(bounds[1:], np.diff(bounds)) for bounds in reversed(level_bounds)])
        return np.maximum(starts[::-1], frames - radius), np.minimum(stops[::-1], frames + radius)

    reference_starts, reference_stops = find_meet_ranges(reference)
    estimate_starts, estimate_stops = find_meet_ranges(estimate)
    # Count the frames that meet a query at least so deep in both. Differences along each depth give exactly so deep.
    stops = np.minimum(reference_stops[:, None], estimate_stops)
    starts = np.maximum(reference_starts[:, None], estimate_starts)
    frame_counts = stops - starts - 1
    frame_counts[:-1] -= frame_counts[1:]
    frame_counts[:, :-1] -= frame_counts[:, 1:]
    return _compute_ranking_score(frame_counts, np.ones(frame_count), transitive=False)


def _compute_ranking_score(frame_counts: np.ndarray, weights: np.ndarray, *, transitive: bool) -> float:
    """Return the F-measure of how the two hierarchies rank pairs of frames, as a weighted mean over the queries.

    ``frame_counts[r, e, q]`` is the number of frames that meet query q at depth r in the reference and at depth e in
    the estimate. Recall is the fraction of the pairs ranked by the reference that the estimate ranks in the same
    order, and precision is the reverse.
    """
    fractions = []
    for counts in (frame_counts, frame_counts.swapaxes(0, 1)):
        shallower_counts = (counts.cumsum(axis=0) if transitive else counts)[:-1]
        ranked_pairs = (counts[1:].sum(axis=1) * shallower_counts.sum(axis=1)).sum(axis=0)
        agreeing_pairs = np.einsum("req,req->q", counts[1:, 1:], shallower_counts[:, :-1].cumsum(axis=1))
        is_valid = ranked_pairs > 0
        query_scores = agreeing_pairs[is_valid] / ranked_pairs[is_valid]
        fractions.append(np.average(query_scores, weights=weights[is_valid]) if is_valid.any() else 0.0)
    return float(mir_eval.util.f_measure(*fractions))


def _convert_to_frames(times: np.ndarray, frame_seconds: float) -> np.ndarray:
    """Return the frame index of each time in seconds, rounded exactly as mir_eval does."""
    return ((times - times % frame_seconds) / frame_seconds).astype(int)


def _count_label_frames(reference: Level, estimate: Level, frame_seconds: float) -> np.ndarray:
    """Return the contingency table (reference types, estimate types): the number of frames with each pair of labels."""
    frame_count = int(reference.times[-1] / frame_seconds)
    frame_times = np.arange(frame_count, dtype=np.float32) * frame_seconds  # float32, to round as mir_eval does.
    run_times = np.sort(np.concatenate([reference.times[:-1], estimate.times[1:-1]]))
    run_lengths = np.diff(frame_times.searchsorted(run_times), append=frame_count)
    reference_labels = reference.labels[reference.find_section_indices(run_times)]
    estimate_labels = estimate.labels[estimate.find_section_indices(run_times)]
    frame_counts = np.zeros((reference.types, estimate.types), dtype=int)
    np.add.at(frame_counts, (reference_labels, estimate_labels), run_lengths)
    return frame_counts


def _count_pairs(frame_counts: np.ndarray) -> int:
    """Return the number of ordered pairs of different frames that lie in the same cell of `frame_counts`."""
    return int((frame_counts * (frame_counts - 1)).sum())


def _compute_nce_scores(frame_counts: np.ndarray) -> tuple[float, float, float]:
    """Return the over- and under-segmentation scores (Lukashevich, 2008) and their F-measure, from a contingency table.

    Each is 1 - H(one side's label | the other's) / log(its number of labels), or 0 if it has only one label.
    """
    joint = frame_counts / max(frame_counts.sum(), 1)
    scores = []
    for axis in (0, 1):
        label_count = np.count_nonzero(joint.sum(axis=axis))
        conditional_entropy = entr(joint).sum() - entr(joint.sum(axis=1 - axis)).sum()
        scores.append(max(float(1 - conditional_entropy / np.log(label_count)), 0.0) if label_count > 1 else 0.0)
    over_score, under_score = scores
    return over_score, under_score, mir_eval.util.f_measure(over_score, under_score)


def _adjust_end(level: Level, end: float, *, pad: bool) -> Level:
    """Make `level` end at `end` seconds, as `align_levels` describes. Without `pad`, any gap is a rounding gap."""
    indices = np.flatnonzero((level.times[:-1] < end - 1e-6) & (np.diff(level.times) > 0))
    starts = level.times[indices].tolist()
    all_names = level.names
    names = [all_names[index].lower() for index in indices]
    if pad and end - level.times[-1] >= MAX_ROUNDING_GAP_SECONDS:
        starts.append(level.times[-1])
        names.append(PADDING_LABEL)
    return Level.from_names([*starts, end], names)


def _compute_level_scores(
    reference: Level, estimate: Level, trim: bool, frame_seconds: float, has_labels: bool
) -> Scores:
    """Return the hit rates of two aligned levels, and with `has_labels` the pairwise scores."""
    scores: Scores = {}
    with warnings.catch_warnings(action="ignore"):  # mir_eval warns of a level that is empty once trimmed.
        for name, window in HIT_WINDOWS_SECONDS.items():
            hit_rates = mir_eval.segment.detection(reference.intervals, estimate.intervals, window, trim=trim)
            scores |= zip((f"P{name}", f"R{name}", f"F{name}"), hit_rates, strict=True)
    if has_labels:
        pairwise_scores = compute_pairwise_scores(reference, estimate, frame_seconds)
        scores |= zip(("pairwise P", "pairwise R", "pairwise"), pairwise_scores, strict=True)
    return scores


def _compute_beat_f_measure(reference_times: np.ndarray, estimated_times: np.ndarray | None) -> float:
    if estimated_times is None:
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        return float(mir_eval.beat.f_measure(*map(mir_eval.beat.trim_beats, (reference_times, estimated_times))))


def _has_labels(level: Level) -> bool:
    """Return whether a labeler ran. MSAF labels its two edge segments even if none did."""
    return not PLACEHOLDER_LABELS.issuperset(level.names) and set(level.names[1:-1]) != {"@"}


def _sample_functions(level: Level, times: np.ndarray) -> np.ndarray:
    """Return the function index at each time in seconds, with verse for pre-chorus."""
    assert level.function_indices is not None
    indices = level.function_indices[level.find_section_indices(times)]
    return np.where(indices == FUNCTIONS.index("pre-chorus"), FUNCTIONS.index("verse"), indices)
