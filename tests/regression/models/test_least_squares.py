"""Least squares and ridge regression against exact arithmetic, LAPACK and their invariants."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from threadpoolctl import threadpool_info

import matcalc as mc
from matcalc.errors import ConvergenceWarning, RankWarning
from tests.regression.exact import conditioned, correlated, exact_fit, parameters, with_ones

DIABETES = load_diabetes(return_X_y=True, scaled=False)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("condition", [1, 20, 30, 40, 60, 1e3, 1e6, 1e9, 1e12])
def test_last_digit_on_both_sides_of_the_switch_to_qr(condition, intercept):
    X, y = conditioned(40, 5, condition)
    weights = np.random.default_rng(1).uniform(0.1, 3, 40)
    for w in (None, weights):
        fit = mc.least_squares(X, y, intercept, w)
        assert_allclose(parameters(fit), exact_fit(X, y, intercept, w), rtol=1e-15)


def test_a_polynomial_with_a_huge_residual():
    t = np.arange(21.0)
    X = t[:, None] ** np.arange(1, 8)
    y = X.sum(axis=1) + 1e8 * (-1) ** t
    assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y), rtol=1e-15)


@pytest.mark.parametrize(
    ("x_scale", "y_scale"), [(1e-150, 1e150), (1e200, 1e200), (1e-200, 1e-200), (1e300, 1e100)]
)
@pytest.mark.parametrize("rows", [30, 100_000])
def test_scales_whose_squares_overflow(x_scale, y_scale, rows):
    X, y = correlated(rows, 3)
    fit, plain = mc.least_squares(X * x_scale, y * y_scale), mc.least_squares(X, y)
    assert_allclose(fit.coef, plain.coef * (y_scale / x_scale), rtol=1e-12)
    assert_allclose(fit.stderr, plain.stderr * (y_scale / x_scale), rtol=1e-10)
    assert_allclose(fit.r_squared, plain.r_squared, rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_mixed_units_offsets_and_stiff_weights(seed):
    rng = np.random.default_rng(seed)
    X, y = correlated(25, 4, seed)
    X = (X + 10.0 ** rng.integers(0, 11, 4)) * 10.0 ** rng.integers(-30, 30, 4)
    weights = 10.0 ** rng.uniform(-6, 6, 25)
    fit = mc.least_squares(X, y, weights=weights)
    assert_allclose(parameters(fit), exact_fit(X, y, weights=weights), rtol=1e-14)


@pytest.mark.parametrize("shape", [(120_000, 20), (16_000, 140)])
@pytest.mark.parametrize("condition", [2, 5e3, 3e4, 1e9])
def test_large_problems_are_as_accurate_as_qr(shape, condition):
    X, _ = conditioned(*shape, condition)
    beta = np.random.default_rng(2).normal(size=shape[1])
    q, r = np.linalg.qr(X)
    by_qr = np.linalg.solve(r, (X @ beta) @ q)
    fit = mc.least_squares(X, X @ beta, intercept=False)
    assert np.abs(fit.coef - beta).max() <= 2 * np.abs(by_qr - beta).max()
    noisy = mc.least_squares(X, X @ beta + np.sin(np.arange(len(X))), intercept=False)
    spread = np.linalg.norm(np.linalg.inv(r), axis=1)
    assert_allclose(noisy.stderr / noisy.residual_std, spread, rtol=1e-6)


def test_subnormal_data():
    X, y = (part * 1e-310 for part in correlated(30, 3))
    assert_allclose(mc.least_squares(X, y).coef, exact_fit(X, y)[1:], rtol=1e-15)


def test_rows_that_the_sample_misses():
    X, y = correlated(100_000, 3)
    X[:, 2] = 0
    X[[1, 50_001], 2] = [1e170, 3e170]
    expected = np.linalg.lstsq(with_ones(X / [1, 1, 1e170]), y)[0] / [1, 1, 1, 1e170]
    assert_allclose(parameters(mc.least_squares(X, y)), expected, rtol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_invariants(seed):
    rng = np.random.default_rng(seed)
    X, y = correlated(200, 6, seed)
    fit, order, scales = mc.least_squares(X, y), rng.permutation(200), 10 ** rng.uniform(-9, 9, 6)
    assert_allclose(fit.residuals(X, y) @ with_ones(X), 0, atol=1e-11)
    assert_allclose(mc.least_squares(X[order], y[order]).coef, fit.coef, rtol=1e-15)
    assert_allclose(mc.least_squares(X * scales, y).predict(X * scales), fit.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, pd.DataFrame, lambda X: X.repeat(2, 1)[:, ::2]]
)
def test_memory_layouts(layout):
    X, y = correlated(100_000, 3)
    expected = np.linalg.lstsq(with_ones(X), y)[0]
    assert_allclose(parameters(mc.least_squares(layout(X), y)), expected, rtol=1e-12)


def test_several_targets():
    X, Y = load_linnerud(return_X_y=True)
    for fit, peer in [(mc.least_squares(X, Y), LinearRegression()), (mc.ridge(X, Y, 9), Ridge(9))]:
        assert_allclose(fit.coef, peer.fit(X, Y).coef_, rtol=1e-10)
        assert_allclose(fit.predict(X), peer.predict(X), rtol=1e-11)


def test_float32_and_integers():
    X, y = (part.astype(np.float32) for part in DIABETES)
    fit = mc.least_squares(X, y)
    assert fit.coef.dtype == fit.predict(X).dtype == fit.stderr.dtype == np.float32
    assert_allclose(parameters(fit), exact_fit(X, y), rtol=1e-7)
    assert mc.least_squares(X.astype(int), y.astype(int)).coef.dtype == np.float64


def test_zero_weights_hide_even_huge_rows():
    X, y = correlated(30, 3)
    X[20:], y[20:] = 1e300, -1e300
    fit = mc.least_squares(X, y, weights=np.arange(30) < 20)
    assert_allclose(parameters(fit), exact_fit(X[:20], y[:20]), rtol=1e-15)
    assert fit.rows == 20


@pytest.mark.parametrize("rows", [50, 60_000])
def test_dependent_columns_are_named_and_get_the_minimum_norm(rows):
    X, y = correlated(rows, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(d=X[:, 0] - 4 * X[:, 1], e=0.1)
    with pytest.warns(RankWarning, match="columns 'a', 'b', 'd' and 'e'"):
        fit = mc.least_squares(frame, y)
    centred = (frame - frame.mean()).to_numpy()
    assert fit.rank == 4
    assert_allclose(fit.coef, np.linalg.pinv(centred, 1e-10) @ (y - y.mean()), atol=1e-11)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (8, 30), (20, 3000)])
def test_wide_designs_interpolate_with_the_minimum_norm(shape):
    X, y = correlated(*shape)
    with pytest.warns(RankWarning):
        fit = mc.least_squares(X, y)
    assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(0), 1e-10) @ (y - y.mean()), atol=1e-12)
    assert_allclose(fit.predict(X), y, atol=1e-10)


def test_gradient_descent_on_raw_data():
    fit, closed = mc.least_squares(*DIABETES, method="gd"), mc.least_squares(*DIABETES)
    assert_allclose(parameters(fit), parameters(closed), rtol=1e-7)
    assert_allclose(fit.history[-1], np.mean(closed.residuals(*DIABETES) ** 2), rtol=1e-10)
    assert fit.history[0] > 2 * fit.history[-1]
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not mc.least_squares(*DIABETES, method="gd", max_iter=3).converged


def test_gradient_descent_on_a_polynomial():
    t = np.arange(12.0)
    X, y = t[:, None] ** np.arange(1, 6), np.sin(t)
    assert_allclose(parameters(mc.least_squares(X, y, method="gd")), exact_fit(X, y), rtol=1e-6)


@pytest.mark.parametrize("alpha", [1e-20, 1e-3, 1, 1e8, 1e40])
@pytest.mark.parametrize("shape", [(30, 4), (5, 9)])
def test_ridge_is_exact(alpha, shape):
    X, y = correlated(*shape)
    X = X * np.geomspace(1e-3, 1e3, shape[1])
    assert_allclose(parameters(mc.ridge(X, y, alpha)), exact_fit(X, y, alpha=alpha), rtol=1e-11)


def test_a_ridge_penalty_tightens_the_sensitivity_bound():
    X, y = DIABETES
    free, held, nudge = mc.least_squares(X, y), mc.ridge(X, y, 100), np.full(10, 0.1)
    assert abs(held.predict(X[0] + nudge) - held.predict(X[0])) <= held.sensitivity(nudge)
    assert held.sensitivity(nudge) < free.sensitivity(nudge)
    assert_allclose(
        free.sensitivity(2.0),
        free.predict(2 * free.coef / np.linalg.norm(free.coef)) - free.intercept,
    )


@pytest.mark.parametrize("data", [DIABETES, correlated(12, 40), load_linnerud(return_X_y=True)])
def test_ridge_path_agrees_with_scikit_learn(data):
    alphas = np.geomspace(1e-3, 1e5, 9)
    path, peer = mc.ridge_path(*data, alphas), RidgeCV(alphas, store_cv_results=True).fit(*data)
    assert path.alpha == peer.alpha_
    assert_allclose(path.coef, peer.coef_, rtol=1e-6)
    assert_allclose(path.loo_errors, peer.cv_results_.reshape(-1, 9).mean(axis=0), rtol=1e-6)
    assert_allclose(path.predict_path(data[0])[:, 3], mc.ridge(*data, 1.0).predict(data[0]))


def test_ridge_path_with_weights_and_mixed_units_agrees_with_refitting():
    X, y = correlated(40, 30)
    X, weights = (
        X * np.random.default_rng(0).permutation(np.geomspace(1e-9, 1e9, 30)),
        np.arange(40) % 5,
    )
    path = mc.ridge_path(X, y, [1e-12, 1.0, 1e9], weights=weights)
    for alpha, coef, error in zip(path.alphas, path.coefs, path.loo_errors, strict=True):
        expected = mc.ridge(X, y, alpha, weights=weights).coef
        assert_allclose(coef, expected, rtol=1e-6, atol=1e-9 * np.abs(coef).max() * (alpha > 1))
        others = (mc.ridge(X, y, alpha, weights=weights * (np.arange(40) != i)) for i in range(40))
        left_out = [y[i] - fit.predict(X[i]) for i, fit in enumerate(others)]
        assert_allclose(error, np.average(np.square(left_out), weights=weights), rtol=1e-7)


def test_the_default_ridge_path_brackets_its_choice():
    path = mc.ridge_path(*DIABETES)
    assert path.alphas.min() < path.alpha < path.alphas.max()
    assert not mc.ridge_path(np.zeros((5, 2)), np.arange(5.0), intercept=False).coefs.any()
    assert not mc.ridge_path(np.ones((5, 2)), np.arange(5.0)).coefs.any()


def test_fits_in_several_threads_leave_the_threads_of_blas_as_they_were():
    X, y = correlated(60_000, 8)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0][1:]
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: mc.least_squares(X, y), range(6)):
            assert_allclose(fit.coef, expected, rtol=1e-9)
    assert threadpool_info()[: len(before)] == before


def test_ridge_path_has_a_grid_at_extreme_scales():
    X, y = correlated(200, 3)
    path = mc.ridge_path(X * [1, 1, 1e-200], y)
    assert_allclose(path.coef[:2], mc.ridge(X * [1, 1, 1e-200], y, path.alpha).coef[:2])


def test_a_tiny_target_that_a_sample_would_miss():
    X, y = correlated(400_000, 4)[0], np.zeros(400_000)
    y[[7, 11]] = 1
    tiny, plain = mc.least_squares(X, 1e-170 * y), mc.least_squares(X, y)
    assert_allclose(tiny.stderr, 1e-170 * plain.stderr)


@pytest.mark.parametrize("steps", [1, 5])
def test_unfinished_descent_reports_its_own_residuals(steps):
    X, y = load_linnerud(return_X_y=True)
    weights = 1.0 + np.arange(20) % 3
    with pytest.warns(ConvergenceWarning):
        fit = mc.least_squares(X, y, weights=weights, method="gd", max_iter=steps)
    squares = weights @ (y - X @ fit.coef.T - fit.intercept) ** 2
    assert_allclose(fit.residual_std, np.sqrt(squares / 16))
    assert_allclose(1 - fit.r_squared, squares / (weights @ (y - np.average(y, 0, weights)) ** 2))


@pytest.mark.parametrize("unit", [1e-17, 1e-19, 1e-40])
def test_a_ridge_path_with_a_tiny_column(unit):
    X, y = correlated(50, 4)
    X[:, 1] *= unit
    assert_allclose(parameters(mc.ridge_path(X, y, [1.0])), exact_fit(X, y, alpha=1.0), rtol=1e-10)
    assert mc.ridge_path(X, y).alphas[0] > 100 * np.linalg.norm(X - X.mean(0), 2) ** 2


def test_coefficients_that_overflow_float32_are_a_failure():
    X, y = correlated(20, 2)
    with pytest.warns(ConvergenceWarning, match="overflow"):
        assert not mc.least_squares(np.float32(X * 1e-25), np.float32(y * 1e25)).converged
