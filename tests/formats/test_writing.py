"""What all formats share, and JAMS, .lab, CSV and beat lists as other programs read them."""

import csv
import io
import re
from dataclasses import replace
from typing import get_args

import jams
import mir_eval
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import FUNCTIONS, InputError, Level, Structure, segment
from msaf_scluster.formats.reading import read_beat_grid, read_reference
from msaf_scluster.formats.registry import FORMATS, TEXT_FORMATS, FormatName, load_function

# The time resolution in seconds of each format that has a reader of sections.
RESOLUTIONS = {".lab": 1e-6, ".txt": 1e-6, ".csv": 1e-6, ".jams": 1e-6, ".json": 0}
RESOLUTIONS |= {".vtt": 1e-3, ".mid": 1e-3, ".xml": 1e-3, ".cue": 1 / 75}
MARKER_SUFFIXES = (".vtt", ".cue", ".mid", ".xml")
NUMBERED_NAMES = ["Verse 1", "Chorus 1", "Verse 2", "Chorus 2", "Bridge", "Chorus 3"]


def test_registry_matches_the_literal_type_and_names_existing_functions():
    assert tuple(FORMATS) == get_args(FormatName)
    assert {format.suffix for format in FORMATS.values() if format.reader} == set(RESOLUTIONS)
    for format in FORMATS.values():
        assert all(callable(load_function(name)) for name in (format.writer, format.reader, format.beat_reader) if name)


@pytest.mark.parametrize("suffix", RESOLUTIONS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(1, 159), max_size=30), st.randoms())
def test_sections_read_back(paper_structure, tmp_path_factory, suffix, boundaries, random):
    times = [0, *(index / 2.003 for index in sorted(boundaries)), 80]
    names = [random.choice(["Aa", "Start", "End", "Припев 2", "a, b; <c> & d", "7", "=x"]) for _ in times[1:]]
    path = tmp_path_factory.getbasetemp() / f"song{suffix}"
    replace(paper_structure, levels=(Level.from_names(times, names),), best_index=0).save(path)
    level = read_reference(path, duration=80)
    assert level.names == names
    np.testing.assert_allclose(level.times, times, atol=RESOLUTIONS[suffix], rtol=0)


@pytest.mark.parametrize("beat_count", [0, 1, 2, 5])
def test_very_short_structure_saves_in_every_format_without_audio(tmp_path, beat_count):
    rows = np.random.default_rng(0).normal(size=(beat_count, 3))
    structure = segment(rows, rows, np.arange(beat_count + 1) / 2)
    for name in (*TEXT_FORMATS, "mid", "svg"):
        structure.save(tmp_path / f"song{FORMATS[name].suffix}")
    assert Structure.load(tmp_path / "song.json").best.times.tolist() == structure.best.times.tolist()
    assert jams.load(str(tmp_path / "song.jams")).file_metadata.duration == beat_count / 2


@pytest.mark.parametrize("name", [*TEXT_FORMATS, "mid", "png"])
def test_open_file_receives_the_same_bytes_as_a_path(demo_structure, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    demo_structure.save("song", name)
    binary_file = io.BytesIO()
    demo_structure.save(binary_file, format=name)
    assert binary_file.getvalue() == (tmp_path / "song").read_bytes()
    if name in TEXT_FORMATS:
        text_file = io.StringIO()
        demo_structure.save(text_file, format=name)
        assert text_file.getvalue().encode() == binary_file.getvalue()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "an open file needs format="),
        ({"format": "jsn"}, "format must be one of"),
        ({"format": "mid"}, "must be opened with mode 'wb'"),
        ({"format": "lab", "labels": "names"}, "labels must be 'types' or 'functions'"),
        ({"format": "lab", "explain": True}, "explain needs one of the formats"),
    ],
)
def test_invalid_options_leave_an_open_file_empty(demo_structure, options, cause):
    file = io.StringIO()
    with pytest.raises(InputError, match=cause):
        demo_structure.save(file, **options)
    assert file.getvalue() == ""


@pytest.mark.parametrize(("suffix", "start"), [("xml", "<?xml"), (".TXT", "0.000000\t")])
def test_format_can_be_given_by_its_suffix(demo_structure, suffix, start):
    file = io.StringIO()
    demo_structure.save(file, suffix)
    assert file.getvalue().startswith(start)


def test_destination_must_be_writable(demo_structure):
    for destination in (None, b"song.lab", io.BufferedReader(io.BytesIO())):
        with pytest.raises(InputError, match="path must be a path or a writable file object"):
            demo_structure.save(destination, "lab")


def test_jams_and_mir_eval_read_the_sections(paper_structure, tmp_path):
    paper_structure.save(tmp_path / "song.jams")
    paper_structure.save(tmp_path / "song.lab")
    flat, hierarchy, *_ = jams.load(str(tmp_path / "song.jams"), validate=True, strict=True).annotations
    intervals, labels = mir_eval.io.load_labeled_intervals(str(tmp_path / "song.lab"))
    assert labels == list("ABACB")
    assert mir_eval.segment.pairwise(intervals, labels, *flat.to_interval_values()) == (1, 1, 1)
    level_intervals, level_labels = jams.eval.hierarchy_flatten(hierarchy)
    assert level_labels == [level.names for level in paper_structure.levels]
    for actual, level in zip(level_intervals, paper_structure.levels, strict=True):
        np.testing.assert_allclose(actual, level.intervals)


def test_jams_holds_functions_confidence_and_beats(demo_structure, tmp_path):
    replace(demo_structure, downbeats=demo_structure.downbeats + 0.5).save(tmp_path / "song.jams", level="parts")
    jam = jams.load(str(tmp_path / "song.jams"), validate=True, strict=True)
    data = {annotation.namespace: annotation.data for annotation in jam.annotations}
    assert [(x.value, x.confidence) for x in data["segment_open"]] == [("B", 1), ("C", 0.25), ("B", 0.5)]
    assert [x.value for x in data["segment_salami_function"]] == ["no_function", "bridge", "chorus"]
    assert [(x.time, x.value) for x in data["beat"][:3]] == [(0, 4), (0.5, 1), (1, 2)]
    assert jam.annotations[0].sandbox.confidence == 0.75


@pytest.mark.parametrize(("reference_tempo", "expected_score"), [(120, 1), (100, 0)])
def test_jams_evaluates_the_tempo_annotation(demo_structure, tmp_path, reference_tempo, expected_score):
    demo_structure.save(tmp_path / "song.jams")
    (estimate,) = jams.load(str(tmp_path / "song.jams")).search(namespace="tempo")
    reference = jams.Annotation("tempo")
    reference.append(time=0, duration=96, value=reference_tempo / 3, confidence=0)
    reference.append(time=0, duration=96, value=reference_tempo, confidence=1)
    assert estimate.data[0].value == 120
    assert jams.eval.tempo(reference, estimate)["P-score"] == expected_score
    assert jams.eval.tempo(estimate, estimate)["P-score"] == 1


def test_jams_vocabulary_includes_every_function():
    assert set(FUNCTIONS) <= set(jams.schema.values("segment_salami_function"))


def test_mir_eval_reads_the_beats(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "song.beats")
    times, positions = mir_eval.io.load_time_series(str(tmp_path / "song.beats"))
    assert times.tolist() == demo_structure.beats.tolist()
    assert positions.tolist() == [1, 2, 3, 4] * 48


def test_downbeats_read_back_if_most_beats_have_no_bar(demo_structure, tmp_path):
    replace(demo_structure, downbeats=demo_structure.downbeats[40:]).save(tmp_path / "song.beats")
    assert read_beat_grid(tmp_path / "song.beats").downbeats[-8:].tolist() == demo_structure.downbeats[40:].tolist()


@pytest.mark.parametrize("suffix", [".lab", ".txt", ".csv", ".jams"])
def test_labels_option_selects_functions_at_any_level(demo_structure, tmp_path, suffix):
    def read_labels(**options):
        demo_structure.save(tmp_path / f"song{suffix}", **options)
        return read_reference(tmp_path / f"song{suffix}").names

    assert read_labels(labels="functions") == ["verse", "chorus", "verse", "chorus", "bridge", "chorus"]
    assert read_labels(level="phrases")[:4] == ["A1", "A2", "B1", "B2"]
    assert read_labels(level="parts", labels="functions") == ["B", "bridge", "chorus"]


@pytest.mark.parametrize("suffix", MARKER_SUFFIXES)
def test_chapters_and_markers_have_numbered_names(demo_structure, tmp_path, suffix):
    demo_structure.save(tmp_path / f"song{suffix}", labels="functions")
    content = (tmp_path / f"song{suffix}").read_text("latin-1")
    assert re.findall(r"(?:Verse|Chorus|Bridge)(?: \d)?", content) == NUMBERED_NAMES


@pytest.mark.parametrize("suffix", MARKER_SUFFIXES)
@pytest.mark.parametrize("level", ["sections", "phrases"])
def test_numbered_names_read_back_with_their_types_and_functions(demo_structure, tmp_path, suffix, level):
    demo_structure.save(tmp_path / f"song{suffix}", level=level, labels="functions")
    actual = read_reference(tmp_path / f"song{suffix}", duration=96)
    expected = demo_structure.at_level(level).best
    assert (actual.labels.tolist(), actual.functions) == (expected.labels.tolist(), expected.functions)


def test_numbered_letters_read_back_as_their_types(paper_structure, tmp_path):
    paper_structure.save(tmp_path / "song.xml")
    assert read_reference(tmp_path / "song.xml").names == list("ABACB")


@pytest.mark.parametrize("suffix", MARKER_SUFFIXES)
def test_other_names_keep_their_numbers(paper_structure, tmp_path, suffix):
    names = ["Track 1", "Track 2", "Chorus (x2)", "Verse 2 reprise"]
    paper_structure.with_sections(Level.from_names([0, 20, 40, 60, 80], names)).save(tmp_path / f"song{suffix}")
    assert read_reference(tmp_path / f"song{suffix}", duration=80).names == names


def test_csv_has_every_field_of_a_section(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "song.csv")
    lines = (tmp_path / "song.csv").read_text().splitlines()
    assert lines[0] == "start,end,label,function,name,start_bar,bar_count,tempo,confidence,function_confidence"
    assert lines[4] == "48.000000,64.000000,B,chorus,Chorus 2,25,8,120.0,0.75,0.95"


def test_csv_escapes_spreadsheet_formulas(paper_structure, tmp_path):
    level = Level.from_names([0, 50, 80], ['=cmd|"a",b', "x\ty"])
    paper_structure.with_sections(level).save(tmp_path / "song.csv")
    with (tmp_path / "song.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == [row["name"] for row in rows] == ['\'=cmd|"a",b', "x\ufffdy"]
