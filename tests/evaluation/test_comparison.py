"""Statistics over tracks, and the tables that show them."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats

from msaf_scluster.evaluation.comparison import (
    Comparison,
    Evaluation,
    Result,
    TrackResults,
    apply_holm_correction,
    compute_calibration,
)
from msaf_scluster.evaluation.tables import TableOptions, format_latex, format_markdown, print_tables
from msaf_scluster.formats.datasets import Track

F3_ONLY = TableOptions(metrics=["F3"])


def make_comparison(scores_by_system, metric="F3", agreement=None):
    """Return a comparison of the systems "a", "b" and so on. A score of None is a failure."""
    rows = []
    for scores in zip(*scores_by_system, strict=True):
        results = [Result(error="failed") if score is None else Result({metric: score}) for score in scores]
        rows.append(TrackResults(results, agreement and Result({metric: agreement})))
    tracks = [Track(str(index), None, (), None, None) for index in range(len(rows))]
    return Comparison("dataset", Evaluation(external_systems="abcd"[: len(scores_by_system)]), tracks, rows)


def test_difference_is_paired_over_the_tracks_that_both_systems_have():
    first, second = np.random.default_rng(0).random((2, 20))
    comparison = make_comparison([[*first, 1.0], [*second, None]])
    interval = stats.ttest_rel(second, first).confidence_interval()
    expected = ((second - first).mean(), *interval, stats.wilcoxon(second, first).pvalue)
    assert comparison.compute_differences([1], ["F3"]) == {(1, "F3"): pytest.approx(expected)}


def test_p_values_are_corrected_for_all_tests_of_a_table():
    baseline = np.full(8, 0.5)
    gains = np.arange(1, 9) / 100
    comparison = make_comparison(
        [baseline, baseline + gains, baseline + gains * [-1, 1, 1, 1, 1, 1, 1, 1], baseline], agreement=0.9
    )
    p_values = [each.p_value for each in comparison.compute_differences([1, 2, 3], ["F3"]).values()]
    assert p_values == pytest.approx([3 * 2 / 256, 2 * 4 / 256, 1])  # Of the 256 signs, 2 and 4 are as extreme.
    text = format_markdown(comparison, F3_ONLY)
    assert all(part in text for part in ("for 3 tests", "p = 0.023", "p = 0.031", "p = 1.000"))


def test_floating_point_error_is_no_difference():
    scores = np.random.default_rng(0).random(30)
    assert make_comparison([scores, scores + 1e-15]).compute_differences([1], ["F3"])[1, "F3"].p_value == 1


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 0.1), max_size=8))
def test_holm_correction_rejects_what_the_step_down_procedure_rejects(p_values):
    expected = set()
    for rank, index in enumerate(np.argsort(p_values)):
        if p_values[index] * (len(p_values) - rank) > 0.05:
            break
        expected.add(index)
    assert set(np.flatnonzero(apply_holm_correction(np.array(p_values)) <= 0.05)) == expected


def test_best_mean_is_bold_with_its_ties_but_the_annotators_are_not():
    comparison = make_comparison([[0.5] * 2, [0.7001] * 2, [0.7002] * 2], agreement=0.9)
    assert format_markdown(comparison, F3_ONLY).count("**") == 4
    assert format_markdown(comparison, F3_ONLY).count("**0.700 ± 0.000**") == 2
    assert format_latex(comparison, F3_ONLY).count(r"\textbf{0.700 $\pm$ 0.000}") == 2
    console = Console(file=io.StringIO(), force_terminal=True, color_system="standard")
    print_tables(console, comparison, F3_ONLY)
    bold_lines = [line for line in console.file.getvalue().splitlines() if "\x1b[1m" in line and "± 0.000" in line]
    assert [line.split()[0] for line in bold_lines] == ["b", "c"]


def test_only_system_is_not_bold():
    assert "**" not in format_markdown(make_comparison([[0.5]]), F3_ONLY)


@pytest.mark.parametrize("oracle", [False, True])
@pytest.mark.parametrize("per_level", [False, True])
def test_oracle_and_level_tables_appear_only_on_request(oracle, per_level):
    text = format_markdown(make_comparison([[0.5]], "m=1 F3"), TableOptions(oracle=oracle, per_level=per_level))
    assert ("Oracle" in text) == oracle
    assert ("a, m = 1" in text) == per_level


def test_calibration_of_a_known_case():
    probabilities = np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 10)
    is_hit = np.concatenate([np.arange(10) < hit_count for hit_count in (1, 3, 5, 4, 9)])
    boundary_hits = np.column_stack([probabilities, is_hit])
    actual = compute_calibration(boundary_hits, np.array([0.2, 0.9, 0.5]), np.array([0.4, 0.8, 0.1]))
    expected_auc = (np.sign(probabilities[is_hit, None] - probabilities[~is_hit]).mean() + 1) / 2
    assert actual == pytest.approx((expected_auc, 0.3, 0.8, 0.4))
