"""The scores of one estimate, against mir_eval and against known values."""

from dataclasses import replace

import mir_eval
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import FUNCTIONS, InputError, Level
from msaf_scluster.evaluation.metrics import FLAT_METRICS
from msaf_scluster.evaluation.scores import (
    compute_beat_scores,
    compute_flat_scores,
    compute_function_accuracy,
    compute_hierarchy_scores,
)
from msaf_scluster.formats.annotations import BeatGrid
from msaf_scluster.formats.reading import read_reference
from msaf_scluster.level import NO_FUNCTION

END_SECONDS = 41.37
MIR_EVAL_NAMES = {
    **{f"{kind[0]}0.5": f"{kind}@0.5" for kind in ("Precision", "Recall", "F-measure")},
    **{f"{kind[0]}3": f"{kind}@3.0" for kind in ("Precision", "Recall", "F-measure")},
    "pairwise": "Pairwise F-measure",
    "pairwise P": "Pairwise Precision",
    "pairwise R": "Pairwise Recall",
    "NCE": "NCE F-measure",
    "NCE over": "NCE Over",
    "NCE under": "NCE Under",
}
pytestmark = pytest.mark.filterwarnings("ignore:::mir_eval")
make_level = Level.from_names
estimate_ends = st.sampled_from([END_SECONDS, 25.0, END_SECONDS - 1.5, 50.0])


@st.composite
def levels(draw, end=END_SECONDS):
    centiseconds = draw(st.sets(st.integers(1, min(4100, int(100 * end) - 1)), max_size=7))
    labels = draw(st.lists(st.sampled_from("AaBCD"), min_size=len(centiseconds) + 1, max_size=len(centiseconds) + 1))
    return make_level([0, *sorted(time / 100 for time in centiseconds), end], labels)


def make_function_level(times, functions):
    indices = np.array([FUNCTIONS.index(function) if function else NO_FUNCTION for function in functions])
    return replace(make_level(times, functions), function_indices=indices)


def convert_to_mir_eval(hierarchy):
    """Return the intervals and the labels of each level, padded or truncated by mir_eval."""
    pairs = [mir_eval.util.adjust_intervals(each.intervals, each.names, 0, END_SECONDS) for each in hierarchy]
    return [intervals for intervals, _ in pairs], [labels for _, labels in pairs]


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(levels(), estimate_ends.flatmap(levels), st.booleans())
def test_flat_scores_equal_mir_eval(reference, estimate, trim):
    scores = mir_eval.segment.evaluate(
        reference.intervals, reference.names, estimate.intervals, estimate.names, trim=trim
    )
    expected = {metric: scores[name] for metric, name in MIR_EVAL_NAMES.items()}
    assert compute_flat_scores(reference, estimate, trim=trim) == pytest.approx(expected)


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(levels(), min_size=2, max_size=2),
    estimate_ends.flatmap(lambda end: st.lists(levels(end), min_size=1, max_size=4)),
    st.sampled_from([0.5, 0.7]),
)
def test_hierarchy_scores_equal_mir_eval(references, estimates, frame_seconds):
    scores = compute_hierarchy_scores(
        references[0], estimates, reference_levels=references, frame_seconds=frame_seconds
    )
    intervals, labels = convert_to_mir_eval(estimates)
    for metric, hierarchy in (("L", references[:1]), ("L levels", references)):
        expected = mir_eval.hierarchy.lmeasure(*convert_to_mir_eval(hierarchy), intervals, labels, frame_seconds)
        assert scores[metric] == pytest.approx(expected[2])
    reference_intervals, _ = convert_to_mir_eval(references)
    expected = mir_eval.hierarchy.tmeasure(
        reference_intervals, sorted(intervals, key=len), window=15, frame_size=frame_seconds
    )
    assert scores["T"] == pytest.approx(expected[2])


def test_oracle_takes_the_best_level_for_each_metric():
    estimates = [make_level([0, 20, 30], "AB"), make_level([0, 10, 20, 30], "ABC")]
    scores = compute_hierarchy_scores(make_level([0, 10, 20, 30], "AAB"), estimates)
    assert scores["oracle pairwise"] == scores["m=1 pairwise"] == 1 > scores["m=2 pairwise"]
    assert scores["oracle F0.5"] == scores["m=2 F0.5"] == 1 > scores["m=1 F0.5"]


@pytest.mark.parametrize(
    ("reference_times", "estimate_times"),
    [
        pytest.param([0, 10, 20], [0, 10, 19.997], id="rounding gap"),
        pytest.param([0, 10, 20], [0, 10, 19.2], id="gap from whole seconds"),
        pytest.param([0, 10, 20], [0, 10, 22, 25], id="longer estimate"),
        pytest.param([0, 10, np.inf], [0, 10, 20], id="open reference"),
        pytest.param([0, 10, 20], [0, 10, np.inf], id="open estimate"),
    ],
)
def test_end_times_are_aligned_without_padding(reference_times, estimate_times):
    estimate = make_level(estimate_times, "xyz"[: len(estimate_times) - 1])
    scores = compute_flat_scores(make_level(reference_times, "AB"), estimate)
    assert [scores[metric] for metric in FLAT_METRICS] == [1, 1, 1]


def test_times_in_another_unit_are_rejected():
    with pytest.raises(InputError, match="both must be in seconds"):
        compute_flat_scores(make_level([0, 10, 20], "AB"), make_level([0, 10000, 20000], "AB"))


@pytest.mark.parametrize(
    ("intervals", "estimate_times", "msaf_score"),
    [
        ([[0, 9.999], [10, 19.999], [20, 30]], [0, 10, 20, 30], 0.8),  # MSAF counts six boundaries instead of four.
        ([[2, 10], [10, 30]], [0, 2, 10, 30], 6 / 7),  # For MSAF, only the estimate has a boundary at 0.
    ],
)
def test_hit_rates_differ_from_msaf_eval_for_gaps_and_a_late_start(tmp_path, intervals, estimate_times, msaf_score):
    import msaf

    (tmp_path / "a.lab").write_text("".join(f"{start} {end} A\n" for start, end in intervals))
    estimate = make_level(estimate_times, "ABC")
    assert compute_flat_scores(read_reference(tmp_path / "a.lab"), estimate)["F0.5"] == 1
    msaf_scores = msaf.eval.compute_results(np.array(intervals), estimate.intervals, None, None, 251, "a.jams")
    assert msaf_scores["HitRate_0.5F"] == pytest.approx(msaf_score)


def test_function_accuracy_counts_only_time_with_a_reference_function():
    reference = make_function_level([0, 10, 20, 30, 50], ["verse", "pre-chorus", "", "chorus"])
    estimate = make_function_level([0, 35, 45, 60], ["verse", "chorus", ""])
    assert compute_function_accuracy(reference, estimate) == (20 + 10) / 40


@pytest.mark.parametrize(("end", "expected"), [(30, 0.75), (39.5, 1)])
def test_padding_has_no_function(end, expected):
    reference = make_function_level([0, 20, 40], ["verse", "chorus"])
    assert compute_function_accuracy(reference, make_function_level([0, 20, end], ["verse", "chorus"])) == expected


def test_beats_and_downbeats_are_scored_separately():
    times = np.arange(40) / 2
    positions = np.arange(40) % 4 + 1
    scores = compute_beat_scores(BeatGrid(times, positions), BeatGrid(times + 0.05, np.roll(positions, 1)))
    assert scores == {"beats": 1, "downbeats": 0}
    assert compute_beat_scores(BeatGrid(times), BeatGrid(times + 0.1, positions)) == {"beats": 0}
