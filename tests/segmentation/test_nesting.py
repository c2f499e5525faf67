"""Derived and corrected levels agree with the sections."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from msaf_scluster import Level, segment
from msaf_scluster.level import NO_FUNCTION, SILENCE_INDEX
from msaf_scluster.segmentation import nesting


def test_phrases_inherit_section_name_and_function(analyze_demo):
    sections, phrases = (analyze_demo().at_level(name).best for name in ("sections", "phrases"))
    parents = sections.find_section_indices(phrases.times[:-1])
    assert len(phrases.labels) > len(sections.labels)
    assert [name.rstrip("0123456789") for name in phrases.names] == [sections.names[i] for i in parents]
    assert phrases.functions == [sections.functions[i] for i in parents]


def test_part_is_named_after_one_of_its_sections(make_features):
    result = segment(*make_features("ABCDABCDECD")[0])
    parts, sections = (result.at_level(name).best for name in ("parts", "sections"))
    assert len(parts.labels) <= len(sections.labels) - 2
    for label, name in zip(parts.labels, parts.names, strict=True):
        inside = parts.labels[parts.find_section_indices(sections.times[:-1])] == label
        assert name in np.array(sections.names)[inside]


def test_corrected_sections_keep_levels_nested(analyze_demo):
    corrected = Level.from_names([0, 14, 40, 64, analyze_demo().duration], ["x", "y", "x", "z"])
    result = analyze_demo().with_sections(corrected)
    assert (result.best.times.tolist(), result.best.names) == (corrected.times.tolist(), corrected.names)
    assert all(set(coarse.times) < set(fine.times) for coarse, fine in pairwise(result.levels))


def make_level(function_indices, function_confidence):
    return replace(
        Level.from_names([0, 10, 40, 45, 60], "ABCD"),
        function_indices=np.array(function_indices),
        function_confidence=np.array(function_confidence),
    )


def test_merged_function_confidence_is_weighted_by_duration_and_ignores_silence():
    sections = make_level([3, 3, SILENCE_INDEX, 1], [0.5, 0.9, 1.0, 0.7])
    merged = nesting.merge_sections(sections, np.array([0, 0, 0, 1]))
    assert merged.functions == ["chorus", "verse"]
    np.testing.assert_allclose(merged.function_confidence, [0.8, 0.7])


def test_merged_sections_with_different_functions_have_none():
    merged = nesting.merge_sections(make_level([1, 3, 3, 3], [0.9] * 4), np.array([0, 0, 1, 1]))
    assert merged.functions == ["", "chorus"]
    np.testing.assert_allclose(merged.function_confidence, [np.nan, 0.9])


def test_stated_functions_are_certain_and_inferred_ones_keep_estimated_confidence(analyze_demo):
    structure = analyze_demo()
    unnamed = Level.from_names(structure.best.times, structure.best.names)
    inferred = structure.with_sections(unnamed).best
    np.testing.assert_array_equal(inferred.function_confidence, structure.best.function_confidence)
    stated = structure.with_sections(replace(unnamed, function_indices=np.array([2, 3, 2, 3, NO_FUNCTION, 3]))).best
    np.testing.assert_array_equal(stated.function_confidence, [1, 1, 1, 1, np.nan, 1])
