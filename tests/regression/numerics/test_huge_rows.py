"""Rows that dwarf the others are solved, or the fit says that they are not."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import null_space

import matcalc as mc
from matcalc.errors import ConvergenceWarning, RankWarning
from tests.regression.compiling import quick_jit
from tests.regression.exact import (
    correlated,
    exact_fit,
    exact_lasso,
    exact_lda,
    labelled,
    parameters,
    with_ones,
)

each_fill = pytest.mark.parametrize("value", [1e9, 1e13, 1e15, -9.97e36, 1e250])
each_pattern = pytest.mark.parametrize(
    ("rows", "columns"), [([5], [0, 1, 2]), ([0], [1, 2]), ([2, 9, 29], [0, 2])]
)


def filled(value, rows=(5,), columns=(0, 1, 2), count=30):
    X, y = correlated(count, 3)
    X[np.ix_(rows, columns)] = value
    return X, y


def streamed(X, y, weights=None):
    return mc.RunningLeastSquares().update(X, y, weights).fit()


@each_fill
@each_pattern
@pytest.mark.parametrize("in_y", [False, True])
def test_least_squares_and_ridge(value, rows, columns, in_y):
    X, y = filled(value, rows, columns)
    y[rows] = value if in_y else y[rows]
    for alpha, intercept in ((0, True), (0, False), (3.0, True)):
        fit = mc.ridge(X, y, alpha, intercept)
        assert_allclose(parameters(fit), exact_fit(X, y, intercept, alpha=alpha), rtol=1e-9)
    for fit in (mc.least_squares(X, y, method="gd"), streamed(X, y)):
        assert_allclose(parameters(fit), exact_fit(X, y), rtol=1e-9)
    if abs(value) < 1e100:  # Beyond that, the leave-one-out error overflows.
        path = mc.ridge_path(X, y, [3.0])
        assert_allclose(parameters(path), exact_fit(X, y, alpha=3.0), rtol=1e-7)


@each_fill
@each_pattern
@pytest.mark.parametrize("in_y", [False, True])
def test_lasso(value, rows, columns, in_y):
    X, y = filled(value, rows, columns)
    y[rows] = value if in_y else y[rows]
    for alpha, method in ((0.01, "auto"), (0.4, "auto"), (0.01, "proximal")):
        fit = mc.lasso(X, y, alpha, method=method)
        assert_allclose(parameters(fit), exact_lasso(X, y, alpha), rtol=1e-7, atol=1e-10)


def test_a_wide_lasso():
    X, y = correlated(4, 5)
    X[1] = 1e18
    assert_allclose(parameters(mc.lasso(X, y, 0.01)), exact_lasso(X, y, 0.01), rtol=1e-7)


@each_fill
@each_pattern
def test_lda(value, rows, columns):
    X, y = filled(value, rows, columns)
    second = y > np.median(y)
    fit = mc.lda(X, second, [0.5, 0.5])
    assert_allclose(parameters(fit), exact_lda(X, second), rtol=1e-8)
    assert_allclose(fit.means, [X[~second].mean(0), X[second].mean(0)])
    # Halfway between the means, both the projection and the log-odds are zero.
    ratios = np.delete(fit.transform(X)[:, 0] / fit.decision_function(X), rows)
    assert_allclose(ratios, ratios[0], rtol=1e-6)


def test_rows_of_several_sizes_and_patterns():
    X, y = correlated(40, 5)
    X[3, :3], X[7, 1:4], X[20, 1:4] = [1e30, -3e30, 7e29], [2e12, 1e12, 5e12], [2e12, 1e12, 5e12]
    assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y), rtol=1e-9)
    with pytest.warns(ConvergenceWarning, match="fill values"):
        assert not streamed(X, y).converged  # One triangle holds all its huge rows.


def test_beside_offsets_and_a_dummy():
    X, y = filled(1e20, columns=[0, 1])
    X[:, 1:] += [1e6, 1.7e9]
    assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y), rtol=1e-6)
    X = np.c_[filled(1e20, columns=[0])[0], np.arange(30) == 5]
    assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y), rtol=1e-9)


def test_in_the_only_column_and_the_target():
    X, y = correlated(30, 1)
    X[4], y[4] = 1e36, 3e36
    assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y), rtol=1e-9)


@pytest.mark.parametrize("wide", [False, True])
def test_dependent_columns_still_get_the_minimum_norm(wide):
    X, y = filled(2.0**60)
    X = X.round(1) * 10
    X, y = (np.c_[X, X[::-1] ** 2][3:7], y[3:7]) if wide else (np.c_[X, 3 * X[:, 0]], y)
    with pytest.warns(RankWarning):
        assert_allclose(parameters(mc.least_squares(X, y)), exact_fit(X, y, alpha=1e-30), 1e-9)
    assert_allclose(parameters(mc.ridge(X, y, 2.0)), exact_fit(X, y, alpha=2.0), rtol=1e-9)


@pytest.mark.parametrize("chunks", [[10, 20], [1], 30])
@pytest.mark.parametrize("row", [0, 15])
def test_in_a_stream(chunks, row):
    X, y = filled(1e20, [row])
    running = mc.RunningLeastSquares()
    for part in np.split(np.arange(30), chunks):
        running.update(X[part], y[part])
    assert_allclose(parameters(running.fit()), exact_fit(X, y), rtol=1e-9)


def test_among_many_blocks_it_acts_as_a_constraint():
    X, y = filled(1e25, [77_777], count=100_000)
    rest = np.arange(len(X)) != 77_777
    constrained = mc.least_squares(X[rest, :2] - X[rest, 2:], y[rest])
    fit = mc.least_squares(X, y)
    assert_allclose([fit.coef[:2], fit.stderr[:2]], [constrained.coef, constrained.stderr])


@pytest.mark.parametrize("rows", [[4], [4, 11]])
def test_huge_weights(rows):
    X, y = correlated(30, 3)
    weights = np.where(np.isin(np.arange(30), rows), 1e50, 1)
    for fit in (mc.least_squares(X, y, weights=weights), streamed(X, y, weights)):
        assert_allclose(parameters(fit), exact_fit(X, y, weights=weights), rtol=1e-9)


@pytest.mark.parametrize("value", [1e6, 1e9, 1e18])
@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
def test_leave_one_out_and_the_jackknife(value, columns):
    X, y = filled(value, columns=columns, count=14)
    others = [(np.delete(X, i, 0), np.delete(y, i)) for i in range(14)]
    path = mc.ridge_path(X, y, [0.5])
    assert_allclose(parameters(path), exact_fit(X, y, alpha=0.5), rtol=1e-7)
    errors = [y[i] - exact_fit(*others[i], alpha=0.5) @ np.r_[1, X[i]] for i in range(14)]
    assert_allclose(path.loo_errors, np.mean(np.square(errors)), rtol=1e-6)
    changes = np.array([exact_fit(*rows) for rows in others]) - exact_fit(X, y)
    slopes, intercept = mc.least_squares(X, y).robust_stderr(X, y, "HC3")
    assert_allclose(np.r_[intercept, slopes], np.linalg.norm(changes, axis=0), rtol=1e-6)


@pytest.mark.parametrize("value", [1e15, 1e25, 9.97e36, 1e60])
@pytest.mark.parametrize("pattern", [[1, 0, 0], [1, 1, 1], [0, 1, 1]])
def test_logistic_regression(value, pattern):
    """On its own side a huge row changes nothing, and on the other it is a constraint."""
    X, y = labelled(200, 3)
    free, row = sm.Logit(y, with_ones(X)).fit(disp=0).params, value * np.array([pattern])
    side = free[1:] @ pattern > 0
    assert_allclose(parameters(mc.logistic(np.r_[X, row], np.r_[y, side])), free, rtol=1e-7)
    held = constrained(sm.Logit, X, y, pattern)
    fit = mc.logistic(np.r_[X, row], np.r_[y, not side])
    assert_allclose(parameters(fit), held, rtol=1e-7, atol=1e-11)


def constrained(model, X, y, pattern):
    """The parameters of a fit whose coefficients are orthogonal to `pattern`."""
    space = null_space(np.r_[0, pattern][None])
    return space @ model(y, with_ones(X) @ space).fit(disp=0, tol=1e-13).params


@pytest.mark.parametrize("value", [1e15, 9.97e36])
def test_poisson_regression(value):
    X, y = labelled(200, 3, 4)
    fit = mc.glm(np.r_[X, [[value] * 3]], np.r_[y, 2], "poisson")
    assert_allclose(parameters(fit), constrained(sm.Poisson, X, y, [1, 1, 1]), rtol=1e-7)


def test_what_cannot_be_solved_fails_visibly():
    X, y = filled(1e18)
    y[5] = 1e18
    for fit in (
        lambda: mc.least_squares(np.c_[X, X[:, 0]], y),
        lambda: mc.lasso(X, y, 0.1, penalty="l2"),
    ):
        with pytest.warns(ConvergenceWarning, match="fill values"):
            assert not fit().converged


def test_a_wide_range_is_not_taken_for_huge_rows():
    x = np.linspace(0, 30, 200)
    bumps = np.exp(-((x[:, None] - np.arange(0, 31, 5)) ** 2))
    with pytest.warns(RankWarning):
        assert mc.least_squares(bumps / bumps.sum(axis=1, keepdims=True), np.sin(x)).converged


@pytest.mark.slow
def test_under_jit_in_float32():
    fit = jax.jit(mc.least_squares)
    for value in (99_999_999, 9.97e36):
        X, y = (part.astype(np.float32) for part in filled(value))
        assert_allclose(parameters(fit(X, y)), exact_fit(X, y), rtol=1e-4)


@pytest.mark.slow
def test_other_models_on_a_device():
    X, y = (part.astype(np.float32) for part in filled(1e12))
    second = y > np.median(y)
    assert_allclose(
        parameters(mc.lda(jnp.asarray(X), second, [0.5, 0.5])), exact_lda(X, second), 1e-4
    )
    lasso = quick_jit(lambda X: mc.lasso(X, y, 0.01))(X)
    assert_allclose(parameters(lasso), exact_lasso(X, y, 0.01), rtol=2e-3)
    logistic, (X, y) = quick_jit(partial(mc.logistic, classes=(0, 1))), labelled(200, 3)
    free = sm.Logit(y, with_ones(X)).fit(disp=0).params
    for value in (1e12, 1e20, 1e30):
        fit = logistic(np.r_[X, [[value] * 3]], np.r_[y, free[1:].sum() > 0])
        assert_allclose(parameters(fit), free, rtol=2e-3)


@pytest.mark.slow
def test_a_derivative():
    X, y = filled(1e20)
    y[5] = 2e20
    with jax.enable_x64(True):
        slope = quick_jit(jax.jacfwd(lambda alpha: mc.ridge(X, y, alpha).coef))(2.0)
    ahead, behind = (exact_fit(X, y, alpha=2 + step)[1:] for step in (1e-4, -1e-4))
    assert_allclose(slope, (ahead - behind) / 2e-4, rtol=1e-6)


def test_fill_values_in_nearly_half_of_the_rows():
    X, y = correlated(50, 4)
    X[:22, :2] = 1e20
    assert_allclose(parameters(mc.ridge(X, y, 1.0)), exact_fit(X, y, alpha=1.0), rtol=1e-9)


@pytest.mark.parametrize("weight", [1e16, 1e25])
def test_heavy_weights_make_the_lassos_penalty_heavy_too(weight):
    (X, y), weights = correlated(50, 4), np.r_[weight, weight, np.ones(48)]
    fit, alone = mc.lasso(X, y, 0.01, weights=weights), mc.lasso(X[:2], y[:2], 0.01)
    assert alone.coef.any()
    assert_allclose(parameters(fit), parameters(alone), atol=1e-8)
    path, alone = mc.lasso_path(X, y, weights=weights), mc.lasso_path(X[:2], y[:2])
    assert_allclose(path.alphas, alone.alphas)
    assert_allclose(path.coefs, alone.coefs, atol=1e-8)


@pytest.mark.parametrize("fill", [1.0, 1e12, 1e20])
def test_a_column_that_spans_many_magnitudes_has_no_huge_entries(fill):
    X, y = correlated(50, 4)
    X[:, 2], X[:, 3] = np.exp(-270 * (X[:, 2] - X[:, 2].mean()) ** 2), X[:, 1] + X[:, 3] / 100
    X[0, :2], y = fill, y + 9 * X[:, 2]
    assert_allclose(parameters(mc.ridge(X, y, 1.0)), exact_fit(X, y, alpha=1.0), rtol=1e-9)
    assert_allclose(parameters(mc.lasso(X, y, 1e-3)), exact_lasso(X, y, 1e-3), rtol=1e-6)


def test_a_dummy_with_rounding_errors_does_not_hide_a_fill_value():
    X, y = correlated(50, 4)
    X[:, 2] = np.where(np.arange(50) % 5 < 2, 1, 1e-17 * X[:, 2])
    X[:, 3] = np.where(np.arange(50) % 5 == 3, 1, 1e-17 * X[:, 3])
    X[2, :2] = 1e14
    assert_allclose(parameters(mc.ridge(X, y, 1.0)), exact_fit(X, y, alpha=1.0), rtol=1e-9)
    assert_allclose(parameters(mc.lasso(X, y, 1e-3)), exact_lasso(X, y, 1e-3), rtol=1e-6)


@pytest.mark.parametrize(("family", "seed"), [("poisson", 3), ("gamma", 6)])
def test_heavy_weights_do_not_end_newtons_method_early(family, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 3))
    y = rng.gamma(3, np.exp(X[:, 0]))
    light, heavy = (mc.glm(X, y, family, weights=np.r_[w, w, np.ones(18)]) for w in (1e9, 1e20))
    assert_allclose(parameters(heavy), parameters(light), atol=1e-6)
