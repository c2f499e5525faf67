"""Keeping levels nested: deriving coarser and finer levels from the sections, and applying a user's corrections."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..errors import InputError
from ..features.beat_features import find_nearest_indices
from ..level import NO_FUNCTION, SILENCE_INDEX, Level, find_run_bounds, renumber_labels
from .hierarchy import Hierarchy

BOUNDARY_TOLERANCE_SECONDS = 2.0  # A finer boundary this close to a section boundary is the same boundary.
END_TOLERANCE_SECONDS = 1.0  # An annotation that ends this close to the song's end is extended to it.
ROUNDING_TOLERANCE_SECONDS = 0.01  # A boundary that was saved as text may differ from the original by this much.
UNMARKED_NAME = "unmarked"  # The name of time that an annotation omits, because most formats need a label.


def derive_child_names(sections: Level, fine: Level) -> Level:
    """Give a finer level the sections' functions, and names that show each type's parent.

    Parameters
    ----------
    sections : Level
    fine : Level
        Nested within `sections`.

    Returns
    -------
    Level
        `fine`, in which the types that divide B are B1, B2 and so on. An undivided type keeps its name.
    """
    parents = sections.find_section_indices(fine.times[:-1])
    section_names = sections.names
    _, first_indices = np.unique(fine.labels, return_index=True)
    parent_names = [section_names[parent] for parent in parents[first_indices]]
    child_counts = Counter(parent_names)
    ordinals = Counter[str]()
    names = []
    for name in parent_names:
        ordinals[name] += 1
        separator = "." if name[-1:].isdigit() else ""
        names.append(f"{name}{separator}{ordinals[name]}" if child_counts[name] > 1 else name)
    return replace(
        fine,
        type_names=tuple(names),
        function_indices=_take_optional(sections.function_indices, parents),
        function_confidence=_take_optional(sections.function_confidence, parents),
    )


def merge_sections(sections: Level, groups: np.ndarray, kept_times: np.ndarray | None = None) -> Level:
    """Build a coarser level by merging adjacent sections of the same group.

    A group takes the name of its longest type, so a passage keeps its letter from level to level. A merged segment has
    a function if all its sections other than silence have the same one.

    Parameters
    ----------
    sections : Level
    groups : np.ndarray of int, shape (s,)
        The group of each section.
    kept_times : np.ndarray, optional
        Boundaries in seconds that are not removed.

    Returns
    -------
    Level
    """
    groups = renumber_labels(groups)
    bounds = find_run_bounds(groups)
    if kept_times is not None:
        bounds = np.union1d(bounds, np.flatnonzero(np.isin(sections.times, kept_times)))
    type_seconds = np.bincount(sections.labels, np.diff(sections.times))[sections.labels]
    section_names = sections.names
    names = [section_names[np.argmax(type_seconds * (groups == group))] for group in range(groups.max() + 1)]
    function_indices, function_confidence = _merge_functions(sections, bounds)
    return Level(
        times=sections.times[bounds],
        labels=groups[bounds[:-1]],
        type_names=tuple(names) if len(names) > 1 else None,
        function_indices=function_indices,
        start_probability=_take_optional(sections.start_probability, bounds[:-1]),
        function_confidence=function_confidence,
    )


def snap_sections_to_phrases(phrases: Level, sections: Level) -> Level:
    """Move the section boundaries onto those of other phrases.

    Parameters
    ----------
    phrases : Level
        Each phrase goes to the section that it overlaps most.
    sections : Level

    Returns
    -------
    Level
        With the names of `sections` and the functions of `phrases`.
    """
    parents = sections.compute_overlap(phrases.times).argmax(axis=1)
    merged = merge_sections(phrases, parents)
    section_names = sections.names
    named = Level.from_names(merged.times, (section_names[parent] for parent in np.unique(parents)))
    return replace(merged, labels=named.labels, type_names=named.type_names)


def renest_levels(sections: Level, levels: Sequence[Level], replaced_index: int) -> tuple[list[Level], list[Level]]:
    """Adjust the other levels of a hierarchy so that they nest with new sections.

    Parameters
    ----------
    sections : Level
        The replacement for ``levels[replaced_index]``.
    levels : sequence of Level
        From coarse to fine.
    replaced_index : int

    Returns
    -------
    coarser, finer : list of Level
        The levels before and after `replaced_index`, each from coarse to fine.
    """
    coarser = []
    groups = sections.labels
    for coarse in reversed(levels[:replaced_index]):
        overlap = np.zeros((groups.max() + 1, coarse.types))
        np.add.at(overlap, (groups[:, None], coarse.labels), coarse.compute_overlap(sections.times).clip(min=0))
        groups = overlap.argmax(axis=1)[groups]
        coarser.append(merge_sections(sections, groups))

    finer = []
    parent = sections
    for fine in levels[replaced_index + 1 :]:
        inner_times = np.setdiff1d(fine.times, levels[replaced_index].times)
        is_distinct = np.abs(inner_times[:, None] - sections.times).min(axis=1) > BOUNDARY_TOLERANCE_SECONDS
        times = np.union1d(parent.times, inner_times[is_distinct])
        starts = times[:-1]
        midpoints = (starts + times[1:]) / 2
        parent_labels = parent.labels[parent.find_section_indices(midpoints)]
        fine_labels = fine.labels[fine.find_section_indices(midpoints)]
        level = Level(times, renumber_labels(parent_labels * fine.types + fine_labels))
        if fine.start_probability is not None and sections.start_probability is not None:
            confidence = np.where(
                np.isin(starts, sections.times),
                sections.confidence[sections.find_section_indices(starts)],
                fine.confidence[fine.find_section_indices(starts)],
            )
            level = replace(level, start_probability=confidence)
        parent = derive_child_names(sections, level)
        finer.append(parent)
    return coarser[::-1], finer


def _take_optional(values: np.ndarray | None, indices: np.ndarray) -> np.ndarray | None:
    """Return ``values[indices]``, or None if `values` is None."""
    return None if values is None else values[indices]


def _merge_functions(sections: Level, bounds: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the function shared by the sections between each two `bounds`, and its mean confidence over time."""
    if sections.function_indices is None:
        return None, None
    durations = np.diff(sections.times)
    function_indices = np.full(len(bounds) - 1, NO_FUNCTION)
    confidence = np.full(len(bounds) - 1, np.nan)
    for index, (start, stop) in enumerate(pairwise(bounds)):
        is_music = sections.function_indices[start:stop] != SILENCE_INDEX
        members = start + np.flatnonzero(is_music | ~is_music.any())
        if np.ptp(sections.function_indices[members]) == 0:
            function_indices[index] = sections.function_indices[members[0]]
            if sections.function_confidence is not None:
                confidence[index] = np.average(sections.function_confidence[members], weights=durations[members])
    return function_indices, None if sections.function_confidence is None else confidence


def restore_levels[H: Hierarchy](
    hierarchy: H, levels: Sequence[Level], best_index: int, named_levels: Mapping[str, int]
) -> H:
    """Replace all levels by those of a file that this package wrote.

    Parameters
    ----------
    hierarchy : Hierarchy
    levels : sequence of Level
        From coarse to fine.
    best_index : int
    named_levels : Mapping[str, int]
        Like `best_index`, indices into `levels`.

    Returns
    -------
    Hierarchy
        `hierarchy` itself if the file was edited so that its levels do not nest or an index is out of range.
    """
    levels = [normalize_annotation(level, hierarchy) for level in levels]
    is_nested = all(np.isin(coarse.times, fine.times).all() for coarse, fine in pairwise(levels))
    if not (is_nested and {best_index, *named_levels.values()} <= set(range(len(levels)))):
        return hierarchy
    return _replace_levels(hierarchy, levels, best_index, named_levels)


def apply_correction[H: Hierarchy](hierarchy: H, annotation: Level) -> H:
    """Make an annotation the best level, replacing the sections or the phrases.

    Parameters
    ----------
    hierarchy : Hierarchy
    annotation : Level
        From `normalize_annotation`.

    Returns
    -------
    Hierarchy
        The other levels change as far as they must to nest. If all boundaries are certain, the song's confidence is
        the fraction of its time that is annotated.
    """
    if not _is_same_level(annotation, hierarchy.best):
        replace_level = _replace_phrases if _is_phrase_level(annotation, hierarchy) else _replace_sections
        hierarchy = replace_level(hierarchy, annotation)
    if hierarchy.expected_score is None or (annotation.confidence < 1).any():
        return hierarchy
    is_omitted = (np.array(annotation.names) == UNMARKED_NAME) & (annotation.function_indices != SILENCE_INDEX)
    omitted_seconds = float(np.diff(annotation.times)[is_omitted].sum())
    return replace(hierarchy, expected_score=1 - omitted_seconds / hierarchy.duration)


def normalize_annotation(annotation: Level, hierarchy: Hierarchy, *, add_functions: bool = False) -> Level:
    """Fit an annotation to the song's duration, and fill in what it omits from the analysis.

    Parameters
    ----------
    annotation : Level
        Its times must increase from 0. If it has no functions, it takes those of the analysis. Boundaries without a
        confidence are certain, and so are functions that the user stated.
    hierarchy : Hierarchy
    add_functions : bool
        Whether each section without a function takes that of the analysis too. Omitted time can only become silence.

    Returns
    -------
    Level
        From 0 to ``hierarchy.duration``.
    """
    if annotation.times[0] != 0 or (np.diff(annotation.times) <= 0).any():
        raise InputError("the times of the sections must increase from 0")
    level = _resize_to_duration(annotation, hierarchy.duration)
    estimate = hierarchy.levels[hierarchy.sections_index]
    if estimate.function_indices is not None:
        level = _fill_functions(level, estimate, add_functions)
    if level.start_probability is None and estimate.start_probability is not None:
        level = replace(level, start_probability=np.ones(len(level.labels)))
    return level


def _resize_to_duration(annotation: Level, duration: float) -> Level:
    """Trim a level to `duration` seconds, or extend it with an unmarked section, and name every unnamed section."""
    ends_early = annotation.times[-1] < duration - END_TOLERANCE_SECONDS
    starts = annotation.times if ends_early else annotation.times[:-1]
    count = max(int(np.searchsorted(starts, duration)), 1)
    names = [name or UNMARKED_NAME for name in [*annotation.names, ""]]

    def resize_field(values: np.ndarray | None, unmarked_value: float) -> np.ndarray | None:
        return None if values is None else np.append(values, unmarked_value)[:count]

    return replace(
        Level.from_names(np.append(starts[:count], duration), names[:count]),
        function_indices=resize_field(annotation.function_indices, NO_FUNCTION),
        start_probability=resize_field(annotation.start_probability, 1.0),
        function_confidence=resize_field(annotation.function_confidence, np.nan),
    )


def _fill_functions(level: Level, estimate: Level, add_functions: bool) -> Level:
    """Take the functions and function confidence that `level` omits from the `estimate` sections it overlaps most."""
    assert estimate.function_indices is not None
    sources = estimate.compute_overlap(level.times).argmax(axis=1)
    estimated = estimate.function_indices[sources]
    estimated[(np.array(level.names) == UNMARKED_NAME) & (estimated != SILENCE_INDEX)] = NO_FUNCTION
    stated = np.full(len(sources), NO_FUNCTION) if level.function_indices is None else level.function_indices
    is_filled = (stated == NO_FUNCTION) & (add_functions or level.function_indices is None)
    function_indices = np.where(is_filled, estimated, stated)

    estimated_confidence = _take_optional(estimate.function_confidence, sources)
    if estimated_confidence is None:
        return replace(level, function_indices=function_indices)
    # A file with boundary confidence was exported from an analysis, so an unchanged function is still an estimate.
    is_estimate = is_filled | ((stated == estimated) & (level.start_probability is not None))
    confidence = np.where(is_estimate, estimated_confidence, 1.0)
    if level.function_confidence is not None:
        confidence = np.where(np.isnan(level.function_confidence), confidence, level.function_confidence)
    confidence[function_indices == NO_FUNCTION] = np.nan
    return replace(level, function_indices=function_indices, function_confidence=confidence)


def _is_same_level(first: Level, second: Level) -> bool:
    """Test whether two levels have equal times, names, functions and boundary confidence."""
    fields = ("times", "names", "function_indices", "start_probability")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in fields)


def _is_phrase_level(annotation: Level, hierarchy: Hierarchy) -> bool:
    """Test whether `annotation` corrects the phrases: it has most of the boundaries that only the phrases have."""
    phrases = hierarchy.levels[hierarchy.named_levels.get("phrases", hierarchy.sections_index)]
    phrase_times = np.setdiff1d(phrases.times, hierarchy.levels[hierarchy.sections_index].times)
    nearest_times = annotation.times[find_nearest_indices(annotation.times, phrase_times)]
    is_kept = np.abs(nearest_times - phrase_times) < ROUNDING_TOLERANCE_SECONDS
    return bool(is_kept.sum() > len(phrase_times) / 2)


def _replace_sections[H: Hierarchy](hierarchy: H, sections: Level) -> H:
    """Make `sections` the best level, and renest the others."""
    index = hierarchy.sections_index
    coarser, finer = renest_levels(sections, hierarchy.levels, index)
    return _replace_levels(hierarchy, [*coarser, sections, *finer], index, hierarchy.named_levels)


def _replace_phrases[H: Hierarchy](hierarchy: H, phrases: Level) -> H:
    """Make `phrases` the best level. The sections keep their types, and move to its boundaries."""
    sections = snap_sections_to_phrases(phrases, hierarchy.levels[hierarchy.sections_index])
    hierarchy = _replace_sections(hierarchy, sections)
    levels = [*hierarchy.levels[: hierarchy.best_index + 1], phrases]
    return hierarchy.with_levels(levels, len(levels) - 1, hierarchy.named_levels | {"phrases": len(levels) - 1})


def _replace_levels[H: Hierarchy](
    hierarchy: H, levels: list[Level], best_index: int, named_levels: Mapping[str, int]
) -> H:
    """Replace all levels, prepending one for the whole song if the first has several sections."""
    if len(levels[0].labels) == 1:
        return hierarchy.with_levels(levels, best_index, named_levels)
    whole = merge_sections(levels[0], np.zeros_like(levels[0].labels))
    shifted = {name: index + 1 for name, index in named_levels.items()}
    return hierarchy.with_levels([whole, *levels], best_index + 1, shifted)
