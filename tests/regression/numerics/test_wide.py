"""Designs with more columns than rows, against exact arithmetic and the primal equations."""

from fractions import Fraction

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import matcalc as mc
from matcalc.errors import RankWarning
from matcalc.regression.numerics import reduction
from tests.regression.exact import correlated, parameters, rational, solved, with_ones

WEIGHTS = np.linspace(0.5, 2, 14)


@pytest.fixture
def without_qr(monkeypatch):
    monkeypatch.setattr(reduction, "triangle_of", None)


def exact_dual(X, y, weights, alpha, intercept):
    """b = X'c, where (XX' + alpha/w) c = y, for centred X and y."""
    X, y, weights = rational(X), rational(y), rational(weights)
    x_mean, y_mean = (weights @ v / weights.sum() * intercept for v in (X, y))
    gram = (X - x_mean) @ (X - x_mean).T + np.diag(Fraction(alpha) / weights)
    coef = solved(gram + (intercept and not alpha), y - y_mean) @ (X - x_mean)
    return np.r_[[y_mean - x_mean @ coef] * intercept, coef].astype(float)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [1e-30, 0.5, 1e30])
def test_ridge(alpha, intercept, without_qr):
    X, y = correlated(14, 40)
    X = np.c_[np.round(X * 64) * np.geomspace(1, 2**-5, 40).round(2), np.zeros(14), np.ones(14)]
    fit = mc.ridge(X, y, alpha, intercept, WEIGHTS)
    assert_allclose(parameters(fit), exact_dual(X, y, WEIGHTS, alpha, intercept), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_least_squares_has_the_minimum_norm(unit, without_qr):
    X, y = correlated(14, 40)
    X = np.round(X * 64)
    with pytest.warns(RankWarning, match="rank 14"):
        fit = mc.least_squares(X * unit, y)
    assert_allclose(fit.coef * unit, exact_dual(X, y, np.ones(14), 0, True)[1:], rtol=1e-10)


def test_equal_rows_go_to_qr():
    X, y = correlated(14, 40)
    X[1] = X[0]
    with pytest.warns(RankWarning, match="rank 13"):
        fit = mc.least_squares(X, y)
    assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, atol=1e-12)


def test_ridge_errors(without_qr):
    X, y = correlated(14, 40)
    A, fit = with_ones(X), mc.ridge(X, y, 3.0)
    solver = np.linalg.solve(A.T @ A + 3 * np.diag([0] + [1] * 40), A.T)
    dof = 14 - np.trace(A @ solver)
    variance = np.sum((y - A @ solver @ y) ** 2) / dof
    assert_allclose(fit.dof, dof)
    assert_allclose(fit.covariance, variance * solver @ solver.T, atol=1e-10)


def test_a_logistic_fit_has_no_gradient(without_qr):
    X, y = correlated(14, 40)
    labels = y > np.median(y)
    fit = mc.logistic(X, labels, 0.1, weights=WEIGHTS)
    pulls = WEIGHTS * (expit(X @ fit.coef + fit.intercept) - labels)
    assert_allclose(pulls @ with_ones(X), -0.1 * np.r_[0, fit.coef], atol=1e-13)


@pytest.mark.parametrize("alpha", [1e-6, 1e-13])
def test_degrees_of_freedom_at_a_tiny_penalty(alpha):
    X, y = correlated(14, 40)
    values = np.linalg.svd(X - X.mean(0), compute_uv=False)[:13]
    assert_allclose(mc.ridge(X, y, alpha).dof, np.sum(alpha / (values**2 + alpha)))


def test_a_penalty_that_overflows_in_the_columns_units():
    X, y = correlated(14, 40)
    assert_allclose(mc.ridge(X * 1e-100, y, 1e120).coef, (y - y.mean()) @ X * 1e-220)


def test_ridge_with_a_huge_row():
    X, y = correlated(14, 20)
    X = np.round(X * 64)
    X[2, :3] = 2.0**66
    exact = exact_dual(X, y, np.ones(14), 1e16, True)
    assert_allclose(parameters(mc.ridge(X, y, 1e16)), exact, rtol=1e-9)


def test_logistic_with_a_huge_row():
    """The other rows' fit classifies it rightly, so it changes nothing."""
    X, labels = np.random.default_rng(2).normal(size=(15, 17)), np.arange(15) % 2
    others = mc.logistic(np.delete(X, 2, axis=0), np.delete(labels, 2), 1.0)
    assert others.coef[:3].sum() < 0
    X[2, :3] = 1e20
    assert_allclose(mc.logistic(X, labels, 1.0).coef, others.coef)


@pytest.mark.slow
def test_a_constant_column_leaves_the_others_errors_differentiable():
    X, y = correlated(5, 8)
    X[:, 1] = 7

    def error(alpha):
        return mc.ridge(X, y, alpha).stderr[0]

    with jax.enable_x64(True):
        assert_allclose(jax.grad(error)(1.0), (error(1.0001) - error(0.9999)) / 2e-4, rtol=1e-5)
