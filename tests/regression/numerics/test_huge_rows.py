"""Rows that dwarf the others are solved, or the fit says that they are not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import ConvergenceWarning, RankWarning
from tests.regression.exact import correlated, exact_fit, labelled, parameters


def filled(value, rows=(5,), columns=(0, 1, 2), count=30):
    X, y = correlated(count, 3)
    X[np.ix_(rows, columns)] = value
    return X, y


@pytest.mark.parametrize("value", [1e9, 1e13, 1e15, -9.97e36, 1e250])
@pytest.mark.parametrize(
    ("rows", "columns"), [([5], [0, 1, 2]), ([0], [1, 2]), ([2, 9, 29], [0, 2])]
)
def test_fill_values(value, rows, columns):
    X, y = filled(value, rows, columns)
    for alpha, intercept in ((0, True), (0, False), (3.0, True)):
        if len(rows) > 1 and not intercept:
            continue  # Only centring cancels equal rows exactly.
        fit = mc.ridge(X, y, alpha, intercept)
        assert_allclose(parameters(fit), exact_fit(X, y, intercept, alpha=alpha), rtol=1e-9)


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


def test_a_huge_weight():
    X, y = correlated(30, 3)
    weights = np.where(np.arange(30) == 4, 1e50, 1)
    fit = mc.least_squares(X, y, weights=weights)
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


def test_logistic_regression_ignores_one_on_the_right_side():
    X, y = labelled(200, 3)
    plain = mc.logistic(X, y)
    fit = mc.logistic(np.r_[X, np.full((1, 3), 1e15)], np.r_[y, plain.coef.sum() > 0])
    assert_allclose(fit.coef, plain.coef, rtol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lambda X, y: mc.lasso(X, y, 0.01),
        mc.lasso_path,
        lambda X, y: mc.lasso(X[3:8].repeat(3, 1) + np.eye(5, 9), y[3:8], 0.01),
        lambda X, y: mc.least_squares(np.r_[X, X[5:6], X[5:6]], np.r_[y, 1, 2], intercept=False),
        lambda X, y: mc.lda(X, y > np.median(y)),
        lambda X, y: mc.least_squares(np.c_[X, X[:, 0]], y),
    ],
)
def test_what_cannot_be_solved_fails_visibly(model):
    with pytest.warns(ConvergenceWarning, match="fill values"):
        assert not model(*filled(1e18)).converged


def test_a_wide_range_is_not_taken_for_huge_rows():
    x = np.linspace(0, 30, 200)
    bumps = np.exp(-((x[:, None] - np.arange(0, 31, 5)) ** 2))
    with pytest.warns(RankWarning):
        assert mc.least_squares(bumps / bumps.sum(axis=1, keepdims=True), np.sin(x)).converged


@pytest.mark.slow
def test_on_a_device():
    X, y = (part.astype(np.float32) for part in filled(99_999_999))
    assert_allclose(parameters(mc.least_squares(jnp.asarray(X), y)), exact_fit(X, y), rtol=1e-4)
    fit = jax.jit(mc.least_squares)(X, y)
    assert not fit.converged and np.isnan(fit.coef).all()


@pytest.mark.parametrize("value", [1e20, 1e25, 1e30, 9.97e36])
def test_logistic_regression_solves_a_fill_value_or_names_it(value, recwarn):
    X, y = labelled(200, 3)
    plain = mc.logistic(X, y)
    fit = mc.logistic(np.r_[X, [[value, 0, 0]]], np.r_[y, plain.coef[0] > 0])
    if fit.converged:
        assert_allclose(fit.coef, plain.coef, rtol=1e-7)
    else:
        assert value > 1e20 and "fill values" in str(recwarn.pop(ConvergenceWarning).message)
