"""Closed-form stationary points, against independent solutions."""

import numpy as np
import pytest
import scipy.linalg

import matcalc as mc
from matcalc.errors import FormulaError
from tests.symbolic.references import assert_close, autodiff, draw, run_exported

RNG = np.random.default_rng(0)
X, Y, mu = RNG.normal(size=(7, 3)), RNG.normal(size=(7, 3)), RNG.normal(size=3)
VALUES = {"X": X, "Y": Y, "mu": mu, "lam": 0.5}
GAUSSIAN = r"n \log|\Sigma| + \sum_{i=1}^n (x_i - \mu)^T \Sigma^{-1} (x_i - \mu)"


@pytest.mark.parametrize(
    ("text", "wrt", "declared", "expected"),
    [
        ("‖XW − Y‖² + λ‖W‖²", "W", {}, np.linalg.solve(X.T @ X + np.eye(3) / 2, X.T @ Y)),
        (GAUSSIAN, "Sigma", {"Sigma": "spd"}, (X - mu).T @ (X - mu) / 7),
        (GAUSSIAN, "mu", {"Sigma": "spd"}, X.mean(axis=0)),
        (
            "‖XS − Y‖²",
            "S",
            {"S": "symmetric"},
            scipy.linalg.solve_continuous_lyapunov(X.T @ X, X.T @ Y + Y.T @ X),
        ),
    ],
)
def test_a_point_in_closed_form(text, wrt, declared, expected):
    point = mc.stationary_point(text, wrt, **declared)
    assert_close(run_exported(point, "numpy", VALUES | {"Sigma": np.cov(Y.T)}), expected)


def test_a_point_outside_the_domain_is_refused():
    with pytest.raises(FormulaError, match="outside the domain"):
        mc.stationary_point("logdet(S) + tr(S)", "S", S="spd")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("norm(y - X*beta)^2", "inv(X'*X)*X'*y"),
        ("norm(y - X*beta)^2 + lam*norm(beta)^2", "inv(X'*X + lam*eye(n))*X'*y"),
        ("(y - X*beta)'*diag(w)*(y - X*beta)", "inv(X'*diag(w)*X)*X'*(w .* y)"),
    ],
)
def test_the_gradient_vanishes_at_the_stationary_point(text, expected):
    formula = mc.parse(text)
    point, values = mc.stationary_point(formula, "beta"), draw(formula)
    assert str(point) == expected
    values["beta"] = point(**values)
    assert_close(autodiff("grad", formula, "beta", values), np.zeros_like(values["beta"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("logsumexp(x)", "not quadratic"),
        ("x'*x + norm1(x)", "not quadratic"),
        ("a'*x", "at most linear"),
        ("(a'*x - 1)^2", "rank one"),
    ],
)
def test_stationary_point_refuses_what_has_no_closed_form(text, cause):
    with pytest.raises(FormulaError, match=cause):
        mc.stationary_point(text, "x")
