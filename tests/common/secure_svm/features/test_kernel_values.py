import numpy as np
import pytest

from ppsvm_common.options import Kernel
from tests.privacy.test_views import is_uniform
from tests.support.feature_maps import exact_kernel, mapped, opened, rings, scored_features

RBF = Kernel(name="rbf", gamma=0.25)
CUBIC = Kernel(name="poly", gamma=0.25, degree=3, coef0=1.0)
SPLITS = ["horizontal", "vertical", "arbitrary"]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("kernel", [RBF, CUBIC], ids=["rbf", "poly"])
def test_the_shared_features_are_those_that_the_model_scores_with(kernel, split, parties):
    cells, _ = rings(2500, 4)  # More than one tile.
    features = mapped(cells, kernel, split, parties)
    tolerance = 5e-4 if kernel is RBF else 2e-2
    assert np.abs(features.matrix - scored_features(features, cells)).max() < tolerance


@pytest.mark.parametrize("split", ["vertical", "arbitrary"])
def test_sixteen_parties_some_of_them_without_a_column(split):
    cells, _ = rings(48, 6)
    features = mapped(cells, Kernel(name="rbf", gamma=0.1), split, 16, max_weights=12)
    assert features.matrix.shape == (48, 12)
    assert np.abs(features.matrix - scored_features(features, cells)).max() < 5e-4


def test_a_smooth_rbf_kernel_is_nearly_reproduced():
    cells, _ = rings(1000)
    matrix = mapped(cells, RBF, "vertical").matrix[:, :-1]
    assert np.abs(matrix @ matrix.T - exact_kernel(RBF, cells)).mean() < 1e-3


@pytest.mark.parametrize(("degree", "coef0", "monomials"), [(1, 0, 3), (2, 0.5, 10), (3, 0, 10), (4, 1, 35)])
def test_a_polynomial_whose_monomials_fit_is_exact(degree, coef0, monomials):
    cells, _ = rings(1000)
    kernel = Kernel(name="poly", gamma=1 / 3, degree=degree, coef0=coef0)
    matrix, exact = mapped(cells, kernel, "arbitrary").matrix[:, :-1], exact_kernel(kernel, cells)
    assert matrix.shape[1] == monomials
    assert np.linalg.norm(matrix @ matrix.T - exact) < 3e-3 * np.linalg.norm(exact)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("kernel", [RBF, CUBIC], ids=["rbf", "poly"])
def test_far_outliers_neither_wrap_nor_pass_the_stated_bounds(kernel, split):
    cells, _ = rings(1000)
    cells[0], cells[1, 0], cells[2] = 15.9, -15.9, -15.9
    features = mapped(cells, kernel, split)
    expected = scored_features(features, cells)
    assert np.abs(features.matrix - expected).max() < 5e-4 * np.abs(expected).max()
    assert np.linalg.norm(features.matrix, axis=1).max() <= features.geometry.row_norm
    assert ((features.matrix**2).mean(axis=0) <= features.geometry.mean_squares).all()


@pytest.mark.parametrize(("outlier", "bits"), [(2.0, [1]), (8.0, [0, 1]), (15.9, [0, 0, 0, 1])])
def test_a_polynomials_bound_is_tightened_only_as_far_as_the_rows_allow(outlier, bits):
    cells, log = np.random.default_rng(0).uniform(-1, 1, (4000, 4)), []
    cells[0, 0] = outlier
    cells[1] = outlier if outlier > 15 else 0
    kernel = Kernel(name="poly", gamma=0.25)
    features = mapped(cells, kernel, "arbitrary", log=log)
    assert [opens[0] for tag, opens in opened(log) if tag == "open/polynomial-bound"] == bits
    assert ((0.25 * (cells**2).sum(axis=1)) ** 3).mean() <= features.geometry.mean_squares[0]


def test_unscaled_columns_far_from_zero():
    cells = rings(1000)[0] * [1e3, 2e3, 1] + [1e9, 0, -5]
    kernel = Kernel(name="rbf", gamma=2e-7)
    matrix = mapped(cells, kernel, "vertical").matrix[:, :-1]
    assert np.abs(matrix @ matrix.T - exact_kernel(kernel, cells - cells.mean(axis=0))).mean() < 1e-3


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("kernel", "flag"), [(Kernel(name="rbf"), "--gamma"), (Kernel(name="poly"), "--degree")])
def test_a_map_that_retains_little_has_a_notice(kernel, flag, split):
    (notice,) = mapped(rings(400, 10)[0], kernel, split, max_weights=30).notices
    assert "The feature map limits this model" in notice and f"A lower {flag}" in notice


def test_a_good_rbf_map_has_no_notice_and_opens_nothing():
    log = []
    assert mapped(rings(400)[0], RBF, log=log).notices == ()
    assert opened(log) == []


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("rows", "gamma", "gain"), [(400, 0.05, 1), (200, 0.2, 2), (400, 0.2, 4), (200, 1.0, 4)])
def test_a_faint_map_is_lengthened_alike_on_shares_in_the_model_and_in_its_bounds(rows, gamma, gain, split):
    cells, kernel = rings(rows, 10)[0], Kernel(name="rbf", gamma=gamma)
    features = mapped(cells, kernel, split, max_weights=30)
    assert np.abs(features.matrix - scored_features(features, cells)).max() < 5e-4 * gain
    predictor = features.predictor(np.eye(30)[:, :-1])
    gram = predictor.coefficients.T @ exact_kernel(kernel, predictor.centres) @ predictor.coefficients
    assert gram == pytest.approx(gain**2 * np.eye(29), abs=0.01 * gain**2)
    assert features.geometry.row_norm > gain


def test_a_party_is_sent_the_same_shapes_whoever_holds_the_other_cells():
    cells, seen = rings(600)[0], []
    for split in ("vertical", "arbitrary"):
        log = []
        mapped(cells, RBF, split, log=log)
        seen.append([[(way, tag, array.shape) for at, way, tag, array in log if at == party] for party in range(3)])
    assert seen[0] == seen[1]


@pytest.mark.parametrize("split", SPLITS)
def test_every_message_but_the_public_ones_is_uniform(split):
    log = []
    mapped(rings(1000)[0], RBF, split, log=log)
    assert is_uniform(array for _, _, tag, array in log if tag.startswith("shares/"))


def test_a_partys_traffic_grows_no_faster_than_the_parties():
    def heaviest(parties):
        log = []
        mapped(rings(64)[0], RBF, "arbitrary", parties, max_weights=16, log=log)
        return max(sum(array.nbytes for at, *_, array in log if at == party) for party in range(parties))

    four, eight, twelve = map(heaviest, (4, 8, 12))
    assert twelve - eight <= eight - four
