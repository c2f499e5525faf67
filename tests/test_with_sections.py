"""`Structure.with_sections`: replacing the sections by those of an annotation."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import LEVEL_NAMES, Level, Structure


def get_content(structure):
    levels = [(level.times.tolist(), level.names, level.functions) for level in structure.levels]
    return levels, structure.best_index, structure.named_levels


def test_a_corrected_file_replaces_the_sections(demo_structure, tmp_path):
    (tmp_path / "song.lab").write_text("0\t18\tfirst\n18\t64\tsecond\n64\t96\tfirst\n")
    corrected = demo_structure.with_sections(tmp_path / "song.lab")
    assert (corrected.best.times.tolist(), corrected.best.names) == ([0, 18, 64, 96], ["first", "second", "first"])
    assert corrected.best.functions[0] == "verse"
    assert corrected.best.confidence.min() == corrected.confidence == 1
    corrected.save(tmp_path / "song.json")
    assert Structure.load(tmp_path / "song.json").at_level("sections").best.names == corrected.best.names


def test_unannotated_interval_has_no_function_and_lowers_the_confidence(demo_structure, tmp_path):
    (tmp_path / "song.lab").write_text("0\t16\tx\n32\t48\tx\n")
    corrected = demo_structure.with_sections(tmp_path / "song.lab")
    assert (corrected.best.times.tolist(), corrected.best.names) == ([0, 16, 32, 48, 96], ["x", "unmarked"] * 2)
    assert corrected.best.functions == ["verse", "", "verse", ""]
    assert corrected.confidence == pytest.approx(1 / 3)


def test_renaming_one_type_keeps_the_other_functions(demo_structure, tmp_path):
    path = tmp_path / "song.lab"
    demo_structure.save(path)
    path.write_text(path.read_text().replace("C", "Solo"))
    assert demo_structure.with_sections(path).best.functions == [
        "verse",
        "chorus",
        "verse",
        "chorus",
        "instrumental",
        "chorus",
    ]


@pytest.mark.parametrize("level", LEVEL_NAMES)
@pytest.mark.parametrize("name", ["song.jams", "song.json"])
def test_saved_file_restores_all_levels(demo_structure, tmp_path, name, level):
    sections = replace(
        demo_structure.best, times=np.array([0, 12, 32, 48, 64, 84, 96.0]), function_indices=np.arange(6) - 1
    )
    saved = demo_structure.with_sections(sections).at_level(level)
    saved.save(tmp_path / name)
    restored = demo_structure.with_sections(tmp_path / name)
    assert (get_content(restored), restored.confidence) == (get_content(saved), 0.75)


@pytest.mark.parametrize("namespaces", [["segment_open"], ["segment_open", "multi_segment"]])
def test_externally_edited_jams_is_applied(demo_structure, tmp_path, namespaces):
    path = tmp_path / "song.jams"
    demo_structure.save(path)
    jam = json.loads(path.read_text())
    for annotation in jam["annotations"]:
        if annotation["namespace"] in namespaces:
            first, second = (
                annotation["data"][-18:-16] if annotation["namespace"] == "multi_segment" else annotation["data"][:2]
            )
            first.update(duration=12)
            second.update(time=12, duration=20)
    path.write_text(json.dumps(jam))
    corrected = demo_structure.with_sections(path)
    assert corrected.at_level("sections").best.times[:3].tolist() == [0, 12, 32]
    assert corrected.at_level("phrases").best.times[:5].tolist() == [0, 8, 12, 24, 32]


def test_first_level_spans_the_song_if_the_saved_file_is_shorter(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "song.jams")
    longer = replace(demo_structure, edges=np.append(demo_structure.edges[:-1], 99)).with_sections(
        tmp_path / "song.jams"
    )
    assert (longer.levels[0].times.tolist(), longer.best.names) == ([0, 99], [*demo_structure.best.names, "unmarked"])


def test_corrected_phrases_replace_the_phrases_and_move_the_sections(demo_structure, tmp_path):
    times = [0, 8, 18, 24, 32, 48, 56, 64, 72, 80, 88, 96]
    names = ["A1", "A2", "B1", "B2", "A1", "B1", "B2", "C1", "C2", "B1", "B2"]
    path = tmp_path / "song.lab"
    path.write_text("".join(map("{}\t{}\t{}\n".format, times, times[1:], names, strict=False)))
    corrected = demo_structure.with_sections(path)
    assert corrected.best is corrected.at_level("phrases").best
    assert (corrected.best.times.tolist(), corrected.best.names) == (times, names)
    sections = corrected.at_level("sections").best
    assert sections.times.tolist() == [0, 18, 32, 48, 64, 80, 96]
    assert (sections.names, sections.functions) == (demo_structure.best.names, demo_structure.best.functions)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sets(st.sampled_from(range(8, 96, 8)), max_size=6), st.sets(st.integers(1, 95), max_size=6), st.randoms())
def test_any_correction_is_the_best_level_and_the_others_nest(demo_structure, dropped, added, random):
    times = sorted(set(range(0, 97, 8)) - dropped | added)
    annotation = Level.from_names(times, [random.choice("xyz") for _ in times[1:]])
    corrected = demo_structure.with_sections(annotation)
    assert (corrected.best.times.tolist(), corrected.best.names) == (times, annotation.names)
    assert all(set(coarse.times) < set(fine.times) for coarse, fine in pairwise(corrected.levels))
    positions = [corrected.named_levels[name] for name in LEVEL_NAMES]
    assert positions == sorted(positions)


def test_function_confidence_is_restored_from_jams(demo_structure, tmp_path):
    levels = list(demo_structure.levels)
    levels[2] = replace(levels[2], function_confidence=np.full(6, 0.75))
    replace(demo_structure, levels=tuple(levels)).save(tmp_path / "song.jams")
    assert demo_structure.with_sections(tmp_path / "song.jams").best.function_confidence.tolist() == [0.75] * 6


def test_bracketed_functions_override_those_of_the_analysis(demo_structure, tmp_path):
    labels = ["Start [intro]", "B [chorus]", "Solo [no function]", "B [chorus]", "C [pre-chorus]", "End [outro]"]
    path = tmp_path / "song.lab"
    path.write_text("".join(f"{16 * i}\t{16 * i + 16}\t{label}\n" for i, label in enumerate(labels)))
    corrected = demo_structure.with_sections(path).best
    assert corrected.names == ["Start", "B", "Solo", "B", "C", "End"]
    assert corrected.functions == ["intro", "chorus", "", "chorus", "pre-chorus", "outro"]


@pytest.mark.parametrize("labels", ["types", "functions"])
def test_function_edited_in_a_csv_is_applied(demo_structure, tmp_path, labels):
    path = tmp_path / "song.csv"
    demo_structure.save(path, labels=labels)
    path.write_text(path.read_text().replace("bridge", "pre-chorus", 1))
    assert demo_structure.with_sections(path).best.functions[3:5] == ["chorus", "pre-chorus"]
