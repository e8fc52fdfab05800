"""The lasso against scikit-learn and its own optimality conditions."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, lasso_path

import matcalc as mc
from matcalc.errors import ConvergenceWarning
from matcalc.regression.numerics.lasso_table import LassoTable
from tests.regression.exact import conditioned, correlated, exact_lasso

DIABETES = load_diabetes(return_X_y=True, scaled=False)
TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def assert_optimal(X, y, coef, intercept, alpha, l1_ratio=1.0):
    residuals, centred = y - X @ coef - intercept, X - X.mean(0)
    pull = residuals @ centred / len(y) - alpha * (1 - l1_ratio) * coef
    bound = alpha * l1_ratio
    excess = np.where(coef == 0, np.abs(pull) - bound, np.abs(pull - bound * np.sign(coef)))
    size = y.std() + np.abs(X).max(0) @ np.abs(coef)
    assert (excess <= 1e-13 * size * np.abs(X).max(0)).all()
    assert abs(residuals.mean()) <= 1e-13 * size


@pytest.mark.parametrize("method", ["auto", "proximal"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("alpha", [0.05, 5.0, 1e4])
def test_agrees_with_scikit_learn(alpha, l1_ratio, method):
    weights = np.arange(442) % 4
    fit = mc.lasso(*DIABETES, alpha, weights=weights, l1_ratio=l1_ratio, method=method)
    peer = ElasticNet(alpha, l1_ratio=l1_ratio, **TIGHT).fit(*DIABETES, sample_weight=weights)
    assert_allclose(fit.coef, peer.coef_, rtol=1e-8)  # Its zeros are therefore exact.
    assert_allclose(fit.intercept, peer.intercept_, rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_several_targets(intercept):
    X, Y = load_linnerud(return_X_y=True)
    peer = Lasso(8.0, fit_intercept=intercept, **TIGHT).fit(X, Y)
    fit = mc.lasso(X, Y, 8.0, intercept)
    assert_allclose(fit.coef, peer.coef_, rtol=1e-8)
    assert_allclose(fit.predict(X), peer.predict(X), rtol=1e-8)


def awkward_designs(seed):
    rng = np.random.default_rng(seed)
    X, y = correlated(40, 12, seed)
    yield X * 10.0 ** rng.integers(-6, 7, 12), y
    yield np.c_[X, X[:, :4], -X[:, 5], X[:, 0] + X[:, 1], np.ones(40), np.zeros(40)], y
    yield correlated(15, 400, seed)
    yield correlated(2, 3, seed)
    yield conditioned(40, 12, 1e6, seed)
    yield rng.integers(0, 2, (12, 60)).astype(float), rng.integers(0, 3, 12).astype(float)
    yield rng.normal(size=(30, 100)).cumsum(axis=1), rng.normal(size=30)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("l1_ratio", [1.0, 0.999, 0.5, 0.0])
def test_optimality_conditions(seed, l1_ratio):
    for X, y in awkward_designs(seed):
        for alpha in (1e-9, 1e-4, 0.1):
            fit = mc.lasso(X, y, alpha, l1_ratio=l1_ratio)
            assert_optimal(X, y, fit.coef, fit.intercept, alpha, l1_ratio)


@pytest.mark.parametrize("alpha", [1e-6, 1e-15])
@pytest.mark.parametrize("seed", range(5))
def test_a_vanishing_penalty_recovers_a_sparse_signal(seed, alpha):
    X = np.random.default_rng(seed).normal(size=(40, 80))
    beta = np.r_[np.geomspace(1, 1e-3, 8), np.zeros(72)]
    assert_allclose(mc.lasso(X, X @ beta, alpha).coef, beta, atol=20 * alpha + 1e-12)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_float32_gram_matrix_costs_no_digits(l1_ratio, monkeypatch):
    monkeypatch.setattr(LassoTable, "of", None)  # The way that forms it in float64.
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((10_000, 130)) < 0.3)  # Equal values round alike, so errors add up.
    y = X[:, :40] @ rng.normal(size=40) + rng.normal(size=len(X))
    fit = mc.lasso(X, y, 0.05, l1_ratio=l1_ratio)
    assert_optimal(X, y, fit.coef, fit.intercept, 0.05, l1_ratio)
    assert 20 < np.count_nonzero(fit.coef) < 60


@pytest.mark.parametrize("seed", [3, 4])
def test_a_huge_row_and_target_among_many_columns(seed):
    """Its column fits the row alone, so beyond 1e7 the row's size no longer matters."""
    rng = np.random.default_rng(seed)
    X, slopes, noise = (rng.normal(size=shape) for shape in ((10_000, 130), 130, 10_000))
    fits = []
    for size in (1e7, 1e16):
        X[5, 0] = size
        fits.append(mc.lasso(X, X @ slopes + noise, 0.05))
    assert_allclose(fits[1].coef, fits[0].coef, atol=1e-4)


def test_tall_data_in_blocks():
    X, y = correlated(100_000, 5)
    fit = mc.lasso(X, y, 0.3)
    assert_optimal(X, y, fit.coef, fit.intercept, 0.3)
    assert 0 < np.count_nonzero(fit.coef) < 5


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_units(scale):
    X, y = DIABETES
    assert_allclose(mc.lasso(X * scale, y * scale, 5 * scale**2).coef, mc.lasso(X, y, 5).coef)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
def test_path(shape):
    X, y = correlated(*shape)
    alphas, coefs, _ = lasso_path(X - X.mean(0), y - y.mean(), **TIGHT)
    path = mc.lasso_path(X, y)
    assert_allclose(path.alphas, alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-8)
    assert not path.coefs[0].any() and path.coefs[1].any()
    assert_allclose(mc.lasso_path(X, y, alphas[[50, 9, 70]]).coefs, coefs.T[[50, 9, 70]], atol=1e-8)


@pytest.mark.parametrize("data", [DIABETES, correlated(10, 30), conditioned(30, 5, 1e7)])
def test_the_unsquared_penalty_is_a_ridge_fit_or_zero(data):
    X, y = data
    threshold = np.linalg.norm((y - y.mean()) @ X) / len(y)
    assert not mc.lasso(X, y, 1.001 * threshold, penalty="l2").coef.any()
    for alpha in (0.999 * threshold, 1e-3 * threshold):
        coef = mc.lasso(X, y, alpha, penalty="l2").coef
        assert_allclose(coef, mc.ridge(X, y, len(y) * alpha / np.linalg.norm(coef)).coef, rtol=1e-7)
    assert_allclose(mc.lasso_path(X, y, penalty="l2").alphas[0], threshold)


def test_no_penalty_is_least_squares():
    assert_allclose(mc.lasso(*DIABETES, 0).coef, LinearRegression().fit(*DIABETES).coef_)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="optimality"):
        assert not mc.lasso(*DIABETES, 10.0, max_iter=1).converged


@pytest.mark.parametrize(
    ("convert", "size", "rtol"),
    [(np.asarray, 1e4, 1e-9), (np.asarray, 1e9, 1e-5), (jnp.float32, 1e3, 5e-3)],
)
@pytest.mark.parametrize("kind", ["twin columns", "sentinel row"])
def test_nearly_dependent_columns_do_not_stop_it_early(kind, convert, size, rtol):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [1, -2, 3] + rng.normal(size=200)
    if kind == "twin columns":
        X[:, :2] = size * X[:, :1] + [0, 1] * X[:, :2]
    else:
        X[7] = 10 * size
    fit = mc.lasso(convert(X), y, 0.01)
    assert_allclose(fit.coef, exact_lasso(convert(X), y, 0.01)[1:], rtol=rtol)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_default_path_starts_at_zero(penalty):
    for seed in range(20):
        X, y = np.split(np.random.default_rng(seed).normal(size=(30, 5)), [4], axis=1)
        path = mc.lasso_path(X, y, penalty=penalty)
        assert not path.coefs[0].any() and path.coefs[1].any()


def test_a_tall_ill_conditioned_lasso_is_as_accurate_as_qr():
    rng = np.random.default_rng(0)
    X, noise = (
        np.tile(rng.integers(-999, 999, (160_000, 4)), (2, 1)),
        rng.integers(999, size=160_000),
    )
    X[:, 1] += 2048 * X[:, 0]
    y = X @ [1, 2, 3, 4] + np.r_[noise, -noise]
    assert_allclose(mc.lasso(X, y, 1e-25).coef, [1, 2, 3, 4], rtol=1e-9)
