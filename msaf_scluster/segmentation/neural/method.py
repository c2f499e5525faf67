"""The refined method from beat features to levels, for a song or for a long recording."""

from itertools import pairwise

import numpy as np

from ...features.beat_features import BeatFeatures
from ...level import NO_FUNCTION, SILENCE_INDEX, Level, make_single_section, renumber_labels
from ...progress import report_progress
from ...rhythm.metre import build_metre
from ...settings import FUNCTIONS, LEVEL_NAMES, Settings
from ..hierarchy import Hierarchy
from ..nesting import merge_sections
from ..silence import NonSilentRows
from .estimator import Estimator
from .levels import NamedLevels, build_levels, label_sections
from .model import Model
from .partitioning import find_parts
from .song import Song
from .stitching import RecordingEstimate

SILENT_ROW_LOUDNESS = -8.0  # Standard deviations from the mean.


def find_hierarchy(beats: BeatFeatures, settings: Settings, model: Model) -> Hierarchy:
    """Find nested levels with labels, functions and confidence.

    Parameters
    ----------
    beats : BeatFeatures
        At least one row must not be silent.
    settings : Settings
    model : Model

    Returns
    -------
    Hierarchy
    """
    non_silent = NonSilentRows(beats)
    recording = _estimate_recording(non_silent, model, np.zeros(0, dtype=int))
    if recording.is_homogeneous():
        single_section = make_single_section(non_silent.beats.edges[-1], NO_FUNCTION)
        unpadded = NamedLevels(*[single_section] * len(NamedLevels._fields))
    else:
        unpadded = build_levels(recording, settings.types)
    named = NamedLevels(*(non_silent.restore_level(level, unpadded.sections) for level in unpadded))
    levels = _select_distinct_levels(named, settings.levels)

    def restore_field(name: str, fill_value: float | np.ndarray) -> np.ndarray:
        return non_silent.restore_rows(recording.concatenate_field(name), fill_value)

    metre = build_metre(beats, restore_field("is_downbeat", False) | beats.is_given_downbeat)
    return Hierarchy(
        levels=levels,
        best_index=_find_nearest_level(levels, named.best),
        settings=settings,
        edges=beats.edges,
        graph=non_silent.restore_graph(recording.build_graph()),
        embedding=restore_field("embedding", 0),
        parts=np.array([0, *non_silent.indices[recording.parts[1:-1]], len(beats)]),
        named_levels={name: _find_nearest_level(levels, getattr(named, name)) for name in LEVEL_NAMES},
        expected_score=recording.expected_score,
        boundary_probability=restore_field("boundary_probability", 0),
        function_probability=restore_field("function_probability", np.eye(len(FUNCTIONS))[SILENCE_INDEX]),
        loudness=restore_field("loudness", SILENT_ROW_LOUDNESS),
        **metre._asdict(),
    )


def label_segments(beats: BeatFeatures, bounds: np.ndarray, settings: Settings, model: Model) -> Level:
    """Give labels and functions to segments with known boundaries.

    A segment that spans several parts of a long recording takes those of its longest overlap. A segment that is mostly
    silent is silence.

    Parameters
    ----------
    beats : BeatFeatures
    bounds : np.ndarray, shape (s + 1,)
        Boundaries as beat indices, including 0 and ``len(beats)``.
    settings : Settings
    model : Model

    Returns
    -------
    Level
        With s sections.
    """
    non_silent = NonSilentRows(beats)
    non_silent_bounds = np.searchsorted(non_silent.indices, bounds)
    recording = _estimate_recording(non_silent, model, non_silent_bounds)
    sections, _ = label_sections(recording, recording.get_segments(by_phrase=False), settings.types)
    assert sections.function_indices is not None
    times = beats.edges[bounds]
    non_silent_times = non_silent.beats.edges[non_silent_bounds]
    longest = sections.compute_overlap(non_silent_times).argmax(axis=1)
    is_silent = np.diff(non_silent_times) < np.diff(times) / 2
    silence_label = sections.labels[sections.function_indices == SILENCE_INDEX].max(initial=-1)
    labels = renumber_labels(np.where(is_silent, silence_label, sections.labels[longest]))
    return Level(times, labels, function_indices=np.where(is_silent, SILENCE_INDEX, sections.function_indices[longest]))


def _estimate_recording(non_silent: NonSilentRows, model: Model, given_bounds: np.ndarray) -> RecordingEstimate:
    """Partition the non-silent rows and estimate each part. `given_bounds`, unless empty, are the sections."""
    beats = non_silent.beats
    parts, cut_confidence = find_parts(beats, model, non_silent.gaps, given_bounds)
    known_bounds = np.union1d(parts, given_bounds if len(given_bounds) else non_silent.gaps)
    estimates = []
    for start, stop in pairwise(parts):
        report_progress(non_silent.original_edges[non_silent.indices[start]])
        estimator = Estimator(Song(beats.slice_rows(start, stop), model))
        part_bounds = known_bounds[(known_bounds >= start) & (known_bounds <= stop)] - start
        estimates.append(estimator.estimate_structure(part_bounds, add_sections=not len(given_bounds)))
    return RecordingEstimate(beats, parts, cut_confidence, estimates)


def _select_distinct_levels(named: NamedLevels, max_level_count: int) -> tuple[Level, ...]:
    """Return levels with strictly increasing boundary counts. The best level has priority, then the whole song."""
    whole = merge_sections(named.sections, np.zeros_like(named.sections.labels))
    by_size: dict[int, Level] = {}
    for level in (named.best, whole, named.sections, named.phrases, named.parts, named.groups):
        if len(by_size) < max_level_count:
            by_size.setdefault(len(level.times), level)
    return tuple(by_size[size] for size in sorted(by_size))


def _find_nearest_level(levels: tuple[Level, ...], target: Level) -> int:
    """Return the index of `target` in `levels` or, if it was dropped, of the nearest in size other than level 0."""
    distances = [abs(len(level.times) - len(target.times)) for level in levels]
    min_index = int(len(levels) > 1 and len(target.times) > 2)
    return max(int(np.argmin(distances)), min_index)
