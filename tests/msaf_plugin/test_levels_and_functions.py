"""`lap_flat` and `lap_labels`, on an analysis with a fixed result."""

from dataclasses import replace

import jams
import msaf
import numpy as np
import pytest

from msaf_scluster import FUNCTIONS, InputError, Level, labels
from msaf_scluster.demo import SAMPLE_RATE
from msaf_scluster.segmentation import methods

BOTH_FEATURES = pytest.mark.parametrize("feature", ["pcp", "laplacian"])
NAMES = (*FUNCTIONS, "")
FUNCTIONS_CONFIG = {"lap_labels": "functions"}


def make_level(times, names):
    indices = np.array([FUNCTIONS.index(name) if name else -1 for name in names])
    return replace(Level.from_names(times, names), function_indices=indices)


PARTS = make_level([0, 48, 96], ["verse", "chorus"])
SECTIONS = make_level([0, 16, 48, 64, 96], ["intro", "verse", "", "chorus"])
PHRASES = make_level([0, 16, 32, 48, 64, 80, 96], ["intro", "verse", "verse", "", "chorus", "chorus"])


@pytest.fixture
def fixed_hierarchy(monkeypatch):
    """Replace the levels of the analysis by the three above."""
    named = {"parts": 0, "sections": 1, "phrases": 2}
    original = methods.find_hierarchy

    def find_hierarchy(beats, settings):
        return replace(original(beats, settings), levels=(PARTS, SECTIONS, PHRASES), best_index=1, named_levels=named)

    monkeypatch.setattr(methods, "find_hierarchy", find_hierarchy)
    monkeypatch.setattr(
        labels,
        "classify_segment_functions",
        lambda _, times, __: SECTIONS.function_indices[SECTIONS.compute_overlap(times).argmax(axis=1)],
    )


def assert_functions(times, result_labels, expected):
    """Every segment, MSAF's edge segments too, has the function that `expected` has there."""
    middles = (times[:-1] + times[1:]) / 2
    assert [NAMES[label] for label in result_labels] == [
        expected.functions[i] for i in expected.find_section_indices(middles)
    ]


@pytest.mark.parametrize(
    ("flat", "expected"),
    [(None, SECTIONS), ("parts", PARTS), ("sections", SECTIONS), ("phrases", PHRASES), (0, PARTS), (9, PHRASES)],
)
def test_lap_flat_selects_level(fixed_hierarchy, dataset, run_process, flat, expected):
    times, _ = run_process(dataset, feature="laplacian", config={"lap_flat": flat})
    assert times == pytest.approx(expected.times, abs=0.3)


@BOTH_FEATURES
@pytest.mark.parametrize("ids", [("laplacian", "laplacian"), ("laplacian", None), ("gt", "laplacian")])
@pytest.mark.slow
def test_lap_labels_returns_function_indices(fixed_hierarchy, dataset, run_process, feature, ids):
    times, result_labels = run_process(dataset, *ids, feature=feature, config=dict(FUNCTIONS_CONFIG))
    assert_functions(times, result_labels, SECTIONS)
    assert {NAMES[label] for label in result_labels} == set(SECTIONS.functions)
    assert np.array_equal(times, run_process(dataset, *ids, feature=feature)[0])


def test_hierarchical_result_has_functions_at_each_level(fixed_hierarchy, dataset, run_process):
    result = run_process(dataset, hier=True, config=dict(FUNCTIONS_CONFIG))
    for times, result_labels, expected in zip(*result, (PARTS, SECTIONS, PHRASES), strict=True):
        assert_functions(times, result_labels, expected)
    config = (
        msaf.io.get_configuration("pcp", False, False, "scluster", "laplacian") | FUNCTIONS_CONFIG | {"num_layers": 2}
    )
    for times, result_labels in zip(*run_process(dataset, "scluster", hier=True, config=config), strict=True):
        section_indices = SECTIONS.compute_overlap(times).argmax(axis=1)
        assert [NAMES[label] for label in result_labels] == [SECTIONS.functions[i] for i in section_indices]


def test_single_reference_segment_gets_function(fixed_hierarchy, dataset, run_process):
    path = str(dataset / "references/song.jams")
    jam = jams.load(path)
    jam.annotations[0].pop_data()
    jam.annotations[0].append(time=0, duration=96, value="A")
    jam.save(path)
    _, result_labels = run_process(dataset, "gt", feature="laplacian", config=dict(FUNCTIONS_CONFIG))
    assert [NAMES[label] for label in result_labels] == ["verse"]


@BOTH_FEATURES
@pytest.mark.parametrize("hier", [False, True])
def test_clip_below_minimum_frames_gets_function(write_audio, run_process, feature, hier):
    write_audio("song.wav", np.zeros(3 * SAMPLE_RATE))
    expected = [FUNCTIONS.index("silence")]
    for boundaries_id in ("laplacian", "scluster"):
        _, result_labels = run_process(
            "song.wav", boundaries_id, feature=feature, hier=hier, config=dict(FUNCTIONS_CONFIG)
        )
        assert result_labels == ([expected] if hier else expected)


@pytest.mark.parametrize("hier", [False, True])
def test_silence_boundary_is_exact_after_last_msaf_beat(write_audio, samples, run_process, hier):
    """The song ends on a long, faint chord, in which librosa keeps no beats."""
    time = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
    chord = 0.03 * np.sin(2 * np.pi * np.outer(time, [220, 277, 330])).sum(axis=1)
    song = write_audio("song.wav", np.concatenate([samples[: 20 * SAMPLE_RATE], chord, np.zeros(5 * SAMPLE_RATE)]))
    config = dict(FUNCTIONS_CONFIG)
    result = run_process(song, hier=hier, config=config)
    times, result_labels = (result[0][-1], result[1][-1]) if hier else result
    assert np.abs(config["features"].frame_times - 30).min() > 2
    assert times[[NAMES[label] for label in result_labels].index("silence")] == pytest.approx(30, abs=0.2)


def test_functions_are_saved_by_name_as_separate_estimation(fixed_hierarchy, dataset, run_process):
    options = {"boundaries_id": "laplacian", "labels_id": "laplacian", "feature": "laplacian", "n_jobs": 1}
    for config in ({}, FUNCTIONS_CONFIG):
        msaf.process(dataset, config=dict(config), **options)
    saved = [[row.value for row in item] for item in jams.load(str(dataset / "estimations/song.jams")).annotations]
    assert saved == [list("ABCD"), SECTIONS.functions]
    assert msaf.eval.process(dataset, config=dict(FUNCTIONS_CONFIG), **options).PWF[0] > 0


def test_function_labels_with_builtin_labeller_raise(dataset, run_process):
    config = msaf.io.get_configuration("pcp", False, False, "laplacian", "fmc2d") | FUNCTIONS_CONFIG
    with pytest.raises(InputError, match="requires labels_id='laplacian'; got 'fmc2d'"):
        run_process(dataset, labels_id="fmc2d", config=config)


def test_lap_levels_does_not_drop_named_flat_level(dataset, run_process):
    expected = run_process(dataset, config={"lap_flat": "phrases"})
    np.testing.assert_equal(run_process(dataset, config={"lap_flat": "phrases", "lap_levels": 2}), expected)
