"""Saving and loading a whole structure as .json."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import InputError, Structure, segment
from msaf_scluster.formats.registry import TEXT_FORMATS
from msaf_scluster.settings import METHODS

SAVED = Path(__file__).with_name("saved")  # One file per format version, written by the release that introduced it.
PLAIN_LEVEL = {"times": [0, 80], "labels": [0], "type_names": None, "functions": None, "confidence": None}
INVALID_VALUES = [None, True, -1, 0.5, 1e300, float("nan"), "x", [], [[]], [0], [10**30], {}, {"a": 1}]
seeded = settings(deadline=None, derandomize=True, database=None)


def assert_contains(actual, expected):
    """Assert that a JSON value has all the contents of another. Its objects may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_loaded_structure_equals_the_saved_one(demo_structure, tmp_path):
    demo_structure.save(tmp_path / "song.json")
    loaded = Structure.load(tmp_path / "song.json")
    np.testing.assert_equal([vars(level) for level in loaded.levels], [vars(level) for level in demo_structure.levels])
    np.testing.assert_equal(loaded.graph.affinity.toarray(), demo_structure.graph.affinity.toarray())
    for name in vars(loaded).keys() - {"levels", "graph", "audio", "sr"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(demo_structure, name), err_msg=name)
    assert "NaN" not in (tmp_path / "song.json").read_text()


@pytest.mark.slow
@settings(seeded, max_examples=6)
@given(st.sampled_from(METHODS), st.integers(1, 6), st.integers(0, 2**32 - 1))
def test_analysis_of_any_length_is_unchanged_by_loading(tmp_path_factory, method, song_count, seed):
    directory = tmp_path_factory.mktemp("json")
    rng = np.random.default_rng(seed)
    rows = np.vstack([np.vstack(rng.normal(size=(3, 32, 12))[rng.integers(3, size=8)]) for _ in range(song_count)])
    structure = segment(rows, rows, np.arange(len(rows) + 1) / 2, method=method)
    structure.save(directory / "first.json")
    loaded = Structure.load(directory / "first.json")
    loaded.save(directory / "second.json")
    assert (directory / "first.json").read_bytes() == (directory / "second.json").read_bytes()
    for name, links in structure.graph.matrices.items():
        assert (links != getattr(loaded.graph, name)).nnz == 0, name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": "other"}, "its format is 'other'"),
        ({"best_index": 9}, "refers to level 9"),
        ({"levels": [PLAIN_LEVEL | {"times": [0, 90, 80], "labels": [0, 1]}]}, "times of level 0 must increase"),
        ({"levels": [PLAIN_LEVEL | {"labels": [0, 1]}]}, r"labels of level 0 must have shape \(1,\)"),
        ({"levels": [PLAIN_LEVEL | {"functions": ["refrain"]}]}, "one function per section"),
        ({"levels": [PLAIN_LEVEL | {"confidence": [1.5]}]}, "from 0 to 1"),
        ({"levels": [PLAIN_LEVEL | {"function_confidence": [1.5]}]}, "from 0 to 1"),
        ({"levels": [PLAIN_LEVEL | {"type_names": []}]}, "a text in type_names"),
        ({"named_levels": {"sections": 9}}, "refers to level 9"),
        ({"beats": [2, 1]}, "beats must be increasing"),
        ({"loudness": [0]}, r"loudness must have shape \(160,\)"),
        ({"function_probability": [0] * 160}, r"function_probability must have shape \(160, 8\)"),
        ({"tempo": -1}, "tempo must be from"),
        ({"edges": [0, None]}, "edges must be from 0"),
        *(({"parts": parts}, "parts must") for parts in ([], 5, [0], [0, 999], [0, 90, 80, 160], [0, 0.5, 160], None)),
    ],
)
def test_damaged_field_is_named_in_the_error(paper_structure, tmp_path, change, cause):
    path = tmp_path / "song.json"
    paper_structure.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"song.json: .*{cause}"):
        Structure.load(path)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(seeded, max_examples=300)
@given(st.randoms(use_true_random=True), st.sampled_from(INVALID_VALUES))
def test_any_damaged_file_raises_input_error_or_is_usable(demo_structure, tmp_path_factory, random, value):
    text = io.StringIO()
    demo_structure.save(text, "json")
    document = json.loads(text.getvalue())
    container = document
    key = random.choice(list(document))
    while isinstance(container[key], list | dict) and container[key] and random.random() < 0.6:
        container = container[key]
        key = random.choice(list(container) if isinstance(container, dict) else range(len(container)))
    container[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        structure = Structure.load(path)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
        return
    for name in (*TEXT_FORMATS, "mid"):
        structure.save(io.BytesIO(), name)
    json.dumps(structure.to_dict(), allow_nan=False)
    assert structure.low_rank(2).shape == (192, 192)


def test_version_1_loads_without_loss(tmp_path):
    loaded = Structure.load(SAVED / "version_1.json")
    assert (loaded.best.names, loaded.best.times.tolist()) == (list("ABA"), [0, 16, 32, 48])
    assert (len(loaded.beats), loaded.tempo, loaded.tempo_map) == (0, None, ())
    loaded.save(tmp_path / "new.json")
    stored = json.loads((SAVED / "version_1.json").read_text())
    assert_contains(json.loads((tmp_path / "new.json").read_text()), stored | {"version": 2})


def test_version_2_loads_without_loss(tmp_path):
    loaded = Structure.load(SAVED / "version_2.json")
    assert (loaded.tempo, loaded.confidence, loaded.downbeats[1], loaded.beats[1]) == (120, 0.75, 2, 0.5)
    assert (loaded.best.functions[4], loaded.best.confidence[4]) == ("bridge", 0.25)
    assert (loaded.beats_per_bar, loaded.voice_probability, loaded.sections[4].function_confidence) == (4, None, None)
    assert loaded.at_level("phrases").best.names[:3] == ["A1", "A2", "B1"]
    loaded.save(tmp_path / "new.json")
    assert_contains(json.loads((tmp_path / "new.json").read_text()), json.loads((SAVED / "version_2.json").read_text()))


@pytest.mark.parametrize(("version", "level"), [(1, 1), (2, 2)])
def test_levels_that_do_not_nest_are_rejected(tmp_path, version, level):
    document = json.loads((SAVED / f"version_{version}.json").read_text())
    document["levels"][level]["times"][1] = 17.5
    (tmp_path / "song.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=rf"song.json: its levels do not nest: level {level} has a boundary at 17.5 s"):
        Structure.load(tmp_path / "song.json")


def test_missing_fields_raise_an_error_that_names_the_cause(paper_structure, tmp_path):
    for structure in (paper_structure, Structure.load(SAVED / "version_1.json")):
        with pytest.raises(InputError, match=r"no functions.*'paper'.*version 1"):
            structure.save(tmp_path / "song.lab", labels="functions")
        with pytest.raises(InputError, match="no level called 'phrases'"):
            structure.save(tmp_path / "song.lab", level="phrases")
        with pytest.raises(InputError, match="no confidence"):
            _ = structure.confidence
    assert not any(tmp_path.iterdir())
