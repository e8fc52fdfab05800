"""The derived kernels drive the solvers: spoil one, and each solver that runs it fails."""

import contextlib
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import MatcalcError
from matcalc.identities.losses import d2_softmax_regression
from matcalc.regression.models.families import FAMILIES, family_of
from matcalc.regression.models.logistic import LOG_LOSS
from matcalc.regression.numerics import kernels, losses
from tests.regression.exact import conditioned, labelled

X, LABELS = labelled(59, 3, 3)  # No other test has this shape, and so shares a spoilt program.
Y, TYPED = X @ [1, 2, 3] + LABELS, "log(1 + (y - eta)^2)"
SOLVERS = {
    "least squares": lambda X: mc.least_squares(X, Y),
    "by QR": lambda X: mc.least_squares(X @ conditioned(3, 3, 1e6)[0], Y),
    "tall": lambda X: mc.least_squares(np.tile(X, (7000, 1)), np.tile(X @ [1, 2, 3], 7000)),
    "ridge": lambda X: mc.ridge(X, Y, 1.0),
    "descent": lambda X: mc.least_squares(X, Y, method="gd"),
    "running": lambda X: mc.RunningLeastSquares().update(X, Y).fit(),
    "ridge path": lambda X: mc.ridge_path(X, Y, [1e12]),
    "lasso": lambda X: mc.lasso(X, Y, 0.1),
    "proximal": lambda X: mc.lasso(X, Y, 0.1, method="proximal"),
    "logistic": lambda X: mc.logistic(X, LABELS > 0),
    "multinomial": lambda X: mc.logistic(X, LABELS),
    "typed": lambda X: mc.glm(X, Y, TYPED),
    **{name: lambda X, name=name: mc.glm(X, (LABELS + 1) / 4, name) for name in FAMILIES},
}
LOSSES = {name: family.loss for name, family in FAMILIES.items()}
LOSSES |= {"logistic": LOG_LOSS, "typed": family_of(TYPED, ()).loss}
RUNS = {name: [kernels.d_squares] for name in ("least squares", "tall", "ridge", "ridge path")}
RUNS |= {name: [kernels.d_half_squares] for name in ("by QR", "running")}
RUNS |= {name: [*loss.kernels.values(), kernels.d2_half_squares] for name, loss in LOSSES.items()}
RUNS |= {
    "descent": [kernels.d_squares, kernels.d_half_squares],
    "lasso": [kernels.d_fitted],
    "proximal": [kernels.d_half_squares, kernels.d_fitted],
    "multinomial": [losses.cross_entropies, losses.probabilities, kernels.d2_half_squares],
    "typed": [*LOSSES["typed"].kernels.values(), kernels.d2_weighted_mse],
}


def assert_spoilt(solve, right):
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(MatcalcError):
        fit = solve()
        assert not (fit.converged and np.allclose(fit.coef, right.coef, atol=0))


def spoil(kernel, monkeypatch, change):
    function, needed = kernel._exported
    monkeypatch.setitem(vars(kernel), "_exported", (lambda **v: change(function(**v)), needed))


@pytest.mark.parametrize("name", RUNS)
def test_an_exported_kernel_that_gives_nan(name, monkeypatch):
    right = SOLVERS[name](X)
    for kernel in RUNS[name]:
        with monkeypatch.context() as patch:
            spoil(kernel, patch, lambda result: result * np.nan)
            assert_spoilt(lambda: SOLVERS[name](X), right)


@pytest.mark.parametrize(
    "name",
    [
        "least squares",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("descent", "proximal", "poisson", "multinomial")
        ),
    ],
)
def test_a_jitted_kernel_that_gives_nan(name, monkeypatch):
    """Each kernel asks for its factor as the program runs, so one compilation serves them all."""
    run = RUNS["by QR" if name == "least squares" else name]  # As a device solves so few rows.
    run = [kernels.d2_weighted_mse if k is kernels.d2_half_squares else k for k in run]
    right, factors = SOLVERS[name](X), dict.fromkeys(run, 1.0)
    for kernel in run:

        def scaled(kernel=kernel, formula=kernel.formula, **arrays):
            factor = jax.pure_callback(lambda: np.float32(factors[kernel]), jnp.float32(1))
            return formula(**arrays) * factor

        monkeypatch.setattr(kernel, "formula", scaled)
    assert_allclose(SOLVERS[name](jnp.asarray(X)).coef, right.coef, atol=1e-3)
    for kernel in run:
        factors[kernel] = np.nan
        assert_spoilt(lambda: SOLVERS[name](jnp.asarray(X)), right)
        factors[kernel] = 1.0


def test_a_wrong_gram_matrix(monkeypatch):
    """NaN would only send these solvers to QR, so this one is wrong but plausible."""
    right = mc.least_squares(X, Y).stderr, mc.lda(X, LABELS).coef
    spoil(kernels.d2_half_squares, monkeypatch, lambda gram: gram + np.diag(gram.diagonal()) / 8)
    assert not np.allclose(mc.least_squares(X, Y).stderr, right[0], rtol=0.01)
    assert not np.allclose(mc.lda(X, LABELS).coef, right[1], rtol=0.01)


def test_the_softmax_hessian_is_the_catalogues():
    loss, theta = losses.CrossEntropy(3), np.arange(6.0).reshape(3, 2) / 4
    by_class = d2_softmax_regression(X, theta @ loss.contrasts)
    expected = np.einsum("akbl,mk,nl->ambn", by_class, loss.contrasts, loss.contrasts)
    found = loss.hessian(X, np.ones(len(X)), X @ theta, LABELS[:, None], {})[0]
    assert_allclose(found, expected.reshape(6, 6))
