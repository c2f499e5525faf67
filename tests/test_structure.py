"""The sections, rhythm properties and summary of a `Structure`."""

import inspect
import json
from dataclasses import replace

import numpy as np
import pytest

import msaf_scluster
from msaf_scluster.structure import Section


def test_section_has_times_names_bars_tempo_and_confidences(demo_structure):
    assert demo_structure.sections[3] == Section(48, 64, "B", "chorus", "Chorus 2", 25, 8, 120, 0.75, 0.95)


def test_names_are_numbered_only_where_they_repeat(demo_structure):
    def get_names(level):
        return [section.name for section in demo_structure.at_level(level).sections]

    assert get_names("sections") == ["Verse 1", "Chorus 1", "Verse 2", "Chorus 2", "Bridge", "Chorus 3"]
    assert get_names("parts") == ["B", "Bridge", "Chorus"]
    assert get_names("phrases")[5:9] == ["Verse 2 (A2)", "Chorus 2 (B1)", "Chorus 2 (B2)", "Bridge (C1)"]


def test_unknown_fields_are_none(paper_structure):
    structure = replace(paper_structure, beats=np.zeros(0), downbeats=np.zeros(0), tempo=None)
    assert structure.sections[2] == Section(32, 48, "A", None, "A 2", None, None, None, None, None)
    assert (structure.beats_per_bar, structure.tempo_map, structure.to_dict()["confidence"]) == (None, (), None)


def test_each_section_has_its_own_tempo_and_bars(demo_structure):
    beats = np.append(np.arange(16, 48, 0.5), np.arange(48, 96, 0.8))
    sections = replace(demo_structure, beats=beats, downbeats=beats[::4]).sections
    assert [section.tempo for section in sections] == pytest.approx([None, 120, 120, 75, 75, 75])
    assert [section.start_bar for section in sections] == [None, 1, 9, 17, 22, 27]
    assert [section.bar_count for section in sections] == [0, 8, 8, 5, 5, 5]


def test_rhythm_properties_follow_the_downbeats(demo_structure):
    waltz = replace(demo_structure, downbeats=demo_structure.beats[1::3])
    assert (waltz.beats_per_bar, waltz.beat_positions[:5].tolist()) == (3, [3, 1, 2, 3, 1])
    assert [(x.start, x.tempo, x.beats_per_bar, x.beat_position) for x in waltz.tempo_map] == [(0, 120, 3, 3)]


@pytest.mark.parametrize("level", ["parts", "sections", "phrases"])
def test_to_dict_is_small_and_strict_json(demo_structure, level):
    structure = demo_structure.at_level(level)
    summary = structure.to_dict()
    text = json.dumps(summary, allow_nan=False)
    assert json.loads(text) == summary
    assert len(text) < 5000
    assert list(summary) == ["duration", "tempo", "beats_per_bar", "confidence", "sections", "beats", "downbeats"]
    assert [section["name"] for section in summary["sections"]] == [section.name for section in structure.sections]
    assert (summary["tempo"], summary["beats_per_bar"], summary["downbeats"][:2]) == (120, 4, [0, 2])


@pytest.mark.parametrize("name", ["Level", "Section", "Structure", "TempoSegment", "analyze", "segment", "tabulate"])
def test_public_signatures_can_be_inspected(name):
    value = getattr(msaf_scluster, name)
    methods = [getattr(value, attribute) for attribute in dir(value) if not attribute.startswith("_")]
    for function in [value, *filter(inspect.isfunction, methods), *filter(inspect.ismethod, methods)]:
        assert isinstance(inspect.signature(function), inspect.Signature)
