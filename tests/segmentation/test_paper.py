"""The published method, against independent computations of its mathematics."""

import numpy as np
import pytest
from scipy import linalg, optimize

from msaf_scluster import InputError, Level, segment
from msaf_scluster.features.beat_features import normalize_rows
from msaf_scluster.segmentation import paper
from msaf_scluster.segmentation.graph import MAX_DENSE_BEATS, compute_embedding
from msaf_scluster.segmentation.neural.model_file import DEFAULT_MODEL_PATH


@pytest.fixture(scope="module", params=["ABAB", "ABACBDABCADBCA"], ids=["dense solver", "sparse solver"])
def structure(make_features, request):
    features, _ = make_features(request.param, noise=0.3)
    assert (len(features[0]) > MAX_DENSE_BEATS) == (len(request.param) > 4)
    return segment(*features, method="paper")


def test_mu_matches_numerical_minimum(structure):
    repetition = structure.graph.repetition.sum(axis=1)
    local = structure.graph.local.sum(axis=1)
    result = optimize.minimize_scalar(lambda mu: np.sum((mu * repetition - (1 - mu) * local) ** 2), bounds=(0, 1))
    assert structure.graph.mu == pytest.approx(result.x, abs=1e-4)


def test_embedding_matches_dense_solver(structure):
    affinity = structure.graph.affinity.toarray()
    degree = affinity.sum(axis=1)
    _, vectors = np.linalg.eigh(np.eye(len(degree)) - affinity / np.sqrt(np.outer(degree, degree)))
    np.testing.assert_allclose(np.abs((vectors[:, :10] * structure.embedding).sum(axis=0)), 1, atol=1e-5)


def test_unit_rows_match_random_walk_laplacian(structure):
    affinity = structure.graph.affinity.toarray()
    degrees = np.diag(affinity.sum(axis=1))
    _, vectors = linalg.eigh(degrees - affinity, degrees, subset_by_index=(0, 4))
    np.testing.assert_allclose(structure.low_rank(5), normalize_rows(vectors) @ normalize_rows(vectors).T, atol=1e-4)


def test_repetition_graph_matches_dense_reference(make_features):
    (harmony, _, _), _ = make_features("ABAC", noise=0.3)
    n = len(harmony)
    stacked = np.hstack([harmony, harmony[np.maximum(np.arange(n) - 1, 0)]])
    squared = ((stacked[:, None] - stacked) ** 2).sum(axis=2)
    allowed = np.where(np.abs(np.subtract.outer(range(n), range(n))) > 3, squared, np.inf)
    kth = np.sort(allowed)[:, int(np.ceil(2 * np.log2(n)))]
    mutual = np.pad((allowed <= kth[:, None]) & (allowed <= kth), 8)
    votes = sum(mutual[t : t + n, t : t + n].astype(int) for t in range(17))
    expected = (votes > 8) * np.exp(-squared / (2 * kth.mean()))
    assert expected.any()
    np.testing.assert_allclose(paper.build_repetition_graph(harmony).toarray(), expected, atol=1e-9)


def test_embedding_separates_connected_components(structure):
    affinity = structure.graph.local.tolil()
    affinity[49, 50] = affinity[50, 49] = 0
    rows = normalize_rows(compute_embedding(affinity.tocsr(), 2))
    np.testing.assert_allclose(rows @ rows[0], np.arange(len(rows)) < 50, atol=1e-4)


@pytest.mark.parametrize("form", ["ABAB", "ABABCBC", "ABCABC"])
def test_paper_recovers_synthetic_form(make_features, form):
    (chords, timbre, edges), times = make_features(form)
    spectra = np.hstack([chords, timbre])  # The method expects a spectrum, in which sections differ even on one chord.
    best = segment(spectra, timbre, edges, method="paper", types=len(set(form))).best
    assert "".join(best.names) == form
    np.testing.assert_allclose(best.times, times, atol=1.01)


def test_level_m_has_m_types(structure):
    assert [level.types for level in structure.levels] == list(range(1, 11))


def test_automatic_level_has_highest_entropy_among_long_sections():
    def make_level(times, labels):
        return Level(np.array(times, dtype=float), np.array(labels))

    uneven = make_level([0, 50, 60], [0, 1])
    even = make_level([0, 20, 38, 60], [0, 1, 2])
    uniform_but_short = make_level(np.arange(0, 61, 5), np.arange(12) % 4)
    assert paper.choose_level([make_level([0, 60], [0]), uneven, even, uniform_but_short]) == 2


def test_type_count_above_level_count_adds_no_levels(make_features):
    structure = segment(*make_features("ABCDEFABCF")[0], method="paper", levels=3, types=8)
    assert [level.types for level in structure.levels] == [1, 2, 8]
    assert structure.best.types == 8


def test_paper_rejects_model(make_features):
    with pytest.raises(InputError, match="requires method='refined'"):
        segment(*make_features("AB")[0], method="paper", model=DEFAULT_MODEL_PATH)


def test_functions_and_confidence_raise_input_error(make_features):
    structure = segment(*make_features("ABAB")[0], method="paper")
    for access in (lambda: structure.best.functions, lambda: structure.best.confidence, lambda: structure.confidence):
        with pytest.raises(InputError, match="'paper' finds none"):
            access()


def test_default_parameters_equal_their_explicit_values(make_features):
    features, _ = make_features("ABAB", noise=0.3)
    default = segment(*features, method="paper")
    explicit = segment(*features, method="paper", neighbor_count=15, vote_width=17, balance=default.graph.mu)
    np.testing.assert_array_equal(explicit.embedding, default.embedding)


def test_neighbor_count_bounds_degree_without_vote(make_features):
    features, _ = make_features("ABAB", noise=0.3)
    graph = segment(*features, method="paper", neighbor_count=2, vote_width=1).graph
    assert (graph.repetition > 0).sum(axis=1).max() == 2


@pytest.mark.parametrize(("balance", "matrix_name"), [(0, "local"), (1, "repetition")])
def test_extreme_balance_selects_one_graph(make_features, balance, matrix_name):
    structure = segment(*make_features("ABAB", noise=0.3)[0], method="paper", balance=balance)
    assert structure.graph.mu == balance
    np.testing.assert_allclose(structure.embedding, compute_embedding(structure.graph.matrices[matrix_name], 10))
